"""Exact derivatives of a graph, by reverse accumulation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from .nodes import Graph, Node, ancestors
from .operations import OPERATIONS

# Through these alone, a derivative is finite wherever the value is.
ALWAYS_FINITE = ("add", "subtract", "multiply", "negative", "square")


class Path(NamedTuple):
    """A product of partial derivatives from the output down to a node."""

    common: Node  # the factors that are the same at every point
    varying: Node
    finite: bool

    def product(self) -> Node:
        """The path's share of the derivative.

        Where the model's value is finite, a path that is not is 0 × ∞ with the limit zero
        (``x**b`` at 0, ``1/(1 + exp(big))``), or leads through a branch that was not taken, or
        is a vertical tangent, which no step can follow. Each counts as zero. Doing this for
        each path before any sum keeps the other paths of the same parameter.
        """
        value = self.common * self.varying
        return value if self.finite else value.then("finite_part")

    def through(self, operation: str, partial: Any) -> Path:
        """Extended by one partial derivative of an operation."""
        common, varying, finite = self
        for factor in partial if isinstance(partial, tuple) else (partial,):
            if isinstance(factor, Node) and factor.varies:
                varying = varying * factor
            else:
                common = common * factor
        return Path(common, varying, finite and operation in ALWAYS_FINITE)


def _total(paths: list[Path], graph: Graph) -> Node:
    terms = [path.product() for path in paths] or [graph.leaf("number", 0.0)]
    return sum(terms[1:], terms[0])


def gradient(output: Node, leaves: Sequence[Node]) -> list[Node]:
    """The derivative of ``output`` by each leaf. No path leads through an array operator, which may be a leaf."""
    graph, nodes = output.graph, ancestors([output])
    one = graph.leaf("number", 1.0)
    arriving: dict[Node, list[Path]] = {leaf: [] for leaf in leaves}  # for each node that depends on the leaves
    for node in nodes:
        if not arriving.keys().isdisjoint(node.operands):
            arriving[node] = []
    arriving.get(output, []).append(Path(one, one, True))
    for node in reversed(nodes):
        paths = arriving.get(node)
        if not (paths and node.operation in OPERATIONS and (rule := OPERATIONS[node.operation].partials)):
            continue
        path = paths[0] if len(paths) == 1 else Path(one, _total(paths, graph), all(each.finite for each in paths))
        for operand, partial in zip(node.operands, rule(node, *node.operands), strict=True):
            if partial is not None and operand in arriving:
                arriving[operand].append(path.through(node.operation, partial))
    return [_total(arriving[leaf], graph) for leaf in leaves]
