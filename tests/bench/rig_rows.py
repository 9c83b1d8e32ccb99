"""A rig that fits a two-parameter response curve: appending a trial, and ranking the next."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from bench import Bench, Result, Row

SHORT, LONG = 1_000, 100_000
ROUNDS = 200
SETTINGS = np.linspace(-3, 3, 200)
PROMISE = 0.010  # seconds, for ranking them


class Rig:
    """No two of its trials have the same setting."""

    def __init__(self, bench: Bench, length: int) -> None:
        self.rng, self.length = np.random.default_rng(length), length
        x, hits = self.draw(length)
        logit = {"formula": "exp(s) * (x - c)", "with": {"x": {"each": x}}}
        variables = [{"name": name, "type": "real"} for name in "cs"]
        outcomes = {"name": "hit", "type": "discrete", "states": 2, "count": length}
        factors = [
            {"type": "prior", "of": "c", "mean": 0, "cov": 4},
            {"type": "prior", "of": "s", "mean": 0, "cov": 1},
            {"type": "bernoulli", "name": "trial", "of": "hit", "logit": logit},
        ]
        model = {"variables": [*variables, outcomes], "factors": factors, "data": {"hit": hits}}
        self.graph = bench.client.create(model)
        self.append()

    def draw(self, count: int) -> tuple[Any, Any]:
        x = self.rng.uniform(-2, 2, count)
        return x, 1 * (self.rng.logistic(size=count) < 2 * (x - 0.3))

    def timed(self, call: str, body: dict[str, Any]) -> tuple[float, Any]:
        start = time.perf_counter()
        answer = self.graph.post(call, body)
        return time.perf_counter() - start, answer

    def append(self) -> float:
        """Returns the seconds that it took, as `rank` does."""
        x, hits = self.draw(1)
        self.length += 1
        growth = {"count": {"hit": self.length}, "each": {"trial": {"x": x.tolist()}}}
        body = {**growth, "data": {"hit[-1]": hits.item()}, "beliefs": ["c", "s"]}
        seconds, self.answer = self.timed("append", body)
        return seconds

    def rank(self, about: list[str]) -> float:
        """After a new trial."""
        self.append()
        growth = {"count": {"hit": self.length + len(SETTINGS)}, "each": {"trial": {"x": SETTINGS}}}
        body = {"append": growth, "about": about, "candidates": [f"hit[{self.length}:]"]}
        return self.timed("information", body)[0]

    def check_against_batch(self) -> None:
        batch = self.graph.post("infer", {"beliefs": ["c", "s"], "method": "grid"})
        np.testing.assert_allclose(self.answer["free_energy"], batch["free_energy"], 0, 1e-4)
        for name, belief in batch["beliefs"].items():
            own = self.answer["beliefs"][name]
            np.testing.assert_allclose(own["mean"], belief["mean"], 0, 1e-4 * belief["cov"] ** 0.5)
            np.testing.assert_allclose(own["cov"], belief["cov"], 1e-4)


def percentiles(bench: Bench, step: Callable[[Rig], float], lengths: tuple[int, ...]) -> Any:
    """The medians and the 99th percentiles, by length."""
    rigs = [Rig(bench, length) for length in lengths]
    times = [[step(rig) for rig in rigs] for _ in range(ROUNDS)]
    for rig in rigs:
        rig.check_against_batch()
    return np.percentile(times, [50, 99], axis=0)


def appending(bench: Bench) -> Result:
    (short, long), tails = percentiles(bench, Rig.append, (SHORT, LONG))
    note = f"99th percentiles: {tails[0] * 1e3:.2f} and {tails[1] * 1e3:.2f} ms"
    return Result(long, short, f"ourselves at {SHORT:,} trials", note=note)


def ranking(about: list[str], bench: Bench) -> Result:
    lengths = (10, SHORT, LONG)
    medians, _ = percentiles(bench, partial(Rig.rank, about=about), lengths)
    parts = (
        f"{median * 1e3:.1f} ms from {n:,}" for median, n in zip(medians, lengths, strict=True)
    )
    return Result(max(medians), PROMISE, "a limit of 10 ms", note=", ".join(parts) + " trials")


ROWS = [
    Row("rig/append", f"Append to a response curve of {LONG:,} trials, median", 0.5, appending),
    *(
        Row(
            f"rig/rank/{name}",
            f"Rank {len(SETTINGS)} settings, about {what}; the slowest median",
            1,
            partial(ranking, about),
        )
        for name, what, about in (
            ("both", "threshold and slope", ["c", "s"]),
            ("threshold", "the threshold alone", ["c"]),
        )
    ),
]
