"""Times every route, solver and file format at three sizes and through four interfaces.

Prints a Markdown table. Fails if an entry breaks, or if something has no entry. Growth past its
bound is a result, and shows in the table.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import re
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import graph_entries
import inference_entries
from interfaces import INTERFACES, Interface
from report import cost, figure, hardware, print_heading, print_line, select
from stage import Action, Entry, Stage
from uncovered import uncovered

ENTRIES = [*inference_entries.ENTRIES, *graph_entries.ENTRIES]
MOST_ROUNDS = 7
SECONDS_EACH = 0.25  # of rounds, with their preparation, after which no other is begun
LONG_SERIES = 200  # calls; each costs through an interface what it does in a short series
BINARY, *OTHERS = INTERFACES
HEADINGS = ["entry", "work", "n", "small", "n", "10 n", "growth", "peak MB", *OTHERS]

Clock = Callable[[Stage], float]


def wall_time(stage: Stage) -> float:
    return time.perf_counter()


def processor_time(stage: Stage) -> float:
    """Of the stage's present server, which is 0 once that has stopped."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(stage.server.process.pid, ctypes.byref(clock)):
        return 0
    return time.clock_gettime(clock.value)


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak: float  # bytes
    calls: int  # 0 for an action


def time_once(stage: Stage, entry: Entry, n: int, interface: Interface, clock: Clock) -> Timing:
    work = entry.script(stage, n)
    is_action = isinstance(work, Action)
    with contextlib.nullcontext(work.run) if is_action else interface(stage.server, work) as run:
        start = clock(stage)
        reply = run()
        seconds = clock(stage) - start
    if entry.method and reply and not re.search(rf'"method": ?"{entry.method}"'.encode(), reply):
        raise AssertionError(f"not solved by {entry.method}: {reply[:300]!r}")
    return Timing(seconds, stage.peak_bytes(), 0 if is_action else len(work))


def measure(entry: Entry, n: int, interface: Interface, clock: Clock) -> Timing:
    """The median time, with new graphs of a new size in each round so that no plan is reused."""
    with Stage() as stage:
        begun = time.perf_counter()
        rounds = [time_once(stage, entry, n, interface, clock)]
        while len(rounds) < MOST_ROUNDS and time.perf_counter() - begun < SECONDS_EACH:
            stage.clear()
            rounds.append(time_once(stage, entry, n + len(rounds) * (n > 99), interface, clock))
    return Timing(statistics.median(r.seconds for r in rounds), rounds[0].peak, rounds[0].calls)


def cells(entry: Entry, size: int, others: list[str], clock: Clock) -> Iterator[str]:
    sizes = entry.small, size, 10 * size
    small, usual, large = (measure(entry, n, INTERFACES[BINARY], clock) for n in sizes)
    yield from (cost(timing.seconds) for timing in (small, usual, large))
    growth = large.seconds / usual.seconds
    yield f"{growth:.1f}" if growth <= entry.growth else f"**{growth:.1f}**"
    yield f"{figure(usual.peak / 1e6)}, {figure(large.peak / 1e6)}"
    for name in others if large.calls else []:
        ends = sizes[:1] if large.calls > LONG_SERIES else sizes[::2]
        yield ", ".join(cost(measure(entry, n, INTERFACES[name], clock).seconds) for n in ends)


def report(entry: Entry, size: int, others: list[str], clock: Clock) -> bool:
    """Measures an entry and prints its line. False if it broke."""
    start = [entry.name, entry.work, f"{size:,}"]
    try:
        print_line([*start, *cells(entry, size, others, clock)])
    except (AssertionError, OSError) as error:
        traceback.print_exc(limit=0)
        print_line([*start, "**failed**", type(error).__name__])
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiply the usual sizes by this")
    parser.add_argument("--binary", action="store_true", help="leave out the other interfaces")
    parser.add_argument(
        "--busy", action="store_true", help="count the server's processor time, not wall time"
    )
    options, entries = select(parser, ENTRIES)
    others = [] if options.binary else OTHERS
    clock = processor_time if options.busy else wall_time
    print_heading(HEADINGS)
    outcomes = [report(e, round(e.size * options.scale), others, clock) for e in entries]
    print(f"\n{hardware()}.")
    missing = [] if options.prefixes else uncovered(ENTRIES)
    if missing:
        print("The survey has no entry for:", *missing, sep="\n  ", file=sys.stderr)
    return 0 if all(outcomes) and not missing else 1


if __name__ == "__main__":
    sys.exit(main())
