"""The dashboard, as a user drives it in headless Chromium."""

import shutil

import pytest
from harness import Server, eventually

TOKEN = "a-token-for-the-dashboard-tests"
MARKUP = "<img src=x>"
LAWN = f"""variable rain {{ type discrete [2] {{ yes, no }}; }}
variable "{MARKUP}" {{ type discrete [2] {{ wet, dry }}; }}
probability (rain) {{ table 0.2, 0.8; }}
probability ("{MARKUP}" | rain) {{ (yes) 0.9, 0.1; (no) 0.225, 0.775; }}"""


def walk(steps, **optimiser):
    return {
        "variables": [
            {"name": "level", "type": "real", "count": steps},
            {"name": "flow", "type": "real", "count": steps},
            {"name": "noise", "type": "positive"},
        ],
        "factors": [
            {"type": "prior", "of": "level[0]", "mean": 0, "cov": 1},
            {"type": "gaussian", "of": "level[1:]", "given": "level[:-1]", "cov": 1},
            {"type": "gaussian", "of": "flow", "given": "level", "cov": "noise"},
            {"type": "optimiser", "of": "noise", "init": 1, **optimiser},
        ],
        "data": {"flow[:6]": [3, -4, 5, -2, 6, -3]},
    }


def test_the_page_may_load_nothing_from_elsewhere(client):
    reply = client.request("GET", "/")
    assert "default-src 'self'" in reply.headers["Content-Security-Policy"]
    assert (
        client.request("GET", "/dashboard/main.js").headers.get_content_type() == "text/javascript"
    )
    client.get("/dashboard/absent.js", status=404)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    tokens = tmp_path_factory.mktemp("dashboard") / "tokens"
    tokens.touch(0o600)
    tokens.write_text(f"tester write {TOKEN}\n")
    with Server("--in-memory", "--tokens", str(tokens)) as running:
        yield running


@pytest.fixture(scope="module")
def page():
    pytest.importorskip("selenium")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("there is no Chromium")
    from browser import Browser

    with Browser() as browser:
        yield browser
        assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


@pytest.fixture
def show(page, guarded):
    def create_and_open(model, query=""):
        graph = guarded.client(TOKEN).create(model, query=query)
        page.open(f"{guarded.url}/#token={TOKEN}&graph={graph.name}")
        page.await_text("#facts", "exact")
        assert TOKEN not in page.current_url
        return graph

    return create_and_open


def test_sign_in_import_try_and_clamp(page, guarded, tmp_path):
    page.open(guarded.url)
    page.await_text("dialog[open]")
    page.type("#token", "wrong\n")
    page.await_text("dialog[open]", "not one of this server's")
    page.type("#token", TOKEN + "\n")
    for name, text in (("broken.bif", "\nvariable"), ("lawn.bif", LAWN)):
        (tmp_path / name).write_text(text)
    page.type("#file", str(tmp_path / "broken.bif"))
    page.await_text("#problem", "Line 2")
    page.type("#file", str(tmp_path / "lawn.bif"))
    page.await_text("#focus", "20.0%")
    page.await_text("#ranking", MARKUP)
    page.await_text(".node text", MARKUP)
    assert page.texts("main img") == []

    graph = guarded.client(TOKEN).graph("lawn")
    page.type(f'[title="Try {MARKUP} = wet"]', " ")
    page.await_text("#focus", "50.0%")
    assert page.switch_to.active_element.get_attribute("aria-pressed") == "true"
    assert "data" not in graph.get("export")
    page.press("#evidence .primary")
    assert eventually(lambda: graph.get("export").get("data")) == {MARKUP: "wet"}

    graph.post("clamp", {"data": {MARKUP: "dry"}})
    page.await_text("#focus", "3.1%")
    page.press("#step")
    page.await_text("#facts", "message store")
    revision = graph.post("clamp", {"data": {MARKUP: "wet"}})["revision"]
    page.await_text("#facts", f"revision {revision}")
    assert "message store" in "".join(page.texts("#facts"))


def test_train_plots_the_free_energy(page, show):
    graph = show(walk(6))
    page.press("#train")
    page.await_text("#facts", "revision 2")
    page.await_text("#energy", f"{graph.get('beliefs')['free_energy']:.7g}")
    page.await_text("#trace .line")
    page.await_text("#focus .band")


def test_a_long_chain_is_sampled_and_its_training_can_be_stopped(page, show):
    graph = show(walk(100_000, rule="gradient_descent", rate=1e-9))
    page.await_text("#focus", "one element in 200")
    page.await_text(".square text", "99,999")
    job = graph.post("train", {"steps": 10**6, "tolerance": 0}, headers={"Prefer": "respond-async"})
    page.press("#stop")
    eventually(lambda: graph.get(f"jobs/{job['id']}")["state"] == "done")


def test_a_large_graph_is_drawn_around_what_the_keyboard_selects(page, show):
    count = 1000
    scopes = " ".join(f"2 {i} {i + 1}" for i in range(count - 1))
    show(
        f"MARKOV {count} {'2 ' * count} {count - 1} {scopes} {'4 2 1 1 2 ' * (count - 1)}".encode(),
        "format=uai",
    )
    page.type("body", "/")
    page.switch_to.active_element.send_keys("700\n")
    page.await_text(".node.selected text", "700")
    assert len(page.texts(".node")) == 16
    page.type("#canvas", "\ue014")  # the right arrow
    page.await_text(".node.selected text", "701")


def test_a_vast_factor_is_drawn_in_part_and_a_deleted_graph_gives_way_to_no_other(page, show):
    names = [f"x{i}" for i in range(300)]
    total = {"type": "gaussian", "of": "x0", "given": names[1:], "A": [1] * 299, "cov": 1}
    graph = show(
        {
            "variables": [{"name": name, "type": "real"} for name in names],
            "factors": [total, *({"type": "prior", "of": name, "cov": 1} for name in names[1:])],
        }
    )
    assert len(page.texts(".node")) == 16
    graph.delete()
    page.await_text("#absent", f"There is no graph named {graph.name}")
