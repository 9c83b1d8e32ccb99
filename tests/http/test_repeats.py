"""Repeats of an open model, against the same chain composed or written out."""

import numpy as np
import pytest
from composing import START, STEP, compose, put, real, tensor
from scipy import stats


def chain_energy(flow):
    steps = np.arange(len(flow) + 1)
    carry = np.tril(0.9 ** (steps[:, None] - steps))[1:]
    cov = carry @ np.diag([2] + [0.3] * len(flow)) @ carry.T + 0.5 * np.eye(len(flow))
    return -stats.multivariate_normal(carry[:, 1:].sum(1), cov).logpdf(flow)


@pytest.mark.parametrize("times", [1, 2, 40])
@pytest.mark.parametrize("share", [True, False])
def test_a_repeat_is_the_chain_written_by_hand(client, times, share):
    flow = np.random.default_rng(times).normal(size=times)
    graph = client.create(
        {
            "model": compose(
                put(client, START), {"repeat": put(client, STEP), "times": times, "share": share}
            )
        }
    )
    answer = graph.post("clamp", {"data": {"flow": flow}, "beliefs": ["level"]})
    assert answer["free_energy"] == pytest.approx(chain_energy(flow))
    assert answer["report"]["method"] == "kalman"
    assert len(graph.get()["factors"]) == 4
    assert np.shape(graph.get("parameters")["parameters"]["q"]) == (() if share else (times,))


def test_repeats_compose_with_each_other_and_share_parameters(client):
    start, step = put(client, START), put(client, STEP)
    halves = [{"part": {"repeat": step, "times": 3, "share": "q"}, "name": name} for name in "ab"]
    padded = tensor(halves[1], {"identity": {"type": "real", "count": 3}})
    flow = np.arange(6.0)
    graph = client.create({"model": compose(start, halves[0], padded, share=["q"])})
    graph.post("clamp", {"data": {"a.flow": flow[:3], "b.flow": flow[3:]}})
    assert graph.get("parameters")["parameters"] == {"q": 0.3}
    answer = graph.get("free-energy?by=part")
    assert answer["free_energy"] == pytest.approx(chain_energy(flow))
    assert sum(part["free_energy"] for part in answer["parts"].values()) == pytest.approx(
        chain_energy(flow)
    )


@pytest.mark.parametrize("pinned", [False, True])
def test_a_repeat_of_a_repeat_is_one_chain(client, pinned):
    """Data inside the inner chain keeps its copies apart, so that relays must join them."""
    inner = client.create({"model": {"repeat": put(client, STEP), "times": 3, "share": True}})
    flat = client.create(
        {"model": compose(put(client, START), {"repeat": put(client, STEP), "times": 12})}
    )
    if pinned:
        inner.post("clamp", {"data": {"level[1]": 2}})
        flat.post("clamp", {"data": {"level[1::3]": [2] * 4}})
    nested = client.create(
        {"model": compose(put(client, START), {"repeat": inner.name, "times": 4})}
    )
    request = {"data": {"flow": np.arange(12.0)}, "beliefs": ["level[-1]"]}
    got, expected = nested.post("infer", request), flat.post("infer", request)
    assert got["free_energy"] == pytest.approx(expected["free_energy"])
    assert got["beliefs"]["level[-1]"] == pytest.approx(expected["beliefs"]["level[-1]"])
    assert pinned or nested.get()["variables"][0]["count"] == 13


def test_a_folded_graph_composes_and_goes_on_growing(client):
    flow = np.random.default_rng(0).normal(size=41)
    chain = compose(put(client, START), {"repeat": put(client, STEP), "times": 2, "share": True})
    live = client.create({"model": chain})
    live.post(
        "append", {"count": {"level": 41, "flow": 40}, "data": {"flow": flow[:40]}, "keep": 8}
    )
    assert live.get()["outputs"] == ["flow"]  # level[2] has been folded away
    live.post("factors", {"outputs": ["level[40]"]})

    onward = client.create(
        {"model": compose(live.name, {"part": put(client, STEP), "name": "next"})}
    )
    answer = onward.post("infer", {"data": {"next.flow": flow[40]}, "beliefs": ["level[40]"]})
    assert answer["free_energy"] == pytest.approx(chain_energy(flow))

    named = client.create({"model": {"part": live.name, "name": "a"}})
    growth = {"count": {"a.level": 42, "a.flow": 41}, "data": {"a.flow[40]": flow[40]}}
    answer = named.post("append", {**growth, "beliefs": []})
    assert answer["free_energy"] == pytest.approx(chain_energy(flow))

    twice = client.create({"model": {"repeat": live.name, "times": 2}})
    assert len(twice.get()["outputs"]) == 2
    assert twice.get("free-energy")["free_energy"] == pytest.approx(2 * chain_energy(flow[:40]))


def test_a_repeat_of_arrays_equals_composing(client):
    random = np.random.default_rng(0)
    mix = {"formula": "a * u + u[0] - u[2]", "with": {"a": {"each": random.normal(size=3)}}}
    part = put(
        client,
        {
            "variables": [*real("u", "v", count=3), *real("seen")],
            "factors": [
                {"type": "gaussian", "of": "v", "mean": mix, "cov": {"each": [1, 2, 3]}},
                {"type": "gaussian", "of": "seen", "given": ["v[1]", "u[-1]"], "cov": 1},
                {"type": "data", "of": "seen", "value": 0.7},
            ],
            "inputs": ["u"],
            "outputs": ["v"],
        },
    )
    prior = {"type": "prior", "of": "x", "mean": 1, "cov": 1}
    start = put(client, {"variables": real("x", count=3), "factors": [prior], "outputs": ["x"]})
    answers = []
    for model in (compose(start, part, part, part), compose(start, {"repeat": part, "times": 3})):
        graph = client.create({"model": model})
        (output,) = graph.get()["outputs"]
        answer = graph.post("infer", {"beliefs": [output]})
        answers.append([answer["free_energy"], *answer["beliefs"][output]["mean"]])
    assert answers[0] == pytest.approx(answers[1])
