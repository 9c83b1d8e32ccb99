"""Shorthand for the models of the tests of approximate inference, and dense quadrature."""

import numpy as np
from scipy import optimize, special, stats


def variable(name, kind="real", **more):
    return {"name": name, "type": kind, **more}


def binary(name, count):
    return variable(name, "discrete", states=2, count=count)


def factor(kind, of, **channels):
    return {"type": kind, "of": of, **channels}


def each(values):
    return {"each": np.asarray(values).tolist()}


def formula(text, **rows):
    return {"formula": text, "with": {name: each(values) for name, values in rows.items()}}


def build(client, variables, factors, **data):
    graph = client.create({"variables": variables, "factors": factors})
    if data:
        graph.post("clamp", {"data": {name: np.asarray(data[name]).tolist() for name in data}})
    return graph


class Quadrature:
    """A posterior on an even mesh, from the logarithm of its unnormalised density."""

    def __init__(self, log_density, *axes):
        self.axes = [np.linspace(*axis) for axis in axes]
        self.points = np.meshgrid(*self.axes, indexing="ij")
        logs = log_density(*self.points)
        total = special.logsumexp(logs)
        self.weights = np.exp(logs - total)
        self.free_energy = -total - sum(np.log(axis[1] - axis[0]) for axis in self.axes)

    def mean(self, values):
        return np.tensordot(self.weights, values, self.weights.ndim)

    def moments(self, values, variances=0.0):
        mean = self.mean(values)
        return mean, self.mean((values - mean) ** 2 + variances)

    def quantiles(self, axis, probabilities):
        mass = np.moveaxis(self.weights, axis, 0).reshape(len(self.axes[axis]), -1).sum(1)
        return np.interp(probabilities, np.cumsum(mass) - mass / 2, self.axes[axis])


def hessian(energy, x, step=1e-4):
    moves = step * np.eye(len(x))
    return np.array(
        [
            [
                energy(x + a + b) - energy(x + a - b) - energy(x - a + b) + energy(x - a - b)
                for a in moves
            ]
            for b in moves
        ]
    ) / (4 * step**2)


def importance_sample(log_density, start, count=40000):
    """Weighted draws and log Z. The proposal is Student's t, fitted at the mode and then to the
    draws before."""

    def energy(w):
        return -log_density(w[None])[0]

    mean = optimize.minimize(energy, start).x
    cov = np.linalg.inv(hessian(energy, mean))
    for size in (count // 10, count // 10, count):
        proposal = stats.multivariate_t(mean, cov, df=8, seed=0)
        draws = proposal.rvs(size)
        logs = log_density(draws) - proposal.logpdf(draws)
        weights = special.softmax(logs)
        mean, cov = weights @ draws, np.cov(draws.T, aweights=weights)
    assert weights @ weights < 10 / count, "too few draws carry the weight to be a reference"
    return draws, weights, special.logsumexp(logs) - np.log(count)


def assert_moments(belief, mean, variance, within):
    """The mean within that many standard deviations, and the variance within twice that share."""
    np.testing.assert_allclose((belief["mean"] - np.asarray(mean)) / variance**0.5, 0, atol=within)
    np.testing.assert_allclose(belief["cov"], variance, rtol=2 * within)


def assert_gradient(graph, values, within, **options):
    """The gradient at these values of scalar parameters agrees with finite differences."""
    graph.put("parameters", values)
    gradient = graph.get("gradient")["gradient"]
    for name, value in values.items():
        energies = []
        for step in (-1e-3, 1e-3, 0):
            graph.put("parameters", {name: value + step})
            energies.append(graph.post("infer", {"beliefs": [], **options})["free_energy"])
        slope = (energies[1] - energies[0]) / 2e-3
        np.testing.assert_allclose(gradient[name], slope, within, within, err_msg=name)
