"""The Laplace solver, against optimisers and curvatures that are worked out here."""

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.special
import scipy.stats
from approximate_models import formula, variable
from laplace_models import LAPLACE, assert_gradient_near, decay_data, decay_model, laplace


def test_a_curve_fit_with_no_priors_or_start(client):
    t, y = decay_data()
    graph = client.create(decay_model(t, y, cov=0.25))
    answer = graph.post("infer", LAPLACE)

    def curve(t, a, tau):
        return a * np.exp(-t / tau)

    best, cov = scipy.optimize.curve_fit(curve, t, y, [40, 6], np.full(len(t), 0.5), True)
    energy = -scipy.stats.norm.logpdf(y, curve(t, *best), 0.5).sum()
    assert answer["report"]["converged"]
    assert not answer["report"]["exact"]
    for i, name in enumerate(["a", "tau"]):
        assert answer["beliefs"][name] == pytest.approx({"mean": best[i], "cov": cov[i, i]}, 1e-5)
    assert answer["free_energy"] == pytest.approx(
        energy - np.linalg.slogdet(2 * np.pi * cov)[1] / 2
    )
    assert graph.post("map", LAPLACE)["energy"] == pytest.approx(energy)

    draws = graph.post("sample", {**LAPLACE, "count": 20000, "seed": 1}, binary=True)["samples"]
    np.testing.assert_allclose(np.cov(draws["a"], draws["tau"]), cov, rtol=0.06)


def test_running_out_of_steps_is_not_convergence(client):
    graph = client.create(decay_model(*decay_data(), cov=0.25))
    report = graph.post("infer", {**LAPLACE, "max_sweeps": 2})["report"]
    assert (report["converged"], report["sweeps"]) == (False, 2)


@pytest.mark.parametrize("count", [1, 5])
def test_unknown_noise_has_its_true_curvature(client, count):
    """Each row's Hessian is indefinite. With several means, rows cannot be pooled."""
    rng = np.random.default_rng(0)
    y, kinds = 3 + 2 * rng.normal(size=40), np.arange(40) % count
    means = {"var": "m", "index": kinds} if count > 1 else "m[0]"
    model = {
        "variables": [
            variable("m", count=count),
            {"name": "v", "type": "positive"},
            variable("y", count=40),
        ],
        "factors": [
            {"type": "prior", "of": "m", "mean": 0, "cov": 9},
            {"type": "gaussian", "of": "y", "mean": means, "cov": "v"},
        ],
        "data": {"y": y},
    }
    graph = client.create(model)
    answer = graph.post("infer", {**LAPLACE, "quantiles": [0.9]})

    def energy(x):
        fit = scipy.stats.norm.logpdf(y, x[kinds], np.exp(x[-1] / 2)).sum()
        return -fit - scipy.stats.norm.logpdf(x[:-1], 0, 3).sum()

    mode, cov, free_energy = laplace(lambda x: energy(x) - x[-1], np.ones(count + 1))
    m, v = answer["beliefs"]["m"], answer["beliefs"]["v"]
    np.testing.assert_allclose([m["mean"], m["cov"]], [mode[:-1], np.diag(cov)[:-1]], rtol=1e-5)
    assert v["mean"] == pytest.approx(np.exp(mode[-1]), 1e-6)
    assert v["cov"] == pytest.approx(v["mean"] ** 2 * cov[-1, -1], 1e-5)
    upper = scipy.stats.lognorm.ppf(0.9, np.sqrt(cov[-1, -1]), scale=v["mean"])
    assert v["quantiles"] == pytest.approx([upper], 1e-5)
    assert answer["free_energy"] == pytest.approx(free_energy, abs=1e-5)
    peak = laplace(energy, mode)[0]
    assert graph.post("map", LAPLACE)["assignment"]["v"] == pytest.approx(np.exp(peak[-1]), 1e-6)


def test_a_simplex_has_the_mean_of_its_dirichlet(client):
    counts = np.array([7, 2, 11])
    model = {
        "variables": [
            {"name": "p", "type": "simplex", "shape": [3]},
            {"name": "k", "type": "discrete", "states": 3, "count": 20},
        ],
        "factors": [{"type": "prior", "of": "k", "probs": "p"}],
        "data": {"k": np.repeat([0, 1, 2], counts)},
    }
    graph = client.create(model)
    belief = graph.post("infer", LAPLACE)["beliefs"]["p"]
    mean = (counts + 1) / 23
    np.testing.assert_allclose(belief["mean"], mean, rtol=1e-7)
    np.testing.assert_allclose(
        belief["cov"], (np.diag(mean) - np.outer(mean, mean)) / 23, rtol=1e-5
    )
    np.testing.assert_allclose(graph.post("map", LAPLACE)["assignment"]["p"], counts / 20, 1e-7)


def test_an_unknown_covariance(client):
    y = np.random.default_rng(0).normal(size=(50, 2)) @ [[2, 1], [0, 0.5]]
    model = {
        "variables": [
            {"name": "s", "type": "covariance", "shape": [2, 2]},
            variable("y", shape=[2], count=50),
        ],
        "factors": [{"type": "gaussian", "of": "y", "cov": "s"}],
        "data": {"y": y},
    }

    def cov_of(x):
        lower = np.array([[np.exp(x[0]), 0], [x[1], np.exp(x[2])]])
        return lower @ lower.T

    def energy(x):
        volume = np.log(4) + 3 * x[0] + 2 * x[2]
        return -scipy.stats.multivariate_normal.logpdf(y, cov=cov_of(x)).sum() - volume

    mode, _, free_energy = laplace(energy, np.zeros(3))
    graph = client.create(model)
    answer = graph.post("infer", LAPLACE)
    np.testing.assert_allclose(answer["beliefs"]["s"]["mean"], cov_of(mode), rtol=1e-6)
    assert answer["free_energy"] == pytest.approx(free_energy, abs=1e-5)
    np.testing.assert_allclose(graph.post("map", LAPLACE)["assignment"]["s"], y.T @ y / 50, 1e-6)


def test_a_hard_constraint_that_is_not_linear(client):
    model = {
        "variables": [variable("x"), variable("y")],
        "factors": [
            {"type": "prior", "of": "x", "mean": 0.5, "cov": 0.04},
            {"type": "gaussian", "of": "y", "mean": {"formula": "exp(x)"}, "cov": 0},
            {"type": "constraint", "over": ["y"], "equals": 3, "cov": 0.01},
        ],
    }
    answer = client.create(model).post("infer", LAPLACE)
    x = scipy.optimize.brentq(lambda x: (x - 0.5) / 0.04 + (np.exp(x) - 3) * np.exp(x) / 0.01, 0, 2)
    cov = 1 / (25 + 100 * np.exp(2 * x))
    assert answer["report"]["converged"]
    assert answer["beliefs"]["x"] == pytest.approx({"mean": x, "cov": cov})
    assert answer["beliefs"]["y"] == pytest.approx({"mean": np.exp(x), "cov": np.exp(2 * x) * cov})


def test_what_is_not_determined_is_named(client):
    t = np.arange(1.0, 6)
    model = {
        "variables": [variable("a"), variable("b"), variable("c"), variable("y", count=5)],
        "factors": [
            {"type": "gaussian", "of": "y", "mean": formula("a * b * t + c", t=t), "cov": 1}
        ],
        "data": {"y": 2 * t + 7},
    }
    graph = client.create(model)
    answer = graph.post("infer", {**LAPLACE, "beliefs": ["c"]})
    assert answer["free_energy"] is None
    assert answer["beliefs"]["c"] == pytest.approx({"mean": 7, "cov": 1.1})
    for call in ("infer", "map"):
        assert graph.post(call, LAPLACE, status=422)["code"] == "underdetermined"


@pytest.mark.parametrize("noise", [{}, {"robust": "student_t"}, {"robust": "huber"}])
def test_gradients_are_near_those_of_the_free_energy(client, noise):
    values = {"v": 0.4, "rate": 1.1}
    model = decay_model(*decay_data(), cov="v", **noise)
    model["factors"][0]["mean"]["formula"] = "a * exp(-t^rate / tau)"
    model["variables"] += [{"name": name, "type": "positive"} for name in values]
    model["factors"] += [{"type": "optimiser", "of": name, "init": x} for name, x in values.items()]
    assert_gradient_near(client.create(model), values, 0.02)


def test_logistic_regression_has_its_true_curvature(client):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 6)) * [1, 1, 1, 1, 1e3, 1e-3]
    y = rng.random(400) < scipy.special.expit(x[:, 0] - x[:, 4] / 1e3)
    model = {
        "variables": [
            variable("w", shape=[6]),
            {"name": "y", "type": "discrete", "states": 2, "count": 400},
        ],
        "factors": [{"type": "bernoulli", "of": "y", "logit": formula("x @ w", x=x)}],
        "data": {"y": y.astype(np.int32)},
    }
    belief = client.create(model).post("infer", LAPLACE)["beliefs"]["w"]
    p = scipy.special.expit(x @ belief["mean"])
    np.testing.assert_allclose(x.T @ (y - p) / x.std(axis=0), 0, atol=1e-7)
    np.testing.assert_allclose(belief["cov"], np.linalg.inv(x.T * p * (1 - p) @ x), rtol=1e-6)


@pytest.mark.parametrize(
    "likelihood",
    [
        {"type": "poisson", "log_rate": {"formula": "gain + u"}},
        {"type": "gaussian", "mean": {"formula": "exp(gain + u)"}, "cov": 4},
    ],
)
def test_random_effects_are_learned(client, likelihood):
    """Without the shift for skew, the gradient by the gain is far from that of F."""
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(4 + 0.5 * rng.normal(size=200)))
    model = {
        "variables": [
            variable("u", count=200),
            variable("k", count=200),
            variable("gain"),
            {"name": "v", "type": "positive"},
        ],
        "factors": [
            {"type": "prior", "of": "u", "mean": 0, "cov": "v"},
            {"of": "k", **likelihood},
            {"type": "optimiser", "of": "v"},
            {"type": "optimiser", "of": "gain"},
        ],
        "data": {"k": counts},
    }
    graph = client.create(model)
    assert_gradient_near(graph, {"gain": 3.8, "v": 0.4}, 2e-3)
    learned = graph.post("train", {"method": "laplace"})["parameters"]
    assert learned == pytest.approx({"gain": 4, "v": 0.25}, abs=0.05)


def test_the_energy_is_an_expectation(client):
    """Each unknown adds a half to the energy at the mode."""
    graph = client.create(decay_model(*decay_data(), cov=0.25))
    parts = graph.get("free-energy?method=laplace")
    assert parts["energy"] == pytest.approx(graph.post("map", LAPLACE)["energy"] + 1)


def test_densities_without_a_mode_are_not_passed_off(client):
    def trials(logit, outcomes):
        variables = [
            variable("a"),
            variable("b"),
            {"name": "k", "type": "discrete", "states": 2, "count": 3},
        ]
        factor = {"type": "bernoulli", "of": "k", "logit": {"formula": logit}}
        return client.create({"variables": variables, "factors": [factor], "data": {"k": outcomes}})

    question = {"method": "laplace", "beliefs": ["a"]}
    assert not trials("a", [1, 1, 1]).post("infer", question)["report"]["converged"]
    collinear = trials("a + 0.7 * b", [1, 0, 1]).post("infer", question, status=422)
    assert collinear["code"] == "underdetermined"

    alike = {"type": "gaussian", "of": {"each": [1, 1, 1, 1]}, "mean": "a", "cov": "v"}
    graph = client.create(
        {"variables": [variable("a"), {"name": "v", "type": "positive"}], "factors": [alike]}
    )
    assert "v goes to zero" in graph.post("infer", question, status=422)["detail"]


def test_a_positive_unknown_with_no_prior_stays_at_its_mode(client):
    """In its logarithm, the density rises again without bound."""
    model = decay_model([0, 2, 4, 8], [40.1, 28.9, 20.2, 10.7], cov=0.25, robust="huber")
    model["variables"][1]["type"] = "positive"
    answer = client.create(model).post("infer", {"method": "laplace"})
    assert answer["report"]["converged"]
    assert answer["beliefs"]["tau"]["mean"] == pytest.approx(6, abs=0.1)


def test_priors_with_bounds_start_inside_them(client):
    t, y = decay_data()
    model = decay_model(t, y, cov=0.25)
    unbounded = client.create(model).post("map", LAPLACE)["assignment"]
    for name, low, high in [("a", 39, 41.5), ("tau", 5.5, 6.2)]:
        model["factors"].append(
            {"type": "prior", "of": name, "family": "uniform", "low": low, "high": high}
        )
    best = client.create(model).post("map", LAPLACE)["assignment"]
    assert [best["a"], best["tau"]] == pytest.approx([unbounded["a"], unbounded["tau"]])
