"""The message store: stepping, reading and writing by edge, and what edits leave of it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

LINK = np.array([[3.0, 1.0], [1.0, 2.0]])
TANGLE = [[0, 3, 1, 5, 4, 2, 1], [1, 2, 6, 3, 0, 5, 4]]
CHAIN = {
    "variables": [{"name": "s", "type": "discrete", "states": 2, "count": 4}],
    "factors": [
        {"type": "potential", "name": "field", "over": ["s[0]"], "values": [1, 4]},
        {"type": "potential", "name": "link", "over": ["s[:-1]", "s[1:]"], "values": LINK},
    ],
}
PAIR = {
    "variables": [{"name": name, "type": "real", "shape": [2]} for name in "ab"],
    "factors": [
        {"type": "prior", "name": "start", "of": "a", "mean": [1, 2], "cov": [0.5, 0]},
        {"type": "gaussian", "name": "move", "of": "b", "given": "a", "cov": 2},
    ],
}


def normalised(weights):
    return np.asarray(weights) / np.sum(weights)


def message(graph, query):
    (only,) = graph.get(f"messages?{query}")["messages"]
    return only


def probs(graph, reference):
    return graph.get(f"beliefs?variables={reference}&source=messages")["beliefs"][reference][
        "probs"
    ]


def test_flooding_carries_news_one_link_a_sweep(client):
    graph = client.create(CHAIN)
    graph.post("step", {"schedule": "flooding"})
    assert_allclose(probs(graph, "s[3]"), normalised(LINK.sum(0)))
    assert not graph.post("step", {"schedule": "flooding"})["report"]["exact"]
    assert graph.post("step", {"schedule": "flooding", "sweeps": 5})["report"]["exact"]
    assert_allclose(probs(graph, "s[3]"), normalised([1, 4] @ np.linalg.matrix_power(LINK, 3)))


def test_messages_leave_out_their_own_edge(client):
    graph = client.create(CHAIN)
    graph.post("step", {})
    inward = message(graph, "factor=link&variable=s[0]&to=factor")
    assert (inward["row"], inward["channel"], inward["variable"]) == (0, "over[0]", "s[0]")
    assert_allclose(inward["probs"], [0.2, 0.8])
    outward = message(graph, "factor=link&variable=s[3]&to=variable")
    assert_allclose(outward["probs"], normalised([1, 4] @ np.linalg.matrix_power(LINK, 3)))


def test_the_list_comes_in_pages(client):
    graph = client.create(CHAIN)
    whole = graph.get("messages")
    page = graph.get("messages?offset=3&limit=2")
    assert page["total"] == whole["total"] == 14
    assert page["messages"] == whole["messages"][3:5]
    graph.get("messages?factor=nothing", status=404)


def test_pages_agree_with_the_whole_list_in_any_order(client):
    graph = client.create(CHAIN | {"variables": [CHAIN["variables"][0] | {"count": 400}]})
    graph.post("step", {})
    whole = graph.get("messages")["messages"]
    for offset in 0, 7, 14, 108, 900, 1020, 5, 1595, 1588, 2000:
        page = graph.get(f"messages?offset={offset}&limit=7")
        assert (page["messages"], page["total"]) == (whole[offset : offset + 7], len(whole))


@pytest.mark.parametrize(
    ("change", "query"),
    [
        (None, "variable=s[1:]&to=factor"),
        (None, "variable=s[1:]&factor=field"),
        (None, "variable=s[:-1]"),
        (None, ""),
        (("step", {}), "variable=s[1:]"),
        (("clamp", {"data": {"s[1]": 0}}), "variable=s[1:]"),
    ],
)
def test_a_page_owes_nothing_to_one_of_another_list(client, change, query):
    graph = client.create(CHAIN)
    for offset in 0, 2:
        graph.get(f"messages?variable=s[1:]&offset={offset}&limit=2")
    if change:
        graph.post(*change)
    page = graph.get(f"messages?{query}&offset=1&limit=4")
    graph.get("messages?factor=link")  # so that the next is listed afresh
    whole = graph.get(f"messages?{query}")
    assert (page["messages"], page["total"]) == (whole["messages"][1:5], whole["total"])


def test_an_edit_keeps_the_messages_of_surviving_edges(client):
    graph = client.create(CHAIN)
    graph.post("step", {})
    before = graph.get("messages?factor=link&to=variable")["messages"]
    extra = {"type": "potential", "name": "extra", "over": ["s[2]"], "values": [9, 1]}
    graph.post("factors", {"remove": ["field"], "factors": [extra], "data": {"s[1]": 0}})
    after = graph.get("messages?factor=link&to=variable")["messages"]
    assert after == [each for each in before if each["variable"] != "s[1]"]
    assert message(graph, "factor=extra&to=variable")["probs"] == [0.5, 0.5]


def test_each_row_keeps_its_messages_while_it_joins_the_same_elements(client):
    def links(ends):
        over = [{"var": "s", "index": end} for end in ends]
        return {"type": "potential", "name": "link", "over": over, "values": LINK}

    def by_edge():
        listed = graph.get("messages?to=variable")["messages"]
        return {(it["row"], it["variable"]): it["probs"] for it in listed}

    variables = [{"name": "s", "type": "discrete", "states": 2, "count": 7}]
    graph = client.create({"variables": variables, "factors": [links(np.array(TANGLE))]})
    graph.post("step", {"sweeps": 3})
    expected = by_edge()
    assert all(it[0] > 0.51 for it in expected.values())

    changed = np.array(TANGLE)
    changed[1, 4] = 2
    graph.post("factors?replace=true", {"factors": [links(changed)]})
    graph.post("clamp", {"data": {"s[6]": 0}})
    expected = {edge: it for edge, it in expected.items() if edge[1] != "s[6]"}
    del expected[4, "s[0]"]
    assert by_edge() == {**expected, (4, "s[2]"): [0.5, 0.5]}


def test_messages_from_old_data_never_make_new_data_impossible(client):
    same = {"type": "potential", "over": ["s[:-1]", "s[1:]"], "values": np.eye(2)}
    graph = client.create(CHAIN | {"factors": [same], "data": {"s[0]": 0}})
    graph.post("step", {})
    graph.post("clamp", {"data": {"s[0]": 1}})
    graph.post("step", {})
    assert probs(graph, "s[3]") == [0, 1]


def test_a_message_to_a_factor_is_used_by_the_next_sweep(client):
    graph = client.create(CHAIN)
    edge = {"factor": "link", "row": 2, "channel": "over[0]", "to": "factor"}
    graph.put("messages", {"messages": [edge | {"probs": [0, 5]}]})
    assert graph.get("messages?variable=s[2]&to=factor")["messages"][1]["probs"] == [0, 1]
    assert not graph.post("step", {})["report"]["converged"]
    assert_allclose(probs(graph, "s[3]"), normalised(LINK[1]))
    assert graph.post("step", {})["report"]["exact"]


def test_faint_states_survive_a_round_trip(client):
    field = {"type": "potential", "name": "field", "over": ["s[0]"], "log_values": [0, -2000]}
    graph = client.create(CHAIN | {"factors": [field]})
    graph.post("step", {})
    graph.put("messages", {"messages": graph.get("messages")["messages"]})
    assert message(graph, "to=variable")["log_probs"] == [0, -2000]


def test_gaussian_messages_move_between_graphs(client):
    source, copy = client.create(PAIR), client.create(PAIR)
    answer = source.post("step", {"beliefs": ["b"]})
    start = message(source, "factor=start&to=variable")
    assert start["hard"] == {"A": [[0, 1]], "equals": [2]}
    assert_allclose(start["precision"], [[2, 0], [0, 0]])
    copy.put("messages", {"messages": source.get("messages?to=variable")["messages"]})
    read = copy.get("beliefs?variables=b&source=messages")
    assert read["report"]["exact"]
    assert_allclose(read["beliefs"]["b"]["cov"], answer["beliefs"]["b"]["cov"])

    moments = {"mean": [3, 4], "cov": [[2, 1], [1, 2]]}
    copy.put("messages", {"messages": [{"factor": "move", "channel": "of", **moments}]})
    belief = copy.get("beliefs?variables=b&source=messages")["beliefs"]["b"]
    assert_allclose(belief["mean"], moments["mean"])
    assert_allclose(belief["cov"], moments["cov"])


def test_the_inputs_of_a_formula_have_addresses_of_their_own(client):
    variables = [{"name": name, "type": "real"} for name in "abc"]
    factors = [{"type": "prior", "of": name, "mean": 1, "cov": 1} for name in "abc"]
    total = {"name": "sum", "of": "c", "mean": {"formula": "a + 2 * b"}, "cov": 1}
    graph = client.create(
        {"variables": variables, "factors": [*factors, {"type": "gaussian", **total}]}
    )
    graph.post("step", {})
    sent = graph.get("messages?factor=sum&to=variable")["messages"]
    assert {m["channel"]: m["variable"] for m in sent} == {"of": "c", "mean.0": "a", "mean.1": "b"}
    graph.put("messages", {"messages": sent})


@pytest.mark.parametrize(
    ("model", "change", "pointer"),
    [
        (CHAIN, {"factor": "nothing"}, "/factor"),
        (CHAIN, {"row": 3}, "/row"),
        (CHAIN, {"channel": "values"}, "/channel"),
        (CHAIN, {"probs": [1, 2, 3]}, "/probs"),
        (CHAIN, {"probs": [1, -1]}, "/probs"),
        (CHAIN, {"probs": [0, 0]}, "/probs"),
        (CHAIN, {"mean": 0}, "/mean"),
        (CHAIN | {"data": {"s[0]": 1}}, {}, ""),
        (PAIR, {"precision": [[1, 2], [2, 1]]}, "/precision"),
        (PAIR, {"precision": [[1, 0], [0, 0]]}, "/shift"),
        (PAIR, {"hard": {"A": [[1, 0], [2, 0]], "equals": [1, 1]}}, "/hard"),
    ],
)
def test_a_bad_message_is_refused_by_its_field(client, model, change, pointer):
    good = {"factor": "link", "channel": "over[0]", "probs": [1, 2]}
    if model is PAIR:
        good = {"factor": "move", "channel": "of", "precision": np.eye(2), "shift": [1, 1]}
    graph = client.create(model)
    before = graph.get("messages")
    problem = graph.put("messages", {"messages": [good | change]}, status=422)
    assert problem["pointer"] == "/messages/0" + pointer
    assert graph.get("messages") == before
