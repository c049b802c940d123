"""``quad`` and its kin. Each rule takes the tape, and then the arguments as the model passed them.

The range is mapped onto that from 0 to 1. The limits are then operands like any other, and every derivative is taken
under the integral sign.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ..records.integration import TOLERANCE
from .bodies import Subgraph, entries_of, trace_body
from .refusals import ONE_NUMBER
from .subgraphs import Method, Solved
from .switches import held
from .traced_values import TRACED, Field, Recorder

WAVES = {"sin": np.sin, "cos": np.cos}
INSET = 1e-13  # from each end, at which an integrand may have no value


def _is_infinite(limit: Any) -> bool:
    return type(limit) not in TRACED and math.isinf(limit)


def _on_unit_range(integrand: Callable[[Any], Any], a: Any, b: Any) -> Callable[[Any], Any]:
    """At most one of the limits is infinite."""
    if not (_is_infinite(a) or _is_infinite(b)):
        return lambda share: (b - a) * integrand(a + (b - a) * share)
    origin, side, sign = (a, math.copysign(1, b), 1) if _is_infinite(b) else (b, math.copysign(1, a), -1)
    return lambda share: sign * side * integrand(origin + side * share / (1 - share)) / (1 - share) ** 2


def _has_switches(subgraph: Subgraph) -> bool:
    return bool(held(subgraph.body.nodes()[2], 1).switches)


def _integral(tape: Recorder, function: Callable[[Any], Any], a: Any, b: Any) -> Any:
    """An integrand that jumps or bends is a differential equation, whose integrator finds where, and how that moves."""

    def integrand(u: Any) -> Any:
        if type(value := function(u)) is Field and value.size > 1:
            tape.refuse(ONE_NUMBER)
        (number,) = entries_of(value)
        return number

    mapped = _on_unit_range(integrand, a, b)
    subgraph = trace_body(tape, 1, lambda share: [mapped(share)])
    subgraph.check_moves(tape)
    if _has_switches(subgraph):
        system = trace_body(tape, 2, lambda share, _: [*subgraph.replay(tape, [share + INSET]), 0.0], is_system=True)
        value = system.apply(tape, Solved(Method.FLOW, system.body), [TOLERANCE, 1 / 16, math.inf, 1 - 2 * INSET])
    else:
        value = subgraph.apply(tape, Solved(Method.INTEGRAL, subgraph.body))
    return tape.choose((value != value) & (tape.lift(a) == b), 0.0, value)  # an empty range may lie on a pole


def _edges(a: Any, b: Any, points: Any) -> list[Any]:
    if _is_infinite(a) and _is_infinite(b):
        return [a, 0.0, b]
    low, high = np.minimum(a, b), np.maximum(a, b)
    return [a, *(np.minimum(np.maximum(point, low), high) for point in (() if points is None else points)), b]


def quad(
    tape: Recorder,
    func: Callable[..., Any],
    a: Any,
    b: Any,
    args: Any = (),
    full_output: Any = 0,
    epsabs: Any = None,
    epsrel: Any = None,
    limit: Any = None,
    points: Any = None,
    weight: Any = None,
    wvar: Any = None,
    *,
    complex_func: bool = False,
    **steering: Any,
) -> tuple[Any, ...]:
    """The error that it reports is 0."""
    if Field in (type(a), type(b)):
        tape.refuse(ONE_NUMBER)
    if complex_func or (weight is not None and (weight not in WAVES or _is_infinite(a) or _is_infinite(b))):
        tape.refuse("it calls quad with complex_func or a weight; write the weight into a real integrand", final=True)
    args = args if type(args) is tuple else (args,)

    def function(u: Any) -> Any:
        return func(u, *args) if weight is None else func(u, *args) * WAVES[weight](wvar * u)

    first, *others = (_integral(tape, function, *limits) for limits in pairwise(_edges(a, b, points)))
    return sum(others, first), 0.0, *[{}] * bool(full_output)


def dblquad(
    tape: Recorder, func: Callable[..., Any], a: Any, b: Any, gfun: Any, hfun: Any, args: Any = (), **tolerances: Any
) -> tuple[Any, ...]:
    def across(x: Any) -> Any:
        low, high = (limit(x) if callable(limit) else limit for limit in (gfun, hfun))
        return quad(tape, func, low, high, (x, *args))[0]

    return quad(tape, across, a, b)


def nquad(
    tape: Recorder, func: Callable[..., Any], ranges: Any, args: Any = None, opts: Any = None, full_output: Any = False
) -> tuple[Any, ...]:
    """The first range is the innermost."""
    options = [opts or {}] * len(ranges) if type(opts) is not list else opts

    def over(depth: int, *outer: Any) -> Any:
        if depth < 0:
            return func(*outer)
        limits, keywords = (each(*outer) if callable(each) else each for each in (ranges[depth], options[depth]))
        low, high = limits
        return quad(tape, lambda u: over(depth - 1, u, *outer), low, high, **keywords)[0]

    return over(len(ranges) - 1, *(args or ())), 0.0, *[{}] * bool(full_output)


def quad_vec(
    tape: Recorder, f: Callable[..., Any], a: Any, b: Any, *tolerances: Any, args: Any = (), **steering: Any
) -> tuple[Any, ...]:
    """Of an integrand that is a value at each point."""
    extents, args = [], args if type(args) is tuple else (args,)

    def function(u: Any) -> Any:
        value = tape.lift(f(u, *args))
        extents.append(value.extent)
        return tape.view(value.index, ())

    if tape.couples or steering.get("full_output"):
        tape.refuse("it calls quad_vec on coupled points, or for its full output; call quad at each point", final=True)
    return tape.view(quad(tape, function, a, b)[0].index, extents[-1]), 0.0
