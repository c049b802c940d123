"""From a user's function and data to a `Source`: compiled if its graph can be trusted, else plain Python."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from ..evaluate.exact_calls import SOLVED_ALIKE, numbers_of, tightened
from ..evaluate.one_number import AnyLength
from ..evaluate.plain import PythonEvaluator, call_model, fits_shape, spread_over
from ..evaluate.program import program_for
from ..evaluate.pure_formulas import keep_if_pure, recall
from ..evaluate.reuse import known_refusal, known_solving, note_refusal, note_solving
from ..evaluate.source import FITTED, Source, sample_indices
from ..evaluate.staged import staged_program
from ..evaluate.tracing import SIMPLE, STATELESS, identity, remember, trace_for_any_x, trace_model
from ..graph.captures import labels_of
from ..graph.refusals import DIFFERS, Untraceable
from ..graph.regression import RegressionRecipe
from ..graph.tightening import Unsolved
from ..graph.trace import Trace, is_delicate
from ..problem.definition import Binding
from ..problem.gaps import Gapped, probes_from
from ..problem.measurements import Data, with_gaps_filled
from ..records.layouts import INPUTS
from ..records.settings import Settings
from .local import CompiledSource
from .regression_source import RegressionSource
from .staged_source import StagedSource
from .tabulated import KernelEvaluator, TabulatedSource

CHECKED_POINTS = 4096
ROUNDING = 1e-9  # of the largest value: by how much a graph may differ from its function
CLOSE_BY = 1e-5  # of a parameter: beyond the width of a special case such as `abs(c) < 1e-9`
CANCELLATION = 1e-4  # times that, of the sum of the terms, which may be far larger than the value


def _trace_on(function: Any, data: Data, start: Any) -> Trace:
    """The graph of a pure formula serves for any plain columns."""
    stacked, count = type(data.x) is tuple, len(start)
    rows, shape = list(data.x) if stacked else [data.x], data.shape
    plain, key = data.x is not None and all(row.shape == shape for row in rows), (count, stacked, len(rows), len(shape))
    if plain and (known := recall(function, key)):
        recipe, constants, predictors = known
        return Trace(recipe, constants, rows, predictors, shape, True, stacked, False, True)
    traced = trace_model(function, data.x, count, data.concrete, start=start)
    usual = traced.portable and not (traced.doubtful or traced.flattens or traced.raises or traced.branches)
    if plain and usual and traced.shape == shape and len(traced.inputs) == len(rows):
        keep_if_pure(function, key, (traced.recipe, traced.constants, traced.predictors))
    return traced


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
    if traced.whole is not None:
        return StagedSource(
            staged_program(traced.recipe), traced.constants, head + inputs, checked, points, traced.whole
        )
    kind = RegressionSource if type(traced.recipe) is RegressionRecipe else CompiledSource
    return kind(program_for(traced.recipe), traced.constants, head + inputs, checked, points)


def _may_be_sampled(traced: Trace, data: Data, local: bool) -> bool:
    """Whether a few of many points make a fair comparison, and the model does not need them all."""
    if math.prod(data.shape) <= CHECKED_POINTS or not traced.symbolic or None in traced.predictors:
        return False
    return data.original is None and not (local and (traced.stateful or is_delicate(traced.recipe)))


def _sample(function: Callable[..., Any], traced: Trace, data: Data) -> tuple[Trace, Data] | None:
    """The graph on a few of many points, and those."""
    given = data.x if traced.stacked else (data.x,)
    if not _may_be_sampled(traced, data, local := all(isinstance(row, np.ndarray) for row in given)):
        return None
    index = sample_indices(math.prod(data.shape), CHECKED_POINTS)
    rows = tuple(np.array((row.flat if local else row.ravel())[index % row.size], float) for row in given)
    few = Data(rows if traced.stacked else rows[0], np.empty(0), index.shape, True)
    few.mask = data.mask[index] if isinstance(data.mask, np.ndarray) else None
    if traced.portable:
        return traced._replace(inputs=list(rows), shape=traced.shape and index.shape), few
    try:
        again = trace_model(function, few.x, traced.recipe.parameters, None)
    except Untraceable:
        return None
    return (again, few) if again.recipe == traced.recipe and again.shape in ((), index.shape) else None


def _with_x(traced: Trace, data: Data) -> Trace:
    """The graph on the x of these data. It may have been traced on another row of a batch, or on blanks."""
    rows, inputs = data.x if traced.stacked else (data.x,), list(traced.inputs)
    for index, place in enumerate(traced.predictors):
        if place is not None:
            row, shape = np.asarray(rows[place]), inputs[index].shape
            inputs[index] = row.reshape(shape) if row.size == math.prod(shape) else np.broadcast_to(row, shape)
    return traced._replace(inputs=inputs)


def _are_close(source: Source, params: np.ndarray, real: np.ndarray, share: float) -> bool:
    """The usual case, which needs no Jacobian: all are finite, and no terms cancel."""
    errors = source.row(Settings(), params, FITTED)
    errors -= real
    return bool(max(errors.max(), -errors.min()) <= share * max(float(real.max()), -float(real.min())) < math.inf)


def agrees(
    source: Source,
    params: np.ndarray,
    real: np.ndarray,
    omitted: Any,
    share: float = ROUNDING,
    growth: float = CANCELLATION,
) -> bool:
    """Whether a graph is finite where these values are, and within a share of the largest, but at omitted points.

    ``growth`` times that share of the parameters' effects is allowed too.
    """
    if source.points > CHECKED_POINTS and _are_close(source, params, real, share):
        return True
    finite, first = np.isfinite(real), 0
    finite &= True if omitted is None else ~omitted
    floor = share * abs(real[finite].astype(float, copy=False)).max(initial=0)
    for table in source.tables(Settings(), params, True):
        part = slice(first, first := first + table.shape[1])
        slack = floor + growth * share * abs(table[: len(params)].T * params).sum(axis=1)
        same = np.where(finite[part], abs(table[FITTED] - real[part]) <= slack, ~np.isfinite(table[FITTED]))
        if not (same if omitted is None else same | omitted[part]).all():
            return False
    return True


def compare(function: Callable[..., Any], traced: Trace, data: Data, params: Any, nearby: bool) -> bool:
    """Raise `Untraceable` unless the graph gives the function's values. Returns whether any was finite.

    A second point ``nearby`` shows terms that a parameter of zero hides, and branches that agree only there.
    """
    if sample := _sample(function, traced, data):
        with suppress(ValueError, IndexError):  # it needs all the points, for an array that its value does not use
            return _compare_on(function, *sample, params, nearby)
    return _compare_on(function, _with_x(traced, data), data, params, nearby)


def _compare_on(function: Callable[..., Any], traced: Trace, data: Data, params: Any, nearby: bool) -> bool:
    if (traced.portable or traced.frozen) and (filled := with_gaps_filled(data)) is not data:
        traced, data = _with_x(traced, filled), filled
    source, x, compared = source_of(traced, data.shape, [None, None, None]), data.concrete(), False
    params, beside = probes_from(params)
    if source.program.solves:
        return _compare_solved(function, traced, source, data, (params, beside)[: 1 + nearby])
    for point in (params, beside)[: 1 + nearby]:
        with np.errstate(all="ignore"):
            try:
                real = spread_over(call_model(AnyLength(function), x, point), data.shape)
            except Exception:
                if point is params:
                    raise
                continue
            if not agrees(source, point, real, data.mask):
                raise Untraceable(DIFFERS)
            compared |= bool(np.isfinite(real).any())
    return compared


def _exact_values(function: Callable[..., Any], data: Data, params: np.ndarray) -> Iterator[np.ndarray]:
    """With ever more care. NaN where a solver fails."""
    for careful in (False, True):
        try:
            with tightened(function, careful) as model, np.errstate(all="ignore"):
                values = spread_over(call_model(AnyLength(model), data.concrete(), params), data.shape)
        except Unsolved:
            return
        yield values


def _both_vanish(source: Source, data: Data, params: np.ndarray, real: np.ndarray) -> bool:
    """Beside the data. Curves that have died away are only their solvers' errors, and tell nothing."""
    y = data.y if isinstance(data.y, np.ndarray) else np.empty(0)
    sizes = abs(y[np.isfinite(y) & (y != 0)])
    floor = SOLVED_ALIKE * np.median(sizes) if len(sizes) else 0.0
    return bool(abs(np.r_[real, source.row(Settings(), params, FITTED)]).max() < floor)


def _gives_exact_values(function: Callable[..., Any], source: Source, data: Data, params: np.ndarray) -> bool:
    """Raise `Untraceable` if the graph differs from them. If there are none, whether it has values of its own."""
    differs = False
    for real in _exact_values(function, data, params):
        omitted = ~np.isfinite(real) if data.mask is None else ~np.isfinite(real) | data.mask
        with np.errstate(all="ignore"):
            if not omitted.all() and agrees(source, params, real, omitted, SOLVED_ALIKE, 1.0):
                return True
            if not omitted.all() and _both_vanish(source, data, params, real):
                return False
        differs |= not omitted.all()
    if differs:
        raise Untraceable(DIFFERS)
    return bool(np.isfinite(source.row(Settings(), params, FITTED)).all())


def is_at_integrators_limit(traced: Trace, data: Data, params: np.ndarray) -> bool:
    """Whether it gives up just beside these parameters. The function may go on to a better fit."""
    if not (source := source_of(_with_x(traced, data), data.shape, [None] * 3)).program.integrates:
        return False
    shift = CLOSE_BY * params * np.cos(np.arange(len(params)))  # in no direction that an edge would have
    here, *beside = (np.isnan(source.row(Settings(), params + side * shift, FITTED)).sum() for side in (0, 1, -1))
    return bool(max(beside) > here)


def _compare_solved(function: Callable[..., Any], traced: Trace, source: Any, data: Data, points: Any) -> bool:
    """As `compare`, for a graph with a solver in it."""
    key, confirmations, compared = (identity(function), numbers_of(traced)), source.program.confirmations, False
    for point in points:
        try:
            if confirmations.cover(key, point.tolist()):
                compared = True
            elif _gives_exact_values(function, source, data, point):
                confirmations.note(key, point.tolist())
                compared = True
        except Untraceable:
            raise
        except Exception:  # it passes only if the function raises by itself too
            if point is points[0]:
                with np.errstate(all="ignore"):
                    call_model(AnyLength(function), data.concrete(), point)
    return compared


def hides_a_parameter(function: Callable[..., Any], traced: Trace, data: Data, params: Any) -> bool:
    """Whether one has no derivative here and yet an effect close by, as ``c`` has at 0 after ``if c == 0``."""
    traced, data = _sample(function, traced, data) or (_with_x(traced, data), data)
    source = source_of(traced, data.shape, [None, None, None])
    table = source.table(Settings(), params, True)
    steps = np.diag(np.where(params == 0, CLOSE_BY, CLOSE_BY * params))[
        ~np.nan_to_num(table[: len(params)]).any(axis=1)
    ]
    return any((abs(source.row(Settings(), params + step, FITTED) - table[FITTED]) > 0).any() for step in steps)


def _has_own_arithmetic(data: Data) -> bool:
    """Whether the function gets an x that may compute otherwise than the numbers in it, as a quantity does."""
    if data.original is None or data.x is None:
        return False
    return data.units is not None or labels_of(data.original) is None


def _around_gaps(model: Gapped, jac: Callable[..., Any]) -> Callable[..., Any]:
    """A Jacobian that is shown the same points as the model. For that, its points must lie along its last axis."""
    rows = model.around(lambda x, *params: np.reshape(jac(x, *params), (-1, len(params))).T)
    return lambda x, *params: np.reshape(rows(x, *params), (len(params), -1)).T


def bind_interpreted(model: Any, data: Data, count: int, jac: Any, reason: str) -> Binding:
    """As plain Python, with no attempt to trace."""
    jac = _around_gaps(model, jac) if type(model) is Gapped and jac is not None else jac
    evaluator = PythonEvaluator(AnyLength(model), data.concrete(), data.shape, jac)
    return Binding(TabulatedSource(evaluator, count, [data.y, data.sigma, data.mask], data.covariance), None, reason)


def _compare_at_start(function: Any, traced: Trace, data: Data, start: Any, source: CompiledSource) -> None:
    """The first time that the two meet. A pass by a doubtful graph must not speak for a plain one of its shape."""
    if traced.raises and data.lacks_start:  # it may do so here, and is compared at the solution
        return
    key, verified = (identity(function), "doubtful") if traced.doubtful else identity(function), source.program.verified
    if (key not in verified or _has_own_arithmetic(data)) and compare(function, traced, data, start, True):
        verified.add(key)
    elif traced.raises:  # at the start, the user's exception says more than NaN would
        compare(function, traced, data, start, False)


def bind(function: Callable[..., Any], data: Data, start: Any, jac: Callable[..., Any] | None = None) -> Binding:
    """``start`` holds parameters at which the function may be called."""
    who, head = identity(function), [data.y, data.sigma, data.mask]
    bare = data.x if data.original is None else None  # if that is all that the function is given
    if known := known_refusal(function, bare, len(start)):
        return bind_interpreted(function, data, len(start), jac, known.reason)
    try:
        kept = known_solving(function, bare, len(start))
        traced = _trace_on(function, data, start) if kept is None else _with_x(kept, data)
        source = source_of(traced, data.shape, head, data.copied)
        if kept is None and source.program.solves:
            note_solving(function, bare, traced)
        _compare_at_start(function, traced, data, start, source)
    except Untraceable as refusal:
        note_refusal(function, bare, len(start), refusal)
        return bind_interpreted(function, data, len(start), jac, str(refusal))
    if traced.portable and not traced.doubtful:
        remember(SIMPLE, who)
    elif traced.doubtful and not (traced.stacked or traced.stateful):
        remember(STATELESS, who)
    return with_covariance(source, traced, data)


def bind_to_any_x(function: Callable[..., Any], data: Data, start: Any) -> Binding | None:
    """For the rows of a batch, if the function computes with all of x at once. None if it must see the numbers."""
    if data.sigma_x is not None or data.original is not None:
        return None
    try:
        traced = trace_for_any_x(function, data.x, len(start), start)
        source = source_of(traced, data.shape, [data.y, data.sigma, data.mask], data.copied)
        return Binding(source, traced, "") if compare(function, traced, data, start, True) else None
    except Untraceable:
        return None


def with_covariance(source: CompiledSource, traced: Trace, data: Data) -> Binding:
    """A compiled model's binding. Under a covariance matrix, each residual needs all the points at once."""
    if data.covariance is None:
        return Binding(source, traced, "")
    head = source.columns[:INPUTS]
    return Binding(TabulatedSource(KernelEvaluator(source), source.count, head, data.covariance), traced, "")
