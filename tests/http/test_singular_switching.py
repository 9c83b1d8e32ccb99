"""Switches between singular maps and noises, on chains and trees, against enumeration."""

import itertools

import numpy as np
import pytest
from approximate_models import binary, factor, variable
from numpy.testing import assert_allclose
from scipy import special, stats

STEPS, FREE, RATE, BLUR = 26, 7, 0.3, 0.25
PINS = (np.arange(STEPS - 1 - FREE) % 5 == 1).astype(int)


class Model:
    """Each state is a linear map of standard normal shocks, so no covariance is inverted."""

    def __init__(self, seed, parents):
        rng = np.random.default_rng(seed)
        self.size = size = int(rng.integers(1, 4))
        self.parents = parents
        maps = [np.eye(size), np.triu(np.ones((size, size))), rng.normal(size=(size, size)) / 2]
        maps.append(np.outer(*rng.normal(size=(2, size))) / 2)
        self.maps = np.array(maps)[rng.integers(4, size=2)]
        self.roots = rng.normal(size=(2, size, size)) * rng.choice([0.1, 1], (2, 1, 1))
        self.roots *= np.arange(size) < rng.integers(size + 1, size=(2, 1, 1))
        self.design = rng.normal(size=(1, size))
        loadings = self.loadings([*(rng.random(FREE) < RATE).astype(int), *PINS])
        self.readings = (self.design @ loadings)[:, 0] @ rng.normal(size=STEPS * size)
        self.readings += BLUR**0.5 * rng.normal(size=STEPS)

    def loadings(self, path):
        shocks = np.eye(STEPS * self.size).reshape(STEPS, self.size, -1)
        for t, (state, parent) in enumerate(zip(path, self.parents, strict=True), 1):
            shocks[t] = self.maps[state] @ shocks[parent] + self.roots[state] @ shocks[t]
        return shocks

    def given(self, free):
        loadings = self.loadings([*free, *PINS])
        left, values, right = np.linalg.svd((self.design @ loadings)[:, 0])
        spreads, turned = values**2 + BLUR, left.T @ self.readings
        log_z = stats.norm.logpdf(turned, 0, spreads**0.5).sum()
        log_z += stats.bernoulli.logpmf(free, RATE).sum()
        seen, unseen = np.split(loadings @ right.T, [STEPS], axis=2)
        variance = seen**2 @ (BLUR / spreads) + (unseen**2).sum(axis=2)
        return log_z, seen @ (values * turned / spreads), variance

    def posterior(self):
        paths = np.array(list(itertools.product((0, 1), repeat=FREE)))
        logs, means, variances = map(np.array, zip(*map(self.given, paths), strict=True))
        weights = special.softmax(logs)
        mean = np.tensordot(weights, means, 1)
        variance = np.tensordot(weights, variances + (means - mean) ** 2, 1)
        return weights @ paths, mean, variance

    def document(self):
        """Soft evidence that is certain leaves the server too many switches to go through."""
        move = {"given": {"var": "x", "index": self.parents}, "A": {"by_state": self.maps}}
        move["cov"] = {"by_state": self.roots @ self.roots.transpose(0, 2, 1)}
        pins = {f"s[{t}]": {"likelihood": np.eye(2)[pin]} for t, pin in enumerate(PINS, FREE)}
        return {
            "variables": [
                binary("s", STEPS - 1),
                variable("x", shape=[self.size], count=STEPS),
                variable("y", count=STEPS),
            ],
            "factors": [
                factor("prior", "s", probs=[1 - RATE, RATE]),
                factor("prior", "x[0]", cov=1),
                factor("gaussian", "x[1:]", switch="s", **move),
                factor("gaussian", "y", given="x", A=self.design, cov=BLUR),
            ],
            "data": {"y": self.readings, **pins},
        }


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("children", [1, 2], ids=["chain", "tree"])
def test_beliefs_and_draws_are_those_of_enumeration(client, children, seed):
    model = Model(seed, np.arange(STEPS - 1) // children)
    second_state, mean, variance = model.posterior()
    floor = 1e-8 * variance.max()
    graph = client.create(model.document())
    answer = graph.post("infer", {}, binary=True)
    x = answer["beliefs"]["x"]
    assert not answer["report"]["exact"]
    assert_allclose(answer["beliefs"]["s"]["probs"][:FREE, 1], second_state, atol=0.03)
    assert_allclose((x["mean"] - mean) / np.sqrt(variance + floor), 0, atol=0.1)
    assert_allclose(np.einsum("nii->ni", x["cov"]), variance, rtol=0.2, atol=floor)
    draws = graph.post("sample", {"count": 1000}, binary=True)["samples"]
    assert_allclose(draws["s"][:, :FREE].mean(axis=0), second_state, atol=0.07)
    assert_allclose((draws["x"].mean(axis=0) - mean) / np.sqrt(variance + floor), 0, atol=0.25)
