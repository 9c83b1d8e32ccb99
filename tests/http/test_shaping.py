"""What an Inferencer reads at an edge, and what its outputs do, on both paths of the engine."""

import itertools
import random

import numpy as np
import pytest
from inferencing import attach, inferencer, ising, potts, smooth_field
from numpy.testing import assert_allclose

BP = {"method": "bp"}


def tangle(rng, states):
    """Links at random, some of them side by side, and a field on each variable."""
    pairs = [(i - 1, i) for i in range(1, len(states))] + [(0, len(states) - 1), (1, 0)]
    pairs += [tuple(rng.choice(len(states), 2, replace=False)) for _ in range(len(states))]
    tables = [rng.random([states[a], states[b]]) for a, b in pairs]
    fields = [rng.random(n) for n in states]
    scopes = [*pairs, *([i] for i in range(len(states)))]
    model = {
        "variables": [
            {"name": f"s{i}", "type": "discrete", "states": n} for i, n in enumerate(states)
        ],
        "factors": [
            {"type": "potential", "name": f"f{k}", "over": [f"s{i}" for i in over], "values": table}
            for k, (over, table) in enumerate(zip(scopes, tables + fields, strict=True))
        ],
    }
    return model, pairs, tables, fields


def first_messages(graph, links):
    """The log odds of the messages to each link's ends after one sweep from flat ones."""
    graph.post("step", {"reset": True, "schedule": "flooding"})
    listed = graph.get("messages?to=variable&limit=1000")["messages"]
    odds = {(m["factor"], m["channel"]): np.log(m["probs"][0] / m["probs"][1]) for m in listed}
    return np.array([odds[f"f{k}", f"over[{end}]"] for k in range(links) for end in (0, 1)])


def features_by_definition(pairs, tables, fields):
    """Step 2k + end goes along link k to that end."""
    ahead = [node for pair in pairs for node in pair]
    steps = range(len(ahead))
    weights = [(t.T if end else t) for t in tables for end in (0, 1)]
    weights = [w * fields[node][:, None] for w, node in zip(weights, ahead, strict=True)]
    follows = [w / w.sum(axis=0) for w in weights]

    def gain(path):
        return np.trace(np.linalg.multi_dot([follows[step] for step in reversed(path)])) - 1

    def loops_after(path):
        for step in steps:
            if ahead[step ^ 1] == ahead[path[-1]] and step != path[-1] ^ 1:
                if ahead[step] == ahead[path[0] ^ 1]:
                    yield gain([*path, step])
                elif len(path) < 3 and ahead[step] not in [ahead[s] for s in path]:
                    yield from loops_after([*path, step])

    def at_the_others(values):
        return np.array(
            [sum(values[t] for t in steps if t != s and ahead[t] == ahead[s]) for s in steps]
        )

    gains = [np.array(list(loops_after([step]))) for step in steps]
    strength = np.array([gain([step, step ^ 1]) for step in steps])
    loops = np.array([g.sum() for g in gains])
    peaks = [(len(f) * f @ f / f.sum() ** 2 - 1) / (len(f) - 1) for f in fields]
    found = {
        "strength": strength,
        "strength_ahead": at_the_others(strength),
        "certainty_ahead": np.take(peaks, ahead),
        "loops": loops,
        "loops_ahead": at_the_others(loops),
        "loops_absolute": [np.abs(g).sum() for g in gains],
        "loops_squared": [g @ g for g in gains],
    }
    back = np.array(steps) ^ 1
    behind = {k.replace("ahead", "behind"): v[back] for k, v in found.items() if "ahead" in k}
    return found | behind | {"loops_back": loops[back]}


@pytest.mark.parametrize("states", [[2] * 6, [2, 3, 4, 3, 2]])
def test_the_inputs_are_what_the_manual_says(client, states):
    """A correction multiplies the log odds of the first messages, which so reveal any input."""
    model, pairs, tables, fields = tangle(np.random.default_rng(0), states)
    graph = client.create(model)
    plain = first_messages(graph, len(pairs))
    for name, expected in features_by_definition(pairs, tables, fields).items():
        attach(graph, client.create(inferencer([name], {"correction": f"1 + {name}"})))
        assert_allclose(first_messages(graph, len(pairs)) / plain - 1, expected, atol=1e-9)


def off_the_vector_path(model):
    """A factor with three unknowns keeps a graph on the general path. This one changes nothing."""
    variables = [{"name": name, "type": "discrete", "states": 2} for name in "abc"]
    first = model["variables"][0]
    anchor = first["name"] + ("[0]" if "count" in first else "")
    table = np.ones([first["states"], 2, 2, 2])
    factor = {"type": "potential", "over": [anchor, *"abc"], "values": table}
    return {"variables": model["variables"] + variables, "factors": [*model["factors"], factor]}


RULES = [
    inferencer(
        ["loops", "strength"],
        {"counting_number": "1.3 + loops", "emphasis": "0.9", "correction": "0.8 + strength"},
    ),
    inferencer(
        ["straightness", "change", "sweep", "strength"],
        {"damping": "0.1 * change - 0.1 * strength", "momentum": "straightness / (10 + sweep)"},
    ),
    inferencer(["message_certainty"], {"extrapolation": "1 - message_certainty", "damping": "0.1"}),
    inferencer(["message_mean"], {"correction": "1 + message_mean / 4"}),
]


@pytest.mark.parametrize(
    "model",
    [
        ising(random.Random(0), True, 37),
        potts(np.random.default_rng(0), 5, 6),
        tangle(np.random.default_rng(0), [4, 3, 4, 4, 3, 4])[0],
    ],
    ids=["waves", "potts", "ragged"],
)
def test_the_vector_path_obeys_as_the_general_one_does(client, model):
    graphs = client.create(model), client.create(off_the_vector_path(model))
    options = BP | {"schedule": "flooding", "max_sweeps": 14, "damping": 0.2}
    for rule in RULES:
        other = client.create(rule)
        vector, general = (attach(g, other).post("infer", options, binary=True) for g in graphs)
        # Links that only fill up a vector count twice when a leap is fitted.
        close = 1e-3 if "extrapolation" in rule["outputs"] else 1e-9
        for name, belief in vector["beliefs"].items():
            assert_allclose(belief["probs"], general["beliefs"][name]["probs"], atol=close)
        assert vector["free_energy"] == pytest.approx(general["free_energy"] + np.log(8), rel=close)


def test_a_correction_can_follow_the_message_itself(client):
    """On a uniform ring every message is the same field u."""
    ends = [{"var": "s", "index": np.roll(np.arange(5), shift)} for shift in (0, 1)]
    model = {
        "variables": [{"name": "s", "type": "discrete", "states": 2, "count": 5}],
        "factors": [
            {"type": "potential", "over": ["s"], "log_values": [-0.3, 0.3]},
            {"type": "potential", "over": ends, "log_values": [[0.5, -0.5], [-0.5, 0.5]]},
        ],
    }
    u = 0
    for _ in range(200):
        u = (1 + np.tanh(u) / 4) * np.arctanh(np.tanh(0.5) * np.tanh(0.3 + u))
    graph = attach(client.create(model), client.create(RULES[-1]))
    for schedule in "sequential", "flooding":
        probs = graph.post("infer", BP | {"schedule": schedule})["beliefs"]["s"]["probs"]
        assert_allclose(np.array(probs)[:, 1], (1 + np.tanh(0.3 + 2 * u)) / 2, atol=1e-8)


def test_a_correction_that_never_settles_gives_way_to_plain_messages(client):
    graph = client.create(ising(random.Random(15), True, 10))
    options = BP | {"schedule": "flooding"}
    plain, energy = graph.post("infer", options), graph.get("free-energy?method=bp")["energy"]
    rule = inferencer(["message_certainty"], {"correction": "1.2 - message_certainty"})
    attach(graph, client.create(rule))
    assert not graph.post("infer", options | {"max_sweeps": 999})["report"]["converged"]
    answer = graph.post("infer", options)
    assert answer["report"]["converged"]
    assert answer["beliefs"] == plain["beliefs"]
    assert graph.get("free-energy?method=bp")["energy"] == energy


def moments(answer):
    (belief,) = answer["beliefs"].values()
    return np.concatenate([np.ravel(belief[k]) for k in ("probs", "mean", "cov") if k in belief])


def vector_field(rng):
    """Each link sees one direction of two, so that its messages have no mean."""
    model = smooth_field(rng, 4)
    model["variables"][0]["shape"] = [2]
    prior, ties = model["factors"]
    prior["mean"] = {"each": rng.normal(0, 5, (16, 2))}
    rows = rng.normal(size=(24, 1, 2))
    over = [ties["of"], ties["given"]]
    ties = {"type": "constraint", "over": over, "A": [{"each": rows}, {"each": -rows}], "cov": 0.3}
    return model | {"factors": [prior, ties]}


@pytest.mark.parametrize(
    "model",
    [
        ising(random.Random(1), False, 8),
        smooth_field(np.random.default_rng(0), 5),
        vector_field(np.random.default_rng(0)),
    ],
    ids=["ising", "field", "vectors"],
)
def test_extrapolation_and_priorities_each_shorten_the_way_to_the_same_answer(client, model):
    graph = client.create(model)
    plain = graph.post("infer", BP | {"damping": 0})
    outputs = {"extrapolation": "1", "priority": "2 + inward"}
    for chosen in itertools.chain(*(itertools.combinations(outputs, n) for n in (1, 2))):
        rule = inferencer(["inward"], {name: outputs[name] for name in chosen})
        shaped = attach(graph, client.create(rule)).post("infer", BP | {"damping": 0})
        assert 1.15 ** len(chosen) * shaped["report"]["sweeps"] < plain["report"]["sweeps"]
        assert_allclose(moments(shaped), moments(plain), atol=1e-6)


def test_a_constant_damping_is_the_calls_own(client):
    graph = client.create(ising(random.Random(0), True, 5))
    plain = graph.post("infer", BP | {"damping": 0.3})
    shaped = attach(graph, client.create(inferencer([], {"damping": "0.3"}))).post("infer", BP)
    assert shaped["report"]["sweeps"] == plain["report"]["sweeps"]
    assert shaped["beliefs"] == plain["beliefs"]


def test_single_steps_count_their_sweeps_as_one_call_does(client):
    rule = inferencer(["sweep"], {"damping": "1 / (2 + sweep)"})
    graph = attach(client.create(ising(random.Random(0), True, 4)), client.create(rule))
    stepped = [graph.post("step", {}) for _ in range(5)][-1]
    assert_allclose(moments(stepped), moments(graph.post("infer", BP | {"max_sweeps": 5})))


def test_extrapolation_does_not_settle_on_an_unstable_fixed_point(client):
    """Past the critical coupling, and with hardly a field, flat messages are close to one."""
    rule = client.create(inferencer([], {"extrapolation": "1", "damping": "0.1"}))
    model = ising(random.Random(0), False)
    fields, couplings = model["factors"]
    couplings["log_values"] = [[0.42, -0.42], [-0.42, 0.42]]
    for seed in range(20):
        fields["log_values"] = {"each": np.random.default_rng(seed).normal(0, 1e-6, (100, 2))}
        graph = client.create(model)
        plain = graph.post("infer", BP | {"schedule": "flooding", "damping": 0.1})
        shaped = attach(graph, rule).post("infer", BP | {"schedule": "flooding"})
        assert_allclose(moments(shaped), moments(plain), atol=1e-6)
