"""The kernel for errors in both variables.

Each point first slides along x to where it is nearest to the curve, in units of its errors. What is
left is an ordinary residual, of variance σy² + Σ(σx ∂f/∂x)², so the solver never sees the shifts.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..graph.derivatives import gradient
from ..graph.nodes import Node
from ..records.layouts import INPUTS, OBSERVED
from .lanes import INTEGER, Lanes, Variable
from .machine import LANES
from .model_kernel import BlockRoutine

MOST_SLIDES = 100
# Where another part of the curve may be nearer, slides start from this many places on each side, out to REACH σx.
RESTARTS, REACH = 3, 4.5


def _dot(first: Sequence[Lanes], second: Sequence[Lanes]) -> Lanes:
    total = first[0] * second[0]
    for a, b in zip(first[1:], second[1:], strict=True):
        total = a.fma(b, total)
    return total


class _Foot(NamedTuple):
    """A place on the curve, seen from a point. All is in units of the point's errors."""

    shifts: list[Lanes]
    residual: Lanes
    tilts: list[Lanes]  # of the curve
    fitted: Lanes
    others: list[Lanes]

    @property
    def square(self) -> Lanes:
        """Of the distance."""
        return self.residual.fma(self.residual, _dot(self.shifts, self.shifts))

    @property
    def offset(self) -> Lanes:
        """The residual from the tangent, at the point's own x."""
        return self.residual + _dot(self.tilts, self.shifts)


class _Points:
    """One vector of points."""

    def __init__(self, routine: BlockRoutine, nodes: list[Node], point: int, columns: dict[int, int]) -> None:
        """``nodes`` are the value and its tangents. ``columns`` has each uncertain input and that of its errors."""
        self.routine, self.nodes, self.point = routine, nodes, point
        self.weight, self.observed = routine.weight(point), routine.column(OBSERVED, point)
        self.places = {index: routine.column(INPUTS + index, point) for index in columns}
        self.errors = [routine.column(INPUTS + index, point) for index in columns.values()]
        self.zero = routine.number(0)

    def foot(self, shifts: list[Lanes], others: Sequence[Node] = ()) -> _Foot:
        pairs = zip(self.places.items(), shifts, self.errors, strict=True)
        moved = {index: shift.fma(error, x) for (index, x), shift, error in pairs}
        fitted, *rest = self.routine.evaluate([*self.nodes, *others], self.point, moved)
        tilts = [tangent * error * self.weight for tangent, error in zip(rest, self.errors, strict=False)]
        return _Foot(shifts, (self.observed - fitted) * self.weight, tilts, fitted, rest[len(tilts) :])

    def leave_unless(self, wanted: Lanes, block: object) -> None:
        builder = self.routine.builder
        with builder.if_then(builder.not_(wanted.any())):
            builder.branch(block)

    def slide(self, start: list[Lanes], wanted: Lanes) -> tuple[list[Lanes], Lanes]:
        """The shifts to a locally nearest place, and the square of its distance: infinite unless ``wanted``."""
        zero = self.zero
        best, direction = [Variable(shift) for shift in start], [Variable(zero) for _ in start]
        cost, length, going = Variable(zero + math.inf), Variable(zero + 1), Variable(wanted.select(1, 0))
        # A shift smaller than the rounding of x changes nothing.
        pairs = zip(self.places.values(), self.errors, strict=True)
        resolutions = [(error > 0).select(4e-16 * x / error, 0) for x, error in pairs]
        least = _dot(resolutions, resolutions) + 1e-18
        with self.routine.loop(INTEGER(MOST_SLIDES)):
            old, active = [each.get() for each in direction], going.get().differs(0)
            foot = self.foot([step.fma(length.get(), base.get()) for step, base in zip(old, best, strict=True)])
            pull = foot.offset / (_dot(foot.tilts, foot.tilts) + 1)
            new = [tilt * pull - shift for tilt, shift in zip(foot.tilts, foot.shifts, strict=True)]
            # Gauss-Newton steps, with their length corrected by the secant rule, and cut back if they fail.
            better = active & (foot.square <= cost.get() * (1 + 1e-10) + 1e-20)
            secant = length.get() * _dot(old, old) / (_dot(old, old) - _dot(old, new))
            secant = (secant > 0).select(secant, 1)
            most = (length.get() < 0.1).select(length.get(), 10)  # a slide toward the end of a curve must stay cautious
            secant = (secant < most).select(secant, most)
            length.set(better.select(secant, active.select(0.25 * length.get(), length.get())))
            _update(better, [cost, *best, *direction], [foot.square, *foot.shifts, *new])
            steps = [each.get() * length.get() for each in direction]
            going.set((_dot(steps, steps) > least).select(going.get(), 0))
            self.leave_unless(going.get().differs(0), self.routine.after)
        return [each.get() for each in best], cost.get()

    def may_be_nearer(self, shifts: list[Lanes], reach: Lanes) -> Lanes:
        """Whether a nearer place may exist: this one is far, or the curve bends within the same distance."""
        tilts, plain = self.foot(shifts).tilts, reach <= 3
        for side in (reach, -reach):
            turn = [a - b for a, b in zip(tilts, self.foot([side] * len(shifts)).tilts, strict=True)]
            plain &= _dot(turn, turn) <= 0.25 * (_dot(tilts, tilts) + 1)
        return self.weight.differs(0) & ~plain

    def nearest(self) -> list[Lanes]:
        """The shifts to the nearest of the places that slides from several starts reach."""
        routine, zero, axes = self.routine, self.zero, len(self.errors)
        shifts, square = self.slide([zero] * axes, self.weight.differs(0))
        reach = (square < REACH * REACH).select(square.intrinsic("sqrt"), REACH)
        ambiguous = self.may_be_nearer(shifts, reach)
        best, lowest, turn = [Variable(each) for each in shifts], Variable(square), Variable(zero)
        with routine.loop(INTEGER(2 * RESTARTS * axes)):
            self.leave_unless(ambiguous, routine.after)
            axis = ((turn.get() + 0.5) / (2 * RESTARTS)).intrinsic("floor")
            shift = ((turn.get() + 0.5) / RESTARTS - 2 * axis - 1) * reach
            shifts, square = self.slide([axis.equals(k).select(shift, 0) for k in range(axes)], ambiguous)
            _update(square < lowest.get() * (1 - 1e-9), [lowest, *best], [square, *shifts])
            turn.set(turn.get() + 1)
        return [each.get() for each in best]


def _update(chosen: Lanes, variables: list[Variable], values: list[Lanes]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.set(chosen.select(value, variable.get()))


def orthogonal_kernel(value: Node, slopes: Sequence[Node], first_error: int, *uncertain: int) -> bytes:
    """The inputs ``uncertain`` have their errors in the inputs from ``first_error`` on."""
    tangents = gradient(value, [value.graph.leaf("input", index) for index in uncertain])
    routine = BlockRoutine([value, *slopes, *tangents])
    columns = {index: first_error + k for k, index in enumerate(uncertain)}
    with routine.loop(routine.size, LANES) as point:
        points = _Points(routine, [value, *tangents], point, columns)
        foot, used = points.foot(points.nearest(), slopes), points.weight.differs(0)
        shrink = 1 / (_dot(foot.tilts, foot.tilts) + 1).intrinsic("sqrt")
        residual = foot.offset * shrink
        # At a corner or an end of the curve, the tangent passes nearer than the curve does.
        smooth = foot.square <= residual * residual * (1 + 1e-9) + 1e-9
        distance = foot.square.intrinsic("sqrt")
        residual = smooth.select(residual, (foot.residual < 0).select(-distance, distance))
        shrink = smooth.select(shrink, abs(foot.residual) / distance)
        routine.write_weighted(0, point, foot.others, used.select(points.weight * shrink, 0))
        routine.write(len(slopes), point, used.select(residual, 0))
        routine.write(len(slopes) + 1, point, foot.fitted)
    return routine.finish()
