"""Open models: the laws of composition on random parts, against matrix algebra."""

import numpy as np
import pytest
from composing import START, STEP, compose, put, real, tensor

WIRE = {"type": "discrete", "states": 3}
IDENTITY, COPY, CUP, CAP = ({name: WIRE} for name in ("identity", "copy", "cup", "cap"))


@pytest.fixture
def channel(client):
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
        name = put(
            client, {"variables": variables, "factors": factors, "inputs": ins, "outputs": outs}
        )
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


def test_parts_that_share_two_variables_split_by_their_joint(client, random, channel):
    """A prior that is a part of its own has no entropy, however its outputs vary together."""
    table = {"type": "potential", "over": ["a", "b"], "values": random.uniform(size=(3, 3))}
    wires = [{"name": name, **WIRE} for name in "ab"]
    pair = put(client, {"variables": wires, "factors": [table], "outputs": ["a", "b"]})
    graph = client.create({"model": compose(pair, channel(random, 2, 1)[0])})
    graph.post("clamp", {"data": {"out0": 1}})
    assert graph.get("free-energy?by=part")["parts"][pair]["entropy"] == pytest.approx(0, abs=1e-9)


def test_wires_whose_names_would_clash_stay_apart_in_a_kernel(client):
    links = [("x[0]", "x_0", 2), ("x[1]", "x[0]", 3)]
    document = {
        "variables": [*real("x_0"), *real("x", count=3)],
        "factors": [
            {"type": "prior", "of": "x[2]", "cov": 1},
            *({"type": "gaussian", "of": of, "given": x, "A": a, "cov": 1} for of, x, a in links),
        ],
        "inputs": ["x_0"],
        "outputs": ["x[0:2]"],
    }
    pure = client.create({"model": {"marginalise": put(client, document)}})
    (output,) = pure.get()["outputs"]
    belief = pure.post("infer", {"data": {"x_0": 1}})["beliefs"][output]
    assert [*belief["mean"], *belief["cov"]] == pytest.approx([2, 6, 1, 10])


def test_a_gaussian_kernel_is_marginalised(client, random):
    matrices = random.normal(size=(3, 2, 2))
    links = zip(("h", "y", "z"), "xhh", matrices, (1, 0.5, 0), strict=True)
    model = put(
        client,
        {
            "variables": real(*"xhyz", shape=[2]),
            "factors": [
                {"type": "gaussian", "of": of, "given": given, "A": a, "mean": 1, "cov": cov}
                for of, given, a, cov in links
            ],
            "inputs": ["x"],
            "outputs": ["y", "z"],
        },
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


def test_a_mixture_is_not_marginalised_to_its_moments(client):
    noise = {"switch": "s", "cov": {"by_state": [1, 9]}}
    sensor = {
        "variables": [*real("u", "v"), {"name": "s", "type": "discrete", "states": 2}],
        "factors": [
            {"type": "prior", "of": "s", "probs": [0.9, 0.1]},
            {"type": "gaussian", "of": "v", "given": "u", **noise},
        ],
        "inputs": ["u"],
        "outputs": ["v"],
    }
    model = {"model": {"marginalise": put(client, sensor)}}
    assert "not Gaussian" in client.graph("mixture").put("", model, status=422)["detail"]


def test_supervised_learning_through_a_cup(client, random):
    x = random.normal(size=30)
    y = 1.5 * x + random.normal(size=30)
    line = {"type": "gaussian", "of": "y", "given": "x", "A": "w", "cov": 1}
    model = put(
        client,
        {
            "variables": [*real("x", "y", count=30), *real("w")],
            "factors": [line, {"type": "optimiser", "of": "w"}],
            "inputs": ["x"],
            "outputs": ["y"],
        },
    )
    wire = {"type": "real", "count": 30}
    graph = client.create({"model": compose({"cup": wire}, tensor({"identity": wire}, model))})
    summary = graph.get()
    assert summary["distribution"]
    graph.post("clamp", {"data": dict(zip(summary["outputs"], (x, y), strict=True))})
    assert graph.post("train", {})["parameters"]["w"] == pytest.approx(x @ y / (x @ x), rel=1e-5)


def test_a_bayesian_network_is_a_composite(client, shared):
    network = client.create((shared / "data/bn/alarm.bif").read_bytes(), query="format=bif")
    exported = network.get("export")
    declared = {variable["name"]: variable for variable in exported["variables"]}
    tables, placed, layers = list(exported["factors"]), [], []
    while tables:
        table = next(table for table in tables if set(table.get("given", [])) <= set(placed))
        tables.remove(table)
        parents, child = table.get("given", []), table["of"]
        node = put(
            client,
            {
                "variables": [declared[name] for name in [*parents, child]],
                "factors": [table],
                "inputs": parents,
                "outputs": [child],
            },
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


def test_wiring_by_name_leaves_the_rest_open(client):
    sensor = {"variables": real("flow", "bias", "y"), "inputs": ["bias", "flow"], "outputs": ["y"]}
    summary = client.create(
        {"model": compose(put(client, STEP), put(client, sensor), by="name")}
    ).get()
    assert (summary["inputs"], summary["outputs"], summary["latent"]) == (
        ["before", "bias"],
        ["level", "y"],
        ["flow"],
    )


def test_an_output_feeds_every_later_input_of_its_name(client):
    readers = [{"variables": real("x", y), "inputs": ["x"], "outputs": [y]} for y in "ab"]
    names = [put(client, model) for model in (START, *readers)]
    summary = client.create({"model": compose(*names, by="name")}).get()
    assert (summary["inputs"], summary["outputs"], summary["latent"]) == ([], ["a", "b"], ["x"])


def test_refusals_name_their_cause(client):
    start, step = put(client, START), put(client, STEP)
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
