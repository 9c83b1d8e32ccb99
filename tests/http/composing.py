"""The words that open models are written in, for tests."""


def compose(*models, **options):
    return {"compose": list(models), **options}


def tensor(*models, **options):
    return {"tensor": list(models), **options}


def real(*names, **more):
    return [{"name": name, "type": "real", **more} for name in names]


def put(client, model):
    """Stores a graph, and gives its name."""
    return client.create(model).name


STEP = {
    "variables": [*real("before", "level", "flow"), {"name": "q", "type": "positive"}],
    "factors": [
        {"type": "gaussian", "of": "level", "mean": {"formula": "0.9 * before + 1"}, "cov": "q"},
        {"type": "gaussian", "of": "flow", "given": "level", "cov": 0.5},
        {"type": "optimiser", "of": "q", "init": 0.3},
    ],
    "inputs": ["before"],
    "outputs": ["level", "flow"],
}
START = {
    "variables": real("x"),
    "factors": [{"type": "prior", "of": "x", "mean": 0, "cov": 2}],
    "outputs": ["x"],
}
