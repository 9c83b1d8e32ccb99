"""Switching models, and their posteriors by dense algebra over every joint state."""

import itertools

import numpy as np
from scipy.special import logsumexp

STAY = np.array([[0.8, 0.2], [0.3, 0.7]])
START = np.array([0.6, 0.4])
MOVES = np.array([[[0.9, 0.2], [0.0, 0.8]], [[0.3, -0.5], [0.4, 0.6]]])
DRIFTS = np.array([[0.0, 0.1], [1.0, -0.5]])
NOISES = np.array([[[0.3, 0.1], [0.1, 0.2]], [[1.0, -0.2], [-0.2, 0.8]]])
DESIGN = np.array([[1.0, 0.5]])
BLURS = np.array([0.2, 0.7])


def switching(steps, learned=False):
    """A state in the plane. One Markov switch chooses its dynamics and its readings' noise."""
    variables = [
        {"name": "s", "type": "discrete", "states": 2, "count": steps},
        {"name": "x", "type": "real", "shape": [2], "count": steps},
        {"name": "y", "type": "real", "count": steps},
    ]
    given = {"A": MOVES, "b": DRIFTS, "R": BLURS, "P": STAY, "m": np.zeros(2)}
    factors = []
    if learned:
        for name, value in given.items():
            domain = {"R": "positive", "P": "simplex"}.get(name, "real")
            variables.append({"name": name, "type": domain, "shape": value.shape})
            factors.append({"type": "optimiser", "of": name, "init": value})
        given = {name: name for name in given}
    move = {
        "A": {"by_state": given["A"]},
        "mean": {"by_state": given["b"]},
        "cov": {"by_state": NOISES},
    }
    read = {"A": DESIGN, "cov": {"by_state": given["R"]}}
    factors += [
        {"name": "first", "type": "prior", "of": "s[0]", "probs": START},
        {"name": "stay", "type": "table", "of": "s[1:]", "given": "s[:-1]", "probs": given["P"]},
        {"name": "start", "type": "prior", "of": "x[0]", "mean": given["m"], "cov": 1},
        {
            "name": "move",
            "type": "gaussian",
            "of": "x[1:]",
            "given": "x[:-1]",
            "switch": "s[1:]",
            **move,
        },
        {"name": "read", "type": "gaussian", "of": "y", "given": "x", "switch": "s", **read},
    ]
    return {"variables": variables, "factors": factors}


class Enumeration:
    """That model's Gaussian for every path of the switch, over all of x and then all of y."""

    def __init__(self, known, states=None):
        steps = len(known) // 3
        allowed = [[0, 1] if s is None else [s] for s in states or [None] * steps]
        self.paths = np.array(list(itertools.product(*allowed)))
        parts = [self.given(path, known) for path in self.paths]
        logs, peaks, self.means, self.covs, energies = map(np.array, zip(*parts, strict=True))
        self.free_energy = -logsumexp(logs)
        self.weights = np.exp(logs + self.free_energy)
        self.best, self.least_energy = peaks.argmax(), -peaks.max()
        self.energy = self.weights @ energies
        self.mean = self.weights @ self.means
        apart = self.means - self.mean
        self.cov = np.einsum(
            "k,kij->ij", self.weights, self.covs + apart[:, None] * apart[..., None]
        )
        self.second_state = self.weights @ self.paths

    @staticmethod
    def given(path, known):
        steps = len(path)
        rows, offset, noise = np.eye(3 * steps), np.zeros(3 * steps), np.eye(3 * steps)
        for t, state in enumerate(path):
            here = slice(2 * t, 2 * t + 2)
            if t > 0:
                rows[here, 2 * t - 2 : 2 * t] = -MOVES[state]
                offset[here], noise[here, here] = DRIFTS[state], NOISES[state]
            rows[2 * steps + t, here] = -DESIGN
            noise[2 * steps + t, 2 * steps + t] = BLURS[state]
        free, weight = np.isnan(known), np.linalg.inv(noise)
        mean, cov = np.nan_to_num(known), np.zeros_like(noise)
        spread = np.linalg.inv(rows[:, free].T @ weight @ rows[:, free])
        mean[free] = spread @ rows[:, free].T @ weight @ (offset - rows @ mean)
        cov[np.ix_(free, free)] = spread
        residual = rows @ mean - offset
        peak = np.log(START[path[0]]) + np.log(STAY[path[:-1], path[1:]]).sum()
        peak -= (residual @ weight @ residual + np.linalg.slogdet(2 * np.pi * noise)[1]) / 2
        log_z = peak + np.linalg.slogdet(2 * np.pi * spread)[1] / 2
        return log_z, peak, mean, cov, free.sum() / 2 - peak


def with_gaps(steps, seed=0, pinned=()):
    """Missing readings, a half-known state, a known one with its reading, and a known switch.

    The truth also takes it that the `pinned` switches alternate.
    """
    known = np.full(3 * steps, np.nan)
    known[2 * steps :] = np.random.default_rng(seed).normal(1, 1.5, steps)
    known[[2 * steps + 1, -1]] = np.nan
    known[[4, 8, 9]] = 0.5, 1.0, -0.3
    states = [None] * steps
    states[3] = 1
    data = {"x": known[: 2 * steps].reshape(-1, 2), "y": known[2 * steps :], "s": states}
    states = [t % 2 if t in pinned else state for t, state in enumerate(states)]
    return data, Enumeration(known, states)


def flatten(record, key=None):
    x, y = (np.array(record[name] if key is None else record[name][key]) for name in "xy")
    return np.concatenate([x.reshape(*y.shape[:-1], -1), y], axis=-1)


def variances(beliefs):
    return np.r_[np.einsum("tii->ti", beliefs["x"]["cov"]).ravel(), beliefs["y"]["cov"]]


def level(steps, moves, blurs, rate):
    return {
        "variables": [
            {"name": "s", "type": "discrete", "states": 2, "count": steps},
            {"name": "x", "type": "real", "count": steps},
            {"name": "y", "type": "real", "count": steps},
        ],
        "factors": [
            {"type": "prior", "of": "s", "probs": [1 - rate, rate]},
            {"type": "prior", "of": "x[0]", "mean": 0, "cov": 100},
            {
                "type": "gaussian",
                "of": "x[1:]",
                "given": "x[:-1]",
                "switch": "s[1:]",
                "cov": {"by_state": moves},
            },
            {
                "type": "gaussian",
                "of": "y",
                "given": "x",
                "switch": "s",
                "cov": {"by_state": blurs},
            },
        ],
    }
