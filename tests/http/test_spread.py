"""Variances and quantiles where an approximation's own belief is too narrow, against weighted
draws from the true posterior."""

import numpy as np
import pytest
from approximate_models import (
    Quadrature,
    assert_moments,
    binary,
    build,
    each,
    factor,
    formula,
    importance_sample,
    variable,
)
from scipy import special, stats
from variational_models import level_model, mixture_model

LEVELS = [0.025, 0.5, 0.975]


def weighted_quantiles(values, weights):
    order = np.argsort(values)
    return np.interp(LEVELS, np.cumsum(weights[order]), values[order])


def assert_spread(belief, draws, weights, order=slice(None), slack=0.2):
    """Deviations within 8%, quantiles within `slack` of one, and means within half that."""
    size = draws.shape[1]
    mean = weights @ draws
    deviation = np.sqrt(weights @ (draws - mean) ** 2)
    cov = np.ravel(belief["cov"])
    variance = cov[:: size + 1] if cov.size > size else cov
    assert np.sqrt(variance[order]) == pytest.approx(deviation, rel=0.08)
    assert np.all(abs(np.ravel(belief["mean"])[order] - mean) < slack / 2 * deviation)
    quantiles = np.reshape(belief["quantiles"], (size, -1))[order]
    for found, values, unit in zip(quantiles, draws.T, deviation, strict=True):
        assert found == pytest.approx(weighted_quantiles(values, weights), abs=slack * unit)


def regression(rows, columns, seed):
    rng = np.random.default_rng(seed)
    return rng, np.column_stack([np.ones(rows), rng.normal(size=(rows, columns - 1))])


def test_separable_data(client):
    _, x = regression(50, 5, 0)
    y = (x[:, 1] > 0).astype(int)
    graph = build(
        client,
        [variable("w", shape=[5]), binary("y", 50)],
        [factor("prior", "w", cov=100), factor("bernoulli", "y", logit=formula("x @ w", x=x))],
        y=y,
    )
    draws, weights, _ = importance_sample(
        lambda w: special.log_expit(w @ x.T * (2 * y - 1)).sum(1) - (w * w).sum(1) / 200,
        np.zeros(5),
    )
    answer = graph.post("infer", {"beliefs": ["w"], "quantiles": LEVELS})
    assert answer["report"]["method"] == "ep"
    assert_spread(answer["beliefs"]["w"], draws, weights)
    sample = graph.post("sample", {"count": 3000, "seed": 1, "variables": ["w"]})["samples"]["w"]
    assert_spread(answer["beliefs"]["w"], np.array(sample), np.full(3000, 1 / 3000))


@pytest.mark.parametrize(("rows", "unit"), [(40, 1.0), (200, 1e4)])
def test_robust_regression_with_unknown_noise(client, rows, unit):
    rng, x = regression(rows, 5, 1)
    y = x @ np.arange(5.0) + rng.standard_t(2, rows)
    noise = {"cov": {"formula": "s^2"}, "robust": "student_t", "dof": 3}
    graph = build(
        client,
        [variable("w", shape=[5]), variable("s", "positive"), variable("y", count=rows)],
        [
            factor("prior", "w", cov=100 * unit**2),
            factor("prior", "s", family="log_normal", location=0, scale=10),
            factor("gaussian", "y", mean=formula("x @ w", x=x), **noise),
        ],
        y=unit * y,
    )

    def log_density(u):
        w, log_s = u[:, :5], u[:, 5]
        tails = 2 * np.log1p(((y - w @ x.T) / np.exp(log_s)[:, None]) ** 2 / 3).sum(1)
        return -((w * w).sum(1) + (log_s + np.log(unit)) ** 2) / 200 - rows * log_s - tails

    draws, weights, _ = importance_sample(log_density, np.r_[np.arange(5.0), 0], 10000)
    beliefs = graph.post("infer", {"beliefs": ["w", "s"], "quantiles": LEVELS})["beliefs"]
    assert_spread(beliefs["w"], unit * draws[:, :5], weights)
    assert_spread(beliefs["s"], unit * np.exp(draws[:, 5:]), weights)


@pytest.mark.parametrize("robust", ["student_t", "huber"])
def test_robust_regression_by_a_matrix_predicts_a_missing_reading(client, robust):
    rng, x = regression(41, 5, 5)
    y = x[:40] @ np.arange(5.0) + rng.standard_t(3, 40)
    reading = factor("gaussian", "y", given="w", A=each(x[:, None]), cov=1, robust=robust)
    variables = [variable("w", shape=[5]), variable("y", count=41)]
    graph = build(client, variables, [factor("prior", "w", cov=100), reading], y=[*y, None])

    def energy(r):
        return 2.5 * np.log1p(r * r / 4) if robust == "student_t" else special.huber(1.345, r)

    draws, weights, _ = importance_sample(
        lambda w: -energy(y - w @ x[:40].T).sum(1) - (w * w).sum(1) / 200, np.arange(5.0), 10000
    )
    assert_spread(
        graph.post("infer", {"beliefs": ["w"], "quantiles": LEVELS})["beliefs"]["w"], draws, weights
    )
    noise = Quadrature(lambda r: -energy(r), (-200, 200, 4001))
    mean = weights @ draws @ x[40]
    variance = weights @ (draws @ x[40] - mean) ** 2 + noise.moments(noise.points[0])[1]
    predicted = graph.post("infer", {"beliefs": ["y[-1]"]})["beliefs"]["y[-1]"]
    assert_moments(predicted, mean, variance, 0.02)
    energies = energy(y - draws @ x[:40].T).sum(1) + (draws * draws).sum(1) / 200
    constant = 2.5 * np.log(200 * np.pi) - 41 * noise.free_energy
    expected = weights @ energies + noise.mean(energy(noise.points[0])) + constant
    assert graph.get("free-energy")["energy"] == pytest.approx(expected, abs=0.1)


def test_the_noises_of_a_level(client):
    rng = np.random.default_rng(2)
    y = np.cumsum(rng.normal(0, 0.3, 1000)) + rng.normal(size=1000)

    def log_density(log_q, log_r):
        level, spread = 0, 1e7
        total = 0.01 * (log_q - np.exp(log_q) + log_r - np.exp(log_r))
        step, noise = np.exp(-log_q), np.exp(-log_r)
        for reading in y:
            total = total - (np.log(spread + noise) + (reading - level) ** 2 / (spread + noise)) / 2
            gain = spread / (spread + noise)
            level, spread = level + gain * (reading - level), gain * noise + step
        return total

    truth = Quadrature(log_density, (1, 4, 40), (-0.4, 0.4, 30))
    graph = client.create(level_model(y))
    beliefs = graph.post("infer", {"method": "vmp", "beliefs": ["q", "r"]})["beliefs"]
    for name, logs in zip("qr", truth.points, strict=True):
        assert beliefs[name]["cov"] == pytest.approx(truth.moments(np.exp(logs))[1], rel=0.1)


@pytest.mark.parametrize(("rows", "columns"), [(5, 1), (12, 6)])
def test_a_short_regression_with_unknown_noise_has_students_tails(client, rows, columns):
    rng, x = regression(rows + 1, columns, 6)
    y = rng.normal(size=rows)
    graph = build(
        client,
        [variable("w", shape=[columns]), variable("t", "positive"), variable("y", count=rows + 1)],
        [
            factor("prior", "t", family="gamma", shape=2, rate=1),
            factor("gaussian", "y", mean=formula("x @ w", x=x), precision="t"),
        ],
        y=[*y, None],
    )
    fit, (misfit,), *_ = np.linalg.lstsq(x[:-1], y, rcond=None)
    shape, rate = 2 + (rows - columns) / 2, 1 + misfit / 2
    spread = np.linalg.inv(x[:-1].T @ x[:-1])
    weights = stats.t(2 * shape, fit[:, None], np.sqrt(np.diag(spread) * rate / shape)[:, None])
    beliefs = graph.post("infer", {"method": "vmp", "quantiles": LEVELS})["beliefs"]
    assert beliefs["w"]["cov"] == pytest.approx(spread * rate / (shape - 1), rel=1e-6)
    assert beliefs["w"]["quantiles"] == pytest.approx(weights.ppf(LEVELS), abs=1e-6)
    assert beliefs["t"]["quantiles"] == pytest.approx(stats.gamma(shape).ppf(LEVELS) / rate, 1e-3)
    predicted = (1 + x[-1] @ spread @ x[-1]) * rate / (shape - 1)
    assert beliefs["y"]["cov"][-1] == pytest.approx(predicted, rel=0.05)
    request = {"method": "vmp", "variables": ["w"], "count": 4000, "seed": 1}
    draws = graph.post("sample", request)["samples"]["w"]
    assert np.var(draws, 0) == pytest.approx(weights.var().ravel(), rel=0.08)


def test_many_groups_that_each_have_their_own_noise(client):
    """With more directions than there are groups, errors in the response would pile up."""
    rng = np.random.default_rng(7)
    groups, size = 80, 8
    y = rng.normal(size=(groups, 1)) + rng.normal(size=(groups, size))
    index = np.repeat(np.arange(groups), size).tolist()
    by_group = {"mean": {"var": "mu", "index": index}, "precision": {"var": "t", "index": index}}
    graph = build(
        client,
        [
            variable("m"),
            variable("y", count=y.size),
            variable("mu", count=groups),
            variable("t", "positive", count=groups),
        ],
        [
            factor("gaussian", "mu", mean="m", cov=1),
            factor("prior", "t", family="gamma", shape=2, rate=2),
            factor("gaussian", "y", **by_group),
        ],
        y=y.ravel(),
    )
    centres, means, shape = np.linspace(-1, 1, 41), np.linspace(-7, 7, 281), 2 + size / 2
    rates = 2 + ((y[..., None] - means) ** 2).sum(1) / 2
    links = stats.norm(centres[:, None]).pdf(means)
    evidence = rates**-shape @ links.T
    weights = special.softmax(np.log(evidence).sum(0))
    posterior = rates**-shape * (weights / evidence @ links)
    beliefs = graph.post("infer", {"method": "vmp", "beliefs": ["m", "mu", "t"]})["beliefs"]
    centre, mean, precision = (
        weights @ centres,
        posterior @ means,
        (posterior * shape / rates).sum(1),
    )
    assert_moments(beliefs["m"], centre, weights @ centres**2 - centre**2, 0.02)
    assert_moments(beliefs["mu"], mean, posterior @ means**2 - mean**2, 0.04)
    square = (posterior * shape * (shape + 1) / rates**2).sum(1)
    assert_moments(beliefs["t"], precision, square - precision**2, 0.05)


@pytest.mark.parametrize(
    ("method", "used", "slack"), [("auto", "collapsed", 0.25), ("vmp", "vmp", 0.6)]
)
def test_a_mixture_whose_components_overlap(client, method, used, slack):
    """The posterior is skewed too, which linear response does not restore."""
    rng = np.random.default_rng(3)
    y = 3.2 * (rng.random(400) < 0.4) + rng.normal(size=400)

    def log_density(u):
        shares = special.log_expit(u[:, :1] * [1, -1])
        means, logs = u[:, 1:3], u[:, 3:]
        fits = (shares + logs / 2)[..., None] - np.exp(logs)[..., None] * (
            y - means[..., None]
        ) ** 2 / 2
        priors = shares + stats.norm(0, 20).logpdf(means) + logs - np.exp(logs) / 2
        return np.logaddexp(fits[:, 0], fits[:, 1]).sum(1) + priors.sum(1)

    draws, weights, _ = importance_sample(log_density, np.array([0.4, 0, 3.2, 0, 0]), 6000)
    graph = client.create(mixture_model(y[:, None], 2))
    answer = graph.post("infer", {"method": method, "quantiles": LEVELS})
    beliefs = answer["beliefs"]
    order = np.argsort(np.ravel(beliefs["mu"]["mean"]))
    assert answer["report"]["method"] == used
    request = {"method": method, "count": 3000, "variables": ["w", "mu", "p"], "seed": 5}
    sample = graph.post("sample", request)["samples"]
    truths = {
        "w": special.expit(draws[:, :1] * [1, -1]),
        "mu": draws[:, 1:3],
        "p": np.exp(draws[:, 3:]),
    }
    for name, truth in truths.items():
        assert_spread(beliefs[name], truth, weights, order, slack)
        values = np.reshape(sample[name], (3000, 2))
        drawn = {
            "mean": values.mean(0),
            "cov": values.var(0),
            "quantiles": np.quantile(values, LEVELS, 0).T,
        }
        assert_spread(drawn, truth, weights, order, slack + 0.1)


@pytest.mark.parametrize("twin", [False, True])
def test_a_regressor_far_from_zero_gives_the_same_slopes(client, twin):
    """With a twin of its intercept too, which only the prior tells apart."""
    rng, x = regression(300, 5, 4)
    y = (rng.logistic(size=300) < x[:, 1]).astype(int)
    x = np.column_stack([x, x[:, 0]]) if twin else x
    beliefs = []
    for origin in (0, 1e5):
        moved = x + origin * (np.arange(x.shape[1]) == 1)
        graph = build(
            client,
            [variable("w", shape=[x.shape[1]]), binary("y", 300)],
            [
                factor("prior", "w", cov=[1e18, 1e6, 1e6, 1e6, 1e6, 1][: x.shape[1]]),
                factor("bernoulli", "y", logit=formula("x @ w", x=moved)),
            ],
            y=y,
        )
        beliefs.append(graph.post("infer", {"beliefs": ["w"]})["beliefs"]["w"])
    assert beliefs[1]["mean"][1:5] == pytest.approx(beliefs[0]["mean"][1:5], abs=1e-3)
    assert np.diag(beliefs[1]["cov"])[1:5] == pytest.approx(np.diag(beliefs[0]["cov"])[1:5], 0.02)
