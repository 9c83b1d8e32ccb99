"""HTTP to one server: kept-alive connections, retries, and errors as exceptions.

Any number of threads may share a transport, as each call takes a connection of its own. A call that
is interrupted closes its connection, and the server cancels a call whose client has hung up.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import ssl
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from .connection import SMALL_BYTES, Connection, Fields, write_head
from .errors import Error, Overloaded, Unreachable, from_problem
from .wire import SPLIT_HEADER, Body

TICK_SECONDS = 0.2
PAUSES = (0, 0.2, 1, 3)  # before each retry; the first finds a kept connection closed, at worst
PORTS = {"http": 80, "https": 443}

_SPLIT_FIELD = SPLIT_HEADER.lower().encode()
_DECODER = json.JSONDecoder()

Tick = Callable[[], None]


@dataclass(slots=True)
class Reply:
    status: int
    is_json: bool
    content: bytes | memoryview
    split: int  # where raw arrays start, or 0

    def parse(self) -> Any:
        """Python would search a large document for cycles again and again as it grew."""
        text = str(self.content[: self.split or None], "utf-8")
        if len(text) < SMALL_BYTES or not gc.isenabled():
            return _DECODER.decode(text)
        gc.disable()
        try:
            return _DECODER.decode(text)
        finally:
            gc.enable()


def _read(connection: Connection, status: int, fields: Fields) -> Reply:
    split = int(fields.get(_SPLIT_FIELD, 0))
    is_json = split > 0 or b"json" in fields.get(b"content-type", b"")
    return Reply(status, is_json, connection.read_body(fields), split)


def _lines(pieces: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    unfinished = b""
    for piece in pieces:
        *lines, unfinished = (unfinished + piece).split(b"\n")
        yield from lines


def _refusal(reply: Reply) -> Error:
    """What a proxy says in its own words is an error too."""
    if reply.is_json:
        return from_problem({"status": reply.status, **reply.parse()})
    kind = Overloaded if reply.status in (502, 503) else Error
    text = bytes(reply.content[:200]).decode(errors="replace")
    return kind(f"HTTP {reply.status}: {text}", {"status": reply.status})


class Transport:
    def __init__(self, url: str, token: str | None, tls: ssl.SSLContext | None) -> None:
        address = urlsplit(url if "://" in url else f"http://{url}")
        if address.scheme not in PORTS or not address.hostname:
            raise ValueError(f"{url!r} is not a server's address, such as http://127.0.0.1:8470")
        self.url = address.geturl().rstrip("/")
        self._host, self._port = address.hostname, address.port or PORTS[address.scheme]
        self._prefix = address.path.rstrip("/")
        self._tls = (tls or ssl.create_default_context()) if address.scheme == "https" else None
        self._headers = {"Host": address.netloc.rpartition("@")[2].encode("idna").decode()}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        self._idle: list[Connection] = []
        self._process = os.getpid()

    def _connect(self) -> Connection:
        return Connection(self._host, self._port, self._tls)

    def _take(self) -> Connection:
        if self._process != os.getpid():  # a forked child must not read its parent's replies
            self._idle, self._process = [], os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            return self._connect()

    def _request(
        self,
        connection: Connection,
        method: str,
        path: str,
        body: Body | None,
        headers: dict[str, str],
    ) -> None:
        parts = body.parts if body else []
        fields = {**self._headers, **headers, **(body.headers if body else {})}
        if method != "GET":
            fields["Content-Length"] = str(sum(map(len, parts)))
        connection.send(write_head(method, self._prefix + path, fields), parts)

    def _exchange(
        self, method: str, path: str, body: Body | None, headers: dict[str, str], tick: Tick | None
    ) -> Reply:
        connection = self._take()
        try:
            self._request(connection, method, path, body, headers)
            while tick and not connection.has_answered(TICK_SECONDS):
                tick()
            reply = _read(connection, *connection.read_head())
        except BaseException:
            connection.close()
            raise
        if connection.is_reusable:
            self._idle.append(connection)
        else:
            connection.close()
        return reply

    def send(
        self,
        method: str,
        path: str,
        body: Body | None,
        headers: dict[str, str],
        *,
        tick: Tick | None = None,
        pauses: tuple[float, ...] = PAUSES,
    ) -> Reply:
        """Retries while the server is away or busy, so a write must carry an idempotency key.

        `tick` is called a few times a second until the reply starts.
        """
        for pause in (*pauses, None):
            try:
                reply = self._exchange(method, path, body, headers, tick)
            except OSError as cause:
                self.close()  # the other kept connections have most likely gone too
                error: Error = Unreachable(f"no factord answers at {self.url}: {cause!r}")
            else:
                if reply.status < 300:
                    return reply
                error = _refusal(reply)
            if pause is None or not isinstance(error, (Unreachable, Overloaded)):
                break
            time.sleep(pause)
        raise error

    @contextlib.contextmanager
    def stream(self, path: str, headers: dict[str, str]) -> Iterator[Iterator[bytes]]:
        """The lines of an endless reply, on a connection of its own."""
        try:
            with contextlib.closing(self._connect()) as connection:
                self._request(connection, "GET", path, None, headers)
                status, fields = connection.read_head()
                if status != 200:
                    raise _refusal(_read(connection, status, fields))
                yield _lines(connection.read_pieces(fields))
        except OSError as cause:
            raise Unreachable(f"the stream from {self.url} broke: {cause!r}") from None

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()
