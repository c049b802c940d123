"""Rows of one length, whose y is complex or has several outputs for each x."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..complex_parts import parts_of
from ..gaps import values_or_none
from ..measurements import Data, as_argument
from ..outputs import PARTS, Outputs, find_outputs, layouts_of, points_of
from .row_layout import Layout, Rows, along_last_axes


class OutputLayout(Layout):
    """``given`` is the layout of Y itself, and ``points`` the shape of one fit's x if it has several ``outputs``."""

    def __init__(self, given: Layout, outputs: Outputs | None, points: tuple[int, ...], is_complex: bool) -> None:
        vars(self).update(vars(along_last_axes(given.leading, (2,) * is_complex + given.inner)), axes=given.axes)
        self.given, self.given_outputs, self.is_complex = given, outputs, is_complex
        self.of_x = along_last_axes(given.leading, points) if outputs else given
        self.outputs = (outputs or Outputs(())).in_parts() if is_complex else outputs
        self.x_shape = self.of_x.inner

    def _spread(self, column: Any, inner: tuple[int, ...], outputs: Outputs) -> Any:
        """A column whose rows have that shape, with each value repeated for each output. A complex one is split."""
        depth = len(self.leading) * isinstance(column, Rows)
        values = column.given if isinstance(column, Rows) else column.reshape(inner)
        values = np.broadcast_to(values, values.shape[:depth] + inner)
        if values.dtype.kind == "c":
            values = parts_of(outputs._replace(before=outputs.before[1:]).spread(values, depth), depth)
        else:
            values = outputs.spread(values, depth)
        if not isinstance(column, Rows):
            return values.reshape(-1)
        return Rows(values.reshape(values.shape[:depth] + self.inner), self.leading, self.inner)

    def _in_parts(self, column: Any) -> Any:
        return self._spread(column, self.given.inner, PARTS) if self.is_complex else column

    def accepts(self, array: Any) -> bool:
        return self.given.accepts(array) or self.of_x.accepts(array)

    def by_rows(self, array: Any) -> Rows:
        return self._in_parts(self.given.by_rows(array))  # type: ignore[no-any-return]

    def per_point(self, array: Any, name: str) -> Any:
        """What is shaped as x, and not as Y, holds for all the outputs."""
        if self.given.accepts(array) or not self.of_x.accepts(array):
            return self._in_parts(self.given.per_point(array, name))
        return self.per_x(array, name)

    def per_x(self, array: Any, name: str) -> Any:
        assert self.outputs is not None
        return self._spread(self.of_x.per_point(array, name), self.of_x.inner, self.outputs)


def _first_x(x: Any, points: tuple[int, ...]) -> Any:
    """That of the first fit, if x has the axes of the rows before these."""

    def first(row: Any) -> np.ndarray:
        return np.asarray(row[(0,) * max(row.ndim - len(points), 0)], float)

    return tuple(map(first, x)) if type(x) is tuple else first(x)


def point_axes(model: Any, x: Any, shape: tuple[int, ...], start: Any, is_complex: bool) -> tuple[int, ...]:
    """As many of the last axes of Y as the model's value has, if it has several outputs for each x. Else none."""
    if len(shape) <= 2 or not (points := points_of(x)[-1:]) or not all(shape):
        return ()
    values = values_or_none(model, as_argument(_first_x(x, points)), np.array(start))
    own = () if values is None else values.shape[is_complex:]
    several = 1 < len(own) < len(shape) and own == shape[-len(own) :] and layouts_of(own, points)
    return tuple(range(-len(own), 0)) if several else ()


def with_outputs(layout: Layout, model: Any, x: Any, start: Any, is_complex: bool) -> Layout:
    """The layout, with what the model makes of x. The model of a complex y is in parts."""
    if (whole := points_of(x)) == layout.inner and not is_complex:
        return layout
    for points in dict.fromkeys((whole, whole[len(layout.leading) :])) if layout.rows else ():
        if layouts_of(layout.inner, points):
            shape = (2,) * is_complex + layout.inner
            data = Data(_first_x(x, points), np.empty(shape).reshape(-1), shape, True)
            if outputs := find_outputs(model, data, start):
                return OutputLayout(layout, outputs._replace(before=outputs.before[is_complex:]), points, is_complex)
    return OutputLayout(layout, None, (), True) if is_complex else layout
