"""The Gauss-Newton steps of fits that lie one in each lane, written out for one number of parameters."""

from __future__ import annotations

import math
from functools import reduce
from operator import and_
from typing import Any

from ...compiler.lanes import INTEGER, Lanes, Routine, load
from ...compiler.machine import LANES
from ...compiler.vector_math import sqrt
from ...records.lane_rows import (
    COST,
    FRESH_COST,
    GAIN,
    GOING,
    ITERATIONS,
    LAST_GAIN,
    LEAST_SHRINKAGE,
    LEFT,
    LENGTH,
    MEASURED,
    MOST_STEPS,
    NEGLIGIBLE,
    OBJECTIVE,
    PARAMS,
    RADIUS,
    SETTLED,
    SIDE_BY_SIDE,
)
from ..solver import tuning

EXACT = 1e-26  # of the squared length of the parameters: a gain that may be only rounding
Triangle = dict[tuple[int, int], Lanes]  # the lower one of a symmetric matrix


class Rows:
    """One of the matrices of `Lockstep`, in `SIDE_BY_SIDE` vectors of fits at once. Each row is read once."""

    def __init__(self, routine: Routine, address: Any, size: Any) -> None:
        builder = routine.builder
        self._routine, self._known = routine, dict[int, Lanes]()
        self._addresses = [builder.add(address, builder.mul(size, INTEGER(k))) for k in range(SIDE_BY_SIDE)]

    def __getitem__(self, row: int) -> Lanes:
        if row not in self._known:
            routine = self._routine
            parts = [load(routine.builder, routine.pointer(each, LANES * row)) for each in self._addresses]
            while len(parts) > 1:
                parts = [a.shuffle(range(2 * a.width), b) for a, b in zip(parts[::2], parts[1::2], strict=True)]
            self._known[row] = parts[0]
        return self._known[row]

    def __setitem__(self, row: int, value: Lanes) -> None:
        self._known[row] = value
        for k, address in enumerate(self._addresses):
            value.shuffle(range(LANES * k, LANES * (k + 1))).store(self._routine.pointer(address, LANES * row))

    def put_where(self, chosen: Lanes, row: int, value: Lanes) -> None:
        self[row] = chosen.select(value, self[row])


def _most(a: Lanes, b: Lanes) -> Lanes:
    return (a > b).select(a, b)


def sweep(system: Triangle, free: list[Lanes]) -> Triangle:
    """The sweep operator (Goodnight, 1979) leaves minus the inverse, and below it the step and minus its gain.

    They are zero for a fixed parameter, and NaN if the system is ill-conditioned.
    """
    count = len(free)
    swept = system | {(count, count): system[0, 0].like(0)}
    for k in range(count):
        sound = swept[k, k] > tuning.GRAM_SAFE * system[k, k]
        inverse = free[k].select(sound.select(1 / swept[k, k], math.nan), 0)
        column = [swept[max(i, k), min(i, k)] for i in range(count + 1)]
        shares = [each * inverse for each in column]
        for i, j in swept:
            swept[i, j] = shares[i + j - k] if k in (i, j) else (-shares[i]).fma(column[j], swept[i, j])
        swept[k, k] = -inverse
    return swept


def gain_left(gain: Lanes, last: Lanes, least_shrinkage: Lanes) -> Lanes:
    """As the solver's kernel of that name."""
    rate = sqrt(_most(gain * (1 / last), least_shrinkage))
    steps = rate / (1 - rate)
    return gain * (last > 0).select((rate < tuning.SLOWEST_RATE).select(steps * steps, tuning.SLOWEST_LEFT), 1)


class LaneSteps(Routine):
    """``run(notes, state, bounds, swept, size)``: the addresses of the first vector's matrices, and their distance."""

    def __init__(self, count: int) -> None:
        super().__init__(5)
        *addresses, size = self.arguments
        self.count = count
        self.notes, self.state, self.bounds, self.swept = (Rows(self, address, size) for address in addresses)
        pairs = [(i, j) for i in range(count + 1) for j in range(i + 1)]
        self.system = {(i, j): self.state[PARAMS + 2 * count + i * (count + 1) + j] for i, j in pairs}
        self.fresh = self.notes[GAIN].equals(0)

    def review(self) -> Lanes:
        """Make the trial point the current one where its step gained what it should, as `review` would.

        The step must not be far longer by the effects at its end. Returns the lanes that are at their trial point.
        """
        notes, state, bounds, square = self.notes, self.state, self.bounds, self.notes[GAIN].like(0)
        for j in range(self.count):
            step = bounds[j] - state[PARAMS + j]
            square = (self.system[j, j] * step).fma(step, square)
        gained = notes[OBJECTIVE] - notes[FRESH_COST] >= tuning.POOR * notes[GAIN]
        longest = tuning.OVERREACH * notes[LENGTH]
        taken = ~self.fresh & gained & (square <= longest * longest)
        state[ITERATIONS] += taken.select(1, 0)
        state.put_where(taken, COST, notes[FRESH_COST])
        state.put_where(taken, LAST_GAIN, notes[GAIN])
        state.put_where(taken, RADIUS, tuning.GROWTH * notes[LENGTH])
        for j in range(self.count):
            state.put_where(taken, PARAMS + j, bounds[j])
        state[MEASURED] = (self.fresh | taken).select(1, 0)
        return self.fresh | taken

    def is_inside(self, j: int, step: Lanes) -> Lanes:
        """Whether a parameter's step is no leap, and begins and ends within its bounds."""
        value, lower, upper = (self.bounds[side * self.count + j] for side in range(3))
        ends = [value, value + step]
        within = (-_most(-ends[0], -ends[1]) > lower) & (_most(*ends) < upper)
        return (within | lower.equals(upper)) & (abs(step) <= tuning.LEAP * value.equals(0).select(1, abs(value)))

    def move(self, accepted: Lanes, steps: list[Lanes]) -> tuple[Lanes, Lanes]:
        """To the next trial point. Returns the squared lengths of the step and of the parameters."""
        length = size = steps[0].like(0)
        for j, step in enumerate(steps):
            value, row = self.bounds[j], PARAMS + self.count + j
            self.state[row] = metric = _most(accepted.select(self.system[j, j], 0), self.state[row])
            length, size = (metric * step).fma(step, length), (metric * value).fma(value, size)
            self.bounds[j] = value + step
        return length, size

    def write(self) -> None:
        count, notes, state = self.count, self.notes, self.state
        swept = sweep(self.system, [self.bounds[count + j] < self.bounds[2 * count + j] for j in range(count)])
        for (i, j), value in swept.items():
            self.swept[i * (count + 1) + j] = value
        accepted, gain, steps = self.review(), -swept[count, count], [swept[count, j] for j in range(count)]
        easy = reduce(and_, map(self.is_inside, range(count), steps), accepted)
        length, size = self.move(accepted, steps)
        radius_square = self.fresh.select(tuning.FIRST_REACH**2 * size, state[RADIUS] * state[RADIUS])
        easy &= (length <= (1 + tuning.RADIUS_SLACK) ** 2 * radius_square) & (state[ITERATIONS] + 1 < notes[MOST_STEPS])
        notes[LEFT] = gain_left(gain, state[LAST_GAIN], notes[LEAST_SHRINKAGE])
        negligible = notes[NEGLIGIBLE] * notes[FRESH_COST]
        notes[SETTLED] = (easy & (notes[LEFT] <= negligible)).select(1, 0)
        notes[GOING] = (easy & (notes[LEFT] > negligible) & (gain > EXACT * size)).select(1, 0)
        notes[OBJECTIVE], notes[GAIN], notes[LENGTH] = notes[FRESH_COST], gain, sqrt(length)


def steps_kernel(count: int) -> bytes:
    (routine := LaneSteps(count)).write()
    return routine.finish()
