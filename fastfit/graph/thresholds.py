"""Where the last bit of a value decides the result: under ``floor``, ``%`` or a comparison."""

from __future__ import annotations

from typing import Any

ROUNDINGS = frozenset({"floor", "rint", "remainder"})
THRESHOLDS = frozenset({*ROUNDINGS, "less", "less_equal", "equal", "not_equal"})

# A quick formula is recorded with the function that it stands for: the step's operands are the formula's
# result, and then the function's. Under a threshold the graph takes the function, which is exact where NumPy is.
STOOD_FOR = {"quick_log10": "log10", "quick_log2": "log2", "quick_power": "float_power"}


def under_thresholds(steps: tuple[tuple[Any, ...], ...], count: int) -> set[int]:
    """The values of a recipe that reach a threshold. The test for NaN, ``a != a``, is none."""
    found: set[int] = set()
    for index, (operation, *operands) in reversed(list(enumerate(steps, count))):
        if operation in ("input", "number"):
            continue
        if index in found or (operation in THRESHOLDS and operands[:1] != operands[1:]):
            found.update(operands)
    return found
