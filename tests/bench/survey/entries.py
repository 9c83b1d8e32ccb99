"""The survey's table: what is timed, and at what usual size."""

from __future__ import annotations

import gzip
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import files
import models as m
import numpy as np
from harness import ROOT, eventually
from models import Model
from stage import Action, Call, Entry, Script, Stage

ASYNC = {"Prefer": "respond-async"}
File = Callable[[int, np.random.Generator], str]


def on(model: Model, method: str, path: str = "", body: Any = None) -> Script:
    """One call on a new graph. The body may be a function of n and the random generator."""

    def script(stage: Stage, n: int) -> list[Call]:
        stage.create(model, n)
        return [Call(method, path, body(n, stage.rng) if callable(body) else body)]

    return script


def after(prepare: Callable[[Stage, int], object], *calls: Call) -> Script:
    return lambda stage, n: (prepare(stage, n), calls)[1]


def put(model: Model) -> Script:
    return lambda stage, n: [Call("PUT", "", model(n, stage.rng))]


def repeated(path: str) -> Script:
    return lambda stage, n: [Call("GET", path)] * n


def readings(n: int, rng: np.random.Generator) -> dict[str, Any]:
    return {"data": {"y": rng.normal(size=n)}}


# Solvers


def solver(
    name: str, model: Model, size: int, symbol: str, method: str, ask: str = "auto", **fields: Any
) -> Entry:
    question = {"beliefs": ["x"], "method": ask}
    script = on(model, "POST", "infer", question)
    work = f"`{method}`: {model.__name__.replace('_', ' ')}"
    return Entry(
        f"solver/{name}", work, size, script, solver=f"fg_{symbol}_solver", method=method, **fields
    )


SOLVERS = [
    solver("hmm", m.hidden_markov, 110_000, "hmm", "forward_backward"),
    solver("kalman", m.walk, 110_000, "kalman", "kalman"),
    Entry("solver/kalman-many", "n short chains", 1_100, on(m.many_walks, "POST", "infer", {})),
    solver("junction-tree", m.discrete_tree, 11_000, "junction_tree", "junction_tree"),
    solver("junction-star", m.discrete_star, 100_000, "junction_tree", "junction_tree"),
    solver("junction-pairs", m.discrete_pairs, 11_000, "junction_tree", "junction_tree"),
    solver("elimination-tree", m.gaussian_tree, 11_000, "elimination", "elimination"),
    solver("elimination-star", m.gaussian_star, 100_000, "elimination", "elimination"),
    solver("elimination-pairs", m.gaussian_pairs, 11_000, "elimination", "elimination"),
    solver("elimination-field", m.field, 11_000, "elimination", "elimination", growth=38),
    solver("conjugate", m.coin, 110_000, "conjugate", "conjugate"),
    solver("conjugate-many", m.rates, 3_100, "conjugate", "conjugate"),
    solver("mixture", m.sensors, 1_100, "mixture", "conditional_gaussian"),
    solver("bp-grid", m.potts, 11_000, "discrete_bp", "bp", small=1_700),
    solver("bp-tree", m.discrete_tree, 11_000, "discrete_bp", "bp", "bp"),
    solver("bp-star", m.discrete_star, 100_000, "discrete_bp", "bp", "bp"),
    solver("bp-field", m.field, 1_100, "gaussian_bp", "bp", "bp"),
    solver("bp-gaussian-star", m.gaussian_star, 100_000, "gaussian_bp", "bp", "bp"),
    solver("response", m.potts, 1_100, "discrete_response", "linear_response", "linear_response"),
    solver(
        *("response-field", m.field, 37, "gaussian_response", "linear_response", "linear_response"),
        growth=120,
    ),
    solver("grid", m.response_curve, 1_100, "grid", "grid", "grid"),
    solver("grid-many", m.abilities, 110, "grid", "grid", "grid"),
    solver("vmp", m.clusters, 3_100, "vmp", "vmp"),
    solver("switching", m.outliers, 1_100, "switching", "switching_ep", small=31),
    solver("ep", m.ladder, 1_100, "ep", "ep"),
    solver("laplace-chain", m.pendulum, 11_000, "laplace", "laplace"),
    solver("laplace-poses", m.track, 3_100, "laplace", "laplace"),
]

# Questions


def cases(n: int, rng: np.random.Generator) -> dict[str, Any]:
    rows = rng.integers(3, size=(n, 3)).tolist()
    return {"cases": [{"x5": a, "x11": b, "x17": c} for a, b, c in rows]}


def network(n: int, rng: np.random.Generator) -> m.Document:
    """The same size for any number of cases."""
    return m.scalars(23, rng)


def with_cases(path: str, **fields: Any) -> Script:
    return on(network, "POST", path, lambda n, rng: {**cases(n, rng), **fields})


def sequences(n: int, rng: np.random.Generator) -> dict[str, Any]:
    return {"cases": [{"y": row} for row in rng.normal(size=(n, 17))]}


def short(model: Model) -> Model:
    return lambda n, rng: model(17, rng)


def ask(name: str, work: str, size: int, model: Model, path: str, body: Any = None) -> Entry:
    return Entry(name, work, size, on(model, "GET" if body is None else "POST", path, body))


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
    ask("infer/sequences", "n cases on a chain of 17", 1_100, short(m.walk), "infer", sequences),
    ask("beliefs", "a chain of n", 110_000, m.walk, "beliefs"),
    ask("free-energy", "by factor, of n factors", 3_100, m.scalars, "free-energy?by=factor"),
    ask("map/tree", "a discrete tree of n", 11_000, m.discrete_tree, "map", {}),
    ask("map/chain", "a Gaussian chain of n", 31_000, m.walk, "map", {}),
    ask("map/scalars", "a tree of n variables", 3_100, m.scalars, "map", {}),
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

# Edits


def grow(named: bool) -> Script:
    def script(stage: Stage, n: int) -> list[Call]:
        stage.client.create({}, "g")
        model = m.scalars(n, stage.rng)
        for factor in [] if named else model["factors"]:
            del factor["name"]
        pairs = zip(model["variables"], model["factors"], strict=True)
        return [Call("POST", "factors", {"variables": [v], "factors": [f]}) for v, f in pairs]

    return script


def resend(stage: Stage, n: int) -> list[Call]:
    """Without their names and in another order, so that each must be recognised as a twin."""
    model = m.scalars(n, stage.rng)
    stage.client.create(model, "g")
    twins = [{k: v for k, v in factor.items() if k != "name"} for factor in model["factors"]]
    return [Call("POST", "factors?replace=true", {"factors": twins[::-1]})]


def remove_each(stage: Stage, n: int) -> list[Call]:
    stage.create(m.scalars, n)
    return [Call("DELETE", f"factors/f{i}") for i in stage.rng.permutation(n)]


def redeclare_each(stage: Stage, n: int) -> list[Call]:
    stage.create(m.scalars, n)
    labelled = [{**m.discrete(f"x{i}", 3), "states": files.STATES} for i in range(n)]
    return [Call("POST", "factors?replace=true", {"variables": [x]}) for x in labelled]


def clamp_each(stage: Stage, n: int) -> list[Call]:
    stage.create(m.walk, 7 * n)
    clamps = [{"data": {f"x[{i}]": 0.5}} for i in stage.rng.permutation(7 * n)[:n]]
    return [*(Call("POST", "clamp", clamp) for clamp in clamps), Call("GET", "export")]


def append_each(stage: Stage, n: int) -> list[Call]:
    stage.create(m.walk, 3)
    rows = enumerate(stage.rng.normal(size=n).tolist(), 4)
    asked = {"beliefs": ["x[-1]"]}
    edits = [{"count": {"x": i, "y": i}, "data": {"y[-1]": y}, **asked} for i, y in rows]
    return [Call("POST", "append", edit) for edit in edits]


def build(expression: Callable[[int], Any]) -> Script:
    def script(stage: Stage, n: int) -> list[Call]:
        link = m.graph([m.real("a"), m.real("b")], [m.factor("gaussian", "b", given="a", cov=1)])
        stage.client.create({**link, "inputs": ["a"], "outputs": ["b"]}, "link")
        return [Call("PUT", "", {"model": expression(n)})]

    return script


def by_part(stage: Stage, n: int) -> list[Call]:
    (call,) = build(lambda n: {"compose": ["link"] * n})(stage, n)
    stage.client.create(call.body, "g").post("clamp", {"data": {"a": 0}})
    return [Call("GET", "free-energy?by=part")]


def remove_variables(stage: Stage, n: int) -> list[Call]:
    stage.create(m.many_walks, n)
    names = [m.word(i) for i in range(n)]
    factors = [[f"gaussian_{i + 1}", f"prior_{n + i + 1}"] for i in range(n)]
    pairs = zip(names, factors, strict=True)
    return [Call("POST", "factors", {"remove": f, "remove_variables": [x]}) for x, f in pairs]


def fork(stage: Stage, n: int) -> list[Call]:
    stage.create(m.scalars, n, "original")
    return [Call("PUT", "", {"model": "original"})]


def all_names(n: int, rng: np.random.Generator) -> dict[str, Any]:
    return {"remove": [f"f{i}" for i in range(n)]}


EDITS = [
    Entry("put/plates", "a tree of n, as plates", 110_000, put(m.gaussian_tree)),
    Entry("put/scalars", "n variables and n factors", 10_000, put(m.scalars)),
    Entry("put/labels", "n readings of n labels", 3_100, put(m.many_labels)),
    Entry("put/fork", "of n factors", 3_100, fork),
    Entry("put/compose", "n models", 1_100, build(lambda n: {"compose": ["link"] * n})),
    Entry("put/tensor", "n models", 1_100, build(lambda n: {"tensor": ["link"] * n})),
    Entry("put/repeat", "n times", 110_000, build(lambda n: {"repeat": "link", "times": n})),
    Entry("free-energy/parts", "by part, of n parts", 310, by_part),
    Entry("factors/add", "n requests, each a variable and a factor", 10_000, grow(named=True)),
    Entry("factors/unnamed", "the same, with no names", 1_100, grow(named=False)),
    Entry("factors/resend", "n twins, in one request", 1_100, resend),
    Entry("factors/redeclare", "n requests, each replacing a variable", 1_100, redeclare_each),
    ask("factors/remove", "n in one request", 3_100, m.scalars, "factors", all_names),
    Entry("factors/delete", "n requests", 1_100, remove_each),
    Entry("factors/variables", "n requests, each removing a variable", 1_100, remove_variables),
    ask("clamp/array", "n numbers", 110_000, m.walk, "clamp", readings),
    Entry("clamp/each", "n requests of one element, then an export", 1_000, clamp_each),
    Entry("append", "n requests, each with a belief", 310, append_each),
    ask("summary", "of n variables and n factors", 3_100, m.scalars, ""),
    Entry("delete", "a graph of n factors", 3_100, on(m.scalars, "DELETE")),
]

# Files


def load(file: File, pack: Callable[[bytes], bytes] = bytes) -> Script:
    path = f"?format={file.__name__}"
    return lambda stage, n: [Call("PUT", path, pack(file(n, stage.rng).encode()))]


def evidence(path: str) -> Script:
    def script(stage: Stage, n: int) -> list[Call]:
        stage.client.create(files.uai(n, stage.rng).encode(), "g", "format=uai")
        return [Call("POST", f"{path}?format=evid", files.evid(n, stage.rng).encode())]

    return script


def column(n: int, rng: np.random.Generator) -> bytes:
    return files.csv(["y"], rng.normal(size=(n, 1))).encode()


def columns(n: int, rng: np.random.Generator) -> bytes:
    return files.csv((f"x{i}" for i in range(n)), rng.integers(3, size=(1, n))).encode()


def rows(n: int, rng: np.random.Generator) -> bytes:
    return files.csv(["x5", "x11", "x17"], rng.integers(3, size=(n, 3))).encode()


FILES = [
    *(
        Entry(f"import/{file.__name__}", "n nodes", 3_100, load(file))
        for file in (files.bif, files.xmlbif, files.net, files.xdsl, files.uai, files.g2o)
    ),
    Entry("import/gzip", "n nodes of BIF", 1_100, load(files.bif, partial(gzip.compress))),
    Entry("import/evid", "n variables", 3_100, evidence("clamp")),
    Entry("import/evid-cases", "a case of n variables", 1_100, evidence("infer")),
    ask("import/csv", "n rows", 31_000, m.walk, "clamp?format=csv", column),
    ask("import/csv-wide", "n columns", 3_100, m.scalars, "clamp?format=csv", columns),
    ask("import/csv-cases", "n cases", 1_100, network, "infer?format=csv&beliefs=x0", rows),
    ask("export/json", "n factors", 3_100, m.scalars, "export?format=json"),
    ask("export/plates", "a tree of n, as plates", 110_000, m.gaussian_tree, "export"),
    *(
        ask(f"export/{name}", "n factors", 3_100, m.scalars, f"export?format={name}")
        for name in ("bif", "uai", "dot")
    ),
    ask("export/g2o", "n poses", 3_100, m.track, "export?format=g2o"),
    ask("export/csv", "n beliefs", 31_000, m.walk, "beliefs?format=csv"),
]

# The service


def put_many(stage: Stage, n: int) -> list[Call]:
    return [Call("PUT", f"/v1/graphs/g{i}", m.walk(7, stage.rng)) for i in range(n)]


def many_graphs(stage: Stage, n: int) -> None:
    for i in range(n):
        stage.create(m.walk, 7, f"g{i}")


def many_edits(stage: Stage, n: int) -> None:
    graph = stage.create(m.walk, 7)
    for value in stage.rng.normal(size=n):
        graph.post("clamp", {"data": {"y[3]": value}})


def restart(fill: Callable[[Stage, int], object]) -> Script:
    def script(stage: Stage, n: int) -> Action:
        fill(stage, n)
        stage.server.stop()

        def run() -> None:
            stage.use(stage.start(data=stage.server.data))
            eventually(lambda: stage.client.request("GET", "ready").status == 200)

        return Action(run)

    return script


def first_event(stage: Stage, n: int) -> Action:
    stage.create(m.walk, n)

    def run() -> None:
        listener = stage.server.client().graph("g")
        listener.send("GET", "events")
        with listener.connection.getresponse() as stream:
            next(line for line in stream if line.startswith(b"data:"))
        listener.close()

    return Action(run, Call("GET", "events"))


def finished_job(stage: Stage, n: int) -> list[Call]:
    graph = stage.create(m.walk, n)
    job = f"jobs/{graph.post('infer', {}, headers=ASYNC, binary=True)['id']}"
    eventually(lambda: graph.get(job)["state"] == "done")
    reads = [Call("GET", path) for path in ("jobs", job, f"{job}/result")]
    return [*reads, Call("POST", f"{job}/stop"), Call("DELETE", job)]


def move(stage: Stage, n: int) -> list[Call]:
    other = stage.shard()
    stage.create(m.gaussian_tree, n)
    return [Call("GET", "shard"), Call("POST", "move", {"to": other})]


def about(stage: Stage, n: int) -> list[Call]:
    pages = ["/v1/health", "/v1/ready", "/v1/factor-types", "/v1/openapi.yaml"]
    return [Call("GET", page) for page in [*pages, "/", "/dashboard/main.js"]] * n


SERVICE = [
    Entry("graphs/put", "n small graphs", 310, put_many),
    Entry("graphs/list", "n graphs", 310, after(many_graphs, Call("GET", "/v1/graphs"))),
    Entry("metrics", "with n graphs", 310, after(many_graphs, Call("GET", "/metrics"))),
    Entry("history", "of n edits", 97, after(many_edits, Call("GET", "history?limit=1000"))),
    Entry("events", "the first, on a chain of n", 11_000, first_event),
    Entry("jobs", "list, poll, fetch, stop and forget one with n beliefs", 31_000, finished_job),
    Entry("move", "a tree of n, to another shard", 31_000, move),
    Entry("about", "n rounds of the six fixed pages", 31, about, small=1),
    Entry("start/graphs", "start-up with n graphs", 310, restart(many_graphs)),
    Entry("start/edits", "with n edits", 1_100, restart(many_edits)),
    Entry("start/scalars", "with n factors", 10_000, restart(lambda s, n: s.create(m.scalars, n))),
    Entry("start/plates", "with a chain of n", 310_000, restart(lambda s, n: s.create(m.walk, n))),
]

ENTRIES = [*SOLVERS, *QUESTIONS, *LEARNING, *MESSAGES, *EDITS, *FILES, *SERVICE]
