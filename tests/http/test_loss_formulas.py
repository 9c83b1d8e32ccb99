"""Formulas in losses. Their gradients are checked with all the others'."""

import numpy as np
import pytest
from documents import Model
from scipy import optimize, special, stats


def normal(**channels):
    model = Model()
    model.add("prior", of=model.variable("x"), mean=1, cov=4)
    return model.add("loss", **channels)


def test_a_function_is_averaged_over_the_belief(client):
    graph = client.create(normal(of="x", function={"formula": "(x - 1)^4"}, weight=2).document())
    answer = graph.get("free-energy")
    assert answer["loss"] == pytest.approx(2 * 3 * 4**2, 1e-7)
    assert answer["report"]["free_energy"] == "quadrature"
    copy = client.create(graph.get("export"))
    copy.post("clamp", {"data": {"x": 4}})
    assert copy.get("free-energy")["loss"] == pytest.approx(2 * 3**4)


def test_an_affine_side_is_exact(client):
    answer = client.create(normal(of={"formula": "3 * x + 1"}, target=2).document()).get(
        "free-energy"
    )
    assert answer["loss"] == pytest.approx((2**2 + 9 * 4) / 2, 1e-12)


def test_a_curve_is_fitted_through_a_loss(client):
    t = np.linspace(0, 9, 31)
    y = 5 * np.exp(-t / 3) + np.random.default_rng(0).normal(size=31) / 10
    model = Model()
    curve = f"{model.parameter('a', 1)} * exp(-t / {model.parameter('tau', 1, 'positive')})"
    model.add(
        "loss", of=model.observed("y", y), target={"formula": curve, "with": {"t": {"each": t}}}
    )
    fitted = client.create(model.document(init=False)).post("train", {})["parameters"]
    expected, _ = optimize.curve_fit(lambda t, a, tau: a * np.exp(-t / tau), t, y)
    np.testing.assert_allclose([fitted["a"], fitted["tau"]], expected, 1e-5)


@pytest.mark.parametrize(
    "channels",
    [
        {"of": {"formula": "x^2"}, "target": 0},
        {"of": "other", "function": {"formula": "x * other"}},
    ],
)
def test_what_cannot_be_averaged_is_refused(client, channels):
    model = normal(**channels)
    model.add("prior", of=model.variable("other"), cov=1)
    assert client.create(model.document()).get("free-energy", status=422)["code"] == "polarity"


@pytest.mark.parametrize(
    "channels",
    [
        {"of": {"formula": "2 * a"}, "target": {"formula": "b + 1"}},
        {"of": "a", "target": 1, "weight": {"formula": "b^2"}},
    ],
)
def test_a_formula_does_not_hide_a_collapse(client, channels):
    model = Model()
    model.parameter("a", 1)
    model.parameter("b", 3)
    graph = client.create(model.add("loss", **channels).document())
    assert graph.post("train", {}, status=422)["code"] == "collapse"


@pytest.mark.parametrize(
    ("channels", "cost"),
    [
        ({"function": {"formula": "log(x)"}}, np.log),
        ({"function": "absolute", "target": 1}, lambda x: abs(x - 1)),
    ],
)
def test_a_skewed_belief_is_not_taken_for_a_gaussian(client, channels, cost):
    model = Model()
    model.add("prior", of=model.variable("x", "positive"), family="gamma", shape=2, rate=1)
    model.add("poisson", of=model.observed("k", [0, 1]), rate="x")
    answer = client.create(model.add("loss", of="x", **channels).document()).get("free-energy")
    assert answer["loss"] == pytest.approx(stats.gamma(3, scale=1 / 3).expect(cost), 2e-3)


def test_a_mixture_is_not_taken_for_a_gaussian(client):
    model = Model()
    model.add("prior", of=model.discrete("z", 2), probs=[0.5, 0.5])
    model.add("gaussian", of=model.variable("x"), switch="z", mean={"by_state": [-5, 5]}, cov=1)
    model.add("loss", of="x", target=0, function="absolute")
    assert client.create(model.document()).get("free-energy")["loss"] == pytest.approx(5, 2e-2)
    belief = client.create(model.document()).post("infer", {"quantiles": [0.25]})["beliefs"]["x"]
    assert belief["quantiles"] == pytest.approx([-5])


def two_humps():
    model = Model()
    model.discrete("z", 2)
    model.add("prior", of="z", probs=model.parameter("weights", [0.3, 0.7], "simplex"))
    model.add(
        "gaussian",
        of=model.variable("x", shape=[2]),
        switch="z",
        mean={"by_state": model.parameter("means", [[-1, 0], [2.5, 2]])},
        cov=model.parameter("cov", [[1.5, 0.4], [0.4, 0.8]], "covariance"),
    )
    return model.add("loss", of="x", target=1, function="huber")


def test_the_gradient_follows_the_whole_shape_of_a_belief(client):
    model = two_humps()
    weights, means, cov = model.values.values()
    normal = np.linspace(-8, 8, 4001)
    mass = stats.norm.pdf(normal) / stats.norm.pdf(normal).sum()
    deviations = np.sqrt(np.diag(cov))
    misses = (means - 1)[:, :, None] + deviations[:, None] * normal  # state, component, point
    slopes = weights[:, None, None] * np.clip(misses, -1, 1)
    answer = client.create(model.document()).get("gradient")
    found = answer["gradient"]
    assert answer["report"]["exact"]
    costs = special.huber(1, misses).sum(1) @ mass
    np.testing.assert_allclose(np.diff(found["weights"]), np.diff(costs), atol=2e-3)
    np.testing.assert_allclose(found["means"], slopes @ mass, atol=2e-3)
    by_variances = slopes.sum(0) @ (mass * normal) / (2 * deviations)
    np.testing.assert_allclose(found["cov"], np.diag(by_variances), atol=2e-3)
