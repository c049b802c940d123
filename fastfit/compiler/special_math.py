"""Special functions on whole vectors."""

from __future__ import annotations

import math
from functools import partial

from . import coefficients
from .lanes import Lanes, corrected
from .vector_math import clamp, cos, exact_product, exp, log, polynomial, rint, sin

Pair = tuple[Lanes, Lanes]  # a complex number
POLE = 5.25  # of the rational approximation to the Faddeeva function, at -i times this
FAR = 1e300  # stands for infinity, at which that function is zero
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def _erfcx_of_size(x: Lanes) -> Lanes:
    size = abs(x)
    return polynomial(1 - 8 / (size + 4), coefficients.ERFCX) / size.fma(2, 1)


def _exp_square(x: Lanes, sign: float) -> Lanes:
    size = clamp(x, -30, 30)
    return exp(*exact_product(size * sign, size))


def erfcx(x: Lanes) -> Lanes:
    positive = _erfcx_of_size(x)
    return (x < 0).select(_exp_square(x, 1).fma(2, -positive), positive)


def erfc(x: Lanes) -> Lanes:
    tail = _erfcx_of_size(x) * _exp_square(x, -1)
    return (x < 0).select(2 - tail, tail)


def erf(x: Lanes) -> Lanes:
    far = (1 - erfc(abs(x))).intrinsic("copysign", x)
    return (abs(x) < 1).select(x.fma(polynomial(x * x, coefficients.ERF), x), far)


def _times(z: Pair, w: Pair) -> Pair:
    return z[0].fma(w[0], -(z[1] * w[1])), z[0].fma(w[1], z[1] * w[0])


def _at_complex_point(ascending: tuple[float, ...], z: Pair) -> Pair:
    """A real polynomial, by division by the real quadratic that has z as a root (Knuth, TAOCP 4.6.4)."""
    twice, norm = z[0] + z[0], -z[0].fma(z[0], z[1] * z[1])
    linear, constant = z[0].like(ascending[-1]), z[0].like(ascending[-2])
    for term in ascending[-3::-1]:
        linear, constant = twice.fma(linear, constant), norm.fma(linear, term)
    return z[0].fma(linear, constant), z[1] * linear


def _upper_faddeeva(x: Lanes, y: Lanes) -> list[Lanes]:
    """w and w' for y ≥ 0, by Weideman's rational series (1994), in u = 1/(L - iz).

    With the terms in u and u² taken out of the series, w' = 2i/√π - 2zw does not cancel far from the centre.
    """
    x, height, edge = clamp(x, -FAR, FAR), clamp(y, 0, FAR) + POLE, 1 / math.sqrt(math.pi)
    inverse = 1 / height.fma(height, x * x)
    u = (height * inverse, x * inverse)
    square = _times(u, u)
    series = _at_complex_point(coefficients.FADDEEVA, (u[0].fma(2 * POLE, -1), u[1] * (2 * POLE)))
    tail = _times(series, u)
    value = _times(square, (tail[0] + POLE * edge, tail[1]))
    slope = _times(square, (tail[0].fma(POLE, POLE * POLE * edge - series[0]), tail[1].fma(POLE, -series[1])))
    real = u[0].fma(edge, value[0])
    return [(real < 0).select(0, real), u[1].fma(edge, value[1]), slope[1] * -2, slope[0] * 2]


def _reflected_faddeeva(x: Lanes, y: Lanes, upper: list[Lanes]) -> list[Lanes]:
    """For y ≤ 0, by w(z) = 2 exp(-z²) - w(-z). On the real axis, the real part is exp(-x²) to every digit."""
    size = exp((y - x) * (y + x))
    x = size.equals(0).select(0, x)  # no angle matters, and it may be infinite
    angle = x * y * -2
    bell = (size * cos(angle) * 2, size * sin(angle) * 2)
    rise = _times((x * -2, y * -2), bell)
    below = (bell[0] - upper[0], bell[1] - upper[1], rise[0] + upper[2], rise[1] + upper[3])
    return [(y < 0).select(value, on_axis) for value, on_axis in zip(below, (size, *upper[1:]), strict=True)]


def _faddeeva(part: int, x: Lanes, y: Lanes) -> Lanes:
    """The real or imaginary part of w(z) = exp(-z²) erfc(-iz), or else of w'(z). The error is relative to |w|."""
    if (key := ("faddeeva", y)) not in x.derived:
        upper = _upper_faddeeva((y < 0).select(-x, x), abs(y))
        x.derived[key] = corrected(y <= 0, upper, lambda: _reflected_faddeeva(x, y, upper))
    return x.derived[key][part]


wofz_real, wofz_imag, wofz_slope_real, wofz_slope_imag = (partial(_faddeeva, part) for part in range(4))


def bessel_j0(x: Lanes) -> Lanes:
    return x.each("j0") + (x - x)  # NaN at infinity, as in SciPy


def bessel_j1(x: Lanes) -> Lanes:
    return x.each("j1") + (x - x)


def gammaln(x: Lanes) -> Lanes:
    return x.equals(-math.inf).select(x, x.each("lgamma"))


def digamma(x: Lanes) -> Lanes:
    """By reflection, ten steps of the recurrence, and the asymptotic series."""
    reflected = x < 0.5
    start, angle = reflected.select(1 - x, x), (x - rint(x)) * math.pi
    total = reflected.select(-math.pi * cos(angle) / sin(angle), 0)
    for step in range(10):
        total = total - 1 / (start + step)
    inverse = 1 / (start + 10)
    series = polynomial(inverse * inverse, [number / (2 * k + 2) for k, number in enumerate(BERNOULLI)])
    return total + log(start + 10) - inverse * inverse.fma(series, 0.5)
