"""Who may call, and the limits on what they may ask."""

import contextlib
import http.client
import signal
import socket
import ssl
import subprocess
import time

import numpy as np
import pytest
from harness import PATIENCE, Client, Server, eventually
from serving import ASYNC, ENDLESS_TRAINING, RAIN, SLOW_LEARNER, connect, events, metric

ADMIN, READER, LAB = "admin-token-0123456789", "reader-token-0123456789", "lab-token-0123456789"
TOKENS = (
    f"# The team\nadmin write {ADMIN}\r\n\nscreen  read  {READER}\nrig write {LAB} lab- # own\n"
)
WET = {"data": {"wet": "yes"}}


def array(count):
    return {"variables": [{"name": "x", "type": "real", "count": count}]}


@pytest.fixture
def guarded(start_server, tmp_path):
    (tmp_path / "tokens").write_text(TOKENS, encoding="utf-8-sig")  # as Notepad saves it
    return start_server("--tokens", str(tmp_path / "tokens"))


def test_a_token_is_needed_for_all_but_health_and_the_description(guarded):
    for token in (None, ADMIN[:-1], ADMIN + "0"):
        client = guarded.client(token)
        for path in ("graphs", "graphs/g", "factor-types", "/metrics"):
            reply = client.request("GET", path)
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        for path in ("health", "ready", "openapi.yaml"):
            client.get(path, status=200)


def test_a_read_token_may_infer_but_not_write(guarded):
    owned = guarded.client(ADMIN).create(SLOW_LEARNER, "g")
    job = owned.post("train", ENDLESS_TRAINING, headers=ASYNC)
    graph = guarded.client(READER).graph("g")
    graph.post("infer", {"data": {"y[0]": 1}, "beliefs": []})
    assert graph.get(f"jobs/{job['id']}")["actor"] == "admin"
    for method, path in [
        *[("POST", path) for path in ("clamp", "factors", "step", "optimise", "train")],
        *[("PUT", path) for path in ("?replace=true", "parameters", "messages")],
        *[("DELETE", path) for path in ("", "factors/noise", f"jobs/{job['id']}")],
        ("POST", f"jobs/{job['id']}/stop"),
    ]:
        assert graph.call(method, path, {}, 403)["code"] == "forbidden"


def test_a_prefix_hides_other_graphs_even_from_forks(guarded):
    guarded.client(ADMIN).create(RAIN, "secret")
    lab = guarded.client(LAB)
    lab.create(RAIN, "lab-1")
    assert [graph["name"] for graph in lab.get("graphs")["graphs"]] == ["lab-1"]
    for path in ("", "export", "history", "events", "jobs"):
        lab.graph("secret").get(path, status=403)
    lab.graph("absent").get(status=403)
    lab.graph("lab-2").put(body={"model": "secret"}, status=403)


def test_holders_share_neither_what_ifs_nor_idempotency_keys(guarded):
    admin = guarded.client(ADMIN).create(RAIN, "lab-g")
    rig = guarded.client(LAB).graph("lab-g")
    job = admin.post("infer", WET, headers=ASYNC)
    rig.get(f"jobs/{job['id']}/result", status=404)
    admin.post("clamp", WET, headers={"Idempotency-Key": "1"})
    rig.post("clamp", {"data": {"rain": "yes"}}, headers={"Idempotency-Key": "1"})
    changes = [(c["actor"], c["detail"]) for c in admin.get("history?limit=2")["history"]]
    assert changes == [("rig", "data rain"), ("admin", "data wet")]


def test_a_token_is_revoked_by_a_signal_and_never_logged(guarded, tmp_path):
    guarded.client(ADMIN).create(RAIN, "g")
    stream = events(guarded.client(READER).graph("g"))
    next(stream)
    (tmp_path / "tokens").write_text(f"write {ADMIN} admin\n")
    guarded.process.send_signal(signal.SIGHUP)
    eventually(lambda: "tokens_kept" in guarded.log())
    guarded.client(READER).get("graphs")

    (tmp_path / "tokens").write_text(f"admin write {ADMIN}\n")
    guarded.process.send_signal(signal.SIGHUP)
    assert list(stream) == []
    guarded.client(READER).get("graphs", status=401)
    guarded.stop()
    assert '"actor":"screen"' in guarded.log()
    assert "-token-" not in guarded.log()


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("# nobody\n", "holds no tokens"),
        (f"\nadmin owner {ADMIN}\n", "line 2: expected"),
        (f"admin write {ADMIN} a b\n", "line 1: expected"),
        ("admin write short\n", "16 characters"),
        (f"admin write {ADMIN}\nviewer read {ADMIN}\n", "earlier line"),
    ],
)
def test_a_faulty_token_file_is_refused(tmp_path, text, fault):
    (tmp_path / "tokens").write_text(text)
    with pytest.raises(RuntimeError, match=fault):
        Server("--tokens", str(tmp_path / "tokens"))


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0"])
def test_listening_beyond_loopback_needs_tokens(address):
    with pytest.raises(RuntimeError, match="needs --tokens"):
        Server("--listen", address)


def test_tls_carries_large_bodies_both_ways(start_server, tmp_path):
    cert, key = str(tmp_path / "cert"), str(tmp_path / "key")
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test"
    name = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *name, "-out", cert, "-keyout", key], check=True)
    with pytest.raises(RuntimeError, match="not a PEM certificate and its key"):
        Server("--tls-cert", key, "--tls-key", cert)

    server = start_server("--tls-cert", cert, "--tls-key", key)
    assert server.url.startswith("https://")
    trust = ssl.create_default_context(cafile=cert)
    link = http.client.HTTPSConnection("127.0.0.1", server.port, context=trust)
    with contextlib.closing(Client(link)) as client:
        values = np.arange(200_000.0)
        graph = client.create({**array(len(values)), "data": {"x": values}})
        assert np.array_equal(graph.get("export", binary=True)["data"]["x"], values)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8470"}, 200),
        ({"Host": "[::1]:8470"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "none"}, 200),
    ],
)
def test_a_web_page_cannot_drive_a_local_server(client, headers, status):
    graph = client.create(RAIN)
    reply = graph.request("POST", "clamp", WET, headers=headers)
    assert reply.status == status
    assert "Access-Control-Allow-Origin" not in reply.headers
    assert graph.get()["revision"] == (2 if status == 200 else 1)


def test_listed_origins_and_hosts_are_let_in(start_server):
    origins = "https://a.example, https://b.example"
    client = start_server("--allow-origin", origins, "--allow-host", "proxy.example").client()
    client.get("graphs", headers={"Host": "Proxy.example:443"})
    page = {"Origin": "https://b.example"}
    preflight = client.request("OPTIONS", "graphs/g/infer", headers=page)
    assert (preflight.status, preflight.headers["Access-Control-Allow-Methods"]) == (204, "POST")
    assert "Authorization" in preflight.headers["Access-Control-Allow-Headers"]
    refusal = client.request("GET", "graphs/g", headers=page)
    assert refusal.headers["Access-Control-Allow-Origin"] == page["Origin"]
    client.get("graphs", headers={"Origin": "https://b.example.net"}, status=403)


def test_a_body_past_the_limit_is_refused_however_it_is_sent(start_server):
    server = start_server("--max-body", "1K")
    graph = server.client().create(RAIN, "g")
    graph.post("infer", b"{}".ljust(1024), status=200)
    for size in (1025, 8_000_000):
        assert graph.post("infer", b"{}".ljust(size), status=413)["code"] == "too_large"
    graph.connection.request("POST", f"{graph.base}/infer", iter([b" " * 600] * 3))
    assert graph.receive().status == 413
    for head in (b"Content-Length: 2000\r\nExpect: 100-continue", b"Content-Length: 9000000000"):
        with connect(server, b"PUT /v1/graphs/h HTTP/1.1\r\n%s\r\n\r\n" % head) as link:
            assert link.recv(12) == b"HTTP/1.1 413"


def test_deep_nesting_is_refused(client):
    problem = client.create(RAIN).post("infer", b"[" * 100_000, status=400)
    assert problem["code"] == "malformed"


def test_the_number_of_graphs_is_limited(start_server):
    client = start_server("--max-graphs", "1").client()
    first = client.create(RAIN)
    assert client.graph("second").put(body=RAIN, status=422)["code"] == "too_expensive"
    first.put("?replace=true", RAIN)
    first.delete()
    client.create(RAIN, "second")


def test_memory_is_limited_and_deleting_gives_it_back(start_server):
    client = start_server("--max-memory", "16M", "--in-memory").client()
    vast = client.graph("vast").request(
        "PUT", body={**array(10**7), "data": {"x": np.ones(10**7 // 4)}}
    )
    assert vast.body["code"] == "too_expensive"
    filling = {**array(300_000), "data": {"x": np.ones(300_000)}}
    statuses = [client.graph(f"g{i}").request("PUT", body=filling).status for i in range(8)]
    assert (statuses[0], statuses[-1]) == (201, 503)
    for graph in client.get("graphs")["graphs"]:
        client.graph(graph["name"]).delete()
    eventually(lambda: metric(client, "memory_used_bytes") == 0)
    client.create(filling)


def test_a_connection_past_the_limit_is_told_so(start_server):
    server = start_server("--max-connections", "2")
    first, second = server.client(), server.client()
    first.get("health")
    second.get("health")
    assert server.client().get("graphs", status=503)["code"] == "overloaded"
    first.close()
    eventually(lambda: server.client().request("GET", "graphs").status == 200)


def test_a_client_that_stops_reading_is_dropped(start_server):
    server = start_server("--timeout", "1", "--in-memory")
    client = server.client()
    client.create({**array(2_000_000), "data": {"x": np.ones(2_000_000)}}, "g")
    asked = b"GET /v1/graphs/g/export HTTP/1.1\r\nAccept: application/octet-stream\r\n\r\n"
    with connect(server, asked) as link:
        assert link.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: metric(client, "connections") == 1)


def test_idle_and_trickling_clients_are_dropped(start_server):
    server = start_server("--timeout", "1")
    resting = server.client()
    resting.get("health")
    head = b"PUT /v1/graphs/g HTTP/1.1\r\nContent-Length: 9000\r\n"
    with connect(server) as idle:
        trickling = [connect(server, head + b"X-Slow: "), connect(server, head + b"\r\n")]
        for _ in range(200):
            for link in list(trickling):
                try:
                    link.send(b"x")
                except ConnectionError:
                    trickling.remove(link)
                    link.close()
            time.sleep(0.05 * bool(trickling))
        assert (trickling, idle.recv(1)) == ([], b"")
    resting.get("health")


def converse(server, request):
    """All that the server says to a client that sends this and no more, until it closes."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE) as link:
        link.sendall(request, socket.MSG_MORE)  # so that the end arrives with it
        link.shutdown(socket.SHUT_WR)
        return link.makefile("rb").read()


@pytest.mark.parametrize(
    "framing",
    [
        b"Transfer-Encoding: gzip, chunked",
        b"Transfer-Encoding: chunked\r\nContent-Length: 12",
        b"Content-Length: 2\r\nContent-Length: 12",
    ],
)
def test_a_body_with_no_sure_end_is_refused(server, framing):
    request = b"PUT /v1/graphs/framed HTTP/1.1\r\n%s\r\n\r\n2\r\n{}\r\n0\r\n\r\n" % framing
    reply = converse(server, request)
    assert reply.startswith(b"HTTP/1.1 400")
    assert reply.count(b"HTTP/1.1") == 1
    assert b"one Content-Length" in reply


def test_requests_sent_at_once_get_their_replies_and_nothing_more(server):
    graph = server.client().create(RAIN)
    head = f"HEAD {graph.base}/events HTTP/1.1\r\nHost: localhost \r\n\r\n".encode()
    *replies, rest = converse(server, head * 3).split(b"\r\n\r\n")
    assert [reply[:12] for reply in replies] == [b"HTTP/1.1 200"] * 3
    assert rest == b""
