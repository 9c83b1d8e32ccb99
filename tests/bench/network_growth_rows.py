"""Appending to discrete graphs that are no chains, with every write on disk before its reply."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from bench import Bench, Result, Row
from numpy.typing import NDArray

SHORT, LONG = 1_000, 100_000
APPENDS = 500
STATES, FOUNDERS = 3, 3

Indices = NDArray[np.int64]
Parents = Callable[[np.random.Generator, Indices], list[Indices]]


def tree(rng: np.random.Generator, children: Indices) -> list[Indices]:
    """Any earlier element may be the parent."""
    return [rng.integers(children)]


def ladder(_: np.random.Generator, children: Indices) -> list[Indices]:
    """Two parents close a loop at every element."""
    return [children - 1, children - FOUNDERS]


class Family:
    """Hidden states x, each given its parents and with a reading y."""

    def __init__(self, bench: Bench, parents: Parents, length: int) -> None:
        self.rng, self.parents, self.length = np.random.default_rng(length), parents, length
        given = parents(self.rng, np.arange(FOUNDERS, length))
        even = np.ones(STATES)
        inherit = {
            "type": "table",
            "name": "inherit",
            "of": f"x[{FOUNDERS}:]",
            "given": [{"var": "x", "index": index} for index in given],
            "probs": self.rng.dirichlet(even, [STATES] * len(given)),
        }
        model = {
            "variables": [
                {"name": name, "type": "discrete", "states": STATES, "count": length}
                for name in "xy"
            ],
            "factors": [
                {"type": "prior", "of": f"x[:{FOUNDERS}]", "probs": even / STATES},
                inherit,
                {"type": "table", "of": "y", "given": "x", "probs": 0.7 * np.eye(STATES) + 0.1},
            ],
            "data": {"y": self.rng.integers(STATES, size=length)},
        }
        self.graph = bench.shipped.create(f"family-{length}", model)
        self.append()

    def append(self) -> float:
        """Returns the seconds that it took."""
        given = self.parents(self.rng, np.array([self.length]))
        keys = [f"given[{i}]" for i in range(len(given))] if len(given) > 1 else ["given"]
        each = {"inherit": {key: index.tolist() for key, index in zip(keys, given, strict=True)}}
        data = {"y[-1]": int(self.rng.integers(STATES))}
        self.length += 1
        count = dict.fromkeys("xy", self.length)
        start = time.perf_counter()
        self.answer = self.graph.append(count, data, each=each, beliefs=["x[-1]"])
        return time.perf_counter() - start

    def check_against_batch(self) -> float:
        """Returns the seconds that the batch solve took."""
        start = time.perf_counter()
        batch = self.graph.infer(beliefs=["x[-1]"], method="exact")
        seconds = time.perf_counter() - start
        np.testing.assert_allclose(self.answer.free_energy, batch.free_energy, rtol=1e-10)
        np.testing.assert_allclose(self.answer["x[-1]"].probs, batch["x[-1]"].probs, rtol=1e-8)
        return seconds


def against_size(parents: Parents, bench: Bench) -> Result:
    families = [Family(bench, parents, length) for length in (SHORT, LONG)]
    times = [[family.append() for family in families] for _ in range(APPENDS)]
    batch = max(family.check_against_batch() for family in families)
    (short, long), tails = np.percentile(times, [50, 99], axis=0)
    note = f"99th percentile {tails[1] * 1e3:.2f} ms; a batch solve takes {batch * 1e3:.0f} ms"
    return Result(long, short, f"ourselves at {SHORT:,} elements", note=note)


ROWS = [
    Row(
        f"append/discrete-{parents.__name__}",
        f"Append to a discrete {parents.__name__} of {LONG:,} elements, median",
        0.5,
        partial(against_size, parents),
    )
    for parents in (tree, ladder)
]
