"""Real servers behind a real nginx, with the configuration that deploy/ ships."""

import contextlib
import http.client
import itertools
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import PATIENCE, ROOT, Client, Server, eventually
from pytest import approx
from serving import ASYNC, RAIN, await_job, events, readings

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
TOKEN, LAB_TOKEN = "cluster-token-0123456789", "lab-token-0123456789"
MAIN_SETTINGS = """
daemon off; pid nginx.pid; error_log nginx.log notice; %s events {}
http {
  access_log off; client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  include site.conf;
}
"""

pytestmark = pytest.mark.skipif(not NGINX, reason="needs nginx")


class Cluster(contextlib.ExitStack):
    """Three shards and their proxy."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.shards, self.nginx = folder, {}, None
        with contextlib.ExitStack() as probes:
            bound = [probes.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]
            self.port, *self.ports = (probe.getsockname()[1] for probe in bound)
        self.urls = [f"http://127.0.0.1:{port}" for port in self.ports]
        (folder / "tokens").write_text(f"admin write {TOKEN}\nrig write {LAB_TOKEN} lab-\n")
        shutil.copytree(
            ROOT / "deploy" / "nginx", folder / "factord", copy_function=shutil.copyfile
        )
        (folder / "nginx.conf").write_text(MAIN_SETTINGS % ("user root;" * (os.getuid() == 0)))

    def start(self, used=3):
        """The proxy is given the first so many shards."""
        for index in range(3):
            self.start_shard(index)
        self.configure(used, used)
        command = [NGINX, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]
        self.nginx = self.enter_context(subprocess.Popen(command))
        self.callback(self.nginx.terminate)
        eventually((self.folder / "nginx.pid").exists)
        return self.client()

    def start_shard(self, index):
        server = Server(
            *("--listen", f"127.0.0.1:{self.ports[index]}", "--threads", "1"),
            *("--shards", ",".join(self.urls), "--shard-url", self.urls[index]),
            *("--tokens", str(self.folder / "tokens")),
            data=self.folder / f"data{index}",
        )
        self.shards[index] = self.enter_context(server)

    def configure(self, placed, wanted):
        """Cuts each of the shipped lists down to its first so many shards."""
        kept = iter([index < count for count in (placed, wanted) for index in range(3)])
        site = (ROOT / "deploy" / "nginx" / "site.conf").read_text()
        site = re.sub(r"server 127.*", lambda line: line[0] * next(kept), site)
        ports = [self.port, *self.ports]
        site = re.sub(r":847(\d)", lambda found: f":{ports[int(found[1])]}", site)
        (self.folder / "site.conf").write_text(site)

    def reconfigure(self, placed, wanted):
        """Returns once the worker with the old lists has gone, and its connections with it."""

        def exits():
            return (self.folder / "nginx.log").read_text().count("exited with code")

        before = exits()
        self.configure(placed, wanted)
        self.nginx.send_signal(signal.SIGHUP)
        eventually(lambda: exits() > before)

    def client(self, token=TOKEN):
        link = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        self.callback(link.close)
        return Client(link, {"Authorization": f"Bearer {token}"})

    def name_on(self, index, prefix="g"):
        """A name that the proxy wants on that shard."""
        with contextlib.closing(self.client()) as client:
            names = (f"{prefix}{number}" for number in itertools.count())
            return next(
                n for n in names if client.graph(n).get("shard")["shard"] == self.urls[index]
            )

    def rebalance(self):
        env = {**os.environ, "PYTHONPATH": str(ROOT / "api" / "python"), "FACTORD_TOKEN": TOKEN}
        command = [sys.executable, "-m", "factord.rebalance", f"http://127.0.0.1:{self.port}"]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as made:
        yield made


def test_calls_jobs_events_and_listing_work_through_the_proxy(cluster):
    client = cluster.start()
    names = [cluster.name_on(index) for index in range(3)]
    for name in names:
        graph = client.create(RAIN, name)
        graph.put(body=RAIN, status=409)
        stream = events(cluster.client().graph(name))
        job = graph.post("clamp", {"data": {"wet": "yes"}}, headers=ASYNC)
        assert await_job(graph, job)["state"] == "done"
        assert [next(stream)["revision"], next(stream)["revision"]] == [1, 2]
    listed = client.get("graphs")
    assert [(g["name"], g["shard"]) for g in listed["graphs"]] == sorted(
        zip(names, cluster.urls, strict=True)
    )
    assert cluster.client(LAB_TOKEN).get("graphs") == {"graphs": [], "unreachable": []}
    assert client.graph("absent").get(status=404)["code"] == "not_found"

    values = np.arange(300_000.0)
    large = client.create({**readings(len(values)), "data": {"y": values}})
    assert np.array_equal(large.get("export", binary=True)["data"]["y"], values)
    large.post("factors", {"factors": {"type": "prior", "name": "a/b c", "of": "w", "cov": 1}})
    large.delete("factors/a%2Fb%20c")


def test_operands_may_be_on_other_shards(cluster):
    client = cluster.start()
    prior, sensor, whole = (cluster.name_on(index) for index in range(3))
    rain, wet = RAIN["variables"]
    weather, table = RAIN["factors"]
    client.create({"variables": [rain], "factors": [weather], "outputs": ["rain"]}, prior)
    ends = {"inputs": ["rain"], "outputs": ["wet"]}
    client.create({"variables": [rain, wet], "factors": [table], **ends}, sensor)
    composed = client.create({"model": {"compose": [prior, sensor]}}, whole)
    assert composed.get("beliefs")["beliefs"]["wet"]["probs"] == approx([0.18, 0.82])

    rule = client.create({"inputs": [], "outputs": []}, cluster.name_on(0, "rule"))
    composed.put("optimizer", {"graph": rule.name})
    assert composed.get()["optimizer"]["graph"] == rule.name

    fork = client.create({"model": whole}, cluster.name_on(0, "fork"))
    cluster.shards[0].kill()
    cluster.start_shard(0)
    assert fork.get("export") == composed.get("export")
    client.graph("other").put(body={"model": "absent"}, status=404)
    cluster.client(LAB_TOKEN).graph("lab-1").put(body={"model": whole}, status=403)


def test_a_dead_shard_takes_only_its_own_graphs_and_brings_them_back(cluster):
    client = cluster.start()
    lost, kept = (client.create(RAIN, cluster.name_on(index)) for index in range(2))
    spare = client.graph(cluster.name_on(2))
    lost.post("clamp", {"data": {"wet": "yes"}})
    expected = lost.get("export")
    cluster.shards[0].kill()
    for _ in range(4):
        assert lost.get(status=503)["code"] == "overloaded"
        lost.put("?replace=true", {}, status=503)
        kept.post("infer", {})
        listed = client.get("graphs")
        assert [graph["name"] for graph in listed["graphs"]] == [kept.name]
        assert listed["unreachable"] == cluster.urls[:1]
    spare.put(body={"model": lost.name}, status=503)
    spare.put(body={"model": kept.name}, status=201)
    assert "do not answer" in cluster.rebalance().stderr
    cluster.start_shard(0)
    assert lost.get("export") == expected


def test_a_graph_moves_only_to_a_listed_shard_that_takes_it(cluster):
    graph = cluster.start().create(RAIN, cluster.name_on(0))
    assert graph.post("move", {"to": "http://elsewhere.invalid"}, status=422)["pointer"] == "/to"
    cluster.shards[1].kill()
    graph.post("move", {"to": cluster.urls[1]}, status=503)
    assert graph.get()["revision"] == 1


def test_history_keys_and_messages_move_with_a_graph(cluster):
    cluster.start()
    here, there = (cluster.shards[index].client(LAB_TOKEN) for index in range(2))
    graph, neighbour = here.create(RAIN, "lab-1"), here.create(RAIN, "lab-1b")
    moved = there.graph(graph.name)
    key, body = {"Idempotency-Key": "once"}, {"data": {"wet": "yes"}, "beliefs": ["rain"]}
    first = graph.post("clamp", body, headers=key)
    neighbour.post("clamp", body, headers=key)
    graph.post("clamp", {"release": ["wet"]})
    graph.post("step", {"damping": 0.5})
    history, messages = graph.get("history"), graph.get("messages")

    graph.post("move", {"to": cluster.urls[1]})
    assert moved.post("clamp", body, headers=key) == first
    assert (moved.get("history"), moved.get("messages")) == (history, messages)
    there.graph(neighbour.name).post("clamp", body, headers=key, status=404)
    moved.put("?replace=true&from=http://elsewhere.invalid", RAIN, status=422)


def test_adding_a_shard_loses_no_write(cluster):
    client = cluster.start(used=2)
    cluster.reconfigure(placed=2, wanted=3)
    movers = [cluster.name_on(2, prefix) for prefix in "abc"]
    names = [*movers, cluster.name_on(0), cluster.name_on(1)]
    cluster.reconfigure(placed=2, wanted=2)
    client.close()
    for name in names:
        client.create(readings(), name)
    cluster.reconfigure(placed=2, wanted=3)
    stream = events(cluster.client().graph(movers[0]))
    moved = threading.Event()

    def count_up(name):
        """Each write is conditional, so the revision must carry over as well as the value."""
        graph, count = cluster.client().graph(name), 0
        while not moved.is_set() or count < 3:
            count += 1
            graph.put("parameters", {"w": count}, headers={"If-Match": f'"{count}"'})
        return count

    with ThreadPoolExecutor(len(names)) as pool:
        counts = pool.map(count_up, names)
        try:
            outcome = cluster.rebalance()
        finally:
            moved.set()
    assert (outcome.returncode, outcome.stdout.count("->")) == (0, len(movers)), outcome.stderr
    assert "deleted" not in {event.get("event") for event in stream}

    cluster.reconfigure(placed=3, wanted=3)
    client.close()
    for name, count in zip(names, counts, strict=True):
        expected = {"revision": count + 1, "parameters": {"w": count}}
        assert client.graph(name).get("parameters") == expected
    assert len(client.get("graphs")["graphs"]) == len(names)


def test_a_deleted_name_repeats_no_revision_on_its_new_shard(cluster):
    client = cluster.start()
    early, late = (client.graph(cluster.name_on(2, prefix)) for prefix in "ab")
    for graph in early, late:
        graph.put(body=RAIN)
        graph.post("clamp", {"data": {"wet": "yes"}})
        graph.delete()
    cluster.reconfigure(placed=3, wanted=2)
    client.close()
    assert early.put(body=RAIN)["revision"] == 4
    assert cluster.rebalance().stdout.count("->") == 1

    cluster.reconfigure(placed=2, wanted=2)
    client.close()
    late.get(status=404)
    assert late.put(body=RAIN)["revision"] == 4
