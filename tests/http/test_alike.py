"""Independent Gaussian rows that share their matrices, against dense algebra row by row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

ROWS, FACTORS, READINGS, INPUTS = 90, 2, 4, 3


def real(name, *shape, **more):
    return {"name": name, "type": "real", "shape": shape, **more}


def draw(seed, missing):
    rng = np.random.default_rng(seed)
    parameters = {
        "W": rng.normal(size=(READINGS, FACTORS)),
        "B": rng.normal(size=(READINGS, INPUTS)),
        "m": rng.normal(size=READINGS),
        "s": rng.uniform(0.3, 2, READINGS),
    }
    sizes = {"z": FACTORS, "y": READINGS, "t": 1}
    data = {name: rng.normal(size=(ROWS, size)) for name, size in sizes.items()}
    data["z"][rng.random(data["z"].shape) < 1 - missing / 2] = np.nan
    for name in "yt":
        data[name][rng.random(data[name].shape) < missing] = np.nan
    return parameters, {**data, "x": rng.normal(size=(ROWS, INPUTS))}


PRIOR = np.array([[2, 0.5], [0.5, 1]])
TAP = np.array([[1.0, -2.0]])


def model(parameters, data):
    return {
        "variables": [
            *(real(name, value.shape[1], count=ROWS) for name, value in data.items()),
            *(real(name, *value.shape) for name, value in parameters.items()),
        ],
        "factors": [
            {"type": "prior", "of": "z", "mean": [1, 0], "cov": PRIOR},
            {"type": "gaussian", "of": "y", "given": ["z", "x"], "A": ["W", "B"]}
            | {"mean": "m", "cov": "s"},
            {"type": "gaussian", "of": "t", "given": "z", "A": TAP, "cov": 0.2},
            *({"type": "optimiser", "of": name, "init": parameters[name]} for name in parameters),
        ],
        "data": data,
    }


def dense(parameters, data):
    """F, and each row's mean and covariance of (z, y, t)."""
    loading = np.vstack([np.eye(FACTORS), parameters["W"], TAP])
    cov = loading @ PRIOR @ loading.T + block_diag(0 * PRIOR, np.diag(parameters["s"]), 0.2)
    free_energy, means, covs = 0, [], []
    for row, x in zip(np.hstack([data[name] for name in "zyt"]), data["x"], strict=True):
        mean = loading[:, 0] + np.r_[0, 0, parameters["B"] @ x + parameters["m"], 0]
        seen = ~np.isnan(row)
        if seen.any():
            free_energy -= multivariate_normal.logpdf(row[seen], mean[seen], cov[seen][:, seen])
        gain = np.linalg.solve(cov[seen][:, seen], cov[seen]).T
        means.append(mean + gain @ (row - mean)[seen])
        covs.append(cov - gain @ cov[seen])
    return free_energy, np.array(means), np.array(covs)


@pytest.mark.parametrize("missing", [0, 0.3])
def test_beliefs_free_energy_and_gradient(client, missing):
    parameters, data = draw(1, missing)
    graph = client.create(model(parameters, data))
    answer = graph.post("infer", {"beliefs": ["z", "y", "t[10:]"]})
    free_energy, means, covs = dense(parameters, data)
    assert "independent" in answer["report"]["reason"]
    assert answer["free_energy"] == pytest.approx(free_energy, rel=1e-11)
    for name, rows, part in ("z", 0, slice(2)), ("y", 0, slice(2, 6)), ("t[10:]", 10, slice(6, 7)):
        assert_allclose(answer["beliefs"][name]["mean"], means[rows:, part], atol=1e-10)
        assert_allclose(answer["beliefs"][name]["cov"], covs[rows:, part, part], atol=1e-10)

    gradient = graph.get("gradient")["gradient"]
    rng = np.random.default_rng(2)
    for name, value in parameters.items():
        step = 1e-6 * rng.normal(size=value.shape)
        up, down = (dense({**parameters, name: value + d}, data)[0] for d in (step, -step))
        assert np.sum(gradient[name] * step) == pytest.approx((up - down) / 2, rel=1e-6)


def test_stiff_noise_keeps_its_gradient(client):
    parameters, data = draw(3, 0)
    parameters["s"][1] = 1e-12
    gradient = client.create(model(parameters, data)).get("gradient")["gradient"]["s"]
    nudged = {**parameters, "s": parameters["s"] + [0, 1e-7, 0, 0]}
    slope = (dense(nudged, data)[0] - dense(parameters, data)[0]) / 1e-7
    assert gradient[1] == pytest.approx(slope, rel=1e-4)


def test_an_undetermined_row_is_named(client):
    parameters, data = draw(4, 0)
    data["y"][7] = data["t"][7] = np.nan
    document = model(parameters, data)
    graph = client.create({**document, "factors": document["factors"][1:]})
    problem = graph.post("infer", {"beliefs": ["z"]}, status=422)
    assert problem["code"] == "underdetermined"
    assert "z[7]" in problem["detail"]
