"""Arrays as people hold them, as real NumPy arrays with their masks apart."""

from __future__ import annotations

from typing import Any

import numpy as np


def is_pandas(value: Any) -> bool:
    return type(value).__module__.startswith("pandas")


def as_real(value: Any, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """The values, not copied if they are real numbers already, and their mask if any is set."""
    mask: Any = None
    if type(value) is not np.ndarray:
        if is_pandas(value):
            kinds = {dtype.kind for dtype in (value.dtypes if value.ndim > 1 else [value.dtype])}
            plain = value.ndim == 1 and isinstance(value.dtype, np.dtype)
            if kinds <= set("biuf") and not plain:
                value = value.to_numpy(float, na_value=np.nan)
            elif "M" in kinds:
                value = np.array([], "datetime64[s]")
        elif hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
            mask = np.ma.getmask(value) if np.ma.is_masked(value) else None
        try:
            value = np.asarray(value)
        except ValueError:
            raise ValueError(f"{name} has rows of different lengths; give every row the same length") from None
    kind = value.dtype.kind
    if kind in "biuf":
        return (value.astype(float) if value.dtype.itemsize > 8 else value), mask
    first = value.flat[0] if value.size else None
    if kind in "mM" or hasattr(first, "isoformat") or hasattr(first, "total_seconds"):
        span = name if kind == "m" else f"({name} - {name}[0])"
        raise TypeError(f"{name} holds dates or durations; choose a unit, as in {span} / np.timedelta64(1, 's')")
    if kind == "c" or (kind == "O" and any(isinstance(item, complex | np.complexfloating) for item in value.flat)):
        raise TypeError(f"{name} is complex; fit np.concatenate([{name}.real, {name}.imag]), or abs({name})")
    if kind in "SUT" or any(isinstance(item, str | bytes) for item in value.flat):
        raise TypeError(f"{name} holds text; convert it with np.asarray({name}, dtype=float)")
    try:
        return value.astype(float), mask
    except OverflowError:
        raise ValueError(f"{name} holds a number too large for float64; rescale it") from None
    except (TypeError, ValueError):
        raise TypeError(f"{name} must hold real numbers, not {type(first).__name__}") from None


def check_indexes(**arguments: Any) -> None:
    """Refuse pandas objects whose rows are labelled differently: their positions would be paired."""
    labelled = [
        (name, item.index)
        for name, value in arguments.items()
        for item in (value if type(value) is tuple else (value,))
        if is_pandas(item) and hasattr(item, "iloc")
    ]
    for name, index in labelled[1:]:
        if len(index) == len(labelled[0][1]) and not index.equals(labelled[0][1]):
            raise ValueError(
                f"{labelled[0][0]} and {name} have different indexes; align them with .align(), or pass "
                ".to_numpy() to pair them by position"
            )


def describe_places(name: str, bad: np.ndarray, values: np.ndarray, offset: int = 0) -> str:
    """Such as ``y[7] is NaN (2 points in all)``."""
    places = np.flatnonzero(bad)
    value = float(values.reshape(-1)[places[0]])
    index = ", ".join(str(i + offset) for i in np.unravel_index(places[0], bad.shape))
    others = ", ".join(str(place + offset) for place in places[1:6]) + (", ..." if len(places) > 6 else "")
    more = f" ({len(places)} points in all; also at {others})" if len(places) > 1 else " (1 point in all)"
    word = "NaN" if value != value else "zero" if value == 0 else f"{value:g}"
    return f"{name}[{index}] is {word}{more}" if bad.ndim else f"{name} is {word}"
