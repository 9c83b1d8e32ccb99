"""Discrete and Gaussian variables together, against dense algebra over every joint state."""

import numpy as np
import pytest
from mixed_models import START, STAY, flatten, level, switching, variances, with_gaps
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import norm


def test_a_small_mixture_is_exact(client):
    data, truth = with_gaps(7)
    graph = client.create({**switching(7), "data": data})
    answer = graph.post("infer", {"quantiles": [0.03, 0.6]})
    beliefs = answer["beliefs"]
    assert answer["report"]["exact"]
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-10)
    assert_allclose(flatten(beliefs, "mean"), truth.mean, atol=1e-10)
    assert_allclose(variances(beliefs), truth.cov.diagonal(), atol=1e-10)
    assert_allclose(np.array(beliefs["s"]["probs"])[:, 1], truth.second_state, atol=1e-10)
    assert graph.get("free-energy")["energy"] == pytest.approx(truth.energy, abs=1e-9)
    for place, quantiles in (
        (5, beliefs["x"]["quantiles"][2][1]),
        (-1, beliefs["y"]["quantiles"][-1]),
    ):
        deviations = np.sqrt(truth.covs[:, place, place])
        below = [truth.weights @ norm.cdf(q, truth.means[:, place], deviations) for q in quantiles]
        assert_allclose(below, [0.03, 0.6], atol=1e-9)


def test_its_best_state_and_its_draws_are_exact(client):
    data, truth = with_gaps(7)
    graph = client.create({**switching(7), "data": data})
    best = graph.post("map", {})
    assert best["energy"] == pytest.approx(truth.least_energy, abs=1e-10)
    assert best["assignment"]["s"] == list(truth.paths[truth.best])
    assert_allclose(flatten(best["assignment"]), truth.means[truth.best], atol=1e-10)
    draws = graph.post("sample", {"count": 20000, "seed": 1}, binary=True)["samples"]
    assert_allclose(np.mean(draws["s"], axis=0), truth.second_state, atol=0.02)
    assert_allclose(flatten(draws).mean(axis=0), truth.mean, atol=0.05)
    assert_allclose(np.cov(flatten(draws).T), truth.cov, atol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_expectation_propagation_comes_close(client, seed):
    data, truth = with_gaps(8, seed)
    graph = client.create({**switching(8), "data": data})
    answer = graph.post("infer", {"method": "ep"})
    beliefs = answer["beliefs"]
    assert answer["report"]["converged"]
    assert not answer["report"]["exact"]
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=0.15)
    assert_allclose(flatten(beliefs, "mean"), truth.mean, atol=0.1)
    assert_allclose(variances(beliefs), truth.cov.diagonal(), rtol=0.2, atol=1e-10)
    assert_allclose(np.array(beliefs["s"]["probs"])[:, 1], truth.second_state, atol=0.1)

    best = graph.post("map", {"method": "ep"})
    there = graph.post("infer", {"data": best["assignment"], "beliefs": []})
    assert best["energy"] == pytest.approx(there["free_energy"], abs=1e-9)


def test_with_one_switched_factor_it_has_the_exact_means_and_gradients(client):
    data = {"y": [2.5, 0.3, -1.0, 0.7], "s[1:]": [0, 1, 0]}
    graph = client.create({**switching(4, learned=True), "data": data})
    exact, approximate = (graph.post("infer", {"method": method}) for method in ("exact", "ep"))
    assert approximate["free_energy"] == pytest.approx(exact["free_energy"], abs=1e-8)
    for name, key in ("x", "mean"), ("s", "probs"):
        assert_allclose(approximate["beliefs"][name][key], exact["beliefs"][name][key], atol=1e-8)
    exact, approximate = (graph.get(f"gradient?method={m}")["gradient"] for m in ("exact", "ep"))
    for name, gradient in exact.items():
        assert_allclose(approximate[name], gradient, atol=1e-7)


@pytest.mark.parametrize(("steps", "tolerance"), [(6, 1e-6), (40, 0.02)])
def test_gradients_are_those_of_the_free_energy(client, steps, tolerance):
    readings = np.random.default_rng(4).normal(1, 1, steps)
    readings[2] = np.nan
    graph = client.create({**switching(steps, learned=True), "data": {"y": readings}})
    found = graph.get("gradient")
    assert found["report"]["exact"] == (steps == 6)
    for name, value in graph.get("parameters")["parameters"].items():
        direction = np.random.default_rng(5).normal(size=np.shape(value))
        if name == "P":
            direction -= direction.mean(axis=1, keepdims=True)
        ends = [
            graph.post("infer", {"data": {name: value + h * direction}, "beliefs": []})[
                "free_energy"
            ]
            for h in (1e-5, -1e-5)
        ]
        slope = np.sum(direction * found["gradient"][name])
        assert slope == pytest.approx((ends[0] - ends[1]) / 2e-5, rel=tolerance, abs=tolerance)


def test_an_exact_case_is_exact(client):
    """Either the level stays just where it is, or it jumps."""
    graph = client.create(level(2, [0, 4], [1, 1], 0.5))
    answer = graph.post("infer", {"data": {"y": [0, 3]}})
    logs = []
    for jump in 0, 4:
        cov = np.array([[101, 100], [100, 101 + jump]])
        logs.append(-(9 * np.linalg.inv(cov)[1, 1] + np.linalg.slogdet(2 * np.pi * cov)[1]) / 2)
    assert answer["free_energy"] == pytest.approx(np.log(2) - logsumexp(logs), abs=1e-10)


def test_a_formula_may_read_several_switches_through_relays(client):
    graph = client.create(
        {
            "variables": [
                {"name": "a", "type": "discrete", "states": 3},
                {"name": "b", "type": "discrete", "states": 2},
                {"name": "twin", "type": "discrete", "states": 2},
                {"name": "x", "type": "real"},
                {"name": "y", "type": "real"},
            ],
            "factors": [
                {"type": "prior", "of": "a", "probs": [0.5, 0.3, 0.2]},
                {"type": "prior", "of": "b", "probs": [0.6, 0.4]},
                {"type": "relay", "over": ["b", "twin"]},
                {"type": "prior", "of": "x", "mean": 1, "cov": 2},
                {
                    "type": "gaussian",
                    "of": "y",
                    "mean": {"formula": "a * x + b + 2 * twin"},
                    "cov": 1,
                },
            ],
        }
    )
    answer = graph.post("infer", {"data": {"y": 2.5}})
    a, b = np.mgrid[:3, :2]
    joint = np.outer([0.5, 0.3, 0.2], [0.6, 0.4]) * norm.pdf(2.5, a + 3 * b, np.sqrt(2 * a**2 + 1))
    assert answer["free_energy"] == pytest.approx(-np.log(joint.sum()), abs=1e-10)
    assert_allclose(answer["beliefs"]["twin"]["probs"], joint.sum(axis=0) / joint.sum())


def test_unobserved_sensors_are_not_enumerated(client):
    graph = client.create(
        {
            "variables": [
                {"name": "x", "type": "real"},
                {"name": "broken", "type": "discrete", "states": 2, "count": 500},
                {"name": "y", "type": "real", "count": 500},
            ],
            "factors": [
                {"type": "prior", "of": "x", "mean": 0, "cov": 2},
                {"type": "prior", "of": "broken", "probs": [0.9, 0.1]},
                {
                    "type": "gaussian",
                    "of": "y",
                    "given": "x",
                    "switch": "broken",
                    "cov": {"by_state": [0.2, 25]},
                },
            ],
        }
    )
    answer = graph.post("infer", {"data": {"y[:3]": [0.3, 0.2, 5.0]}})
    x, y = answer["beliefs"]["x"], answer["beliefs"]["y"]
    assert answer["report"]["exact"]
    assert_allclose(y["mean"][3:], x["mean"])
    assert_allclose(y["cov"][3:], x["cov"] + 0.9 * 0.2 + 0.1 * 25)


def test_a_hidden_markov_model_with_gaussian_readings_can_be_sampled(client):
    emission = {"mean": {"by_state": [0, 10]}, "cov": {"by_state": [1, 4]}}
    graph = client.create(
        {
            "variables": [
                {"name": "s", "type": "discrete", "states": 2, "count": 3000},
                {"name": "y", "type": "real", "count": 3000},
            ],
            "factors": [
                {"type": "prior", "of": "s[0]", "probs": START},
                {"type": "table", "of": "s[1:]", "given": "s[:-1]", "probs": STAY},
                {"type": "gaussian", "of": "y", "switch": "s", **emission},
            ],
        }
    )
    answer = graph.post("sample", {"count": 3, "seed": 2, "data": {"y[0]": 9}})
    states, readings = (np.array(answer["samples"][name]) for name in "sy")
    assert answer["report"]["exact"]
    assert np.all(states[:, 0] == 1)
    assert np.mean(states[:, 1:] == states[:, :-1]) == pytest.approx(0.76, abs=0.02)
    noise = (readings - 10 * states) / (1 + states)
    assert_allclose([noise.mean(), noise.std()], [0, 1], atol=0.04)


def test_a_state_that_leaves_a_variable_free_is_named(client):
    model = level(3, [1, 4], [1, 2], 0.5)
    del model["factors"][1]
    problem = client.create(model).post("infer", {}, status=422)
    assert problem["code"] == "underdetermined"
    assert "nothing determines" in problem["detail"]
