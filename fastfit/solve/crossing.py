"""Where a profile reaches a height, found with few evaluations and no trust in its shape.

Distances are in units of the expected one. Heights are the root of the rise over that of the rise
sought, so that a parabola is the line ``height = distance``, and the answer lies at a height of 1.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import NamedTuple

CROSSED, BOUND, OPEN, EDGE, LOST = range(5)
GROWTH = 4.0  # of the distance, from one trial to the next
FARTHEST = 1e6
MOST_TRIALS = 200
FAINT = 0.01  # a height too low to extrapolate from

# It yields distances, and is sent heights: infinity where the model is not finite, NaN where a refit failed.
Search = Generator[float, float, tuple[float, int]]


class _Trial(NamedTuple):
    distance: float
    height: float

    @property
    def miss(self) -> float:
        return abs(self.height - 1)


def _estimate(trial: _Trial, last: _Trial) -> float:
    """Of the crossing, by the secant rule on distance/height, which is nearly a straight line in the height."""
    if not FAINT < trial.height < math.inf:
        return math.inf
    guess = trial.distance / trial.height
    if FAINT < last.height < math.inf and last.height != trial.height:
        guess += (1 - trial.height) * (guess - last.distance / last.height) / (trial.height - last.height)
    return guess


def _outcome(
    trial: _Trial, last: _Trial, inside: _Trial, guess: float, outside: float, bound: float
) -> tuple[float, int] | None:
    """That of the search, if this trial ends it."""
    distance, miss = trial.distance, trial.miss
    if trial.height < 1:
        if distance >= bound:
            return bound, BOUND
        far = distance > 100 and distance >= 2 * inside.distance
        levelled = far and 1000 * abs(trial.height - inside.height) < miss
        if (levelled or distance > FARTHEST) and outside == bound == math.inf:
            return math.inf, OPEN
    if miss < 1e-7 or (miss < 1e-3 and miss * last.miss < 2e-5 and abs(guess - distance) < 0.01 * distance):
        return min(guess if miss > 1e-7 else distance, bound), CROSSED
    return None


def _next_distance(inside: float, outside: float, bound: float, guess: float, stalling: bool) -> float | None:
    """The guess where it is safe, or else a step outward or a bisection. None if the bracket has closed."""
    if outside == math.inf:
        farthest = max(GROWTH * inside, 1.0) if inside < FARTHEST else bound
        return min(guess if guess > inside and not (stalling and inside > 2) else farthest, farthest, bound)
    if outside - inside > 1e-9 * outside and outside > 1e-30:
        middle = 0.5 * (inside + outside) if inside else outside / GROWTH
        return guess if inside < guess < outside and not stalling else middle
    return None


def find_crossing(bound: float, zero: float) -> Search:
    """The distance of the first crossing, and how the search ended.

    ``bound`` and ``zero`` are the distances at which the parameter meets its bound and changes sign.
    """
    inside = last = _Trial(0.0, 0.0)
    distance, outside = min(1.0, bound), math.inf
    for _ in range(MOST_TRIALS):
        if distance > zero:  # many models are singular at zero or mirrored about it: a step across can miss a wall
            distance, zero = max(0.999 * zero, 0.5 * (inside.distance + zero)), math.inf
        trial = _Trial(distance, (yield distance))
        guess = _estimate(trial, last)
        if outcome := _outcome(trial, last, inside, guess, outside, bound):
            return outcome
        if trial.height < 1:
            inside, outside = trial, outside if distance < outside else math.inf
        else:
            outside = distance
        stalling, last = not trial.miss < 0.5 * last.miss, trial
        if (following := _next_distance(inside.distance, outside, bound, guess, stalling)) is not None:
            distance = following
        elif (height := (yield outside)) < 1:  # from so near a start, the refit found the valley again
            distance, outside = outside, math.inf
        else:
            return inside.distance, LOST if math.isnan(height) else EDGE if height - inside.height > 0.1 else CROSSED
    return math.nan, LOST
