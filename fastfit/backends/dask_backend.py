"""The backend of Dask arrays.

Shapes are checked, and the model is traced, on stand-ins that take no memory. The Dask arrays then take their places.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ..evaluate.source import Source
from ..evaluate.tracing import trace_model
from ..graph.refusals import Untraceable
from ..graph.trace import Trace
from ..problem.arrays import describe_places
from ..problem.dask_arrays import checked as as_checked
from ..problem.data import convert_units, read_data
from ..problem.definition import Binding
from ..problem.diagnosis import rules_for, screen
from ..problem.dimensions import check_alignment, check_dimensions
from ..problem.gaps import Gapped, keeping_out_gaps
from ..problem.lazy import as_lazy, is_lazy
from ..problem.measurements import Data, rows_of
from ..problem.objectives.catalogue import objective_of
from ..problem.options import Options
from ..problem.pairing import check_indexes
from ..problem.parameters import takes_table
from ..problem.pipeline import adapt
from ..problem.quantities import unwrap
from ..problem.units import NO_UNITS
from ..records.layouts import INPUTS, START
from ..records.settings import Settings
from .binding import CHECKED_POINTS, source_of
from .dask_source import DaskSource
from .in_memory import bind_around_gaps
from .local import CompiledSource
from .plan import Prepared

IN_MEMORY = "or call .compute() on the data and fit them in memory"


def _each(function: Any, value: Any) -> Any:
    return tuple(map(function, value)) if type(value) is tuple else function(value)


def _stand_in(value: Any) -> Any:
    return np.broadcast_to(1.0, value.shape) if is_lazy(value) else value


def _flat(array: Any) -> Any:
    return (as_checked(array) if array.ndim > 1 else array).reshape(-1)


def _per_point(value: Any, name: str, y: Any) -> Any:
    """A Dask array with a value for each point. Anything else is left for the usual checks."""
    if not is_lazy(value):
        return value
    array = as_lazy(value, name)
    if array.size == y.size:
        return array
    try:
        return da.broadcast_to(array, y.shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {array.shape} but y has shape {y.shape}; give a value for each point"
        ) from None


def _adapted(model: Any, x: Any) -> tuple[Any, Any]:
    if type(x) is list and any(map(is_lazy, x)):
        x = tuple(x)
    if type(x) is tuple or not is_lazy(x):
        return adapt(model, x)
    if not takes_table(model):
        return model, x
    as_lazy(unwrap(x, "X")[0], "X")
    return adapt(model, np.empty((1, *x.shape[1:])))[0], tuple(x.T) if x.ndim > 1 else (x,)


def _read_x(x: Any, y: Any) -> Any:
    if x is None:
        return da.arange(y.size, chunks=y.reshape(-1).chunks).reshape(y.squeeze().shape or (1,))
    if type(x) is not tuple and is_lazy(x) and (x := as_lazy(x, "x")).ndim > 1 and x.size != y.size == x[0].size:
        x = tuple(x)
    return _each(lambda row: _per_point(row, "x", y), x)


def _first_points(x: Any, data: Data) -> Data:
    """A few points of a lazy x, in memory, without those that are masked or NaN."""
    flat = _each(lambda row: da.ravel(as_checked(row) if is_lazy(row) else row), x)
    few = _each(lambda row: np.ma.filled(row[:CHECKED_POINTS].compute().astype(float), np.nan), flat)
    rows = np.array([np.resize(row, min(data.y.size, CHECKED_POINTS)) for row in rows_of(few)])
    if (known := ~np.isnan(rows).any(axis=0)).any():
        rows = rows[:, known]
    sample = read_data(tuple(rows) if type(x) is tuple else rows[0], np.ones(rows.shape[1]))
    sample.units = data.units
    return sample


def _explain(data: Data, places: list[int | None], settings: Settings, first: int, columns: list[Any]) -> None:
    """Raise for the first invalid point of a chunk, by its place in the whole."""
    y, sigma, mask, *inputs = columns
    rows = tuple(inputs[places.index(k)] if k in places else None for k in range(len(rows_of(data.x))))
    chunk = Data(rows if type(data.x) is tuple else rows[0] if rows else None, y, y.shape, False)
    chunk.sigma, chunk.sigma_x = sigma, inputs[len(places) :] or None
    used = ~mask & ~np.isnan(y) if settings.omit_nan else ~mask
    for name, values, is_bad, mend in rules_for(chunk, settings):
        if values is not None and (bad := is_bad(values) & used).any():
            place = describe_places(name, bad, values, first).replace(" in all", " in its chunk")
            raise ValueError(place + (", counting along the flattened array" if len(data.shape) > 1 else "") + mend)


class OnDask:
    """A `Backend`. The chunks are those of y, and the other arrays are cut to match."""

    def __init__(self, prepared: Prepared | None = None) -> None:
        self.prepared = prepared

    def read(self, model: Any, x: Any, y: Any, sigma: Any, sigma_x: Any) -> tuple[Any, Data]:
        check_indexes(x=x, y=y, sigma=sigma, sigma_x=sigma_x)
        self.labelled, (model, x) = x, _adapted(model, x)
        y = as_lazy(y, "y") if is_lazy(y) and unwrap(y, "y")[0] is y else y  # first, since its size is needed
        units, x, y, sigma, sigma_x = convert_units(x, y, sigma, sigma_x)
        y = as_lazy(y if is_lazy(y) else da.from_array(np.asanyarray(y), name=False, asarray=False), "y")
        if not y.size:
            raise ValueError("y is empty; there is nothing to fit")
        if y.size > 1 and np.shape(sigma) == (y.size, y.size):
            raise ValueError(f"sigma as a covariance matrix mixes the chunks; give one for each point, {IN_MEMORY}")
        self.x, self.y, self.sigma = _read_x(x, y), y, _per_point(sigma, "sigma", y)
        self.sigma_x = _each(lambda row: _per_point(row, "sigma_x", y), sigma_x)
        if any(is_lazy(row) and (row < 0).any().compute() for row in rows_of(self.sigma_x)):
            raise ValueError("sigma_x has negative values; a standard error cannot be negative")
        data = read_data(*(_each(_stand_in, value) for value in (self.x, y, self.sigma, self.sigma_x)))
        data.units = None if units is NO_UNITS else units
        return model, data

    def bind(self, model: Any, data: Data, bounds: np.ndarray, options: Options) -> tuple[Any, Binding]:
        if options.validated:
            raise ValueError(f"{options.validated[0]}='cv' is not available on Dask arrays; give a number, {IN_MEMORY}")
        if options.settings.estimator:
            raise ValueError(f"loss='mm' is not available on Dask arrays; use loss='tukey', {IN_MEMORY}")
        try:
            model, source, traced = self._bind_stand_ins(model, data, bounds, options)
        except Untraceable as refusal:
            raise ValueError(
                f"Dask arrays need a model that can be compiled point by point, and this cannot because {refusal}; "
                f"rewrite it, {IN_MEMORY}"
            ) from None
        source = objective_of(options.settings, data).attach(source, traced, data, "")
        return model, Binding(self._on_workers(source, traced.predictors, data), traced, "")

    def _compiled(self, model: Any, data: Data, start: np.ndarray, options: Options) -> tuple[Source, Trace]:
        binding = self.prepared and self.prepared.bind(data, options, start)
        source, traced, reason = binding or bind_around_gaps(model, data, start)
        if traced is None:
            raise Untraceable(reason)
        return source, traced

    def _bind_stand_ins(self, model: Any, data: Data, bounds: np.ndarray, options: Options) -> tuple[Any, Any, Trace]:
        """The model as it is to be called, its source and its graph. That is compared with it on real x."""
        start = bounds[START]
        if not is_lazy(self.x):
            if type(model := keeping_out_gaps(model, data, start, options.settings)) is Gapped:
                screen(data, options.settings)
            source, traced = self._compiled(model, data, start, options)
            check_alignment(model, traced, self.labelled, data.concrete, start)
            return model, source, traced
        sample, prepared = _first_points(self.x, data), self.prepared
        if prepared and prepared.traced.portable and prepared.bind(sample, options, start):
            traced = prepared.on(rows_of(data.x))
        elif None in (traced := trace_model(model, data.x, len(start), None)).predictors:
            raise Untraceable("it holds an array of its own (pass that as a further predictor)")
        else:
            self._compiled(model, sample, start, options)
        if sample.units is not None:
            check_dimensions(model, sample, bounds)
        return model, source_of(traced, data.shape, [data.y, data.sigma, data.mask]), traced

    def _on_workers(self, source: CompiledSource, places: list[int | None], data: Data) -> DaskSource:
        """Put the Dask arrays in the places of their stand-ins, in the source and in ``data``."""
        x = self.x if is_lazy(self.x) else None
        errors = rows_of(self.sigma_x) if is_lazy(self.sigma_x) else (None,) * len(data.sigma_x or ())
        inputs = (None if x is None or place is None else rows_of(x)[place] for place in places)
        columns = [
            _flat(lazy) if is_lazy(lazy) and column is not None else column
            for lazy, column in zip([self.y, self.sigma, None, *inputs, *errors], source.columns, strict=True)
        ]
        spread = DaskSource(source, columns, partial(_explain, data, places))
        data.y, data.sigma, _ = spread.columns[:INPUTS]
        data.x, data.copied = data.x if x is None else x, False
        data.sigma_x = data.sigma_x and spread.columns[INPUTS + len(places) :]
        return spread
