"""The value of recorded steps, as NumPy computes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .nodes import EXACT_FORMS, Recipe, sources
from .operations import numpy_function
from .tables import Table

# These steps change no value. They mark where a loop takes one point from an array, and where it makes an array.
ELEMENT, COLLECTED = MARKS = ("element", "collected")


def value_by_numpy(recipe: Recipe, params: Any, constants: Sequence[float], inputs: Sequence[Any]) -> Any:
    count, values = recipe.parameters, dict[int, Any]()
    for index in sorted(sources(recipe.steps, count, [recipe.output])):
        if index < count:
            value = params[index] if index >= 0 else constants[~index]
        else:
            operation, *operands = recipe.steps[index - count]
            if operation in ("input", "number"):
                value = inputs[operands[0]] if operation == "input" else operands[0]
            elif operation in MARKS:
                value = values[operands[0]]
            elif operation in EXACT_FORMS:
                value = numpy_function(EXACT_FORMS[operation])(*map(values.get, operands[1:]))
            else:
                value = numpy_function(operation)(*map(values.get, operands))
        values[index] = value if type(value) is Table else np.asarray(value, float)[()]
    return values[recipe.output]
