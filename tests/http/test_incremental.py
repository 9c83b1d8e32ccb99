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


# Nonlinear graphs


def deviations(answer, batch):
    """The most by which a mean is out, in standard deviations, and a covariance, as a share."""
    means, covs = [], []
    for text, belief in batch["beliefs"].items():
        cov = np.atleast_2d(belief["cov"])
        scales, ours = np.sqrt(np.diag(cov)), answer["beliefs"][text]
        means.append(np.max(np.abs(np.subtract(ours["mean"], belief["mean"]))) / scales.max())
        covs.append(np.max(np.abs(ours["cov"] - cov) / np.outer(scales, scales)))
    return max(means), max(covs)


def assert_near_batch(graph, answer):
    batch = graph.post("infer", {"beliefs": list(answer["beliefs"]), "method": "laplace"})
    assert is_incremental(answer)
    assert (answer["report"]["method"], answer["report"]["exact"]) == ("laplace", False)
    assert np.less(deviations(answer, batch), [0.01, 0.01]).all()
    assert answer["free_energy"] == pytest.approx(batch["free_energy"], abs=0.05)


LAP = 40


def motion(rng, steps, spatial):
    """So many steps round a circle, as measured."""
    angle = 2 * np.pi * steps / LAP
    x, y = np.array([np.sin(angle), 1 - np.cos(angle)]) * 6 + rng.normal(0, 0.05, 2)
    half = (angle + rng.normal(0, 0.02)) / 2
    return [x, y, 0, 0, 0, np.sin(half), np.cos(half)] if spatial else [x, y, 2 * half]


def edges_to(rng, pose, spatial, **more):
    cov = [0.0025] * 3 + [1e-4] * 3 if spatial else [0.0025, 0.0025, 4e-4]
    return [
        {"name": f"{pose}-{back}", "type": "between", "of": f"x[{pose}]", "cov": cov, **more}
        | {"given": f"x[{pose - back}]", "mean": motion(rng, back, spatial)}
        for back in (1, LAP + 1)
        if back == 1 or (back <= pose and rng.random() < 0.5)
    ]


def poses(rng, count, spatial=False, **more):
    return {
        "variables": [{"name": "x", "type": "pose3" if spatial else "pose2", "count": count}],
        "factors": [edge for i in range(1, count) for edge in edges_to(rng, i, spatial, **more)],
        "data": {"x[0]": [0, 0, 0, 0, 0, 0, 1] if spatial else [0, 0, 0]},
    }


@pytest.mark.parametrize(("spatial", "robust"), [(False, "none"), (True, "none"), (False, "huber")])
def test_a_pose_graph_of_named_edges_stays_near_a_batch_solve(client, spatial, robust):
    rng = np.random.default_rng(4)
    graph = client.create(poses(rng, 110, spatial, robust=robust))
    for pose in range(110, 150):
        body = {"count": {"x": pose + 1}, "factors": edges_to(rng, pose, spatial, robust=robust)}
        answer = graph.post("append", {**body, "beliefs": ["x[-1]", "x[20]", "x[75]"]})
    assert_near_batch(graph, answer)


def test_a_track_that_is_bent_gently_has_the_covariances_of_its_new_shape(client):
    """No one step changes by much, but the far end turns by a tenth of a radian."""
    step = {"type": "between", "of": "x[1:]", "given": "x[:-1]", "mean": [1, 0, 0], "cov": 1e-4}
    variables = [{"name": "x", "type": "pose2", "count": 300}]
    graph = client.create({"variables": variables, "factors": [step], "data": {"x[0]": [0, 0, 0]}})
    graph.post("append", {"count": {"x": 301}})
    compass = {"type": "prior", "of": "x[300]", "mean": [300, 0, 0.1], "cov": [1e6, 1e6, 1e-4]}
    answer = graph.post("factors", {"factors": [compass], "beliefs": ["x[-1]", "x[150]"]})
    assert_near_batch(graph, answer)


def test_heavy_tails_give_the_batch_solves_own_mode(client):
    rng = np.random.default_rng(4)
    graph = client.create(poses(rng, 110, robust="cauchy"))
    for pose in range(110, 116):
        body = {"count": {"x": pose + 1}, "factors": edges_to(rng, pose, False, robust="cauchy")}
        answer = graph.post("append", {**body, "beliefs": ["x[-1]"]})
    fresh = client.create(graph.get("export")).post("infer", {"beliefs": ["x[-1]"]})
    np.testing.assert_allclose(
        answer["beliefs"]["x[-1]"]["mean"], fresh["beliefs"]["x[-1]"]["mean"], atol=1e-7
    )


def test_a_false_loop_can_be_taken_out_again(client):
    rng = np.random.default_rng(5)
    graph = client.create(poses(rng, 120))
    graph.post("append", {"count": {"x": 121}, "factors": edges_to(rng, 120, False)})
    false = {"name": "false", "type": "between", "of": "x[100]", "given": "x[10]", "cov": 0.01}
    graph.post("factors", {"factors": [false], "beliefs": ["x[-1]"]})
    assert_near_batch(graph, graph.post("factors", {"remove": ["false"], "beliefs": ["x[-1]"]}))


def test_poses_wait_for_their_anchor_and_can_lose_it(client):
    rng = np.random.default_rng(6)
    graph = client.create(poses(rng, 120) | {"data": {}})
    answer = graph.post("append", {"count": {"x": 121}, "factors": edges_to(rng, 120, False)})
    assert answer["free_energy"] is None
    assert_near_batch(
        graph, graph.post("clamp", {"data": {"x[0]": [1, 2, 3]}, "beliefs": ["x[7]"]})
    )
    graph.post("clamp", {"release": ["x[0]"]})
    assert graph.post("infer", {"beliefs": ["x[7]"]}, status=422)["code"] == "underdetermined"


def test_landmarks_and_poses_that_are_variables_of_their_own(client):
    rng = np.random.default_rng(7)
    origin = {"variables": [{"name": "x0", "type": "pose2"}], "data": {"x0": [0, 0, 0]}}
    graph = client.create(origin)
    offset = ["m[0] - p[0]", "m[1] - p[1]"]
    seen = "[cos(p[2]) * ({0}) + sin(p[2]) * ({1}), cos(p[2]) * ({1}) - sin(p[2]) * ({0})]"
    for pose in range(1, 80):
        mark, angle = pose % LAP // 4, 2 * np.pi * (pose % LAP // 4 * 4 - pose) / LAP
        reading = rng.normal([9 * np.sin(angle), 6 - 9 * np.cos(angle)], 0.1)
        variables = [{"name": f"m{mark}", "type": "real", "shape": [2]}]
        sighting = {"formula": seen.format(*offset), "with": {"p": f"x{pose}", "m": f"m{mark}"}}
        ends = {"of": f"x{pose}", "given": f"x{pose - 1}"}
        edit = {
            "variables": [*variables, {"name": f"x{pose}", "type": "pose2"}],
            "factors": [
                {"type": "between", **ends, "mean": motion(rng, 1, False), "cov": 0.002},
                {"type": "gaussian", "of": reading, "mean": sighting, "cov": 0.01},
            ],
        }
        answer = graph.post("factors", {**edit, "beliefs": [f"x{pose}", "m0"]})
    assert_near_batch(graph, answer)


@pytest.mark.parametrize("domain", ["real", "positive"])
def test_a_static_unknown_is_not_left_linearised_where_it_was_first_thought_to_be(client, domain):
    """The first readings say little of the rate, so its estimate travels far."""
    rng = np.random.default_rng(8)
    pull = {"formula": "was - 0.1 * exp(rate) * sin(was - 5)", "with": {"was": "x[:-1]"}}
    states = [0.0]
    for step in range(300):
        states.append(states[-1] - 0.8 * np.sin(states[-1]) + rng.normal(0, 0.3) * (step > 100))
    readings = states + rng.normal(5, 0.05, 301)
    variables = [
        {"name": "x", "type": domain, "count": 100},
        {"name": "y", "type": "real", "count": 100},
        {"name": "rate", "type": "real"},
    ]
    factors = [
        {"type": "prior", "of": "rate", "mean": 1, "cov": 1},
        {"type": "gaussian", "of": "x[1:]", "mean": pull, "cov": 0.09},
        {"type": "gaussian", "of": "y", "given": "x", "cov": 0.0025},
    ]
    graph = client.create(
        {"variables": variables, "factors": factors, "data": {"y": readings[:100]}}
    )
    for end in range(110, 301, 10):
        body = {"count": {"x": end, "y": end}, "data": {"y[-10:]": readings[end - 10 : end]}}
        answer = graph.post("append", {**body, "beliefs": ["x[-1]", "rate"]})
    assert_near_batch(graph, answer)


@pytest.mark.parametrize("kind", ["poisson", "bernoulli"])
def test_outcomes_may_be_missing_from_a_nonlinear_chain(client, kind):
    """Each append weighs its reading against the graph without it, so that is missing too."""
    values = np.random.default_rng(9).integers(2, size=150).astype(float)
    values[[5, 90, 140]] = np.nan
    seen = np.flatnonzero(~np.isnan(values))

    def model(count, read):
        domain = {"type": "real"} if kind == "poisson" else {"type": "discrete", "states": 2}
        pull = {"formula": "was - 0.3 * sin(was)", "with": {"was": "x[:-1]"}}
        link = "log_rate" if kind == "poisson" else "logit"
        of, given = ({"var": v, "index": read} if len(read) else v for v in "yx")
        return {
            "variables": [
                {"name": "x", "type": "real", "count": count},
                {"name": "y", "count": count, **domain},
            ],
            "factors": [
                {"type": "prior", "of": "x[0]", "cov": 1},
                {"type": "gaussian", "of": "x[1:]", "mean": pull, "cov": 0.1},
                {"type": kind, "of": of, link: given},
            ],
            "data": {"y": values[:count]},
        }

    graph, energies = client.create(model(130, [])), []
    for i in range(130, 150):
        body = {"count": {"x": i + 1, "y": i + 1}, "data": {"y[-1:]": values[i : i + 1]}}
        answer = graph.post("append", {**body, "beliefs": ["x[-1]", "x[90]"]})
        energies.append(answer["free_energy"])
    assert answer["log_evidence"] == pytest.approx(energies[-2] - energies[-1], abs=0.01)
    without_those_rows = model(150, seen)
    without_those_rows["data"] = {"y": np.nan_to_num(values)}
    assert_near_batch(client.create(without_those_rows), answer)
