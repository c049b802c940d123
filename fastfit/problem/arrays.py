"""Arrays as people hold them, as real NumPy arrays with their masks apart."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from .quantities import without_unit


class NamedMatrix(np.ndarray):
    """Columns that were taken by name from a table of any kind."""

    columns: tuple[str, ...]


@lru_cache(maxsize=256)
def is_of_pandas(kind: type) -> bool:
    """Or a Series or a DataFrame by descent, whose labels count just as much."""
    return any(base.__module__.startswith("pandas") for base in (kind.__mro__ if hasattr(kind, "iloc") else (kind,)))


def is_pandas(value: Any) -> bool:
    return is_of_pandas(type(value))  # type: ignore[arg-type]


def has_items(value: Any) -> bool:
    """Whether it is a sequence or an array, and no single number, quantity or text."""
    return np.iterable(value) and not isinstance(value, str | bytes)


def refuse_groupby(value: Any, name: str) -> None:
    if type(value).__name__.endswith("GroupBy"):
        raise TypeError(f"{name} is a groupby; pass its table as data, and the name of its column to fit_many as by")


def _from_pandas(value: Any) -> Any:
    if value.ndim == 1 and isinstance(value.dtype, np.dtype):
        return value.values
    kinds = {dtype.kind for dtype in (value.dtypes if value.ndim > 1 else [value.dtype])}
    if kinds <= set("biuf"):
        return value.to_numpy(float, na_value=np.nan)
    return np.array([], "datetime64[s]") if "M" in kinds else value


def _is_masked(value: Any) -> bool:
    return hasattr(type(value), "mask") and isinstance(value, np.ma.MaskedArray) and bool(np.count_nonzero(value.mask))


def as_array(value: Any, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """The values, of any dtype, and their mask if any is set."""
    refuse_groupby(value, name)
    if is_pandas(value):
        value = _from_pandas(value)
    elif type(value).__module__.startswith("dask.array"):  # NumPy would compute it too, but drop its chunks' masks
        value = value.compute()
    value = without_unit(value, name)
    mask = np.ma.getmaskarray(value) if _is_masked(value) else None
    try:
        return np.asarray(value), mask
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths; give every row the same length") from None


def _converted(values: np.ndarray, name: str) -> np.ndarray:
    """An array of any dtype but the real ones, as floats if it holds real numbers after all."""
    kind, first = values.dtype.kind, values.flat[0] if values.size else None
    held = set(map(type, values.flat)) if kind == "O" else {values.dtype.type}
    if kind in "mM" or hasattr(first, "isoformat") or hasattr(first, "total_seconds"):
        span = name if kind == "m" else f"({name} - {name}[0])"
        raise TypeError(f"{name} holds dates or durations; choose a unit, as in {span} / np.timedelta64(1, 's')")
    if any(issubclass(each, complex | np.complexfloating) for each in held):
        raise TypeError(f"{name} is complex, and must be real here; pass {name}.real, {name}.imag or abs({name})")
    if kind == "U" and not values.ndim and name.startswith(("x", "y", "Y", "sigma")):
        raise TypeError(f"{name} holds text; if {str(first)!r} names a column, pass its table as data")
    if any(issubclass(each, str | bytes) for each in held):
        raise TypeError(f"{name} holds text; convert it with np.asarray({name}, dtype=float)")
    try:
        return values.astype(float)
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64; rescale it") from None
    except (TypeError, ValueError):
        raise TypeError(f"{name} must hold real numbers, not {type(first).__name__}") from None


def as_real(value: Any, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """The values, not copied if they are real numbers already, and their mask if any is set. A unit is refused."""
    mask = None
    if type(value) is not np.ndarray or value.dtype.kind == "O":
        value, mask = as_array(value, name)
    if value.dtype.kind not in "biuf":
        return _converted(value, name), mask
    return (value.astype(float) if value.dtype.itemsize > 8 else value), mask


def with_nan(values: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """So that what lies under a mask cannot pass for a value."""
    return values if mask is None else np.where(mask, np.nan, values)


def describe_places(name: str, bad: np.ndarray, values: np.ndarray, offset: int = 0) -> str:
    """Such as ``y[7] is NaN (2 points in all)``."""
    places = np.flatnonzero(bad)
    value = float(values.reshape(-1)[places[0]])
    index = ", ".join(str(i + offset) for i in np.unravel_index(places[0], bad.shape))
    others = ", ".join(str(place + offset) for place in places[1:6]) + (", ..." if len(places) > 6 else "")
    more = f" ({len(places)} points in all; also at {others})" if len(places) > 1 else " (1 point in all)"
    word = "NaN" if value != value else "zero" if value == 0 else f"{value:g}"
    return f"{name}[{index}] is {word}{more}" if bad.ndim else f"{name} is {word}"
