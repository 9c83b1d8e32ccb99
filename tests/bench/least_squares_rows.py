"""The memory that long nonlinear models take, with all their means and covariances."""

from __future__ import annotations

from functools import partial

import numpy as np
from append_rows import nonlinear
from bench import SPARE_BYTES, Bench, Result, Row, assert_agree, seeded

# The numbers that a solve holds for each unknown element: its data; the estimate, the one before a
# step, and the step; the Jacobians and residuals; the Cholesky factor; and the belief. A long
# track's factor takes two doubles for each of its numbers.
CHAIN_NUMBERS = 1 + 3 + (3 + 2) + 2 + 2
TRACK_NUMBERS = 2 * 3 + 3 * 3 + 2 * 3 * 7 + 2 * (6 + 2 * 9) + (3 + 9)


def chain(steps: int, bench: Bench) -> Result:
    """The variances are checked against a Kalman smoother that is linearised at the means."""
    model = nonlinear(steps)
    graph = bench.client.create({**model, "data": {"y": seeded(0).normal(size=steps)}})
    belief = graph.post("infer", {"beliefs": ["x"]}, binary=True)["beliefs"]["x"]
    result = bench.memory(2 * 8 * CHAIN_NUMBERS * steps + SPARE_BYTES)
    slopes = 0.7 + 0.2 * np.cos(belief["mean"][:-1])
    model["factors"][1] = {"type": "gaussian", "of": "x[1:]", "given": "x[:-1]", "cov": 0.3}
    model["factors"][1]["A"] = {"each": slopes}
    linear = bench.client.create({**model, "data": {"y": np.zeros(steps)}})
    expected = linear.post("infer", {"beliefs": ["x"]}, binary=True)["beliefs"]["x"]
    assert_agree([belief["cov"]], [expected["cov"]], 1e-8, "the smoother")
    return result


def track(poses: int, bench: Bench) -> Result:
    """Each pose is measured from the two before it. The means are checked to fit as the noise
    allows: six rows and three unknowns leave a misfit of three for each pose."""
    deviation, rng = 0.01, seeded(0)
    means = {gap: rng.normal([gap, 0, 0], deviation, (poses - gap, 3)) for gap in (1, 2)}
    factors = [
        {"type": "between", "of": f"x[{gap}:]", "given": f"x[:-{gap}]"}
        | {"mean": {"each": measured}, "cov": deviation**2}
        for gap, measured in means.items()
    ]
    variables = [{"name": "x", "type": "pose2", "count": poses}]
    model = {"variables": variables, "factors": factors, "data": {"x[0]": [0, 0, 0]}}
    answer = bench.client.create(model).post("infer", {"beliefs": ["x"]}, binary=True)
    x, y, angle = answer["beliefs"]["x"]["mean"].T
    places, misfit = x + 1j * y, 0.0
    for gap, measured in means.items():
        moves = (places[gap:] - places[:-gap]) * np.exp(-1j * angle[:-gap])
        turns = np.angle(np.exp(1j * (angle[gap:] - angle[:-gap])))
        misfit += np.sum((np.column_stack([moves.real, moves.imag, turns]) - measured) ** 2)
    assert_agree([misfit / deviation**2], [3 * poses], 0.02, "the noise")
    return bench.memory(2 * 8 * TRACK_NUMBERS * poses + SPARE_BYTES)


ROWS = [
    Row(f"least-squares/{name}-{size}", f"Memory for {work.format(size)}", 1, partial(run, size))
    for name, work, run, sizes in [
        ("chain", "a nonlinear chain of {:,} steps", chain, (110_000, 1_000_000)),
        ("track", "a track of {:,} poses", track, (31_000, 100_000)),
    ]
    for size in sizes
]
