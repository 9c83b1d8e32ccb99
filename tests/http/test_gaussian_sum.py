"""Chains with too many switches to go through, against enumeration and against a fine grid."""

import numpy as np
import pytest
from mixed_models import flatten, level, switching, variances, with_gaps
from numpy.testing import assert_allclose
from scipy.stats import norm


@pytest.fixture(scope="module")
def pinned(client):
    """Soft evidence that is certain leaves a switch for the server to sum over, but not for us."""
    data, truth = with_gaps(24, pinned=range(10, 24))
    data |= {f"s[{t}]": {"likelihood": np.eye(2)[t % 2]} for t in range(10, 24)}
    return client.create({**switching(24), "data": data}), truth


def test_marginals_and_energies_are_those_of_enumeration(pinned):
    graph, truth = pinned
    answer = graph.post("infer", {})
    beliefs = answer["beliefs"]
    assert answer["report"]["method"] == "gaussian_sum"
    assert answer["report"]["converged"]
    assert not answer["report"]["exact"]
    assert answer["free_energy"] == pytest.approx(truth.free_energy, abs=1e-3)
    assert_allclose(flatten(beliefs, "mean"), truth.mean, atol=2e-3)
    assert_allclose(variances(beliefs), truth.cov.diagonal(), rtol=5e-3, atol=1e-10)
    assert_allclose(np.array(beliefs["s"]["probs"])[:, 1], truth.second_state, atol=1e-3)
    assert graph.get("free-energy")["energy"] == pytest.approx(truth.energy, abs=5e-3)


def test_so_are_the_best_state_and_the_draws(pinned):
    graph, truth = pinned
    best = graph.post("map", {})
    assert best["energy"] == pytest.approx(truth.least_energy, abs=1e-9)
    assert_allclose(flatten(best["assignment"]), truth.means[truth.best], atol=1e-9)
    draws = graph.post("sample", {"count": 20000, "seed": 1}, binary=True)["samples"]
    assert_allclose(np.mean(draws["s"], axis=0), truth.second_state, atol=0.02)
    assert_allclose(np.cov(flatten(draws).T), truth.cov, atol=0.1)


def on_a_grid(readings, moves, blurs, rate):
    """`level` as a hidden Markov model: F, P(s = 1), the grid, and the distribution of x on it."""
    grid, step = np.linspace(readings.min() - 5, readings.max() + 5, 500, retstep=True)
    apart = grid - grid[:, None]
    moving = np.array([step * norm.pdf(apart, 0, q**0.5) if q else apart == 0 for q in moves])
    seen = norm.pdf(readings[:, None, None], grid, np.sqrt(blurs)[:, None]) * [[1 - rate], [rate]]
    joint, free_energy = seen.copy(), 0
    for t, here in enumerate(joint):
        here *= joint[t - 1].sum(axis=0) @ moving if t else step * norm.pdf(grid, 0, 10)
        free_energy -= np.log(here.sum())
        here /= here.sum()
    later = np.ones_like(grid)
    for here, likelihood in zip(joint[::-1], seen[::-1], strict=True):
        here *= later / (here * later).sum()
        later = sum(moving[s] @ (likelihood[s] * later) for s in (0, 1))
        later /= later.max()
    return free_energy, joint[:, 1].sum(axis=1), grid, joint.sum(axis=1)


@pytest.mark.parametrize(
    ("moves", "blurs", "rate"),
    [([0, 4], [1, 1], 0.03), ([0.01, 4], [1, 1], 1e-4), ([0.3, 0.3], [0.5, 25], 0.1)],
    ids=["still between jumps", "rare jumps", "outliers"],
)
def test_rival_explanations_are_weighed_as_on_a_grid(client, moves, blurs, rate):
    readings = np.repeat([0, 1.5, -0.5, 3], 25) + np.random.default_rng(1).normal(size=100)
    free_energy, second_state, grid, probs = on_a_grid(readings, moves, blurs, rate)
    mean = probs @ grid
    deviation = np.sqrt(probs @ grid**2 - mean**2)
    graph = client.create({**level(100, moves, blurs, rate), "data": {"y": readings}})
    answer = graph.post("infer", {"quantiles": [0.05, 0.5]}, binary=True)
    x = answer["beliefs"]["x"]
    assert answer["report"]["converged"]
    assert answer["free_energy"] == pytest.approx(free_energy, abs=0.02)
    assert_allclose(answer["beliefs"]["s"]["probs"][:, 1], second_state, atol=0.005)
    assert_allclose((x["mean"] - mean) / deviation, 0, atol=0.02)
    assert_allclose(np.sqrt(x["cov"]), deviation, rtol=0.05)
    for quantiles, below in zip(x["quantiles"], probs.cumsum(axis=1) - probs / 2, strict=True):
        assert_allclose(np.interp(quantiles, grid, below), [0.05, 0.5], atol=0.01)


@pytest.mark.parametrize(
    ("steps", "shift", "blurs"),
    [((45, 45), 4, [0.1, 9]), ((420, 200), 14, [0.1, 25]), ((60, 60), 20, [0.1, 400])],
    ids=["slight", "far, in a long series", "either half may be the outliers"],
)
def test_a_shift_in_a_level_that_cannot_jump(client, steps, shift, blurs):
    """It must slide, while a run of readings is put down to outliers."""
    readings = np.repeat([0, shift], steps) + 0.3 * np.random.default_rng(2).normal(size=sum(steps))
    settings = [0.01, 0.01], blurs, 0.1
    free_energy, second_state, grid, probs = on_a_grid(readings, *settings)
    mean = probs @ grid
    graph = client.create({**level(sum(steps), *settings), "data": {"y": readings}})
    answer = graph.post("infer", {}, binary=True)
    assert answer["report"]["converged"]
    assert answer["free_energy"] == pytest.approx(free_energy, abs=0.2)
    assert_allclose(answer["beliefs"]["s"]["probs"][:, 1], second_state, atol=0.04)
    errors = (answer["beliefs"]["x"]["mean"] - mean) / np.sqrt(probs @ grid**2 - mean**2)
    assert_allclose(errors, 0, atol=0.1)
    if sum(steps) < 100:
        draws = graph.post("sample", {"count": 1000}, binary=True)["samples"]
        assert_allclose(draws["s"].mean(axis=0), second_state, atol=0.07)


def test_a_long_chain_keeps_only_some_of_its_trail(start_server):
    """Its end has forgotten all but the last few hundred readings."""
    readings = np.random.default_rng(5).standard_t(5, size=16000)
    settings = [0.3, 0.3], [0.5, 25], 0.1
    client = start_server("--in-memory", "--max-memory", "14M").client()
    graph = client.create({**level(16000, *settings), "data": {"y": readings}})
    probs = graph.post("infer", {"beliefs": ["s[-150:]"]})["beliefs"]["s[-150:]"]["probs"]
    second_state = on_a_grid(readings[-200:], *settings)[1]
    assert_allclose(np.array(probs)[:, 1], second_state[50:], atol=0.005)


def kinked_line(steps):
    """A line whose slope now and then changes. Its start has no prior, and its drift is learned."""
    times = np.arange(steps)
    readings = 1000 + 0.4 * np.abs(times - 20) + 0.3 * np.random.default_rng(3).normal(size=steps)
    move = {"A": [[1, 1], [0, 1]], "mean": "drift", "cov": {"by_state": [0 * np.eye(2), np.eye(2)]}}
    return {
        "variables": [
            {"name": "s", "type": "discrete", "states": 2, "count": steps - 1},
            {"name": "x", "type": "real", "shape": [2], "count": steps},
            {"name": "y", "type": "real", "count": steps},
            {"name": "drift", "type": "real", "shape": [2]},
        ],
        "factors": [
            {"type": "prior", "of": "s", "probs": [0.97, 0.03]},
            {"type": "optimiser", "of": "drift", "init": [0.01, 0.01]},
            {"type": "gaussian", "of": "x[1:]", "given": "x[:-1]", "switch": "s", **move},
            {"type": "gaussian", "of": "y", "given": "x", "A": [[1, 0]], "cov": 0.09},
        ],
        "data": {"y": readings},
    }


def test_a_state_with_no_noise_is_held_exactly(client):
    draws = client.create(kinked_line(40)).post("sample", {"count": 50}, binary=True)["samples"]
    bends = np.diff(draws["x"][:, :, 1], axis=1)
    assert np.all(draws["s"][:, 16:24].any(axis=1))
    assert_allclose(bends[draws["s"] == 0], 0.01, atol=1e-9)


def small_tree(client, slopes):
    """Its graph, and two ways to pin most switches: only the second leaves an exact answer."""
    model = level(26, [1, 0], [0.25, 0.25], 0.3)
    branches = {"given": {"var": "x", "index": np.arange(25) // 2}, "A": {"by_state": slopes}}
    model["factors"][2] |= branches
    graph = client.create({**model, "data": {"y": np.random.default_rng(0).normal(size=26)}})
    return graph, [{f"s[{i}]": pin for i in range(8, 26)} for pin in ({"likelihood": [0, 1]}, 1)]


def test_a_small_tree_is_sampled_instead(client):
    graph, pins = small_tree(client, [1, 0.3])
    sampled, exact = (graph.post("infer", {"data": data}, binary=True) for data in pins)
    assert (sampled["report"]["method"], exact["report"]["exact"]) == ("switching_gibbs", True)
    assert_allclose(sampled["beliefs"]["x"]["cov"], exact["beliefs"]["x"]["cov"], rtol=0.1)


def test_siblings_that_fix_each_other_have_their_energy(client):
    graph, pins = small_tree(client, [0.3, 1.1])
    energies = []
    for data in pins:
        graph.post("clamp", {"data": data})
        energies.append(graph.get("free-energy")["energy"])
    assert energies[0] == pytest.approx(energies[1], abs=1e-3)


def test_it_has_a_gradient_all_the_same(client):
    graph = client.create(kinked_line(40))
    found = graph.get("gradient")
    assert found["report"]["method"] == "gaussian_sum"
    ends = [
        graph.post("infer", {"data": {"drift": [0.01, 0.01 + h]}, "beliefs": []})["free_energy"]
        for h in (1e-5, -1e-5)
    ]
    assert found["gradient"]["drift"][1] == pytest.approx((ends[0] - ends[1]) / 2e-5, rel=0.02)


def test_a_chain_that_nothing_determines_is_refused(client):
    model = level(30, [1, 4], [1, 2], 0.5)
    del model["factors"][1]
    assert client.create(model).post("infer", {}, status=422)["code"] == "underdetermined"


@pytest.mark.parametrize("creep", [1e-4, 0])
def test_jumps_in_a_long_series_are_found(client, creep):
    truth = np.repeat([0, 4, -1, 3, 9, 5], 50)
    readings = truth + 0.5 * np.random.default_rng(6).normal(size=300)
    graph = client.create(level(300, [creep, 16], [0.25, 0.25], 0.02))
    beliefs = graph.post("infer", {"data": {"y": readings}})["beliefs"]
    jumps = np.flatnonzero(np.array(beliefs["s"]["probs"])[:, 1] > 0.7)
    assert list(jumps) == [50, 100, 150, 200, 250]
    assert np.mean((beliefs["x"]["mean"] - truth) ** 2) < 0.015


def test_outliers_in_a_long_series_are_found(client):
    rng = np.random.default_rng(7)
    truth = np.cumsum(0.1 * rng.normal(size=300))
    readings = truth + 0.1 * rng.normal(size=300)
    wild = np.sort(rng.choice(300, 30, replace=False))
    readings[wild] += rng.choice([-1, 1], 30) * rng.uniform(2, 20, 30)
    graph = client.create(level(300, [0.01, 0.01], [0.01, 100], 0.1))
    answer = graph.post("infer", {"data": {"y": readings}})
    assert answer["report"]["converged"]
    assert list(np.flatnonzero(np.array(answer["beliefs"]["s"]["probs"])[:, 1] > 0.5)) == list(wild)
    assert np.mean((answer["beliefs"]["x"]["mean"] - truth) ** 2) < 0.01


def test_a_switching_model_is_learned(client):
    model = level(400, [0.01, 0.01], "blurs", 0.1)
    model["variables"].append({"name": "blurs", "type": "positive", "shape": [2]})
    model["factors"].append({"type": "optimiser", "of": "blurs", "init": [0.3, 3]})
    rng = np.random.default_rng(8)
    wild = rng.random(400) < 0.1
    readings = np.cumsum(0.1 * rng.normal(size=400)) + np.where(wild, 5, 0.2) * rng.normal(size=400)
    graph = client.create({**model, "data": {"y": readings}})
    assert_allclose(graph.post("train", {})["parameters"]["blurs"], [0.04, 25], rtol=0.4)


def test_a_reading_past_all_range_is_refused(client):
    graph = client.create(level(30, [1, 4], [1, 2], 0.5))
    problem = graph.post("infer", {"data": {"y": np.full(30, 1e200) * np.arange(30)}}, status=422)
    assert problem["code"] == "impossible_data"


def test_series_that_share_a_mean_are_followed_one_at_a_time(client):
    """With the mean known they are independent, and a mean that is all but known changes little."""
    steps = np.flatnonzero(np.arange(240) % 30)
    model = level(240, [0, 4], [1, 1], 0.03)
    model["variables"].append({"name": "mean", "type": "real"})
    x, before, starts = ({"var": "x", "index": i} for i in (steps, steps - 1, np.arange(8) * 30))
    model["factors"][1] = {"type": "gaussian", "of": starts, "given": "mean", "cov": 1}
    model["factors"][2] |= {"of": x, "given": before, "switch": {"var": "s", "index": steps}}
    model["factors"].append({"type": "prior", "of": "mean", "cov": 1e-8})
    readings = np.repeat(np.arange(16) % 2, 15) * 2 + np.random.default_rng(9).normal(size=240)
    graph = client.create({**model, "data": {"y": readings}})
    shared, apart = (graph.post("infer", {"data": data}) for data in ({}, {"mean": 0}))
    assert (shared["report"]["method"], shared["report"]["converged"]) == ("gaussian_sum", True)
    assert_allclose(shared["beliefs"]["s"]["probs"], apart["beliefs"]["s"]["probs"], atol=0.01)
