"""One traced call of a model."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from . import functions  # noqa: F401  (fills the tracer's tables)
from .nodes import Recipe
from .tracer import TRACERS, UFUNCS, Scalar, Stack, Tape, Tracer, Untraceable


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
        raise Untraceable(tape.refusal or f"tracing it raised {type(error).__name__}") from None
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


def _traceable(original: Callable[..., Any], name: str) -> Callable[..., Any]:
    def function(*operands: Any) -> Any:
        for operand in operands:
            if type(operand) is Scalar:
                return UFUNCS[name](operand.tape, *operands)
        return original(*operands)

    return function


class _FloatType(type):
    dtype = np.dtype(float)

    def __call__(cls, value: Any = 0.0) -> Any:
        return value if type(value) is Scalar else float(value)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, float)


_UFUNC_NAMES = {name: name for name in vars(math) if name in UFUNCS and name != "remainder"}
_UFUNC_NAMES |= {name: "arc" + name[1:] for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")}
_UFUNC_NAMES["pow"] = "power"
_MATH = {name: _traceable(getattr(math, name), ufunc) for name, ufunc in _UFUNC_NAMES.items()}
_STAND_INS = {id(getattr(math, name)): function for name, function in _MATH.items()}
_STAND_INS |= {id(math): SimpleNamespace(**vars(math) | _MATH)}  # type: ignore[dict-item]
_FLOAT = _FloatType("float", (), {})


def with_traceable_scalars(function: Any, depth: int = 2) -> Any:
    """A copy of the function in which ``float(a)`` and ``math.exp(a)`` accept a traced parameter.

    Python lets no object stand in for a float there. The copy has its own globals, so nothing
    that other code can see is patched. Helpers in the same module, and ``@njit`` functions, are
    copied in the same way.
    """
    function = getattr(function, "py_func", function) if type(function) not in TRACERS else function
    if type(function) is partial:
        return partial(with_traceable_scalars(function.func, depth), *function.args, **function.keywords)
    if type(function) is MethodType:
        return MethodType(with_traceable_scalars(function.__func__, depth), function.__self__)
    if type(function) is not FunctionType:
        return function
    names = {"float": _FLOAT} | function.__globals__
    for name in function.__code__.co_names:
        value = names.get(name)
        if id(value) in _STAND_INS:
            names[name] = _STAND_INS[id(value)]
        elif depth and (getattr(value, "__globals__", None) is function.__globals__ or _is_jitted(value)):
            names[name] = with_traceable_scalars(value, depth - 1)
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _is_jitted(value: Any) -> bool:
    return type(value).__module__.startswith("numba.") and hasattr(value, "py_func")
