"""Files of any size n in each format, for the survey."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from numpy.random import Generator

STATES = ("low", "mid", "high")


def _join(values: Iterable[Any], separator: str = " ") -> str:
    return separator.join(map(str, values))


def _nodes(n: int, rng: Generator) -> Iterator[tuple[int, list[int], list[list[float]]]]:
    """Each node of a network, its parents (the two nodes before it), and its table's rows."""
    for node in range(n):
        given = list(range(max(0, node - 2), node))
        yield node, given, rng.dirichlet([3] * 3, 3 ** len(given)).round(6).tolist()


def _flat(rows: list[list[float]]) -> str:
    return _join(number for row in rows for number in row)


def bif(n: int, rng: Generator) -> str:
    lines = ["network survey {\n}"]
    kind = f"type discrete [ 3 ] {{ {_join(STATES, ', ')} }};"
    lines += [f"variable x{node} {{\n  {kind}\n}}" for node in range(n)]
    heads = [["table"], [f"({a})" for a in STATES], [f"({a}, {b})" for a in STATES for b in STATES]]
    for node, given, rows in _nodes(n, rng):
        bar = " | " + _join((f"x{parent}" for parent in given), ", ") if given else ""
        lines.append(f"probability ( x{node}{bar} ) {{")
        lines += [
            f"  {h} {_join(row, ', ')};" for h, row in zip(heads[len(given)], rows, strict=True)
        ]
        lines.append("}")
    return "\n".join(lines) + "\n"


def xmlbif(n: int, rng: Generator) -> str:
    lines = ['<?xml version="1.0"?>\n<BIF VERSION="0.3"><NETWORK><NAME>survey</NAME>']
    states = "".join(f"<OUTCOME>{state}</OUTCOME>" for state in STATES)
    lines += [f'<VARIABLE TYPE="nature"><NAME>x{i}</NAME>{states}</VARIABLE>' for i in range(n)]
    for node, given, rows in _nodes(n, rng):
        named = f"<FOR>x{node}</FOR>" + "".join(f"<GIVEN>x{parent}</GIVEN>" for parent in given)
        lines.append(f"<DEFINITION>{named}<TABLE>{_flat(rows)}</TABLE></DEFINITION>")
    return "\n".join(lines) + "\n</NETWORK></BIF>\n"


def net(n: int, rng: Generator) -> str:
    states = _join(f'"{state}"' for state in STATES)
    lines = ["net {\n}", *(f"node x{node} {{\n  states = ({states});\n}}" for node in range(n))]
    for node, given, rows in _nodes(n, rng):
        bar = " | " + _join(f"x{parent}" for parent in given) if given else ""
        lines.append(f"potential ( x{node}{bar} ) {{\n  data = ({_flat(rows)});\n}}")
    return "\n".join(lines) + "\n"


def xdsl(n: int, rng: Generator) -> str:
    lines = ['<?xml version="1.0"?>\n<smile version="1.0" id="survey"><nodes>']
    states = "".join(f'<state id="{state}"/>' for state in STATES)
    for node, given, rows in _nodes(n, rng):
        named = f"<parents>{_join(f'x{parent}' for parent in given)}</parents>" if given else ""
        numbers = f"<probabilities>{_flat(rows)}</probabilities>"
        lines.append(f'<cpt id="x{node}">{states}{named}{numbers}</cpt>')
    return "\n".join(lines) + "\n</nodes></smile>\n"


def uai(n: int, rng: Generator) -> str:
    nodes = list(_nodes(n, rng))
    lines = ["MARKOV", str(n), _join([3] * n), str(n)]
    lines += [_join([len(given) + 1, *given, node]) for node, given, _ in nodes]
    lines += [f"{3 * len(rows)}\n{_flat(rows)}" for _, _, rows in nodes]
    return "\n".join(lines) + "\n"


def g2o(n: int, rng: Generator) -> str:
    lines = [f"VERTEX_SE2 {pose} {pose} 0 0" for pose in range(n)]
    for gap in (1, 2):
        for pose, mean in enumerate(rng.normal([gap, 0, 0], 0.01, (n - gap, 3)).round(6).tolist()):
            lines.append(f"EDGE_SE2 {pose} {pose + gap} {_join(mean)} 400 0 0 400 0 900")
    return "\n".join(lines) + "\n"


def csv(names: Iterable[str], rows: Any) -> str:
    return "\n".join(_join(row, ",") for row in [names, *rows.tolist()]) + "\n"


def evid(n: int, rng: Generator) -> str:
    """A state for each variable of `uai`."""
    return _join([n, *(f"{i} {state}" for i, state in enumerate(rng.integers(3, size=n)))]) + "\n"
