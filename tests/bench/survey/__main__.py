"""Times every route, solver and file format at three sizes and through four interfaces.

Prints a Markdown table. Fails if an entry breaks, or if something has no entry. Growth past its
bound is a result, and shows in the table.
"""

from __future__ import annotations

import argparse
import ctypes
import itertools
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import nullcontext

import graph_entries
import inference_entries
from interfaces import INTERFACES, Interface
from report import cost, figure, hardware, print_heading, print_line, select
from stage import Action, Entry, Stage
from uncovered import uncovered

ENTRIES = [*inference_entries.ENTRIES, *graph_entries.ENTRIES]
MOST_ROUNDS = 7
SECONDS_EACH = 0.15  # of rounds, with their preparation, after which no other is begun
QUICK_PAIRS = 3  # of rounds at the two larger sizes
QUICK_SECONDS = 3.0  # after which no other is begun; a first round that takes longer stands alone
NEAR_BOUND = 0.9  # of the growth allowed; past this, an entry is measured again with care
FEWEST_CAREFUL_PAIRS, MOST_CAREFUL_PAIRS = 3, 15
CAREFUL_SECONDS = 5.0  # after which no more than the fewest are taken
LONG_ROUND = 1.0  # seconds, beside which the choice of interface counts for little
BINARY, *OTHERS = INTERFACES
HEADINGS = ["entry", "work", "n", "small", "n", "10 n", "growth", "peak MB", *OTHERS]
LEGEND = """\
The three times are of raw HTTP with binary arrays, at a small size, at n and at ten times n. The
last two are taken in turn. Growth is the median of their ratios, and is bold past 12, or past what
an algorithm that is not linear needs. An entry that comes within a tenth of that is measured anew,
with ten rounds at n around each at 10 n, so that both meet as many of the machine's stalls.
The server's peak memory, at n and at 10 n, includes building
the graph. The last three columns are raw HTTP with JSON, and the Python client with NumPy arrays
and with lists: at the small size and, where that takes under a second, at 10 n. Every write is on
disk before its reply."""

Clock = Callable[[Stage], float]
Pair = tuple[float, float]  # seconds at a size, and at ten times that


def wall_time(stage: Stage) -> float:
    return time.perf_counter()


def processor_time(stage: Stage) -> float:
    """Of the stage's present server, which is 0 once that has stopped."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(stage.server.process.pid, ctypes.byref(clock)):
        return 0
    return time.clock_gettime(clock.value)


class Trial(Stage):
    """An entry at one size. Each round has new graphs of a new size, so that no plan is reused."""

    def __init__(self, entry: Entry, size: int, clock: Clock) -> None:
        super().__init__()
        self.entry, self.clock = entry, clock
        self.sizes = itertools.count(size) if size > 99 else itertools.repeat(size)
        self.has_interfaces = True

    def time_once(self, interface: Interface, size: int | None = None) -> float:
        self.clear()
        work = self.entry.script(self, size or next(self.sizes))
        self.has_interfaces = not isinstance(work, Action)
        with interface(self.server, work) if self.has_interfaces else nullcontext(work.run) as run:
            start = self.clock(self)
            reply = run()
            seconds = self.clock(self) - start
        method = self.entry.method
        if method and reply and f'"method":"{method}"'.encode() not in reply:
            raise AssertionError(f"not solved by {method}: {reply[:300]!r}")
        return seconds

    def time_binary(self, size: int | None = None) -> float:
        return self.time_once(INTERFACES[BINARY], size)

    def median(self, interface: Interface) -> float:
        begun = time.perf_counter()
        rounds = [self.time_once(interface)]
        while len(rounds) < MOST_ROUNDS and time.perf_counter() - begun < SECONDS_EACH:
            rounds.append(self.time_once(interface))
        return statistics.median(rounds)


def quick_pair(usual: Trial, large: Trial) -> Pair:
    size = next(usual.sizes)
    return usual.time_binary(size), large.time_binary(10 * size)


def careful_pair(usual: Trial, large: Trial) -> Pair:
    """Times both for about as long, since a short round misses most stalls."""
    sizes = list(itertools.islice(usual.sizes, 10))
    before = [usual.time_binary(size) for size in sizes[:5]]
    ten = large.time_binary(sum(sizes))
    return statistics.mean([*before, *map(usual.time_binary, sizes[5:])]), ten


def gather(take: Callable[[], Pair], fewest: int, most: int, seconds: float) -> list[Pair]:
    begun = time.perf_counter()
    pairs: list[Pair] = []
    while len(pairs) < fewest or (len(pairs) < most and time.perf_counter() - begun < seconds):
        pairs.append(take())
    return pairs


def growth_of(pairs: list[Pair]) -> float:
    return statistics.median(ten / one for one, ten in pairs)


def race(usual: Trial, large: Trial, first: Pair) -> list[Pair]:
    """Times the two in turn, so that the machine's moods touch both alike.

    A careful measurement replaces the quick one, whether it comes out better or worse.
    """
    pairs = [first]
    if first[1] <= QUICK_SECONDS:
        pairs = gather(lambda: quick_pair(usual, large), 1, QUICK_PAIRS, QUICK_SECONDS)
    if growth_of(pairs) > NEAR_BOUND * usual.entry.growth:
        limits = FEWEST_CAREFUL_PAIRS, MOST_CAREFUL_PAIRS, CAREFUL_SECONDS
        pairs = gather(lambda: careful_pair(usual, large), *limits)
    return pairs


def cells(entry: Entry, size: int, others: list[str], clock: Clock) -> Iterator[str]:
    with Trial(entry, entry.small, clock) as small:
        small.time_binary()
        yield cost(small.median(INTERFACES[BINARY]))
        times = {name: [small.median(INTERFACES[name])] for name in others if small.has_interfaces}
    with Trial(entry, size, clock) as usual, Trial(entry, 10 * size, clock) as large:
        first = usual.time_binary(), large.time_binary()
        peaks = usual.peak_bytes(), large.peak_bytes()
        rounds = race(usual, large, first)
        for name in times if first[1] <= LONG_ROUND else []:
            times[name].append(large.median(INTERFACES[name]))
    yield from (cost(statistics.median(column)) for column in zip(*rounds, strict=True))
    growth = growth_of(rounds)
    yield f"{growth:.1f}" if growth <= entry.growth else f"**{growth:.1f}**"
    yield ", ".join(figure(peak / 1e6) for peak in peaks)
    yield from (", ".join(map(cost, times.get(name, []))) for name in OTHERS)


def report(entry: Entry, size: int, others: list[str], clock: Clock) -> bool:
    """Measures an entry and prints its line. False if it broke."""
    start = [entry.name, entry.work, f"{size:,}"]
    try:
        print_line([*start, *cells(entry, size, others, clock)])
    except Exception as error:  # noqa: BLE001 (one broken entry must not cost the others)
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
    print(f"\n{LEGEND}\n\n{hardware()}.")
    missing = [] if options.prefixes else uncovered(ENTRIES)
    if missing:
        print("The survey has no entry for:", *missing, sep="\n  ", file=sys.stderr)
    return 0 if all(outcomes) and not missing else 1


if __name__ == "__main__":
    sys.exit(main())
