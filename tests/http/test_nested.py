"""Hierarchical models that are not Gaussian, against quadrature over each group in turn."""

import numpy as np
import pytest
from approximate_models import Quadrature, assert_moments, build, factor, formula, variable
from scipy import special, stats

SUCCESSES = np.array([1, 7, 2, 4, 9, 3])


@pytest.mark.parametrize("groups", [2, 6])
def test_the_spread_between_binomial_groups(client, groups):
    """The joint density has no mode, as it rises without end when the spread shrinks."""
    k = SUCCESSES[:groups]
    factors = [
        factor("prior", "mu", mean=0, cov=4),
        factor("prior", "tau", family="half_normal", scale=1),
        factor("gaussian", "t", mean="mu", cov={"formula": "tau^2"}),
        factor("binomial", "k", trials=10, logit="t"),
    ]
    arrays = [variable(name, count=groups) for name in "tk"]
    graph = build(client, [variable("mu"), variable("tau", "positive"), *arrays], factors, k=k)
    z, weights = special.roots_hermitenorm(40)

    def log_density(mu, tau):
        chance = special.expit(mu[..., None] + tau[..., None] * z)[..., None, :]
        each = stats.binom.pmf(k[:, None], 10, chance) @ weights / weights.sum()
        return stats.norm.logpdf(mu, 0, 2) + stats.halfnorm.logpdf(tau) + np.log(each).sum(-1)

    truth = Quadrature(log_density, (-6, 6, 49), (0.05, 4.95, 50))
    answer = graph.post("infer", {"beliefs": ["mu", "tau"]})
    assert (answer["report"]["method"], answer["report"]["converged"]) == ("nested", True)
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=0.01)
    for name, values in zip(["mu", "tau"], truth.points, strict=True):
        assert_moments(answer["beliefs"][name], *truth.moments(values), within=0.02)


@pytest.mark.parametrize("kind", ["binomial", "poisson"])
def test_conjugate_groups_under_unknown_shapes(client, kind):
    k = SUCCESSES
    family, likelihood = {
        "binomial": (
            {"family": "beta", "alpha": "a", "beta": "b"},
            {"trials": 10, "probability": "p"},
        ),
        "poisson": ({"family": "gamma", "shape": "a", "rate": "b"}, {"rate": "p"}),
    }[kind]
    factors = [factor("prior", name, family="log_normal", location=0, scale=1) for name in "ab"]
    factors += [factor("prior", "p", **family), factor(kind, "k", **likelihood)]
    variables = [variable(name, "positive") for name in "ab"]
    variables += [variable("p", "positive", count=6), variable("k", count=6)]
    graph = build(client, variables, factors, k=k)

    def log_density(u, v):
        a, b = np.exp(u)[..., None], np.exp(v)[..., None]
        law = stats.betabinom(10, a, b) if kind == "binomial" else stats.nbinom(a, b / (1 + b))
        return stats.norm.logpdf(u) + stats.norm.logpdf(v) + law.logpmf(k).sum(-1)

    truth = Quadrature(log_density, (-5, 5, 51), (-5, 5, 51))
    a, b = np.exp(truth.points)
    first = stats.beta(a + 1, b + 9) if kind == "binomial" else stats.gamma(a + 1, 0, 1 / (b + 1))
    answer = graph.post("infer", {"beliefs": ["a", "p[0]"]})
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-3)
    assert_moments(answer["beliefs"]["a"], *truth.moments(a), within=2e-3)
    mean, variance = truth.moments(first.mean(), first.var())
    assert_moments(answer["beliefs"]["p[0]"], mean, variance, within=2e-3)

    draws = graph.post("sample", {"count": 400, "variables": ["p[0]"], "seed": 1})["samples"]
    assert np.mean(draws["p[0]"]) == pytest.approx(mean, abs=0.2 * variance**0.5)
    parts = graph.get("free-energy?by=factor")
    assert parts["free_energy"] == pytest.approx(answer["free_energy"])
    u, v = truth.points
    prior_energy = truth.mean(u - stats.norm.logpdf(u) + v - stats.norm.logpdf(v))
    assert sum(share["energy"] for share in list(parts["factors"].values())[:2]) == pytest.approx(
        prior_energy, abs=2e-3
    )


def test_a_coefficient_in_a_formula_is_a_hyperparameter(client):
    """Counts over a chain with unknown memory. The truth filters the chain on a mesh."""
    k = np.array([2, 4, 9, 12, 8, 7, 3, 1, 0, 1, 2, 1, 5, 6, 11, 9])
    step = {"formula": "1 + phi * (before - 1)", "with": {"before": "h[:-1]"}}
    factors = [
        factor("prior", "phi", family="uniform", low=-1, high=1),
        factor("prior", "q", family="log_normal", location=-1, scale=0.5),
        factor("prior", "h[0]", mean=1, cov=1),
        factor("gaussian", "h[1:]", mean=step, cov="q"),
        factor("poisson", "k", log_rate="h"),
    ]
    arrays = [variable(name, count=len(k)) for name in "hk"]
    graph = build(client, [variable("phi"), variable("q", "positive"), *arrays], factors, k=k)
    h, width = np.linspace(-4, 4, 50, retstep=True)

    def log_density(phi, u):
        means = 1 + phi[..., None, None] * (h[:, None] - 1)
        moves = width * stats.norm.pdf(h, means, np.exp(u / 2)[..., None, None])
        mass = width * stats.norm.pdf(h, 1)[None, :] * stats.poisson.pmf(k[0], np.exp(h))
        for count in k[1:]:
            mass = mass @ moves * stats.poisson.pmf(count, np.exp(h))
        return np.log(mass.sum((-1, -2)) / 2) + stats.norm.logpdf(u, -1, 0.5)

    truth = Quadrature(log_density, (-0.975, 0.975, 40), (-3, 1, 15))
    answer = graph.post("infer", {"beliefs": ["phi", "q"]})
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=0.02)
    assert_moments(answer["beliefs"]["phi"], *truth.moments(truth.points[0]), within=0.02)
    assert_moments(answer["beliefs"]["q"], *truth.moments(np.exp(truth.points[1])), within=0.02)


def test_the_constants_of_nonlinear_dynamics_are_not_hyperparameters(client):
    step = {"formula": "p + k[0] * sin(k[1] * p + k[2]) + k[3] * p + k[4]", "with": {"p": "x[:-1]"}}
    factors = [factor("prior", name, cov=1) for name in ("k", "x[0]")]
    factors += [
        factor("gaussian", "x[1:]", mean=step, cov=1),
        factor("gaussian", "y", given="x", cov=1),
    ]
    variables = [variable("k", shape=[5]), *(variable(name, count=12) for name in "xy")]
    plan = build(client, variables, factors, y=np.arange(12)).post("plan", {})["plan"]
    assert [step["method"] for step in plan] == ["laplace"]


def test_the_noise_of_a_factor_analysis(client):
    """Laplace's method converges slowly here, and its F is far out if it is stopped early. The
    joint mode is on a ridge, as the factors may rotate."""
    rng = np.random.default_rng(1)
    y = rng.normal(size=(33, 2)) @ rng.normal(size=(2, 33)) + 0.5 * rng.normal(size=(33, 33))
    graph = build(
        client,
        [
            variable("W", shape=[33, 2]),
            variable("s", "positive"),
            variable("x", shape=[2], count=33),
            variable("y", shape=[33], count=33),
        ],
        [
            factor("prior", "W", cov=10),
            factor("prior", "x", cov=1),
            factor("prior", "s", family="log_normal", location=0, scale=1),
            factor("gaussian", "y", given="x", A="W", precision="s"),
        ],
        y=y,
    )
    answer = graph.post("infer", {"beliefs": ["s"]})
    assert answer["report"]["method"] == "nested"
    at_mode = graph.post("infer", {"beliefs": ["s"], "method": "laplace", "max_sweeps": 60})
    assert at_mode["report"]["converged"]
    points, energies = answer["beliefs"]["s"]["mean"] + np.linspace(-0.8, 0.8, 9), []
    for point in points:
        graph.post("clamp", {"data": {"s": point}})
        energies.append(graph.post("infer", {"beliefs": []})["free_energy"])
    weights = special.softmax(np.negative(energies))
    mean = weights @ points
    variance = weights @ (points - mean) ** 2
    assert_moments(answer["beliefs"]["s"], mean, variance, 0.02)
    assert at_mode["beliefs"]["s"]["cov"] == pytest.approx(variance, rel=0.4)


def gamma_regression(client, copies):
    """Each copy of one level has its own coefficient, so the truth is in two dimensions."""
    y = np.array([0.3, 1.1, 2.5, 0.9])
    rate = formula("k * exp(-(x @ b))", x=np.repeat(np.eye(copies), len(y), 0))
    factors = [
        factor("prior", "b", cov=9),
        factor("prior", "k", family="log_normal", location=0.5, scale=0.1),
        factor("prior", "y", family="gamma", shape="k", rate=rate),
    ]
    variables = [variable("b", shape=[copies]), variable("k", "positive")]
    variables.append(variable("y", "positive", count=copies * len(y)))

    def log_density(b, u):
        k = np.exp(u)[..., None]
        own = stats.gamma.logpdf(y, k, 0, np.exp(b)[..., None] / k).sum(-1)
        own += stats.norm.logpdf(b, 0, 3)
        return own + (copies - 1) * special.logsumexp(own, 0) + stats.norm.logpdf(u, 0.5, 0.1)

    truth = Quadrature(log_density, (-3, 4, 71), (-0.2, 1.2, 41))
    graph = build(client, variables, factors, y=np.tile(y, copies))
    return graph, truth.moments(truth.points[0])


@pytest.mark.parametrize("copies, method", [(6, "collapsed"), (65, "nested")])
def test_a_gamma_regression_allows_for_its_skew(client, copies, method):
    """The mode is 0.2 standard deviations below the mean."""
    graph, (mean, variance) = gamma_regression(client, copies)
    answer = graph.post("infer", {"beliefs": ["b"]})
    assert answer["report"]["method"] == method
    np.testing.assert_allclose(answer["beliefs"]["b"]["mean"], mean, atol=0.06 * variance**0.5)


def test_a_deadline_cuts_the_grid_short(client):
    graph, (mean, variance) = gamma_regression(client, 65)
    answer = graph.post("infer", {"beliefs": ["b"], "deadline_ms": 1})
    assert (answer["report"]["method"], answer["report"]["converged"]) == ("nested", False)
    np.testing.assert_allclose(answer["beliefs"]["b"]["mean"], mean, atol=0.5 * variance**0.5)


def test_a_firm_prior_is_never_taken_for_improper(client):
    """A population's counts. At absurd noises, the inner solver's log Z is all rounding."""
    rng = np.random.default_rng(0)
    x = [1.0]
    for _ in range(59):
        x.append(x[-1] + 0.5 * (1 - np.exp(x[-1]) / 30) + rng.normal(0, 0.2))
    step = {"formula": "u + r * (1 - exp(u) / K)", "with": {"u": "x[:-1]"}}
    priors = {"r": (-1, 1), "K": (3, 1), "q": (-1.5, 0.5)}
    factors = [
        *(
            factor("prior", name, family="log_normal", location=location, scale=scale)
            for name, (location, scale) in priors.items()
        ),
        factor("prior", "x[0]", mean=1, cov=1),
        factor("gaussian", "x[1:]", mean=step, cov={"formula": "q^2"}),
        factor("poisson", "y", log_rate="x"),
    ]
    variables = [variable(name, "positive") for name in priors]
    variables += [variable(name, count=60) for name in "xy"]
    graph = build(client, variables, factors, y=rng.poisson(np.exp(x)))
    beliefs = graph.post("infer", {"beliefs": list(priors)})["beliefs"]
    for name, truth in {"r": 0.5, "K": 30, "q": 0.2}.items():
        assert abs(beliefs[name]["mean"] - truth) < 3 * beliefs[name]["cov"] ** 0.5 < truth
