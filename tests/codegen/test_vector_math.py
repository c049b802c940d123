import mpmath as mp
import numpy as np
import pytest
import scipy.special

from fastfit.engine.binding import source_of, trace_model
from fastfit.engine.settings import Options
from fastfit.engine.source import FITTED

SPECIAL = np.array([0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 5e-324, 1e-310, 1e308, -1e308, np.inf, -np.inf, np.nan])


def compiled(function, *columns):
    traced = trace_model(lambda x, unused: function(*x), columns, 1, None)
    return source_of(traced, columns[0].shape, [None] * 3).table(Options(), np.ones(1))[FITTED]


def worst_ulps(found, exact_function, *columns):
    with mp.workprec(120):
        exact = [exact_function(*map(mp.mpf, point)) for point in zip(*columns, strict=True)]
        return max(abs(mp.mpf(a) - b) / np.spacing(abs(float(b))) for a, b in zip(found, exact, strict=True))


def sample(low, high, decades=None, signed=True):
    rng = np.random.default_rng(1)
    wide = 10 ** rng.uniform(*decades, 1500) * (rng.choice([-1, 1], 1500) if signed else 1) if decades else []
    return np.concatenate([rng.uniform(low, high, 1500), wide])


TURNS = np.concatenate([sample(-10, 10, (-300, 300)), sample(-1e12, 1e12), np.arange(1, 800) * (np.pi / 2)])


@pytest.mark.parametrize(
    ("function", "exact", "x", "limit"),
    [
        (np.exp, mp.exp, sample(-745, 709.7, (-20, 1)), 2),
        (np.log, mp.log, sample(0.5, 2, (-323, 308), signed=False), 2),
        (np.sin, mp.sin, TURNS, 2),
        (np.cos, mp.cos, TURNS, 2),
        (np.expm1, mp.expm1, sample(-50, 709, (-20, 1)), 4),
        (np.log1p, mp.log1p, sample(-1, 3, (-20, 0)), 4),
        (np.tanh, mp.tanh, sample(-3, 3, (-20, 3)), 4),
        (np.arctan, mp.atan, sample(-3, 3, (-20, 20)), 4),
        (np.arcsin, mp.asin, sample(-1, 1, (-20, 0)), 4),
        (np.arccos, mp.acos, sample(-1, 1, (-20, 0)), 4),
        (np.arcsinh, mp.asinh, sample(-3, 3, (-20, 300)), 4),
        (np.arctanh, mp.atanh, sample(-1, 1, (-20, 0)), 4),
        (scipy.special.erf, mp.erf, sample(-7, 7, (-20, 1)), 4),
        (scipy.special.erfc, mp.erfc, sample(-7, 26), 6),
        (scipy.special.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), sample(-20, 100), 6),
    ],
    ids=lambda value: value.__name__ if isinstance(value, np.ufunc) else "",
)
def test_function_is_accurate_and_keeps_its_limits(function, exact, x, limit):
    assert worst_ulps(compiled(function, x), exact, x) <= limit
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(function, SPECIAL), function(SPECIAL), rtol=2e-15, atol=1e-308)


def test_power_is_within_two_ulp_even_for_huge_results():
    base = sample(0.6, 1.5, (-320, 308), signed=False)
    exponent = np.random.default_rng(2).uniform(-740, 709, len(base)) / np.log(base)
    assert worst_ulps(compiled(np.power, base, exponent), mp.power, base, exponent) <= 2


def test_arctan2_is_accurate_in_every_quadrant():
    y = sample(-3, 3, (-20, 20))
    x = np.random.default_rng(2).permutation(y)
    assert worst_ulps(compiled(np.arctan2, y, x), mp.atan2, y, x) <= 4


@pytest.mark.parametrize("function", [np.power, np.arctan2])
def test_two_operands_have_the_special_values_of_c(function):
    first, second = (grid.ravel() for grid in np.meshgrid(SPECIAL, SPECIAL))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(function, first, second), function(first, second), rtol=1e-15)
