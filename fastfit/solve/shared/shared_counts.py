"""The errors of a global fit to counts, where a mean near zero makes Fisher's information claim too much.

The rows' own fits allow for that (`kernels.solver.empty_bins`). For a common parameter, the profile is followed.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...records.layouts import LOWER, START, UPPER
from ...records.status import CONVERGED
from ..crossing import CROSSED, find_crossing
from .projection import Profile

UNDERSTATED = 0.5  # the rise of the deviance over one of Fisher's errors, below which that error is not reported
STRAIGHT = 0.35  # the rise half way to a rise of 1, from which the fit is at a bound: 1/4 on a parabola, 1/2 on a line


class Reach(NamedTuple):
    """Where the deviance has risen by 1, along the profile of a common parameter."""

    rows: np.ndarray  # the outcomes there
    pressed: bool


def profile_reach(profile: Profile, outcomes: np.ndarray, bounds: np.ndarray, direction: np.ndarray) -> Reach | None:
    """None if one of Fisher's errors, the ``direction``, goes about as far."""
    used, floor = profile.used, outcomes["cost"][profile.used].sum()

    def rise(distance: float) -> float:
        params = bounds[START] + distance * direction
        if not ((bounds[LOWER] <= params) & (params <= bounds[UPPER])).all():
            return math.inf
        rows = profile.refit(params)[used]
        return max(rows["cost"].sum() - floor, 0.0) if (rows["status"] == CONVERGED).all() else math.inf

    height, side = min((rise(side), side) for side in (1, -1))
    if height >= UNDERSTATED:
        return None
    search = find_crossing(math.inf, math.inf)
    distance = next(search)
    try:
        while True:
            distance = search.send(math.sqrt(rise(side * distance)))
    except StopIteration as end:
        distance, ending = end.value
    if ending != CROSSED:
        return None
    rows = profile.refit(bounds[START] + side * distance * direction)[used]
    return Reach(rows, rise(0.5 * side * distance) > STRAIGHT)
