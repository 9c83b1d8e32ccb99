"""The survey's entries for building, reading, writing and serving graphs."""

from __future__ import annotations

import gzip
from collections.abc import Callable
from typing import Any

import files
import models as m
import numpy as np
from harness import eventually
from stage import Action, Call, Entry, Script, Stage

from scripts import after, ask, network, on, put, readings

ASYNC = {"Prefer": "respond-async"}
File = Callable[[int, np.random.Generator], str]

# Edits


def grow(stage: Stage, n: int) -> list[Call]:
    stage.client.create({}, "g")
    model = m.scalars(n, stage.rng)
    pairs = zip(model["variables"], model["factors"], strict=True)
    return [Call("POST", "factors", {"variables": [v], "factors": [f]}) for v, f in pairs]


def slide(stage: Stage, n: int) -> list[Call]:
    """After the older half of the factors has gone, so that the next names are all taken."""
    priors = [m.factor("prior", "x", cov=i + 1) for i in range(3 * n)]
    graph = stage.client.create(m.graph([m.real("x")], priors[: 2 * n]), "g")
    graph.post("factors", {"remove": [f"prior_{i + 1}" for i in range(n)]})
    return [Call("POST", "factors", {"factors": [prior]}) for prior in priors[2 * n :]]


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


def by_name(n: int) -> m.Document:
    return {"compose": ["link"] * n, "by": "name"}


def reversal(n: int) -> m.Document:
    return {"permute": {"tensor": ["link"] * n}, "outputs": list(range(n))[::-1]}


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
    Entry("put/sum", "one factor on n variables", 3_100, put(m.long_sum)),
    Entry("put/labels", "n readings of n labels", 3_100, put(m.many_labels)),
    Entry("put/fork", "of n factors", 3_100, fork),
    Entry("put/compose", "n models", 1_100, build(lambda n: {"compose": ["link"] * n})),
    Entry("put/tensor", "n models", 1_100, build(lambda n: {"tensor": ["link"] * n})),
    Entry("put/by-name", "n models, with n open outputs", 1_100, build(by_name)),
    Entry("put/permute", "n wires", 1_100, build(reversal)),
    Entry("put/repeat", "n times", 110_000, build(lambda n: {"repeat": "link", "times": n})),
    Entry("free-energy/parts", "by part, of n parts", 310, by_part),
    Entry("factors/add", "n requests, each a variable and a factor", 10_000, grow),
    Entry("factors/unnamed", "n requests, after n removals", 1_100, slide),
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
    Entry("import/gzip", "n nodes of BIF", 1_100, load(files.bif, gzip.compress)),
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


def records(stage: Stage, n: int) -> list[Call]:
    stage.shard()
    many_edits(stage, n)
    return [Call("GET", "records")]


def about(stage: Stage, n: int) -> list[Call]:
    pages = ["/v1/health", "/v1/ready", "/v1/factor-types", "/v1/openapi.yaml"]
    return [Call("GET", page) for page in [*pages, "/", "/dashboard/main.js"]] * n


SERVICE = [
    Entry("graphs/put", "n small graphs", 310, put_many),
    Entry("graphs/list", "n graphs", 310, after(many_graphs, Call("GET", "/v1/graphs"))),
    Entry("metrics", "with n graphs", 310, after(many_graphs, Call("GET", "/metrics"))),
    Entry("history", "of n edits", 97, after(many_edits, Call("GET", "history?limit=1000"))),
    Entry("records", "for a move, after n edits", 97, records),
    Entry("events", "the first, on a chain of n", 11_000, first_event),
    Entry("jobs", "list, poll, fetch, stop and forget one with n beliefs", 31_000, finished_job),
    Entry("move", "a tree of n, to another shard", 31_000, move),
    Entry("about", "n rounds of the six fixed pages", 31, about, small=1),
    Entry("start/graphs", "start-up with n graphs", 310, restart(many_graphs)),
    Entry("start/edits", "with n edits", 1_100, restart(many_edits)),
    Entry("start/scalars", "with n factors", 10_000, restart(lambda s, n: s.create(m.scalars, n))),
    Entry("start/plates", "with a chain of n", 310_000, restart(lambda s, n: s.create(m.walk, n))),
]

ENTRIES = [*EDITS, *FILES, *SERVICE]
