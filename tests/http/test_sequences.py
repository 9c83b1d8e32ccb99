"""Many sequences end to end, and counts that are tallied, against the textbook on each sequence."""

import numpy as np
import pytest
from scipy import stats

START = np.array([0.7, 0.3, 0.0])
MOVE = np.array([[0.6, 0.1, 0.3], [1e-9, 0.8, 0.2 - 1e-9], [0.25, 0.25, 0.5]])
RATES = np.array([0.5, 4.0, 11.0])
LENGTHS = {
    "unequal": [1, 1, 7, 119, 128, 1, 255, 2, 300, 1],  # some end where a block does
    "equal": [6] * 100,
    "few": [3, 4],
    "in segments": [1, 127, 1, 1, 254, 900, *range(1, 80), 384, 2],
}


def draw(lengths, gaps=0.0):
    rng = np.random.default_rng(len(lengths))
    counts = rng.poisson(rng.choice(RATES, sum(lengths))).astype(float)
    hidden = rng.random(len(counts)) < gaps
    hidden[np.cumsum(lengths) - 1] = False
    counts[hidden] = np.nan
    return np.split(counts, np.cumsum(lengths)[:-1])


def scores_of(counts):
    return np.nan_to_num(stats.poisson.pmf(counts[:, None], RATES), nan=1)


def textbook(sequences):
    """F, the posteriors, and the gradient of F."""
    energy, posteriors, firsts, pairs = 0, [], 0, 0
    for counts in sequences:
        scores = scores_of(counts)
        forward, backward = np.empty_like(scores), np.ones_like(scores)
        for t, score in enumerate(scores):
            joint = (forward[t - 1] @ MOVE if t else START) * score
            forward[t], energy = joint / joint.sum(), energy - np.log(joint.sum())
        for t in range(len(scores) - 1, 0, -1):
            pair = forward[t - 1, :, None] * MOVE * scores[t] * backward[t]
            pairs += pair / pair.sum()
            backward[t - 1] = MOVE @ (scores[t] * backward[t]) / pair.sum()
        posteriors.append(forward * backward / (forward * backward).sum(1, keepdims=True))
        firsts += posteriors[-1][0]
    posteriors, counts = np.concatenate(posteriors), np.concatenate(sequences)
    slopes = np.nansum(posteriors * (1 - counts[:, None] / RATES), 0)
    return energy, posteriors, {"start": firsts, "move": pairs, "rates": slopes}


def model(count, first="z[0]", after="z[1:]", before="z[:-1]", state="z"):
    held = {"start": ("simplex", START), "move": ("simplex", MOVE), "rates": ("positive", RATES)}
    rules = {"start": {"rule": "em"}, "move": {"rule": "em"}, "rates": {"rate": 1e-4}}
    rate = {"formula": "rates[s]", "with": {"s": state}}
    return {
        "variables": [
            {"name": "z", "type": "discrete", "states": 3, "count": count},
            {"name": "y", "type": "real", "count": count},
            *({"name": name, "type": kind, "shape": v.shape} for name, (kind, v) in held.items()),
        ],
        "factors": [
            {"type": "prior", "of": first, "probs": "start", "name": "opening"},
            {"type": "table", "of": after, "given": [before], "probs": "move", "name": "moving"},
            {"type": "poisson", "of": "y", "rate": rate},
            *(
                {"type": "optimiser", "of": name, "init": held[name][1], **rules[name]}
                for name in held
            ),
        ],
    }


def end_to_end(lengths):
    starts = np.cumsum([0, *lengths[:-1]])
    others = np.setdiff1d(np.arange(sum(lengths)), starts)
    listed = ({"var": "z", "index": steps.tolist()} for steps in (starts, others, others - 1))
    return model(sum(lengths), *listed)


def assert_is_one_step(learned, sums):
    for name in ("start", "move"):
        expected = sums[name] / sums[name].sum(-1, keepdims=True)
        np.testing.assert_allclose(learned[name], expected, rtol=1e-9, atol=1e-14)
    slopes = np.log(RATES / learned["rates"]) / (1e-4 * RATES)
    np.testing.assert_allclose(slopes, sums["rates"], rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("gaps", [0, 0.2])
@pytest.mark.parametrize("lengths", LENGTHS.values(), ids=LENGTHS)
def test_listed_starts_make_one_chain(client, lengths, gaps):
    sequences = draw(lengths, gaps)
    energy, posteriors, sums = textbook(sequences)
    graph = client.create(end_to_end(lengths))
    graph.post("clamp", {"data": {"y": np.concatenate(sequences)}})
    answer = graph.post("infer", {"beliefs": ["z"]}, binary=True)
    assert answer["report"]["method"] == "forward_backward"
    assert answer["free_energy"] == pytest.approx(energy, rel=1e-12)
    alone = graph.post("infer", {"beliefs": []})["free_energy"]
    assert alone == pytest.approx(energy, rel=1e-12)
    np.testing.assert_allclose(answer["beliefs"]["z"]["probs"], posteriors, atol=1e-12)
    assert_is_one_step(graph.post("optimise", {})["parameters"], sums)


@pytest.mark.parametrize("lengths", [*LENGTHS.values(), [1, 1], [9000, 5]], ids=len)
def test_cases_take_the_textbook_step_however_long_the_arrays(client, lengths):
    sequences = draw(lengths, 0.1)
    cases = [{f"y[:{len(counts)}]": counts} for counts in sequences]
    graph = client.create(model(max(lengths) + 3))
    learned = graph.post("optimise", {"cases": [*cases, {}]})["parameters"]
    if max(lengths) > 1:
        assert_is_one_step(learned, textbook(sequences)[2])
    else:
        np.testing.assert_allclose(learned["move"], MOVE, rtol=1e-14)


def test_narrow_vectors_restart_too(start_server):
    client = start_server("--isa", "portable").client()
    test_listed_starts_make_one_chain(client, LENGTHS["in segments"], 0.2)


def test_paths_start_afresh_in_each_sequence(client):
    lengths = LENGTHS["unequal"]
    sequences = draw(lengths)
    graph = client.create({**end_to_end(lengths), "data": {"y": np.concatenate(sequences)}})
    best = []
    for counts in sequences:
        weights, paths = START, [[]] * 3
        for score in scores_of(counts):
            joint = (weights * score / (weights * score).max())[:, None] * MOVE
            last = [*paths[(weights * score).argmax()], (weights * score).argmax()]
            weights, paths = joint.max(0), [[*paths[i], i] for i in joint.argmax(0)]
        best += last
    assert graph.post("map", {})["assignment"]["z"] == best
    draws = graph.post("sample", {"count": 400}, binary=True)["samples"]["z"]
    shares = (draws[..., None] == np.arange(3)).mean(0)
    np.testing.assert_allclose(shares, textbook(sequences)[1], atol=0.11)


@pytest.mark.parametrize(
    ("data", "culprit"),
    [({"z[9]": 2}, '"opening" (row 3)'), ({"z[20]": 1, "z[21]": 0}, '"moving" (row 17)')],
)
def test_an_impossible_step_names_its_row(client, data, culprit):
    document = end_to_end(LENGTHS["unequal"])
    del document["factors"][2]
    document["factors"][1]["probs"] = MOVE.round(3)
    problem = client.create(document).post("infer", {"data": data, "beliefs": ["z"]}, status=422)
    assert problem["code"] == "impossible_data"
    assert culprit in problem["detail"]


def test_starts_that_leave_a_step_out_are_no_chain(client):
    document = end_to_end([3, 4, 2])
    document["factors"][0]["of"]["index"] = [0, 3, 8]
    answer = client.create(document).post("infer", {"data": {"y": np.ones(9)}, "beliefs": ["z"]})
    assert answer["report"]["method"] == "junction_tree"


@pytest.mark.parametrize("order", [1, -1], ids=["a chain", "no chain"])
@pytest.mark.parametrize("outlier", [0, 160, 5000])
def test_tallied_counts_with_gaps(client, order, outlier):
    (counts,) = draw([4200], 0.1)
    counts[77] = min(outlier, 160)
    energy, _, sums = textbook([counts])
    if outlier > 160:  # only the last state can give either, so the posteriors are the same
        energy -= np.diff(stats.poisson.logpmf([160, outlier], RATES[-1]))[0]
        sums["rates"][-1] -= (outlier - 160) / RATES[-1]
        counts[77] = outlier
    graph = client.create(model(4200, state=f"z[::{order}]"))
    graph.post("clamp", {"data": {"y": counts[::order].copy()}})
    assert graph.get("free-energy")["free_energy"] == pytest.approx(energy, rel=1e-12)
    assert_is_one_step(graph.post("optimise", {})["parameters"], sums)


def test_a_long_plate_refuses_what_is_no_count(client):
    counts = np.ones(600)
    counts[500] = 1.5
    problem = client.create(model(600)).post("infer", {"data": {"y": counts}}, status=422)
    assert "1.5 in row 500" in problem["detail"]
