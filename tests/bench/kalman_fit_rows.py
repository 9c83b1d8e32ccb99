"""Structural time series, with their variances fitted by maximum likelihood from default starts."""

from __future__ import annotations

import itertools
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from bench import Bench, Result, Row, SelfTimed
from numpy.typing import NDArray

VAGUE = 1e6  # the variance of the first state

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Model:
    """A level, perhaps with a slope, and perhaps with seasons that sum to noise."""

    has_slope: bool
    seasons: int = 0

    def matrices(self) -> tuple[Array, Array, int]:
        """The transition, the design, and how many of the first components have noise."""
        trend = 1 + self.has_slope
        size = trend + max(self.seasons - 1, 0)
        transition, design = np.eye(size, k=-1), np.eye(1, size)
        transition[: trend + 1] = 0
        transition[:trend, :trend] = np.triu(np.ones((trend, trend)))
        if self.seasons:
            transition[trend, trend:], design[0, trend] = -1, 1
        return transition, design, trend + (self.seasons > 0)

    def draw(self, steps: int, rng: np.random.Generator) -> Array:
        transition, design, noisy = self.matrices()
        shocks = rng.normal(size=(steps, noisy)) * [0.7, 0.2, 0.5][:noisy]
        state, readings = rng.normal(size=len(transition)), rng.normal(size=steps)
        for step, shock in enumerate(shocks):
            readings[step] += design[0] @ state
            state = transition @ state
            state[:noisy] += shock
        return readings

    def graph(self, steps: int) -> dict[str, Any]:
        transition, design, noisy = self.matrices()
        size = len(transition)
        entries = ", ".join(f"q[{i}]" if i < noisy else "0" for i in range(size))
        noise = "q" if noisy == size else {"formula": f"[{entries}]"}
        return {
            "variables": [
                {"name": "x", "type": "real", "shape": [size], "count": steps},
                {"name": "y", "type": "real", "count": steps},
                {"name": "q", "type": "positive", "shape": [noisy]},
                {"name": "r", "type": "positive"},
            ],
            "factors": [
                {"type": "prior", "of": "x[0]", "cov": VAGUE},
                {
                    "type": "gaussian",
                    "of": "x[1:]",
                    "given": "x[:-1]",
                    "A": transition,
                    "cov": noise,
                },
                {"type": "gaussian", "of": "y", "given": "x", "A": design, "cov": "r"},
                {"type": "optimiser", "of": "q"},
                {"type": "optimiser", "of": "r"},
            ],
        }


def fit(model: Model, steps: int, bench: Bench) -> Result:
    """Our time includes making the graph, as the peer's includes making its model."""
    from statsmodels.tsa.statespace.structural import UnobservedComponents

    names, graph = itertools.count(), model.graph(steps)

    def ours(readings: Array) -> Any:
        made = bench.shipped.create(f"series{next(names)}", graph)
        return [-made.train(cases=[{"y": readings}]).free_energy]

    def statsmodels(readings: Array) -> SelfTimed:
        start = time.perf_counter()
        level = "local linear trend" if model.has_slope else "local level"
        peer = UnobservedComponents(readings, level, seasonal=model.seasons or None)
        peer.loglikelihood_burn = 0
        found = peer.fit(disp=False, return_params=True)
        return SelfTimed(time.perf_counter() - start, [peer.loglike(found)])

    return bench.race(partial(model.draw, steps), ours, {"statsmodels": statsmodels}, 1e-6)


MODELS = {
    "level": (Model(False), "a local level"),
    "trend": (Model(True), "a local linear trend"),
    "monthly": (Model(True, 12), "a trend and 12 seasons"),
}

ROWS = [
    Row(
        f"kalman-fit/{name}/{steps}",
        f"Fitting the variances of {about}, {steps:,} steps",
        2,
        partial(fit, model, steps),
    )
    for name, (model, about) in MODELS.items()
    for steps in (200, 5_000)
]
