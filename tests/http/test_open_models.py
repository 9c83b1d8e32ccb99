"""Open models: the laws of composition on random parts, against matrix algebra."""

import numpy as np
import pytest
from scipy import stats

WIRE = {"type": "discrete", "states": 3}
IDENTITY, COPY, CUP, CAP = ({name: WIRE} for name in ("identity", "copy", "cup", "cap"))


def compose(*models, **options):
    return {"compose": list(models), **options}


def tensor(*models, **options):
    return {"tensor": list(models), **options}


@pytest.fixture
def put(client):
    """Stores a graph, and gives its name."""

    return lambda model: client.create(model).name


@pytest.fixture
def channel(put):
    """A random model with a latent variable, and its kernel: inputs' axes, then outputs'."""

    def make(random, inputs=1, outputs=1):
        ins, outs = [f"in{i}" for i in range(inputs)], [f"out{i}" for i in range(outputs)]
        hidden = random.dirichlet(np.ones(3), (3,) * inputs)
        factors = [{"type": "table", "of": "h", "given": ins, "probs": hidden}]
        kernel = np.eye(3)
        for name in outs:
            probs = random.dirichlet(np.ones(3), 3)
            factors.append({"type": "table", "of": name, "given": ["h"], "probs": probs})
            kernel = np.einsum("hk...,ho->hk...o", kernel, probs)
        variables = [{"name": name, **WIRE} for name in [*ins, "h", *outs]]
        name = put({"variables": variables, "factors": factors, "inputs": ins, "outputs": outs})
        return name, np.tensordot(hidden, kernel.sum(1), 1)

    return make


@pytest.fixture
def kernel_of(client):
    """A discrete model's kernel, by clamping its wires to every joint state."""

    def measure(model):
        graph = client.create({"model": model})
        summary = graph.get()
        wires = summary["inputs"] + summary["outputs"]
        kernel = np.zeros((3,) * len(wires))
        for states in np.ndindex(kernel.shape):
            data = dict(zip(wires, states, strict=True))
            if [data[wire] for wire in wires] == list(states):
                reply = graph.request("POST", "infer", {"data": data, "beliefs": []})
                kernel[states] = np.exp(-reply.body["free_energy"]) if reply.status == 200 else 0
        return kernel

    return measure


@pytest.fixture(params=range(3))
def random(request):
    return np.random.default_rng(request.param)


def test_composition_is_associative(random, channel, kernel_of):
    (f, kf), (g, kg), (h, kh) = channel(random, 1, 2), channel(random, 2, 1), channel(random)
    expected = np.einsum("abc,bcd,de->ae", kf, kg, kh)
    for model in (compose(f, g, h), compose(compose(f, g), h), compose(f, compose(g, h))):
        assert kernel_of(model) == pytest.approx(expected)


def test_identity_and_snake_laws(random, channel, kernel_of):
    f, expected = channel(random)
    snake = compose(tensor(IDENTITY, CUP), tensor(CAP, IDENTITY))
    mirrored = compose(tensor(CUP, IDENTITY), tensor(IDENTITY, CAP))
    for wire in (IDENTITY, snake, mirrored):
        assert kernel_of(wire) == pytest.approx(np.eye(3))
        assert kernel_of(compose(wire, f)) == pytest.approx(expected)
        assert kernel_of(compose(f, wire)) == pytest.approx(expected)


def test_interchange_law(random, channel, kernel_of):
    (f, kf), (g, kg), (h, kh), (k, kk) = (channel(random) for _ in range(4))
    expected = np.einsum("ac,bd->abcd", kf @ kh, kg @ kk)
    assert kernel_of(compose(tensor(f, g), tensor(h, k))) == pytest.approx(expected)
    assert kernel_of(tensor(compose(f, h), compose(g, k))) == pytest.approx(expected)


def test_copy_permute_and_marginalise(client, random, channel, kernel_of):
    (f, kf), (g, kg) = channel(random), channel(random, 1, 2)
    model = {"permute": compose(COPY, tensor(f, g)), "outputs": [2, 0, 1]}
    expected = np.einsum("ab,acd->adbc", kf, kg)
    assert kernel_of(model) == pytest.approx(expected)
    assert kernel_of({"marginalise": model}) == pytest.approx(expected)
    assert not client.create({"model": model}).get()["pure"]
    assert client.create({"model": {"marginalise": model}}).get()["pure"]
    effect = compose(tensor(f, f), CAP)
    assert kernel_of({"marginalise": effect}) == pytest.approx(kf @ kf.T)


def test_a_feedback_loop_has_the_trace_as_its_partition_function(client, random, channel):
    f, kernel = channel(random)
    loop = client.create({"model": compose(CUP, tensor(compose(f, f), IDENTITY), CAP)})
    assert loop.get()["closed"]
    assert loop.get("free-energy")["free_energy"] == pytest.approx(
        -np.log(np.trace(kernel @ kernel))
    )


def test_inversion_and_free_energy_follow_the_chain_rule(client, random, channel):
    (p, prior), (c, kc), (d, kd) = channel(random, 0), channel(random), channel(random)
    parts = [{"part": model, "name": name} for model, name in ((p, "p"), (c, "c"), (d, "d"))]
    whole = client.create({"model": compose(*parts)})
    whole.post("clamp", {"data": {"d.out0": 1}})

    def invert(model, belief, state):
        source = {"variables": [{"name": "source", **WIRE}], "outputs": ["source"]}
        source["factors"] = [{"type": "prior", "of": "source", "probs": belief}]
        graph = client.create({"model": compose(client.create(source).name, model)})
        return np.array(
            graph.post("infer", {"data": {"out0": state}})["beliefs"]["source"]["probs"]
        )

    middle = invert(d, prior @ kc, 1)
    first = sum(middle[state] * invert(c, prior, state) for state in range(3))
    assert whole.get("beliefs?variables=p.out0")["beliefs"]["p.out0"]["probs"] == pytest.approx(
        first
    )

    answer = whole.get("free-energy?by=part")
    shares = [answer["parts"][name]["free_energy"] for name in "pcd"]
    sums = [-first @ np.log(prior), -middle @ np.log(prior @ kc), -np.log(prior @ kc @ kd)[1]]
    assert np.cumsum(shares) == pytest.approx(sums)
    assert answer["free_energy"] == pytest.approx(sums[-1])

    without_prior = client.create({"model": compose(c, {"part": d, "name": "d"})})
    energy = without_prior.post("infer", {"data": {"d.out0": 1}})["free_energy"]
    assert energy == pytest.approx(-np.log((kc @ kd)[:, 1].sum()))


def test_forward_draws_keep_the_latent_part_apart(client, channel):
    random = np.random.default_rng(0)
    (p, prior), (c, kernel) = channel(random, 0), channel(random)
    graph = client.create({"model": compose(p, {"part": c, "name": "c"})})
    drawn = graph.post("sample", {"count": 20000, "seed": 1})
    assert set(drawn["latent"]) == {"h", "out0", "c.h"}
    assert np.bincount(drawn["samples"]["c.out0"]) / 20000 == pytest.approx(
        prior @ kernel, abs=0.015
    )


def real(*names, **more):
    return [{"name": name, "type": "real", **more} for name in names]


STEP = {
    "variables": [*real("before", "level", "flow"), {"name": "q", "type": "positive"}],
    "factors": [
        {"type": "gaussian", "of": "level", "mean": {"formula": "0.9 * before + 1"}, "cov": "q"},
        {"type": "gaussian", "of": "flow", "given": "level", "cov": 0.5},
        {"type": "optimiser", "of": "q", "init": 0.3},
    ],
    "inputs": ["before"],
    "outputs": ["level", "flow"],
}
START = {
    "variables": real("x"),
    "factors": [{"type": "prior", "of": "x", "mean": 0, "cov": 2}],
    "outputs": ["x"],
}


def chain_energy(flow):
    steps = np.arange(len(flow) + 1)
    carry = np.tril(0.9 ** (steps[:, None] - steps))[1:]
    cov = carry @ np.diag([2] + [0.3] * len(flow)) @ carry.T + 0.5 * np.eye(len(flow))
    return -stats.multivariate_normal(carry[:, 1:].sum(1), cov).logpdf(flow)


@pytest.mark.parametrize("times", [1, 2, 40])
@pytest.mark.parametrize("share", [True, False])
def test_a_repeat_is_the_chain_written_by_hand(client, put, times, share):
    flow = np.random.default_rng(times).normal(size=times)
    graph = client.create(
        {"model": compose(put(START), {"repeat": put(STEP), "times": times, "share": share})}
    )
    answer = graph.post("clamp", {"data": {"flow": flow}, "beliefs": ["level"]})
    assert answer["free_energy"] == pytest.approx(chain_energy(flow))
    assert answer["report"]["method"] == "kalman"
    assert len(graph.get()["factors"]) == 4
    assert np.shape(graph.get("parameters")["parameters"]["q"]) == (() if share else (times,))


def test_repeats_compose_with_each_other_and_share_parameters(client, put):
    start, step = put(START), put(STEP)
    halves = [{"part": {"repeat": step, "times": 3, "share": "q"}, "name": name} for name in "ab"]
    padded = tensor(halves[1], {"identity": {"type": "real", "count": 3}})
    flow = np.arange(6.0)
    graph = client.create({"model": compose(start, halves[0], padded, share=["q"])})
    graph.post("clamp", {"data": {"a.flow": flow[:3], "b.flow": flow[3:]}})
    assert graph.get("parameters")["parameters"] == {"q": 0.3}
    answer = graph.get("free-energy?by=part")
    assert answer["free_energy"] == pytest.approx(chain_energy(flow))
    assert sum(part["free_energy"] for part in answer["parts"].values()) == pytest.approx(
        chain_energy(flow)
    )


@pytest.mark.parametrize("pinned", [False, True])
def test_a_repeat_of_a_repeat_is_one_chain(client, put, pinned):
    """Data inside the inner chain keeps its copies apart, so that relays must join them."""
    inner = client.create({"model": {"repeat": put(STEP), "times": 3, "share": True}})
    flat = client.create({"model": compose(put(START), {"repeat": put(STEP), "times": 12})})
    if pinned:
        inner.post("clamp", {"data": {"level[1]": 2}})
        flat.post("clamp", {"data": {"level[1::3]": [2] * 4}})
    nested = client.create({"model": compose(put(START), {"repeat": inner.name, "times": 4})})
    request = {"data": {"flow": np.arange(12.0)}, "beliefs": ["level[-1]"]}
    got, expected = nested.post("infer", request), flat.post("infer", request)
    assert got["free_energy"] == pytest.approx(expected["free_energy"])
    assert got["beliefs"]["level[-1]"] == pytest.approx(expected["beliefs"]["level[-1]"])
    assert pinned or nested.get()["variables"][0]["count"] == 13


def test_a_folded_graph_composes_and_goes_on_growing(client, put):
    flow = np.random.default_rng(0).normal(size=41)
    chain = compose(put(START), {"repeat": put(STEP), "times": 2, "share": True})
    live = client.create({"model": chain})
    live.post(
        "append", {"count": {"level": 41, "flow": 40}, "data": {"flow": flow[:40]}, "keep": 8}
    )
    assert live.get()["outputs"] == ["flow"]  # level[2] has been folded away
    live.post("factors", {"outputs": ["level[40]"]})

    onward = client.create({"model": compose(live.name, {"part": put(STEP), "name": "next"})})
    answer = onward.post("infer", {"data": {"next.flow": flow[40]}, "beliefs": ["level[40]"]})
    assert answer["free_energy"] == pytest.approx(chain_energy(flow))

    named = client.create({"model": {"part": live.name, "name": "a"}})
    growth = {"count": {"a.level": 42, "a.flow": 41}, "data": {"a.flow[40]": flow[40]}}
    answer = named.post("append", {**growth, "beliefs": []})
    assert answer["free_energy"] == pytest.approx(chain_energy(flow))

    twice = client.create({"model": {"repeat": live.name, "times": 2}})
    assert len(twice.get()["outputs"]) == 2
    assert twice.get("free-energy")["free_energy"] == pytest.approx(2 * chain_energy(flow[:40]))


def test_a_long_chain_splits_by_the_chain_rule(client, put):
    """Each link has E[-log p(a | b)] less H(b | a), with the two ends known."""
    link = {"type": "gaussian", "of": "a", "given": "b", "cov": 1}
    name = put({"variables": real("b", "a"), "factors": [link], "inputs": ["b"], "outputs": ["a"]})
    graph = client.create({"model": compose(*[name] * 6)})
    summary = graph.get()
    graph.post("clamp", {"data": {summary["inputs"][0]: 0, summary["outputs"][0]: 3}})
    parts = list(graph.get("free-energy?by=part")["parts"].values())
    for k, part in enumerate(parts):
        entropy = stats.norm.entropy(scale=np.sqrt(k / (k + 1))) if k else 0
        energy = 0.5 * (np.log(2 * np.pi) + 0.25 + 5 / 6)
        assert (part["energy"], part["entropy"]) == pytest.approx((energy, entropy), abs=1e-9)
    assert len(parts) == 6


def test_parts_that_share_two_variables_split_by_their_joint(client, put, random, channel):
    """A prior that is a part of its own has no entropy, however its outputs vary together."""
    table = {"type": "potential", "over": ["a", "b"], "values": random.uniform(size=(3, 3))}
    wires = [{"name": name, **WIRE} for name in "ab"]
    pair = put({"variables": wires, "factors": [table], "outputs": ["a", "b"]})
    graph = client.create({"model": compose(pair, channel(random, 2, 1)[0])})
    graph.post("clamp", {"data": {"out0": 1}})
    assert graph.get("free-energy?by=part")["parts"][pair]["entropy"] == pytest.approx(0, abs=1e-9)


def test_a_repeat_of_arrays_equals_composing(client, put, random):
    mix = {"formula": "a * u + u[0] - u[2]", "with": {"a": {"each": random.normal(size=3)}}}
    part = put(
        {
            "variables": [*real("u", "v", count=3), *real("seen")],
            "factors": [
                {"type": "gaussian", "of": "v", "mean": mix, "cov": {"each": [1, 2, 3]}},
                {"type": "gaussian", "of": "seen", "given": ["v[1]", "u[-1]"], "cov": 1},
                {"type": "data", "of": "seen", "value": 0.7},
            ],
            "inputs": ["u"],
            "outputs": ["v"],
        }
    )
    prior = {"type": "prior", "of": "x", "mean": 1, "cov": 1}
    start = put({"variables": real("x", count=3), "factors": [prior], "outputs": ["x"]})
    answers = []
    for model in (compose(start, part, part, part), compose(start, {"repeat": part, "times": 3})):
        graph = client.create({"model": model})
        (output,) = graph.get()["outputs"]
        answer = graph.post("infer", {"beliefs": [output]})
        answers.append([answer["free_energy"], *answer["beliefs"][output]["mean"]])
    assert answers[0] == pytest.approx(answers[1])


def test_a_gaussian_kernel_is_marginalised(client, put, random):
    matrices = random.normal(size=(3, 2, 2))
    links = zip(("h", "y", "z"), "xhh", matrices, (1, 0.5, 0), strict=True)
    model = put(
        {
            "variables": real(*"xhyz", shape=[2]),
            "factors": [
                {"type": "gaussian", "of": of, "given": given, "A": a, "mean": 1, "cov": cov}
                for of, given, a, cov in links
            ],
            "inputs": ["x"],
            "outputs": ["y", "z"],
        }
    )
    pure = client.create({"model": {"marginalise": model}})
    assert pure.get()["latent"] == []
    request = {"data": {"x": [1, -2], "z": [0.5, 3]}, "beliefs": ["y"]}
    got, expected = pure.post("infer", request), client.graph(model).post("infer", request)
    assert got["free_energy"] == pytest.approx(expected["free_energy"])
    for moment in ("mean", "cov"):
        assert np.array(got["beliefs"]["y"][moment]) == pytest.approx(
            np.array(expected["beliefs"]["y"][moment]), abs=1e-8
        )


def test_supervised_learning_through_a_cup(client, put, random):
    x = random.normal(size=30)
    y = 1.5 * x + random.normal(size=30)
    line = {"type": "gaussian", "of": "y", "given": "x", "A": "w", "cov": 1}
    model = put(
        {
            "variables": [*real("x", "y", count=30), *real("w")],
            "factors": [line, {"type": "optimiser", "of": "w"}],
            "inputs": ["x"],
            "outputs": ["y"],
        }
    )
    wire = {"type": "real", "count": 30}
    graph = client.create({"model": compose({"cup": wire}, tensor({"identity": wire}, model))})
    summary = graph.get()
    assert summary["distribution"]
    graph.post("clamp", {"data": dict(zip(summary["outputs"], (x, y), strict=True))})
    assert graph.post("train", {})["parameters"]["w"] == pytest.approx(x @ y / (x @ x), rel=1e-5)


def test_a_bayesian_network_is_a_composite(client, put, shared):
    network = client.create((shared / "data/bn/alarm.bif").read_bytes(), query="format=bif")
    exported = network.get("export")
    declared = {variable["name"]: variable for variable in exported["variables"]}
    tables, placed, layers = list(exported["factors"]), [], []
    while tables:
        table = next(table for table in tables if set(table.get("given", [])) <= set(placed))
        tables.remove(table)
        parents, child = table.get("given", []), table["of"]
        node = put(
            {
                "variables": [declared[name] for name in [*parents, child]],
                "factors": [table],
                "inputs": parents,
                "outputs": [child],
            }
        )
        others = [name for name in placed if name not in parents]
        padding = [{"identity": declared[name]} for name in others]
        layer = tensor({"reveal": node, "variables": parents}, *padding)
        layers.append({"permute": layer, "inputs": [*placed], "outputs": [*placed, child]})
        placed.append(child)
    request = {"data": {"BP": "LOW", "HRBP": "HIGH", "SAO2": "LOW"}}
    got, expected = (
        client.create({"model": compose(*layers)}).post("infer", request),
        network.post("infer", request),
    )
    assert got["free_energy"] == pytest.approx(expected["free_energy"])
    for name, belief in expected["beliefs"].items():
        assert got["beliefs"][name]["probs"] == pytest.approx(belief["probs"])


def test_wiring_by_name_leaves_the_rest_open(client, put):
    sensor = {"variables": real("flow", "bias", "y"), "inputs": ["bias", "flow"], "outputs": ["y"]}
    summary = client.create({"model": compose(put(STEP), put(sensor), by="name")}).get()
    assert (summary["inputs"], summary["outputs"], summary["latent"]) == (
        ["before", "bias"],
        ["level", "y"],
        ["flow"],
    )


def test_an_output_feeds_every_later_input_of_its_name(client, put):
    readers = [{"variables": real("x", y), "inputs": ["x"], "outputs": [y]} for y in "ab"]
    summary = client.create({"model": compose(*map(put, [START, *readers]), by="name")}).get()
    assert (summary["inputs"], summary["outputs"], summary["latent"]) == ([], ["a", "b"], ["x"])


def test_refusals_name_their_cause(client, put):
    start, step = put(START), put(STEP)
    for model, code, pointer, words in [
        (
            compose(start, IDENTITY),
            "invalid",
            "/model/compose/1",
            ['"x" of', "real", '"wire" of', "3 states"],
        ),
        (compose(step, step), "invalid", "/model/compose/1", ["outputs", "number 2", "inputs"]),
        (tensor(start, "absent"), "not_found", "/model/tensor/1", ["absent"]),
        (tensor(step, step, share=["r"]), "invalid", "/model/share", ['"r"']),
        ({"repeat": step, "times": 10**12}, "too_expensive", "/model/times", ["would expand"]),
        ({"reveal": step, "variables": ["nope"]}, "invalid", "/model/variables", ["nope"]),
        ({"permute": step, "outputs": [0, 0]}, "invalid", "/model/outputs/1", ["wire"]),
        ({"cup": {"type": "discrete"}}, "invalid", "/model/cup/states", ["states"]),
        ({"glue": []}, "invalid", "/model", ["compose"]),
    ]:
        graph = client.graph("refused")
        problem = graph.request("PUT", "", {"model": model}).body
        assert (problem["code"], problem["pointer"]) == (code, pointer)
        assert all(word in problem["detail"] for word in words), problem["detail"]
        assert graph.request("GET").status == 404
