"""What the tests of the Laplace solver share."""

import numpy as np
import pytest
import scipy.optimize
from approximate_models import formula, hessian, variable

LAPLACE = {"method": "laplace", "tolerance": 1e-16}


def laplace(energy, start):
    """The mode, the covariance and the free energy."""
    mode = scipy.optimize.minimize(energy, start, jac="3-point", tol=1e-12).x
    cov = np.linalg.inv(hessian(energy, mode))
    return mode, cov, energy(mode) - np.linalg.slogdet(2 * np.pi * cov)[1] / 2


def assert_gradient_near(graph, values, tolerance):
    graph.put("parameters", values)
    gradient = graph.get("gradient?method=laplace")["gradient"]
    for name, value in values.items():
        energies = []
        for step in (1e-4, -1e-4):
            graph.put("parameters", {**values, name: value + step})
            energies.append(graph.post("infer", LAPLACE)["free_energy"])
        assert gradient[name] == pytest.approx((energies[0] - energies[1]) / 2e-4, rel=tolerance)


def decay_model(t, y, **noise):
    return {
        "variables": [variable("a"), variable("tau"), variable("y", count=len(t))],
        "factors": [
            {"type": "gaussian", "of": "y", "mean": formula("a * exp(-t / tau)", t=t), **noise}
        ],
        "data": {"y": y},
    }


def decay_data(count=30):
    t = np.linspace(0, 20, count)
    return t, 40 * np.exp(-t / 6) + 0.5 * np.random.default_rng(0).normal(size=count)
