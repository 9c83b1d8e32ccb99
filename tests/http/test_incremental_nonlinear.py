"""Nonlinear graphs that grow, against a solve from scratch."""

import numpy as np
import pytest
from test_incremental import is_incremental


def deviations(answer, batch):
    """The most by which a mean is out, in standard deviations, and a covariance, as a share."""
    means, covs = [], []
    for text, belief in batch["beliefs"].items():
        cov = np.atleast_2d(belief["cov"])
        scales, ours = np.sqrt(np.diag(cov)), answer["beliefs"][text]
        means.append(np.max(np.abs(np.subtract(ours["mean"], belief["mean"]))) / scales.max())
        covs.append(np.max(np.abs(ours["cov"] - cov) / np.outer(scales, scales)))
    return max(means), max(covs)


def assert_near_batch(graph, answer):
    batch = graph.post("infer", {"beliefs": list(answer["beliefs"]), "method": "laplace"})
    assert is_incremental(answer)
    assert (answer["report"]["method"], answer["report"]["exact"]) == ("laplace", False)
    assert np.less(deviations(answer, batch), [0.01, 0.01]).all()
    assert answer["free_energy"] == pytest.approx(batch["free_energy"], abs=0.05)


LAP = 40


def motion(rng, steps, spatial):
    """So many steps round a circle, as measured."""
    angle = 2 * np.pi * steps / LAP
    x, y = np.array([np.sin(angle), 1 - np.cos(angle)]) * 6 + rng.normal(0, 0.05, 2)
    half = (angle + rng.normal(0, 0.02)) / 2
    return [x, y, 0, 0, 0, np.sin(half), np.cos(half)] if spatial else [x, y, 2 * half]


def edges_to(rng, pose, spatial, **more):
    cov = [0.0025] * 3 + [1e-4] * 3 if spatial else [0.0025, 0.0025, 4e-4]
    return [
        {"name": f"{pose}-{back}", "type": "between", "of": f"x[{pose}]", "cov": cov, **more}
        | {"given": f"x[{pose - back}]", "mean": motion(rng, back, spatial)}
        for back in (1, LAP + 1)
        if back == 1 or (back <= pose and rng.random() < 0.5)
    ]


def poses(rng, count, spatial=False, **more):
    return {
        "variables": [{"name": "x", "type": "pose3" if spatial else "pose2", "count": count}],
        "factors": [edge for i in range(1, count) for edge in edges_to(rng, i, spatial, **more)],
        "data": {"x[0]": [0, 0, 0, 0, 0, 0, 1] if spatial else [0, 0, 0]},
    }


@pytest.mark.parametrize(("spatial", "robust"), [(False, "none"), (True, "none"), (False, "huber")])
def test_a_pose_graph_of_named_edges_stays_near_a_batch_solve(client, spatial, robust):
    rng = np.random.default_rng(4)
    graph = client.create(poses(rng, 110, spatial, robust=robust))
    for pose in range(110, 150):
        body = {"count": {"x": pose + 1}, "factors": edges_to(rng, pose, spatial, robust=robust)}
        answer = graph.post("append", {**body, "beliefs": ["x[-1]", "x[20]", "x[75]"]})
    assert_near_batch(graph, answer)


def test_a_track_that_is_bent_gently_has_the_covariances_of_its_new_shape(client):
    """No one step changes by much, but the far end turns by a tenth of a radian."""
    step = {"type": "between", "of": "x[1:]", "given": "x[:-1]", "mean": [1, 0, 0], "cov": 1e-4}
    variables = [{"name": "x", "type": "pose2", "count": 300}]
    graph = client.create({"variables": variables, "factors": [step], "data": {"x[0]": [0, 0, 0]}})
    graph.post("append", {"count": {"x": 301}})
    compass = {"type": "prior", "of": "x[300]", "mean": [300, 0, 0.1], "cov": [1e6, 1e6, 1e-4]}
    answer = graph.post("factors", {"factors": [compass], "beliefs": ["x[-1]", "x[150]"]})
    assert_near_batch(graph, answer)


def test_heavy_tails_give_the_batch_solves_own_mode(client):
    rng = np.random.default_rng(4)
    graph = client.create(poses(rng, 110, robust="cauchy"))
    for pose in range(110, 116):
        body = {"count": {"x": pose + 1}, "factors": edges_to(rng, pose, False, robust="cauchy")}
        answer = graph.post("append", {**body, "beliefs": ["x[-1]"]})
    fresh = client.create(graph.get("export")).post("infer", {"beliefs": ["x[-1]"]})
    np.testing.assert_allclose(
        answer["beliefs"]["x[-1]"]["mean"], fresh["beliefs"]["x[-1]"]["mean"], atol=1e-7
    )


def test_robust_loops_can_join_a_plain_graph_and_leave_it(client):
    rng = np.random.default_rng(5)
    graph = client.create(poses(rng, 120))
    graph.post("append", {"count": {"x": 121}, "factors": edges_to(rng, 120, False)})
    loop = {"type": "between", "given": "x[10]", "cov": 1e-3, "robust": "student_t"}
    loops = [{**loop, "name": f"to{i}", "of": f"x[{i}]"} for i in (90, 100)]  # the second is false
    assert_near_batch(graph, graph.post("factors", {"factors": loops, "beliefs": ["x[90]"]}))
    assert_near_batch(graph, graph.post("factors", {"remove": ["to90"], "beliefs": ["x[90]"]}))


def test_a_false_loop_can_be_taken_out_again(client):
    rng = np.random.default_rng(5)
    graph = client.create(poses(rng, 120))
    graph.post("append", {"count": {"x": 121}, "factors": edges_to(rng, 120, False)})
    false = {"name": "false", "type": "between", "of": "x[100]", "given": "x[10]", "cov": 0.01}
    graph.post("factors", {"factors": [false], "beliefs": ["x[-1]"]})
    assert_near_batch(graph, graph.post("factors", {"remove": ["false"], "beliefs": ["x[-1]"]}))


def test_poses_wait_for_their_anchor_and_can_lose_it(client):
    rng = np.random.default_rng(6)
    graph = client.create(poses(rng, 120) | {"data": {}})
    answer = graph.post("append", {"count": {"x": 121}, "factors": edges_to(rng, 120, False)})
    assert answer["free_energy"] is None
    assert_near_batch(
        graph, graph.post("clamp", {"data": {"x[0]": [1, 2, 3]}, "beliefs": ["x[7]"]})
    )
    graph.post("clamp", {"release": ["x[0]"]})
    assert graph.post("infer", {"beliefs": ["x[7]"]}, status=422)["code"] == "underdetermined"


def test_landmarks_and_poses_that_are_variables_of_their_own(client):
    rng = np.random.default_rng(7)
    origin = {"variables": [{"name": "x0", "type": "pose2"}], "data": {"x0": [0, 0, 0]}}
    graph = client.create(origin)
    offset = ["m[0] - p[0]", "m[1] - p[1]"]
    seen = "[cos(p[2]) * ({0}) + sin(p[2]) * ({1}), cos(p[2]) * ({1}) - sin(p[2]) * ({0})]"
    for pose in range(1, 80):
        mark, angle = pose % LAP // 4, 2 * np.pi * (pose % LAP // 4 * 4 - pose) / LAP
        reading = rng.normal([9 * np.sin(angle), 6 - 9 * np.cos(angle)], 0.1)
        variables = [{"name": f"m{mark}", "type": "real", "shape": [2]}]
        sighting = {"formula": seen.format(*offset), "with": {"p": f"x{pose}", "m": f"m{mark}"}}
        ends = {"of": f"x{pose}", "given": f"x{pose - 1}"}
        edit = {
            "variables": [*variables, {"name": f"x{pose}", "type": "pose2"}],
            "factors": [
                {"type": "between", **ends, "mean": motion(rng, 1, False), "cov": 0.002},
                {"type": "gaussian", "of": reading, "mean": sighting, "cov": 0.01},
            ],
        }
        answer = graph.post("factors", {**edit, "beliefs": [f"x{pose}", "m0"]})
    assert_near_batch(graph, answer)


@pytest.mark.parametrize("domain", ["real", "positive"])
def test_a_static_unknown_is_not_left_linearised_where_it_was_first_thought_to_be(client, domain):
    """The first readings say little of the rate, so its estimate travels far."""
    rng = np.random.default_rng(8)
    pull = {"formula": "was - 0.1 * exp(rate) * sin(was - 5)", "with": {"was": "x[:-1]"}}
    states = [0.0]
    for step in range(300):
        states.append(states[-1] - 0.8 * np.sin(states[-1]) + rng.normal(0, 0.3) * (step > 100))
    readings = states + rng.normal(5, 0.05, 301)
    variables = [
        {"name": "x", "type": domain, "count": 100},
        {"name": "y", "type": "real", "count": 100},
        {"name": "rate", "type": "real"},
    ]
    factors = [
        {"type": "prior", "of": "rate", "mean": 1, "cov": 1},
        {"type": "gaussian", "of": "x[1:]", "mean": pull, "cov": 0.09},
        {"type": "gaussian", "of": "y", "given": "x", "cov": 0.0025},
    ]
    graph = client.create(
        {"variables": variables, "factors": factors, "data": {"y": readings[:100]}}
    )
    for end in range(110, 301, 10):
        body = {"count": {"x": end, "y": end}, "data": {"y[-10:]": readings[end - 10 : end]}}
        answer = graph.post("append", {**body, "beliefs": ["x[-1]", "rate"]})
    assert_near_batch(graph, answer)


def test_a_static_unknown_keeps_up_as_its_factors_multiply(client):
    """Each factor is out by less and less when it moves, but together they are not."""
    rng, count = np.random.default_rng(10), 6000
    states = np.zeros(count)
    for i, noise in enumerate(rng.normal(0, 0.3, count - 1)):
        states[i + 1] = states[i] - 0.3 * np.sin(states[i]) + noise
    readings = rng.normal(states, 0.2)
    pull = {"formula": "was - exp(rate) * sin(was)", "with": {"was": "x[:-1]"}}
    variables = [{"name": name, "type": "real", "count": 4000} for name in "xy"]
    factors = [
        {"type": "prior", "of": "rate", "cov": 1},
        {"type": "gaussian", "of": "x[1:]", "mean": pull, "cov": 0.09},
        {"type": "gaussian", "of": "y", "given": "x", "cov": 0.04},
    ]
    model = {"variables": [*variables, {"name": "rate", "type": "real"}], "factors": factors}
    graph = client.create(model | {"data": {"y": readings[:4000]}})
    for end in range(4500, count + 1, 500):
        body = {"count": {"x": end, "y": end}, "data": {"y[-500:]": readings[end - 500 : end]}}
        answer = graph.post("append", {**body, "beliefs": ["rate"]})
    batch = graph.post("infer", {"beliefs": ["rate"], "tolerance": 1e-14})
    assert is_incremental(answer)
    assert np.less(deviations(answer, batch), 0.01).all()


@pytest.mark.parametrize("kind", ["poisson", "bernoulli"])
def test_outcomes_may_be_missing_from_a_nonlinear_chain(client, kind):
    """Each append weighs its reading against the graph without it, so that is missing too."""
    values = np.random.default_rng(9).integers(2, size=150).astype(float)
    values[[5, 90, 140]] = np.nan
    seen = np.flatnonzero(~np.isnan(values))

    def model(count, read):
        domain = {"type": "real"} if kind == "poisson" else {"type": "discrete", "states": 2}
        pull = {"formula": "was - 0.3 * sin(was)", "with": {"was": "x[:-1]"}}
        link = "log_rate" if kind == "poisson" else "logit"
        of, given = ({"var": v, "index": read} if len(read) else v for v in "yx")
        return {
            "variables": [
                {"name": "x", "type": "real", "count": count},
                {"name": "y", "count": count, **domain},
            ],
            "factors": [
                {"type": "prior", "of": "x[0]", "cov": 1},
                {"type": "gaussian", "of": "x[1:]", "mean": pull, "cov": 0.1},
                {"type": kind, "of": of, link: given},
            ],
            "data": {"y": values[:count]},
        }

    graph, energies = client.create(model(130, [])), []
    for i in range(130, 150):
        body = {"count": {"x": i + 1, "y": i + 1}, "data": {"y[-1:]": values[i : i + 1]}}
        answer = graph.post("append", {**body, "beliefs": ["x[-1]", "x[90]"]})
        energies.append(answer["free_energy"])
    assert answer["log_evidence"] == pytest.approx(energies[-2] - energies[-1], abs=0.01)
    without_those_rows = model(150, seen)
    without_those_rows["data"] = {"y": np.nan_to_num(values)}
    assert_near_batch(client.create(without_those_rows), answer)
