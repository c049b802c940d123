"""Common models. Each is an ordinary callable with named parameters, and fits with no start.

A parameter that enters only as its absolute value, as the widths here do, is reported positive.

Examples
--------
>>> import numpy as np, fastfit as ff
>>> x = np.linspace(-3, 5, 40)
>>> ff.fit(ff.models.gaussian, x, ff.models.gaussian(x, 2, 1, 0.5, 7)).params.round(6)
array([2. , 1. , 0.5, 7. ])
"""

from .formulas import (
    decay,
    exponential,
    gaussian,
    gaussian_2d,
    hill,
    line,
    linear,
    logistic,
    lorentzian,
    michaelis_menten,
    polynomial,
    power_law,
    sine,
)
from .peaks import gaussian_peak, lorentzian_peak, pseudo_voigt_peak, voigt_peak

__all__ = [
    "decay",
    "exponential",
    "gaussian",
    "gaussian_2d",
    "gaussian_peak",
    "hill",
    "line",
    "linear",
    "logistic",
    "lorentzian",
    "lorentzian_peak",
    "michaelis_menten",
    "polynomial",
    "power_law",
    "pseudo_voigt_peak",
    "sine",
    "voigt_peak",
]
