"""Arrays with an axis beside that of the points: of components, of parameters, of the nodes of a quadrature.

A `Grid` is a rule for its entries, and records nothing until one is asked for. `Entries` is a small array of traced
numbers. Whatever comes down to one axis of plain arrays is a `Field` again.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .complex_values import ComplexValue
from .refusals import BY_POSITION
from .rewriting import with_inputs
from .traced_values import TRACED, Field, Recorder, Stack, Traced

MOST_ENTRIES = 64  # of an array that is traced number by number
SINGLE = (*TRACED, ComplexValue)  # what an entry can be, beside a number


class Computed(NamedTuple):
    """An index that is a value on the tape."""

    value: int
    extent: Any = ()


Index = int | range | Computed  # an entry at a range is a `Field`
Rule = Callable[[tuple[Index, ...]], Any]


class Listed(Exception):
    """The entries along an axis have formulas of their own, and must be asked for by whole numbers."""


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    if reflected:
        return lambda self, other: elementwise(self.tape, function, other, self)
    return lambda self, *other: elementwise(self.tape, function, self, *other)


def _in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Grid, other: Any) -> Grid:
        self[...] = function(self, other)
        return self

    return method


class Grid:
    __class__ = np.ndarray  # type: ignore[assignment]
    __array_priority__ = 5000
    dtype = np.dtype(float)

    def __init__(self, tape: Recorder, extent: tuple[int, ...], rule: Rule) -> None:
        self.tape, self.extent = tape, extent
        self.at: Rule = cache(rule)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return self.tape.call_ufunc(ufunc, method, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return self.tape.call_function(function, args, keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return self.tape.attribute(self, name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self.tape.as_array(self)

    def __bool__(self) -> bool:
        return bool(self.__array__())

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        parts, at = _spelled_out(self, key), self.at

        def rule(indices: tuple[Index, ...]) -> Any:
            given = iter(indices)
            chosen = [part if type(part) is int else _within(self.tape, part, next(given)) for part in parts]
            return at(tuple(index for index in chosen if index is not None))

        extent = tuple(1 if part is None else len(part) for part in parts if type(part) is not int)
        return settled(Grid(self.tape, extent, rule))

    def __setitem__(self, key: Any, value: Any) -> None:
        """Of whole rows or columns, or under a mask."""
        if type(key) is Grid:
            self.at = grid_of(self.tape, np.where(key, value, self)).at
            return
        parts, old, new = _spelled_out(self, key), self.at, broadcast_rule(grid_of(self.tape, value))
        if None in parts or any(type(a) is range and a != range(b) for a, b in zip(parts, self.extent, strict=True)):
            self.tape.refuse(BY_POSITION)

        def rule(indices: tuple[Index, ...]) -> Any:
            fixed = [(part, index) for part, index in zip(parts, indices, strict=True) if type(part) is int]
            if any(type(index) is not int for _, index in fixed):
                raise Listed
            rest = tuple(index for part, index in zip(parts, indices, strict=True) if type(part) is not int)
            return new(rest) if all(part == index for part, index in fixed) else old(indices)

        self.at = cache(rule)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(Grid, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
    setattr(Grid, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), True))
    setattr(Grid, f"__i{_name}__", _in_place(getattr(operator, f"__{_name}__")))
for _name in ("neg", "pos", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Grid, f"__{_name}__", _operator(getattr(operator, _name)))
for _name in ("__matmul__", "__rmatmul__"):
    setattr(Grid, _name, getattr(Traced, _name))


class Entries(np.ndarray):
    """An array of objects, which NumPy indexes and reshapes as any other. Arithmetic on it goes to the tape."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if (tape := tape_in((inputs, keywords.get("out")))) is not None:
            return tape.call_ufunc(ufunc, method, inputs, keywords)
        targets = keywords.pop("out", ())
        result = getattr(ufunc, method)(*map(without_objects, inputs), **keywords)
        for target in targets:
            target[...], result = result, target
        return result

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if (tape := tape_in((args, list(keywords.values())))) is not None:
            return tape.call_function(function, args, keywords)
        return function(*map(without_objects, args), **{key: without_objects(each) for key, each in keywords.items()})

    def __setitem__(self, key: Any, value: Any) -> None:
        """A mask that is traced chooses between each entry and one number."""
        if (tape := tape_in(key)) is None or tape.is_known(key) or np.shape(key) != self.shape or np.ndim(value):
            super().__setitem__(key, value)
        else:
            super().__setitem__(..., objects_of(grid_of(tape, np.where(key, value, self))))

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        return np.dot(self, other)

    def astype(self, dtype: Any, *args: Any, **keywords: Any) -> Any:  # type: ignore[override]
        return self.copy() if np.dtype(dtype) == float else super().astype(dtype, *args, **keywords)


def without_objects(value: Any) -> Any:
    """For `Entries` that hold plain numbers."""
    if type(value) in (list, tuple):
        return type(value)(map(without_objects, value))
    return np.array(value.tolist()) if type(value) is Entries else value


def holds_objects(value: Any) -> bool:
    return issubclass(type(value), np.ndarray) and value.dtype.kind == "O"


def tape_in(value: Any) -> Recorder:
    """That of any stand-in in a value, or in its lists. None if there is none."""
    if type(value) in SINGLE or type(value) in (Grid, Stack):
        return value.tape
    for item in value if type(value) in (list, tuple) else value.flat if holds_objects(value) else ():
        if type(item) is not float and (tape := tape_in(item)) is not None:
            return tape
    return None


def _spelled_out(grid: Grid, key: Any) -> list[Any]:
    """For each axis of the grid a whole number or a range, and None for each new one."""
    parts = list(key) if type(key) is tuple else [key]
    place = next((place for place, part in enumerate(parts) if part is Ellipsis), len(parts))
    named = sum(part is not None and part is not Ellipsis for part in parts)
    parts[place : place + 1] = [slice(None)] * (len(grid.extent) - named)
    if not all(part is None or type(part) is slice or isinstance(part, int | np.integer) for part in parts):
        grid.tape.refuse(BY_POSITION)
    lengths = iter(grid.extent)
    return [part if part is None else range(next(lengths))[part] for part in parts]


def _within(tape: Recorder, part: range | None, index: Index) -> Index | None:
    """An index into a slice, as one into the whole."""
    if part is None or type(index) is int:
        return None if part is None else part[index]  # type: ignore[index]
    if isinstance(index, range):
        return part[_as_slice(index)]
    if (part.start, part.step) == (0, 1):
        return index
    moved = tape.view(*index) * float(part.step) + float(part.start)  # type: ignore[misc]
    return Computed(moved.index, moved.extent)


def _as_slice(index: range) -> slice:
    return slice(index.start, index.stop if index.stop >= 0 else None, index.step)


def narrowed(extent: tuple[int, ...], indices: tuple[Index, ...]) -> tuple[Index, ...]:
    """The indices of an operand of that extent, by the rules of broadcasting."""
    own = indices[len(indices) - len(extent) :]
    return tuple(0 if length == 1 else index for length, index in zip(extent, own, strict=True))


def broadcast_rule(grid: Grid) -> Rule:
    """That of the grid as it is now."""
    at, extent = grid.at, grid.extent
    return lambda indices: at(narrowed(extent, indices))


def _number_at(tape: Recorder, array: np.ndarray, indices: tuple[Index, ...]) -> Any:
    """At a computed index, the array is a table."""
    loose = [index for index in indices if type(index) is not int]
    if sum(type(index) is range for index in loose) > 1:
        tape.refuse(BY_POSITION)
    key = [each if type(each) is int else _as_slice(each) if type(each) is range else slice(None) for each in indices]
    part, place = array[tuple(key)], None
    if Computed not in map(type, loose):
        return part
    for length, index in zip(part.shape, loose, strict=True):
        own = tape.view(*index) if type(index) is Computed else tape.lift(np.arange(float(length)))
        place = own if place is None else place * float(length) + own
    if part.dtype.kind == "c":
        return tape.entry(part.real.ravel(), place) + 1j * tape.entry(part.imag.ravel(), place)
    return tape.entry(part.ravel(), place)


def _object_at(tape: Recorder, array: np.ndarray, indices: tuple[Index, ...]) -> Any:
    """Along the points, a few formulas may be repeated, as in ``np.array(levels)[group]``."""
    if Computed in map(type, indices):
        raise Listed
    part = _number_at(tape, array, indices)
    if range not in map(type, indices):
        return np.float64(part) if type(part) in (int, float) else part
    kinds: dict[Any, tuple[int, Any]] = {}
    keys = [(item.index,) if type(item) in TRACED else id(item) if type(item) in SINGLE else item for item in part]
    which = np.array([kinds.setdefault(key, (len(kinds), item))[0] for key, item in zip(keys, part, strict=True)])
    if len(kinds) > MOST_ENTRIES or not (tape.is_points(len(part)) or len(part) > MOST_ENTRIES):
        raise Listed
    (_, whole), *others = kinds.values()
    for number, item in others:
        whole = tape.apply("where", tape.lift(which) == number, item, whole)
    return whole


def _field_at(tape: Recorder, field: Traced, indices: tuple[Index, ...]) -> Any:
    if len(indices) == 1 and indices[0] == range(field.extent[0]):
        return field
    if tape.couples:  # its formula may hold array operators, which no index passes through
        if Computed in map(type, indices):
            raise Listed
        return field[tuple(_as_slice(index) if type(index) is range else index for index in indices)]  # type: ignore[index]

    def replace(array: np.ndarray) -> Any:
        array = array.reshape(field.extent) if array.size == math.prod(field.extent) else array
        return _number_at(tape, array, narrowed(array.shape, indices))

    whole = indices[-1] == range(field.extent[-1])
    return with_inputs(tape, field, replace, kept=field.extent[-1:] if whole else None)


def grid_of(tape: Recorder, value: Any) -> Grid:
    """Any array or number, as it is now."""
    if type(value) is Grid:
        return Grid(tape, value.extent, value.at)
    if type(value) is Stack:  # a made-up x may have any number of rows, and one array would pass this way too
        tape.read_data()
    if type(value) in (Stack, list, tuple) and tape_in(value) is not None:
        return stacked(tape, list(value), 0)
    if type(value) in SINGLE and value.extent and value.extent[0] == "selected":
        value = tape.numbers(value)
    if type(value) is ComplexValue and value.extent:
        real, imaginary = (broadcast_rule(grid_of(tape, part)) for part in value.parts)
        return Grid(tape, value.extent, lambda indices: real(indices) + 1j * imaginary(indices))
    if type(value) is Field:
        field = value.copy()
        return Grid(tape, field.extent, lambda indices: _field_at(tape, field, indices))
    if type(value) in SINGLE or type(value) in (int, float):
        return Grid(tape, (), lambda indices: value)
    array = np.array(value)
    at = _object_at if holds_objects(array) else _number_at
    return Grid(tape, array.shape, lambda indices: at(tape, array, indices))


def stacked(tape: Recorder, items: Sequence[Any], axis: int) -> Grid:
    grids = [grid_of(tape, item) for item in items]
    extent = grids[0].extent
    if any(grid.extent != extent for grid in grids):
        raise ValueError("all the arrays must have the same shape")
    axis = range(len(extent) + 1)[axis]

    def rule(indices: tuple[Index, ...]) -> Any:
        if type(which := indices[axis]) is not int:
            raise Listed
        return grids[which].at(indices[:axis] + indices[axis + 1 :])

    return Grid(tape, (*extent[:axis], len(grids), *extent[axis:]), rule)


def objects_of(grid: Grid) -> Any:
    entries = np.empty(grid.extent, object)
    for indices in np.ndindex(grid.extent):
        entries[indices] = grid.at(indices)
    return entries.view(Entries)


def settled(grid: Grid) -> Any:
    """As the plainest kind of value that can hold it."""
    if len(grid.extent) != 1:
        return grid if grid.extent else grid.at(())
    try:
        return grid.tape.spread(grid.at((range(grid.extent[0]),)), grid.extent)
    except Listed:
        return objects_of(grid)


def elementwise(tape: Recorder, function: Callable[..., Any], *operands: Any) -> Any:
    grids = [grid_of(tape, operand) for operand in operands]
    rules, extent = list(map(broadcast_rule, grids)), np.broadcast_shapes(*(grid.extent for grid in grids))
    return settled(Grid(tape, extent, lambda indices: function(*[rule(indices) for rule in rules])))


def has_axes(value: Any) -> bool:
    """Whether arithmetic on it goes entry by entry."""
    if type(value) in (list, tuple):
        return tape_in(value) is not None
    return type(value) in (Grid, Stack) or (holds_objects(value) and value.size > 1)
