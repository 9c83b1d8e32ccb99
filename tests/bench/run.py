"""Runs factord and its peers side by side, and prints the ratios as a Markdown table.

Fails if a row breaks or two answers disagree. A missed target is a result, and shows in the table.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.metadata
import platform
import sys
import traceback
from pathlib import Path

from bench import Bench, Result, Row, Skip
from report import cost, figure, hardware, print_heading, print_line, select

FOLDER = Path(__file__).resolve().parent
HEADINGS = ["row", "work", "peer", "its cost", "ours", "ratio", "target", "met", "notes"]


def all_rows() -> list[Row]:
    families = sorted(FOLDER.glob("*_rows.py"))
    return [row for path in families for row in importlib.import_module(path.stem).ROWS]


def versions() -> str:
    """Of the listed packages that the rows have imported."""
    listed = {word for path in FOLDER.glob("*_peers.txt") for word in path.read_text().split()}
    owners = importlib.metadata.packages_distributions()
    used = {name.lower() for module in sys.modules for name in owners.get(module, ())}
    names = sorted(used & {name.lower() for name in listed | {"numpy"}})
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)


def cells(row: Row, result: Result) -> list[str]:
    ratio = result.peer / result.ours
    return [
        result.peer_name,
        cost(result.peer, result.unit),
        cost(result.ours, result.unit),
        f"{figure(ratio)}x",
        f"{row.target:g}x",
        "yes" if ratio >= row.target else "**no**",
        result.note,
    ]


def report(row: Row) -> bool:
    """Measures a row and prints its line. False if it broke."""
    blank = [""] * 4 + [f"{row.target:g}x"]
    try:
        with Bench() as bench:
            result = row.measure(bench)
    except Skip as reason:
        print_line([row.name, row.work, *blank, "skipped", str(reason)])
    except Exception as error:  # noqa: BLE001 (one broken peer must not cost the other rows)
        traceback.print_exc()
        print_line([row.name, row.work, *blank, "**failed**", type(error).__name__])
        return False
    else:
        print_line([row.name, row.work, *cells(row, result)])
    return True


def main() -> int:
    _, rows = select(argparse.ArgumentParser(description=__doc__), all_rows())
    print_heading(HEADINGS)
    outcomes = [report(row) for row in rows]
    print(f"\n{hardware()}. Python {platform.python_version()}, {versions()}.")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
