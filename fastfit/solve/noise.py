"""The variance of data that have no sigma, where it decides their weight beside other measurements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..records.limits import FEWEST_DOF, LEAST_NOISE, LEAST_VARIANCE, SETTLED, SWUNG

MOST_REPEATS = 200  # of a fit, each with the variance that the last one left
PATIENCE, WEARY = 30, 1.5  # after so many, each asks for that much less: a redescending loss can go round a long cycle


def variance_of(squares: float, dof: float, mean_square: float) -> float:
    """Infinite if the data have no degrees of freedom. ``mean_square`` is the size of y, which sets a floor."""
    return float(max(squares / dof, LEAST_NOISE * mean_square + LEAST_VARIANCE)) if dof >= FEWEST_DOF else math.inf


class Settling:
    """Tells when some variances have come to rest."""

    def __init__(self, tolerance: float) -> None:
        self.slack: Any = SETTLED * tolerance
        self.change: Any = 0.0
        self.repeats = 0

    def has_ended(self, before: Any, after: Any) -> bool:
        change = np.log(np.divide(after, before))
        self.slack, self.change = self.slack * SWUNG ** (change * self.change < -0.5 * self.change**2), change
        self.repeats += 1
        self.slack *= WEARY if self.repeats > PATIENCE else 1.0
        return not np.any(abs(change) > self.slack)
