"""Many switches that are no chain, against enumeration and against quadrature."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import norm

FREE = 8  # switches. Certain soft evidence pins the others, which the server must still sum over.


class Tree:
    """Levels on a binary tree, which may jump along each branch. Sisters tend to jump together."""

    size = 31
    pair = np.array([[0.6, 0.12], [0.12, 0.16]])

    def __init__(self, creep, origin):
        self.moves, self.origin = np.array([creep, 1]), origin
        self.parents = np.arange(self.size - 1) // 2
        self.descent = np.eye(self.size)
        for child, parent in enumerate(self.parents, 1):
            self.descent[child] += self.descent[parent]
        rng = np.random.default_rng(1)
        self.readings = self.descent[:, [1, 8]] @ [0.6, 1] + 0.5 * rng.normal(size=self.size)

        free = np.array(list(itertools.product([0, 1], repeat=FREE)))
        self.paths = np.pad(free, [(0, 0), (0, self.size - 1 - FREE)])
        logs, self.peaks, self.means, self.variances = map(
            np.array, zip(*map(self.given, self.paths), strict=True)
        )
        self.free_energy = -logsumexp(logs)
        self.weights = np.exp(logs + self.free_energy)
        self.mean = self.weights @ self.means
        self.deviation = np.sqrt(self.weights @ (self.variances + (self.means - self.mean) ** 2))

    def given(self, path):
        steps = np.r_[9, self.moves[path]]
        prior = self.descent * steps @ self.descent.T
        spread = prior + 0.25 * np.eye(self.size)
        inverse = np.linalg.inv(spread)
        fit = np.log(self.pair[path[::2], path[1::2]]).sum()
        fit -= self.readings @ inverse @ self.readings / 2
        peak = fit - np.log(2 * np.pi * np.r_[steps[steps > 0], [0.25] * self.size]).sum() / 2
        log_z = fit - np.linalg.slogdet(2 * np.pi * spread)[1] / 2
        gain = prior @ inverse
        return log_z, peak, self.origin + gain @ self.readings, np.diag(prior - gain @ prior)

    def model(self):
        move = {"given": {"var": "x", "index": self.parents}, "cov": {"by_state": self.moves}}
        pins = {f"s[{i}]": {"likelihood": [1, 0]} for i in range(FREE, self.size - 1)}
        return {
            "variables": [
                {"name": "s", "type": "discrete", "states": 2, "count": self.size - 1},
                {"name": "x", "type": "real", "count": self.size},
                {"name": "y", "type": "real", "count": self.size},
            ],
            "factors": [
                {"type": "potential", "over": ["s[::2]", "s[1::2]"], "values": self.pair},
                {"type": "prior", "of": "x[0]", "mean": self.origin, "cov": 9},
                {"type": "gaussian", "of": "x[1:]", "switch": "s", **move},
                {"type": "gaussian", "of": "y", "given": "x", "cov": 0.25},
            ],
            "data": {"y": self.origin + self.readings, **pins},
        }


@pytest.fixture(scope="module", params=[(0.01, 1e6), (0, 0)], ids=["far off", "no noise"])
def tree(request, client):
    truth = Tree(*request.param)
    return client.create(truth.model()), truth


def test_marginals_are_those_of_enumeration(tree):
    graph, truth = tree
    answer = graph.post("infer", {"quantiles": [0.1]}, binary=True)
    x = answer["beliefs"]["x"]
    assert (answer["report"]["method"], answer["report"]["converged"]) == ("switching_gibbs", True)
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=0.1)
    assert_allclose(answer["beliefs"]["s"]["probs"][:, 1], truth.weights @ truth.paths, atol=0.02)
    assert_allclose((x["mean"] - truth.mean) / truth.deviation, 0, atol=0.05)
    assert_allclose(np.sqrt(x["cov"]), truth.deviation, rtol=0.05)
    below = norm.cdf(x["quantiles"][:, 0], truth.means, np.sqrt(truth.variances))
    assert_allclose(truth.weights @ below, 0.1, atol=0.02)


def test_so_are_the_best_state_and_the_draws(tree):
    graph, truth = tree
    best = graph.post("map", {})
    assert best["energy"] == pytest.approx(-truth.peaks.max(), abs=1e-6)
    assert_allclose(best["assignment"]["x"], truth.means[truth.peaks.argmax()], atol=1e-6, rtol=0)
    draws = graph.post("sample", {"count": 1000, "seed": 1}, binary=True)["samples"]
    assert_allclose(draws["s"].mean(axis=0), truth.weights @ truth.paths, atol=0.06)
    assert_allclose(draws["x"].std(axis=0), truth.deviation, rtol=0.15)


def regression(design, readings, noises):
    count, size = design.shape
    read = {"A": {"each": design[:, None]}, "switch": "s", "cov": {"by_state": noises}}
    return {
        "variables": [
            {"name": "s", "type": "discrete", "states": 2, "count": count},
            {"name": "w", "type": "real", "shape": [size]},
            {"name": "y", "type": "real", "count": count},
        ],
        "factors": [
            {"type": "prior", "of": "s", "probs": [0.85, 0.15]},
            {"type": "prior", "of": "w", "cov": 10},
            {"type": "gaussian", "of": "y", "given": "w", **read},
        ],
        "data": {"y": readings},
    }


def two_lines(seed, count=40):
    """Half of the points lie on each. Four more weights, which no point sees, keep the grid off."""
    rng = np.random.default_rng(seed)
    design = np.pad(rng.normal(size=(count, 2)), [(0, 0), (0, 4)])
    slopes = np.repeat([[2, 1], [-2, 0]], count // 2, axis=0)
    readings = np.sum(design[:, :2] * slopes, axis=1) + 0.5 * rng.normal(size=count)
    return regression(design, readings, [0.25, 25]), design[:, :2], readings


@pytest.mark.parametrize("seed", [0, 1], ids=["both count", "one counts"])
def test_rival_lines_are_weighed_as_by_quadrature(client, seed):
    model, design, readings = two_lines(seed)
    axis, step = np.linspace(-4, 4, 81, retstep=True)
    points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    cases = norm.pdf((readings - points @ design.T)[..., None], 0, [0.5, 5]) * [0.85, 0.15]
    masses = cases.sum(axis=2).prod(axis=1) * (step * norm.pdf(points, 0, 10**0.5)).prod(axis=1)
    outliers = masses @ (cases[..., 1] / cases.sum(axis=2)) / masses.sum()

    graph = client.create(model)
    answer, propagated = (graph.post("infer", o, binary=True) for o in ({}, {"method": "ep"}))
    assert abs(propagated["beliefs"]["s"]["probs"][:, 1] - outliers).max() > 0.5
    assert_allclose(answer["beliefs"]["s"]["probs"][:, 1], outliers, atol=0.03)
    assert answer["free_energy"] == pytest.approx(-np.log(masses.sum()), abs=0.05)


@pytest.mark.parametrize(("count", "digits"), [(10, 15), (60, 15), (700, 6)])
def test_readings_with_no_noise_give_their_line(client, count, digits):
    rng = np.random.default_rng(2)
    design, slopes, wild = (
        rng.normal(size=(count, 5)),
        rng.normal(size=5),
        np.arange(count) % 5 == 0,
    )
    readings = np.round(design @ slopes + 5 * wild * rng.normal(size=count), digits)
    graph = client.create(regression(design, readings, [0, 25]))
    answer = graph.post("infer", {"max_sweeps": 3}, binary=True)
    assert answer["report"]["free_energy"] == "undefined"
    assert_allclose(answer["beliefs"]["s"]["probs"][:, 1], wild, atol=1e-3)

    best = graph.post("map", {})
    energy = -np.log([0.85, 0.15])[wild * 1].sum() - norm.logpdf(slopes, 0, 10**0.5).sum()
    energy -= norm.logpdf((readings - design @ slopes)[wild], 0, 5).sum()
    assert best["energy"] == pytest.approx(energy, abs=1e-4)
    draws = graph.post("sample", {"count": 2, "method": "ep"}, binary=True)["samples"]
    assert_allclose([best["assignment"]["w"], *draws["w"]], [slopes] * 3, atol=1e-4)


def test_readings_that_no_state_allows_are_refused(client):
    model = regression(np.ones((30, 5)), np.arange(30.0), [0, 25])
    model["factors"][0]["probs"] = [1, 0]
    for call in ("infer", "map", "sample"):
        assert client.create(model).post(call, {}, status=422)["code"] == "impossible_data"


def test_switches_that_must_change_together_do(client):
    """Six batches of eight readings, each of which is noisy or not as a whole."""
    rng = np.random.default_rng(3)
    design, readings = rng.normal(size=(48, 6)), 1.05 * rng.normal(size=48)
    model = regression(design, readings, [0.8, 1.4])
    model["factors"][0]["probs"] = [0.5, 0.5]
    later = np.flatnonzero(np.arange(48) % 8)
    pairs = [{"var": "s", "index": index} for index in (later - 1, later)]
    model["factors"].append({"type": "potential", "over": pairs, "values": np.eye(2)})
    paths = np.repeat(list(itertools.product([0, 1], repeat=6)), 8, axis=1)
    spreads = 10 * design @ design.T + np.eye(48) * np.where(paths, 1.4, 0.8)[:, None]
    logs = -(np.linalg.inv(spreads) @ readings @ readings + np.linalg.slogdet(spreads)[1]) / 2
    answer = client.create(model).post("infer", {}, binary=True)
    assert answer["report"]["method"] == "switching_gibbs"
    noisy = np.exp(logs - logsumexp(logs)) @ paths
    assert_allclose(answer["beliefs"]["s"]["probs"][:, 1], noisy, atol=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_vectors_whose_noise_is_singular_in_each_state(client, seed):
    """Pinned by data, and not by soft evidence, the switches are few enough to go through."""
    rng = np.random.default_rng(seed)
    roots, parents = rng.normal(size=(2, 2, 1)), np.arange(25) // 2
    covs = roots @ roots.transpose(0, 2, 1)
    move = {"given": {"var": "x", "index": parents}, "cov": {"by_state": covs}}
    graph = client.create(
        {
            "variables": [
                {"name": "s", "type": "discrete", "states": 2, "count": 25},
                {"name": "x", "type": "real", "shape": [2], "count": 26},
                {"name": "y", "type": "real", "count": 26},
            ],
            "factors": [
                {"type": "prior", "of": "s", "probs": [0.7, 0.3]},
                {"type": "prior", "of": "x[0]", "cov": 1},
                {"type": "gaussian", "of": "x[1:]", "switch": "s", **move},
                {"type": "gaussian", "of": "y", "given": "x", "A": [[1, 0.5]], "cov": 1},
            ],
            "data": {"y": rng.normal(size=26)},
        }
    )
    sampled, exact = (
        graph.post("infer", {"data": {f"s[{i}]": pin for i in range(FREE, 25)}}, binary=True)
        for pin in ({"likelihood": [1, 0]}, 0)
    )
    assert (sampled["report"]["method"], exact["report"]["exact"]) == ("switching_gibbs", True)
    for name, field, within in (("s", "probs", 0.03), ("x", "mean", 0.05)):
        assert_allclose(sampled["beliefs"][name][field], exact["beliefs"][name][field], atol=within)


def test_the_same_request_has_the_same_answer(client):
    first, second = (
        client.create(two_lines(0)[0]).post("infer", {"max_sweeps": 3}) for _ in range(2)
    )
    assert first["beliefs"] == second["beliefs"]
    assert (first["report"]["sweeps"], first["report"]["converged"]) == (3, False)


def test_a_gradient_or_a_near_deadline_goes_to_expectation_propagation(client):
    graph = client.create(two_lines(0)[0])
    assert graph.get("gradient")["report"]["method"] == "switching_ep"
    assert graph.post("infer", {"deadline_ms": 1})["report"]["method"] == "switching_ep"
