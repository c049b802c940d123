"""Arrays that a traced model computes with, other than its stand-ins."""

from __future__ import annotations

from typing import Any

import numpy as np

ALWAYS_COPIED = 1 << 20  # bytes. A larger array is left in place if it is read-only, as a memory map often is


def labels_of(value: Any) -> list[Any] | None:
    """What pandas or xarray would pair its items by, with those of another object. None for a plain array."""
    package = type(value).__module__.partition(".")[0]
    if package == "pandas" and hasattr(value, "axes"):
        return list(value.axes)
    if package == "xarray" and value.ndim:
        indexes = getattr(value, "indexes", {})
        return [*value.dims, *(indexes.get(dim) for dim in value.dims)]
    return None


def _same(first: Any, second: Any) -> bool:
    return bool(first.equals(second) if hasattr(first, "equals") else type(first) is type(second) and first == second)


class Captures:
    """Those of one call."""

    def __init__(self) -> None:
        self._labels: list[Any] | None = None
        self._copies: dict[int, np.ndarray] = {}

    def pairs_by_position(self, value: Any) -> bool:
        """Whether it has the labels of those before it, or none, so that it is not aligned with them first."""
        if (labels := labels_of(value)) is None:
            return True
        self._labels = self._labels or labels
        return len(labels) == len(self._labels) and all(map(_same, labels, self._labels))

    def as_it_is_now(self, array: np.ndarray) -> np.ndarray:
        """The model may write to it again before the trace ends. A large one that is used again shares its copy."""
        if array.nbytes <= ALWAYS_COPIED:
            return array.copy()
        if not array.flags.writeable:
            return array
        if id(array) not in self._copies or not np.array_equal(self._copies[id(array)], array):
            self._copies[id(array)] = array.copy()
        return self._copies[id(array)]
