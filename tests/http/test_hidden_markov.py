"""Long chains with Gaussian readings, whose table of scores is streamed, against the textbook."""

import sys
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
from harness import ROOT
from scipy import stats

sys.path.insert(0, str(ROOT / "api/python"))
import factord


@dataclass
class Chain:
    states: int
    steps: int
    size: int = 1  # of a reading
    leave: float = 0.5  # the chance that the next state is drawn afresh
    apart: float = 2  # the spread of the means
    unread: int = 0  # steps at the start that have no reading
    gaps: int = 0  # readings that are missing
    labels: int = 0  # steps whose state is known
    linked: bool = True  # otherwise it is a plain mixture
    diagonal: bool = False  # the covariances are, and are given as vectors
    scattered: bool = False  # the readings name their states by index, so it is no chain

    def __post_init__(self):
        rng = np.random.default_rng(self.steps)
        fresh = rng.dirichlet(np.ones(self.states), self.states)
        self.move = self.leave * fresh + (1 - self.leave) * np.eye(self.states)
        self.start = rng.dirichlet(np.ones(self.states))
        self.means = rng.normal(0, self.apart, (self.states, self.size))
        roots = rng.normal(0, 0.1 * min(self.apart, 2), (self.states, self.size, self.size))
        self.covs = np.eye(self.size) + roots @ roots.swapaxes(1, 2)
        self.covs *= np.eye(self.size) if self.diagonal else 1
        count = self.steps - self.unread
        self.y = self.means[rng.integers(self.states, size=count)]
        self.y += rng.normal(size=self.y.shape)
        self.y[rng.choice(count, self.gaps)] = np.nan
        self.known = {int(t): t % self.states for t in rng.choice(self.steps, self.labels)}

    def document(self):
        variables = [
            {"name": "z", "type": "discrete", "states": self.states, "count": self.steps},
            {"name": "y", "type": "real", "shape": [self.size], "count": len(self.y)},
        ]
        factors = [{"type": "prior", "of": "z[0]" if self.linked else "z", "probs": self.start}]
        held = [("means", "real", self.means), ("covs", "covariance", self.covs)]
        if self.diagonal:
            held[1] = ("covs", "positive", np.einsum("sii->si", self.covs).copy())
        if self.linked:
            held.append(("move", "simplex", self.move))
            factors.append({"type": "table", "of": "z[1:]", "given": "z[:-1]", "probs": "move"})
        for name, kind, value in held:
            variables.append({"name": name, "type": kind, "shape": value.shape})
            factors.append({"type": "optimiser", "of": name, "init": value, "rule": "em"})
        order = -1 if self.scattered else 1
        switch = {"var": "z", "index": np.arange(self.steps)[::-1]}
        factors.append(
            {
                "type": "gaussian",
                "of": "y",
                "switch": switch if self.scattered else f"z[{self.unread}:]",
                "mean": {"by_state": "means"},
                "cov": {"by_state": "covs"},
            }
        )
        data = {"y": self.y[::order].copy()} | {f"z[{t}]": int(z) for t, z in self.known.items()}
        return {"variables": variables, "factors": factors, "data": data}

    @cached_property
    def solution(self):
        """log Z, the posteriors, and the expected counts of the transitions."""
        scores = np.zeros((self.steps, self.states))
        for state, (mean, cov) in enumerate(zip(self.means, self.covs, strict=True)):
            scores[self.unread :, state] = stats.multivariate_normal.logpdf(self.y, mean, cov)
        scores[np.isnan(scores)] = 0
        for step, state in self.known.items():
            scores[step, np.arange(self.states) != state] = -np.inf
        with np.errstate(divide="ignore"):
            move = np.log(self.move if self.linked else np.tile(self.start, (self.states, 1)))
        forward, backward = scores.copy(), np.zeros_like(scores)
        forward[0] += np.log(self.start)
        for t in range(1, self.steps):
            forward[t] += np.logaddexp.reduce(forward[t - 1, :, None] + move, 0)
            backward[-t - 1] = np.logaddexp.reduce(move + scores[-t] + backward[-t], 1)
        log_z = np.logaddexp.reduce(forward[-1])
        pairs = forward[:-1, :, None] + move + (scores + backward)[1:, None]
        return log_z, np.exp(forward + backward - log_z), np.exp(pairs - log_z).sum(0)


CHAINS = {
    "in segments": Chain(2, 4500),
    "in segments, from part way": Chain(7, 4224, size=2, unread=77),
    "in segments, with labels": Chain(3, 4101, labels=9),
    "in segments, with gaps": Chain(4, 4200, gaps=500),
    "too slow to forget for segments": Chain(3, 4300, leave=1e-4, apart=0.01),
    "in two sweeps": Chain(12, 700),
    "in two sweeps, with gaps": Chain(9, 650, gaps=300),
    "in two sweeps, with labels": Chain(5, 901, size=3, unread=200, labels=4),
    "in logarithms": Chain(4, 640, leave=1e-300, apart=25),
    "diagonal, streamed": Chain(3, 800, size=3, diagonal=True),
    "diagonal, as a table": Chain(2, 550, size=11, gaps=20, diagonal=True),
    "with no links": Chain(3, 1000, size=2, linked=False),
    "no chain": Chain(3, 600, scattered=True),
}


@pytest.mark.parametrize("isa", ["portable", None])
def test_posteriors_and_an_em_step_are_the_textbook_ones(start_server, isa):
    server = start_server(*(["--isa", isa] if isa else []))
    with factord.connect(server.url) as client:
        for index, (name, chain) in enumerate(CHAINS.items()):
            check(client.create(f"chain{index}", chain.document()), chain, name)


def check(graph, chain, name):
    def assert_close(got, expected):
        np.testing.assert_allclose(got, expected, rtol=1e-8, atol=1e-9, err_msg=name)

    log_z, posteriors, pairs = chain.solution
    answer = graph.infer({}, beliefs=["z"])
    assert answer.free_energy == pytest.approx(-log_z, rel=1e-12), name
    assert_close(answer["z"].probs, posteriors)

    if chain.gaps:
        predicted = np.where(np.isnan(chain.y), posteriors @ chain.means, chain.y)
        assert_close(graph.infer({}, beliefs=["y"])["y"].mean, predicted)

    learned = graph.optimise(1).parameters
    seen = ~np.isnan(chain.y[:, 0])
    weights = posteriors[chain.unread :][seen]
    weights = weights / weights.sum(0)
    means = weights.T @ chain.y[seen]
    residuals = chain.y[seen, None] - means
    assert_close(learned["means"], means)
    covs = np.einsum("ts,tsi,tsj->sij", weights, residuals, residuals)
    assert_close(learned["covs"], np.einsum("sii->si", covs) if chain.diagonal else covs)
    if chain.linked:
        assert_close(learned["move"], pairs / pairs.sum(1, keepdims=True))


def test_a_reading_that_no_state_can_give_is_named(server):
    chain = Chain(2, 4500)
    chain.y[3000] = 1e160
    with factord.connect(server.url) as client:
        graph = client.create("far-reading", chain.document())
        with pytest.raises(factord.Error, match=r"contradict.*\(row 3000\)"):
            graph.infer({}, beliefs=["z"])


def counting_chain(chain, formula, rates):
    return {
        "variables": [
            {"name": "z", "type": "discrete", "states": chain.states, "count": chain.steps},
            {"name": "y", "type": "real", "shape": [chain.size], "count": chain.steps},
            {"name": "rates", "type": "positive", "shape": rates.shape},
        ],
        "factors": [
            {"type": "prior", "of": "z[0]", "probs": chain.start},
            {"type": "table", "of": "z[1:]", "given": ["z[:-1]"], "probs": chain.move},
            {"type": "poisson", "of": "y", "rate": {"formula": formula}},
            {"type": "optimiser", "of": "rates", "init": rates},
        ],
    }


@pytest.mark.parametrize("formula", ["rates[z]", "rates[:, z]"])
def test_a_state_picks_the_rates_of_its_counts(client, formula):
    chain, rng = Chain(3, 50, size=2), np.random.default_rng(0)
    rates, counts = rng.uniform(1, 9, (3, 2)), rng.poisson(4, (50, 2)).astype(float)
    belief, log_z = chain.start, 0
    for row in counts:
        joint = belief * stats.poisson.pmf(row, rates).prod(1)
        belief, log_z = joint @ chain.move / joint.sum(), log_z + np.log(joint.sum())
    graph = client.create(counting_chain(chain, formula, rates.T if ":" in formula else rates))
    answer = graph.post("infer", {"data": {"y": counts}, "beliefs": []})
    assert answer["report"]["method"] == "forward_backward"
    assert answer["free_energy"] == pytest.approx(-log_z, rel=1e-12)


def test_rates_start_where_the_counts_cluster(client):
    rates = np.array([[0.01], [6], [13], [23], [34]])
    rng = np.random.default_rng(0)
    document = counting_chain(Chain(5, 3000, leave=0.1), "rates[z]", rates)
    del document["factors"][-1]["init"]
    graph = client.create(document)
    counts = rng.poisson(np.repeat(rates[rng.integers(5, size=150)], 20, 0)).astype(float)
    graph.post("clamp", {"data": {"y": counts}})
    learned = graph.post("train", {"restarts": 0})["parameters"]["rates"]
    np.testing.assert_allclose(np.sort(learned, 0), rates, rtol=0.05, atol=0.02)


def picked_means(client, size, count, mean):
    shape = [size] if size > 1 else []
    return client.create(
        {
            "variables": [
                {"name": "z", "type": "discrete", "states": 4, "count": count},
                {"name": "y", "type": "real", "shape": shape, "count": count},
                {"name": "means", "type": "real", "shape": [4, *shape]},
                {"name": "v", "type": "positive"},
            ],
            "factors": [
                {"type": "prior", "of": "z[0]", "probs": [0.25] * 4},
                {"type": "table", "of": "z[1:]", "given": "z[:-1]", "probs": 0.2 + 0.2 * np.eye(4)},
                {"type": "gaussian", "of": "y", "cov": "v", **mean},
                *({"type": "optimiser", "of": name} for name in ("means", "v")),
            ],
        }
    )


PICKED = {"mean": {"formula": "means[z]"}}


@pytest.mark.parametrize("size", [1, 2])
def test_means_that_a_formula_picks_are_those_of_a_switch(client, size):
    rng = np.random.default_rng(size)
    y, means = (rng.normal(size=(count, size)).squeeze() for count in (300, 4))
    found = []
    for mean in (PICKED, {"switch": "z", "mean": {"by_state": "means"}}):
        graph = picked_means(client, size, 300, mean)
        graph.put("parameters", {"means": means, "v": 0.7})
        graph.post("clamp", {"data": {"y": y}})
        answer = graph.get("gradient")
        assert answer["report"]["method"] == "forward_backward"
        slopes = np.append(answer["gradient"]["means"], answer["gradient"]["v"])
        found.append([answer["free_energy"], graph.get("free-energy")["energy"], *slopes])
    np.testing.assert_allclose(*found, rtol=1e-9)


def test_picked_means_start_where_the_readings_cluster(client):
    rng = np.random.default_rng(0)
    means = 100 + 3 * np.arange(4)
    graph = picked_means(client, 1, 4000, PICKED)
    graph.post("clamp", {"data": {"y": rng.normal(rng.choice(means, 4000), 0.7)}})
    learned = graph.post("train", {"restarts": 0})["parameters"]["means"]
    np.testing.assert_allclose(np.sort(learned), means, atol=0.1)


@pytest.mark.parametrize("formula", ["rates[:, z]", "rates[y]", "rates[pi]"])
def test_an_index_must_have_a_state_for_each_part(client, formula):
    document = counting_chain(Chain(3, 50, size=2), formula, np.ones((3, 2)))
    problem = client.put("graphs/misfit-index", document, status=422)
    assert "a discrete variable with" in problem["detail"]


@pytest.mark.parametrize("hidden", ["discrete", "real"])
def test_short_sequences_in_long_arrays_train_as_in_short_ones(client, hidden):
    def train(count):
        shapes = {
            "A": ("simplex", [2, 2]),
            "m": ("real", [2]),
            "a": ("real", []),
            "s": ("positive", []),
        }
        if hidden == "discrete":
            state, starts = {"states": ["dry", "wet"]}, {"A": np.eye(2) * 0.6 + 0.2, "m": [-1, 1]}
            factors = [
                {"type": "prior", "of": "z[0]", "probs": [0.5, 0.5]},
                {"type": "table", "of": "z[1:]", "given": ["z[:-1]"], "probs": "A"},
                {"type": "gaussian", "of": "y", "switch": "z", "mean": {"by_state": "m"}, "cov": 1},
            ]
        else:
            state, starts = {}, {"a": 0.5, "s": 1}
            factors = [
                {"type": "prior", "of": "z[0]", "cov": 4},
                {"type": "gaussian", "of": "z[1:]", "given": "z[:-1]", "A": "a", "cov": "s"},
                {"type": "gaussian", "of": "y", "given": "z", "cov": 1},
            ]
        variables = [
            {"name": "z", "type": hidden, "count": count, **state},
            {"name": "y", "type": "real", "count": count},
            *({"name": name, "type": shapes[name][0], "shape": shapes[name][1]} for name in starts),
        ]
        factors += [{"type": "optimiser", "of": name, "init": starts[name]} for name in starts]
        graph = client.create({"variables": variables, "factors": factors})
        return graph.post("train", {"cases": cases})

    rng = np.random.default_rng(0)
    levels = [np.repeat(rng.choice([-2, 2], 12), 5)[:length] for length in (1, 60, 7, 33)]
    cases = [{f"y[:{len(level)}]": level + rng.normal(size=len(level))} for level in levels]
    cases[2]["z[9]"] = "wet" if hidden == "discrete" else 1.5
    tight, roomy = train(60), train(100_000)
    assert roomy["free_energy"] == pytest.approx(tight["free_energy"], rel=1e-9)
    for name, value in tight["parameters"].items():
        np.testing.assert_allclose(roomy["parameters"][name], value, rtol=1e-3)
