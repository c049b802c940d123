"""Stand-ins that a model has stored where no `Snapshot` could take them back. Each is replaced by its numbers."""

from __future__ import annotations

import gc
from collections import deque
from contextlib import suppress
from types import CellType, MemberDescriptorType
from typing import Any

import numpy as np

from .complex_values import ComplexValue
from .interpretation import value_by_numpy
from .nodes import Recipe
from .traced_values import TRACED, Stack
from .tracer import Tape

BUNDLES = (tuple, ComplexValue, Stack)  # which are replaced whole


def _evaluate(tape: Tape, traced: Any, params: Any) -> Any:
    """What the model would have computed in its place."""
    recipe, inputs = Recipe(len(params), tuple(tape.steps), traced.index), [array for array, _ in tape.inputs]
    value, extent = np.array(value_by_numpy(recipe, params, tape.constants, inputs), traced.dtype), traced.extent
    if not extent or extent[0] == "selected":
        return value[()]
    return value.reshape(extent) if value.size == np.prod(extent) else np.broadcast_to(value, extent).copy()


def _numbers(tape: Tape, value: Any, params: Any) -> Any:
    if type(value) in TRACED:
        return _evaluate(tape, value, params) if value.tape is tape else value
    if type(value) is ComplexValue:
        real, imaginary = _numbers(tape, value.parts, params)
        return real + 1j * imaginary
    if type(value) is Stack:
        return _numbers(tape, tuple(value.rows), params)
    if issubclass(type(value), tuple):
        return tuple.__new__(type(value), [_numbers(tape, item, params) for item in value])
    return value


def _replace(holder: Any, numbers: dict[int, Any]) -> None:
    """``numbers`` are by the identity of what they replace."""
    if isinstance(holder, dict | list | deque):
        for key, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
            if id(value) in numbers:
                holder[key] = numbers[id(value)]
    elif type(holder) is np.ndarray:
        for index in [index for index, value in enumerate(holder.flat) if id(value) in numbers]:
            holder[np.unravel_index(index, holder.shape)] = numbers[id(holder.flat[index])]
    elif type(holder) is CellType:
        holder.cell_contents = numbers[id(holder.cell_contents)]
    else:
        _replace(getattr(holder, "__dict__", {}), numbers)
        for slot in (each for kind in type(holder).__mro__ for each in vars(kind).values()):
            with suppress(AttributeError):  # it is empty, or read-only
                if type(slot) is MemberDescriptorType and id(value := slot.__get__(holder)) in numbers:
                    slot.__set__(holder, numbers[id(value)])


def _arrays_of_objects() -> list[np.ndarray]:
    """The collector does not look into these, of which tables are made."""
    arrays = (each for each in gc.get_referents(*gc.get_objects()) if type(each) is np.ndarray)
    return [array for array in arrays if array.dtype == object and array.flags.writeable]


def collect_young() -> None:
    """A recursive helper or a caught exception may be all that holds the stand-ins that outlive a call."""
    gc.collect(1)


def replace_leftovers(tape: Tape, params: Any) -> None:
    """Leave the model as a real call with these parameters would. This reads the whole heap, in some milliseconds."""
    _replace_all(tape, params, [])
    if any(type(each) in TRACED for each in gc.get_referrers(tape)):
        _replace_all(tape, params, _arrays_of_objects())


def _replace_all(tape: Tape, params: Any, holders: list[Any]) -> None:
    found: list[Any] = []
    latest = [each for each in gc.get_referrers(tape) if type(each) in (*TRACED, *BUNDLES[1:])]
    while latest:
        found += latest
        known, referrers = set(map(id, found)), gc.get_referrers(*latest)
        holders += [each for each in referrers if each is not latest and each is not found]
        latest = [each for each in referrers if issubclass(type(each), BUNDLES) and id(each) not in known]
    numbers = {}
    for value in found:
        with suppress(TypeError, ValueError), np.errstate(all="ignore"):  # arrays were reshaped on the way to it
            numbers[id(value)] = _numbers(tape, value, params)
    for holder in holders:
        if not issubclass(type(holder), BUNDLES):
            with suppress(KeyError):
                _replace(holder, numbers)
