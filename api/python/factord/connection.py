"""One HTTP/1.1 connection, for one call at a time.

http.client reads headers with the e-mail parser, which takes longer than a small inference and its
journey together. This speaks the little that a client of factord needs, through a proxy or not: a
body with a length, in chunks, or up to the connection's end. A broken reply is an OSError.
"""

from __future__ import annotations

import re
import selectors
import socket
import ssl
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

CONNECT_SECONDS = 10
SMALL_BYTES = 1 << 16  # a body below this goes with its head; also the longest head that is read

_STATUS = re.compile(rb"http/1\.([01]) (\d\d\d)")
_FIELD = re.compile(rb"\n([^:]+): *([^\r]*)")
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]{1,8}\b")

Fields = dict[bytes, bytes]  # in lower case, values too


def write_head(method: str, target: str, fields: Mapping[str, str]) -> bytes:
    """Refuses text that would end its line, or the target, early."""
    lines = [f"{method} {target} HTTP/1.1", *map(": ".join, fields.items())]
    if " " in target or not "".join(lines).isprintable():
        raise ValueError("a path or a header holds a character that HTTP does not allow there")
    return "\r\n".join(lines).encode("latin-1") + b"\r\n\r\n"


class Connection:
    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None) -> None:
        plain = socket.create_connection((host, port), CONNECT_SECONDS)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        plain.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._socket = tls.wrap_socket(plain, server_hostname=host) if tls else plain
        self._socket.settimeout(None)  # a call may rightly take hours
        self._unread = b""
        self.is_reusable = True

    def send(self, head: bytes, parts: Sequence[bytes | memoryview]) -> None:
        """Small parts go together, and large ones uncopied."""
        held = bytearray(head)
        for part in parts:
            if len(held) + len(part) >= SMALL_BYTES:
                self._socket.sendall(held)
                held.clear()
            if len(part) < SMALL_BYTES:
                held += part
            else:
                self._socket.sendall(part)
        if held:
            self._socket.sendall(held)

    def has_answered(self, seconds: float) -> bool:
        """Waits at most that long for the reply to start."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            return bool(selector.select(seconds))

    def _read_up_to(self, end: bytes) -> bytes:
        unread = self._unread
        while end not in unread:
            more = self._socket.recv(SMALL_BYTES)
            if not more or len(unread) > SMALL_BYTES:
                raise ConnectionError("the reply is cut short, or is not HTTP")
            unread += more
        text, _, self._unread = unread.partition(end)
        return text

    def _read_exactly(self, size: int) -> memoryview:
        arrived, self._unread = self._unread[:size], self._unread[size:]
        filled = len(arrived)
        if filled == size:
            return memoryview(bytearray(arrived))
        content = np.empty(size, np.uint8).data  # NumPy asks for huge pages, and clears nothing
        content[:filled] = arrived
        while filled < size:
            count = self._socket.recv_into(content[filled:])
            if count == 0:
                raise ConnectionError("the reply is cut short")
            filled += count
        return content

    def read_head(self) -> tuple[int, Fields]:
        while True:
            head = self._read_up_to(b"\r\n\r\n").lower()
            if not (start := _STATUS.match(head)):
                raise ConnectionError(f"the reply is not HTTP: {head[:40]!r}")
            if (status := int(start[2])) >= 200:  # the others are interim
                break
        fields = dict(_FIELD.findall(head))
        if start[1] == b"0" or b"close" in fields.get(b"connection", b""):
            self.is_reusable = False
        if status in (204, 304):
            fields[b"content-length"] = b"0"
        return status, fields

    def _read_chunks(self) -> Iterator[memoryview]:
        while True:
            if not (digits := _CHUNK_SIZE.match(self._read_up_to(b"\r\n"))):
                raise ConnectionError("a chunk of the reply has no size")
            if not (size := int(digits[0], 16)):
                break
            yield self._read_exactly(size)
            self._read_up_to(b"\r\n")
        while self._read_up_to(b"\r\n"):  # trailing fields
            pass

    def read_pieces(self, fields: Fields) -> Iterator[bytes | memoryview]:
        """A body of no stated length, as it arrives."""
        if b"transfer-encoding" in fields:
            yield from self._read_chunks()
        else:
            self.is_reusable = False
            yield self._unread
            while piece := self._socket.recv(SMALL_BYTES):
                yield piece

    def read_body(self, fields: Fields) -> memoryview:
        """It can be written to, and so can arrays that are views of it."""
        length = fields.get(b"content-length")
        if length is None or b"transfer-encoding" in fields:
            return memoryview(bytearray().join(self.read_pieces(fields)))
        if not length.strip().isdigit():
            raise ConnectionError(f"the reply gives its length as {length[:40]!r}")
        return self._read_exactly(int(length))

    def close(self) -> None:
        self._socket.close()
