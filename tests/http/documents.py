"""Building graph documents from NumPy arrays."""

import itertools

import numpy as np


class Model:
    """A graph document, built up piece by piece."""

    def __init__(self):
        self.variables, self.factors, self.values, self.types = [], [], {}, {}

    def variable(self, name, kind="real", **fields):
        self.variables.append({"name": name, "type": kind, **fields})
        return name

    def discrete(self, name, states, **fields):
        return self.variable(name, "discrete", states=states, **fields)

    def observed(self, name, value, kind="real"):
        """An array of data, whose first axis is its count."""
        value = np.asarray(value, float)
        shape = {"shape": list(value.shape[1:])} if value.ndim > 1 else {}
        self.add("data", of=self.variable(name, kind, count=len(value), **shape), value=value)
        return name

    def parameter(self, name, value, kind="real", array=False):
        value = np.asarray(value, float)
        fields = {"count": len(value)} if array else {}
        if value.ndim > array:
            fields["shape"] = list(value.shape[array:])
        self.values[name], self.types[name] = value, kind
        return self.variable(name, kind, **fields)

    def add(self, kind, **channels):
        self.factors.append({"type": kind, **channels})
        return self

    def document(self, init=True, **settings):
        """With an optimiser for each parameter, which takes the settings."""
        optimisers = [
            {"type": "optimiser", "of": name, **settings, **({"init": value} if init else {})}
            for name, value in self.values.items()
        ]
        return {"variables": self.variables, "factors": plain(self.factors + optimisers)}


def plain(document):
    """With lists in place of arrays, and None in place of NaN."""
    if isinstance(document, np.ndarray | np.generic):
        return plain(document.tolist())
    if isinstance(document, dict):
        return {key: plain(value) for key, value in document.items()}
    if isinstance(document, list):
        return [plain(item) for item in document]
    return None if isinstance(document, float) and np.isnan(document) else document


def perceptron(model, rng, name, widths):
    """The channels of one whose weights are parameters: random ones, given a generator."""
    draw = rng.standard_normal if rng else np.zeros
    layers = list(enumerate(itertools.pairwise(widths)))
    return {
        "weights": [model.parameter(f"{name}_w{k}", draw((n, m)) / m) for k, (m, n) in layers],
        "biases": [model.parameter(f"{name}_b{k}", draw(n)) for k, (_, n) in layers],
    }
