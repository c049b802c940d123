"""The graph of a sum of many columns, each with its coefficient. It is written down, since tracing would be slow."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from .nodes import Recipe

MOST_TRACED = 64  # columns. A kernel with a loop serves any more, and needs no compiling for each number of them


class RegressionRecipe(Recipe):
    """Its parameters are the intercept, if there is one, and then the coefficients."""

    def __hash__(self) -> int:
        return hash((self.parameters, self.output))  # these decide the steps, which take long to hash

    @property
    def width(self) -> int:
        return (len(self.steps) + 1) // 3


@lru_cache(maxsize=256)
def regression_recipe(intercept: bool, width: int) -> RegressionRecipe:
    count, total = width + intercept, 0 if intercept else None
    steps: list[tuple[Any, ...]] = [("input", column) for column in range(width)]
    for column in range(width):
        steps.append(("multiply", column + intercept, count + column))
        if total is not None:
            steps.append(("add", total, count + len(steps) - 1))
        total = count + len(steps) - 1
    return RegressionRecipe(count, tuple(steps), count + len(steps) - 1)
