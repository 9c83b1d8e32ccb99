"""All marginals of the standard Bayesian networks, with new evidence each time."""

from __future__ import annotations

import gzip
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from bench import Bench, Result, Row

FILES = ["alarm", "hepar2", "win95pts", "andes", "pigs", "pathfinder.gz", "munin.gz"]
TOLERANCE = 1e-4  # pyAgrum reads the tables in single precision

Evidence = dict[str, str]


def load(text: bytes) -> Any:
    import pyagrum

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "network.bif"
        path.write_bytes(text)
        return pyagrum.loadBN(str(path))


def evidence_source(network: Any) -> Callable[[np.random.Generator], Evidence]:
    """A random tenth of the variables, from one joint draw, so that the evidence is possible."""
    tables = [
        (network.variable(node), network.cpt(node).names[:0:-1], network.cpt(node).toarray())
        for node in network.topologicalOrder()
    ]

    def draw(rng: np.random.Generator) -> Evidence:
        states: dict[str, int] = {}
        for variable, parents, table in tables:
            bounds = table[tuple(states[parent] for parent in parents)].cumsum()
            states[variable.name()] = int(bounds.searchsorted(rng.random() * bounds[-1]))
        chosen = (tables[i][0] for i in rng.choice(len(tables), len(tables) // 10, replace=False))
        return {variable.name(): variable.label(states[variable.name()]) for variable in chosen}

    return draw


def pyagrum_peers(network: Any, names: list[str]) -> dict[str, Callable[[Evidence], Any]]:
    """Both junction-tree engines, kept from call to call, on one thread and on all."""
    import pyagrum

    def infer(engine: Any, evidence: Evidence) -> Any:
        engine.setEvidence(evidence)
        engine.makeInference()
        return [engine.posterior(name) for name in names]

    peers: dict[str, Callable[[Evidence], Any]] = {}
    for kind in pyagrum.LazyPropagation, pyagrum.ShaferShenoyInference:
        for threads in sorted({1, pyagrum.getNumberOfLogicalProcessors()}):
            engine = kind(network)
            engine.setNumberOfThreads(threads)
            peers[f"pyAgrum, {kind.__name__}, threads: {threads}"] = partial(infer, engine)
    return peers


def against_pyagrum(file: str, bench: Bench) -> Result:
    stem, dot, packing = file.partition(".")
    path = bench.data(f"bn/{stem}.bif{dot}{packing}")
    content = path.read_bytes()
    network = load(gzip.decompress(content) if packing else content)
    names = sorted(network.names())
    graph = bench.shipped.load(stem, path)

    def arrays(answer: Any) -> list[Any]:
        """Within its time, each contender makes one object for each variable."""
        if isinstance(answer, dict):
            return [answer[name] for name in names]
        return [posterior.toarray() for posterior in answer]

    return bench.race(
        evidence_source(network),
        lambda evidence: graph.infer(evidence, packed=True).probs,
        pyagrum_peers(network, names),
        TOLERANCE,
        arrays,
        ahead=True,
    )


ROWS = [
    Row(
        f"bn/{Path(file).stem}",
        f"All marginals of {Path(file).stem}, new evidence on a tenth",
        10,
        partial(against_pyagrum, file),
    )
    for file in FILES
]
