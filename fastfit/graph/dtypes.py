"""Arithmetic on booleans and integers. A graph holds floats alone, so it follows NumPy only where floats can."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

BOOL, WHOLE, REAL = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)

# For a result of each type, the ufuncs that can be traced, and the operation on floats that gives the same.
ON_TRUTHS = {
    **dict.fromkeys(("add", "bitwise_or", "maximum", "fmax"), "logical_or"),
    **dict.fromkeys(("multiply", "bitwise_and", "minimum", "fmin"), "logical_and"),
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}
TESTS = (
    "less",
    "greater",
    "equal",
    "not_equal",
    "logical_",
    "isnan",
    "isinf",
    "isfinite",
    "signbit",
)  # how their names begin
ON_WHOLES = frozenset({"add", "subtract", "multiply", "negative", "positive", "absolute", "maximum", "minimum"})


def dtype_of(value: Any) -> Any:
    """A dtype, or the type of a Python number, which takes that of the other operand."""
    if type(value) in (int, float, complex):
        return type(value)
    return value.dtype if isinstance(getattr(value, "dtype", None), np.dtype) else np.asarray(value).dtype


def common_dtype(*values: Any) -> np.dtype:
    return np.result_type(*(kind() if isinstance(kind, type) else kind for kind in map(dtype_of, values)))


@lru_cache(maxsize=1024, typed=True)
def on_floats(name: str, *dtypes: Any) -> tuple[str, np.dtype] | None:
    """The ufunc that gives on floats what this one does on such operands, and its result's type. None if none does."""
    if name.startswith(TESTS):
        return name, BOOL
    if any(kind is REAL for kind in dtypes):
        return name, REAL
    if not hasattr(np, name):
        return None
    result = getattr(np, name).resolve_dtypes((*dtypes, None))[-1]
    if result.kind == "b":
        return (ON_TRUTHS[name], BOOL) if name in ON_TRUTHS else None
    if result.kind in "fc":
        return (name, REAL) if result.itemsize >= 4 else None
    return (name, WHOLE) if result == WHOLE and name in ON_WHOLES else None
