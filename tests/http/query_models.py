"""Small models whose joints are known, for the tests of queries."""

import numpy as np

STATES = [2, 3, 4, 5, 3, 2, 4]
LOOPY = [(0, 1), (1, 2), (2, 3), (3, 0), (3, 4, 5), (5, 6), (6, 1)]
TREE = [(0, 1), (1, 2), (2, 3), (3, 4, 5), (5, 6)]


def random_network(client, scopes):
    """The graph, and its joint probability table. Some entries are impossible."""
    rng = np.random.default_rng(3)
    tables = [rng.gamma(0.5, size=[STATES[v] for v in scope]) for scope in scopes]
    tables[1][0, :2] = 0
    variables = [{"name": f"v{v}", "type": "discrete", "states": n} for v, n in enumerate(STATES)]
    variables[0]["states"] = ["7", "3"]
    factors = [
        {"type": "potential", "over": [f"v{v}" for v in scope], "values": table}
        for scope, table in zip(scopes, tables, strict=True)
    ]
    operands = [item for pair in zip(tables, scopes, strict=True) for item in pair]
    joint = np.einsum(*operands, range(len(STATES)))
    return client.create({"variables": variables, "factors": factors}), joint / joint.sum()


def marginal(joint, axes):
    table = np.einsum(joint, range(joint.ndim), list(axes))
    return table / table.sum()


def names(axes):
    return [f"v{axis}" for axis in axes]


def random_walk(client):
    """Four steps in the plane with a scalar reading of each, and the covariance of all twelve."""
    move, design = np.array([[0.9, 0.3], [-0.2, 0.7]]), np.array([[1.0, -2.0]])
    graph = client.create(
        {
            "variables": [
                {"name": "x", "type": "real", "shape": [2], "count": 4},
                {"name": "y", "type": "real", "count": 4},
            ],
            "factors": [
                {"type": "prior", "of": "x[0]", "mean": 0, "cov": 1},
                {"type": "gaussian", "of": "x[1:]", "given": "x[:-1]", "A": move, "cov": 1},
                {"type": "gaussian", "of": "y", "given": "x", "A": design, "cov": 1},
            ],
        }
    )
    residuals = np.eye(12)
    residuals[:8, :8] -= np.kron(np.eye(4, k=-1), move)
    residuals[8:, :8] = -np.kron(np.eye(4), design)
    return graph, np.linalg.inv(residuals.T @ residuals)
