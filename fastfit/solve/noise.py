"""The variance of data that have no sigma, where it decides their weight beside other measurements."""

from __future__ import annotations

import math

from ..records.limits import FEWEST_DOF, LEAST_NOISE, LEAST_VARIANCE, SETTLED

MOST_REPEATS = 200  # of a fit, each with the variance that the last one left


def variance_of(squares: float, dof: float, mean_square: float) -> float:
    """Infinite if the data have no degrees of freedom. ``mean_square`` is the size of y, which sets a floor."""
    return float(max(squares / dof, LEAST_NOISE * mean_square + LEAST_VARIANCE)) if dof >= FEWEST_DOF else math.inf


def has_settled(last: float, variance: float, tolerance: float, repeat: int) -> bool:
    """Each repeat asks for less, since the fits have an error of their own."""
    return not abs(variance / last - 1) > SETTLED * tolerance * (1 + repeat**2)
