"""The refining grid, against closed forms and dense quadrature."""

import numpy as np
import pytest
from approximate_models import (
    Quadrature,
    assert_gradient,
    assert_moments,
    binary,
    build,
    each,
    factor,
    formula,
    variable,
)
from grid_models import infer
from scipy import special, stats

LEVELS = [0.025, 0.3, 0.5, 0.975]
STIMULI = np.linspace(-2, 2, 12)
HITS = np.array([0, 0, 0, 0, 1, 0, 0, 1, 1, 1, 1, 1])


def curve(client, stimuli=STIMULI, hits=HITS):
    return build(
        client,
        [variable("c"), variable("s"), binary("hit", len(stimuli))],
        [
            factor("prior", "c", cov=1),
            factor("prior", "s", mean=0.5, cov=0.25),
            factor("bernoulli", "hit", logit=formula("exp(s) * (x - c)", x=stimuli), name="trials"),
        ],
        hit=hits,
    )


def curve_likelihood(c, s):
    logits = np.exp(s)[..., None] * (STIMULI - c[..., None])
    return special.log_expit(logits * (2 * HITS - 1)).sum(-1)


@pytest.fixture(scope="module", name="truth")
def curve_truth():
    return Quadrature(
        lambda c, s: stats.norm.logpdf(c) + stats.norm(0.5, 0.5).logpdf(s) + curve_likelihood(c, s),
        (-6, 6, 601),
        (-3, 4, 401),
    )


def test_a_skewed_posterior_has_its_moments_quantiles_and_energies(client, truth):
    graph = curve(client)
    answer = infer(graph, quantiles=LEVELS)
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-6)
    for axis, name in enumerate("cs"):
        belief = answer["beliefs"][name]
        assert_moments(belief, *truth.moments(truth.points[axis]), 1e-5)
        assert belief["quantiles"] == pytest.approx(truth.quantiles(axis, LEVELS), abs=2e-3)
    c, s = truth.points
    logs = stats.norm.logpdf(c) + stats.norm(0.5, 0.5).logpdf(s) + curve_likelihood(c, s)
    assert graph.get("free-energy")["energy"] == pytest.approx(-truth.mean(logs), abs=1e-5)


def test_predictions_are_no_dimensions(client, truth):
    more = np.linspace(-3, 3, 50)
    answer = infer(curve(client, [*STIMULI, *more], [*HITS.tolist(), *[None] * 50]))
    c, s = (axis[..., None] for axis in truth.points)
    probs = np.array(answer["beliefs"]["hit"]["probs"])[12:, 1]
    assert probs == pytest.approx(truth.mean(special.expit(np.exp(s) * (more - c))), abs=1e-5)
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-6)


def test_draws_and_the_best_follow_the_posterior(client, truth):
    graph = curve(client)
    draws = graph.post("sample", {"count": 40000, "seed": 1, "variables": ["c", "s"]})["samples"]
    for axis, name in enumerate("cs"):
        below = np.less.outer(draws[name], truth.quantiles(axis, LEVELS)).mean(0)
        assert below == pytest.approx(LEVELS, abs=0.008)
    best = graph.post("map", {})["assignment"]
    peak = np.argmax(truth.weights)
    assert [best["c"], best["s"]] == pytest.approx([x.flat[peak] for x in truth.points], abs=0.02)


@pytest.mark.parametrize(("count", "unit"), [(1, 1.0), (15, 1e-5), (10000, 1e4)])
def test_an_unknown_mean_and_precision_have_their_conjugate_answer(client, count, unit):
    y = unit * np.random.default_rng(count).normal(3, 2, count)
    shape, rate = 2.5, 3 * unit**2
    graph = build(
        client,
        [variable("m"), variable("tau", "positive"), variable("y", count=count + 1)],
        [
            factor("prior", "tau", family="gamma", shape=shape, rate=rate),
            factor("prior", "m", precision={"formula": "tau / 4"}),
            factor("gaussian", "y", given="m", precision="tau"),
        ],
        y=[*y, None],
    )
    answer = infer(graph, beliefs=["m", "tau", "y[-1]"], quantiles=LEVELS, method="grid")
    weight, mean = count + 0.25, y.sum() / (count + 0.25)
    a, b = shape + count / 2, rate + (y @ y - weight * mean**2) / 2
    truths = {
        "tau": stats.gamma(a, scale=1 / b),
        "m": stats.t(2 * a, mean, np.sqrt(b / a / weight)),
        "y[-1]": stats.t(2 * a, mean, np.sqrt(b / a * (1 + 1 / weight))),
    }
    for name, law in truths.items():
        assert_moments(answer["beliefs"][name], law.mean(), law.var(), 1e-4)
        assert law.cdf(answer["beliefs"][name]["quantiles"]) == pytest.approx(LEVELS, abs=5e-4)
    evidence = special.gammaln(a) - special.gammaln(shape) + shape * np.log(rate) - a * np.log(b)
    evidence += (np.log(0.25 / weight) - count * np.log(2 * np.pi)) / 2
    assert answer["free_energy"] == pytest.approx(-evidence, abs=1e-5)


def test_bounded_numbers_simplices_and_matrices_are_integrated(client):
    y = np.random.default_rng(1).normal(size=(6, 2)) @ [[1, 0.8], [0, 0.3]]
    graph = build(
        client,
        [
            variable("p"),
            variable("far"),
            variable("w", "simplex", shape=[3]),
            variable("S", "covariance", shape=[2, 2]),
            binary("a", 3),
            binary("b", 2),
            variable("z", "discrete", states=3, count=4),
            variable("y", shape=[2], count=6),
        ],
        [
            factor("prior", "p", family="beta", alpha=0.5, beta=0.5),
            factor("bernoulli", "a", probability="p"),
            factor("prior", "far", family="uniform", low=1000, high=1001),
            factor("bernoulli", "b", probability={"formula": "far - 1000"}),
            factor("prior", "w", concentration=[0.7, 1, 2]),
            factor("prior", "z", probs="w"),
            factor("prior", "S", family="inverse_wishart", degrees=6, scale=1),
            factor("gaussian", "y", cov="S"),
        ],
        a=[0, 0, 0],
        b=[1, 1],
        z=[1, 1, 2, 1],
        y=y,
    )
    beliefs = infer(graph, beliefs=["p", "far", "w", "S"], method="grid")["beliefs"]
    laws = {
        "p": stats.beta(0.5, 3.5),
        "far": stats.beta(3, 1, 1000),
        "w": stats.dirichlet([0.7, 4, 3]),
        "S": stats.invwishart(12, np.eye(2) + y.T @ y),
    }
    for name, law in laws.items():
        size = np.size(law.mean())
        variances = np.reshape(beliefs[name]["cov"], (size, size)).diagonal()
        found = {"mean": np.ravel(beliefs[name]["mean"]), "cov": variances}
        assert_moments(found, np.ravel(law.mean()), np.ravel(law.var()), 1e-3)


def test_four_coefficients_of_a_poisson_regression(client):
    counts = np.array([3, 10, 1, 40])
    mixing = np.tril(np.ones((4, 4)))
    graph = build(
        client,
        [variable("w", shape=[4]), variable("y", count=4)],
        [factor("poisson", "y", log_rate=formula("x @ w", x=mixing))],
        y=counts,
    )
    answer = infer(graph)
    inverse = np.linalg.inv(mixing)  # the rates are independent, and gamma distributed
    belief = answer["beliefs"]["w"]
    assert belief["mean"] == pytest.approx(inverse @ special.digamma(counts), abs=1e-3)
    cov = inverse * special.polygamma(1, counts) @ inverse.T
    np.testing.assert_allclose(belief["cov"], cov, atol=2e-3)
    assert answer["free_energy"] == pytest.approx(np.log(counts).sum(), abs=1e-3)


def test_eight_schools(client):
    y = np.array([28, 8, -3, 7, -1, 1, 18, 12.0])
    noise = np.array([15, 10, 16, 11, 9, 11, 10, 18.0]) ** 2
    graph = build(
        client,
        [variable("mu"), variable("tau", "positive")]
        + [variable(n, count=8) for n in ("theta", "y")],
        [
            factor("prior", "mu", cov=25),
            factor("prior", "tau", family="half_cauchy", scale=5),
            factor("gaussian", "theta", given="mu", cov={"formula": "tau ^ 2"}),
            factor("gaussian", "y", given="theta", cov=each(noise)),
        ],
        y=y,
    )

    def log_density(mu, u):
        spread = np.sqrt(noise + np.exp(2 * u)[..., None])
        prior = stats.norm(0, 5).logpdf(mu) + stats.halfcauchy(0, 5).logpdf(np.exp(u)) + u
        return prior + stats.norm.logpdf(y, mu[..., None], spread).sum(-1)

    truth = Quadrature(log_density, (-30, 35, 131), (-20, 7, 271))
    mu, tau = truth.points[0], np.exp(truth.points[1])
    variance = 1 / (1 / noise + tau[..., None] ** -2)
    theta = variance * (y / noise + (mu / tau**2)[..., None])
    answer = infer(graph)
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-5)
    assert_moments(answer["beliefs"]["mu"], *truth.moments(mu), 1e-4)
    assert_moments(answer["beliefs"]["tau"], *truth.moments(tau), 1e-4)
    assert_moments(answer["beliefs"]["theta"], *truth.moments(theta, variance), 1e-4)
    draws = graph.post("sample", {"count": 4000, "seed": 1, "variables": ["theta"]})["samples"][
        "theta"
    ]
    found = {"mean": np.mean(draws, 0), "cov": np.var(draws, 0)}
    assert_moments(found, *truth.moments(theta, variance), 0.08)


def test_both_variances_of_a_random_walk(client):
    rng = np.random.default_rng(3)
    y = 1000 + np.cumsum(rng.normal(0, 40, 60)) + rng.normal(0, 120, 60)
    graph = build(
        client,
        [variable(n, "positive") for n in "qr"] + [variable(n, count=60) for n in "xy"],
        [factor("prior", n, family="log_normal", location=8, scale=2) for n in "qr"]
        + [
            factor("prior", "x[0]", cov=1e7),
            factor("gaussian", "x[1:]", given="x[:-1]", cov="q"),
            factor("gaussian", "y", given="x", cov="r"),
        ],
        y=y,
    )
    last = []

    def log_density(u, v):
        mean, variance, total = 0, 1e7, stats.norm(8, 2).logpdf(u) + stats.norm(8, 2).logpdf(v)
        for reading in y:
            total += stats.norm.logpdf(reading, mean, np.sqrt(variance + np.exp(v)))
            gain = variance / (variance + np.exp(v))
            last[:] = mean + gain * (reading - mean), gain * np.exp(v)
            mean, variance = last[0], last[1] + np.exp(u)
        return total

    truth = Quadrature(log_density, (-4, 13, 120), (2, 12, 150))
    answer = infer(graph, beliefs=["q", "r", "x[-1]"])
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-4)
    assert_moments(answer["beliefs"]["x[-1]"], *truth.moments(*last), 1e-3)
    for axis, name in enumerate("qr"):
        assert_moments(answer["beliefs"][name], *truth.moments(np.exp(truth.points[axis])), 1e-3)


def test_discrete_neighbours_are_summed_out(client):
    y = np.array([-2.1, -1.7, 0.2, 1.9, 2.4, 2.0, -2.5, 1.6, 2.2, 1.1, -0.9, 3.0] * 2)
    graph = build(
        client,
        [variable("m", shape=[2]), binary("z", 24), variable("y", count=24)],
        [
            factor("prior", "m", mean=[-0.5, 0.5], cov=4),
            factor("prior", "z", probs=[0.5, 0.5]),
            factor("gaussian", "y", switch="z", mean={"by_state": "m"}, cov=1),
        ],
        y=y,
    )

    def fit(mean):
        return stats.norm.pdf(y - mean[..., None]) / 2

    truth = Quadrature(
        lambda a, b: (
            stats.norm(-0.5, 2).logpdf(a)
            + stats.norm(0.5, 2).logpdf(b)
            + np.log(fit(a) + fit(b)).sum(-1)
        ),
        *[(-6, 6, 151)] * 2,
    )
    answer = infer(graph, method="grid")
    a, b = truth.points
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-5)
    probs = np.array(answer["beliefs"]["z"]["probs"])[:, 0]
    assert probs == pytest.approx(truth.mean(fit(a) / (fit(a) + fit(b))), abs=1e-5)


def test_gradients_pass_through_the_grid(client):
    names = {"shape": 2.0, "centre": 0.4, "noise": 0.7, "gain": 1.3}
    graph = build(
        client,
        [variable(name) for name in names]
        + [variable("tau", "positive"), variable("m"), variable("n")]
        + [variable(name, count=3) for name in "xy"],
        [factor("optimiser", name) for name in names]
        + [
            factor("prior", "tau", family="gamma", shape="shape", rate=1),
            factor("prior", "m", mean="centre", cov=1),
            factor("gaussian", "x", given="m", A="gain", precision="tau"),
            factor("gaussian", "y", given="x", cov="noise"),
            factor("poisson", "n", log_rate={"formula": "gain * m"}),
        ],
        y=[0.3, 2.0, -1.0],
        n=3,
    )
    assert_gradient(graph, names, 1e-3)


def test_a_missing_count_is_predicted_and_drawn(client):
    graph = build(
        client,
        [variable("w"), variable("y", count=3)],
        [factor("poisson", "y", log_rate="w")],
        y=[3, 8, None],
    )
    law = stats.nbinom(11, 2 / 3)
    assert_moments(infer(graph, beliefs=["y[2]"])["beliefs"]["y[2]"], law.mean(), law.var(), 1e-5)
    draws = graph.post("sample", {"count": 20000, "seed": 1, "variables": ["y[2]"]})["samples"][
        "y[2]"
    ]
    assert np.bincount(draws)[:12] / 20000 == pytest.approx(law.pmf(range(12)), abs=0.008)


def test_a_mixture_may_be_written_as_a_formula(client):
    y = np.array([-0.3, 0.4, 2.2, 1.7, 2.9, 0.1])
    factors = [
        factor("prior", "z", probs=[0.5, 0.5]),
        factor("prior", "a", mean=2, cov=1),
        factor("prior", "v", family="log_normal", location=-1, scale=0.5),
        factor("gaussian", "y", mean={"formula": "a * z"}, cov="v"),
    ]
    variables = [variable("a"), variable("v", "positive"), binary("z", 6), variable("y", count=6)]

    def log_density(a, u):
        sd = np.exp(u / 2)[..., None]
        rows = (stats.norm.pdf(y, 0, sd) + stats.norm.pdf(y, a[..., None], sd)) / 2
        return stats.norm.logpdf(a, 2) + stats.norm.logpdf(u, -1, 0.5) + np.log(rows).sum(-1)

    truth = Quadrature(log_density, (-3, 7, 201), (-4, 2, 121))
    answer = infer(build(client, variables, factors, y=y))
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-4)
    assert_moments(answer["beliefs"]["v"], *truth.moments(np.exp(truth.points[1])), 1e-3)


def test_a_formula_may_read_a_hidden_state_too(client):
    graph = build(
        client,
        [variable("a"), variable("b"), variable("z", "discrete", states=2), binary("y", 3)],
        [
            factor("optimiser", "b", init=1),
            factor("prior", "z", probs=[0.5, 0.5]),
            factor("prior", "a", cov=1),
            factor("bernoulli", "y", logit={"formula": "a * z + b"}),
        ],
        y=[1, 0, 0],
    )
    truth = Quadrature(
        lambda z, a: (
            stats.norm.logpdf(a) + special.log_expit(a * z + 1) + 2 * special.log_expit(-a * z - 1)
        ),
        (0, 1, 2),
        (-8, 8, 161),
    )
    beliefs = infer(graph)["beliefs"]
    assert beliefs["z"]["probs"] == pytest.approx(truth.weights.sum(1), abs=1e-6)
    assert_moments(beliefs["a"], *truth.moments(truth.points[1]), 1e-5)
    assert_gradient(graph, {"b": 1.0}, 1e-4)


def test_repeated_rows_count_as_often_as_they_occur(client):
    rng = np.random.default_rng(5)
    x = rng.integers(-2, 3, 600)
    y = 1 * (rng.logistic(size=600) < x - 0.5)
    factors = [
        factor("prior", "c", mean=0, cov=4),
        factor("optimiser", "s", init=1),
        factor("bernoulli", "y", logit=formula("s * (x - c)", x=x)),
    ]
    graph = build(client, [variable("c"), variable("s"), binary("y", 600)], factors, y=y)

    def log_density(c):
        return stats.norm.logpdf(c, 0, 2) + special.log_expit((2 * y - 1) * (x - c[:, None])).sum(1)

    truth = Quadrature(log_density, (-0.5, 1.5, 101))
    answer = graph.post("infer", {"beliefs": ["c"]})
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-6)
    assert_moments(answer["beliefs"]["c"], *truth.moments(truth.points[0]), within=1e-5)
    assert_gradient(graph, {"s": 1.2}, within=1e-3)
