"""Noise that is a formula of a latent chain, against forward-backward on a fine mesh."""

import numpy as np
import pytest
from approximate_models import assert_gradient, assert_moments, factor, variable
from scipy import optimize, stats
from variational_models import with_gaps

PULL, STEP = 0.9, 0.3  # of the chain of log variances
SPREAD = STEP / (1 - PULL**2)


def simulate(count, level):
    rng = np.random.default_rng(0)
    logs = [rng.normal(0, SPREAD**0.5)]
    for _ in range(count - 1):
        logs.append(rng.normal(PULL * logs[-1], STEP**0.5))
    return np.exp((level + np.array(logs)) / 2) * rng.normal(size=count)


def smooth(y, level):
    """The mesh, each element's belief on it, and log Z."""
    mesh = level + SPREAD**0.5 * np.linspace(-7, 7, 120)
    moves = stats.norm(level + PULL * (mesh[:, None] - level), STEP**0.5).pdf(mesh)
    moves /= moves.sum(1, keepdims=True)
    fits = np.nan_to_num(stats.norm(0, np.exp(mesh / 2)).pdf(y[:, None]), nan=1)
    ahead = stats.norm(level, SPREAD**0.5).pdf(mesh) * (mesh[1] - mesh[0])
    beliefs, behind, log_z = np.empty_like(fits), np.ones_like(mesh), 0
    for t, fit in enumerate(fits):
        log_z += np.log(ahead @ fit)
        beliefs[t] = ahead * fit / (ahead @ fit)
        ahead = beliefs[t] @ moves
    for t in reversed(range(len(y))):
        beliefs[t] *= behind / (beliefs[t] @ behind)
        behind = moves @ (fits[t] * behind)
        behind /= behind.sum()
    return mesh, beliefs, log_z


def volatility_model(y, level, variables=(), factors=(), step=STEP, **reading):
    return {
        "variables": [variable("h", count=len(y)), variable("y", count=len(y)), *variables],
        "factors": [
            factor("prior", "h[0]", mean=level, cov=SPREAD),
            factor("gaussian", "h[1:]", given="h[:-1]", A=PULL, mean=level * (1 - PULL), cov=step),
            factor("gaussian", "y", **(reading or {"cov": {"formula": "exp(h)"}})),
            *factors,
        ],
        "data": {"y": with_gaps(y)},
    }


@pytest.mark.parametrize(
    ("level", "noise"),
    [(0, {"cov": {"formula": "exp(h)"}}), (-9, {"precision": {"formula": "exp(-h / 2)^2"}})],
)
def test_beliefs_and_forecasts(client, level, noise):
    y = simulate(100, level)
    y[[30, -2, -1]], y[50] = np.nan, 0
    mesh, beliefs, log_z = smooth(y, level)
    graph = client.create(volatility_model(y, level, **noise))
    answer = graph.post("infer", {"beliefs": ["h", "y[-1]"], "quantiles": [0.005]})
    assert answer["report"]["method"] == "ep"
    assert answer["free_energy"] == pytest.approx(-log_z, abs=0.1)
    means = beliefs @ mesh
    assert_moments(answer["beliefs"]["h"], means, beliefs @ mesh**2 - means**2, 0.02)

    forecast, laws = answer["beliefs"]["y[-1]"], stats.norm(0, np.exp(mesh / 2))
    assert_moments(forecast, 0, beliefs[-1] @ laws.var(), 0.02)
    tail = optimize.brentq(lambda x: beliefs[-1] @ laws.cdf(x) - 0.005, -100, 0)
    assert forecast["quantiles"] == pytest.approx([tail], rel=0.02)
    draws = graph.post("sample", {"variables": ["y[-1]"], "count": 2000, "seed": 1})["samples"]
    size = beliefs[-1] @ laws.std() * (2 / np.pi) ** 0.5
    assert np.mean(np.abs(draws["y[-1]"])) == pytest.approx(size, rel=0.08)

    shorter = client.create(volatility_model(y[:-1], level, **noise))
    added = graph.get("free-energy")["energy"] - shorter.get("free-energy")["energy"]
    entropies = stats.norm(0, STEP**0.5).entropy() + beliefs[-1] @ laws.entropy()
    assert added == pytest.approx(entropies, abs=0.01)


def test_a_vague_prior_and_data_of_any_size(client):
    y = simulate(100, 0)
    beliefs = []
    for unit in (1, 1e-6, 1e6):
        model = volatility_model(unit * y, 0)
        model["factors"][:2] = [
            factor("prior", "h[0]", cov=1e8),
            factor("gaussian", "h[1:]", given="h[:-1]", cov=STEP),
        ]
        answer = client.create(model).post("infer", {"beliefs": ["h"]})
        assert answer["report"]["method"] == "ep"
        beliefs.append(answer["beliefs"]["h"]["mean"] - 2 * np.log(unit))
    assert np.ptp(beliefs, axis=0).max() < 1e-3


def test_an_unknown_mean_too(client):
    y = 0.7 + simulate(60, 0)
    centres = np.linspace(0.2, 1.2, 21)
    runs = [smooth(y - centre, 0) for centre in centres]
    weights = np.exp([log_z for _, _, log_z in runs]) * stats.norm(0, 10).pdf(centres)
    weights /= weights.sum()
    mesh, beliefs = runs[0][0], np.tensordot(weights, [run[1] for run in runs], 1)
    prior = factor("prior", "m", cov=100)
    model = volatility_model(y, 0, [variable("m")], [prior], mean="m", cov={"formula": "exp(h)"})
    found = client.create(model).post("infer", {"beliefs": ["h", "m"]})["beliefs"]
    means, centre = beliefs @ mesh, weights @ centres
    assert_moments(found["h"], means, beliefs @ mesh**2 - means**2, 0.05)
    assert_moments(found["m"], centre, weights @ centres**2 - centre**2, 0.08)


def test_training(client):
    learned = [variable("q", "positive"), variable("a")]
    optimisers = [factor("optimiser", "q"), factor("optimiser", "a")]
    noise = {"formula": "exp(a + h)"}
    graph = client.create(
        volatility_model(simulate(300, -4), 0, learned, optimisers, "q", cov=noise)
    )
    assert_gradient(graph, {"q": 0.5, "a": -3}, 2e-3)
    result = graph.post("train", {})
    assert result["report"]["stopped"] == "converged"
    assert result["parameters"]["q"] == pytest.approx(STEP, abs=0.15)
    assert result["parameters"]["a"] == pytest.approx(-4, abs=0.7)
