"""Model files in and out. One lopsided network is spelt in each format, so that a table read in
the wrong order cannot give the right numbers."""

import gzip
import math
import shutil
import subprocess

import numpy as np
import pytest

A = [0.3, 0.7]
B = [0.2, 0.5, 0.3]
C = [[[0.1, 0.9], [0.2, 0.8], [0.3, 0.7]], [[0.4, 0.6], [0.55, 0.45], [0.75, 0.25]]]
CHILD_FASTEST = "0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6 0.55 0.45 0.75 0.25"
CHILD_SLOWEST = "0.1 0.2 0.3 0.4 0.55 0.75 0.9 0.8 0.7 0.6 0.45 0.25"

BIF = """network lopsided { property author = "a; b"; }
variable a { type discrete [ 2 ] { no, yes }; }
variable b { type discrete [ 3 ] { <5, 5-12, >=12/day }; property at = (1, 2); }
variable c { type discrete [ 2 ] { off, on }; }
probability ( a ) { table 0.3, 0.7; }
probability ( b ) { table 0.2, 0.5, 0.3; }
probability ( c | a, b ) {
  (yes, >=12/day) 0.75, 0.25;
  (no, <5) 0.1, 0.9; // rows come in any order
  (yes, <5) 0.4, /* within
  a list */ 0.6;
  default 0.2, 0.8;
  (yes, 5-12) 0.55 0.45;
  (no, >=12/day) 3e-1, 7E-1;
}
"""

FLAT_BIF = f"""probability ( "c" "a" "b" ) {{ table {CHILD_SLOWEST} ; }}
variable "a" {{ type discrete[2] {{ "no" "yes" }}; }}
variable "b" {{ type discrete[3] {{ "x" "y" "z" }}; }}
variable "c" {{ type discrete[2] {{ "off" "on" }}; }}
probability ( "a" ) {{ table 0.3 0.7 ; }}
probability ( "b" ) {{ table 0.2 0.5 0.3 ; }}
"""

NET = """net { node_size = (80 40); }
node a { label = "100% ; sure"; states = ("no" "yes"); } % a comment
discrete node b { states = ("<5%" "mid" "high"); }
node c { states = ("off" "on"); }
potential (a) { data = (3 7); }
potential (b |) { data = (0.2 0.5 0.3); }
potential (c | a b) { data = (((1 9)(2 8)(3 7)) % a = no
  ((4 6)(55 45)(3 1))); }
"""

UAI = f"""# a comment
BAYES 3
2 3 2 3 1 0
1 1 3 0 1 2
2 0.3 0.7 3 2e-1 0.5
0.3 12 {CHILD_FASTEST}
"""

G2O = """# ids need be neither dense nor in order
VERTEX_SE2 30 0 0 0
VERTEX_SE2 10 0 0 0
VERTEX_SE2 20 5 7 0
EDGE_SE2 20 30 1 0 0.5 4 1 2 5 3 9
EDGE_SE2 10 20 2 0 0 4 1 2 5 3 9
FIX 20
"""


def xmlbif(state, definition, table, start='<?xml version="1.0"?>'):
    states = {"a": "ny", "b": "xyz", "c": "01"}
    variables = tags("VARIABLE", (f"<NAME>{v}</NAME>{tags(state, states[v])}" for v in states))
    return f"""{start}\n<BIF><NETWORK><NAME>n</NAME>
    {variables}
    <{definition}><FOR>a</FOR><TABLE>0.3 0.7</TABLE></{definition}>
    <{definition}><FOR>b</FOR><TABLE>0.2 0.5 0.3</TABLE></{definition}>
    <{definition}><FOR>c</FOR>{tags("GIVEN", "ab")}<TABLE>{table}</TABLE></{definition}>
    </NETWORK></BIF>"""


def tags(name, texts):
    return "".join(f"<{name}>{text}</{name}>" for text in texts)


def xdsl(child):
    return f"""<?xml version="1.0" encoding="ISO-8859-1"?>\n<smile version="1.0"><nodes>
    <cpt id="a"><state id="n\xe9"/><state id="y"/><probabilities>0.3 0.7</probabilities></cpt>
    <cpt id="b"><state id="x"/><state id="y"/><state id="z"/>
      <probabilities>0.2 0.5 0.3</probabilities></cpt>
    {child}</nodes><extensions><genie><node id="a"/></genie></extensions></smile>
    """.encode("latin-1")


def xdsl_child(kind, body, states="on off"):
    listed = "".join(f'<state id="{state}"/>' for state in states.split())
    return xdsl(f'<{kind} id="c">{listed}<parents>a b</parents>{body}</{kind}>')


XMLBIF = xmlbif("OUTCOME", "DEFINITION", CHILD_FASTEST)
SPELLINGS = {
    "bif": ("bif", BIF),
    "bif with CRLF and a BOM": ("bif", "\ufeff" + BIF.replace("\n", "\r\n")),
    "flat bif": ("bif", FLAT_BIF),
    "gzip": ("bif", gzip.compress(BIF.encode())),
    "gzip in members": ("bif", gzip.compress(BIF[:99].encode()) + gzip.compress(BIF[99:].encode())),
    "net": ("net", NET),
    "net with bare states": ("net", NET.replace('("no" "yes")', "(no yes )")),
    "net class": ("net", "class k { inputs = ();" + NET.split("\n", 1)[1] + "}"),
    "uai": ("uai", UAI),
    "xmlbif": ("xmlbif", XMLBIF),
    "javabayes xml": ("xmlbif", xmlbif("VALUE", "PROBABILITY", CHILD_SLOWEST, '<?XML V="1"?>')),
    "xdsl": ("xdsl", xdsl_child("cpt", f"<probabilities>{CHILD_FASTEST}</probabilities>")),
}


def load(client, form, text):
    return client.create(text if isinstance(text, bytes) else text.encode(), query=f"format={form}")


def tables(graph, channel="probs"):
    return {factor["name"]: factor.get(channel) for factor in graph.get("export")["factors"]}


def test_a_node_with_many_states_finds_each_by_its_label(client):
    labels = [f"s{i}" for i in range(12)]
    rows = "".join(f"({label}) {i / 16}, {1 - i / 16};" for i, label in enumerate(labels[::-1]))
    text = f"""variable a {{ type discrete [ 12 ] {{ {", ".join(labels)} }}; }}
    variable b {{ type discrete [ 2 ] {{ no, yes }}; }}
    probability ( a ) {{ table {"0.0833 " * 12}; }} probability ( b | a ) {{ {rows} }}"""
    assert [row[0] * 16 for row in tables(load(client, "bif", text))["b"]] == [*range(11, -1, -1)]


def marginals(answer):
    return np.concatenate([np.ravel(belief["probs"]) for belief in answer["beliefs"].values()])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_tables(client, spelling):
    form, text = SPELLINGS[spelling]
    got = tables(load(client, form, text))
    for name, expected in zip("012" if form == "uai" else "abc", (A, B, C), strict=True):
        np.testing.assert_allclose(got[name], expected, rtol=1e-15)


@pytest.mark.parametrize(
    ("listed", "labels"),
    [
        ("low risk, high risk", ["low risk", "high risk"]),
        ("1,000, 2,000", ["1,000", "2,000"]),
        (r'"a, b" "say \"c\""', ["a, b", 'say "c"']),
        ("f(x), variable", ["f(x)", "variable"]),
    ],
)
def test_awkward_bif_labels(client, listed, labels):
    rows = listed.replace('" "', '";"').split(";") if '"' in listed else labels
    graph = load(
        client,
        "bif",
        f"""variable probability x {{ type discrete [2] {{ {listed} }}; }}
        variable y {{ type discrete [2] {{ p, q }}; }}
        probability ( probability x ) {{ table 0.333 0.666; }}
        probability ( y | probability x ) {{ ({rows[1]}) 0 1; ({rows[0]}) 1 0; }}""",
    )
    again = load(client, "bif", graph.get("export?format=bif"))
    for copy in (graph, again):
        assert copy.get()["variables"][0]["states"] == labels
        assert tables(copy)["y"] == [[1, 0], [0, 1]]
        assert tables(copy)["probability x"] == pytest.approx([1 / 3, 2 / 3], rel=1e-15)


def test_xdsl_from_pyagrum_has_the_first_parent_fastest(client):
    text = SPELLINGS["xdsl"][1].replace(b"<parents>a b", b"<parents>b a")
    graph = load(client, "xdsl", text.replace(b"<genie>", b'<genie app="aGrUM 3.3.1">'))
    assert graph.post("infer", {"data": {"a": 0, "b": 1}})["beliefs"]["c"][
        "probs"
    ] == pytest.approx(C[0][1])


def test_a_deterministic_node_names_its_states(client):
    text = xdsl_child("deterministic", "<resultingstates>on off off on on off</resultingstates>")
    graph = load(client, "xdsl", text)
    assert np.argmax(tables(graph)["c"], axis=-1).tolist() == [[0, 1, 1], [0, 0, 1]]
    assert graph.get()["variables"][0]["states"][0] == "n\xe9"


def test_a_noisy_max_is_the_strongest_of_independent_draws(client):
    none, leak = [0, 0, 1], [0.01, 0.04, 0.95]
    by_a = [none, [0.5, 0.3, 0.2]]
    by_b = [[0.1, 0.2, 0.7], none, [0.6, 0.1, 0.3]]
    ranked = [by_a[1], by_a[0], by_b[2], by_b[0], by_b[1], leak]
    parameters = " ".join(map(str, np.ravel(ranked)))
    body = f"<strengths>1 0 2 0 1</strengths><parameters>{parameters}</parameters>"
    expected = np.zeros((2, 3, 3))
    for a, b, i, j, k in np.ndindex(2, 3, 3, 3, 3):
        expected[a, b, min(i, j, k)] += by_a[a][i] * by_b[b][j] * leak[k]
    graph = load(client, "xdsl", xdsl_child("noisymax", body, "severe mild none"))
    np.testing.assert_allclose(tables(graph)["c"], expected, atol=1e-15)


def test_uai_keeps_constants_and_tables_that_are_not_normalised(client):
    graph = load(client, "uai", "BAYES 2 2 1 3 0 1 0 2 0 1 1 5 2 0.5 0.25 2 1 1")
    assert graph.get("beliefs")["free_energy"] == pytest.approx(-math.log(5 * 0.75))


def wide_bif(parents):
    names = [f"p{i}" for i in range(parents)]
    declared = "".join(f"variable {name} {{ type discrete [2] {{ a b }}; }}" for name in names)
    return f"{declared}\nprobability ({' '.join(names)}) {{ default 0.5 0.5; }}"


REFUSALS = [
    ("bif", BIF.replace("0.75, 0.25", "0.75, 0.5"), 8, "given (yes, >=12/day) sum to 1.25"),
    ("bif", BIF.replace("0.75, 0.25", "0.75, x"), 8, 'found "x"'),
    ("bif", BIF.replace("0.75, 0.25", "1.25, -0.25"), 8, 'found "-0.25"'),
    ("bif", BIF.replace("0.55 0.45", "0.55 0.45 0"), 13, "needs 2 probabilities here, but has 3"),
    ("bif", BIF.replace("(yes, 5-12)", "(maybe, 5-12)"), 13, '"maybe" is not a state of "a"'),
    ("bif", BIF.replace("(yes, 5-12)", "(yes, <5)"), 13, "given already"),
    ("bif", BIF.replace("default 0.2, 0.8;", ""), 7, "given (no, 5-12) are missing"),
    ("bif", BIF.replace("c | a, b", "c | a, d"), 7, 'no variable named "d"'),
    ("bif", BIF.replace("[ 3 ]", "[ 4 ]"), 3, "4 states, but lists 3"),
    ("bif", BIF.replace("off, on", "on, on"), 4, 'the state "on" twice'),
    ("bif", BIF.replace("( a ) { table", "( a | c ) { default"), 7, "its own ancestor"),
    ("bif", BIF.replace("probability ( a )", "// "), 2, "has no table"),
    ("bif", BIF.replace("variable c", "variable b"), 4, "declared again"),
    ("bif", BIF[:-3], 14, "nothing more"),
    ("bif", BIF.replace("off", "\xe9t\xe9").encode("latin-1"), 4, "UTF-8"),
    ("bif", BIF.encode("utf-16"), 1, "UTF-8"),
    ("bif", FLAT_BIF.replace('"b"', f'"{"b" * 300}"'), 3, "255"),
    ("bif", FLAT_BIF.replace(CHILD_SLOWEST, CHILD_FASTEST), 1, "not to 1"),
    ("bif", wide_bif(40), 2, "fewer parents"),
    ("bif", gzip.compress(BIF.encode())[:-20], None, "gzip file is damaged"),
    ("net", NET + "utility gain { }", 9, '"gain" is a node of the kind "utility"'),
    ("net", NET.replace("data = (3 7)", "model_data = (f(1))"), 5, "expressions"),
    ("net", NET.replace("(3 7)", "(0 0)"), 5, "sum to 0"),
    ("uai", UAI.replace("12 ", "11 "), 6, "scope on line 4 needs 12"),
    ("uai", UAI.replace("0 1 2", "0 1 3"), 4, "from 0 to 2"),
    ("uai", UAI + "1", 7, "end of the file"),
    ("uai", "MARKOV 1 1000000 1 1 0\n1000000 1", 2, "file ends"),
    ("uai", "BAYES 3 2 2 2 2\n1 0   # a\n3 0 1 2   # c\n", 3, "pyAgrum"),
    ("g2o", G2O + "EDGE_SE2_XY 1 2", 8, "EDGE_SE2_XY"),
    ("g2o", G2O.replace(" 9\n", "\n", 1), 5, "too few numbers"),
    ("g2o", G2O.replace(" 9\n", " 9 1\n", 1), 5, "end of the line"),
    ("g2o", G2O.replace(" 9\n", " -9\n", 1), 5, "positive definite"),
    ("g2o", G2O.replace("FIX 20", "FIX 21"), 7, "no vertex 21"),
    ("g2o", G2O + "VERTEX_SE2 10 0 0 0", 8, "vertex 10 is declared again"),
    ("g2o", G2O + "VERTEX_SE3:QUAT 1", 8, "mixes"),
    ("xdsl", xdsl('<decision id="act"/>'), 6, '"act" is a node of the kind "decision"'),
    ("xdsl", XMLBIF, 2, "expected <smile>"),
    ("xmlbif", XMLBIF.replace("<VARIABLE>", '<VARIABLE TYPE="utility">'), 3, '"utility"'),
    ("xmlbif", XMLBIF.replace("</NETWORK>", ""), 7, "mismatched tag"),
    ("xmlbif", '<!DOCTYPE BIF [\n<!ENTITY e "e">]><BIF/>', 2, "entity"),
    ("xmlbif", '<!DOCTYPE BIF SYSTEM "bif.dtd">\n<BIF>&eacute;</BIF>', 2, "eacute"),
    ("csv", "a\n1", None, "json, bif"),
]


@pytest.mark.parametrize(("form", "text", "line", "cause"), REFUSALS, ids=[r[3] for r in REFUSALS])
def test_a_bad_file_is_refused_with_its_line_and_cause(client, form, text, line, cause):
    graph = client.graph("refused")
    reply = graph.request("PUT", f"?format={form}", text.encode() if type(text) is str else text)
    assert reply.status in (400, 422)
    assert cause in reply.body["detail"]
    assert reply.body.get("line") == line
    graph.get(status=404)


def chain(*extra):
    return {
        "variables": [
            {"name": "x", "type": "discrete", "states": 2, "count": 4},
            {"name": "y", "type": "discrete", "states": ["a b", "c"], "count": 4},
            {"name": "move", "type": "simplex", "shape": [2, 2]},
        ],
        "factors": [
            {"type": "prior", "of": "x[0]", "probs": A},
            {"type": "table", "of": "x[1:]", "given": "x[:-1]", "probs": "move"},
            {"type": "optimiser", "of": "move", "init": [[0.9, 0.1], [0.4, 0.6]]},
            {"type": "table", "of": "y", "given": "x", "probs": [[0.8, 0.2], [0.25, 0.75]]},
            *extra,
        ],
        "data": {"y": ["c", None, "a b", "c"]},
    }


POTENTIAL = {"name": "tie", "type": "potential", "over": ["x[0]", "x[3]"]}
POTENTIAL["log_values"] = [[0.5, None], [-1, 2]]


@pytest.mark.parametrize(("form", "extra"), [("bif", []), ("uai", []), ("uai", [POTENTIAL])])
def test_export_then_import_gives_the_same_answers(client, form, extra):
    graph = client.create(chain(*extra))
    before = graph.get("beliefs?variables=x,y")
    after = load(client, form, graph.get(f"export?format={form}")).get("beliefs")
    np.testing.assert_allclose(marginals(after), marginals(before), atol=1e-14)
    assert after["free_energy"] == pytest.approx(before["free_energy"], rel=1e-13)


def test_export_refuses_what_a_format_cannot_hold(client):
    graph = client.create(chain(POTENTIAL))
    assert '"tie"' in graph.get("export?format=bif", status=422)["detail"]
    graph.post("factors", {"variables": [{"name": "z", "type": "real"}]})
    assert '"z" is real' in graph.get("export?format=uai", status=422)["detail"]


def test_a_cycle_of_tables_is_written_as_undirected(client):
    graph = load(client, "uai", "BAYES 2 2 2 2 2 0 1 2 1 0 4 .1 .9 1 0 4 .5 .5 .2 .8")
    assert "its own ancestor" in graph.get("export?format=bif", status=422)["detail"]
    assert graph.get("export?format=uai").startswith(b"MARKOV")


def test_g2o_ids_anchors_and_information(client):
    graph = load(client, "g2o", G2O)
    for copy in (graph, load(client, "g2o", graph.get("export?format=g2o"))):
        beliefs = copy.get("beliefs")["beliefs"]
        assert beliefs["vertex_id"]["mean"] == [10, 20, 30]
        np.testing.assert_allclose(
            beliefs["pose"]["mean"], [[3, 7, 0], [5, 7, 0], [6, 7, 0.5]], atol=1e-6
        )
        assert tables(copy, "precision")["edges"]["each"][0] == [[4, 1, 2], [1, 5, 3], [2, 3, 9]]


def test_poses_in_space_need_no_vertices_and_export_their_information(client):
    turn = [1, 2, 3, 0, 0.6, 0, 0.8]
    model = {
        "variables": [{"name": "p", "type": "pose3", "count": 3}],
        "factors": [
            {
                "type": "between",
                "of": "p[1:]",
                "given": "p[:-1]",
                "mean": turn,
                "cov": [1, 2, 4, 8, 16, 32],
            }
        ],
        "data": {"p[0]": [0, 0, 0, 0, 0, 0, 1]},
    }
    graph = client.create(model)
    written = graph.get("export?format=g2o")
    assert b"VERTEX" not in written
    before, after = graph.get("beliefs"), load(client, "g2o", written).get("beliefs")
    for moment in ("mean", "cov"):
        np.testing.assert_allclose(
            after["beliefs"]["pose"][moment], before["beliefs"]["p"][moment], atol=1e-8
        )
    graph.post(
        "factors",
        {"factors": [{"type": "prior", "name": "gps", "of": "p[2]", "mean": turn, "cov": 1}]},
    )
    assert '"gps"' in graph.get("export?format=g2o", status=422)["detail"]


def test_dot_folds_plates_and_keeps_names_as_text(client):
    model = chain()
    model["variables"].append({"name": 'q"]; &lt; \\', "type": "real"})
    drawing = client.create(model).get("export?format=dot")
    assert r'[label="q\"]; &amp;lt; \\"]' in drawing.decode()
    assert drawing.count(b" -> ") == 7
    if shutil.which("dot"):
        subprocess.run(["dot", "-Tplain"], input=drawing, check=True, stdout=subprocess.DEVNULL)


def test_every_published_model_loads_and_survives_a_round_trip(client, shared):
    forms = {".bif": "bif", ".net": "net", ".xdsl": "xdsl", ".uai": "uai", ".g2o": "g2o"}
    forms |= dict.fromkeys((".xml", ".bifxml", ".xmlbif"), "xmlbif")
    files = [*(shared / "data/bn").rglob("*.*"), *(shared / "data/uai").glob("*.uai")]
    files += (shared / "data/g2o").iterdir()
    assert files
    for file in files:
        form = forms[file.suffixes[0]]
        graph = load(client, form, file.read_bytes())
        form = form if form in ("uai", "g2o") else "bif"
        written = graph.get(f"export?format={form}")
        again = load(client, form, written)
        assert again.get(f"export?format={form}") == written, file.name
        graph.delete()
        again.delete()
