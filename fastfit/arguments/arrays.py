"""Arrays as people hold them, as real NumPy arrays with their masks apart."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

UNLABELLED = frozenset({np.ndarray, type(None), float, int, np.float64})


def is_pandas(value: Any) -> bool:
    return type(value).__module__.startswith("pandas")


def _find_family(kind: type) -> str:
    """What an array of this type holds beside its values: an "index", "dims", a "mask", or nothing."""
    if kind.__module__.startswith("pandas"):
        return "index" if hasattr(kind, "iloc") else ""
    if kind.__module__.startswith("xarray."):
        return "dims" if hasattr(kind, "indexes") and hasattr(kind, "variable") else ""
    return "mask" if hasattr(kind, "mask") and issubclass(kind, np.ma.MaskedArray) else ""


_family: Callable[[type], str] = lru_cache(maxsize=256)(_find_family)


def _from_pandas(value: Any) -> Any:
    if value.ndim == 1 and isinstance(value.dtype, np.dtype):
        return value.values
    kinds = {dtype.kind for dtype in (value.dtypes if value.ndim > 1 else [value.dtype])}
    if kinds <= set("biuf"):
        return value.to_numpy(float, na_value=np.nan)
    return np.array([], "datetime64[s]") if "M" in kinds else value


def _mask_of(value: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """Of a masked array, or of a list that holds some. None if nothing is masked."""
    if type(value) is not list and type(value) is not tuple:
        mask: Any = np.ma.getmask(value) if _family(type(value)) == "mask" else None
        return mask if mask is not None and np.count_nonzero(mask) else None
    if len(shape) < 2 or (len(shape) == 2 and "mask" not in map(_family, set(map(type, value)))):
        return None
    masks = [_mask_of(row, shape[1:]) for row in value]
    if all(mask is None for mask in masks):
        return None
    return np.array([np.zeros(shape[1:], bool) if mask is None else mask for mask in masks])


def as_real(value: Any, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    """The values, not copied if they are real numbers already, and their mask if any is set."""
    mask = None
    if type(value) is not np.ndarray:
        given, listed = value, type(value) is list
        if not listed and is_pandas(value):
            value = _from_pandas(value)
        try:
            value = np.asarray(value)
        except ValueError:
            raise ValueError(f"{name} has rows of different lengths; give every row the same length") from None
        if value.ndim > 1 or not listed:
            mask = _mask_of(given, value.shape)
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


def labelled_in(value: Any) -> list[Any]:
    """The pandas and xarray objects that an argument is, or that it lists."""
    if type(value) is not list and type(value) is not tuple:
        return [value] if _family(type(value)) in ("index", "dims") else []
    if type(value) is list and (not value or (type(value[0]) in (float, int) and type(value[-1]) in (float, int))):
        return []
    kinds = {kind for kind in set(map(type, value)) if _family(kind) in ("index", "dims")}
    return [item for item in value if type(item) in kinds] if kinds else []


def _differ(first: Any, second: Any) -> bool:
    """Whether two indexes label as many points in different ways."""
    return first is not second and not first.equals(second) and len(first) == len(second)


def _check_dimensions(arrays: list[tuple[str, Any]], arguments: dict[str, Any]) -> None:
    for (name, first), (other, second) in combinations(arrays, 2):
        common = [dim for dim in first.dims if dim in second.dims]
        if common != [dim for dim in second.dims if dim in first.dims]:
            raise ValueError(
                f"{name} has the dimensions {first.dims} but {other} has {second.dims}; put them in one order with "
                ".transpose(), or pass .values to pair them by position"
            )
        ours, theirs = first.indexes, second.indexes
        if any(dim in ours and dim in theirs and _differ(ours[dim], theirs[dim]) for dim in common):
            raise ValueError(
                f"{name} and {other} have different coordinates; match them with .reindex_like(), or pass .values to "
                "pair them by position"
            )
    y: Any = next((array for name, array in arrays if name == "y" and array is arguments[name]), None)
    for name, array in arrays if y is not None else ():
        last = slice(-array.ndim, None)  # the axes of y along which NumPy would lay it
        alone = array is arguments[name] and 0 < array.ndim < y.ndim and set(array.dims) < set(y.dims)
        if alone and array.dims != y.dims[last] and array.shape == y.shape[last]:
            raise ValueError(
                f"{name} runs along {array.dims} but would be paired with {y.dims[last]} of y; pass "
                f"{name}.broadcast_like(y), or .values to pair them by position"
            )


def check_indexes(**arguments: Any) -> None:
    """Refuse pandas or xarray objects whose points are labelled differently: their positions would be paired."""
    first, index, arrays = "", None, []
    for name, value in arguments.items():
        if type(value) in UNLABELLED:
            continue
        for item in labelled_in(value):
            if _family(type(item)) == "dims":
                arrays.append((name, item))
            elif index is None:
                first, index = name, item.index
            elif _differ(index, item.index):
                raise ValueError(
                    f"{f'the parts of {name}' if name == first else f'{first} and {name}'} have different indexes; "
                    "align them with .align(), or pass .to_numpy() to pair them by position"
                )
    if len(arrays) > 1:
        _check_dimensions(arrays, arguments)


def describe_places(name: str, bad: np.ndarray, values: np.ndarray, offset: int = 0) -> str:
    """Such as ``y[7] is NaN (2 points in all)``."""
    places = np.flatnonzero(bad)
    value = float(values.reshape(-1)[places[0]])
    index = ", ".join(str(i + offset) for i in np.unravel_index(places[0], bad.shape))
    others = ", ".join(str(place + offset) for place in places[1:6]) + (", ..." if len(places) > 6 else "")
    more = f" ({len(places)} points in all; also at {others})" if len(places) > 1 else " (1 point in all)"
    word = "NaN" if value != value else "zero" if value == 0 else f"{value:g}"
    return f"{name}[{index}] is {word}{more}" if bad.ndim else f"{name} is {word}"
