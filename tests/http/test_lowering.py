"""Random graphs of arrays, slices, relays and gaps, against enumeration and dense algebra."""

import itertools

import numpy as np
import pytest
from scipy import stats

COUNTS = {"a": 3, "b": 3, "c": None, "d": 2}
ELEMENTS = [(name, i) for name, count in COUNTS.items() for i in range(count or 1)]


def declare(**kind):
    return [{"name": name, **kind, **({"count": n} if n else {})} for name, n in COUNTS.items()]


def element_text(name, i):
    return f"{name}[{i}]" if COUNTS[name] else name


def random_reference(random, rows):
    """Text for a plate of this many rows, and the place in ELEMENTS that each row gets."""
    name = str(random.choice(list(COUNTS)))
    count = COUNTS[name] or 1
    style = random.integers(4) if count >= rows and COUNTS[name] else 0
    start = int(random.integers(count - rows + 1 if style else count))
    if style == 0:
        text, picked = element_text(name, start), [start] * rows
    elif style == 1:
        text, picked = f"{name}[{start}:{start + rows}]", list(range(start, start + rows))
    elif style == 2 and rows == count:
        text, picked = f"{name}[::-1]", list(range(count))[::-1]
    else:
        picked = random.integers(count, size=rows).tolist()
        text = {"var": name, "index": picked}
    return text, [ELEMENTS.index((name, i)) for i in picked]


def random_plate(random):
    rows = int(random.integers(1, 4))
    texts, places = zip(
        *(random_reference(random, rows) for _ in range(random.integers(1, 4))), strict=True
    )
    return rows, list(texts), list(zip(*places, strict=True))


def some(random, chance):
    return [i for i in range(len(ELEMENTS)) if random.random() < chance]


def random_discrete(random):
    """A model, and the weight of each joint state of its elements."""
    states = np.array(list(itertools.product(range(2), repeat=len(ELEMENTS))))
    weights, factors, data = np.ones(len(states)), [], {}
    for _ in range(random.integers(1, 6)):
        rows, texts, places = random_plate(random)
        tables = random.uniform(0.1, 1, (rows, *[2] * len(texts)))
        if random.random() < 0.6:
            tables /= tables.sum(-1, keepdims=True)
            factors.append(
                {"type": "table", "of": texts[-1], "given": texts[:-1], "probs": {"each": tables}}
            )
        else:
            factors.append({"type": "potential", "over": texts, "values": {"each": tables}})
        for table, row in zip(tables, places, strict=True):
            weights *= table[tuple(states[:, row].T)]
    for _ in range(random.integers(3)):
        i, j = random.choice(len(ELEMENTS), 2, replace=False)
        factors.append({"type": "relay", "over": [element_text(*ELEMENTS[k]) for k in (i, j)]})
        weights *= states[:, i] == states[:, j]
    for i in some(random, 0.3):
        likelihood = (
            np.eye(2)[random.integers(2)] if random.random() < 0.6 else random.uniform(0.1, 1, 2)
        )
        hard = likelihood.max() == 1
        data[element_text(*ELEMENTS[i])] = (
            int(likelihood.argmax()) if hard else {"likelihood": likelihood}
        )
        weights *= likelihood[states[:, i]]
    return (
        {"variables": declare(type="discrete", states=2), "factors": factors},
        data,
        states,
        weights,
    )


@pytest.mark.parametrize("seed", range(150))
def test_discrete_graphs_equal_enumeration(client, seed):
    random = np.random.default_rng(seed)
    model, data, states, weights = random_discrete(random)
    graph = client.create(model)
    asked = some(random, 0.3)
    request = {"data": data, "beliefs": [element_text(*ELEMENTS[i]) for i in asked]}
    if weights.sum() == 0:
        assert graph.post("infer", request, status=422)["code"] == "impossible_data"
        return
    answer = graph.post("infer", request)
    assert answer["free_energy"] == pytest.approx(-np.log(weights.sum()), abs=1e-11)
    for i, text in zip(asked, request["beliefs"], strict=True):
        assert answer["beliefs"][text]["probs"][1] == pytest.approx(
            weights @ states[:, i] / weights.sum()
        )

    prior = graph.get("free-energy")["free_energy"]
    assert answer["log_evidence"] == pytest.approx(prior - answer["free_energy"], abs=1e-11)
    graph.post("clamp", {"data": data})
    copy = client.create(graph.get("export"))
    assert copy.get("free-energy")["entropy"] == pytest.approx(stats.entropy(weights), abs=1e-10)


def random_gaussian(random):
    """A model of 2-vectors, and the whitened rows whose squared residual is twice its energy."""
    size = 2 * len(ELEMENTS)
    factors = [{"type": "prior", "of": name, "mean": 0, "cov": 1} for name in ("a", "c")]
    rooted = [2 * i + k for i, (name, _) in enumerate(ELEMENTS) if name in "ac" for k in (0, 1)]
    rows, targets, log_scale = [np.eye(size)[rooted]], [np.zeros(len(rooted))], 0.0
    plates = [(3, ["a", "b"], [(i, 3 + i) for i in range(3)]), (2, ["c", "d"], [(6, 7), (6, 8)])]
    for count, texts, places in plates + [random_plate(random) for _ in range(random.integers(3))]:
        matrices = random.normal(size=(len(texts) - 1, 2, 2))
        means, deviation = random.normal(size=(count, 2)), random.uniform(0.5, 2)
        factor = {"type": "gaussian", "of": texts[-1], "mean": {"each": means}, "cov": deviation**2}
        factors.append(factor | ({"given": texts[:-1], "A": list(matrices)} if texts[:-1] else {}))
        for mean, row in zip(means, places, strict=True):
            block = np.zeros((2, size))
            for place, matrix in zip(row, [*-matrices, np.eye(2)], strict=True):
                block[:, 2 * place : 2 * place + 2] += matrix
            rows.append(block / deviation)
            targets.append(mean / deviation)
            log_scale -= 2 * np.log(deviation)
    model = {"variables": declare(type="real", shape=[2]), "factors": factors}
    return model, np.vstack(rows), np.concatenate(targets), log_scale


@pytest.mark.parametrize("seed", range(100))
def test_gaussian_graphs_equal_dense_algebra(client, seed):
    random = np.random.default_rng(seed)
    model, rows, targets, log_scale = random_gaussian(random)
    values = np.where(random.random(rows.shape[1]) < 0.3, random.normal(size=rows.shape[1]), np.nan)
    free = np.isnan(values)
    data = {element_text(*element): values[2 * i : 2 * i + 2] for i, element in enumerate(ELEMENTS)}
    asked = some(random, 0.4)
    request = {"data": data, "beliefs": [element_text(*ELEMENTS[i]) for i in asked]}
    answer = client.create(model).post("infer", request)

    mean, cov = values.copy(), np.zeros((len(free), len(free)))
    cov[np.ix_(free, free)] = np.linalg.inv(rows[:, free].T @ rows[:, free])
    mean[free] = np.linalg.lstsq(
        rows[:, free], targets - rows[:, ~free] @ values[~free], rcond=None
    )[0]
    log_z = log_scale - 0.5 * np.sum((rows @ mean - targets) ** 2)
    log_z += 0.5 * (
        np.linalg.slogdet(cov[np.ix_(free, free)])[1] + (free.sum() - len(rows)) * np.log(2 * np.pi)
    )
    assert answer["free_energy"] == pytest.approx(-log_z, abs=1e-9)
    for i, text in zip(asked, request["beliefs"], strict=True):
        block = slice(2 * i, 2 * i + 2)
        assert answer["beliefs"][text]["mean"] == pytest.approx(mean[block], abs=1e-9)
        assert np.array(answer["beliefs"][text]["cov"]) == pytest.approx(
            cov[block, block], abs=1e-9
        )


def test_a_wide_part_leaves_the_others_exact(client):
    size = 48
    pairs = np.array(list(itertools.combinations(range(size), 2)))
    frustrated = np.random.default_rng(0).uniform(0.2, 3, (3, 2, 2))
    graph = client.create(
        {
            "variables": [
                {"name": "wide", "type": "discrete", "states": 2, "count": size},
                {"name": "loop", "type": "discrete", "states": 2, "count": 3},
            ],
            "factors": [
                {
                    "type": "potential",
                    "over": [{"var": "wide", "index": ends} for ends in pairs.T],
                    "values": [[1.01, 1], [1, 1.01]],
                },
                {
                    "type": "potential",
                    "over": ["loop", "loop[1,2,0]"],
                    "values": {"each": frustrated},
                },
            ],
        }
    )
    answer = graph.post("infer", {"beliefs": ["loop[0]"]})
    assert not answer["report"]["exact"]
    assert "out of reach" in answer["report"]["reason"]
    marginal = np.einsum("ij,jk,ki->i", *frustrated)
    assert answer["beliefs"]["loop[0]"]["probs"] == pytest.approx(marginal / marginal.sum())
    assert graph.post("infer", {"method": "exact"}, status=422)["code"] == "too_expensive"


def test_evidence_is_given_the_shared_data_that_stands(client):
    graph = client.create(
        {
            "variables": [{"name": "x", "type": "real"}, {"name": "y", "type": "real", "count": 3}],
            "factors": [
                {"type": "prior", "of": "x", "mean": 0, "cov": 1},
                {"type": "gaussian", "of": "y", "given": "x", "cov": 1},
            ],
            "data": {"y": [2, 5, None]},
        }
    )
    after_first = stats.norm(1, np.sqrt(1.5)).logpdf(3)
    for data in ({"y[1]": 3}, {"y": [2, None, 3]}):
        assert graph.post("infer", {"data": data})["log_evidence"] == pytest.approx(after_first)
    assert graph.post("infer", {"data": {"y[0]": 2}})["log_evidence"] == 0


def walk(names, spelt):
    """A random walk read with uneven noise, as plates or with each factor spelt out."""
    noise = np.linspace(0.5, 2, 150)
    factors = [
        {"type": "optimiser", "of": "q", "init": 0.4},
        {"type": "prior", "of": names("x", 0), "mean": 0, "cov": 3},
    ]
    if not spelt:
        return [
            *factors,
            {"type": "gaussian", "of": "x[1:]", "given": "x[:-1]", "cov": "q"},
            {"type": "gaussian", "of": "y", "given": "x", "cov": {"each": noise}},
        ]
    for i in np.random.default_rng(0).permutation(150):
        factors.append(
            {"type": "gaussian", "of": names("y", i), "given": names("x", i), "cov": noise[i]}
        )
        if i > 0:
            factors.append(
                {"type": "gaussian", "of": names("x", i), "given": names("x", i - 1), "cov": "q"}
            )
    return factors


@pytest.mark.parametrize("style", ["{}[{}]", "{}{}"])
def test_factors_added_one_by_one_run_as_plates(client, style):
    readings = np.random.default_rng(1).normal(size=150)
    q = {"name": "q", "type": "positive"}
    arrays = [{"name": name, "type": "real", "count": 150} for name in "xy"]
    scalars = [{"name": style.format(name, i), "type": "real"} for i in range(150) for name in "xy"]
    plates = client.create(
        {
            "variables": [q, *arrays],
            "factors": walk("{}[{}]".format, False),
            "data": {"y": readings},
        }
    )
    graph = client.create(
        {
            "variables": [*(arrays if "[" in style else scalars), q],
            "factors": walk(style.format, True),
        }
    )
    graph.post("clamp", {"data": {style.format("y", i): y for i, y in enumerate(readings)}})

    name = style.format("x", 77)
    got = graph.post("infer", {"data": {style.format("y", 77): None}, "beliefs": [name]})
    expected = plates.post("infer", {"data": {"y[77]": None}, "beliefs": ["x[77]"]})
    assert got["report"]["method"] == expected["report"]["method"] == "kalman"
    assert got["free_energy"] == pytest.approx(expected["free_energy"])
    assert got["beliefs"][name] == pytest.approx(expected["beliefs"]["x[77]"])
    assert graph.get("gradient")["gradient"] == pytest.approx(plates.get("gradient")["gradient"])

    graph.post(
        "factors", {"factors": [{"type": "prior", "name": "pin", "of": name, "mean": 0, "cov": 0}]}
    )
    problem = graph.post("infer", {"data": {name: 1}}, status=422)
    assert '"pin"' in problem["detail"]
    assert name in problem["detail"]


def test_soft_evidence_on_a_relayed_array_leaves_the_gradient_alone(client):
    variables = [
        {"name": "z", "type": "discrete", "states": 2, "count": 3},
        {"name": "m", "type": "real"},
    ]
    factors = [
        {"type": "relay", "over": ["z[0]", "z[1]"]},
        {"type": "prior", "of": "m", "cov": 2},
        {"type": "optimiser", "of": "m", "init": 3},
    ]
    data = {"z": [0, None, {"likelihood": [0.3, 0.6]}]}
    graph = client.create({"variables": variables, "factors": factors, "data": data})
    assert graph.get("gradient")["gradient"] == {"m": pytest.approx(3 / 2)}
