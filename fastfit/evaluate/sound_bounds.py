"""Keeping a plain Python model off a bound at which its formula loses its digits, as ``(1 + b*t)**(1/b)`` does at 0.

Differences of such values are noise, and the noise has minima of its own. A second difference shows it: toward the
bound, with a spacing that shrinks in step, that of a sound formula falls and that of a fragile one turns to rise.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

NEAR = 1e-3  # of the way from a bound to the start, within which a fit has ended near that bound
DECADES = 12  # that are tried, from the start toward the bound
TOLERABLE = 1e-10  # the relative noise in values from which differences can still be taken
SPACING = 0.00731  # of the distance to the bound. A round share would meet the same rounding three times


def _roughness(call: Callable[..., Any], params: np.ndarray, j: int, bound: float, distance: float) -> float:
    """The largest second difference at that distance from a bound, relative to the values."""
    moved, rows = params.copy(), []
    with suppress(ArithmeticError, ValueError):  # this is our probe, not a point of the fit
        for turn in (-1, 0, 1):
            moved[j] = bound + distance * (1 + turn * SPACING)
            rows.append(np.nan_to_num(call(moved), posinf=0, neginf=0))
        return float(abs(rows[0] - 2 * rows[1] + rows[2]).max() / (abs(rows[1]).max() or 1))
    return math.inf


def _sound_bound(roughness: Callable[[float], float], bound: float, reach: float, tolerable: float) -> float:
    """The last place before the noise rises past what is tolerable; the bound, if it is never or always past it."""
    if roughness(reach * 10.0**-DECADES) <= tolerable:
        return bound
    last = math.inf
    for decade in range(1, DECADES + 1):
        rough = roughness(reach * 10.0**-decade)
        if rough > tolerable >= last:
            return bound + reach * 10.0 ** (1 - decade)
        last = rough
    return bound


def sound_bounds(
    call: Callable[..., Any], params: np.ndarray, bounds: np.ndarray, precision: float
) -> np.ndarray | None:
    """The bounds for a new fit, if this one ended near a bound that must be kept off."""
    narrowed, tolerable = None, max(TOLERABLE, 100 * precision)
    for j, (value, start, *sides) in enumerate(zip(params.tolist(), *bounds.tolist(), strict=True)):
        for side, bound in enumerate(sides, 1):
            if abs(value - bound) < NEAR * abs(start - bound) < math.inf:
                sound = _sound_bound(partial(_roughness, call, params, j, bound), bound, start - bound, tolerable)
                if sound != bound:
                    narrowed = bounds.copy() if narrowed is None else narrowed
                    narrowed[side, j] = sound
    return narrowed
