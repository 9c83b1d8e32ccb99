"""Variational message passing, against quadrature and updates written out here."""

import numpy as np
import pytest
import scipy.integrate
from scipy import stats
from scipy.special import digamma, logsumexp, multigammaln, softmax
from variational_models import (
    assert_never_rises,
    dirichlet_divergence,
    expected_logs,
    formula,
    gamma_divergence,
    gaussian,
    infer,
    level_model,
    log_beta,
    markov_model,
    mixture_model,
    near,
    prior,
    variable,
)

# Real unknowns beside the parameters


def linear_mean_field(blocks, known):
    """Each block (M, o, a0, b0) is rows M x - o ~ N(0, 1 / t) with t ~ Gamma(a0, b0). The `known`
    rows (M, o, variances) have known noise. Gives x's moments, each E[t], and the bound."""
    matrix, offset, variances = known
    t = np.full(len(blocks), 1e-3)
    for _ in range(5000):
        precision = matrix.T @ (matrix / variances[:, None])
        shift = matrix.T @ (offset / variances)
        for (m, o, _, _), weight in zip(blocks, t, strict=True):
            precision, shift = precision + weight * m.T @ m, shift + weight * m.T @ o
        cov = np.linalg.inv(precision)
        mean = cov @ shift
        squares = [
            (m @ mean - o) ** 2 + np.sum(m @ cov * m, axis=1) for m, o, *_ in [*blocks, known]
        ]
        a = np.array([a0 + len(o) / 2 for _, o, a0, _ in blocks])
        b = np.array(
            [block[3] + s.sum() / 2 for block, s in zip(blocks, squares[:-1], strict=True)]
        )
        t, last = a / b, t
        if np.allclose(t, last, rtol=1e-12, atol=0):
            break
    bound = stats.multivariate_normal(mean, cov).entropy()
    bound -= np.sum(squares[-1] / variances + np.log(2 * np.pi * variances)) / 2
    for (_, o, a0, b0), s, ak, bk in zip(blocks, squares[:-1], a, b, strict=True):
        bound += len(o) / 2 * (digamma(ak) - np.log(2 * np.pi * bk)) - ak / bk * s.sum() / 2
        bound -= gamma_divergence(ak, bk, a0, b0)
    return mean, cov, t, bound


def test_a_regression_and_its_prediction(client):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(41, 3))
    y = x[:40] @ [1, -2, 0.5] + 0.7 * rng.normal(size=40)
    graph = client.create(
        {
            "variables": [
                variable("w", shape=[3]),
                variable("t", "positive"),
                variable("y", count=41),
            ],
            "factors": [
                prior("w", cov=10),
                prior("t", "gamma", shape=2, rate=1),
                gaussian("y", given="w", A={"each": x[:, None, :]}, precision="t"),
            ],
            "data": {"y[:40]": y},
        }
    )
    _, _, t, bound = linear_mean_field(
        [(x[:40], y, 2, 1)], (np.eye(3), np.zeros(3), np.full(3, 10))
    )
    answer = infer(graph)
    beliefs = answer["beliefs"]
    assert answer["report"]["converged"]
    assert not answer["report"]["exact"]
    assert answer["report"]["free_energy"] == "variational"
    assert -answer["free_energy"] == near(bound)
    assert beliefs["t"]["mean"] == near(t[0], 1e-7)
    integrated = infer(graph, method="grid")["beliefs"]
    for name in "wy":
        assert beliefs[name]["mean"] == pytest.approx(integrated[name]["mean"], abs=1e-4)
        assert beliefs[name]["cov"] == pytest.approx(integrated[name]["cov"], rel=0.005, abs=1e-6)

    def joint(precision):
        spread = 10 * x[:40] @ x[:40].T + np.eye(40) / precision
        return np.exp(stats.multivariate_normal(cov=spread).logpdf(y) - bound) * stats.gamma(2).pdf(
            precision
        )

    assert 0 < np.log(scipy.integrate.quad(joint, 0.1, 10)[0]) < 0.1


def test_a_level_with_unknown_noises_and_a_forecast(client):
    rng = np.random.default_rng(4)
    y = 1000 + np.cumsum(rng.normal(0, 50, 60)) + rng.normal(0, 100, 60)
    eye = np.eye(60)
    mean, cov, t, bound = linear_mean_field(
        [(np.diff(eye, axis=0), np.zeros(59), 0.01, 0.01), (eye, y, 0.01, 0.01)],
        (eye[:1], np.zeros(1), np.array([1e7])),
    )
    graph = client.create(level_model(y, ahead=5))
    answer = infer(graph)
    beliefs = answer["beliefs"]
    assert answer["report"]["converged"]
    assert -answer["free_energy"] == near(bound)
    assert [beliefs["q"]["mean"], beliefs["r"]["mean"]] == near(t, 1e-6)
    assert beliefs["x"]["mean"] == pytest.approx(
        [*mean, *[mean[-1]] * 5], abs=cov[0, 0] ** 0.5 / 10
    )
    variances = beliefs["x"]["cov"].ravel()
    assert variances[-1] - variances[59] == near(5 * 29.51 / 28.51 / t[0], 1e-6)
    assert cov[-1, -1] < variances[59] < 1.5 * cov[-1, -1]
    assert_never_rises(graph)
    assert not infer(graph, max_sweeps=2)["report"]["converged"]


def test_pumps_that_share_a_prior_agree_with_quadrature(client):
    """The failures of ten pumps, from Gaver and O'Muircheartaigh (1987)."""
    hours = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])
    y = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])
    graph = client.create(
        {
            "variables": [
                variable("b", "positive"),
                variable("rate", "positive", count=10),
                variable("y", count=10),
            ],
            "factors": [
                prior("b", "gamma", shape=0.1, rate=1),
                prior("rate", "gamma", shape=1.8, rate="b"),
                {"type": "poisson", "of": "y", "rate": formula("hours * rate", hours=hours)},
            ],
            "data": {"y": y},
        }
    )
    b = np.linspace(1e-3, 15, 5000)[:, None]
    logs = stats.gamma(0.1).logpdf(b[:, 0]) + stats.nbinom(1.8, b / (b + hours)).logpmf(y).sum(
        axis=1
    )
    weights, given = softmax(logs), stats.gamma(1.8 + y, scale=1 / (b + hours))
    means = weights @ given.mean()
    deviations = np.sqrt(weights @ (given.var() + given.mean() ** 2) - means**2)
    answer = infer(graph)
    assert np.all(np.abs(answer["beliefs"]["rate"]["mean"] - means) < 0.1 * deviations)
    assert answer["beliefs"]["b"]["mean"] == near(weights @ b[:, 0], 0.02)
    assert 0 < logsumexp(logs) + np.log(b[1, 0] - b[0, 0]) + answer["free_energy"] < 0.3


def test_groups_that_share_a_prior_agree_with_quadrature(client):
    rng = np.random.default_rng(5)
    noise = rng.uniform(0.5, 2, 30)
    y = rng.normal(4, 3, 30) + rng.normal(0, np.sqrt(noise))
    graph = client.create(
        {
            "variables": [
                variable("mu"),
                variable("v", "positive"),
                variable("x", count=30),
                variable("y", count=30),
            ],
            "factors": [
                prior("mu", cov=100),
                prior("v", "inverse_gamma", shape=1, scale=1),
                gaussian("x", mean="mu", cov="v"),
                gaussian("y", given="x", cov={"each": noise}),
            ],
            "data": {"y": y},
        }
    )
    v = np.linspace(1, 50, 500)
    spreads = [100 + np.diag(each + noise) for each in v]
    logs = stats.invgamma(1).logpdf(v) + [
        stats.multivariate_normal(cov=s).logpdf(y) for s in spreads
    ]
    means = softmax(logs) @ [y - noise * np.linalg.solve(s, y) for s in spreads]
    answer = infer(graph)
    belief = answer["beliefs"]["x"]
    assert np.all(np.abs(belief["mean"] - means) < 0.1 * np.sqrt(belief["cov"].ravel()))
    assert answer["beliefs"]["v"]["mean"] == near(softmax(logs) @ v, 0.03)
    assert 0 < logsumexp(logs) + np.log(v[1] - v[0]) + answer["free_energy"] < 0.3


# Discrete unknowns beside the parameters


def mixture_sweep(y, weights, precisions):
    """One round of updates for mixture_model in two dimensions, and the bound after it."""
    counts = weights.sum(axis=0)
    alpha = 1 + counts
    logs = np.tile(expected_logs(alpha), (len(y), 1))
    bound = -dirichlet_divergence(alpha, 1.0)
    means, after = [], []
    for k, precision in enumerate(precisions):
        cov = np.linalg.inv(np.eye(2) / 400 + counts[k] * precision)
        mean = cov @ precision @ (weights[:, k] @ y)
        gaps = y - mean
        degrees = 3 + counts[k]
        scale = np.linalg.inv(np.eye(2) + (gaps.T * weights[:, k]) @ gaps + counts[k] * cov)
        log_det = digamma((degrees - np.arange(2)) / 2).sum() + np.linalg.slogdet(2 * scale)[1]
        distances = degrees * (np.sum(gaps @ scale * gaps, axis=1) + np.sum(scale * cov))
        logs[:, k] += (log_det - distances) / 2 - np.log(2 * np.pi)
        bound += stats.multivariate_normal(mean, cov).entropy() - np.log(800 * np.pi)
        bound -= (mean @ mean + np.trace(cov)) / 800
        bound += stats.wishart(degrees, scale).entropy() - degrees * np.trace(scale) / 2
        bound -= 3 * np.log(2) + multigammaln(1.5, 2)
        means.append(mean)
        after.append(degrees * scale)
    return softmax(logs, axis=1), after, np.array(means), bound + logsumexp(logs, axis=1).sum()


def test_a_mixture_agrees_with_updates_written_out_here(client):
    rng = np.random.default_rng(6)
    labels = rng.choice(3, 200, p=[0.5, 0.3, 0.2])
    y = np.array([[0, 0], [4, 1], [-1, 4]])[labels] + rng.normal(size=(200, 2)) @ [[1, 0.4], [0, 1]]
    weights, precisions = np.eye(3)[labels], [np.eye(2)] * 3
    for _ in range(400):
        weights, precisions, means, bound = mixture_sweep(y, weights, precisions)
    graph = client.create(mixture_model(y, 3))
    answer = graph.post("infer", {})
    assert answer["report"]["method"] == "vmp"
    assert answer["report"]["converged"]
    assert -answer["free_energy"] == near(bound)
    beliefs = infer(graph)["beliefs"]
    order = np.argsort(beliefs["mu"]["mean"][:, 0])[[1, 2, 0]]
    assert beliefs["mu"]["mean"][order] == near(means, 1e-4)
    assert beliefs["p"]["mean"][order] == near(precisions, 1e-6)
    assert beliefs["z"]["probs"][:, order] == pytest.approx(weights, abs=1e-7)
    assert_never_rises(graph)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_start_finds_separate_components(client, seed):
    rng = np.random.default_rng(seed)
    centres = 12.0 * np.array([[i, j] for i in range(-1, 2) for j in range(-1, 1)])
    y = centres[rng.choice(6, 300, p=[0.3, 0.3, 0.1, 0.1, 0.1, 0.1])] + rng.normal(size=(300, 2))
    found = infer(client.create(mixture_model(y, 6)), beliefs=["mu"])["beliefs"]["mu"]["mean"]
    assert np.linalg.norm(centres[:, None] - found, axis=2).min(axis=1).max() < 1


def test_data_far_from_zero_converges_to_the_same_answer(client):
    y = np.random.default_rng(17).normal(size=(300, 2)) + np.repeat(
        [[0, 0], [5, 0]], [100, 200], axis=0
    )
    moved = mixture_model(y + 1e9, 2)
    moved["factors"][1]["mean"] = 1e9
    here, there = (infer(client.create(model)) for model in (mixture_model(y, 2), moved))
    assert there["report"]["converged"]
    assert there["free_energy"] == near(here["free_energy"], 1e-7)


def test_a_hidden_markov_model_is_a_fixed_point_of_forward_backward(client):
    rng = np.random.default_rng(7)
    path = np.cumsum(rng.random(150) < 0.1) % 2
    y = 3 * path + rng.normal(size=150)
    answer = infer(client.create(markov_model(y, 2)))
    beliefs = answer["beliefs"]
    counts = beliefs["z"]["probs"].sum(axis=0)
    variance = 1 / (1 / 100 + beliefs["t"]["mean"] * counts)
    mean = beliefs["t"]["mean"] * (y @ beliefs["z"]["probs"]) * variance
    a = 2 + counts / 2
    b = a / beliefs["t"]["mean"]
    alpha = beliefs["moves"]["mean"] * (2 + counts - beliefs["z"]["probs"][-1])[:, None]

    squares = (y[:, None] - mean) ** 2 + variance
    sites = np.exp((digamma(a) - np.log(2 * np.pi * b) - a / b * squares) / 2)
    table = np.exp(expected_logs(alpha))
    forward, backward = [sites[0] / 2], [np.ones(2)]
    for step in range(1, 150):
        forward.append(forward[-1] @ table * sites[step])
        backward.insert(0, table @ (sites[-step] * backward[0]))
    forward, backward, total = np.array(forward), np.array(backward), forward[-1].sum()
    weights = forward * backward / total
    assert beliefs["z"]["probs"] == pytest.approx(weights, abs=1e-9)
    assert alpha == near(1 + table * (forward[:-1].T @ (sites * backward)[1:]) / total, 1e-6)
    assert b == near(1 + np.sum(weights * squares, axis=0) / 2, 1e-6)
    assert beliefs["mu"]["mean"] == near(mean, 1e-4)
    assert abs(mean[0] - mean[1]) > 2.5
    divergence = np.sum((mean**2 + variance) / 100 - 1 - np.log(variance / 100)) / 2
    divergence += dirichlet_divergence(alpha, 1.0) + gamma_divergence(a, b, 2, 1).sum()
    assert -answer["free_energy"] == near(np.log(total) - divergence)


def test_the_bound_of_latent_classes_is_below_their_evidence(client):
    words = np.array(
        [[0, 0, 0, 0], [0, 0, 1, 0], [2, 2, 2, 2], [2, 1, 2, 2], [0, 0, 0, 0], [2, 2, 2, 2]]
    )
    graph = client.create(
        {
            "variables": [
                variable("p", "simplex", shape=[2, 3]),
                variable("z", "discrete", states=2, count=6),
                variable("y", "discrete", states=3, count=24),
            ],
            "factors": [
                prior("p", concentration=0.5),
                prior("z", probs=[0.5, 0.5]),
                {
                    "type": "table",
                    "of": "y",
                    "given": {"var": "z", "index": np.repeat(range(6), 4).tolist()},
                    "probs": "p",
                },
            ],
            "data": {"y": words.ravel()},
        }
    )
    counts, flat = np.eye(3)[words].sum(axis=1), np.full((2, 3), 0.5)
    joints = [log_beta(flat + np.eye(2)[list(z)].T @ counts) for z in np.ndindex(*[2] * 6)]
    log_z = logsumexp(joints) - log_beta(flat) - 6 * np.log(2)
    gap = log_z + infer(graph)["free_energy"]
    assert np.log(2) <= gap < np.log(2) + 0.01  # it finds one of the two labellings
