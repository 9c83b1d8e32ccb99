"""Gradients against finite differences, and energies against their definitions."""

import itertools

import learning_models as models
import numpy as np
import pytest
from documents import Model, plain
from scipy import integrate, special, stats


def tangent(rng, kind, value):
    """A random direction that stays in the domain, in the value's own scale."""
    direction = rng.normal(size=value.shape)
    if kind == "simplex":
        return value * (direction - (value * direction).sum(-1, keepdims=True))
    if kind == "covariance":
        root = np.linalg.cholesky(value)
        return root @ (direction + direction.swapaxes(-1, -2)) @ root.swapaxes(-1, -2) / 2
    return direction * (value if kind == "positive" else np.abs(value).max())


@pytest.mark.parametrize("unit", [1e-4, 1.0, 3e5])
@pytest.mark.parametrize("build", models.ALL)
def test_gradients_match_finite_differences(client, build, unit):
    rng = np.random.default_rng(int(unit * 1e4))
    model = build(rng, unit)
    graph = client.create(model.document())
    gradient = graph.get("gradient")["gradient"]
    for name, value in model.values.items():
        direction, step = tangent(rng, model.types[name], value), 3e-4
        energies = []
        for multiple in (-2, -1, 1, 2, 0):
            graph.put("parameters", plain({name: value + multiple * step * direction}))
            energies.append(graph.get("free-energy")["free_energy"])
        slope = np.dot(energies, [1, -8, 8, -1, 0]) / (12 * step)
        assert np.sum(gradient[name] * direction) == pytest.approx(slope, 2e-6, 2e-7), name


@pytest.mark.parametrize(
    ("function", "cost"),
    [
        ({"function": "squared"}, lambda x: (x - 1) ** 2 / 2),
        ({"function": "absolute"}, lambda x: abs(x - 1)),
        ({"function": "huber", "delta": 0.6}, lambda x: special.huber(0.6, x - 1)),
        ({"function": "cross_entropy"}, lambda x: np.logaddexp(0, -x)),
    ],
)
@pytest.mark.parametrize(("mean", "cov"), [(0.3, 2.0), (5.0, 0.1), (1.2, 0.0)])
def test_a_loss_is_an_expectation(client, function, cost, mean, cov):
    model = Model()
    model.add("prior", of=model.variable("x"), mean=mean, cov=cov)
    model.add("loss", of="x", target=1, weight=3, **function)
    expected = integrate.quad(
        lambda z: cost(mean + z * cov**0.5) * np.exp(-z * z / 2), -9, 9, epsabs=1e-11, limit=200
    )[0] / np.sqrt(2 * np.pi)
    loss = client.create(model.document()).get("free-energy")["loss"]
    assert loss == pytest.approx(3 * expected, 1e-7)


def test_a_loss_between_two_beliefs_knows_how_they_covary(client):
    model = Model()
    model.add("prior", of=model.variable("a"), mean=1, cov=5)
    model.add("gaussian", of=model.variable("b"), given="a", mean=2, cov=0.5)
    model.add("loss", of="a", target="b", name="gap")
    answer = client.create(model.document()).get("free-energy?by=factor")
    assert answer["loss"] == pytest.approx((2**2 + 0.5) / 2)
    assert len(answer["factors"]) == 3


def test_a_loss_of_what_nothing_determines_leaves_other_beliefs(client):
    model = Model()
    model.add("prior", of=model.variable("a"), cov=2).add("loss", of=model.variable("b"), target=0)
    answer = client.create(model.document()).get("beliefs?variables=a")
    assert answer["free_energy"] is None
    assert answer["beliefs"]["a"]["cov"] == pytest.approx(2)


def test_energies_are_expected_log_densities(client):
    """Singular noise counts within its support."""
    cov = np.array([[1.0, 2, 0], [2, 4, 0], [0, 0, 3]])
    probs = np.array([0.2, 0.0, 0.8])
    model = Model()
    model.add("prior", of=model.variable("x", shape=[3]), cov=cov)
    model.add("prior", of=model.discrete("s", 3), probs=probs)
    answer = client.create(model.document()).get("free-energy")
    entropy = stats.multivariate_normal(cov=cov, allow_singular=True).entropy()
    assert answer["energy"] == pytest.approx(entropy + stats.entropy(probs))


def test_inferred_coefficients_give_bayesian_regression(client):
    rng = np.random.default_rng(0)
    inputs, outputs = rng.normal(size=(7, 3)), rng.normal(size=7)
    model = Model()
    model.add("prior", of=model.variable("w", shape=[3]), cov=2)
    model.add(
        "gaussian",
        of=model.observed("y", outputs),
        given=model.observed("t", inputs),
        A="w",
        cov=0.5,
    )
    belief = client.create(model.document()).get("beliefs?variables=w")["beliefs"]["w"]
    cov = np.linalg.inv(np.eye(3) / 2 + inputs.T @ inputs / 0.5)
    np.testing.assert_allclose(belief["cov"], cov)
    np.testing.assert_allclose(belief["mean"], cov @ inputs.T @ outputs / 0.5)


@pytest.mark.parametrize("isa", ["portable", None])
def test_a_mixture_scores_and_predicts_as_dense_algebra_does(client, start_server, isa):
    model = models.mixture(np.random.default_rng(1), 2.0)
    weights, means, covs = (model.values[name] for name in ("w", "mu", "S"))
    data = model.factors[1]["value"]
    graph = (start_server("--isa", isa).client() if isa else client).create(model.document())
    answer = graph.get("beliefs?variables=y,z")

    joint = np.tile(weights, (len(data), 1))
    firsts, seconds = np.zeros((len(data), 3, 2)), np.zeros((len(data), 3, 2, 2))
    for (row, y), state in itertools.product(enumerate(data), range(3)):
        seen, mean, cov = ~np.isnan(y), means[state], covs[state]
        block = cov[np.ix_(seen, seen)]
        if seen.any():
            joint[row, state] *= stats.multivariate_normal.pdf(y[seen], mean[seen], block)
        gain = cov[:, seen] @ np.linalg.inv(block)
        first = firsts[row, state] = mean + gain @ (y - mean)[seen]
        seconds[row, state] = cov - gain @ cov[seen] + np.outer(first, first)
    probs = joint / joint.sum(1, keepdims=True)
    mean = np.einsum("rs,rsi->ri", probs, firsts)
    cov = np.einsum("rs,rsij->rij", probs, seconds) - np.einsum("ri,rj->rij", mean, mean)
    assert answer["free_energy"] == pytest.approx(-np.log(joint.sum(1)).sum(), 1e-12)
    np.testing.assert_allclose(answer["beliefs"]["z"]["probs"], probs, atol=1e-12)
    np.testing.assert_allclose(answer["beliefs"]["y"]["mean"], mean, atol=1e-12)
    np.testing.assert_allclose(answer["beliefs"]["y"]["cov"], cov, atol=1e-11)


def test_a_loss_between_two_states_matches_enumeration(client):
    rng = np.random.default_rng(0)
    first, table = models.simplices(rng, 4), models.simplices(rng, 4, 3)
    model = Model().add("prior", of="a", probs=first).add("table", of="b", given="a", probs=table)
    model.add("loss", of=model.discrete("a", 4), target=model.discrete("b", 3), function="huber")
    costs = special.huber(1, np.subtract.outer(np.arange(4), np.arange(3)))
    answer = client.create(model.document()).get("free-energy")
    assert answer["free_energy"] == pytest.approx(first @ (table * costs).sum(1))
