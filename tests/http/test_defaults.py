"""Training with nothing said about where to start or how far to step."""

import numpy as np
import pytest
from documents import Model
from scipy import optimize, special


def hidden_markov(y, states):
    model = Model()
    model.discrete("z", states, count=len(y))
    level = np.full(states, 1 / states)
    model.add("prior", of="z[0]", probs=model.parameter("first", level, "simplex"))
    moves = model.parameter("moves", [level] * states, "simplex")
    model.add("table", of="z[1:]", given="z[:-1]", probs=moves)
    mean = {"by_state": model.parameter("mean", level)}
    cov = {"by_state": model.parameter("cov", level, "positive")}
    return model.add("gaussian", of=model.observed("y", y), switch="z", mean=mean, cov=cov)


def test_a_small_model_with_hidden_states_looks_past_its_first_minimum(client, shared):
    durations = np.loadtxt(shared / "data/series/geyser.csv", delimiter=",", skiprows=1)[:, 1]
    document = hidden_markov(durations, 3).document(init=False)
    assert client.create(document).post("train", {"restarts": 0})["free_energy"] > 200
    answer = client.create(document).post("train", {})
    assert answer["free_energy"] == pytest.approx(195.17, abs=0.01)  # the best of hmmlearn's
    assert answer["report"]["converged"]


@pytest.mark.parametrize("centre", [0, 2000, 1e6])
def test_a_start_far_above_the_minimum_is_not_taken_for_it(client, centre):
    rng = np.random.default_rng(0)
    x = rng.normal(size=50) * max(1, centre / 100)
    counts = rng.poisson(np.exp(1 + x / x.std() / 2))
    design = np.column_stack([np.ones(50), x / x.std()])
    best = optimize.minimize(lambda w: np.sum(np.exp(design @ w) - counts * (design @ w)), [0, 0])
    for seed in range(4):
        model = Model()
        formula = f"{model.parameter('a', 0)} + {model.parameter('b', 0)} * x"
        model.observed("x", x + centre)
        model.add("poisson", of=model.observed("y", counts), log_rate={"formula": formula})
        answer = client.create(model.document(init=False)).post("train", {"seed": seed})
        assert answer["free_energy"] == pytest.approx(best.fun + special.gammaln(counts + 1).sum())


@pytest.mark.parametrize("kind", ["real", "positive"])
def test_a_start_lies_inside_a_bounded_prior(client, kind):
    model = Model()
    model.add("poisson", of=model.observed("y", [21, 25, 26]), rate=model.parameter("r", 1, kind))
    model.add("prior", of="r", family="uniform", low=20, high=30)
    answer = client.create(model.document(init=False)).post("train", {})
    assert answer["parameters"]["r"] == pytest.approx(24, 1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_probability_starts_between_zero_and_one(client, seed):
    model = Model()
    model.add("data", of=model.discrete("y", 2, count=4), value=[0, 1, 0, 0])
    model.add("bernoulli", of="y", probability=model.parameter("p", 1, "positive"))
    answer = client.create(model.document(init=False)).post("train", {"seed": seed})
    assert answer["parameters"]["p"] == pytest.approx(0.25, 1e-5)


@pytest.mark.parametrize("unit", [1e-5, 1e4])
def test_batches_reach_the_optimum_in_any_units(client, unit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    y = unit * (3 * x + 10 + rng.normal(size=60))
    model = Model()
    slope, offset = model.parameter("a", 0), model.parameter("b", 0)
    noise = model.parameter("s", 1, "positive")
    model.add("gaussian", of="y", given=model.variable("x"), A=slope, mean=offset, cov=noise)
    model.variable("y")
    cases = [{"x": a, "y": b} for a, b in zip(x, y, strict=True)]
    graph = client.create(model.document(init=False))
    fitted = graph.post("train", {"cases": cases, "batch": 6, "steps": 600})["parameters"]
    np.testing.assert_allclose([fitted["a"], fitted["b"]], np.polyfit(x, y, 1), 0.01)


def test_an_undirected_graph_without_data_is_refused(client):
    model = Model()
    model.discrete("s", 2, count=2)
    model.add("potential", over=["s[0]", "s[1]"], log_values=model.parameter("J", np.eye(2)))
    problem = client.create(model.document()).post("train", {}, status=422)
    assert problem["code"] == "collapse"
    assert "no data" in problem["detail"]


def test_a_network_without_noise_only_runs_forwards(client):
    model = Model()
    model.add("prior", of=model.variable("x"), cov=1)
    model.add("network", of=model.variable("y"), given="x", weights=[[[1], [2]], [[1, 1]]])
    graph = client.create(model.document())
    problem = graph.post("infer", {"data": {"y": 0.5}}, status=422)
    assert problem["code"] == "polarity"
    assert '"x"' in problem["detail"]
    forwards = graph.post("infer", {"data": {"x": 0.5}})["beliefs"]["y"]["mean"]
    assert forwards == pytest.approx(np.tanh(0.5) + np.tanh(1))


@pytest.mark.parametrize(
    ("formula", "curve", "truth"),
    [
        ("a * t / (b + t)", lambda t, a, b: a * t / (b + t), [2000, 40]),
        (
            "900 * logistic((t - a) / b)",
            lambda t, a, b: 900 * special.expit((t - a) / b),
            [150, 20],
        ),
        (
            "900 * exp(-((t - a) / b)^2)",
            lambda t, a, b: 900 * np.exp(-(((t - a) / b) ** 2)),
            [270, 8],
        ),
    ],
)
def test_a_curve_is_fitted_without_a_start(client, formula, curve, truth):
    t = np.linspace(1, 300, 60)
    y = curve(t, *truth) + 10 * np.random.default_rng(0).normal(size=60)
    model = Model()
    model.observed("t", t)
    model.parameter("a", 0)
    model.parameter("b", 0)
    noise = model.parameter("noise", 1, "positive")
    model.add("gaussian", of=model.observed("y", y), mean={"formula": formula}, cov=noise)
    fitted = client.create(model.document(init=False)).post("train", {})["parameters"]
    expected, _ = optimize.curve_fit(curve, t, y, truth)
    np.testing.assert_allclose([fitted["a"], abs(fitted["b"])], expected, 1e-4)


def test_a_wild_value_does_not_raise_the_floor_of_the_other_states(client):
    y = np.random.default_rng(0).normal(size=100)
    fitted = client.create(hidden_markov([*y, 1e9], 2).document(init=False)).post("train", {})
    assert max(fitted["parameters"]["cov"]) == pytest.approx(y.var())


def test_cases_that_are_stacked_give_what_they_give_apart(client):
    rng = np.random.default_rng(0)
    model = Model()
    model.add(
        "prior",
        of=model.discrete("z", ["1", "2"]),
        probs=model.parameter("w", [0.4, 0.6], "simplex"),
    )
    mean = {"by_state": model.parameter("mean", [[0, 1], [2, 3]], array=True)}
    model.add("gaussian", of=model.variable("y", shape=[2]), switch="z", mean=mean, cov=1)
    model.add("prior", of="mean", cov=2)
    cases = [{"y": [rng.normal(), rng.normal() if i % 4 else None]} for i in range(40)]
    cases += [{"z": "2", "y": [3, 3]}, {"z": "1"}, {}]
    stacked = client.create(model.document()).post("train", {"cases": cases})
    model.variable("unused", count=1)  # an array keeps them apart
    model.add("prior", of="unused", cov=1)
    apart = client.create(model.document()).post("train", {"cases": cases})
    assert stacked["free_energy"] == pytest.approx(apart["free_energy"], 1e-10)
    np.testing.assert_allclose(
        stacked["parameters"]["mean"], apart["parameters"]["mean"], atol=1e-4
    )


@pytest.mark.parametrize(("bad", "code"), [({"z": 1}, "impossible_data"), ({"z": 2}, "invalid")])
def test_a_bad_case_among_many_is_named(client, bad, code):
    model = Model()
    model.add("prior", of=model.discrete("z", 2), probs=[1, 0])
    model.add("gaussian", of=model.variable("y"), mean=model.parameter("mean", 0), cov=1)
    cases = [*({"y": y} for y in range(30)), bad]
    problem = client.create(model.document()).post("train", {"cases": cases}, status=422)
    assert problem["code"] == code
    assert problem["pointer"].startswith("/cases/30")
