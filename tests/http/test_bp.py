"""Belief propagation against dense algebra, and against a plain NumPy version of itself."""

import itertools

import numpy as np
import pytest
from inferencing import grid_ends
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, null_space
from scipy.special import softmax

SCHEDULES = ["auto", "tree", "flooding", "sequential", "forward_backward", "residual"]


def infer(graph, status=200, **options):
    return graph.post("infer", {"method": "bp", "tolerance": 1e-12, **options}, status=status)


def numbered(kind, sizes):
    key = {"discrete": lambda n: {"states": n}, "real": lambda n: {"shape": [n]}}[kind]
    return [{"name": f"x{i}", "type": kind, **key(int(n))} for i, n in enumerate(sizes)]


def over(nodes):
    return [f"x{node}" for node in nodes]


def loopy_tables(rng, sizes, arities):
    scopes = [[i] for i in range(len(sizes))]
    scopes += [list(rng.choice(len(sizes), arity, replace=False)) for arity in arities]
    return [(s, np.exp(0.5 * rng.normal(size=[sizes[v] for v in s]))) for s in scopes]


def potentials(sizes, tables):
    factors = [{"type": "potential", "over": over(s), "values": t} for s, t in tables]
    return {"variables": numbered("discrete", sizes), "factors": factors}


def reference_bp(sizes, tables):
    """Beliefs, and the Bethe free energy from its definition."""
    sent = {(f, v): np.ones(sizes[v]) for f, (scope, _) in enumerate(tables) for v in scope}

    def product(node, but=None):
        value = np.prod([m for (f, v), m in sent.items() if v == node and f != but], axis=0)
        value = value * np.ones(sizes[node])
        return value / value.sum()

    def joint(f, but=None):
        scope, table = tables[f]
        for axis, node in enumerate(scope):
            if node != but:
                table = np.moveaxis(np.moveaxis(table, axis, -1) * product(node, f), -1, axis)
        return table / table.sum()

    for _, (f, node) in itertools.product(range(40), sent):
        others = tuple(axis for axis, v in enumerate(tables[f][0]) if v != node)
        sent[f, node] = joint(f, node).sum(others)
    beliefs = [product(node) for node in range(len(sizes))]
    energy = sum(np.sum(joint(f) * np.log(joint(f) / t)) for f, (_, t) in enumerate(tables))
    for node, belief in enumerate(beliefs):
        energy -= (sum(v == node for _, v in sent) - 1) * belief @ np.log(belief)
    return beliefs, energy


@pytest.mark.parametrize(
    ("sizes", "arities"),
    [([2, 3, 4, 2, 3], [2, 2, 3, 3, 4, 2]), ([3] * 5, [2] * 16), ([2] * 4, [2] * 40)],
)
def test_every_schedule_reaches_the_loopy_fixed_point(client, sizes, arities):
    tables = loopy_tables(np.random.default_rng(0), sizes, arities)
    beliefs, free_energy = reference_bp(sizes, tables)
    graph = client.create(potentials(sizes, tables))
    for schedule, damping in itertools.product(SCHEDULES, [None, 0.4]):
        answer = infer(graph, schedule=schedule, damping=damping)
        report = answer["report"]
        assert (report["converged"], report["exact"]) == (True, False)
        assert report["free_energy"] == "bethe"
        assert answer["free_energy"] == pytest.approx(free_energy, abs=1e-8)
        for node, belief in enumerate(beliefs):
            assert_allclose(answer["beliefs"][f"x{node}"]["probs"], belief, atol=1e-8)


def random_ends(side):
    rng, count = np.random.default_rng(1), side * side
    first = rng.integers(count, size=2 * count)
    return first, (first + rng.integers(1, count, size=2 * count)) % count


@pytest.mark.parametrize(("make_ends", "sweeps"), [(random_ends, 3), (grid_ends, 11)])
def test_flooding_a_large_graph_is_as_in_numpy(client, make_ends, sweeps):
    """It has too many tables for all to stay packed. The grid takes several waves."""
    rng, side = np.random.default_rng(0), 354
    ends, count = np.array(make_ends(side)), side * side
    links = ends.shape[1]
    tables = rng.uniform(1, 2, (links, 2, 2))
    messages, logs = np.ones((2, links, 2)), np.zeros((count, 2))
    for _ in range(sweeps):
        cavities = np.exp(logs[ends]) / messages
        messages[0] = np.einsum("lij,lj->li", tables, cavities[1])
        messages[1] = np.einsum("lij,li->lj", tables, cavities[0])
        messages /= messages.sum(2, keepdims=True)
        logs = np.transpose(
            [
                np.bincount(ends.ravel(), m.ravel(), count)
                for m in np.log(messages).transpose(2, 0, 1)
            ]
        )
    nodes = [{"var": "s", "index": end} for end in ends]
    model = {
        "variables": [{"name": "s", "type": "discrete", "states": 2, "count": count}],
        "factors": [{"type": "potential", "over": nodes, "values": {"each": tables}}],
    }
    options = {"method": "bp", "max_sweeps": sweeps, "tolerance": 0}
    answer = client.create(model).post("infer", options, binary=True)
    assert_allclose(answer["beliefs"]["s"]["probs"], softmax(logs, axis=1))


def test_each_what_if_has_the_evidence_of_its_own_options(client):
    rng = np.random.default_rng(0)
    ring = [{"var": "s", "index": [0, 1, 2]}, {"var": "s", "index": [1, 2, 0]}]
    graph = client.create(
        {
            "variables": [{"name": "s", "type": "discrete", "states": 3, "count": 3}],
            "factors": [{"type": "potential", "over": ring, "values": rng.uniform(size=(3, 3))}],
        }
    )
    for sweeps in [1, 1, 30, 1]:
        options = {"method": "bp", "max_sweeps": sweeps}
        alone = graph.post("infer", options)["free_energy"]
        given = graph.post(
            "infer", {"data": {"s[0]": {"likelihood": rng.uniform(size=3)}}, **options}
        )
        assert_allclose(given["log_evidence"], alone - given["free_energy"], rtol=1e-12)


def test_messages_that_circle_are_damped_unasked(client):
    repel = np.exp([[-0.8, 0.8], [0.8, -0.8]])
    tables = [([0], np.array([1, 1.2]))]
    tables += [(pair, repel) for pair in itertools.combinations(range(5), 2)]
    graph = client.create(potentials([2] * 5, tables))
    assert not infer(graph, schedule="flooding", damping=0)["report"]["converged"]
    assert infer(graph, schedule="flooding")["report"]["converged"]


@pytest.mark.parametrize(("loop", "schedule"), [(False, "auto"), (False, "tree"), (True, "auto")])
def test_the_best_assignment_breaks_ties_together(client, loop, schedule):
    rng = np.random.default_rng(0)
    differ = [([v, v + 1], 2 - np.eye(2)) for v in (2, 0, 1)]
    tables = [*differ, ([3, 4, 5], rng.random((3, 4)) * np.ones((2, 1, 1)))]
    tables += [([0, 3], 2 - np.eye(2))] * loop
    sizes = [2, 2, 2, 2, 3, 4]

    def energy(states):
        return -sum(np.log(table[tuple(states[v] for v in scope)]) for scope, table in tables)

    answer = client.create(potentials(sizes, tables)).post(
        "map", {"method": "bp", "schedule": schedule}
    )
    found = [answer["assignment"][name] for name in over(range(6))]
    assert answer["energy"] == pytest.approx(energy(found))
    assert answer["energy"] == pytest.approx(min(map(energy, np.ndindex(*sizes))))
    assert answer["report"]["exact"] != loop


def test_a_linkage_problem_gets_sensible_marginals(client, shared):
    path = shared / "data" / "uai" / "linkage_11.uai"
    graph = client.create(path.read_bytes(), query="format=uai")
    answer = graph.post("infer", {"method": "bp", "max_sweeps": 200})
    numbers = iter(path.with_suffix(".uai.MAR").read_text().split()[2:])
    errors = []
    for node, states in enumerate(numbers):
        truth = [float(next(numbers)) for _ in range(int(states))]
        errors.append(np.abs(np.subtract(answer["beliefs"][str(node)]["probs"], truth)).max())
    assert np.isfinite(answer["free_energy"])
    assert np.mean(errors) < 0.1


def gaussian_tree(rng, rooted):
    """Each term brings in new nodes and determines them; some noise is singular, or zero."""
    sizes, terms = [int(rng.integers(1, 4))], []

    def add(scope, height, rank):
        root = rng.normal(size=(height, rank)) + 2 * np.eye(height, rank)
        matrices = [rng.normal(size=(height, sizes[v])) for v in scope]
        terms.append((scope, matrices, rng.normal(size=height), root))

    if rooted:
        add([0], sizes[0], rng.integers(sizes[0] + 1))
    for _ in range(6):
        new = [int(size) for size in rng.integers(1, 4, rng.integers(1, 4))]
        scope = [rng.integers(len(sizes)), *range(len(sizes), len(sizes) + len(new))]
        sizes += new
        add(list(rng.permutation(scope)), sum(new), rng.integers(sum(new) + 1))
    for node in rng.integers(len(sizes), size=5):
        add([node], 1, 1)
    return sizes, terms


def constraints(sizes, terms):
    factors = [
        {"type": "constraint", "over": over(scope), "A": a, "equals": b, "cov": root @ root.T}
        for scope, a, b, root in terms
    ]
    return {"variables": numbered("real", sizes), "factors": factors}


def dense_posterior(sizes, terms, known):
    """Solves A x - root e = b and the data for (x, e), with e standard normal, if that can be."""
    starts = np.cumsum([0, *sizes])
    rows = []
    for scope, matrices, _, root in terms:
        rows.append(np.zeros((len(root), starts[-1])))
        for node, matrix in zip(scope, matrices, strict=True):
            rows[-1][:, starts[node] : starts[node + 1]] = matrix
    system = np.hstack([np.vstack(rows), -block_diag(*(term[3] for term in terms))])
    seen = np.flatnonzero(~np.isnan(known))
    system = np.vstack([system, np.eye(system.shape[1])[seen]])
    point = np.linalg.pinv(system) @ np.concatenate([*(term[2] for term in terms), known[seen]])
    free, n = null_space(system), starts[-1]
    precision = free[n:].T @ free[n:]
    if np.linalg.matrix_rank(precision, 1e-12) < len(precision):
        return None
    point -= free @ np.linalg.solve(precision, free[n:].T @ point[n:])
    minus_twice_log_z = (
        point[n:] @ point[n:]
        + (len(point) - n - len(precision)) * np.log(2 * np.pi)
        + np.linalg.slogdet(precision)[1]
        + 2 * np.log(np.linalg.svd(system, compute_uv=False)).sum()
    )
    return point[:n], free[:n] @ np.linalg.solve(precision, free[:n].T), minus_twice_log_z / 2


@pytest.mark.parametrize("seed", range(12))
def test_gaussian_trees_are_as_dense_algebra_has_them(client, seed):
    rng = np.random.default_rng(seed)
    sizes, terms = gaussian_tree(rng, rooted=seed % 2)
    known = np.full(sum(sizes), np.nan)
    if seed % 2 == 0:
        known[-1] = 0.5
    posterior = dense_posterior(sizes, terms, known)
    graph = client.create(constraints(sizes, terms))
    data = {f"x{len(sizes) - 1}": known[-sizes[-1] :]}
    for schedule in SCHEDULES:
        if not posterior:
            assert infer(graph, 422, schedule=schedule, data=data)["code"] == "underdetermined"
            continue
        mean, cov, free_energy = posterior
        answer = infer(graph, schedule=schedule, data=data)
        assert answer["report"]["exact"]
        assert answer["free_energy"] == pytest.approx(free_energy, rel=1e-7)
        for node, end in enumerate(np.cumsum(sizes)):
            own, belief = slice(end - sizes[node], end), answer["beliefs"][f"x{node}"]
            assert_allclose(belief["mean"], mean[own], rtol=1e-6, atol=1e-7)
            assert_allclose(belief["cov"], cov[own, own], rtol=1e-6, atol=1e-7)


def walk(step_cov, prior=True):
    factors = [
        {"type": "gaussian", "of": "x[1:]", "given": "x[:-1]", "cov": step_cov},
        {"type": "gaussian", "of": "y", "given": "x", "cov": 1},
    ]
    variables = [{"name": name, "type": "real", "count": 200} for name in "xy"]
    if prior:
        factors.append({"type": "prior", "of": "x[0]", "mean": 0, "cov": 1})
    return {"variables": variables, "factors": factors}


@pytest.mark.parametrize("step_cov", [0, 1e-40, 1e-16])
def test_a_stiff_walk_is_one_level(client, step_cov):
    readings = np.random.default_rng(0).normal(3, 1, 200)
    answer = infer(
        client.create(walk(step_cov)), data={"y": readings}, beliefs=["x"], schedule="tree"
    )
    assert_allclose(answer["beliefs"]["x"]["mean"], readings.sum() / 201, rtol=1e-9)
    assert_allclose(answer["beliefs"]["x"]["cov"], 1 / 201, rtol=1e-9)
    squares = readings @ readings - readings.sum() ** 2 / 201
    assert 2 * answer["free_energy"] == pytest.approx(squares + np.log(201 * (2 * np.pi) ** 200))


def test_a_constraint_may_join_hundreds_of_variables(client):
    variances = np.random.default_rng(0).uniform(1, 2, 301)
    total = {
        "type": "constraint",
        "over": [f"x[{i}]" for i in range(301)],
        "A": [1] * 301,
        "equals": 7,
    }
    priors = {"type": "prior", "of": "x", "mean": 0, "cov": {"each": variances}}
    variables = [{"name": "x", "type": "real", "count": 301}]
    graph = client.create({"variables": variables, "factors": [priors, total]})
    belief = infer(graph, schedule="tree")["beliefs"]["x"]
    shares = variances / variances.sum()
    assert_allclose(belief["mean"], 7 * shares)
    assert_allclose(belief["cov"], variances * (1 - shares))


def test_what_nothing_determines_is_named(client):
    graph = client.create(walk(1, prior=False))
    assert infer(graph, 422, schedule="tree")["code"] == "underdetermined"
    answer = graph.post("step", {"beliefs": ["x[0]"]})
    assert answer["free_energy"] is None
    assert answer["beliefs"]["x[0]"] == {"mean": None, "cov": None}


def test_hard_constraints_that_clash_are_impossible_and_repeated_ones_redundant(client):
    def pinned(value):
        pins = [{"type": "constraint", "over": ["x0"], "A": [a], "equals": b} for a, b in value]
        return client.create({"variables": numbered("real", [1]), "factors": pins})

    assert infer(pinned([(1, 0.1), (3, 0.4)]), 422, schedule="tree")["code"] == "impossible_data"
    answer = infer(pinned([(1, 0.1), (3, 0.3)]), schedule="tree")
    assert answer["free_energy"] is None
    assert_allclose(answer["beliefs"]["x0"]["mean"], [0.1])


@pytest.mark.parametrize("step_cov", [0, 0.3])
def test_gaussian_gradients_are_those_of_the_free_energy(client, step_cov):
    start = {"a": 0.8, "drift": 0.2, "r": 0.7}
    kinds = {"a": "real", "drift": "real", "r": "positive"}
    model = walk(step_cov)
    model["factors"][0] |= {"A": "a", "mean": "drift"}
    model["factors"][1]["cov"] = "r"
    model["variables"] += [{"name": name, "type": kind} for name, kind in kinds.items()]
    model["factors"] += [{"type": "optimiser", "of": n, "init": v} for n, v in start.items()]
    graph = client.create(model | {"data": {"y": np.random.default_rng(0).normal(size=200)}})
    graph.post("step", {})
    gradient = graph.get("gradient?source=messages")["gradient"]

    def free_energy(name, move):
        graph.put("parameters", start | {name: start[name] + move})
        return infer(graph, beliefs=[])["free_energy"]

    for name in start:
        slope = (free_energy(name, 1e-6) - free_energy(name, -1e-6)) / 2e-6
        assert gradient[name] == pytest.approx(slope, rel=1e-5)


def test_divergence_is_a_result(client):
    terms = [([i], [np.eye(1)], np.array([i]), 10 * np.eye(1)) for i in range(4)]
    for scope in itertools.combinations(range(4), 3):
        terms.append((scope, [np.eye(1)] * 3, np.ones(1), np.eye(1)))
    graph = client.create(constraints([1] * 4, terms))
    answer = infer(graph, schedule="flooding", damping=0, max_sweeps=100_000)
    assert not answer["report"]["converged"]
    assert answer["report"]["sweeps"] < 100_000
    assert np.isfinite([answer["free_energy"], *answer["beliefs"]["x0"]["mean"]]).all()


def test_a_large_random_tree_is_swept_to_what_the_exact_solver_finds(client):
    rng = np.random.default_rng(0)
    count = 12_000
    parents = {"var": "x", "index": rng.integers(np.arange(1, count)).tolist()}
    variables = [{"name": "x", "type": "discrete", "states": 2, "count": count}]
    factors = [{"type": "potential", "over": ["x[1:]", parents], "values": [[3, 1], [2, 4]]}]
    graph = client.create({"variables": variables, "factors": factors})
    exact, swept = infer(graph), infer(graph, schedule="tree")
    assert "an exact solver" in exact["report"]["reason"]
    assert "an exact solver" not in swept["report"]["reason"]
    assert_allclose(swept["beliefs"]["x"]["probs"], exact["beliefs"]["x"]["probs"], atol=1e-12)
    assert swept["free_energy"] == pytest.approx(exact["free_energy"], rel=1e-12)
