"""Joint beliefs, against enumeration and dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from query_models import LOOPY, TREE, marginal, names, random_network, random_walk


@pytest.mark.parametrize(("scopes", "method"), [(LOOPY, "auto"), (TREE, "bp")])
def test_a_discrete_joint_is_as_enumerated(client, scopes, method):
    graph, joint = random_network(client, scopes)
    joint[:, :, :, :, [0, 2]] = 0
    asked = {"joint": names([6, 0, 4, 2]), "data": {"v4": 1}, "method": method}
    answer = graph.post("infer", asked)
    assert "beliefs" not in answer
    assert answer["joint"]["states"] == [None, ["7", "3"], None, None]
    assert_allclose(answer["joint"]["probs"], marginal(joint, [6, 0, 4, 2]), atol=1e-8)


def test_each_case_has_its_joint_and_a_repeated_element_is_diagonal(client):
    graph, joint = random_network(client, LOOPY)
    answer = graph.post("infer", {"joint": ["v1", "v1"], "cases": [{"v0": "7"}, {"v0": "3"}]})
    for state, case in enumerate(answer["cases"]):
        assert_allclose(case["joint"]["probs"], np.diag(marginal(joint[state], [0])), atol=1e-12)


def test_a_gaussian_joint_is_as_dense_algebra_says(client):
    graph, cov = random_walk(client)
    asked = {"joint": ["x[3,0]", "y[1]", "y[2]"], "data": {"y[2]": 1.5}}
    joint = graph.post("infer", asked)["joint"]
    places = [6, 7, 0, 1, 9, 10]
    gain = cov[places, 10] / cov[10, 10]
    assert joint["variables"] == ["x[3]", "x[0]", "y[1]", "y[2]"]
    assert_allclose(joint["mean"], 1.5 * gain, atol=1e-10)
    assert_allclose(
        joint["cov"], cov[np.ix_(places, places)] - np.outer(gain, cov[10, places]), atol=1e-10
    )
    assert joint["report"]["exact"]


@pytest.mark.parametrize("noise", [0.1, 0])
def test_a_joint_on_a_long_chain_is_as_its_dynamics_say(client, noise):
    turn = np.array([[0.8, 0.59], [-0.59, 0.8]])
    graph = client.create(
        {
            "variables": [{"name": "x", "type": "real", "shape": [2], "count": 300}],
            "factors": [
                {"type": "prior", "of": "x[0]", "mean": [1e6, 0], "cov": [1, 3]},
                {"type": "gaussian", "of": "x[1:]", "given": "x[:-1]", "A": turn, "cov": noise},
            ],
        }
    )
    joint = graph.post("infer", {"joint": ["x[-1,0,0]"]})["joint"]
    first, power = np.diag([1, 3]), np.linalg.matrix_power(turn, 299)
    stack = np.vstack([power, np.eye(2), np.eye(2)])
    cov = stack @ first @ stack.T
    cov[:2, :2] += noise * np.eye(2) * np.sum(np.linalg.det(turn) ** np.arange(299))
    assert joint["report"]["method"] == "kalman"
    assert_allclose(joint["mean"], stack @ [1e6, 0])
    assert_allclose(joint["cov"], cov, atol=1e-11)


def test_so_is_a_discrete_one(client):
    moves = np.array([[0.999, 0.001], [0.002, 0.998]])
    graph = client.create(
        {
            "variables": [{"name": "z", "type": "discrete", "states": 2, "count": 300}],
            "factors": [
                {"type": "prior", "of": "z[0]", "probs": [0.3, 0.7]},
                {"type": "table", "of": "z[1:]", "given": "z[:-1]", "probs": moves},
            ],
        }
    )
    joint = graph.post("infer", {"joint": ["z[0,-1]"]})["joint"]
    assert (joint["report"]["method"], joint["report"]["exact"]) == ("forward_backward", True)
    assert_allclose(joint["probs"], [[0.3], [0.7]] * np.linalg.matrix_power(moves, 299))


def test_an_approximate_joint_is_that_of_the_method(client):
    """One comparison leaves a skewed posterior, whose moments are known all the same."""
    graph = client.create(
        {
            "variables": [
                {"name": "x", "type": "real", "count": 2},
                {"name": "won", "type": "discrete", "states": 2},
            ],
            "factors": [
                {"type": "prior", "of": "x", "mean": 0, "cov": 1},
                {"type": "greater", "of": "won", "left": "x[0]", "right": "x[1]", "cov": 1},
            ],
            "data": {"won": 1},
        }
    )
    mean = np.sqrt(2 / np.pi / 3) * np.array([1, -1])
    for method in "auto", "ep":
        joint = graph.post("infer", {"joint": "x", "method": method})["joint"]
        assert_allclose(joint["mean"], mean, atol=1e-5)
        assert_allclose(joint["cov"], np.eye(2) - np.outer(mean, mean), atol=1e-5)


def test_a_joint_that_is_mixed_or_huge_is_refused(client):
    variables = [
        {"name": "s", "type": "discrete", "states": 2, "count": 30},
        {"name": "x", "type": "real"},
    ]
    graph = client.create({"variables": variables})
    assert graph.post("infer", {"joint": ["s[0]", "x"]}, status=422)["code"] == "invalid"
    problem = graph.post("infer", {"joint": "s"}, status=422)
    assert (problem["code"], problem["pointer"]) == ("too_expensive", "/joint")
    assert "determines x" in graph.post("infer", {"joint": "x"}, status=422)["detail"]
