"""Counts that are missing: their quantiles, draws and likeliest values."""

import numpy as np
import pytest
from approximate_models import Quadrature, build, factor, variable
from scipy import stats

LEVELS = [0.025, 0.3, 0.5, 0.9, 0.999]


def quantiles(graph, **options):
    answer = graph.post("infer", {"beliefs": ["n[-1]"], "quantiles": LEVELS, **options})
    return answer["beliefs"]["n[-1]"]["quantiles"]


@pytest.mark.parametrize(
    ("kind", "channels", "law"),
    [
        *(("poisson", {"rate": rate}, stats.poisson(rate)) for rate in (0, 0.01, 3.5, 900, 1e9)),
        *(
            ("binomial", {"trials": n, "probability": p}, stats.binom(n, p))
            for n, p in ((1, 0.6), (12, 0.9), (10**7, 0.2))
        ),
    ],
)
def test_known_parameters(client, kind, channels, law):
    graph = build(client, [variable("n", count=2)], [factor(kind, "n", **channels)])
    np.testing.assert_array_equal(quantiles(graph), law.ppf(LEVELS))
    best = graph.post("map", {})
    around = law.logpmf(np.floor(law.mean()) + np.arange(-2, 3))
    assert best["energy"] == pytest.approx(-2 * around.max(), abs=1e-4)
    assert law.logpmf(best["assignment"]["n"]) == pytest.approx([around.max()] * 2, abs=1e-4)
    draws = np.ravel(graph.post("sample", {"count": 500, "seed": 1})["samples"]["n"])
    assert draws.mean() == pytest.approx(law.mean(), abs=0.13 * law.std())
    assert draws.std() == pytest.approx(law.std(), rel=0.4 if law.mean() < 1 else 0.1)


@pytest.mark.parametrize("method", ["auto", "vmp"])
@pytest.mark.parametrize("seen", [4, 700])
def test_a_gamma_rate(client, method, seen):
    factors = [
        factor("prior", "r", family="gamma", shape=2, rate=0.1),
        factor("poisson", "n", rate="r"),
    ]
    graph = build(
        client, [variable("r", "positive"), variable("n", count=2)], factors, n=[seen, None]
    )
    expected = stats.nbinom(2 + seen, 1.1 / 2.1).ppf(LEVELS)
    np.testing.assert_array_equal(quantiles(graph, method=method), expected)


def test_a_beta_chance(client):
    factors = [
        factor("prior", "p", family="beta", alpha=2, beta=1),
        factor("binomial", "n", trials=20, probability="p"),
    ]
    graph = build(client, [variable("p"), variable("n", count=2)], factors, n=[17, None])
    law = stats.betabinom(20, 19, 4)
    answer = graph.post("infer", {"beliefs": ["n[1]"]})
    assert (answer["report"]["method"], answer["report"]["exact"]) == ("conjugate", True)
    assert answer["beliefs"]["n[1]"] == pytest.approx({"mean": law.mean(), "cov": law.var()})
    assert answer["free_energy"] == pytest.approx(-stats.betabinom.logpmf(17, 20, 2, 1))
    np.testing.assert_array_equal(quantiles(graph), law.ppf(LEVELS))


def test_a_gaussian_log_rate(client):
    factors = [factor("prior", "w", mean=2, cov=1), factor("poisson", "n", log_rate="w")]
    graph = build(client, [variable("w"), variable("n", count=2)], factors, n=[30, None])

    def log_density(w):
        return stats.norm.logpdf(w, 2) + stats.poisson.logpmf(30, np.exp(w))

    truth = Quadrature(log_density, (2, 5, 3001))
    w, counts = truth.points[0], np.arange(150)
    logs = stats.poisson.logpmf(counts, np.exp(w)[:, None])
    expected = np.searchsorted(np.cumsum(truth.mean(np.exp(logs))), LEVELS)
    np.testing.assert_array_equal(quantiles(graph), expected)
    np.testing.assert_allclose(quantiles(graph, method="ep"), expected, rtol=0.03, atol=1)

    joint = log_density(w)[:, None] + logs
    best = graph.post("map", {})
    assert best["energy"] == pytest.approx(-joint.max(), abs=1e-4)
    assert best["assignment"]["n"][1] == joint.max(0).argmax()
    assert best["assignment"]["w"] == pytest.approx(w[joint.max(1).argmax()], abs=1e-3)


def test_a_missing_count_follows_a_hidden_state(client):
    rates, stay = np.array([1, 6]), np.array([[0.9, 0.1], [0.2, 0.8]])
    graph = build(
        client,
        [variable("z", "discrete", states=2, count=3), variable("n", count=3)],
        [
            factor("prior", "z[0]", probs=[0.5, 0.5]),
            factor("table", "z[1:]", given="z[:-1]", probs=stay),
            factor("poisson", "n", rate={"formula": "1 + 5 * z"}),
        ],
        n=[0, 4, None],
    )
    last = (0.5 * stats.poisson.pmf(0, rates) @ stay * stats.poisson.pmf(4, rates)) @ stay
    probs = last / last.sum()
    answer = graph.post("infer", {})
    assert answer["report"]["exact"]
    assert answer["free_energy"] == pytest.approx(-np.log(last.sum()))
    assert answer["beliefs"]["n"]["mean"] == pytest.approx([0, 4, probs @ rates])
    assert answer["beliefs"]["n"]["cov"][2] == pytest.approx(probs @ rates + 25 * probs.prod())
    below = stats.poisson.cdf(np.arange(30)[:, None], rates) @ probs
    assert quantiles(graph) == list(np.searchsorted(below, LEVELS))

    draws = graph.post("sample", {"count": 4000, "seed": 1}, binary=True)["samples"]
    for state, rate in enumerate(rates):
        assert draws["n"][draws["z"][:, 2] == state, 2].mean() == pytest.approx(rate, abs=0.25)
