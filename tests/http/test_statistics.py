"""A step on summed statistics is the step on all the cases."""

import numpy as np
import pytest
from documents import Model

CASES = [{"y": y, "s": s} for y, s in [(1, 0), (2, 1), (2, 1), (-1, 0), (0.5, None)]]


def mixture(undirected=False):
    model = Model()
    model.add("prior", of=model.discrete("s", 2), probs=model.parameter("p", [0.3, 0.7], "simplex"))
    model.add("prior", of="p", concentration=[2, 3])
    means = model.parameter("means", [0, 1]) if undirected else [0, 1]
    model.add("gaussian", of=model.variable("y"), switch="s", mean={"by_state": means}, cov=1)
    return model.add("potential", over="s", values=[1, 3]) if undirected else model


def summed(graph):
    parts = (CASES[:1], CASES[1:3], CASES[3:])
    return sum(np.array(graph.post("statistics", {"cases": part})["statistics"]) for part in parts)


@pytest.mark.parametrize(
    ("rule", "undirected"), [("em", False), ("auto", False), ("adam", True), ("nesterov", True)]
)
def test_steps_on_sums_are_steps_on_cases(client, rule, undirected):
    whole, split = (client.create(mixture(undirected).document(rule=rule)) for _ in range(2))
    for _ in range(3):
        before = whole.post("optimise", {"cases": CASES, "steps": 0})["free_energy"]
        expected = whole.post("optimise", {"cases": CASES})["parameters"]
        answer = split.post("optimise", {"statistics": summed(split)})
        assert answer["free_energy"] == pytest.approx(before, 1e-12)
        for name, value in expected.items():
            np.testing.assert_allclose(answer["parameters"][name], value, 1e-11)


def test_stale_statistics_and_rules_that_need_the_cases_are_refused(client):
    graph = client.create(mixture().document(rule="em"))
    body = {"statistics": summed(graph)}
    graph.post("optimise", body)
    assert "other parameters" in graph.post("optimise", body, status=422)["detail"]
    graph = client.create(mixture().document(rule="lbfgs"))
    assert "needs the cases" in graph.post("optimise", body, status=422)["detail"]
