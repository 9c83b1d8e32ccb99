"""Random edits of graphs with loops, against dense algebra and a solve from scratch."""

import numpy as np
import pytest

FIRST = 70  # elements, which give a graph enough rows to be solved incrementally


def is_incremental(answer):
    return answer["report"]["reason"].startswith("The graph has grown by edits")


class Web:
    """Vectors x, each tied to earlier ones and read by y, kept beside the server's own."""

    def __init__(self, client, rng, noise):
        self.rng, self.noise, self.count, self.names = rng, noise, 1, 0
        self.ties, self.data = {}, {}
        variables = [{"name": name, "type": "real", "shape": [2], "count": 1} for name in "xy"]
        ends = {"var": "x", "index": []}
        factors = [
            {"type": "prior", "of": "x[0]", "mean": 0, "cov": 4},
            {"type": "gaussian", "of": "y", "given": "x", "cov": 0.5},
            {"name": "ties", "type": "gaussian", "of": ends, "given": ends}
            | {key: {"each": []} for key in ("A", "cov")},
        ]
        self.graph = client.create({"variables": variables, "factors": factors})

    def tie(self, of, given, hard=False):
        self.names += 1
        turn = np.linalg.qr(self.rng.normal(size=(2, 2)))[0]
        cov = np.diag([self.noise(self.rng, hard), self.rng.uniform(0.2, 1)])
        self.ties[f"tie{self.names}"] = (int(of), int(given), turn, cov)
        return f"tie{self.names}"

    def reading(self, key):
        value = self.rng.normal(size=2)
        if self.rng.random() < 0.3:
            value[self.rng.integers(2)] = np.nan
        self.data[key] = value
        return value

    def growth(self, more):
        new = range(self.count, self.count + more)
        self.count += more
        names = [self.tie(i, i - 1, hard=True) for i in new]
        names += [self.tie(i, self.rng.integers(i)) for i in new if self.rng.random() < 0.4]
        columns = zip(*map(self.ties.get, names), strict=True)
        rows = zip(("of", "given[0]", "A", "cov"), columns, strict=True)
        for name in names:
            self.ties[f"row {name}"] = self.ties.pop(name)
        return {
            "count": {"x": self.count, "y": self.count},
            "each": {"ties": {key: np.array(values) for key, values in rows}},
            "data": {f"y[{i}]": self.reading(("y", i)) for i in new if self.rng.random() < 0.7},
        }

    def edit(self):
        """A route, and its body."""
        kind = self.rng.choice(["append", "append", "tie", "untie", "clamp", "release"])
        named = [name for name in self.ties if name.startswith("tie")]
        if kind == "tie":
            name = self.tie(*self.rng.choice(self.count, 2, replace=False))
            of, given, turn, cov = self.ties[name]
            ends = {"of": f"x[{of}]", "given": f"x[{given}]"}
            return "factors", {
                "factors": [{"name": name, "type": "gaussian", **ends, "A": turn, "cov": cov}]
            }
        if kind == "untie" and named:
            name = str(self.rng.choice(named))
            del self.ties[name]
            return "factors", {"remove": [name]}
        if kind == "clamp":
            key = (str(self.rng.choice(["x", "y", "y"])), int(self.rng.integers(self.count)))
            text = "{}[{}]".format(*key)
            return "clamp", {"release": [text], "data": {text: self.reading(key)}}
        if kind == "release":
            key = list(self.data)[self.rng.integers(len(self.data))]
            del self.data[key]
            return "clamp", {"release": ["{}[{}]".format(*key)]}
        return "append", self.growth(int(self.rng.integers(1, 4)))

    def solve_densely(self):
        """The free energy, and the joint mean and covariance of x and then y."""
        n, one = self.count, np.eye(2)
        terms = [({0: one}, 4 * one), *(({n + i: one, i: -one}, one / 2) for i in range(n))]
        terms += [({of: one, given: -turn}, cov) for of, given, turn, cov in self.ties.values()]
        rows = np.zeros((len(terms), 2, 2 * n, 2))
        for row, (blocks, cov) in zip(rows, terms, strict=True):
            for element, block in blocks.items():
                row[:, element] = block / np.sqrt(np.diag(cov))[:, None]
        rows = rows.reshape(-1, 4 * n)
        mean = np.full((2 * n, 2), np.nan)
        for (name, i), value in self.data.items():
            mean[i + n * (name == "y")] = value
        mean = mean.ravel()
        free, joint = np.isnan(mean), np.zeros((4 * n, 4 * n))
        cov = joint[np.ix_(free, free)] = np.linalg.inv(rows[:, free].T @ rows[:, free])
        mean[free] = -cov @ (rows[:, free].T @ (rows[:, ~free] @ mean[~free]))
        normalisers = sum(np.log(2 * np.pi * np.diag(noise)).sum() for _, noise in terms)
        volume = np.linalg.slogdet(2 * np.pi * cov)[1]
        return (np.sum((rows @ mean) ** 2) + normalisers - volume) / 2, mean, joint


def replay(web, edits):
    """Each answer, with the elements of x and y that it is about."""
    for more in FIRST, 1, 1:
        web.graph.post("append", web.growth(more))
    for _ in range(edits):
        route, body = web.edit()
        elements = {"x": [web.count - 1, web.rng.integers(web.count)], "y": [web.count // 2]}
        asked = {f"{name}[{i}]": (name, i) for name in "xy" for i in elements[name]}
        yield web.graph.post(route, {**body, "beliefs": list(asked)}), asked


def test_random_edits_equal_dense_algebra(client):
    web = Web(client, np.random.default_rng(0), lambda rng, _: rng.uniform(0.2, 1))
    answers = []
    for answer, asked in replay(web, 30):
        answers.append(answer)
        if len(answers) % 5:
            continue
        free_energy, mean, cov = web.solve_densely()
        assert answer["free_energy"] == pytest.approx(free_energy, rel=1e-11)
        for text, (name, i) in asked.items():
            at = slice(first := 2 * (i + web.count * (name == "y")), first + 2)
            np.testing.assert_allclose(answer["beliefs"][text]["mean"], mean[at], atol=1e-10)
            np.testing.assert_allclose(answer["beliefs"][text]["cov"], cov[at, at], atol=1e-10)
    assert all(is_incremental(answer) and answer["report"]["exact"] for answer in answers[-20:])


NOISES = {
    "stiff": lambda rng, link: 10 ** rng.uniform(-16, 0) if link else 1,
    "hard": lambda rng, link: 0 if link and rng.random() < 0.5 else 1,
}


@pytest.mark.parametrize("noise", NOISES)
def test_stiff_and_hard_rows_equal_a_batch_solve(client, noise):
    web = Web(client, np.random.default_rng(2), NOISES[noise])
    incremental = 0
    for answer, asked in replay(web, 30):
        incremental += is_incremental(answer)
        batch = web.graph.post("infer", {"beliefs": list(asked), "method": "exact"})
        assert answer["free_energy"] == pytest.approx(batch["free_energy"], rel=1e-9)
        for text in asked:
            for field, value in batch["beliefs"][text].items():
                np.testing.assert_allclose(answer["beliefs"][text][field], value, 1e-8, 1e-10)
    assert incremental >= 20


@pytest.fixture
def web(client):
    made = Web(client, np.random.default_rng(3), lambda *_: 1)
    assert is_incremental(list(replay(made, 20))[-1][0])
    return made


def assert_exact(graph, answer, **more):
    batch = graph.post("infer", {"beliefs": list(answer["beliefs"]), "method": "exact", **more})
    assert answer["free_energy"] == pytest.approx(batch["free_energy"], rel=1e-11)
    for text, belief in batch["beliefs"].items():
        for field, value in belief.items():
            np.testing.assert_allclose(answer["beliefs"][text][field], value, 1e-9, 1e-11)


def test_forecasts_what_ifs_and_forks_leave_the_graph_as_it_was(client, web):
    asked = {"beliefs": ["x[-1]", "x[5]"]}
    before, fork = web.graph.post("infer", asked), client.create({"model": web.graph.name})
    growth = web.growth(2)
    for private in {"append": growth}, {"data": {"x[9]": [3, 1]}, "quantiles": [0.1]}:
        answer = web.graph.post("infer", {**asked, **private})
        assert is_incremental(answer)
        assert_exact(web.graph, answer, **private)
    assert_exact(fork, fork.post("append", {**growth, **asked}))
    assert web.graph.post("infer", asked) == before


def test_the_evidence_of_a_reading_is_its_predictive_density(web):
    growth = web.growth(1) | {"data": {}}
    belief = web.graph.post("infer", {"append": growth, "beliefs": ["y[-1]"]})["beliefs"]["y[-1]"]
    answer = web.graph.post("append", growth | {"data": {"y[-1]": [1, 2]}})
    miss, cov = np.subtract([1, 2], belief["mean"]), np.array(belief["cov"])
    energy = miss @ np.linalg.solve(cov, miss) + np.linalg.slogdet(2 * np.pi * cov)[1]
    assert is_incremental(answer)
    assert answer["log_evidence"] == pytest.approx(-energy / 2, rel=1e-9)


def test_a_wild_reading_leaves_no_trace_once_released(web):
    wild = {"count": {"x": web.count + 1, "y": web.count + 1}, "data": {"y[-1]": [1e30, 0]}}
    web.graph.post("append", web.growth(1) | wild)
    for _ in range(3):
        web.graph.post("append", web.growth(1))
    answer = web.graph.post("clamp", {"release": ["y[-4]"], "beliefs": ["x[-4]"]})
    assert is_incremental(answer)
    assert_exact(web.graph, answer)


def test_an_element_that_nothing_reads_leaves_no_free_energy_until_something_does(web):
    idle = {"variables": [{"name": "z", "type": "real"}], "beliefs": ["x[-1]"]}
    answer = web.graph.post("factors", idle)
    assert is_incremental(answer)
    assert answer["free_energy"] is None
    assert web.graph.post("infer", {"beliefs": ["z"]}, status=422)["code"] == "underdetermined"
    prior = {"factors": [{"type": "prior", "of": "z", "mean": 1, "cov": 2}], "beliefs": ["z"]}
    assert_exact(web.graph, web.graph.post("factors", prior))
