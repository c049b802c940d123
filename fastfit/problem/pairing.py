"""The labels of what is laid beside a table of values, along its rows or its columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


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
