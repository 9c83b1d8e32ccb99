"""Linear-Gaussian chains over HTTP, against the general solver for sparse graphs."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest


def chain(steps, size, height, *, sliced, prior=4.0, process=0.5, varying=False, backward=False):
    """Lists of indices out of order hide the chain, which sends it down the general path."""
    rng = np.random.default_rng([steps, size, height])
    shuffled = rng.permutation(steps - 1)
    order = np.arange(steps - 1) if sliced else shuffled
    later = "x[1:]" if sliced else {"var": "x", "index": (order + 1).tolist()}
    earlier = "x[:-1]" if sliced else {"var": "x", "index": order.tolist()}
    later, earlier = (earlier, later) if backward else (later, earlier)
    rotation = np.linalg.qr(rng.normal(size=(size, size)))[0]
    design, noise = rng.normal(size=(height, size)), np.eye(height) + 0.3
    if varying:
        rotation = {"each": (rotation * rng.uniform(0.7, 1, (steps - 1, 1, size)))[order]}
        design = {"each": design + rng.normal(size=(steps, height, size))}
    factors = [
        {"type": "gaussian", "of": later, "given": earlier, "A": rotation, "cov": "q"},
        {"type": "gaussian", "of": "y", "given": "x", "A": design, "cov": noise, "mean": "bias"},
        {"type": "optimiser", "of": "q", "init": process},
        {"type": "optimiser", "of": "bias", "init": 0.3},
    ]
    if prior:
        factors.append({"type": "prior", "of": "x[0]", "mean": 0, "cov": prior})
    variables = [
        {"name": "x", "type": "real", "shape": [size], "count": steps},
        {"name": "y", "type": "real", "shape": [height], "count": steps},
        {"name": "q", "type": "positive"},
        {"name": "bias", "type": "real", "shape": [height]},
    ]
    return {"variables": variables, "factors": factors}


def readings(steps, height, missing):
    rng = np.random.default_rng(steps)
    values = rng.normal(size=(steps, height))
    values[rng.random(values.shape) < missing] = np.nan
    return values


def solve(client, model, data):
    graph = client.create(model)
    graph.post("clamp", {"data": data})
    answer = graph.post("infer", {"beliefs": ["x", "y"]}, binary=True)
    gradient = graph.get("gradient")["gradient"]
    moments = [answer["beliefs"][name][key] for name in "xy" for key in ("mean", "cov")]
    return answer["report"], [answer["free_energy"], *moments, gradient["q"], gradient["bias"]]


def assert_paths_agree(client, data, size, tolerance=1e-8, **options):
    steps, height = data["y"].shape
    fused, got = solve(client, chain(steps, size, height, sliced=True, **options), data)
    general, expected = solve(client, chain(steps, size, height, sliced=False, **options), data)
    assert (fused["method"], general["method"]) == ("kalman", "elimination")
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance / 10)


@pytest.mark.parametrize("missing", [0, 0.002, 0.2])
@pytest.mark.parametrize(("size", "height"), [(1, 1), (2, 3), (5, 2), (12, 5)])
def test_the_fused_path_agrees_with_the_general_one(client, size, height, missing):
    assert_paths_agree(client, {"y": readings(1200, height, missing)}, size)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(("size", "height"), [(2, 1), (9, 11)])
def test_a_chain_with_new_matrices_at_each_step_agrees_too(client, size, height, backward):
    """It is long enough to be cut in halves."""
    data = {"y": readings(12000 // size, height, 0.1)}
    assert_paths_agree(client, data, size, varying=True, backward=backward)


@pytest.mark.parametrize("first", [0, 2000, 2950, 4700])
def test_part_of_a_chain_that_is_cut_agrees_with_the_whole(client, first):
    graph = client.create(chain(6000, 2, 1, sliced=True))
    graph.post("clamp", {"data": {"y": readings(6000, 1, 0.1)}})
    part = f"x[{first}:{first + 1100}]"
    whole, some = (graph.post("infer", {"beliefs": [name]}, binary=True) for name in ("x", part))
    assert some["free_energy"] == pytest.approx(whole["free_energy"], rel=1e-12)
    for key in ("mean", "cov"):
        expected = whole["beliefs"]["x"][key][first : first + 1100]
        np.testing.assert_allclose(some["beliefs"][part][key], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("gap_first", "gap_end"), [(2000, 4500), (3100, 5000)])
def test_a_long_gap_at_or_near_the_cut_is_harmless(client, gap_first, gap_end):
    y = readings(6000, 1, 0.1)
    y[gap_first:gap_end] = np.nan
    assert_paths_agree(client, {"y": y}, 2, tolerance=1e-7)  # variances reach 1,000


@pytest.mark.parametrize("process", [1e-16, 1])
@pytest.mark.parametrize("prior", [1e7, 1e20, None])
def test_vague_priors_and_stiff_links_stay_on_the_fused_path(client, prior, process):
    data = {"y": readings(400, 2, 0.1)}
    assert_paths_agree(client, data, 3, prior=prior, process=process)


def test_clamped_states_stay_on_the_fused_path(client):
    data = {"y": readings(400, 2, 0.1), "x[0]": [1, 2, 3], "x[77]": [None, 0.5, None]}
    assert_paths_agree(client, data, 3)


@pytest.mark.parametrize("process", [1e-16, 1e-10, 1])
def test_a_stiff_link_before_two_clamped_states_has_the_right_gradient(client, process):
    """x[0] is x[1] less the drift, give or take the link's noise, and is read with unit noise."""
    variables = [{"name": name, "type": "real", "count": 3} for name in "xy"]
    variables += [{"name": name, "type": "real"} for name in ("drift", "later_drift")]
    factors = [
        {"type": "gaussian", "of": "x[1]", "given": "x[0]", "mean": "drift", "cov": process},
        {"type": "gaussian", "of": "x[2]", "given": "x[1]", "mean": "later_drift", "cov": process},
        {"type": "gaussian", "of": "y", "given": "x", "cov": 1},
        {"type": "optimiser", "of": "drift", "init": 0.3},
        {"type": "optimiser", "of": "later_drift", "init": 0.0},
    ]
    graph = client.create({"variables": variables, "factors": factors})
    graph.post("clamp", {"data": {"x": [None, 1.7, 1.7], "y": [0.9, 2, 1]}})
    expected = (0.9 - (1.7 - 0.3)) / (1 + process)
    assert graph.get("gradient")["gradient"]["drift"] == pytest.approx(expected, rel=1e-9)


def smoothed_covs(a, q, prior, present):
    """Of two states whose first is read with unit noise, by textbook formulas in 60 digits."""
    with localcontext() as digits:
        digits.prec = 60
        a, q, p = (np.vectorize(Decimal)(matrix) for matrix in (a, q, prior))
        filtered = []
        for is_read in present:
            filtered.append(p - np.outer(p[0], p[0]) / (p[0, 0] + 1) if is_read else p)
            p = a @ filtered[-1] @ a.T + q
        covs = [filtered.pop()]
        for p in reversed(filtered):
            (w, x), (y, z) = predicted = a @ p @ a.T + q
            gain = p @ a.T @ np.array([[z, -x], [-y, w]]) / (w * z - x * y)
            covs.append(p + gain @ (covs[-1] - predicted) @ gain.T)
    return np.array(covs[::-1], float)


@pytest.mark.parametrize("gap_first", [0, 3, 300])
def test_a_trend_with_a_long_gap_stays_on_the_fused_path(client, gap_first):
    a, q, prior = np.array([[1.0, 1], [0, 1]]), np.diag([0.1, 0.05]), 10.0 * np.eye(2)
    y = readings(gap_first + 2050, 1, 0)
    y[gap_first:-50] = np.nan
    variables = [
        {"name": name, "type": "real", "shape": [size], "count": len(y)}
        for name, size in (("x", 2), ("y", 1))
    ]
    factors = [
        {"type": "prior", "of": "x[0]", "mean": 0, "cov": prior},
        {"type": "gaussian", "of": "x[1:]", "given": "x[:-1]", "A": a, "cov": q},
        {"type": "gaussian", "of": "y", "given": "x", "A": [[1, 0]], "cov": 1},
    ]
    graph = client.create({"variables": variables, "factors": factors})
    answer = graph.post("infer", {"data": {"y": y}, "beliefs": ["x"]}, binary=True)
    assert answer["report"]["method"] == "kalman"
    expected = smoothed_covs(a, q, prior, ~np.isnan(y[:, 0]))
    deviations = np.sqrt(np.einsum("tii->ti", expected))
    errors = (
        (answer["beliefs"]["x"]["cov"] - expected) / deviations[:, None] / deviations[..., None]
    )
    assert abs(errors).max() < 1e-8


def test_what_the_fused_path_declines_is_still_answered(client):
    """One reading cannot determine three components, so there is no free energy."""
    values = readings(50, 1, 1)
    values[20] = 3
    graph = client.create(chain(50, 3, 1, sliced=True, prior=None))
    answer = graph.post("infer", {"data": {"y": values}, "beliefs": []})
    assert answer["free_energy"] is None
    assert answer["report"]["method"] != "kalman"


@pytest.mark.parametrize("size", [1, 2])
def test_an_exact_reading_excuses_no_loss_in_odd_units(client, size):
    factors = [
        {"type": "constraint", "over": ["x[1]"]},
        {"type": "constraint", "over": ["x[0]", "x[1]"], "A": [6109, -1.868e-6], "cov": 1e-9},
    ]
    variables = [{"name": "x", "type": "real", "shape": [size], "count": 2}]
    graph = client.create({"variables": variables, "factors": factors})
    cov = graph.post("infer", {})["beliefs"]["x"]["cov"][0]
    np.testing.assert_allclose(cov, np.eye(size) * 1e-9 / 6109**2, rtol=1e-9)


def exact_design_gradient(transition, design, prior, values):
    """dF/d design for unit noises, by differences of a filter that runs in fractions."""
    exact = np.vectorize(Fraction, otypes=[object])
    transition, identity = exact(transition), exact(np.eye(len(design)))

    def determinant_and_misfit(row):
        mean, cov, determinant, misfit = 0 * row, Fraction(prior) * identity, 1, 0
        for value in exact(values):
            variance, error, cross = row @ cov @ row + 1, value - row @ mean, cov @ row
            determinant, misfit = determinant * variance, misfit + error**2 / variance
            mean = transition @ (mean + cross * error / variance)
            cov = transition @ (cov - np.outer(cross, cross) / variance) @ transition.T + identity
        return determinant, misfit

    step, (determinant, misfit) = Fraction(1, 2**200), determinant_and_misfit(exact(design))
    moved = [determinant_and_misfit(exact(design) + step * axis) for axis in identity]
    return [float((d / determinant - 1 + m - misfit) / (2 * step)) for d, m in moved]


@pytest.mark.parametrize("sliced", [True, False])
@pytest.mark.parametrize("turn", [0, 2**-10])
def test_a_state_that_is_hardly_observed_has_the_right_gradient(client, turn, sliced):
    """The readings tell little or nothing of some mixtures of components, whose prior is vague."""
    rng = np.random.default_rng(0)
    transition = np.eye(3) + turn * rng.integers(-2, 3, (3, 3))
    design, values = rng.integers(1, 8, 3) / 4, rng.integers(-8, 8, 5) / 4
    model = chain(5, 3, 1, sliced=sliced, prior=1e12, process=1)
    model["variables"].append({"name": "design", "type": "real", "shape": [1, 3]})
    model["factors"].append({"type": "optimiser", "of": "design", "init": design[None]})
    model["factors"][0]["A"] = transition
    model["factors"][1].update(A="design", cov=1, mean=0)
    graph = client.create({**model, "data": {"y": values[:, None]}})
    expected = exact_design_gradient(transition, design, 1e12, values)
    assert graph.get("gradient")["gradient"]["design"][0] == pytest.approx(expected, rel=1e-8)
