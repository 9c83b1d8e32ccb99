"""What the server promises about its data folder."""

import http.client
import random
import resource
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from harness import BINARY, Server, eventually

WRITERS = 4
BLOCK = 1000  # numbers in each write, so that snapshots are frequent
GRAPH, COPY = "/v1/graphs/g", "/v1/graphs/copy"
LEDGER = {
    "variables": [
        {"name": "stamp", "type": "real", "count": WRITERS},
        {"name": "block", "type": "real", "count": WRITERS, "shape": [BLOCK]},
    ],
    "data": {"stamp": np.zeros(WRITERS), "block": np.full((WRITERS, BLOCK), 0.5)},
}
LEARNER = {
    "variables": [{"name": "y", "type": "real", "count": 3}, {"name": "m", "type": "real"}],
    "factors": [
        {"type": "gaussian", "of": "y", "mean": "m", "cov": {"each": [1, 2, 1]}},
        {"type": "optimiser", "of": "m", "init": 0.1, "rule": "momentum", "rate": 0.01},
    ],
    "data": {"y": [0.1, 1 / 3, 7]},
}


def stamps(client, graph=GRAPH):
    """How many writes each writer has made, checking that each is there whole."""
    data = client.get(f"{graph}/export", binary=True)["data"]
    assert (data["block"] == data["stamp"][:, None] + 0.5).all()
    return [int(stamp) for stamp in data["stamp"]]


class Writer:
    """Sends numbered writes, and remembers which were acknowledged."""

    def __init__(self, row):
        self.row, self.acknowledged, self.reply = row, 0, None

    def send(self, client, number):
        data = {f"stamp[{self.row}]": number, f"block[{self.row}]": np.full(BLOCK, number + 0.5)}
        key = {"Idempotency-Key": f"{self.row}-{number}"}
        return client.post(f"{GRAPH}/clamp", {"data": data}, headers=key)

    def advance(self, client):
        self.reply = self.send(client, self.acknowledged + 1)
        self.acknowledged += 1


class Copier:
    """Forks the graph and deletes the fork, by turns, so odd revisions are those that exist."""

    def __init__(self):
        self.revision = 0

    def advance(self, client):
        if self.revision % 2:
            client.delete(COPY)
        else:
            assert client.put(COPY, {"model": "g"})["revision"] == self.revision + 1
        self.revision += 1

    def recover(self, client):
        if (client.request("GET", COPY).status == 200) != self.revision % 2:
            self.revision += 1  # stored, but never acknowledged
        if self.revision % 2:
            assert client.get(COPY)["revision"] == self.revision
            stamps(client, COPY)


def until_the_server_dies(actor, client):
    with suppress(OSError, http.client.HTTPException):
        while True:
            actor.advance(client)


def test_kills_lose_no_acknowledged_write_and_show_no_half_write(tmp_path):
    moments = random.Random(1)
    writers, copier = [Writer(row) for row in range(WRITERS)], Copier()
    with Server(data=tmp_path) as server:
        server.client().put(GRAPH, LEDGER)
    with ThreadPoolExecutor(WRITERS + 1) as threads:
        for _ in range(200):
            with Server("--quiet", data=tmp_path) as server:
                client = server.client()
                found = stamps(client)
                assert client.get(GRAPH)["revision"] == 1 + sum(found)
                for writer, stamp in zip(writers, found, strict=True):
                    assert stamp - writer.acknowledged in (0, 1)
                    if writer.acknowledged:
                        assert writer.send(client, writer.acknowledged) == writer.reply
                copier.recover(client)

                running = [
                    threads.submit(until_the_server_dies, actor, server.client())
                    for actor in [*writers, copier]
                ]
                time.sleep(moments.uniform(0, 0.03))
                server.kill()
                for actor in running:
                    actor.result()
    assert min(writer.acknowledged for writer in writers) > 20


def test_training_resumes_exactly_after_a_kill(start_server, tmp_path):
    first = start_server(data=tmp_path)
    first.client().put(GRAPH, LEARNER)
    first.client().post(f"{GRAPH}/optimise", {"steps": 3})
    first.kill()
    client = start_server(data=tmp_path).client()
    resumed = client.post(f"{GRAPH}/optimise", {"steps": 2})
    unbroken = client.create(LEARNER).post("optimise", {"steps": 5})
    assert resumed["parameters"] == unbroken["parameters"]


def test_long_lists_of_declarations_survive_a_kill(start_server, tmp_path):
    variables = [{"name": f"x{i}", "type": "real"} for i in range(300)]
    priors = [{"type": "prior", "of": f"x{i}", "mean": i / 7, "cov": 1} for i in range(300)]
    priors[200]["name"] = "named"
    first = start_server(data=tmp_path)
    first.client().put(GRAPH, {"variables": variables})
    names = first.client().post(f"{GRAPH}/factors", {"factors": priors})["factors"]
    first.kill()
    client = start_server(data=tmp_path).client()
    export = client.get(f"{GRAPH}/export")
    assert export["variables"] == variables
    assert export["factors"] == [{**f, "name": n} for f, n in zip(priors, names, strict=True)]
    assert "variables x0, x1, x2 and 297 more" in str(client.get(f"{GRAPH}/history"))


def test_a_full_disk_refuses_writes_and_loses_nothing(start_server, tmp_path):
    server = start_server("--quiet", data=tmp_path)
    client, writer = server.client(), Writer(0)
    client.put(GRAPH, LEDGER)
    writer.advance(client)

    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
    assert client.post(f"{GRAPH}/clamp", {"data": {"stamp[0]": 9}}, status=507)["code"] == "storage"
    client.put(COPY, {"model": "g"}, status=507)
    client.delete(GRAPH, status=507)
    assert stamps(client) == [1, 0, 0, 0]

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    writer.advance(client)
    server.kill()
    client = start_server(data=tmp_path).client()
    assert stamps(client) == [2, 0, 0, 0]
    client.get(COPY, status=404)


def test_disk_use_follows_the_graph_and_not_its_history(tmp_path):
    with Server("--quiet", data=tmp_path) as server:
        client = server.client()
        client.put(GRAPH, LEDGER)
        for number in range(1000):  # 32 MB in all
            client.post(
                f"{GRAPH}/clamp", {"data": {"block": np.full((WRITERS, BLOCK), number + 0.5)}}
            )
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 6e6


def test_a_backup_taken_under_writes_is_of_one_moment(start_server, tmp_path):
    client, writer = start_server(data=tmp_path / "live").client(), Writer(0)
    client.put(GRAPH, LEDGER)
    writer.advance(client)
    command = [BINARY, "--data", tmp_path / "live", "--backup", tmp_path / "copy"]
    with subprocess.Popen(command) as backup:
        eventually(lambda: writer.advance(client) or backup.poll() is not None)
    assert backup.returncode == 0

    restored = start_server(data=tmp_path / "copy").client()
    stamp = stamps(restored)[0]
    assert 1 <= stamp <= writer.acknowledged
    assert restored.get(GRAPH)["revision"] == 1 + stamp


def test_a_second_server_on_a_folder_is_refused(start_server, tmp_path):
    first = start_server(data=tmp_path)
    with pytest.raises(RuntimeError, match=f"{tmp_path}.* in use"):
        Server(data=tmp_path)
    first.client().put(GRAPH, LEDGER)


def overwrite(offset, content):
    return lambda file: file[:offset] + content + file[offset + len(content) :]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda file: b"", "damaged"),
        (lambda file: file[: len(file) // 2], "damaged"),
        (overwrite(0, b"not a database"), "damaged"),
        (overwrite(2 * 4096, bytes(4096)), "damaged"),
        (lambda file: overwrite(len(file) - 4000, b"\x01")(file), "checksum"),
        (overwrite(60, (2).to_bytes(4, "big")), "newer"),  # SQLite's user_version
    ],
)
def test_a_spoilt_store_is_refused_and_left_alone(tmp_path, spoil, words):
    with Server(data=tmp_path) as server:
        server.client().put(GRAPH, LEDGER)
    database = tmp_path / "factord.db"
    spoilt = spoil(database.read_bytes())
    database.write_bytes(spoilt)
    with pytest.raises(RuntimeError, match=f"{tmp_path}.*{words}"):
        Server(data=tmp_path)
    assert database.read_bytes() == spoilt


@pytest.mark.parametrize("spoil", [lambda log: b"", overwrite(5000, b"spoilt")])
def test_a_spoilt_log_is_not_taken_for_a_shorter_one(start_server, tmp_path, spoil):
    server = start_server(data=tmp_path)
    server.client().put(GRAPH, LEARNER)
    server.client().get(f"{GRAPH}/history")  # once this is answered, the journal has made its note
    server.kill()
    log = tmp_path / "factord.db-wal"
    log.write_bytes(spoil(log.read_bytes()))
    with pytest.raises(RuntimeError, match="latest changes are missing"):
        Server(data=tmp_path)
    (tmp_path / "factord.tally").unlink()
    start_server(data=tmp_path).client().get(GRAPH, status=404)


def test_a_write_waits_for_another_program_s_lock(start_server, tmp_path):
    client = start_server(data=tmp_path).client()
    with closing(sqlite3.connect(tmp_path / "factord.db")) as other, ThreadPoolExecutor() as pool:
        other.execute("BEGIN IMMEDIATE")
        written = pool.submit(client.put, GRAPH, LEARNER)
        time.sleep(0.05)
        other.rollback()
        assert written.result()["revision"] == 1


@pytest.mark.parametrize("length", [3, 3000])
def test_the_message_store_survives_a_kill(start_server, tmp_path, length):
    link = {"type": "gaussian", "name": "link", "of": "x[1:]", "given": "x[:-1]", "cov": 1}
    model = {
        "variables": [{"name": "x", "type": "real", "count": length}],
        "factors": [{"type": "prior", "of": "x", "mean": 1, "cov": 2}, link],
    }
    held = {"factor": "link", "channel": "of", "to": "factor", "mean": 5, "cov": 1}
    step = {"schedule": "flooding", "damping": 0.5, "beliefs": ["x[1]"]}

    def begin(client, name):
        graph = client.create(model, name)
        graph.post("step", step)
        graph.put("messages", {"messages": [held]})
        return graph

    server = start_server(data=tmp_path)
    begin(server.client(), "kept")
    begin(server.client(), "replaced").put("?replace=true", model)
    server.kill()
    client = start_server(data=tmp_path).client()
    for name, unbroken in ("kept", begin(client, "begun")), ("replaced", client.create(model)):
        resumed = client.graph(name).post("step", step)
        assert resumed["beliefs"] == unbroken.post("step", step)["beliefs"]


def test_a_store_in_format_1_opens(start_server, tmp_path):
    with closing(sqlite3.connect(tmp_path / "factord.db")) as database:
        database.executescript(Path(__file__).with_name("store_format_1.sql").read_text())
        database.execute("UPDATE replies SET time = ?", [int(time.time() * 1000)])  # or it expires
        database.commit()
    client = start_server(data=tmp_path).client()

    original, fork = client.get(f"{GRAPH}/export"), client.get(f"{COPY}/export")
    assert original["data"] == LEARNER["data"]
    assert fork["data"] == {"y": [0.1, -2, 7]}
    resumed = client.post(f"{GRAPH}/optimise", {"steps": 2})
    unbroken = client.create(LEARNER).post("optimise", {"steps": 5})
    assert resumed["parameters"]["m"] == pytest.approx(unbroken["parameters"]["m"], rel=1e-12)
    assert resumed["revision"] == 3
    assert client.put("/v1/graphs/deleted", LEARNER)["revision"] == 3

    key = {"Idempotency-Key": "kept"}
    client.post(f"{COPY}/clamp", {"data": {"y[1]": 5}})
    assert client.post(f"{COPY}/clamp", {"data": {"y[1]": -2}}, headers=key)["revision"] == 2
