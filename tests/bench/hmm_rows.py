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

    def emit(self, rng: np.random.Generator, states: Readings) -> Readings:
        raise NotImplementedError

    def spread_out(self) -> None:
        """Makes the states so unlike that a fit has one clear optimum."""

    def emission(self, given: dict[str, Any]) -> dict[str, Any]:
        """The factor of the readings, from the parameters' values or names."""
        raise NotImplementedError

    def log_likelihoods(self, jnp: Any, readings: Readings) -> Any:
        raise NotImplementedError

    def blank_peer(self, **options: Any) -> Any:
        raise NotImplementedError

    def graph(self, rule: str | None, steps: int = STEPS) -> dict[str, Any]:
        """With no rule, the parameters are constants."""
        variables: list[dict[str, Any]] = [
            {"name": "z", "type": "discrete", "states": self.states, "count": steps},
            {"name": "y", **self.reading, "count": steps},
        ]
        factors: list[dict[str, Any]] = [{"type": "prior", "of": "z[0]", "probs": self.start}]
        given: dict[str, Any] = dict(self.parameters)
        for name, value in self.parameters.items() if rule else ():
            variables.append({"name": name, "type": self.types[name], "shape": value.shape})
            factors.append({"type": "optimiser", "of": name, "init": value, "rule": rule})
            given[name] = name
        factors += [
            {"type": "table", "of": "z[1:]", "given": ["z[:-1]"], "probs": given["transition"]},
            self.emission(given),
        ]
        return {"variables": variables, "factors": factors}

    def hmmlearn(self, n_iter: int = 1, **options: Any) -> Any:
        peer = self.blank_peer(implementation="scaling", n_iter=n_iter, init_params="", **options)
        peer.startprob_ = self.start
        for name, value in self.parameters.items():
            setattr(peer, self.in_hmmlearn[name], value if value.ndim > 1 else value[:, None])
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

    def emit(self, rng: np.random.Generator, states: Readings) -> Readings:
        bounds = self.parameters["emission"].cumsum(1)[states, :-1]
        return np.asarray((rng.random((len(states), 1)) > bounds).sum(1), np.uint8)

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

    def emit(self, rng: np.random.Generator, states: Readings) -> Readings:
        return rng.normal(self.parameters["means"][states])

    def spread_out(self) -> None:
        self.parameters["means"] = 2.0 * np.arange(self.states)

    def emission(self, given: dict[str, Any]) -> dict[str, Any]:
        by_state = {"mean": {"by_state": given["means"]}, "cov": {"by_state": given["variances"]}}
        return {"type": "gaussian", "of": "y", "switch": "z", **by_state}

    def log_likelihoods(self, jnp: Any, readings: Readings) -> Any:
        means, variances = self.parameters["means"], self.parameters["variances"]
        return -0.5 * ((readings[:, None] - means) ** 2 / variances + np.log(2 * np.pi * variances))

    def blank_peer(self, **options: Any) -> Any:
        from hmmlearn.hmm import GaussianHMM

        return GaussianHMM(self.states, covars_prior=0, params="tmc", **options)


class Vectors(Gaussian):
    """Gaussian readings with full covariances, or diagonal ones."""

    def __init__(self, states: int, size: int, kind: str) -> None:
        super().__init__(states)
        self.reading = {"type": "real", "shape": [size]}
        self.parameters["means"] = self.rng.normal(0, 2 / size**0.5, (states, size))
        self.parameters["variances"] = np.full((states, size), 1.2)
        self.kind = kind
        if kind == "full":
            self.parameters["variances"] = np.tile(np.eye(size) + 0.2, (states, 1, 1))
            self.types["variances"] = "covariance"

    def spread_out(self) -> None:
        """They are already."""

    def blank_peer(self, **options: Any) -> Any:
        peer = super().blank_peer(covariance_type=self.kind, **options)
        peer.n_features = self.reading["shape"][0]
        return peer


class Poisson(Model):
    reading = {"type": "real"}  # noqa: RUF012
    in_hmmlearn = {"transition": "transmat_", "rates": "lambdas_"}  # noqa: RUF012

    def __init__(self, states: int) -> None:
        super().__init__(states)
        self.parameters["rates"] = np.arange(1.0, states + 1) ** 2
        self.types["rates"] = "positive"

    def emit(self, rng: np.random.Generator, states: Readings) -> Readings:
        return rng.poisson(self.parameters["rates"][states])

    def emission(self, given: dict[str, Any]) -> dict[str, Any]:
        rate = {"formula": "each[z]", "with": {"each": given["rates"]}}
        return {"type": "poisson", "of": "y", "rate": rate}

    def blank_peer(self, **options: Any) -> Any:
        from hmmlearn.hmm import PoissonHMM

        return PoissonHMM(self.states, params="tl", **options)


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
    graph = bench.shipped.create("hmm", model.graph(None))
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
    graph = bench.shipped.create("hmm", model.graph("em"))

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
