"""Plain numbers as private bytes, which a kernel reads where they lie."""

from __future__ import annotations

from struct import Struct
from struct import error as NotNumbers
from typing import Any

import numpy as np

from ...problem.arrays import is_pandas
from ...records.solution import FLOAT

ARRAY = np.ndarray
REAL = (float, int, np.float64)  # of a sum. Packing alone would drop a NumPy number's imaginary part


def packed_floats(values: Any, points: int) -> bytes | None:
    """A private float64 copy of that many plain numbers."""
    if type(values) is ARRAY and values.dtype is FLOAT:
        return values.tobytes() if values.shape == (points,) else None
    if type(values) is list and len(values) == points and type(values[0]) in (float, int):
        try:
            return Struct(f"{points}d").pack(*values) if type(sum(values)) in REAL else None
        except (NotNumbers, TypeError, ValueError, OverflowError):
            return None
    usual = type(values) is ARRAY and values.dtype.kind in "iuf" and values.shape == (points,)
    return values.astype(float).tobytes() if usual else None


def is_series(values: Any) -> bool:
    return type(values).__name__ == "Series" and is_pandas(values) and isinstance(values.dtype, np.dtype)


def unlabelled(*arrays: Any) -> list[Any]:
    """With the values of pandas' Series in their places, if all those have one index."""
    indexes = [each.index for each in arrays if is_series(each)]
    aligned = all(index.equals(indexes[0]) for index in indexes[1:])
    return [each.values if aligned and is_series(each) else each for each in arrays]
