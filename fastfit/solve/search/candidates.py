"""Random starts for the nonlinear parameters, each over the scales that its role and the data suggest."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from ...graph.nodes import Node
from ...records.layouts import LOWER, UPPER
from .algebra import Evaluation
from .magnitudes import magnitudes
from .roles import PERIODIC, SHIFTS, Meeting, Structure, bits
from .sample import Sample


class Drawer:
    """One round of candidates. Where ``kept`` is set, a candidate takes that parameter from ``base``."""

    def __init__(self, sample: Sample, structure: Structure, bounds: np.ndarray, rng: np.random.Generator) -> None:
        self.sample, self.structure, self.bounds, self.rng = sample, structure, bounds, rng
        self.sides = bounds[LOWER:].T.tolist()
        self.nonlinear = ~bits(structure.linear, bounds.shape[1]) & (bounds[LOWER] < bounds[UPPER])
        self.foci = max(len(structure.groups), 3)  # points of interest that a candidate has, each for another position

    def draw(self, base: np.ndarray, kept: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """``(candidates, count)``. Positions and frequencies lean toward what the residuals show."""
        sample, structure = self.sample, self.structure
        self.base, self.kept, self.size, self.residuals = base, kept, kept.shape[1], residuals
        self.positions: dict[Node, int] = {}
        # Many parts drawn one by one are never all right, so some candidates are a row of parts of one width.
        many = len(structure.groups) > 2
        self.regular = self._chance(0.5) & ~kept[self.nonlinear].any(axis=0) if many else np.zeros(self.size, bool)
        self.common = self.rng.random(self.size) if many else None
        points = sample.probes(residuals, self.foci, self.regular, self.rng)
        self.graph = graph = Evaluation(
            sample.constants, [row if row is None else row[points] for row in sample.inputs], self._settle
        )
        for index, (lower, upper) in enumerate(self.sides):
            if lower == upper:
                graph.assign(index, lower)
        for node, meeting in structure.meetings.items():
            other = graph.value(meeting.other)
            if meeting.scalar.parameters & ~graph.known:
                graph.aim(meeting.scalar, self._target(node, meeting, other))
        for term in structure.terms:
            self._match_height(term, sample.y[points])
        candidates = np.empty((self.size, len(base)))
        for index in range(len(base)):
            if not (graph.known | structure.linear) >> index & 1:
                graph.assign(index, None)
            candidates[:, index] = graph.params.get(index, min(max(0.0, self.sides[index][0]), self.sides[index][1]))
        return candidates

    def _chance(self, share: float) -> Any:
        return self.rng.random(self.size) < share

    def _between(self, low: Any, high: Any) -> np.ndarray:
        """Evenly in the logarithm."""
        return low * np.exp(self.rng.random(self.size) * np.log(high / low))

    def _signed(self, values: Any, positive: float = 0.5) -> np.ndarray:
        return np.where(self._chance(positive), values, -values)

    @cached_property
    def _magnitudes(self) -> np.ndarray:
        sample = self.sample
        return magnitudes(sample.source.program.nodes, self.bounds, sample.constants, sample.inputs, sample.y)

    def _settle(self, index: int, values: Any) -> Any:
        """Values within the bounds. Where none is wanted (None or NaN), one of the size that the formula asks for."""
        lower, upper = self.sides[index]
        if lower == upper:
            return lower
        if values is None or math.isnan(np.sum(values)):
            sizes = np.where(self._chance(0.75), self._magnitudes[index], 1.0)
            sizes *= self._between(np.where(self._chance(0.6), 0.2, 0.01), np.where(self._chance(0.8), 5.0, 50.0))
            sizes = self._signed(sizes, 0.85)
            values = sizes if values is None else np.where(np.isnan(values), sizes, values)
        if index in self.structure.reversals:
            values = abs(values) * (-1 if upper <= 0 or self.base[index] < 0 else 1)
        if lower > -math.inf or upper < math.inf:
            values = np.where((values < lower) | (values > upper), -values, values)
            outside = ~((values >= lower) & (values <= upper))
            if upper - lower < math.inf:
                anywhere = lower + (upper - lower) * self.rng.random(self.size)
                values = np.where(outside | self._chance(0.15), anywhere, values)
            else:
                edge, inward = (lower, 1) if lower > -math.inf else (upper, -1)
                values = np.where(outside, edge + inward * abs(values - edge) * self._between(0.01, 1.0), values)
        return np.where(self.kept[index], self.base[index], values)

    def _target(self, node: Node, meeting: Meeting, other: np.ndarray) -> Any:
        """Values of the scalar for which something happens within the data."""
        operation, scalar_first = node.operation, node.operands[0] is meeting.scalar
        if operation == "power" and not scalar_first:
            steep = self._between(0.3, 10.0) / _Extent(np.log(abs(other))).span
            return self._signed(np.where(self._chance(0.75), self._between(0.15, 6.0), steep), 0.7)
        if operation in SHIFTS and not (meeting.use in PERIODIC and meeting.other.parameters):
            return self._position(meeting, other) * (-1 if operation == "add" else 1)
        if operation == "power":
            return np.exp(self._rate(meeting, _Extent(other)))
        factor, pending = self._factor(meeting)
        if meeting.is_swept and operation in SHIFTS:
            return self._frequency(meeting, _Extent(factor))
        if operation in SHIFTS:
            return (self.rng.random(self.size) - 0.5) * (2 * math.pi / factor)
        if operation not in ("multiply", "divide"):
            extent = _Extent(other)
            return self._between(extent.fine, 2 * extent.size)
        # What the scalar, or its reciprocal, multiplies by the time that the product is used.
        lever = (1 / other if operation == "divide" and scalar_first else other) * factor
        extent = _Extent(lever if meeting.exponent > 0 else 1 / lever)
        rate = self._frequency(meeting, extent) if meeting.use in PERIODIC else self._rate(meeting, extent)
        if pending:  # a later parameter of the same product can set its size
            rate = np.where(self._chance(0.6), np.nan, rate)
        return rate if (scalar_first or operation == "multiply") == (meeting.exponent > 0) else 1 / rate

    def _factor(self, meeting: Meeting) -> tuple[Any, bool]:
        """The product of the factors that have values by now, and whether one waits for a nonlinear parameter."""
        product, pending = 1.0, False
        for node, power in meeting.factors:
            if unknown := node.parameters & ~self.graph.known:
                pending |= not unknown & (self.structure.linear | meeting.scalar.parameters)
            else:
                value = self.graph.value(node)
                product = product * np.power(value if node.varies and abs(power) == 1 else abs(value), power)
        return product, pending

    def _frequency(self, meeting: Meeting, extent: _Extent) -> Any:
        """In a sum of several, as in a chirp or a plane wave, each has its own sign and shows in no spectrum."""
        cycles = self.sample.cycles(self.residuals, meeting.other, self.size, self.rng)
        if meeting.is_swept or (meeting.beside is not None and meeting.beside.varies):
            few = self._between(0.5, 1.5 * math.sqrt(self.sample.points))
            cycles = self._signed(np.where(self._chance(0.6), few, cycles), 0.65)
        return 2 * math.pi * cycles / extent.span

    def _rate(self, meeting: Meeting, extent: _Extent) -> Any:
        """That which brings the product to about 1 somewhere, or to the size of what it is added to."""
        longest = 3 * np.where(self._chance(0.7), extent.span, extent.size)
        rate, beside = self._signed(1 / self._between(extent.fine, longest)), meeting.beside
        if self.common is not None and meeting.other.parameters:
            width = extent.span / self.foci * 0.03**self.common
            rate = np.where(self.regular, np.copysign(1 / width, rate), rate)
        if beside is None or beside.parameters & ~self.graph.known or meeting.use == "exp":
            return rate
        level = np.abs(self.graph.value(beside))
        level = self._between(1e-3 * level.mean(axis=0), level.max(axis=0)) if beside.varies else level
        return rate * np.where(level > 0, level, 1.0) ** (1 / abs(meeting.exponent))

    def _position(self, meeting: Meeting, other: np.ndarray) -> np.ndarray:
        """Where the sum passes through zero: at a point of interest, or somewhere outside the data."""
        turn = self.positions[meeting.other] = self.positions.get(meeting.other, -1) + 1
        here, neighbour = other[turn % self.foci], other[turn % self.foci + self.foci]
        extent = _Extent(other)
        inside = here + (neighbour - here) * (self.rng.random(self.size) - 0.5)
        distance = self._between(extent.fine, 5 * np.where(self._chance(0.5), extent.span, extent.size))
        outside = np.where(self._chance(0.6), extent.low - distance, extent.high + distance)
        return np.where(self._chance(0.2 if meeting.use == "pole" else 0.8) | self.regular, inside, outside)

    def _match_height(self, term: Node, y: np.ndarray) -> None:
        """Give a part of the model that has no linear amplitude the size of the data, if its parameters can."""
        graph, structure = self.graph, self.structure
        values = np.broadcast_to(graph.value(term), y.shape)
        if len(structure.terms) == 1 and not structure.linear:
            ratio = (values * y).sum(axis=0) / (values * values).sum(axis=0)
        else:
            ratio = self._between(0.1, 2.0) * np.ptp(self.sample.y) / abs(values).max(axis=0)
        movable = sum(1 << index for index, (lower, upper) in enumerate(self.sides) if lower < upper)
        for index, value in (graph.changes(term, ratio, False, movable) or {}).items():
            graph.params[index] = np.where(np.isfinite(value), np.clip(value, *self.sides[index]), graph.params[index])


class _Extent:
    """The range of a varying node over the probed points, for each candidate."""

    def __init__(self, values: np.ndarray) -> None:
        values = np.where(np.isfinite(values), values, np.nan)
        self.low, self.high = np.fmin.reduce(values), np.fmax.reduce(values)
        self.size = np.maximum(self.high, -self.low)
        self.span = np.where(self.high > self.low, self.high - self.low, self.size)
        nearest = np.fmin.reduce(np.where(values == 0, np.nan, abs(values)))
        self.fine = np.maximum(np.fmin(nearest, self.span / 20), 1e-12 * self.span)
