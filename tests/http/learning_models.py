"""Small random models in which every numeric channel of every factor type holds a parameter.

Each takes a generator and a unit, by which all continuous data is scaled, and leaves the
parameters away from their optimum.
"""

import numpy as np
from documents import Model, perceptron


def covariances(rng, *shape):
    root = rng.normal(size=(*shape, shape[-1] + 2))
    return root @ root.swapaxes(-1, -2) / shape[-1]


def simplices(rng, *shape):
    return rng.dirichlet(np.full(shape[-1], 4.0), shape[:-1])


def with_gaps(rng, values):
    return np.where(rng.random(values.shape) < 0.2, np.nan, values)


def state_space(rng, unit):
    m = Model()
    m.variable("x", count=12, shape=[3])
    m.observed("y", with_gaps(rng, unit * rng.normal(size=(12, 2))))
    m.add("prior", of="x[0]", mean=m.parameter("m0", unit * rng.normal(size=3)), cov=unit**2)
    m.add(
        "gaussian",
        of="x[1:]",
        given="x[:-1]",
        A=m.parameter("A", 0.4 * rng.normal(size=(3, 3))),
        mean=m.parameter("drift", unit * rng.normal(size=3)),
        cov=m.parameter("Q", unit**2 * covariances(rng, 3), "covariance"),
    )
    return m.add(
        "gaussian",
        of="y",
        given="x",
        A=m.parameter("C", rng.normal(size=(2, 3))),
        precision=m.parameter("P", covariances(rng, 2) / unit**2, "covariance"),
    )


def broadcast(rng, unit):
    """Numbers and vectors that stand for matrices, shared among the factors of a loop."""
    m = Model()
    for name in "abc":
        m.variable(name, shape=[2])
    m.observed("y", unit * rng.normal(size=(5, 2)))
    gain, fill = m.parameter("gain", 0.7), m.parameter("fill", unit * 0.3)
    scalar = m.parameter("scalar", 1.4 * unit**2, "positive")
    diagonal = m.parameter("diagonal", unit**2 * rng.uniform(0.5, 2, 2), "positive")
    sharp = m.parameter("sharp", rng.uniform(0.5, 2, 2) / unit**2, "positive")
    m.add("prior", of="a", mean=fill, cov=scalar)
    m.add("gaussian", of="b", given="a", A=gain, cov=diagonal)
    m.add("gaussian", of="c", given="a", mean=fill, precision=sharp)
    matrix = m.parameter("matrix", rng.normal(size=(2, 2)))
    return m.add("gaussian", of="y", given=["b", "c"], A=[gain, matrix], cov=scalar)


def regression(rng, unit):
    """A parameter as a parent and under a prior, with variances by group and a flat row."""
    m = Model()
    m.observed("y", unit * rng.normal(size=9))
    m.observed("t", rng.normal(size=(9, 2)))
    beta = m.parameter("beta", unit * rng.normal(size=3))
    m.parameter("noise", unit**2 * rng.uniform(0.5, 2, 2), "positive", array=True)
    m.parameter("shift", unit * rng.normal(size=3), array=True)
    m.add("prior", of=beta, cov=4 * unit**2)
    return m.add(
        "gaussian",
        of="y",
        given=[beta, "t"],
        A=[{"each": rng.normal(size=(9, 3))}, m.parameter("row", unit * rng.normal(size=2))],
        mean="shift[0,1,2,0,1,2,0,1,2]",
        cov="noise[0,0,0,0,0,1,1,1,1]",
    )


def hierarchy(rng, unit):
    """A mean that is inferred, a column, constants as data, and a learned prior."""
    m = Model()
    m.variable("centre")
    m.variable("level", count=6)
    m.add("prior", of="centre", mean=m.parameter("guess", unit), cov=unit**2)
    m.add("prior", of="level", mean="centre", precision=m.parameter("tau", unit**-2, "positive"))
    return m.add(
        "gaussian",
        of={"each": unit * rng.normal(size=(6, 3))},
        given="level",
        A=m.parameter("column", rng.normal(size=3)),
        cov=m.parameter("noise", unit**2, "positive"),
    )


def hidden_markov(rng, _unit):
    m = Model()
    m.discrete("z", 3, count=15)
    m.add("data", of=m.discrete("y", 4, count=15), value=with_gaps(rng, rng.integers(0, 4, 15)))
    m.add("prior", of="z[0]", probs=m.parameter("first", simplices(rng, 3), "simplex"))
    m.add(
        "table", of="z[1:]", given="z[:-1]", probs=m.parameter("A", simplices(rng, 3, 3), "simplex")
    )
    return m.add(
        "table", of="y", given="z", probs=m.parameter("B", simplices(rng, 3, 4), "simplex")
    )


def mixture(rng, unit):
    m = Model()
    m.add(
        "prior",
        of=m.discrete("z", 3, count=150),
        probs=m.parameter("w", simplices(rng, 3), "simplex"),
    )
    m.observed("y", with_gaps(rng, unit * rng.normal(size=(150, 2))))
    mean = m.parameter("mu", unit * rng.normal(size=(3, 2)), array=True)
    cov = m.parameter("S", unit**2 * covariances(rng, 3, 2), "covariance")
    return m.add("gaussian", of="y", switch="z", mean={"by_state": mean}, cov={"by_state": cov})


def switching_regression(rng, unit, by_row=False):
    m = Model()
    m.discrete("z", 2, count=40)
    m.add("prior", of="z[0]", probs=[0.4, 0.6])
    m.add("table", of="z[1:]", given="z[:-1]", probs=[[0.8, 0.2], [0.3, 0.7]])
    m.observed("y", unit * rng.normal(size=(40, 2)))
    m.observed("t", rng.normal(size=(40, 3)))
    weights = {"each": rng.normal(size=(40, 2, 2))} if by_row else rng.normal(size=(2, 2))
    sharp = m.parameter("sharp", rng.uniform(0.5, 2, 2) / unit**2, "positive")
    return m.add(
        "gaussian",
        of="y",
        given=["t", m.parameter("tied", unit * rng.normal(size=2))],
        A=[{"by_state": m.parameter("A", unit * rng.normal(size=(2, 2, 3)))}, weights],
        switch="z",
        precision={"by_state": sharp},
    )


def switching_regression_by_row(rng, unit):
    return switching_regression(rng, unit, by_row=True)


def known_regimes(rng, unit):
    m = Model()
    m.variable("x", count=14)
    m.add("data", of=m.discrete("regime", 2, count=13), value=np.arange(13) % 3 % 2)
    m.add("prior", of="x[0]", cov=unit**2)
    m.add(
        "gaussian",
        of="x[1:]",
        given="x[:-1]",
        switch="regime",
        A={"by_state": m.parameter("a", rng.normal(size=2))},
        mean=m.parameter("drift", unit * 0.4),
        cov={"by_state": m.parameter("q", unit**2 * rng.uniform(0.5, 2, 2), "positive")},
    )
    return m.add("gaussian", of=m.observed("y", unit * rng.normal(size=14)), given="x", cov=unit**2)


def potentials(rng, _unit):
    m = Model()
    m.discrete("s", 3, count=4)
    values = m.parameter("values", rng.uniform(0.5, 2, (3, 3)), "positive")
    m.add("potential", over=["s", "s[1,2,3,0]"], values=values)
    return m.add(
        "potential", over="s", log_values=m.parameter("logs", rng.normal(size=(4, 3)), array=True)
    )


def constraints(rng, unit):
    """A hard one and a soft one, with a relay to a parameter."""
    m = Model()
    m.add("prior", of=m.variable("x", count=2, shape=[3]), cov=unit**2)
    m.add("relay", over=[m.variable("alias"), m.parameter("total", unit * 0.8)])
    m.add(
        "constraint",
        over=["x[0]", "x[1]"],
        A=[m.parameter("row", rng.normal(size=3)), [1, 0, 2]],
        equals="alias",
    )
    return m.add(
        "constraint",
        over=["x[0]", "x[1]"],
        A=[m.parameter("gain", 0.6), -1],
        equals=m.parameter("gap", unit * rng.normal(size=3)),
        cov=m.parameter("slack", unit**2 * covariances(rng, 3), "covariance"),
    )


def inferred_coefficients(rng, unit):
    m = Model()
    m.add("prior", of=m.variable("A", shape=[2, 3]), cov=unit**2)
    inputs = m.parameter("inputs", rng.normal(size=(5, 3)), array=True)
    return m.add(
        "gaussian",
        of=m.observed("y", unit * rng.normal(size=(5, 2))),
        given=inputs,
        A="A",
        cov=unit**2,
    )


def distances(rng, unit):
    """Losses on beliefs, between two beliefs, and on parameters alone."""
    m = state_space(rng, unit)
    target = m.parameter("target", unit * rng.normal(size=3))
    weight = m.parameter("weight", 0.7 / unit**2, "positive")
    delta = m.parameter("delta", 0.8 * unit, "positive")
    m.add("loss", of="x", target=target, weight=weight)
    m.add("loss", of="x[1:]", target="x[:-1]", function="absolute", weight=1 / unit)
    m.add("loss", of="y", target=0, function="huber", delta=delta, weight=weight)
    return m.add("loss", of="drift", target=target, function="huber", delta=delta, weight=weight)


def crowded_loss(rng, unit):
    """Many rows that pull on one belief."""
    m = hierarchy(rng, unit)
    return m.add(
        "loss", of="centre", target={"each": unit * rng.normal(size=3000)}, weight=unit**-2
    )


def back_propagation(rng, unit):
    m = Model()
    m.variable("hidden", count=6, shape=[2])
    m.variable("logits", count=6, shape=[3])
    inputs = m.observed("t", unit * rng.normal(size=(6, 4)))
    m.add(
        "gaussian",
        of="hidden",
        given=inputs,
        A=m.parameter("W", rng.normal(size=(2, 4)) / unit),
        cov=0,
    )
    bias = m.parameter("bias", rng.normal(size=3))
    m.add(
        "gaussian",
        of="logits",
        given="hidden",
        A=m.parameter("V", rng.normal(size=(3, 2))),
        mean=bias,
        cov=0,
    )
    m.add("data", of=m.discrete("label", 3, count=6), value=rng.integers(0, 3, 6))
    return m.add("loss", of="logits", target="label", function="cross_entropy")


def uncertain_logits(rng, _unit):
    m = Model()
    cov = m.parameter("S", covariances(rng, 2) / 2, "covariance")
    m.add(
        "prior",
        of=m.variable("pair", shape=[2]),
        mean=m.parameter("mean", rng.normal(size=2)),
        cov=cov,
    )
    m.add("gaussian", of=m.variable("lone"), given="pair", A=[1, -0.5], cov=0.2)
    target = m.parameter("target", simplices(rng, 2), "simplex")
    m.add("loss", of="pair", target=target, function="cross_entropy")
    m.add("loss", of="target", target=[0.3, 0.7], function="cross_entropy")
    return m.add("loss", of="lone", target=1, function="cross_entropy")


def discrete_losses(rng, unit):
    m = hidden_markov(rng, unit)
    m.add("loss", of="z", target={"each": rng.integers(0, 3, 15)}, function="cross_entropy")
    m.add("loss", of="z[1:]", target="z[:-1]", function="absolute")
    m.add("loss", of="z[3]", target=m.parameter("target", 0.6))
    return m.add(
        "loss", of=m.parameter("logits", rng.normal(size=3)), target="z", function="cross_entropy"
    )


def formula_losses(rng, unit):
    m = Model()
    m.observed("t", rng.normal(size=5))
    slope, spread = m.parameter("slope", 0.7 * unit), m.parameter("spread", unit**2, "positive")
    m.add("prior", of=m.variable("x", count=5), mean=slope, cov=spread)
    m.add("gaussian", of=m.observed("y", unit * rng.normal(size=5)), given="x", cov=unit**2)
    curve = {"formula": f"slope * exp({m.parameter('decay', 0.3)} * u)", "with": {"u": "t[::-1]"}}
    m.add("loss", of="y", target=curve, weight=unit**-2)
    m.add("loss", of={"formula": "decay * x + slope * t"}, target="y", weight=unit**-2)
    m.add("loss", of={"formula": "decay * t"}, target=1, function="cross_entropy")
    m.add("loss", of="x", function={"formula": f"cos(decay + x / {unit}) * t"}, weight=2)

    centre = m.parameter("centre", rng.normal(size=2))
    cov = m.parameter("cov", covariances(rng, 2) / 4, "covariance")
    m.add("prior", of=m.variable("v", shape=[2]), mean=centre, cov=cov)
    m.add("loss", of="v", function={"formula": "v[0] * v[1] - sin(v[0])"})
    m.add("prior", of=m.discrete("k", 3), probs=m.parameter("p", simplices(rng, 3), "simplex"))
    return m.add("loss", of="k", function={"formula": "exp(decay * k)"})


def hidden_causes(rng, _unit):
    m = Model()
    m.add("prior", of=m.discrete("z", 3, count=6) + "[0]", probs=simplices(rng, 3))
    m.add(
        "table", of="z[1:]", given="z[:-1]", probs=m.parameter("T", simplices(rng, 3, 3), "simplex")
    )
    m.add("data", of="z[2]", value=1)
    m.add("bernoulli", of=m.discrete("u", 2), logit={"formula": "z[0] - z[5] * w[0]"})
    m.parameter("w", rng.normal(size=3))
    m.observed("k", rng.poisson(3, 6))
    return m.add("poisson", of="k", log_rate={"formula": "w[0] + w[1] * z + w[2] * u"})


def networks(rng, unit):
    """Functions in a row, which share weights, and then noise, a loss and a ratio."""
    m = Model()
    for name in ("first", "second", "latent"):
        m.variable(name, count=7, shape=[2])
    shared = perceptron(m, rng, "shared", [2, 3, 2])
    m.add("network", of="second", given="first", activation="softplus", **shared)
    m.add(
        "network", of="first", given=m.parameter("x", rng.normal(size=(7, 2)), array=True), **shared
    )
    noise = m.parameter("noise", covariances(rng, 2), "covariance")
    m.add(
        "network",
        of="latent",
        given=["first", "x[0]"],
        cov=noise,
        activation="logistic",
        **perceptron(m, rng, "noisy", [4, 3, 2]),
    )
    m.add(
        "gaussian",
        of=m.observed("y", unit * rng.normal(size=(7, 2))),
        given="latent",
        A=unit,
        cov=unit**2,
    )
    m.add("ratio", over="second", activation="relu", **perceptron(m, rng, "critic", [2, 3, 1]))
    return m.add("loss", of="second", target=1, function="cross_entropy")


def autoencoder(rng, _unit):
    m = Model()
    m.add("prior", of=m.variable("z", count=5, shape=[2]), cov=m.parameter("spread", 2, "positive"))
    m.observed("y", rng.normal(size=(5, 3)))
    m.add(
        "network",
        of=m.variable("mean", count=5, shape=[3]),
        given="z",
        **perceptron(m, rng, "to", [2, 4, 3]),
    )
    m.add("gaussian", of="y", mean="mean", cov=0.5)
    return m.add("inverse", of="z", given="y", **perceptron(m, rng, "from", [3, 4, 4]))


WITH_CLOSED_FORMS = [
    state_space,
    broadcast,
    regression,
    hierarchy,
    hidden_markov,
    mixture,
    switching_regression,
    switching_regression_by_row,
    known_regimes,
]
ALL = [
    *WITH_CLOSED_FORMS,
    potentials,
    constraints,
    inferred_coefficients,
    distances,
    crowded_loss,
    back_propagation,
    uncertain_logits,
    discrete_losses,
    formula_losses,
    hidden_causes,
    networks,
    autoencoder,
]
