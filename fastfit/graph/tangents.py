"""Exact derivatives of a staged graph: in reverse within each pointwise stage, and forward from one to the next.

The tangents are further nodes: a linear operator runs once for its value, and once for each parameter in it.
"""

from __future__ import annotations

from collections.abc import Sequence

from .array_operators import ARRAYS, CARRIED, COUPLING, LOOP, OPERATORS, STORED, carried_pairs, pointwise_part, stored
from .derivatives import gradient
from .nodes import Node, ancestors

Tangents = dict[Node, Node]  # by each parameter, leaving out those that are zero


def _add(total: Tangents, parameter: Node, term: Node) -> None:
    total[parameter] = total[parameter] + term if parameter in total else term


class _Differentiation:
    def __init__(self, parameters: Sequence[Node]) -> None:
        self.parameters, self.zero = parameters, parameters[0].graph.leaf("number", 0.0)
        # Of the nodes at which a pointwise stage begins.
        self.known: dict[Node, Tangents] = {each: {each: each.graph.leaf("number", 1.0)} for each in parameters}
        self._found: dict[Node, Tangents] = {}

    def of(self, value: Node) -> Tangents:
        """By the chain rule. As for any path, a term that is not finite counts as zero."""
        if (found := self.known.get(value, self._found.get(value))) is not None:
            return found
        leaves, total = [node for node in pointwise_part([value]) if self.known.get(node)], Tangents()
        for leaf, partial in zip(leaves, gradient(value, leaves), strict=True):
            for parameter, tangent in () if partial.is_number(0) else self.known[leaf].items():
                exact = partial.is_number(1) or tangent.is_number(1)
                _add(total, parameter, partial * tangent if exact else (partial * tangent).then("finite_part"))
        self._found[value] = total
        return total

    def through_operator(self, node: Node) -> Tangents:
        operator, operands, total = OPERATORS[node.operation], node.operands, Tangents()
        for place in operator.linear:
            for parameter, tangent in self.of(operands[place]).items():
                if node.operation != STORED:
                    tangent = stored(tangent, operands[place].operands[-1])
                    tangent = node.graph.apply(node.operation, *operands[:place], tangent, *operands[place + 1 :])
                _add(total, parameter, tangent)
        for number, partial in operator.partials(node):
            for parameter, tangent in self.of(number).items():
                _add(total, parameter, partial * tangent)
        return total

    def carry(self, carried: Node) -> Tangents:
        """Each tangent of a carried value is carried too."""
        initial = self.of(carried.operands[0])
        return {
            parameter: initial.get(parameter, self.zero).then(CARRIED, carried, parameter)
            for parameter in self.parameters
            if parameter.parameters & carried.parameters
        }

    def through_loop(self, loop: Node) -> Tangents:
        total = Tangents()
        for parameter, tangent in self.of(loop.operands[0]).items():
            more: list[Node] = []
            for carried, following in carried_pairs(loop):
                if parameter in self.known[carried]:
                    more += (self.known[carried][parameter], self.of(following).get(parameter, self.zero))
            total[parameter] = tangent.then(LOOP, *loop.operands[1:-1], *more, loop.operands[-1])
        return total


def staged_gradient(curve: Node, parameters: Sequence[Node]) -> list[Node]:
    """The derivative of an array by each parameter, as an array."""
    assert curve.operation in ARRAYS
    work = _Differentiation(parameters)
    for node in ancestors([curve]):
        if node.operation == CARRIED:
            work.known[node] = work.carry(node)
        elif node.operation in COUPLING:
            work.known[node] = work.through_loop(node) if node.operation == LOOP else work.through_operator(node)
    return [stored(work.known[curve].get(parameter, work.zero), curve.operands[-1]) for parameter in parameters]
