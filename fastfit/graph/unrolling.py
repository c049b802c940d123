"""Recording again, number by number, what a solver's function has computed with whole arrays.

A body holds single numbers alone, and ``matrix @ state`` or ``slopes[1:] = ...`` leave array operators on the tape.
NumPy applies each of those to arrays of traced numbers, as it would to any objects.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .array_operators import COUPLING, LOOP, OPERATORS, PUT
from .operations import numpy_function
from .traced_values import Recorder, Scalar

NOT_UNROLLED = (
    "the function that it hands to a solver picks from an array by a value that it solves for, or filters one; "
    "use np.interp on a measured table, or np.where"
)


def _needed(tape: Recorder, outputs: list[int], trait: int) -> list[int]:
    """The steps that depend on the unknowns, and the arrays that those read."""
    found, pending = set[int](), list(outputs)
    while pending:
        index = pending.pop()
        if index >= tape.parameters and index not in found and (tape.traits(index) & trait or tape.is_array(index)):
            found.add(index)
            operation, *operands = tape.steps[index - tape.parameters]
            pending += () if operation == "input" or _is_opaque(operation) else operands
    return sorted(found)


def _is_opaque(operation: str) -> bool:
    return operation == LOOP or (operation in OPERATORS and OPERATORS[operation].by_numpy is None)


def _applied(tape: Recorder, operation: str, *operands: Any) -> Any:
    """What a mask of plain numbers chooses is known now."""
    if operation == "where" and type(operands[0]) is not Scalar:
        return operands[1 if operands[0] else 2]
    if Scalar not in map(type, operands) and not operation.startswith("quick"):
        return float(numpy_function(operation)(*operands))
    return tape.record((operation, *[tape.lift(each).index for each in operands]), ())


def _boxed(value: Any) -> np.ndarray:
    """As an array of objects, which NumPy does not ask for rules of their own."""
    if type(value) is np.ndarray:
        return value
    box = np.empty((), object)
    box[()] = value
    return box


def _computed(tape: Recorder, index: int, operation: str, operands: list[Any]) -> Any:
    if _is_opaque(operation):
        places = range(int(operands[-1]))
        return np.array([_boxed(tape.record(("item", index, tape.constant(place)), ())) for place in places])
    if operation == PUT:
        array, value, place, size = operands
        array = np.array(np.broadcast_to(_boxed(array), int(size)))
        array[int(place)] = value
        return array
    if operation not in COUPLING:
        return np.frompyfunc(partial(_applied, tape, operation), len(operands), 1)(*map(_boxed, operands))
    if not OPERATORS[operation].linear:
        tape.refuse(NOT_UNROLLED)
    if operation in ("take", "add_at"):
        operands[1] = operands[1].astype(float)
    if operation == "item" and type(operands[1]) is Scalar:
        tape.refuse(NOT_UNROLLED)
    return _boxed(OPERATORS[operation].by_numpy(_boxed(operands[0]), *operands[1:]))[()]


def unrolled(tape: Recorder, outputs: list[int], trait: int) -> list[int]:
    """The same values, with no array between them and the unknowns that have this trait."""
    needed, values = _needed(tape, outputs, trait), dict[int, Any]()
    if not any(map(tape.is_array, needed)):
        return outputs

    def value_of(index: int) -> Any:
        if index in values:
            return values[index]
        return tape.constants[~index] if index < 0 and not tape.traits(index) else tape.view(index, ())

    for index in needed:
        operation, *operands = tape.steps[index - tape.parameters]
        if operation == "input":
            if tape.inputs[operands[0]][1] is not None:
                tape.refuse(NOT_UNROLLED)
            values[index] = np.ravel(tape.inputs[operands[0]][0]).astype(float).astype(object)
            continue
        try:
            values[index] = _computed(tape, index, operation, [*map(value_of, operands)])
        except (TypeError, ValueError):  # it needs the numbers
            tape.refuse(NOT_UNROLLED)
    return [tape.lift(value_of(index)).index for index in outputs]
