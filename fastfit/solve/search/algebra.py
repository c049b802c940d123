"""A graph's nodes for many candidates at once, and the parameters that give a node a wanted value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...graph.nodes import Node, ancestors
from ...graph.operations import numpy_function

# From a result and the other operand: the first operand, and the second.
INVERSES: dict[str, tuple[Callable[..., Any], ...]] = {
    "add": (np.subtract, np.subtract),
    "subtract": (np.add, lambda result, first: first - result),
    "multiply": (np.divide, np.divide),
    "divide": (np.multiply, lambda result, first: first / result),
    "power": (
        lambda result, second: abs(result) ** (1 / second),
        lambda result, first: np.log(abs(result)) / np.log(first),
    ),
    "negative": (np.negative,),
    "absolute": (np.abs,),
    "square": (lambda result: np.sqrt(abs(result)),),
    "sqrt": (np.square,),
    "exp": (lambda result: np.log(abs(result)),),
    "log": (np.exp,),
}
DEEPEST = 50  # operations through which a factor is passed down


class Evaluation:
    """A parameter holds a value for each candidate; a varying node, one for each point and candidate."""

    def __init__(self, constants: list[float], inputs: list[Any], settle: Callable[[int, Any], Any]) -> None:
        """``settle(index, wanted)`` has the last word on a parameter's values. ``wanted`` may be None."""
        self.constants, self.inputs, self.settle = constants, inputs, settle
        self.params: dict[int, Any] = {}
        self.known = 0
        self.values: dict[Node, Any] = {}

    def assign(self, index: int, wanted: Any) -> None:
        self.params[index] = self.settle(index, wanted)
        self.known |= 1 << index

    def value(self, node: Node) -> Any:
        """Parameters that are not yet known get values of their own choosing."""
        values = self.values
        if node not in values:
            for each in (node,) if all(operand in values for operand in node.operands) else ancestors([node]):
                if each not in values:
                    values[each] = self._compute(each)
        return values[node]

    def _compute(self, node: Node) -> Any:
        if node.operands:
            result = numpy_function(node.operation)(*[self.values[operand] for operand in node.operands])
            return result if result.dtype.kind == "f" else result.astype(float)
        if node.operation == "parameter":
            if not self.known & node.parameters:
                self.assign(node.value, None)
            return self.params[node.value]
        return (
            (self.inputs if node.operation == "input" else self.constants)[node.value]
            if node.operation != "number"
            else node.value
        )

    def aim(self, node: Node, target: Any) -> None:
        """Choose a scalar's unknown parameters so that it equals the target, as far as it can be inverted."""
        while node.operation in INVERSES:
            inverse, operands = INVERSES[node.operation], node.operands
            unknown = [operand.parameters & ~self.known for operand in operands]
            if len(operands) == 1:
                node, target = operands[0], inverse[0](target)
            elif unknown[0] & unknown[1]:
                # The same parameter on both sides: as a square in a product, and as half of a sum.
                node, target = operands[1], np.sqrt(abs(target)) if node.operation == "multiply" else 0.5 * target
            else:  # the side with fewer unknowns is solved for, and the other takes values of its own
                side = int(0 < unknown[1].bit_count() <= (unknown[0].bit_count() or unknown[1].bit_count()))
                node, target = operands[side], inverse[side](target, self.value(operands[1 - side]))
        if node.operation == "parameter" and not self.known & node.parameters:
            self.assign(node.value, target)

    def changes(self, node: Node, amount: Any, adding: bool, movable: int, depth: int = 0) -> dict[int, Any] | None:
        """New parameters that multiply a node by an amount, or add it, and leave its shape. None if none do."""
        operation, operands = node.operation, node.operands
        if not node.parameters & movable or depth > DEEPEST:
            return None
        if operation == "parameter":
            return {node.value: self.params[node.value] + amount if adding else self.params[node.value] * amount}
        # Each way is a list of operands that must all change, with their amounts and whether those are added.
        ways: list[list[tuple[Node, Any, bool]]] = []
        first, second = operands[0], operands[-1]
        apart = not first.parameters & second.parameters
        if operation == "negative":
            ways = [[(first, -amount if adding else amount, adding)]]
        elif adding and operation in ("add", "subtract") and apart:
            ways = [[(second, amount if operation == "add" else -amount, True)], [(first, amount, True)]]
        elif adding and operation == "multiply" and apart:
            ways = [[(a, amount / self.value(b), True)] for a, b in (operands, operands[::-1]) if not b.varies]
        elif adding:
            ways = [[(first, np.exp(amount), False)]] if operation == "log" else []
        elif operation in ("multiply", "divide") and apart:
            ways = [[(first, amount, False)], [(second, amount if operation == "multiply" else 1 / amount, False)]]
        elif operation in ("add", "subtract", "maximum", "minimum", "hypot", "where"):
            ways = [[(operand, amount, False) for operand in operands[-2:] if operand.parameters or operand.varies]]
        elif operation in ("square", "sqrt", "absolute", "exp"):
            ways = [[(first, INVERSES[operation][0](amount), operation == "exp")]]
        elif operation == "power" and apart and not second.varies:
            ways = [[(first, abs(amount) ** (1 / self.value(second)), False)]]
        for way in ways:
            parts = [self.changes(*part, movable, depth + 1) for part in way]
            if None not in parts:
                return {index: value for part in parts if part for index, value in part.items()}
        return None
