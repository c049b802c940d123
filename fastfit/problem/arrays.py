"""Arrays as people hold them, as real NumPy arrays with their masks apart."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from .pairing import check_beside, conflict, differ, indexes_of, mismatch
from .quantities import BARE, without_unit

Named = list[tuple[str, Any]]  # labelled arrays, each with the name of the argument that it is, or is in


def is_pandas(value: Any) -> bool:
    return type(value).__module__.startswith("pandas")


def _find_package(kind: type) -> str:
    """The package whose labels an array of this type holds beside its values, if any."""
    if kind.__module__.startswith("pandas") and hasattr(kind, "iloc"):
        return "pandas"
    labelled = kind.__module__.startswith("xarray.") and hasattr(kind, "indexes") and hasattr(kind, "variable")
    return "xarray" if labelled else ""


_labelled_by: Callable[[type], str] = lru_cache(maxsize=256)(_find_package)


def _from_pandas(value: Any) -> Any:
    if value.ndim == 1 and isinstance(value.dtype, np.dtype):
        return value.values
    kinds = {dtype.kind for dtype in (value.dtypes if value.ndim > 1 else [value.dtype])}
    if kinds <= set("biuf"):
        return value.to_numpy(float, na_value=np.nan)
    return np.array([], "datetime64[s]") if "M" in kinds else value


def _is_masked(value: Any) -> bool:
    return hasattr(type(value), "mask") and isinstance(value, np.ma.MaskedArray) and bool(np.count_nonzero(value.mask))


def _as_array(value: Any, name: str) -> tuple[np.ndarray, np.ndarray | None]:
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
        raise TypeError(f"{name} is complex; fit np.concatenate([{name}.real, {name}.imag]), or abs({name})")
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
        value, mask = _as_array(value, name)
    if value.dtype.kind not in "biuf":
        return _converted(value, name), mask
    return (value.astype(float) if value.dtype.itemsize > 8 else value), mask


def with_nan(values: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """So that what lies under a mask cannot pass for a value."""
    return values if mask is None else np.where(mask, np.nan, values)


def labelled_in(value: Any) -> list[Any]:
    """The pandas and xarray objects that an argument is, or that it lists."""
    if type(value) is not list and type(value) is not tuple:
        return [value] if _labelled_by(type(value)) else []
    if type(value) is list and (not value or (type(value[0]) in (float, int) and type(value[-1]) in (float, int))):
        return []
    kinds = set(filter(_labelled_by, set(map(type, value))))
    return [item for item in value if type(item) in kinds] if kinds else []


def _check_dimensions(arrays: Named) -> None:
    """Those that two of xarray's arrays share must be in one order, and have the same coordinates."""
    for (name, first), (other, second) in combinations(arrays, 2):
        common = [dim for dim in first.dims if dim in second.dims]
        if common != [dim for dim in second.dims if dim in first.dims]:
            raise ValueError(
                f"{name} has the dimensions {first.dims} but {other} has {second.dims}; put them in one order with "
                ".transpose(), or pass .values to pair them by position"
            )
        ours, theirs = first.indexes, second.indexes
        if any(differ(ours.get(dim), theirs.get(dim)) for dim in common):
            raise ValueError(
                f"{name} and {other} have different coordinates; match them with .reindex_like(), or pass .values to "
                "pair them by position"
            )


def _check_broadcasting(arrays: Named, y: Any) -> None:
    """An array with only some of y's dimensions must have the last ones, along which NumPy would lay it."""
    for name, array in arrays:
        last = slice(-array.ndim, None)
        fewer = array.ndim and set(array.dims) < set(y.dims)
        if fewer and array.dims != y.dims[last] and array.shape == y.shape[last]:
            raise ValueError(
                f"{name} runs along {array.dims} but would be paired with {y.dims[last]} of y; pass "
                f"{name}.broadcast_like(y), or .values to pair them by position"
            )


def _check_columns(items: Named, y: Any) -> Named:
    """What is laid along the columns of a table must have their labels. Returns the others, which list its rows."""
    if y.ndim != 2 or y.shape[1] <= 1:
        return items
    axes, others = indexes_of(y), []
    for name, item in items:
        both_xarray = _labelled_by(type(item)) == _labelled_by(type(y)) == "xarray"
        laid = item.shape == y.shape[-1:] if item.ndim == 1 else name != "x"
        if laid and not both_xarray:
            check_beside(name, item, "y", axes, 1)
        if not (laid and item.ndim == 1):
            others.append((name, item))
    return others


def _check_rows(items: Named) -> None:
    """All must be labelled like the first of pandas' objects."""
    tables = [(name, item.index) for name, item in items if _labelled_by(type(item)) == "pandas"]
    for name, index in tables[1:]:
        if differ(tables[0][1], index):
            raise mismatch(tables[0][0], name)
    for name, item in items if 0 < len(tables) < len(items) else ():
        if _labelled_by(type(item)) == "xarray" and item.ndim == 1 and conflict(tables[0][1], indexes_of(item)[0]):
            raise mismatch(tables[0][0], name)


def _check_items(items: Named, arguments: dict[str, Any]) -> None:
    y: Any = arguments.get("y")
    sigma: Any = arguments.get("sigma")
    package = _labelled_by(type(y))
    _check_rows(_check_columns(items, y) if package else items)
    is_covariance = _labelled_by(type(sigma)) == "pandas" and sigma.ndim == 2 and (not package or y.ndim == 1)
    if is_covariance and conflict(*sigma.axes):
        raise ValueError("the rows and columns of sigma have different indexes; put them in one order with .loc")
    if arrays := [(name, item) for name, item in items if _labelled_by(type(item)) == "xarray"]:
        _check_dimensions(arrays)
    if package == "xarray":
        _check_broadcasting([(name, array) for name, array in arrays if array is arguments[name]], y)


def check_indexes(**arguments: Any) -> None:
    """Refuse pandas or xarray objects whose points are labelled differently: their positions would be paired."""
    if isinstance(x := arguments.get("x"), dict):  # the model may align its items, but is paired with y by position
        for item in labelled_in(tuple(x.values())):
            check_indexes(**arguments | {"x": item})
    items = [(name, each) for name, got in arguments.items() if type(got) not in BARE for each in labelled_in(got)]
    if len(items) > 1:
        _check_items(items, arguments)


def describe_places(name: str, bad: np.ndarray, values: np.ndarray, offset: int = 0) -> str:
    """Such as ``y[7] is NaN (2 points in all)``."""
    places = np.flatnonzero(bad)
    value = float(values.reshape(-1)[places[0]])
    index = ", ".join(str(i + offset) for i in np.unravel_index(places[0], bad.shape))
    others = ", ".join(str(place + offset) for place in places[1:6]) + (", ..." if len(places) > 6 else "")
    more = f" ({len(places)} points in all; also at {others})" if len(places) > 1 else " (1 point in all)"
    word = "NaN" if value != value else "zero" if value == 0 else f"{value:g}"
    return f"{name}[{index}] is {word}{more}" if bad.ndim else f"{name} is {word}"
