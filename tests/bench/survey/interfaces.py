"""The ways to send the survey's calls. Each prepares what is not timed, and gives what is."""

from __future__ import annotations

import json
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import Any

from factord.resource import Resource
from factord.transport import Transport
from harness import Server, encode
from stage import Call

PATIENCE = 60  # seconds for one reply

Run = Callable[[], Any]
Interface = Callable[[Server, Sequence[Call]], AbstractContextManager[Run]]


def _body(call: Call, binary: bool) -> Any:
    if binary or not isinstance(call.body, dict):
        return call.body
    text = json.dumps(call.body, default=lambda array: array.tolist())
    return json.loads(text, parse_constant=lambda nan: None)


def _headers(call: Call, binary: bool) -> dict[str, str]:
    return {"Accept": "application/octet-stream" if binary else "application/json", **call.headers}


def _request(call: Call, binary: bool) -> bytes:
    body = _body(call, binary)
    parts, headers = encode(body) if isinstance(body, dict) else ([body or b""], {})
    content = b"".join(parts)
    headers |= {"Host": "127.0.0.1", "Content-Length": str(len(content)), **_headers(call, binary)}
    lines = [f"{call.method} {call.target} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + content


def _exchange(connection: socket.socket, request: bytes) -> bytes:
    """The start of the reply's body. The rest is received and dropped."""
    connection.sendall(request)
    received = b""
    while b"\r\n\r\n" not in received:
        received += _receive(connection, 1 << 16)
    head, _, start = received.partition(b"\r\n\r\n")
    length = re.search(rb"\nContent-Length: (\d+)", head)
    left = int(length[1]) - len(start) if length else 0
    while left > 0:
        piece = _receive(connection, min(left, 1 << 16))
        start, left = start or piece, left - len(piece)
    if not head.startswith(b"HTTP/1.1 2"):
        raise AssertionError(start[:500])
    return start


def _receive(connection: socket.socket, size: int) -> bytes:
    piece = connection.recv(size)
    if not piece:
        raise ConnectionError("the server hung up")
    return piece


@contextmanager
def raw(server: Server, calls: Sequence[Call], binary: bool) -> Iterator[Run]:
    """Bytes made beforehand, on a bare socket."""
    requests = [_request(call, binary) for call in calls]
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        _exchange(connection, _request(Call("GET", "/v1/health"), binary))
        yield lambda: [_exchange(connection, request) for request in requests][-1]


@contextmanager
def client(server: Server, calls: Sequence[Call], binary: bool) -> Iterator[Run]:
    """The Python client, from NumPy arrays or from lists, to a parsed reply."""
    given = [(c.method, c.target[1:], _body(c, binary), _headers(c, binary)) for c in calls]
    with closing(Transport(server.url, None, None)) as transport:
        root = Resource(transport, "")
        root.call("GET", "v1/health")

        def run() -> None:
            for method, path, body, headers in given:
                root.call(method, path or "?", body, headers=headers)

        yield run


INTERFACES: dict[str, Interface] = {
    "binary": partial(raw, binary=True),
    "JSON": partial(raw, binary=False),
    "client": partial(client, binary=True),
    "client, JSON": partial(client, binary=False),
}
