"""Every factor type under every method, against quadrature or enumeration.

A method either refuses, by name, or gives the belief and free energy to the accuracy of its kind.
"""

import numpy as np
import pytest
from approximate_models import variable
from scipy import special, stats

METHODS = ["auto", "exact", "bp", "linear_response", "grid", "vmp", "ep", "laplace"]


def discrete(name, states=2):
    return {"name": name, "type": "discrete", "states": states}


def seen(variable, value, log_likelihood, kind, **channels):
    """A case in which one factor reads x, and its child `y` is clamped."""
    return [variable], [{"type": kind, "of": "y", **channels}], {"y": value}, log_likelihood


def reading(x):
    return stats.norm.logpdf(1.4, x, np.sqrt(0.5))


def cubic(x):
    return x * (0.4 - x * (0.3 + 0.01 * x))


CUBIC = cubic(np.linspace(-9, 11, 8))
READ = {"type": "gaussian", "of": "y", "given": "x", "cov": 0.5}
LAYER = {"weights": [[[0.6]], [[1.5]]]}

# Each has more variables and factors, data, and the log of what they multiply x's prior by.
ON_A_REAL = {
    "gaussian": ([variable("y")], [READ], {"y": 1.4}, reading),
    "data": ([variable("y")], [READ, {"type": "data", "of": "y", "value": 1.4}], {}, reading),
    "prior": ([], [{"type": "prior", "of": "x", "mean": 1.4, "cov": 0.5}], {}, reading),
    "constraint": (
        [],
        [{"type": "constraint", "over": "x", "equals": 1.4, "cov": 0.5}],
        {},
        reading,
    ),
    "relay": (
        [variable("y"), variable("z")],
        [READ | {"given": "z"}, {"type": "relay", "over": ["x", "z"]}],
        {"y": 1.4},
        reading,
    ),
    "optimiser": (
        [variable("y"), {"name": "r", "type": "positive"}],
        [READ | {"cov": "r"}, {"type": "optimiser", "of": "r", "init": 0.5}],
        {"y": 1.4},
        reading,
    ),
    "loss": (
        [variable("y")],
        [READ, {"type": "loss", "of": "y", "target": 1.4, "function": "squared"}],
        {"y": 1.4},
        reading,
    ),
    "bernoulli": seen(discrete("y"), 1, special.log_expit, "bernoulli", logit="x"),
    "binomial": seen(
        variable("y"),
        4,
        lambda x: stats.binom.logpmf(4, 6, special.expit(x)),
        "binomial",
        trials=6,
        logit="x",
    ),
    "poisson": seen(
        variable("y"),
        9,
        lambda x: stats.poisson.logpmf(9, np.exp(x + 2)),
        "poisson",
        log_rate={"formula": "x + 2"},
    ),
    "softmax": seen(
        discrete("y", 3),
        0,
        lambda x: x - np.log(np.exp(x) + 1 + np.e),
        "softmax",
        logits={"formula": "[x, 0, 1]"},
    ),
    "greater": seen(
        discrete("y"),
        1,
        lambda x: stats.norm.logcdf((x - 0.2) / 2),
        "greater",
        left="x",
        right=0.2,
        cov=4,
    ),
    "surface": (
        [],
        [{"type": "surface", "over": "x", "log_values": CUBIC, "centre": 1, "frame": 0.1}],
        {},
        cubic,
    ),
    "network": seen(
        variable("y"),
        0.5,
        lambda x: stats.norm.logpdf(0.5, 1.5 * np.tanh(0.6 * x), 2),
        "network",
        given="x",
        cov=4,
        **LAYER,
    ),
}
TABLE = np.array([[0.9, 0.1], [0.3, 0.7], [0.5, 0.5]])
ON_A_STATE = {
    "table": seen(discrete("y"), 1, lambda _: np.log(TABLE[:, 1]), "table", given="x", probs=TABLE),
    "potential": (
        [],
        [{"type": "potential", "over": "x", "log_values": [1, -2, 3]}],
        {},
        lambda _: np.array([1, -2, 3]),
    ),
}

# These work on draws, around the solvers and not under them: see test_networks.py.
ON_DRAWS = {"inverse", "ratio"}


def answers(client, x, prior, case):
    variables, factors, data, _ = case
    factors = [{"type": "prior", "of": "x", **prior}, *factors]
    graph = client.create({"variables": [x, *variables], "factors": factors, "data": data})
    for method in METHODS:
        reply = graph.request("POST", "infer", {"method": method, "beliefs": ["x"]})
        if reply.status == 200:
            yield method, reply.body
        else:
            assert (method, reply.body["code"]) != ("auto", "polarity")
            assert reply.body["code"] == "polarity", reply.body


def tolerance(answer):
    return (
        1e-8
        if answer["report"]["exact"]
        else {"grid": 1e-3, "ep": 0.01}.get(answer["report"]["method"], 0.15)
    )


@pytest.mark.parametrize("name", ON_A_REAL)
def test_a_factor_on_a_real(client, name):
    x, step = np.linspace(-9, 9, 9001, retstep=True)
    weights = step * stats.norm.pdf(x, 0.3, 0.8) * np.exp(ON_A_REAL[name][3](x))
    mean = np.average(x, weights=weights)
    deviation = np.sqrt(np.average((x - mean) ** 2, weights=weights))
    for method, answer in answers(
        client, variable("x"), {"mean": 0.3, "cov": 0.64}, ON_A_REAL[name]
    ):
        belief, within = answer["beliefs"]["x"], tolerance(answer)
        assert belief["mean"] == pytest.approx(mean, abs=within * deviation), method
        assert np.sqrt(belief["cov"]) == pytest.approx(deviation, rel=within), method
        assert answer["free_energy"] == pytest.approx(-np.log(weights.sum()), abs=within), method


@pytest.mark.parametrize("name", ON_A_STATE)
def test_a_factor_on_a_state(client, name):
    prior = np.array([0.2, 0.3, 0.5])
    weights = prior * np.exp(ON_A_STATE[name][3](None))
    for method, answer in answers(client, discrete("x", 3), {"probs": prior}, ON_A_STATE[name]):
        assert answer["beliefs"]["x"]["probs"] == pytest.approx(weights / weights.sum()), method
        assert answer["free_energy"] == pytest.approx(-np.log(weights.sum())), method


def test_a_factor_on_a_pose(client):
    """A step of 2 along the heading from [1, 1, pi / 2] agrees with the prior."""
    end = [1, 3, np.pi / 2]
    step = {"type": "between", "of": "x", "given": "y", "mean": [2, 0, 0], "cov": 1e-4}
    case = [{"name": "y", "type": "pose2"}], [step], {"y": [1, 1, np.pi / 2]}, None
    for method, answer in answers(
        client, {"name": "x", "type": "pose2"}, {"mean": end, "cov": 1e-4}, case
    ):
        assert answer["beliefs"]["x"]["mean"] == pytest.approx(end), method
        assert np.diag(answer["beliefs"]["x"]["cov"]) == pytest.approx([5e-5] * 3, rel=1e-3), method


def test_no_type_is_left_out(client):
    types = {entry["name"] for entry in client.get("/v1/factor-types")["factor_types"]}
    assert types == {*ON_A_REAL, *ON_A_STATE, "between", *ON_DRAWS}
