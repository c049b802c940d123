"""A graph's nodes for each candidate, and the parameters that give a node a wanted value."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce

from ...graph.array_operators import linear_operands
from ...graph.nodes import Node, ancestors
from ...records.layouts import INPUTS
from ...records.search_state import ARC_TANGENT, CONSTANT, PROBE, ROOT, SINE
from .script import Script, Value


def _saturating(value: Value) -> Value:
    return value.least(1.0).most(-1.0)


# Only sizes and places are sought here, so a function that is not listed counts as 1.
FORMULAS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": operator.abs,
    "power": operator.pow,
    "float_power": operator.pow,
    "less": operator.lt,
    "less_equal": lambda a, b: 1.0 - (a > b),
    "logical_and": operator.mul,
    "logical_or": Value.most,
    "maximum": Value.most,
    "minimum": Value.least,
    "where": Value.choose,
    "square": lambda a: a * a,
    "sqrt": lambda a: abs(a).then(ROOT),
    "cbrt": lambda a: a ** (1 / 3),
    "hypot": lambda a, b: (a * a + b * b).then(ROOT),
    "exp": Value.exp,
    "expm1": lambda a: a.exp() - 1.0,
    "log": Value.log,
    "log2": lambda a: a.log() / math.log(2),
    "log10": lambda a: a.log() / math.log(10),
    "log1p": lambda a: (a + 1.0).log(),
    "sin": lambda a: a.then(SINE),
    "cos": lambda a: (a + math.pi / 2).then(SINE),
    "arctan": lambda a: a.then(ARC_TANGENT),
    "tanh": _saturating,
    "erf": _saturating,
    "erfc": lambda a: 1.0 - _saturating(a),
    **dict.fromkeys(("floor", "rint", "arcsin", "arcsinh", "arctanh"), lambda a: a),
}
# From a result and the other operand: the first operand, and the second.
INVERSES: dict[str, tuple[Callable[..., Value], ...]] = {
    "add": (operator.sub, operator.sub),
    "subtract": (operator.add, lambda result, first: first - result),
    "multiply": (operator.truediv, operator.truediv),
    "divide": (operator.mul, lambda result, first: first / result),
    "power": (lambda result, second: result ** (1.0 / second), lambda result, first: result.log() / first.log()),
    "negative": (operator.neg,),
    "absolute": (operator.abs,),
    "square": (FORMULAS["sqrt"],),
    "sqrt": (FORMULAS["square"],),
    "exp": (Value.log,),
    "log": (Value.exp,),
}
DEEPEST = 50  # operations through which a factor is passed down

Way = list[tuple[Node, Value, bool]]  # operands that must all change, with their amounts and whether those are added


class Evaluation:
    """``choose(index, wanted)`` has the last word on a parameter's value. ``wanted`` may be None."""

    def __init__(self, script: Script, choose: Callable[[int, Value | None], Value]) -> None:
        self.script, self.choose = script, choose
        self.params: dict[int, Value] = {}
        self.known = 0
        self.values: dict[tuple[Node, int], Value] = {}

    def assign(self, index: int, wanted: Value | None) -> None:
        self.params[index] = self.choose(index, wanted)
        self.known |= 1 << index

    def value(self, node: Node, probe: int = 0) -> Value:
        """At one of the candidate's probes. Parameters that are not yet known get values of their own choosing."""
        if (node, probe * node.varies) not in self.values:
            for each in ancestors([node]):
                if (key := (each, probe * each.varies)) not in self.values:
                    self.values[key] = self._compute(each, probe)
        return self.values[node, probe * node.varies]

    def _compute(self, node: Node, probe: int) -> Value:
        if node.operation in FORMULAS:
            return FORMULAS[node.operation](*(self.values[each, probe * each.varies] for each in node.operands))
        if node.varies and (places := linear_operands(node)):  # an array operator, as the product of its arrays
            arrays = node.operands[: len(places)]
            return reduce(operator.mul, (self.values[each, probe * each.varies] for each in arrays))
        if node.operation == "parameter":
            if not self.known & node.parameters:
                self.assign(node.value, None)
            return self.params[node.value]
        if node.operation == "input":
            return self.script.read(PROBE, probe, INPUTS + node.value)
        if node.operation == "constant":
            return self.script.read(CONSTANT, node.value)
        return self.script.value(1.0 if node.operands else node.value)

    def aim(self, node: Node, target: Value) -> None:
        """Choose a scalar's unknown parameters so that it equals the target, as far as it can be inverted."""
        while node.operation in INVERSES:
            inverse, operands = INVERSES[node.operation], node.operands
            unknown = [operand.parameters & ~self.known for operand in operands]
            if len(operands) == 1:
                node, target = operands[0], inverse[0](target)
            elif unknown[0] & unknown[1] and node.operation == "divide":  # as odds are, which need no unusual size
                return
            elif unknown[0] & unknown[1]:
                # The same parameter on both sides: as a square in a product, and as half of a sum.
                node, target = operands[1], target**0.5 if node.operation == "multiply" else 0.5 * target
            else:  # the side with fewer unknowns is solved for, and the other takes values of its own
                side = int(0 < unknown[1].bit_count() <= (unknown[0].bit_count() or unknown[1].bit_count()))
                node, target = operands[side], inverse[side](target, self.value(operands[1 - side]))
        if node.operation == "parameter" and not self.known & node.parameters:
            self.assign(node.value, target)

    def _ways_to_add(self, node: Node, amount: Value) -> list[Way]:
        operation, first, second = node.operation, node.operands[0], node.operands[-1]
        if operation in ("negative", "log"):
            return [[(first, -amount, True) if operation == "negative" else (first, amount.exp(), False)]]
        if first.parameters & second.parameters:
            return []
        if operation in ("add", "subtract"):
            return [[(second, amount if operation == "add" else -amount, True)], [(first, amount, True)]]
        if operation == "divide" and not second.varies:
            return [[(first, amount * self.value(second), True)]]
        pairs = ((first, second), (second, first)) if operation == "multiply" else ()
        return [[(moved, amount / self.value(factor), True)] for moved, factor in pairs if not factor.varies]

    def _ways_to_multiply(self, node: Node, amount: Value) -> list[Way]:
        operation, first, second = node.operation, node.operands[0], node.operands[-1]
        if operation in ("add", "subtract", "maximum", "minimum", "hypot", "where", "negative"):
            return [
                [(operand, amount, False) for operand in node.operands[-2:] if operand.parameters or operand.varies]
            ]
        if operation in ("square", "sqrt", "absolute", "exp"):
            return [[(first, INVERSES[operation][0](amount), operation == "exp")]]
        if first.parameters & second.parameters:
            return []
        if operation in ("multiply", "divide"):
            return [[(first, amount, False)], [(second, amount if operation == "multiply" else 1.0 / amount, False)]]
        return (
            [[(first, amount ** (1.0 / self.value(second)), False)]]
            if operation == "power" and not second.varies
            else []
        )

    def changes(self, node: Node, amount: Value, adding: bool, movable: int, depth: int = 0) -> dict[int, Value] | None:
        """New parameters that multiply a node by an amount, or add it, and leave its shape. None if none do."""
        if not node.parameters & movable or depth > DEEPEST:
            return None
        if node.operation == "parameter":
            return {node.value: self.value(node) + amount if adding else self.value(node) * amount}
        for way in (self._ways_to_add if adding else self._ways_to_multiply)(node, amount):
            parts = [self.changes(*part, movable, depth + 1) for part in way]
            if None not in parts:
                return {index: value for part in parts if part for index, value in part.items()}
        return None
