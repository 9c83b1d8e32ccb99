"""Graphs of any size n, with their data, for the survey."""

from __future__ import annotations

import math
import string
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

Document = dict[str, Any]
Model = Callable[[int, Generator], Document]

STICKY = [[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.25, 0.15, 0.6]]


def real(name: str, count: int | None = None, **fields: Any) -> Document:
    return {"name": name, "type": "real", **({} if count is None else {"count": count}), **fields}


def discrete(name: str, states: int, count: int | None = None) -> Document:
    return {**real(name, count), "type": "discrete", "states": states}


def factor(kind: str, of: Any, **channels: Any) -> Document:
    return {"type": kind, "over" if kind == "potential" else "of": of, **channels}


def graph(variables: list[Document], factors: list[Document], **data: Any) -> Document:
    return {"variables": variables, "factors": factors, "data": data}


def at(name: str, index: Any) -> Document:
    return {"var": name, "index": index}


def word(number: int) -> str:
    """A name with no digits, which hides that its variable is one of many alike."""
    return "v" + "".join(string.ascii_lowercase[int(digit)] for digit in str(number))


def parents(n: int, rng: Generator) -> Any:
    """Of the nodes 1 to n - 1 of a random tree."""
    return rng.integers(np.arange(1, n))


def lattice(n: int) -> tuple[int, Any, Any]:
    """About n nodes in a square, and the two ends of each edge."""
    side = max(2, math.isqrt(n))
    nodes = np.arange(side * side).reshape(side, side)
    first = np.concatenate([nodes[:, :-1].ravel(), nodes[:-1].ravel()])
    return nodes.size, first, np.concatenate([nodes[:, 1:].ravel(), nodes[1:].ravel()])


def observed(n: int, rng: Generator, factors: list[Document]) -> Document:
    """Real unknowns x, each with a noisy reading y."""
    reading = factor("gaussian", "y", given="x", cov=0.7)
    return graph([real("x", n), real("y", n)], [*factors, reading], y=rng.normal(size=n))


def classified(n: int, rng: Generator, factors: list[Document]) -> Document:
    """Discrete unknowns x, each with a noisy reading y."""
    variables = [discrete("x", 3, n), discrete("y", 3, n)]
    reading = factor("table", "y", given="x", probs=STICKY)
    return graph(variables, [*factors, reading], y=rng.integers(3, size=n))


# Linear and Gaussian


def walk(n: int, rng: Generator) -> Document:
    step = factor("gaussian", "x[1:]", given="x[:-1]", cov=0.3, name="step")
    return observed(n, rng, [factor("prior", "x[0]", cov=10), step])


def learned_walk(n: int, rng: Generator) -> Document:
    model = walk(n, rng)
    model["variables"].append({"name": "q", "type": "positive"})
    model["factors"][1]["cov"] = "q"
    model["factors"].append(factor("optimiser", "q", init=1))
    model["data"]["y"] += rng.normal(size=n).cumsum()
    return model


def independent(n: int, rng: Generator) -> Document:
    return observed(n, rng, [factor("prior", "x", cov=2)])


def gaussian_tree(n: int, rng: Generator) -> Document:
    return observed(n, rng, [factor("gaussian", "x[1:]", given=at("x", parents(n, rng)), cov=0.3)])


def gaussian_star(n: int, rng: Generator) -> Document:
    return observed(n, rng, [factor("gaussian", "x[1:]", given="x[0]", cov=0.3)])


def gaussian_pairs(n: int, rng: Generator) -> Document:
    return observed(n - n % 2, rng, [factor("gaussian", "x[1::2]", given="x[::2]", cov=0.3)])


def field(n: int, rng: Generator) -> Document:
    n, first, second = lattice(n)
    return observed(n, rng, [factor("gaussian", at("x", first), given=at("x", second), cov=3)])


def many_walks(n: int, rng: Generator) -> Document:
    """n chains of seven steps, each an array of its own."""
    names = [word(i) for i in range(n)]
    steps = [factor("gaussian", f"{x}[1:]", given=f"{x}[:-1]", cov=0.3) for x in names]
    priors = [factor("prior", x, mean={"each": rng.normal(size=7)}, cov=2) for x in names]
    return graph([real(x, 7) for x in names], steps + priors)


def long_sum(n: int, rng: Generator) -> Document:
    names = [word(i) for i in range(n)]
    total = {"type": "constraint", "over": names, "A": rng.normal(size=n)}
    return graph([real(name) for name in names], [total])


def weights(n: int, rng: Generator) -> Document:
    """A parameter of n numbers."""
    factors = [factor("gaussian", "y", mean="w", cov=1), factor("optimiser", "w", rate=0.1, init=0)]
    return graph([real("w", n), real("y", n)], factors, y=rng.normal(size=n))


# Discrete


def hidden_markov(n: int, rng: Generator) -> Document:
    return classified(n, rng, [factor("table", "x[1:]", given="x[:-1]", probs=STICKY)])


def discrete_tree(n: int, rng: Generator) -> Document:
    link = factor("table", "x[1:]", given=[at("x", parents(n, rng))], probs=STICKY, name="link")
    return classified(n, rng, [link])


def triangles(n: int, rng: Generator) -> Document:
    links = [["x[1:]", "x[:-1]"], ["x[2:]", "x[:-2]"]]
    return classified(n, rng, [factor("potential", over, values=STICKY) for over in links])


def discrete_star(n: int, rng: Generator) -> Document:
    return classified(n, rng, [factor("table", "x[1:]", given="x[0]", probs=STICKY)])


def discrete_pairs(n: int, rng: Generator) -> Document:
    return classified(n - n % 2, rng, [factor("table", "x[1::2]", given="x[::2]", probs=STICKY)])


def potts(n: int, rng: Generator) -> Document:
    n, first, second = lattice(n)
    over = [at("x", first), at("x", second)]
    return classified(n, rng, [factor("potential", over, values=1 + 0.3 * np.eye(3))])


def scalars(n: int, rng: Generator, name: Callable[[int], str] = "x{}".format) -> Document:
    """A random tree in which every variable and every table is declared alone."""
    tables = rng.dirichlet([3, 3, 3], (n, 3)).tolist()
    factors = [factor("prior", name(0), probs=tables[0][0], name="f0")]
    for i, parent in enumerate(parents(n, rng).tolist(), 1):
        factors.append(factor("table", name(i), given=name(parent), probs=tables[i], name=f"f{i}"))
    return graph([discrete(name(i), 3) for i in range(n)], factors)


def worded_scalars(n: int, rng: Generator) -> Document:
    return scalars(n, rng, word)


def many_labels(n: int, rng: Generator) -> Document:
    """n readings, by label, of a variable with n labelled states."""
    labels = [word(i) for i in range(n)]
    variables = [{"name": "y", "type": "discrete", "states": labels, "count": n}]
    prior = factor("prior", "y", probs=np.full(n, 1 / n))
    return graph(variables, [prior], y=[labels[i] for i in rng.integers(n, size=n)])


# Neither


def coin(n: int, rng: Generator) -> Document:
    variables = [{"name": "x", "type": "simplex", "shape": [3]}, discrete("y", 3, n)]
    factors = [factor("prior", "x", concentration=1), factor("prior", "y", probs="x")]
    return graph(variables, factors, y=rng.integers(3, size=n))


def rates(n: int, rng: Generator) -> Document:
    """n rates, each with one count."""
    variables = [{"name": "x", "type": "positive", "count": n}, real("y", n)]
    prior = factor("prior", "x", family="gamma", shape=2, rate=1)
    return graph(variables, [prior, factor("poisson", "y", rate="x")], y=rng.poisson(2, n))


def _with_outliers(model: Document, n: int, given: Any) -> Document:
    model["variables"].append(discrete("broken", 2, n))
    model["factors"][-1].update(given=given, switch="broken", cov={"by_state": [0.5, 25]})
    model["factors"].append(factor("prior", "broken", probs=[0.9, 0.1]))
    return model


def sensors(n: int, rng: Generator) -> Document:
    """Each quantity is read by three sensors that may be broken."""
    model = independent(n, rng)
    model["variables"][0] = real("x", (n + 2) // 3)
    return _with_outliers(model, n, at("x", np.arange(n) // 3))


def outliers(n: int, rng: Generator) -> Document:
    return _with_outliers(walk(n, rng), n, "x")


def robust_regression(n: int, rng: Generator) -> Document:
    design = rng.normal(size=(n, 1, 6))
    reading = factor("gaussian", "y", A={"each": design})
    readings = design[:, 0] @ rng.normal(size=6) + rng.standard_t(3, size=n)
    variables = [real("x", shape=[6]), real("y", n)]
    model = graph(variables, [factor("prior", "x", cov=10), reading], y=readings)
    return _with_outliers(model, n, "x")


def response_curve(n: int, rng: Generator) -> Document:
    level = rng.normal(size=n)
    logit = {"formula": "exp(x[0]) * (level - x[1])", "with": {"level": {"each": level}}}
    factors = [factor("prior", "x", cov=2), factor("bernoulli", "y", logit=logit)]
    hits = (rng.logistic(size=n) < level).astype(int)
    return graph([real("x", shape=[2]), discrete("y", 2, n)], factors, y=hits)


def abilities(n: int, rng: Generator) -> Document:
    """n unknowns, each with one trial."""
    factors = [factor("prior", "x", cov=2), factor("bernoulli", "y", logit="x")]
    return graph([real("x", n), discrete("y", 2, n)], factors, y=rng.integers(2, size=n))


def ladder(n: int, rng: Generator) -> Document:
    """Each player meets the next."""
    game = factor("greater", "y", left="x[1:]", right="x[:-1]", cov=1)
    variables = [real("x", n), discrete("y", 2, n - 1)]
    return graph(variables, [factor("prior", "x", cov=2), game], y=rng.integers(2, size=n - 1))


def spread_abilities(n: int, rng: Generator) -> Document:
    """A ladder of players whose spread is unknown."""
    model = ladder(n, rng)
    model["variables"].append({"name": "spread", "type": "positive"})
    model["factors"][0]["cov"] = "spread"
    model["factors"].append(factor("prior", "spread", family="log_normal", location=0, scale=0.5))
    return model


def choices(n: int, rng: Generator) -> Document:
    variables = [real("x", shape=[7]), discrete("y", 7, n)]
    logits = {"formula": "x * t", "with": {"t": {"each": rng.normal(size=n)}}}
    factors = [factor("prior", "x", cov=9), factor("softmax", "y", logits=logits)]
    return graph(variables, factors, y=rng.integers(7, size=n))


def gamma_regression(n: int, rng: Generator) -> Document:
    variables = [real("x", shape=[5]), {"name": "k", "type": "positive"}]
    variables.append({"name": "y", "type": "positive", "count": n})
    rate = {"formula": "k * exp(t @ x)", "with": {"t": {"each": rng.normal(size=(n, 5))}}}
    factors = [
        factor("prior", "x", cov=9),
        factor("prior", "k", family="log_normal", location=0.5, scale=1),
        factor("prior", "y", family="gamma", shape="k", rate=rate),
    ]
    return graph(variables, factors, y=rng.gamma(2, 0.5, n))


def leagues(n: int, rng: Generator) -> Document:
    """Five leagues of n teams about one mean, each with a spread of its own."""
    variables, factors = [real("x")], [factor("prior", "x", cov=4)]
    for j in range(5):
        variables += [
            {"name": f"spread{j}", "type": "positive"},
            real(f"t{j}", n),
            real(f"k{j}", n),
        ]
        factors += [
            factor("prior", f"spread{j}", family="log_normal", location=0, scale=0.5),
            factor("gaussian", f"t{j}", mean="x", cov=f"spread{j}"),
            factor("binomial", f"k{j}", trials=10, logit=f"t{j}"),
        ]
    wins = {f"k{j}": rng.binomial(10, rng.beta(3, 3, n)).astype(float) for j in range(5)}
    return graph(variables, factors, **wins)


def unknown_dynamics(n: int, rng: Generator) -> Document:
    variables = [real("A", shape=[2, 2]), *(real(name, n, shape=[2]) for name in "xy")]
    variables += [{"name": name, "type": "positive"} for name in "qr"]
    factors = [factor("prior", name, family="log_normal", location=0, scale=1) for name in "qr"]
    factors += [
        factor("prior", "A", cov=1),
        factor("prior", "x[0]", cov=4),
        factor("gaussian", "x[1:]", given="x[:-1]", A="A", cov="q"),
        factor("gaussian", "y", given="x", cov="r"),
    ]
    x = rng.normal(size=(n, 2))
    for t in range(1, n):
        x[t] += [[0.8, 0.3], [-0.2, 0.6]] @ x[t - 1]
    return graph(variables, factors, y=x + rng.normal(size=(n, 2)))


def clusters(n: int, rng: Generator) -> Document:
    variables = [
        {"name": "shares", "type": "simplex", "shape": [3]},
        {"name": "tightness", "type": "covariance", "shape": [3, 2, 2]},
        *(real("x", 3, shape=[2]), discrete("z", 3, n), real("y", n, shape=[2])),
    ]
    by_state = {"mean": {"by_state": "x"}, "precision": {"by_state": "tightness"}}
    factors = [
        factor("prior", "shares", concentration=1),
        factor("prior", "x", cov=100),
        factor("prior", "tightness", family="wishart", degrees=3, scale=1),
        factor("prior", "z", probs="shares"),
        factor("gaussian", "y", switch="z", **by_state),
    ]
    return graph(variables, factors, y=rng.normal(size=(n, 2)) + 7 * rng.integers(3, size=(n, 1)))


def pendulum(n: int, rng: Generator) -> Document:
    mean = {"formula": "0.7 * before + 0.2 * sin(before)", "with": {"before": "x[:-1]"}}
    return observed(n, rng, [factor("gaussian", "x[1:]", mean=mean, cov=0.3)])


def track(n: int, rng: Generator) -> Document:
    """Poses along a line, each measured from the two before it."""

    def link(gap: int) -> Document:
        means = {"each": rng.normal([gap, 0, 0], 0.01, (n - gap, 3))}
        return factor("between", f"x[{gap}:]", given=f"x[:-{gap}]", mean=means, cov=1e-4)

    variables = [{"name": "x", "type": "pose2", "count": n}]
    return {"variables": variables, "factors": [link(1), link(2)], "data": {"x[0]": [0, 0, 0]}}
