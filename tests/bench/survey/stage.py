"""What an entry of the survey is written with."""

from __future__ import annotations

import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from bench import Bench
from harness import Client, Server
from models import Model

GRAPH = "/v1/graphs/g"


@dataclass(frozen=True)
class Call:
    """A request that is timed. Its body is a document, a file's bytes, or None."""

    method: str
    path: str  # below GRAPH, unless it starts with a slash
    body: Any = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def target(self) -> str:
        if self.path.startswith("/"):
            return self.path
        return GRAPH + "/" * self.path[:1].isalpha() + self.path


@dataclass(frozen=True)
class Action:
    """What is timed in place of calls, where the interface makes no difference."""

    run: Callable[[], object]
    call: Call | None = None  # the route that it covers


Script = Callable[["Stage", int], Sequence[Call] | Action]


@dataclass(frozen=True)
class Entry:
    """`script` prepares a stage for a size, untimed, and gives what is to be timed there."""

    name: str
    work: str  # in terms of the size, n
    size: int  # the usual one
    script: Script
    small: int = 13
    growth: float = 12  # the most that ten times the size may cost
    solver: str = ""  # in FG_SOLVERS, and
    method: str = ""  # what the last reply must report


class Stage(Bench):
    """A fresh server, with its journal on."""

    def __init__(self) -> None:
        super().__init__()
        self.rng = np.random.default_rng(0)
        self.use(self.start())

    def start(self, *arguments: str, **options: Any) -> Server:
        server = self.enter_context(Server("--quiet", *arguments, **options))
        self.callback(server.kill)  # so that an entry which has run away costs no more time
        return server

    def use(self, server: Server) -> None:
        self.server, self.client = server, server.client()

    def create(self, model: Model, n: int, name: str = "g") -> Client:
        return self.client.create(model(n, self.rng), name)

    def clear(self) -> None:
        for listed in self.client.get("graphs?local=true")["graphs"]:
            self.client.graph(listed["name"]).delete()

    def shard(self) -> str:
        """Puts one of two shards in the server's place, and gives the other's address."""
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            places = [f"127.0.0.1:{probe.getsockname()[1]}" for probe in (a, b)]
        urls = [f"http://{place}" for place in places]
        for place, url in zip(places, urls, strict=True):
            self.use(self.start("--listen", place, "--shards", ",".join(urls), "--shard-url", url))
        return urls[0]
