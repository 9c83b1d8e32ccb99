"""The optimisers' rules, step by step, against their papers and textbooks."""

import learning_models as models
import numpy as np
import pytest
from documents import Model
from scipy import special, stats
from training_models import assert_parameters, bowl, local_level, normal_sample


def test_adam_follows_its_paper(client):
    graph = client.create(bowl([1.0, -20.0]).document(rule="adam", rate=0.1))
    w, mean, square = np.array([1.0, -20.0]), 0, 0
    for step in range(1, 8):
        mean, square = 0.9 * mean + 0.1 * w, 0.999 * square + 0.001 * w**2
        w = w - 0.1 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    assert_parameters(graph.post("optimise", {"steps": 7}), w=w)


def test_descent_acts_on_unconstrained_coordinates(client):
    model = models.mixture(np.random.default_rng(0), 1.0)
    model.add("loss", of=model.parameter("p", 2.0, "positive"), target=0)
    graph = client.create(model.document(rate=1e-3))
    gradient = {name: np.array(g) for name, g in graph.get("gradient")["gradient"].items()}
    w, root = model.values["w"], np.linalg.cholesky(model.values["S"])
    slopes, diagonal = np.tril(2 * gradient["S"] @ root), np.einsum("sjj->sj", root)[:, None]
    ratios = root / diagonal - 1e-3 * np.tril(slopes * diagonal, -1)
    root = ratios * diagonal * np.exp(-1e-3 * (slopes * root).sum(1, keepdims=True))
    assert_parameters(
        graph.post("optimise", {}),
        p=2 * np.exp(-1e-3 * 4),
        w=special.softmax(np.log(w) - 1e-3 * w * (gradient["w"] - w @ gradient["w"])),
        S=root @ root.swapaxes(1, 2),
    )


@pytest.mark.parametrize("rule", ["momentum", "nesterov", "adam", "lbfgs", "em", "auto"])
def test_steps_in_pieces_are_the_same_steps_even_through_an_export(client, rule):
    document = local_level().document(rule=rule)
    whole = client.create(document).post("optimise", {"steps": 14})
    graph = client.create(document)
    for steps in (3, 1, 8):
        graph.post("optimise", {"steps": steps})
        graph = client.create(graph.get("export"))
    assert_parameters(graph.post("optimise", {"steps": 2}), 1e-7, **whole["parameters"])
    assert whole["steps"] == len(whole["trace"]) == 14


@pytest.mark.parametrize("rule", ["gradient_descent", "nesterov", "adam", "lbfgs", "em", "auto"])
def test_every_rule_converges_to_the_maximum_likelihood(client, rule):
    data = np.random.default_rng(0).normal(1, 2, 20)
    graph = client.create(normal_sample(data).document(rule=rule))
    answer = graph.post("train", {})
    assert answer["report"]["converged"]
    assert_parameters(answer, 1e-3, mean=data.mean(), variance=data.var())
    assert answer["free_energy"] == pytest.approx(graph.get("free-energy")["free_energy"], 1e-13)


@pytest.mark.parametrize("unit", [1e-4, 1.0, 3e5])
@pytest.mark.parametrize("build", models.WITH_CLOSED_FORMS)
def test_em_lowers_the_free_energy_at_every_step(client, build, unit):
    graph = client.create(build(np.random.default_rng(3), unit).document(rule="em"))
    before = graph.get("free-energy")["free_energy"]
    assert np.all(np.diff([before, *graph.post("optimise", {"steps": 6})["trace"]]) < 0)


@pytest.mark.parametrize(
    "build", [models.regression, models.switching_regression_by_row, models.known_regimes]
)
def test_an_optimum_is_a_fixed_point_of_em(client, build):
    model = build(np.random.default_rng(4), 1.0)
    optimum = client.create(model.document(rule="lbfgs")).post("train", {"tolerance": 1e-15})
    model.values = optimum["parameters"]
    answer = client.create(model.document(rule="em")).post("optimise", {})
    assert answer["free_energy"] == pytest.approx(optimum["free_energy"], abs=1e-8)


def test_an_em_step_on_a_mixture_is_the_textbook_one(client):
    model = models.mixture(np.random.default_rng(5), 1.0)
    data = model.factors[1]["value"] = np.nan_to_num(model.factors[1]["value"])
    parts = zip(*(model.values[name] for name in ("w", "mu", "S")), strict=True)
    shares = np.array([w * stats.multivariate_normal.pdf(data, mu, cov) for w, mu, cov in parts])
    shares /= shares.sum(0)
    assert_parameters(
        client.create(model.document(rule="em")).post("optimise", {}),
        w=shares.mean(1),
        mu=[np.average(data, 0, share) for share in shares],
        S=[np.cov(data.T, aweights=share, ddof=0) for share in shares],
    )


def test_one_em_step_is_least_squares_however_the_inputs_are_placed(client):
    rng = np.random.default_rng(6)
    inputs = rng.normal(size=(50, 3)) * [1, 1e3, 1e-3] + [2000, 0, 0]
    outputs = rng.normal(size=(50, 2))
    model = Model()
    model.add(
        "gaussian",
        of=model.observed("y", outputs),
        given=model.observed("t", inputs),
        A=model.parameter("A", np.zeros((2, 3))),
        mean=model.parameter("b", np.zeros(2)),
        cov=model.parameter("S", [[2, 1], [1, 3]], "covariance"),
    )
    design = np.c_[inputs, np.ones(50)]
    fit = np.linalg.lstsq(design, outputs, rcond=None)[0]
    answer = client.create(model.document(rule="em")).post("optimise", {})
    assert_parameters(
        answer, 1e-6, A=fit[:3].T, b=fit[3], S=np.cov((outputs - design @ fit).T, ddof=0)
    )
