"""Keeping the points whose x is missing from a model, which may mix the points or refuse NaN.

A masked x is NaN by now. A model gets x with those points deleted, unless it holds an array with a value for each
point. Then a known point stands in for them, if the values at the others do not depend on which it is.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np

from ..evaluate.plain import call_model, spread_over
from ..evaluate.tracing import trace_model
from ..graph.refusals import Untraceable
from ..records.settings import Settings
from .arrays import as_real, is_pandas, with_nan
from .data import read_predictors
from .measurements import Data, as_argument, missing_points, rows_of
from .quantities import unwrap

TIED = (
    "x is masked or NaN at some points, which cannot be kept from this model: it holds an array with a value for "
    "each point, and computes with several points of x at once. Pass that array as a further predictor, as in "
    "x=(t, array), or remove those points from all the arrays"
)


class Way(Enum):
    DELETED = "the points are deleted"
    REPLACED = "a known point stands in for them"
    MASKED = "it does so under a mask, which x.mean() and its kin heed"


def probes_from(start: Any) -> tuple[np.ndarray, np.ndarray]:
    """The start, and a point beside it at which no parameter is zero, so that no term is hidden."""
    start = np.array(start, float)
    return start, np.where(start == 0, 0.0317, 1.0113 * start)


def values_or_none(model: Callable[..., Any], x: Any, params: Any) -> np.ndarray | None:
    """A model may object in any way to an x that is made up to learn about it."""
    try:
        with np.errstate(all="ignore"):
            return np.array(call_model(model, x, params), float)
    except Exception:
        return None


def _numbers(x: Any) -> np.ndarray:
    return with_nan(*as_real(unwrap(x, "x")[0], "x"))


class Layout:
    """How an array lists the points: along all its axes but ``lead`` first ones and ``trail`` last ones."""

    def __init__(self, shape: tuple[int, ...], points: int, stacked: bool) -> None:
        size = len(shape)
        splits = [(lead, 0) for lead in range(size - 1, 0, -1)] + [(0, trail) for trail in range(size - 1, -1, -1)]
        fitting = (split for split in splits if math.prod(shape[split[0] : size - split[1]]) == points)
        self.lead, self.trail = next(fitting, (int(stacked), 0))

    def grid(self, x: Any) -> tuple[int, ...]:
        if type(x) is tuple:
            return max((row.shape for row in x), key=math.prod)
        return np.shape(x)[self.lead : np.ndim(x) - self.trail]

    def table(self, x: Any) -> np.ndarray:
        """A row for each predictor, and a column for each point."""
        points = math.prod(self.grid(x))
        if type(x) is tuple:
            return np.array([row.reshape(-1) for row in x if row.size == points])
        values = _numbers(x)
        return values.reshape(math.prod(values.shape[: self.lead]), points, -1).swapaxes(1, 2).reshape(-1, points)

    def take(self, x: Any, index: np.ndarray) -> Any:
        """Those points. As many as there were keep the shape that they had."""
        points = math.prod(self.grid(x))
        if type(x) is tuple:
            return tuple(Layout(row.shape, points, False).take(row, index) if row.size == points else row for row in x)
        if is_pandas(x) and hasattr(x, "iloc"):
            return x.iloc[index].set_axis(x.index) if len(index) == points else x.iloc[index]
        if type(x) is not np.ndarray and len(self.grid(x)) == 1 and hasattr(x, "ndim"):
            return x[(slice(None),) * self.lead + (index,)]
        x = _numbers(x)
        taken = x.reshape(*x.shape[: self.lead], points, *x.shape[x.ndim - self.trail :]).take(index, self.lead)
        return taken.reshape(x.shape) if len(index) == points else taken


class Gapped:
    """A model that never sees a point whose x is NaN, and has the value NaN there."""

    def __init__(self, func: Callable[..., Any], layout: Layout, way: Way = Way.DELETED) -> None:
        self.func, self.layout, self.way = func, layout, way

    def around(self, func: Callable[..., Any]) -> Gapped:
        """Another function of the same x."""
        return Gapped(func, self.layout, self.way)

    def index(self, absent: np.ndarray, stand_in: int | None = None) -> np.ndarray:
        """The points that the function gets."""
        known = np.flatnonzero(~absent)
        if self.way is Way.DELETED:
            return known
        return np.where(absent, known[0] if stand_in is None else stand_in, np.arange(len(absent)))

    def shown(self, x: Any, absent: np.ndarray, stand_in: int | None = None) -> Any:
        shown = self.layout.take(x, self.index(absent, stand_in))
        return np.ma.array(shown, mask=np.isnan(x)) if self.way is Way.MASKED else shown

    def __call__(self, x: Any, *params: Any) -> Any:
        if type(x).__module__.startswith("fastfit."):
            raise Untraceable("it needs the values of x, to find its gaps")
        if not np.size(x[0] if type(x) is tuple else x) or not (absent := self.absent(x)).any():
            return self.func(x, *params)
        grid, known = self.layout.grid(x), np.count_nonzero(~absent)
        if not known:
            return np.full(grid, np.nan)
        values = call_model(self.func, self.shown(x, absent), params)
        if self.way is not Way.DELETED:
            values = spread_over(values, grid)[~absent] if values.size in (1, absent.size) else values[..., ~absent]
        elif values.size in (1, known) or values.shape[-1] != known:
            values = spread_over(values, (int(known),))
        whole = np.full((*values.shape[:-1], absent.size), np.nan, np.result_type(values, np.float32))
        whole[..., ~absent] = values
        return whole.reshape(*values.shape[:-1], *grid)

    def absent(self, x: Any) -> np.ndarray:
        return np.isnan(self.layout.table(x)).any(axis=0)


def _is_tied(model: Gapped, x: Any, absent: np.ndarray, start: np.ndarray) -> bool:
    """Whether the model needs just as many points as y has. A loop that indexes its array would take fewer."""

    def works_on(index: np.ndarray) -> bool:
        values = values_or_none(model.func, model.layout.take(x, index), start)
        return values is not None and (values.size in (1, len(index)) or values.shape[-1] == len(index))

    known = np.flatnonzero(~absent)
    whole = np.sort(np.resize(known, absent.size))
    return not (works_on(known) and works_on(np.append(whole, known[-1]))) and works_on(whole)


def _ignores_stand_in(model: Gapped, x: Any, absent: np.ndarray, start: np.ndarray) -> bool:
    """Whether the values at the known points are the same with the ends of each predictor's range in the gaps."""
    table = np.where(absent, np.nan, model.layout.table(x))
    ends = np.unique([np.nanargmin(table, axis=1), np.nanargmax(table, axis=1)])

    def kept(end: int, params: np.ndarray) -> np.ndarray:
        values = values_or_none(model.func, model.shown(x, absent, end), params)
        if values is None or values.size == 1:
            return np.full(1, np.nan) if values is None else values
        return values.reshape(-1, absent.size)[:, ~absent]

    tries = [[kept(end, params) for end in ends] for params in probes_from(start)]
    same = all(np.allclose(first, other, 1e-12, 0, True) for first, *others in tries for other in others)
    return same and (model.way is not Way.MASKED or any(np.isfinite(values[0]).all() for values in tries))


def _is_portable(model: Any, data: Data, count: int) -> bool:
    try:
        return data.original is None and trace_model(model, data.x, count, None).portable
    except Untraceable:
        return False


def is_built_in(model: Any) -> bool:
    return getattr(model, "__module__", None) == "fastfit.models.formulas"


def has_gaps(x: Any) -> bool:
    return any(row.dtype.kind == "f" and row.size and math.isnan(row.min()) for row in rows_of(x))


def _with_way(wrapped: Gapped, x: Any, absent: np.ndarray, start: np.ndarray) -> Gapped:
    """With the first way to keep the gaps out that suits the model."""
    if absent.all() or not _is_tied(wrapped, x, absent, start):
        return wrapped
    for wrapped.way in (Way.REPLACED, Way.MASKED) if type(x) is np.ndarray else (Way.REPLACED,):
        if _ignores_stand_in(wrapped, x, absent, start):
            return wrapped
    raise ValueError(TIED)


def around_new_gaps(model: Any, given: Any, params: np.ndarray) -> Any:
    """The model for a prediction, where no y shows the points: x is one predictor, or a tuple of them."""
    if type(model) is Gapped or not has_gaps(x := read_predictors(given, None)[0]):
        return model
    if type(x) is not tuple and x.ndim != 1:
        return model
    shown, points = as_argument(x), max(row.size for row in x) if type(x) is tuple else x.size
    wrapped = Gapped(model, Layout(getattr(shown, "shape", ()), points, type(x) is tuple))
    return _with_way(wrapped, shown, wrapped.absent(shown), params)


def around_gaps(model: Any, data: Data, start: Any) -> Any:
    """The model as it must be called on these data: itself, if x has no NaN that could reach it."""
    model = model.func if type(model) is Gapped else model
    if data.x is None or is_built_in(model):  # those work point by point
        return model
    if not data.copied and _is_portable(model, data, len(start)):  # the kernels leave the points out, with no copy
        return model
    if not has_gaps(data.x) or missing_points(data) is None:
        return model
    x, start = data.concrete(), np.array(start, float)
    wrapped = Gapped(model, Layout(() if type(x) is tuple else np.shape(x), data.y.size, type(data.x) is tuple))
    absent = wrapped.absent(x)
    if _is_portable(model, data, len(start)):
        return wrapped if absent.size == data.y.size and 0 < absent.sum() < absent.size else model
    return _with_way(wrapped, x, absent, start)


def around_unseen_gaps(model: Any, data: Data, start: Any) -> Any:
    """For an x like that of these data, which has yet to be computed and may have gaps."""
    absent = np.arange(data.y.size) == data.y.size // 2
    blanked = data.with_x([np.where(absent.reshape(row.shape), np.nan, row) for row in rows_of(data.x)])
    try:
        return around_gaps(model, blanked, start)
    except ValueError:  # a row that does have a gap is refused in its turn
        return model


def blank_x(data: Data, absent: np.ndarray) -> None:
    """Make x NaN at more points, where it lists them along its last axis."""
    rows, blank = rows_of(data.x), np.where(absent, np.nan, 1.0)
    if data.x is not None and all(row.shape[-1:] == absent.shape for row in rows):
        data.x = tuple(row * blank for row in rows) if type(data.x) is tuple else data.x * blank
        data.original = None if data.original is None else data.original * blank


def keeping_out_gaps(model: Any, data: Data, start: Any, settings: Settings) -> Any:
    """The model, which is not to see the points whose x is masked, or NaN and omitted."""
    return around_gaps(model, data, start) if settings.omit_nan or data.mask is not None else model
