"""Logistic and Poisson regression with the coefficients' covariance, on new outcomes in each round.

Each side has the regressors beforehand. Ours is the posterior under a wide prior, and the peer's is
the maximum of the likelihood, so they agree only to a share of a standard deviation.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from bench import Bench, Result, Row
from numpy.typing import NDArray

Outcomes = NDArray[np.float64]


def regression(kind: str, rows: int, size: int, bench: Bench) -> Result:
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    source = np.random.default_rng(0)
    x = np.column_stack([np.ones(rows), source.normal(size=(rows, size - 1))])
    linear = x @ source.normal(size=size) / size**0.5
    is_binary = kind == "bernoulli"
    outcome = {"type": "discrete", "states": 2} if is_binary else {"type": "real"}
    link = {"formula": "x @ w", "with": {"x": {"each": x}}}
    variables = [
        {"name": "w", "type": "real", "shape": [size]},
        {"name": "y", "count": rows, **outcome},
    ]
    factors = [
        {"type": "prior", "of": "w", "cov": 100},
        {"type": kind, "of": "y", "logit" if is_binary else "log_rate": link},
    ]
    graph = bench.shipped.create("regression", {"variables": variables, "factors": factors})
    family = families.Binomial() if is_binary else families.Poisson()

    def draw(rng: np.random.Generator) -> Outcomes:
        drawn = (
            rng.logistic(size=rows) < linear if is_binary else rng.poisson(np.exp(1 + linear / 2))
        )
        return np.asarray(drawn, float)

    def over_http(y: Outcomes) -> list[Any]:
        belief = graph.infer({"y": y}, beliefs=["w"])["w"]
        return [belief.mean, belief.cov]

    def statsmodels(y: Outcomes, **options: Any) -> list[Any]:
        fit = GLM(y, x, family).fit(**options)
        return [fit.params, fit.cov_params()]

    peers = {
        "statsmodels": statsmodels,
        "statsmodels, Newton": partial(statsmodels, method="newton", max_start_irls=0),
    }
    return bench.race(draw, over_http, peers, tolerance=0.01 + 3 * size / rows)


ROWS = [
    Row(
        f"posterior/{kind}/{rows}/{size}",
        f"Bayesian {name} regression with its covariance, {rows:,} rows of {size}",
        2,
        partial(regression, kind, rows, size),
    )
    for kind, name in (("bernoulli", "logistic"), ("poisson", "Poisson"))
    for rows, size in ((1000, 5), (1000, 50), (100_000, 5), (20_000, 200))
]
