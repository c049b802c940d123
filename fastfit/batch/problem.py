"""A batch's arguments, checked and bound together."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..arguments.arrays import as_real, is_pandas
from ..arguments.data import read_data
from ..arguments.diagnosis import check_values
from ..arguments.options import read_options
from ..arguments.parameters import Parameters, read_parameters
from ..engine.binding import COPIED_BYTES, Binding, Data
from ..engine.compiled import CompiledSource
from ..kernels.records import INPUTS
from ..problem import Problem, adapt, bind_checked, check_combination
from .layout import Layout, Rows, take

SLAB_ROWS = 1 << 18
SLAB_POINTS = 1 << 21  # of a slab that has to be copied
Selection = slice | np.ndarray


class BatchProblem:
    """Each of ``y``, ``sigma``, ``masks``, ``predictors`` and ``sigma_x`` is flat if shared, else `Rows`.

    ``template`` is the model bound to one row. If that is compiled, and its graph holds for the other
    rows too, it is ``together`` and `source` binds it to many at once.
    """

    def __init__(self, model: Any, x: Any, y: Any, p0: Any, axis: Any, where: Any, keywords: dict[str, Any]) -> None:
        self.model, x = adapt(model, x)
        sigma, sigma_x = keywords.pop("sigma", None), keywords.pop("sigma_x", None)
        self.parameters = read_parameters(self.model, p0, keywords.pop("bounds", None), keywords.pop("fixed", None))
        self.names = self.parameters.names
        self.choices = read_options(keywords, self.model, self.names)
        if self.choices.validated:
            raise ValueError("'cv' chooses a penalty for one data set; give the rows of a batch a number")
        self.labels = y.index if is_pandas(y) and y.ndim == 2 and axis in (1, -1) else None
        self.masks: list[Any] = []
        values, mask = as_real(y, "Y")
        self.layout = layout = Layout(values.shape, axis)
        self.copied = 8 * values.size <= COPIED_BYTES
        self.y = self._place(values, mask, "Y")
        self.sigma = None if sigma is None else self._read_sigma(sigma, "sigma")
        self._read_x(x)
        self.sigma_x = None
        if sigma_x is not None:
            entries = sigma_x if self.stacked and not np.isscalar(sigma_x) else (sigma_x,) * len(self.predictors)
            self.sigma_x = [self._read_sigma(0.0 if entry is None else entry, "sigma_x") for entry in entries]
        self.skip = None if where is None else layout.per_row(self._skipped(where), "where")
        self.entries = [
            [layout.per_row(value, f"{kind} for {name}") for name, value in zip(self.names, row, strict=True)]
            for kind, row in zip(
                ("p0 or fixed", "the lower bound", "the upper bound"), self.parameters.rows, strict=True
            )
        ]
        self.shared_box = None
        if not any(type(entry) is Rows for row in self.entries for entry in row):
            self.shared_box = self.parameters.box()
        self._bind()

    def _place(self, values: np.ndarray, mask: np.ndarray | None, name: str) -> Any:
        if mask is not None:
            self.masks.append(self.layout.per_point(mask.copy() if self.copied else mask, name))
        small = self.copied or self.layout.is_shared(values) and values.nbytes <= COPIED_BYTES  # noqa: RUF021
        return self.layout.per_point(values.astype(float) if small else values, name)

    def _read_sigma(self, given: Any, name: str) -> Any:
        values, mask = as_real(given, name)
        if name == "sigma" and values.size == 1 and not 0 < values.item() < np.inf:
            raise ValueError(f"sigma is {values.item()}; a standard error must be positive and finite")
        if values.shape == (self.layout.points,) * 2 and not self.layout.accepts(values):
            raise ValueError(f"{name} as a covariance matrix is not available in fit_many; call fit for each row")
        return self._place(values, mask, name)

    def _read_x(self, x: Any) -> None:
        layout, self.original = self.layout, None
        if x is None:
            x = np.arange(layout.points)
        if type(x) is not tuple and (
            isinstance(x, dict) or not (hasattr(x, "__array__") or isinstance(x, list | range))
        ):
            self.original, self.stacked, self.predictors = x, False, []
            return
        self.stacked = type(x) is tuple and len(x) > 0 and any(np.ndim(row) > 0 for row in x)
        if not self.stacked and np.shape(x)[1:] == layout.inner and not layout.accepts(as_real(x, "x")[0]):
            self.stacked = len(layout.inner) > 1  # a grid, as from np.indices
        arrays = [as_real(row, "x") for row in (x if self.stacked else (x,))]
        self.predictors = [self._place(values, mask, "x") for values, mask in arrays]
        # A model that ravels a grid, or is given it ravelled, sees the same shape as in `fit`.
        self.x_shape = (
            (layout.points,) if all(values.shape == (layout.points,) for values, _ in arrays) else layout.inner
        )

    @staticmethod
    def _skipped(where: Any) -> np.ndarray:
        chosen = np.asarray(where)
        if chosen.dtype != bool:
            raise TypeError(f"where must hold True or False for each row, not {chosen.dtype.name} values")
        return ~chosen

    def _bind(self) -> None:
        """Trace with a row whose start is usable. Its y is not looked at: any row may be bad."""
        box = np.array([self.parameters.placeholders()] * 3)
        index = 0
        for rows in self.slabs():
            boxes = self.boxes(rows)
            usable = np.flatnonzero(np.isfinite(boxes[: 1 if self.shared_box is not None else None, 0]).all(axis=1))
            if len(usable):
                box, index = boxes[usable[0]].copy(), rows.start + usable[0]
                break
        self.template = None
        self.together = self.linear = False
        if not self.layout.rows:
            return
        data = self.data(index)
        data.y, data.mask = np.ones(data.y.size), None
        data.sigma = None if data.sigma is None else data.y
        check_combination(data, self.choices)
        own_x = any(type(row) is Rows for row in (*self.predictors, *(self.sigma_x or ())))
        binding = bind_checked(self.model, data, box[0], self.choices, screened=not own_x)
        self.template = Problem(self.model, data, self.parameters, box, self.choices, binding)
        self.linear = self.template.linear
        symbolic = binding.traced is not None and binding.traced.symbolic and binding.traced.predictors
        self.together = isinstance(binding.source, CompiledSource) and (not own_x or bool(symbolic))
        if data.mask is not None:
            self.masks.append(data.mask)

    def slabs(self) -> Iterator[slice]:
        """Stretches of rows, short enough that whatever must be copied stays small."""
        columns = (self.y, self.sigma, *self.masks, *self.predictors, *(self.sigma_x or ()))
        copies = len(self.masks) > 1 or any(type(column) is Rows and column.flat is None for column in columns)
        size = min(SLAB_ROWS, SLAB_POINTS // (self.layout.points if copies else 1), SLAB_POINTS // len(self.names)) or 1
        return (slice(first, min(first + size, self.layout.rows)) for first in range(0, self.layout.rows, size))

    def boxes(self, rows: Selection) -> np.ndarray:
        number = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        if self.shared_box is not None:
            return np.broadcast_to(self.shared_box, (number, *self.shared_box.shape))
        boxes = np.empty((number, 3, len(self.names)))
        for side, entries in enumerate(self.entries):
            for index, entry in enumerate(entries):
                boxes[:, side, index, None] = take(entry, rows)
        np.copyto(boxes[:, 0], boxes[:, 1], where=boxes[:, 1] == boxes[:, 2])
        return boxes

    def wanted(self) -> np.ndarray:
        """For each row, whether it is to be fitted."""
        skipped = self.skipped(slice(0, self.layout.rows))
        return np.ones(self.layout.rows, bool) if skipped is None else skipped == 0

    def skipped(self, rows: slice) -> np.ndarray | None:
        if self.skip is None:
            return None
        return np.broadcast_to(take(self.skip, rows), (rows.stop - rows.start, 1))[:, 0].astype(float)

    def _head(self, rows: Selection) -> list[Any]:
        mask = None
        for each in self.masks:
            mask = take(each, rows) if mask is None else mask | take(each, rows)
        return [take(self.y, rows), take(self.sigma, rows), mask]

    def source(self, rows: Selection) -> CompiledSource:
        """The compiled model on some rows. Only if ``together``."""
        assert self.template is not None and self.template.traced is not None
        single, traced = self.template.source, self.template.traced
        assert isinstance(single, CompiledSource)
        columns = self._head(rows) + single.columns[INPUTS:]
        for index, place in enumerate(traced.predictors):
            if place is not None and type(self.predictors[place]) is Rows:
                columns[INPUTS + index] = self.predictors[place].take(rows)
        for index, errors in enumerate(self.sigma_x or (), len(columns) - len(self.sigma_x or ())):
            columns[index] = take(errors, rows)
        source = single.with_columns(columns, single.points)
        source.threads = self.choices.threads
        return source

    def data(self, index: int) -> Data:
        """One row, as `fit` would hold it."""
        rows = slice(index, index + 1)
        y, sigma, mask = (None if column is None else column.reshape(-1) for column in self._head(rows))
        assert y is not None
        predictors = tuple(take(row, rows).reshape(self.x_shape) for row in self.predictors)
        x = predictors if self.stacked else predictors[0] if predictors else self.original
        sigma_x = self.sigma_x and [take(entry, rows).reshape(-1) for entry in self.sigma_x]
        sigma_x = sigma_x if sigma_x is None or self.stacked else sigma_x[0]
        data = read_data(x, y.reshape(self.layout.inner), None, sigma_x)
        data.sigma, data.mask = sigma, mask
        return data

    def is_valid(self, index: int) -> bool:
        try:
            check_values(self.data(index), self.choices.options)
        except ValueError:
            return False
        return True

    def row(self, index: int) -> Problem:
        """One row as a problem of its own."""
        rows, data = slice(index, index + 1), self.data(index)
        box = np.array(self.boxes(rows)[0])
        assert self.template is not None
        if self.together:
            source = self.source(rows)
            source.columns = [None if column is None else column.reshape(-1) for column in source.columns]
            binding, data.copied = Binding(source, self.template.traced, ""), self.copied
        else:
            binding = bind_checked(self.model, data, box[0], self.choices, self.is_valid(index))
        return Problem(self.model, data, self.parameters, box, self.choices, binding)

    def without_data(self) -> BatchProblem:
        """What a pickle keeps of a large batch."""
        bare = copy.copy(self)
        bare.y = bare.skip = None
        bare.sigma, bare.sigma_x = None if self.sigma is None else True, None
        bare.masks, bare.predictors, bare.entries = [], [], []
        bare.parameters = Parameters(self.names, ([], [], []), (), self.parameters.free)
        return bare
