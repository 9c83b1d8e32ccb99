"""Importance sampling over more unknowns than the grid takes, against densities in closed form."""

import numpy as np
import pytest
from approximate_models import (
    Quadrature,
    assert_moments,
    binary,
    build,
    factor,
    formula,
    importance_sample,
    variable,
)
from scipy import optimize, special, stats


def assert_like_sample(belief, draws, weights, within=0.08):
    mean = weights @ draws
    cov = np.reshape(belief["cov"], (len(mean), -1))
    own = {"mean": np.ravel(belief["mean"]), "cov": np.diag(cov)}
    assert_moments(own, mean, weights @ (draws - mean) ** 2, within)


def solved(graph, method, **question):
    answer = graph.post("infer", question)
    assert (answer["report"]["method"], answer["report"]["converged"]) == (method, True)
    assert answer["report"]["free_energy"] == "monte_carlo"
    return answer


class NoisyRegressors:
    """y = w'x + noise, where x is read with noise too. Laplace's joint mode is far off."""

    def __init__(self, client, width, unit=1.0):
        rng = np.random.default_rng(width)
        x = rng.normal(size=(60, width))
        self.seen = x + 0.5 * rng.normal(size=x.shape)
        self.y = x @ rng.normal(size=width) + rng.normal(size=60)
        variables = [variable("w", shape=[width]), variable("s", "positive")]
        variables += [variable(name, shape=[width], count=60) for name in ("x", "seen")]
        factors = [
            factor("prior", "w", cov=100 * unit**2),
            factor("prior", "s", family="log_normal", location=2 * np.log(unit), scale=1),
            factor("prior", "x", cov=1),
            factor("gaussian", "seen", given="x", cov=0.25),
            factor("gaussian", "y", mean={"formula": "w @ x"}, cov="s"),
        ]
        variables.append(variable("y", count=60))
        self.graph = build(client, variables, factors, seen=self.seen, y=unit * self.y)
        start = np.r_[np.linalg.lstsq(0.8 * self.seen, self.y, rcond=None)[0], 0]
        self.draws, self.weights, self.log_z = importance_sample(self.log_density, start, 20000)
        assert self.weights @ self.weights < 1 / 3000

    def forecast(self, u):
        """Of y from what is seen: the means, and their variance."""
        w = u[:, :-1]
        return 0.8 * w @ self.seen.T, np.exp(u[:, -1:]) + 0.2 * (w**2).sum(1, keepdims=True)

    def log_density(self, u):
        mean, variance = self.forecast(u)
        prior = stats.norm.logpdf(u[:, :-1], 0, 10).sum(1) + stats.norm.logpdf(u[:, -1])
        seen = stats.norm.logpdf(self.seen, 0, 1.25**0.5).sum()
        return prior + seen + stats.norm.logpdf(self.y, mean, variance**0.5).sum(1)


@pytest.mark.parametrize("width, unit", [(4, 1), (5, 1e6), (6, 1e-5), (9, 1)])
def test_regression_on_noisy_regressors(client, width, unit):
    model = NoisyRegressors(client, width, unit)
    answer = solved(model.graph, "collapsed", beliefs=["w", "s"])
    expected = 60 * np.log(unit) - model.log_z
    assert answer["free_energy"] == pytest.approx(
        expected, abs=3 * answer["report"]["standard_error"]
    )
    assert_like_sample(answer["beliefs"]["w"], unit * model.draws[:, :-1], model.weights)
    assert_like_sample(answer["beliefs"]["s"], unit**2 * np.exp(model.draws[:, -1:]), model.weights)


def test_the_rest_quantiles_draws_and_tolerance(client):
    model = NoisyRegressors(client, 5)
    w, weights = model.draws[:, 0], model.weights
    forecast, variance = model.forecast(model.draws)
    gain = 0.2 * w / variance[:, 0]
    means = 0.8 * model.seen[0, 0] + gain * (model.y[0] - forecast[:, 0])
    mean = weights @ means
    spread = weights @ ((means - mean) ** 2 + 0.2 - 0.2 * gain * w)

    question = {"beliefs": ["w", "x[0]"], "quantiles": [0.1, 0.9], "tolerance": 1e-10}
    answer = solved(model.graph, "collapsed", **question)
    assert answer["report"]["residual"] < 0.015
    assert answer == model.graph.post("infer", question)
    x = answer["beliefs"]["x[0]"]
    assert_moments({"mean": x["mean"][0], "cov": x["cov"][0][0]}, mean, spread, 0.01)
    below = [weights @ (w < quantile) for quantile in answer["beliefs"]["w"]["quantiles"][0]]
    np.testing.assert_allclose(below, [0.1, 0.9], atol=0.015)

    drawn = model.graph.post("sample", {"count": 2000, "variables": ["w", "x[0]"], "seed": 3})
    first = np.array(drawn["samples"]["x[0]"])[:, 0]
    assert_moments({"mean": first.mean(), "cov": first.var()}, mean, spread, 0.07)
    samples = np.array(drawn["samples"]["w"])
    belief = {"mean": samples.mean(0), "cov": np.cov(samples.T)}
    assert_like_sample(belief, model.draws[:, :-1], weights, 0.1)
    assert abs(np.corrcoef(samples[1:, 0], samples[:-1, 0])[0, 1]) < 0.08


def test_counts_with_extra_zeros(client):
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(80), rng.normal(size=(80, 2))]
    y = rng.poisson(np.exp(x @ [1.5, 0.4, -0.3])) * (rng.random(80) < special.expit(x @ [1, 1, 0]))
    variables = [variable(name, shape=[3]) for name in "ab"]
    factors = [factor("prior", name, cov=4) for name in "ab"]
    factors.append(factor("bernoulli", "z", logit=formula("x @ a", x=x)))
    factors.append(factor("poisson", "y", rate=formula("z * exp(x @ b)", x=x)))
    graph = build(client, [*variables, binary("z", 80), variable("y", count=80)], factors, y=y)

    def log_density(u, join=np.add):
        chance = special.expit(u[:, :3] @ x.T)
        counted = chance * stats.poisson.pmf(y, np.exp(u[:, 3:] @ x.T))
        rows = join(counted, (1 - chance) * (y == 0)) + 1e-300
        return stats.norm.logpdf(u, 0, 2).sum(1) + np.log(rows).sum(1)

    draws, weights, log_z = importance_sample(log_density, np.zeros(6), 10000)
    answer = solved(graph, "collapsed", beliefs=["a", "b"])
    assert answer["free_energy"] == pytest.approx(-log_z, abs=0.06)
    assert_like_sample(answer["beliefs"]["a"], draws[:, :3], weights)
    assert_like_sample(answer["beliefs"]["b"], draws[:, 3:], weights)

    best = optimize.minimize(lambda u: -log_density(u[None], np.maximum)[0], weights @ draws)
    found = graph.post("map", {})
    assert found["energy"] == pytest.approx(best.fun, abs=1e-6)
    np.testing.assert_allclose(found["assignment"]["a"] + found["assignment"]["b"], best.x, 0, 1e-3)


def one_factor(client, prior_mean):
    """Five readings of one hidden number, whose loadings may all change sign."""
    rng = np.random.default_rng(1)
    y = np.outer(rng.normal(size=40), [2, -1, 1, 3, 1]) + rng.normal(size=(40, 5))
    variables = [variable("w", shape=[5]), variable("x", count=40)]
    factors = [
        factor("prior", "w", mean=prior_mean, cov=9),
        factor("prior", "x", cov=1),
        factor("gaussian", "y", mean={"formula": "w * x"}, cov=1),
    ]
    graph = build(client, [*variables, variable("y", shape=[5], count=40)], factors, y=y)

    def log_density(w):
        spread = 1 + (w**2).sum(1)
        fit = ((w @ y.T) ** 2).sum(1) / spread / 2 - 20 * np.log(spread)
        return stats.norm.logpdf(w, prior_mean, 3).sum(1) + stats.norm.logpdf(y).sum() + fit

    return graph, [importance_sample(log_density, np.full(5, sign), 10000) for sign in (1.0, -1.0)]


def test_two_modes_are_weighed_together(client):
    graph, modes = one_factor(client, 0.5)
    log_z = np.logaddexp(modes[0][2], modes[1][2])
    draws = np.concatenate([own for own, _, _ in modes])
    weights = np.concatenate([own * np.exp(log_mass - log_z) for _, own, log_mass in modes])
    assert 0.1 < weights[:10000].sum() < 0.9
    answer = solved(graph, "collapsed", beliefs=["w"])
    assert answer["free_energy"] == pytest.approx(-log_z, abs=0.06)
    assert_like_sample(answer["beliefs"]["w"], draws, weights)


def test_of_mirror_images_one_is_kept(client):
    graph, modes = one_factor(client, 0)
    belief = solved(graph, "collapsed", beliefs=["w"])["beliefs"]["w"]
    draws, weights, _ = modes[0]
    assert_like_sample(
        belief, draws * np.sign(belief["mean"][0] * (weights @ draws[:, 0])), weights
    )


def test_five_spreads_over_binomial_groups(client):
    """Given the shared mean, each spread can be integrated by itself."""
    k = np.array([[1, 9, 4], [5, 5, 6], [2, 3, 8], [7, 6, 9], [0, 4, 10]])
    variables, factors = [variable("mu")], [factor("prior", "mu", cov=4)]
    for j in range(5):
        variables += [variable(f"tau{j}", "positive")]
        variables += [variable(f"{name}{j}", count=3) for name in "tk"]
        factors += [
            factor("prior", f"tau{j}", family="half_normal", scale=1),
            factor("gaussian", f"t{j}", mean="mu", cov={"formula": f"tau{j}^2"}),
            factor("binomial", f"k{j}", trials=10, logit=f"t{j}"),
        ]
    graph = build(client, variables, factors, **{f"k{j}": k[j] for j in range(5)})
    z, weights = special.roots_hermitenorm(60)

    def log_density(mu, tau):
        chance = special.expit(mu[..., None] + tau[..., None] * z)[..., None, None, :]
        rows = stats.binom.pmf(k[..., None], 10, chance) @ weights / weights.sum()
        groups = stats.halfnorm.pdf(tau)[..., None] * rows.prod(-1)
        others = np.log(0.1 * groups[..., 1:].sum(1, keepdims=True)).sum(-1)
        return stats.norm.logpdf(mu, 0, 2) + np.log(groups[..., 0]) + others

    truth = Quadrature(log_density, (-2, 2, 21), (0.05, 4.95, 50))
    answer = solved(graph, "nested", beliefs=["mu", "tau0"])
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=0.1)
    for name, values in zip(["mu", "tau0"], truth.points, strict=True):
        assert_moments(answer["beliefs"][name], *truth.moments(values), within=0.07)


def nested_noises(client, **prior):
    """Three copies of pairs of readings, with a variance between the pairs and one within them.
    Only a mean that is all but known joins them."""
    rng = np.random.default_rng(2)
    y = (0.9 * rng.normal(size=(25, 1)) + rng.normal(size=(25, 2))).ravel()
    variables, factors = [variable("mu")], [factor("prior", "mu", cov=1e-10)]
    for j in "012":
        variables += [variable(name + j, "positive") for name in "vr"]
        variables += [variable("t" + j, count=25), variable("y" + j, count=50)]
        factors += [factor("prior", name + j, **prior) for name in "vr"]
        pairs = {"var": "t" + j, "index": np.repeat(np.arange(25), 2).tolist()}
        factors += [
            factor("gaussian", "t" + j, mean="mu", cov="v" + j),
            factor("gaussian", "y" + j, given=pairs, cov="r" + j),
        ]
    return build(client, variables, factors, y0=y, y1=y, y2=y), y


def test_a_variance_that_may_fade_into_another(client):
    graph, y = nested_noises(client, family="inverse_gamma", shape=1e-3, scale=1e-3)

    def log_density(*logs):
        v, r = np.exp(logs)[..., None]
        sums = stats.norm.logpdf((y[::2] + y[1::2]) / 2**0.5, 0, (2 * v + r) ** 0.5)
        gaps = stats.norm.logpdf((y[::2] - y[1::2]) / 2**0.5, 0, r**0.5)
        priors = sum(stats.invgamma.logpdf(np.exp(u), 1e-3, 0, 1e-3) + u for u in logs)
        return priors + (sums + gaps).sum(-1)

    truth = Quadrature(log_density, (-10, 3, 131), (-3, 3, 61))
    assert 0.05 < truth.mean(truth.points[0] < -3) < 0.5
    answer = solved(graph, "collapsed", beliefs=["v1", "r1"])
    assert answer["free_energy"] == pytest.approx(3 * truth.free_energy, abs=0.08)
    for name, logs in zip(["v1", "r1"], truth.points, strict=True):
        assert_moments(answer["beliefs"][name], *truth.moments(np.exp(logs)), within=0.08)


def test_a_variance_whose_mass_has_no_end_is_named(client):
    graph, _ = nested_noises(client, family="gamma", shape=1e-4, rate=1e-4)
    assert graph.post("infer", {"beliefs": []})["free_energy"] is None
    assert '"v0" is improper' in graph.post("infer", {"beliefs": ["mu"]}, status=422)["detail"]


def test_a_choice_among_many_on_little_data(client):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(25, 1))
    y = (x * np.linspace(-4, 4, 7) + rng.gumbel(size=(25, 7))).argmax(1)
    variables = [variable("w", shape=[7, 1]), variable("y", "discrete", states=7, count=25)]
    factors = [factor("prior", "w", cov=25), factor("softmax", "y", logits=formula("w @ x", x=x))]
    graph = build(client, variables, factors, y=y)

    def log_density(w):
        rows = special.log_softmax(w[:, None] * x, -1)[:, np.arange(25), y]
        return stats.norm.logpdf(w, 0, 5).sum(1) + rows.sum(1)

    draws, weights, log_z = importance_sample(log_density, np.zeros(7), 10000)
    answer = solved(graph, "collapsed", beliefs=["w"])
    assert answer["free_energy"] == pytest.approx(-log_z, abs=0.06)
    assert_like_sample(answer["beliefs"]["w"], draws, weights)


def test_keep_folds_sampled_parameters_into_their_moments(client):
    """At the joint mode the loadings are far too large, and the hidden numbers too small."""
    rng = np.random.default_rng(4)
    y = np.outer(rng.normal(size=300), [2, -1, 1, 3, 1]) + rng.normal(size=(300, 5))
    variables = [variable("w", shape=[5]), variable("x", count=20)]
    variables.append(variable("y", shape=[5], count=20))
    factors = [factor("prior", "w", mean=[2, -1, 1, 3, 1], cov=1), factor("prior", "x", cov=1)]
    factors.append(factor("gaussian", "y", mean={"formula": "w * x"}, cov=1))
    graph = build(client, variables, factors, y=y[:20])
    for first, end in ((20, 60), (60, 300)):
        body = {"count": {"x": end, "y": end}, "data": {f"y[{first}:]": y[first:end].tolist()}}
        answer = graph.post("append", {**body, "beliefs": ["w"], "keep": 30})
    assert graph.get("export")["variables"][1]["folded"] == 270

    def log_density(w):
        spread = 1 + (w**2).sum(1)
        fit = ((w @ y.T) ** 2).sum(1) / spread / 2 - 150 * np.log(spread)
        return stats.norm.logpdf(w, [2, -1, 1, 3, 1]).sum(1) + fit

    draws, weights, _ = importance_sample(log_density, np.array([2.0, -1, 1, 3, 1]), 4000)
    assert_like_sample(answer["beliefs"]["w"], draws, weights, 0.12)
