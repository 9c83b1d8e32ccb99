"""Inferencers and the families of graphs that they learn from, for tests and benchmarks."""

import importlib
import json
import sys

import numpy as np
from harness import ROOT

sys.path.append(str(ROOT / "examples"))
example = importlib.import_module("train_ising_inferencer")
ising, define = example.ising, example.define


def shipped():
    return json.loads((ROOT / "examples" / "ising-inferencer.json").read_text())


def inferencer(inputs, outputs, starts=None, **optimiser):
    """`outputs` maps each to its formula, and `starts` each parameter to its first value."""
    starts = starts or {}
    return {
        "inputs": inputs,
        "outputs": list(outputs),
        "variables": [{"name": name, "type": "real"} for name in [*inputs, *outputs]]
        + [{"name": name, "type": "real", "shape": np.shape(v)} for name, v in starts.items()],
        "factors": [define(name, formula) for name, formula in outputs.items()]
        + [{"type": "optimiser", "of": n, "init": v, **optimiser} for n, v in starts.items()],
    }


def attach(graph, other):
    graph.put("inferencer", {"graph": other.name})
    return graph


def marginals(graph, **options):
    beliefs = graph.post("infer", options, binary=True)["beliefs"]
    return np.concatenate([np.ravel(belief["probs"][..., -1]) for belief in beliefs.values()])


def ising_errors(client, other, models):
    """The mean error in marginals of plain belief propagation, and with the Inferencer."""
    errors = []
    for model in models:
        graph = client.create(model, query="format=uai" if isinstance(model, bytes) else "")
        truth, plain = marginals(graph, method="exact"), marginals(graph, method="bp")
        shaped = marginals(attach(graph, other), method="bp")
        errors.append([np.abs(plain - truth).mean(), np.abs(shaped - truth).mean()])
        graph.request("DELETE")
    return np.mean(errors, axis=0)


def divider(upper, lower):
    """Ten volts across two resistors, with a weak prior on each unknown."""
    laws = [
        (["v", "i1"], [1, upper], 10),
        (["v", "i2"], [1, -lower], 0),
        (["i1", "i2"], [1, -1], 0),
    ]
    names = ["v", "i1", "i2"]
    return {
        "variables": [{"name": name, "type": "real"} for name in names],
        "factors": [
            *(
                {"type": "constraint", "over": o, "A": a, "equals": b, "cov": 1e-3}
                for o, a, b in laws
            ),
            *({"type": "prior", "of": name, "mean": 0, "cov": 1e4} for name in names),
        ],
    }


def random_divider(rng):
    """The resistors differ by a factor of 1.5, which puts plain variances five times off, to 10."""
    lower = 10 ** rng.uniform(-0.5, 1.5)
    return divider(
        lower * np.exp(rng.choice([-1, 1]) * rng.uniform(np.log(1.5), np.log(10))), lower
    )


def for_dividers():
    """A polynomial in the loop's gain, taken the way round in which it is below 1."""
    gain = "min(abs(loops), abs(loops_back))"
    formula = f"exp(w @ [{gain}, {gain}^2, {gain}^3])"
    return inferencer(["loops", "loops_back"], {"emphasis": formula}, {"w": [0, 0, 0]})


def variance_ratios(graph):
    truth, found = (graph.post("infer", {"method": m})["beliefs"] for m in ("exact", "bp"))
    return np.array([found[name]["cov"] / truth[name]["cov"] for name in truth])


def for_speed(rate=0.1):
    """It starts plain. The first sweeps choose among fixed points, so their order stays."""
    outputs = {
        "extrapolation": "e",
        "priority": "30 * exp(p * inward * min(max(sweep - 7, 0), 1))",
        "damping": "d @ [1, strength] / 4",
    }
    starts = {"e": 0, "p": 0, "d": [0, 0]}
    return inferencer(["inward", "strength", "sweep"], outputs, starts, rule="adam", rate=rate)


def grid_ends(side):
    cells = np.arange(side * side).reshape(side, side)
    return np.append(cells[:, :-1], cells[:-1]), np.append(cells[:, 1:], cells[1:])


def potts(rng, states=3, side=10):
    ends = grid_ends(side)
    tables = rng.uniform(0, 1.8, (len(ends[0]), 1, 1)) * np.eye(states)
    fields = rng.normal(0, 0.3, (side * side, states))
    over = [{"var": "s", "index": end} for end in ends]
    return {
        "variables": [{"name": "s", "type": "discrete", "states": states, "count": side * side}],
        "factors": [
            {"type": "potential", "over": ["s"], "log_values": {"each": fields}},
            {"type": "potential", "over": over, "log_values": {"each": tables}},
        ],
    }


def smooth_field(rng, side=10):
    """A Gaussian grid whose readings are weak beside the ties between neighbours."""
    ends = grid_ends(side)
    child, parent = ({"var": "x", "index": end} for end in ends)
    ties = {"each": rng.uniform(0.5, 2, len(ends[0]))}
    readings = {"mean": {"each": rng.normal(0, 5, side * side)}, "cov": rng.uniform(5, 30)}
    return {
        "variables": [{"name": "x", "type": "real", "count": side * side}],
        "factors": [
            {"type": "prior", "of": "x", **readings},
            {"type": "gaussian", "of": child, "given": parent, "cov": ties},
        ],
    }
