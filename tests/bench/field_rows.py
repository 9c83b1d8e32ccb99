"""Gaussian fields on grids: the means and all the variances."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from bench import Bench, Result, Row, SelfTimed, seeded, time_rounds
from harness import Client, Server
from numpy.typing import NDArray

LINK_COV, READING_COV = 0.1, 1.0


@dataclass(frozen=True)
class Field:
    first: NDArray[np.int32]
    second: NDArray[np.int32]
    readings: NDArray[np.float64]

    @staticmethod
    def draw(shape: tuple[int, ...], rng: np.random.Generator) -> Field:
        """One link is left out each time, so that no analysis can be reused."""
        cells = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
        gap = rng.integers(cells.size)
        first, second = (
            np.delete(
                np.concatenate([np.delete(cells, end, a).flat for a in range(cells.ndim)]), gap
            )
            for end in (-1, 0)
        )
        return Field(first, second, rng.normal(size=cells.size))

    def information(self) -> Any:
        """The sparse precision matrix of the posterior."""
        from scipy import sparse

        identity = sparse.identity(len(self.readings), format="csr")
        links = identity[self.first] - identity[self.second]
        return (links.T @ links / LINK_COV + identity / READING_COV).tocsc()


def over_http(client: Client, field: Field) -> SelfTimed:
    """The time is that of sending the readings, analysing, solving and replying."""
    count = len(field.readings)
    ends = [{"var": "x", "index": index} for index in (field.first, field.second)]
    model = {
        "variables": [{"name": name, "type": "real", "count": count} for name in "xy"],
        "factors": [
            {"type": "constraint", "over": ends, "A": [1, -1], "cov": LINK_COV},
            {"type": "gaussian", "of": "y", "given": "x", "cov": READING_COV},
        ],
    }
    graph = client.create(model)
    start = time.perf_counter()
    answer = graph.post("clamp", {"data": {"y": field.readings}, "beliefs": ["x"]}, binary=True)
    seconds = time.perf_counter() - start
    graph.delete(status=204)
    return SelfTimed(seconds, [answer["beliefs"]["x"][moment] for moment in ("mean", "cov")])


def cholmod(bench: Bench, threads: int) -> Callable[[Field], SelfTimed]:
    """Through cholmod_peer.c, which is handed the information matrix and keeps the time."""
    from scipy import sparse

    pipe = subprocess.PIPE
    env = {**os.environ, "OMP_THREAD_LIMIT": "1", "OPENBLAS_NUM_THREADS": str(threads)}
    program = bench.program("cholmod_peer")
    peer = bench.enter_context(subprocess.Popen(program, stdin=pipe, stdout=pipe, env=env))

    def solve(field: Field) -> SelfTimed:
        assert peer.stdin
        assert peer.stdout
        count = len(field.readings)
        lower = sparse.tril(field.information(), format="csc")
        structure = np.concatenate([[count, lower.nnz], lower.indptr, lower.indices])
        arrays = structure.astype(np.int32), lower.data, field.readings / READING_COV
        peer.stdin.writelines(array.tobytes() for array in arrays)
        peer.stdin.flush()
        reply = np.frombuffer(peer.stdout.read(8 * (1 + 2 * count)))
        return SelfTimed(reply[0], reply[1:].reshape(2, count))

    return solve


def against_cholmod(shape: tuple[int, ...], bench: Bench) -> Result:
    peers = {
        "CHOLMOD and a selected inversion": cholmod(bench, 1),
        "CHOLMOD and a selected inversion, threaded": cholmod(bench, os.cpu_count() or 1),
    }
    client = bench.enter_context(Server("--in-memory", "--quiet")).client()
    result = bench.race(partial(Field.draw, shape), partial(over_http, client), peers)
    stored = time_rounds(partial(Field.draw, shape), partial(over_http, bench.client))
    note = f"in memory, like the peer; {1e3 * stored:.0f} ms with the journal"
    return replace(result, note=f"{note}; {memory_note(shape)}")


def memory_note(shape: tuple[int, ...]) -> str:
    """Of one solve on a fresh server. The job holds the links' ends, the readings, the means and
    variances, and a Cholesky factor, which is counted in SuperLU's minimum-degree order."""
    from scipy.sparse.linalg import splu

    field = Field.draw(shape, seeded(0))
    factor = splu(
        field.information(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )
    with Bench() as fresh:
        over_http(fresh.client, field)
        return fresh.memory_note(2 * len(field.first) + 3 * len(field.readings) + factor.L.nnz)


def field_row(target: float, *shape: int) -> Row:
    size = "x".join(map(str, shape))
    work = f"Gaussian field {size}, means and all variances, from cold"
    return Row(f"field/{size}", work, target, partial(against_cholmod, shape))


ROWS = [field_row(2, 300, 300), field_row(2, 27, 25, 23)]
