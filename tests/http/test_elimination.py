"""Sparse Gaussian elimination: awkward models against exact fractions, and large ones."""

import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.fft
import scipy.sparse
import scipy.sparse.linalg
from approximate_models import variable


def reduce_rows(rows, columns):
    """Gauss-Jordan elimination in place. Gives each column's pivot row, and |determinant|."""
    pivots, determinant = {}, Fraction(1)
    for column in range(columns):
        at = len(pivots)
        found = next((i for i in range(at, len(rows)) if rows[i][column]), None)
        if found is None:
            determinant = 0
            continue
        pivot = rows[found][column]
        rows[found], rows[at] = rows[at], [entry / pivot for entry in rows[found]]
        for i, row in enumerate(rows):
            if i != at and row[column]:
                rows[i] = [a - row[column] * b for a, b in zip(row, rows[at], strict=True)]
        pivots[column], determinant = at, determinant * abs(pivot)
    return pivots, determinant


def exact_posterior(matrix, offsets, variances):
    """(means, variances, F) with None where one does not exist, or None if Z is zero."""
    m, n = matrix.shape
    saddle = np.block([[-np.diag(variances), matrix], [matrix.T, np.zeros((n, n))]])
    sides = np.column_stack([np.append(offsets, np.zeros(n)), np.eye(m + n)[:, m:]])
    rows = [[Fraction(entry) for entry in row] for row in np.hstack([saddle, sides])]
    pivots, determinant = reduce_rows(rows, m + n)

    def solve(side):
        if any(row[m + n + side] for row in rows[len(pivots) :]):
            return None
        return [rows[pivots[i]][m + n + side] if i in pivots else 0 for i in range(m + n)]

    if (solution := solve(0)) is None:
        return None
    spreads = [column and float(column[m + j]) for j in range(n) for column in [solve(1 + j)]]
    means = [None if spreads[j] is None else float(solution[m + j]) for j in range(n)]
    if not determinant:
        return means, spreads, None
    misfit = -sum(Fraction(b) * u for b, u in zip(offsets, solution[:m], strict=True))
    log_det = math.log(determinant.numerator) - math.log(determinant.denominator)
    return means, spreads, ((m - n) * math.log(2 * math.pi) + log_det + float(misfit)) / 2


def constraints(matrix, offsets, variances):
    factors = [
        {
            "type": "constraint",
            "over": [f"x[{j}]" for j in np.flatnonzero(row)],
            "A": row[row != 0].tolist(),
            "equals": offset,
            "cov": variance,
        }
        for row, offset, variance in zip(matrix, offsets, variances, strict=True)
    ]
    return {"variables": [variable("x", count=matrix.shape[1])], "factors": factors}


def awkward_rows(rng):
    """Small integers, so that rows often depend on each other, with noise of every size."""
    n = rng.integers(2, 8)
    matrix = rng.choice([0, 0, 0, 0, 1, -1, 1, -1, 3], size=(rng.integers(n - 1, 2 * n + 1), n))
    if rng.random() < 0.3:
        matrix[:, 0] -= matrix.sum(axis=1)
    matrix = np.unique(np.vstack([matrix[matrix.any(axis=1)], np.eye(n)[0] - np.eye(n)[1]]), axis=0)
    variances = rng.choice([0, 1e-16, 1e-9, 0.3, 1, 1, 7, 1e6], size=len(matrix))
    variances *= rng.random(len(matrix)) < rng.choice([1, 1, 0.4])
    noise = np.round(rng.normal(size=len(matrix)) * np.sqrt(variances) * 2.0**30) / 2.0**30
    wrong = rng.random(len(matrix)) < 0.2 * (variances == 0)
    return matrix, matrix @ rng.integers(-9, 9, size=n) + noise + wrong, variances


def assert_exact(client, matrix, offsets, variances, units):
    """Returns what kind of model it was."""
    truth = exact_posterior(matrix, offsets, variances)
    graph = client.create(constraints(matrix * units, offsets, variances))
    if truth is None:
        assert graph.post("infer", {"beliefs": []}, status=422)["code"] == "impossible_data"
        return "impossible"
    means, spreads, energy = truth
    asked = [j for j, mean in enumerate(means) if mean is not None]
    answer = graph.post("infer", {"beliefs": [f"x[{j}]" for j in asked]})
    for j in asked:
        belief = answer["beliefs"][f"x[{j}]"]
        slack = 1e-7 * math.sqrt(spreads[j]) + 1e-11
        assert belief["mean"] * units[j] == pytest.approx(means[j], rel=1e-11, abs=slack)
        assert belief["cov"] * units[j] ** 2 == pytest.approx(spreads[j], rel=1e-6, abs=1e-16)
    for j in set(range(len(means))) - set(asked):
        refusal = graph.post("infer", {"beliefs": [f"x[{j}]"]}, status=422)
        assert refusal["code"] == "underdetermined"
    if energy is None:
        assert answer["free_energy"] is None
        return "redundant" if len(asked) == len(means) else "flat"
    assert answer["free_energy"] - np.log(units).sum() == pytest.approx(energy, rel=1e-7, abs=1e-6)
    return "proper"


@pytest.mark.parametrize("decades", [0, 12])
def test_awkward_models_match_exact_fractions_in_any_units(client, decades):
    kinds = set()
    for seed in range(60):
        rng = np.random.default_rng(seed)
        matrix, offsets, variances = awkward_rows(rng)
        units = 10 ** rng.uniform(-decades, decades, size=matrix.shape[1])
        kinds.add(assert_exact(client, matrix, offsets, variances, units))
    assert kinds == {"proper", "flat", "redundant", "impossible"}


def test_digits_lost_a_few_at_a_time_are_noticed(client):
    n = 9
    matrix = np.vstack([np.eye(n, k=1)[:-1] - np.eye(n)[:-1], np.eye(n)[-1]])
    variances = 3e-16 * 97.0 ** np.arange(n)
    assert assert_exact(client, matrix, np.ones(n) / 3, variances, np.ones(n)) == "proper"


@pytest.mark.parametrize("stiffness", [1, 1e-10])
def test_means_far_larger_than_the_noise(client, stiffness):
    rng = np.random.default_rng(0)
    ring = np.roll(np.eye(6), 1, axis=1) - np.eye(6)
    offsets = np.append(np.zeros(6), 1e9 + 1e-3 * rng.normal(size=6))
    variances = np.repeat([1e-6 * stiffness, 1e-6], 6)
    matrix = np.vstack([ring, np.eye(6)])
    means, _, energy = exact_posterior(matrix, offsets, variances)
    answer = client.create(constraints(matrix, offsets, variances)).post("infer", {})
    assert answer["beliefs"]["x"]["mean"] == pytest.approx(means, rel=3e-16, abs=0)
    assert answer["free_energy"] == pytest.approx(energy, abs=1e-8)


def test_undefined_free_energy_names_its_cause(client):
    link = {"type": "constraint", "name": "link", "over": ["a", "b"], "A": [1, -1]}
    variables = [{"name": name, "type": "real"} for name in "ab"]
    graph = client.create({"variables": variables, "factors": [link]})
    assert 'nothing determines "a"' in str(graph.get("free-energy")["report"])
    prior = {"type": "prior", "of": "a", "mean": 1, "cov": 2}
    graph.post("factors", {"factors": [prior, {**link, "name": "link too", "A": [0.3, -0.3]}]})
    answer = graph.post("infer", {})
    assert 'factor "link' in str(answer["report"])
    assert answer["beliefs"]["b"] == pytest.approx({"mean": 1, "cov": 2})


def test_data_that_cancels_is_no_contradiction(client):
    model = {
        "variables": [variable("d", count=3), variable("x", count=1)],
        "factors": [
            {"type": "constraint", "over": ["x[0]", "d[0]", "d[1]", "d[2]"], "A": [1, 1, 1, -1]},
            {"type": "prior", "of": "x[0]", "mean": 0, "cov": 0},
        ],
    }
    answer = client.create(model).post("infer", {"data": {"d": [0.1, 0.2, 0.3]}})
    assert answer["beliefs"]["x"]["mean"] == pytest.approx([0], abs=1e-15)


@pytest.mark.parametrize("theta", [1e-4, 0.5, 0.97, 2.5])
def test_a_moving_average_observed_exactly(client, theta):
    """Substituting along the chain magnifies errors by theta or its inverse at every step."""
    n = 1200
    pairs = {"type": "constraint", "over": ["e[1:]", "e[:-1]", "y"], "A": [1, theta, -1]}
    prior = {"type": "prior", "of": {"var": "e", "index": np.arange(n + 1)}, "mean": 0, "cov": 1}
    graph = client.create(
        {
            "variables": [variable("e", count=n + 1), variable("y", count=n)],
            "factors": [prior, pairs],
        }
    )
    y = np.random.default_rng(0).normal(size=n)
    answer = graph.post("infer", {"data": {"y": y}, "beliefs": ["e"]}, binary=True)

    mix = scipy.sparse.diags([theta, 1], [0, 1], (n, n + 1), format="csc")
    factor = scipy.sparse.linalg.splu((mix @ mix.T).tocsc())
    energy = (y @ factor.solve(y) + np.log(2 * np.pi * abs(factor.U.diagonal())).sum()) / 2
    spreads = 1 - (mix.toarray() * factor.solve(mix.toarray())).sum(axis=0)
    np.testing.assert_allclose(answer["beliefs"]["e"]["mean"], mix.T @ factor.solve(y), atol=1e-10)
    np.testing.assert_allclose(answer["beliefs"]["e"]["cov"], spreads, atol=1e-10)
    assert answer["free_energy"] == pytest.approx(energy, rel=1e-11)


def field(shape, link_cov):
    """A grid whose neighbours differ by noise, and the matrix that takes those differences."""
    cells = np.arange(math.prod(shape)).reshape(shape)
    first, second = (
        np.concatenate([np.delete(cells, end, axis).flat for axis in range(cells.ndim)])
        for end in (-1, 0)
    )
    ends = [{"var": "x", "index": index} for index in (first, second)]
    link = {"type": "constraint", "over": ends, "A": [1, -1], "cov": link_cov}
    identity = scipy.sparse.identity(cells.size, format="csr")
    model = {"variables": [variable("x", count=cells.size)], "factors": [link]}
    return model, identity[first] - identity[second]


@pytest.mark.parametrize("pinned", [False, True])
def test_a_field_large_enough_for_threads(client, pinned):
    """A hard constraint on one corner brings in a multiplier."""
    side, rng = 71, np.random.default_rng(0)
    model, differences = field((side, side), 0.1)
    y = rng.normal(size=side * side)
    model["factors"].append({"type": "prior", "of": "x", "mean": {"each": y}, "cov": 1})
    model["factors"] += [{"type": "constraint", "over": ["x[0]"], "A": [1]}] * pinned
    answer = client.create(model).post("infer", {}, binary=True)

    free = slice(int(pinned), None)
    information = (differences.T @ differences / 0.1 + scipy.sparse.identity(len(y))).tocsc()
    factor = scipy.sparse.linalg.splu(information[free, free])
    belief = {key: values[free] for key, values in answer["beliefs"]["x"].items()}
    np.testing.assert_allclose(belief["mean"], factor.solve(y[free]), atol=1e-12)
    for j in rng.choice(factor.shape[0], 50):
        unit = np.arange(factor.shape[0]) == j
        assert belief["cov"][j] == pytest.approx(factor.solve(1.0 * unit)[j], rel=1e-11)


@pytest.mark.parametrize(
    ("shape", "q"), [((17, 16, 18), 0.1), ((50, 47), 1e-9), ((50, 47), 1e-17), ((3000,), 0.1)]
)
def test_meshes_match_their_cosine_transforms(client, shape, q):
    """One is dissected, two are too stiff for doubles, and one is narrow."""
    model, differences = field(shape, "q")
    y = np.random.default_rng(0).normal(size=shape)
    model["variables"].append({"name": "q", "type": "positive"})
    model["factors"].append({"type": "optimiser", "of": "q", "init": q})
    model["factors"].append({"type": "prior", "of": "x", "mean": {"each": y.ravel()}, "cov": 1})
    graph = client.create(model)
    answer = graph.post("infer", {"beliefs": ["x"]}, binary=True)

    roughness = sum(np.ix_(*(4 * np.sin(np.pi * np.arange(n) / n / 2) ** 2 for n in shape)))
    waves, kept, links = scipy.fft.dctn(y, norm="ortho"), q / (q + roughness), differences.shape[0]
    variances = kept
    for n in shape:
        variances = np.tensordot(
            variances, scipy.fft.dct(np.eye(n), axis=0, norm="ortho") ** 2, (0, 0)
        )
    belief = answer["beliefs"]["x"]
    means = scipy.fft.idctn(kept * waves, norm="ortho")
    np.testing.assert_allclose(belief["mean"], means.ravel(), rtol=0, atol=1e-12)
    np.testing.assert_allclose(belief["cov"], variances.ravel(), rtol=1e-11)
    energy = links * np.log(2 * np.pi * q) + np.sum((1 - kept) * waves**2 - np.log(kept))
    assert answer["free_energy"] == pytest.approx(energy / 2, rel=1e-12)
    slope = links / q - np.sum((1 - kept) * (1 / q + waves**2 / (q + roughness)))
    assert graph.get("gradient")["gradient"]["q"] == pytest.approx(slope / 2, rel=1e-8)


@pytest.mark.parametrize("equals", [0, 1])
def test_a_large_field_still_names_a_loop_of_hard_links(client, equals):
    model, _ = field((12, 12), 0.1)
    model["factors"] += [
        {"type": "prior", "of": "x", "mean": 0, "cov": 1},
        {"type": "constraint", "over": ["x[3:9]", "x[4:10]"], "A": [1, -1]},
        {"type": "constraint", "over": ["x[3]", "x[9]"], "A": [1, -1], "equals": equals},
    ]
    reply = client.create(model).request("POST", "infer", {}).body
    assert reply["code"] == "impossible_data" if equals else reply["free_energy"] is None


def test_a_field_with_no_anchor_is_flat_whatever_its_weights(client):
    weights = 10 ** np.random.default_rng(0).uniform(-12, 3, size=2 * 40 * 39)
    graph = client.create(field((40, 40), {"each": weights})[0])
    assert graph.post("infer", {"beliefs": []})["free_energy"] is None
    assert graph.post("infer", {"beliefs": ["x[777]"]}, status=422)["code"] == "underdetermined"


@pytest.mark.parametrize("spread", [1, 1e-8])
def test_a_tall_regression_with_no_prior(client, spread):
    """The small spread makes a column all but equal to the intercept."""
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(3001), 1 + spread * rng.normal(size=3001)])
    design = np.column_stack([design, rng.normal(size=(3001, 9))])
    y = rng.normal(size=3001)
    rows = {"type": "gaussian", "of": "y", "given": "w", "A": {"each": design[:, None]}, "cov": 1}
    variables = [{"name": "w", "type": "real", "shape": [11]}, variable("y", count=3001)]
    graph = client.create({"variables": variables, "factors": [rows]})
    belief = graph.post("infer", {"data": {"y": y}, "beliefs": ["w"]})["beliefs"]["w"]
    inverse = np.linalg.pinv(design)
    np.testing.assert_allclose(belief["mean"], inverse @ y, rtol=1e-5)
    np.testing.assert_allclose(belief["cov"], inverse @ inverse.T, rtol=1e-5)


@pytest.mark.parametrize("link_cov", [0.5, 1e-14, 0])
def test_gradients_match_finite_differences(client, link_cov):
    values = {"gain": 0.7, "drift": -0.4, "noise": 0.3}
    variables = [{"name": name, "type": "real"} for name in ("gain", "drift")]
    variables += [
        {"name": "noise", "type": "positive"},
        variable("x", count=4),
        variable("y", count=4),
    ]
    link = {"of": "x[1:]", "given": "x[:-1]", "A": "gain", "mean": "drift", "cov": link_cov}
    factors = [{"type": "optimiser", "of": name, "init": value} for name, value in values.items()]
    factors += [
        {"type": "gaussian", **link},
        {"type": "gaussian", "of": "y", "given": "x", "cov": "noise"},
        {"type": "constraint", "over": ["x[0]", "x[3]"], "A": [1, 1], "equals": 1, "cov": 2},
    ]
    graph = client.create({"variables": variables, "factors": factors})
    graph.post("clamp", {"data": {"y": [1.0, 0.2, -0.6, 0.1]}})
    gradient = graph.get("gradient")["gradient"]
    for name, value in values.items():
        energies = []
        for step in (1e-5, -1e-5):
            graph.put("parameters", {**values, name: value + step})
            energies.append(graph.post("infer", {"beliefs": []})["free_energy"])
        assert gradient[name] == pytest.approx((energies[0] - energies[1]) / 2e-5, rel=1e-6)


def test_a_truss_with_one_pin_can_still_turn(client):
    """Its coefficients are rounded, and its one flat direction runs through all of it."""
    side, rng = 30, np.random.default_rng(0)
    cells = np.arange(side * side).reshape(side, side)
    places = np.indices((side, side)).reshape(2, -1).T + 0.3 * rng.random((side * side, 2))
    first = np.concatenate([cells[:, :-1].flat, cells[:-1].flat, cells[:-1, :-1].flat])
    second = np.concatenate([cells[:, 1:].flat, cells[1:].flat, cells[1:, 1:].flat])
    along = (places[second] - places[first])[:, None]
    ends = [{"var": "x", "index": index} for index in (first, second)]
    bars = {"type": "constraint", "over": ends, "A": [{"each": along}, {"each": -along}], "cov": 1}
    pin = {"type": "prior", "of": "x[0]", "mean": [1, 2], "cov": 3}
    graph = client.create(
        {"variables": [variable("x", count=side**2, shape=[2])], "factors": [bars, pin]}
    )
    answer = graph.post("infer", {"beliefs": ["x[0]"]})
    assert answer["free_energy"] is None
    np.testing.assert_allclose(answer["beliefs"]["x[0]"]["mean"], [1, 2])
    np.testing.assert_allclose(answer["beliefs"]["x[0]"]["cov"], 3 * np.eye(2), atol=1e-9)
    assert graph.post("infer", {"beliefs": ["x[500]"]}, status=422)["code"] == "underdetermined"


@pytest.mark.parametrize("link", [0.5, 1e-14, 0])
def test_draws_and_the_best_assignment(client, link):
    matrix = np.array([[1.0, 0, 0], [1, -2, 0], [0, 1, 1], [1, 0, -1]])
    offsets, variances = np.array([1.0, 2, 3, 4]), np.array([2, link, 0.3, 1])
    means, spreads, _ = exact_posterior(matrix, offsets, variances)
    graph = client.create(constraints(matrix, offsets, variances))
    best, soft = graph.post("map", {}), variances > 0
    np.testing.assert_allclose(best["assignment"]["x"], means)
    squares = (matrix @ means - offsets)[soft] ** 2 / variances[soft]
    assert best["energy"] == pytest.approx(
        (squares + np.log(2 * np.pi * variances[soft])).sum() / 2
    )

    draws = graph.post("sample", {"count": 8000, "seed": 1}, binary=True)["samples"]["x"]
    np.testing.assert_allclose(draws.mean(axis=0), means, atol=0.04)
    np.testing.assert_allclose(draws.var(axis=0), spreads, rtol=0.06)
    assert abs(draws @ matrix[1] - offsets[1]).max() <= 5 * math.sqrt(link) + 1e-13


def test_a_factor_too_wide_for_memory_is_refused(client):
    wide = {"type": "constraint", "over": ["x"], "A": np.ones(10**6), "cov": 1}
    variables = [{"name": "x", "type": "real", "shape": [10**6]}]
    graph = client.create({"variables": variables, "factors": [wide]})
    assert "joins 1000000 unknowns" in graph.post("infer", {"beliefs": []}, status=422)["detail"]


def long_sums(weights, noise):
    """40 pairs, under a sum with two rows; `weights` has a 2 x 2 matrix for each."""
    over = [f"x[{i}]" for i in range(40)]
    factors = [
        {"type": "constraint", "over": over, "A": ["first", *weights[1:]], "cov": noise},
        {"type": "optimiser", "of": "first", "init": weights[0]},
        {"type": "optimiser", "of": "total", "init": [1, -2]},
    ]
    factors[0]["equals"] = "total"
    factors.append({"type": "prior", "of": "x", "cov": 2})
    shapes = {"x": [2], "first": [2, 2], "total": [2]}
    variables = [{"name": name, "type": "real", "shape": shapes[name]} for name in shapes]
    variables[0]["count"] = 40
    return {"variables": variables, "factors": factors}


@pytest.mark.parametrize("noise", [0, 0.5, [[1, 1], [1, 1]]])
def test_a_long_sum_matches_dense_algebra(client, noise):
    weights = np.random.default_rng(0).normal(size=(40, 2, 2))
    graph = client.create({**long_sums(weights, noise), "data": {"x[7]": [None, 0]}})
    rows, total = np.hstack(weights), np.array([1, -2])
    variances = np.where(np.arange(80) == 15, 0, 2)
    spread = rows * variances @ rows.T + (noise * np.eye(2) if np.isscalar(noise) else noise)
    gain, pull = np.linalg.solve(spread, rows * variances).T, np.linalg.solve(spread, total)
    cov = np.diag(variances) - gain @ rows * variances
    energy = (total @ pull + np.log(np.linalg.det(2 * np.pi * spread) * 4 * np.pi)) / 2

    answer = graph.post("infer", {"beliefs": ["x"]}, binary=True)
    assert answer["free_energy"] == pytest.approx(energy, rel=1e-10)
    assert answer["beliefs"]["x"]["mean"].ravel() == pytest.approx(gain @ total, abs=1e-10)
    blocks = np.array([cov[i : i + 2, i : i + 2] for i in range(0, 80, 2)])
    assert answer["beliefs"]["x"]["cov"] == pytest.approx(blocks, abs=1e-10)
    gradient = graph.get("gradient")["gradient"]
    assert gradient["total"] == pytest.approx(pull, rel=1e-9)
    expected = gain[:2].T - np.outer(pull, gain[:2] @ total)
    assert np.array(gradient["first"]) == pytest.approx(expected, rel=1e-9)


def test_draws_keep_to_a_sum_too_long_for_a_dense_matrix(client):
    n = 20_000
    factors = [{"type": "prior", "of": "x", "cov": 1}]
    factors.append({"type": "constraint", "over": [f"x[{i}]" for i in range(n)], "equals": 3})
    graph = client.create({"variables": [variable("x", count=n)], "factors": factors})
    draws = graph.post("sample", {"count": 1}, binary=True)["samples"]["x"]
    assert (draws.sum(), draws.var()) == (pytest.approx(3), pytest.approx(1, abs=0.05))


def test_faults_of_a_long_sum_are_told_in_the_models_names(client):
    model = long_sums(np.random.default_rng(0).normal(size=(40, 2, 2)), 0)
    twin = {**model["factors"][0], "name": "twin"}
    model["factors"][0]["name"] = "twin too"
    answer = client.create({**model, "factors": [*model["factors"], twin]}).post("infer", {})
    assert (answer["free_energy"], '"twin' in answer["report"]["undefined"]) == (None, True)
    graph = client.create({**model, "factors": [*model["factors"], {**twin, "equals": 5}]})
    refusal = graph.post("infer", {}, status=422)
    assert (refusal["code"], '"twin' in refusal["detail"]) == ("impossible_data", True)
    graph = client.create({**model, "factors": model["factors"][:-1]})
    assert '"x[' in graph.post("infer", {"beliefs": []})["report"]["undefined"]
