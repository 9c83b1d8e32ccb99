"""Beliefs as pandas frames. pandas is imported only when one is asked for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas

    from .answers import Belief


def is_array(belief: Belief) -> bool:
    """Whether there is a leading axis of elements. A covariance has the other axes twice."""
    if "probs" in belief:
        return np.ndim(belief["probs"]) > 1
    return 2 * np.ndim(belief["mean"]) > np.ndim(belief["cov"])


def by_element(belief: Belief, values: Any) -> NDArray[np.float64]:
    """A row for each element, and a column for each state or component."""
    numbers = np.asarray(values, float)
    return numbers.reshape(len(numbers) if is_array(belief) else 1, -1)


def _columns(belief: Belief) -> dict[Any, NDArray[np.float64]]:
    if "probs" in belief:
        return dict(zip(belief.states, by_element(belief, belief["probs"]).T, strict=True))
    columns = {}
    for name, values in (("mean", belief["mean"]), ("sd", belief.sd)):
        table = by_element(belief, values)
        for component, column in enumerate(table.T):
            columns[f"{name}.{component}" if table.shape[1] > 1 else name] = column
    return columns


def belief_frame(belief: Belief, index: Any) -> pandas.DataFrame:
    import pandas

    return pandas.DataFrame(_columns(belief), index=index)


def _tidy_rows(name: str, belief: Belief) -> dict[str, NDArray[Any]]:
    discrete = "probs" in belief
    values = by_element(belief, belief["probs" if discrete else "mean"])
    element, part = np.divmod(np.arange(values.size), values.shape[1])
    rows = {"variable": np.full(values.size, name, object), "element": element}
    if discrete:
        states = np.array(belief.states, dtype=object)
        return {**rows, "state": states[part], "probability": values.ravel()}
    sd = by_element(belief, belief.sd)
    sd = sd if sd.shape == values.shape else np.full(values.shape, np.nan)
    return {**rows, "component": part, "mean": values.ravel(), "sd": sd.ravel()}


def tidy_frame(beliefs: Mapping[str, Belief]) -> pandas.DataFrame:
    import pandas

    parts = [_tidy_rows(name, belief) for name, belief in beliefs.items()]
    columns = {
        name: np.concatenate(
            [
                rows[name] if name in rows else np.full(len(rows["element"]), np.nan)
                for rows in parts
            ]
        )
        for name in dict.fromkeys(name for rows in parts for name in rows)
    }
    labelled = {name: "category" for name in ("variable", "state") if name in columns}
    return pandas.DataFrame(columns).astype(labelled)


def cases_frame(
    log_evidence: NDArray[np.float64],
    beliefs: Mapping[str, tuple[Belief, bool]],
    errors: Mapping[int, str],
    index: Any,
) -> pandas.DataFrame:
    """Columns are (variable, state) or (variable, "mean"). A case that failed has an `error`.

    A belief runs over the other cases. If it is marked as of an array, each cell holds an array.
    """
    import pandas

    columns: dict[tuple[str, Any], Any] = {("log_evidence", ""): log_evidence}
    for name, (belief, of_array) in beliefs.items():
        for part, column in _columns(belief).items():
            cells = list(column.reshape(len(log_evidence), -1)) if of_array else column
            columns[name, part] = cells
    every = range(len(log_evidence) + len(errors))
    frame = pandas.DataFrame(columns, [row for row in every if row not in errors]).reindex(every)
    if errors:
        frame["error", ""] = pandas.Series(errors)
    return frame if index is None else frame.set_axis(index)
