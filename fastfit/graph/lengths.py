"""The length and shape of a traced array, and the indices of a mask, which need not be known to be used.

A model that only makes an array of that length, or loops over it, has the same graph for any x.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .branches import anywhere
from .traced_values import Field, Recorder

# With which a count of points is asked whether there are any, and the answer if there are.
TESTS_FOR_ANY = {
    ("gt", 0): True,
    ("ne", 0): True,
    ("ge", 1): True,
    ("eq", 0): False,
    ("le", 0): False,
    ("lt", 1): False,
}
OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")


class Length:
    """The number of points in an extent. Any other use makes it a plain number, on which the graph then depends."""

    __class__ = int  # type: ignore[assignment]
    __array_priority__ = -1

    def __init__(self, tape: Recorder, extent: Any) -> None:
        self.tape, self.extent = tape, extent

    def __index__(self) -> int:
        if self.extent[0] == "selected":
            return int(np.count_nonzero(self.tape.numbers(self.tape.view(*self.extent[1:]))))
        self.tape.saw_size = True
        return math.prod(self.extent)

    __int__ = __index__

    def __bool__(self) -> bool:
        if self.extent[0] == "selected":
            return anywhere(self.tape, self.tape.view(*self.extent[1:]))
        return bool(int(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(int(self), dtype)


def _comparison(name: str) -> Callable[[Length, Any], Any]:
    def method(self: Length, other: Any) -> Any:
        if type(other) is int and self.extent[0] == "selected" and (name, other) in TESTS_FOR_ANY:
            return bool(self) == TESTS_FOR_ANY[name, other]
        return getattr(operator, name)(int(self), other)

    return method


for _name in ("lt", "le", "eq", "ne", "gt", "ge"):
    setattr(Length, f"__{_name}__", _comparison(_name))
for _name in OPERATORS:
    setattr(Length, f"__{_name}__", lambda self, other, name=_name: getattr(operator, name)(int(self), other))
    setattr(Length, f"__r{_name}__", lambda self, other, name=_name: getattr(operator, name)(other, int(self)))
for _name in ("float", "neg", "hash", "repr", "format"):
    setattr(Length, f"__{_name}__", lambda self, *rest, name=f"__{_name}__": getattr(int(self), name)(*rest))


class Shape(tuple[Length, ...]):
    tape: Recorder
    extent: Any

    def __len__(self) -> int:
        self.tape.saw_size = True  # another x may have other dimensions
        return super().__len__()


def shape_of(tape: Recorder, extent: Any) -> Shape:
    axes = [extent] if extent[0] == "selected" else [(length,) for length in extent]
    shape = Shape(Length(tape, axis) for axis in axes)
    shape.tape, shape.extent = tape, extent
    return shape


def extent_of(shape: Any) -> Any:
    """Of an array that is made with this shape."""
    if type(shape) in (Length, Shape):
        return shape.extent if type(shape) is Shape or shape.extent[0] == "selected" else (math.prod(shape.extent),)
    if type(shape) not in (tuple, list):
        return (operator.index(shape),)
    return extent_of(shape[0]) if len(shape) == 1 else tuple(operator.index(*extent_of(each)) for each in shape)


class Indices:
    """Those at which a mask is true, along one axis. As a key, they select what the mask does."""

    def __init__(self, mask: Field, axis: int = 0) -> None:
        self.tape, self.mask, self.axis = mask.tape, mask, axis

    @property
    def size(self) -> Length:
        return Length(self.tape, self.tape.selection(self.mask))

    @property
    def shape(self) -> tuple[Length]:
        return (self.size,)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.tape.numbers(self.mask).nonzero()[self.axis], dtype)

    def __getitem__(self, key: Any) -> Any:
        return self.__array__()[key]

    def __len__(self) -> int:
        return int(self.size)


def mask_in(key: Any) -> Any:
    """The mask that such indices stand for. Any other key is left as it is."""
    parts = key if type(key) is tuple else (key,)
    if parts and all(type(part) is Indices and part.mask is parts[0].mask for part in parts):
        axes = 1 if parts[0].mask.extent[0] == "selected" else len(parts[0].mask.extent)
        return parts[0].mask if [part.axis for part in parts] == list(range(axes)) else key
    return key
