"""A graph keeps no copy of its declarations, so they must come back from what it does keep."""

import pytest

VARIABLES = [
    {"name": "x", "type": "real", "count": 5, "start": [1, None, 3, 4, 5]},
    {"name": "v", "type": "real", "shape": [2]},
    {"name": "y", "type": "real"},
    {"name": "z", "type": "discrete", "states": ["off", "on"], "start": "on"},
    {"name": "at", "type": "pose2"},
]
NESTED = {
    "formula": "a[0] * b + y",
    "with": {"a": "x", "b": {"formula": "c + d", "with": {"c": {"each": [1, 2]}, "d": "x[3:]"}}},
}
FACTORS = [
    {"type": "prior", "of": "x[-1]", "mean": 1, "cov": 2},
    {"type": "prior", "of": "x[4,0,4]", "cov": {"each": [1, 2, 3]}},
    {"type": "prior", "of": {"var": "x", "index": [1, 0]}, "cov": 1},
    {"type": "gaussian", "of": "y", "given": ["x[0]", "v"], "A": [2, [[1, 3]]], "cov": 1},
    {"type": "gaussian", "of": "y", "given": ["v"], "A": [1, 3], "cov": 1},
    {"type": "gaussian", "of": "x[::-1]", "switch": "z", "cov": {"by_state": [1, 9]}},
    {"type": "gaussian", "of": "x[:2]", "mean": NESTED, "cov": 1},
    {"type": "potential", "over": ["z"], "log_values": [0, None]},
    {"type": "optimiser", "of": "v", "init": [1, 2], "rule": "adam"},
    {"type": "data", "of": "x[1:3]", "value": [7, None]},
]


def status_of_adding(graph, factor, query=""):
    return graph.request("POST", f"factors{query}", {"factors": [factor]}).status


@pytest.mark.parametrize("factor", FACTORS)
def test_a_declaration_is_exported_as_it_was_written_and_known_again(client, factor):
    graph = client.create({"variables": VARIABLES, "factors": [{"name": "f", **factor}]})
    exported = graph.get("export")
    assert exported["variables"] == VARIABLES
    assert exported["factors"] == [{"name": "f", **factor}]
    assert status_of_adding(graph, factor) == 409


def test_spellings_that_mean_the_same_are_twins(client):
    link = {"type": "gaussian", "of": "y", "given": "x[0]", "cov": 1}
    graph = client.create({"variables": VARIABLES, "factors": [link, FACTORS[1]]})
    assert status_of_adding(graph, {**link, "given": ["x[0]"], "mean": None}) == 409
    assert status_of_adding(graph, {**FACTORS[1], "of": {"var": "x", "index": [4, 0, 4]}}) == 409
    assert status_of_adding(graph, {**link, "given": "x[1]"}) == 200
    assert status_of_adding(graph, {**link, "cov": 2}) == 200


def test_a_factor_that_is_resent_without_a_name_is_answered_with_its_own(client):
    graph = client.create({"variables": VARIABLES})
    first, second = graph.post("factors", {"factors": FACTORS[:2]})["factors"]
    again = graph.post("factors?replace=true", {"factors": [FACTORS[2], FACTORS[0]]})["factors"]
    assert again[1] == first
    assert [factor["name"] for factor in graph.get()["factors"]] == [first, second, again[0]]


def test_a_factor_that_is_resent_with_a_longer_variable_counts_once(client):
    prior = {"type": "prior", "of": "x", "cov": 1}
    graph = client.create(
        {"variables": {"name": "x", "type": "real", "count": 2}, "factors": prior}
    )
    longer = {"name": "x", "type": "real", "count": 3}
    graph.post("factors?replace=true", {"variables": longer, "factors": prior})
    assert [factor["count"] for factor in graph.get()["factors"]] == [3]


def test_a_parameter_keeps_its_state_when_it_takes_a_removed_variables_place(client):
    factors = [{"type": "prior", "of": "v", "cov": 1}, FACTORS[-2]]
    graph = client.create({"variables": [VARIABLES[2], VARIABLES[1]], "factors": factors})
    graph.post("clamp", {"data": {"y": 0}})
    graph.post("optimise", {"steps": 2})
    before = graph.get("export")
    graph.post("factors", {"remove_variables": ["y"]})
    after = graph.get("export")
    assert after["optimiser_state"] == before["optimiser_state"]
    assert after["factors"] == before["factors"]


def test_an_empty_stride_leaves_the_data_of_a_one_element_array(client):
    nothing = {"type": "data", "of": "x[1::2]", "value": []}
    model = {"variables": {"name": "x", "type": "real", "count": 1}, "data": {"x": [3]}}
    graph = client.create({**model, "factors": nothing})
    graph.post("factors", {"release": ["x[1::2]"], "variables": VARIABLES[2]})
    assert graph.get("export")["data"] == {"x": [3]}


def test_a_variable_may_not_take_the_name_of_a_reference_in_use(client):
    graph = client.create({"variables": VARIABLES, "factors": FACTORS[0]})
    graph.post("factors", {"variables": {"name": "x[0]", "type": "real"}})
    problem = graph.post("factors", {"variables": {"name": "x[-1]", "type": "real"}}, status=409)
    assert problem["pointer"] == "/variables/name"


NO_ROWS = {"each": []}


def test_a_plate_with_no_rows_yet_needs_its_channels_all_the_same(client):
    variables = [{"name": "S", "type": "covariance", "shape": [2, 2]}]
    graph = client.create({"variables": variables, "factors": {"type": "optimiser", "of": "S"}})
    prior = {"type": "prior", "of": "S", "family": "wishart", "degrees": NO_ROWS}
    assert "scale" in graph.post("factors", {"factors": [prior]}, status=422)["detail"]
    assert status_of_adding(graph, {**prior, "scale": [[1, 0], [0, 1]]}) == 200
    assert len(graph.get("parameters")["parameters"]["S"]) == 2


def test_an_optimiser_cannot_wait_for_rows(client):
    graph = client.create({"variables": VARIABLES})
    assert status_of_adding(graph, {"type": "optimiser", "of": "y", "rate": NO_ROWS}) == 422


@pytest.mark.parametrize(
    "factor",
    [
        {"type": "relay", "over": ["z", "w"]},
        {"type": "loss", "of": "z", "target": "w", "function": "squared"},
    ],
)
@pytest.mark.parametrize(("labels", "status"), [(["on", "off"], 422), (["off", "on"], 200)])
def test_states_are_not_paired_against_their_labels(client, factor, labels, status):
    other = {"name": "w", "type": "discrete", "states": labels}
    assert status_of_adding(client.create({"variables": [*VARIABLES, other]}), factor) == status


def test_a_ratio_with_no_rows_yet_leaves_the_answer_exact(client):
    prior = {"type": "prior", "of": "x", "mean": 3, "cov": 1}
    ratio = {"type": "ratio", "over": "x", "weights": [[[2]]], "biases": [NO_ROWS]}
    graph = client.create({"variables": {"name": "x", "type": "real"}, "factors": [prior, ratio]})
    answer = graph.post("infer", {})
    assert answer["report"]["exact"]
    assert answer["beliefs"]["x"]["mean"] == pytest.approx(3)
