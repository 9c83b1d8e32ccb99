"""Each part's share of the free energy, against the chain rule worked out densely."""

import numpy as np
import pytest
from composing import compose, put, real
from scipy import stats


def random_scopes(random, unknowns, count):
    """Mostly neighbours, so that parts meet in a few unknowns at a time, and in several groups."""
    centres = np.linspace(0, unknowns - 1, count)
    near = (np.round(random.normal(centre, 1.2, random.integers(1, 4))) for centre in centres)
    return [sorted({int(i) % unknowns for i in scope}) for scope in near]


def entropies_by_part(client, variable, factors, **data):
    named = [{"name": f"f{k}", **factor} for k, factor in enumerate(factors)]
    parts = {f"p{k}": [f"f{k}"] for k in range(len(factors))}
    graph = client.create({"variables": [variable], "factors": named, "parts": parts, "data": data})
    return [part["entropy"] for part in graph.get("free-energy?by=part")["parts"].values()]


def chain_rule(scopes, entropy_of):
    """The entropy of what each part is the last to touch, given all that later parts touch."""
    later = [sorted(set().union(*scopes[k:])) for k in range(len(scopes) + 1)]
    return -np.diff([entropy_of(unknowns) if unknowns else 0 for unknowns in later])


@pytest.mark.parametrize("seed", range(4))
def test_gaussian_parts_split_by_the_chain_rule(client, seed):
    """Most of these parts leave some direction flat until later ones come."""
    random = np.random.default_rng(seed)
    scopes = random_scopes(random, 12, 30) + [[i] for i in range(12)]
    rows = np.zeros((len(scopes), 12))
    factors = []
    for row, scope in zip(rows, scopes, strict=True):
        row[scope] = random.uniform(0.5, 1.5, len(scope))
        over = [f"x[{i}]" for i in scope]
        noise = {"equals": random.normal(), "cov": 1}
        factors.append({"type": "constraint", "over": over, "A": row[scope].tolist(), **noise})
    cov = np.linalg.inv(rows.T @ rows)

    def entropy_of(unknowns):
        return stats.multivariate_normal(cov=cov[np.ix_(unknowns, unknowns)]).entropy()

    found = entropies_by_part(client, {"name": "x", "type": "real", "count": 12}, factors)
    assert found == pytest.approx(chain_rule(scopes, entropy_of), abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_discrete_parts_split_by_the_chain_rule(client, seed):
    """One element is observed, and another has soft evidence, which makes a last part."""
    random = np.random.default_rng(seed)
    scopes = random_scopes(random, 10, 24)
    scopes += [[i] for i in range(10) if not any(i in scope for scope in scopes)]
    tables = [random.uniform(size=(2,) * len(scope)) for scope in scopes]
    operands = [part for pair in zip(tables, scopes, strict=True) for part in pair]
    joint = np.einsum(*operands, list(range(10)), optimize=True)
    joint = np.einsum(joint, range(10), [0, 1], [6], [0.9, 0.2], [2], range(10))

    def entropy_of(unknowns):
        return stats.entropy(np.einsum(joint, range(10), unknowns).ravel())

    factors = [
        {"type": "potential", "over": [f"x[{i}]" for i in scope], "values": table}
        for scope, table in zip(scopes, tables, strict=True)
    ]
    variable = {"name": "x", "type": "discrete", "states": 2, "count": 10}
    data = {"x[6]": 1, "x[2]": {"likelihood": [0.9, 0.2]}}
    found = entropies_by_part(client, variable, factors, **data)
    assert found == pytest.approx(chain_rule([*scopes, [2]], entropy_of), abs=1e-9)


@pytest.mark.parametrize(("kind", "dimension"), [("pose2", 3), ("pose3", 6)])
def test_a_prior_on_a_pose_has_no_entropy_and_a_link_has_that_of_its_start(client, kind, dimension):
    """A chain with no loop is so tight that it is linear; it is long enough to be summed up."""
    links = [{"type": "between", "of": f"x[{i + 1}]", "given": f"x[{i}]"} for i in range(20)]
    factors = [{**factor, "cov": 1e-6} for factor in [{"type": "prior", "of": "x[0]"}, *links]]
    found = entropies_by_part(client, {"name": "x", "type": kind, "count": 21}, factors)
    each = [dimension * stats.norm.entropy(scale=np.sqrt(1e-6 * k / (k + 1))) for k in range(1, 20)]
    assert found[:-1] == pytest.approx([0, *each], abs=1e-6)


def test_a_long_chain_splits_by_the_chain_rule(client):
    """Each link has E[-log p(a | b)] less H(b | a), with the two ends known."""
    link = {"type": "gaussian", "of": "a", "given": "b", "cov": 1}
    name = put(
        client, {"variables": real("b", "a"), "factors": [link], "inputs": ["b"], "outputs": ["a"]}
    )
    graph = client.create({"model": compose(*[name] * 6)})
    summary = graph.get()
    graph.post("clamp", {"data": {summary["inputs"][0]: 0, summary["outputs"][0]: 3}})
    parts = list(graph.get("free-energy?by=part")["parts"].values())
    for k, part in enumerate(parts):
        entropy = stats.norm.entropy(scale=np.sqrt(k / (k + 1))) if k else 0
        energy = 0.5 * (np.log(2 * np.pi) + 0.25 + 5 / 6)
        assert (part["energy"], part["entropy"]) == pytest.approx((energy, entropy), abs=1e-9)
    assert len(parts) == 6
