"""A list of rows of unequal length, and the arguments that go with it, laid end to end."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import as_array, has_items, is_pandas
from ..outputs import Outputs, layouts_of
from ..quantities import Measured, in_one_unit
from .uneven_layout import Arrangement

ERRORS = ("sigma", "sigma_x")


def _is_list_of_rows(value: Any) -> bool:
    holds_objects = type(value) is np.ndarray or (is_pandas(value) and hasattr(value, "iloc"))
    return type(value) in (list, tuple) or (holds_objects and value.ndim == 1 and value.dtype == object)


def _is_nested(row: Any) -> bool:
    return has_items(row) and has_items(next(iter(row), None))


def is_uneven(y: Any) -> bool:
    """Whether it lists rows that differ in length."""
    if not _is_list_of_rows(y) or len(y) < 2 or not has_items(first := next(iter(y))):
        return False
    measure: Any = np.shape if _is_nested(first) else len
    try:
        return len(set(map(measure, y))) > 1
    except TypeError:  # some are no rows, which is refused in its turn
        return False


def _arrays(rows: Any, name: str) -> tuple[list[np.ndarray], Any]:
    """Each row as an array, masked if it was, and the unit that they are all in."""
    if all(type(row) is np.ndarray and row.dtype.kind != "O" for row in rows):
        return list(rows), None
    numbers, unit = in_one_unit(rows, name, name in ERRORS)
    pairs = (as_array(row, name) for row in numbers)
    return [values if mask is None else np.ma.array(values, mask=mask) for values, mask in pairs], unit


def _end_to_end(rows: list[np.ndarray], unit: Any, axis: int = 0) -> Any:
    values = (np.ma.concatenate if any(map(np.ma.isMaskedArray, rows)) else np.concatenate)(rows, axis)
    return values if unit is None else Measured(values, unit)


class ListedRows:
    """``sizes`` are the numbers of points in the rows, which their x tell if a row has several outputs."""

    def __init__(self, x: Any, y: Any) -> None:
        rows, unit = _arrays(y, "Y")
        self.shapes, self.outputs = [row.shape for row in rows], None
        self.x = x = self._by_predictor(x)
        lengths = self._lengths_of(x)
        if lengths is not None and self.shapes != [(length,) for length in lengths]:
            self.outputs = self._outputs_for(lengths)
        self.sizes = lengths if self.outputs and lengths else [len(row) for row in rows]
        if self.outputs is None and any(row.ndim != 1 for row in rows):
            raise ValueError("rows of unequal length must have one axis, or else several outputs for a list of x")
        self.y = self._joined(rows, unit)
        self.arrangement = Arrangement(np.append(0, np.cumsum(self.sizes)), outputs=self.outputs)

    def _lists(self, value: Any) -> bool:
        return _is_list_of_rows(value) and len(value) == len(self.shapes)

    def _lengths_of(self, x: Any) -> list[int] | None:
        """Those of the first predictor that has points in each row, if any has."""
        for each in x if type(x) is tuple else (x,):
            if self._lists(each) and all(map(has_items, each)):
                return [len(row) for row in each]
        return None

    def _by_predictor(self, x: Any) -> Any:
        """A list with each row's x, or a tuple of such lists."""
        if type(x) is tuple and not (self._lists(x) and len({len(row) for row in x if has_items(row)}) > 1):
            return x
        if not self._lists(x):
            return x
        x = list(x)
        return tuple(map(list, zip(*x, strict=True))) if all(map(_is_nested, x)) else x

    def _shape_for(self, outputs: Outputs, size: int) -> tuple[int, ...]:
        before, after, merged = outputs
        return (*before[:-1], before[-1] * size) if merged else (*before, size, *after)

    def _outputs_for(self, sizes: list[int]) -> Outputs:
        longest = int(np.argmax(sizes))
        for outputs in layouts_of(self.shapes[longest], (sizes[longest],)):
            interleaved = outputs.joined and outputs.after  # which has the same shapes as outputs end to end
            if not interleaved and self.shapes == [self._shape_for(outputs, size) for size in sizes]:
                return outputs
        row = next(row for row, size in enumerate(sizes) if self.shapes[row] != (size,))
        raise ValueError(f"row {row} has {sizes[row]} values of x but its y has shape {self.shapes[row]}")

    def _joined(self, rows: list[np.ndarray], unit: Any) -> Any:
        """Rows that are shaped as those of y."""
        if self.outputs is None:
            return _end_to_end(rows, unit)
        before, after, _ = self.outputs
        rows = [row.reshape(*before, size, *after) for row, size in zip(rows, self.sizes, strict=True)]
        return _end_to_end(rows, unit, len(before))

    def per_point(self, value: Any, name: str) -> Any:
        """A number stays as it is. A list has for each row a number, or a value for each point."""
        if type(value) is tuple and name != "sigma" and type(self.x) is tuple:
            return tuple(self.per_point(list(each) if type(each) is tuple else each, name) for each in value)
        if not has_items(value):
            return value
        if len(value) != len(self.sizes) or (name == "x" and not _is_list_of_rows(value)):
            raise ValueError(
                f"Y has {len(self.sizes)} rows of different lengths, so {name} must be a list with an entry for each"
            )
        rows, unit = _arrays(value, name)
        if name == "sigma" and [row.shape for row in rows] == self.shapes:
            return self._joined(rows, unit)
        return _end_to_end([self._along_x(index, row, name) for index, row in enumerate(rows)], unit)

    def _along_x(self, index: int, values: np.ndarray, name: str) -> np.ndarray:
        if values.shape == ((size := self.sizes[index]),):
            return values
        if values.size != 1:
            raise ValueError(f"row {index} has {size} points but its {name} has shape {values.shape}")
        return values.reshape(1).repeat(size)
