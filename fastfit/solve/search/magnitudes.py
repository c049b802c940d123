"""The sizes that parameters must have for a formula to make sense: dimensional analysis, with numbers.

The terms of a sum are alike in size, a function such as exp takes about 1, and the whole is as large
as y. In logarithms these are linear equations, in which physical constants count with their values.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...graph.array_operators import linear_operands
from ...graph.nodes import Node
from ...records.layouts import INPUTS, LOWER, OBSERVED
from ...records.search_state import BOUND, CONSTANT, LEVEL
from .script import Script, Value

EXPONENTS = {
    "negative": (1,),
    "absolute": (1,),
    "square": (2,),
    "sqrt": (0.5,),
    "cbrt": (1 / 3,),
    "multiply": (1, 1),
    "divide": (1, -1),
}
SUMS_OF_TERMS = ("add", "subtract", "maximum", "minimum", "hypot", "where", "remainder")
COMPARISONS = ("less", "less_equal", "equal", "not_equal", "arctan2")


def telling_constants(nodes: list[Node], constants: list[float]) -> tuple[float | None, ...]:
    """Those whose values shape the search: exponents, and 0 and ±1, which `simplified` takes out. None for others."""
    exponents = {
        node.operands[1].value
        for node in nodes
        if node.operation == "power" and node.operands[1].operation == "constant"
    }
    return tuple(value if index in exponents or value in (0, 1, -1) else None for index, value in enumerate(constants))


def _equations(nodes: list[Node], leaves: dict[Node, np.ndarray]) -> list[np.ndarray]:
    """Sums of the leaves' logarithms that should be zero, and last that of the model's value. NaN is a zero's."""
    logs, zeros, one = dict(leaves), [], 0 * np.nan_to_num(next(iter(leaves.values())))
    for node in (node for node in nodes if node.operands):
        operation, given = node.operation, [logs[operand] for operand in node.operands]
        if operation in EXPONENTS:
            logs[node] = np.dot(EXPONENTS[operation], given)
        elif places := linear_operands(node):
            logs[node] = np.sum(given[: len(places)], axis=0)
        elif operation == "power" and node.operands[1].operation == "number":
            logs[node] = given[0] * node.operands[1].value
        elif operation in SUMS_OF_TERMS or operation in COMPARISONS:
            first, second = given[-2:]
            zeros.append(first - second)
            logs[node] = one if operation in COMPARISONS else second if np.isnan(first[0]) else first
        else:
            zeros += given
            logs[node] = one
    return [*zeros, logs[nodes[-1]]]


def _size(script: Script, leaf: Node | None) -> Value:
    """The logarithm of a known leaf's, or of that of y."""
    if leaf is None or leaf.operation == "input":
        size = script.read(LEVEL, OBSERVED if leaf is None else INPUTS + leaf.value)
    elif leaf.operation == "parameter":
        size = script.read(BOUND, LOWER, leaf.value)
    else:
        size = script.read(CONSTANT, leaf.value) if leaf.operation == "constant" else script.value(leaf.value)
    return size.log().unless_infinite(0.0)


def typical_sizes(script: Script, nodes: list[Node], free: int) -> dict[int, Value]:
    """For each free parameter that the model uses; 1 where the formula does not say."""
    leaves = sorted((node for node in nodes if not node.operands), key=lambda node: not node.parameters & free)
    unit, count = np.eye(len(leaves) + 1), (nodes[-1].parameters & free).bit_count()  # the last column is y's
    logs = {leaf: row * (math.nan if leaf.is_number(0) else 1) for leaf, row in zip(leaves, unit, strict=False)}
    equations = np.array(_equations(nodes, logs))
    equations[-1] -= unit[-1]
    equations = equations[np.isfinite(equations).all(axis=1)]
    powers = np.linalg.lstsq(equations[:, :count], -equations[:, count:])[0].round(6).tolist()
    known: list[Any] = [*leaves[count:], None]
    return {
        leaf.value: sum(
            (power * _size(script, each) for power, each in zip(row, known, strict=True) if power), script.value(0)
        ).exp()
        for leaf, row in zip(leaves, powers, strict=False)
    }
