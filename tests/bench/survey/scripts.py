"""The scripts that many of the survey's entries share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import models as m
import numpy as np
from models import Model
from stage import Call, Entry, Script, Stage


def on(model: Model, method: str, path: str = "", body: Any = None) -> Script:
    """One call on a new graph. The body may be a function of n and the random generator."""

    def script(stage: Stage, n: int) -> list[Call]:
        stage.create(model, n)
        return [Call(method, path, body(n, stage.rng) if callable(body) else body)]

    return script


def after(prepare: Callable[[Stage, int], object], *calls: Call) -> Script:
    return lambda stage, n: (prepare(stage, n), calls)[1]


def put(model: Model) -> Script:
    return lambda stage, n: [Call("PUT", "", model(n, stage.rng))]


def readings(n: int, rng: np.random.Generator) -> dict[str, Any]:
    return {"data": {"y": rng.normal(size=n)}}


def ask(name: str, work: str, size: int, model: Model, path: str, body: Any = None) -> Entry:
    return Entry(name, work, size, on(model, "GET" if body is None else "POST", path, body))


def cases(n: int, rng: np.random.Generator) -> dict[str, Any]:
    rows = rng.integers(3, size=(n, 3)).tolist()
    return {"cases": [{"x5": a, "x11": b, "x17": c} for a, b, c in rows]}


def network(n: int, rng: np.random.Generator) -> m.Document:
    """The same size for any number of cases."""
    return m.scalars(23, rng)


def with_cases(path: str, **fields: Any) -> Script:
    return on(network, "POST", path, lambda n, rng: {**cases(n, rng), **fields})
