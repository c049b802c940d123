"""Derivatives of special functions by their order or shape, which SciPy does not have, on whole vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .lanes import Lanes, iterate
from .vector_math import exp, sqrt

MOST_TERMS = 20_000  # a continued fraction takes about the root of its largest parameter
SETTLED = 1e-15  # the relative change at which it ends

Terms = tuple[Lanes, Lanes, Any, Any]  # a partial numerator and its derivative, then the same of the denominator


def _fraction_slope(first: Lanes, slope: Lanes, terms: Callable[[Lanes], Terms]) -> Lanes:
    """The derivative of log(b₀ + a₁/(b₁ + a₂/(b₂ + ...))), by Lentz's method (1976), differentiated term by term."""

    def step(n: Lanes, c: Lanes, c_slope: Lanes, d: Lanes, d_slope: Lanes, total: Lanes) -> tuple[Lanes, list[Lanes]]:
        """The slopes are those of the logarithms of Lentz's two ratios."""
        a, a_slope, b, b_slope = terms(n)
        inverse = 1 / c
        next_c, next_d = b + a * inverse, 1 / (b + a * d)
        c_slope = (b_slope + (a_slope - a * c_slope) * inverse) / next_c
        d_slope = -(b_slope + (a_slope + a * d_slope) * d) * next_d
        change = c_slope + d_slope
        going = (abs(next_c * next_d - 1) > SETTLED) | (abs(change) > SETTLED * (abs(total) + abs(c_slope)))
        return going, [n + 1, next_c, c_slope, next_d, d_slope, total + change]

    zero, start = first.like(0), slope / first
    return iterate(step, [first.like(1), first, start, zero, zero, start], MOST_TERMS)[-1]


def _lower_numerator(n: Lanes, a: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """What the lower gamma and the beta function share of the nth numerator (DLMF 8.9.1 and 8.17.23).

    Returns whether n is odd, the whole part of n/2, the factor, and its derivative by a.
    """
    half = (n * 0.5).intrinsic("floor")
    odd, inverse = n > half + half, 1 / ((a + n - 1) * (a + n))
    factor = odd.select(-(a + half), half) * inverse
    return odd, half, factor, (odd.select(-1, 0) - factor * (2 * (a + n) - 1)) * inverse


def gamma_fraction_slope(a: Lanes, x: Lanes, lower: Lanes) -> Lanes:
    """∂ log F/∂a, where the lower or else the upper incomplete gamma function is xᵃ exp(-x)/F."""
    below = lower.differs(0)

    def terms(n: Lanes) -> Terms:
        factor, slope = _lower_numerator(n, a)[2:]
        numerator = below.select(factor * x, n * (a - n)), below.select(slope * x, n)
        return *numerator, below.select(1, x - a + (2 * n + 1)), below.select(0, -1)

    return _fraction_slope(below.select(1, x - a + 1), below.select(0, -1), terms) + below.select(1 / a, 0)


def beta_fraction_slope(a: Lanes, b: Lanes, x: Lanes, by_a: Lanes) -> Lanes:
    """∂ log F by a or else by b, where the incomplete beta function is xᵃ(1 - x)ᵇ/F."""

    def terms(n: Lanes) -> Terms:
        odd, half, factor, slope = _lower_numerator(n, a)
        rest = odd.select(a + b + half, b - half)
        return factor * rest * x, (by_a * slope * rest + factor * odd.select(1, 1 - by_a)) * x, 1, 0

    return _fraction_slope(a.like(1), a.like(0), terms) + by_a / a


def bessel_k_log_slope(order: Lanes, x: Lanes) -> Lanes:
    """∂ log K/∂ν, by the trapezoidal rule on K = ∫ exp(-x cosh t) cosh νt dt, whose error falls exponentially."""
    size = abs(order)
    step = 0.6 / sqrt(sqrt(x.fma(x, size * size)) + 8)  # within the width of the integrand's peak
    growth, decay = exp(0.5 * step), exp(-2 * size * step)

    def add(t: Lanes, root: Lanes, fall: Lanes, total: Lanes, moment: Lanes) -> tuple[Lanes, list[Lanes]]:
        """``root`` is exp(t/2), and ``fall`` is exp(-2νt)."""
        rise = root - 1 / root
        term = exp(size * t - 0.5 * x * rise * rise)
        sums = [term.fma(1 + fall, total), (term * t).fma(1 - fall, moment)]
        return (term > 0.01 * SETTLED * total) & (x > 0), [t + step, root * growth, fall * decay, *sums]

    total, moment = iterate(add, [step, growth, decay, x.like(1), x.like(0)], MOST_TERMS)[-2:]
    return (moment / total).intrinsic("copysign", order)
