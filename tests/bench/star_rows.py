"""The memory that a million variables with readings take: around a hub, and in triangles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from bench import SPARE_BYTES, Bench, Result, Row, assert_agree, seeded
from numpy.typing import NDArray

LEAVES = 1_000_000
STICKY = 0.1 + 0.7 * np.eye(3)
LINK_VARIANCE, READING_VARIANCE = 0.3, 0.7

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Star:
    """The hub has no prior. `truth` is the leaves' beliefs, in closed form."""

    kind: dict[str, Any]  # of every variable
    link: dict[str, Any]
    reading: dict[str, Any]
    readings: Array
    truth: dict[str, Array]
    width: int  # numbers in a belief or a message
    to_hub: int  # that an exact solver keeps for a leaf: a message, or a row of a factorisation

    @property
    def model(self) -> dict[str, Any]:
        arrays = [{"name": name, "count": LEAVES, **self.kind} for name in "xy"]
        factors = [
            {"of": "x", "given": "hub", **self.link},
            {"of": "y", "given": "x", **self.reading},
        ]
        variables = [{"name": "hub", **self.kind}, *arrays]
        return {"variables": variables, "factors": factors, "data": {"y": self.readings}}


def discrete() -> Star:
    readings = seeded(0).integers(3, size=LEAVES)
    through = STICKY @ STICKY  # a reading, given the hub
    logs = np.log(through) @ np.bincount(readings)
    hub = np.exp(logs - logs.max())
    by_reading = STICKY * (STICKY.T @ (hub[:, None] / hub.sum() / through))
    table = {"type": "table", "probs": STICKY}
    truth = {"probs": by_reading.T[readings]}
    return Star(
        {"type": "discrete", "states": 3}, table, table, readings.astype(float), truth, 3, 3
    )


def gaussian() -> Star:
    readings = seeded(0).normal(size=LEAVES)
    total = LINK_VARIANCE + READING_VARIANCE
    pull = READING_VARIANCE / total  # of a leaf towards the hub
    truth = {
        "mean": readings + pull * (readings.mean() - readings),
        "cov": np.full(LEAVES, pull * LINK_VARIANCE + pull**2 * total / LEAVES),
    }
    link, reading = ({"type": "gaussian", "cov": v} for v in (LINK_VARIANCE, READING_VARIANCE))
    return Star({"type": "real"}, link, reading, readings, truth, 2, 3)


def memory(make: Callable[[], Star], options: dict[str, str], bench: Bench) -> Result:
    """For each leaf, the job holds a reading, a belief and its messages: under a schedule, one on
    each of its three edges."""
    star = make()
    answer = bench.client.create(star.model).post(
        "infer", {"beliefs": ["x"], **options}, binary=True
    )
    found = [answer["beliefs"]["x"][key] for key in star.truth]
    assert_agree(found, list(star.truth.values()), 1e-8, "the closed form")
    messages = 3 * star.width if "schedule" in options else star.to_hub
    return bench.memory(2 * 8 * (1 + star.width + messages) * LEAVES + SPARE_BYTES)


def strip_beliefs(likelihoods: Array) -> Array:
    """Forward-backward over the pairs of neighbours."""
    step = np.einsum("bc,ac->abc", STICKY, STICKY)
    forward = [STICKY * np.outer(*likelihoods[:2])]
    for likelihood in likelihoods[2:]:
        pair = np.einsum("ab,abc,c->bc", forward[-1], step, likelihood)
        forward.append(pair / pair.sum())
    backward = np.ones((3, 3))
    beliefs = np.empty_like(likelihoods)
    for i in reversed(range(len(forward))):
        pair = forward[i] * backward
        beliefs[i : i + 2] = np.array([pair.sum(1), pair.sum(0)]) / pair.sum()
        backward = np.einsum("abc,c,bc->ab", step, likelihoods[i + 1], backward)
        backward /= backward.sum()
    return beliefs


def triangles(bench: Bench) -> Result:
    """For each variable, the job holds a reading, a belief and a message over two variables. The
    strip forgets, so its ends are checked against short strips of their own."""
    readings = seeded(0).integers(3, size=LEAVES)
    links = [["x[1:]", "x[:-1]"], ["x[2:]", "x[:-2]"]]
    model = {
        "variables": [{"name": n, "count": LEAVES, "type": "discrete", "states": 3} for n in "xy"],
        "factors": [
            *({"type": "potential", "over": over, "values": STICKY} for over in links),
            {"type": "table", "of": "y", "given": "x", "probs": STICKY},
        ],
        "data": {"y": readings.astype(float)},
    }
    answer = bench.client.create(model).post("infer", {"beliefs": ["x"]}, binary=True)
    found, likelihoods = answer["beliefs"]["x"]["probs"], STICKY[readings]
    truth = [strip_beliefs(likelihoods[:2000])[:1000], strip_beliefs(likelihoods[-2000:])[-1000:]]
    assert_agree([found[:1000], found[-1000:]], truth, 1e-8, "forward-backward")
    return bench.memory(2 * 8 * (1 + 3 + 9) * LEAVES + SPARE_BYTES)


WAYS = [
    ("exact", "exactly", {}),
    ("bp", "by `bp`", {"method": "bp"}),
    ("swept", "by `bp` with a schedule", {"method": "bp", "schedule": "tree"}),
]
ROWS = [
    Row(
        f"star/{make.__name__}-{name}",
        f"A {make.__name__} variable with a million neighbours, {words}",
        1,
        partial(memory, make, options),
    )
    for make in (discrete, gaussian)
    for name, words, options in WAYS
]
ROWS.append(Row("star/triangles", "A strip of a million triangles, exactly", 1, triangles))
