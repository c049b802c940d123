"""What a model's graph says about its parameters.

A nonlinear parameter matters where the scalar that it is part of first meets the data. Added to
them it is a position or a phase; multiplying them, a rate or a frequency; above them, an exponent.
"""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...evaluate.program import Program
from ...graph.linearity import linear_subset
from ...graph.nodes import Node
from ...graph.symmetry import sign_symmetries

PERIODIC = ("sin", "cos")
SHIFTS = ("add", "subtract", "less", "less_equal", "maximum", "minimum")


def bits(mask: int, count: int) -> np.ndarray:
    return np.array([mask >> index & 1 for index in range(count)], bool)


Factors = tuple[tuple[Node, float], ...]  # nodes that multiply a result on its way on, with their powers


class Meeting(NamedTuple):
    scalar: Node  # holds parameters, and is the same at every point
    other: Node  # varies with x
    factors: Factors
    use: str  # the operation that then receives it; "pole" if that is singular at zero
    beside: Node | None  # what it is added to before that
    exponent: float  # to which it is raised before that sum

    @property
    def is_swept(self) -> bool:
        """Whether a sum in a sine is multiplied by x once more, as in ``(frequency + rate*x) * x``."""
        return self.use in PERIODIC and bool(self.other.parameters) and any(node.varies for node, _ in self.factors)


class Structure(NamedTuple):
    linear: int  # the free parameters that can be solved out, as bits
    meetings: dict[Node, Meeting]
    terms: list[Node]  # the parts of the model's sum that have no linear amplitude
    groups: list[int]  # the nonlinear parameters of each part of the sum
    reversals: dict[int, int]  # parameters whose sign makes no difference, each with all that change sign with it
    phases: int  # parameters that are themselves a phase
    frequencies: int
    periods: int  # those of the frequencies that divide
    amplitudes: int  # linear parameters that multiply a curved part


def _follow(node: Node, users: dict[Node, list[Node]]) -> tuple[Factors, str, Node | None, float]:
    """The last four fields of a `Meeting`, from the way that its result takes."""
    inner: list[tuple[Node, float]] = []
    outer: list[tuple[Node, float]] = []  # those that come after a sum
    beside, exponent, use, shifted = None, 1.0, "", node.operation in SHIFTS
    while users[node] and not use:
        user = users[node][0]
        operation, other = user.operation, next((operand for operand in user.operands if operand is not node), None)
        second = len(user.operands) > 1 and user.operands[1] is node
        inverts = operation == "divide" and second
        if other is not None and operation in ("multiply", "divide") and not (inverts and (shifted or beside)):
            exponent *= -1 if inverts else 1
            power = (1 if operation == "multiply" or inverts else -1) / exponent
            (outer if beside else inner).append((other, power))
        elif operation in ("add", "subtract"):
            beside = beside or other
        elif (operation == "square" or (operation == "multiply" and other is None)) and beside is None:
            exponent *= 2
        elif operation != "negative":
            pole = operation in ("log", "sqrt", "divide" if second else "power")
            use = "pole" if pole and exponent == 1 else operation
        node = user
    # Only a function sets a size for a whole sum, and a part of the model's value need not be near 1.
    factors = inner + outer if use in (*PERIODIC, "exp") else inner if use or beside else []
    return tuple(factors), use, beside, exponent


def _summands(output: Node) -> list[Node]:
    found, pending = [], [output]
    while pending:
        node = pending.pop()
        if node.operation in ("add", "subtract", "negative"):
            pending += node.operands
        else:
            found.append(node)
    return found


@lru_cache(maxsize=128)
def structure_of(program: Program, free: int) -> Structure:
    nodes, indices = program.nodes, [index for index in range(program.count) if free >> index & 1]
    linear = max((linear_subset(nodes, order) for order in (indices, indices[::-1])), key=int.bit_count)
    users: dict[Node, list[Node]] = {node: [] for node in nodes}
    for node in nodes:
        for operand in node.operands:
            users[operand].append(node)
    meetings, phases, frequencies, periods = {}, 0, 0, 0
    for node in nodes:
        if node.varies and len(node.operands) == 2 and not node.parameters & linear:
            scalar, other = sorted(node.operands, key=lambda operand: operand.varies)
            if not scalar.varies and scalar.parameters & free:
                meeting = meetings[node] = Meeting(scalar, other, *_follow(node, users))
                if meeting.use in PERIODIC and node.operation in ("multiply", "divide"):
                    frequencies |= scalar.parameters
                    divisors = [each.operands[1] for each in (node, scalar) if each.operation == "divide"]
                    periods |= sum(divisor.parameters for divisor in divisors if not divisor.varies)
                elif meeting.is_swept:
                    frequencies |= scalar.parameters
                elif users[node] and users[node][0].operation in PERIODIC and scalar.operation == "parameter":
                    phases |= scalar.parameters if len(users[scalar]) == 1 and node.operation in SHIFTS[:2] else 0
    summands = _summands(nodes[-1])
    groups = list(
        dict.fromkeys(term.parameters & free & ~linear for term in summands if term.parameters & free & ~linear)
    )
    reversals = {}
    for symmetry in sign_symmetries(nodes):
        if (nonlinear := symmetry & ~linear & ~phases).bit_count() == 1:
            reversals[nonlinear.bit_length() - 1] = symmetry
    terms = [term for term in summands if term.parameters & free and not term.parameters & linear]
    curved = [term.parameters & linear for term in summands if term.parameters & free & ~linear]
    amplitudes = sum({mask for mask in curved if mask.bit_count() == 1})
    return Structure(
        linear, meetings, terms, groups, reversals, phases & free, frequencies & free, periods & free, amplitudes
    )
