"""Moves each graph of a cluster to the shard where the proxy now wants it.

Clients may go on reading and writing meanwhile. It is safe to interrupt, and to run again; run it
until it succeeds. The token, from FACTORD_TOKEN, must be able to write every graph.
"""

from __future__ import annotations

import argparse
import functools
import os
import sys
from collections.abc import Callable

from .answers import Record
from .errors import Error, NotFound
from .server import Server, connect


def _listing(cluster: Server, *, deleted: bool) -> list[Record]:
    listing = cluster.call("GET", "graphs", query={"deleted": deleted})
    if "unreachable" not in listing:
        raise Error(f"{cluster.url} is a lone server, not a proxy over shards")
    if len(listing.unreachable) > 0:
        raise Error(f"these shards do not answer: {', '.join(listing.unreachable)}")
    return list(listing.graphs)


def misplaced(cluster: Server) -> dict[str, tuple[str, str]]:
    """The names that are on a wrong shard, each with that and its right one.

    A deleted name counts too, as its revisions must never repeat, unless the right shard has a
    graph of that name, or knows of a revision as late.
    """

    @functools.cache
    def home(name: str) -> str:
        return str(cluster[name].call("GET", "shard").shard)

    graphs = _listing(cluster, deleted=False)
    held = {graph.name for graph in graphs}
    deleted = [known for known in _listing(cluster, deleted=True) if known.name not in held]
    deleted.sort(key=lambda known: (known.revision, known.shard == home(known.name)))
    latest = {known.name: known for known in deleted}
    return {
        known.name: (known.shard, home(known.name))
        for known in [*graphs, *latest.values()]
        if known.shard != home(known.name)
    }


def rebalance(cluster: Server, report: Callable[[str], None] = print) -> list[str]:
    """Gives the names that are still misplaced."""
    for name, (shard, home) in misplaced(cluster).items():
        try:
            cluster[name].call("POST", "move", {"to": home})
        except NotFound:
            report(f"{name}: its shard is not in the proxy's factord_placed")
        except Error as refusal:
            report(f"{name}: {refusal}")
        else:
            report(f"{name}: {shard} -> {home}")
    return list(misplaced(cluster))


def main() -> None:
    parser = argparse.ArgumentParser("python -m factord.rebalance", description=__doc__)
    parser.add_argument("url", help="of the proxy")
    try:
        with connect(parser.parse_args().url, os.environ.get("FACTORD_TOKEN")) as cluster:
            left = rebalance(cluster)
    except (Error, ValueError) as failure:
        sys.exit(str(failure))
    if left:
        sys.exit(f"still misplaced: {', '.join(left)}")
    print("Every graph is in its place.")


if __name__ == "__main__":
    main()
