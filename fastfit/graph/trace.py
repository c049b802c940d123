"""One traced call of a model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from sys import getrefcount
from typing import Any, NamedTuple

import numpy as np

from .leftovers import collect_young, replace_leftovers
from .nodes import EXACT_FORMS, ROUNDINGS, THRESHOLDS, Graph, Node, Recipe, ancestors
from .operations import OPERATIONS
from .refusals import MAX_FUNCTIONS, TOO_LONG, Untraceable
from .silence import Silence
from .state import Snapshot
from .traced_values import Scalar, Stack
from .tracer import Tape

COSTLY = frozenset(name for name, operation in OPERATIONS.items() if isinstance(operation.compute, str))
INEXACT = COSTLY - {"sqrt", "cbrt", *ROUNDINGS, *EXACT_FORMS.values()}
DEBUGGERS = ("breakpoint", "set_trace")  # whose prompt must be seen


class Trace(NamedTuple):
    recipe: Recipe
    constants: list[float]
    inputs: list[Any]  # one array for each input of the graph
    predictors: list[int | None]  # which predictor each input is; None for a captured array
    shape: tuple[int, ...]  # of the model's value
    symbolic: bool
    stacked: bool  # whether x was several predictors
    flattens: bool  # whether the model ravels its value
    portable: bool  # whether the same graph and constants hold for any other x
    doubtful: bool = False  # whether it met more than plain arithmetic, and is compared again at the solution
    stateful: bool = False  # whether the model stores what it is given or computes, prints or warns
    frozen: bool = False  # whether it is meant to keep what it captured, whatever the function captures later


def run(function: Callable[..., Any], tape: Tape, x: Any, count: int) -> tuple[int, Any]:
    """The index and extent of the model's value, unless the tape has a refusal. No stand-in outlives this by itself."""
    parameters = []
    for index in range(count):
        parameter = Scalar()
        parameter.tape, parameter.index, parameter.extent = tape, index, ()
        parameters.append(parameter)
    try:
        value = tape.lift(function(x, *parameters))
    except Exception as error:
        # A fault of the model's own comes up again, untouched, when it is called with numbers.
        tape.refusal = tape.refusal or f"tracing it raised {type(error).__name__}"
        return 0, ()
    finally:
        tape.open, tape.views = False, None
        if tape.silence:
            tape.silence.end()
    if value.extent and value.extent[0] == "selected":
        tape.refusal = tape.refusal or "it returns a selection of the points"
    return value.index, value.extent


def _stand_in_for(x: Any, tape: Tape, shape: tuple[int, ...] | None) -> Any:
    if type(x) is tuple:
        return Stack(tape, [tape.input(row, index, shape or row.shape) for index, row in enumerate(x)])
    return tape.input(x, 0, shape or x.shape)


def trace(
    function: Callable[..., Any],
    x: Any,
    count: int,
    symbolic: bool,
    shape: tuple[int, ...] | None = None,
    state: Snapshot | None = None,
    start: Any = None,
) -> Trace:
    """Call ``function(x, *parameters)`` with stand-ins, or raise `Untraceable`.

    If ``symbolic``, x (an array, or a tuple of predictors) is a stand-in too, of the given shape
    or its own, so that no array is computed. Otherwise the model gets x as it is: whatever it
    computes from x alone, such as a mean or a cumulative sum, enters as a captured value.

    With the model's ``state``, the call is silent, and is undone if it stops halfway or stores a stand-in.
    Any that is stored elsewhere becomes its value at ``start``.
    """
    tape = Tape(count)
    if state is not None and state.used.isdisjoint(DEBUGGERS):
        tape.silence = Silence()
    alone = getrefcount(tape)  # every stand-in refers to it
    output, extent = run(function, tape, _stand_in_for(x, tape, shape) if symbolic else x, count)
    if getrefcount(tape) > alone:
        collect_young()
    stored = getrefcount(tape) > alone
    if state is not None and (stored or tape.refusal):
        state.restore(tape if stored else None)
    if getrefcount(tape) > alone:
        replace_leftovers(tape, np.ones(count) if start is None else start)
    if tape.refusal:
        raise Untraceable(tape.refusal, tape.final)
    stateful = stored or bool(tape.silence and tape.silence.broken)
    return conclude(tape, Recipe(count, tuple(tape.steps), output), extent, symbolic, type(x) is tuple, stateful)


@contextmanager
def unnoticed(function: Callable[..., Any]) -> Iterator[None]:
    """For calls on made-up data, of which neither the model nor the user should see anything."""
    state, silence = Snapshot(function), Silence()
    try:
        yield
    finally:
        silence.end()
        state.restore()


@lru_cache(maxsize=512)
def is_delicate(recipe: Recipe) -> bool:
    """Whether a function that may round otherwise than NumPy's reaches a threshold that no parameter moves."""
    inexact: set[Node] = set()
    for node in ancestors([Graph(recipe).output]):
        reached = not inexact.isdisjoint(node.operands)
        steady = node.operation in ROUNDINGS or (node.operation in THRESHOLDS and not node.parameters)
        if reached and steady:
            return True
        if node.operation in INEXACT or (reached and node.operation not in THRESHOLDS):
            inexact.add(node)
    return False


def conclude(tape: Tape, recipe: Recipe, extent: Any, symbolic: bool, stacked: bool, stateful: bool) -> Trace:
    if len(tape.steps) > MAX_FUNCTIONS and sum(step[0] in COSTLY for step in tape.steps) > MAX_FUNCTIONS:
        raise Untraceable(TOO_LONG)
    inputs = [array for array, _ in tape.inputs]
    predictors = [predictor for _, predictor in tape.inputs]
    if tape.grid is not None:
        size = math.prod(tape.grid)
        try:
            inputs = [array if array.size == size else np.broadcast_to(array, tape.grid) for array in inputs]
        except ValueError:
            raise Untraceable("it uses arrays of different shapes") from None
    portable = symbolic and not tape.saw_size and None not in predictors
    doubtful = tape.doubtful or stateful or not symbolic or is_delicate(recipe)
    form = (extent, symbolic, symbolic and stacked, tape.flattened, portable)
    return Trace(recipe, tape.constants, inputs, predictors, *form, doubtful, stateful)
