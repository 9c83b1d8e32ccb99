"""Operations on open models, for `Server.create`. Operands are graphs, names or operations."""

from __future__ import annotations

from typing import Any


class OpenModel:
    def __init__(self, **fields: Any) -> None:
        self._fields = fields

    def _to_wire(self) -> dict[str, Any]:
        return self._fields


def compose(*models: Any, **options: Any) -> OpenModel:
    """Wires each model's outputs to the next one's inputs. Takes `by` and `share`."""
    return OpenModel(compose=models, **options)


def tensor(*models: Any, **options: Any) -> OpenModel:
    """Sets the models side by side. Takes `share`."""
    return OpenModel(tensor=models, **options)


def repeat(model: Any, times: int, **options: Any) -> OpenModel:
    """So many copies in a row, as plates. Takes `carry` and `share`."""
    return OpenModel(repeat=model, times=times, **options)


def part(model: Any, name: str) -> OpenModel:
    """The model as one part, with that name and a dot before every name in it."""
    return OpenModel(part=model, name=name)


def permute(model: Any, **wires: Any) -> OpenModel:
    """Reorders `inputs` or `outputs`, by name or position."""
    return OpenModel(permute=model, **wires)


def marginalise(model: Any) -> OpenModel:
    """The model with the same kernel and nothing latent."""
    return OpenModel(marginalise=model)


def reveal(model: Any, *variables: Any) -> OpenModel:
    """Adds latent variables to the outputs."""
    return OpenModel(reveal=model, variables=variables)


def identity(type: str, **fields: Any) -> OpenModel:
    """A bare wire for a variable of that type: `identity("discrete", states=3)`."""
    return OpenModel(identity={"type": type, **fields})


def copy(type: str, **fields: Any) -> OpenModel:
    """One input, as two outputs."""
    return OpenModel(copy={"type": type, **fields})


def cup(type: str, **fields: Any) -> OpenModel:
    """Two outputs that are equal."""
    return OpenModel(cup={"type": type, **fields})


def cap(type: str, **fields: Any) -> OpenModel:
    """Two inputs that must be equal."""
    return OpenModel(cap={"type": type, **fields})
