"""`binomial` is one file and one line of a table; all that is tested here follows from those."""

import numpy as np
import pytest
from documents import Model, plain
from scipy import integrate, optimize, special, stats

TRIALS = np.array([10, 0, 7, 1000, 25, 4])
SUCCESSES = np.array([0, 0, 7, 412, 9, np.nan])
SEEN = slice(-1)


def trials(model, **chance):
    return model.add(
        "binomial", of=model.observed("k", SUCCESSES), trials={"each": TRIALS}, **chance
    )


def log_likelihood(p):
    return stats.binom.logpmf(SUCCESSES, TRIALS, p)[SEEN].sum()


@pytest.mark.parametrize("chance", [{"probability": 0.3}, {"logit": special.logit(0.3)}])
def test_it_scores_counts_and_predicts_gaps_even_after_an_export(client, chance):
    graph = client.create(client.create(trials(Model(), **chance).document()).get("export"))
    answer = graph.post("infer", {"beliefs": ["k[-1]"]})
    assert answer["free_energy"] == pytest.approx(-log_likelihood(0.3), 1e-12)
    assert answer["beliefs"]["k[-1]"] == pytest.approx({"mean": 1.2, "cov": 0.84})


def test_a_choice_between_two_chances_is_inferred(client):
    model = Model()
    model.add("prior", of=model.discrete("z", 2), probs=[0.5, 0.5])
    graph = client.create(trials(model, probability={"formula": "0.4 + 0.02 * z"}).document())
    expected = special.softmax([log_likelihood(p) + 4 * np.log(p) for p in (0.4, 0.42)])
    probs = graph.post("infer", {"data": {"k[-1]": 4}, "beliefs": ["z"]})["beliefs"]["z"]["probs"]
    np.testing.assert_allclose(probs, expected, 1e-9)


def test_its_log_odds_are_inferred(client):
    model = Model()
    model.add("prior", of=model.variable("x"), cov=1)
    graph = client.create(trials(model, logit="x").document())
    belief = graph.post("infer", {"beliefs": ["x"]})["beliefs"]["x"]
    x = np.linspace(-1, 0.3, 201)
    density = np.exp([log_likelihood(special.expit(one)) - one**2 / 2 for one in x])
    density /= integrate.trapezoid(density, x)
    mean = integrate.trapezoid(x * density, x)
    variance = integrate.trapezoid((x - mean) ** 2 * density, x)
    assert belief == pytest.approx({"mean": mean, "cov": variance}, 5e-3)


def test_its_probability_is_learned(client):
    model = Model()
    graph = client.create(trials(model, probability=model.parameter("p", 0)).document(init=False))
    answer = graph.post("train", {"standard_errors": True})
    n = TRIALS[SEEN].sum()
    p = SUCCESSES[SEEN].sum() / n
    assert answer["parameters"]["p"] == pytest.approx(p, 1e-6)
    assert answer["standard_errors"]["p"] == pytest.approx(np.sqrt(p * (1 - p) / n), 1e-3)


def test_a_dose_response_is_learned(client):
    model = Model()
    dose = np.array([-1, 0, 3, 0.5, 0.2, 1])
    line = f"{model.parameter('a', 0)} + {model.parameter('b', 0)} * {model.observed('dose', dose)}"
    graph = client.create(trials(model, logit={"formula": line}).document(init=False))
    fitted = graph.post("train", {})["parameters"]
    best = optimize.minimize(lambda w: -log_likelihood(special.expit(w[0] + w[1] * dose)), [0, 0])
    np.testing.assert_allclose([fitted["a"], fitted["b"]], best.x, 1e-4)


@pytest.mark.parametrize(("count", "code"), [(5, "impossible_data"), (1.5, "invalid")])
def test_a_count_that_cannot_be_is_refused(client, count, code):
    graph = client.create(trials(Model(), probability=0.3).document())
    assert graph.post("infer", plain({"data": {"k[-1]": count}}), status=422)["code"] == code


def test_hidden_causes_in_a_formula_are_summed_over(client):
    model = Model()
    model.add("prior", of=model.discrete("a", 2), probs=[0.3, 0.7])
    model.add("prior", of=model.discrete("b", 3), probs=[0.5, 0.2, 0.3])
    model.add("bernoulli", of=model.discrete("c", 2), logit={"formula": "2 * a - b"})
    answer = client.create(model.document()).post("infer", {"data": {"c": 1}})
    joint = np.outer([0.3, 0.7], [0.5, 0.2, 0.3]) * special.expit([[0, -1, -2], [2, 1, 0]])
    assert answer["report"]["exact"]
    assert answer["free_energy"] == pytest.approx(-np.log(joint.sum()), 1e-12)
    np.testing.assert_allclose(answer["beliefs"]["b"]["probs"], joint.sum(0) / joint.sum(), 1e-12)
