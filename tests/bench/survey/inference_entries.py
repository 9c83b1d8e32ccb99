"""The survey's entries for solving, asking, learning and passing messages."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import factord
import models as m
import numpy as np
import pandas
from harness import ROOT
from models import Model
from stage import Action, Call, Entry, Script, Stage

from scripts import after, ask, cases, network, on, readings, with_cases

# Solvers

RESPONSE = "linear_response"
SWEPT = ("bp", "bp", "tree")  # without a schedule, an exact solver would answer on a tree


def solver(
    name: str,
    model: Model,
    size: int,
    symbol: str,
    method: str,
    asked: str = "auto",
    schedule: str | None = None,
    **fields: Any,
) -> Entry:
    """`symbol` is the solver's in the source, and `method` its name in reports."""
    question = {"beliefs": ["x"], "method": asked, **({"schedule": schedule} if schedule else {})}
    script = on(model, "POST", "infer", question)
    work = f"`{method}`: {model.__name__.replace('_', ' ')}"
    return Entry(
        f"solver/{name}", work, size, script, solver=f"fg_{symbol}_solver", method=method, **fields
    )


SOLVERS = [
    solver("hmm", m.hidden_markov, 110_000, "hmm", "forward_backward"),
    solver("kalman", m.walk, 110_000, "kalman", "kalman"),
    Entry("solver/kalman-many", "n short chains", 1_100, on(m.many_walks, "POST", "infer", {})),
    solver("alike", m.independent, 110_000, "alike", "elimination"),
    solver("forest-tree", m.discrete_tree, 11_000, "forest", "junction_tree"),
    solver("forest-star", m.discrete_star, 100_000, "forest", "junction_tree"),
    solver("forest-pairs", m.discrete_pairs, 11_000, "forest", "junction_tree"),
    solver("junction-tree", m.triangles, 11_000, "junction_tree", "junction_tree"),
    solver("elimination-tree", m.gaussian_tree, 11_000, "elimination", "elimination"),
    solver("elimination-star", m.gaussian_star, 100_000, "elimination", "elimination"),
    solver("elimination-pairs", m.gaussian_pairs, 11_000, "elimination", "elimination"),
    solver("elimination-field", m.field, 11_000, "elimination", "elimination", growth=38),
    solver("conjugate", m.coin, 110_000, "conjugate", "conjugate"),
    solver("conjugate-many", m.rates, 3_100, "conjugate", "conjugate"),
    solver("mixture", m.sensors, 1_100, "mixture", "conditional_gaussian"),
    solver("bp-grid", m.potts, 11_000, "discrete_bp", "bp", small=1_700),
    solver("bp-tree", m.discrete_tree, 11_000, "discrete_bp", *SWEPT),
    solver("bp-star", m.discrete_star, 100_000, "discrete_bp", *SWEPT),
    solver("bp-field", m.field, 1_100, "gaussian_bp", "bp", "bp"),
    solver("bp-gaussian-star", m.gaussian_star, 100_000, "gaussian_bp", *SWEPT),
    solver("response", m.potts, 1_100, "discrete_response", RESPONSE, RESPONSE),
    solver("response-field", m.field, 37, "gaussian_response", RESPONSE, RESPONSE, growth=120),
    solver("grid", m.response_curve, 1_100, "grid", "grid", "grid"),
    solver("grid-many", m.abilities, 110, "grid", "grid", "grid"),
    solver("nested", m.spread_abilities, 31, "nested", "nested"),
    solver("collapsed", m.unknown_dynamics, 310, "collapsed", "collapsed", small=31),
    solver("collapsed-small", m.choices, 13, "collapsed_small", "collapsed", small=7),
    solver("collapsed-whole", m.gamma_regression, 13, "collapsed_whole", "collapsed", small=7),
    solver("nested-sampled", m.leagues, 7, "collapsed_nested", "nested", small=3),
    solver("vmp", m.clusters, 3_100, "vmp", "vmp"),
    solver("gaussian-sum", m.outliers, 1_100, "gaussian_sum", "gaussian_sum", small=31),
    solver("gibbs", m.robust_regression, 1_100, "switching_gibbs", "switching_gibbs", small=31),
    solver("switching", m.robust_regression, 1_100, "switching", "switching_ep", "ep", small=31),
    solver("ep", m.ladder, 1_100, "ep", "ep"),
    solver("laplace-chain", m.pendulum, 11_000, "laplace", "laplace"),
    solver("laplace-poses", m.track, 3_100, "laplace", "laplace"),
]

# Questions


def sequences(n: int, rng: np.random.Generator) -> dict[str, Any]:
    return {"cases": [{"y": row} for row in rng.normal(size=(n, 17))]}


def frames(stage: Stage, n: int) -> Action:
    stage.create(network, n)
    table = pandas.DataFrame(cases(n, stage.rng)["cases"])
    graph = factord.connect(stage.server.url)["g"]
    return Action(lambda: graph.infer(cases=table, beliefs=["x0", "x1"]).to_frame())


def short(model: Model) -> Model:
    return lambda n, rng: model(17, rng)


def elements(n: int, rng: np.random.Generator) -> dict[str, Any]:
    data = {f"y[{i}]": value for i, value in enumerate(rng.normal(size=n).tolist())}
    return {"data": data, "beliefs": [f"x[{i}]" for i in range(n)]}


def information(n: int, rng: np.random.Generator) -> dict[str, Any]:
    return {"about": ["x[0]"], "candidates": ["y"], "data": {"y": np.full(n, np.nan)}}


QUESTIONS = [
    ask("infer/data", "a chain of n, with new data", 110_000, m.walk, "infer", readings),
    ask(
        "infer/names", "n elements clamped and asked for, by name", 3_100, m.walk, "infer", elements
    ),
    ask("infer/scalars", "a tree of n variables: x0, x1, ...", 3_100, m.scalars, "infer", {}),
    ask("infer/words", "the same, named without digits", 3_100, m.worded_scalars, "infer", {}),
    ask("infer/joint", "the ends of a chain", 11_000, m.walk, "infer", {"joint": ["x[0,-1]"]}),
    ask("infer/quantiles", "a chain of n", 11_000, m.walk, "infer", {"quantiles": [0.1, 0.9]}),
    Entry("infer/cases", "n cases on 23 variables", 1_100, with_cases("infer", beliefs=["x0"])),
    Entry("infer/frames", "n cases, from a pandas frame to another", 1_100, frames),
    ask("infer/sequences", "n cases on a chain of 17", 1_100, short(m.walk), "infer", sequences),
    ask("beliefs", "a chain of n", 110_000, m.walk, "beliefs"),
    ask("free-energy", "by factor, of n factors", 3_100, m.scalars, "free-energy?by=factor"),
    ask("map/tree", "a discrete tree of n", 11_000, m.discrete_tree, "map", {}),
    ask("map/chain", "a Gaussian chain of n", 31_000, m.walk, "map", {}),
    ask("map/scalars", "a tree of n variables", 3_100, m.scalars, "map", {}),
    Entry(
        "map/missing",
        "a ladder of n with one game to come",
        1_100,
        on(m.ladder, "POST", "map", {"data": {"y[-1]": None}}),
        solver="fg_completion_solver",
    ),
    ask("sample/chain", "7 draws of a chain of n", 11_000, m.walk, "sample", {"count": 7}),
    ask(
        "sample/many",
        "n draws of 23 variables",
        11_000,
        network,
        "sample",
        lambda n, _: {"count": n},
    ),
    ask("information", "n candidates on a chain", 3_100, m.walk, "information", information),
    ask("plan", "a discrete tree of n", 11_000, m.discrete_tree, "plan", {}),
]

# Learning


def odds(n: int, rng: np.random.Generator) -> m.Document:
    variables = [{"name": "p", "type": "simplex", "shape": [3]}, m.discrete("y", 3)]
    learner = m.factor("optimiser", "p", init=[0.2, 0.3, 0.5], rule="em")
    return m.graph(variables, [m.factor("prior", "y", probs="p"), learner])


def tosses(n: int, rng: np.random.Generator) -> dict[str, Any]:
    return {"cases": [{"y": state} for state in rng.integers(3, size=n).tolist()]}


def many_parameters(n: int, rng: np.random.Generator) -> m.Document:
    parts = [(f"w{i}", f"y{i}") for i in range(n)]
    factors = [m.factor("gaussian", y, mean=w, cov=1) for w, y in parts]
    factors += [m.factor("optimiser", w, init=0) for w, _ in parts]
    variables = [m.real(name) for part in parts for name in part]
    return m.graph(variables, factors, **{y: rng.normal() for _, y in parts})


def attach(kind: str, model: Model, helper: Model) -> Callable[[Stage, int], None]:
    def prepare(stage: Stage, n: int) -> None:
        stage.create(helper, n, "helper")
        stage.create(model, n).put(kind, {"graph": "helper"})

    return prepare


def inferencer(n: int, rng: np.random.Generator) -> m.Document:
    return json.loads((ROOT / "examples" / "ising-inferencer.json").read_text())


def sparsity(n: int, rng: np.random.Generator) -> m.Document:
    return m.graph([m.real("w", n)], [m.factor("loss", "w", target=0, function="absolute")])


def swap(kind: str, model: Model, helper: Model) -> Script:
    calls = Call("DELETE", kind), Call("PUT", kind, {"graph": "helper"})
    return after(attach(kind, model, helper), *calls)


def teach(stage: Stage, n: int) -> list[Call]:
    stage.create(inferencer, n)
    pupils = [stage.create(m.potts, 17, f"pupil{i}").name for i in range(n)]
    return [Call("POST", "teach", {"graphs": pupils, "steps": 3})]


def ones(n: int, rng: np.random.Generator) -> dict[str, Any]:
    return {"w": np.ones(n)}


LEARNING = [
    ask("gradient", "a chain of n", 110_000, m.learned_walk, "gradient"),
    ask("optimise", "a step on a parameter of n", 31_000, m.weights, "optimise", {}),
    ask("train/chain", "a chain of n", 11_000, m.learned_walk, "train", {}),
    ask("train/scalars", "n parameters, declared one by one", 310, many_parameters, "train", {}),
    Entry("train/cases", "5 steps on n cases", 1_100, with_cases("train", learn=["f5"], steps=5)),
    ask("statistics", "n cases", 1_100, odds, "statistics", tosses),
    ask("parameters/get", "n numbers", 110_000, m.weights, "parameters"),
    Entry("parameters/put", "n numbers", 110_000, on(m.weights, "PUT", "parameters", ones)),
    Entry("inferencer/swap", "on a grid of n", 11_000, swap("inferencer", m.potts, inferencer)),
    Entry(
        "inferencer/infer",
        "a grid of n, with one attached",
        310,
        after(attach("inferencer", m.potts, inferencer), Call("POST", "infer", {"method": "bp"})),
    ),
    Entry("inferencer/teach", "3 steps on n small grids", 11, teach, small=2),
    Entry("optimizer/swap", "on a parameter of n", 11_000, swap("optimizer", m.weights, sparsity)),
    Entry(
        "optimizer/step",
        "a parameter of n, with one attached",
        3_100,
        after(attach("optimizer", m.weights, sparsity), Call("POST", "optimise", {})),
    ),
    Entry(
        "optimizer/explain",
        "a parameter of n",
        43,
        on(m.weights, "POST", "optimizer/explain", lambda n, rng: {"update": ones(n, rng)}),
        growth=1200,
    ),
]

# Messages


def stepped(stage: Stage, n: int) -> None:
    stage.create(m.discrete_tree, n).post("step", {"beliefs": []})


def get_messages(stage: Stage, n: int) -> list[Call]:
    stepped(stage, n)
    return [Call("GET", f"messages?offset={first}&limit=1000") for first in range(0, n, 1000)]


def put_messages(stage: Stage, n: int) -> list[Call]:
    stepped(stage, n)
    edge = {"factor": "link", "channel": "of", "to": "variable", "probs": m.STICKY[0]}
    return [Call("PUT", "messages", {"messages": [{**edge, "row": i} for i in range(n - 1)]})]


MARGINAL = {"variable": "x[1]", "marginal": {"probs": m.STICKY[0]}}
MESSAGES = [
    ask("step", "7 sweeps on a grid of n", 11_000, m.potts, "step", {"sweeps": 7}),
    Entry("messages/get", "n, in pages of 1,000", 3_000, get_messages),
    Entry("messages/put", "n at once", 3_100, put_messages),
    ask("messages/explain", "on a grid of n", 1_100, m.potts, "messages/explain", MARGINAL),
]

ENTRIES = [*SOLVERS, *QUESTIONS, *LEARNING, *MESSAGES]
