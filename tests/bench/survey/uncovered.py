"""Finds the routes, solvers and file formats that the survey leaves out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import yaml
from harness import ROOT
from stage import Action, Call, Entry, Stage

USES = {
    "read_model": "PUT .*",
    "write_model": "GET .*/export",
    "read_data": "POST .*/clamp",
    "read_cases": "POST .*/infer",
}


def _requests(entries: Sequence[Entry]) -> Iterator[str]:
    """The method and target of every call, at the small size."""
    with Stage() as stage:
        for entry in entries:
            work = entry.script(stage, entry.small)
            if isinstance(work, Action):
                work.run()
            calls: Sequence[Call | None] = [work.call] if isinstance(work, Action) else work
            yield from (f"{call.method} {call.target}" for call in calls if call)
            stage.clear()


def _routes() -> Iterator[tuple[str, str]]:
    """Each route, and a pattern for its requests."""
    api = yaml.safe_load((ROOT / "api" / "openapi.yaml").read_text())
    for path, operations in api["paths"].items():
        for method in operations.keys() - {"parameters"}:
            route = f"{method.upper()} {path}"
            yield route, re.sub(r"\{\w+\}", "[^/?]+", route) + r"(\?|$)"


def _formats() -> Iterator[tuple[str, str]]:
    """Each use of each format, and a pattern for its requests."""
    table = (ROOT / "src" / "formats" / "catalogue.c").read_text()
    for name, fields in re.findall(r'\{"(\w+)",([^}]*)\}', table):
        for use in re.findall(r"\.(\w+) =", fields):
            yield f"{name}: {use}", rf"{USES[use]}\?format={name}\b"


def uncovered(entries: Sequence[Entry]) -> list[str]:
    requests = set(_requests(entries))
    wanted = [*_routes(), *_formats()]
    missing = [name for name, rule in wanted if not any(re.match(rule, r) for r in requests)]
    solvers = re.findall(r"X\((fg_\w+)\)", (ROOT / "src" / "infer" / "solver.h").read_text())
    return missing + sorted(set(solvers) - {entry.solver for entry in entries})
