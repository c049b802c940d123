"""Loops over the points, whose body is traced for a typical point.

The body runs twice for that point. If both turns record the same, nothing is carried from one to the next.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .branches import explore
from .complex_values import ComplexValue
from .interpretation import ELEMENT
from .refusals import BY_POSITION, CARRIES, COUPLES
from .rewriting import ONE_POINT
from .traced_values import NUMBERS, TRACED, Field, Recorder, Scalar, Traced

TURNS = 2
NESTED = "it loops over the points inside a loop over the points" + COUPLES


class Loop:
    def __init__(self, extent: Any) -> None:
        self.extent = extent
        self.position: int | None = None  # the value that is the point's index
        self.written: dict[int, tuple[Field, Traced]] = {}  # in this turn, by the identity of the array


def _open(tape: Recorder, extent: Any) -> Loop:
    if tape.loop is not None:
        tape.refuse(NESTED)
    tape.loop = Loop(extent)
    return tape.loop


def turns(tape: Recorder, extent: Any) -> Iterator[None]:
    """What the body assigns at the point's position takes effect at the end."""
    loop, outcomes = _open(tape, extent), []
    for _ in range(TURNS):
        loop.written = {}
        yield
        outcomes.append({key: value.index for key, (_, value) in loop.written.items()})
    if outcomes[0] != outcomes[1]:
        tape.refuse(CARRIES)
    tape.loop, tape.looped = None, extent
    for array, value in loop.written.values():
        array.overwrite(tape.collected(value, extent))


def element(tape: Recorder, array: Any) -> Any:
    """That of the point whose turn it is."""
    if type(array) is ComplexValue:
        return array.map(lambda part: element(tape, part))
    if id(array) in tape.loop.written:
        return tape.loop.written[id(array)][1]
    if (array := tape.lift(array)).extent != tape.loop.extent:
        tape.refuse(BY_POSITION)
    value = tape.record((ELEMENT, array.index), ())
    if array.index in tape.dtypes:
        tape.dtypes[value.index] = array.dtype
    return value


def position(tape: Recorder) -> Traced:
    if tape.loop.position is None:
        if tape.loop.extent[0] == "selected":
            tape.refuse(BY_POSITION)
        tape.loop.position = element(tape, np.arange(float(*tape.loop.extent))).index
    return tape.view(tape.loop.position, ())


def is_position(tape: Recorder, key: Any) -> bool:
    return type(key) is Scalar and tape.loop is not None and key.index == tape.loop.position


def write(tape: Recorder, array: Field, value: Any) -> None:
    value = tape.lift(value)
    if value.extent or array.extent != tape.loop.extent:
        tape.refuse(BY_POSITION)
    tape.loop.written[id(array)] = array, value


def _identity(item: Any) -> Any:
    if type(item) is ComplexValue:
        return tuple(map(_identity, item.parts))
    return item.index if type(item) is Scalar else repr(item) if type(item) in NUMBERS else object()


def gathered(tape: Recorder, items: Any) -> Any:
    """The array that a list stands for, if a loop over the points made it. Otherwise None."""
    if tape.looped is None or tape.loop is not None or len(items) != TURNS:
        return None
    if _identity(items[0]) == _identity(items[1]):
        return tape.collected(items[0], tape.looped)
    if any(type(item) in TRACED and tape.traits(item.index) & ONE_POINT for item in items):
        tape.refuse(CARRIES)
    return None


def at_each_point(tape: Recorder, function: Callable[..., Any], arrays: list[Traced]) -> Any:
    """``np.vectorize(function)(*arrays)``. Its branches are joined here, and so add no paths to the model's."""

    def traced(value: Any) -> Any:
        return [*map(tape.lift, value)] if type(value) is tuple else tape.as_value(value)

    _open(tape, arrays[0].extent)
    try:
        elements = [element(tape, array) for array in arrays]
        value = explore(tape, lambda: traced(function(*elements)))
    finally:
        tape.loop = None
    values = value if type(value) is list else [value]
    if value is None or any(each.extent for each in values):
        tape.refuse("it does not return one number for each point")
    outputs = tuple(tape.collected(each, arrays[0].extent) for each in values)
    return outputs if values is value else outputs[0]
