"""Rows of unequal length, which lie end to end in one array. Nothing is padded."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..complex_parts import joined, parts_of
from ..outputs import Outputs, layouts_of
from .row_layout import Layout, Rows, broadcasts


def move_to(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    moved = np.empty(len(values), values.dtype)
    moved[places] = values
    return moved


class Arrangement(NamedTuple):
    """Where the points of each row go. Any after the last row are in none."""

    offsets: np.ndarray  # of each row, and of the end of the last
    places: np.ndarray | None = None  # of each point of a table; None for a list of rows, which are in order
    move: Callable[[np.ndarray, np.ndarray], np.ndarray] = move_to
    outputs: Outputs | None = None  # those of a list of rows, which shows them by its x


def _outputs_of(shape: tuple[int, ...], labels: int) -> Outputs | None:
    """Those of a table's y."""
    layouts = [outputs for outputs in layouts_of(shape, (labels,)) if not outputs.joined]
    if shape != (labels,) and not layouts:
        raise ValueError(f"by has {labels} labels but y has shape {shape}; give a label for each point")
    return layouts[0] if layouts else None


class Groups(NamedTuple):
    """The labels of the rows, in order: an array and a name for each column that they come from."""

    levels: list[np.ndarray]
    names: tuple[Any, ...]

    def labels(self) -> np.ndarray:
        """With several columns, each is a tuple."""
        if len(self.levels) == 1:
            return self.levels[0]
        items = (list(level) if level.dtype.kind in "mM" else level.tolist() for level in self.levels)
        return np.fromiter(zip(*items, strict=True), object, len(self.levels[0]))

    def to_index(self) -> Any:
        import pandas as pd

        if len(self.levels) > 1:
            return pd.MultiIndex.from_arrays(self.levels, names=self.names)
        return pd.Index(self.levels[0], name=self.names[0], tupleize_cols=False).infer_objects()


class Packed(Rows):
    """The values of such rows."""

    inner, width = (1,), 1

    def __init__(self, given: np.ndarray, offsets: np.ndarray) -> None:
        self.given = self.flat = given
        self.offsets = offsets

    def __reduce__(self) -> tuple[Any, ...]:
        return Packed, (self.given, self.offsets)

    def take(self, rows: slice | np.ndarray) -> Any:
        """End to end: a view of consecutive rows, or a copy of others."""
        if isinstance(rows, slice):
            return self.given[self.offsets[rows.start] : self.offsets[rows.stop]]
        firsts, stops = self.offsets[rows], self.offsets[rows + 1]
        sizes = stops - firsts
        return self.given[np.arange(sizes.sum()) + np.repeat(stops - sizes.cumsum(), sizes)]


class UnevenLayout(Layout):
    """``shape`` is that of y as it was given, with one axis for the points of all the rows. ``points`` is a mean.

    With several ``outputs``, or a complex y, a row holds its values as the model returns them.
    """

    is_even = False

    def __init__(self, arrangement: Arrangement, shape: tuple[int, ...], is_complex: bool) -> None:
        outputs = arrangement.outputs if arrangement.places is None else _outputs_of(shape, len(arrangement.places))
        self.arrangement, self.shape, self.is_complex, self.given_outputs = arrangement, shape, is_complex, outputs
        self.outputs = (outputs or Outputs(())).in_parts() if is_complex else outputs
        self.length = shape[len(outputs.before)] if outputs else shape[0]
        before, after, merged = self.outputs or Outputs(())
        self.axes, self.x_shape, self.inner = [1], (-1,), (*before[: -1 if merged else None], -1, *after)
        self.each = math.prod(before + after)  # values for each x
        self.offsets, self.rows = arrangement.offsets * self.each, len(arrangement.offsets) - 1
        self.leading, self.points = (self.rows,), int(self.offsets[-1]) // max(self.rows, 1) + 1

    @cached_property
    def _places(self) -> np.ndarray | None:
        """Of each value of y, with its parts first if it is complex."""
        offsets, places = self.arrangement[:2]
        if self.outputs is None:
            return places
        places = np.arange(self.length) if places is None else places
        sizes = np.diff(offsets, append=self.length)
        first, size = (np.repeat(each, sizes)[places, None] for each in (offsets, sizes))
        before, after = math.prod(self.outputs.before), math.prod(self.outputs.after)
        lines = before * first + np.arange(before)[:, None, None] * size + places[:, None] - first
        return (lines * after + np.arange(after)).reshape(-1)

    def _arranged(self, values: np.ndarray) -> Packed:
        values = values.reshape(-1) if values.dtype == bool else np.ascontiguousarray(values, float).reshape(-1)
        return Packed(values if self._places is None else self.arrangement.move(values, self._places), self.offsets)

    def by_rows(self, array: Any) -> Rows:
        array = np.broadcast_to(array, self.shape)
        if self.is_complex:
            array = parts_of(array) if array.dtype.kind == "c" else np.broadcast_to(array, (2, *self.shape))
        return self._arranged(array)

    def accepts(self, array: Any) -> bool:
        return array.shape == (self.length,) or broadcasts(array.shape, self.shape)

    def per_point(self, array: Any, name: str) -> Any:
        if not self.accepts(array):
            raise ValueError(
                f"{name} has shape {array.shape} but y has shape {self.shape}; give one value, or one for each point"
            )
        if array.size == 1 and array.dtype.kind != "c":
            return Packed(np.broadcast_to(array.reshape(()), self.length * self.each), self.offsets)
        along_x = self.given_outputs is not None and array.shape == (self.length,)
        return self.by_rows(self.given_outputs.spread(array) if along_x else array)  # type: ignore[union-attr]

    def per_x(self, array: Any, name: str) -> Any:
        if array.shape not in ((), (self.length,)):
            raise ValueError(f"{name} has shape {array.shape} but y has {self.length} points; give one for each")
        return self.per_point(array, name)

    def default_x(self) -> np.ndarray:
        """The number of each point in its row."""
        offsets, places = self.arrangement[:2]
        numbers = np.arange(self.length) - np.repeat(offsets, np.diff(offsets, append=self.length))
        return numbers if places is None else numbers[places]

    @cached_property
    def output_numbers(self) -> Packed:
        """Which output each value is."""
        assert self.outputs is not None
        before, after, sizes = math.prod(self.outputs.before), math.prod(self.outputs.after), self.sizes // self.each
        lines = np.tile(np.arange(float(before)), self.rows).repeat(sizes.repeat(before))
        return Packed((lines[:, None] * after + np.arange(after)).reshape(-1), self.offsets)

    @cached_property
    def sizes(self) -> Any:
        return np.diff(self.offsets)

    def telling_row(self) -> int:
        return int(self.sizes.argmax())

    def extents(self, rows: slice) -> np.ndarray:
        """The first value and the length of each row, within the values of those rows."""
        offsets = self.offsets[rows.start : rows.stop + 1]
        return np.column_stack([offsets[:-1] - offsets[0], np.diff(offsets)])

    def any_in_each(self, flags: np.ndarray, rows: slice) -> np.ndarray:
        counts, offsets = np.append(0, flags.cumsum()), self.offsets[rows.start : rows.stop + 1]
        return np.diff(counts[offsets - offsets[0]]) > 0

    def column(self, values: np.ndarray) -> Rows:
        return Packed(values.reshape(-1), self.offsets)

    def blank(self) -> Rows:
        return self.column(np.full(self.length * self.each, np.nan))

    def of_rows(self, rows: np.ndarray) -> UnevenLayout:
        offsets = np.append(0, np.diff(self.arrangement.offsets)[rows].cumsum())
        outputs = self.given_outputs or Outputs(())
        shape = (*outputs.before, int(offsets[-1]), *outputs.after)
        return UnevenLayout(Arrangement(offsets, outputs=self.given_outputs), shape, self.is_complex)

    def without_points(self) -> UnevenLayout:
        other = copy.copy(self)
        for name in ("_places", "output_numbers"):
            vars(other).pop(name, None)
        other.arrangement = Arrangement(self.arrangement.offsets)
        return other

    def as_given(self, column: Rows, is_complex: bool) -> Any:
        """In the order of the table, or as a list of the rows."""
        if self.arrangement.places is None:
            rows = [row.reshape(self.inner) for row in np.split(column.given, self.offsets[1:-1])]
            return list(map(joined, rows)) if is_complex else rows
        values = column.given[self._places].reshape((2,) * is_complex + self.shape)
        return joined(values) if is_complex else values
