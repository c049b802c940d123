"""The tape of a model whose points are coupled. Its arrays are whole, and each has a length of its own.

Its loops run as they are written. No step is shared, so that turns which are alike leave the same on the tape.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .array_operators import ARRAYS, PUT
from .complex_values import ComplexValue
from .coupling import as_operand, assigned, picked, rearranged, shape_of, tape_of
from .filters import FILTERS
from .grids import Grid, has_axes, holds_objects, without_objects
from .lengths import mask_in
from .neighbourhoods import NEIGHBOURING
from .nodes import LEAVES, REDUCTIONS
from .own_steps import OwnSteps
from .positions import Captured
from .recursions import item_of, put
from .refusals import BY_POSITION, MOST_PIECES, TOO_LONG, Untraceable
from .resampling import RESAMPLERS, interp
from .rewriting import PREDICTOR
from .spectra import TRANSFORMS, Spectrum
from .thorough_tape import ThoroughTape
from .totals import REDUCING
from .traced_values import NUMBERS, TRACED, Field, Scalar, Traced

MOST_UNROLLED = 300_000  # steps, before the loops are rolled up. Recording them takes some tenths of a second
# By the names of NumPy's functions, and of the methods of its ufuncs.
COUPLING_FUNCTIONS = REDUCING | NEIGHBOURING | TRANSFORMS | {"interp": interp}
# These take a list of numbers for a curve. The others leave a list to the rules for small arrays.
OF_CURVES = frozenset({"convolve", "correlate", "interp", *TRANSFORMS})
JOINS = ("concatenate", "hstack", "vstack")
COUPLING_IN_SCIPY = FILTERS | RESAMPLERS
COUPLING_IN_SCIPY |= {
    ("fft", name): lambda tape, original, *args, rule=rule, **keywords: rule(tape, *args, **keywords)
    for name, rule in TRANSFORMS.items()
}


def _flat_place(key: Any, shape: tuple[int, ...]) -> int | None:
    """That of a single item, if the key names one."""
    keys = key if type(key) is tuple else (key,)
    if len(keys) != len(shape):
        return None
    place = 0
    for index, size in zip(keys, shape, strict=True):
        if type(index) is not int and not issubclass(type(index), np.integer):
            return None
        place = place * size + range(size)[index]
    return place


def _has_complex_entries(value: Any) -> bool:
    return holds_objects(value) and ComplexValue in map(type, value.flat)


def _is_selection(value: Any) -> bool:
    return type(value) is Field and value.extent[0] == "selected"


class CoupledTape(ThoroughTape):
    """Its x is numbers; or else it is symbolic, and then it stays so."""

    couples = True
    has_items = False  # whether any was put in an array
    carried = 0  # values so far, in all recursions

    def __init__(self, parameters: int, concrete: Callable[[], Any] | None) -> None:
        super().__init__(parameters, concrete, True)
        self.stored: dict[tuple[Any, ...], int] = {}  # each step that stores an array
        self.written: dict[int, tuple[int, dict[int, int]]] = {}  # as `recursions` has found it, for some arrays
        self._firsts = list(range(parameters))  # for each value, the first that is computed in the same way
        self._arrays = [False] * parameters

    def record(self, step: tuple[Any, ...], shape: Any) -> Traced:
        self.steps.append(step)
        value = Field() if shape else Scalar()
        value.tape, value.index, value.extent = self, self.next, shape
        self.next += 1
        if self.next > MOST_UNROLLED:
            raise Untraceable(TOO_LONG)
        return value

    def first_alike(self, index: int) -> int:
        """By which a test is known again on another path, and a mask when it is written out twice."""
        firsts = self._firsts
        for step in self.steps[len(firsts) - self.parameters : max(index + 1 - self.parameters, 0)]:
            key = step if step[0] in LEAVES else (step[0], *(each if each < 0 else firsts[each] for each in step[1:]))
            firsts.append(self._indices.setdefault(key, len(firsts)))
        return index if index < 0 else firsts[index]

    def is_array(self, index: int) -> bool:
        arrays = self._arrays
        for operation, *operands in self.steps[len(arrays) - self.parameters : max(index + 1 - self.parameters, 0)]:
            passed_on = operation not in (*LEAVES, *REDUCTIONS) and any(each >= 0 and arrays[each] for each in operands)
            arrays.append(passed_on or operation in ARRAYS or operation in ("input", PUT))
        return index >= 0 and arrays[index]

    def decide(self, value: Traced) -> bool:
        return super().decide(self.view(self.first_alike(value.index), value.extent))

    def selection(self, mask: Traced) -> tuple[Any, ...]:
        return super().selection(self.view(self.first_alike(mask.index), mask.extent))

    def is_known(self, value: Any) -> bool:
        if type(value) in (Spectrum, OwnSteps) or (type(value) in TRACED and self.traits(value.index) & PREDICTOR):
            return False
        return super().is_known(value)

    # Arrays that the model puts together

    def _listed(self, items: Any) -> Traced:
        array = self.view(self.constant(0.0), (len(items),))
        for place, item in enumerate(items):
            array = put(array, place, item)
        return array  # type: ignore[no-any-return]

    def gathered(self, value: Any) -> Any:
        listed = type(value) in (list, tuple) or (holds_objects(value) and value.ndim == 1)
        if not listed or len(value) <= MOST_PIECES or Scalar not in (kinds := set(map(type, value))):
            return value
        return self._listed(value) if kinds <= NUMBERS | {Scalar} else value

    def _capture(self, value: Any) -> Traced:
        if type(value := self.gathered(value)) in TRACED:
            return value  # type: ignore[no-any-return]
        if has_axes(value) and tape_of(value) is not None:
            return rearranged(np.array, *value, spread=True)  # type: ignore[no-any-return]
        return super()._capture(without_objects(value))

    def joined(self, arrays: Any) -> Any:
        return rearranged(np.hstack, *arrays, spread=True)

    def filled(self, extent: Any, value: Any) -> Any:
        is_curve = len(extent) == 1 and extent[0] > MOST_PIECES
        return self.spread(value, extent) if is_curve else super().filled(extent, value)

    def _broadcast_to(self, value: Any, shape: tuple[int, ...]) -> Any:
        if type(value) is ComplexValue or math.prod(shape_of(value)) in (1, math.prod(shape)):
            return value
        if type(value) not in TRACED:
            return np.broadcast_to(value, shape)
        return rearranged(lambda places: np.broadcast_to(places, shape), value)

    def _broadcast(self, first: Any, second: Any) -> tuple[int, ...]:
        """By now, only an array of one item is smaller than another."""
        if "selected" in (first[0], second[0]):
            return super()._broadcast(first, second)
        return np.broadcast_shapes(first, second)

    def apply(self, operation: str, *values: Any) -> Any:
        """An operand that is broadcast is first repeated."""
        arrays = [value for value in values if type(value) is Field or issubclass(type(value), np.ndarray)]
        if len(arrays) > 1 and not any(map(_is_selection, arrays)) and not self.has_axes(values):
            shapes = {array.shape for array in arrays}
            if len(shapes) > 1:
                values = tuple(self._broadcast_to(value, np.broadcast_shapes(*shapes)) for value in values)
        return super().apply(operation, *values)

    # Functions of whole arrays

    def _couples(self, name: str, args: Any, keywords: dict[str, Any]) -> bool:
        """Whether a call is one for an array operator."""
        if name not in COUPLING_FUNCTIONS or (
            name == "interp" and self.sums
        ):  # a solver's function reads it as a table
            return False
        given = [*(args[0] if name in JOINS and type(args[0]) in (list, tuple) else args), *keywords.values()]
        if name == "vstack" and not any(type(each) is Field and len(each.extent) > 1 for each in given):
            return False  # single rows stay apart, in a grid
        curves = given[name == "interp" :]  # a table that is read at any x is pointwise
        if self.is_known(curves) or any(map(_has_complex_entries, curves)):
            return False
        return name in OF_CURVES or (Field in map(type, curves) and Grid not in map(type, curves))

    def call_function(self, function: Any, args: Any, keywords: Any) -> Any:
        name = function.__name__
        if OwnSteps in map(type, args):
            return NotImplemented
        if name in COUPLING_FUNCTIONS and name not in JOINS:
            args = tuple(map(self.gathered, args))
        if self._couples(name, args, keywords):
            return COUPLING_FUNCTIONS[name](self, *args, **keywords)
        return super().call_function(function, args, keywords)

    def call_ufunc(self, ufunc: np.ufunc, method: str, inputs: Any, keywords: Any) -> Any:
        if self._couples(name := f"{ufunc.__name__}.{method}", inputs, keywords):
            return COUPLING_FUNCTIONS[name](self, *inputs, **keywords)
        if method == "outer" and Field in map(type, inputs) and not keywords:
            first, second = map(as_operand, inputs)
            return ufunc(first.reshape(*first.shape, *[1] * second.ndim), second)
        return super().call_ufunc(ufunc, method, inputs, keywords)

    def attribute(self, array: Any, name: str) -> Any:
        if name == "T" and type(array) is Field and len(array.extent) > 1 and not _is_selection(array):
            return np.transpose(array)
        return super().attribute(array, name)

    def reshape(self, field: Field, shape: Any) -> Any:
        return field.reshaped(np.broadcast_to(0, field.shape).reshape(shape).shape)

    def pick(self, array: Any, key: Any) -> Any:
        if type(array) is not Field:
            return super().pick(array, key)
        if array.is_mask(key := mask_in(key)):
            return array[key]
        if _is_selection(array):
            self.refuse(BY_POSITION)
        if (place := _flat_place(key, array.extent)) is not None:
            return item_of(array, place)
        if self.is_known((array, key)):
            part = self.numbers(array)[self.known(key)]
            return part if type(part) is not Captured else np.broadcast_to(part, part.shape, True)  # read-only
        return picked(array, self.known(key) if self.is_known(key) else key)

    def assign(self, field: Field, key: Any, value: Any) -> None:
        if field.is_mask(key := mask_in(key)) and self.lift(value).extent in ((), self.selection(key)):
            field[key] = value
        elif _is_selection(field) or not (type(key) is int or self.is_known(key)):
            self.refuse(BY_POSITION)
        elif (place := _flat_place(key, field.extent)) is not None and not self.lift(value).extent:
            written = put(field, place, value)
            self.dtypes |= {written.index: field.dtype} if field.index in self.dtypes else {}
            field.overwrite(written)
        else:
            field.overwrite(self.lift(assigned(field, self.known(key), value)))

    def iterate(self, array: Any) -> Iterator[Any]:
        if type(array) is not Field or self.is_known(array):
            return super().iterate(array)
        return (array[place] for place in range(len(array)))
