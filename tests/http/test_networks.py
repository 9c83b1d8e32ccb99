"""Perceptrons: `network`, `inverse` and `ratio`."""

import numpy as np
import pytest
from documents import Model, perceptron, plain
from scipy import special, stats

ACTIVATIONS = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "logistic": special.expit,
    "softplus": lambda x: np.logaddexp(0, x),
    "identity": lambda x: x,
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_network_computes_its_layers(client, activation):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(300, 2)), rng.normal(size=300)
    weights, biases = rng.normal(size=(2, 3, 3)), rng.normal(size=(2, 3))
    model = Model()
    model.add(
        "network",
        of=model.variable("y", count=300, shape=[3]),
        given=[model.observed("left", left), model.observed("right", right)],
        weights=weights,
        biases=biases,
        activation=activation,
    )
    hidden = ACTIVATIONS[activation](np.c_[left, right] @ weights[0].T + biases[0])
    answer = client.create(model.document()).get("beliefs?variables=y")
    np.testing.assert_allclose(
        answer["beliefs"]["y"]["mean"], hidden @ weights[1].T + biases[1], atol=1e-13
    )
    assert (answer["free_energy"], np.any(answer["beliefs"]["y"]["cov"])) == (0, False)


@pytest.mark.parametrize(
    ("channels", "culprit", "words"),
    [
        ({"weights": [np.ones((4, 3)), np.ones((1, 4))]}, "weights", "2 columns"),
        ({"weights": [np.ones((4, 2)), np.ones((2, 4))]}, "weights", "ends in 2 outputs"),
        (
            {"weights": [np.ones((4, 2)), np.ones((1, 4))], "biases": [[0, 0], [0]]},
            "biases",
            "4 outputs",
        ),
        ({"weights": []}, "weights", "empty"),
    ],
)
def test_layers_that_do_not_fit_are_refused(client, channels, culprit, words):
    model = Model()
    model.add("network", of=model.variable("y"), given=model.variable("x", shape=[2]), **channels)
    problem = client.graph("refused").put("", model.document(), status=422)
    assert problem["pointer"] == f"/factors/0/{culprit}"
    assert words in problem["detail"]


@pytest.mark.parametrize("isa", ["portable", None])
def test_tanh_is_right_to_rounding_at_every_size(client, start_server, isa):
    sizes = np.r_[0, np.geomspace(1e-300, 1e300, 200), np.linspace(0, 25, 2000)]
    inputs = np.r_[sizes, -sizes]
    model = Model()
    model.variable("y", count=len(inputs))
    model.add("network", of="y", given=model.observed("x", inputs), weights=np.ones((2, 1, 1)))
    graph = (start_server("--isa", isa).client() if isa else client).create(model.document())
    found = graph.get("beliefs?variables=y")["beliefs"]["y"]["mean"]
    np.testing.assert_allclose(np.ravel(found), np.tanh(inputs), rtol=2e-15)


@pytest.mark.parametrize("widths", [[190, 181, 183, 5], [1, 31, 1, 37, 5]])
def test_wide_layers_and_many_rows_back_propagate(client, widths):
    rng = np.random.default_rng(0)
    inputs, classes = rng.normal(size=(300, widths[0])), rng.integers(0, 5, 300)
    model = Model()
    layers = perceptron(model, rng, "net", widths)
    model.variable("logits", count=300, shape=[5])
    model.add("network", of="logits", given=model.observed("x", inputs), **layers)
    model.add("loss", of="logits", target={"each": classes}, function="cross_entropy", weight=2)
    answer = client.create(model.document()).get("gradient", binary=True)

    values = [inputs]
    for k in range(len(widths) - 1):
        outputs = values[k] @ model.values[f"net_w{k}"].T + model.values[f"net_b{k}"]
        values.append(np.tanh(outputs))
    chosen = np.eye(5)[classes]
    assert answer["free_energy"] == pytest.approx(
        -2 * np.sum(chosen * special.log_softmax(outputs, 1))
    )
    deltas = 2 * (special.softmax(outputs, 1) - chosen)
    for k in reversed(range(len(widths) - 1)):
        np.testing.assert_allclose(
            answer["gradient"][f"net_w{k}"], deltas.T @ values[k], atol=1e-11
        )
        np.testing.assert_allclose(answer["gradient"][f"net_b{k}"], deltas.sum(0), atol=1e-11)
        deltas = deltas @ model.values[f"net_w{k}"] * (1 - values[k] ** 2)


def test_a_network_classifies_held_out_irises(client, shared):
    rows = np.loadtxt(shared / "data/series/iris.csv", str, delimiter=",", skiprows=1)
    features, species = rows[:, :4].astype(float), np.unique(rows[:, 4], return_inverse=True)[1]
    right = 0
    for fold in range(3):
        held = np.arange(150) % 3 == fold
        model = Model()
        layers = perceptron(model, None, "net", [4, 8, 3])
        model.variable("logits", count=100, shape=[3])
        model.add("network", of="logits", given=model.observed("x", features[~held]), **layers)
        model.add("loss", of="logits", target={"each": species[~held]}, function="cross_entropy")
        for name in layers["weights"]:
            model.add("prior", of=name, cov=4)
        graph = client.create(model.document(init=False))
        graph.post("train", {"steps": 300})
        body = {"data": {"x[:50]": features[held]}, "beliefs": ["logits[:50]"]}
        logits = graph.post("infer", body)["beliefs"]["logits[:50]"]["mean"]
        right += np.sum(np.argmax(logits, 1) == species[held])
    assert right >= 0.93 * 150


def test_a_noisy_network_fits_a_curve_in_the_datas_own_units(client):
    rng = np.random.default_rng(0)
    x = np.linspace(-300, 300, 200)
    model = Model()
    model.observed("y", 5e4 + 1e3 * np.sin(x / 100) + 50 * rng.normal(size=200))
    layers = perceptron(model, None, "net", [1, 5, 1])
    noise = model.parameter("noise", 1, "positive")
    model.add("network", of="y", given=model.observed("x", x), cov=noise, **layers)
    answer = client.create(model.document(init=False)).post("train", {"steps": 300})
    assert answer["parameters"]["noise"] ** 0.5 == pytest.approx(50, 0.15)


@pytest.mark.parametrize("settings", [{}, {"rule": "adam", "rate": 0.02}])
def test_a_linear_autoencoder_reaches_probabilistic_pca(client, settings):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 5)) + 0.5 * rng.normal(size=(200, 5)) + 1
    model = Model()
    model.add("prior", of=model.variable("z", count=200, shape=[2]), cov=1)
    decoder, encoder = (
        perceptron(model, None, "to", [2, 5]),
        perceptron(model, None, "from", [5, 4]),
    )
    noise = model.parameter("noise", 1, "positive")
    model.add("network", of=model.observed("y", data), given="z", cov=noise, **decoder)
    model.add("inverse", of="z", given="y", samples=4, **encoder)
    graph = client.create(model.document(init=False, **settings))
    answer = graph.post("train", {"steps": 700})

    spectrum = np.linalg.eigvalsh(np.cov(data.T, ddof=0))
    exact = 100 * (
        5 * np.log(2 * np.pi * np.e) + np.log(spectrum[3:]).sum() + 3 * np.log(spectrum[:3].mean())
    )
    assert answer["free_energy"] == pytest.approx(exact, 0.01)
    assert answer["report"]["free_energy"] == "monte_carlo"
    outputs = data @ np.transpose(answer["parameters"]["from_w0"]) + answer["parameters"]["from_b0"]
    belief = graph.get("beliefs?variables=z")["beliefs"]["z"]
    np.testing.assert_allclose(belief["mean"], outputs[:, :2], atol=1e-12)
    np.testing.assert_allclose(np.einsum("rii->ri", belief["cov"]), np.exp(outputs[:, 2:]))


def test_an_inverse_bounds_the_free_energy_by_its_divergence(client):
    model = Model()
    model.add("prior", of=model.variable("z"), cov=1)
    model.add("gaussian", of=model.variable("y"), given="z", cov=1).add("data", of="y", value=2)
    model.add("gaussian", of=model.variable("later"), given="z", A=2, cov=1)
    model.add("inverse", of="z", given="y", weights=[[[0.25], [0]]], samples=4000)
    graph = client.create(model.document())
    exact = graph.post("infer", {"method": "exact"})["free_energy"]
    answer = graph.post("infer", {"beliefs": ["later"]})
    divergence = (1 / 0.5 + (0.5 - 1) ** 2 / 0.5 - 1 - np.log(1 / 0.5)) / 2
    assert exact == pytest.approx(-stats.norm.logpdf(2, 0, 2**0.5))
    assert answer["free_energy"] == pytest.approx(exact + divergence, abs=0.1)
    assert answer["beliefs"]["later"] == {"mean": pytest.approx(1), "cov": pytest.approx(5, 0.1)}


def two_sites(model):
    layers = perceptron(model, None, "net", [1, 4, 1])
    for site in ("a", "b"):
        model.add("prior", of=model.variable(site), cov=4).add("ratio", over=site, **layers)
    return layers


def test_a_ratio_that_is_trained_as_a_classifier_reweights_draws(client):
    quantiles = stats.norm.ppf((np.arange(500) + 0.5) / 500)
    model = Model()
    layers = two_sites(model)
    model.observed("draws", np.r_[2 * quantiles, 0.5 + quantiles])
    model.add("network", of=model.variable("logit", count=1000), given="draws", **layers)
    model.add("loss", of="logit", target={"each": np.repeat([0, 1], 500)}, function="cross_entropy")
    graph = client.create(model.document(init=False))
    graph.post("train", {"steps": 150})
    answer = graph.get("beliefs?variables=a,b")
    assert (answer["report"]["method"], answer["report"]["converged"]) == ("reweighting", True)
    for belief in answer["beliefs"].values():
        assert belief == {"mean": pytest.approx(0.5, abs=0.04), "cov": pytest.approx(1, abs=0.06)}


def test_a_linear_ratio_tilts_a_gaussian_and_what_follows_from_it(client):
    model = Model()
    model.add("prior", of=model.variable("x", count=2), cov=1)
    model.add("ratio", over=["x", {"each": [1, 2]}], weights=[[[0.5, 1]]])
    model.add("gaussian", of=model.variable("y"), given="x[1]", A=2, cov=0.1)
    answer = client.create(model.document()).get("beliefs?variables=x,y")
    np.testing.assert_allclose(answer["beliefs"]["x"]["mean"], 0.5, atol=0.03)
    assert answer["beliefs"]["y"]["mean"] == pytest.approx(1, abs=0.06)
    assert answer["free_energy"] == pytest.approx(-3 - 2 * 0.5**2 / 2, abs=0.02)


def test_a_ratio_with_no_classifier_is_refused_as_collapse(client):
    model = Model()
    two_sites(model)
    graph = client.create(plain(model.document(init=False)))
    assert graph.post("train", {}, status=422)["code"] == "collapse"


@pytest.mark.parametrize("body", [{"steps": 60}, {"steps": 60, "batch": 20}])
def test_training_does_not_depend_on_the_inputs_origin_or_units(client, body):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(100, 2))
    energies = []
    for offset, unit in (0, 1), (2000, 0.1):
        model = Model()
        model.add(
            "network",
            of=model.observed("y", np.sin(2 * inputs[:, 0]) + inputs[:, 1]),
            given=[model.observed(f"x{i}", offset + unit * inputs[:, i]) for i in range(2)],
            weights=[model.parameter("W", np.ones((5, 2))), model.parameter("V", np.ones((1, 5)))],
            biases=[model.parameter("b", np.ones(5)), model.parameter("c", [1])],
            cov=0.01,
        )
        energies.append(client.create(model.document(init=False)).post("train", body)["trace"])
    assert energies[0][-1] < energies[0][0] / 3
    np.testing.assert_allclose(energies[1][:15], energies[0][:15], rtol=1e-4)


def test_a_large_plate_is_back_propagated_in_parts(client):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(10001, 30)), rng.normal(size=(10001, 2))
    first, second, bias = (
        rng.normal(size=(70, 30)) / 5,
        rng.normal(size=(2, 70)),
        rng.normal(size=70),
    )
    model = Model()
    model.add(
        "network",
        of=model.variable("y", count=10001, shape=[2]),
        given=model.variable("x", count=10001, shape=[30]),
        weights=[model.parameter("W", first), model.parameter("V", second)],
        biases=[model.parameter("b", bias), [0, 0]],
        cov=1,
    )
    gradient = client.create({**model.document(), "data": {"x": x, "y": y}}).get("gradient")
    hidden = np.tanh(x @ first.T + bias)
    errors = hidden @ second.T - y
    deltas = errors @ second * (1 - hidden**2)
    for name, expected in {"V": errors.T @ hidden, "W": deltas.T @ x, "b": deltas.sum(0)}.items():
        np.testing.assert_allclose(gradient["gradient"][name], expected, rtol=1e-9, atol=1e-8)
