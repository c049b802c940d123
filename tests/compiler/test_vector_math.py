import mpmath as mp
import numpy as np
import pytest
import scipy.special

from fastfit.backends.binding import source_of
from fastfit.evaluate.source import FITTED
from fastfit.evaluate.tracing import trace_model
from fastfit.records.settings import Settings

SPECIAL = np.array([0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 5e-324, 1e-310, 1e308, -1e308, np.inf, -np.inf, np.nan])


def compiled(function, *columns):
    traced = trace_model(lambda x, unused: function(*x), columns, 1, None)
    return source_of(traced, columns[0].shape, [None] * 3).table(Settings(), np.ones(1))[FITTED]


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


@pytest.mark.parametrize("largest", [3, 40, 3000])
def test_power_is_within_two_ulp_for_usual_operands(largest):
    base = np.append(sample(0.6, 1.5), np.geomspace(1e-3, 1e3, 1500)) ** min(1, 40 / largest)
    exponent = np.random.default_rng(2).uniform(-largest, largest, len(base))
    assert worst_ulps(compiled(np.power, base, exponent), mp.power, base, exponent) <= 2


def test_logarithm_that_is_shared_with_a_power_keeps_its_limits():
    with np.errstate(all="ignore"):
        found = compiled(lambda x: np.where(x**0.3 == 7, 0, np.log(x)), SPECIAL)
        np.testing.assert_allclose(found, np.log(SPECIAL), rtol=1e-15)


def test_arctan2_is_accurate_in_every_quadrant():
    y = sample(-3, 3, (-20, 20))
    x = np.random.default_rng(2).permutation(y)
    assert worst_ulps(compiled(np.arctan2, y, x), mp.atan2, y, x) <= 4


@pytest.mark.parametrize("function", [np.power, np.arctan2, np.hypot])
def test_two_operands_have_the_special_values_of_c(function):
    first, second = (grid.ravel() for grid in np.meshgrid(SPECIAL, SPECIAL))
    with np.errstate(all="ignore"):
        ours, expected = compiled(function, first, second), function(first, second)
    np.testing.assert_allclose(ours, expected, rtol=1e-15, atol=5e-324)  # C libraries differ on the last subnormal


def test_hypot_neither_overflows_nor_underflows():
    x = sample(-3, 3, (-320, 307))
    y = x * np.random.default_rng(2).normal(size=len(x))
    assert worst_ulps(compiled(np.hypot, x, y), mp.hypot, x, y) <= 2


def test_faddeeva_and_its_derivative_are_accurate_in_the_whole_plane():
    rng = np.random.default_rng(3)
    far = 10 ** rng.uniform(-8, 9, 300) * np.exp(1j * rng.uniform(0, np.pi, 300))
    z = np.concatenate([rng.uniform(-9, 9, 600) + 1j * np.append(rng.uniform(-2, 6, 400), np.zeros(200)), far])
    with mp.workdps(60):
        exact = [(point, mp.exp(-point * point) * mp.erfc(-1j * point)) for point in map(mp.mpc, z)]
        exact = np.array([(w, 2j / mp.sqrt(mp.pi) - 2 * point * w) for point, w in exact], complex).T

    def part(name):
        traced = trace_model(lambda x, a: getattr(scipy.special.wofz(x[0] + a + 1j * x[1]), name), columns, 1, None)
        return source_of(traced, z.shape, [None] * 3).table(Settings(), np.zeros(1), True)[[FITTED, 0]]

    columns = (z.real, z.imag)
    errors = abs((part("real") + 1j * part("imag")) / exact - 1)
    assert errors[0].max() < 1e-14 and errors[1].max() < 2e-13


ON_THE_EDGE = {
    "root below the cut": lambda w: np.sqrt(-(w + 0j)).imag,
    "root of a conjugate": lambda w: np.sqrt(np.conj(w + 0j)).imag,
    "root of a quotient": lambda w: np.sqrt(1 / (w + 3 + 0j) * -1).imag + np.sqrt(-2 / (w - 3 + 0j)).imag,
    "phase of a high pass": lambda w: np.angle((1j * w) ** 2 / (1j * w + 1) ** 2),
    "phase of an inversion": lambda w: np.angle(-1 - 1j * w),
    "complex power": lambda w: (abs(w) ** (0.5 + 1j)).real,
    "huge quotient": lambda w: (np.cosh(300 * w + 1j) / np.sinh(300 * w + 1j)).real,
    "no widths": lambda w: scipy.special.voigt_profile(w + 0.1, 0, 0),
}


@pytest.mark.parametrize("name", ON_THE_EDGE)
def test_complex_values_follow_numpy_on_cuts_and_at_extremes(name):
    w = np.array([-2, -0.5, 0, 0.5, 2])
    np.testing.assert_allclose(compiled(ON_THE_EDGE[name], w), ON_THE_EDGE[name](w), rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize(("sigma", "gamma"), [(1, 0.5), (0, 2), (1e-7, 1), (3, 0), (1e-200, 1e-201)])
def test_voigt_profile_has_its_limits(sigma, gamma):
    columns = np.broadcast_arrays(np.linspace(-30, 30, 201) * (sigma + gamma), float(sigma), float(gamma))
    expected = scipy.special.voigt_profile(*columns)
    np.testing.assert_allclose(compiled(scipy.special.voigt_profile, *columns), expected, rtol=1e-11)


@pytest.mark.parametrize("order", [0, 1])
def test_bessel_functions_are_accurate_beside_their_envelope(order):
    x = np.r_[sample(-30, 30, (-300, 6))[::4], 0]
    exact = np.array([mp.besselj(order, each) for each in x], float)
    found = compiled((scipy.special.j0, scipy.special.j1)[order], x)
    envelope = np.minimum(abs(x) ** order, 1 / np.sqrt(1 + abs(x)))
    assert np.all(abs(found - exact) <= 4e-15 * envelope)
