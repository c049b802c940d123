"""Special functions on whole vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from . import coefficients
from .lanes import Lanes, corrected, iterate
from .vector_math import atan2, clamp, cos, exact_product, exp, hypot, log, log1p, polynomial, rint, sin, sqrt

Pair = tuple[Lanes, Lanes]  # a complex number
POLE = 5.25  # of the rational approximation to the Faddeeva function, at -i times this
FAR = 1e300  # stands for infinity, at which that function is zero
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
STIRLING_FROM = 10  # the real part from which the series with those numbers has every digit
HANKEL_FROM = 5.0  # where Bessel functions change from a polynomial to a wave
MOST_SHIFTS = 100_000  # by which an argument is brought there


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


def log_ndtr(x: Lanes) -> Lanes:
    """The logarithm of the normal distribution function, whose lower tail does not underflow."""
    scaled = 0.5 * _erfcx_of_size(x * math.sqrt(0.5))
    size = clamp(x, -40, 40)
    upper = log1p(-scaled * exp(*exact_product(size * -0.5, size)))
    return (x < 0).select((x * -0.5).fma(x, log(scaled)), upper)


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


def _hankel_form(x: Lanes, even: Sequence[float], odd: Sequence[float]) -> Pair:
    """P and Q of Hankel's expansion, over √(πx). A Bessel function is a sum of those times a sine and a cosine."""
    inverse = 1 / abs(x)
    place, size = (inverse * inverse).fma(2 * HANKEL_FROM**2, -1), sqrt(inverse * (1 / math.pi))
    return polynomial(place, even) * size, polynomial(place, odd) * inverse * size


def bessel_j0(x: Lanes) -> Lanes:
    near = (x * x).fma(polynomial((x * x).fma(2 / HANKEL_FROM**2, -1), coefficients.J0), 1)
    (p, q), sine = _hankel_form(x, coefficients.P0, coefficients.Q0), (x < 0).select(-sin(x), sin(x))
    return (abs(x) < HANKEL_FROM).select(near, (p + q).fma(cos(x), (p - q) * sine))


def bessel_j1(x: Lanes) -> Lanes:
    near = x * (x * x).fma(polynomial((x * x).fma(2 / HANKEL_FROM**2, -1), coefficients.J1), 0.5)
    (p, q), cosine = _hankel_form(x, coefficients.P1, coefficients.Q1), (x < 0).select(-cos(x), cos(x))
    return (abs(x) < HANKEL_FROM).select(near, (p + q).fma(sin(x), (q - p) * cosine))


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


def trigamma(x: Lanes) -> Lanes:
    """In the same way."""
    reflected = x < 0.5
    start, pole = reflected.select(1 - x, x), math.pi / sin((x - rint(x)) * math.pi)
    inverse = 1 / (start + 10)
    total = inverse * inverse.fma(inverse.fma(polynomial(inverse * inverse, BERNOULLI), 0.5), 1)
    for step in range(10):
        total = total + 1 / ((start + step) * (start + step))
    return reflected.select(pole * pole - total, total)


def _log_and_inverse(x: Lanes, y: Lanes) -> list[Lanes]:
    size = hypot(x, y)
    return [log(size), atan2(y, x), x / size / size, -y / size / size]


def _complex_log_gamma(part: int, x: Lanes, y: Lanes) -> Lanes:
    """The real or imaginary part of log Γ(z), or else of ψ(z), by the recurrence and Stirling's series."""

    def shift(real: Lanes, *sums: Lanes) -> tuple[Lanes, list[Lanes]]:
        terms = zip(sums, _log_and_inverse(real, y), strict=True)
        return real + 1 < STIRLING_FROM, [real + 1, *(total - term for total, term in terms)]

    if (key := ("log_gamma", y)) not in x.derived:
        real, *sums = iterate(shift, [x, *[x.like(0)] * 4], MOST_SHIFTS)
        size, angle, u, v = _log_and_inverse((real < STIRLING_FROM).select(math.nan, real), y)
        square, orders = _times((u, v), (u, v)), list(enumerate(BERNOULLI, 1))
        series = _times((u, v), _at_complex_point(tuple(each / (2 * k * (2 * k - 1)) for k, each in orders), square))
        slope = _times(square, _at_complex_point(tuple(each / (2 * k) for k, each in orders), square))
        main = _times((real - 0.5, y), (size, angle))
        values = [main[0] - real + 0.5 * math.log(2 * math.pi) + series[0], main[1] - y + series[1]]
        values += [size - 0.5 * u - slope[0], angle - 0.5 * v - slope[1]]
        x.derived[key] = [value + total for value, total in zip(values, sums, strict=True)]
    return x.derived[key][part]


loggamma_real, loggamma_imag, psi_real, psi_imag = (partial(_complex_log_gamma, part) for part in range(4))


def lambert_w(x: Lanes, branch: Lanes) -> Lanes:
    """On the branch 0 or -1, and NaN where it is not real. By the iteration of Fritsch, Shafer and Crowley (1973).

    `cython_special` does not have it.
    """
    upper = branch.equals(0)
    p = sqrt(2 * x.fma(math.e, 1)) * upper.select(1, -1)
    first = upper.select(log1p(x), log(-x))
    second = log(upper.select(1 + first, -first))
    far = upper.select(first * (1 - second / (2 + first)), first - second + second / first)
    w = (x < -0.25).select(polynomial(p, (-1, 1, -1 / 3, 11 / 72)), far)
    for _ in range(3):
        z = log(x / w) - w
        q = 2 * (1 + w) * (1 + w + z * (2 / 3))
        change = z / (1 + w) * (q - z) / (q - 2 * z)
        w = ((abs(change) < 1) & (abs(p) > 1e-4)).select(w.fma(change, w), w)  # by the branch point the series is best
    return (abs(first).equals(math.inf) & (x >= 0)).select(first, w)
