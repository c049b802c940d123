"""The tape, which records one call of a model as steps, by NumPy's rules for shapes and types."""

from __future__ import annotations

import math
import sys
import traceback
from itertools import takewhile
from opcode import opname
from typing import Any, NoReturn

import numpy as np

from . import complex_values
from .captures import Captures
from .complex_values import COMPLEX_TYPES
from .dtypes import BOOL, ON_TRUTHS, REAL, TESTS, common_dtype, dtype_of, on_floats
from .functions import FORMULAS, FUNCTIONS, POWERS, UFUNCS, power
from .nodes import LEAVES
from .operations import PRIMITIVES
from .refusals import KEEPS, MAX_STEPS, NOT_PLAIN, TOO_LONG, Place, Untraceable, place_among, unknown_call
from .silence import Silence
from .special_formulas import SPECIAL
from .traced_values import NUMBERS, TRACED, Field, Scalar, Stack, Traced

CALLER = __name__.replace("tracer", "trace")  # the module that calls the model


def _is_real(value: Any) -> bool:
    return type(value) is float or (type(value) in TRACED and value.index not in value.tape.dtypes)


class Tape:
    """The record of one call of a model that is plain arithmetic, as most are. It is kept quick."""

    ufuncs = UFUNCS | {*SPECIAL, *ON_TRUTHS}

    # Few calls change these, and a small fit is too short to set them for each.
    grid: tuple[int, ...] | None = None  # the shape that unequal arrays were broadcast to
    views: dict[int, list[Field]] | None = None  # by the identity of a reshaped array, all that share its memory
    captures: Captures | None = None
    silence: Silence | None = None
    refusal: str | None = None
    place: Place | None = None  # of the refusal
    raises = False  # whether the model raises at some parameters, where the graph is NaN
    doubtful = False  # whether the call was more than plain arithmetic, so that the graph may not be the function
    saw_size = flattened = final = thorough = stateful = has_read = branched = couples = False

    def __init__(self, parameters: int) -> None:
        self.next = parameters
        self.steps: list[tuple[Any, ...]] = []
        self.constants: list[float] = []
        self.inputs: list[tuple[Any, int | None]] = []  # each array, and which predictor it is, if any
        self.dtypes: dict[int, np.dtype] = {}  # of the values that are not floats
        self.open = True

    @staticmethod
    def caller() -> Any:
        """The frame of the code that has used a traced value."""
        frame: Any = sys._getframe(1)
        while frame.f_globals.get("__package__") == __package__:
            frame = frame.f_back
        return frame

    def here(self) -> Place | None:
        """The line of the model that is running."""
        frames = traceback.walk_stack(sys._getframe())
        return place_among(takewhile(lambda each: each[0].f_globals.get("__name__") != CALLER, frames))

    def refuse(self, reason: str, place: Place | None = None, final: bool = False) -> NoReturn:
        """Stop the trace. The reason stays on record even if the model catches the exception."""
        if not self.open:
            raise TypeError(KEEPS)
        if not self.refusal:
            self.refusal, self.final, self.place = reason, final, place or (self.here() if self.thorough else None)
        self.silence = self.silence or Silence()
        raise Untraceable(reason)

    def _leave_to_thorough_tape(self, *args: Any) -> Any:
        self.refuse(NOT_PLAIN)

    decide = iterate = pick = assign = attribute = call_ufunc = _leave_to_thorough_tape
    as_array = as_number = as_text = _leave_to_thorough_tape

    @property
    def parameters(self) -> int:
        return self.next - len(self.steps)

    def constant(self, value: Any) -> int:
        """Add a number that the kernel reads at run time, and return its index."""
        self.constants.append(value)
        return -len(self.constants)

    def record(self, step: tuple[Any, ...], shape: Any) -> Traced:
        """Add a step of the `Recipe`, and return its value."""
        self.steps.append(step)
        index = self.next
        self.next = index + 1
        if index > MAX_STEPS:
            self.refuse(TOO_LONG)
        value = Field() if shape else Scalar()
        value.tape, value.index, value.extent = self, index, shape
        return value

    def view(self, index: int, extent: Any) -> Any:
        """A new handle on a value that is already on the tape."""
        value = Field() if extent else Scalar()
        value.tape, value.index, value.extent = self, index, extent
        return value

    def input(self, array: Any, predictor: int | None, shape: tuple[int, ...]) -> Traced:
        self.inputs.append((array, predictor))
        return self.record(("input", len(self.inputs) - 1), shape)

    def lift(self, value: Any) -> Traced:
        """Any operand as a traced value. Numbers and arrays become run-time inputs of the kernel."""
        if type(value) in TRACED:
            if value.tape is not self:
                self.refuse("it keeps a value from an earlier call")
            return value
        if type(value) not in NUMBERS:
            return self._capture(value)
        return self.view(self.constant(value), ())

    def _capture(self, value: Any) -> Traced:
        if type(value) is Stack or (issubclass(type(value), np.ndarray) and hasattr(value, "mask")):
            self.refuse("it computes with a masked array, or with several predictors at once; mask y instead")
        self.doubtful |= not isinstance(value, np.generic)
        array, self.captures = np.asarray(value), self.captures or Captures()
        if not self.captures.pairs_by_position(value):
            self.refuse("it combines pandas or xarray objects whose labels differ; align them first")
        if array.dtype == object and array.size == 1 and type(array.item()) in TRACED | NUMBERS:
            return self.lift(array.item())
        if array.dtype.kind not in "biuf":
            self.refuse(f"it has a {type(value).__name__} of {array.dtype.name} where real numbers belong; use floats")
        if array.size != 1:
            return self.input(self.captures.as_it_is_now(array), None, array.shape)
        return self.lift(array.item() if array.itemsize <= 8 else float(array.item()))

    def apply(self, operation: str, *values: Any) -> Traced:
        """Record one of `OPERATIONS` on any operands, which are broadcast together."""
        for value in values:
            if (value.dtype.type if issubclass(type(value), np.ndarray) else type(value)) in COMPLEX_TYPES:
                return complex_values.apply(self, operation, *values)
        operands = [self.lift(value) for value in values]
        shape: Any = ()
        for operand in operands:
            if operand.extent and operand.extent != shape:
                shape = self._broadcast(shape, operand.extent) if shape else operand.extent
        return self.record((operation, *[operand.index for operand in operands]), shape)

    def call(self, name: str, *values: Any) -> Any:
        """A ufunc, by NumPy's rules for the types of its operands."""
        dtype = BOOL if name.startswith(TESTS) else REAL
        if self.dtypes and any(type(value) in TRACED and value.index in self.dtypes for value in values):
            name, dtype = on_floats(name, *map(dtype_of, values)) or self.refuse(
                f"it calls {name} on whole numbers; use masks or floats"
            )
            if dtype is REAL and name not in PRIMITIVES:
                values = tuple(value.astype(REAL, False) if type(value) in TRACED else value for value in values)
        if not COMPLEX_TYPES.isdisjoint(map(type, values)):
            return complex_values.apply(self, name, *values)
        result = self._expand(name, values)
        if dtype is not REAL:
            self.dtypes[result.index] = dtype
        return result

    def _expand(self, name: str, values: tuple[Any, ...]) -> Any:
        """Record a ufunc of floats as primitive operations."""
        if name in SPECIAL:
            return SPECIAL[name](self, *values)
        if name in PRIMITIVES:
            unary = len(values) == 1 and type(values[0]) in TRACED
            return self.record((name, values[0].index), values[0].extent) if unary else self.apply(name, *values)
        if name in FORMULAS:
            return FORMULAS[name](*map(self.lift, values))
        if name not in POWERS:
            self.refuse(unknown_call(name))
        return power(self, *values)

    def call_function(self, function: Any, args: Any, keywords: Any) -> Any:
        """One of NumPy's functions that is no ufunc."""
        if function.__name__ not in FUNCTIONS:
            self.refuse(NOT_PLAIN)
        return FUNCTIONS[function.__name__](self, *args, **keywords)

    def instead_of_buffer(self, result: Any, buffer: np.ndarray) -> Any:
        """A plain array cannot take a traced value, but ``y += a`` can end with one. ``self.y += a`` would keep it."""
        frame = self.caller()
        following = next(code for code in frame.f_code.co_code[frame.f_lasti + 2 :: 2] if opname[code] != "CACHE")
        # A read-only one is the slice of a traced array in ``y[:k] += a``, to which it is assigned next.
        if not opname[following].startswith(("STORE_FAST", "RETURN") if buffer.flags.writeable else "SWAP"):
            self.refuse("it writes to a buffer that outlives the call; return a new array")
        return result

    def read_data(self) -> None:
        """For what needs the numbers in x."""
        if any(predictor is not None for _, predictor in self.inputs):
            self.refuse(NOT_PLAIN)

    def shape(self, extent: Any) -> Any:
        if extent[0] == "selected":
            self.refuse("it counts selected points")
        self.saw_size = True
        return extent

    def size(self, extent: Any) -> Any:
        return math.prod(Tape.shape(self, extent))

    def reshape(self, field: Field, shape: Any) -> Any:
        return field.reshaped(np.broadcast_to(0, field.shape).reshape(shape).shape)

    def convert(self, value: Traced, dtype: np.dtype) -> Any:
        self.refuse(f"it converts to {dtype.name}; keep float64")

    def choose(self, condition: Any, first: Any, second: Any) -> Traced:
        """``np.where``."""
        result = self.apply("where", condition, first, second)
        if (
            type(result) in TRACED
            and not (_is_real(first) or _is_real(second))
            and (dtype := common_dtype(first, second)).kind in "biu"
        ):
            self.dtypes[result.index] = dtype
        return result

    def selection(self, mask: Traced) -> tuple[Any, ...]:
        """The extent of ``x[mask]``. It is the same for masks that are written out twice."""
        return "selected", self.expression(mask.index, 4)

    def expression(self, index: int, depth: int) -> Any:
        """How a value was computed, as nested tuples, down to the given depth."""
        step = index - self.parameters
        if step < 0 or not depth or self.steps[step][0] in LEAVES:
            return ("constant", self.constants[~index]) if index < 0 else index
        return self.steps[step][0], *(self.expression(operand, depth - 1) for operand in self.steps[step][1:])

    def _broadcast(self, first: Any, second: Any) -> tuple[int, ...]:
        if first[0] == "selected" or second[0] == "selected":
            self.refuse("it combines different selections of the points; index each array by the same mask")
        shape = np.broadcast_shapes(first, second)
        if math.prod(first) != math.prod(shape) or math.prod(second) != math.prod(shape):
            if self.grid not in (None, shape) or self.views:
                self.refuse("it broadcasts arrays to more than one shape, or after reshaping")
            self.grid = shape
        return shape
