"""Elementary functions on whole vectors, named as in NumPy.

``exp``, ``log``, ``power``, ``sin`` and ``cos`` are within 2 ulp over all of float64.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from . import coefficients
from .lanes import Lanes, corrected

# Adding this rounds to a whole number, and leaves that number in the low bits.
ROUNDER = 1.5 * 2.0**52
SIGN = -(2**63)
LN2 = (math.log(2), 2.3190468138462996e-17)
SHORT_LN2 = (0.6931471805598903, 5.497923018708371e-14)  # the first times any exponent is exact
SMALLEST_NORMAL = 2.0**-1022
HALF_PI = (math.pi / 2, 6.123233995736766e-17, -1.4973849048591698e-33)


def polynomial(x: Lanes, ascending: Sequence[float]) -> Lanes:
    """Horner's rule on the even and the odd terms apart, which halves the wait for the result."""
    square = x * x
    halves = []
    for terms in (ascending[0::2], ascending[1::2]):
        total = x.like(terms[-1])
        for term in terms[-2::-1]:
            total = total.fma(square, term)
        halves.append(total)
    return halves[1].fma(x, halves[0])


def clamp(x: Lanes, low: float, high: float) -> Lanes:
    x = (x < low).select(low, x)
    return (x > high).select(high, x)


def _reduce(x: Lanes, bias: int, low_part: Lanes | None = None) -> tuple[Lanes, Lanes]:
    """``(m, k + bias)`` with ``exp(x) = (1 + m) 2**k``. The second is in the low bits of an integer."""
    shifted = x.fma(1 / LN2[0], ROUNDER + bias)
    turns = shifted - (ROUNDER + bias)
    r = turns.fma(-LN2[1], turns.exact_fma(-LN2[0], x))
    if low_part is not None:
        r = r + low_part
    return polynomial(r, coefficients.EXP).fma(r * r, r), shifted.bits()


def _exp_parts(x: Lanes, low_part: Lanes | None = None) -> tuple[Lanes, Lanes, Lanes]:
    """``(m, a, b)`` with ``exp(x) = (1 + m) a b``. Two powers of two reach subnormals and infinity."""
    excess, exponent = _reduce(x, 2046, low_part)
    half = exponent >> 1
    return excess, (half << 52).floats(), ((exponent - half) << 52).floats()


def exp(x: Lanes, low_part: Lanes | None = None) -> Lanes:
    excess, first, second = _exp_parts(clamp(x, -746, 710), low_part)
    return excess.fma(first, first) * second


def expm1(x: Lanes) -> Lanes:
    excess, first, second = _exp_parts(clamp(x, -40, 710))
    return excess.fma(first, first - 1 / second) * second


def tanh(x: Lanes) -> Lanes:
    rise = expm1(2 * clamp(abs(x), 0, 20))
    return (rise / (rise + 2)).intrinsic("copysign", x)


def _split(x: Lanes) -> tuple[Lanes, Lanes]:
    """``(k, f)`` with ``x = 2**k (1 + f)`` and ``1 + f`` between √½ and √2, for positive normal x."""
    root_half = 0x3FE6A09E667F3BCD
    shifted = x.bits() + ((1023 << 52) - root_half)
    exponent = ((shifted >> 52) | (1075 << 52)).floats() - (2**52 + 1023)
    return exponent, ((shifted & (2**52 - 1)) + root_half).floats() - 1


def _log_limits(x: Lanes, regular: Lanes) -> Lanes:
    return (x > 0).select((x < math.inf).select(regular, x), x.equals(0).select(-math.inf, math.nan))


def _log_series(z: Lanes) -> Lanes:
    """log((1 + s)/(1 - s))/s - 2, of z = s²."""
    return polynomial(z, (2 / 3, *coefficients.LOG)) * z


def log(x: Lanes) -> Lanes:
    if "log" not in x.derived:
        subnormal = x < SMALLEST_NORMAL
        exponent, f = _split(subnormal.select(x * 2.0**54, x))
        exponent, s = subnormal.select(exponent - 54, exponent), f / (f + 2)
        # log(1 + f) = 2s + s series, and 2s = f - s f keeps the leading term exact.
        small = s.fma(_log_series(s * s) - f, exponent * LN2[1])
        x.derived["log"] = _log_limits(x, exponent.exact_fma(LN2[0], f + small))
    return x.derived["log"]


def log1p(x: Lanes) -> Lanes:
    whole = x + 1
    lost = (x - (whole - 1)) / whole
    return log(whole) + (abs(lost) < 1).select(lost, 0)


def _ordered_sum(large: Lanes, small: Lanes) -> tuple[Lanes, Lanes]:
    total = large + small
    return total, small - (total - large)


def exact_product(a: Lanes, b: Lanes | float) -> tuple[Lanes, Lanes]:
    product = a * b
    return product, a.exact_fma(b, -product)


def _long_log(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """log(x) as a sum of two floats, for positive normal x; and the one term that is no better than a float."""
    exponent, f = _split(x)
    inverse = 2 / (f + 2)
    twice = f * inverse
    s = twice * 0.5
    whole, tail = exponent * SHORT_LN2[0], s * _log_series(s * s)
    high, low = _ordered_sum(whole, twice)
    lost = (-s).exact_fma(f, f - twice) * inverse.fma(s * s, inverse)  # in rounding s, carried through the series
    return *_ordered_sum(high, tail + exponent.fma(SHORT_LN2[1], low + lost)), tail


def log2(x: Lanes) -> Lanes:
    return _scaled_log(x, (1.4426950408889634, 2.0355273740931033e-17))


def log10(x: Lanes) -> Lanes:
    return _scaled_log(x, (0.4342944819032518, 1.098319650216765e-17))


def _scaled_log(x: Lanes, factor: tuple[float, float]) -> Lanes:
    """log(x) times a sum of two floats, rounded once, so that it is a whole number at each power of the base."""
    subnormal = x < SMALLEST_NORMAL
    high, low, _ = _long_log(subnormal.select(x * 2.0**54, x))
    shift = subnormal.select(-54, 0)
    high, lost = _ordered_sum(high, shift * SHORT_LN2[0])
    low = low + shift.fma(SHORT_LN2[1], lost)
    return _log_limits(x, high.exact_fma(factor[0], low.fma(factor[0], high * factor[1])))


def power(x: Lanes, y: Lanes) -> Lanes:
    size = abs(x)
    high, low, tail = _long_log(size)
    product, product_low = exact_product(y, high)
    excess, exponent = _reduce(product, 1023, y.fma(low, product_low))
    scale = (exponent << 52).floats()
    result = excess.fma(scale, scale)
    precise = (abs(product) < 700) & (abs(y * tail) < 0.1) & (size < math.inf)

    def special_cases() -> list[Lanes]:
        # Bases that are zero or negative come in runs, as before an onset. The rest are rare, and go to the C library.
        undefined = floor(y).differs(y) & (x < 0) & (x > -math.inf)
        extreme = (x.bits().equals(0) | x.equals(math.inf)) & (abs(y) > 0)
        signed = floor(y * 0.5).differs(y * 0.5).select(result.intrinsic("copysign", x), result)
        value = undefined.select(math.nan, extreme.select(((y > 0) ^ (x > 0)).select(0, math.inf), signed))
        rare = ~(undefined | extreme | (precise & (size >= SMALLEST_NORMAL)))
        return corrected(rare, [value, _log_limits(x, high)], lambda: [x.each("pow", y), x.each("log")])

    value, logarithm = corrected(~(precise & (x >= SMALLEST_NORMAL)), [result, high], special_cases)
    x.derived.setdefault("log", logarithm)
    return value


def _sin_cos(x: Lanes) -> list[Lanes]:
    if "sin_cos" in x.derived:
        return x.derived["sin_cos"]
    shifted = x.fma(2 / math.pi, ROUNDER)
    turns = shifted - ROUNDER
    r = turns.exact_fma(-HALF_PI[0], x)
    second, second_low = exact_product(turns, -HALF_PI[1])
    rough, low = _ordered_sum(r, second)
    low = turns.fma(-HALF_PI[2], low + second_low)
    z = rough * rough
    sine = rough + (rough * z).fma(polynomial(z, coefficients.SIN), low)
    cosine = z.fma(z.fma(polynomial(z, coefficients.COS), -0.5), -(rough * low)) + 1
    quadrant = shifted.bits()
    swap = (quadrant << 63) < 0
    usual = [
        (swap.select(cosine, sine).bits() ^ ((quadrant << 62) & SIGN)).floats(),
        (swap.select(sine, cosine).bits() ^ (((quadrant + 1) << 62) & SIGN)).floats(),
    ]
    # Three pieces of π/2 cannot reduce a huge argument; the C library carries a thousand bits.
    x.derived["sin_cos"] = corrected(abs(x) > 2.0**40, usual, lambda: [x.each("sin"), x.each("cos")])
    return x.derived["sin_cos"]


def sin(x: Lanes) -> Lanes:
    return _sin_cos(x)[0]


def cos(x: Lanes) -> Lanes:
    return _sin_cos(x)[1]


def arctan(x: Lanes) -> Lanes:
    size = abs(x)
    near, far = size < 0.5, size > 2
    r = near.select(size, far.select(-1, size - 1)) / near.select(1, far.select(size, size + 1))
    eighths = near.select(0, far.select(1, 0.5))
    z = r * r
    small = (r * z).fma(polynomial(z, coefficients.ARCTAN), eighths * HALF_PI[1])
    return eighths.fma(HALF_PI[0], r + small).intrinsic("copysign", x)


def atan2(y: Lanes, x: Lanes) -> Lanes:
    rise, run = abs(y), abs(x)
    angle = arctan(rise.equals(run).select(rise.differs(0).select(1, 0), rise / run))
    behind = x.bits() < 0
    return behind.select((2 * HALF_PI[0] - angle) + 2 * HALF_PI[1], angle).intrinsic("copysign", y)


def asin(x: Lanes) -> Lanes:
    return arctan(x / sqrt((1 - x) * (1 + x)))


def acos(x: Lanes) -> Lanes:
    return 2 * arctan(sqrt((1 - x) / (1 + x)))


def asinh(x: Lanes) -> Lanes:
    size, huge = abs(x), abs(x) > 1e9
    excess = size + size * size / (1 + sqrt(size.fma(size, 1)))
    return (log1p(huge.select(size - 1, excess)) + huge.select(LN2[0], 0)).intrinsic("copysign", x)


def atanh(x: Lanes) -> Lanes:
    size = abs(x)
    return (0.5 * log1p(2 * size / (1 - size))).intrinsic("copysign", x)


def hypot(x: Lanes, y: Lanes) -> Lanes:
    """Powers of two keep the squares in range, and change no digit."""
    size = abs(x) + abs(y)
    scale = (size > 2.0**500).select(2.0**-600, (size < 2.0**-500).select(2.0**600, 1))
    a, b = x * scale, y * scale
    return (abs(x).equals(math.inf) | abs(y).equals(math.inf)).select(math.inf, sqrt(a.fma(a, b * b)) / scale)


def cbrt(x: Lanes) -> Lanes:
    """The C library's, which misses some whole cubes, and a step of Newton's method."""
    root = x.each("cbrt")
    square, lost = exact_product(root, root)
    step = lost.fma(root, square.exact_fma(root, -x)) / (3 * square)
    return (abs(step) < abs(root)).select(root - step, root)


def sqrt(x: Lanes) -> Lanes:
    return x.intrinsic("sqrt")


def floor(x: Lanes) -> Lanes:
    return x.intrinsic("floor")


def rint(x: Lanes) -> Lanes:
    return x.intrinsic("rint")
