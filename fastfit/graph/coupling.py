"""Recording array operators on a tape, and with them any rearrangement of a traced array's items.

A rearrangement is left to NumPy, which makes it of the items' places. The graph then takes the values from there.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .array_operators import ARRAYS, CARRIED, LOOP, STORED
from .dtypes import REAL
from .grids import tape_in, without_objects
from .nodes import REDUCTIONS, sources
from .refusals import Untraceable
from .traced_values import TRACED, Recorder, Traced

MOST_PARTS = 64  # traced ones, of an array that is put together. Each is a sweep over the whole
NOWHERE = -1  # the place from which `take` gives zero


def is_traced(value: Any) -> bool:
    return type(value) in TRACED


def tape_of(*values: Any) -> Recorder:
    """None unless one of them is or holds a traced value."""
    return tape_in(values)


def as_operand(value: Any) -> Any:
    """A traced value, or else an array, as NumPy reads any argument."""
    if type(value) in TRACED:
        return value
    return np.asarray(without_objects(value)) if (tape := tape_in(value)) is None else tape.lift(value)


def shape_of(value: Any) -> tuple[int, ...]:
    return tuple(value.shape) if type(value) in TRACED else np.shape(value)


def length_of(tape: Recorder, value: Any, function: str) -> int:
    """That of an argument that must have one axis."""
    if len(shape := shape_of(value)) != 1 or not shape[0]:
        tape.refuse(f"it calls {function} on an array of shape {shape}, with points that it couples; give it one axis")
    return shape[0]


def size_constant(tape: Recorder, size: int) -> int:
    """Equal sizes are one constant, by which their stages share a sweep."""
    return int(tape.constant(float(size)))


def step_of(value: Traced) -> tuple[Any, ...]:
    """The one that gave it. That of a parameter or a constant is nameless."""
    place = value.index - value.tape.parameters
    return tuple(value.tape.steps[place]) if place >= 0 else ("",)


def stored_index(tape: Recorder, value: Any) -> int:
    """Of a value as a whole, flat array."""
    traced = tape.lift(value)
    if step_of(traced)[0] in ARRAYS:
        return int(traced.index)
    if (step := (STORED, traced.index, size_constant(tape, traced.size))) not in tape.stored:
        tape.stored[step] = tape.record(step, ()).index
    return int(tape.stored[step])


def operate(tape: Recorder, name: str, arrays: Sequence[Any], numbers: Sequence[Any] = (), shape: Any = ()) -> Traced:
    """Record one of `OPERATORS`, whose result has that shape."""
    if not (math.prod(shape) and all(math.prod(shape_of(array)) for array in arrays)):
        tape.refuse("it computes with an empty array")
    operands = [*(stored_index(tape, array) for array in arrays), *(tape.lift(number).index for number in numbers)]
    if name in REDUCTIONS:
        return tape.record((name, *operands), ())
    result = tape.record((name, *operands, size_constant(tape, math.prod(shape))), shape)
    # An array of one item is a number, which goes with any points.
    return result if math.prod(shape) > 1 else tape.record(("item", result.index, tape.constant(0.0)), shape)


def table(tape: Recorder, values: np.ndarray) -> Any:
    """Places or weights that were made here, so that they need no copy."""
    return tape.input(values.astype(float, copy=False), None, values.shape) if values.size > 1 else values


def _like(result: Traced, value: Traced) -> Traced:
    if is_traced(value) and value.dtype != REAL:
        result.tape.dtypes[result.index] = value.dtype
    return result


def _narrowed(value: Traced, first: int, size: int, depth: int = 3) -> Traced | None:
    """Part of a convolution, or of that with plain numbers added or multiplied, without computing the rest."""
    tape, (operation, *operands) = value.tape, step_of(value)
    if operation == "convolve":
        start = tape.lift(tape.constants[~operands[2]] + first).index
        return tape.record((operation, *operands[:2], start, size_constant(tape, size)), (size,))
    arrays = [index for index in operands if depth and operation in ("add", "multiply", "divide") and index >= 0]
    arrays = [index for index in arrays if index >= tape.parameters]
    if len(arrays) != 1 or (part := _narrowed(tape.view(arrays[0], value.extent), first, size, depth - 1)) is None:
        return None
    return tape.record((operation, *[part.index if index == arrays[0] else index for index in operands]), (size,))


def window(value: Traced, first: int, shape: tuple[int, ...]) -> Traced:
    """Consecutive items of the flat array, and zeros beyond its ends."""
    tape, size = value.tape, math.prod(shape)
    if (first, size) == (0, value.size):
        return tape.view(value.index, shape)
    if size > 1 and 0 <= first <= value.size - size and (part := _narrowed(value, first, size)) is not None:
        return tape.view(part.index, shape)
    return _like(operate(tape, "window", [value], [first], shape), value)


def take(value: Any, places: Any) -> Any:
    """The items at those places of the flat array, and zero at `NOWHERE`. Either operand may be traced."""
    if (tape := tape_of(value, places)) is None:
        return np.where(places == NOWHERE, 0, np.ravel(value)[places])
    if not shape_of(places):
        return _like(operate(tape, "item", [value], [places if is_traced(places) else float(places)]), value)
    if is_traced(places):
        return operate(tape, "take", [value, places], (), places.shape)
    flat = places.ravel()
    if flat.size and flat.max() >= 0:
        top = int(flat.argmax())
        run = np.arange(first := int(flat[top]) - top, first + flat.size)
        if (flat == np.where((run >= 0) & (run < value.size), run, NOWHERE)).all():
            return window(value, first, places.shape)
    return _like(operate(tape, "take", [value, table(tape, places)], (), places.shape), value)


def _assembled(tape: Recorder, parts: list[Any], firsts: list[int], places: np.ndarray) -> Traced:
    """An array whose places count on through the parts, which begin at ``firsts``."""
    known, pieces = np.zeros(places.shape), []
    for part, first, stop in zip(parts, firsts, firsts[1:], strict=False):
        if not (inside := (places >= first) & (places < stop)).any():
            continue
        if not is_traced(part):
            known[inside] = part.ravel()[places[inside] - first]
        elif part.size == 1:
            pieces.append((inside, tape.view(part.index, ())))
        elif part.shape == places.shape and (places == np.arange(first, stop).reshape(places.shape))[inside].all():
            pieces.append((inside, part))
        else:
            pieces.append((inside, take(part, np.where(inside, places - first, NOWHERE))))
    if len(pieces) > MOST_PARTS:
        raise Untraceable(f"it puts an array together from more than {MOST_PARTS} parts; compute it as a whole")
    whole: Any = table(tape, known) if known.any() else 0.0
    for inside, piece in pieces:
        whole = tape.apply("where", table(tape, inside), piece, whole)
    return tape.view(tape.lift(whole).index, places.shape)


def rearranged(function: Callable[..., Any], *values: Any, spread: bool = False) -> Any:
    """``function(*values)``, which only copies items. With ``spread`` it takes them as one list."""
    parts, tape = [as_operand(value) for value in values], tape_of(*values)
    firsts = np.cumsum([0, *(part.size for part in parts)]).tolist()
    marks = [
        np.arange(first, first + part.size).reshape(part.shape) for part, first in zip(parts, firsts, strict=False)
    ]
    places = np.asarray(function(marks) if spread else function(*marks))
    if len(parts) == 1 and parts[0].shape:
        return take(parts[0], places)
    return _assembled(tape, parts, firsts, places)


def picked(value: Traced, key: Any) -> Traced:
    """``value[key]``, as a copy."""
    if is_traced(key):  # as from `argmax`
        if key.dtype.kind != "i" or value.ndim != 1 or key.shape:
            value.tape.refuse("it picks out points by a value that depends on a parameter; use np.interp")
        return take(value, np.where(key < 0, key + value.size, key))
    if type(key) is slice and value.ndim == 1 and (span := range(value.size)[key]).step == 1:
        return window(value, span.start, (len(span),))
    return rearranged(lambda places: places[key], value)


def assigned(array: Traced, key: Any, value: Any) -> Traced:
    """What an array is after ``array[key] = value``."""

    def assign(places: np.ndarray, new: np.ndarray) -> np.ndarray:
        places[key] = new
        return places

    return rearranged(assign, array, value)


def extended(value: Any, before: int, after: int, mode: str, fill: Any = 0.0) -> Any:
    """With more items at each end, by one of the modes of `np.pad`."""
    size = shape_of(value)[0]
    if mode == "constant" and is_traced(value) and not is_traced(fill) and fill == 0:
        return window(value, -before, (before + size + after,))
    places = np.arange(-before, size + after)
    if mode == "constant":
        places = np.where((places >= 0) & (places < size), places, size)
        return rearranged(lambda *_: places, value, fill) if tape_of(value, fill) else np.append(value, fill)[places]
    if mode == "edge":
        return take(value, places.clip(0, size - 1))
    places %= (period := period_of(size, mode))
    return take(value, np.where(places < size, places, period - places - (mode == "symmetric")))


def period_of(size: int, mode: str) -> int:
    """That of an array extended in this mode, or 0 if it stays constant."""
    return {"wrap": size, "symmetric": 2 * size, "reflect": max(2 * size - 2, 1)}.get(mode, 0)


class Recursion:
    """A loop of ``size`` turns, whose body is recorded once on values that stand for every turn."""

    def __init__(self, tape: Recorder, size: int) -> None:
        self.tape, self.shape = tape, (size,)
        self._carried: list[int] = []
        self._pairs: list[int] = []

    def carry(self, initial: Any) -> Traced:
        """A value that one turn leaves for the next."""
        tape = self.tape
        start, name = tape.lift(initial), tape.record(("number", float(tape.carried)), ())
        tape.carried += 1
        carried = tape.record((CARRIED, start.index, name.index), self.shape)
        self._carried.append(carried.index)
        return carried

    def close(self, following: Sequence[Any]) -> None:
        """End the body, with the next of each carried value."""
        tape, indices = self.tape, [self.tape.lift(value).index for value in following]
        reached = sources(tape.steps, tape.parameters, [*self._carried, *indices])
        parameters = sorted(reached.intersection(range(tape.parameters)))
        for carried, index in zip(self._carried, indices, strict=True):
            tape.steps[carried - tape.parameters] += tuple(parameters)
            self._pairs += (carried, index)

    def collect(self, value: Any) -> Traced:
        """The array of a value of the body, over the turns."""
        step = (LOOP, self.tape.lift(value).index, *self._pairs, size_constant(self.tape, self.shape[0]))
        return self.tape.record(step, self.shape)
