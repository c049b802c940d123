"""Which parameters a model is linear in. Sets of parameters are bit masks."""

from __future__ import annotations

from collections.abc import Iterable

from .nodes import Node


def is_linear(nodes: list[Node], chosen: int) -> bool:
    """Whether the last of ``nodes`` is an affine function of the chosen parameters together."""
    for node in nodes:
        involved = [bool(operand.parameters & chosen) for operand in node.operands]
        if not any(involved) or node.operation in ("add", "subtract", "negative"):
            continue
        if node.operation == "multiply" and not all(involved):
            continue
        if (node.operation == "divide" and not involved[1]) or (node.operation == "where" and not involved[0]):
            continue
        return False
    return True


def linear_subset(nodes: list[Node], candidates: Iterable[int]) -> int:
    """A set of the candidates that enter linearly together, and to which none can be added."""
    chosen = 0
    for index in candidates:
        if is_linear(nodes, chosen | 1 << index):
            chosen |= 1 << index
    return chosen
