"""What the benchmarks' commands share: choosing rows by name, and printing Markdown tables."""

from __future__ import annotations

import argparse
import os
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, TypeVar


class Named(Protocol):
    name: str
    work: str


Row = TypeVar("Row", bound=Named)


def select(
    parser: argparse.ArgumentParser, rows: Sequence[Row]
) -> tuple[argparse.Namespace, list[Row]]:
    """Reads the command line, and gives the rows that it names."""
    parser.add_argument("prefixes", nargs="*", help="run only the rows whose names start so")
    parser.add_argument("--list", action="store_true", help="name the rows and stop")
    options = parser.parse_args()
    for prefix in options.prefixes:
        if not any(row.name.startswith(prefix) for row in rows):
            parser.error(f"no row's name starts with {prefix!r}; see --list")
    chosen = [row for row in rows if row.name.startswith(tuple(options.prefixes or [""]))]
    if options.list:
        print("\n".join(f"{row.name}: {row.work}" for row in chosen))
        parser.exit()
    return options, chosen


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    flags = facts.get("flags", "").split()
    vectors = "AVX-512" if "avx512f" in flags else "AVX2" if "avx2" in flags else "no AVX2"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    processor = facts.get("model name", platform.machine())
    return f"{processor}, {len(os.sched_getaffinity(0))} cores, {vectors}, {memory:.0f} GiB"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cost(value: float, unit: str = "s") -> str:
    return f"{figure(value * 1e3)} ms" if unit == "s" else f"{figure(value)} {unit}"


def print_line(texts: list[str]) -> None:
    print("| " + " | ".join(texts) + " |", flush=True)


def print_heading(headings: list[str]) -> None:
    print_line(headings)
    print("|---" * len(headings) + "|")
