"""Tracing a model with as much care as its past traces call for."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ..graph.refusals import DIFFERS, ONE_NUMBER, Untraceable
from ..graph.stand_ins import is_jitted
from ..graph.state import Snapshot
from ..graph.trace import Trace, Way, trace

MOST_KNOWN = 4096  # functions

HARMLESS: set[Any] = set()  # the functions whose latest trace left nothing behind, and could not have

SIMPLE: set[Any] = set()  # those of them that have been seen to be plain arithmetic on one symbolic predictor

STATELESS: set[Any] = set()  # those that have been seen to be more than that, and to keep no state

WAYS: dict[Any, Way] = {}  # of those that the plain way does not trace, which an @njit helper takes long to show


def identity(function: Any) -> Any:
    """What stays the same when a function is made afresh, as a lambda in a loop is."""
    function = getattr(function, "pyfunc" if type(function) is np.vectorize else "func", function)
    if type(function) is FunctionType:
        return function.__code__
    return (type(function), function.__code__) if is_jitted(function) else getattr(function, "__code__", type(function))


def remember(known: set[Any], who: Any) -> None:
    if len(known) > MOST_KNOWN:
        known.clear()
    known.add(who)


def distrust(who: Any) -> None:
    """Trace it with every care from now on."""
    SIMPLE.discard(who)
    STATELESS.discard(who)
    HARMLESS.discard(who)


def _next_way(who: Any, tried: dict[Way, Untraceable], has_data: bool) -> Way:
    """Or raise, if there is none."""
    last, refusal = list(tried.items())[-1]
    if last is Way.THOROUGH and refusal.reason == ONE_NUMBER and Way.ONE_BY_ONE not in tried:
        return Way.ONE_BY_ONE
    if Way.THOROUGH not in tried and refusal.reason != DIFFERS:
        return Way.THOROUGH
    if has_data and not refusal.final and Way.LITERAL not in tried:
        return Way.LITERAL
    raise _most_telling(tried, who) from None


def _note(who: Any, traced: Trace, way: Way, state: Snapshot | None) -> None:
    """What the next trace can spare. The literal way is not remembered, since it gives up the symbolic x."""
    if way in (Way.THOROUGH, Way.ONE_BY_ONE):
        if len(WAYS) > MOST_KNOWN:
            WAYS.clear()
        WAYS[who] = way
    if traced.stateful or way is Way.LITERAL or (traced.doubtful and state is not None and state.assigns):
        distrust(who)
    elif state is not None:
        remember(HARMLESS, who)


def _most_telling(tried: dict[Way, Untraceable], who: Any) -> Untraceable:
    """A refusal that has no line of its own is at the function's first."""
    refusal = tried.get(Way.THOROUGH) or next(iter(tried.values()))
    if refusal.reason == ONE_NUMBER:
        refusal = tried.get(Way.ONE_BY_ONE, refusal)
    if refusal.place is None and type(who) is CodeType and refusal.reason != DIFFERS:
        refusal.place = who, who.co_firstlineno
    return refusal


def trace_model(
    function: Callable[..., Any],
    x: Any,
    count: int,
    concrete: Callable[[], Any] | None,
    shape: Any = None,
    start: Any = None,
) -> Trace:
    """Trace with a symbolic x if the model allows, else with ``concrete()``. Raises `Untraceable`."""
    who, tried = identity(function), dict[Way, Untraceable]()
    way = WAYS.get(who, Way.THOROUGH if is_jitted(function) else Way.PLAIN)
    state = None if who in HARMLESS else Snapshot(function)  # which each refused attempt goes back to
    while True:
        try:
            if x is not None and way is not Way.LITERAL:
                traced = trace(function, x, count, True, shape, state, start, way, concrete)
            else:
                assert concrete is not None
                with np.errstate(all="ignore"):
                    traced = trace(function, concrete(), count, False, None, state, start, way, concrete)
            break
        except Untraceable as refusal:
            distrust(who)
            tried[way] = refusal.with_traceback(None)
            way = _next_way(who, tried, concrete is not None)
            state = state or Snapshot(function)
    if traced.doubtful:
        SIMPLE.discard(who)
    _note(who, traced, way, state)
    return traced
