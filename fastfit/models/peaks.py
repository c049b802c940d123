"""Peaks of a given area, with no offset, to be added together."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .formulas import as_floats

STEEPNESS = 4 * math.log(2)  # with which exp(-STEEPNESS*u**2) has a full width of 1 at half its height
GAUSSIAN_HEIGHT, LORENTZIAN_HEIGHT = math.sqrt(STEEPNESS / math.pi), 2 / math.pi  # at an area and a width of 1


def _gaussian(u: Any) -> Any:
    return GAUSSIAN_HEIGHT * np.exp(-STEEPNESS * u**2)


def _lorentzian(u: Any) -> Any:
    return LORENTZIAN_HEIGHT / (1 + 4 * u**2)


def gaussian_peak(x: Any, area: float, center: float, fwhm: float) -> Any:
    """A normal curve of that area and full width at half maximum."""
    return area / abs(fwhm) * _gaussian((as_floats(x) - center) / abs(fwhm))


def lorentzian_peak(x: Any, area: float, center: float, fwhm: float) -> Any:
    """A Lorentzian of that area and full width at half maximum."""
    return area / abs(fwhm) * _lorentzian((as_floats(x) - center) / abs(fwhm))


def pseudo_voigt_peak(x: Any, area: float, center: float, fwhm: float, fraction: float) -> Any:
    """``(1 - fraction)*gaussian_peak + fraction*lorentzian_peak``, both of the same width."""
    u = (as_floats(x) - center) / abs(fwhm)
    return area / abs(fwhm) * ((1 - fraction) * _gaussian(u) + fraction * _lorentzian(u))


def voigt_peak(x: Any, area: float, center: float, sigma: float, gamma: float) -> Any:
    """A Gaussian of standard deviation ``sigma``, convolved with a Lorentzian of half width ``gamma``."""
    from scipy.special import voigt_profile

    return area * voigt_profile(as_floats(x) - center, abs(sigma), abs(gamma))
