"""The Inferencer: attaching one, its effect on messages, teaching it, and running it backwards."""

import itertools
import random

import numpy as np
import pytest
from inferencing import (
    attach,
    define,
    divider,
    for_dividers,
    for_speed,
    inferencer,
    ising,
    ising_errors,
    marginals,
    random_divider,
    shipped,
    smooth_field,
    variance_ratios,
)
from numpy.testing import assert_allclose

BP = {"method": "bp"}
EVERYTHING = inferencer(
    ["loops", "straightness"],
    {"counting_number": "1.5", "emphasis": "0.7", "correction": "1.2 + loops", "damping": "0.3"},
)


def spins(fields, couplings):
    """One factor at a time; `couplings` maps pairs to numbers."""
    tables = [([i], [-h, h]) for i, h in enumerate(fields)]
    tables += [(pair, [[j, -j], [-j, j]]) for pair, j in couplings.items()]
    return {
        "variables": [
            {"name": f"s{i}", "type": "discrete", "states": 2} for i in range(len(fields))
        ],
        "factors": [
            {"type": "potential", "over": [f"s{i}" for i in scope], "log_values": table}
            for scope, table in tables
        ],
    }


def ring(size):
    return spins([0.3] * size, {(i, (i + 1) % size): 0.5 for i in range(size)})


@pytest.mark.parametrize("size", [3, 4, 5, 200])
def test_the_controls_do_what_the_manual_says(client, size):
    """On a uniform ring every message is the same field u."""
    gain = (np.tanh(0.8) - np.tanh(-0.2)) / 2
    c, e, g = 1.5, 0.7, 1.2 + (gain**size if size <= 4 else 0)
    u = 0
    for _ in range(200):
        u = g * c * np.arctanh(np.tanh(0.5 * e / c) * np.tanh(0.3 + u + (1 - 1 / c) * u))
    graph = attach(client.create(ring(size)), client.create(EVERYTHING))
    assert_allclose(marginals(graph, **BP), (1 + np.tanh(0.3 + 2 * u)) / 2, atol=1e-8)
    stepped = graph.post("step", {"sweeps": 1000, "schedule": "residual"})
    assert stepped["beliefs"]["s0"]["probs"][1] == pytest.approx((1 + np.tanh(0.3 + 2 * u)) / 2)
    assert graph.get("beliefs?source=messages")["report"]["converged"]


def test_trees_and_exact_answers_are_left_alone(client):
    other = client.create(EVERYTHING)
    tree = client.create(spins([0.3, -0.2, 0.1], {(0, 1): 0.5, (1, 2): -0.8}))
    before = tree.post("infer", BP)
    assert attach(tree, other).post("infer", BP) == before | {"revision": 2}

    couplings = {(0, 1): 0.5, (1, 2): 0.5, (2, 0): 0.5, (3, 4): 0.9, (4, 5): -0.4}
    both = client.create(spins([0.2] * 6, couplings))
    truth = marginals(both)
    assert_allclose(marginals(attach(both, other), **BP)[3:], truth[3:])
    assert_allclose(marginals(both), truth)


def test_an_attachment_is_a_copy_that_lasts(start_server, tmp_path):
    with start_server(data=tmp_path) as server:
        client = server.client()
        graph, other = client.create(ring(3), "g"), client.create(EVERYTHING, "rule")
        plain = marginals(graph, **BP)
        shaped = marginals(attach(graph, other), **BP)
        assert np.abs(shaped - plain).min() > 1e-3
        other.request("DELETE")
        for copy in client.create({"model": "g"}), client.create(graph.get("export")):
            assert_allclose(marginals(copy, **BP), shaped)
    graph = start_server(data=tmp_path).client().graph("g")
    assert graph.get("")["inferencer"] == {"graph": "rule", "revision": 1}
    assert_allclose(marginals(graph, **BP), shaped)
    assert graph.request("DELETE", "inferencer").status == 200
    assert_allclose(marginals(graph, **BP), plain)


def with_more(model, names=(), factors=()):
    variables = [{"name": name, "type": "real"} for name in names]
    return model | {
        "variables": [*model["variables"], *variables],
        "factors": [*model["factors"], *factors],
    }


PLAIN = inferencer(["loops"], {"damping": "loops"})


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (ring(3), "needs `outputs`"),
        (inferencer(["colour"], {"damping": "colour"}), 'no input "colour"'),
        (inferencer([], {"speed": "1"}), 'no output "speed"'),
        (inferencer(["change"], {"correction": "1 + change"}), '"correction" moves the answer'),
        (inferencer(["message_mean"], {"emphasis": "2 + message_mean"}), 'follows "message_mean"'),
        (with_more(PLAIN, ["idle"]), 'defines "idle"'),
        (with_more(PLAIN, "ab", [define("a", "exp(b)"), define("b", "exp(a)")]), "circle"),
        (with_more(PLAIN, "w", [{"type": "optimiser", "of": "w"}]), '"w" has no value'),
        (with_more(PLAIN, (), [define("loops", "2")]), "is an input"),
        (
            with_more(PLAIN, (), [{"type": "loss", "name": "p", "of": "loops", "target": 0}]),
            'factor "p" does not fit',
        ),
    ],
)
def test_a_graph_that_does_not_fit_is_refused_by_name(client, model, words):
    graph = client.create(ring(3))
    problem = graph.put("inferencer", {"graph": client.create(model).name}, status=422)
    assert words in problem["detail"]
    assert "inferencer" not in graph.get("")

    inline = client.graph("inline")
    problem = inline.put("", ring(3) | {"inferencer": {"model": model}}, status=422)
    assert words in problem["detail"]
    inline.get("", status=404)


def test_a_cycle_of_attachments_is_refused(client):
    first, second = client.create(PLAIN), client.create(PLAIN)
    attach(second, first)
    for other in first, second:
        detail = first.put("inferencer", {"graph": other.name}, status=422)["detail"]
        assert "cycle" in detail
        assert first.name in detail


def test_the_shipped_inferencer_corrects_grids_that_it_has_not_seen(client):
    other, rng = client.create(shipped()), random.Random(7)
    for glass, least in (False, 8), (True, 2):
        plain, shaped = ising_errors(client, other, [ising(rng, glass) for _ in range(12)])
        assert plain > least * shaped


def by_formulas():
    outputs = {
        "counting_number": "exp(w[0] + w[1] * loops)",
        "emphasis": "1 + w[2] * certainty_behind",
        "correction": "1 + w[3] * strength_ahead",
    }
    return inferencer(["loops", "certainty_behind", "strength_ahead"], outputs, {"w": [0] * 4})


def by_other_factors():
    """A network into a linear map, which is relayed to an output."""
    network = {
        "type": "network",
        "of": "hidden",
        "given": ["loops", {"formula": "w[0] * strength"}],
        "weights": [{"formula": "[[w[1], 1], [-1, w[2]], [1, 1]]"}, [[1, 1, -1], [0.5, -1, 1]]],
    }
    linear = {
        "type": "gaussian",
        "of": "power",
        "given": ["hidden", "strength"],
        "A": [{"formula": "[[w[3], 0.2]]"}, 0.3],
        "mean": 1.1,
        "cov": 0,
    }
    relay = {"type": "relay", "over": ["counting_number", "power"]}
    model = inferencer(["loops", "strength"], {}, {"w": [0] * 4})
    model = with_more(model, ["power", "counting_number"], [relay, linear, network])
    model["variables"].append({"name": "hidden", "type": "real", "shape": [2]})
    return model | {"outputs": ["counting_number"]}


def test_networks_linear_maps_and_relays_define_variables_as_formulas_do(client):
    hidden = "[[1, 1, -1], [0.5, -1, 1]] @ tanh([[w[1], 1], [-1, w[2]], [1, 1]] @ x)"
    formula = f"[w[3], 0.2] @ ({hidden}) + 0.3 * strength + 1.1"
    formula = formula.replace("x", "[loops, w[0] * strength]")
    same = inferencer(["loops", "strength"], {"counting_number": formula}, {"w": [0] * 4})
    graph = client.create(ising(random.Random(0), True, 10))
    found = [
        marginals(attach(graph, client.create(model | {"parameters": {"w": [2, 3, 4, 0.5]}})), **BP)
        for model in (by_other_factors(), same)
    ]
    assert_allclose(*found, atol=1e-12)


@pytest.mark.parametrize(
    ("model", "schedule"), [(by_formulas, "sequential"), (by_other_factors, "flooding")]
)
def test_the_gradient_through_the_fixed_point_is_that_of_the_objective(client, model, schedule):
    start, rate, model = np.array([0.2, 0.3, 0.4, -0.05]), 1e-3, model()
    next(f for f in model["factors"] if f["type"] == "optimiser").update(
        rule="gradient_descent", rate=rate
    )
    penalty = {"type": "prior", "of": "w", "mean": 0, "cov": 10}
    other, rng = client.create(with_more(model, (), [penalty])), np.random.default_rng(0)
    triple = {"type": "potential", "over": ["s[0]", "s[5]", "s[9]"], "values": rng.random([2] * 3)}
    grid = with_more(ising(random.Random(0), True, 4), (), [triple]) | {"data": {"s[3]": 1}}
    graphs = [client.create(grid).name, {"graph": client.create(ring(3)).name, "weight": 3}]

    def teach(w, steps):
        other.put("parameters", {"w": w})
        return other.post("teach", {"graphs": graphs, "steps": steps, "schedule": schedule})

    moves = 1e-5 * np.eye(4)
    slopes = [teach(start + m, 0)["objective"] - teach(start - m, 0)["objective"] for m in moves]
    gradient = (start - teach(start, 1)["parameters"]["w"]) / rate
    assert_allclose(gradient, np.divide(slopes, 2e-5), atol=2e-5)


@pytest.mark.parametrize("truth", ["exact", "linear_response"])
def test_it_learns_the_variances_of_voltage_dividers(client, truth):
    other, rng = client.create(for_dividers()), np.random.default_rng(0)
    graphs = [client.create(random_divider(rng)).name for _ in range(12)]
    assert other.post("teach", {"graphs": graphs, "truth": truth})["objective"] < 1e-3
    assert_allclose(variance_ratios(client.create(divider(2, 3))), 5, rtol=1e-3)
    for model in divider(2, 3), *(random_divider(rng) for _ in range(5)):
        assert_allclose(variance_ratios(attach(client.create(model), other)), 1, atol=0.1)


def test_it_learns_a_shorter_way_to_the_same_fixed_point(client):
    other, rng = client.create(for_speed()), np.random.default_rng(0)
    graphs = [client.create(smooth_field(rng, 4)).name for _ in range(2)]
    other.post("teach", {"graphs": graphs, "for": "speed", "steps": 5})
    graph = client.create(smooth_field(rng, 6))
    plain = min((graph.post("infer", BP | {"damping": d}) for d in (0, 0.2)), key=sweeps)
    shaped = attach(graph, other).post("infer", BP)
    assert 2 * sweeps(shaped) < sweeps(plain)
    for moment in "mean", "cov":
        assert_allclose(shaped["beliefs"]["x"][moment], plain["beliefs"]["x"][moment], atol=1e-6)


def sweeps(answer):
    return answer["report"]["sweeps"]


def test_priorities_change_the_order_and_not_the_answer(client):
    graph = client.create(ising(random.Random(0), True, 5))
    early, late = ({"schedule": "residual", "max_sweeps": n, **BP} for n in (2, 1000))
    before = marginals(graph, **early), marginals(graph, **late)
    attach(graph, client.create(inferencer(["strength"], {"priority": "1 + 50 * strength"})))
    assert np.abs(marginals(graph, **early) - before[0]).max() > 1e-4
    assert_allclose(marginals(graph, **late), before[1], atol=1e-7)


@pytest.mark.parametrize(
    ("model", "course", "code"),
    [
        (for_dividers(), {"for": "speed"}, "collapse"),
        (for_speed(), {}, "invalid"),
        (for_dividers(), {"batch": 1}, "invalid"),
        (for_dividers(), {"graphs": []}, "invalid"),
    ],
)
def test_a_course_that_cannot_teach_is_refused(client, model, course, code):
    graphs = [client.create(divider(2, 3)).name] * 2
    problem = client.create(model).post("teach", {"graphs": graphs} | course, status=422)
    assert problem["code"] == code


@pytest.mark.parametrize("attached", [False, True])
def test_a_message_found_backwards_gives_the_marginal_forwards(client, attached):
    graph = client.create(ising(random.Random(0), True, 5))
    if attached:
        attach(graph, client.create(shipped()))
    found = graph.post("messages/explain", {"variable": "s[7]", "marginal": {"probs": [0.1, 0.9]}})
    assert found["report"]["converged"]
    data = {"s[7]": {"likelihood": found["message"]["probs"]}}
    assert marginals(graph, data=data, **BP)[7] == pytest.approx(0.9, abs=1e-7)


def test_a_marginal_between_two_fixed_points_has_no_message(client):
    """Any field, however weak, tips these spins all one way."""
    graph = client.create(spins([0] * 5, dict.fromkeys(itertools.combinations(range(5), 2), 1)))
    asked = {"variable": "s0", "marginal": {"probs": [0.4, 0.6]}}
    assert "jumps past" in graph.post("messages/explain", asked, status=422)["detail"]


def test_a_network_without_first_weights_is_taught_from_random_ones(client):
    model = shipped()
    for factor in model["factors"]:
        factor.pop("init", None)
    graphs = [client.create(ising(random.Random(0), True, 4)).name]
    trace = client.create(model).post("teach", {"graphs": graphs, "steps": 20})["trace"]
    assert trace[-1] < trace[0] / 2


def test_a_gaussian_message_can_narrow_a_belief_and_not_widen_it(client):
    graph = attach(
        client.create(smooth_field(np.random.default_rng(0), 3)), client.create(EVERYTHING)
    )
    wide = {"variable": "x[4]", "marginal": {"mean": 2, "cov": 100}}
    assert graph.post("messages/explain", wide, status=422)["code"] == "impossible_data"
    found = graph.post("messages/explain", wide | {"marginal": {"mean": 2, "cov": 0.05}})["message"]
    mean, cov = found["shift"] / found["precision"], 1 / found["precision"]
    graph.post("factors", {"factors": [{"type": "prior", "of": "x[4]", "mean": mean, "cov": cov}]})
    belief = graph.post("infer", BP | {"beliefs": ["x[4]"]})["beliefs"]["x[4]"]
    assert_allclose([belief["mean"], belief["cov"]], [2, 0.05], rtol=1e-6)


def test_linear_response_finds_the_covariances_on_loops(client):
    rng = np.random.default_rng(0)
    factors = [{"type": "prior", "of": "x", "mean": 1, "cov": 2}]
    for a, b in (0, 1), (1, 2), (2, 0), (2, 3), (3, 1):
        link = {"of": f"x[{a}]", "given": f"x[{b}]", "A": rng.normal(size=(3, 3)) / 2}
        factors.append({"type": "gaussian", **link, "cov": 0.5})
    factors.append({"type": "constraint", "over": ["x[1]"], "A": [[[1, 2, 3]]], "equals": 1})
    variables = [{"name": "x", "type": "real", "shape": [3], "count": 4}]
    graph = client.create(
        {"variables": variables, "factors": factors, "data": {"x[3]": [None, 1, None]}}
    )
    exact, plain, response = (
        np.array(graph.post("infer", {"method": method})["beliefs"]["x"]["cov"])
        for method in ("exact", "bp", "linear_response")
    )
    assert np.abs(plain - exact).max() > 1e-3
    assert_allclose(response, exact, atol=1e-7)
    exact, response = (
        graph.post("infer", {"method": method, "joint": ["x[0]", "x[2]"]})["joint"]["cov"]
        for method in ("exact", "linear_response")
    )
    assert_allclose(response, exact, atol=1e-7)


def test_linear_response_finds_how_distant_spins_vary_together(client):
    graph = client.create(ising(random.Random(1), False, 4))
    exact, response = (
        np.linalg.det(
            graph.post("infer", {"method": m, "joint": ["s[0]", "s[10]"]})["joint"]["probs"]
        )
        for m in ("exact", "linear_response")
    )
    assert response == pytest.approx(exact, rel=0.2)


def test_one_call_alternates_an_inferencer_and_an_optimizer(client):
    """Each step takes its gradient from shaped sweeps, and then ties the two parameters."""
    noise = [{"name": name, "type": "positive"} for name in "ab"]
    rule = {"type": "optimiser", "rule": "gradient_descent", "rate": 0.1, "init": 0.5}
    model = {
        "variables": [*noise, *({"name": name, "type": "real"} for name in "uvwy")],
        "factors": [
            {"type": "prior", "of": "u", "mean": 0, "cov": 1},
            {"type": "gaussian", "of": "v", "given": "u", "cov": "a"},
            {"type": "gaussian", "of": "w", "given": ["u", "v"], "cov": "b"},
            {"type": "gaussian", "of": "y", "given": "w", "cov": 0.3},
            {"of": "a", **rule},
            {"of": "b", **rule},
        ],
        "data": {"y": 4},
    }
    graph, by_hand = client.create(model), client.create(model)
    plain = by_hand.get("gradient?method=bp")["gradient"]
    for base in (graph, by_hand):
        attach(base, client.create(inferencer(["loops"], {"counting_number": "1.5"})))
    assert by_hand.get("gradient?method=bp")["gradient"] != pytest.approx(plain, rel=1e-3)
    tie = {
        "variables": [{"name": name, "type": "real"} for name in "ab"],
        "factors": [{"type": "relay", "over": ["a", "b"]}],
    }
    graph.put("optimizer", {"graph": client.create(tie).name})
    answer = graph.post("optimise", {"steps": 3, **BP})

    value = 0.5
    for _ in range(3):
        gradient = by_hand.get("gradient?method=bp")["gradient"]
        value *= np.exp(-0.1 * value * (gradient["a"] + gradient["b"]) / 2)
        by_hand.put("parameters", {"a": value, "b": value})
    assert answer["parameters"] == pytest.approx({"a": value, "b": value}, rel=1e-6)
    assert answer["free_energy"] == pytest.approx(by_hand.post("infer", BP)["free_energy"])
