"""The grid on awkward posteriors: far away, many-peaked, walled in, heavy-tailed or improper."""

import numpy as np
import pytest
from approximate_models import (
    Quadrature,
    assert_moments,
    binary,
    build,
    factor,
    formula,
    variable,
)
from grid_models import infer
from scipy import special, stats


@pytest.mark.parametrize(
    ("text", "function", "noise"),
    [("x ^ 2", np.square, 1e-5), ("sin(9 * x)", lambda x: np.sin(9 * x), 1e-3)],
)
def test_every_mode_is_found(client, text, function, noise):
    graph = build(
        client,
        [variable("x"), variable("y")],
        [
            factor("prior", "x", mean=0.3, cov=0.3),
            factor("gaussian", "y", mean={"formula": text}, cov=noise),
        ],
        y=0.6,
    )
    truth = Quadrature(
        lambda x: (
            stats.norm(0.3, 0.3**0.5).logpdf(x) + stats.norm(0.6, noise**0.5).logpdf(function(x))
        ),
        (-4, 4, 100001),
    )
    answer = infer(graph)
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-5)
    assert_moments(answer["beliefs"]["x"], *truth.moments(truth.points[0]), 1e-4)


def test_a_decay_is_found_far_from_its_vague_prior(client):
    t = np.linspace(0, 900, 200)
    y = 5e4 * np.exp(-t / 300) + np.random.default_rng(2).normal(0, 10, 200)
    graph = build(
        client,
        [variable("a"), variable("tau"), variable("y", count=200)],
        [factor("gaussian", "y", mean=formula("a * exp(-t / tau)", t=t), cov=100)]
        + [factor("prior", name, cov=1e12) for name in ("a", "tau")],
        y=y,
    )
    truth = Quadrature(
        lambda a, tau: -((a[..., None] * np.exp(-t / tau[..., None]) - y) ** 2).sum(-1) / 200,
        (49970, 50030, 81),
        (299.7, 300.3, 81),
    )
    beliefs = infer(graph)["beliefs"]
    for axis, name in enumerate(("a", "tau")):
        assert_moments(beliefs[name], *truth.moments(truth.points[axis]), 1e-4)


def test_a_wall_is_integrated_to_the_stated_error(client):
    graph = build(
        client,
        [variable("x"), binary("above", 1)],
        [factor("prior", "x", cov=1), factor("greater", "above", left={"formula": "x^3"}, right=1)],
        above=[1],
    )
    answer = infer(graph)
    error, law = answer["report"]["residual"], stats.truncnorm(1, np.inf)
    assert answer["free_energy"] == pytest.approx(-stats.norm.logsf(1), abs=error)
    assert_moments(answer["beliefs"]["x"], law.mean(), law.var(), error)
    assert min(graph.post("sample", {"count": 5000, "seed": 1})["samples"]["x"]) > 1


def test_moments_that_do_not_exist_are_null(client):
    def variance_with(shape):
        return build(
            client,
            [variable("v", "positive"), variable("y")],
            [
                factor("prior", "v", family="inverse_gamma", shape=shape, scale=1),
                factor("gaussian", "y", cov="v"),
            ],
            y=2,
        )

    belief = infer(variance_with(0.3), quantiles=[0.5], method="grid")["beliefs"]["v"]
    assert (belief["mean"], belief["cov"]) == (None, None)
    assert belief["quantiles"] == pytest.approx([stats.invgamma(0.8, scale=3).median()], 1e-3)
    assert infer(variance_with(1.2), method="grid")["beliefs"]["v"] == {
        "mean": pytest.approx(3 / 0.7),
        "cov": None,
    }


@pytest.mark.parametrize(
    "logit", ["a", "a + b", "a * x + b", "5 * tanh(a) * x", "a * x + 0 * b", "log(1 + a ^ 2)"]
)
def test_an_improper_posterior_is_undefined(client, logit):
    x = [-2, -1, 1, 2]
    rows = {"x": x} if "x" in logit else {}
    graph = build(
        client,
        [variable(name) for name in "ab" if f" {name}" in f" {logit}".replace("(", " ")]
        + [binary("y", 4)],
        [factor("bernoulli", "y", logit=formula(logit, **rows))],
        y=[0, 0, 1, 1] if "x" in logit or "b" in logit else [1] * 4,
    )
    answer = graph.post("infer", {"beliefs": []})
    assert answer["free_energy"] is None
    assert graph.post("infer", {}, status=422)["code"] == "underdetermined"


@pytest.mark.parametrize("place", [-7.3, 9.0])
def test_a_narrow_peak_is_found_far_in_a_priors_tail(client, place):
    x = np.linspace(-12, 12, 200)
    y = 5 * np.exp(-((x - place) ** 2) / 0.03)
    peak = formula("5 * exp(-(x - m)^2 / 0.03)", x=x)
    factors = [factor("prior", "m", mean=0, cov=1), factor("gaussian", "y", mean=peak, cov=0.1)]
    graph = build(client, [variable("m"), variable("y", count=200)], factors, y=y)
    assert graph.get("beliefs?variables=m")["beliefs"]["m"]["mean"] == pytest.approx(
        place, abs=0.01
    )


def test_a_steep_forecast_is_resolved_under_a_vague_prior(client):
    x = np.linspace(-15, 15, 13)
    factors = [
        factor("prior", "c", mean=0, cov=100),
        factor("bernoulli", "y", logit=formula("3 * (x - c)", x=x)),
    ]
    graph = build(client, [variable("c"), binary("y", 13)], factors)
    truth = Quadrature(lambda c: stats.norm.logpdf(c, 0, 10), (-70, 70, 2001))
    expected = truth.mean(special.expit(3 * (x - truth.points[0][:, None])))
    probs = np.array(graph.get("beliefs?variables=y")["beliefs"]["y"]["probs"])
    np.testing.assert_allclose(probs[:, 1], expected, atol=1e-3)
