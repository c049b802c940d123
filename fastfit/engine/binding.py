"""From a user's function and data to a `Source`: compiled if its graph can be trusted, else plain Python."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ..graph.refusals import CONVERSIONS
from ..graph.stand_ins import is_jitted, with_traceable_scalars
from ..graph.trace import Trace, trace
from ..graph.tracer import Untraceable
from ..kernels.records import INPUTS
from .compiled import CompiledSource
from .interpreted import PythonEvaluator, call_model, fits_shape, spread_over
from .measurements import Data, as_argument
from .program import program_for
from .settings import Options
from .source import FITTED, Source
from .subsample import sample_indices
from .tabulated import KernelEvaluator, TabulatedSource

CHECKED_POINTS = 4096
SIMPLE: set[Any] = set()  # the functions that have been seen to trace on one symbolic predictor
CONVERTING: set[Any] = set()  # and those that need stand-ins, which an @njit helper takes long to show


class Binding(NamedTuple):
    source: Source
    traced: Trace | None
    reason: str  # why the model was not compiled


def trace_model(
    function: Callable[..., Any], x: Any, count: int, concrete: Callable[[], Any] | None, shape: Any = None
) -> Trace:
    """Trace with a symbolic x if the model allows, else with ``concrete()``. Raises `Untraceable`."""
    who = identity(function)
    patched = who in CONVERTING or is_jitted(function)
    function = with_traceable_scalars(function) if patched else function
    symbolic = x is not None
    while True:
        try:
            if symbolic:
                return trace(function, x, count, True, shape)
            assert concrete is not None
            with np.errstate(all="ignore"):
                return trace(function, concrete(), count, False)
        except Untraceable as refusal:
            if not patched and str(refusal) in CONVERSIONS:
                function, patched = with_traceable_scalars(function), True
                _remember(CONVERTING, who)
            elif symbolic and concrete is not None and not refusal.final:
                symbolic = False
            else:
                raise


def _trace_on(function: Any, data: Data, count: int) -> Trace:
    """A built-in family of models captures nothing, so its first graph serves for any plain columns."""
    stacked = type(data.x) is tuple
    if not hasattr(function, "fastfit_traces") or data.x is None:
        return trace_model(function, data.x, count, data.concrete)
    rows, known = list(data.x) if stacked else [data.x], function.fastfit_traces
    if any(row.shape != data.y.shape for row in rows):
        return trace_model(function, data.x, count, data.concrete)
    if (key := (stacked, len(rows))) not in known:
        traced = trace_model(function, data.x, count, data.concrete)
        if not traced.portable:
            return traced
        known[key] = traced._replace(inputs=[])
    first = known[key]
    return Trace(first.recipe, first.constants, rows, first.predictors, data.y.shape, True, stacked, False, True)


def source_of(traced: Trace, shape: tuple[int, ...], head: list[Any], own: bool = False) -> CompiledSource:
    """The traced model on the points of a y of the given shape. ``own`` copies captured arrays."""
    points, inputs = math.prod(shape), []
    if traced.shape != shape and traced.shape and not fits_shape(traced.shape, shape):
        spread_over(np.broadcast_to(0.0, traced.shape), shape)
    for array, predictor in zip(traced.inputs, traced.predictors, strict=True):
        if array.shape != (points,):
            if array.size == points:
                array = array.reshape(-1)
            elif array.size == math.prod(traced.shape):
                array = spread_over(array.reshape(traced.shape), shape)
            else:
                array = None  # the value does not use it
        if array is not None and (array.dtype.itemsize > 8 or (own and predictor is None)):
            array = array.astype(float)
        inputs.append(array)
    checked = [array is not None and place is not None for array, place in zip(inputs, traced.predictors, strict=True)]
    return CompiledSource(program_for(traced.recipe), traced.constants, head + inputs, checked, points)


def identity(function: Any) -> Any:
    """What stays the same when a function is made afresh, as a lambda in a loop is."""
    function = getattr(function, "func", function)
    if type(function) is FunctionType:
        return function.__code__
    return (type(function), function.__code__) if is_jitted(function) else getattr(function, "__code__", type(function))


def _remember(known: set[Any], who: Any) -> None:
    if len(known) > 4096:
        known.clear()
    known.add(who)


def _sample(function: Callable[..., Any], source: CompiledSource, traced: Trace, data: Data) -> Any:
    """The graph on a few of many points, with their x and shape. None if the model needs them all."""
    if source.points <= CHECKED_POINTS or not traced.symbolic or None in traced.predictors:
        return None
    index = sample_indices(source.points, CHECKED_POINTS)
    rows = tuple(np.array(row.flat[index % row.size], float) for row in (data.x if traced.stacked else (data.x,)))
    x = rows if traced.stacked else rows[0]
    try:
        traced = trace_model(function, x, source.count, None)
    except Untraceable:
        return None
    if traced.recipe != source.program.recipe or traced.shape not in ((), index.shape) or data.original is not None:
        return None
    return source_of(traced, index.shape, [None, None, None]), as_argument(x), index.shape


def verify(function: Callable[..., Any], source: CompiledSource, traced: Trace, data: Data, start: Any) -> None:
    """Compare a graph with the real function, the first time that the two meet. Raises `Untraceable`."""
    program = source.program
    if identity(function) in program.verified:
        return
    source, x, shape = _sample(function, source, traced, data) or (source, data.concrete(), data.shape)
    start, compared = np.array(start, float), False
    # A second point shows terms that a start of zero hides, and branches that agree only there.
    for params in (start, start * 1.0137 + 0.0291 * (start == 0)):
        with np.errstate(all="ignore"):
            try:
                real = spread_over(call_model(function, x, params), shape)
            except Exception:
                if params is start:
                    raise
                continue
            table = source.unweighted().table(Options(), params, True)
            finite = np.isfinite(real)
            slack = 1e-9 * abs(real[finite]).max(initial=0) + 1e-13 * abs(table[: source.count].T * params).sum(axis=1)
            if not (abs(table[FITTED] - real) <= slack)[finite].all():
                raise Untraceable("its traced graph does not give the values that it does")
            compared |= finite.any()
    if compared:
        program.verified.add(identity(function))


def bind(function: Callable[..., Any], data: Data, start: Any, jac: Callable[..., Any] | None = None) -> Binding:
    """``start`` holds parameters at which the function may be called."""
    count, head = len(start), [data.y, data.sigma, data.mask]
    try:
        traced = _trace_on(function, data, count)
        source = source_of(traced, data.shape, head, data.copied)
        verify(function, source, traced, data, start)
    except Untraceable as refusal:
        evaluator = PythonEvaluator(function, data.concrete(), data.shape, jac)
        return Binding(TabulatedSource(evaluator, count, head, data.covariance), None, str(refusal))
    who = identity(function)
    if traced.portable and not traced.stacked and who not in CONVERTING and not is_jitted(function):
        _remember(SIMPLE, who)
    return with_covariance(source, traced, data)


def with_covariance(source: CompiledSource, traced: Trace, data: Data) -> Binding:
    """A compiled model's binding. Under a covariance matrix, each residual needs all the points at once."""
    if data.covariance is None:
        return Binding(source, traced, "")
    head = source.columns[:INPUTS]
    return Binding(TabulatedSource(KernelEvaluator(source), source.count, head, data.covariance), traced, "")
