"""Loopy belief propagation on pairwise graphs, as time for each sweep, and the store's memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from bench import SPARE_BYTES, Bench, Result, Row, assert_agree, seeded, time_rounds
from numpy.typing import NDArray
from report import figure

SWEEPS = 200
CHECKED_SWEEPS = 8  # over which single precision still follows double
STEPS = 1_000_000

Array = NDArray[np.float64]
Pairs = NDArray[np.int32]  # 2 x links
Evidence = dict[str, Array]
Contender = Callable[[int, Evidence], list[Array]]


@dataclass(frozen=True)
class Links:
    """A plate between two arrays of variables, with one table or with one for each link."""

    names: tuple[str, str]
    pairs: Pairs
    log_tables: Array


@dataclass(frozen=True)
class Field:
    shapes: dict[str, tuple[int, int]]  # each array's count and states
    plates: list[Links]
    listed: bool = False  # the links follow no pattern, so their ends are numbers to hold too

    def draw(self, rng: np.random.Generator) -> Evidence:
        return {name: np.exp(rng.normal(size=shape)) for name, shape in self.shapes.items()}

    @property
    def links(self) -> int:
        return sum(plate.pairs.shape[1] for plate in self.plates)

    @property
    def numbers(self) -> int:
        """Those of the tables, the messages, the evidence and the beliefs."""
        ends = 2 * self.links if self.listed else 0
        return (
            ends
            + sum(2 * count * states for count, states in self.shapes.values())
            + sum(
                plate.log_tables.size + plate.pairs.shape[1] * sum(plate.log_tables.shape[-2:])
                for plate in self.plates
            )
        )


def grid_pairs(rows: int, columns: int) -> Pairs:
    cells = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    across, down = (cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])
    return np.hstack([np.reshape(across, (2, -1)), np.reshape(down, (2, -1))])


def one_array(count: int, pairs: Pairs, states: int, shared: bool = False) -> Field:
    shape = (states, states) if shared else (pairs.shape[1], states, states)
    log_tables = np.random.default_rng(states).normal(size=shape)
    return Field({"s": (count, states)}, [Links(("s", "s"), pairs, log_tables)])


def grid(rows: int, columns: int, states: int, shared: bool = False) -> Field:
    return one_array(rows * columns, grid_pairs(rows, columns), states, shared)


def random_graph(count: int, states: int) -> Field:
    rng = np.random.default_rng(count)
    first = rng.integers(count, size=2 * count)
    second = (first + rng.integers(1, count, size=2 * count)) % count
    pairs = np.unique(np.sort([first, second], axis=0), axis=1)
    field = one_array(count, rng.permutation(pairs, axis=1).astype(np.int32), states)
    return replace(field, listed=True)


def two_layers(rows: int, columns: int, lower: int, upper: int) -> Field:
    """Two grids with different states, joined cell to cell."""
    rng, count, pairs = np.random.default_rng(rows), rows * columns, grid_pairs(rows, columns)
    cells = np.tile(np.arange(count, dtype=np.int32), (2, 1))
    shapes = {"a": (count, lower), "b": (count, upper)}
    plates = [
        Links((a, b), ends, rng.normal(size=(ends.shape[1], shapes[a][1], shapes[b][1])))
        for a, b, ends in [("a", "a", pairs), ("b", "b", pairs), ("a", "b", cells)]
    ]
    return Field(shapes, plates)


def over_http(bench: Bench, field: Field) -> Contender:
    variables = [
        {"name": name, "type": "discrete", "states": states, "count": count}
        for name, (count, states) in field.shapes.items()
    ]
    factors = [
        {
            "type": "potential",
            "over": [{"var": v, "index": i} for v, i in zip(it.names, it.pairs, strict=True)],
            "log_values": {"each": it.log_tables} if it.log_tables.ndim == 3 else it.log_tables,
        }
        for it in field.plates
    ]
    graph = bench.client.create({"variables": variables, "factors": factors})

    def run(sweeps: int, evidence: Evidence) -> list[Array]:
        options = {"method": "bp", "damping": 0, "tolerance": 0, "max_sweeps": sweeps}
        data = {name: {"likelihood": each} for name, each in evidence.items()}
        answer = graph.post("infer", {"data": data, **options}, binary=True)
        assert answer["report"]["sweeps"] == sweeps
        return [np.asarray(answer["beliefs"][name]["probs"]) for name in evidence]

    return run


def pgmax(field: Field) -> Contender:
    import jax
    import jax.extend.backend
    from pgmax import fgraph, fgroup, infer, vgroup

    vars(jax.lib)["xla_bridge"] = jax.extend.backend  # where PGMax looks for get_backend
    jax.config.update("jax_enable_x64", False)
    arrays = {
        name: vgroup.NDVarArray(num_states=states, shape=(count,))
        for name, (count, states) in field.shapes.items()
    }
    graph = fgraph.FactorGraph(variable_groups=list(arrays.values()))
    for plate in field.plates:
        first, second = (arrays[name] for name in plate.names)
        pairs = [[first[a], second[b]] for a, b in plate.pairs.T.tolist()]
        graph.add_factors(fgroup.PairwiseFactorGroup(pairs, log_potential_matrix=plate.log_tables))
    solver = infer.build_inferer(graph.bp_state, backend="bp")

    def marginals(sweeps: int, start: Any) -> Any:
        end = solver.run(start, num_iters=sweeps, damping=0.0, temperature=1.0)
        found = infer.get_marginals(solver.get_beliefs(end))
        return [found[array] for array in arrays.values()]

    compiled = jax.jit(marginals, static_argnums=0)

    def run(sweeps: int, evidence: Evidence) -> list[Array]:
        updates = {arrays[name]: np.log(each) for name, each in evidence.items()}
        return list(map(np.asarray, compiled(sweeps, solver.init(evidence_updates=updates))))

    return run


def against_pgmax(make: Callable[[], Field], peer_sweeps: int, bench: Bench) -> Result:
    """Where PGMax would be slow, it runs fewer sweeps."""
    field = make()
    ours, theirs = over_http(bench, field), pgmax(field)
    first = field.draw(seeded(0))
    assert_agree(ours(CHECKED_SWEEPS, first), theirs(CHECKED_SWEEPS, first), 1e-3, "PGMax")
    theirs(peer_sweeps, first)
    our_time = time_rounds(field.draw, partial(ours, SWEEPS)) / SWEEPS
    their_time = time_rounds(field.draw, partial(theirs, peer_sweeps)) / peer_sweeps
    millions = 2e-6 * field.links
    rates = f"{figure(millions / our_time)} M messages/s against {figure(millions / their_time)} M"
    note = f"{rates}; {bench.memory_note(field.numbers)}"
    return Result(our_time, their_time, "PGMax", note=note)


def random_memory(count: int, states: int, bench: Bench) -> Result:
    field = random_graph(count, states)
    over_http(bench, field)(CHECKED_SWEEPS, field.draw(seeded(0)))
    return bench.memory(2 * 8 * field.numbers + SPARE_BYTES)


def step_memory(calls: int, bench: Bench) -> Result:
    """Each step has a reading, three messages and two beliefs, which have two numbers each. A later
    call must also keep the old messages, which stand until it succeeds."""
    graph = bench.client.create(
        {
            "variables": [{"name": name, "type": "real", "count": STEPS} for name in "xy"],
            "factors": [
                {"type": "gaussian", "of": "x[1:]", "mean": "x[:-1]", "cov": 1},
                {"type": "gaussian", "of": "y", "mean": "x", "cov": 2},
            ],
            "data": {"y": seeded(0).normal(size=STEPS)},
        }
    )
    *_, stepped, exact = (graph.post(it, {}, binary=True) for it in ["step"] * calls + ["infer"])
    moments = [[it["beliefs"]["x"][key] for key in ["mean", "cov"]] for it in [stepped, exact]]
    assert_agree(moments[0], moments[1], 1e-9, "the Kalman smoother")
    return bench.memory(2 * 8 * (1 + min(calls, 2) * 3 * 2 + 2 * 2) * STEPS + SPARE_BYTES)


FIELDS = [
    ("2", "256x256 grid, 2 states", 15, SWEEPS, partial(grid, 256, 256, 2)),
    ("3", "131x157 grid, 3 states", 15, SWEEPS, partial(grid, 131, 157, 3)),
    ("6", "101x89 grid, 6 states", 15, 100, partial(grid, 101, 89, 6)),
    ("16", "256x256 grid, 16 states", 30, CHECKED_SWEEPS, partial(grid, 256, 256, 16)),
    ("20", "59x61 grid, 20 states", 30, 24, partial(grid, 59, 61, 20)),
    ("shared", "37x41 grid, one table of 50 states", 30, 16, partial(grid, 37, 41, 50, True)),
    ("mixed", "two 67x71 grids, 3 and 12 states", 15, 50, partial(two_layers, 67, 71, 3, 12)),
    ("random", "random graph of 10,007, 5 states", 15, 100, partial(random_graph, 10_007, 5)),
]
ROWS = [
    Row(
        f"bp/{name}",
        f"Loopy BP, {work}, each sweep of {SWEEPS}",
        target,
        partial(against_pgmax, make, peer_sweeps),
    )
    for name, work, target, peer_sweeps, make in FIELDS
]
ROWS += [
    Row(f"bp/{name}", f"A million-step scalar chain, {work}", 1, partial(step_memory, calls))
    for name, work, calls in [
        ("step-memory", "stepped by hand", 1),
        ("steps-memory", "stepped three times", 3),
    ]
]
ROWS += [
    Row(
        f"bp/random-memory-{states}",
        f"Loopy BP, random graph of {count:,}, {states} states",
        1,
        partial(random_memory, count, states),
    )
    for count, states in [(300_007, 2), (100_003, 5)]
]
