"""Appending, against the same graph built at once."""

import numpy as np
import pytest
from approximate_models import assert_moments, variable

TRACKER = [[1, 0.5], [0, 1]]


def gaussian(of, given, cov, **more):
    return {"type": "gaussian", "of": of, "given": given, "cov": cov, **more}


def prior(of, cov):
    return {"type": "prior", "of": of, "mean": 0, "cov": cov}


def walk(count, q=0.3):
    return {
        "variables": [variable("x", count=count), variable("y", count=count)],
        "factors": [prior("x[0]", 1e7), gaussian("x[1:]", "x[:-1]", q), gaussian("y", "x", 0.7)],
    }


def tracker(count):
    return {
        "variables": [variable("x", count=count, shape=[2]), variable("y", count=count)],
        "factors": [
            gaussian("x[1:]", "x[:-1]", [[0.0625, 0.25], [0.25, 1]], A=TRACKER),
            gaussian("y", "x", 0.7, A=[[1, 0]]),
        ],
    }


def second_order(count):
    return {
        "variables": [variable("x", count=count), variable("y", count=count)],
        "factors": [
            prior("x[:2]", 2),
            gaussian("x[2:]", ["x[1:-1]", "x[:-2]"], 0.3, A=[1.2, -0.4]),
            gaussian("y", "x", 0.7),
        ],
    }


def biased(count):
    return {
        "variables": [
            variable("x", count=count),
            variable("y", count=count),
            {"name": "b", "type": "real"},
        ],
        "factors": [
            prior("x[0]", 1),
            prior("b", 4),
            gaussian("x[1:]", "x[:-1]", 0.3, A=0.8),
            gaussian("y", ["x", "b"], 0.7),
        ],
    }


def hidden_markov(count):
    rows = [[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]]
    return {
        "variables": [
            {"name": "x", "type": "discrete", "states": ["a", "b", "c"], "count": count},
            variable("y", count=count),
        ],
        "factors": [
            {"type": "prior", "of": "x[0]", "probs": [1, 0, 0]},
            {"type": "table", "of": "x[1:]", "given": "x[:-1]", "probs": rows},
            {
                "type": "gaussian",
                "of": "y",
                "switch": "x",
                "mean": {"by_state": [0, 1, 9]},
                "cov": 1,
            },
        ],
    }


def second_order_markov(count):
    table = [[[0.9, 0.1], [0.4, 0.6]], [[0.5, 0.5], [0.2, 0.8]]]
    return {
        "variables": [
            {"name": "x", "type": "discrete", "states": 2, "count": count},
            variable("y", count=count),
        ],
        "factors": [
            {"type": "prior", "of": "x[:2]", "probs": [0.3, 0.7]},
            {"type": "table", "of": "x[2:]", "given": ["x[:-2]", "x[1:-1]"], "probs": table},
            {"type": "gaussian", "of": "y", "switch": "x", "mean": {"by_state": [0, 1]}, "cov": 1},
        ],
    }


MODELS = [walk, tracker, second_order, biased, hidden_markov, second_order_markov]


def series(count):
    values = np.random.default_rng(count).normal(size=count)
    values[7::11] = np.nan
    return values


def started(client, model, values, count=3):
    return client.create({**model(count), "data": {"y": values[:count]}})


def extend(graph, values, first, end, **more):
    body = {"count": {"x": end, "y": end}, "data": {f"y[{first}:]": values[first:end]}}
    return graph.post("append", {**body, "beliefs": ["x[-1]"], **more})


def feed(graph, values, first, end, stride=7, **more):
    return [
        extend(graph, values, i, min(i + stride, end), **more) for i in range(first, end, stride)
    ]


def batch(client, model, values, beliefs=("x[-1]",)):
    graph = client.create({**model(len(values)), "data": {"y": values}})
    return graph.post("infer", {"beliefs": list(beliefs)})


def assert_same(got, expected, tolerance=1e-10):
    assert got["free_energy"] == pytest.approx(expected["free_energy"], rel=tolerance)
    assert got["report"]["exact"] == expected["report"]["exact"]
    assert got["beliefs"].keys() == expected["beliefs"].keys()
    for key, belief in expected["beliefs"].items():
        for field in belief.keys() - {"states"}:
            ours = got["beliefs"][key][field]
            np.testing.assert_allclose(ours, belief[field], rtol=tolerance, atol=1e-12)


@pytest.mark.parametrize("keep", [None, 1, 20, 300])
@pytest.mark.parametrize("model", MODELS)
def test_appending_equals_a_batch_solve(client, model, keep):
    values = series(700)
    graph = started(client, model, values)
    answers = feed(graph, values, 3, 700, keep=keep)
    assert_same(answers[-1], batch(client, model, values))
    drop = answers[-2]["free_energy"] - answers[-1]["free_energy"]
    assert answers[-1]["log_evidence"] == pytest.approx(drop, abs=1e-9)


@pytest.mark.parametrize("model", MODELS)
def test_keep_bounds_the_arrays_and_indices_keep_their_meaning(client, model):
    values = series(300)
    graph = started(client, model, values)
    feed(graph, values, 3, 300, keep=40)
    asked = ["x[260:]", "x[270]", "y[299,261,280]"]
    expected = batch(client, model, values, asked)
    assert_same(graph.post("infer", {"beliefs": asked}), expected)

    exported = graph.get("export")
    assert 255 <= exported["variables"][0]["folded"] <= 260
    assert len(exported["factors"]) <= len(model(3)["factors"]) + 2
    copy = client.create(exported)
    assert_same(copy.post("infer", {"beliefs": asked}), expected)
    assert "folded away" in graph.post("infer", {"beliefs": ["x[3]"]}, status=422)["detail"]


def test_a_state_too_unlikely_for_a_double_can_come_back(client):
    values = np.concatenate([np.full(300, 9.0), np.full(400, 0.0)])
    graph = started(client, hidden_markov, values)
    assert_same(feed(graph, values, 3, 700)[-1], batch(client, hidden_markov, values))


@pytest.mark.parametrize("index", [2, 300, 450, 498])
def test_corrections_reach_the_newest_belief(client, index):
    def slow(count):
        return walk(count, q=1e-6)

    values = series(600)
    graph = started(client, slow, values)
    feed(graph, values, 3, 500)
    values[index] = 40
    answer = graph.post("clamp", {"data": {f"y[{index}]": 40}, "beliefs": ["x[-1]"]})
    assert_same(answer, batch(client, slow, values[:500]))
    graph.post("clamp", {"release": [f"y[{index}]"]})
    values[index] = np.nan
    assert_same(feed(graph, values, 500, 600)[-1], batch(client, slow, values))


def test_a_late_factor_on_an_old_element_counts(client):
    closure = gaussian("x[399]", "x[5]", 0.01)
    values = series(600)
    graph = started(client, walk, values)
    feed(graph, values, 3, 399)
    extend(graph, values, 399, 400, factors=[{**closure, "of": "x[-1]"}])

    def looped(count):
        return {**walk(count), "factors": [*walk(count)["factors"], closure]}

    assert_same(feed(graph, values, 400, 600)[-1], batch(client, looped, values))
    assert graph.get("export")["factors"][-1]["of"] == "x[399]"


@pytest.mark.parametrize("keep", [None, 200])
def test_parameters_go_on_learning(client, keep):
    def learning(count):
        model = walk(count, q="q")
        model["variables"].append({"name": "q", "type": "positive"})
        model["factors"].append({"type": "optimiser", "of": "q"})
        return model

    values = np.cumsum(np.random.default_rng(1).normal(scale=3, size=600))
    graph = started(client, learning, values)
    feed(graph, values, 3, 300, keep=keep)
    graph.post("train", {})
    answer = feed(graph, values, 300, 600, keep=keep)[-1]
    q = graph.get("parameters")["parameters"]["q"]
    assert 6 < q < 12
    expected = batch(client, lambda count: walk(count, q), values)
    assert answer["beliefs"]["x[-1]"] == pytest.approx(expected["beliefs"]["x[-1]"])
    assert keep or answer["free_energy"] == pytest.approx(expected["free_energy"])


def regression(inputs, noises, groups):
    mean = {
        "formula": "w * t + u",
        "with": {"t": {"each": inputs}, "u": {"var": "u", "index": groups}},
    }
    fit = {"name": "fit", "type": "gaussian", "of": "y", "mean": mean, "cov": {"each": noises}}
    return {
        "variables": [
            variable("y", count=len(inputs)),
            variable("u", count=3),
            {"name": "w", "type": "real"},
        ],
        "factors": [prior("w", 9), prior("u", 2), fit],
    }


@pytest.mark.parametrize("keep", [None, 10])
def test_rows_of_constants_and_indices_grow_from_nothing(client, keep):
    rng = np.random.default_rng(3)
    inputs, values = rng.normal(size=(2, 400))
    noises, groups = rng.uniform(1, 2, 400), np.append([0, 1, 2], rng.integers(3, size=397))
    graph = client.create(regression([], [], []))
    for i in range(400):
        body = {
            "count": {"y": i + 1},
            "each": {"fit": {"t": inputs[i], "cov": [noises[i]], "u": [int(groups[i])]}},
            "beliefs": ["w", "u"],
        }
        if i % 50 == 9:  # neither a forecast nor a refusal leaves its rows behind
            other = {"count": body["count"], "each": {"fit": {"t": 5, "cov": 5, "u": 0}}}
            graph.post("infer", {"append": other, "beliefs": ["y[-1]"]})
            graph.post("append", {**other, "data": {"y[-1]": "x"}}, status=422)
        answer = graph.post("append", {**body, "data": {"y[-1]": values[i]}, "keep": keep})
    whole = client.create({**regression(inputs, noises, groups), "data": {"y": values}})
    expected = whole.post("infer", {"beliefs": ["w", "u"]})
    assert_same(answer, expected)
    assert_same(client.create(graph.get("export")).post("infer", {"beliefs": ["w", "u"]}), expected)


def test_a_lone_pair_stands_for_a_list_of_data(client):
    body = {"count": {"x": 2, "y": 2}, "data": {"of": "y[-1]", "value": 2}, "beliefs": ["y[1]"]}
    assert client.create(walk(1)).post("append", body)["beliefs"]["y[1]"] == {"mean": 2, "cov": 0}


def test_forks_grow_apart(client):
    graph = client.create({**regression([1], [1], [0]), "data": {"y": [1]}})
    graph.post("append", {"count": {"y": 2}, "each": {"fit": {"t": 2, "cov": 1, "u": 1}}})
    fork = client.create({"model": graph.name})
    for one, t in (graph, 3), (fork, 4):
        one.post("append", {"count": {"y": 3}, "each": {"fit": {"t": t, "cov": 1, "u": 2}}})
    rows = [one.get("export")["factors"][2]["mean"]["with"]["t"]["each"] for one in (graph, fork)]
    assert rows == [[1, 2, 3], [1, 2, 4]]


ROWS = {"t": 1, "cov": 1, "u": 0}


@pytest.mark.parametrize(
    ("body", "pointer", "words"),
    [
        ({"count": {"y": 0}}, "/count/y", "from 1"),
        ({"count": {"z": 2}}, "/count/z", "no such variable"),
        ({"count": {"w": 2}}, "/count/w", "no `count`"),
        ({"count": 2}, "/count", "keyed by name"),
        ({"count": {"y": 2}}, "/each", "under `each`"),
        ({"each": {"fit": ROWS}}, "/count", "under `count`"),
        ({"each": {"nothing": ROWS}}, "/each/nothing", "no factor"),
        ({"count": {"y": 2}, "each": {"fit": {**ROWS, "A": 1}}}, "/each/fit/A", "no `each`"),
        ({"count": {"y": 2}, "each": {"fit": {**ROWS, "cov": -1}}}, "/each/fit/cov", "cov"),
        ({"count": {"y": 2}, "each": {"fit": {**ROWS, "t": [None]}}}, "/each/fit/t", "null"),
        ({"count": {"y": 2}, "each": {"fit": {**ROWS, "u": 3}}}, "/each/fit/u", "out of range"),
        ({"count": {"y": 2}, "each": {"fit": ROWS}, "keep": 0}, "/keep", "from 1"),
    ],
)
def test_a_malformed_append_changes_nothing(client, body, pointer, words):
    graph = client.create({**regression([1], [1], [0]), "data": {"y": [1]}})
    before = graph.get("export")
    problem = graph.post("append", body, status=422)
    assert (problem["pointer"], words in problem["detail"]) == (pointer, True), problem
    assert graph.get("export") == before
    graph.post("append", {"count": {"y": 2}, "each": {"fit": ROWS}})


def test_an_impossible_reading_is_refused_and_the_next_succeeds(client):
    values = series(400)
    graph = started(client, hidden_markov, values)
    feed(graph, values, 3, 399)
    body = {"count": {"x": 400, "y": 400}}
    problem = graph.post("append", {**body, "data": {"x[-2:]": ["c", "a"]}}, status=422)
    assert problem["code"] == "impossible_data"
    assert_same(extend(graph, values, 399, 400), batch(client, hidden_markov, values))


def test_keep_says_why_it_cannot_fold(client):
    model = walk(100)
    model["factors"].append({"name": "aim", "type": "loss", "of": "x", "target": 0})
    graph = client.create(model)
    problem = graph.post("append", {"count": {"x": 101, "y": 101}, "keep": 10}, status=422)
    assert (problem["pointer"], '"aim"' in problem["detail"]) == ("/keep", True)


@pytest.mark.parametrize("model", [biased, hidden_markov])
def test_appends_and_folds_survive_a_crash(start_server, tmp_path, model):
    values = series(400)
    server = start_server(data=tmp_path)
    graph = started(server.client(), model, values)
    feed(graph, values, 3, 200, keep=30)
    before = graph.get("export")
    server.kill()
    client = start_server(data=tmp_path).client()
    graph = client.graph(graph.name)
    assert graph.get("export") == before
    assert_same(feed(graph, values, 200, 400, keep=30)[-1], batch(client, model, values))


def pendulum(count):
    model = walk(count)
    swing = {"formula": "0.9 * earlier + 0.3 * sin(earlier)", "with": {"earlier": "x[:-1]"}}
    model["factors"][:2] = [
        prior("x[0]", 1),
        {"type": "gaussian", "of": "x[1:]", "mean": swing, "cov": 0.1},
    ]
    return model


@pytest.mark.parametrize("keep", [None, 50])
def test_a_nonlinear_chain_stays_near_a_batch_solve(client, keep):
    values = 2 + series(600) / 2
    graph = started(client, pendulum, values, 10)
    answer = feed(graph, values, 10, 600, keep=keep)[-1]
    expected = batch(client, pendulum, values)
    assert (answer["report"]["method"], answer["report"]["exact"]) == ("laplace", False)
    assert answer["beliefs"]["x[-1]"] == pytest.approx(expected["beliefs"]["x[-1]"], rel=1e-6)
    assert answer["free_energy"] == pytest.approx(expected["free_energy"], rel=1e-3)


def faint(count):
    """Its readings say so little that the newer ones move the older elements far."""
    step = {"formula": "earlier + 0.1 * sin(earlier)", "with": {"earlier": "x[:-1]"}}
    return walk(count) | {
        "factors": [
            prior("x[0]", 1),
            {"type": "gaussian", "of": "x[1:]", "mean": step, "cov": 0.01},
            {"type": "gaussian", "of": "y", "mean": {"formula": "x + 0.3 * x^3"}, "cov": 4},
        ]
    }


def volatile(count):
    model = walk(count)
    model["factors"][2] = {"type": "gaussian", "of": "y", "cov": {"formula": "exp(x)"}}
    return model


@pytest.mark.parametrize("model", [faint, volatile])
def test_a_short_window_of_a_nonlinear_chain_keeps_up_with_a_batch_solve(client, model):
    values = 0.3 * np.random.default_rng(1).normal(1.6, 0.5, 200)
    answer = feed(started(client, model, values, 80), values, 80, 200, keep=12)[-1]
    expected = batch(client, model, values)
    assert_moments(answer["beliefs"]["x[-1]"], *expected["beliefs"]["x[-1]"].values(), 0.02)
    assert answer["free_energy"] == pytest.approx(expected["free_energy"], abs=0.3)


@pytest.mark.parametrize(("keep", "closed"), [(None, False), (None, True), (30, False)])
def test_a_pose_graph_grows_by_its_edges(client, keep, closed):
    turn = 2 * np.pi / 300
    step = [1, 0, turn]

    def circle(edges):
        ends = [{"var": "pose", "index": [edge[side] for edge in edges]} for side in (0, 1)]
        means = {"each": [step] * len(edges)}
        between = {"type": "between", "given": ends[0], "of": ends[1], "mean": means, "cov": 1e-4}
        return {
            "variables": [{"name": "pose", "type": "pose2", "count": edges[-1][1] + 1}],
            "factors": [{"name": "edges", **between}],
            "data": {"pose[0]": [0, 0, 0]},
        }

    edges = [(0, 1)]
    graph = client.create(circle(edges))
    for first in range(1, 321, 8):
        new = [(i, i + 1) for i in range(first, first + 8)]
        new = [(299, 0)] * (closed and first == 305) + new
        edges += new
        rows = {"given": [i for i, _ in new], "of": [j for _, j in new], "mean": [step] * len(new)}
        body = {"count": {"pose": first + 9}, "each": {"edges": rows}, "beliefs": ["pose[-1]"]}
        answer = graph.post("append", {**body, "keep": keep})
    expected = client.create(circle(edges)).post("infer", {"beliefs": ["pose[-1]"]})
    for field, value in expected["beliefs"]["pose[-1]"].items():
        np.testing.assert_allclose(
            answer["beliefs"]["pose[-1]"][field], value, rtol=1e-5, atol=1e-8
        )


def test_without_data_the_evidence_is_the_fall_in_free_energy(client):
    reading = {"name": "read", **gaussian({"each": [1.0]}, "x", 0.7)}
    model = {"variables": [variable("x", count=1)], "factors": [*walk(1)["factors"][:2], reading]}
    graph = client.create(model)
    before = graph.get("free-energy")
    for count in 2, 3, 4:
        after = graph.post("append", {"count": {"x": count}, "each": {"read": {"of": count}}})
        assert after["log_evidence"] == pytest.approx(before["free_energy"] - after["free_energy"])
        before = after
