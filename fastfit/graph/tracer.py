"""Stand-ins for parameters and data, which record the arithmetic done on them."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .captures import Captures
from .dtypes import BOOL, REAL, WHOLE, common_dtype, dtype_of, on_floats
from .methods import (
    NUMBERS,
    TRACERS,
    arithmetic,
    as_ufunc,
    comparison,
    in_place,
    is_real,
    multiplied,
    refusing,
    takes_result_locally,
)
from .nodes import LEAVES
from .refusals import BRANCHES, CONVERTS, KEEPS, MAX_STEPS, NEEDS_ARRAY, TESTS_TYPE, TOO_LONG, Untraceable
from .silence import Silence

MAX_WHOLE_EXPONENT = 32

# Filled by `functions`: how to trace a ufunc, or another NumPy function, of a given name.
UFUNCS: dict[str, Callable[..., Any]] = {}
FUNCTIONS: dict[str, Callable[..., Any]] = {}
PRIMITIVES: set[str] = set()  # the ufuncs that are one operation, whatever the types of their operands
UNARY: dict[np.ufunc, str] = {}  # those that are one primitive of one operand
COMPLEX: dict[type, Callable[..., Any]] = {}  # by the type of a complex operand, how to trace an operation on it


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

    def refuse_call(self, name: str, operand: Tracer) -> NoReturn:
        """A real x lets NumPy compute any function of x alone, but not one of a parameter."""
        self.final |= not (self.refusal or self.sources(operand.index).isdisjoint(range(self.next - len(self.steps))))
        self.refuse(f"it calls {name}")

    def sources(self, *indices: int) -> set[int]:
        """These values, and all that they are computed from."""
        count, found = self.next - len(self.steps), set(indices)
        for index in range(max(found, default=0), count - 1, -1):
            if index in found and self.steps[index - count][0] not in LEAVES:
                found.update(self.steps[index - count][1:])
        return found

    def record(self, step: tuple[Any, ...], shape: Any) -> Tracer:
        self.steps.append(step)
        index = self.next
        self.next = index + 1
        if index > MAX_STEPS:
            self.refuse(TOO_LONG)
        value = Field() if shape else Scalar()
        value.tape, value.index, value.extent = self, index, shape
        return value

    def view(self, index: int, extent: Any) -> Any:
        """A tracer for a value that is already on the tape."""
        value = Field() if extent else Scalar()
        value.tape, value.index, value.extent = self, index, extent
        return value

    def input(self, array: Any, predictor: int | None, shape: tuple[int, ...]) -> Tracer:
        self.inputs.append((array, predictor))
        return self.record(("input", len(self.inputs) - 1), shape)

    def lift(self, value: Any) -> Tracer:
        """Any operand as a tracer. Numbers and arrays become run-time inputs of the kernel."""
        if type(value) in TRACERS:
            if value.tape is not self:
                self.refuse("it keeps a value from an earlier call")
            return value
        if type(value).__name__ == "Stack" or (issubclass(type(value), np.ndarray) and hasattr(value, "mask")):
            self.refuse("it computes with several predictors at once, or with a masked array")
        if type(value) in NUMBERS:
            self.constants.append(float(value))
            return self.view(-len(self.constants), ())
        self.doubtful |= not isinstance(value, np.generic)
        array, self.captures = np.asarray(value), self.captures or Captures()
        if not self.captures.pairs_by_position(value):
            self.refuse("it combines pandas or xarray objects whose labels differ")
        if array.dtype == object and array.size == 1 and type(array.item()) in TRACERS:
            return self.lift(array.item())
        if array.dtype.kind not in "biuf":
            self.refuse(f"it computes with {array.dtype.name} values")
        if array.size != 1:
            return self.input(self.captures.as_it_is_now(array), None, array.shape)
        self.constants.append(float(array.item()))
        return self.view(-len(self.constants), ())

    def apply(self, operation: str, *values: Any) -> Tracer:
        for value in values:
            if rule := COMPLEX.get(value.dtype.type if type(value) is np.ndarray else type(value)):
                return rule(self, operation, *values)  # type: ignore[no-any-return]
        operands = [self.lift(value) for value in values]
        shape: Any = ()
        for operand in operands:
            if operand.extent and operand.extent != shape:
                shape = self._broadcast(shape, operand.extent) if shape else operand.extent
        return self.record((operation, *[operand.index for operand in operands]), shape)

    def call(self, name: str, *values: Any) -> Any:
        """A ufunc, by NumPy's rules for the types of its operands."""
        dtype = REAL
        if self.dtypes and any(type(value) in TRACERS and value.index in self.dtypes for value in values):
            name, dtype = on_floats(name, *map(dtype_of, values)) or self.refuse(f"it calls {name} on whole numbers")
            if dtype is REAL and name not in PRIMITIVES:
                values = tuple(value.astype(REAL, False) if type(value) in TRACERS else value for value in values)
        if name not in UFUNCS:
            self.refuse_call(name, next(value for value in values if type(value) in TRACERS))
        result = UFUNCS[name](self, *values)
        if dtype is not REAL:
            self.dtypes[result.index] = dtype
        return result

    def choose(self, condition: Any, first: Any, second: Any) -> Tracer:
        """``np.where``."""
        result = self.apply("where", condition, first, second)
        if not (is_real(first) or is_real(second)) and (dtype := common_dtype(first, second)).kind in "biu":
            self.dtypes[result.index] = dtype
        return result

    def selection(self, mask: int) -> tuple[str, Any]:
        """The extent of ``x[mask]``. It is the same for masks that are written out twice."""
        return "selected", self.expression(mask, 4)

    def expression(self, index: int, depth: int) -> Any:
        """How a value was computed, as nested tuples, down to the given depth."""
        step = index - self.next + len(self.steps)
        if index < 0 or step < 0 or not depth or self.steps[step][0] in ("input", "number"):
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


class _ByType(type):
    """NumPy orders a call's operands with `isinstance`, which must not count as the model's own type test."""

    def __instancecheck__(cls, value: Any) -> bool:
        return issubclass(type(value), cls)


class Tracer(metaclass=_ByType):
    """A value in the model. ``extent`` is its shape, or ``("selected", mask)`` after ``x[mask]``."""

    __slots__ = ("extent", "index", "tape")
    __array_priority__ = __pandas_priority__ = 5000
    tape: Tape
    index: int
    extent: Any

    __add__, __radd__ = arithmetic("add"), arithmetic("add", True)
    __sub__, __rsub__ = arithmetic("subtract"), arithmetic("subtract", True)
    __mul__, __rmul__ = arithmetic("multiply"), arithmetic("multiply", True)
    __truediv__, __rtruediv__ = arithmetic("divide"), arithmetic("divide", True)
    __lt__, __gt__ = comparison("less"), comparison("less", True)
    __le__, __ge__ = comparison("less_equal"), comparison("less_equal", True)
    __and__ = __rand__ = as_ufunc("bitwise_and")
    __or__ = __ror__ = as_ufunc("bitwise_or")
    __xor__ = __rxor__ = as_ufunc("bitwise_xor")
    __mod__, __rmod__ = arithmetic("remainder"), arithmetic("remainder", True)
    __floordiv__, __rfloordiv__ = as_ufunc("floor_divide"), as_ufunc("floor_divide", True)
    __rpow__ = as_ufunc("power", True)
    __abs__, __invert__, __pos__ = as_ufunc("absolute"), as_ufunc("invert"), as_ufunc("positive")
    __float__ = __int__ = __index__ = __complex__ = refusing(CONVERTS)
    __bool__ = refusing(BRANCHES)
    __hash__ = refusing("it uses a parameter as a key")

    def __repr__(self) -> str:
        return self.tape.refuse("it prints a parameter") if self.tape.open else "<traced value>"

    def __format__(self, style: str) -> str:
        return repr(self)

    def __neg__(self) -> Tracer:
        if self.index in self.tape.dtypes:
            return self.tape.call("negative", self)
        return self.tape.record(("negative", self.index), self.extent)

    def __eq__(self, other: Any) -> Any:
        return self.tape.open and self.tape.call("equal", self, other)

    def __ne__(self, other: Any) -> Any:
        return not self.tape.open or self.tape.call("not_equal", self, other)

    def __pow__(self, exponent: Any) -> Tracer:
        tape = self.tape
        if self.index in tape.dtypes:
            return tape.call("power", self, exponent)
        if type(exponent) not in NUMBERS and not issubclass(type(exponent), np.integer | np.floating):
            return tape.apply("power", self, exponent)
        if exponent == 2 or exponent == 0.5:
            return tape.record(("square" if exponent == 2 else "sqrt", self.index), self.extent)
        if not abs(exponent) <= MAX_WHOLE_EXPONENT or exponent != int(exponent):
            return tape.apply("power", self, exponent)
        if exponent in (0, 1, -1):
            return 1 / self if exponent < 0 else self.copy() if exponent else tape.record(("number", 1.0), self.extent)
        product = multiplied(self, abs(int(exponent)))
        quick = product if exponent > 0 else 1 / product
        tape.constants.append(float(exponent))
        return tape.record(("quick_power", quick.index, self.index, -len(tape.constants)), self.extent)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if ufunc in UNARY and method == "__call__" and not keywords and self.index not in self.tape.dtypes:
            return self.tape.record((UNARY[ufunc], self.index), self.extent)
        if method != "__call__" or (keywords and list(keywords) != ["out"]):
            self.tape.refuse_call(ufunc.__name__ + ("" if method == "__call__" else f".{method}"), self)
        self.tape.doubtful |= bool(keywords)
        result = self.tape.call(ufunc.__name__, *inputs)
        if keywords and type(keywords["out"][0]) is Field:
            return keywords["out"][0].become(result)
        if keywords and not takes_result_locally(sys._getframe(1)):
            self.tape.refuse("it writes to a buffer that outlives the call")
        return result

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function.__name__ not in FUNCTIONS:
            self.tape.refuse_call(function.__name__, self)
        return FUNCTIONS[function.__name__](self.tape, *args, **keywords)

    @property
    def dtype(self) -> np.dtype:
        return self.tape.dtypes.get(self.index, REAL)

    @property
    def shape(self) -> tuple[int, ...]:
        if self.extent and self.extent[0] == "selected":
            self.tape.refuse("it counts selected points")
        self.tape.saw_size = True
        return self.extent

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def real(self) -> Tracer:
        return self

    def conjugate(self) -> Tracer:
        return self

    conj = conjugate

    def copy(self) -> Tracer:
        return self.tape.view(self.index, self.extent)

    def astype(self, dtype: Any, copy: bool = True) -> Tracer:
        if (dtype := np.dtype(dtype)) == self.dtype:
            return self.copy() if copy else self
        if dtype != REAL and (dtype, self.dtype) != (WHOLE, BOOL):
            self.tape.refuse(f"it converts to {dtype.name}")
        return self * (1.0 if dtype == REAL else 1)  # type: ignore[no-any-return]

    def clip(self, min: Any = None, max: Any = None) -> Tracer:
        return FUNCTIONS["clip"](self.tape, self, min, max)


class Scalar(Tracer):
    """A parameter, or a value that is the same at every point."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # `isinstance` asks here. This package's own code takes no wrong branch.
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("fastfit."):
            self.note_type_test()
        return Scalar

    def note_type_test(self) -> None:
        """The model would take another branch for a real number."""
        if self.tape.open:
            self.tape.refusal = self.tape.refusal or TESTS_TYPE


class Field(Tracer):
    """A value at each point. Like an array, it can be changed in place."""

    __slots__ = ()
    __class__ = np.ndarray  # type: ignore[assignment]

    __iadd__, __isub__ = in_place(Tracer.__add__), in_place(Tracer.__sub__)
    __imul__, __itruediv__ = in_place(Tracer.__mul__), in_place(Tracer.__truediv__)
    __ipow__, __imod__ = in_place(Tracer.__pow__), in_place(Tracer.__mod__)
    __iand__, __ior__ = in_place(Tracer.__and__), in_place(Tracer.__or__)
    __ixor__, __ifloordiv__ = in_place(Tracer.__xor__), in_place(Tracer.__floordiv__)
    __array__ = __iter__ = __bool__ = __float__ = refusing(NEEDS_ARRAY)

    def __len__(self) -> int:
        return self.shape[0]

    def become(self, value: Tracer) -> Field:
        """Take a value in place, as do the views of the same memory."""
        tape = self.tape
        if value.extent not in ((), self.extent):
            tape.refuse("it changes the shape of an array in place")
        if tape.dtypes and value.dtype != self.dtype:
            value = value.astype(self.dtype)
        self.index = value.index
        if tape.views and id(self) in tape.views:
            if not all(np.ndim(array) < 2 or array.flags.c_contiguous for array, _ in tape.inputs):
                tape.refuse("it writes to a reshaped array, which is a view or a copy as the data are laid out")
            tape.doubtful = True
            for view in tape.views[id(self)]:
                view.index = value.index
        return self

    def _reshaped(self, shape: tuple[int, ...]) -> Field:
        view, views = self.tape.view(self.index, shape), self.tape.views or {}
        views[id(view)] = views.setdefault(id(self), [self])
        views[id(view)].append(view)
        self.tape.views = views
        return view  # type: ignore[no-any-return]

    def _is_mask(self, key: Any) -> bool:
        return type(key) is Field and key.extent == self.extent and key.dtype == BOOL

    def __getitem__(self, key: Any) -> Tracer:
        if self._is_mask(key):
            return self.tape.view(self.index, self.tape.selection(key.index))
        if not is_everything(key):
            self.tape.refuse("it picks out points by their position")
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        tape, traced = self.tape, self.tape.lift(value)
        tape.doubtful = True
        if is_everything(key):
            self.become(traced)
        elif self._is_mask(key) and traced.extent in ((), tape.selection(key.index)):
            self.become(tape.choose(key, tape.view(traced.index, ()) if traced.extent else value, self))
        else:
            tape.refuse("it assigns to points by their position")

    def reshape(self, *shape: Any) -> Tracer:
        return self._reshaped(np.broadcast_to(0, self.shape).reshape(*shape).shape)

    def ravel(self) -> Tracer:
        self.tape.flattened = True
        if self.extent[0] == "selected" or len(self.extent) == 1:
            return self
        return self._reshaped((math.prod(self.extent),))

    def flatten(self) -> Tracer:
        return self.ravel().copy()


def is_everything(key: Any) -> bool:
    return key is Ellipsis or (type(key) is slice and key == slice(None))


def complete_methods() -> None:
    """Give tracers the rest of an array's names. ``__getattr__`` would slow every access to their fields.

    NumPy applies a ufunc to an array of objects by calling the method of that name. The others refuse.
    """
    for name in (*UFUNCS, *dir(np.ndarray)):
        if not name.startswith("_") and not hasattr(Tracer, name):
            setattr(Tracer, name, as_ufunc(name) if name in UFUNCS else property(refusing(f"it uses .{name}")))


TRACERS.update((Scalar, Field))
