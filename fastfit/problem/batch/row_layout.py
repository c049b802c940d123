"""Which axes of a batch are rows and which are points, and arrays seen that way without copying them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..complex_parts import joined
from ..outputs import Outputs


class Rows:
    """Values that differ between rows. ``given``, which may be a Dask array, broadcasts to ``leading + inner``."""

    def __init__(self, given: Any, leading: tuple[int, ...], inner: tuple[int, ...] = ()) -> None:
        self.given = given[(None,) * (len(leading + inner) - given.ndim) + (...,)]
        self.leading, self.inner, self.width = leading, inner, math.prod(inner)
        whole = self.given.shape == leading + inner
        self.array, self.flat = self.given if whole else np.broadcast_to(self.given, leading + inner), None
        if isinstance(given, np.ndarray):
            with suppress(ValueError):  # its axes cannot be merged
                self.flat = self.array.reshape((math.prod(leading), self.width), copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self.given, self.leading, self.inner)

    def take(self, rows: slice | np.ndarray) -> Any:
        """``(rows, width)``: a view if the strides allow, else a copy of those rows alone."""
        if self.flat is not None:
            return self.flat[rows]
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        if len(numbers) == 1:
            return self.array[np.unravel_index(int(numbers[0]), self.leading)].reshape(1, self.width)
        if isinstance(self.array, np.ndarray):
            return self.array[np.unravel_index(numbers, self.leading)].reshape(len(numbers), self.width)
        return self.array.reshape(-1, self.width)[rows]


def take(column: Any, rows: slice | np.ndarray) -> Any:
    """The given rows of `Rows`. Anything else is shared by all rows."""
    return column.take(rows) if isinstance(column, Rows) else column


def row_with_gaps(layout: Layout, predictors: list[Any], slabs: Iterable[slice]) -> int | None:
    """The first row whose x is NaN at some points but not at all. Dask arrays are not searched."""
    held = [row for row in predictors if isinstance(row.given if isinstance(row, Rows) else row, np.ndarray)]
    for rows in slabs if held else ():
        absent = np.asarray(sum(np.isnan(take(row, rows)) for row in held), bool)
        if len(found := np.flatnonzero(layout.any_in_each(absent, rows) & layout.any_in_each(~absent, rows))):
            return int(rows.start + found[0])
    return None


def broadcasts(shape: tuple[int, ...], onto: tuple[int, ...]) -> bool:
    return len(shape) <= len(onto) and all(a in (1, b) for a, b in zip(shape[::-1], onto[::-1], strict=False))


class Layout:
    """``leading`` is the shape of the rows, and ``inner`` that of one row's points. Both keep the order of Y's axes."""

    is_even = True  # whether the rows have one length
    outputs: Outputs | None = None  # if a row has several values for each x

    def __init__(self, shape: tuple[int, ...], axis: Any) -> None:
        if not shape:
            raise ValueError("Y is a single number; it must have an axis of points")
        self.shape = shape
        if type(axis) is int and axis == -1:
            self.axes, self.leading, self.inner = [len(shape) - 1], shape[:-1], shape[-1:]
        else:
            try:
                self.axes = sorted(normalize_axis_tuple(axis, len(shape), "axis"))
            except TypeError:
                raise TypeError(f"axis must be an integer or a tuple of them, not {axis!r}; names go in dim") from None
            self.leading = tuple(size for index, size in enumerate(shape) if index not in self.axes)
            self.inner = tuple(shape[index] for index in self.axes)
        self.rows, self.points = math.prod(self.leading), math.prod(self.inner)
        if not self.axes or not self.points:
            raise ValueError(f"Y has shape {shape}, which leaves no points along axis={axis}")
        self.x_shape = self.inner

    def is_one_row(self, array: Any) -> bool:
        """Whether it has the shape of a single fit's points, which takes precedence over broadcasting against Y."""
        return broadcasts(array.shape, self.inner) or array.shape == (self.points,)

    def accepts(self, array: Any) -> bool:
        return self.is_one_row(array) or broadcasts(array.shape, self.shape)

    def by_rows(self, array: Any) -> Rows:
        """An array that broadcasts against Y."""
        array = array[(None,) * (len(self.shape) - array.ndim) + (...,)]
        if self.axes[0] < len(self.leading):
            array = np.moveaxis(array, self.axes, range(-len(self.axes), 0))
        return Rows(array, self.leading, self.inner)

    def per_point(self, array: Any, name: str) -> Any:
        """A flat array if all rows share it, else `Rows`."""
        if array.shape == self.inner:
            return array.reshape(-1)
        if not self.accepts(array):
            mend = "several predictors are a tuple" if name == "x" else "one value for each row needs an axis of 1"
            raise ValueError(
                f"{name} has shape {array.shape}, which fits neither one row {self.inner} nor Y {self.shape}; {mend}"
            )
        if self.is_one_row(array):
            return (array if array.size == self.points else np.broadcast_to(array, self.inner)).reshape(-1)
        rows, depth = self.by_rows(array), len(self.leading)
        repeated = isinstance(array, np.ndarray) and not any(rows.array.strides[:depth])
        if self.rows > 1 and (repeated or rows.given.shape[:depth] == (1,) * depth):
            return rows.array[(0,) * depth].reshape(-1)
        return rows

    def per_x(self, array: Any, name: str) -> Any:
        """The same for a predictor, which is repeated for each of any outputs."""
        return self.per_point(array, name)

    def default_x(self) -> np.ndarray:
        return np.arange(self.points).reshape(self.inner)

    def per_row(self, value: Any, name: str) -> float | Rows:
        if np.ndim(value) == 0:
            return float(value)
        if not broadcasts(value.shape, self.leading):
            raise ValueError(f"{name} has shape {value.shape} but the rows of Y have shape {self.leading}")
        return Rows(value, self.leading)

    # What rows of unequal length answer otherwise

    @property
    def sizes(self) -> Any:
        """The number of values in each row."""
        return np.ndarray(self.rows, int, np.array(self.points), 0, (0,))  # by a quick `broadcast_to`

    def telling_row(self) -> int:
        """One on which to trace the model."""
        return 0

    def any_in_each(self, flags: np.ndarray, rows: slice) -> np.ndarray:
        """For each of those rows, from flags for their points."""
        return np.asarray(np.atleast_2d(flags).any(axis=1))

    def column(self, values: np.ndarray) -> Rows:
        """From the values of all the rows, in order."""
        return Rows(values.reshape(self.leading + self.inner), self.leading, self.inner)

    def blank(self) -> Rows:
        return self.column(np.empty(self.rows * self.points))

    def of_rows(self, rows: np.ndarray) -> Layout:
        return along_last_axes((len(rows),), self.inner)

    def without_points(self) -> Layout:
        """For a pickle that has no data."""
        return self

    def as_given(self, column: Rows, is_complex: bool) -> Any:
        """The rows, and then the points."""
        return joined(column.given, len(self.leading)) if is_complex else column.given


def along_last_axes(leading: tuple[int, ...], inner: tuple[int, ...]) -> Layout:
    return Layout(leading + inner, tuple(range(-len(inner), 0)))
