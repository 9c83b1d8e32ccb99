"""Variational message passing under training, and on other ways of writing a model."""

import numpy as np
import pytest
from scipy import stats
from variational_models import (
    VMP,
    formula,
    gaussian,
    infer,
    level_model,
    markov_model,
    mixture_model,
    near,
    prior,
    variable,
)

# Learning, and refusals

HELD = {"a": 1.5, "b": 0.7, "c": 2.0, "k": 0.8, "m": 0.3, "n": 1.2, "s": 0.6, "d": 3.5, "e": 0.9}


def model_with_hyperparameters():
    rng = np.random.default_rng(8)
    plain = {"count": 12}
    return {
        "variables": [variable(name, "positive") for name in [*HELD, "t", "u"]]
        + [variable(name, **plain) for name in ["x", "y", "events"]]
        + [
            variable("mu", count=2),
            variable("w", "simplex", shape=[2]),
            variable("z", "discrete", states=2, **plain),
            variable("p", "covariance", shape=[2, 2]),
            variable("v", shape=[2], **plain),
        ],
        "factors": [{"type": "optimiser", "of": name, "init": HELD[name]} for name in HELD]
        + [
            prior("u", "gamma", shape="a", rate="b"),
            prior("t", "gamma", shape="a", rate=formula("e * u")),
            prior("e", "inverse_gamma", shape=2, scale="u"),
            prior("w", concentration="c"),
            prior("mu", mean="m", cov=9),
            prior("p", "wishart", degrees="d", scale="s"),
            prior("z", probs="w"),
            gaussian("x", switch="z", mean={"by_state": "mu"}, cov="s"),
            gaussian("y", given="x", A="k", mean="m", precision=formula("n * t")),
            gaussian("v", given="x", A=[[1], [0.5]], precision=formula("n * p")),
            {"type": "poisson", "of": "events", "rate": formula("b * u")},
        ],
        "data": {
            "y": np.repeat([-2, 2], 6) + rng.normal(size=12),
            "v": np.repeat([[-2, -1], [2, 1]], 6, axis=0) + rng.normal(size=(12, 2)),
            "events": rng.poisson(2, 12),
        },
    }


def test_gradients_are_those_of_the_bound(client):
    graph = client.create(model_with_hyperparameters())
    gradient = graph.get("gradient?method=vmp")["gradient"]
    for name, value in HELD.items():
        energies = []
        for step in (1e-4, -1e-4):
            graph.put("parameters", {**HELD, name: value + step})
            energies.append(infer(graph, beliefs=[])["free_energy"])
        assert gradient[name] == near((energies[0] - energies[1]) / 2e-4, 1e-5), name


def test_the_energies_leave_the_entropy_of_the_beliefs(client):
    y = np.random.default_rng(9).normal(size=(40, 2)) + np.repeat([[0, 0], [3, 3]], 20, axis=0)
    graph = client.create(mixture_model(y, 2))
    beliefs = infer(graph)["beliefs"]
    counts = beliefs["z"]["probs"].sum(axis=0)
    entropy = stats.entropy(beliefs["z"]["probs"].T).sum() + stats.dirichlet(1 + counts).entropy()
    for k, degrees in enumerate(3 + counts):
        precision = np.eye(2) / 400 + counts[k] * beliefs["p"]["mean"][k]
        entropy += stats.multivariate_normal(cov=np.linalg.inv(precision)).entropy()
        entropy += stats.wishart(degrees, beliefs["p"]["mean"][k] / degrees).entropy()
    assert graph.get("free-energy?method=vmp")["entropy"] == near(entropy, 1e-6)


@pytest.mark.parametrize(
    ("belief", "use", "reason"),
    [
        (prior("t", "gamma", shape=2, rate=1), {"cov": "t"}, "no prior that is conjugate"),
        (prior("t", "gamma", shape=2, rate=1), {"mean": "t", "cov": 1}, "not linear"),
        (prior("t", "half_normal", scale=1), {"precision": "t"}, "conjugate to no prior"),
        (prior("t", "gamma", shape=2, rate=1), {"precision": formula("t + 1")}, "no multiple"),
        (prior("t", "gamma", shape=2, rate=1), {"precision": formula("t * t")}, "no multiple"),
    ],
)
def test_what_is_not_conjugate_is_declined(client, belief, use, reason):
    graph = client.create(
        {
            "variables": [variable("t", "positive"), variable("y", count=2)],
            "factors": [belief, gaussian("y", **use)],
            "data": {"y": [1, 2]},
        }
    )
    reply = graph.request("POST", "infer", VMP)
    assert reply.body["code"] == "polarity"
    assert reason in reply.body["detail"]


# Other ways of writing a model


def scalar_noise(name):
    return prior(name, "gamma", shape=2, rate=1)


@pytest.mark.parametrize("gaps", [0, 4])
def test_diagonal_noise_is_two_models_side_by_side(client, gaps):
    y = np.random.default_rng(10).normal([1, -3], [0.5, 4], (30, 2))
    y[:gaps, 0] = np.nan

    def model(data, **shape):
        return {
            "variables": [
                variable("m", **shape),
                variable("t", "positive", **shape),
                variable("y", count=30, **shape),
            ],
            "factors": [
                prior("m", cov=50),
                scalar_noise("t"),
                gaussian("y", mean="m", precision="t"),
            ],
            "data": {"y": data},
        }

    both = infer(client.create(model(y, shape=[2])))
    apart = [infer(client.create(model(column))) for column in y.T]
    slack = both["free_energy"] - sum(each["free_energy"] for each in apart)
    assert -1e-9 < slack < 1e-9 + 0.02 * gaps  # gaps in a vector are real unknowns
    for name in "mt":
        assert both["beliefs"][name]["mean"] == near(
            [e["beliefs"][name]["mean"] for e in apart], 1e-7 + 1e-3 * gaps
        )


def test_a_mixture_of_regressions_with_some_labels(client):
    rng = np.random.default_rng(11)
    x, labels = rng.uniform(-3, 3, 200), rng.integers(2, size=200)
    y = np.array([2, -1])[labels] * x + 0.3 * rng.normal(size=200)
    graph = client.create(
        {
            "variables": [
                variable("a", count=2),
                variable("t", "positive"),
                variable("z", "discrete", states=2, count=200),
            ]
            + [variable(name, count=200) for name in "xy"],
            "factors": [
                prior("a", cov=50),
                scalar_noise("t"),
                prior("z", probs=[0.5, 0.5]),
                gaussian("y", given="x", A={"by_state": "a"}, switch="z", precision="t"),
            ],
            "data": {"x": x, "y[:199]": y[:199], "z[:6]": labels[:6]},
        }
    )
    beliefs = infer(graph)["beliefs"]
    slopes, weights = beliefs["a"]["mean"], beliefs["z"]["probs"][:199]
    t = beliefs["t"]["mean"]
    assert slopes == pytest.approx([2, -1], abs=0.05)
    assert slopes == near(t * (x * y)[:199] @ weights / (1 / 50 + t * x[:199] ** 2 @ weights), 2e-4)
    spread = x[-1] ** 2 * (slopes.var() + beliefs["a"]["cov"].mean()) + 101.5 / 100.5 / t
    assert beliefs["y"]["mean"][-1] == near(slopes.mean() * x[-1])
    assert beliefs["y"]["cov"].ravel()[-1] == near(spread)
    draws = graph.post("sample", {**VMP, "count": 4000, "seed": 1}, binary=True)["samples"]
    gaps = draws["y"][:, -1] - x[-1] * draws["a"][np.arange(4000), draws["z"][:, -1].astype(int)]
    assert stats.kstest(gaps * np.sqrt(draws["t"]), "norm").pvalue > 0.01


def test_exact_constraints_and_relays_change_nothing(client):
    y = np.cumsum(np.random.default_rng(12).normal(size=20))
    plain = level_model(y)
    long = level_model(y)
    long["variables"] += [variable("copy", count=20), variable("s", "positive")]
    long["factors"][-1:] = [
        gaussian("copy", given="x", A=2, cov=0),
        {"type": "relay", "over": ["r", "s"]},
        gaussian("y", given="copy", A=0.5, precision="s"),
    ]
    first, second = (infer(client.create(model)) for model in (plain, long))
    assert second["free_energy"] == near(first["free_energy"])
    assert second["beliefs"]["s"]["mean"] == near(first["beliefs"]["r"]["mean"], 1e-6)


def test_a_chain_gives_the_same_answer_however_it_is_written(client):
    rng = np.random.default_rng(13)
    y = 3.0 * (np.cumsum(rng.random(80) < 0.1) % 3) + rng.normal(size=80)
    order = rng.permutation(79)
    shuffled = markov_model(y, 3)
    shuffled["factors"][4].update(
        of={"var": "z", "index": (order + 1).tolist()}, given={"var": "z", "index": order.tolist()}
    )
    backwards = markov_model(y[::-1].copy(), 3)
    backwards["factors"][3]["of"] = "z[-1]"
    backwards["factors"][4].update(of="z[:-1]", given="z[1:]")
    graphs = [client.create(model) for model in (markov_model(y, 3), shuffled, backwards)]
    energies = [infer(graph)["free_energy"] for graph in graphs]
    assert energies == near([energies[0]] * 3)
    draws = graphs[0].post("sample", {**VMP, "count": 2000, "seed": 0}, binary=True)["samples"]["z"]
    probs = infer(graphs[0])["beliefs"]["z"]["probs"]
    assert np.mean(draws == 1, axis=0) == pytest.approx(probs[:, 1], abs=0.05)


def test_training_finds_the_best_hyperparameter(client):
    y = np.random.default_rng(14).poisson(np.random.default_rng(15).gamma(3, 2, 50))
    graph = client.create(
        {
            "variables": [
                variable("b", "positive"),
                variable("rate", "positive", count=50),
                variable("y", count=50),
            ],
            "factors": [
                {"type": "optimiser", "of": "b"},
                prior("rate", "gamma", shape=3, rate="b"),
                {"type": "poisson", "of": "y", "rate": "rate"},
            ],
            "data": {"y": y},
        }
    )
    graph.post("train", {})
    assert graph.get("parameters")["parameters"]["b"] == near(3 / y.mean(), 1e-4)


def test_training_a_known_noise_beside_an_unknown_one(client):
    rng = np.random.default_rng(16)
    model = level_model(np.cumsum(rng.normal(size=80)) + 2 * rng.normal(size=80))
    model["factors"][2] = {"type": "optimiser", "of": "r"}
    graph = client.create(model)
    graph.post("train", {})
    assert abs(graph.get("gradient")["gradient"]["r"]) < 1e-2
