"""Robust noise under the Laplace solver, against optimisers and draws from the true posterior."""

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.special
import scipy.stats
from approximate_models import build, factor, formula, importance_sample, variable
from laplace_models import LAPLACE, assert_gradient_near, laplace

ROBUST = [
    ({"robust": "huber", "threshold": 0.8}, lambda r: np.where(r < 0.8, r * r / 2, 0.8 * r - 0.32)),
    ({"robust": "cauchy"}, lambda r: (1 + 3) / 2 * np.log1p(r * r)),
    ({"robust": "student_t", "dof": 5}, lambda r: (5 + 3) / 2 * np.log1p(r * r / 5)),
]


@pytest.mark.parametrize(("noise", "penalty"), ROBUST)
def test_robust_noise_is_normalised_and_resists_outliers(client, noise, penalty):
    y = 2 * np.random.default_rng(0).normal(size=(25, 3))
    y[:3] += 100
    model = {
        "variables": [variable("m", shape=[3]), variable("y", shape=[3], count=25)],
        "factors": [{"type": "gaussian", "of": "y", "mean": "m", "cov": 4, **noise}],
        "data": {"y": y},
    }
    volume = scipy.integrate.quad(lambda r: 8 * 4 * np.pi * r * r * np.exp(-penalty(r)), 0, np.inf)[
        0
    ]

    def energy(m):
        return (penalty(np.linalg.norm(y - m, axis=1) / 2) + np.log(volume)).sum()

    graph = client.create(model)
    answer, mode = graph.post("map", LAPLACE), laplace(energy, np.zeros(3))[0]
    np.testing.assert_allclose(answer["assignment"]["m"], mode, atol=1e-5)
    assert answer["energy"] == pytest.approx(energy(mode))
    known = graph.post("infer", {"data": {"m": [1, 2, 3]}})
    assert known["free_energy"] == pytest.approx(energy(np.array([1, 2, 3])))


def test_robust_noise_is_learned_by_maximum_likelihood(client):
    y = 5 + 2 * np.random.default_rng(0).standard_t(3, size=300)
    model = {
        "variables": [variable("m"), {"name": "v", "type": "positive"}, variable("y", count=300)],
        "factors": [
            {
                "type": "gaussian",
                "of": "y",
                "given": "m",
                "cov": "v",
                "robust": "student_t",
                "dof": 3,
            },
            *({"type": "optimiser", "of": name} for name in "mv"),
        ],
        "data": {"y": y},
    }
    _, centre, scale = scipy.stats.t.fit(y, fdf=3)
    learned = client.create(model).post("train", {})["parameters"]
    assert learned == pytest.approx({"m": centre, "v": scale**2}, rel=1e-3)


@pytest.mark.parametrize(
    ("noise", "channel"),
    [
        ({"dof": 3}, "dof"),
        ({"robust": "huber", "threshold": 0}, "threshold"),
        ({"robust": "soft"}, "robust"),
    ],
)
def test_robust_settings_are_checked(client, noise, channel):
    model = {
        "variables": [variable("x")],
        "factors": [{"type": "gaussian", "of": "x", "cov": 1, **noise}],
    }
    assert client.graph("refused").put("", model, status=422)["pointer"] == f"/factors/0/{channel}"


def test_a_long_plate_keeps_each_rows_own_noise_and_weight(client):
    """It is linearised a piece at a time."""
    rng, count = np.random.default_rng(0), 2500
    t, cov = rng.uniform(0, 2, count), rng.uniform(0.01, 1, count)
    y = np.exp(0.7 * t) + np.sqrt(cov) * rng.standard_t(3, count)
    curve = {"mean": formula("exp(a * t)", t=t), "cov": {"each": cov}, "robust": "huber"}
    model = {
        "variables": [variable("a"), variable("y", count=count)],
        "factors": [{"type": "gaussian", "of": "y", **curve}],
        "data": {"y": y},
    }
    belief = client.create(model).post("infer", LAPLACE)["beliefs"]["a"]
    fitted = np.exp(belief["mean"] * t)
    residuals, slopes = (y - fitted) / np.sqrt(cov), t * fitted / np.sqrt(cov)
    weights = np.minimum(1, 1.345 / np.abs(residuals))
    assert weights * slopes @ residuals == pytest.approx(0, abs=1e-3)
    within = np.sqrt(2 * np.pi) * scipy.special.erf(1.345 / np.sqrt(2))
    information = within / (within + 2 * np.exp(-(1.345**2) / 2) / 1.345)
    assert belief["cov"] == pytest.approx(1 / (np.minimum(weights, information) @ slopes**2), 1e-9)


def test_a_regression_has_the_spread_and_evidence_of_its_posterior(client):
    law = scipy.stats.t(4)
    rng = np.random.default_rng(1)
    x = rng.normal(size=(120, 3))
    y = law.rvs(120, random_state=rng) + 40 * (np.arange(120) < 12)
    reading = factor("gaussian", "y", mean=formula("x @ w", x=x), cov=1, robust="student_t")
    graph = build(client, [variable("w", shape=[3]), variable("y", count=120)], [reading], y=y)
    draws, weights, log_z = importance_sample(
        lambda w: law.logpdf(y - w @ x.T).sum(1), np.zeros(3), 3000
    )
    answer = graph.post("infer", LAPLACE)
    deviations = np.sqrt(np.diag(np.cov(draws.T, aweights=weights)))
    assert np.sqrt(np.diag(answer["beliefs"]["w"]["cov"])) == pytest.approx(deviations, rel=0.1)
    assert answer["free_energy"] == pytest.approx(-log_z, abs=0.5)


@pytest.mark.parametrize(("kind", "size"), [("pose2", 3), ("pose3", 6)])
def test_a_lone_edge_has_the_spread_of_its_noise_and_no_evidence(client, kind, size):
    edge = factor("between", "x[1]", given="x[0]", cov=1e-6, robust="huber")
    origin = [0, 0, 0] if size == 3 else [0, 0, 0, 0, 0, 0, 1]
    graph = build(client, [{"name": "x", "type": kind, "count": 2}], [edge], **{"x[0]": origin})
    lengths = np.linspace(0, 50, 5001)
    density = lengths ** (size - 1) * np.exp(-scipy.special.huber(1.345, lengths))
    deviation = 1e-3 * np.sqrt(density @ lengths**2 / density.sum() / size)
    answer = graph.post("infer", {"beliefs": ["x[1]"]})
    assert np.sqrt(np.diag(answer["beliefs"]["x[1]"]["cov"])) == pytest.approx(deviation, rel=0.1)
    assert answer["free_energy"] == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("robust", ["huber", "student_t"])
def test_a_smoothers_gradient_follows_its_weights(client, robust):
    rng = np.random.default_rng(1)
    y = np.cumsum(rng.normal(0, 0.5, 100)) + rng.standard_t(3, 100)
    values = {"q": 3, "v": 0.1}
    graph = build(
        client,
        [*(variable(name, count=100) for name in "xy"), *(variable(n, "positive") for n in values)],
        [
            factor("prior", "x[0]", cov=100),
            factor("gaussian", "x[1:]", given="x[:-1]", cov="q"),
            factor("gaussian", "y", given="x", cov="v", robust=robust),
            *(factor("optimiser", name, init=value) for name, value in values.items()),
        ],
        y=y,
    )
    assert_gradient_near(graph, values, 0.1)
