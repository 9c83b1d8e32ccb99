"""Where the Laplace solver starts, on models that give it little help."""

import numpy as np
import pytest
from approximate_models import formula, variable

LAPLACE = {"method": "laplace", "tolerance": 1e-16}


def test_a_start_chooses_the_mode(client):
    square = {"type": "constraint", "over": [{"formula": "x^2"}], "equals": 4, "cov": 0.1}
    for start in (-1, 1):
        graph = client.create({"variables": [variable("x", start=start)], "factors": [square]})
        assert graph.post("map", LAPLACE)["assignment"]["x"] == pytest.approx(2 * start)


def test_a_start_outside_a_domain_is_left_or_refused(client):
    def graph_for(text):
        factor = {"type": "constraint", "over": [{"formula": text}], "equals": 1, "cov": 0.1}
        return client.create({"variables": [variable("x")], "factors": [factor]})

    best = graph_for("log(x - 20)").post("map", LAPLACE)["assignment"]
    assert best["x"] == pytest.approx(20 + np.e)
    assert "`start`" in graph_for("log(-1 - x^2)").post("map", LAPLACE, status=422)["detail"]


def test_range_and_bearing_tracking_converges_by_default(client):
    steps, rng = 10000, np.random.default_rng(0)
    motion = np.kron([[1, 1], [0, 0.99]], np.eye(2))
    noise = np.repeat([1e-4, 1e-2], 2)
    truth = np.zeros((steps, 4))
    truth[0] = [30, 40, 0, 0]
    for t in range(1, steps):
        truth[t] = motion @ truth[t - 1] + np.sqrt(noise) * rng.normal(size=4)
    ranges = np.hypot(*truth[:, :2].T) + rng.normal(size=steps)
    bearings = np.arctan2(truth[:, 1], truth[:, 0]) + 0.02 * rng.normal(size=steps)
    turned = "atan2(p[1] * cos(b) - p[0] * sin(b), p[0] * cos(b) + p[1] * sin(b))"
    bearing = {"formula": turned, "with": {"p": "x", "b": {"each": bearings}}}
    distance = {"formula": "sqrt(p[0]^2 + p[1]^2)", "with": {"p": "x"}}
    model = {
        "variables": [variable("x", shape=[4], count=steps)],
        "factors": [
            {"type": "prior", "of": "x[0]", "mean": 0, "cov": 1e4},
            {"type": "gaussian", "of": "x[1:]", "given": "x[:-1]", "A": motion, "cov": noise},
            {"type": "gaussian", "of": {"each": ranges}, "mean": distance, "cov": 1},
            {"type": "constraint", "over": [bearing], "cov": 0.02**2},
        ],
    }
    answer = client.create(model).post("infer", {}, binary=True)
    assert (answer["report"]["method"], answer["report"]["converged"]) == ("laplace", True)
    errors = (answer["beliefs"]["x"]["mean"] - truth)[..., None]
    squares = errors.transpose(0, 2, 1) @ np.linalg.solve(answer["beliefs"]["x"]["cov"], errors)
    assert squares.mean() == pytest.approx(4, rel=0.25)


@pytest.mark.parametrize(("centre", "spread"), [(300, 20), (0, 1e6)])
@pytest.mark.parametrize("prior", [[], [{"type": "prior", "of": "w", "cov": 1e6}]])
def test_poisson_regression_starts_well_on_large_regressors(client, prior, centre, spread):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(300), rng.normal(centre, spread, (300, 15))])
    y = rng.poisson(np.exp((x[:, 1] - centre) / spread / 2)).astype(float)
    model = {
        "variables": [variable("w", shape=[16]), variable("y", count=300)],
        "factors": [{"type": "poisson", "of": "y", "log_rate": formula("x @ w", x=x)}, *prior],
        "data": {"y": y},
    }
    answer = client.create(model).post("map", LAPLACE)
    w = np.array(answer["assignment"]["w"])
    assert answer["report"]["sweeps"] < 15
    slopes = x.T @ (y - np.exp(x @ w)) - len(prior) * w / 1e6
    np.testing.assert_allclose(slopes / np.abs(x).mean(axis=0), 0, atol=1e-7)


@pytest.mark.parametrize(
    ("text", "x", "truth", "sd"),
    [
        ("a * (1 - exp(-b * x))", (77, 760), (239, 5.5e-4), 0.01),
        ("a * exp(-x / b)", (0, 1e-6), (3e-9, 3e-7), 1e-12),
        ("sqrt((a - x)^2 + b)", (6e6, 6.01e6), (6.003e6, 4e6), 1e-3),
    ],
)
def test_a_fit_far_from_one_needs_no_start(client, text, x, truth, sd):
    x, (a, b) = np.linspace(*x, 20), truth
    y = eval(text.replace("^", "**"), {"a": a, "b": b, "x": x, "exp": np.exp, "sqrt": np.sqrt})
    fit = {"type": "gaussian", "of": {"each": y}, "mean": formula(text, x=x), "cov": sd**2}
    best = client.create({"variables": [variable("a"), variable("b")], "factors": [fit]}).post(
        "map", {"method": "laplace"}
    )
    assert (best["assignment"]["a"], best["assignment"]["b"]) == pytest.approx(
        truth, rel=1e-6, abs=0
    )


@pytest.mark.parametrize("level", [0, 12])
def test_a_walk_of_log_rates_reaches_its_one_mode(client, level):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(level + np.cumsum(rng.normal(0, 0.1, 200)))).astype(float)
    factors = [
        {"type": "prior", "of": "x[0]", "mean": 0, "cov": 100},
        {"type": "gaussian", "of": "x[1:]", "given": "x[:-1]", "cov": 0.01},
        {"type": "poisson", "of": "y", "log_rate": "x"},
    ]
    variables = [variable("x", count=200), variable("y", count=200)]
    graph = client.create({"variables": variables, "factors": factors, "data": {"y": counts}})
    x = np.array(graph.post("map", LAPLACE)["assignment"]["x"])
    slope = np.exp(x) - counts - np.diff(np.diff(x) / 0.01, prepend=x[0] / 100, append=0)
    assert np.abs(slope / (1 + counts)).max() < 1e-5
