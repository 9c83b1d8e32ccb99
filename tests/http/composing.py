"""Shorthand for the tests of open models."""

import numpy as np
import pytest

WIRE = {"type": "discrete", "states": 3}


def compose(*models, **options):
    return {"compose": list(models), **options}


def tensor(*models, **options):
    return {"tensor": list(models), **options}


@pytest.fixture
def put(client):
    """Stores a graph, and gives its name."""

    return lambda model: client.create(model).name


@pytest.fixture
def channel(put):
    """A random model with a latent variable, and its kernel: inputs' axes, then outputs'."""

    def make(random, inputs=1, outputs=1):
        ins, outs = [f"in{i}" for i in range(inputs)], [f"out{i}" for i in range(outputs)]
        hidden = random.dirichlet(np.ones(3), (3,) * inputs)
        factors = [{"type": "table", "of": "h", "given": ins, "probs": hidden}]
        kernel = np.eye(3)
        for name in outs:
            probs = random.dirichlet(np.ones(3), 3)
            factors.append({"type": "table", "of": name, "given": ["h"], "probs": probs})
            kernel = np.einsum("hk...,ho->hk...o", kernel, probs)
        variables = [{"name": name, **WIRE} for name in [*ins, "h", *outs]]
        name = put({"variables": variables, "factors": factors, "inputs": ins, "outputs": outs})
        return name, np.tensordot(hidden, kernel.sum(1), 1)

    return make


def real(*names, **more):
    return [{"name": name, "type": "real", **more} for name in names]


STEP = {
    "variables": [*real("before", "level", "flow"), {"name": "q", "type": "positive"}],
    "factors": [
        {"type": "gaussian", "of": "level", "mean": {"formula": "0.9 * before + 1"}, "cov": "q"},
        {"type": "gaussian", "of": "flow", "given": "level", "cov": 0.5},
        {"type": "optimiser", "of": "q", "init": 0.3},
    ],
    "inputs": ["before"],
    "outputs": ["level", "flow"],
}
START = {
    "variables": real("x"),
    "factors": [{"type": "prior", "of": "x", "mean": 0, "cov": 2}],
    "outputs": ["x"],
}
