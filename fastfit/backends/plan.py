"""A model traced without data, and the record through which compiled code fits with it."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from ctypes import addressof
from typing import Any

import numpy as np

from ..evaluate.tracing import identity, trace_model
from ..graph.refusals import Untraceable
from ..graph.trace import Trace, unnoticed
from ..kernels.entries import address, entry_address, reader_address
from ..problem.definition import Binding
from ..problem.diagnosis import screen_covariance
from ..problem.measurements import Data, rows_of
from ..problem.objectives.catalogue import objective_of
from ..problem.options import Options
from ..problem.parameters import takes_table
from ..problem.ties import tied_values
from ..records.layouts import START, Job, Plan
from ..records.settings import Settings
from ..records.solution import FLOAT
from ..records.structures import Matrix
from .binding import bind, compare, source_of, with_covariance
from .fidelity import gives_values
from .subsample import allow_samples

MAX_PREDICTORS = 16  # that a model is found to unpack
BLANK_POINTS = 1009  # a length that no array of the model's own is likely to share


def _blank(predictors: int, shape: tuple[int, ...]) -> Any:
    """Stand-ins for x: one array, or that many predictors."""
    rows = np.linspace(0.5, 1.5, max(predictors, 1) * math.prod(shape)).reshape(-1, *shape)
    return tuple(rows) if predictors else rows[0]


def _trace_blank(model: Callable[..., Any], count: int, predictors: int) -> Trace:
    """A captured array sets the number of points. An x of one point broadcasts against it, and so shows its shape."""
    try:
        traced = trace_model(model, _blank(predictors, (BLANK_POINTS,)), count, None)
    except Untraceable as refusal:
        if refusal.final:
            raise
        try:
            traced = trace_model(model, _blank(predictors, (1,)), count, None)
        except Untraceable:
            raise refusal from None
        if None not in traced.predictors:
            raise
    if None in traced.predictors and traced.shape != (BLANK_POINTS,):
        return trace_model(model, _blank(predictors, traced.shape), count, None)
    if not traced.portable or (predictors and len(traced.shape) > 1):  # the latter has taken the rows for points
        raise Untraceable("it depends on the number of points")
    return traced


def _trace_alone(model: Callable[..., Any], count: int) -> tuple[Trace, int]:
    """The graph for the first form of x that the model accepts, and the number of predictors in it, or 0."""
    reason = ""
    for predictors in [model.width] if takes_table(model) else range(MAX_PREDICTORS + 1):  # type: ignore[attr-defined]
        try:
            return _trace_blank(model, count, predictors), predictors
        except Untraceable as refusal:
            reason = reason or str(refusal)
            if refusal.final:
                break
    raise Untraceable(reason)


def _trace_and_try(model: Callable[..., Any], start: np.ndarray) -> Trace:
    """Made-up x can show that a graph is wrong, but not that it is right."""
    traced, predictors = _trace_alone(model, len(start))
    shape = (7,) if traced.portable else traced.shape
    x = _blank(predictors, shape)
    rows = list(x) if predictors else [x]
    captured = [np.array(array, float) for array in traced.inputs[len(rows) :]]
    traced = traced._replace(inputs=rows + captured, shape=shape if traced.shape else (), frozen=True)
    if traced.stateful:  # it could fill a cache from that x
        return traced
    # It may be outside what the model accepts, which is no fault of the graph.
    with suppress(ValueError, ArithmeticError, AssertionError):
        compare(model, traced, Data(x, np.zeros(math.prod(shape)), shape, True), start, True)
    return traced


def _job_for_ties(options: Options, start: np.ndarray) -> Job:
    """With a point for each. A tie that the model's graph has no use for may still be untraceable."""
    places = np.array(options.tied, float)
    traced = trace_model(tied_values(options.ties), places, len(start), None, start=start)
    return source_of(traced, places.shape, [np.zeros(len(places)), None, None]).job(Settings())


class Prepared:
    """A compiled model with its options. Creating one raises `Untraceable` if the model needs data to be traced."""

    needs_x = False  # whether it holds for one x alone

    def __init__(self, model: Any, bounds: np.ndarray, free: int, options: Options, traced: Trace | None) -> None:
        if traced is None or not traced.frozen:
            with unnoticed(model):
                traced = _trace_and_try(model, bounds[START])
        self.model, self.traced = model, traced
        self.bounds, self.predictors = bounds, len(traced.predictors) - traced.predictors.count(None)
        source = source_of(traced, traced.inputs[0].shape, [np.zeros(traced.inputs[0].size), None, None])
        # Whether the graph is plain arithmetic that has given the function's values on real data.
        self.trusted = not traced.doubtful and identity(model) in source.program.verified
        self._open(source, free, options)

    def _open(self, source: Any, free: int, options: Options) -> None:
        self.linear = options.treats_as_linear(source, free)
        self.job = allow_samples(source.job(options.settings, linear=self.linear, bounds=address(self.bounds)))
        if self.linear and objective_of(options.settings).quadratic:
            self.job.extended = source.program.kernel("extended")
        self.job.points = 0 if self.traced.portable else source.points
        self.record = Plan(
            entry=entry_address("solve_in_place"),
            job=addressof(self.job),
            predictors=self.predictors,
            reader=reader_address(FLOAT),
            absolute=options.has_absolute_errors(True),
            takes_sigma=not objective_of(options.settings).sets_errors,
            transposed=takes_table(self.model),
        )
        self.address = addressof(self.record)
        if options.ties:
            self._tie_job = _job_for_ties(options, self.bounds[START])
            self.record.ties = addressof(self._tie_job)  # type: ignore[assignment]

    def on(self, rows: Any) -> Trace:
        """The graph, with the values that it captured, on these predictors."""
        traced = self.traced
        return traced._replace(inputs=[*rows, *traced.inputs[len(rows) :]], shape=rows[0].shape)

    def _passes(self, traced: Trace, data: Data, params: Any, nearby: bool) -> bool:
        verdict = gives_values(self.model, traced, data, params, nearby or not traced.doubtful)
        self.trusted = bool(verdict) and not traced.doubtful
        return verdict is not False

    def holds(self, rows: Any, shape: tuple[int, ...], params: np.ndarray, converged: bool) -> bool:
        """Whether the function is the graph where `solve` ended. The sizes of the arrays are known to agree."""
        traced = self.traced
        shape = shape if traced.portable else traced.inputs[0].shape
        rows = tuple(row.reshape(shape) for row in rows)
        data = Data(rows if traced.stacked else rows[0], np.empty(0), shape, False)
        return self._passes(self.on(rows), data, params.reshape(-1), not converged)

    def bind(self, data: Data, options: Options, start: Any) -> Binding | None:
        """None if the graph does not hold for the x of these data."""
        if len(start) != self.bounds.shape[1]:
            raise ValueError(f"p0 has {len(start)} values but the Fitter has {self.bounds.shape[1]}")
        traced, rows = self.traced, data.x if type(data.x) is tuple else (data.x,)
        if data.x is None or traced.stacked != (type(data.x) is tuple) or len(rows) != self.predictors:
            return None
        if self.job.points not in (0, data.y.size):
            raise ValueError(f"y has {data.y.size} points but the model's captured arrays have {self.job.points}")
        traced = self.on(np.broadcast_arrays(*rows))
        screen_covariance(data, options.settings)
        if traced.raises and gives_values(self.model, traced, data, start, False) is False:
            return None
        source = source_of(traced, data.shape, [data.y, data.sigma, data.mask])
        if not (self.trusted or traced.doubtful or self._passes(traced, data, start, True)):
            return None
        return with_covariance(objective_of(options.settings, data).attach(source, traced, data, ""), traced, data)


class PreparedOnX(Prepared):
    """A model that needs its x to be traced. It serves compiled code, which must pass that same x."""

    needs_x, trusted = True, False

    def __init__(self, model: Any, bounds: np.ndarray, free: int, options: Options, x: Any, shape: Any) -> None:
        """``x`` is float64 predictors of one shape, which no one else holds, and ``shape`` is that of y."""
        with unnoticed(model):
            source, traced, reason = bind(model, Data(x, np.zeros(math.prod(shape)), shape, True), bounds[START])
        if traced is None:
            raise Untraceable(reason)
        self._known = np.array([row.reshape(-1) for row in rows_of(x)])
        self.model, self.traced = model, traced._replace(stacked=type(x) is tuple, portable=False)
        self.bounds, self.predictors = bounds, len(self._known)
        self._open(source, free, options)
        self.record.known = Matrix(address(self._known), *self._known.shape)

    def bind(self, data: Data, options: Options, start: Any) -> Binding | None:
        """From Python it is traced for each fit, with what it captures then."""
        return None
