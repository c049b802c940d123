"""Models that are more than plain arithmetic, as people write them. Each takes x and three parameters."""

import cmath
import functools
import math
import sys

import numpy as np
from scipy import integrate, interpolate, special, stats

from tests.routes import X, decay

ANY_X = {}  # those whose graph holds for any x
THIS_X = {}
KNOTS = np.linspace(-6, 12, 90)
UNEVEN = np.sinh(np.linspace(-2.6, 3.2, 70))
SHAPE = np.exp(-((KNOTS / 2) ** 2)) + 0.1 * np.tanh(KNOTS)
WAVE, BASIS = np.sin(3 * X), np.c_[np.ones(30), X, np.cos(X)]
NODES, WEIGHTS = np.polynomial.legendre.leggauss(24)


def any_x(model):
    ANY_X[model.__name__] = model
    return model


def this_x(model):
    THIS_X[model.__name__] = model
    return model


# Choices between numbers

ANY_X |= {
    "max and min": lambda x, a, b, c: decay(x, a, max(b, c, 1e-9), min([b, c])),
    "max of NaN": lambda x, a, b, c: decay(x, a, b, c) + max(0.0, np.sqrt(-b)),
    "copysign": lambda x, a, b, c: math.copysign(a, b) * np.exp(-b * x) + np.copysign(c, x - 2),
    "crossing": lambda x, a, b, c: decay(x, a, b, c) if b > 1.1 else decay(x, a, b, c) + (1.1 - b) ** 2,
    "and, or": lambda x, a, b, c: decay(x, a, b, c) if (0 < b < 9 and a > 0) or c > 5 else 1e9,
    "sorted": lambda x, *p: decay(x, *sorted(p, reverse=True)),
    "isinstance": lambda x, a, b, c: decay(x, a, b, c) * (1 if isinstance(a, float) and np.isscalar(b) else 2),
    "math": lambda x, a, b, c: decay(x, math.hypot(a, 1, c), math.log(1 + b, 2), math.fsum([c, math.fmod(b, 9)])),
    "cmath": lambda x, a, b, c: decay(x, a, cmath.sqrt(complex(b, c)).real, c),
}


class Decay:
    def __init__(self, rate):
        if not 0 < rate < 50:
            raise ValueError(f"the rate is {rate:.3f}, or %g" % rate)
        self.rate = float(rate)

    @property
    def half_life(self):
        return math.log(2) / max(self.rate, 1e-9)

    def __call__(self, t):
        return 0.5 ** (np.asarray(t) / self.half_life)


ANY_X["object"] = lambda x, a, b, c: a * Decay(b)(x) + c


@any_x
def caught(x, a, b, c):
    try:
        return a * Decay(b - 1.1)(x) + c
    except ValueError:
        return a + c - a * (b - 1.1) * x


@any_x
def exits(x, a, b, c):
    if any(value < 0 for value in (a, b)):
        print("negative")
        sys.exit(1)
    return decay(x, a, b, c)


@any_x
def imports(x, a, b, c):
    from math import exp

    import scipy.stats as st

    return exp(a) * st.norm.sf(x, b) + c


@functools.lru_cache
def _cached(b):
    return math.sqrt(b)


ANY_X["lru_cache"] = lambda x, a, b, c: decay(x, a, _cached(b), c)

# Masks


@any_x
def into_empty(x, a, b, c):
    y = np.empty(x.shape)
    early = x < b
    y[early] = a * x[early] ** 2
    y[~early] = a * b * b + c * (x[~early] - b)
    return y


@any_x
def by_indices(x, a, b, c):
    y = np.ones(len(x)) * c
    late = np.where(x > b)[0]
    if len(late) > 0:
        y[late] += a * (x[late] - b) ** 2
    return y


@any_x
def behind_tests(x, a, b, c):
    y, low, high = np.full(x.size, c), x < b, ~(x < b) & (x > 2 * b)
    if low.all():
        return c + a * (x - b) ** 2
    if np.any(low):
        y[low] = c + a * (x[low] - b) ** 2
    if high.sum() > 0:
        y[high] -= (x[high] - 2 * b) ** 2
    return y


@any_x
def guards_all_points(x, a, b, c):
    if np.any(x + b <= 0):
        raise ValueError("outside")
    if not np.all(np.isfinite(y := a * np.log(x + b) + c)):
        return np.full_like(x, 1e10)
    return y


ANY_X |= {
    "ufunc where": lambda x, a, b, c: np.divide(a, x + b, out=np.zeros_like(x), where=x > 1) + c,
    "nan_to_num": lambda x, a, b, c: np.nan_to_num(a * np.sqrt(x - b) ** 5) + np.where(np.isclose(x, 0.1), 0, c),
    "conversions": lambda x, a, b, c: np.squeeze(np.real_if_close(decay(*np.broadcast_arrays(x, a, b, c)) + 0j)).T,
    "piecewise": lambda x, a, b, c: np.piecewise(
        x, [x < b], [lambda t: math.exp(c), lambda t: math.exp(c) + a * (t - b) ** 2]
    ),
}


@any_x
def complex_under_a_mask(x, a, b, c):
    z = np.zeros(len(x), dtype=complex)
    z[x > 1] = a / (1 + 1j * b * x[x > 1])
    return abs(z + c)


@this_x
def captured_under_a_mask(x, a, b, c):
    y, late = np.zeros(30), x > b
    y[late] = a * WAVE[late] * (x[late] - b) ** 2
    return y + c * x / x.max()


@this_x
def by_slices(x, a, b, c):
    y = np.zeros(len(x))
    y[:10] = a * np.exp(-b * x[:10])
    y[5:] += c * x[5:]
    y[0] = b
    return y


# Loops

ANY_X |= {
    "list": lambda x, a, b, c: [a * math.exp(-b * each) + c for each in x],
    "comprehension": lambda x, a, b, c: c + np.array([a * (t - b) ** 2 if t > b else 0 for t in x]),
    "map": lambda x, a, b, c: np.fromiter(map(lambda t: decay(t, a, b, c), x), float),
    "two loops": lambda x, a, b, c: np.asarray([u * a + c for u in [math.exp(-b * t) for t in x]]),
    "rows": lambda x, a, b, c: np.array([[math.exp(-b * t), 1.0] for t in x]) @ [a, c],
    "quadrature at each point": lambda x, a, b, c: [c + np.sum(WEIGHTS * a / (2 + b * t + NODES)) for t in x],
}


def one_number(x, a, b, c):
    if x < b:
        return c
    return c + a * (1 - math.exp(-((x - b) ** 2)))


VECTORIZED = np.vectorize(one_number)
ANY_X |= {
    "vectorize": VECTORIZED,
    "vectorized helpers": lambda x, a, b, c: VECTORIZED(x, a, b, c=c) + np.vectorize(one_number)(x, c, 2 * b, 0.0),
}


@any_x
def fills(x, a, b, c):
    y = np.zeros_like(x)
    for i, t in enumerate(x):
        y[i] = c
        for k in range(1, 4):
            y[i] += a * math.exp(-k * b * t) / k
    return y


@this_x
def beside_captured(x, a, b, c):
    y = np.empty(len(x))
    for i in range(len(x)):
        y[i] = a * math.exp(-b * (x[i] - x[0])) + c * WAVE[i] + 0.01 * i
    return y


THIS_X["zip"] = lambda x, a, b, c: np.array([decay(t, a, b, c * w) for t, w in zip(x, WAVE, strict=True)])

# Special functions that are formulas, and distributions

FROZEN = stats.gamma(2.5, scale=0.7)


class Ramp(stats.rv_continuous):
    def _pdf(self, x, k):
        return k * math.exp(0) * np.exp(-k * x)


RAMP = Ramp(a=0)
ANY_X |= {
    "lambertw": lambda x, a, b, c: (
        a * special.lambertw(b * x - 0.4).real + c * np.real(special.lambertw(-x / 11.1, -1))
    ),
    "spherical": lambda x, a, b, c: a * special.spherical_jn(1, b * x - 2) + c * special.spherical_kn(0, b + x),
    "orders": lambda x, a, b, c: a * special.jv(1, b * x) + c * special.kn(2, b + x) + special.iv(0, c * x),
    "several values": lambda x, a, b, c: (
        a * special.sici(b * x)[0] + special.fresnel(c * x)[1] + special.airy(-b * x)[0]
    ),
    "more values": lambda x, a, b, c: (
        a * sum(special.shichi(c * x)) + sum(special.airy(b - x)) + special.sici(b * x)[1]
    ),
    "orthogonal": lambda x, a, b, c: a * special.eval_legendre(3, np.cos(b * x)) + special.eval_hermite(2, c * x),
    "laguerre": lambda x, a, b, c: a * special.eval_genlaguerre(2, c, b * x) + special.eval_chebyt(3, c * x),
    "factorial": lambda x, a, b, c: a * b**x / special.factorial(x) + special.boxcox(x, c) + special.exprel(-b * x),
    "complex erf": lambda x, a, b, c: a * special.erf(x - b + 1j * c).real + np.arctan(x + 1j * c).imag,
    "complex gamma": lambda x, a, b, c: a * special.loggamma(b - 2 + 1j * c * x).imag + abs(special.gamma(b + 1j * x)),
    "frozen": lambda x, a, b, c: a * stats.lognorm(c, scale=b).cdf(x),
    "frozen before": lambda x, a, b, c: a * FROZEN.pdf(b * x) + c,
    "own distribution": lambda x, a, b, c: a * RAMP.pdf(x, b) + c,
}

# Tables

CUBIC = interpolate.CubicSpline(KNOTS, SHAPE)
INTERPOLATORS = {
    "CubicSpline": CUBIC,
    "Pchip": interpolate.PchipInterpolator(UNEVEN, np.tanh(UNEVEN)),
    "BSpline": interpolate.make_interp_spline(KNOTS, SHAPE, 5),
    "UnivariateSpline": interpolate.UnivariateSpline(KNOTS[:40], SHAPE[:40], s=0, ext="const"),
    "interp1d": interpolate.interp1d(UNEVEN, np.tanh(UNEVEN)),
    "cubic interp1d": interpolate.interp1d(
        KNOTS[:40], SHAPE[:40], "cubic", bounds_error=False, fill_value=(0, SHAPE[39])
    ),
}
TCK = interpolate.splrep(KNOTS, SHAPE)
ANY_X |= {name: lambda x, a, b, c, table=table: a * table(x - b) + c for name, table in INTERPOLATORS.items()}
ANY_X |= {
    "interp": lambda x, a, b, c: a * np.interp(x - b, UNEVEN, np.tanh(UNEVEN)) + c,
    "moved knots": lambda x, a, b, c: np.interp(x, KNOTS + b, a * SHAPE + c),
    "fitted knots": lambda x, a, b, c: np.interp(x, [0, b, 5], [a, c, 0]),
    "splev": lambda x, a, b, c: a * interpolate.splev(x - b, TCK) + c * CUBIC(x - b, 2),
    "interp1d inside": lambda x, a, b, c: interpolate.interp1d(KNOTS * b, a * SHAPE, fill_value="extrapolate")(x) + c,
    "fitted spline": lambda x, a, b, c: interpolate.CubicSpline([0, 1, 3, 4], [a, b, c, 0])(x),
}
THIS_X["moved curve"] = lambda x, a, b, c: np.interp(x, x + 0.1 * c, decay(x, a, b, 0) + WAVE)

# A second axis


@any_x
def components(x, *p):
    heights, rates = np.array([p[0], p[1], p[2], 0.1]).reshape(2, 2).T
    return (heights * np.exp(-x[:, None] * rates)).sum(axis=1)


@any_x
def polydisperse(x, a, b, c):
    radii = np.linspace(0.2, 3, 40)
    weights = np.exp(-0.5 * ((radii - b) / c) ** 2)
    weights /= weights.sum()
    return a * np.sinc(np.outer(x, radii) / 3) @ weights


@any_x
def fills_columns(x, a, b, c):
    design, p = np.ones((len(x), 2)), np.zeros(2)
    design[:, 0] = np.exp(-b * x)
    p[0], p[1] = a, c
    return design.dot(p)


ANY_X |= {
    "stack": lambda x, a, b, c: np.array([a, c]) @ np.stack([np.exp(-b * x), np.ones_like(x)]),
    "einsum": lambda x, a, b, c: np.einsum("k,kn->n", [a, c], np.exp(-np.multiply.outer([b, 0.0], x))),
    "vander": lambda x, *p: np.vander(x, 3) @ np.array(p),
    "poly1d": lambda x, *p: np.poly1d(p)(x),
    "largest": lambda x, a, b, c: np.max([a * np.exp(-b * x), c + 0 * x], axis=0),
    "product": lambda x, a, b, c: a * np.prod(1 / (1 + x.reshape(-1, 1) ** [1, 2] * np.array([b, c])), axis=1),
    "small cumsum": lambda x, *p: decay(x, *np.cumsum(np.array(p)) / np.linalg.norm([3.0, 4.0])),
    "mean": lambda x, a, b, c: a * np.mean(special.j0(b * x[:, None] * np.sqrt(1 - NODES**2)) ** 2, axis=1) + c,
    "trapezoid": lambda x, a, b, c: np.trapezoid(a / (1 + x[:, None] * (u := np.linspace(0, b, 21))), u) + c,
    "simpson": lambda x, a, b, c: integrate.simpson(a / (2 + b * x + NODES[:, None]), x=NODES, axis=0) + c,
    "fixed_quad": lambda x, a, b, c: integrate.fixed_quad(lambda u: a / (1 + x[:, None] * u), 0, b, n=12)[0] + c,
    "double sum": lambda x, a, b, c: a * np.cos(x[:, None, None] * (b * NODES + c * NODES[:12, None])).mean((1, 2)),
}
THIS_X |= {
    "basis": lambda x, *p: BASIS @ p,
    "dot": lambda x, *p: np.dot(BASIS, np.exp(np.array(p) / 3)),
    "kernel": lambda x, a, b, c: np.exp(-np.outer(X, 1 + NODES)) @ (a * np.exp(-b * (NODES - c) ** 2)),
    "groups": lambda x, a, b, c: np.array([a, c])[(x > 2).astype(int)] * np.exp(-b * x),
    "rows end to end": lambda x, a, b, c: (np.array([a, c])[:, None] * np.exp(-b * x[:15])).ravel(),
}
