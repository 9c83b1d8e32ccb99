"""Models, written down as the document that the server takes. The server does all the checking."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from .formulas import Variable
from .wire import as_data

Shape = int | Sequence[int] | None


class _Factor:
    """The method that adds a factor of the type that it is named after."""

    def __init__(self, first_channel: str = "of") -> None:
        self._first_channel = first_channel

    def __set_name__(self, owner: type, name: str) -> None:
        self._type = name

    def __get__(self, model: Model | None, owner: type) -> Any:
        def add(subject: Any, /, **channels: Any) -> None:
            assert model is not None
            model.factor(self._type, **{self._first_channel: subject}, **channels)

        add.__doc__ = (
            f"Adds a `{self._type}` factor with `{self._first_channel}` as its first channel. "
            "`Server.factor_types()` describes the others."
        )
        return add


class Model:
    """Variables and factors, for `Server.create` or `Graph.add`.

    Keywords are the graph's other fields, such as `data`, `inputs` and `outputs`.
    """

    def __init__(self, **fields: Any) -> None:
        self.variables: list[dict[str, Any]] = []
        self.factors: list[dict[str, Any]] = []
        self.fields = fields

    def variable(
        self, name: str, type: str, *, count: int | None = None, **fields: Any
    ) -> Variable:
        """A variable of any type. `count` makes it an array."""
        declared = {"name": name, "type": type, "count": count, **fields}
        self.variables.append({key: item for key, item in declared.items() if item is not None})
        return Variable(name, is_array=count is not None)

    def discrete(
        self, name: str, states: int | Iterable[str], *, count: int | None = None
    ) -> Variable:
        states = list(states) if isinstance(states, Iterable) else states
        return self.variable(name, "discrete", count=count, states=states)

    def real(self, name: str, shape: Shape = None, *, count: int | None = None) -> Variable:
        return self.variable(name, "real", count=count, shape=shape)

    def positive(self, name: str, shape: Shape = None, *, count: int | None = None) -> Variable:
        return self.variable(name, "positive", count=count, shape=shape)

    def simplex(self, name: str, shape: Shape, *, count: int | None = None) -> Variable:
        return self.variable(name, "simplex", count=count, shape=shape)

    def covariance(self, name: str, shape: Shape, *, count: int | None = None) -> Variable:
        """A number d stands for the shape (d, d)."""
        shape = (shape, shape) if isinstance(shape, int) else shape
        return self.variable(name, "covariance", count=count, shape=shape)

    def pose2(self, name: str, *, count: int | None = None) -> Variable:
        return self.variable(name, "pose2", count=count)

    def pose3(self, name: str, *, count: int | None = None) -> Variable:
        return self.variable(name, "pose3", count=count)

    def factor(self, type: str, /, **channels: Any) -> None:
        """A factor of any type. Give it a `name` to replace, refit or remove it later."""
        self.factors.append({"type": type, **channels})

    data = _Factor()
    prior = _Factor()
    loss = _Factor()
    optimiser = _Factor()
    table = _Factor()
    gaussian = _Factor()
    bernoulli = _Factor()
    binomial = _Factor()
    poisson = _Factor()
    greater = _Factor()
    between = _Factor()
    network = _Factor()
    softmax = _Factor()
    inverse = _Factor()
    ratio = _Factor("over")
    surface = _Factor("over")
    relay = _Factor("over")
    potential = _Factor("over")
    constraint = _Factor("over")

    def _to_wire(self) -> dict[str, Any]:
        fields = {key: as_data(value) for key, value in self.fields.items()}
        return {"variables": self.variables, "factors": self.factors, **fields}

    def __repr__(self) -> str:
        return f"<Model: {len(self.variables)} variables, {len(self.factors)} factors>"
