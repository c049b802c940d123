"""The tape, which records one call of a model as steps, by NumPy's rules for shapes and types."""

from __future__ import annotations

import math
from typing import Any, NoReturn

import numpy as np

from . import complex_values
from .captures import Captures
from .complex_values import COMPLEX_TYPES
from .dtypes import BOOL, REAL, TESTS, common_dtype, dtype_of, on_floats
from .functions import FORMULAS, FUNCTIONS, POWERS, power
from .nodes import LEAVES, sources
from .operations import PRIMITIVES
from .refusals import KEEPS, MAX_STEPS, TOO_LONG, Untraceable
from .silence import Silence
from .traced_values import NUMBERS, TRACED, Field, Scalar, Stack, Traced


def _is_real(value: Any) -> bool:
    return type(value) is float or (type(value) in TRACED and value.index not in value.tape.dtypes)


class Tape:
    """The record of one call of a model."""

    # Few calls change these, and a small fit is too short to set them for each.
    grid: tuple[int, ...] | None = None  # the shape that unequal arrays were broadcast to
    views: dict[int, list[Field]] | None = None  # by the identity of a reshaped array, all that share its memory
    captures: Captures | None = None
    silence: Silence | None = None
    refusal: str | None = None
    doubtful = False  # whether the call was more than plain arithmetic, so that the graph may not be the function
    saw_size = flattened = final = False

    def __init__(self, parameters: int) -> None:
        self.next = parameters
        self.steps: list[tuple[Any, ...]] = []
        self.constants: list[float] = []
        self.inputs: list[tuple[Any, int | None]] = []  # each array, and which predictor it is, if any
        self.dtypes: dict[int, np.dtype] = {}  # of the values that are not floats
        self.open = True

    def refuse(self, reason: str) -> NoReturn:
        """Stop the trace. The reason stays on record even if the model catches the exception."""
        if not self.open:
            raise TypeError(KEEPS)
        self.refusal, self.silence = self.refusal or reason, self.silence or Silence()
        raise Untraceable(reason)

    def refuse_call(self, name: str, operand: Traced) -> NoReturn:
        """A real x lets NumPy compute any function of x alone, but not one of a parameter."""
        self.final |= not (self.refusal or self.sources(operand.index).isdisjoint(range(self.parameters)))
        self.refuse(f"it calls {name}")

    @property
    def parameters(self) -> int:
        return self.next - len(self.steps)

    def sources(self, *indices: int) -> set[int]:
        return sources(self.steps, self.parameters, indices)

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
        self.constants.append(float(value))
        return self.view(-len(self.constants), ())

    def _capture(self, value: Any) -> Traced:
        if type(value) is Stack or (issubclass(type(value), np.ndarray) and hasattr(value, "mask")):
            self.refuse("it computes with several predictors at once, or with a masked array")
        self.doubtful |= not isinstance(value, np.generic)
        array, self.captures = np.asarray(value), self.captures or Captures()
        if not self.captures.pairs_by_position(value):
            self.refuse("it combines pandas or xarray objects whose labels differ")
        if array.dtype == object and array.size == 1 and type(array.item()) in TRACED:
            return self.lift(array.item())
        if array.dtype.kind not in "biuf":
            self.refuse(f"it computes with {array.dtype.name} values")
        if array.size != 1:
            return self.input(self.captures.as_it_is_now(array), None, array.shape)
        return self.lift(float(array.item()))

    def apply(self, operation: str, *values: Any) -> Traced:
        """Record one of `OPERATIONS` on any operands, which are broadcast together."""
        for value in values:
            if (value.dtype.type if type(value) is np.ndarray else type(value)) in COMPLEX_TYPES:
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
            name, dtype = on_floats(name, *map(dtype_of, values)) or self.refuse(f"it calls {name} on whole numbers")
            if dtype is REAL and name not in PRIMITIVES:
                values = tuple(value.astype(REAL, False) if type(value) in TRACED else value for value in values)
        result = self._expand(name, values)
        if dtype is not REAL:
            self.dtypes[result.index] = dtype
        return result

    def _expand(self, name: str, values: tuple[Any, ...]) -> Any:
        """Record a ufunc of floats as primitive operations."""
        if name in PRIMITIVES:
            unary = len(values) == 1
            return self.record((name, values[0].index), values[0].extent) if unary else self.apply(name, *values)
        if name in FORMULAS:
            return FORMULAS[name](*map(self.lift, values))
        if name not in POWERS:
            self.refuse_call(name, next(value for value in values if type(value) in TRACED))
        return power(self, *values)

    def call_function(self, name: str, operand: Traced, args: Any, keywords: Any) -> Any:
        """One of NumPy's functions that is no ufunc. The operand is the traced one among its arguments."""
        if name not in FUNCTIONS:
            self.refuse_call(name, operand)
        return FUNCTIONS[name](self, *args, **keywords)

    def choose(self, condition: Any, first: Any, second: Any) -> Traced:
        """``np.where``."""
        result = self.apply("where", condition, first, second)
        if not (_is_real(first) or _is_real(second)) and (dtype := common_dtype(first, second)).kind in "biu":
            self.dtypes[result.index] = dtype
        return result

    def selection(self, mask: int) -> tuple[str, Any]:
        """The extent of ``x[mask]``. It is the same for masks that are written out twice."""
        return "selected", self.expression(mask, 4)

    def expression(self, index: int, depth: int) -> Any:
        """How a value was computed, as nested tuples, down to the given depth."""
        step = index - self.parameters
        if step < 0 or not depth or self.steps[step][0] in LEAVES:
            return ("constant", self.constants[~index]) if index < 0 else index
        return self.steps[step][0], *(self.expression(operand, depth - 1) for operand in self.steps[step][1:])

    def _broadcast(self, first: Any, second: Any) -> tuple[int, ...]:
        if first[0] == "selected" or second[0] == "selected":
            self.refuse("it combines different selections of the points")
        shape = np.broadcast_shapes(first, second)
        if math.prod(first) != math.prod(shape) or math.prod(second) != math.prod(shape):
            if self.grid not in (None, shape) or self.views:
                self.refuse("it broadcasts arrays to more than one shape, or after reshaping")
            self.grid = shape
        return shape
