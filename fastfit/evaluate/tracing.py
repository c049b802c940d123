"""Tracing a model with as much care as its past traces call for."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ..graph.refusals import DIFFERS, FINAL, NEEDS_STAGES, ONE_NUMBER, Untraceable
from ..graph.stand_ins import is_jitted
from ..graph.state import Snapshot
from ..graph.summations import sums_a_curve
from ..graph.trace import Trace, Way, trace

MOST_KNOWN = 4096  # functions
WITH_DATA = (Way.LITERAL, Way.COUPLED)  # the ways in which x is numbers

HARMLESS: set[Any] = set()  # the functions whose latest trace left nothing behind, and could not have

SIMPLE: set[Any] = set()  # those of them that have been seen to be plain arithmetic on symbolic predictors

STATELESS: set[Any] = set()  # those that have been seen to be more than that, and to keep no state

STAGED: set[Any] = set()  # those whose latest trace on data coupled its points

WAYS: dict[Any, Way] = {}  # of those that the plain way does not trace, which an @njit helper takes long to show


def identity(function: Any) -> Any:
    """What stays the same when a function is made afresh, as a lambda in a loop is."""
    function = getattr(function, "pyfunc" if type(function) is np.vectorize else "func", function)
    if type(function) is FunctionType:
        return function.__code__
    if is_jitted(function):
        return type(function), function.__code__
    return getattr(function, "__code__", None) or getattr(function, "fastfit_identity", type(function))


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
    if has_data and not refusal.final and refusal.reason != NEEDS_STAGES and tried.keys().isdisjoint(WITH_DATA):
        return Way.LITERAL
    if has_data and Way.COUPLED not in tried and not any(each.reason in FINAL for each in tried.values()):
        return Way.COUPLED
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
    elif Way.COUPLED in tried:  # which has gone at least as far
        refusal = tried[Way.COUPLED]
    if refusal.place is None and type(who) is CodeType and refusal.reason != DIFFERS:
        refusal.place = who, who.co_firstlineno
    return refusal


def _trace_in(
    way: Way, function: Any, x: Any, count: int, concrete: Any, shape: Any, state: Snapshot | None, start: Any
) -> Trace:
    if x is not None and way not in WITH_DATA:
        return trace(function, x, count, True, shape, state, start, way, concrete)
    with np.errstate(all="ignore"):
        return trace(function, concrete(), count, False, None, state, start, way, concrete)


def _staged(function: Any, count: int, concrete: Any, state: Snapshot | None, start: Any) -> Trace | None:
    with suppress(Untraceable):
        traced = _trace_in(Way.COUPLED, function, None, count, concrete, None, state or Snapshot(function), start)
        return None if traced.whole is None else traced
    return None


def _first_trace(
    function: Any, x: Any, count: int, concrete: Any, shape: Any, state: Snapshot | None, start: Any
) -> Trace:
    """In the first way that the model allows."""
    who, tried = identity(function), dict[Way, Untraceable]()
    way = WAYS.get(who, Way.THOROUGH if is_jitted(function) else Way.PLAIN)
    while True:
        try:
            traced = _trace_in(way, function, x, count, concrete, shape, state, start)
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


def trace_model(
    function: Callable[..., Any],
    x: Any,
    count: int,
    concrete: Callable[[], Any] | None,
    shape: Any = None,
    start: Any = None,
) -> Trace:
    """Trace with a symbolic x if the model allows, else with ``concrete()``. Raises `Untraceable`."""
    if (recipe := getattr(function, "fastfit_recipe", None)) and type(x) is tuple and len(x) == recipe.width:
        return Trace(recipe, [], list(x), [*range(len(x))], shape or x[0].shape, True, True, False, True)
    who = identity(function)
    state = None if who in HARMLESS else Snapshot(function)  # which each refused attempt goes back to
    if concrete is not None and who in STAGED:
        if traced := _staged(function, count, concrete, state, start):
            _note(who, traced, Way.COUPLED, state)
            return traced
        STAGED.discard(who)
    traced = _first_trace(function, x, count, concrete, shape, state, start)
    if concrete is not None and not traced.portable and sums_a_curve(traced.recipe):
        traced = _staged(function, count, concrete, None, start) or traced
    if traced.whole is not None:
        remember(STAGED, who)
    return traced


def trace_for_any_x(function: Callable[..., Any], x: Any, count: int, start: Any) -> Trace:
    """With a symbolic x, of which even a mean or a difference is an array operator. Raises `Untraceable`."""
    return trace(function, x, count, True, None, Snapshot(function), start, Way.COUPLED)
