"""api/openapi.yaml against the routes and their real replies."""

import re

import pytest
import yaml
from harness import ROOT
from jsonschema import Draft202012Validator
from serving import ASYNC, RAIN, await_job, readings

TEXT = (ROOT / "api" / "openapi.yaml").read_bytes()
API = yaml.load(TEXT, yaml.CSafeLoader)
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation)
    for path, item in API["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}
MODEL = {key: RAIN[key] + readings()[key] for key in RAIN} | {
    "outputs": ["wet"],
    "data": {"y": [8]},
}
LOSS = {"type": "loss", "of": "w", "target": 1, "function": "squared"}

# Calls on a graph that has MODEL and a finished job: operation, query, body, status.
CALLS = [
    ("list_graphs", "", None, 200),
    ("put_graph", "?replace=true", RAIN, 200),
    ("put_graph", "", RAIN, 409),
    ("get_graph", "", None, 200),
    ("delete_graph", "", None, 204),
    ("export", "", None, 200),
    ("edit", "", {"factors": [LOSS], "beliefs": ["rain"]}, 200),
    ("remove_factor", "", None, 200),
    ("clamp", "", {"data": [{"of": "wet", "value": {"likelihood": [1, 2]}}]}, 200),
    ("clamp", "", {"data": {"wet": "maybe"}}, 422),
    ("infer", "", {"data": {"wet": "yes"}, "method": "bp"}, 200),
    ("infer", "", {"cases": [{"wet": "yes"}, {"wet": "yes", "rain": "no"}]}, 200),
    ("map", "", {"data": {"wet": "yes"}}, 200),
    ("sample", "", {"count": 2, "seed": 1}, 200),
    ("append", "", {"count": {"y": 2}, "data": {"y[1]": 3}, "beliefs": ["y"]}, 200),
    ("infer", "", {"append": {"count": {"y": 2}}, "joint": ["rain", "wet"]}, 200),
    ("information", "", {"about": ["rain"], "candidates": ["wet"]}, 200),
    ("dashboard", "", None, 200),
    ("dashboard_file", "", None, 200),
    ("plan", "", {}, 200),
    ("beliefs", "?variables=y[0],rain&quantiles=0.1,0.9", None, 200),
    ("free_energy", "?by=part", None, 200),
    ("shard", "", None, 422),
    ("records", "", None, 422),
    ("move", "", {"to": "nowhere"}, 422),
    ("free_energy", "?by=factor", None, 200),
    ("step", "", {"sweeps": 2}, 200),
    ("get_messages", "", None, 200),
    (
        "put_messages",
        "",
        {"messages": [{"factor": "weather", "channel": "of", "probs": [1, 1]}]},
        200,
    ),
    ("gradient", "", None, 200),
    ("get_parameters", "", None, 200),
    ("put_parameters", "", {"w": 2}, 200),
    ("optimise", "", {"cases": [{"y": [1]}], "steps": 2}, 200),
    ("train", "", {"cases": [{"y": [1]}], "standard_errors": True}, 200),
    ("statistics", "", {"cases": [{"y": [1]}]}, 200),
    ("explain_update", "", {"update": {"w": 1}}, 200),
    ("attach_inferencer", "", {"graph": "absent"}, 404),
    ("detach_inferencer", "", None, 200),
    ("attach_optimizer", "", {"graph": "absent"}, 404),
    ("detach_optimizer", "", None, 200),
    ("teach", "", {"graphs": [{"graph": "absent", "weight": 2}]}, 404),
    ("explain", "", {"variable": "rain", "marginal": {"probs": [1, 3]}}, 200),
    ("history", "", None, 200),
    ("events", "?unknown=1", None, 422),
    ("list_jobs", "", None, 200),
    ("get_job", "", None, 200),
    ("job_result", "", None, 200),
    ("stop_job", "", None, 200),
    ("cancel_job", "", None, 204),
    ("factor_types", "", None, 200),
    ("health", "", None, 200),
    ("ready", "", None, 200),
    ("openapi", "", None, 200),
    ("metrics", "", None, 200),
]


def resolve(node):
    if "$ref" not in node:
        return node
    *_, section, name = node["$ref"].split("/")
    return API["components"][section][name]


def validate(document, schema):
    Draft202012Validator({**schema, "components": API["components"]}).validate(document)


def test_the_served_description_is_the_file(client):
    assert client.get("openapi.yaml") == TEXT
    assert API["info"]["version"] == client.get("health")["version"]


def test_every_route_is_described_and_every_description_is_tried():
    table = (ROOT / "src" / "routes" / "route.h").read_text()
    assert len(re.findall(r"X\(\w+_route\)", table)) == len(OPERATIONS)
    assert {call[0] for call in CALLS} == set(OPERATIONS)


@pytest.mark.parametrize(("name", "query", "body", "status"), CALLS, ids=[c[0] for c in CALLS])
def test_a_call_and_its_reply_are_as_described(client, name, query, body, status):
    method, template, operation = OPERATIONS[name]
    if body is not None:
        validate(body, resolve(operation["requestBody"])["content"]["application/json"]["schema"])
    graph = client.create(MODEL)
    job = await_job(graph, graph.post("step", {}, headers=ASYNC))
    path = template.format(graph=graph.name, factor="weather", job=job["id"], file="main.js")
    reply = client.request(method, path + query, body)
    assert reply.status == status, reply.body

    responses = operation["responses"]
    key = next(k for k in (str(status), f"{status // 100}XX", "default") if k in responses)
    content = resolve(responses[key]).get("content", {})
    assert bool(content) == bool(reply.content)
    if (content and "*/*" not in content) or reply.headers.get_content_type() in content:
        validate(reply.body, content[reply.headers.get_content_type()].get("schema", {}))
    counted = f'factord_requests_total{{operation="{name}",status="{status}"}}'
    assert counted in client.get("/metrics").decode()
