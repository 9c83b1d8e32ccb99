"""The Optimizer: a graph over the parameters of another."""

import numpy as np
import pytest
from documents import Model
from scipy import optimize


def regression(design, outputs, start=None, **settings):
    model = Model()
    start = np.zeros(design.shape[1]) if start is None else start
    rows = {"of": {"each": outputs}, "A": {"each": design}}
    model.add("gaussian", given=model.parameter("w", start), cov=1, **rows)
    return model.document(**settings)


def problem(size=5):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(30, size))
    return design, design[:, :2] @ [2, -1] + rng.normal(size=30)


def attached(client, document, optimizer):
    """In the form that an export has."""
    attachment = {"graph": "optimizer", "revision": 1, "model": optimizer.document()}
    return client.create({**document, "optimizer": attachment})


def over_w(size=5):
    optimizer = Model()
    optimizer.variable("w", shape=[size])
    return optimizer


@pytest.mark.parametrize("rule", ["nesterov", "adam", "auto"])
def test_with_no_factors_it_is_the_plain_rule(client, rule):
    document = regression(*problem(), rule=rule)
    plain_steps = client.create(document).post("optimise", {"steps": 4})
    steps = attached(client, document, over_w()).post("optimise", {"steps": 4})
    assert steps["parameters"] == plain_steps["parameters"]


@pytest.mark.parametrize("settings", [{}, {"rate": 0.01}, {"rule": "nesterov", "momentum": 0.5}])
def test_a_sparsity_factor_gives_the_lasso(client, settings):
    design, outputs = problem()
    sparse = over_w().add("loss", of="w", target=0, function="absolute", weight=8)
    answer = attached(client, regression(design, outputs, **settings), sparse).post("train", {})
    expected = np.zeros(5)
    for i in np.tile(range(5), 200):
        pull = design[:, i] @ (outputs - design @ expected + design[:, i] * expected[i])
        expected[i] = np.sign(pull) * max(abs(pull) - 8, 0) / np.sum(design[:, i] ** 2)
    assert answer["report"]["converged"]
    assert 0 < np.count_nonzero(expected) < 5
    np.testing.assert_allclose(answer["parameters"]["w"], expected, rtol=1e-7, atol=0)


def sparse_by(way):
    optimizer = over_w()
    loss = {"of": "w", "target": 0, "function": "absolute", "weight": 8}
    if way == "formula":
        loss |= {"of": {"formula": "2 * w"}, "weight": 4}
    elif way == "swapped":
        loss |= {"of": [0] * 5, "target": "w"}
    elif way == "follower":
        optimizer.add("gaussian", of=optimizer.variable("d", shape=[5]), given="w", A=2, cov=0)
        loss |= {"of": "d", "weight": 4}
    elif way == "clamped":
        optimizer.add("data", of=optimizer.variable("z", shape=[5]), value=[0] * 5)
        loss |= {"target": "z", "weight": optimizer.parameter("price", 8)}
    elif way == "halves":
        loss |= {"weight": 4}
        optimizer.add("loss", **loss)
    elif way == "beside_a_lesson":
        optimizer.add("loss", of="w", target=optimizer.variable("wanted", shape=[5]))
    return optimizer.add("loss", **loss)


@pytest.mark.parametrize(
    "way", ["formula", "swapped", "follower", "clamped", "halves", "beside_a_lesson"]
)
def test_a_penalty_counts_however_it_is_put(client, way):
    document = regression(*problem(), rate=0.02)
    plain, other = (
        attached(client, document, sparse_by(each)).post("optimise", {"steps": 3})["parameters"]
        for each in ("plain", way)
    )
    assert 0 in plain["w"]
    np.testing.assert_allclose(other["w"], plain["w"], atol=1e-11)


def two_means(**settings):
    model = Model()
    model.add("gaussian", of={"each": [1, 3]}, mean=model.parameter("a", 0), cov=1)
    model.add("gaussian", of=10, mean=model.parameter("b", 0), cov=1)
    return model.document(**settings)


def over_both():
    optimizer = Model()
    optimizer.variable("a"), optimizer.variable("b")
    return optimizer


@pytest.mark.parametrize(
    "settings", [{}, {"rate": 0.1}, {"rule": "momentum"}, {"rule": "adam", "rate": 0.1}]
)
def test_a_hard_constraint_across_blocks_holds_at_every_step(client, settings):
    total = over_both().add("constraint", over=["a", "b"], equals=3)
    graph = attached(client, two_means(**settings), total)
    for _ in range(5):
        assert sum(graph.post("optimise", {})["parameters"].values()) == pytest.approx(3, 1e-12)
    assert graph.post("train", {})["parameters"] == pytest.approx({"a": -1, "b": 4}, 1e-4)
    graph.post("clamp", {"data": {"b": 1}})
    assert graph.post("optimise", {})["parameters"]["a"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("kind", "channels", "energy"),
    [
        ("gaussian", {"given": "b", "cov": 0.5}, lambda d: d**2),
        ("loss", {"target": "b", "function": "absolute", "weight": 2}, lambda d: 2 * abs(d)),
        ("loss", {"target": "b", "function": "huber", "weight": 2}, lambda d: 2 * abs(d) - 1),
    ],
)
def test_ties_lower_the_free_energy_plus_their_own(client, kind, channels, energy):
    graph = attached(client, two_means(), over_both().add(kind, of="a", **channels))
    best = optimize.minimize(
        lambda p: (p[0] - 2) ** 2 + (p[1] - 10) ** 2 / 2 + energy(p[0] - p[1]), [2, 10]
    )
    np.testing.assert_allclose(list(graph.post("train", {})["parameters"].values()), best.x, 1e-5)


def bowl(rng):
    """Curvatures from 1 to 100, along random axes."""
    design = np.sqrt(np.geomspace(1, 100, 6))[:, None] * np.linalg.qr(rng.normal(size=(6, 6)))[0]
    return design, np.zeros(6), rng.normal(size=6)


def test_a_learned_rule_needs_half_the_steps_of_the_best_fixed_rate(client):
    """Its numbers are trained through a graph of 15 unrolled steps down 12 parabolas."""
    width, count = 12, 12 * 16
    now, then = f"[:-{width}]", f"[{width}:]"
    unrolled = Model()
    for name in ("w", "gradient", "step"):
        unrolled.variable(name, count=count)
    curvatures = {"each": np.tile(np.geomspace(1, 100, width), 16)}
    numbers = [unrolled.parameter("rate", -0.005), unrolled.parameter("keep", 0.1)]
    unrolled.add("data", of=f"w[:{width}]", value=np.ones(width))
    unrolled.add("data", of=f"step[:{width}]", value=np.zeros(width))
    unrolled.add("gaussian", of="gradient", given="w", A=curvatures, cov=0)
    unrolled.add(
        "gaussian", of="step" + then, given=["gradient" + now, "step" + now], A=numbers, cov=0
    )
    unrolled.add("gaussian", of="w" + then, given=["w" + now, "step" + then], cov=0)
    unrolled.add("loss", of=f"w[-{2 * width}:]", target=0)
    trained = client.create(unrolled.document()).post("train", {"steps": 60})["parameters"]

    rule = over_w(6)
    inputs = [rule.variable(f"w.{part}", shape=[6]) for part in ("value", "gradient", "step")]
    numbers = [rule.parameter(name, value) for name, value in trained.items()]
    rule.add("gaussian", of="w", given=inputs, A=[1, *numbers], cov=0)

    def steps_to_settle(graph):
        excess = np.array(graph.post("optimise", {"steps": 500})["trace"]) - 3 * np.log(2 * np.pi)
        return np.sum(excess > 1e-5)

    unseen = bowl(np.random.default_rng(0))
    learned = attached(client, regression(*unseen, rate=0.01), rule)
    fixed = min(
        steps_to_settle(client.create(regression(*unseen, rate=rate)))
        for rate in (0.018, 0.019, 0.0195, 0.0198)
    )
    assert 2 * steps_to_settle(learned) <= fixed < 500


def test_running_forwards_on_an_explanation_gives_back_the_update(client):
    smooth = over_w().add("prior", of="w", cov=0.3)
    graph = attached(client, regression(*problem(), rate=0.01), smooth)
    update = [0.1, -0.2, 0, 0.05, 0.3]
    before = graph.post("optimizer/explain", {"update": {"w": update}})["parameters"]
    graph.put("parameters", before)
    after = graph.post("optimise", {})["parameters"]
    np.testing.assert_allclose(np.subtract(after["w"], before["w"]), update, atol=1e-9)


def test_an_update_that_many_parameters_or_none_would_produce_is_refused(client):
    graph = client.create(regression(np.ones((3, 2)), np.ones(3), rate=0.1))
    for update, code in [
        ([1, 1], "underdetermined"),
        ([1, -1], "impossible_data"),
        ([1], "invalid"),
    ]:
        assert (
            graph.post("optimizer/explain", {"update": {"w": update}}, status=422)["code"] == code
        )


def misspelt():
    optimizer = over_w()
    return optimizer.add("loss", of=optimizer.variable("ww"), target=0)


@pytest.mark.parametrize(
    ("optimizer", "words"),
    [
        (over_w(4), "5 coordinates"),
        (over_both(), '"a"'),
        (misspelt(), '"ww", which is no parameter'),
        (over_w().add("loss", of="w", function={"formula": "w @ w"}), "must be squared"),
    ],
)
def test_an_optimizer_that_does_not_fit_is_refused(client, optimizer, words):
    document = {**regression(*problem()), "optimizer": {"model": optimizer.document()}}
    assert words in client.graph("unfit").put("", document, status=422)["detail"]


def test_a_tied_parameter_needs_a_rule_with_a_rate(client):
    graph = attached(client, two_means(rule="em"), over_both().add("relay", over=["a", "b"]))
    assert "cannot be `em`" in graph.post("train", {}, status=422)["detail"]
