"""Arguments are paired by position, so the labels that pandas and xarray give their points must agree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any

from .arrays import is_of_pandas
from .quantities import BARE

Named = list[tuple[str, Any]]  # labelled arrays, each with the name of the argument that it is, or is in


def _find_package(kind: type) -> str:
    """The package whose labels an array of this type holds beside its values, if any."""
    if is_of_pandas(kind) and hasattr(kind, "iloc"):
        return "pandas"
    labelled = kind.__module__.startswith("xarray.") and hasattr(kind, "indexes") and hasattr(kind, "variable")
    return "xarray" if labelled else ""


_labelled_by: Callable[[type], str] = lru_cache(maxsize=256)(_find_package)


def indexes_of(item: Any) -> list[Any]:
    """For each axis of a pandas or xarray object, its index or None."""
    if hasattr(type(item), "variable"):
        return [item.indexes.get(dim) for dim in item.dims]
    return list(item.axes) if hasattr(type(item), "axes") else []


def differ(first: Any, second: Any) -> bool:
    """Whether two indexes label as many points in different ways."""
    if first is None or second is None or first is second:
        return False
    return len(first) == len(second) and not first.equals(second)


def _only_counts(index: Any) -> bool:
    return index.dtype.kind in "iu" and bool((index.to_numpy() == range(len(index))).all())


def conflict(first: Any, second: Any) -> bool:
    """As `differ`, except that an index which only counts says nothing against labels of another kind."""
    if not differ(first, second):
        return False
    return not (_only_counts(first) or _only_counts(second)) or bool(first.isin(second).all())


def mismatch(first: str, second: str) -> ValueError:
    subject = f"the parts of {first}" if first == second else f"{first} and {second}"
    return ValueError(
        f"{subject} have different indexes; align them with .align(), or pass .to_numpy() to pair them by position"
    )


def check_beside(name: str, item: Any, table: str, axes: Sequence[Any], points: int) -> None:
    """For an argument that is broadcast against a table with these two indexes, a vector along the axis ``points``."""
    own = indexes_of(item)
    if len(own) == len(axes) and any(map(differ, own, axes)):
        raise mismatch(name, table)
    if len(own) != 1 or not differ(own[0], axes[points]):
        return
    across = axes[1 - points]
    if across is not None and own[0].equals(across) and not (name == "x" and _only_counts(across)):
        sides, spread = ("rows", "columns"), "[:, None]" if points else "[None, :]"
        raise ValueError(
            f"{name} is labelled like the {sides[1 - points]} of {table} but would be paired with its {sides[points]}; "
            f"pass {name}.to_numpy(){spread}, or {name}.to_numpy() to pair them by position"
        )
    if conflict(own[0], axes[points]):
        raise mismatch(name, table)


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
