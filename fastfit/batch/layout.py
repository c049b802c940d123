"""Which axes of a batch are rows and which are points, and arrays seen that way without copying them."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple


class Rows:
    """An array of shape ``leading + inner`` that differs between rows, perhaps by broadcasting."""

    def __init__(self, array: np.ndarray, leading: tuple[int, ...]) -> None:
        self.array, self.leading = array, leading
        self.width = math.prod(array.shape[len(leading) :])
        self.flat = None
        with suppress(ValueError):  # its axes cannot be merged
            self.flat = np.reshape(array, (math.prod(leading), self.width), copy=False)

    def take(self, rows: slice | np.ndarray) -> np.ndarray:
        """``(rows, width)``: a view if the strides allow, else a copy of those rows alone."""
        if self.flat is not None:
            return self.flat[rows]
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        index = np.unravel_index(numbers, self.leading) if self.leading else None
        return self.array[index].reshape(len(numbers), self.width)


def take(column: Any, rows: slice | np.ndarray) -> Any:
    """The given rows of `Rows`. Anything else is shared by all rows."""
    return column.take(rows) if type(column) is Rows else column


def _broadcasts(shape: tuple[int, ...], onto: tuple[int, ...]) -> bool:
    return len(shape) <= len(onto) and all(a in (1, b) for a, b in zip(shape[::-1], onto[::-1], strict=False))


class Layout:
    """``leading`` is the shape of the rows, and ``inner`` that of one row's points."""

    def __init__(self, shape: tuple[int, ...], axis: Any) -> None:
        if not shape:
            raise ValueError("Y is a single number; it must have an axis of points")
        self.shape, self.axes = shape, normalize_axis_tuple(axis, len(shape), "axis")
        self.leading = tuple(size for index, size in enumerate(shape) if index not in self.axes)
        self.inner = tuple(shape[index] for index in self.axes)
        self.rows, self.points = math.prod(self.leading), math.prod(self.inner)
        if not self.axes or not self.points:
            raise ValueError(f"Y has shape {shape}, which leaves no points along axis={axis}")

    def is_shared(self, array: np.ndarray) -> bool:
        return _broadcasts(array.shape, self.inner) or array.shape == (self.points,)

    def accepts(self, array: np.ndarray) -> bool:
        return self.is_shared(array) or _broadcasts(array.shape, self.shape)

    def per_point(self, array: np.ndarray, name: str) -> np.ndarray | Rows:
        """A flat array if all rows share it, else `Rows`."""
        if self.is_shared(array) and self.leading:
            return (array if array.size == self.points else np.broadcast_to(array, self.inner)).reshape(-1)
        if not self.accepts(array):
            raise ValueError(
                f"{name} has shape {array.shape}, which fits neither one row {self.inner} nor Y {self.shape}"
                + (
                    "; several predictors are a tuple"
                    if name == "x"
                    else "; one value for each row needs a last axis of 1"
                )
            )
        if not self.leading and array.shape != self.shape:
            return self.per_point(
                np.broadcast_to(array.reshape(self.inner) if array.size == self.points else array, self.shape), name
            )
        moved = np.moveaxis(np.broadcast_to(array, self.shape), self.axes, range(-len(self.axes), 0))
        if self.rows > 1 and not any(moved.strides[: len(self.leading)]):
            return moved[(0,) * len(self.leading)].reshape(-1)
        return Rows(moved, self.leading)

    def per_row(self, value: Any, name: str) -> float | Rows:
        if np.ndim(value) == 0:
            return float(value)
        if not _broadcasts(value.shape, self.leading):
            raise ValueError(f"{name} has shape {value.shape} but the rows of Y have shape {self.leading}")
        return Rows(np.broadcast_to(value, self.leading), self.leading)
