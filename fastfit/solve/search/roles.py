"""What a model's graph says about its parameters.

A nonlinear parameter matters where the scalar that it is part of first meets the data. Added to
them it is a position or a phase; multiplying them, a rate or a frequency; above them, an exponent.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ...graph.linearity import linear_subset
from ...graph.nodes import Graph, Node, Recipe, ancestors
from ...graph.parts import (
    PERIODIC,
    PRODUCTS,
    SIGNS,
    indices_of,
    nonlinear_parameters,
    phases_of,
    shaping_parameters,
    terms_of,
    users_of,
)

SHIFTS = ("add", "subtract", "less", "less_equal", "maximum", "minimum")


Factors = tuple[tuple[Node, float], ...]  # nodes that multiply a result on its way on, with their powers


class Meeting(NamedTuple):
    scalar: Node  # holds parameters, and is the same at every point
    other: Node  # varies with x
    factors: Factors
    use: str  # the operation that then receives it; "pole" if that is singular at zero
    beside: Node | None  # what it is added to before that
    exponent: float  # to which it is raised before that sum
    sign: int  # that it is given on the way
    paired: bool  # whether both a sine and a cosine receive it, so that the sign of a frequency matters

    @property
    def is_swept(self) -> bool:
        """Whether a sum in a sine is multiplied by x once more, as in ``(frequency + rate*x) * x``."""
        return self.use in PERIODIC and bool(self.other.parameters) and any(node.varies for node, _ in self.factors)


class Structure(NamedTuple):
    linear: int  # the free parameters that can be solved out, as bits
    shaping: int  # and those that do more than mix shapes
    meetings: dict[Node, Meeting]
    terms: list[Node]  # the parts of the model's sum that have no linear amplitude
    parts: list[int]  # the free parameters that each curved part of the sum has to itself
    phases: int  # parameters that are themselves a phase
    pitches: list[int]  # for each parameter: 1 for a frequency, -1 for a period, and else 0
    entangled: bool  # whether a parameter that shapes the curve acts in more than one place


def _folded(graph: Graph, operation: str, operands: list[Node]) -> Node:
    first, last = operands[0], operands[-1]
    numbers = [operand.value if operand.operation == "number" else None for operand in (first, last)]
    match operation, *numbers:
        case ("multiply" | "divide", 0, _) | ("divide", _, 1) | ("add" | "subtract" | "negative", _, 0):
            return first
        case ("multiply", _, 0) | ("add", 0, _):
            return last
        case ("multiply", -1, _) | ("subtract", 0, _):
            return -last
        case "multiply", _, -1:
            return -first
    is_one = (operation == "divide" and first is last) or (operation == "exp" and first.is_number(0))
    return graph.leaf("number", 1.0) if is_one else graph.apply(operation, *operands)


def simplified(recipe: Recipe, constants: tuple[float | None, ...]) -> list[Node]:
    """The nodes without terms of 0 and factors of ±1, which complex arithmetic is full of and which hide roles."""
    graph, new = Graph(recipe), dict[Node, Node]()
    for node in ancestors([graph.output]):
        if node.operands:
            new[node] = _folded(graph, node.operation, [new[operand] for operand in node.operands])
        else:
            known = constants[node.value] if node.operation == "constant" else None
            new[node] = node if known is None else graph.leaf("number", known)
    return ancestors([new[graph.output]])


@dataclass
class _Way:
    """The way that a result takes, up to the function that receives it."""

    shifted: bool  # whether it is a sum or a comparison
    inner: list[tuple[Node, float]] = field(default_factory=list)
    outer: list[tuple[Node, float]] = field(default_factory=list)  # the factors that come after a sum
    use: str = ""
    beside: Node | None = None
    exponent: float = 1.0
    sign: int = 1

    def multiply(self, other: Node, divides: bool, inverts: bool) -> None:
        self.exponent *= -1 if inverts else 1
        (self.outer if self.beside else self.inner).append(
            (other, (-1 if divides and not inverts else 1) / self.exponent)
        )

    def follow(self, node: Node, user: Node) -> None:
        operation, other = user.operation, next((operand for operand in user.operands if operand is not node), None)
        second = user.operands[1:2] == (node,)
        inverts = operation == "divide" and second
        if other and operation in PRODUCTS and not (inverts and (self.shifted or self.beside)):
            self.multiply(other, operation == "divide", inverts)
        elif operation in SIGNS:
            self.beside, self.sign = self.beside or other, self.sign * SIGNS[operation][second]
        elif operation in ("square", "multiply") and self.beside is None:
            self.exponent *= 2
        else:
            pole = operation in ("log", "sqrt", ("power", "divide")[second]) and self.exponent == 1
            self.use = "pole" if pole else operation


def _meeting(node: Node, scalar: Node, other: Node, users: dict[Node, list[Node]]) -> Meeting:
    way = _Way(node.operation in SHIFTS)
    while users[node] and not way.use:
        way.follow(node, node := users[node][0])
    paired = way.use in PERIODIC and len(users[node.operands[0]]) > 1
    # Only a function sets a size for a whole sum, and a part of the model's value need not be near 1.
    factors = way.inner + way.outer if way.use in (*PERIODIC, "exp") else way.inner if way.use or way.beside else []
    return Meeting(scalar, other, tuple(factors), way.use, way.beside, way.exponent, way.sign, paired)


def _meetings(nodes: list[Node], users: dict[Node, list[Node]], free: int, linear: int) -> dict[Node, Meeting]:
    meetings = {}
    for node in nodes:
        if node.varies and len(node.operands) == 2 and not node.parameters & linear:
            scalar, other = sorted(node.operands, key=lambda operand: operand.varies)
            if not scalar.varies and scalar.parameters & free:
                meetings[node] = _meeting(node, scalar, other, users)
    return meetings


def _pitches(meetings: dict[Node, Meeting], count: int) -> list[int]:
    pitches = [0] * count
    for node, meeting in meetings.items():
        if meeting.is_swept or (meeting.use in PERIODIC and node.operation in PRODUCTS):
            divisors = [each.operands[1] for each in (node, meeting.scalar) if each.operation == "divide"]
            periods = sum(divisor.parameters for divisor in divisors if not divisor.varies)
            for index in indices_of(meeting.scalar.parameters):
                pitches[index] = -1 if periods >> index & 1 else 1
    return pitches


def _own_parameters(parts: list[int]) -> list[int]:
    """Of the parameters of each part, as bits, those that no other has."""
    once = twice = 0
    for mask in parts:
        once, twice = once | mask, twice | once & mask
    return [mask & ~twice for mask in parts]


def _pieces(root: Node, users: dict[Node, list[Node]], shaping: int) -> list[int]:
    """The parameters of each term of a sum. A factor that mixes shapes of its own, as ``1 + c*exp(-x/t)`` does, is
    taken apart too, and the other factors are one piece."""
    pieces, pending = [], [term for term, _ in terms_of(root, SIGNS, users)][::-1]
    while pending:
        rest = mixing = 0
        for factor, power in terms_of(term := pending.pop(), PRODUCTS, users):
            mixes = factor.varies and factor.parameters & shaping and factor.parameters & ~shaping
            if mixes and power > 0 and factor is not term and factor.operation in SIGNS:
                pending += [each for each, _ in terms_of(factor, SIGNS, users)][::-1]
                mixing |= factor.parameters & ~shaping
            else:
                rest |= factor.parameters
        pieces.append(rest & ~mixing)
    return pieces


def _parts(nodes: list[Node], users: dict[Node, list[Node]], free: int, shaping: int) -> list[int]:
    shapes = dict[int, int]()
    for piece in _pieces(nodes[-1], users, shaping | ~free):  # a fixed parameter mixes nothing
        if shape := piece & shaping:  # the pieces of one shape are one part
            shapes[shape] = shapes.get(shape, 0) | piece & free
    return _own_parameters(list(shapes.values()))


def structure_of(nodes: list[Node], count: int, free: int) -> Structure:
    indices, users = indices_of(free & ~nonlinear_parameters(nodes)), users_of(nodes)
    linear = max((linear_subset(nodes, order) for order in (indices, indices[::-1])), key=int.bit_count)
    meetings, summands = _meetings(nodes, users, free, linear), [term for term, _ in terms_of(nodes[-1], SIGNS, users)]
    terms = [term for term in summands if term.parameters & free and not term.parameters & linear]
    phases, shaping = phases_of(nodes) & free, shaping_parameters(nodes) & free
    parts = _parts(nodes, users, free, shaping)
    entangled = any(node.parameters & shaping and len(set(users[node])) > 1 for node in nodes)
    return Structure(linear, shaping, meetings, terms, parts, phases, _pitches(meetings, count), entangled)
