"""Small models with known fits, for the tests of rules and of training."""

import numpy as np
from documents import Model


def assert_parameters(answer, rtol=1e-9, **expected):
    for name, value in expected.items():
        np.testing.assert_allclose(answer["parameters"][name], value, rtol, 1e-12, err_msg=name)


def bowl(start=1.0):
    model = Model()
    return model.add("loss", of=model.parameter("w", start), target=0)


def local_level(unit=1.0, noise=1.0):
    rng = np.random.default_rng(0)
    model = Model()
    model.observed("y", unit * (rng.normal(size=80).cumsum() + noise * rng.normal(size=80) + 50))
    model.add("prior", of=model.variable("x", count=80) + "[0]", cov=1e4 * unit**2)
    model.add("gaussian", of="x[1:]", given="x[:-1]", cov=model.parameter("q", 1, "positive"))
    return model.add("gaussian", of="y", given="x", cov=model.parameter("r", 1, "positive"))


def normal_sample(data):
    model = Model()
    mean, variance = model.parameter("mean", 0), model.parameter("variance", 1, "positive")
    return model.add("gaussian", of=model.observed("y", data), mean=mean, cov=variance)
