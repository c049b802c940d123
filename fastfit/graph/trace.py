"""One traced call of a model."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from . import functions  # noqa: F401  (fills the tracer's tables)
from .nodes import Recipe
from .operations import OPERATIONS
from .refusals import MAX_FUNCTIONS, TOO_LONG
from .stack import Stack
from .tracer import Scalar, Tape, Tracer, Untraceable

COSTLY = frozenset(name for name, operation in OPERATIONS.items() if isinstance(operation.compute, str))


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


def run(function: Callable[..., Any], tape: Tape, x: Any, count: int) -> Tracer:
    """The model's value on stand-ins for its parameters. Raises `Untraceable`."""
    parameters = []
    for index in range(count):
        parameter = Scalar()
        parameter.tape, parameter.index, parameter.extent = tape, index, ()
        parameters.append(parameter)
    try:
        value = tape.lift(function(x, *parameters))
    except Exception as error:
        # A fault of the model's own comes up again, untouched, when it is called with numbers.
        raise Untraceable(tape.refusal or f"tracing it raised {type(error).__name__}", tape.final) from None
    finally:
        tape.open = False
    if tape.refusal or (value.extent and value.extent[0] == "selected"):
        raise Untraceable(tape.refusal or "it returns a selection of the points")
    return value


def trace(
    function: Callable[..., Any], x: Any, count: int, symbolic: bool, shape: tuple[int, ...] | None = None
) -> Trace:
    """Call ``function(x, *parameters)`` with stand-ins, or raise `Untraceable`.

    If ``symbolic``, x (an array, or a tuple of predictors) is a stand-in too, of the given shape
    or its own, so that no array is computed. Otherwise the model gets x as it is: whatever it
    computes from x alone, such as a mean or a cumulative sum, enters as a captured value.
    """
    tape = Tape(count)
    if symbolic and type(x) is tuple:
        x = Stack(tape, [tape.input(row, index, shape or row.shape) for index, row in enumerate(x)])
    elif symbolic:
        x = tape.input(x, 0, shape or x.shape)
    return conclude(tape, run(function, tape, x, count), count, symbolic, type(x) is Stack)


def conclude(tape: Tape, value: Tracer, count: int, symbolic: bool, stacked: bool) -> Trace:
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
    recipe = Recipe(count, tuple(tape.steps), value.index)
    return Trace(recipe, tape.constants, inputs, predictors, value.extent, symbolic, stacked, tape.flattened, portable)
