"""Jᵀr and rᵀr in twice the working precision, for the refinement of an ill-conditioned linear fit.

Each operation's rounding error is found exactly and carried beside its value (Ogita, Rump and Oishi,
"Accurate sum and dot product", 2005). A function such as ``sin(x)`` is taken as exact: it is data.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..graph.nodes import Node, ancestors
from ..records.layouts import INPUTS, OBSERVED, SIGMA
from .lanes import load, lost_in_sum
from .machine import LANES
from .model_kernel import BlockRoutine


def _error(node: Node, errors: dict[Node, Node]) -> Node:
    """The exact value of a node less its computed value, to first order."""
    operation, zero = node.operation, node.graph.leaf("number", 0.0)
    a, b, *_ = (*node.operands, *node.operands, zero, zero)
    first, second = errors.get(a, zero), errors.get(b, zero)
    if operation == "add":
        return lost_in_sum(a, b, node) + (first + second)
    if operation == "subtract":
        return lost_in_sum(a, -b, node) + (first - second)
    if operation in ("multiply", "square"):
        return a.then("fused_multiply_add", b, -node) + (a * second + first * b)
    if operation == "divide":
        return ((-node).then("fused_multiply_add", b, a) + (first - node * second)) / b
    if operation == "where":
        return a.then("where", second, errors[node.operands[2]])
    return -first if operation == "negative" else first.then("finite_part") if operation == "finite_part" else zero


def extended_kernel(value: Node, slopes: Sequence[Node]) -> bytes:
    """Adds to sums that follow the parameters in memory: a vector of values and one of errors for each."""
    graph = value.graph
    weight = graph.leaf("input", SIGMA - INPUTS)
    residual = (graph.leaf("input", OBSERVED - INPUTS) - value) * weight
    terms = [slope * (residual * weight) for slope in slopes]
    errors: dict[Node, Node] = {}
    for node in ancestors(terms):
        errors[node] = _error(node, errors)
    whole = residual + errors[residual]
    outputs = [*(part for term in terms for part in (term, errors[term])), whole * whole, graph.leaf("number", 0.0)]

    routine = BlockRoutine(outputs, exact_division=True)
    with routine.loop(routine.size, LANES) as point:
        used = routine.weight(point)
        parts = [used.differs(0).select(part, 0) for part in routine.evaluate(outputs, point, {weight.value: used})]
        for index in range(0, len(parts), 2):
            high, low = (routine.pointer(routine.params, len(slopes) + LANES * (index + half)) for half in (0, 1))
            before = load(routine.builder, high)
            total = before + parts[index]
            total.store(high)
            (load(routine.builder, low) + (lost_in_sum(before, parts[index], total) + parts[index + 1])).store(low)
    return routine.finish()
