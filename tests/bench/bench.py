"""What a family of benchmark rows is written with.

A family is a file NAME_rows.py that defines ROWS, a list of Row, beside a file NAME_peers.txt that
lists the packages it needs. Import those inside the measuring function, so that other rows can run
without them.
"""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import factord
import numpy as np
from harness import BINARY, Client, Server

FEWEST_ROUNDS, MOST_ROUNDS = 3, 41
SECONDS_EACH = 1.0  # of timed rounds for one contender, once it has had the fewest
SPARE_BYTES = 20e6  # the memory that the server may use beyond twice a job's numbers

Input = TypeVar("Input")


class Skip(Exception):
    """The row cannot be measured here, for the reason given."""


@dataclass(frozen=True)
class Result:
    """Times in seconds, or with `unit` any other cost of which less is better."""

    ours: float
    peer: float
    peer_name: str
    unit: str = "s"
    note: str = ""


@dataclass(frozen=True)
class Row:
    name: str  # by which it is selected: "family/case"
    work: str  # what is measured, for the table
    target: float  # the least peer / ours that passes
    measure: Callable[[Bench], Result]


def assert_agree(ours: Sequence[Any], theirs: Sequence[Any], tolerance: float, peer: str) -> None:
    """Each array matches its counterpart, to a tolerance relative to the largest entry."""
    for index, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
        mine, other = np.squeeze(mine), np.squeeze(other)
        if mine.shape != other.shape:
            raise AssertionError(f"array {index} is {mine.shape}, and {other.shape} in {peer}")
        error = np.max(np.abs(mine - other))
        if not error <= tolerance * np.max(np.abs(other)):
            raise AssertionError(f"array {index} differs from {peer}'s by {error:.1e}")


def seeded(round_: int) -> np.random.Generator:
    return np.random.default_rng([1, round_])


@dataclass(frozen=True)
class SelfTimed:
    """An answer from a contender that keeps its own time."""

    seconds: float
    answer: Any


def time_rounds(
    draw: Callable[[np.random.Generator], Input],
    run: Callable[[Input], Any],
    ahead: bool = False,
    fewest: int = FEWEST_ROUNDS,
) -> float:
    """The median time of a warm contender, on new input in every round.

    `ahead` draws all the inputs first. It is for small ones that are slower to draw than to answer,
    where the drawing would leave every contender with cold caches.
    """
    drawn = (draw(seeded(round_)) for round_ in range(1, MOST_ROUNDS + 1))
    inputs = iter(list(drawn)) if ahead else drawn
    times: list[float] = []
    begun = time.perf_counter()
    while len(times) < fewest or (
        len(times) < MOST_ROUNDS and time.perf_counter() - begun < SECONDS_EACH
    ):
        given = next(inputs)
        start = time.perf_counter()
        answer = run(given)
        elapsed = time.perf_counter() - start
        times.append(answer.seconds if isinstance(answer, SelfTimed) else elapsed)
        del answer
    return statistics.median(times)


class Bench(ExitStack):
    """What one row is measured with. It has a fresh server, started on first use."""

    @cached_property
    def server(self) -> Server:
        return self.enter_context(Server())

    @cached_property
    def client(self) -> Client:
        return self.server.client()

    @cached_property
    def shipped(self) -> factord.Server:
        """The client that users get, which costs less for each call than the tests' own."""
        return self.enter_context(factord.connect(self.server.url))

    @staticmethod
    def program(name: str) -> Path:
        """One that `make bench` builds from this folder."""
        return Path(BINARY).parent / "tests" / "bench" / name

    @staticmethod
    def data(name: str) -> Path:
        """A file that the project does not ship, from the folder that BENCH_DATA names."""
        folder = os.environ.get("BENCH_DATA")
        if not folder or not (Path(folder) / name).exists():
            raise Skip(f"needs {name} in BENCH_DATA")
        return Path(folder) / name

    @staticmethod
    def race(
        draw: Callable[[np.random.Generator], Input],
        ours: Callable[[Input], Any],
        peers: Mapping[str, Callable[[Input], Any]],
        tolerance: float = 1e-8,
        arrays: Callable[[Any], Sequence[Any]] = list,
        ahead: bool = False,
        fewest: int = FEWEST_ROUNDS,
    ) -> Result:
        """Times us against the fastest of the peers, all on the same inputs.

        Each contender's first answer warms it up, and must agree with ours once `arrays` has made
        each a list of arrays. Neither `draw` nor `arrays` is timed.
        """

        def first_answer(run: Callable[[Input], Any]) -> Sequence[Any]:
            answer = run(draw(seeded(0)))
            return arrays(answer.answer if isinstance(answer, SelfTimed) else answer)

        expected = first_answer(ours)
        our_time = time_rounds(draw, ours, ahead, fewest)
        times = {}
        for name, run in peers.items():
            assert_agree(expected, first_answer(run), tolerance, name)
            times[name] = time_rounds(draw, run, ahead, fewest)
        fastest = min(times, key=times.__getitem__)
        return Result(our_time, times[fastest], fastest)

    def peak_bytes(self) -> float:
        """The most resident memory that the server has had."""
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return 1024 * float(status.split("VmHWM:")[1].split()[0])

    def memory(self, bound: float) -> Result:
        """The server's peak against a bound in bytes, for a row whose target is 1."""
        return Result(self.peak_bytes() / 1e6, bound / 1e6, "the bound", "MB")

    def memory_note(self, numbers: int) -> str:
        """The server's peak against the bound for a job that must hold so many doubles."""
        peak, bound = self.peak_bytes(), 2 * 8 * numbers + SPARE_BYTES
        return f"{peak / 1e6:.0f} MB, {'within' if peak <= bound else 'OVER'} {bound / 1e6:.0f}"
