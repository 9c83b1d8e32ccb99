"""Regressions through formulas, whose curvature is worked out, against Newton's method in NumPy."""

import numpy as np
import pytest
from documents import Model
from scipy import optimize, special

ROWS, WIDTH = 3001, 5  # so many rows that they go in stretches, on two threads
PREDICTOR = {"formula": "w @ x + b"}


def regressors(rng, centre):
    standard = rng.normal(size=(ROWS, WIDTH))
    standard[:, 1:] += standard[:, :1]
    return standard, (standard + centre) * 10 ** rng.uniform(-2, 2, WIDTH)


def newton(x, y, mean, weight, precision):
    """The coefficients, with the intercept last, and their standard errors."""
    standardise = np.eye(WIDTH + 1)
    standardise[:WIDTH, :WIDTH] /= x.std(0)
    standardise[WIDTH, :WIDTH] = -x.mean(0) / x.std(0)
    design = np.column_stack([x, np.ones(len(x))]) @ standardise
    prior = standardise.T @ np.diag([precision] * WIDTH + [0]) @ standardise
    at = np.zeros(WIDTH + 1)
    for _ in range(30):
        hessian = design.T * weight(design @ at) @ design + prior
        at -= np.linalg.solve(hessian, design.T @ (mean(design @ at) - y) + prior @ at)
    cov = standardise @ np.linalg.inv(hessian) @ standardise.T
    return standardise @ at, np.sqrt(np.diag(cov))


def fit(client, model, **fields):
    answer = client.create(model.document(init=False)).post(
        "train", {"standard_errors": True, **fields}
    )
    assert answer["report"]["converged"]
    return answer


def coefficients(fields):
    return np.append(fields["w"], fields["b"])


def choices(model, y, states):
    model.add("data", of=model.discrete("y", states, count=ROWS), value=y)
    return "y"


def linear_model(x):
    model = Model()
    model.observed("x", x)
    model.parameter("w", np.zeros(WIDTH))
    model.parameter("b", 0)
    return model


@pytest.mark.parametrize("precision", [0, 4])
@pytest.mark.parametrize("centre", [0, 300])
@pytest.mark.parametrize("kind", ["bernoulli", "poisson"])
def test_a_generalised_linear_model_takes_few_steps(client, kind, centre, precision):
    rng = np.random.default_rng(centre + precision)
    standard, x = regressors(rng, centre)
    predictor = standard @ rng.normal(size=WIDTH) / 4
    model = linear_model(x)
    if kind == "bernoulli":
        y = rng.binomial(1, special.expit(predictor))
        model.add(kind, of=choices(model, y, 2), logit=PREDICTOR)
        best, errors = newton(x, y, special.expit, lambda p: 0.5 / (1 + np.cosh(p)), precision)
    else:
        y = rng.poisson(np.exp(predictor)).astype(float)
        model.add(kind, of=model.observed("y", y), log_rate=PREDICTOR)
        best, errors = newton(x, y, np.exp, np.exp, precision)
    if precision:
        model.add("prior", of="w", precision=precision)
    answer = fit(client, model)
    assert answer["steps"] <= 20
    assert np.all(np.abs(coefficients(answer["parameters"]) - best) < 1e-3 * errors)
    np.testing.assert_allclose(coefficients(answer["standard_errors"]), errors, rtol=1e-3)


@pytest.mark.parametrize("level", [0, 1e9])
def test_heavy_tails_and_their_noise_have_the_errors_that_differences_give(client, level):
    rng = np.random.default_rng(1)
    _, x = regressors(rng, 0)
    y = level + (x / x.std(0)).sum(1) + rng.standard_t(4, ROWS)
    answers = []
    for cases in [None, [{"y": y}, {"y": y}]]:  # the curvature of several cases is not worked out
        model = linear_model(x)
        model.add(
            "gaussian",
            of=model.observed("y", y),
            mean=PREDICTOR,
            cov=model.parameter("noise", 1, "positive"),
            robust="student_t",
        )
        answers.append(fit(client, model, **({"cases": cases} if cases else {})))
    once, twice = (
        np.append(coefficients(a["standard_errors"]), a["standard_errors"]["noise"])
        for a in answers
    )
    np.testing.assert_allclose(once, twice * 2**0.5, rtol=5e-3)
    assert answers[0]["free_energy"] == pytest.approx(answers[1]["free_energy"] / 2, abs=1e-3)


def test_missing_outcomes_cost_no_steps_and_a_timestamp_has_its_error(client):
    rng = np.random.default_rng(6)
    standard, x = regressors(rng, 0)
    x[:, 0] = 1.7e9 + 2e4 * standard[:, 0]
    y = rng.binomial(1, special.expit(standard[:, 0])).astype(float)
    seen = rng.random(ROWS) < 0.8
    model = linear_model(x)
    model.add("bernoulli", of=choices(model, np.where(seen, y, np.nan), 2), logit=PREDICTOR)
    answer = fit(client, model)
    best, errors = newton(x[seen], y[seen], special.expit, lambda p: 0.5 / (1 + np.cosh(p)), 0)
    assert answer["steps"] <= 20
    assert np.all(np.abs(coefficients(answer["parameters"]) - best) < 1e-3 * errors)
    np.testing.assert_allclose(coefficients(answer["standard_errors"]), errors, rtol=2e-3)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_a_loss_with_kinks_reaches_the_optimum_of_its_linear_programme(client, level):
    rng = np.random.default_rng(7)
    standard, x = (numbers[:200] for numbers in regressors(rng, 300))
    y = 1000 + standard @ rng.normal(size=WIDTH) * 20 + rng.standard_t(3, len(x))
    design = np.column_stack([standard, np.ones(len(x))])
    dual = optimize.linprog(-y, A_eq=design.T, b_eq=np.zeros(WIDTH + 1), bounds=(level - 1, level))
    model = linear_model(x)
    model.observed("y", y)
    if level == 0.5:
        model.add("loss", of="y", target=PREDICTOR, function="absolute", weight=0.5)
    else:
        pinball = {"formula": "max(0.9 * (y - m), 0.1 * (m - y))", "with": {"m": PREDICTOR}}
        model.add("loss", of="y", function=pinball)
    answer = fit(client, model, standard_errors=False)
    assert answer["free_energy"] == pytest.approx(-dual.fun, rel=1e-7)


def test_a_squared_loss_on_far_off_regressors_reaches_least_squares(client):
    rng = np.random.default_rng(7)
    standard, x = regressors(rng, 1e6)
    y = 10 + 2 * standard @ rng.normal(size=WIDTH) + rng.normal(size=ROWS)
    squares = np.linalg.lstsq(np.column_stack([standard, np.ones(ROWS)]), y, rcond=None)[1]
    model = linear_model(x)
    model.observed("y", y)
    model.add("loss", of="y", target=PREDICTOR, function="squared")
    assert fit(client, model, standard_errors=False)["free_energy"] == pytest.approx(squares[0] / 2)


def test_a_start_is_found_where_the_intercept_needs_a_sign(client):
    rng = np.random.default_rng(8)
    x = rng.normal(size=(ROWS, WIDTH))
    y = rng.binomial(1, np.exp(x[:, 0] / 5 - 2))
    model = linear_model(x)
    model.add("bernoulli", of=choices(model, y, 2), probability={"formula": "exp(w @ x + b)"})
    answer = fit(client, model)
    design = np.column_stack([x, np.ones(ROWS)])
    probs = np.exp(design @ coefficients(answer["parameters"]))
    assert np.abs(design.T @ ((y - probs) / (1 - probs))).max() < 1e-2


def test_a_matrix_of_coefficients_has_the_errors_of_its_hessian(client):
    rng = np.random.default_rng(2)
    x, states = regressors(rng, 0)[0] + 3, 3
    y = (x @ rng.normal(size=(WIDTH, states)) / 4 + rng.gumbel(size=(ROWS, states))).argmax(1)
    model = Model()
    model.observed("x", x)
    model.add("prior", of=model.parameter("w", np.zeros((states, WIDTH))), cov=0.5)
    model.add("softmax", of=choices(model, y, states), logits={"formula": "w @ x"})
    answer = fit(client, model)
    w = np.array(answer["parameters"]["w"])
    probs = special.softmax(x @ w.T, axis=1)
    bends = probs[:, :, None] * (np.eye(states) - probs[:, None, :])
    hessian = np.einsum("rkl,ri,rj->kilj", bends, x, x).reshape(w.size, -1) + 2 * np.eye(w.size)
    gradient = (probs - np.eye(states)[y]).T @ x + 2 * w
    assert gradient.ravel() @ np.linalg.solve(hessian, gradient.ravel()) < 1e-6
    errors = np.sqrt(np.diag(np.linalg.inv(hessian)))
    np.testing.assert_allclose(np.ravel(answer["standard_errors"]["w"]), errors, rtol=1e-4)


def test_collinear_regressors_have_no_errors_and_the_others_keep_theirs(client):
    rng = np.random.default_rng(3)
    x, _ = regressors(rng, 0)
    x[:, 1] = 2 * x[:, 0]
    y = rng.binomial(1, special.expit(x[:, 0] - x[:, 2]))
    model = linear_model(x)
    answer = fit(client, model.add("bernoulli", of=choices(model, y, 2), logit=PREDICTOR))
    w = np.array(answer["parameters"]["w"])
    assert [error is None for error in answer["standard_errors"]["w"]] == [True] * 2 + [False] * 3
    assert w[0] + 2 * w[1] == pytest.approx(1, abs=0.3)
    assert np.abs(w).max() < 10


@pytest.mark.parametrize("width", [1, 7, 8, 23, 41])
def test_any_number_of_regressors_has_the_errors_of_its_hessian(client, width):
    rng = np.random.default_rng(width)
    x = rng.normal(size=(ROWS, width))
    y = rng.binomial(1, special.expit(x[:, 0]))
    model = Model()
    model.parameter("b", 0)
    model.parameter("w", np.zeros(width))
    model.variable("x", shape=[width], count=ROWS)
    model.add("bernoulli", of=choices(model, y, 2), logit=PREDICTOR)
    graph = client.create(model.document(init=False))
    answer = graph.post("train", {"cases": [{"x": x}], "standard_errors": True}, binary=True)
    design = np.column_stack([x, np.ones(ROWS)])
    probs = special.expit(design @ coefficients(answer["parameters"]))
    errors = np.sqrt(np.diag(np.linalg.inv(design.T * probs * (1 - probs) @ design)))
    assert np.abs(design.T @ (probs - y) * errors).max() < 1e-3
    np.testing.assert_allclose(coefficients(answer["standard_errors"]), errors, rtol=1e-6)


@pytest.mark.parametrize(("rate", "code"), [(-1, "invalid"), (0, "impossible_data")])
def test_a_fault_among_many_rows_is_named_by_its_row(client, rate, code):
    x = np.ones(3 * ROWS)
    x[8765] = rate
    model = Model()
    model.observed("x", x)
    model.add("poisson", of=model.observed("y", np.ones(len(x))), rate={"formula": "2 * x"})
    error = client.create(model.document()).request("GET", "free-energy").body
    assert error["code"] == code
    assert "8765" in error["detail"]


ORDINALS = {  # the cut points, and the probabilities of four ranks
    "rising": (["c"], "[F(c[0]-s), F(c[1]-s) - F(c[0]-s), F(c[2]-s) - F(c[1]-s), 1 - F(c[2]-s)]"),
    "falling": (["c"], "[F(-c[2]-s), F(-c[1]-s)-F(-c[2]-s), F(-c[0]-s)-F(-c[1]-s), F(c[0]+s)]"),
    "named": (["mid", "up", "lo"], "[F(lo-s), F(mid-s) - F(lo-s), F(up-s) - F(mid-s), F(s-up)]"),
}


@pytest.mark.parametrize("unit", [1, 1e4])
@pytest.mark.parametrize("spelling", ORDINALS)
@pytest.mark.parametrize(("link", "cdf"), [("logistic", special.expit), ("normcdf", special.ndtr)])
def test_an_ordinal_regression_fits_from_the_default_start(client, link, cdf, spelling, unit):
    rng = np.random.default_rng(4)
    x = rng.normal(size=(300, 2))
    y = np.digitize(x @ [1, -0.5] + rng.logistic(size=len(x)), [-1, 0.3, 1.5])

    def energy(numbers):
        cuts, s = np.r_[-np.inf, np.cumsum(numbers[2:]), np.inf], x @ numbers[:2]
        return -np.log(cdf(cuts[y + 1] - s) - cdf(cuts[y] - s)).sum()

    bounds = [(None, None)] * 3 + [(0.1, None)] * 2
    best = optimize.minimize(energy, [0, 0, -1, 1, 1], bounds=bounds, tol=1e-12)
    names, probs = ORDINALS[spelling]
    model = Model()
    model.observed("x", x * unit)
    model.parameter("w", np.zeros(2))
    for name in names:
        model.parameter(name, np.zeros(3) if len(names) == 1 else 0)
    model.add("data", of=model.discrete("y", 4, count=len(y)), value=y)
    formula = {"formula": probs.replace("F", link), "with": {"s": {"formula": "w @ x"}}}
    answer = fit(client, model.add("prior", of="y", probs=formula))
    assert answer["free_energy"] == pytest.approx(best.fun, abs=1e-6)
    np.testing.assert_allclose(np.array(answer["parameters"]["w"]) * unit, best.x[:2], atol=1e-4)


def test_a_probability_that_rounding_leaves_below_zero_is_zero(client):
    model = Model()
    probs = {"formula": "[p, q, 1 - p - q]", "with": {"p": 0.9, "q": 0.1}}
    assert 1 - 0.9 - 0.1 < 0
    model.add("prior", of=model.discrete("y", 3), probs=probs)
    belief = client.create(model.document()).post("infer", {"beliefs": ["y"]})["beliefs"]["y"]
    assert belief["probs"] == [pytest.approx(0.9), pytest.approx(0.1), 0]


def test_an_item_response_model_reaches_the_optimum_that_quadrature_gives(client):
    rng = np.random.default_rng(5)
    people, items = 120, 6
    truth = np.r_[np.linspace(0.8, 1.6, items), np.linspace(-1, 1, items)]
    abilities = rng.normal(size=(people, 1))
    y = rng.binomial(1, special.expit(truth[:items] * (abilities - truth[items:])))
    points, weights = np.polynomial.hermite_e.hermegauss(80)

    def energy(numbers):
        logits = numbers[:items] * (points[:, None] - numbers[items:])
        logs = y @ logits.T + special.log_expit(-logits).sum(1)
        return -special.logsumexp(logs, b=weights / weights.sum(), axis=1).sum()

    person, item = (",".join(map(str, index.ravel())) for index in np.indices(y.shape))
    model = Model()
    model.add("prior", of=model.variable("ability", count=people), cov=1)
    model.add("data", of=model.discrete("y", 2, count=y.size), value=y.ravel())
    names = {name: f"{model.parameter(name, np.zeros(items), array=True)}[{item}]" for name in "ab"}
    logit = {"formula": "a * (t - b)", "with": {"t": f"ability[{person}]", **names}}
    answer = fit(client, model.add("bernoulli", of="y", logit=logit), standard_errors=False)
    best = optimize.minimize(energy, truth)
    assert answer["free_energy"] == pytest.approx(best.fun, abs=1e-3)
    np.testing.assert_allclose(answer["parameters"]["a"], best.x[:items], atol=0.02)
