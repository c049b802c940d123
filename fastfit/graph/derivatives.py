"""Exact derivatives of a graph, by reverse accumulation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .nodes import Node, ancestors
from .operations import OPERATIONS

# Through these alone, a derivative is finite wherever the value is.
TAME = ("add", "subtract", "multiply", "negative", "square")


class Path(NamedTuple):
    """A product of partial derivatives from the output down to a node."""

    common: Node  # the factors that are the same at every point
    varying: Node
    tame: bool

    def product(self) -> Node:
        """The path's share of the derivative.

        Where the model's value is finite, a path that is not is 0 × ∞ with the limit zero
        (``x**b`` at 0, ``1/(1 + exp(big))``), or leads through a branch that was not taken, or
        is a vertical tangent, which no step can follow. Each counts as zero. Doing this for
        each path before any sum keeps the other paths of the same parameter.
        """
        value = self.common * self.varying
        return value if self.tame else value.then("finite_part")


def gradient(output: Node, leaves: Sequence[Node]) -> list[Node]:
    """The derivative of ``output`` by each leaf."""
    graph = output.graph
    one = graph.leaf("number", 1.0)
    nodes = ancestors([output])
    active = set(leaves)
    for node in nodes:
        if not active.isdisjoint(node.operands):
            active.add(node)

    def total(paths: list[Path]) -> Node:
        terms = [path.product() for path in paths] or [graph.leaf("number", 0.0)]
        return sum(terms[1:], terms[0])

    arriving: dict[Node, list[Path]] = {node: [] for node in (*nodes, *leaves)}
    arriving[output].append(Path(one, one, True))
    for node in reversed(nodes):
        paths = arriving[node]
        rule = OPERATIONS[node.operation].partials if node.operands else None
        if not paths or rule is None or node not in active:
            continue
        path = paths[0] if len(paths) == 1 else Path(one, total(paths), all(each.tame for each in paths))
        for operand, partial in zip(node.operands, rule(node, *node.operands), strict=True):
            if partial is None or operand not in active:
                continue
            common, varying, tame = path
            for factor in partial if isinstance(partial, tuple) else (partial,):
                if isinstance(factor, Node) and factor.varies:
                    varying = varying * factor
                else:
                    common = common * factor
            arriving[operand].append(Path(common, varying, tame and node.operation in TAME))
    return [total(arriving[leaf]) for leaf in leaves]
