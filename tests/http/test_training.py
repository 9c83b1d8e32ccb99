"""The training loop: what it fits, on what data, and when it stops."""

import learning_models as models
import numpy as np
import pytest
from documents import Model, plain
from scipy import special, stats
from training_models import assert_parameters, bowl, local_level, normal_sample


@pytest.mark.parametrize("rule", ["auto", "lbfgs"])
@pytest.mark.parametrize("init", [None, 1e-9, 1e9])
def test_the_fit_depends_on_neither_the_units_nor_the_start(client, rule, init):
    expected = client.create(local_level().document()).post("train", {})["parameters"]
    for unit in (1e-6, 1e7):
        model = local_level(unit)
        model.values["q"], model.values["r"] = (init or 1) * unit**2, unit**2
        answer = client.create(model.document(init=bool(init), rule=rule)).post("train", {})
        assert answer["report"]["converged"]
        assert_parameters(answer, 1e-3, q=expected["q"] * unit**2, r=expected["r"] * unit**2)


def test_a_prior_on_a_parameter_gives_its_map_estimate_and_counts_once_over_cases(client):
    data = [0.5, 2.5, 2.5, 4.0]
    model = Model()
    model.add("prior", of=model.parameter("mean", 0), mean=1, cov=0.5)
    model.add("gaussian", of=model.variable("y"), mean="mean", cov=2)
    for rule in ("em", "lbfgs"):
        graph = client.create(model.document(rule=rule))
        answer = graph.post("train", {"cases": [{"y": y} for y in data]})
        mean = (1 / 0.5 + sum(data) / 2) / (1 / 0.5 + 4 / 2)
        assert_parameters(answer, 1e-6, mean=mean)
        density = stats.norm.logpdf(mean, 1, 0.5**0.5) + stats.norm.logpdf(data, mean, 2**0.5).sum()
        assert answer["free_energy"] == pytest.approx(-density)


@pytest.mark.parametrize("rule", ["auto", "lbfgs"])
def test_conjugate_priors_give_their_modes(client, rule):
    model = Model()
    model.add("data", of=model.discrete("s", 3, count=4), value=[0, 0, 0, 1])
    model.add("prior", of="s", probs=model.parameter("p", np.ones(3) / 3, "simplex"))
    model.add("prior", of="p", concentration=[2, 3, 4])
    model.add("gaussian", of={"each": [1, 2]}, precision=model.parameter("tau", 1, "positive"))
    model.add("prior", of="tau", family="gamma", shape=3, rate=2)
    answer = client.create(model.document(rule=rule)).post("train", {})
    assert_parameters(answer, 1e-5, p=[0.4, 0.3, 0.3], tau=(3 + 1 - 1) / (2 + 5 / 2))


def test_clamps_and_subsets_freeze_parameters(client):
    data = np.random.default_rng(0).normal(1, 2, 20)
    graph = client.create(normal_sample(data).document())
    answer = graph.post("train", {"parameters": ["variance"]})
    assert_parameters(answer, 1e-6, mean=0, variance=np.mean(data**2))
    graph.post("clamp", {"data": {"mean": 3}})
    assert_parameters(graph.post("train", {}), 1e-6, mean=0, variance=np.mean((data - 3) ** 2))
    graph.post("clamp", {"release": ["mean"]})
    assert_parameters(graph.post("train", {}), 1e-6, mean=data.mean())


def test_divergence_keeps_the_last_finite_parameters(client):
    graph = client.create(bowl().document(rate=1e10))
    answer = graph.post("train", {})
    assert (answer["report"]["converged"], answer["report"]["stopped"]) == (False, "diverged")
    assert np.isfinite(answer["free_energy"])
    assert graph.get("parameters")["parameters"] == answer["parameters"]


def test_a_deadline_gives_the_best_so_far(client):
    graph = client.create(local_level().document(rate=1e-7))
    answer = graph.post("train", {"steps": 10**7, "tolerance": 0, "deadline_ms": 30})
    assert (answer["report"]["converged"], answer["report"]["stopped"]) == (False, "deadline")
    assert answer["free_energy"] == graph.get("free-energy")["free_energy"]


def test_restarts_leave_a_symmetric_start_and_follow_their_seed(client):
    rng = np.random.default_rng(0)
    model = Model()
    model.add("prior", of=model.discrete("z", 2, count=60), probs=[0.5, 0.5])
    model.observed("y", rng.normal(size=60) + 6 * (np.arange(60) % 2))
    model.add(
        "gaussian", of="y", switch="z", mean={"by_state": model.parameter("mu", [3, 3])}, cov=1
    )
    stuck = client.create(model.document(rule="em")).post("train", {"steps": 2})
    first, again = (
        client.create(model.document(rule="em")).post(
            "train", {"steps": 2, "restarts": 2, "seed": 7}
        )
        for _ in range(2)
    )
    assert first["free_energy"] < stuck["free_energy"] - 100
    assert first["parameters"] == again["parameters"]


def test_sequences_of_different_lengths_train_as_cases(client):
    rng = np.random.default_rng(0)
    sequences = [rng.integers(0, 2, length) for length in (3, 9, 6, 9)]
    model = Model()
    model.add("prior", of=model.discrete("s", 2, count=9) + "[0]", probs=[0.5, 0.5])
    model.add(
        "table",
        of="s[1:]",
        given="s[:-1]",
        probs=model.parameter("A", np.full((2, 2), 0.5), "simplex"),
    )
    counts = np.zeros((2, 2))
    for sequence in sequences:
        np.add.at(counts, (sequence[:-1], sequence[1:]), 1)
    cases = plain([{f"s[:{len(sequence)}]": sequence} for sequence in sequences])
    answer = client.create(model.document(init=False)).post("train", {"cases": cases})
    assert_parameters(answer, 1e-4, A=counts / counts.sum(1, keepdims=True))


def test_minibatches_approach_the_full_fit(client):
    data = np.random.default_rng(0).normal(2, 1, 200)
    model = Model()
    model.add("gaussian", of=model.variable("y"), mean=model.parameter("mean", 0), cov=1)
    body = {"cases": [{"y": y} for y in data], "batch": 10, "steps": 600}
    answer = client.create(model.document()).post("train", body)
    mean = answer["parameters"]["mean"]
    assert (answer["report"]["rule"], mean) == ("adam", pytest.approx(data.mean(), abs=0.05))
    assert answer["free_energy"] == pytest.approx(-stats.norm.logpdf(data, mean).sum())


def test_a_batch_of_rows_is_a_batch_of_cases(client):
    """Rows, cases that can be stacked, and cases that are inferred one by one."""
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    y = np.where(noise > 1, np.nan, 2 * x + noise)
    traces = []
    for count in 40, None, 1:
        model, array = Model(), {"count": count} if count else {}
        model.add("prior", of=model.parameter("a", 0.5), cov=0.1)
        model.add(
            "gaussian",
            of=model.variable("z", **array),
            given=model.variable("x", **array),
            A="a",
            cov=1,
        )
        model.add("gaussian", of=model.variable("y", **array), given="z", cov=0.5)
        graph = client.create(model.document(rate=0.01))
        body = {"batch": 8, "steps": 12}
        if count == 40:
            graph.post("clamp", {"data": {"x": x, "y": y}})
        else:
            body["cases"] = plain([{"x": [a], "y": [b]} for a, b in zip(x, y, strict=True)])
        traces.append(graph.post("optimise", body)["trace"])
    assert len(set(traces[0])) == 12
    np.testing.assert_allclose(traces[:2], [traces[2]] * 2, rtol=1e-10)


@pytest.mark.parametrize("kind", ["bernoulli", "poisson"])
def test_a_regression_on_uncentred_data_reaches_newtons_fit(client, kind):
    rng = np.random.default_rng(0)
    standard = rng.normal(size=(400, 12))
    units = 10 ** rng.uniform(-2, 3, 12)
    link = special.expit if kind == "bernoulli" else np.exp
    means = link(standard.sum(1) / 5)
    y = rng.binomial(1, means) if kind == "bernoulli" else rng.poisson(means)
    design, fit = np.c_[standard, np.ones(400)], np.zeros(13)
    for _ in range(20):
        means = link(design @ fit)
        variances = means * (1 - means) if kind == "bernoulli" else means
        fit += np.linalg.solve(design.T * variances @ design, design.T @ (y - means))

    model = Model()
    model.observed("x", (standard + 500) * units)
    model.parameter("w", np.zeros(12))
    model.parameter("b", 0)
    of = (
        model.discrete("y", 2, count=400) if kind == "bernoulli" else model.variable("y", count=400)
    )
    model.add(
        kind, of=of, **{"logit" if kind == "bernoulli" else "log_rate": {"formula": "w @ x + b"}}
    )
    answer = client.create({**model.document(init=False), "data": {"y": y}}).post("train", {})
    assert answer["steps"] < 200
    np.testing.assert_allclose(answer["parameters"]["w"] * units, fit[:12], atol=1e-4)


def network():
    model = Model()
    model.add("prior", of=model.discrete("a", 3), probs=[0.5, 0.3, 0.2], name="a")
    probs = [[1, 0], [0.5, 0.5], [0.1, 0.9]]
    return model.add("table", of=model.discrete("b", 2), given="a", probs=probs, name="b")


@pytest.mark.parametrize(
    ("pseudocount", "table"),
    [(0, [[1 / 3, 2 / 3], [1, 0], [0.1, 0.9]]), (1, [[0.4, 0.6], [2 / 3, 1 / 3], [0.5, 0.5]])],
)
def test_learn_refits_a_table_in_place_even_against_its_zeros(client, pseudocount, table):
    cases = [{"a": a, "b": b} for a, b in [(0, 0), (0, 1), (0, 1), (1, 0)]] + [{"a": 1}]
    graph = client.create(network().document())
    graph.post("train", {"cases": cases, "learn": "b", "pseudocount": pseudocount})
    export = graph.get("export")
    assert [variable["name"] for variable in export["variables"]] == ["a", "b"]
    assert export["factors"][0]["probs"] == [0.5, 0.3, 0.2]
    np.testing.assert_allclose(export["factors"][1]["probs"], table, atol=1e-5)


def test_standard_errors_are_the_known_ones(client):
    rng = np.random.default_rng(0)
    data, states = rng.normal(size=(40, 2)) @ [[3, 1], [0, 0.02]] + 100, rng.integers(0, 3, 40)
    model = Model()
    cov = model.parameter("S", np.eye(2), "covariance")
    model.add(
        "gaussian", of=model.observed("y", data), mean=model.parameter("mean", [0, 0]), cov=cov
    )
    model.add("data", of=model.discrete("s", 3, count=40), value=states)
    model.add("prior", of="s", probs=model.parameter("p", np.ones(3) / 3, "simplex"))
    model.add("prior", of=model.variable("unseen"), mean=model.parameter("idle", 0), cov=1)
    graph = client.create(model.document())
    errors = graph.post("train", {"standard_errors": True})["standard_errors"]
    cov, p = np.cov(data.T, ddof=0), np.bincount(states) / 40
    np.testing.assert_allclose(errors["mean"], np.sqrt(np.diag(cov) / 40), 1e-3)
    np.testing.assert_allclose(
        errors["S"], np.sqrt((cov**2 + np.outer(*[np.diag(cov)] * 2)) / 40), 1e-3
    )
    np.testing.assert_allclose(errors["p"], np.sqrt(p * (1 - p) / 40), 1e-3)
    assert errors["idle"] is None


def test_a_formulas_parameters_are_fitted_in_any_units(client):
    years = np.linspace(1990, 2020, 60)
    data = 3e5 * years + 1e6 * np.random.default_rng(0).normal(size=60)
    model = Model()
    line = {"formula": "a + b * t", "with": {"t": {"each": years}}}
    model.parameter("a", 1), model.parameter("b", 1)
    noise = model.parameter("noise", 1, "positive")
    model.add("gaussian", of=model.observed("y", data), mean=line, cov=noise)
    answer = client.create(model.document(init=False)).post("train", {"standard_errors": True})
    fit = stats.linregress(years, data)
    assert_parameters(answer, 1e-3, a=fit.intercept, b=fit.slope)
    assert answer["standard_errors"]["b"] == pytest.approx(fit.stderr * (58 / 60) ** 0.5, 1e-3)


def test_a_lens_carries_messages_from_step_to_step(client):
    """One flooding sweep from cold would never carry the data to the parameter."""
    model = Model()
    model.variable("x", count=6)
    model.add("prior", of="x[0]", mean=model.parameter("start", 0), cov=1)
    model.add("gaussian", of="x[1:]", given="x[:-1]", cov=0.1).add("data", of="x[5]", value=3)
    body = {"method": "bp", "schedule": "flooding", "max_sweeps": 1, "steps": 300}
    assert_parameters(client.create(model.document(rate=0.1)).post("optimise", body), 1e-6, start=3)


def test_separable_classes_are_fitted_ever_more_surely(client):
    model = models.back_propagation(np.random.default_rng(1), 1)
    assert client.create(model.document(init=False)).post("train", {})["free_energy"] < 1e-8


def test_em_runs_on_message_passing(client):
    model = models.hidden_markov(np.random.default_rng(0), 1)
    model.factors[0]["value"] = np.nan_to_num(model.factors[0]["value"])
    document = model.document(rule="em")
    exact = client.create(document).post("optimise", {"steps": 3})
    passed = client.create(document).post(
        "optimise", {"steps": 3, "method": "bp", "max_sweeps": 50}
    )
    assert_parameters(passed, 1e-6, **exact["parameters"])


@pytest.mark.parametrize(
    ("build", "settings", "body", "pointer", "words"),
    [
        (bowl, {"rule": "em"}, {}, None, "depends on it"),
        (bowl, {}, {"parameters": ["v"]}, "/parameters/0", '"v"'),
        (bowl, {}, {"batch": 2}, "/batch", "`cases`"),
        (bowl, {}, {"cases": [{}, {"w": 1}]}, "/cases/1", "all cases share"),
        (local_level, {"rule": "lbfgs"}, {"cases": [{}, {}], "batch": 1}, "/batch", "adam"),
        (network, {}, {}, None, "nothing to train"),
        (network, {}, {"learn": ["c"]}, "/learn/0", '"c"'),
        (network, {}, {"learn": ["b"], "cases": [{"a": 0}, {"a": 7}]}, "/cases/1/a", "no state"),
    ],
)
def test_a_refusal_names_its_cause_and_moves_nothing(client, build, settings, body, pointer, words):
    graph = client.create(build().document(**settings))
    before = graph.get("export")
    problem = graph.post("train", body, status=422)
    assert (problem["code"], problem.get("pointer") or None) == ("invalid", pointer)
    assert words in problem["detail"]
    assert graph.get("export") == before


def gaussian_hmm(data, states):
    model, size = Model(), data.shape[1]
    model.discrete("z", states, count=len(data))
    model.add("prior", of="z[0]", probs=model.parameter("first", np.ones(states), "simplex"))
    moves = model.parameter("moves", np.eye(states), "simplex")
    model.add("table", of="z[1:]", given="z[:-1]", probs=moves)
    return model.add(
        "gaussian",
        of=model.observed("y", data),
        switch="z",
        mean={"by_state": model.parameter("mean", np.ones((states, size)))},
        cov={"by_state": model.parameter("cov", np.ones((states, size, size)), "covariance")},
    )


# The best log likelihoods of hmmlearn 0.3.3's GaussianHMM with full covariances, from 20 starts.
@pytest.mark.parametrize(
    ("columns", "states", "likelihood"),
    [([0], 2, -1092.399), ([0], 3, -1050.326), ([0, 1], 2, -1369.477), ([0, 1], 3, -1183.676)],
)
def test_the_geyser_reaches_hmmlearns_likelihood(client, shared, columns, states, likelihood):
    data = np.loadtxt(shared / "data/series/geyser.csv", delimiter=",", skiprows=1)[:, columns]
    answer = client.create(gaussian_hmm(data, states).document(init=False)).post("train", {})
    assert answer["report"]["converged"]
    assert not answer["report"]["floored"]
    assert -answer["free_energy"] >= likelihood - 1e-3


@pytest.mark.parametrize("rule", ["em", "lbfgs"])
def test_a_prior_on_many_coefficients_gives_ridge_regression(client, rule):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(150, 40)), rng.normal(size=150)
    mean, precision = rng.normal(size=40), rng.uniform(1, 90, 40)
    model = Model().add("prior", of="w", mean=mean, precision=precision)
    weights = model.parameter("w", np.zeros(40))
    model.add("gaussian", of=model.observed("y", y), given=model.observed("x", x), A=weights, cov=1)
    answer = client.create(model.document(rule=rule)).post("train", {})
    ridge = np.linalg.solve(x.T @ x + np.diag(precision), x.T @ y + precision * mean)
    np.testing.assert_allclose(answer["parameters"]["w"], ridge, atol=1e-5)
    densities = np.r_[
        stats.norm.logpdf(y, x @ ridge), stats.norm.logpdf(ridge, mean, precision**-0.5)
    ]
    assert answer["free_energy"] == pytest.approx(-densities.sum())


def test_a_prior_on_a_large_matrix_takes_no_square_of_its_size(client):
    weights = np.random.default_rng(0).normal(size=(300, 400))
    variable = {"name": "W", "type": "real", "shape": [300, 400]}
    factors = [
        {"type": "prior", "of": "W", "cov": 4},
        {"type": "optimiser", "of": "W", "init": weights},
    ]
    graph = client.create({"variables": [variable], "factors": factors})
    np.testing.assert_allclose(graph.get("gradient", binary=True)["gradient"]["W"], weights / 4)
