"""The likelihoods and prior families, against SciPy and finite differences."""

import numpy as np
import pytest
from scipy import special, stats

MATRIX = [[2.0, 0.3], [0.3, 0.7]]
SCALE = [[0.8, -0.2], [-0.2, 1.5]]

# The channels that choose the distribution, the type and value of `of`, the parameters, and SciPy.
FAMILIES = [
    ("gamma", "positive", 0.7, {"shape": 2.5, "rate": 3.0}, stats.gamma(2.5, scale=1 / 3)),
    ("inverse_gamma", "positive", 0.7, {"shape": 4.5, "scale": 3.0}, stats.invgamma(4.5, scale=3)),
    ("log_normal", "positive", 0.7, {"location": 1.0, "scale": 0.4}, stats.lognorm(0.4, 0, np.e)),
    ("half_normal", "real", 0.7, {"scale": 2.0}, stats.halfnorm(0, 2)),
    ("half_cauchy", "positive", 0.7, {"scale": 2.0}, stats.halfcauchy(0, 2)),
    ("beta", "real", 0.7, {"alpha": 0.6, "beta": 30.0}, stats.beta(0.6, 30)),
    ("uniform", "real", 0.7, {"low": -2.0, "high": 3.0}, stats.uniform(-2, 5)),
    (
        "dirichlet",
        "simplex",
        [0.2, 0.3, 0.5],
        {"concentration": [0.5, 2.0, 4.0]},
        stats.dirichlet([0.5, 2, 4]),
    ),
    ("wishart", "covariance", MATRIX, {"degrees": 3.5, "scale": SCALE}, stats.wishart(3.5, SCALE)),
    (
        "inverse_wishart",
        "covariance",
        MATRIX,
        {"degrees": 7.5, "scale": SCALE},
        stats.invwishart(7.5, SCALE),
    ),
]
families = pytest.mark.parametrize(
    ("family", "kind", "value", "arguments", "truth"), FAMILIES, ids=[row[0] for row in FAMILIES]
)

# The type, the variable, its data, the parameters, and the log likelihood.
BINARY = {"type": "discrete", "states": 2, "count": 3}
SIGNS = np.array([1, -1, 1])
LIKELIHOODS = [
    ("bernoulli", BINARY, [1, 0, 1], {"logit": logit}, special.log_expit(logit * SIGNS))
    for logit in (0.3, -800.0)
] + [
    ("bernoulli", BINARY, [1, 0, 1], {"probability": 0.2}, np.log([0.2, 0.8, 0.2])),
    (
        "softmax",
        {"type": "discrete", "states": 3, "count": 2},
        [2, 0],
        {"logits": [900.0, 901.0, 0.5]},
        special.log_softmax([900, 901, 0.5])[[2, 0]],
    ),
    *[
        (
            "greater",
            BINARY,
            [1, 0, 1],
            {"left": left, "right": 0.5, "margin": 0.25, "cov": 4.0},
            special.log_ndtr((left - 0.75) / 2 * SIGNS),
        )
        for left in (1.0, -39.0, 200.0)
    ],
    *[
        (
            "poisson",
            {"type": "real", "count": 4},
            [3, 0, None, 170],
            rate,
            stats.poisson(2.5).logpmf([3, 0, 170]),
        )
        for rate in ({"rate": 2.5}, {"log_rate": np.log(2.5)})
    ],
]


def declare(name, kind, value):
    shape = list(np.shape(value))
    return {"name": name, "type": kind, **({"shape": shape} if shape else {})}


def with_parameters(factor, variables, kinds, values):
    """A model whose factor reads each of `values` from a parameter of the same name."""
    return {
        "variables": variables + [declare(name, kinds[name], values[name]) for name in values],
        "factors": [{**factor, **{name: name for name in values}}]
        + [{"type": "optimiser", "of": name, "init": values[name]} for name in values],
    }


def check_gradient(graph, kinds, values):
    rng = np.random.default_rng(0)
    gradient = graph.get("gradient")["gradient"]
    for name, value in values.items():
        direction = rng.normal(size=np.shape(value))
        if kinds[name] == "simplex":
            direction -= direction.mean()
        if kinds[name] == "covariance":
            direction += direction.T
        energies = []
        for step in (-1e-5, 1e-5, 0):
            graph.put("parameters", {name: (value + step * direction).tolist()})
            energies.append(graph.post("infer", {"beliefs": []})["free_energy"])
        slope = (energies[1] - energies[0]) / 2e-5
        assert np.sum(gradient[name] * direction) == pytest.approx(slope, 1e-6, 1e-7), name


@families
def test_a_family_has_its_density_and_gradient(client, family, kind, value, arguments, truth):
    values = {"of": value, **arguments}
    kinds = {name: "covariance" if np.ndim(values[name]) == 2 else "real" for name in values}
    kinds["of"] = kind
    graph = client.create(with_parameters({"type": "prior", "family": family}, [], kinds, values))
    assert graph.get("free-energy")["free_energy"] == pytest.approx(-truth.logpdf(value), 1e-12)
    check_gradient(graph, kinds, values)


@families
def test_a_family_alone_has_its_moments(client, family, kind, value, arguments, truth):
    prior = {"type": "prior", "of": "x", "family": family, **arguments}
    graph = client.create({"variables": [declare("x", kind, value)], "factors": [prior]})
    answer = graph.post("infer", {})
    belief = answer["beliefs"]["x"]
    assert answer["free_energy"] == 0
    if np.isinf(truth.mean()).any():
        assert belief["mean"] is None
        return
    size = np.size(value)
    np.testing.assert_allclose(belief["mean"], truth.mean())
    np.testing.assert_allclose(np.reshape(belief["cov"], (size, size)).diagonal(), truth.var().flat)


@pytest.mark.parametrize(("kind", "variable", "data", "values", "truth"), LIKELIHOODS)
def test_a_likelihood_has_its_density_and_gradient(client, kind, variable, data, values, truth):
    kinds = dict.fromkeys(values, "real")
    graph = client.create(
        with_parameters({"type": kind, "of": "y"}, [{"name": "y", **variable}], kinds, values)
    )
    graph.post("clamp", {"data": {"y": data}})
    assert graph.get("free-energy")["free_energy"] == pytest.approx(-np.sum(truth), 1e-12)
    check_gradient(graph, kinds, values)


def test_a_missing_count_is_predicted(client):
    counts = {"type": "poisson", "of": "y", "rate": {"each": [1, 7.5]}}
    variables = [{"name": "y", "type": "real", "count": 2}]
    graph = client.create({"variables": variables, "factors": [counts]})
    belief = graph.post("infer", {"data": {"y": [2, None]}})["beliefs"]["y"]
    assert belief == {"mean": [2, 7.5], "cov": [0, 7.5]}
    problem = graph.post("infer", {"data": {"y": [2.5, None]}}, status=422)
    assert "count" in problem["detail"]


def test_a_prior_on_a_parameter_gives_the_map_estimate(client):
    graph = client.create(
        {
            "variables": [
                {"name": "rate", "type": "positive"},
                {"name": "y", "type": "real", "count": 3},
                {"name": "p", "type": "simplex", "shape": [2]},
                {"name": "z", "type": "discrete", "states": 2, "count": 3},
            ],
            "factors": [
                {"type": "prior", "of": "rate", "family": "gamma", "shape": 3, "rate": 2},
                {"type": "poisson", "of": "y", "rate": "rate"},
                {"type": "prior", "of": "p", "concentration": 3},
                {"type": "prior", "of": "z", "probs": "p"},
                {"type": "optimiser", "of": "rate"},
                {"type": "optimiser", "of": "p"},
            ],
        }
    )
    graph.post("clamp", {"data": {"y": [4, 0, 6], "z": [1, 1, 1]}})
    learned = graph.post("train", {})["parameters"]
    assert learned["rate"] == pytest.approx(12 / 5, 1e-5)
    assert learned["p"] == pytest.approx([2 / 7, 5 / 7], 1e-5)


@pytest.mark.parametrize(
    ("kind", "channels", "culprit", "words"),
    [
        ("prior", {"of": "u", "family": "gamma", "shape": 1}, "rate", "`shape` and `rate`"),
        ("prior", {"of": "u", "family": "gamma", "shape": 0, "rate": 1}, "shape", "above zero"),
        ("prior", {"of": "u", "family": "half_normal", "scale": 1, "cov": 1}, "cov", "no meaning"),
        ("prior", {"of": "u", "family": "half_normal", "scale": [1, 2]}, "scale", "one number"),
        ("prior", {"of": "u", "shape": 1, "rate": 1}, "family", "needed"),
        ("prior", {"of": "u", "family": "uniform", "low": 1, "high": 1}, "high", "above `low`"),
        ("prior", {"of": "v", "family": "uniform", "low": -1, "high": 1}, "low", "at least zero"),
        ("prior", {"of": "u", "concentration": 1}, "of", "simplex"),
        ("prior", {"of": "S", "family": "wishart", "degrees": 1, "scale": 1}, "scale", "degrees"),
        ("prior", {"of": "S", "family": "wishart", "degrees": 2, "scale": -1}, "scale", "definite"),
        ("bernoulli", {"of": "u", "logit": 0}, "of", "two states"),
        ("bernoulli", {"of": "s", "probability": 1.5}, "probability", "from 0 to 1"),
        ("softmax", {"of": "s", "logits": [1, 2, 3]}, "logits", "2 numbers"),
        ("poisson", {"of": "u", "rate": -1}, "rate", "at least zero"),
        ("greater", {"of": "s", "left": "S"}, "left", "one number"),
    ],
)
def test_what_does_not_fit_is_refused_by_channel(client, kind, channels, culprit, words):
    variables = [
        {"name": "u", "type": "real"},
        {"name": "v", "type": "positive"},
        {"name": "s", "type": "discrete", "states": 2},
        {"name": "S", "type": "covariance", "shape": [2, 2]},
    ]
    model = {"variables": variables, "factors": [{"type": kind, **channels}]}
    problem = client.graph("refused").put("", model, status=422)
    assert (problem["code"], problem["pointer"]) == ("invalid", f"/factors/0/{culprit}")
    assert words in problem["detail"]


@pytest.mark.parametrize("isa", ["portable", None])
def test_counts_of_any_size_have_their_probabilities(client, start_server, isa):
    client = start_server("--isa", isa).client() if isa else client
    counts = np.r_[0:20, 170, 171, 12345.0]
    logits = np.r_[-700, -40, np.linspace(-4, 4, 18), 0, 1e-9, 38]
    trials, either = 2 * counts + 1, counts % 2

    def log_odds(successes, failures):
        return successes * special.log_expit(logits) + failures * special.log_expit(-logits)

    ways = stats.binom.logpmf(counts, trials, 0.5) + trials * np.log(2)
    for factor, outcome, data, logs in [
        ({"type": "poisson", "rate": 9}, {}, counts, stats.poisson.logpmf(counts, 9)),
        (
            {"type": "binomial", "trials": {"each": trials}, "logit": {"each": logits}},
            {},
            counts,
            ways + log_odds(counts, trials - counts),
        ),
        (
            {"type": "bernoulli", "logit": {"each": logits}},
            {"type": "discrete", "states": 2},
            either,
            log_odds(either, 1 - either),
        ),
    ]:
        variable = {"name": "y", "type": "real", "count": len(data), **outcome}
        graph = client.create({"variables": [variable], "factors": [{"of": "y", **factor}]})
        for row in range(len(data)):
            alone = np.where(np.arange(len(data)) == row, data, np.nan)
            energy = graph.post("infer", {"data": {"y": alone}, "beliefs": []})["free_energy"]
            assert -energy == pytest.approx(logs[row], rel=1e-11, abs=1e-13)
        energy = graph.post("infer", {"data": {"y": data}, "beliefs": []})["free_energy"]
        assert -energy == pytest.approx(logs.sum(), rel=1e-13)
