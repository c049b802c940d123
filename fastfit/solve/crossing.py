"""Where a profile reaches a height, found with few evaluations and no trust in its shape.

Distances are in units of the expected one. Heights are the root of the rise over that of the rise
sought, so that a parabola is the line ``height = distance``, and the answer lies at a height of 1.
"""

from __future__ import annotations

import math
from collections.abc import Generator

CROSSED, BOUND, OPEN, EDGE, LOST = range(5)
GROWTH = 4.0  # of the distance, from one trial to the next
FARTHEST = 1e6
MOST_TRIALS = 200
FAINT = 0.01  # a height too low to extrapolate from

# It yields distances, and is sent heights: infinity where the model is not finite, NaN where a refit failed.
Search = Generator[float, float, tuple[float, int]]


def find_crossing(bound: float, zero: float) -> Search:
    """The distance of the first crossing, and how the search ended.

    ``bound`` and ``zero`` are the distances at which the parameter meets its bound and changes sign.
    """
    inside, inside_height, outside = 0.0, 0.0, math.inf
    last, last_height, last_miss = 0.0, 0.0, 1.0
    distance = min(1.0, bound)
    for _ in range(MOST_TRIALS):
        if distance > zero:  # many models are singular at zero or mirrored about it: a step across can miss a wall
            distance, zero = max(0.999 * zero, 0.5 * (inside + zero)), math.inf
        height = yield distance
        miss = abs(height - 1)
        if height < 1:
            levelled = distance > 100 and distance >= 2 * inside and 1000 * abs(height - inside_height) < miss
            if distance >= bound:
                return bound, BOUND
            if (levelled or distance > FARTHEST) and outside == bound == math.inf:
                return math.inf, OPEN
            inside, inside_height = distance, height
            outside = outside if distance < outside else math.inf
        else:
            outside = distance

        guess = math.inf
        if FAINT < height < math.inf:  # distance/height is nearly a straight line in the height
            guess = distance / height
            if FAINT < last_height < math.inf and last_height != height:
                guess += (1 - height) * (guess - last / last_height) / (height - last_height)
            if miss < 1e-7 or (miss < 1e-3 and miss * last_miss < 2e-5 and abs(guess - distance) < 0.01 * distance):
                return min(guess if miss > 1e-7 else distance, bound), CROSSED
        stalling = not miss < 0.5 * last_miss
        last, last_height, last_miss = distance, height, miss

        if outside == math.inf:
            farthest = max(GROWTH * inside, 1.0) if inside < FARTHEST else bound
            distance = min(guess if guess > inside and not (stalling and inside > 2) else farthest, farthest, bound)
        elif outside - inside > 1e-9 * outside and outside > 1e-30:
            middle = 0.5 * (inside + outside) if inside else outside / GROWTH
            distance = guess if inside < guess < outside and not stalling else middle
        elif (outside_height := (yield outside)) < 1:  # from so near a start, the refit found the valley again
            distance, outside = outside, math.inf
        else:
            return inside, LOST if math.isnan(
                outside_height
            ) else EDGE if outside_height - inside_height > 0.1 else CROSSED
    return math.nan, LOST
