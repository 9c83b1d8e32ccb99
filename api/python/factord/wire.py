"""Request bodies: JSON, followed by the raw bytes of any NumPy or pandas numbers in it."""

from __future__ import annotations

import itertools
import json
import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

SPLIT_HEADER = "Inference-Header-Content-Length"
DTYPES = {"f64": "<f8", "f32": "<f4", "i32": "<i4", "i64": "<i8", "u8": "|u1"}
LONG_LIST = 200
_DTYPE_NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
_DOUBLE = np.dtype(DTYPES["f64"])


@dataclass
class Body:
    """The bytes of a request, in parts so that arrays are not copied, and their headers."""

    parts: list[bytes | memoryview]
    headers: dict[str, str]

    def __sizeof__(self) -> int:
        """Dask goes by this when it chooses between moving a task and moving its data."""
        return sum(map(len, self.parts))


def is_pandas(value: Any, kind: str) -> bool:
    """Whether the value is a pandas object of that kind, without importing pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, kind))


def _from_pandas(values: Any) -> NDArray[Any]:
    """Numbers with NaN for the gaps, or else objects with None."""
    kinds = values.dtypes if values.ndim == 2 else [values.dtype]
    if all(kind.kind in "iuf" for kind in kinds):
        return np.asarray(values.to_numpy(dtype=float, na_value=np.nan))
    objects = np.array(values, dtype=object)
    objects[np.asarray(values.isna())] = None
    return objects


def _array_for(items: list[Any]) -> Any:
    """A long list of floats and Nones, or of rows of them, as an array; or else the list itself.

    To spell a float takes ten times as long as to copy it. A list with -1 in it stays as it is, as
    among raw states that would stand for a gap.
    """
    if len(items) < LONG_LIST:
        return items
    rows = set(map(type, items)) == {list} and len(set(map(len, items))) == 1
    kinds = set(map(type, itertools.chain.from_iterable(items) if rows else items))
    if float not in kinds or not kinds <= {float, int, type(None)}:
        return items
    array = np.array(items, float)
    return items if (array == -1).any() else array


def _plain(value: Any) -> Any:
    """What JSON's own encoder cannot be taught: NaN as null, and keys that are references."""
    if isinstance(value, float):
        if math.isinf(value):
            raise ValueError("JSON has no infinity; give these numbers as a NumPy array")
        return None if math.isnan(value) else value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list) and (array := _array_for(value)) is not value:
        return array
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return value


class _Packer:
    """Stands in for each array with its place among the bytes after the JSON."""

    def __init__(self) -> None:
        self.arrays: list[memoryview] = []
        self.size = 0

    def describe(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return self._describe_array(value)
        if hasattr(value, "_to_wire"):
            return _plain(value._to_wire())
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return _plain(value.item())
        if hasattr(value, "isna"):
            array = _from_pandas(value)
            return array.tolist() if array.dtype == object else self._describe_array(array)
        if value is getattr(sys.modules.get("pandas"), "NA", None):
            return None
        if isinstance(value, Mapping):
            return _plain(dict(value))
        if isinstance(value, Iterable) and not isinstance(value, (bytes, set, frozenset)):
            return _plain(list(value))
        raise TypeError(f"a {type(value).__name__} cannot be sent to factord")

    def _describe_array(self, array: NDArray[Any]) -> Any:
        if array.dtype.kind in "Mm":
            raise TypeError("dates and durations cannot be sent to factord; turn them into numbers")
        if array.dtype.kind not in "iuf" or array.ndim == 0 or array.size == 0:
            return _plain(array.tolist())
        if isinstance(array, np.ma.MaskedArray):
            array = np.where(array.mask, np.nan, array.data)
        dtype = array.dtype if array.dtype in _DTYPE_NAMES else _DOUBLE
        offset = self.size
        self.arrays.append(np.ascontiguousarray(array, dtype).data.cast("B"))
        self.size += len(self.arrays[-1])
        padding = -self.size % 8  # lets the server use doubles where they lie
        if padding:
            self.arrays.append(memoryview(bytes(padding)))
            self.size += padding
        return {"dtype": _DTYPE_NAMES[dtype], "shape": array.shape, "offset": offset}


def _pack(document: Any) -> Body:
    packer = _Packer()
    text = json.dumps(document, default=packer.describe, allow_nan=False).encode()
    if not packer.arrays:
        return Body([text], {"Content-Type": "application/json"})
    text += b" " * (-len(text) % 8)
    headers = {"Content-Type": "application/octet-stream", SPLIT_HEADER: str(len(text))}
    return Body([text, *packer.arrays], headers)


def encode(document: Any) -> Body:
    """Bytes go as they are. A document is walked in Python only if JSON's encoder balks at it."""
    if isinstance(document, Body):
        return document
    if isinstance(document, bytes):
        return Body([document], {"Content-Type": "application/octet-stream"})
    try:
        return _pack(document)
    except (TypeError, ValueError):
        pass
    return _pack(_plain(document))


def as_data(data: Any) -> Any:
    """A frame's columns are arrays. A series is one row, whose gaps are left out."""
    if is_pandas(data, "DataFrame"):
        _check_columns(data)
        return {str(name): column for name, column in data.items()}
    if is_pandas(data, "Series"):
        return data.dropna().to_dict()
    if not isinstance(data, dict):
        return data
    return {
        str(key): _array_for(item) if type(item) is list else item for key, item in data.items()
    }


def as_cases(cases: Any) -> Any:
    """A frame's rows are cases. Gaps are left out, as null would hide the graph's own data."""
    if not is_pandas(cases, "DataFrame"):
        return cases
    _check_columns(cases)
    names = [str(name) for name in cases.columns]
    values = cases.astype(object).to_numpy()
    listed: list[dict[str, Any]] = [{} for _ in range(len(cases))]
    for name, column, given in zip(names, values.T, cases.notna().to_numpy().T, strict=True):
        for row, value in zip(np.flatnonzero(given).tolist(), column[given].tolist(), strict=True):
            listed[row][name] = value
    return listed


def _check_columns(frame: Any) -> None:
    if not frame.columns.is_unique:
        raise ValueError(
            f"the frame has the column {frame.columns[frame.columns.duplicated()][0]!r} twice"
        )
