"""Hidden Markov models fitted to convergence, and on many sequences of unequal lengths."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from bench import Bench, Result, Row, SelfTimed, time_rounds
from hmm_rows import Categorical, Gaussian, Model, Poisson, Readings, Vectors

LEAST_GAIN = 1e-4  # of the log likelihood in a step, at which the peer stops
SETS = {  # how many sequences, and the least and the greatest length
    "one": (1, 20_000, 20_000),
    "long": (100, 20, 400),
    "short": (2_000, 5, 15),
}


def sequences(model: Model, size: str, rng: np.random.Generator) -> list[Readings]:
    """From the model's own readings, and states that last ten steps on average."""
    count, least, most = SETS[size]
    drawn = []
    for length in rng.integers(least, most + 1, count):
        states = rng.integers(model.states, size=length + 1)
        drawn.append(model.emit(rng, states[np.cumsum(rng.random(length) < 0.1)]))
    return drawn


def as_cases(drawn: list[Readings]) -> list[dict[str, Any]]:
    return [{f"y[:{len(readings)}]": readings} for readings in drawn]


def joined(drawn: list[Readings]) -> tuple[Readings, list[int]]:
    lengths = [len(readings) for readings in drawn]
    return np.concatenate(drawn).reshape(sum(lengths), -1), lengths


def fit(model: Model, size: str, bench: Bench, steps: int | None = None) -> Result:
    """So many steps of EM; or else each side by its own rule, from one start to one optimum."""
    model.spread_out()
    graph = bench.shipped.create("hmm", model.graph("em" if steps else "auto", SETS[size][2]))
    taken = {}

    def ours(drawn: list[Readings]) -> SelfTimed:
        graph.set_parameters(model.parameters)
        start = time.perf_counter()
        answer = graph.train(cases=as_cases(drawn), steps=steps)
        taken["ours"] = answer.steps
        return SelfTimed(time.perf_counter() - start, [-answer.free_energy])

    def hmmlearn(drawn: list[Readings]) -> SelfTimed:
        peer, given = model.hmmlearn(n_iter=steps or 5000, tol=LEAST_GAIN), joined(drawn)
        start = time.perf_counter()
        peer.fit(*given)
        taken["peer"] = peer.monitor_.iter
        return SelfTimed(time.perf_counter() - start, [peer.score(*given)])

    result = bench.race(partial(sequences, model, size), ours, {"hmmlearn": hmmlearn}, 1e-7)
    return replace(result, note=f"{taken['ours']} steps against {taken['peer']}")


def posteriors(model: Model, size: str, bench: Bench) -> Result:
    """Like the peer, we take the sequences end to end. Our time includes making their graph."""
    peer, draw = model.hmmlearn(), partial(sequences, model, size)
    padded = bench.shipped.create("padded", model.graph(None, SETS[size][2]))

    def end_to_end(drawn: list[Readings]) -> Any:
        readings, lengths = joined(drawn)
        starts = np.cumsum([0, *lengths[:-1]])
        others = np.delete(np.arange(len(readings), dtype=np.int32), starts)
        document = model.graph(None, len(readings))
        prior, link, _ = document["factors"]
        prior["of"], link["of"], link["given"] = (
            {"var": "z", "index": steps} for steps in (starts, others, others - 1)
        )
        graph = bench.shipped.create("joined", document, replace=True)
        return [graph.infer({"y": readings.squeeze()}, beliefs=["z"])["z"].probs]

    def apart(drawn: list[Readings]) -> Any:
        return [
            case["z"].probs for case in padded.infer(cases=as_cases(drawn), beliefs=["z"]).cases
        ]

    peers = {"hmmlearn": lambda drawn: [peer.predict_proba(*joined(drawn))]}
    result = bench.race(draw, end_to_end, peers)
    return replace(result, note=f"{time_rounds(draw, apart) * 1e3:.3g} ms as `cases`")


def described(name: str, size: str) -> str:
    count, least, most = SETS[size]
    if count == 1:
        return f"{most:,} {name} readings, 4 states"
    return f"{count:,} sequences of {least} to {most} {name} readings, 4 states"


MODELS = {
    "categorical": Categorical(4),
    "gaussian": Gaussian(4),
    "poisson": Poisson(4),
    "12-vector": Vectors(4, 12, "full"),
    "39-diagonal": Vectors(4, 39, "diag"),
}


def row(family: str, work: str, measure: Callable[..., Result], name: str, size: str) -> Row:
    return Row(
        f"{family}/{name}/{size}",
        f"{work} {described(name, size)}",
        2,
        partial(measure, MODELS[name], size),
    )


MANY = list(product(("categorical", "gaussian"), ("long", "short")))

ROWS = [
    *(row("hmm-fit", "A fit to", fit, *case) for case in product(MODELS, SETS)),
    *(row("hmm-step", "One Baum-Welch step on", partial(fit, steps=1), *case) for case in MANY),
    *(row("hmm-sequences", "Posteriors of", posteriors, *case) for case in MANY),
]
