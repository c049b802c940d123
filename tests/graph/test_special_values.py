"""Every operation and formula against NumPy and SciPy, where values are special or the last bit decides."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import fastfit as ff
from fastfit.backends.binding import source_of
from fastfit.evaluate.source import FITTED
from fastfit.evaluate.tracing import trace_model
from fastfit.graph.functions import UFUNCS
from fastfit.graph.special_slopes import SLOPES
from fastfit.records.settings import Settings

SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 3.0, -3.7, 800.0, -800.0, 1e-200, 1e200]
PAIRS = np.array(list(itertools.product(SPECIAL, repeat=2))).T
UFUNC_OF = {name: getattr(np, name, None) or getattr(special, name, None) for name in sorted(UFUNCS)}
UFUNC_OF["i0"] = special.i0  # NumPy's is no ufunc
REAL_UFUNCS = {name: each for name, each in UFUNC_OF.items() if isinstance(each, np.ufunc) and name != "wofz"}
FUNCTIONS = {
    # Its widths are of a size that a line can have.
    "voigt_profile": lambda u, v: special.voigt_profile(u, np.clip(v, -9, 9), 0.5),
    "voigt_profile by gamma": lambda u, v: special.voigt_profile(u, 0.5, np.clip(v, -9, 9)),
    "clip": lambda u, v: np.clip(u, v, 1.0),
    "polyval": lambda u, v: np.polyval([0.5, 1.0], u),
    "sinc": lambda u, v: np.sinc(np.where(abs(u) == 1e200, 1, u)),
    "select": lambda u, v: np.select([u > 0, v > 0], [v, u], 3),
    "piecewise": lambda u, v: np.piecewise(u, [u > 0, v > 0], [np.log, 2, np.exp]),
    "where": lambda u, v: np.where(u, v, 7),
    "whole powers": lambda u, v: u**3 + v**-2 * u**0,
    "powers of numbers": lambda u, v: 1**u + 0.5**v,
    "powers of zero": lambda u, v: 0**u + (-2.0) ** v,
    "density": lambda u, v: stats.norm.pdf(u, 1, v),
    "distribution": lambda u, v: stats.norm.cdf(u, 1, v),
}


def by_graph(function, *rows):
    traced = trace_model(lambda x, a: function(*x), rows, 1, None)
    return source_of(traced, rows[0].shape, [None] * 3).row(Settings(), np.ones(1), FITTED)


@pytest.mark.parametrize("name", REAL_UFUNCS | FUNCTIONS)
def test_special_values_are_those_of_numpy(name):
    function = FUNCTIONS.get(name) or REAL_UFUNCS[name]
    rows = PAIRS[[0, 1, 0, 1][: getattr(function, "nin", 2)]]
    if name in SLOPES:  # SciPy's own code, some of which takes minutes at huge orders
        rows = np.where(abs(rows) > 100, 7.5, rows)
    with np.errstate(all="ignore"):
        expected = np.array(function(*rows), float)
    found = by_graph(function, *rows)
    wrong = ~np.isclose(found, expected, 1e-9, 1e-15, equal_nan=True)
    assert not wrong.any(), np.c_[rows.T, found, expected][wrong]


DECADES, OCTAVES = np.array([float(f"1e{k}") for k in range(-300, 300)]), 2.0 ** np.arange(-1074, 1023)
WHOLE = np.arange(1.0, 3000)
EXACT = {
    "log10": (np.log10, DECADES),
    "log2": (np.log2, OCTAVES),
    "10**x": (lambda x: 10**x, np.arange(23.0)),
    "exp10": (special.exp10, np.arange(23.0)),
    "exp2": (np.exp2, np.arange(60.0)),
    "3**x": (lambda x: np.power(3, x), np.arange(30.0)),
    "cbrt": (np.cbrt, WHOLE[np.cbrt(WHOLE**3) == WHOLE] ** 3),  # on most processors, NumPy's own misses some
    "x**1.5": (lambda x: x**1.5, WHOLE**2),
    "x**0.25": (lambda x: x**0.25, WHOLE**4),
    "hypot": (lambda x: np.hypot(3 * x, 4 * x), WHOLE),
    "division": (lambda x: x / 49, 49 * WHOLE),
    "degrees": (np.degrees, np.radians(WHOLE)),
}


@pytest.mark.parametrize("name", EXACT)
def test_whole_results_are_exact_under_a_threshold(name):
    function, x = EXACT[name]

    def steps(x, whole):
        value = function(x)
        return (np.floor(value) - whole) + 2 * (np.ceil(value) - whole) + 4 * (value >= whole) + value // 1 - whole

    whole = np.rint(function(x))
    assert_array_equal(by_graph(steps, x, whole), steps(x, whole))


def test_logarithms_under_a_threshold_are_accurate_elsewhere():
    x = np.r_[np.exp(np.random.default_rng(0).uniform(-744, 709, 3000)), 1 + np.linspace(-0.3, 0.4, 999), 0, np.inf]
    for function in (np.log10, np.log2):
        with np.errstate(divide="ignore"):
            expected = function(x)
        found = by_graph(lambda x, f=function: np.where((value := f(x)) > 9e9, np.inf, value), x)
        assert_allclose(found, expected, rtol=3e-16)


@pytest.mark.parametrize("base", [2, 3, 10])
def test_ratio_of_logarithms_is_rounded_as_numpy_rounds_it(base):
    def model(x, a, b):
        return a * np.floor(np.log(x) / np.log(base)) + b

    for x in (np.linspace(1.1, 900, 50), np.r_[np.linspace(1.1, 900, 20_000), float(base) ** np.arange(60)]):
        assert ff.fit(model, x, model(x, 2, 1), (1, 1)).rss < 1e-18


def test_division_that_rounds_across_the_edge_of_a_domain():
    def model(x, a):
        return a * np.sqrt(x / 49 - 1)

    for x in (np.arange(50.0, 60), np.arange(49.0, 60)):
        assert ff.fit(model, x, model(x, 2), [1])["a"] == pytest.approx(2)
