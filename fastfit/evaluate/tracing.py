"""Tracing a model with as much care as its past traces call for."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from ..graph.refusals import CONVERSIONS, Untraceable
from ..graph.stand_ins import is_jitted, with_traceable_scalars
from ..graph.state import Snapshot
from ..graph.trace import Trace, trace

HARMLESS: set[Any] = set()  # the functions whose latest trace was plain arithmetic, and left nothing behind

SIMPLE: set[Any] = set()  # those of them that have been seen to trace on one symbolic predictor

CONVERTING: set[Any] = set()  # those that need stand-ins, which an @njit helper takes long to show


def identity(function: Any) -> Any:
    """What stays the same when a function is made afresh, as a lambda in a loop is."""
    function = getattr(function, "func", function)
    if type(function) is FunctionType:
        return function.__code__
    return (type(function), function.__code__) if is_jitted(function) else getattr(function, "__code__", type(function))


def remember(known: set[Any], who: Any) -> None:
    if len(known) > 4096:
        known.clear()
    known.add(who)


def distrust(who: Any) -> None:
    """Trace it with every care from now on."""
    SIMPLE.discard(who)
    HARMLESS.discard(who)


def trace_model(
    function: Callable[..., Any],
    x: Any,
    count: int,
    concrete: Callable[[], Any] | None,
    shape: Any = None,
    start: Any = None,
) -> Trace:
    """Trace with a symbolic x if the model allows, else with ``concrete()``. Raises `Untraceable`."""
    who = identity(function)
    patched = who in CONVERTING or is_jitted(function)
    function = with_traceable_scalars(function) if patched else function
    state = None if who in HARMLESS else Snapshot(function)  # which each refused attempt goes back to
    symbolic = x is not None
    while True:
        try:
            if symbolic:
                traced = trace(function, x, count, True, shape, state, start)
            else:
                assert concrete is not None
                with np.errstate(all="ignore"):
                    traced = trace(function, concrete(), count, False, None, state, start)
            break
        except Untraceable as refusal:
            distrust(who)
            if not patched and str(refusal) in CONVERSIONS:
                function, patched, state = with_traceable_scalars(function), True, None
                remember(CONVERTING, who)
            elif symbolic and concrete is not None and not refusal.final:
                symbolic = False
            else:
                raise
            state = state or Snapshot(function)
    if traced.doubtful or patched:
        distrust(who)
        return traced._replace(doubtful=True)
    if state is not None:
        remember(HARMLESS, who)
    return traced
