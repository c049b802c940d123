"""The values that a model gets in place of its parameters and data, with the operators of numbers and arrays.

They only report what is done to them. The rules of NumPy's functions are in `functions`, and the tape applies them.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from .dtypes import BOOL, REAL, WHOLE
from .operations import PRIMITIVES
from .refusals import KEY, ONE_NUMBER

Recorder: TypeAlias = Any  # a `tracer.Tape`, which makes these values and so lies above them
NUMBERS = frozenset({float, int, bool, np.float64})
MAX_WHOLE_EXPONENT = 32  # of a power that is _multiplied out
NUMPY_UFUNCS = {name: value for name, value in vars(np).items() if type(value) is np.ufunc}
UNARY = {ufunc: name for name, ufunc in NUMPY_UFUNCS.items() if name in PRIMITIVES and ufunc.nin == 1}


def _arithmetic(operation: str, reflected: bool = False, typed: bool = True) -> Callable[[Traced, Any], Any]:
    # Every fit traces its model, so the two usual cases avoid the general `Tape.apply`.
    def method(self: Traced, other: Any) -> Any:
        tape, shape, kind = self.tape, self.extent, type(other)
        if self.index in tape.dtypes and typed:
            return tape.call(operation, other, self) if reflected else tape.call(operation, self, other)
        if kind in NUMBERS:
            index = tape.constant(other)
        elif kind in TRACED and other.tape is tape and (not shape or other.extent in ((), shape)):
            index, shape = other.index, shape or other.extent
        elif reflected:
            return tape.apply(operation, other, self)
        else:
            return tape.apply(operation, self, other)
        return tape.record((operation, index, self.index) if reflected else (operation, self.index, index), shape)

    return method


def _comparison(operation: str, reflected: bool = False) -> Callable[[Traced, Any], Any]:
    compare = _arithmetic(operation, reflected, False)

    def method(self: Traced, other: Any) -> Any:
        result = compare(self, other)
        if type(result) in TRACED:
            self.tape.dtypes[result.index] = BOOL
        return result

    return method


def _as_ufunc(name: str, reflected: bool = False) -> Callable[..., Any]:
    if reflected:
        return lambda self, other: self.tape.call(name, other, self)
    return lambda self, *other: self.tape.call(name, self, *other)


def _multiplied(base: Traced, times: int) -> Traced:
    if times == 1:
        return base
    even = _multiplied(base, times // 2) ** 2
    return even * base if times % 2 else even


def _refusing(reason: str) -> Callable[..., Any]:
    return lambda self, *args, **keywords: self.tape.refuse(reason)


def _attribute(name: str) -> property:
    return property(lambda self: self.tape.attribute(self, name))


def _in_place(method: Callable[..., Any]) -> Callable[[Field, Any], Field]:
    return lambda self, other: self.overwrite(method(self, other))


class _ByType(type):
    """NumPy orders a call's operands with `isinstance`, which must not count as the model's own type test."""

    def __instancecheck__(cls, value: Any) -> bool:
        return issubclass(type(value), cls)


class Traced(metaclass=_ByType):
    """A value in the model. ``extent`` is its shape, or ``("selected", mask, ...)`` after ``x[mask]``."""

    __slots__ = ("extent", "index", "tape")
    __array_priority__ = __pandas_priority__ = 5000
    tape: Recorder
    index: int
    extent: Any

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("subtract"), _arithmetic("subtract", True)
    __mul__, __rmul__ = _arithmetic("multiply"), _arithmetic("multiply", True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", True)
    __lt__, __gt__ = _comparison("less"), _comparison("less", True)
    __le__, __ge__ = _comparison("less_equal"), _comparison("less_equal", True)
    __and__ = __rand__ = _as_ufunc("bitwise_and")
    __or__ = __ror__ = _as_ufunc("bitwise_or")
    __xor__ = __rxor__ = _as_ufunc("bitwise_xor")
    __mod__, __rmod__ = _arithmetic("remainder"), _arithmetic("remainder", True)
    __floordiv__, __rfloordiv__ = _as_ufunc("floor_divide"), _as_ufunc("floor_divide", True)
    __rpow__ = _as_ufunc("power", True)
    __abs__, __invert__, __pos__ = _as_ufunc("absolute"), _as_ufunc("invert"), _as_ufunc("positive")
    __hash__ = _refusing(KEY)

    def __matmul__(self, other: Any) -> Any:
        return self.tape.call_ufunc(np.matmul, "__call__", (self, other), {})

    def __rmatmul__(self, other: Any) -> Any:
        return self.tape.call_ufunc(np.matmul, "__call__", (other, self), {})

    def __repr__(self) -> str:
        return self.tape.as_text(self) if self.tape.open else "<traced value>"

    def __format__(self, style: str) -> str:
        return repr(self)

    def __neg__(self) -> Traced:
        if self.index in self.tape.dtypes:
            return self.tape.call("negative", self)
        return self.tape.record(("negative", self.index), self.extent)

    def __eq__(self, other: Any) -> Any:
        return self.tape.open and self.tape.call("equal", self, other)

    def __ne__(self, other: Any) -> Any:
        return not self.tape.open or self.tape.call("not_equal", self, other)

    def __pow__(self, exponent: Any) -> Traced:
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
        product = _multiplied(self, abs(int(exponent)))
        quick = product if exponent > 0 else 1 / product
        return tape.record(("quick_power", quick.index, self.index, tape.constant(float(exponent))), self.extent)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if ufunc in UNARY and method == "__call__" and not keywords and self.index not in self.tape.dtypes:
            return self.tape.record((UNARY[ufunc], self.index), self.extent)
        tape = self.tape
        if method != "__call__" or ufunc.__name__ not in tape.ufuncs or (keywords and list(keywords) != ["out"]):
            return tape.call_ufunc(ufunc, method, inputs, keywords)
        if not keywords:
            return tape.call(ufunc.__name__, *inputs)
        tape.doubtful, target = True, keywords["out"][0]
        if type(target) is Field:
            return target.overwrite(tape.call(ufunc.__name__, *inputs))
        if type(target) is not np.ndarray and tape.thorough:
            return tape.call_ufunc(ufunc, method, inputs, keywords)
        return tape.instead_of_buffer(tape.call(ufunc.__name__, *inputs), target)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return self.tape.call_function(function, args, keywords)

    @property
    def dtype(self) -> np.dtype:
        return self.tape.dtypes.get(self.index, REAL)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.extent and self.tape.shape(self.extent)

    @property
    def size(self) -> int:
        return self.tape.size(self.extent) if self.extent else 1

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def conjugate(self) -> Traced:
        return self

    conj, real = conjugate, property(conjugate)

    def copy(self) -> Traced:
        return self.tape.view(self.index, self.extent)

    def astype(self, dtype: Any, copy: bool = True) -> Traced:
        if (dtype := np.dtype(dtype)) == self.dtype:
            return self.copy() if copy else self
        if dtype != REAL and (dtype, self.dtype) != (WHOLE, BOOL):
            return self.tape.convert(self, dtype)
        return self * (1.0 if dtype == REAL else 1)

    def clip(self, min: Any = None, max: Any = None) -> Traced:
        return self.tape.call_function(np.clip, (self, min, max), {})


class Scalar(Traced):
    """A parameter, or a value that is the same at every point."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # `isinstance` asks here. The model must take the branch that it takes for a number, and this package must not.
        if not self.tape.open or sys._getframe(1).f_globals.get("__name__", "").startswith("fastfit."):
            return Scalar
        self.tape.doubtful = True
        return self.dtype.type

    def __bool__(self) -> bool:
        return self.tape.decide(self)

    def __float__(self) -> float:
        return float(self.tape.as_number(self))

    def __int__(self) -> int:
        return int(self.tape.as_number(self))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.tape.as_number(self), digits)

    __index__ = __int__


class Field(Traced):
    """A value at each point. Like an array, it can be changed in place."""

    __slots__ = ()
    __class__ = np.ndarray  # type: ignore[assignment]

    __iadd__, __isub__ = _in_place(Traced.__add__), _in_place(Traced.__sub__)
    __imul__, __itruediv__ = _in_place(Traced.__mul__), _in_place(Traced.__truediv__)
    __ipow__, __imod__ = _in_place(Traced.__pow__), _in_place(Traced.__mod__)
    __iand__, __ior__ = _in_place(Traced.__and__), _in_place(Traced.__or__)
    __ixor__, __ifloordiv__ = _in_place(Traced.__xor__), _in_place(Traced.__floordiv__)
    __bool__ = __float__ = __int__ = _refusing(ONE_NUMBER)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        array = self.tape.as_array(self)
        return array.copy() if copy else array

    def __iter__(self) -> Iterator[Any]:
        return self.tape.iterate(self)

    def __len__(self) -> int:
        return int(self.shape[0])

    def overwrite(self, value: Traced) -> Field:
        """Take a value in place, as do the views of the same memory."""
        tape = self.tape
        if value.extent not in ((), self.extent):
            tape.refuse("it changes the shape of an array in place")
        if tape.dtypes and value.dtype != self.dtype:
            if self.dtype == WHOLE and value.dtype == REAL:
                tape.refuse("it stores floats in an array of whole numbers; make that array of floats")
            value = value.astype(self.dtype)
        self.index = value.index
        if tape.views and id(self) in tape.views:
            if not all(np.ndim(array) < 2 or array.flags.c_contiguous for array, _ in tape.inputs):
                tape.refuse("it writes to a reshaped array, which is a view or a copy as the data are laid out")
            tape.doubtful = True
            for view in tape.views[id(self)]:
                view.index = value.index
        return self

    def reshaped(self, shape: tuple[int, ...]) -> Field:
        view, views = self.tape.view(self.index, shape), self.tape.views or {}
        views[id(view)] = views.setdefault(id(self), [self])
        views[id(view)].append(view)
        self.tape.views = views
        return view

    def is_mask(self, key: Any) -> bool:
        return type(key) is Field and key.extent == self.extent and key.dtype == BOOL

    def __getitem__(self, key: Any) -> Any:
        if self.is_mask(key):
            return self.tape.view(self.index, self.tape.selection(key))
        return self if _is_everything(key) else self.tape.pick(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        tape, traced = self.tape, self.tape.lift(value)
        tape.doubtful = True
        if _is_everything(key):
            self.overwrite(traced)
        elif self.is_mask(key) and traced.extent in ((), tape.selection(key)):
            self.overwrite(tape.choose(key, tape.view(traced.index, ()) if traced.extent else value, self))
        else:
            tape.assign(self, key, value)

    def reshape(self, *shape: Any) -> Any:
        return self.tape.reshape(self, shape[0] if len(shape) == 1 else shape)

    def ravel(self, order: str = "C") -> Traced:
        self.tape.flattened = True
        if order == "F":
            return self.tape.attribute(self, "T").ravel()  # type: ignore[no-any-return]
        if order != "C":
            self.tape.refuse("it ravels in the order of memory; pass order 'C' or 'F'")
        if self.extent[0] == "selected" or len(self.extent) == 1:
            return self
        return self.reshaped((math.prod(self.extent),))

    def flatten(self, order: str = "C") -> Traced:
        return self.ravel(order).copy()


class Stack:
    """Several predictors, to be unpacked or indexed as the rows of an array."""

    __class__ = np.ndarray  # type: ignore[assignment]
    __array_priority__ = 5000
    __array__, __array_function__ = Field.__array__, Traced.__array_function__
    __matmul__, __rmatmul__ = Traced.__matmul__, Traced.__rmatmul__

    def __init__(self, tape: Recorder, rows: list[Traced]) -> None:
        self.tape, self.rows = tape, rows

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return self.tape.call_ufunc(ufunc, method, inputs, keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return self.tape.attribute(self, name)

    def copy(self) -> Stack:
        return Stack(self.tape, [row.copy() for row in self.rows])

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Traced]:
        return iter(self.rows)

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if type(key) is tuple else (key,)
        if not isinstance(first, int | np.integer) or not all(map(_is_everything, rest)):
            return self.tape.pick(self, key)
        return self.rows[first]


def _is_everything(key: Any) -> bool:
    return key is Ellipsis or (type(key) is slice and key == slice(None))


TRACED = frozenset({Scalar, Field})

# An array's other names go to the tape, and NumPy applies a ufunc to an array of objects by the method of its name.
# ``__getattr__`` would slow every access to the fields.
for _name in (*NUMPY_UFUNCS, *dir(np.ndarray)):
    if not _name.startswith("_") and not hasattr(Traced, _name):
        setattr(Traced, _name, _as_ufunc(_name) if _name in NUMPY_UFUNCS else _attribute(_name))
