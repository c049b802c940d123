"""Which parameters a model is linear in. Sets of parameters are bit masks."""

from __future__ import annotations

from collections.abc import Iterable

from .array_operators import CARRIED, LOOP, linear_operands
from .nodes import Node

# Operations that are linear in all their operands together.
ADDITIVE = frozenset({"add", "subtract", "negative", LOOP, CARRIED})


def factor_places(node: Node) -> tuple[int, ...]:
    """The places of the operands to each of which a node is proportional, as a product or a linear operator is."""
    return (0, 1) if node.operation == "multiply" else (0,) if node.operation == "divide" else linear_operands(node)


def is_linear(nodes: list[Node], chosen: int) -> bool:
    """Whether the last of ``nodes`` is an affine function of the chosen parameters together."""
    for node in nodes:
        involved = [bool(operand.parameters & chosen) for operand in node.operands]
        if not any(involved) or node.operation in ADDITIVE or (node.operation == "where" and not involved[0]):
            continue
        if sum(involved) > 1 or involved.index(True) not in factor_places(node):
            return False
    return True


def linear_subset(nodes: list[Node], candidates: Iterable[int]) -> int:
    """A set of the candidates that enter linearly together, and to which none can be added."""
    chosen = 0
    for index in candidates:
        if is_linear(nodes, chosen | 1 << index):
            chosen |= 1 << index
    return chosen
