"""Revisions, conditional and repeated writes, forks, and many clients at once."""

import random
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import eventually
from pytest import approx
from serving import ENDLESS_INFERENCE, LOOP, RAIN, metric, readings

WET = {"data": {"wet": "yes"}}


def key(text):
    return {"Idempotency-Key": text}


@pytest.mark.parametrize(
    ("tag", "status"),
    [('"1"', 200), ("1", 200), ('W/"1"', 200), ('"7", "1"', 200), ("*", 200), ('"11"', 412)],
)
def test_a_write_honours_if_match(client, tag, status):
    graph = client.create(RAIN)
    graph.post("clamp", WET, headers={"If-Match": tag}, status=status)
    assert graph.get()["revision"] == (2 if status == 200 else 1)


def test_if_match_does_not_create(client):
    client.graph("never-made").put(body=RAIN, headers={"If-Match": "*"}, status=412)
    client.graph("never-made").get(status=404)


def test_sending_the_same_again_takes_no_revision(client):
    graph = client.create(RAIN)
    again = {"variables": RAIN["variables"], "factors": RAIN["factors"][:1]}
    assert graph.post("factors", again)["revision"] == 1
    changed = {"factors": [{**RAIN["factors"][0], "probs": [0.5, 0.5]}]}
    assert graph.post("factors", changed, status=409)["code"] == "exists"
    assert graph.post("factors?replace=true", changed)["revision"] == 2


def test_revisions_never_repeat_under_a_name(start_server, tmp_path):
    server = start_server(data=tmp_path)
    graph = server.client().create(RAIN, "g")
    assert graph.put("?replace=true", LOOP, status=200)["revision"] == 2
    graph.delete()
    server.stop()
    graph = start_server(data=tmp_path).client().create(RAIN, "g")
    assert graph.get()["revision"] == 4
    actions = [change["action"] for change in graph.get("history")["history"]]
    assert actions == ["put_graph", "delete_graph", "put_graph", "put_graph"]


def test_a_failed_replacement_leaves_the_old_graph(client):
    graph = client.create(RAIN)
    before = graph.get("export")
    graph.put("?replace=true", {**LOOP, "data": {"s": [0]}}, status=422)
    assert graph.get("export") == before


def test_a_fork_is_independent_and_outlives_its_source(start_server, tmp_path):
    server = start_server(data=tmp_path)
    source = server.client().create(RAIN, "source")
    source.post("clamp", WET)
    fork = source.create({"model": "source"}, "fork")
    source.post("clamp", {"release": ["wet"]})
    fork.post("clamp", {"data": {"rain": "yes"}})
    assert "data" not in source.get("export")
    expected = fork.get("export")
    assert set(expected["data"]) == {"rain", "wet"}
    source.delete()
    server.kill()
    assert start_server(data=tmp_path).client().graph("fork").get("export") == expected


def test_a_repeat_gets_the_first_reply_across_a_restart(start_server, tmp_path):
    server = start_server(data=tmp_path)
    graph = server.client().create(readings(), "g")
    first = graph.request("POST", "optimise", {}, headers=key("once"))
    graph.post("optimise", {})
    server.kill()
    graph = start_server(data=tmp_path).client().graph("g")
    repeat = graph.request("POST", "optimise", {}, headers=key("once"))
    assert (repeat.content, repeat.headers["ETag"]) == (first.content, first.headers["ETag"])
    assert repeat.headers["Idempotent-Replayed"] == "true"
    assert graph.get("parameters")["parameters"] == {"w": 6}


def test_creation_and_deletion_can_be_repeated(client):
    graph = client.graph("repeated")
    for _ in range(2):
        graph.put(body=RAIN, headers=key("create"), status=201)
    for _ in range(2):
        graph.delete(headers=key("delete"), status=204)


def test_a_key_is_tied_to_its_request_and_its_graph(client):
    graph = client.create(RAIN)
    graph.post("clamp", {"data": {"wet": "maybe"}}, headers=key("k"), status=422)
    graph.post("clamp", WET, headers=key("k"))
    other = graph.post("clamp", {"data": {"wet": "no"}}, headers=key("k"), status=422)
    assert "different request" in other["detail"]
    elsewhere = client.create(RAIN)
    elsewhere.post("clamp", WET, headers=key("k"))
    assert elsewhere.get()["revision"] == 2


def test_simultaneous_repeats_count_once(server, client):
    name = client.create(readings()).name
    callers = [server.client().graph(name) for _ in range(8)]
    for caller in callers:
        caller.send("POST", "optimise", {}, headers=key("race"))
    assert [caller.receive().body["parameters"] for caller in callers] == [{"w": 4}] * 8
    assert client.graph(name).get()["revision"] == 2


def test_conditional_increments_are_never_lost(server, client):
    name = client.create(readings()).name

    def add_five(_):
        graph, added = server.client().graph(name), 0
        while added < 5:
            seen = graph.request("GET", "parameters")
            more = {"w": seen.body["parameters"]["w"] + 1}
            condition = {"If-Match": seen.headers["ETag"]}
            added += graph.request("PUT", "parameters", more, headers=condition).status == 200

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_five, range(6)))
    assert client.graph(name).get("parameters") == {"revision": 31, "parameters": {"w": 30}}


def test_writes_in_flight_when_the_disk_fails_are_each_kept_or_refused(start_server, tmp_path):
    server = start_server("--quiet", data=tmp_path)
    server.client().create({"variables": [{"name": "y", "type": "real", "count": 240}]}, "g")
    callers = [server.client().graph("g") for _ in range(8)]
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    statuses = []
    for batch in range(30):
        for place, caller in enumerate(callers):
            if place == 4:  # the disk fills, or is cleared, with writes on their way to it
                most = limits[0] if batch % 2 else 4096
                resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, limits[1]))
            caller.send("POST", "clamp", {"data": {f"y[{8 * batch + place}]": 1}})
        statuses += [caller.receive().status for caller in callers]
    assert set(statuses) == {200, 507}
    expected = [1 if status == 200 else None for status in statuses]
    assert callers[0].get("export")["data"]["y"] == expected
    server.kill()
    assert start_server(data=tmp_path).client().graph("g").get("export")["data"]["y"] == expected


def test_equal_reads_share_one_inference_and_survive_their_leader(start_server):
    server = start_server()
    client = server.client()
    graph = client.create(LOOP, "g")
    query = "&".join(f"{name}={value}" for name, value in ENDLESS_INFERENCE.items())
    leader, *followers = (server.client().graph("g") for _ in range(4))
    leader.send("GET", f"beliefs?{query}&deadline_ms=2500")
    eventually(lambda: metric(client, "tasks_running") == 1)
    for follower in followers:
        follower.send("GET", f"beliefs?{query}&deadline_ms=2500")
    graph.post("clamp", {"data": {"s[0]": 1}})
    leader.close()
    replies = [follower.receive() for follower in followers]
    assert {reply.content for reply in replies} == {replies[0].content}
    assert replies[0].body["revision"] == 1
    assert metric(client, "shared_reads_total") == 2


class Mix:
    """Every write sets all of y to a new number, which each answer must show for its revision."""

    SIZES = (4, 4, 60_000)  # the last is too large for the loop

    def __init__(self, server):
        self.server = server
        self.written, self.seen = {}, []
        self.lock = threading.Lock()

    def write(self, graph, count, method, path, value, **options):
        body = {"data": {"y": np.full(count, value)}}
        if method == "PUT":
            body["variables"] = [
                {"name": "x", "type": "real"},
                {"name": "y", "type": "real", "count": count},
            ]
            body["factors"] = [
                {"type": "prior", "of": "x", "mean": 0, "cov": 1},
                {"type": "gaussian", "of": "y", "given": "x", "cov": 1},
            ]
        reply = graph.request(method, path, body, **options)
        assert reply.status in (200, 201, 404), reply.body
        if reply.status != 404:
            with self.lock:
                assert self.written.setdefault((graph.name, reply.body["revision"]), value) == value

    def read(self, graph, count, method, path, body=None):
        reply = graph.request(method, path, body)
        assert reply.status in (200, 404), reply.body
        if reply.status == 200:
            value = reply.body["beliefs"]["x"]["mean"] * (count + 1) / count
            self.seen.append((graph.name, reply.body["revision"], value))

    def act(self, seed):
        rng, client = random.Random(seed), self.server.client()
        for _ in range(25):
            index, roll, value = rng.randrange(3), rng.random(), rng.uniform(1, 2)
            graph, count = client.graph(f"mix{index}"), self.SIZES[index]
            if roll < 0.05:
                assert graph.request("DELETE").status in (204, 404)
            elif roll < 0.2:
                self.write(graph, count, "PUT", "?replace=true", value)
            elif roll < 0.35:
                self.write(graph, count, "POST", "clamp", value)
            elif roll < 0.5:
                self.write(graph, count, "POST", "clamp", value, headers=key(str(value)))
            elif roll < 0.7:
                self.read(graph, count, "GET", "beliefs?variables=x")
            elif roll < 0.9:
                self.read(graph, count, "POST", "infer", {"beliefs": ["x"]})
            elif roll < 0.95:
                assert graph.request("GET", "history").status in (200, 404)
            else:
                graph.send("GET", "export")
                client.close()


def test_32_clients_get_answers_that_match_their_revisions(start_server):
    mix = Mix(start_server())
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(mix.act, range(32)))
    assert len(mix.seen) > 100
    for name, revision, value in mix.seen:
        assert value == approx(mix.written[name, revision])
