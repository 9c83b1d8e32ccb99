"""The Python client's HTTP, against scripted replies, and packed beliefs against plain ones."""

import contextlib
import socket
import sys
import threading

import numpy as np
import pytest
from harness import ROOT

sys.path.insert(0, str(ROOT / "api/python"))
import factord
from factord.transport import Transport

OK = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"


@contextlib.contextmanager
def scripted(reply, piece):
    """A transport to a server that answers one request in pieces of that size, and hangs up."""

    def serve(listener):
        with listener.accept()[0] as peer, contextlib.suppress(ConnectionError):
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            peer.recv(65536)
            for start in range(0, len(reply), piece):
                peer.sendall(reply[start : start + piece])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, args=(listener,), daemon=True)
        thread.start()
        transport = Transport(f"127.0.0.1:{listener.getsockname()[1]}", None, None)
        with contextlib.closing(transport):
            yield transport
        thread.join()


@pytest.mark.parametrize("piece", [1, 1000])
@pytest.mark.parametrize(
    "reply",
    [
        OK + b'content-LENGTH:8 \r\n\r\n{"a": 1}',
        OK + b'Transfer-Encoding: chunked\r\n\r\n3;x\r\n{"a\r\n5\r\n": 1}\r\n0\r\nA: b\r\n\r\n',
        OK + b'Connection: close\r\n\r\n{"a": 1}',
        b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b'Content-Length: 8\r\n\r\n{"a": 1}',
    ],
)
def test_a_body_is_read_however_a_proxy_frames_it(reply, piece):
    with scripted(reply, piece) as transport:
        assert transport.send("GET", "/", None, {}, pauses=()).parse() == {"a": 1}


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"SSH-2.0\r\n\r\n",
        OK + b"X: " + b"y" * 200_000,
        OK + b"Content-Length: 9\r\n\r\n{}",
        OK + b"Content-Length: -1\r\n\r\n{}",
        OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n",
        OK + b"Transfer-Encoding: chunked\r\n\r\nxyz\r\n",
    ],
    ids=len,
)
def test_a_broken_reply_is_never_taken_for_a_whole_one(reply):
    with scripted(reply, 50_000) as transport, pytest.raises(factord.Unreachable):
        transport.send("GET", "/", None, {}, pauses=())


@pytest.mark.parametrize(
    "path, headers", [("a b", {}), ("a\n", {}), ("health", {"A": "b\r\nC: d"})]
)
def test_text_cannot_leave_its_line(server, path, headers):
    with factord.connect(server.url) as remote, pytest.raises(ValueError, match="does not allow"):
        remote.call("GET", path, headers=headers)


def test_packed_beliefs_are_the_plain_ones(server):
    model = factord.Model()
    a, b = model.discrete("a", ["x", "y"]), model.discrete("b", 3, count=2)
    model.prior(a, probs=[0.3, 0.7])
    model.table(b, given=a, probs=[[0.1, 0.2, 0.7], [0.5, 0.25, 0.25]])
    model.prior(model.real("r"), mean=1, cov=2)
    asked = {"data": {"b[0]": 2}, "beliefs": ["b[1]", "r", "b", "a"]}
    with factord.connect(server.url) as remote:
        graph = remote.create("packed", model)
        plain, packed = graph.infer(**asked), graph.infer(**asked, packed=True)
        cases = graph.infer(cases=[asked["data"]], beliefs=["r"], packed=True).cases
    assert packed.packed.sizes == {"b[1]": 3, "a": 2} and list(packed.beliefs) == ["r", "b"]
    assert packed.probs["a"] == pytest.approx(np.array([0.21, 0.175]) / 0.385)
    np.testing.assert_equal(packed.probs, plain.probs)
    assert cases[0].probs == {} and cases[0]["r"].mean == 1

    in_json = server.client().graph("packed")
    as_text = in_json.post("infer", {**asked, "packed": True})["packed"]["probs"]
    assert as_text == list(packed.packed.probs)
    in_json.post("infer", {"packed": True}, headers={"Accept": "text/csv"}, status=422)
