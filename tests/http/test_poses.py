"""Pose graphs, against homogeneous matrices and numerical derivatives."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

TIGHT = {"tolerance": 1e-18}
SPACES = {"pose2": 3, "pose3": 6}


def matrix_of(pose):
    matrix = np.eye(4)
    if len(pose) == 3:
        matrix[:2, 3], matrix[:3, :3] = pose[:2], Rotation.from_rotvec([0, 0, pose[2]]).as_matrix()
    else:
        matrix[:3, 3], matrix[:3, :3] = pose[:3], Rotation.from_quat(pose[3:]).as_matrix()
    return matrix


def pose_of(matrix, dimension):
    rotation = Rotation.from_matrix(matrix[:3, :3])
    if dimension == 3:
        return np.append(matrix[:2, 3], rotation.as_rotvec()[2])
    return np.append(matrix[:3, 3], rotation.as_quat() * np.sign(rotation.as_quat()[3]))


def nudge(step):
    """The motion that has these coordinates."""
    return matrix_of(step if len(step) == 3 else np.append(step, np.sqrt(1 - step[3:] @ step[3:])))


def random_graph(kind, count, rng, spread=0.03):
    """A loop with chords, and turns of every size."""
    n = SPACES[kind]
    turns = 0.55 if n == 6 else 3
    truth = [
        nudge(np.append(rng.normal(0, 5, (n + 1) // 2), rng.uniform(-turns, turns, n // 2)))
        for _ in range(count)
    ]
    given = np.append(np.arange(count), np.arange(0, count, 3))
    of = (given + np.append(np.ones(count, int), np.full(len(given) - count, count // 2))) % count
    means = [
        pose_of(np.linalg.inv(truth[i]) @ truth[j] @ nudge(spread * rng.normal(size=n)), n)
        for i, j in zip(given, of, strict=True)
    ]
    roots = (np.eye(n) + 0.2 * rng.normal(size=(len(of), n, n))) / spread
    edges = {
        "type": "between",
        "of": {"var": "x", "index": of},
        "given": {"var": "x", "index": given},
        "mean": {"each": np.array(means)},
        "precision": {"each": roots.transpose(0, 2, 1) @ roots},
    }
    prior = {"type": "prior", "of": "x[0]", "mean": pose_of(truth[0], n), "cov": 0.01}
    model = {"variables": [{"name": "x", "type": kind, "count": count}], "factors": [edges, prior]}
    return model, truth, roots


@pytest.mark.parametrize("kind", SPACES)
def test_a_pose_graph_matches_numerical_derivatives(client, kind):
    n, count = SPACES[kind], 7
    model, truth, roots = random_graph(kind, count, np.random.default_rng(0))
    edges = model["factors"][0]
    answer = client.create(model).post("infer", TIGHT, binary=True)
    poses = [matrix_of(pose) for pose in answer["beliefs"]["x"]["mean"]]

    def residuals(steps):
        x = [pose @ nudge(step) for pose, step in zip(poses, steps.reshape(count, n), strict=True)]
        rows = zip(
            edges["given"]["index"], edges["of"]["index"], edges["mean"]["each"], roots, strict=True
        )
        white = [
            w @ pose_of(np.linalg.inv(x[i] @ matrix_of(z)) @ x[j], n)[:n] for i, j, z, w in rows
        ]
        return np.append(white, pose_of(np.linalg.inv(truth[0]) @ x[0], n)[:n] / 0.1)

    at_mode = residuals(np.zeros(count * n))
    jacobian = np.array([residuals(h) - residuals(-h) for h in 1e-6 * np.eye(count * n)]).T / 2e-6
    cov = np.linalg.inv(jacobian.T @ jacobian)
    np.testing.assert_allclose(cov @ jacobian.T @ at_mode, 0, atol=1e-7)
    blocks = np.einsum("iaib->iab", cov.reshape(count, n, count, n))
    np.testing.assert_allclose(answer["beliefs"]["x"]["cov"], blocks, rtol=1e-5, atol=1e-7)
    log_roots = np.linalg.slogdet(roots)[1].sum() + n * np.log(10)
    energy = (at_mode @ at_mode + len(at_mode) * np.log(2 * np.pi)) / 2 - log_roots
    assert answer["free_energy"] == pytest.approx(
        energy - np.linalg.slogdet(2 * np.pi * cov)[1] / 2
    )


def test_a_long_chain_keeps_its_digits(client):
    """Along a straight line, each turn's error moves all later poses sideways."""
    links, noise = 20_000, 1e-4
    step = {"type": "between", "of": "x[1:]", "given": "x[:-1]", "mean": [1, 0, 0], "cov": noise}
    variables = [{"name": "x", "type": "pose2", "count": links + 1}]
    graph = client.create({"variables": variables, "factors": [step], "data": {"x[0]": [0, 0, 0]}})
    answer = graph.post("infer", {"beliefs": ["x"]}, binary=True)
    n = np.arange(1.0, links + 1)
    exact = noise * np.column_stack([n, n + (n - 1) * n * (2 * n - 1) / 6, n])
    np.testing.assert_allclose(np.einsum("nii->ni", answer["beliefs"]["x"]["cov"][1:]), exact, 1e-9)
    assert answer["free_energy"] == pytest.approx(0, abs=1e-6)


def test_a_long_chain_is_bent_into_place_in_a_few_steps(client):
    count, rng = 5000, np.random.default_rng(0)
    factors = [
        {
            "type": "between",
            "of": f"x[{gap}:]",
            "given": f"x[:-{gap}]",
            "mean": {"each": rng.normal([gap, 0, 0], 0.01, (count - gap, 3))},
            "cov": 1e-4,
        }
        for gap in (1, 2)
    ]
    variables = [{"name": "x", "type": "pose2", "count": count}]
    graph = client.create({"variables": variables, "factors": factors, "data": {"x[0]": [0, 0, 0]}})
    report = graph.post("map", {}, binary=True)["report"]
    assert report["converged"]
    assert report["sweeps"] <= 5


@pytest.mark.parametrize("kind", SPACES)
def test_a_prior_alone_is_its_own_belief(client, kind):
    n = SPACES[kind]
    mean, cov = pose_of(nudge(np.linspace(0.5, 0.1, n)), n), np.diag(np.arange(1, n + 1) / 100)
    prior = {"type": "prior", "of": "x", "mean": mean, "cov": cov}
    answer = client.create({"variables": [{"name": "x", "type": kind}], "factors": [prior]}).post(
        "infer", {}
    )
    np.testing.assert_allclose(answer["beliefs"]["x"]["mean"], mean, atol=1e-12)
    np.testing.assert_allclose(answer["beliefs"]["x"]["cov"], cov, atol=1e-12)
    assert answer["free_energy"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("kind", SPACES)
@pytest.mark.parametrize(("count", "tethered"), [(7, False), (7, True), (300, True), (1100, True)])
def test_a_graph_with_no_anchor_is_underdetermined(client, kind, count, tethered):
    """Tethered at a point, it can still turn about it."""
    model = random_graph(kind, count, np.random.default_rng(1))[0]
    place = "[p[0], p[1], p[2]]" if kind == "pose3" else "[p[0], p[1]]"
    tether = {"type": "constraint", "over": [{"formula": place, "with": {"p": "x[0]"}}], "cov": 1}
    graph = client.create({**model, "factors": model["factors"][:1] + [tether] * tethered})
    assert graph.post("infer", {}, status=422)["code"] == "underdetermined"
    assert graph.post("infer", {"beliefs": []})["free_energy"] is None


@pytest.mark.parametrize("kind", SPACES)
def test_robust_noise_sets_false_loop_closures_aside(client, kind):
    model, truth, _ = random_graph(kind, 60, np.random.default_rng(2), spread=0.002)
    edges = model["factors"][0]
    edges["mean"]["each"][-4:] = edges["mean"]["each"][:4]

    def worst_error():
        best = client.create(model).post("map", {}, binary=True)["assignment"]["x"]
        return max(
            abs(matrix_of(pose) - true).max() for pose, true in zip(best, truth, strict=True)
        )

    assert worst_error() > 3
    edges["robust"] = "cauchy"
    assert worst_error() < 0.5


@pytest.mark.parametrize("kind", SPACES)
def test_the_noise_of_odometry_is_inferred_or_has_a_gradient(client, kind):
    model = random_graph(kind, 90, np.random.default_rng(3), spread=0.01)[0]
    del model["factors"][0]["precision"]
    model["factors"][0]["cov"] = "v"
    model["variables"].append({"name": "v", "type": "positive"})
    graph = client.create(model)
    joint = graph.post("map", {})["assignment"]["v"]

    # The joint mode shares the misfit among all 120 edges, and the evidence among the 31 to spare.
    graph.post("factors", {"factors": [{"type": "optimiser", "of": "v", "init": joint * 120 / 31}]})
    assert joint * 120 / 31 == pytest.approx(1e-4, rel=0.3)
    assert graph.get("gradient")["gradient"]["v"] * joint == pytest.approx(0, abs=1e-3)


def test_landmarks_are_seen_through_formulas(client):
    rng = np.random.default_rng(0)
    model, truth, _ = random_graph("pose2", 30, rng, spread=1e-3)
    marks, seen = rng.normal(0, 20, (5, 2)), np.arange(30) % 5
    views = [
        (np.linalg.inv(pose) @ [*marks[k], 0, 1])[:2] for pose, k in zip(truth, seen, strict=True)
    ]
    turn = "[[cos(p[2]), sin(p[2])], [-sin(p[2]), cos(p[2])]]"
    view = {
        "formula": f"{turn} @ (m - [p[0], p[1]])",
        "with": {"p": "x", "m": {"var": "mark", "index": seen}},
    }
    model["variables"].append({"name": "mark", "type": "real", "shape": [2], "count": 5})
    model["factors"].append(
        {"type": "gaussian", "of": {"each": np.array(views)}, "mean": view, "cov": 1e-4}
    )
    np.testing.assert_allclose(
        client.create(model).post("map", {})["assignment"]["mark"], marks, atol=0.05
    )


@pytest.mark.parametrize(
    ("change", "channel"),
    [
        ({"mean": [0, 0, 0]}, "mean"),
        ({"mean": [0] * 7}, "mean"),
        ({"given": "flat"}, "given"),
        ({"of": "number"}, "of"),
        ({"cov": [1] * 7}, "cov"),
    ],
)
def test_poses_that_do_not_fit_are_refused(client, change, channel):
    kinds = {"a": "pose3", "b": "pose3", "flat": "pose2", "number": "real"}
    model = {
        "variables": [{"name": name, "type": kind} for name, kind in kinds.items()],
        "factors": [{"type": "between", "of": "a", "given": "b", "cov": 1, **change}],
    }
    assert client.graph("refused").put("", model, status=422)["pointer"] == f"/factors/0/{channel}"


@pytest.mark.parametrize(
    ("name", "optimum"),
    [
        ("intel.g2o", 22.50235),
        ("manhattan.g2o", 1774.518),
        ("MIT.g2o", 20.58163),
        ("sphere2500.g2o.gz", 363.5748),
    ],
)
def test_published_graphs_reach_their_optima(client, shared, name, optimum):
    graph = client.create((shared / "data" / "g2o" / name).read_bytes(), query="format=g2o")
    information = graph.get("export", binary=True)["factors"][0]["precision"]["each"]
    answer = graph.post("map", {}, binary=True)
    assert answer["report"]["converged"]
    normaliser = -np.linalg.slogdet(information / (2 * np.pi))[1].sum() / 2
    assert answer["energy"] - normaliser == pytest.approx(optimum, rel=1e-6)
