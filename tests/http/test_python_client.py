"""The client in api/python, against the real binary."""

import contextlib
import io
import math
import os
import pickle
import select
import socket
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from harness import BINARY, ROOT, eventually

sys.path.insert(0, str(ROOT / "api/python"))
import factord

matplotlib.use("agg")


@pytest.fixture(scope="module")
def remote(server):
    with factord.connect(server.url) as connected:
        yield connected


@pytest.fixture
def create(remote):
    return lambda model: remote.create(uuid.uuid4().hex, model)


def lawn_model(**fields):
    model = factord.Model(**fields)
    rain, wet = model.discrete("rain", ["yes", "no"]), model.discrete("wet", ["yes", "no"])
    model.prior(rain, probs=np.array([0.2, 0.8]), name="season")
    model.table(wet, given=rain, probs=[[0.9, 0.1], [0, 1]], name="soak")
    return model


@pytest.fixture
def lawn(create):
    return create(lawn_model())


def walk_model(steps):
    model = factord.Model()
    level, flow = model.real("level", count=steps), model.real("flow", count=steps)
    noise = model.positive("noise")
    model.prior(level[0], mean=0, cov=1)
    model.gaussian(level[1:], given=level[:-1], cov=1)
    model.gaussian(flow, given=level, cov=noise)
    model.optimiser(noise, init=2, name="tuner")
    return model


def smoothed(flow):
    """The walk's posterior, by dense algebra."""
    steps = np.arange(len(flow))
    prior = 1.0 + np.minimum.outer(steps, steps)
    cov = np.linalg.inv(np.linalg.inv(prior) + np.diag(~np.isnan(flow) / 2))
    return cov @ np.nan_to_num(flow) / 2, np.diag(cov)


FLOW = np.array([1, np.nan, 4, 2])


@pytest.mark.parametrize(
    "data",
    [
        {"flow": FLOW},
        {"flow": FLOW.tolist()},
        {"flow": FLOW.astype(">f4")},
        {"flow": np.repeat(FLOW, 2)[::2]},
        {"flow": np.ma.masked_equal([1, 0, 4, 2], 0)},
        {"flow": pd.Series(FLOW).astype("Int64")},
        {factord.Variable("flow")[[0, 2, 3]]: np.array([1, 4, 2], np.int16)},
        {"flow[0]": np.float32(1), "flow[2:]": np.array([4, 2], np.uint8), "flow[1]": pd.NA},
        pd.DataFrame({"flow": FLOW}),
    ],
)
def test_numbers_and_their_gaps_go_in_as_they_are_held(create, data):
    level = create(walk_model(4)).infer(data)["level"]
    mean, variance = smoothed(FLOW)
    np.testing.assert_allclose(level.mean, mean)
    np.testing.assert_allclose(level.to_frame()["sd"], np.sqrt(variance))


def test_categoricals_go_by_label_whatever_their_codes(create):
    model = factord.Model()
    model.prior(model.discrete("sky", ["sun", "rain"], count=3), probs=[0.75, 0.25])
    graph = create(model)
    graph.clamp(pd.DataFrame({"sky": pd.Categorical(["rain", None, "sun"])}))
    sky = graph.beliefs("sky")["sky"]
    assert sky.to_frame()["rain"].tolist() == pytest.approx([1, 0.25, 0])
    assert sky.most_likely.tolist() == ["rain", "sun", "sun"]
    tidy = graph.beliefs().to_frame()
    assert tidy["state"].dtype == "category"
    assert tidy.query("element == 1 and state == 'sun'")["probability"].item() == pytest.approx(
        0.75
    )


@pytest.mark.parametrize("watched", [False, True])
def test_a_frame_of_cases_comes_back_as_a_frame(lawn, monkeypatch, watched):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: watched)
    cases = pd.DataFrame({"wet": ["no", None, "yes"], "rain": [np.nan, None, "no"]}, index=[*"abc"])
    answer = lawn.infer(cases=cases, beliefs=["rain"])
    scores = answer.to_frame(cases.index)
    assert scores["rain", "yes"].tolist()[:2] == pytest.approx([0.02 / 0.82, 0.2])
    assert scores["error"].notna().to_dict() == {"a": False, "b": False, "c": True}
    with pytest.raises(factord.ImpossibleData):
        answer.cases[2]["rain"]
    assert lawn.jobs() == []


def test_operators_build_formulas(create):
    model = factord.Model()
    slope, y = model.real("the slope", 2), model.real("y", count=3)
    t = np.array([0.0, 1, 2])
    model.prior(slope, mean=[1, -2], cov=1)
    curve = 2 * slope[0] - slope[1] * factord.exp(-factord.each(t)) / 4 + (-3) ** 2
    model.gaussian(y, mean=curve, cov=1)
    np.testing.assert_allclose(create(model).beliefs(y)[y].mean, 11 + np.exp(-t) / 2)


def test_indexing_follows_numpy(create):
    model = factord.Model()
    x, means = model.real("x", count=300), np.arange(300.0)
    model.prior(x[np.arange(300)[::-1]], mean=factord.each(means[::-1]), cov=1)
    graph = create(model)
    for index in (np.int64(3), slice(None, None, -7), [5], [-1], [4, 0, 4], means % 50 == 1):
        got = graph.infer(beliefs=[x[index]])[x[index]].mean
        assert np.shape(got) == np.shape(means[index])
        np.testing.assert_allclose(got, means[index])


def test_errors_are_typed_and_say_where(remote, lawn, tmp_path):
    with pytest.raises(factord.Invalid, match="/data/wet") as refused:
        lawn.clamp({"wet": "perhaps"})
    assert (refused.value.status, refused.value.code) == (422, "invalid")
    with pytest.raises(factord.Exists):
        remote.create(lawn.name, lawn_model())
    with pytest.raises(factord.StaleRevision):
        lawn.clamp({"wet": "no"}, if_revision=lawn.summary().revision + 1)
    with pytest.raises(factord.NotFound):
        remote["absent"].beliefs()
    (tmp_path / "bad.bif").write_text("network n { }\nvariable")
    with pytest.raises(factord.Malformed, match="line 2"):
        remote.load("bad", tmp_path / "bad.bif")


def test_files_forks_and_exports(remote, create, lawn, tmp_path):
    (tmp_path / "seen.csv").write_text("day,wet\n1,no\n")
    lawn.clamp(tmp_path / "seen.csv", columns=["wet"])
    copies = [create(lawn), create(lawn.export())]
    for file in ("lawn.bif", "lawn.json"):
        lawn.save(tmp_path / file)
        copies.append(remote.load(file, tmp_path / file, replace=True))
    for graph in copies:
        answer = pickle.loads(pickle.dumps(graph.beliefs("rain")))
        assert answer["rain"].probs[0] == pytest.approx(0.02 / 0.82)
        graph.delete()
        assert graph.name not in remote


def test_edits_messages_and_history(remote, lawn):
    events = lawn.events()
    start = next(events)["revision"]
    more = factord.Model()
    more.potential([lawn["rain"]], values=[4, 1], name="hunch")
    lawn.add(more)
    assert lawn.free_energy().free_energy == pytest.approx(-math.log(1.6))
    lawn.clamp({"wet": factord.likelihood([1, 0])})
    assert lawn.step(3)["rain"].probs[0] == pytest.approx(1)
    lawn.set_messages(lawn.messages(factor="season").messages)
    lawn.release("wet")
    assert lawn.remove("hunch", beliefs=["rain"])["rain"].probs[0] == pytest.approx(0.2)
    assert (next(events)["revision"], lawn.history()[0].revision) == (start + 1, start + 4)
    assert lawn.name in [graph.name for graph in remote.graphs()]
    assert "gaussian" in remote.factor_types()


def test_learning_and_its_plots(create):
    graph = create(walk_model(60))
    graph.clamp({"flow": np.random.default_rng(1).normal(0, 3, 60)})
    graph.set_parameters({graph["noise"]: 1})
    assert graph.gradient().gradient.noise < 0
    assert graph.optimise(2).steps == 2
    trained = graph.submit("train").result()
    assert graph.parameters().noise == trained.parameters.noise
    assert pd.Series(trained.parameters)["noise"] == trained.parameters[graph["noise"]]
    assert graph.gradient().gradient.noise == pytest.approx(0, abs=1e-3)
    np.testing.assert_array_equal(trained.plot().lines[0].get_ydata(), trained.trace)
    level = graph.beliefs("level")["level"]
    band = level.plot().collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(max(level.mean + 2 * level.sd))


def test_queries_appends_and_open_models(remote, create, lawn):
    assert lawn.map({"wet": "yes"}).assignment.rain == "yes"
    assert lawn.sample({"wet": "yes"}, count=3).samples.rain == ["yes"] * 3
    assert lawn.information(["rain"], [lawn["wet"]]).best == "wet"
    assert lawn.plan().revision == lawn.summary().revision
    cloudy = create(lawn_model(outputs=["wet"]))
    twice = create(factord.repeat(factord.part(cloudy, "a"), 2))
    assert twice.summary().outputs == [f"a.{cloudy.summary().outputs[0]}"]
    doubled = create(factord.compose(cloudy, factord.copy("discrete", states=["yes", "no"])))
    assert len(doubled.summary().outputs) == 2

    walk = create(walk_model(3))
    walk.clamp({"flow": FLOW[:3]})
    level, flow = walk["level"], walk["flow"]
    grown = walk.append({level: 4, flow: 4}, {flow[3:]: FLOW[3:]}, beliefs=[level[-1]])
    assert grown[level[-1]].mean == pytest.approx(smoothed(FLOW)[0][-1])


def test_attachments_and_explanations(remote, create, lawn):
    inferencer = remote.load("shaper", ROOT / "examples/ising-inferencer.json", replace=True)
    lawn.attach("inferencer", inferencer)
    assert "inferencer" in lawn.export()
    lawn.detach("inferencer")
    assert "inferencer" not in lawn.export()

    model = factord.Model()
    model.loss(model.real("p"), target=3)
    model.optimiser("p", init=0, rate=0.5)
    assert create(model).explain_update({"p": 1}).parameters.p == pytest.approx(1)


def test_names_stay_text_in_pictures(create):
    name = "<b>$a^$</b>"
    model = lawn_model()
    model.table(model.discrete(name, [name, "b"]), given="wet", probs=[[1, 0], [0, 1]])
    graph = create(model)
    assert name in ElementTree.fromstring(graph._repr_svg_()).itertext()
    panel = graph.beliefs().plot()[2]
    panel.figure.canvas.draw()
    assert [bar.get_width() for bar in panel.patches] == pytest.approx([0.18, 0.82])


def test_interrupting_a_long_call_cancels_it(create, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "F = " in text:
                raise KeyboardInterrupt
            return super().write(text)

    model = walk_model(20_000)
    model.factors[-1] |= {"rule": "gradient_descent", "rate": 1e-12}
    graph = create(model)
    graph.clamp({"flow": np.random.default_rng(1).normal(size=20_000)})
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(factord.progress, "QUIET_SECONDS", 0)
    endless = {"steps": 10**6, "tolerance": 0}
    for wait in (lambda: graph.train(**endless), lambda: graph.submit("train", **endless).result()):
        with pytest.raises(KeyboardInterrupt):
            wait()

        def is_idle():
            with contextlib.suppress(factord.Busy):
                return graph.set_parameters({})

        eventually(is_idle)
        assert graph.parameters().noise == 2


@contextlib.contextmanager
def lossy_proxy(port):
    """Passes on two connections, but hangs up on the first once the server starts to answer."""

    def relay(listener):
        for loses_reply in (True, False):
            with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
                while True:
                    source = select.select([near, far], [], [])[0][0]
                    chunk = source.recv(65536)
                    if not chunk or (loses_reply and source is far):
                        break
                    (far if source is near else near).sendall(chunk)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=relay, args=(listener,), daemon=True)
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        thread.join()


def test_a_write_whose_reply_is_lost_counts_once(server, create):
    graph = create(walk_model(4))
    before = graph.clamp({"flow": FLOW}).revision
    with lossy_proxy(server.port) as url, factord.Server(url) as unreliable:
        assert unreliable[graph.name].optimise(1).revision == before + 1
    assert graph.summary().revision == before + 1


def test_threads_share_a_connection(lawn):
    states = ["yes", "no"] * 50
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda state: lawn.infer({"rain": state})["rain"].most_likely, states)
        assert list(answers) == states


def test_a_private_server_wants_its_token_and_keeps_its_folder(tmp_path):
    with factord.start(data=tmp_path / "kept", binary=BINARY) as private:
        private.create("lawn", lawn_model())
        with pytest.raises(factord.Unauthorised), factord.connect(private.url) as stranger:
            stranger.graphs()
    with pytest.raises(factord.Unreachable):
        factord.connect(private.url)
    with factord.start(data=tmp_path / "kept", binary=BINARY) as private:
        assert "lawn" in private
    with pytest.raises(factord.Unreachable, match="no-such-option"):
        factord.start("--no-such-option", binary=BINARY)


def test_a_private_server_ends_with_its_python():
    script = "import factord, os; print(factord.start().url, flush=True); os._exit(0)"
    environment = {**os.environ, "FACTORD": BINARY, "PYTHONPATH": str(ROOT / "api/python")}
    url = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)

    def is_gone():
        try:
            factord.connect(url.strip()).close()
        except factord.Unreachable:
            return True
        return False

    eventually(is_gone)


@pytest.mark.parametrize("accept", ["application/octet-stream", "application/json"])
def test_a_frame_of_cases_has_each_case_s_own_beliefs(create, accept):
    model = factord.Model()
    x, y = model.real("x", 2, count=3), model.real("y")
    model.prior(x, mean=0, cov=[1, 2])
    model.gaussian(y, given=x[1], A=[[1, 1]], cov=1)
    body = {"cases": [{"y": 4}, {}, {"y": -8}], "beliefs": ["x", "x[1]", "y"]}
    answer = create(model).call("POST", "infer", body, headers={"Accept": accept}, writes=False)
    frame = answer.to_frame()
    assert frame["x[1]", "mean.1"].tolist() == pytest.approx([2, 0, -4])
    assert frame["y", "sd"].tolist() == pytest.approx([0, 2, 0])
    assert np.stack(frame["x", "mean.0"]) == pytest.approx(np.outer([1, 0, -2], [0, 1, 0]))
    assert answer.cases is answer.cases


def test_long_lists_mean_what_short_ones_do(create):
    model = factord.Model()
    model.real("y", 2, count=300)
    model.discrete("state", 3, count=300)
    graph = create(model)
    rows = [[i / 7, None if i % 9 == 0 else i] for i in range(300)]
    graph.clamp({"y": rows})
    assert graph.export()["data"]["y"] == rows
    for odd in ("1", True, -1.0):
        with pytest.raises(factord.Invalid):
            graph.clamp({"state": [1.0] * 299 + [odd]})
