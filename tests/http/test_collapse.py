"""Graphs whose energy could be lowered everywhere."""

import itertools

import numpy as np
import pytest
from documents import Model, plain
from scipy import special


def test_an_ising_model_recovers_its_couplings(client):
    rng = np.random.default_rng(0)
    grid = np.arange(16).reshape(4, 4)
    left = np.r_[grid[:, :-1].ravel(), grid[:-1].ravel()]
    right = np.r_[grid[:, 1:].ravel(), grid[1:].ravel()]
    couplings = rng.uniform(-0.6, 0.6, 24)
    states = np.array(list(itertools.product((0, 1), repeat=16)))
    agreement = np.where(states[:, left] == states[:, right], 1, -1)
    drawn = rng.choice(len(states), 3000, p=special.softmax(agreement @ couplings))

    model = Model()
    model.discrete("s", 2, count=16)
    model.add(
        "potential",
        over=[{"var": "s", "index": left}, {"var": "s", "index": right}],
        log_values=model.parameter("tables", np.zeros((24, 2, 2)), array=True),
    )
    graph = client.create(model.document(init=False))
    answer = graph.post("train", {"cases": plain([{"s": s} for s in states[drawn]])})
    tables = np.array(answer["parameters"]["tables"])
    assert answer["report"]["converged"]
    np.testing.assert_allclose(
        np.einsum("eij,ij->e", tables, [[1, -1], [-1, 1]]) / 4, couplings, atol=0.08
    )
    scores = tables[np.arange(24), states[:, left], states[:, right]].sum(1)
    assert answer["objective"] == pytest.approx(-special.log_softmax(scores)[drawn].sum())


def test_inputs_stay_clamped_in_the_free_graph(client):
    """A product of two experts on y, given x, is the regression with twice the noise in each."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=30)
    y = 2 * x + rng.normal(size=30)
    model = Model()
    slope, noise = model.parameter("slope", 0), model.parameter("noise", 1, "positive")
    model.variable("x"), model.variable("y")
    for name in ("one", "other"):
        model.add("gaussian", of="y", given="x", A=slope, cov=noise, name=name)
    cases = [{"x": a, "y": b} for a, b in zip(x, y, strict=True)]
    fitted = client.create(model.document()).post("train", {"cases": cases})["parameters"]
    assert fitted["slope"] == pytest.approx(x @ y / (x @ x), 1e-4)
    assert fitted["noise"] == pytest.approx(2 * np.mean((y - fitted["slope"] * x) ** 2), 1e-4)


def interleaved(lag):
    """x[t] drives y[t], and y[t] drives x[t + lag] around a ring, or along a line."""
    model = Model()
    model.variable("x", count=4)
    model.observed("y", [0.3, -1.0, 0.8, 0.1])
    model.add("gaussian", of="y", given="x", A=0.5, cov=model.parameter("noise", 1, "positive"))
    model.add("gaussian", of="x[1:]", given="y[:-1]", cov=0.1)
    return model.add("gaussian", of="x[0]", given="y[3]" if lag == "ring" else 0, cov=0.1)


def test_cycles_are_judged_element_by_element(client):
    assert "objective" not in client.create(interleaved("line").document()).post("train", {})
    answer = client.create(interleaved("ring").document()).post("train", {})
    assert "directed cycle" in answer["report"]["reason"]
    assert answer["objective"] != answer["free_energy"]


def undirected_regression():
    model = Model()
    over = [model.observed("y", [1, 2, 4]), model.observed("x", [1, 2, 3])]
    return model.add("constraint", over=over, A=[model.parameter("a", 1), -1], cov=1)


def root_without_a_prior():
    model = Model()
    model.observed("y", [1, 2, 4])
    return model.add(
        "gaussian", of="y", given=model.variable("x"), A=model.parameter("a", 1), cov=1
    )


def learnable_weight():
    model = Model()
    weight = model.parameter("w", 1, "positive")
    return model.add("loss", of=model.observed("x", [1]), target=0, weight=weight)


def two_encoders():
    model = Model()
    for side in "uv":
        model.variable(side, count=3)
        inputs = model.observed(f"{side}_in", [1, 2, 4])
        model.add("gaussian", of=side, given=inputs, A=model.parameter(f"{side}_gain", 1), cov=0)
    return model.add("loss", of="u", target="v")


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (undirected_regression, "has no direction"),
        (root_without_a_prior, '"x" has neither a prior nor data'),
        (learnable_weight, "`weight`"),
        (two_encoders, "can meet"),
    ],
)
def test_collapse_is_refused(client, build, words):
    graph = client.create(build().document())
    for call in ("optimise", "train"):
        problem = graph.post(call, {}, status=422)
        assert problem["code"] == "collapse"
        assert words in problem["detail"]


def test_one_encoder_may_follow_another_that_is_frozen(client):
    graph = client.create(two_encoders().document())
    graph.post("clamp", {"data": {"v_gain": 3}})
    assert graph.post("train", {})["parameters"]["u_gain"] == pytest.approx(3)


@pytest.mark.parametrize("rule", ["auto", "lbfgs"])
@pytest.mark.parametrize("channel", ["cov", "precision"])
@pytest.mark.parametrize("size", [1, 2])
def test_a_vanishing_variance_stops_at_a_floor_that_scales_with_the_data(
    client, rule, channel, size
):
    floors = []
    for unit in (1, 1000):
        model = Model()
        data = unit * np.outer([1, 2, 4, 7], [1, 3][:size])
        noise = {channel: model.parameter("noise", np.eye(size), "covariance")}
        inputs = {"given": model.observed("x", data), "A": 1} if size == 1 else {}
        model.add("gaussian", of=model.observed("y", data), **inputs, **noise)
        answer = client.create(model.document(init=False, rule=rule)).post("train", {})
        assert answer["report"]["floored"] == ["noise"]
        variances = np.linalg.eigvalsh(answer["parameters"]["noise"]) ** (
            1 if channel == "cov" else -1
        )
        floors.append(variances.min() / unit**2)
    assert 0 < floors[0] < 1e-6
    assert floors[1] == pytest.approx(floors[0], 1e-2)
