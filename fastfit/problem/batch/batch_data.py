"""A batch's arguments, checked, and any of its rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np

from ...records.layouts import LOWER, START, UPPER
from ..arrays import as_real, describe_places, with_nan
from ..complex_parts import as_complex, holds_complex
from ..data import ONE_OUTPUT, read_data
from ..diagnosis import check_values, rules_for
from ..lazy import as_lazy, is_lazy
from ..measurements import COPIED_BYTES, Data
from ..options import read_options
from ..parameters import Parameters
from ..pipeline import adapt, for_complex_data, read_start
from ..quantities import unwrap
from ..units import NO_UNITS, take_units
from .output_layout import point_axes, with_outputs
from .row_layout import Layout, Rows, along_last_axes, take
from .uneven_layout import Arrangement, UnevenLayout

SLAB_ROWS = 1 << 18
SLAB_VALUES = 1 << 21  # of a slab that has to be copied
SIDES = ("p0 or fixed", "the lower bound", "the upper bound")
VARYING = ("y", "sigma", "masks", "predictors", "sigma_x", "skip", "entries")  # what may hold `Rows`
Selection = slice | np.ndarray


def _is_stacked(x: Any) -> bool:
    return type(x) is tuple and any(np.ndim(row) > 0 for row in x)


def _check_shared_errors(errors: np.ndarray, name: str, is_number: bool) -> None:
    for error in errors[:1] if is_number else ():
        if not (0 < error < np.inf or (name == "sigma_x" and error == 0)):
            raise ValueError(f"{name} is {error}; a standard error must be positive and finite")
    if name == "sigma_x" and (errors < 0).any():
        raise ValueError(describe_places(name, errors < 0, errors) + "; a standard error cannot be negative")


class BatchData:
    """Each of ``sigma``, ``masks``, ``predictors`` and ``sigma_x`` is flat if shared, else `Rows`, as ``y`` is.

    If ``lazy``, `Rows` may hold Dask arrays.
    """

    def __init__(self, model: Any, x: Any, y: Any, p0: Any, axis: Any, where: Any, keywords: dict[str, Any]) -> None:
        self.model, x = adapt(model, x)
        sigma, sigma_x = keywords.pop("sigma", None), keywords.pop("sigma_x", None)
        self.units, x, y = take_units(x, y, lambda y: _is_stacked(x))
        sigma, sigma_x = self.units.sigma(sigma), self.units.sigma_x(sigma_x)
        self.model, parameters = read_start(self.model, p0, keywords, None if self.units is NO_UNITS else self.units)
        self.names = parameters.names
        self.options = read_options(keywords, self.model, self.names).for_errors(sigma is not None)
        if self.options.validated:
            raise ValueError("'cv' chooses a penalty for one data set; give the rows of a batch a number")
        self.lazy = is_lazy(y)
        self._read_data(x, y, sigma, axis, parameters.placeholders())
        self.sigma_x = None if sigma_x is None else self._read_sigma_x(sigma_x)
        self.skip = None if where is None else self._read_where(where)
        self._read_row_bounds(parameters)

    def replace(self, **changes: Any) -> Self:
        """It never changes: a step that needs another makes one."""
        other = object.__new__(type(self))  # `copy.copy`, in a fifth of the time
        other.__dict__.update(self.__dict__, **changes)
        return other

    @property
    def absolute_sigma(self) -> bool:
        return self.options.has_absolute_errors(self.sigma is not None)

    # Reading the arguments

    def _numbers(self, value: Any, name: str, may_be_complex: bool = False) -> tuple[Any, np.ndarray | None]:
        read = as_complex if may_be_complex and holds_complex(value) else as_real
        if not is_lazy(value):
            return read(value, name)
        from ..dask_arrays import checked

        value = checked(as_lazy(value, name, may_be_complex), name)
        return (value, None) if self.lazy else read(value, name)

    def _read_data(self, x: Any, y: Any, sigma: Any, axis: Any, start: list[float]) -> None:
        """``axis`` is where the points lie in y, or the `Arrangement` of rows of unequal length."""
        values, mask = self._numbers(y, "Y", may_be_complex=True)
        self.is_complex = values.dtype.kind == "c"
        if self.is_complex:
            self.model, self.options = for_complex_data(self.model, self.options)
        is_uneven = type(axis) is Arrangement
        self.layout = UnevenLayout(axis, values.shape, self.is_complex) if is_uneven else Layout(values.shape, axis)
        predictors = self._read_predictors(x)
        if not is_uneven:
            self._find_outputs(tuple(row for row, _ in predictors), axis, start)
        self.outputs = self.layout.outputs
        self._read_y(values, mask)
        self.sigma = None if sigma is None else self._read_errors(sigma, "sigma")
        self._place_x(predictors)

    def _find_outputs(self, rows: tuple[Any, ...], axis: Any, start: list[float]) -> None:
        x, shape = rows if self.stacked else rows[0] if rows else None, self.layout.shape
        if type(axis) is int and axis == -1 and (axes := point_axes(self.model, x, shape, start, self.is_complex)):
            self.layout = Layout(shape, axes)
        self.layout = with_outputs(self.layout, self.model, x, start, self.is_complex)

    def _read_y(self, values: Any, mask: np.ndarray | None) -> None:
        layout = self.layout
        self.batch = layout.rows  # of the whole, when this is a part: it decides what is worth compiling
        self.copied = not self.lazy and 8 * values.size <= COPIED_BYTES
        self.y: Any = layout.by_rows(values.astype(complex if self.is_complex else float) if self.copied else values)
        self.masks: list[Any] = [] if mask is None else [layout.by_rows(mask.copy() if self.copied else mask)]

    def _place(self, values: Any, mask: np.ndarray | None, name: str) -> Any:
        def own(array: Any) -> Any:
            return array.copy() if not is_lazy(array) and 8 * array.size <= COPIED_BYTES else array

        place = self.layout.per_x if name == "x" else self.layout.per_point
        if mask is not None:
            self.masks.append(place(own(mask), name))
            values = with_nan(values, mask) if name == "x" else values
        placed = place(own(values), name)
        if is_lazy(placed):  # one row's worth, for all to share
            computed = (as_complex if values.dtype.kind == "c" else as_real)(values, name)
            return self._place(*computed, name)
        return placed

    def _read_errors(self, given: Any, name: str) -> Any:
        values, mask = self._numbers(given, name, self.is_complex)
        if values.shape == (self.layout.points,) * 2 and not self.layout.accepts(values):
            raise ValueError(f"{name} as a covariance matrix is not available in fit_many; call fit for each row")
        errors = self._place(values, mask, name)
        if not isinstance(errors, Rows) or values.ndim == 0:
            _check_shared_errors(errors.given[:1] if isinstance(errors, Rows) else errors, name, values.size == 1)
        return errors

    def _read_sigma_x(self, given: Any) -> list[Any]:
        if self.outputs is not None:
            raise ValueError(ONE_OUTPUT)
        entries = given if self.stacked and not np.isscalar(given) else (given,) * len(self.predictors)
        if len(entries) != len(self.predictors) or not self.predictors:
            raise ValueError("sigma_x needs x as arrays, and one entry for each predictor; use 0 for an exact one")
        return [self._read_errors(0.0 if entry is None else entry, "sigma_x") for entry in entries]

    def _read_predictors(self, x: Any) -> list[tuple[Any, np.ndarray | None]]:
        """The values and the mask of each. There are none if x is some other object, which is then ``original``."""
        self.original, self.stacked = None, _is_stacked(x)
        x = self.layout.default_x() if x is None else x
        if isinstance(x, str):
            raise TypeError(f"x is the name {x!r}, which needs Y to be an xarray DataArray, or a table as data")
        if isinstance(x, dict) or not (hasattr(x, "__array__") or isinstance(x, tuple | list | range)):
            if not self.layout.is_even:
                raise TypeError(f"x is a {type(x).__name__}, which cannot be divided among the rows; pass arrays")
            self.original = x
            return []
        if self.stacked:
            return [self._numbers(row, "x") for row in x]
        whole, mask = self._numbers(x, "x")
        self.stacked = whole.shape[1:] == self.layout.inner and whole.ndim > 2 and not self.layout.accepts(whole)
        if not self.stacked:
            return [(whole, mask)]
        return [(row, None if mask is None else mask[k]) for k, row in enumerate(whole)]  # a grid, as from np.indices

    def _place_x(self, arrays: list[tuple[Any, np.ndarray | None]]) -> None:
        self.predictors = [self._place(values, mask, "x") for values, mask in arrays]
        if self.options.settings.omit_nan:
            self.masks += [
                np.isnan(row) for row in self.predictors if not isinstance(row, Rows) and np.isnan(row).any()
            ]
        # A model that ravels a grid, or is given it ravelled, sees the same shape as in `fit`.
        shape, ravelled = self.layout.x_shape, (math.prod(self.layout.x_shape),)
        self.x_shape = ravelled if all(values.shape == ravelled for values, _ in arrays) else shape
        self.x_axes = len(shape)

    def _read_where(self, where: Any) -> Any:
        chosen = self._numbers(where, "where")[0] if is_lazy(where) else np.asanyarray(unwrap(where, "where")[0])
        chosen = chosen if is_lazy(chosen) else np.ma.filled(chosen, False)
        if chosen.dtype != bool:
            raise TypeError(f"where must hold True or False for each row, not {chosen.dtype.name} values")
        return self.layout.per_row(~chosen, "where")

    def _read_row_bounds(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.entries: list[list[Any]] = [list(row) for row in parameters.rows]
        own = False
        for side, row in zip(SIDES, self.entries, strict=True):
            for index, value in enumerate(row):
                if type(value) is not float:
                    row[index], own = self.layout.per_row(value.copy(), f"{side} for {self.names[index]}"), True
        self.shared_bounds = None if own else parameters.bounds()

    # Parts of the batch

    def _replaced(self, change: Callable[[Rows], Any]) -> Self:
        """A copy with each of its `Rows` changed, in the order of `varying`."""

        def visit(item: Any) -> Any:
            if type(item) is list:
                return [visit(each) for each in item]
            return change(item) if isinstance(item, Rows) else item

        changes = {name: visit(getattr(self, name)) for name in VARYING}
        return self.replace(parameters=self.parameters._replace(rows=([], [], [])), **changes)

    def varying(self) -> list[Rows]:
        """All that differs between the rows, y first."""
        per_point = (self.y, self.sigma, *self.masks, *self.predictors, *(self.sigma_x or ()))
        return [item for item in (*per_point, self.skip, *chain(*self.entries)) if isinstance(item, Rows)]

    def without_rows(self) -> Self:
        """A copy that holds nothing for each row, for `filled` to complete."""
        bare = self._replaced(lambda rows: Rows(np.zeros((), bool), (), rows.inner))
        return bare.replace(layout=self.layout.without_points())

    def chosen(self, rows: np.ndarray) -> Self:
        """A batch of copies of those rows, which are in memory."""
        layout = self.layout.of_rows(rows)

        def copied(each: Rows) -> Rows:
            return layout.column(each.take(rows)) if each.inner else Rows(each.take(rows)[:, 0], layout.leading)

        return self._replaced(copied).replace(layout=layout)

    def filled(self, blocks: Sequence[Any], leading: tuple[int, ...]) -> Self:
        """A batch in memory, from a block of each of the `varying` arrays. Blocks may be masked."""
        remaining, masks, inner = iter(blocks), [], self.layout.inner

        def fill(rows: Rows) -> Rows:
            block = next(remaining)
            if not rows.inner:
                return Rows(np.ma.filled(block, True if block.dtype == bool else np.nan), leading)
            if np.ma.is_masked(block):
                masks.append(Rows(block.mask, leading, inner))
                block = with_nan(block.data, block.mask) if any(rows is row for row in self.predictors) else block
            return Rows(np.asarray(block), leading, inner)

        other = self._replaced(fill)
        return other.replace(masks=other.masks + masks, lazy=False, layout=along_last_axes(leading, inner))

    def fetched(self, rows: slice) -> Self:
        import dask

        varying, number = self.varying(), rows.stop - rows.start
        fetched = dask.compute(*(each.take(rows) for each in varying))
        blocks = [block.reshape(number, *each.inner) for block, each in zip(fetched, varying, strict=True)]
        return self.filled(blocks, (number,))

    def slabs(self, copied: int = 0) -> Iterator[slice]:
        """Stretches of rows, short enough that what is copied stays small: the caller's values for a row, and these."""
        copied += sum(rows.width for rows in self.varying() if rows.flat is None)
        copied += 3 * len(self.names) * (self.shared_bounds is None)
        copied += self.layout.points * (len(self.masks) > 1 or self.sigma_x is not None)
        size = min(SLAB_ROWS, SLAB_VALUES // max(copied, 1)) or 1
        return (slice(first, min(first + size, self.layout.rows)) for first in range(0, self.layout.rows, size))

    def row_bounds(self, rows: Selection) -> np.ndarray:
        number = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        if (bounds := self.shared_bounds) is not None:  # by a quick `broadcast_to`
            repeated = np.ndarray((number, *bounds.shape), float, bounds, 0, (0, *bounds.strides))
            repeated.setflags(write=False)
            return repeated
        row_bounds = np.empty((number, 3, len(self.names)))
        for side, entries in enumerate(self.entries):
            for index, entry in enumerate(entries):
                row_bounds[:, side, index, None] = take(entry, rows)
        np.copyto(row_bounds[:, START], row_bounds[:, LOWER], where=row_bounds[:, LOWER] == row_bounds[:, UPPER])
        return row_bounds

    def wanted(self, rows: slice | None = None) -> np.ndarray:
        """For each row, whether ``where`` asks for it."""
        rows = rows or slice(0, self.layout.rows)
        if isinstance(self.skip, Rows):
            return self.skip.take(rows)[:, 0] == 0
        return np.full(rows.stop - rows.start, not self.skip)

    def observations(self, rows: Selection) -> list[Any]:
        mask = None
        for each in self.masks:
            mask = take(each, rows) if mask is None else mask | take(each, rows)
        return [take(self.y, rows), take(self.sigma, rows), mask]

    def _x_of(self, values: np.ndarray) -> np.ndarray:
        """One row of a predictor, as the model takes it."""
        return (values if self.outputs is None else self.outputs.by_point(values)[0, :, 0]).reshape(self.x_shape)

    def data(self, index: int) -> Data:
        """One row, as `fit` would hold it."""
        rows = slice(index, index + 1)
        if self.lazy and any(is_lazy(each.given) for each in self.varying()):
            return self.fetched(rows).data(0)
        y, sigma, mask = (None if column is None else column.reshape(-1) for column in self.observations(rows))
        assert y is not None
        predictors = tuple(self._x_of(take(row, rows)) for row in self.predictors)
        x = predictors if self.stacked else predictors[0] if predictors else self.original
        data = read_data(x, y.reshape(self.layout.inner))
        data.sigma, data.mask, data.units = sigma, mask, None if self.units is NO_UNITS else self.units
        data.is_complex = self.is_complex
        if self.sigma_x:
            errors = (take(entry, rows).reshape(-1) for entry in self.sigma_x)
            data.sigma_x = [np.where(row < 0, np.inf, row) for row in errors]
        return data

    def is_valid(self, index: int) -> bool:
        try:
            check_values(self.data(index), self.options.settings)
        except ValueError:
            return False
        return True

    def valid(self, rows: slice) -> np.ndarray:
        """For each row, whether its data can be fitted. Only those that hold a bad value are looked at singly."""
        valid = np.ones(rows.stop - rows.start, bool)
        step = max(SLAB_VALUES // self.layout.points, 1)
        for first in range(rows.start, rows.stop, step):
            part = slice(first, min(first + step, rows.stop))
            data = Data(tuple(take(row, part) for row in self.predictors), self.y.take(part), (), False)
            data.sigma, suspect = take(self.sigma, part), (self.layout.sizes[part] == 0) | (self.sigma_x is not None)
            for _, values, is_bad, _ in rules_for(data, self.options.settings):
                if values is not None:
                    suspect |= self.layout.any_in_each(is_bad(values), part)
            for row in (first + suspect.nonzero()[0]).tolist():
                valid[row - rows.start] = self.is_valid(row)
        return valid

    @property
    def refers_to_x(self) -> bool:
        """Whether x was too large to copy, so that the caller may have changed it."""
        return any(8 * (row.given if isinstance(row, Rows) else row).size > COPIED_BYTES for row in self.predictors)
