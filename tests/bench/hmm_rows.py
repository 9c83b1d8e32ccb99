"""Hidden Markov models with categorical or Gaussian readings: posteriors, and a Baum-Welch step."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from bench import Bench, Result, Row, SelfTimed, time_rounds
from numpy.typing import NDArray

STEPS = 100_000
SYMBOLS = 20

Readings = NDArray[Any]


class Model:
    """The chain. A subclass adds the readings, and their parameters."""

    label: str
    reading: dict[str, Any]  # its variable's type
    in_hmmlearn: dict[str, str]  # the attribute that holds each parameter

    def __init__(self, states: int) -> None:
        self.states, self.rng = states, np.random.default_rng(states)
        self.start = self.rng.dirichlet(np.ones(states))
        self.parameters = {"transition": self.rng.dirichlet(np.ones(states), states)}
        self.types = {"transition": "simplex"}

    def draw(self, rng: np.random.Generator) -> Readings:
        raise NotImplementedError

    def emission(self, given: dict[str, Any]) -> dict[str, Any]:
        """The factor of the readings, from the parameters' values or names."""
        raise NotImplementedError

    def log_likelihoods(self, jnp: Any, readings: Readings) -> Any:
        raise NotImplementedError

    def blank_peer(self, **options: Any) -> Any:
        raise NotImplementedError

    def graph(self, learned: bool) -> dict[str, Any]:
        variables: list[dict[str, Any]] = [
            {"name": "z", "type": "discrete", "states": self.states, "count": STEPS},
            {"name": "y", **self.reading, "count": STEPS},
        ]
        factors: list[dict[str, Any]] = [{"type": "prior", "of": "z[0]", "probs": self.start}]
        given: dict[str, Any] = dict(self.parameters)
        for name, value in self.parameters.items() if learned else ():
            variables.append({"name": name, "type": self.types[name], "shape": value.shape})
            factors.append({"type": "optimiser", "of": name, "init": value, "rule": "em"})
            given[name] = name
        factors += [
            {"type": "table", "of": "z[1:]", "given": ["z[:-1]"], "probs": given["transition"]},
            self.emission(given),
        ]
        return {"variables": variables, "factors": factors}

    def hmmlearn(self) -> Any:
        peer = self.blank_peer(implementation="scaling", n_iter=1, init_params="")
        peer.startprob_ = self.start
        for name, value in self.parameters.items():
            setattr(peer, self.in_hmmlearn[name], value.reshape(self.states, -1))
        return peer


class Categorical(Model):
    label = ""
    reading = {"type": "discrete", "states": SYMBOLS}  # noqa: RUF012
    in_hmmlearn = {"transition": "transmat_", "emission": "emissionprob_"}  # noqa: RUF012

    def __init__(self, states: int) -> None:
        super().__init__(states)
        self.parameters["emission"] = self.rng.dirichlet(np.ones(SYMBOLS), states)
        self.types["emission"] = "simplex"

    def draw(self, rng: np.random.Generator) -> Readings:
        return rng.integers(SYMBOLS, size=STEPS, dtype=np.uint8)

    def emission(self, given: dict[str, Any]) -> dict[str, Any]:
        return {"type": "table", "of": "y", "given": ["z"], "probs": given["emission"]}

    def log_likelihoods(self, jnp: Any, readings: Readings) -> Any:
        return jnp.log(self.parameters["emission"].T)[readings]

    def blank_peer(self, **options: Any) -> Any:
        from hmmlearn.hmm import CategoricalHMM

        return CategoricalHMM(self.states, n_features=SYMBOLS, params="te", **options)


class Gaussian(Model):
    label = "-gaussian"
    reading = {"type": "real"}  # noqa: RUF012
    in_hmmlearn = {"transition": "transmat_", "means": "means_", "variances": "covars_"}  # noqa: RUF012

    def __init__(self, states: int) -> None:
        super().__init__(states)
        self.parameters["means"] = self.rng.normal(0, 2, states)
        self.parameters["variances"] = self.rng.uniform(0.5, 1.5, states)
        self.types |= {"means": "real", "variances": "positive"}

    def draw(self, rng: np.random.Generator) -> Readings:
        return rng.normal(0, 2, STEPS)

    def emission(self, given: dict[str, Any]) -> dict[str, Any]:
        by_state = {"mean": {"by_state": given["means"]}, "cov": {"by_state": given["variances"]}}
        return {"type": "gaussian", "of": "y", "switch": "z", **by_state}

    def log_likelihoods(self, jnp: Any, readings: Readings) -> Any:
        means, variances = self.parameters["means"], self.parameters["variances"]
        return -0.5 * ((readings[:, None] - means) ** 2 / variances + np.log(2 * np.pi * variances))

    def blank_peer(self, **options: Any) -> Any:
        from hmmlearn.hmm import GaussianHMM

        return GaussianHMM(self.states, covars_prior=0, params="tmc", **options)


def dynamax_smoother(model: Model) -> Callable[[Readings], Any]:
    """Compiled, in double precision, so that all but the posteriors and log Z is left out."""
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.hidden_markov_model import hmm_smoother

    start, transition = map(jax.numpy.asarray, (model.start, model.parameters["transition"]))

    def smooth(readings: Readings) -> Any:
        posterior = hmm_smoother(start, transition, model.log_likelihoods(jax.numpy, readings))
        return posterior.marginal_loglik, posterior.smoothed_probs

    compiled = jax.jit(smooth)
    return lambda readings: jax.block_until_ready(compiled(readings))


def posteriors(kind: type[Model], states: int, bench: Bench) -> Result:
    model = kind(states)
    graph = bench.shipped.create("hmm", model.graph(learned=False))
    hmmlearn = model.hmmlearn()

    def ours(readings: Readings) -> Any:
        answer = graph.infer({"y": readings}, beliefs=["z"])
        return -answer.free_energy, answer["z"].probs

    peers = {
        "hmmlearn": lambda readings: hmmlearn.score_samples(readings[:, None]),
        "dynamax": dynamax_smoother(model),
    }
    result = bench.race(model.draw, ours, peers)
    return replace(result, note=bench.memory_note(STEPS * (states + 1)))


def baum_welch(kind: type[Model], states: int, bench: Bench) -> Result:
    """Like the peer, we fit to data that we do not keep. The new parameters go to disk."""
    model = kind(states)
    graph = bench.shipped.create("hmm", model.graph(learned=True))

    def step(take: Callable[[Readings], Any], readings: Readings) -> SelfTimed:
        graph.set_parameters(model.parameters)
        start = time.perf_counter()
        learned = take(readings).parameters
        arrays = [learned[name] for name in model.parameters]
        return SelfTimed(time.perf_counter() - start, arrays)

    def on_a_case(readings: Readings) -> Any:
        return graph.train(cases=[{"y": readings}], steps=1)

    def on_kept_data(readings: Readings) -> Any:
        graph.clamp({"y": readings})
        return graph.optimise(1)

    def hmmlearn(readings: Readings) -> SelfTimed:
        peer = model.hmmlearn()
        start = time.perf_counter()
        peer.fit(readings[:, None])
        seconds = time.perf_counter() - start
        return SelfTimed(seconds, [getattr(peer, name) for name in model.in_hmmlearn.values()])

    result = bench.race(model.draw, partial(step, on_a_case), {"hmmlearn": hmmlearn})
    kept = time_rounds(model.draw, partial(step, on_kept_data))
    return replace(result, note=f"{kept * 1e3:.3g} ms with the data stored too")


POSTERIOR_TARGETS = {2: 2, 3: 2, 4: 2, 5: 2, 6: 2, 12: 3, 16: 3, 20: 3, 50: 5, 64: 5}
CASES = [(kind, states) for kind in (Categorical, Gaussian) for states in POSTERIOR_TARGETS]

ROWS = [
    Row(
        f"hmm{kind.label}/{states}",
        f"Hidden Markov posteriors, {STEPS:,} {kind.__name__.lower()} readings, {states} states",
        POSTERIOR_TARGETS[states],
        partial(posteriors, kind, states),
    )
    for kind, states in CASES
] + [
    Row(
        f"baum-welch{kind.label}/{states}",
        f"One Baum-Welch step, {STEPS:,} {kind.__name__.lower()} readings, {states} states",
        5,
        partial(baum_welch, kind, states),
    )
    for kind, states in CASES
]
