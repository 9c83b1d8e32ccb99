#!/usr/bin/env python3
"""Trains the Inferencer in ising-inferencer.json, and prints it as `PUT` takes it.

    python3 examples/train_ising_inferencer.py [http://127.0.0.1:8470] > ising-inferencer.json

It is a small network from an edge's surroundings to a counting number and a correction, taught the
exact marginals of 10x10 Ising grids: half ferromagnets, half spin glasses. It takes a few minutes.
"""

import json
import math
import random
import sys
import urllib.request
from typing import Any

Document = dict[str, Any]

GRAPH = "ising-inferencer"
LESSONS = 600
HIDDEN = 16
STAGES = [(0.02, 500), (0.008, 500), (0.002, 300)]  # a rate, and the steps that are taken at it

# Each input, and a factor that brings it near to 1.
INPUTS = {
    "strength": 3,
    "strength_behind": 1,
    "strength_ahead": 1,
    "certainty_behind": 5,
    "certainty_ahead": 5,
    "loops": 4,
    "loops_absolute": 4,
    "loops_squared": 12,
    "loops_behind": 2,
    "loops_ahead": 2,
}


def ising(rng: random.Random, glass: bool, side: int = 10) -> Document:
    """Spins of -1 and 1, with energy -sum h s - sum J s s'."""
    pairs = [(i, i + 1) for i in range(side * side) if (i + 1) % side]
    pairs += [(i, i + side) for i in range(side * (side - 1))]
    fields = [rng.gauss(0, 0.25 if glass else 0.15) for _ in range(side * side)]
    couplings = [rng.gauss(0, 0.7) if glass else rng.uniform(0, 0.8) for _ in pairs]
    ends = [{"var": "s", "index": list(end)} for end in zip(*pairs, strict=True)]
    tables = [[[j, -j], [-j, j]] for j in couplings]
    return {
        "variables": [{"name": "s", "type": "discrete", "states": 2, "count": side * side}],
        "factors": [
            {"type": "potential", "over": ["s"], "log_values": {"each": [[-h, h] for h in fields]}},
            {"type": "potential", "over": ends, "log_values": {"each": tables}},
        ],
    }


def define(name: str, formula: str) -> Document:
    return {"type": "gaussian", "name": name, "of": name, "mean": {"formula": formula}, "cov": 0}


def optimisers(starts: Document, rate: float) -> list[Document]:
    return [
        {"type": "optimiser", "name": name, "of": name, "init": start, "rule": "adam", "rate": rate}
        for name, start in starts.items()
    ]


def random_starts(rng: random.Random) -> Document:
    def matrix(rows: int, columns: int, spread: float) -> list[list[float]]:
        return [[round(rng.gauss(0, spread), 3) for _ in range(columns)] for _ in range(rows)]

    inward = matrix(HIDDEN, len(INPUTS), 1 / math.sqrt(len(INPUTS)))
    return {"W": inward, "b": 0, "U": matrix(2, HIDDEN, 0.02), "c": 0}


def inferencer(starts: Document) -> Document:
    """Its outputs are 1, which is plain belief propagation, where no short loop passes."""
    n, outputs = len(INPUTS), ["counting_number", "correction"]
    shapes = {"W": [HIDDEN, n], "b": [HIDDEN], "U": [2, HIDDEN], "c": [2], "y": [2]}
    layers = {"weights": ["W", "U"], "biases": ["b", "c"]}
    scaled = ", ".join(f"{scale} * {name}" for name, scale in INPUTS.items())
    gate = "min(100 * loops_absolute, 1)"
    return {
        "inputs": list(INPUTS),
        "outputs": outputs,
        "variables": [
            *({"name": name, "type": "real"} for name in [*INPUTS, *outputs]),
            *({"name": name, "type": "real", "shape": shape} for name, shape in shapes.items()),
        ],
        "factors": [
            {"type": "network", "of": "y", "given": {"formula": f"[{scaled}]"}, **layers},
            define("counting_number", f"exp(2 * {gate} * y[0] / (1 + abs(y[0])))"),
            define("correction", f"exp({gate} * y[1] / (1 + abs(y[1])))"),
            *optimisers(starts, STAGES[0][0]),
        ],
    }


def main(server: str) -> None:
    def call(method: str, path: str, body: Document | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{server}/v1/graphs/{path}", data, headers, method=method)
        with urllib.request.urlopen(request) as reply:
            return json.loads(reply.read() or "null")

    rng = random.Random(1)
    starts = random_starts(rng)
    call("PUT", f"{GRAPH}?replace=true", inferencer(starts))
    lessons = []
    for i in range(LESSONS):
        name, glass = f"{GRAPH}-lesson-{i}", i % 2 == 1
        call("PUT", f"{name}?replace=true", ising(rng, glass))
        lessons.append({"graph": name, "weight": 2 if glass else 1})
    for seed, (rate, steps) in enumerate(STAGES):
        call("POST", f"{GRAPH}/factors?replace=true", {"factors": optimisers(starts, rate)})
        course = {"graphs": lessons, "steps": steps, "batch": 16, "seed": seed}
        answer = call("POST", f"{GRAPH}/teach", course | {"residual": 1e-5, "max_sweeps": 100})
        print(f"rate {rate}: error {sum(answer['trace'][-50:]) / 50:.5f}", file=sys.stderr)
    for lesson in lessons:
        call("DELETE", str(lesson["graph"]))
    learned = json.loads(json.dumps(answer["parameters"]), parse_float=lambda x: round(float(x), 5))
    fields = (f"{json.dumps(key)}: {listed(items)}" for key, items in inferencer(learned).items())
    print("{" + ",\n ".join(fields) + "}")


def listed(items: list[Any]) -> str:
    return "[\n  " + ",\n  ".join(map(json.dumps, items)) + "]"


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8470")
