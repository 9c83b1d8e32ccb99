"""Mutual information, against enumeration, dense algebra and quadrature."""

import numpy as np
import pytest
from approximate_models import binary, build, factor, formula, variable
from numpy.testing import assert_allclose
from query_models import LOOPY, TREE, marginal, names, random_network, random_walk
from scipy.special import expit
from scipy.stats import binom, entropy, norm, poisson


def mutual_information(joint, about, candidate):
    groups = about, [candidate], sorted({*about, candidate})
    one, other, both = (entropy(marginal(joint, axes).ravel()) for axes in groups)
    return one + other - both


@pytest.mark.parametrize("about", [[0], [2, 0], [1, 2, 3, 6]])
def test_discrete_gains_are_as_enumerated(client, about):
    graph, joint = random_network(client, LOOPY)
    likelihood = [0.2, 0.9, 0.4, 0.1]
    joint = np.einsum("abcdefg,c->abcdefg", joint, likelihood)
    joint[:, :, :, :, :, 0] = 0
    candidates = [6, 5, 4, 1, 0]
    cost = [1, 1, 0.01, 1, 100]
    data = {"v5": 1, "v2": {"likelihood": likelihood}}
    asked = {"about": names(about), "candidates": names(candidates), "data": data, "cost": cost}
    answer = graph.post("information", asked)
    expected = [mutual_information(joint, about, candidate) for candidate in candidates]
    assert_allclose(answer["gain"], expected, atol=1e-12)
    assert answer["best_index"] == np.argmax(np.divide(expected, cost))
    assert answer["best"] == names(candidates)[answer["best_index"]]
    assert answer["report"]["exact"]
    assert "standard_error" not in answer


def test_a_long_chain_is_sampled(client):
    """Each reading depends on one state alone, so its gain about the whole chain is known."""
    graph = client.create(
        {
            "variables": [
                {"name": name, "type": "discrete", "states": 2, "count": 40} for name in "zy"
            ],
            "factors": [
                {"type": "prior", "of": "z[0]", "probs": [0.95, 0.05]},
                {"type": "table", "of": "z[1:]", "given": "z[:-1]", "probs": [[0.8, 0.2], [0, 1]]},
                {"type": "table", "of": "y", "given": "z", "probs": [[0.9, 0.1], [0.1, 0.9]]},
            ],
        }
    )
    answer = graph.post("information", {"about": "z", "candidates": "y[:8]", "samples": 1000})
    first = 0.1 + 0.8 * 0.95 * 0.8 ** np.arange(8)
    expected = entropy([first, 1 - first]) - entropy([0.9, 0.1])
    errors = np.array(answer["standard_error"])
    assert np.all(np.abs(answer["gain"] - expected) < 4 * errors + 1e-3)
    assert errors.max() < 0.02
    assert answer["best"] == f"y[{answer['best_index']}]"
    assert not answer["report"]["exact"]


def test_gaussian_gains_are_as_dense_algebra_says(client):
    graph, cov = random_walk(client)
    asked = {"about": ["x[3]"], "candidates": ["y", "x[1]"], "data": {"y[0]": 0.3}}
    answer = graph.post("information", asked)
    cov = cov - np.outer(cov[8], cov[8]) / cov[8, 8]

    def spread(places):
        return np.linalg.slogdet(cov[np.ix_(places, places)])[1] / 2

    others = [[9], [10], [11], [2, 3]]
    expected = [0] + [spread([6, 7]) + spread(c) - spread([6, 7, *c]) for c in others]
    assert_allclose(answer["gain"], expected, atol=1e-10)
    assert answer["best"] == "y[3]"
    assert answer["report"]["exact"]


def test_sampled_gains_agree_with_the_gaussian_ones(client):
    """A coin that has nothing to do with the rest makes `about` mixed, and so sampled."""
    graph, _ = random_walk(client)
    graph.post("factors", {"variables": [{"name": "coin", "type": "discrete", "states": 2}]})
    asked = {"about": ["x[3]"], "candidates": ["y", "x[2]"], "data": {"y[0]": 0.3}}
    exact = graph.post("information", asked)
    sampled = graph.post("information", {**asked, "about": ["x[3]", "coin"], "samples": 2048})
    errors = np.array(sampled["standard_error"])
    assert np.all(np.abs(np.subtract(sampled["gain"], exact["gain"])) <= 4 * errors + 1e-9)
    assert errors.max() < 0.04
    assert sampled["report"]["converged"]

    saturated = {"about": ["x[3]", "coin"], "candidates": "x[3]", "samples": 64}
    assert not graph.post("information", saturated)["report"]["converged"]


def test_a_reading_with_no_noise_has_unbounded_gain(client):
    graph, _ = random_walk(client)
    answer = graph.post("information", {"about": "x[2]", "candidates": ["y[2]", "x[-2]"]})
    assert answer["gain"][1] is None
    assert answer["best"] == "x[-2]"


def test_a_reading_of_a_switch_is_as_quadrature_says(client):
    probs, means, variances = [0.6, 0.3, 0.1], [0, 1, 4], [1, 0.2, 2]
    graph = client.create(
        {
            "variables": [
                {"name": "fault", "type": "discrete", "states": 3},
                {"name": "reading", "type": "real"},
            ],
            "factors": [
                {"type": "prior", "of": "fault", "probs": probs},
                {
                    "type": "gaussian",
                    "of": "reading",
                    "switch": "fault",
                    "mean": {"by_state": means},
                    "cov": {"by_state": variances},
                },
            ],
        }
    )
    answer = graph.post("information", {"about": "fault", "candidates": "reading"})
    points = np.linspace(-9, 16, 5001)[:, None]
    table = probs * norm.pdf(points, means, np.sqrt(variances))
    assert answer["gain"][0] == pytest.approx(mutual_information(table, [1], 0), abs=2e-3)
    assert 0 < answer["standard_error"][0] < 2e-3


POINTS, COUNTS = np.linspace(-40, 40, 16001)[:, None], np.arange(40)[:, None]
FAULTS = np.arange(2)


@pytest.mark.parametrize(
    ("channels", "likelihoods"),
    [
        (
            {
                "type": "gaussian",
                "mean": {"formula": "fault"},
                "switch": "wild",
                "cov": {"by_state": [0.1, 50]},
            },
            0.8 * norm.pdf(POINTS, FAULTS, 0.1**0.5) + 0.2 * norm.pdf(POINTS, FAULTS, 50**0.5),
        ),
        (
            {"type": "gaussian", "mean": {"formula": "fault * (4 * wild - 2)"}, "cov": 0.2},
            0.8 * norm.pdf(POINTS, -2 * FAULTS, 0.2**0.5)
            + 0.2 * norm.pdf(POINTS, 2 * FAULTS, 0.2**0.5),
        ),
        (
            {"type": "poisson", "rate": {"formula": "0.05 + fault"}},
            poisson.pmf(COUNTS, 0.05 + FAULTS),
        ),
        (
            {"type": "binomial", "trials": 3, "probability": {"formula": "0.5 + 0.45 * fault"}},
            binom.pmf(COUNTS, 3, 0.5 + 0.45 * FAULTS),
        ),
    ],
    ids=["outliers", "two peaks", "poisson", "binomial"],
)
def test_so_is_a_reading_that_is_far_from_gaussian(client, channels, likelihoods):
    graph = client.create(
        {
            "variables": [
                {"name": "fault", "type": "discrete", "states": 2},
                {"name": "wild", "type": "discrete", "states": 2},
                {"name": "reading", "type": "real"},
            ],
            "factors": [
                {"type": "prior", "of": "fault", "probs": [0.6, 0.4]},
                {"type": "prior", "of": "wild", "probs": [0.8, 0.2]},
                {"of": "reading", **channels},
            ],
        }
    )
    gain = graph.post("information", {"about": "fault", "candidates": "reading"})["gain"][0]
    assert gain == pytest.approx(mutual_information(likelihoods * [0.6, 0.4], [1], 0), abs=5e-3)


def pairs(likelihoods):
    """Of two readings that are independent given the fault."""
    return (likelihoods[:, None] * likelihoods).reshape(-1, 2)


COARSE = np.linspace(-9, 9, 301)[:, None]


@pytest.mark.parametrize(
    ("channels", "likelihoods"),
    [
        (
            {"type": "poisson", "rate": {"formula": "(0.02 + 0.5 * fault) * [1, 1]"}},
            pairs(poisson.pmf(COUNTS, 0.02 + 0.5 * FAULTS)),
        ),
        (
            {"type": "gaussian", "mean": {"formula": "fault * [2 * a - 1, 2 * b - 1]"}, "cov": 0.1},
            pairs(sum(norm.pdf(COARSE, sign * FAULTS, 0.1**0.5) / 2 for sign in (-1, 1))),
        ),
    ],
    ids=["poisson", "two peaks"],
)
def test_so_is_a_vector(client, channels, likelihoods):
    coins = [{"name": name, "type": "discrete", "states": 2} for name in ("fault", "a", "b")]
    graph = client.create(
        {
            "variables": [*coins, {"name": "reading", "type": "real", "shape": [2]}],
            "factors": [
                {"type": "prior", "of": coin["name"], "probs": [0.5, 0.5]} for coin in coins
            ]
            + [{"of": "reading", **channels}],
        }
    )
    gain = graph.post("information", {"about": "fault", "candidates": "reading"})["gain"][0]
    assert gain == pytest.approx(mutual_information(likelihoods, [1], 0), abs=0.015)


@pytest.mark.parametrize(
    ("change", "pointer"),
    [
        ({"about": []}, "/about"),
        ({"about": None}, "/about"),
        ({"candidates": ["v1", "nothing"]}, "/candidates/1"),
        ({"candidates": []}, "/candidates"),
        ({"cost": [1]}, "/cost"),
        ({"cost": [1, 0]}, "/cost/1"),
        ({"samples": 10**6}, "/samples"),
    ],
)
def test_a_bad_question_is_pointed_at(client, change, pointer):
    graph, _ = random_network(client, TREE)
    asked = {"about": "v0", "candidates": ["v1", "v2"], **change}
    assert graph.post("information", asked, status=422)["pointer"] == pointer


def test_appended_sensors_are_ranked_after_old_steps_are_folded(client):
    graph = client.create(
        {
            "variables": [{"name": name, "type": "real", "count": 2} for name in "xy"],
            "factors": [
                {"type": "prior", "of": "x[0]", "mean": 0, "cov": 1},
                {"type": "gaussian", "of": "x[1:]", "given": "x[:-1]", "cov": 1},
                {
                    "name": "read",
                    "type": "gaussian",
                    "of": "y",
                    "given": "x",
                    "cov": {"each": [1, 1]},
                },
            ],
        }
    )
    growth = {"count": {"x": 40, "y": 40}, "each": {"read": {"cov": [1] * 38}}}
    graph.post("append", {**growth, "keep": 4})
    growth = {"count": {"x": 42, "y": 42}, "each": {"read": {"cov": [9, 2]}}}
    answer = graph.post("information", {"append": growth, "about": "x[39]", "candidates": "y[40:]"})
    assert_allclose(answer["gain"], np.log([1 + 40 / (1 + 9), 1 + 40 / (2 + 2)]) / 2)
    assert answer["best"] == "y[41]"


@pytest.mark.parametrize("about", [["c", "s"], ["c"]])
def test_the_settings_of_a_trial_are_ranked_as_quadrature_says(client, about):
    tried, hits = np.linspace(-2, 2, 12), np.array([0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1])
    logit = {"formula": "exp(s) * (x - c)", "with": {"x": {"each": tried}}}
    graph = client.create(
        {
            "variables": [
                {"name": "c", "type": "real"},
                {"name": "s", "type": "real"},
                {"name": "hit", "type": "discrete", "states": 2, "count": 12},
            ],
            "factors": [
                {"type": "prior", "of": "c", "mean": 0, "cov": 1},
                {"type": "prior", "of": "s", "mean": 0.5, "cov": 0.25},
                {"name": "response", "type": "bernoulli", "of": "hit", "logit": logit},
            ],
            "data": {"hit": hits},
        }
    )
    settings = np.linspace(-3, 3, 25)
    append = {"count": {"hit": 37}, "each": {"response": {"x": settings}}}
    question = {"append": append, "about": about, "candidates": "hit[12:]"}

    c, s = (axis[..., None] for axis in np.mgrid[-4:4:161j, -2.5:3.5:121j])
    likelihood = expit((2 * hits - 1) * np.exp(s) * (tried - c)).prod(axis=-1, keepdims=True)
    posterior = norm.pdf(c) * norm.pdf(s, 0.5, 0.5) * likelihood
    axes = [0, 1][: len(about)]
    expected = np.array(
        [
            mutual_information(posterior * expit([-1, 1] * np.exp(s) * (x - c)), axes, 2)
            for x in settings
        ]
    )
    np.testing.assert_allclose(graph.post("information", question)["gain"], expected, atol=2e-4)

    answer = graph.post("information", question | {"samples": 64})
    errors = np.array(answer["standard_error"])
    assert np.all(np.abs(answer["gain"] - expected) < 4 * errors + 0.002)
    assert errors.max() < 0.01
    assert expected[answer["best_index"]] > 0.95 * expected.max()


@pytest.mark.parametrize("trials", [10, 30])
def test_a_lapse_rate_under_vague_priors_is_a_nuisance_on_the_grid(client, trials):
    """After ten trials the posterior has several modes."""
    rng = np.random.default_rng(0)
    tried, chances = rng.uniform([-1.5, 0], [2, 1], (trials, 2)).T
    hits = (chances < 0.5 + 0.47 * expit(2 * (tried - 0.3))).astype(int)
    curve = formula("0.5 + (0.5 - l) * logistic(exp(s) * (x - c))", x=tried)
    graph = build(
        client,
        [variable("c"), variable("s"), variable("l", "positive"), binary("hit", trials)],
        [
            factor("prior", "c", cov=25),
            factor("prior", "s", cov=4),
            factor("prior", "l", family="uniform", low=0, high=0.1),
            factor("bernoulli", "hit", name="response", probability=curve),
        ],
        hit=hits,
    )
    settings = np.linspace(-3, 3, 5)
    append = {"count": {"hit": trials + 5}, "each": {"response": {"x": settings}}}
    question = {"append": append, "about": ["c", "s"], "candidates": f"hit[{trials}:]"}
    answer = graph.post("information", question)

    c, s, lapse = np.ogrid[-22:22:601j, -8:8:33j, 0.0125:0.0875:4j]
    curves = [0.5 + (0.5 - lapse) * expit(np.exp(s) * (x - c)) for x in [*tried, *settings]]
    posterior = norm.pdf(c, 0, 5) * norm.pdf(s, 0, 2)
    for hit, chance in zip(hits, curves, strict=False):
        posterior = posterior * (chance if hit else 1 - chance)
    tables = [
        (posterior * [1 - chance, chance]).sum(3).reshape(2, -1) for chance in curves[trials:]
    ]
    assert "standard_error" not in answer
    assert_allclose(answer["gain"], [mutual_information(t, [1], 0) for t in tables], atol=1e-3)
