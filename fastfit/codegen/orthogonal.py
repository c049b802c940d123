"""The kernel for errors in both variables.

Each point first slides along x to where it is nearest to the curve, in units of its errors. What is
left is an ordinary residual, of variance σy² + Σ(σx ∂f/∂x)², so the solver never sees the shifts.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..graph.derivatives import gradient
from ..graph.nodes import Node
from ..kernels.records import INPUTS, OBSERVED
from .lanes import INTEGER, Lanes, Variable
from .machine import LANES
from .model import BlockRoutine

MOST_SLIDES = 60


def _dot(first: Sequence[Lanes], second: Sequence[Lanes]) -> Lanes:
    total = first[0] * second[0]
    for a, b in zip(first[1:], second[1:], strict=True):
        total = a.fma(b, total)
    return total


def orthogonal_kernel(value: Node, slopes: Sequence[Node], first_error: int, *uncertain: int) -> bytes:
    """The inputs ``uncertain`` have their errors in the inputs from ``first_error`` on."""
    tangents = gradient(value, [value.graph.leaf("input", index) for index in uncertain])
    routine = BlockRoutine([value, *slopes, *tangents])
    builder = routine.builder
    with routine.loop(routine.size, LANES) as point:
        weight, observed = routine.weight(point), routine.column(OBSERVED, point)
        places = [routine.column(INPUTS + index, point) for index in uncertain]
        errors = [routine.column(INPUTS + first_error + k, point) for k in range(len(uncertain))]

        def linearise(shifts: list[Lanes], others: Sequence[Node]) -> tuple[Any, ...]:
            """At shifts in units of σx: the residual, the curve's tilts in those units, and other nodes."""
            moved = {
                index: shift.fma(error, x)
                for index, shift, error, x in zip(uncertain, shifts, errors, places, strict=True)
            }
            fitted, *rest = routine.evaluate([value, *tangents, *others], point, moved)
            tilts = [tangent * error * weight for tangent, error in zip(rest, errors, strict=False)]
            return (observed - fitted) * weight, tilts, fitted, rest[len(tilts) :]

        zero = routine.number(0)
        best, direction = [Variable(zero) for _ in uncertain], [Variable(zero) for _ in uncertain]
        cost, pace, going = Variable(routine.number(float("inf"))), Variable(zero + 1), Variable(zero + 1)
        # A shift smaller than the rounding of x changes nothing.
        grains = [(error > 0).select(4e-16 * x / error, 0) for x, error in zip(places, errors, strict=True)]
        least = _dot(grains, grains) + 1e-18
        with routine.loop(INTEGER(MOST_SLIDES)):
            done, old = routine.after, [each.get() for each in direction]
            shifts = [step.fma(pace.get(), base.get()) for step, base in zip(old, best, strict=True)]
            residual, tilts, _, _ = linearise(shifts, [])
            distance = residual.fma(residual, _dot(shifts, shifts))
            pull = (residual + _dot(tilts, shifts)) / (_dot(tilts, tilts) + 1)
            new = [tilt * pull - shift for tilt, shift in zip(tilts, shifts, strict=True)]
            # Gauss-Newton steps, with their length corrected by the secant rule, and cut back if they fail.
            better = going.get().differs(0) & (distance <= cost.get() * (1 + 1e-10) + 1e-20)
            secant = pace.get() * _dot(old, old) / (_dot(old, old) - _dot(old, new))
            secant = (secant > 0).select((secant < 10).select(secant, 10), 1)
            pace.set(better.select(secant, going.get().differs(0).select(0.25 * pace.get(), pace.get())))
            cost.set(better.select(distance, cost.get()))
            for variables, values in ((best, shifts), (direction, new)):
                for variable, fresh in zip(variables, values, strict=True):
                    variable.set(better.select(fresh, variable.get()))
            steps = [each.get() * pace.get() for each in direction]
            going.set((weight.differs(0) & (_dot(steps, steps) > least)).select(going.get(), 0))
            with builder.if_then(builder.not_(going.get().differs(0).any())):
                builder.branch(done)

        shifts = [each.get().fma(pace.get(), base.get()) for each, base in zip(direction, best, strict=True)]
        residual, tilts, fitted, columns = linearise(shifts, slopes)
        shrink = 1 / (_dot(tilts, tilts) + 1).intrinsic("sqrt")
        routine.write_weighted(0, point, columns, weight.differs(0).select(weight * shrink, 0))
        routine.write(len(slopes), point, weight.differs(0).select((residual + _dot(tilts, shifts)) * shrink, 0))
        routine.write(len(slopes) + 1, point, fitted)
    return routine.finish()
