"""Long experiments on a few unknowns, whose older trials are summed up in a surface."""

import numpy as np
import pytest
from approximate_models import (
    Quadrature,
    assert_gradient,
    assert_moments,
    binary,
    build,
    factor,
    formula,
    variable,
)
from scipy import special, stats


def log_curve(x, hits):
    def log_density(c, s):
        logits = np.exp(s)[..., None] * (x - c[..., None])
        prior = stats.norm.logpdf(c, 0, 2) + stats.norm.logpdf(s)
        return prior + special.log_expit((2 * hits - 1) * logits).sum(-1)

    return log_density


def curve(client, x, hits):
    factors = [
        factor("prior", "c", mean=0, cov=4),
        factor("prior", "s", mean=0, cov=1),
        factor("bernoulli", "y", name="trial", logit=formula("exp(s) * (x - c)", x=x)),
    ]
    return build(client, [variable("c"), variable("s"), binary("y", len(x))], factors, y=hits)


def append(graph, start, x, y, beliefs, **more):
    growth = {"count": {"y": start + len(x)}, "each": {"trial": {"x": x.tolist()}}} | more
    return graph.post("append", growth | {"data": {f"y[{start}:]": y.tolist()}, "beliefs": beliefs})


def test_a_drifting_threshold_is_followed(client):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 3, 900)
    hits = (rng.random(900) < special.expit(2 * (x - 1.5 * (np.arange(900) > 500)))) * 1
    graph = curve(client, x[:400], hits[:400])
    for end in range(420, 901, 20):
        answer = append(graph, end - 20, x[end - 20 : end], hits[end - 20 : end], ["c", "s"])
        if end % 180 == 0:
            truth = Quadrature(log_curve(x[:end], hits[:end]), (-0.7, 1.3, 41), (-0.3, 1.4, 41))
            assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-4)
            for name, values in zip("cs", truth.points, strict=True):
                assert_moments(answer["beliefs"][name], *truth.moments(values), within=1e-4)

    settings = np.linspace(-2, 3, 7)
    growth = {"count": {"y": 907}, "each": {"trial": {"x": settings.tolist()}}}
    ranking = graph.post(
        "information", {"append": growth, "about": ["c", "s"], "candidates": ["y[900:]"]}
    )
    c, s = (values[..., None] for values in truth.points)
    chance = special.expit(np.exp(s) * (settings - c))
    gains = stats.bernoulli.entropy(truth.mean(chance)) - truth.mean(
        stats.bernoulli.entropy(chance)
    )
    np.testing.assert_allclose(ranking["gain"], gains, rtol=1e-3)
    assert ranking["best"] == f"y[{900 + ranking['best_index']}]"


def test_keep_folds_trials_into_a_surface_for_good(client):
    rng = np.random.default_rng(1)
    x = rng.uniform(-2, 3, 1210)
    hits = (rng.random(1210) < special.expit(2 * (x - 0.5))) * 1
    graph = curve(client, x[:10], hits[:10])
    for end in range(50, 1211, 40):
        answer = append(
            graph, end - 40, x[end - 40 : end], hits[end - 40 : end], ["c", "s"], keep=20
        )
    truth = Quadrature(log_curve(x, hits), (0.1, 0.9, 31), (0.2, 1.2, 31))
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-3)
    for name, values in zip("cs", truth.points, strict=True):
        assert_moments(answer["beliefs"][name], *truth.moments(values), within=1e-3)
    assert len(graph.post("infer", {"beliefs": ["y"]})["beliefs"]["y"]["probs"]) == 20


def test_keep_folds_a_conjugate_posterior(client):
    counts = np.random.default_rng(2).poisson(3, 600)
    factors = [
        factor("prior", "rate", family="gamma", shape=1, rate=1),
        factor("poisson", "y", rate="rate"),
    ]
    variables = [variable("rate", "positive"), variable("y", count=20)]
    graph = build(client, variables, factors, y=counts[:20])
    for end in range(40, 601, 20):
        body = {"count": {"y": end}, "data": {"y[-20:]": counts[end - 20 : end]}}
        answer = graph.post("append", {**body, "beliefs": ["rate"], "keep": 30})
    truth = stats.gamma(1 + counts.sum(), scale=1 / 601)
    assert_moments(answer["beliefs"]["rate"], truth.mean(), truth.var(), within=1e-3)
    assert graph.get("export")["variables"][1]["folded"] > 300


def test_a_wild_reading_throws_the_posterior_off_its_surface(client):
    rng = np.random.default_rng(1)
    x = rng.uniform(1, 2, 340)
    y = 0.7 * x + rng.normal(size=340)
    y[320] = 300
    factors = [
        factor("prior", "a", mean=0, cov=100),
        factor("prior", "v", family="half_cauchy", scale=1),
        factor("gaussian", "y", name="trial", mean=formula("a * x", x=x[:300]), cov="v"),
    ]
    variables = [variable("a"), variable("v", "positive"), variable("y", count=300)]
    graph = build(client, variables, factors, y=y[:300])
    for start in range(300, 340, 5):
        answer = append(graph, start, x[start : start + 5], y[start : start + 5], ["a", "v"])
        batch = graph.post("infer", {"beliefs": ["a", "v"], "method": "grid"})
        assert answer["report"]["converged"]
        assert answer["free_energy"] == pytest.approx(batch["free_energy"], abs=1e-4)
        for name, belief in batch["beliefs"].items():
            assert_moments(answer["beliefs"][name], belief["mean"], belief["cov"], within=1e-4)


def test_a_surface_has_the_gradient_of_its_density(client):
    z = np.linspace(-1, 1, 9)
    surface = {
        "type": "surface",
        "over": ["a", "b"],
        "log_values": np.sin(z[:, None] + 2 * z).tolist(),
        "centre": [0, 0.2],
        "frame": [[0.5, 0.1], [0, 0.4]],
        "bounds": [[0, None], [-1, 3]],
    }
    optimisers = [factor("optimiser", name, init=1) for name in "ab"]
    graph = build(client, [variable("a", "positive"), variable("b")], [surface, *optimisers])
    assert_gradient(graph, {"a": 1.3, "b": 0.4}, within=1e-4)
    assert_gradient(graph, {"a": 20.0, "b": 0.4}, within=1e-4)


@pytest.mark.parametrize(
    "change",
    [{"log_values": [[1, 2]]}, {"centre": [0, 0]}, {"frame": "x"}, {"bounds": [[2, 1]]}],
    ids=lambda change: next(iter(change)),
)
def test_a_malformed_surface_is_refused(client, change):
    surface = {"type": "surface", "over": "x", "log_values": [0, 1, 0], "centre": 0, "frame": 1}
    model = {"variables": [variable("x")], "factors": [surface | change]}
    assert next(iter(change)) in client.graph("bad").put("", model, status=422)["detail"]
