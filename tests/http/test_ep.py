"""Expectation propagation, against closed forms, quadrature and importance sampling."""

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
    importance_sample,
    variable,
)
from scipy import optimize, special, stats


def infer(graph, **options):
    answer = graph.post("infer", options)
    assert (answer["report"]["method"], answer["report"]["converged"]) == ("ep", True)
    return answer


def assert_like_sample(belief, draws, weights, within):
    size = draws.shape[1]
    cov = np.ravel(belief["cov"])
    found = {"mean": np.ravel(belief["mean"]), "cov": cov[:: size + 1] if cov.size > size else cov}
    mean = weights @ draws
    assert_moments(found, mean, weights @ (draws - mean) ** 2, within)


@pytest.mark.parametrize("prior", [1.0, 1e4, None])
def test_logistic_regression(client, prior):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(130, 6)) * [1, 1, 1, 30, 0.1, 1]
    y = (rng.random(130) < special.expit(x @ [1, -1, 0.5, 0.02, 3, 0])).astype(int)
    graph = build(
        client,
        [variable("w", shape=[6]), binary("y", 130)],
        [factor("bernoulli", "y", logit=formula("x @ w", x=x))]
        + ([factor("prior", "w", cov=prior)] if prior else []),
        y=[*y[:120].tolist(), *[None] * 10],
    )

    def log_density(w):
        fit = special.log_expit(w @ x[:120].T * (2 * y[:120] - 1)).sum(1)
        return fit + (stats.norm(0, prior**0.5).logpdf(w).sum(1) if prior else 0)

    draws, weights, log_z = importance_sample(log_density, np.zeros(6))
    answer = infer(graph)
    assert_like_sample(answer["beliefs"]["w"], draws, weights, 0.03)
    assert answer["free_energy"] == pytest.approx(-log_z, abs=0.05)
    predicted = weights @ special.expit(draws @ x[120:].T)
    assert np.array(answer["beliefs"]["y"]["probs"])[120:, 1] == pytest.approx(predicted, abs=0.005)
    sample = graph.post("sample", {"count": 3000, "seed": 1, "variables": ["y[120:]"]})["samples"][
        "y[120:]"
    ]
    assert np.mean(sample, 0) == pytest.approx(predicted, abs=0.04)


@pytest.mark.parametrize("level", [0.0, 11.0])
def test_poisson_regression(client, level):
    rng = np.random.default_rng(1)
    x = np.column_stack([np.ones(41), rng.normal(size=(41, 4))])
    truth = np.array([level, 0.5, -0.5, 0.2, 0])
    y = rng.poisson(np.exp(x[:40] @ truth))
    graph = build(
        client,
        [variable("w", shape=[5]), variable("y", count=41)],
        [factor("prior", "w", cov=100), factor("poisson", "y", log_rate=formula("x @ w", x=x))],
        y=[*y.tolist(), None],
    )
    draws, weights, log_z = importance_sample(
        lambda w: (
            stats.norm(0, 10).logpdf(w).sum(1)
            + stats.poisson.logpmf(y, np.exp(w @ x[:40].T)).sum(1)
        ),
        truth,
    )
    answer = infer(graph, beliefs=["w", "y[-1]"])
    assert_like_sample(answer["beliefs"]["w"], draws, weights, 0.03)
    assert answer["free_energy"] == pytest.approx(-log_z, abs=0.05)
    rates = np.exp(draws @ x[40])
    mean = weights @ rates
    assert_moments(answer["beliefs"]["y[-1]"], mean, mean + weights @ (rates - mean) ** 2, 0.02)
    sample = graph.post("sample", {"count": 4000, "seed": 1, "variables": ["y[-1]"]})["samples"][
        "y[-1]"
    ]
    assert_moments(answer["beliefs"]["y[-1]"], np.mean(sample), np.var(sample), 0.06)


def fixed_point(x, log_likelihood):
    """The mean and covariance of plain, damped expectation propagation under a unit prior."""
    points, weights = np.polynomial.hermite_e.hermegauss(20)
    pulls, precisions = np.zeros(len(x)), np.ones(len(x))
    for _ in range(40):
        cov = np.linalg.inv(np.eye(x.shape[1]) + x.T * precisions @ x)
        mean, variances = cov @ x.T @ pulls, np.sum(x @ cov * x, 1)
        cavity = 1 / variances - precisions
        pull = x @ mean / variances - pulls
        s = pull / cavity + points[:, None] / cavity**0.5
        shares = special.softmax(log_likelihood(s) + np.log(weights)[:, None], axis=0)
        tilted = np.sum(shares * s, 0)
        precision = 1 / np.sum(shares * (s - tilted) ** 2, 0)
        pulls += 0.6 * (precision * tilted - pull - pulls)
        precisions += 0.6 * (precision - cavity - precisions)
    return mean, cov


@pytest.mark.parametrize("kind", ["bernoulli", "poisson"])
def test_many_rows_on_two_threads_come_to_the_plain_fixed_point(client, start_server, kind):
    rng = np.random.default_rng(6)
    x = rng.normal(size=(1501, 27)) + 0.3
    linear = x @ rng.normal(size=27) / 12
    if kind == "bernoulli":
        y, outcome, link = rng.binomial(1, special.expit(linear)), binary("y", len(x)), "logit"
        mean, cov = fixed_point(x, lambda s: y * s + special.log_expit(-s))
    else:
        y, outcome, link = rng.poisson(np.exp(linear)), variable("y", count=len(x)), "log_rate"
        mean, cov = fixed_point(x, lambda s: y * s - np.exp(s))
    variables = [variable("w", shape=[27]), outcome]
    factors = [factor("prior", "w", cov=1), factor(kind, "y", **{link: formula("x @ w", x=x)})]
    for own in client, start_server("--isa", "portable").client():
        belief = infer(build(own, variables, factors, y=y.tolist()), beliefs=["w"])["beliefs"]["w"]
        assert np.abs((belief["mean"] - mean) / np.diag(cov) ** 0.5).max() < 1e-4
        np.testing.assert_allclose(np.diag(belief["cov"]), np.diag(cov), rtol=0.01)


def test_a_regressor_that_is_given_twice_only_widens_its_prior(client):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 6))
    y = rng.binomial(1, special.expit(x.sum(1)))
    once, twice = (
        infer(
            build(
                client,
                [variable("w", shape=[len(cov)]), binary("y", len(y))],
                [
                    factor("bernoulli", "y", logit=formula("x @ w", x=design)),
                    factor("prior", "w", cov=cov),
                ],
                y=y.tolist(),
            ),
            beliefs=["w"],
        )
        for design, cov in [(x, [10] + [1] * 5), (np.column_stack([3 * x[:, 0], x]), [1] * 7)]
    )
    assert twice["free_energy"] == pytest.approx(once["free_energy"], abs=1e-6)
    means = [answer["beliefs"]["w"]["mean"][-5:] for answer in (once, twice)]
    np.testing.assert_allclose(*means, atol=1e-5)


def test_softmax_regression(client):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(60, 2))
    y = np.argmax(x @ [[1, 0, -1], [0, 1, -1]] + rng.gumbel(size=(60, 3)), 1)
    graph = build(
        client,
        [variable("W", shape=[3, 2]), variable("y", "discrete", states=3, count=60)],
        [factor("prior", "W", cov=4), factor("softmax", "y", logits=formula("W @ x", x=x))],
        y=y,
    )

    def log_density(w):
        logs = special.log_softmax(w.reshape(-1, 3, 2) @ x.T, 1)
        return stats.norm(0, 2).logpdf(w).sum(1) + logs[:, y, np.arange(60)].sum(1)

    draws, weights, log_z = importance_sample(log_density, np.zeros(6), 20000)
    answer = infer(graph)
    assert_like_sample(answer["beliefs"]["W"], draws, weights, 0.04)
    assert answer["free_energy"] == pytest.approx(-log_z, abs=0.08)


def test_one_game_of_trueskill_has_its_closed_form(client):
    means, variances, noise, margin = np.array([20.0, 31.0]), np.array([69.0, 16.0]), 17.0, 0.74
    graph = build(
        client,
        [variable("skill", count=2), variable("form", count=2), binary("won", 1)],
        [
            factor(
                "prior", "skill", mean={"each": means.tolist()}, cov={"each": variances.tolist()}
            ),
            factor("gaussian", "form", given="skill", cov=noise),
            factor("greater", "won", left="form[0]", right="form[1]", margin=margin),
        ],
        won=[1],
    )
    c = np.sqrt(variances.sum() + 2 * noise)
    t = (means[0] - means[1] - margin) / c
    v = stats.norm.pdf(t) / stats.norm.cdf(t)
    answer = infer(graph)
    after = variances * (1 - variances / c**2 * v * (v + t))
    assert_moments(answer["beliefs"]["skill"], means + variances / c * v * [1, -1], after, 1e-6)
    assert answer["free_energy"] == pytest.approx(-stats.norm.logcdf(t), abs=1e-6)


@pytest.mark.parametrize("with_performances", [False, True])
def test_a_league_has_its_ratings(client, with_performances):
    rng = np.random.default_rng(3)
    home, away = np.array([rng.choice(7, 2, replace=False) for _ in range(40)]).T
    skills = rng.normal(1500, 200, 7)
    won = (skills[home] - skills[away] + rng.normal(0, 200, 40) > 0).astype(int)
    sides = [{"var": "skill", "index": side.tolist()} for side in (home, away)]
    variables = [variable("skill", count=7), binary("won", 40)]
    factors = [factor("greater", "won", left=sides[0], right=sides[1], cov=4e4)]
    if with_performances:
        variables += [variable(name, count=40) for name in "ab"]
        factors = [
            factor("gaussian", n, given=s, cov=2e4) for n, s in zip("ab", sides, strict=True)
        ]
        factors.append(factor("greater", "won", left="a", right="b"))
    graph = build(
        client, variables, [factor("prior", "skill", mean=1500, cov=9e4), *factors], won=won
    )
    draws, weights, log_z = importance_sample(
        lambda z: (
            stats.norm(0, 1.5).logpdf(z).sum(1)
            + special.log_ndtr((z[:, home] - z[:, away]) * (2 * won - 1)).sum(1)
        ),
        np.zeros(7),
    )
    answer = infer(graph, beliefs=["skill"])
    assert_like_sample(answer["beliefs"]["skill"], 1500 + 200 * draws, weights, 0.05)
    assert answer["free_energy"] == pytest.approx(-log_z, abs=0.05)


def test_censored_readings(client):
    seen = np.array([0.2, -1.1, 0.7, 0.9])
    graph = build(
        client,
        [variable("m"), variable("y", count=10), binary("over", 6)],
        [
            factor("prior", "m", cov=100),
            factor("gaussian", "y", given="m", cov=1),
            factor("greater", "over", left="y[4:]", right=1),
        ],
        y=[*seen, *[None] * 6],
        over=[1] * 6,
    )
    truth = Quadrature(
        lambda m: (
            stats.norm(0, 10).logpdf(m)
            + stats.norm.logpdf(seen - m[:, None]).sum(1)
            + 6 * stats.norm.logcdf(m - 1)
        ),
        (-3, 6, 1001),
    )
    answer = infer(graph)
    assert_moments(answer["beliefs"]["m"], *truth.moments(truth.points[0]), 0.005)
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=0.005)


def test_gradients_are_those_of_its_free_energy(client):
    rng = np.random.default_rng(4)
    names = {"drift": 0.3, "gain": 0.8, "bias": -0.2, "noise": 0.5}
    graph = build(
        client,
        [variable(name) for name in names]
        + [variable("x", count=20), binary("y", 20), binary("z", 20)],
        [factor("optimiser", name) for name in names]
        + [
            factor("prior", "x[0]", cov=1),
            factor("gaussian", "x[1:]", given="x[:-1]", cov="drift"),
            factor("bernoulli", "y", logit={"formula": "gain * x + bias"}),
            factor("greater", "z", left="x", margin="bias", cov="noise"),
        ],
        y=rng.integers(2, size=20),
        z=rng.integers(2, size=20),
    )
    infer(graph, beliefs=[])
    assert_gradient(graph, names, 1e-3)


def test_a_wall_that_a_parameter_moves_has_no_gradient(client):
    for count in (1, 6):
        graph = build(
            client,
            [variable("x", count=count), variable("m"), variable("edge"), binary("over", count)],
            [
                factor("optimiser", "edge", init=0.5),
                factor("prior", "m", cov=1),
                factor("gaussian", "x", given="m", cov=1),
                factor("greater", "over", left="x", right="edge"),
            ],
            over=[1] * count,
        )
        problem = graph.get("gradient", status=422)
        assert (problem["code"], "give it noise" in problem["detail"]) == ("polarity", True)


def test_too_few_sweeps_are_reported(client):
    x = np.random.default_rng(5).normal(size=(50, 5))
    graph = build(
        client,
        [variable("w", shape=[5]), binary("y", 50)],
        [factor("prior", "w", cov=9), factor("bernoulli", "y", logit=formula("x @ w", x=x))],
        y=(x[:, 0] > 0).astype(int),
    )
    report = graph.post("infer", {"max_sweeps": 2})["report"]
    assert (report["converged"], report["sweeps"], report["residual"] > 0.01) == (False, 2, True)
    infer(graph)


def test_what_is_not_linear_is_refused(client):
    graph = build(
        client,
        [variable("w", shape=[5]), binary("y", 1)],
        [factor("prior", "w", cov=1), factor("bernoulli", "y", logit={"formula": "w @ w"})],
        y=[1],
    )
    for method, words in (("ep", "linear combinations"), ("grid", "at most 4")):
        problem = graph.post("infer", {"method": method}, status=422)
        assert (problem["code"], words in problem["detail"]) == ("polarity", True)


def separable(client, *priors):
    x = np.random.default_rng(2).normal(size=(30, 5))
    factors = [*priors, factor("bernoulli", "y", logit=formula("x @ w", x=x))]
    return build(client, [variable("w", shape=[5]), binary("y", 30)], factors, y=1 * (x[:, 0] > 0))


def test_separable_data_without_a_prior_has_no_posterior(client):
    graph = separable(client)
    answer = graph.post("infer", {"beliefs": []})
    assert (answer["free_energy"], "improper" in answer["report"]["undefined"]) == (None, True)
    assert graph.post("infer", {"beliefs": ["w"]}, status=422)["code"] == "underdetermined"


def test_on_separable_data_the_posterior_scales_with_a_huge_prior(client):
    answers = [
        separable(client, factor("prior", "w", mean=0, cov=scale**2)).post("infer", {})
        for scale in (1e3, 1e9)
    ]
    assert all(answer["report"]["converged"] for answer in answers)
    assert answers[1]["free_energy"] == pytest.approx(answers[0]["free_energy"], abs=0.01)
    narrow, wide = (answer["beliefs"]["w"]["mean"][0] for answer in answers)
    assert wide == pytest.approx(1e6 * narrow, rel=0.01)


def test_a_circle_of_sure_wins_is_impossible(client):
    factors = [
        factor("prior", "s", mean=0, cov=1),
        factor("greater", "won", left="s[1,2,3,4,5,0]", right="s"),
    ]
    graph = build(client, [variable("s", count=6), binary("won", 6)], factors, won=[1] * 6)
    assert graph.post("infer", {}, status=422)["code"] == "impossible_data"


@pytest.mark.parametrize("kind", ["bernoulli", "poisson"])
def test_the_best_assignment_fills_in_missing_outcomes(client, kind):
    rng = np.random.default_rng(5)
    x = rng.normal(size=(90, 6))
    is_binary = kind == "bernoulli"
    y = rng.binomial(1, special.expit(x[:80, 0])) if is_binary else rng.poisson(np.exp(x[:80, 0]))
    link = {"logit" if is_binary else "log_rate": formula("x @ w", x=x)}
    graph = build(
        client,
        [variable("w", shape=[6]), binary("y", 90) if is_binary else variable("y", count=90)],
        [factor("prior", "w", cov=4), factor(kind, "y", **link)],
        y=[*y.tolist(), *[None] * 10],
    )
    best = graph.post("map", {})
    w, outcomes = (np.array(best["assignment"][name], float) for name in "wy")

    def law(w):
        return stats.bernoulli(special.expit(x @ w)) if is_binary else stats.poisson(np.exp(x @ w))

    def energy(w):
        return -law(w).logpmf(outcomes).sum() - stats.norm.logpdf(w, 0, 2).sum()

    assert best["energy"] == pytest.approx(energy(w), abs=1e-6)
    assert optimize.minimize(energy, w).fun == pytest.approx(energy(w), abs=1e-6)
    assert np.array_equal(outcomes[80:], law(w).logpmf(np.arange(50)[:, None]).argmax(0)[80:])


def test_many_censored_readings_each_have_their_truncated_moments(client):
    means = np.linspace(-3, 3, 40)
    graph = build(
        client,
        [variable("t", count=40), binary("over", 40)],
        [factor("prior", "t", mean=each(means), cov=1), factor("greater", "over", left="t")],
        over=np.ones(40, int),
    )
    answer = infer(graph, beliefs=["t"])
    assert_moments(answer["beliefs"]["t"], *stats.truncnorm.stats(-means, np.inf, means), 2e-4)
    assert answer["free_energy"] == pytest.approx(-stats.norm.logcdf(means).sum(), abs=1e-3)


def test_a_count_that_is_partly_missing_is_not_set_aside(client):
    factors = [factor("prior", "w", cov=1), factor("poisson", "n", log_rate="w")]
    graph = build(client, [variable("w"), variable("n", shape=[2])], factors, n=[9, None])
    reply = graph.request("POST", "infer", {"method": "ep", "beliefs": ["w"]})
    assert "part of an outcome is missing" in reply.body["detail"]
