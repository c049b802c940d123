"""How candidates are drawn: each nonlinear parameter over the scales that its role and the data suggest.

This runs once for a model, and writes a `Script`. A candidate sees the data at its *probes*: the landmarks, which all
share, then its own foci, which lean toward large residuals, and then a neighbour of each focus.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from ...graph.nodes import Node, ancestors
from ...graph.parts import PERIODIC, PRODUCTS, indices_of
from ...records.layouts import INPUTS, LOWER, OBSERVED, START, UPPER
from ...records.search_state import BOUND, CYCLES, LANDMARKS, LEVEL, POINTS, PROBE, REGULAR, ROOT
from .algebra import Evaluation
from .magnitudes import typical_sizes
from .probing import Probed
from .roles import SHIFTS, Meeting, Structure
from .script import Script, Value
from .sketches import sketched_sizes, solved_nodes

RELATED = 8  # parameters before one of a plain model, whose units it may share


class Extent:
    """The range of some values."""

    def __init__(self, values: list[Value]) -> None:
        values = [value.unless_infinite(math.nan) for value in values]
        self.low, self.high = reduce(Value.least, values), reduce(Value.most, values)
        self.size = self.high.most(-self.low)
        self.span = (self.high > self.low).choose(self.high - self.low, self.size)
        nearest = reduce(Value.least, [(abs(value) > 0.0).choose(abs(value), math.nan) for value in values])
        self.fine = nearest.least(self.span / 20).most(1e-12 * self.span)


def within_bounds(script: Script, index: int, values: Value) -> Value:
    """Mirrored if that helps; else anywhere between two bounds, or at some distance inside one."""
    lower, upper = script.read(BOUND, LOWER, index), script.read(BOUND, UPPER, index)
    values = (values < lower).most(values > upper).choose(-values, values)
    edge, inward = lower.unless_infinite(upper), (lower > -math.inf).choose(1.0, -1.0)
    beside_edge = edge + inward * abs(values - edge) * script.between(0.01, 1.0)
    anywhere = lower + (upper - lower) * script.random()
    inside = script.either(0.15, anywhere.unless_infinite(values), values)
    return (values < lower).most(values > upper).choose(anywhere.unless_infinite(beside_edge), inside)


class Drawer:
    """For a model that has a graph. ``free`` and ``bounded`` are bits."""

    def __init__(self, nodes: list[Node], structure: Structure, free: int, bounded: int) -> None:
        self.structure, self.free, self.bounded, self.script = structure, free, bounded, Script()
        self.foci = max(len(structure.parts), 3)
        self.graph, self.solved = Evaluation(self.script, self._choose), solved_nodes(nodes)
        self.sizes, self.quantities = (
            sketched_sizes(self.script, nodes, free) if self.solved else (typical_sizes(self.script, nodes, free), {})
        )
        self.turns: dict[Node, int] = {}  # how many positions each node has been given
        self.anchors: dict[int, int] = {}  # the focus at which each such parameter was put
        self.rescaled = 0  # the parameters whose target may be NaN, since a later one can set the size of their product
        self.regular, self.common = self.script.read(REGULAR), self.script.random()

    def write(self, count: int) -> Script:
        graph, structure = self.graph, self.structure
        for node, size in self.quantities.items():
            graph.aim(node, self._around(size))
        for node, meeting in structure.meetings.items():
            if node in self.solved:  # the size of what it meets is not known
                continue
            graph.value(meeting.other)
            if meeting.scalar.parameters & structure.shaping & ~graph.known:
                for index in indices_of(meeting.scalar.parameters & ~self.free & ~graph.known):
                    graph.assign(index, None)
                graph.aim(meeting.scalar, self._target(node, meeting))
        for term in (term for term in structure.terms if term not in self.solved):
            self._match_height(term)
        for index in indices_of((1 << count) - 1 & ~graph.known):
            graph.assign(index, self.script.value(0.0) if structure.linear >> index & 1 else None)
        return self.script

    def _around(self, size: Any) -> Value:
        """The terms of a system of equations are often far less alike than those of one formula."""
        return self.script.either(0.7, self.script.between(0.15, 6.0), self.script.between(0.005, 200.0)) * size

    def _choose(self, index: int, values: Value | None) -> Value:
        """Where none is wanted (None or NaN), one of the size that the formula asks for."""
        script = self.script
        if not self.free >> index & 1:
            return script.settle(index, 0.0)
        if self.solved:  # few rates are negative, and most that are would blow up
            sizes = script.signed(self._around(self.sizes.get(index, 1.0)), 0.95)
        else:
            sizes = script.either(0.75, self.sizes.get(index, 1.0), 1.0)
            sizes = script.signed(
                sizes * script.between(script.either(0.6, 0.2, 0.01), script.either(0.8, 5.0, 50.0)), 0.85
            )
        values = sizes if values is None else values.unless_infinite(sizes) if self.rescaled >> index & 1 else values
        curved_and_bounded = (self.bounded & ~self.structure.linear) >> index & 1
        return script.settle(index, within_bounds(script, index, values) if curved_and_bounded else values)

    def _probes(self, node: Node) -> list[int]:
        """Those that show the range of a node, and its least size."""
        foci = {focus for index, focus in self.anchors.items() if node.parameters >> index & 1}
        return [*range(LANDMARKS), *(LANDMARKS + focus + self.foci * side for focus in foci for side in (0, 1))]

    def _extent(self, node: Node, of: Callable[[Value, int], Value] = lambda value, probe: value) -> Extent:
        return Extent([of(self.graph.value(node, probe), probe) for probe in self._probes(node)])

    def _target(self, node: Node, meeting: Meeting) -> Value:
        """Values of the scalar for which something happens within the data."""
        script, operation, other = self.script, node.operation, meeting.other
        if operation == "power" and node.operands[0] is other:
            steep = script.between(0.3, 10.0) / self._extent(other, lambda value, probe: value.log()).span
            return script.signed(script.either(0.75, script.between(0.15, 6.0), steep), 0.7)
        if operation == "power":
            return self._rate(meeting, self._extent(other)).exp()
        if operation in PRODUCTS:
            return self._factor_target(node, meeting)
        if operation not in SHIFTS:
            return script.between((extent := self._extent(other)).fine, 2 * extent.size)
        if not (meeting.use in PERIODIC and other.parameters):
            return self._position(node, meeting) * (-1 if operation == "add" else 1)
        if meeting.is_swept:
            return self._frequency(meeting, self._extent(other, lambda value, probe: self._factor(meeting, probe)))
        return (script.random() - 0.5) * (2 * math.pi / self._factor(meeting, 0))

    def _factor_target(self, node: Node, meeting: Meeting) -> Value:
        """By what the scalar, or its reciprocal, multiplies by the time that the product is used."""
        scalar_first, sign = node.operands[0] is meeting.scalar, 1 if meeting.exponent > 0 else -1
        side = -1 if node.operation == "divide" and scalar_first else 1
        extent = self._extent(meeting.other, lambda value, probe: (value**side * self._factor(meeting, probe)) ** sign)
        rate = self._frequency(meeting, extent) if meeting.use in PERIODIC else self._rate(meeting, extent)
        unknown = [factor.parameters & self.free & ~self.graph.known for factor, _ in meeting.factors]
        if any(mask and not mask & (self.structure.linear | meeting.scalar.parameters) for mask in unknown):
            rate = self.script.either(0.6, math.nan, rate)  # a later parameter of the same product can set its size
            self.rescaled |= meeting.scalar.parameters
        return rate if (scalar_first or node.operation == "multiply") == (sign > 0) else 1.0 / rate

    def _factor(self, meeting: Meeting, probe: int) -> Value:
        """The product of the factors that have values by now."""
        product = self.script.value(1.0)
        for node, power in meeting.factors:
            if not node.parameters & self.free & ~self.graph.known:
                value = self.graph.value(node, probe)
                product = product * value**power
        return product

    def _frequency(self, meeting: Meeting, extent: Extent) -> Value:
        """In a sum of several, as in a chirp or a plane wave, each has its own sign and shows in no spectrum."""
        script, nodes = self.script, ancestors([meeting.other])
        cycles = script.read(
            CYCLES, INPUTS + next(node.value for node in nodes if node.operation == "input"), len(script.steps)
        )
        if meeting.is_swept or (meeting.beside is not None and meeting.beside.varies):
            few = script.between(0.5, 1.5 * script.read(POINTS).then(ROOT))
            cycles = script.signed(script.either(0.6, few, cycles), 0.65)
        return 2 * math.pi * (script.signed(cycles) if meeting.paired else cycles) / extent.span

    def _rate(self, meeting: Meeting, extent: Extent) -> Value:
        """That which brings the product to about 1 somewhere, or to the size of what it is added to."""
        script, beside = self.script, meeting.beside
        is_height = not meeting.use and meeting.other.parameters  # of a shape, whose far tail sets no size
        shortest = extent.size / 20 if is_height else extent.fine
        length = script.between(shortest, 3 * script.either(0.7, extent.span, extent.size))
        if len(self.structure.parts) > 2 and meeting.other.parameters:
            # Many parts drawn one by one are never all right, so some candidates are a row of parts of one width.
            length = self.regular.choose(extent.span / self.foci * (self.common * math.log(0.03)).exp(), length)
        rate = script.signed(1.0 / length)
        if meeting.use == "exp":  # far more exponentials fall than rise
            falling = (extent.low + extent.high > 0.0).choose(-meeting.sign, meeting.sign) / length
            rate = (extent.low * extent.high < 0.0).choose(rate, script.signed(falling, 0.8))
        if meeting.use == "pole" and beside is None:  # a power, a root or a logarithm needs it positive
            rate = script.signed((meeting.sign * (extent.low + extent.high) > 0.0).choose(1.0, -1.0) / length, 0.9)
        if beside is None or beside.parameters & self.free & ~self.graph.known or meeting.use == "exp":
            return rate
        level = self._extent(beside).size * (script.between(1e-3, 1.0) if beside.varies else 1.0)
        return rate * (level > 0.0).choose(level, 1.0) ** (1 / abs(meeting.exponent))

    def _position(self, node: Node, meeting: Meeting) -> Value:
        """Where the sum passes through zero: at a point of interest, or somewhere outside the data."""
        script, other, extent = self.script, meeting.other, self._extent(meeting.other)
        self.turns[other] = self.turns.get(other, -1) + 1
        focus = self.turns[other] % self.foci
        self.anchors |= dict.fromkeys(indices_of(meeting.scalar.parameters & ~self.graph.known), focus)
        here, neighbour = (self.graph.value(other, LANDMARKS + focus + self.foci * side) for side in (0, 1))
        inside = here + (neighbour - here) * (script.random() - 0.5)
        reach = 10 if meeting.use == "pole" else 1  # which has no width, and so is felt at any distance
        distance = script.between(extent.fine / reach, 5 * reach * script.either(0.5, extent.span, extent.size))
        rises = (node.operation == "add" or node.operands[0] is other) == (meeting.sign > 0)
        below = (0.85 if rises else 0.15) if meeting.use == "pole" else 0.6  # a root or a logarithm needs it positive
        outside = script.either(below, extent.low - distance, extent.high + distance)
        return self.regular.choose(inside, script.either(0.2 if meeting.use == "pole" else 0.8, inside, outside))

    def _fitted_height(self, term: Node, values: list[Value], data: list[Value]) -> dict[int, Value] | None:
        """Parameters that scale the whole model to those data; or else shift it, as they do inside a logarithm."""
        pairs = (map(operator.mul, values, data), map(operator.mul, values, values), map(operator.sub, data, values))
        products, squares, gaps = (reduce(operator.add, each) for each in pairs)
        scaled = self.graph.changes(term, products / squares, False, self.free)
        return scaled or self.graph.changes(term, gaps / len(values), True, self.free)

    def _match_height(self, term: Node) -> None:
        """Give a part of the model that has no linear amplitude the size of the data, if its parameters can."""
        script, graph, probes = self.script, self.graph, [*self._probes(term), LANDMARKS]
        values = [graph.value(term, probe) for probe in probes]
        if len(self.structure.terms) == 1 and not self.structure.linear:
            changes = self._fitted_height(term, values, [script.read(PROBE, probe, OBSERVED) for probe in probes])
        else:
            ratio = script.between(0.1, 2.0) * script.read(LEVEL, OBSERVED) / Extent(values).size
            changes = graph.changes(term, ratio, False, self.free)
        for index, value in (changes or {}).items():
            graph.params[index] = script.settle(index, value.unless_infinite(graph.params[index]))


def _any_role(script: Script, focus: int, inputs: int) -> Value:
    """A place in x, a width, a rate, a level of y or a plain number."""
    place, span = script.read(PROBE, LANDMARKS + focus, INPUTS), script.read(LEVEL, INPUTS)
    for axis in range(1, inputs):
        other = script.random() < 1 / (axis + 1)
        place = other.choose(script.read(PROBE, LANDMARKS + focus, INPUTS + axis), place)
        span = other.choose(script.read(LEVEL, INPUTS + axis), span)
    width, level = span * script.between(0.01, 2.0), script.read(LEVEL, OBSERVED) * script.between(0.1, 2.0)
    plain = script.either(0.25, level, script.either(0.6, script.between(0.2, 5.0), script.between(1e-12, 1e6)))
    size = script.either(0.3, script.signed(1.0 / width, 0.7), script.signed(script.either(0.5, width, plain), 0.88))
    return script.either(0.27, place, size)


def draw_blindly(count: int, inputs: int, bounded: int, guessed: int, probed: Probed) -> Script:
    """For a model with no graph. A guess, however rough, is the best sign of a parameter's size."""
    script, pitches, foci, drawn = Script(), dict(probed.pitches), probed.foci, list[Value]()
    for index in range(count):
        focus = (probed.places & (1 << index) - 1).bit_count() if probed.places >> index & 1 else index
        value = _any_role(script, focus % foci, inputs)
        for earlier in (recent := drawn[-RELATED:]):
            value = script.either(0.15 / len(recent), abs(earlier) * script.between(1e-3, 1e3), value)
        if pitch := pitches.get(index):  # any other value could be an alias
            value = pitch.value * script.read(CYCLES, INPUTS, index) ** pitch.power
        if guessed >> index & 1:
            guess, reach = script.read(BOUND, START, index), script.between(0.3, 3.0)
            near = guess * (reach * (2.0 * script.random() - 1.0)).exp()
            value = (abs(guess) > 0.0).choose(script.either(0.25 if pitch else 0.55, near, value), value)
        if probed.places >> index & 1:
            value = script.either(0.7, script.read(PROBE, LANDMARKS + focus % foci, INPUTS), value)
        if index == min(pitches, default=None):  # a wave with all its signs reversed is the same
            value = abs(value) * (script.read(BOUND, START, index) < 0.0).choose(-1.0, 1.0)
        drawn.append(script.settle(index, within_bounds(script, index, value) if bounded >> index & 1 else value))
    return script
