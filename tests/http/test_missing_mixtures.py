"""Missing readings and counts whose law a formula picks by a hidden state."""

import numpy as np
import pytest
from approximate_models import Quadrature, assert_moments, build, factor, variable
from scipy import stats

PICKED = {"mean": {"formula": "means[z]"}}
SWITCHED = {"switch": "z", "mean": {"by_state": "means"}}
STICKY = 0.1 + 0.7 * np.eye(3)


def chain(client, mean, y, *factors):
    shape = list(y.shape[1:])
    graph = build(
        client,
        [
            variable("z", "discrete", states=3, count=len(y)),
            variable("y", shape=shape, count=len(y)),
            variable("means", shape=[3, *shape]),
            variable("v", "positive"),
        ],
        [
            factor("prior", "z[0]", probs=[0.2, 0.3, 0.5]),
            factor("table", "z[1:]", given="z[:-1]", probs=STICKY),
            factor("gaussian", "y", cov="v", **mean),
            *factors,
        ],
    )
    graph.post("clamp", {"data": {"y": np.where(np.isnan(y), None, y).tolist()}})
    return graph


def readings(count, *shape):
    rng = np.random.default_rng(count)
    y = rng.normal(size=(count, *shape)) + 3 * (np.arange(count) // 7 % 3).reshape(
        -1, *[1] * len(shape)
    )
    y[rng.random(y.shape) < 0.2] = np.nan
    return y


def numbers(answer):
    beliefs = answer["beliefs"]
    fields = [beliefs["z"]["probs"], *(beliefs["y"][key] for key in ("mean", "cov", "quantiles"))]
    return np.concatenate([[answer["free_energy"]], *map(np.ravel, fields)])


@pytest.mark.parametrize(("count", "shape"), [(9, []), (700, []), (40, [2]), (700, [3])])
def test_a_formula_answers_as_a_switch_does(client, count, shape):
    y = readings(count, *shape)
    means = np.multiply.outer([0.5, 2, 7], np.ones(shape))
    found = []
    for mean in (PICKED, SWITCHED):
        graph = chain(client, mean, y, factor("optimiser", "means"), factor("optimiser", "v"))
        graph.put("parameters", {"means": means, "v": 0.7})
        answer = graph.post("infer", {"beliefs": ["z", "y"], "quantiles": [0.1, 0.6]})
        assert answer["report"]["exact"]
        slopes = graph.get("gradient")["gradient"]
        found.append([*numbers(answer), *np.ravel(slopes["means"]), slopes["v"]])
    np.testing.assert_allclose(*found, rtol=1e-8, atol=1e-10)


def test_parameters_with_priors_are_integrated_as_under_a_switch(client):
    priors = [
        factor("prior", "means", mean=[0, 3, 6], cov=1),
        factor("prior", "v", family="log_normal", location=0, scale=1),
    ]
    picked, switched = (
        chain(client, mean, readings(150), *priors).post("infer", {"beliefs": ["means", "y"]})
        for mean in (PICKED, SWITCHED)
    )
    assert picked["report"]["converged"]
    assert picked["free_energy"] == pytest.approx(switched["free_energy"], abs=0.02)
    for name in ("means", "y"):
        means = (answer["beliefs"][name]["mean"] for answer in (picked, switched))
        np.testing.assert_allclose(*means, atol=0.02)


def test_a_missing_reading_is_drawn_with_its_state(client):
    y = np.array([0.1, np.nan, 5.5])
    held = [factor("optimiser", "means", init=[0, 30, 6]), factor("optimiser", "v", init=0.25)]
    samples = chain(client, PICKED, y, *held).post("sample", {"count": 400, "seed": 1})["samples"]
    noise = np.array(samples["y"])[:, 1] - np.array([0, 30, 6])[np.array(samples["z"])[:, 1]]
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.5), abs=0.08)


def test_a_missing_count_follows_a_hidden_state_and_an_unknown_rate(client):
    seen = np.array([0, 7, 1, 9, 5])
    graph = build(
        client,
        [variable("u"), variable("z", "discrete", states=2, count=6), variable("n", count=6)],
        [
            factor("prior", "u", cov=1),
            factor("prior", "z", probs=[0.4, 0.6]),
            factor("poisson", "n", rate={"formula": "exp(u) * (1 + 5 * z)"}),
        ],
        n=[*seen, None],
    )

    def log_density(u):
        rate = np.exp(u)[:, None]
        rows = 0.4 * stats.poisson.pmf(seen, rate) + 0.6 * stats.poisson.pmf(seen, 6 * rate)
        return stats.norm.logpdf(u) + np.log(rows).sum(1)

    truth = Quadrature(log_density, (-4, 4, 801))
    rate = np.exp(truth.points[0])
    answer = graph.post("infer", {"beliefs": ["n[5]"]})
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-4)
    moments = truth.moments(4 * rate, 4 * rate + 6 * rate**2)
    assert_moments(answer["beliefs"]["n[5]"], *moments, 1e-3)
