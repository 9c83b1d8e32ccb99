"""Generalised linear models, fitted from nothing, with the standard errors of their coefficients.

The data goes as a case, so our time includes sending it, and storing the graph and the fit.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from bench import Bench, Result, Row
from numpy.typing import NDArray

Data = tuple[NDArray[np.float64], NDArray[Any]]


def draw(kind: str, rows: int, width: int, rng: np.random.Generator) -> Data:
    x = rng.normal(size=(rows, width))
    x[:, 1:] += x[:, :1] / 2
    # Not by BLAS, whose threads would then spin on a core all through the timed round.
    predictor = np.einsum("ij,j", x, rng.normal(size=width)) / (2 * width) ** 0.5
    if kind == "logistic":
        return x, rng.binomial(1, 1 / (1 + np.exp(-predictor)))
    return x, rng.poisson(np.exp(predictor)).astype(float)


def model(kind: str, rows: int, width: int) -> dict[str, Any]:
    predictor = {"formula": "w @ x + b"}
    kinds: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "logistic": ({"type": "discrete", "states": 2}, {"type": "bernoulli", "logit": predictor}),
        "poisson": ({"type": "real"}, {"type": "poisson", "log_rate": predictor}),
    }
    outcome, likelihood = kinds[kind]
    return {
        "variables": [
            {"name": "x", "type": "real", "shape": [width], "count": rows},
            {"name": "y", "count": rows, **outcome},
            {"name": "w", "type": "real", "shape": [width]},
            {"name": "b", "type": "real"},
        ],
        "factors": [
            {"of": "y", **likelihood},
            *({"type": "optimiser", "of": name} for name in "wb"),
        ],
    }


def statsmodels(kind: str, data: Data) -> list[Any]:
    from statsmodels.discrete import discrete_model

    family = discrete_model.Logit if kind == "logistic" else discrete_model.Poisson
    design = np.column_stack([data[0], np.ones(len(data[0]))])
    fit = family(data[1], design, check_rank=False).fit(disp=0, maxiter=100)
    return [fit.params, fit.bse]


def measure(kind: str, rows: int, width: int, bench: Bench) -> Result:
    def ours(data: Data) -> list[Any]:
        graph = bench.client.create(model(kind, rows, width))
        body = {"cases": [{"x": data[0], "y": data[1]}], "standard_errors": True}
        answer = graph.post("train", body, binary=True)
        fields = answer["parameters"], answer["standard_errors"]
        return [np.append(field["w"], field["b"]) for field in fields]

    peers = {"statsmodels": partial(statsmodels, kind)}
    return bench.race(partial(draw, kind, rows, width), ours, peers, 1e-4)


ROWS = [
    Row(
        f"regression/{kind}/{width}",
        f"A {kind.replace('poi', 'Poi')} fit with standard errors, {rows:,} rows of {width}",
        2,
        partial(measure, kind, rows, width),
    )
    for kind, rows, width in (
        ("logistic", 100_000, 5),
        ("logistic", 20_000, 30),
        ("logistic", 5_000, 200),
        ("poisson", 50_000, 12),
    )
]
