"""The Inferencer against plain belief propagation, on graphs that it was not taught."""

from __future__ import annotations

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import inferencing
import numpy as np
from bench import Bench, Result, Row, assert_agree, time_rounds

PLAIN = "plain BP"
FIXED_DAMPINGS = (0, 0.1, 0.2, 0.3, 0.5)
PATIENCE = 3000  # sweeps

# Each makes a grid from a seed and a side.
FAMILIES: dict[str, Callable[[int, int], Any]] = {
    "ferromagnet": lambda seed, side: inferencing.ising(random.Random(seed), False, side),
    "spin-glass": lambda seed, side: inferencing.ising(random.Random(seed), True, side),
    "potts": lambda seed, side: inferencing.potts(np.random.default_rng(seed), 3, side),
    "gaussian": lambda seed, side: inferencing.smooth_field(np.random.default_rng(seed), side),
}


def on_grids(glass: bool, side: int, count: int, bench: Bench) -> Result:
    rng = random.Random(f"unseen {glass} {side}")
    grids = [inferencing.ising(rng, glass, side) for _ in range(count)]
    other = bench.client.create(inferencing.shipped())
    plain, shaped = inferencing.ising_errors(bench.client, other, grids)
    return Result(shaped, plain, PLAIN, "mean error")


def on_published_grid(name: str, bench: Bench) -> Result:
    grid = bench.data(f"uai/{name}.uai").read_bytes()
    other = bench.client.create(inferencing.shipped())
    plain, shaped = inferencing.ising_errors(bench.client, other, [grid])
    return Result(shaped, plain, PLAIN, "mean error")


def on_dividers(bench: Bench) -> Result:
    client, rng = bench.client, np.random.default_rng(0)
    other = client.create(inferencing.for_dividers())
    taught, unseen = (
        [client.create(inferencing.random_divider(rng)) for _ in range(n)] for n in (20, 100)
    )
    other.post("teach", {"graphs": [graph.name for graph in taught]})
    plain = np.array([inferencing.variance_ratios(graph) for graph in unseen])
    shaped = np.array([inferencing.variance_ratios(inferencing.attach(g, other)) for g in unseen])
    note = f"plain BP is up to {plain.max():.1f} times off"
    return Result(100 * np.abs(shaped - 1).max(), 10, "the bound", "% at worst", note)


def solve(graph: Any, **options: Any) -> tuple[int, list[Any]]:
    answer = graph.post("infer", {"method": "bp", **options}, binary=True)
    (belief,) = answer["beliefs"].values()
    return answer["report"]["sweeps"], [belief.get("probs", belief.get("mean"))]


def taught_for_speed(bench: Bench, family: str, schedule: str) -> Any:
    other = bench.client.create(inferencing.for_speed())
    graphs = [bench.client.create(FAMILIES[family](seed, 10)).name for seed in range(20)]
    course = {"graphs": graphs, "for": "speed", "batch": 2, "steps": 40, "max_sweeps": 400}
    other.post("teach", course | {"schedule": schedule})
    return other


def for_speed(family: str, side: int, count: int, bench: Bench) -> Result:
    """It is taught on small grids, under the schedule that the unseen ones get by default."""
    other = taught_for_speed(bench, family, "auto" if side == 10 else "flooding")
    fixed, shaped = [], []
    for seed in range(100, 100 + count):
        graph = bench.client.create(FAMILIES[family](seed, side))
        runs = [solve(graph, damping=damping, max_sweeps=PATIENCE) for damping in FIXED_DAMPINGS]
        sweeps, found = solve(inferencing.attach(graph, other), max_sweeps=PATIENCE)
        assert_agree(found, min(runs, key=lambda run: run[0])[1], 1e-5, PLAIN)
        fixed.append([count for count, _ in runs])
        shaped.append(sweeps)
    means = np.mean(fixed, axis=0)
    median = np.median(np.array(fixed)[:, means.argmin()] / shaped)
    peer = f"damping {FIXED_DAMPINGS[means.argmin()]}"
    return Result(np.mean(shaped), means.min(), peer, "sweeps", f"median gain {median:.2f}x")


def following_messages() -> Any:
    """Trusts a message less as it grows more certain."""
    outputs = {"correction": "1 - w * loops * message_certainty"}
    return inferencing.inferencer(["loops", "message_certainty"], outputs, {"w": 0.5})


def sweep_cost(kind: str, family: str, side: int, sweeps: int, bench: Bench) -> Result:
    """Whole calls, so reading the edges and evaluating the rule count. Plain belief propagation
    has whichever schedule sweeps fastest. The Inferencer has the default one, save on a small
    discrete grid, where only flooding is on the vector path."""
    graph = bench.client.create(FAMILIES[family](0, side))

    def seconds_each(schedule: str) -> float:
        options = {"schedule": schedule, "tolerance": 0, "max_sweeps": sweeps, "damping": 0}
        done, _ = solve(graph, **options)
        return time_rounds(lambda _: options, lambda given: solve(graph, **given)) / done

    own = "sequential" if family == "gaussian" else "flooding"
    plain = min(seconds_each(schedule) for schedule in {own, "flooding"})
    written = {"shipped": inferencing.shipped, "live": following_messages}.get(kind)
    other = bench.client.create(written()) if written else taught_for_speed(bench, family, own)
    inferencing.attach(graph, other)
    note = f"{own}; a plain sweep takes {1e6 * plain:,.1f} us"
    return Result(seconds_each(own) / plain, 5, "the bound", "plain sweeps", note)


ROWS = [
    *(
        Row(
            f"inferencer/{name}-{side}",
            f"Shipped Inferencer, {side}x{side} {name}",
            target,
            partial(on_grids, name == "spin-glass", side, count),
        )
        for name, side, count, target in [
            ("ferromagnet", 10, 100, 8),
            ("spin-glass", 10, 100, 2),
            ("ferromagnet", 16, 16, 1),
            ("spin-glass", 16, 16, 1),
        ]
    ),
    *(
        Row(
            f"inferencer/{name}", f"Shipped Inferencer, {name}", 1, partial(on_published_grid, name)
        )
        for name in ("Grids_11", "Grids_12", "Grids_15")
    ),
    Row("inferencer/dividers", "Variances of voltage dividers, after teaching", 1, on_dividers),
    *(
        Row(
            f"inferencer/speed-{family}-{side}",
            f"Sweeps to converge after teaching, {side}x{side} {family}",
            2,
            partial(for_speed, family, side, count),
        )
        for side, count in [(10, 60), (40, 12)]
        for family in FAMILIES
        if side == 10 or family != "gaussian"
    ),
    *(
        Row(
            f"inferencer/cost-{kind}-{family}-{side}",
            f"Each sweep of {sweeps} with {words}, {side}x{side} {family}",
            1,
            partial(sweep_cost, kind, family, side, sweeps),
        )
        for kind, words in [
            ("shipped", "the shipped Inferencer"),
            ("speed", "one for speed"),
            ("live", "a correction that follows the messages"),
        ]
        for family, side, sweeps in [
            ("ferromagnet", 10, 200),
            ("ferromagnet", 256, 200),
            ("gaussian", 10, 200),
            ("gaussian", 256, 30),
        ]
    ),
]
