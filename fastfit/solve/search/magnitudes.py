"""The sizes that parameters must have for a formula to make sense: dimensional analysis, with numbers.

The terms of a sum are alike in size, a function such as exp takes about 1, and the whole is as large
as y. In logarithms these are linear equations, in which physical constants count with their values.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...graph.nodes import Node
from ...records.layouts import LOWER, UPPER

POWERS = {
    "negative": (1,),
    "absolute": (1,),
    "square": (2,),
    "sqrt": (0.5,),
    "cbrt": (1 / 3,),
    "multiply": (1, 1),
    "divide": (1, -1),
}
SUMS = ("add", "subtract", "maximum", "minimum", "hypot", "where", "remainder")
COMPARISONS = ("less", "less_equal", "equal", "not_equal", "arctan2")


def magnitudes(nodes: list[Node], bounds: np.ndarray, constants: list[float], inputs: list[Any], y: Any) -> np.ndarray:
    """A typical size for each parameter; 1 where the formula does not say."""
    count = bounds.shape[1]
    unit = np.eye(count + 1)  # a logarithm is a row: its factors on those of the parameters, then a number

    def of_values(values: Any) -> np.ndarray:
        """NaN for zero, which goes with any size."""
        size = np.ptp(values) or np.max(np.abs(values))
        return unit[count] * (math.log(size) if 0 < size < math.inf else math.nan)

    def of_leaf(node: Node) -> np.ndarray:
        if node.operation == "parameter":
            return (
                unit[node.value]
                if bounds[LOWER, node.value] < bounds[UPPER, node.value]
                else of_values(bounds[LOWER, node.value])
            )
        if node.operation == "number":
            return of_values(node.value)
        return of_values((inputs if node.operation == "input" else constants)[node.value])

    logs: dict[Node, Any] = {}
    zeros: list[np.ndarray] = []
    for node in nodes:
        operation, given = node.operation, [logs[operand] for operand in node.operands]
        if not given:
            logs[node] = of_leaf(node)
        elif operation in POWERS:
            logs[node] = sum(power * log for power, log in zip(POWERS[operation], given, strict=True))
        elif operation == "power" and (exponent := node.operands[1]).operation in ("number", "constant"):
            logs[node] = given[0] * (exponent.value if exponent.operation == "number" else constants[exponent.value])
        elif operation in SUMS or operation in COMPARISONS:
            first, second = given[-2:]
            zeros.append(first - second)
            logs[node] = 0 * unit[count] if operation in COMPARISONS else second if np.isnan(first[0]) else first
        else:
            zeros += given
            logs[node] = 0 * unit[count]
    equations = np.array([*zeros, logs[nodes[-1]] - of_values(y)])
    equations = equations[np.isfinite(equations).all(axis=1)]
    return np.exp(np.linalg.lstsq(equations[:, :count], -equations[:, count])[0].clip(-600, 600))
