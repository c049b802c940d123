"""The function is the truth: a graph that is more than plain arithmetic is compared with it at the solution."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..evaluate.one_number import AnyLength
from ..evaluate.plain import call_model
from ..evaluate.source import FITTED
from ..evaluate.tracing import trace_model
from ..graph.refusals import DIFFERS, Untraceable
from ..graph.subgraphs import methods_in
from ..graph.trace import Trace
from ..graph.traced_values import Scalar
from ..problem.measurements import Data, with_gaps_filled
from ..records.layouts import AT_BOUND, UNDETERMINED
from ..records.settings import Settings
from ..records.status import CONVERGED, INVALID_ARRAYS, INVALID_DATA, INVALID_START, NOT_FINITE, SKIPPED, TOO_FEW_POINTS
from .binding import compare, hides_a_parameter, is_at_integrators_limit, source_of

NEVER_BEGAN = (INVALID_ARRAYS, INVALID_DATA, INVALID_START, SKIPPED, TOO_FEW_POINTS)


def untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same model, for `bind` to run as plain Python."""

    def model(x: Any, *params: Any) -> Any:
        if type(params[0]) is Scalar:
            params[0].tape.refuse(DIFFERS)
        return function(x, *params)

    return model


def gives_values(function: Any, traced: Trace, data: Data, params: Any, nearby: bool) -> bool | None:
    """Whether the function is the graph at these parameters, and ``nearby``. None if no value is finite there."""
    try:
        return compare(function, traced, data, params, nearby) or None
    except Exception:  # a difference, or an error that a fit of the function itself would meet or avoid
        if not traced.frozen:
            return False
    # It may only have captured other values since. Then the graph that it has now must be right.
    try:
        latest = trace_model(function, data.x, len(params), None, start=params)
    except Untraceable:
        return False
    return gives_values(function, latest, data, params, nearby)


def is_faithful(function: Any, traced: Trace | None, data: Data, params: Any, status: int, flags: int) -> bool:
    """Whether the function stands behind the outcome of a fit of its graph.

    Any graph is compared where it is not finite, since rounding can put a point across the edge of a domain.
    After a poor outcome it is compared nearby too: it may have lost the effect of a parameter.
    """
    if traced is None or not (traced.doubtful or status == NOT_FINITE) or function is None or status in NEVER_BEGAN:
        return True
    nearby = status != CONVERGED or bool(flags & UNDETERMINED)
    if not np.isfinite(params).all():
        return True
    if traced.branches and flags & UNDETERMINED and hides_a_parameter(function, traced, data, params):
        return False
    if flags & AT_BOUND and methods_in(traced.recipe.steps) and is_at_integrators_limit(traced, data, params):
        return False
    return gives_values(function, traced, data, params, nearby) is not False


def call_last(function: Any, traced: Trace | None, data: Data, params: Any) -> None:
    """Leave a model that may keep state at the solution. The solver's last step is not evaluated."""
    if traced is None or traced.stateful:
        data = with_gaps_filled(data) if traced is not None and (traced.portable or traced.frozen) else data
        # The fit does not rest on this call: that step may cross an edge, or the model may refuse a repeat.
        with np.errstate(all="ignore"), suppress(Exception):
            call_model(AnyLength(function), data.concrete(), np.array(params))


def exact_values(function: Any, data: Data, params: Any) -> np.ndarray:
    """Of a model with a solver in it, from its graph on these x. The function has the errors of its own tolerances."""
    try:
        traced = trace_model(function, data.x, len(params), data.concrete, start=params)
        return source_of(traced, traced.shape, [None] * 3).row(Settings(), params, FITTED).reshape(traced.shape)
    except Untraceable:  # as at times out of order, of which the function says more
        return call_model(function, data.concrete(), params)


def needs_function(traced: Trace | None) -> bool:
    """Whether the function matters after the fit: curves come from it, or it keeps state."""
    return traced is None or traced.stateful or not traced.portable
