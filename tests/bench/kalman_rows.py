"""The Kalman smoother, with covariances."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from bench import Bench, Result, Row, SelfTimed
from engine import engine_pipe
from numpy.typing import NDArray

STEPS = 100_000
ROUNDS = 7  # at least: a virtual machine may take the first two to back so much fresh memory

Array = NDArray[np.float64]
Smoother = Callable[[Array], Any]  # readings to (means, covariances, log Z)


@dataclass(frozen=True)
class Model:
    """The transition and the design are one matrix, or one for each step."""

    transition: Array
    process_noise: Array
    design: Array
    reading_noise: Array
    prior: Array

    @staticmethod
    def random(states: int, readings: int) -> Model:
        """Stable, with dense matrices throughout."""
        rng = np.random.default_rng([states, readings])

        def covariance(size: int) -> Array:
            root = rng.normal(size=(size, size))
            return root @ root.T / size + 0.5 * np.eye(size)

        rotation = np.linalg.qr(rng.normal(size=(states, states)))[0]
        design = rng.normal(size=(readings, states))
        noises = 0.1 * covariance(states), covariance(readings)
        return Model(0.95 * rotation, noises[0], design, noises[1], 10 * np.eye(states))

    def varied(self, steps: int) -> Model:
        rng = np.random.default_rng(steps)
        return replace(
            self,
            transition=self.transition * rng.uniform(0.9, 1, (steps, 1, 1)),
            design=self.design + 0.1 * rng.normal(size=(steps, *self.design.shape)),
        )

    def graph(self, steps: int) -> dict[str, Any]:
        readings, states = self.design.shape[-2:]
        varies = self.design.ndim == 3
        transition = {"each": self.transition[:-1]} if varies else self.transition
        design = {"each": self.design} if varies else self.design
        link = {"of": "x[1:]", "given": "x[:-1]", "A": transition, "cov": self.process_noise}
        site = {"of": "y", "given": "x", "A": design, "cov": self.reading_noise}
        return {
            "variables": [
                {"name": "x", "type": "real", "shape": [states], "count": steps},
                {"name": "y", "type": "real", "shape": [readings], "count": steps},
            ],
            "factors": [
                {"type": "prior", "of": "x[0]", "mean": 0, "cov": self.prior},
                {"type": "gaussian", **link},
                {"type": "gaussian", **site},
            ],
        }

    def draw(self, rng: np.random.Generator, steps: int = STEPS, missing: float = 0) -> Array:
        """Each number goes missing on its own, so most gaps in a vector are partial."""
        readings = rng.normal(size=(steps, len(self.reading_noise)))
        if missing:
            readings[rng.random(readings.shape) < missing] = np.nan
        return readings


def over_http(bench: Bench, model: Model, steps: int = STEPS) -> Smoother:
    graph = bench.client.create(model.graph(steps))

    def smooth(readings: Array) -> Any:
        answer = graph.post("infer", {"data": {"y": readings}, "beliefs": ["x"]}, binary=True)
        belief = answer["beliefs"]["x"]
        return belief["mean"], belief["cov"], -answer["free_energy"]

    return smooth


def in_engine(bench: Bench, model: Model) -> Smoother:
    """Through engine.c, which keeps the time."""
    ask, size = engine_pipe(bench), len(model.prior)

    def smooth(readings: Array) -> SelfTimed:
        reply = ask({"y": readings}, 2 + STEPS * (size + size**2))
        means, covs = np.split(reply[2:], [STEPS * size])
        return SelfTimed(
            reply[0], (means.reshape(-1, size), covs.reshape(-1, size, size), reply[1])
        )

    ask(model.graph(STEPS), 0)
    return smooth


def jax_scan(model: Model) -> Smoother:
    """A filter and a Rauch-Tung-Striebel smoother on scalars, compiled as one function."""
    import jax

    jax.config.update("jax_enable_x64", True)
    a, q, h, r, prior = (matrix.item() for matrix in astuple(model))

    def forward(prediction: Any, reading: Any) -> Any:
        mean, variance = prediction
        innovation, spread = reading - h * mean, h * h * variance + r
        mean, variance = mean + h * variance / spread * innovation, variance * r / spread
        return (a * mean, a * a * variance + q), (mean, variance, innovation, spread)

    def backward(later: Any, filtered: Any) -> Any:
        mean, variance = filtered
        predicted = a * a * variance + q
        gain = a * variance / predicted
        smoothed = mean + gain * (later[0] - a * mean), variance + gain**2 * (later[1] - predicted)
        return smoothed, smoothed

    def smooth(readings: Any) -> Any:
        last, (*filtered, innovations, spreads) = jax.lax.scan(forward, (0.0, prior), readings)
        means, variances = jax.lax.scan(backward, last, filtered, reverse=True)[1]
        misfit = jax.numpy.log(2 * np.pi * spreads) + innovations**2 / spreads
        return means, variances, -misfit.sum() / 2

    compiled = jax.jit(smooth)
    return lambda readings: [np.asarray(array) for array in compiled(readings[:, 0])]


def statsmodels_peers(model: Model) -> dict[str, Smoother]:
    """Its low-level smoother, asked for the states alone, with the steady-state shortcut on."""
    from statsmodels.tsa.statespace import kalman_smoother

    design, transition = (
        np.asfortranarray(np.moveaxis(matrix, 0, -1) if matrix.ndim == 3 else matrix)
        for matrix in (model.design, model.transition)
    )

    def smooth(univariate: bool, readings: Array) -> Any:
        smoother = kalman_smoother.KalmanSmoother(
            *model.design.shape[-2:],
            nobs=len(readings),
            design=design,
            obs_cov=model.reading_noise,
            transition=transition,
            selection=np.eye(len(model.prior)),
            state_cov=model.process_noise,
            smoother_output=kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV,
        )
        smoother.filter_univariate = univariate
        smoother.initialize_known(np.zeros(len(model.prior)), model.prior)
        smoother.bind(readings)
        result = smoother.smooth()
        return result.smoothed_state.T, result.smoothed_state_cov.T, result.llf_obs.sum()

    return {
        "statsmodels": partial(smooth, False),
        "statsmodels, univariate": partial(smooth, True),
    }


def dynamax_peer(model: Model) -> Smoother:
    """Compiled as one function of the readings. It takes no gaps."""
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.linear_gaussian_ssm.inference import lgssm_smoother, make_lgssm_params

    varies = model.transition.ndim == 3
    parameters = make_lgssm_params(
        np.zeros(len(model.prior)),
        model.prior,
        np.roll(model.transition, 1, 0) if varies else model.transition,  # by the step it leads to
        model.process_noise,
        model.design,
        model.reading_noise,
    )

    def smooth(given: Any, readings: Any) -> Any:
        result = lgssm_smoother(given, readings)
        return result.smoothed_means, result.smoothed_covariances, result.marginal_loglik

    compiled = partial(jax.jit(smooth), jax.device_put(parameters))
    return lambda readings: [np.asarray(array) for array in compiled(readings)]


def against_peers(sizes: tuple[int, int], kind: str, steps: int, bench: Bench) -> Result:
    states, readings = sizes
    model = Model.random(*sizes).varied(steps) if kind == "-varying" else Model.random(*sizes)
    draw = partial(model.draw, steps=steps, missing=0.1 if kind == "-gaps" else 0)
    peers = statsmodels_peers(model)
    if kind != "-gaps":
        peers["dynamax"] = dynamax_peer(model)
    result = bench.race(draw, over_http(bench, model, steps), peers, 1e-7, fewest=ROUNDS)
    held = steps * (readings + states + states**2) + model.transition.size + model.design.size
    return replace(result, note=bench.memory_note(held))


def against_jax(bench: Bench) -> Result:
    model = Model.random(1, 1)
    return bench.race(model.draw, in_engine(bench, model), {"JAX scan": jax_scan(model)})


def million_steps(bench: Bench) -> Result:
    model, steps = Model.random(1, 1), 1_000_000
    smooth = over_http(bench, model, steps)
    for seed in range(3):
        smooth(model.draw(np.random.default_rng(seed), steps))
    return bench.memory(100e6)


KINDS = {"": "", "-gaps": ", a tenth missing", "-varying": ", new matrices at each step"}


def smoother_row(
    states: int, readings: int, target: float, kind: str = "", steps: int = STEPS
) -> Row:
    return Row(
        f"kalman{kind}/{states}/{readings}",
        f"Kalman smoother, {steps:,} steps, {states}/{readings}{KINDS[kind]}",
        target,
        partial(against_peers, (states, readings), kind, steps),
    )


ROWS = [
    smoother_row(1, 1, 20),
    smoother_row(3, 1, 8),
    smoother_row(4, 2, 8),
    smoother_row(16, 8, 3),
    Row("kalman-engine/1/1", f"Kalman smoother, {STEPS:,} steps, 1/1, engine", 4, against_jax),
    smoother_row(1, 1, 3, "-gaps"),
    smoother_row(4, 2, 3, "-gaps"),
    smoother_row(6, 3, 3, "-gaps"),
    smoother_row(16, 8, 3, "-gaps"),
    smoother_row(20, 7, 3, "-gaps", 30_000),
    smoother_row(50, 10, 3, "-gaps", 10_000),
    smoother_row(5, 2, 3, "-varying"),
    smoother_row(12, 4, 3, "-varying", 50_000),
    smoother_row(20, 7, 3, "-varying", 30_000),
    smoother_row(50, 10, 3, "-varying", 10_000),
    Row("kalman-memory", "A million-step scalar chain, smoothed", 1, million_steps),
]
