"""What the tests of the grid share."""


def infer(graph, **options):
    answer = graph.post("infer", options)
    assert (answer["report"]["method"], answer["report"]["converged"]) == ("grid", True)
    return answer
