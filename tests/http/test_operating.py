"""The command line, the environment, the log, the metrics and backups."""

import json
import os
import re
import shlex
import subprocess
from datetime import datetime, timedelta, timezone

import pytest
from harness import BINARY, ROOT, Server
from serving import RAIN, connect, metric


def run(*arguments, **env):
    command = [BINARY, *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | env, check=False
    )


def test_help_and_version(client):
    assert "--listen HOST:PORT" in run("--help").stdout
    assert run("--version").stdout == f"factord {client.get('health')['version']}\n"


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ("--port 1", "--port is not an option"),
        ("serve", "serve is not an option"),
        ("--listen", "--listen needs a value"),
        ("--in-memory --listen 8470", "takes HOST:PORT"),
        ("--in-memory --listen localhost:65536", "takes HOST:PORT"),
        ("--in-memory --isa mmx", "--isa takes"),
        ("--in-memory --tokens /no/such/file", "/no/such/file: No such file"),
        ("--in-memory --data here", "cannot go with"),
        ("--max-body 1X", "a size such as"),
        ("--max-memory 99999999999T", "a size such as"),
        ("--threads -1", "a whole number"),
        ("--tls-key key", "go together"),
    ],
)
def test_a_bad_option_is_named(arguments, fault):
    result = run(*arguments.split())
    assert result.returncode in (1, 2)
    assert fault in result.stderr


def test_a_port_in_use_is_named(server):
    with pytest.raises(RuntimeError, match="Address already in use"):
        Server("--listen", f"127.0.0.1:{server.port}")


def test_the_environment_gives_options_and_the_command_line_wins(start_server):
    env = {"FACTORD_MAX_MEMORY": "64M", "FACTORD_THREADS": "3"}
    client = start_server("--threads", "5", env=env).client()
    assert (metric(client, "memory_limit_bytes"), metric(client, "threads")) == (64 << 20, 5)
    assert "FACTORD_QUIET takes true or false" in run(FACTORD_QUIET="maybe").stderr


def test_graphs_are_kept_in_the_state_folder_by_default(start_server, tmp_path):
    source = start_server(data=tmp_path / "factord")
    expected = source.client().create(RAIN, "g").get("export")
    backup = run("--backup", str(tmp_path / "copy"), XDG_STATE_HOME=str(tmp_path))
    assert (backup.returncode, backup.stderr) == (0, "")
    assert start_server(data=tmp_path / "copy").client().graph("g").get("export") == expected


def test_each_request_is_one_line_of_json(start_server):
    server = start_server()
    graph = server.client().create(RAIN, "g")
    refusal = graph.request("GET", "beliefs?variables=snow", headers={"X-Request-Id": "trace-7"})
    assert refusal.headers["X-Request-Id"] == "trace-7"
    with connect(server, b'GET /"\\\xff\x01 HTTP/1.1\r\nX-Request-Id: a"b\r\n\r\n') as link:
        link.recv(1)
    server.stop()
    lines = [json.loads(line) for line in server.log().splitlines()]
    assert [line["event"] for line in lines] == ["started", *["request"] * 3, "stopping"]
    _, created, refused, odd, _ = lines
    assert {
        "method": "PUT",
        "path": graph.base,
        "status": 201,
        "revision": 1,
    }.items() < created.items()
    assert (refused["id"], refused["code"]) == ("trace-7", "invalid")
    logged = datetime.strptime(created["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert abs(datetime.now(timezone.utc) - logged) < timedelta(minutes=10)
    assert odd["path"] == '/"\\\ufffd\x01'
    assert re.fullmatch("[0-9a-f]{16}", odd["id"])


def test_metrics_count_requests_in_the_exposition_format(start_server):
    client = start_server("--quiet").client()
    graph = client.create(RAIN)
    for body in ({}, {}, {"typo": 1}):
        graph.request("POST", "infer", body)
    assert metric(client, 'requests_total{operation="infer",status="200"}') == 2
    assert metric(client, 'requests_total{operation="infer",status="422"}') == 1
    assert metric(client, 'request_seconds_bucket{operation="infer",le="+Inf"}') == 3
    assert (metric(client, "graphs"), metric(client, "connections")) == (1, 1)
    sample = r'factord_\w+(\{\w+="[^"]+"(,\w+="[^"]+")*\})? [0-9.]+'
    for line in client.get("/metrics").decode().splitlines():
        assert re.fullmatch(rf"# (HELP|TYPE) factord_\w+ .+|{sample}", line)


@pytest.mark.parametrize("manual", ["deploy/factord.1", "docs/operating.md"])
def test_the_manuals_have_every_option(manual):
    options = set(re.findall(r"^  (--[a-z-]+)", run("--help").stdout, re.MULTILINE))
    documented = re.findall(r"--[a-z-]+", (ROOT / manual).read_text().replace("\\-", "-"))
    assert len(options) > 10
    assert options - set(documented) <= {"--help", "--version"}


def test_a_server_may_be_started_with_standard_streams_closed(tmp_path):
    wrapper = tmp_path / "closed"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.quote(BINARY)} "$@" <&- 2>&-\n')
    wrapper.chmod(0o700)
    with Server(binary=str(wrapper)) as server:
        assert server.client().create(RAIN).get()["revision"] == 1
