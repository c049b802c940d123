"""The value of recorded steps, as NumPy computes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .array_operators import CARRIED, COUPLING, LOOP, OPERATORS, PUT
from .nodes import EXACT_FORMS, LEAVES, Recipe, sources
from .operations import numpy_function
from .tables import Table

# These steps change no value. They mark where a loop takes one point from an array, and where it makes an array.
ELEMENT, COLLECTED = MARKS = ("element", "collected")


def _filled(recipe: Recipe, index: int, value_of: Callable[[int], Any]) -> np.ndarray:
    """An array into which items were put, one after another."""
    steps = []
    while index >= recipe.parameters and (step := recipe.steps[index - recipe.parameters])[0] == PUT:
        steps.append(step)
        index = step[1]
    array = np.array(np.broadcast_to(np.ravel(value_of(index)), int(value_of(steps[0][-1]))))
    for _, _, item, place, _ in reversed(steps):
        array[int(value_of(place))] = value_of(item)
    return array


def _looped(operands: list[int], value_of: Callable[..., Any]) -> Any:
    """Each sweep over all the turns makes one more of them right."""
    wanted, *pairs, size = operands
    carried = {index: np.full(int(value_of(size)), value_of(index)) for index in pairs[::2]}
    for _ in range(int(value_of(size))):
        following = [np.broadcast_to(value_of(index, carried), int(value_of(size))) for index in pairs[1::2]]
        carried = {
            index: np.append(carried[index][0], each[:-1]) for index, each in zip(carried, following, strict=True)
        }
    return np.broadcast_to(value_of(wanted, carried), int(value_of(size)))


def _coupled(recipe: Recipe, index: int, values: dict[int, Any], value_of: Callable[..., Any]) -> Any:
    operation, *operands = recipe.steps[index - recipe.parameters]
    if operation == CARRIED:  # in the first turn
        return values[operands[0]]
    if operation == LOOP:
        return _looped(operands, value_of)
    if operation == PUT:
        return _filled(recipe, index, values.__getitem__)
    return OPERATORS[operation].by_numpy(*map(values.get, operands))


def _are_overwritten(recipe: Recipe, needed: set[int]) -> set[int]:
    """The arrays that only take a further item, and so need no copy of their own."""
    steps = {index: recipe.steps[index - recipe.parameters] for index in needed if index >= recipe.parameters}
    filled = {index for index, step in steps.items() if step[0] == PUT}
    read = {each for step in steps.values() if filled and step[0] not in (PUT, *LEAVES) for each in step[1:]}
    return filled - read - {recipe.output}


def value_by_numpy(
    recipe: Recipe, params: Any, constants: Sequence[float], inputs: Sequence[Any], given: dict[int, Any] | None = None
) -> Any:
    """``given`` are values that take the place of some steps' own."""

    def value_of(index: int, carried: dict[int, Any] | None = None) -> Any:
        return value_by_numpy(recipe._replace(output=index), params, constants, inputs, (given or {}) | (carried or {}))

    count, values = recipe.parameters, dict(given or {})
    needed = sources(recipe.steps, count, [recipe.output])
    for index in sorted(needed - values.keys() - _are_overwritten(recipe, needed)):
        if index < count:
            value = params[index] if index >= 0 else constants[~index]
        else:
            operation, *operands = recipe.steps[index - count]
            if operation in ("input", "number"):
                value = inputs[operands[0]] if operation == "input" else operands[0]
            elif operation in COUPLING or operation in (CARRIED, PUT):
                value = _coupled(recipe, index, values, value_of)
            elif operation in MARKS:
                value = values[operands[0]]
            elif operation in EXACT_FORMS:
                value = numpy_function(EXACT_FORMS[operation])(*map(values.get, operands[1:]))
            else:
                value = numpy_function(operation)(*map(values.get, operands))
        values[index] = value if type(value) is Table else np.asarray(value, float)[()]
    return values[recipe.output]
