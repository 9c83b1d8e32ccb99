"""Replies as mappings whose fields are also attributes.

Beliefs, cases and NumPy arrays are made when they are asked for, so a large reply costs little more
than its parsing. Arrays are views of the bytes that arrived.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import frames, plots
from .errors import from_problem
from .transport import Reply
from .wire import DTYPES

if TYPE_CHECKING:
    import pandas

    Kind = type["_Lazy"] | type[dict[str, Any]]

_SHOWN = 12  # fields or items in a repr
_NESTS = (list, dict)


class _Attributes(Mapping[str, Any]):
    """Fields that can also be read as attributes."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self:
            raise AttributeError(f"no {name!r} here, only: {', '.join(list(self)[:_SHOWN])}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def to_dict(self) -> dict[str, Any]:
        """Plain dictionaries, lists and NumPy arrays."""
        return {key: _unwrap(value) for key, value in self.items()}


class Record(dict[str, Any], _Attributes):
    """Any other object in a reply. It is a dictionary, as pandas asks of one."""


class _Lazy(_Attributes):
    """An object whose fields are made when they are read. Keys may be given as variables."""

    __slots__ = ("_fields", "_lists", "_reply")

    def __init__(self, fields: dict[str, Any], reply: Reply) -> None:
        self._fields, self._reply = fields, reply
        self._lists: dict[str, list[Any]] = {}  # kept, so that `cases[i]` does not cost them all

    def _kind_of(self, key: str) -> Kind:
        """The class of the objects in that field."""
        return Record

    def _wrap(self, value: Any, kind: Kind) -> Any:
        """Makes arrays of their descriptions, and that kind of any other object."""
        if type(value) is list:
            return [self._wrap(item, kind) if type(item) in _NESTS else item for item in value]
        if type(value) is not dict:
            return value
        if len(value) == 3 and isinstance(value.get("dtype"), str) and "offset" in value:
            shape, start = value["shape"], self._reply.split + value["offset"]
            dtype = DTYPES[value["dtype"]]
            return np.frombuffer(self._reply.content, dtype, math.prod(shape), start).reshape(shape)
        if issubclass(kind, _Lazy):
            return kind(value, self._reply)
        fields = kind(value)
        for key, item in value.items():
            if type(item) in _NESTS:
                fields[key] = self._wrap(item, kind)
        return fields

    def _stack(self, values: list[Any]) -> NDArray[np.float64]:
        """Numbers, or arrays of one shape, as they stand in the reply, along a new first axis."""
        if not isinstance(values[0], dict):
            return np.array(values, float)
        numbers = np.frombuffer(self._reply.content, DTYPES["f64"], offset=self._reply.split)
        starts = np.array([value["offset"] for value in values]) // numbers.itemsize
        shape = values[0]["shape"]
        places = np.add.outer(starts, np.arange(math.prod(shape)).reshape(shape))
        return np.asarray(numbers[places], float)

    def __getitem__(self, key: object) -> Any:
        name = str(key)
        value = self._fields[name]
        if type(value) is not list:
            return self._wrap(value, self._kind_of(name))
        if name not in self._lists:
            self._lists[name] = self._wrap(value, self._kind_of(name))
        return self._lists[name]

    def to_dict(self) -> dict[str, Any]:
        return {key: self._wrap(value, dict) for key, value in self._fields.items()}

    def __contains__(self, key: object) -> bool:
        return str(key) in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __reduce__(self) -> tuple[Any, ...]:
        reply = Reply(self._reply.status, True, bytes(self._reply.content), self._reply.split)
        return type(self), (self._fields, reply)

    def __repr__(self) -> str:
        shown = [f"{key}={_brief(self[key])}" for key in list(self)[:_SHOWN]]
        return f"{type(self).__name__}({', '.join(shown + ['...'] * (len(self) > _SHOWN))})"


def _unwrap(value: Any) -> Any:
    if isinstance(value, list):
        return [_unwrap(item) for item in value]
    return value.to_dict() if isinstance(value, _Attributes) else value


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray):
        small = value.size <= _SHOWN
        return " ".join(np.array2string(value).split()) if small else f"<array {value.shape}>"
    if isinstance(value, list) and len(value) > _SHOWN:
        return f"<{len(value)} items>"
    return repr(value)


class Belief(_Lazy):
    """A marginal, or one for each element: `probs` and `states`, or `mean` and `cov`."""

    __slots__ = ()

    @property
    def states(self) -> list[Any]:
        """The labels, or the indices where there are none."""
        return list(self._fields.get("states") or range(self["probs"].shape[-1]))

    @property
    def variance(self) -> Any:
        """The diagonal of `cov`."""
        mean, cov = np.asarray(self["mean"], float), np.asarray(self["cov"], float)
        own_axes = cov.ndim - mean.ndim
        leading, shape = cov.shape[: cov.ndim - 2 * own_axes], cov.shape[cov.ndim - own_axes :]
        square = cov.reshape(*leading, math.prod(shape), math.prod(shape))
        return square.diagonal(axis1=-2, axis2=-1).reshape(leading + shape)[()]

    @property
    def sd(self) -> Any:
        return np.sqrt(self.variance)

    @property
    def most_likely(self) -> Any:
        """The likeliest state of each element by itself. `Graph.map` gives the best joint one."""
        states: NDArray[Any] = np.array(self.states, dtype=object)
        return states[self["probs"].argmax(axis=-1)]

    def to_frame(self, index: Any = None) -> pandas.DataFrame:
        """A row for each element, and a column for each state, or for `mean` and `sd`."""
        return frames.belief_frame(self, index)

    def plot(self, x: Any = None, *, ax: Any = None, **style: Any) -> Any:
        """Bars, or a band of two standard deviations along `x`. Returns the Matplotlib axes."""
        return plots.plot_belief(self, x, ax, style)


class Beliefs(_Lazy):
    __slots__ = ()

    def _kind_of(self, key: str) -> Kind:
        return Belief


class Answer(_Lazy):
    """A call's reply. `answer[x]` is short for `answer.beliefs[x]`, unless x is a field's name."""

    __slots__ = ()

    def _kind_of(self, key: str) -> Kind:
        return _KINDS_IN_ANSWERS.get(key, Record)

    def __getitem__(self, key: object) -> Any:
        if isinstance(key, str) and key in self._fields:
            return super().__getitem__(key)
        if "detail" in self._fields and "code" in self._fields:
            raise from_problem(self._fields)  # a case that failed alone
        if "beliefs" not in self._fields:
            raise KeyError(key)
        return super().__getitem__("beliefs")[key]

    @property
    def probs(self) -> dict[str, NDArray[np.float64]]:
        """The `probs` of every discrete belief by its name, whether or not they came `packed`."""
        probs = {}
        if packed := self._fields.get("packed"):
            numbers, end = np.asarray(self._wrap(packed["probs"], dict)), 0
            for name, size in packed["sizes"].items():
                probs[name] = numbers[end : (end := end + size)]
        for name, belief in self._fields.get("beliefs", {}).items():
            if "probs" in belief:
                probs[name] = np.asarray(self._wrap(belief["probs"], dict))
        return probs

    def to_frame(self, index: Any = None) -> pandas.DataFrame:
        """For cases, a row for each; otherwise a row for each state or component of each belief."""
        if "cases" not in self:
            return frames.tidy_frame(self["beliefs"])
        cases = self._fields["cases"]
        errors = {row: case["detail"] for row, case in enumerate(cases) if "detail" in case}
        answered = [case for case in cases if "detail" not in case]
        beliefs = {
            name: self._join([case["beliefs"][name] for case in answered])
            for name in (answered[0].get("beliefs", ()) if answered else ())
        }
        log_evidence = np.array([case["log_evidence"] for case in answered], float)
        return frames.cases_frame(log_evidence, beliefs, errors, index)

    def _join(self, beliefs: list[dict[str, Any]]) -> tuple[Belief, bool]:
        """One reference's beliefs in many cases, as a belief over all their elements in turn; and
        whether the reference is to an array."""
        first = beliefs[0]
        is_array = frames.is_array(Belief(first, self._reply))
        joined = dict(first)
        for name in first.keys() & {"probs", "mean", "cov"}:
            stacked = self._stack([belief[name] for belief in beliefs])
            joined[name] = stacked.reshape(-1, *stacked.shape[2:]) if is_array else stacked
        return Belief(joined, self._reply), is_array

    def plot(self, *, ax: Any = None) -> Any:
        """A training's trace, or else the beliefs. Returns the Matplotlib axes."""
        if "trace" in self:
            return plots.plot_trace(self["trace"], ax)
        return plots.plot_beliefs(self["beliefs"], ax)


_KINDS_IN_ANSWERS: dict[str, Kind] = {"beliefs": Beliefs, "cases": Answer}


def interpret(reply: Reply) -> Any:
    """An Answer; text, if the reply is a file; or None, if it is empty."""
    if reply.is_json:
        return Answer(reply.parse(), reply)
    return bytes(reply.content).decode() or None
