"""The recipe of a call that coupled its points: only the steps that its value needs, with its loops rolled up."""

from __future__ import annotations

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

from .array_operators import COUPLING
from .coupling import stored_index
from .interpretation import MARKS
from .nodes import Recipe
from .recursions import IRREGULAR, Roller
from .refusals import Untraceable
from .traced_values import Recorder


class Compactor:
    """It copies steps from a tape."""

    def __init__(self, tape: Recorder, output: int) -> None:
        self.tape, self.count = tape, tape.parameters
        self.steps: list[tuple[Any, ...]] = []
        self.constants: list[float] = []
        self.inputs: list[tuple[Any, int | None]] = []
        self._moved = {index: index for index in range(self.count)}
        self._stand_in = cache(Roller(tape, output).replacement) if tape.has_items else int

    def _constant(self, index: int) -> int:
        if index not in self._moved:
            self.constants.append(self.tape.constants[~index])
            self._moved[index] = -len(self.constants)
        return self._moved[index]

    def _add(self, index: int, step: tuple[Any, ...]) -> None:
        moved, operation = self._moved, step[0]
        if operation == "input":
            self.inputs.append(self.tape.inputs[step[1]])
            step = (operation, len(self.inputs) - 1)
        elif operation in MARKS:
            moved[index] = self.copy(step[1])
            return
        elif operation != "number":
            step = (operation, *[moved[each] if each >= 0 else self._constant(each) for each in step[1:]])
        moved[index] = self.count + len(self.steps)
        self.steps.append(step)

    def copy(self, output: int) -> int:
        """A value and all that it needs. Returns its new index."""
        moved, steps = self._moved, self.tape.steps
        pending, waiting = [output] * (output >= 0), set[int]()
        while pending:
            if (index := pending[-1]) in moved:
                pending.pop()
                continue
            other, step = self._stand_in(index), steps[index - self.count]
            needed = (other,) if other != index else () if step[0] in ("input", "number") else step[1:]
            if missing := [each for each in needed if each >= 0 and each not in moved]:
                if index in waiting:  # a rolled loop has come to read itself
                    raise Untraceable(IRREGULAR)
                waiting.add(index)
                pending += missing
            elif other != index:
                moved[index] = self.copy(other)
            else:
                self._add(index, step)
        return moved[output] if output >= 0 else self._constant(output)


def compacted(tape: Recorder, output: int, extent: tuple[int, ...]) -> tuple[Recipe, list[tuple[Any, int | None]]]:
    """The recipe of a finished tape, and the inputs that it keeps. The first, which are x, all stay.

    The tape's constants become the recipe's.
    """
    compactor = Compactor(tape, output)
    for place in range(sum(predictor is not None for _, predictor in tape.inputs)):
        compactor.copy(tape.parameters + place)
    index = compactor.copy(output)
    if any(step[0] in COUPLING for step in compactor.steps):
        index = compactor.copy(stored_index(tape, tape.view(output, extent)))
    tape.constants = compactor.constants
    return Recipe(compactor.count, tuple(compactor.steps), index), compactor.inputs


def is_staged(recipe: Recipe) -> bool:
    return recipe.output >= recipe.parameters and recipe.steps[recipe.output - recipe.parameters][0] in COUPLING


@lru_cache(maxsize=64)
def _spaced(size: int, points: int) -> np.ndarray:
    return np.arange(points) * size // points


def point_columns(inputs: list[np.ndarray], shape: tuple[int, ...]) -> list[np.ndarray]:
    """What a staged model has at each point: an item of each input, by which a search sees its range, and a number."""
    points = math.prod(shape)
    likenesses = [each if each.size == points else each.take(_spaced(each.size, points)) for each in inputs]
    return [*(each.reshape(shape) for each in likenesses), np.arange(float(points)).reshape(shape)]
