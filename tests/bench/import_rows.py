"""Reading a model file, which ours first sends over HTTP."""

from __future__ import annotations

import gzip
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import factord
import numpy as np
from bench import Bench, Result, Row, assert_agree, time_rounds
from harness import Server

TARGET = 2


def unpacked(bench: Bench, name: str) -> Path:
    source = bench.data(name)
    path = Path(bench.enter_context(tempfile.TemporaryDirectory())) / source.name.removesuffix(
        ".gz"
    )
    content = source.read_bytes()
    path.write_bytes(gzip.decompress(content) if source.suffix == ".gz" else content)
    return path


def race(
    bench: Bench, path: Path, read: Callable[[str], Any], peer: str
) -> tuple[Result, Any, Any]:
    """The times, our export and the peer's model. Each of our rounds makes a new graph."""
    volatile = factord.connect(bench.enter_context(Server("--in-memory")).url)
    exported, model = bench.enter_context(volatile).load("first", path).export(), read(str(path))
    ours, durable = (
        time_rounds(lambda rng: f"g{rng.integers(2**62)}", partial(server.load, path=path))
        for server in (volatile, bench.shipped)
    )
    note = f"in memory, like the peer; {durable * 1e3:.3g} ms with the journal"
    return Result(ours, time_rounds(lambda _: str(path), read), peer, note=note), exported, model


def network(name: str, suffix: str, bench: Bench) -> Result:
    import pyagrum

    path = unpacked(bench, f"bn/{name}")
    if suffix != path.suffix:
        original, path = pyagrum.loadBN(str(path)), path.with_suffix(suffix)
        pyagrum.saveBN(original, str(path))
    result, exported, model = race(bench, path, pyagrum.loadBN, "pyAgrum")
    tables = exported["factors"]
    axes = [[table["of"], *reversed(table.get("given", []))] for table in tables]
    theirs = [model.cpt(names[0]).reorganize(names).toarray() for names in axes]
    assert_agree([table["probs"] for table in tables], theirs, 1e-3, "pyAgrum")  # we scale the rows
    return result


def poses(name: str, is_3d: bool, bench: Bench) -> Result:
    import gtsam

    path = unpacked(bench, f"g2o/{name}")
    read = partial(gtsam.readG2o, is3D=is_3d)
    result, exported, (edges, _) = race(bench, path, read, "GTSAM")
    means = np.array(exported["factors"][0]["mean"]["each"])
    theirs = [edges.at(i).measured().translation() for i in range(edges.size())]
    assert_agree([means[:, : 2 + is_3d]], [np.array(theirs)], 1e-9, "GTSAM")
    return result


NETWORKS = [
    ("alarm.bif", ".bif"),
    ("pigs.bif", ".bif"),
    ("munin.bif.gz", ".bif"),
    ("pigs.bif", ".bifxml"),
    ("pigs.bif", ".net"),
    ("pigs.bif", ".xdsl"),
]
ROWS = [
    *(
        Row(
            f"import/{name.split('.')[0]}{suffix}",
            f"Reading {name.split('.')[0]} as {suffix[1:].upper()}",
            TARGET,
            partial(network, name, suffix),
        )
        for name, suffix in NETWORKS
    ),
    Row("import/intel.g2o", "Reading intel", TARGET, partial(poses, "intel.g2o", False)),
    Row(
        "import/sphere.g2o", "Reading sphere2500", TARGET, partial(poses, "sphere2500.g2o.gz", True)
    ),
]
