"""CSV and UAI evidence in, and beliefs as CSV out."""

import csv
import gzip
import io
import math

import pytest

SKY = ["sun", "None", "=rain, hail"]
SERIES = {
    "variables": [
        {"name": "flow", "type": "real", "count": 3},
        {"name": "sky", "type": "discrete", "states": SKY, "count": 3},
        {"name": "at", "type": "real", "shape": [2], "count": 3},
        {"name": "rate", "type": "positive", "count": 3},
    ]
}
SURVEY = {
    "variables": [
        {"name": "ill", "type": "discrete", "states": ["true", "false"]},
        {"name": "dose", "type": "discrete", "states": ["2", "1", "0"]},
    ],
    "factors": [
        {"type": "table", "of": "ill", "probs": [0.1, 0.9]},
        {"type": "table", "of": "dose", "given": "ill", "probs": [[0.7, 0.3, 0], [0.2, 0.3, 0.5]]},
    ],
}
CLEAN = 'flow,sky\n1120.5,sun\n,None\n963,"=rain, hail"\n'
SAVED = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "decimal commas": "flow;sky\n1120,5;sun\n;None\n963;=rain, hail\n",
    "tabs": "sky\tflow\nsun\t1.1205E3\nNone\tNaN\n=rain, hail\t963\n",
    "a title": "River flow,,\n\nsep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("sun\n", "sun\n\n,\n  \n") + ",\n,\n",
    "an index": ',flow,sky\n0,1120.5,sun\n1,NA,None\n2,963.0,"=rain, hail"\n',
    "by hand": 'Flow , SKY,\n 1120.5, Sun ,\n#N/A, None,\n+963, "=rain, hail",\n',
}


def clamp(graph, text, query="", **options):
    return graph.post(f"clamp?format=csv{query}", text.encode(), **options)


def data(graph):
    return graph.get("export").get("data")


@pytest.mark.parametrize("way", SAVED)
def test_csv_as_people_save_it_gives_the_same_data(client, way):
    graph = client.create(SERIES)
    clamp(graph, SAVED[way])
    assert data(graph) == {"flow": [1120.5, None, 963], "sky": SKY}


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        ("flow\n1\n\n3\n", "", {"flow": [1, None, 3]}),
        ("flow\n1\n\n2\n3\n\n", "", {"flow": [1, 2, 3]}),
        ("flow,sky\n1,\n,\n3,\n", "", {"flow": [1, None, 3]}),
        ("flow;rate\n\u22121,5;1\n\u22122;1\n3;1\n", "&columns=flow", {"flow": [-1.5, -2, 3]}),
        ("flow[1:]\n5\n6\n", "", {"flow": [None, 5, 6]}),
        ("at.1,at.0\n2,1\n4,\n6,5\n", "", {"at": [[1, 2], [None, 4], [5, 6]]}),
        ("year,flow\n1871,1\n1872,\n1873,3\n", "&columns=flow", {"flow": [1, None, 3]}),
    ],
)
def test_rows_are_elements_and_columns_are_references(client, text, query, expected):
    graph = client.create(SERIES)
    clamp(graph, text, query)
    assert data(graph) == expected


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("flow,skye\n1,sun\n", 1, '"skye"'),
        ("flow,flow\n1,2\n", 1, "one too many"),
        ("at.0\n1\n2\n3\n", 1, '"at.1"'),
        ("flow\n", 1, "no rows"),
        ("flow\n1\n2\n", 3, '2 rows of data, but "flow" takes 3'),
        ("flow\n1\n2\n3\n4\n", 5, "4 rows"),
        ("flow\n1\n2 m\n3\n", 3, '"2 m" is not a number'),
        ("flow\n1\ninf\n3\n", 3, '"inf" is not a number'),
        ("flow\n1\n2,5\n3\n", 3, "has no name"),
        ('flow\n"1,120"\n2\n3\n', 2, "fraction or thousands"),
        ("flow;sky\n1.120;\n2;\n3;\n", 2, "fraction or thousands"),
        ("flow;sky\n1.5;\n2,5;\n3;\n", 3, "one decimal mark"),
        ("flow,sky\n1,sun\n2\n3,sun\n", 3, 'none for "sky"'),
        ('flow,sky\n1,sun\n2,"snow\n3,sun\n', 3, "never closed"),
        ("sky\nsun\nsnow\nsun\n", 3, "snow"),
        ("rate\n1\n2\n-3\n", 4, "above zero"),
    ],
)
def test_doubtful_csv_is_refused_with_its_line(client, text, line, cause):
    graph = client.create(SERIES)
    problem = graph.request("POST", "clamp?format=csv", text.encode()).body
    assert cause in problem["detail"]
    assert problem["line"] == line
    assert data(graph) is None


def rows(content):
    return list(csv.DictReader(io.StringIO(content.decode())))


def test_each_row_is_a_case_and_labels_beat_indices(client):
    graph = client.create(SURVEY)
    table = gzip.compress(b"ill,dose\nTRUE,2.0\n\n,\nFalse,\n,0\n,\n")
    cases = graph.post("infer", table, headers={"Content-Type": "text/csv"})["cases"]
    assert [math.exp(case["log_evidence"]) for case in cases] == pytest.approx([0.07, 1, 0.9, 0.45])


def test_cases_come_back_as_csv_and_one_may_fail_alone(client):
    cases = [{"dose": "2"}, {"dose": "0", "ill": "true"}]
    reply = client.create(SURVEY).post(
        "infer", {"cases": cases, "beliefs": ["ill"]}, headers={"Accept": "text/csv"}
    )
    true, false, failed = rows(reply)
    assert (true["case"], true["variable"], true["state"]) == ("0", "ill", "true")
    assert [float(row["probability"]) for row in (true, false)] == pytest.approx([0.28, 0.72])
    assert failed["case"] == "1"
    assert failed["error"]


def test_beliefs_as_csv_keep_indices_and_hold_no_formulas(client):
    prior = {"type": "prior", "of": "at", "mean": [-1, 2], "cov": [3, 4]}
    graph = client.create({**SERIES, "factors": [prior], "data": {"sky": SKY}})
    table = rows(graph.get("beliefs?variables=at[2],sky[1:]&format=csv"))
    moments = [
        (r["variable"], r["index"], float(r["mean"]), float(r["variance"])) for r in table[:2]
    ]
    assert moments == [
        ("at.0", "2", pytest.approx(-1), pytest.approx(3)),
        ("at.1", "2", pytest.approx(2), pytest.approx(4)),
    ]
    certain = [(row["index"], row["state"]) for row in table if row["probability"] == "1"]
    assert certain == [("1", "None"), ("2", "'=rain, hail")]


@pytest.fixture
def markov(client):
    return client.create(
        b"MARKOV 3 2 2 3 1 3 0 1 2 12 1 2 3 4 5 6 7 8 9 10 11 12", query="format=uai"
    )


@pytest.mark.parametrize("text", ["2 0 1 2 2", "1\n2 0 1 2 2\n", "2\n0 1\n2 2\n"])
def test_evidence_comes_with_or_without_a_count_of_cases(markov, text):
    markov.post("clamp?format=evid", text.encode())
    assert data(markov) == {"0": 1, "2": 2}


def test_rows_of_data_are_no_heading_where_variables_have_numbers_for_names(markov):
    cases = markov.post("infer?format=csv", b",2\n0,1\n1,0\n")["cases"]
    assert [math.exp(case["log_evidence"]) for case in cases] == pytest.approx([26 / 78, 22 / 78])


def test_evidence_with_several_cases_is_for_infer(markov):
    text = b"2\n1 0 1\n0\n"
    cases = markov.post("infer?format=evid", text)["cases"]
    assert [math.exp(case["log_evidence"]) for case in cases] == pytest.approx([57 / 78, 1])
    assert "2 cases" in markov.post("clamp?format=evid", text, status=422)["detail"]
    assert markov.post("clamp?format=evid", b"2 0 1\n0 0", status=422)["line"] == 2
