"""Recording a value again with other leaves, and a recipe without the steps that its value does not need."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from .interpretation import COLLECTED, MARKS
from .nodes import LEAVES, Recipe, sources
from .refusals import BY_POSITION
from .traced_values import Recorder, Traced

# What a value depends on, as bits. That of a sum's term is shifted by the number of sums around it.
MOVES, ARRAY, PREDICTOR, ONE_POINT, TERM = (1 << bit for bit in range(5))


def steps_with(tape: Recorder, trait: int, index: int) -> list[int]:
    """The steps behind a value that have the trait, as far as they do so without a break, operands first."""
    count, found, pending = tape.parameters, set[int](), [index]
    while pending:
        if (index := pending.pop()) >= count and index not in found and tape.traits(index) & trait:
            found.add(index)
            pending += () if (step := tape.steps[index - count])[0] in LEAVES else step[1:]
    return sorted(found)


def with_inputs(
    tape: Recorder, value: Traced, replace: Callable[[Any], Any], extent: Any = (), kept: Any = None
) -> Traced:
    """The same formula on ``replace(array)`` for each array in it. It has their extent, unless one is given.

    An array of the shape ``kept`` stays as it is.
    """
    count, moved = tape.parameters, dict[int, int]()
    for index in steps_with(tape, ARRAY, value.index):
        operation, *operands = tape.steps[index - count]
        if operation == COLLECTED:
            tape.refuse(BY_POSITION)
        if operation == "input" and np.shape(tape.inputs[operands[0]][0]) == kept:
            extent = kept
        elif operation == "input":
            if tape.traits(index) & PREDICTOR:
                tape.read_data(value)
            new = tape.lift(replace(tape.inputs[operands[0]][0]))
            moved[index], extent = new.index, extent or new.extent
        else:
            moved[index] = tape.record((operation, *[moved.get(each, each) for each in operands]), ()).index
            if index in tape.dtypes:
                tape.dtypes[moved[index]] = tape.dtypes[index]
    return tape.view(moved.get(value.index, value.index), extent)


@lru_cache(maxsize=512)
def pruned(recipe: Recipe, predictors: int) -> tuple[Recipe, list[int]]:
    """The recipe with only what its value needs, and the inputs that it keeps. The first, which are x, all stay."""
    count, moved, inputs = recipe.parameters, dict[int, int](), list[int]()
    steps: list[tuple[Any, ...]] = []
    for index in sorted(sources(recipe.steps, count, [recipe.output, *range(count, count + predictors)])):
        if index < count:
            continue
        operation, *operands = recipe.steps[index - count]
        if operation == "input":
            inputs.append(operands[0])
            operands = [len(inputs) - 1]
        elif operation != "number":
            operands = [moved.get(each, each) for each in operands]
        moved[index] = operands[0] if operation in MARKS else count + len(steps)
        steps += [] if operation in MARKS else [(operation, *operands)]
    return Recipe(count, tuple(steps), moved.get(recipe.output, recipe.output)), inputs
