"""What compiles, what runs as plain Python, and that either gives SciPy's answer."""

import functools
import math
from math import exp

import numba
import numpy as np
import pytest
from numpy import asarray
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.integrate import odeint

import fastfit as ff
from tests.routes import NOISE, START, X, Y, by_scipy, decay, opaque

TRUE = (2.5, 1.3, 0.5)
GRID = np.meshgrid(np.linspace(0, 3, 6), np.linspace(0, 2, 5))


def scaled(x, a, b, c, unit):
    return decay(x / unit, a, b, c)


class Instrument:
    gain = 2.0

    def response(self, x, a, b, c):
        return self.gain * decay(x, a, b, c)

    __call__ = response


def accumulated(x, *params):
    y = np.zeros_like(x)
    for power, coefficient in enumerate(params):
        y += coefficient * x**power
    return y


def accumulated_in_a_real_array(x, a, b, c):
    y = np.zeros(len(x))
    y += decay(x, a, b, c)
    return y


def assigned_by_mask(x, a, b, c):
    y = np.zeros_like(x)
    late = x > 2
    y[late] = a * np.exp(-b * x[late])
    y[~late] = c * x[~late]
    return y


def shifts_its_x(x, a, b, c):
    x -= c
    return a * np.exp(-b * x**2)


def passing(function):
    return lambda x, a, b, c: function(x, a, b, c)


def converts(x, a, b, c):
    return decay(np.asarray(x, dtype=float), a, b, c)


@numba.njit
def jitted_root(x):
    return np.sqrt(x)


def circuit(x, a, b, c):
    total = alias = np.zeros_like(x, dtype=complex)
    total += a / (1 + (1j * x * b) ** 0.9)
    total -= np.complex128(1j) * c * np.exp(-1j * np.angle(total, deg=True) / 100)
    return np.abs(alias)


WITHOUT_DATA = {
    "complex": circuit,
    "wofz": lambda x, a, b, c: a * np.real(special.wofz((x - b + 1j * c) / np.sqrt(2))),
    "Voigt": lambda x, a, b, c: 9 * a * special.voigt_profile(x, b, c),
    "gamma": lambda x, a, b, c: a * x**b * np.exp(-x) / math.gamma(b) + c * special.gammaln(b + x),
    "helper": lambda x, a, b, c: decay(x, a, b, c),
    "partial": functools.partial(scaled, unit=2.0),
    "method": Instrument().response,
    "callable": Instrument(),
    "star": accumulated,
    "where": lambda x, a, b, c: np.where(x < b, a * (x - b), 0) + c,
    "where between parameters": lambda x, a, b, c: np.where(x < 2, a, c) * np.exp(-b * x),
    "maximum": lambda x, a, b, c: a * np.maximum(x, b) + np.minimum(c, x),
    "ufuncs": lambda x, a, b, c: np.add(np.multiply(a, np.power(x, b)), c),
    "clip": lambda x, a, b, c: a * np.clip(x, c + 0.2, b + 1),
    "piecewise": lambda x, a, b, c: np.piecewise(x, [x < 2], [lambda x: a * x + c, lambda x: b * x]),
    "select": lambda x, a, b, c: np.select([x < 1, x < 2], [a, b * x], c),
    "polyval": lambda x, a, b, c: np.polyval([a, b, c], x),
    "deg2rad": lambda x, a, b, c: a * np.cos(np.deg2rad(20 * x + 10 * b)) + c,
    "erf": lambda x, a, b, c: a * special.erf(x - b) + c,
    "njit": numba.njit(decay),
    "njit helper": passing(numba.njit(decay)),
    "njit helper of x": lambda x, a, b, c: decay(jitted_root(x), a, b, c),
    "float": lambda x, a, b, c: decay(x, float(a), np.float64(b), c),
    "math": lambda x, a, b, c: decay(x, math.exp(a), exp(b / 4), c),
    "math in a comprehension": lambda x, *p: decay(x, *(math.sqrt(each) for each in p)),
    "asarray": converts,
    "asarray by name": lambda x, a, b, c: decay(asarray(x), a, b, c),
    "asarray behind a decorator": passing(converts),
    "array": lambda x, a, b, c: shifts_its_x(np.array(x, dtype=float), a, b, c) + 0.1 * x,
    "atleast_1d": lambda x, a, b, c: decay(np.atleast_1d(np.asarray(x, np.float64)), a, b, c),
    "sum of a list": lambda x, a, b, c: np.sum([a * np.exp(-b * x), c * x], axis=0),
    "built-in model": lambda x, a, b, c: ff.models.decay(x, a, b, c) + ff.models.line(x, 0, c),
    "normal density": lambda x, a, b, c: a * stats.norm.pdf(x, b, c) + stats.norm.cdf(x, loc=b, scale=c),
    "mask assignment": assigned_by_mask,
    "in place": shifts_its_x,
}
WITH_DATA = {
    "mean": lambda x, a, b, c: decay(x - x.mean(), a, b, c),
    "first": lambda x, a, b, c: decay(x - x[0], a, b, c),
    "len": lambda x, a, b, c: decay(x * 30 / len(x), a, b, c),
    "cumsum of x": lambda x, a, b, c: decay(np.cumsum(x) / len(x), a, b, c),
    "interp of x": lambda x, a, b, c: decay(np.interp(x, [0, 2, 5], [0, 1, 5]), a, b, c),
    "ascending polyval": lambda x, a, b, c: np.polynomial.polynomial.polyval(x, [a, b, c]),
    "real array": accumulated_in_a_real_array,
    "cumsum": lambda x, a, b, c: np.cumsum(a * np.exp(-b * x)) + c,
    "normalised": lambda x, a, b, c: a * np.exp(-b * x) / np.exp(-b * x).mean() + c,
    "convolution": lambda x, a, b, c: np.convolve(decay(x, a, b, c), [0.2, 0.6, 0.2], "same"),
}


class Buffered:
    def __init__(self):
        self.out = np.empty(len(X))

    def assigns(self, x, a, b, c):
        self.out[:] = decay(x, a, b, c)
        return self.out

    def accumulates(self, x, a, b, c):
        self.out[:] = 0
        self.out += decay(x, a, b, c)
        return self.out

    def writes(self, x, a, b, c):
        np.add(a * np.exp(-b * x), c, out=self.out)
        return self.out


PLAIN = {
    "type": (lambda x, a, b, c: decay(x, a, b, c) * (1 if type(a) is np.float64 else 2), "does not give the values"),
    "sorted": (lambda x, a, b, c: np.sort(decay(x, a, b, c)), "sort"),
    "Bessel": (lambda x, a, b, c: a * special.kei(b * x) + c, "kei"),
    "assigned buffer": (Buffered().assigns, ""),
    "accumulated buffer": (Buffered().accumulates, "buffer"),
    "out buffer": (Buffered().writes, "buffer"),
}


def check(model, x=X, start=START):
    y = np.array(model(np.array(x), *map(np.float64, TRUE))) + NOISE
    popt, pcov = by_scipy(lambda x, *p: np.array(model(x.copy(), *p)), x, y, start)
    kept = np.array(x), y.copy()
    for _ in range(3):  # a model takes a shorter route from its second call on
        result = ff.fit(model, x, y, start)
        assert_allclose(result.params, popt, rtol=2e-6)
        assert_allclose(result.stderr, np.sqrt(pcov.diagonal()), rtol=1e-4)
    assert np.array_equal(x, kept[0]) and np.array_equal(y, kept[1])
    assert_allclose(result.predict(x), y - result.residuals, atol=1e-12)
    return result, y


@pytest.mark.parametrize("name", WITHOUT_DATA)
def test_compiles_even_without_data(name):
    result, y = check(WITHOUT_DATA[name])
    assert result.compiled, result.message
    fitter, params = ff.Fitter(WITHOUT_DATA[name], START), np.array(START)
    assert fitter.compiled and fitter.solve(X, y, params) == 0
    assert_allclose(params, result.params, rtol=1e-12)


@pytest.mark.parametrize("name", WITH_DATA)
def test_compiles_with_what_it_computes_from_x(name):
    assert check(WITH_DATA[name])[0].compiled


@pytest.mark.parametrize("name", PLAIN)
def test_runs_as_plain_python_and_says_why(name):
    model, reason = PLAIN[name]
    result = check(model)[0]
    assert not result.compiled and reason in result.message.split("plain Python because")[1]


@pytest.mark.parametrize("name", WITH_DATA)
def test_whole_array_keeps_its_meaning_beyond_one_block(name):
    model, x = WITH_DATA[name], np.linspace(0.1, 4, 20_000)
    start = (2.0, 1e-3 if name == "len" else 1.0, 0.1)
    assert_allclose(ff.fit(model, x, model(x, *TRUE), start).params, TRUE, rtol=1e-8)


@pytest.mark.parametrize("convert", [lambda xy: xy, lambda xy: np.asarray(xy)], ids=["unpacked", "asarray"])
def test_tuple_of_grids_with_ravel(convert):
    def surface(xy, a, b, c):
        x, y = convert(xy)
        return (a * np.exp(-b * x) + c * y).ravel()

    assert check(surface, tuple(GRID))[0].compiled


def test_rotated_gaussian_with_float_compiles():
    def spot(xy, a, x0, theta):
        x0, cos, sin = float(x0), math.cos(theta), math.sin(theta)
        x, y = xy[0] - x0, xy[1] - 1
        return (a * np.exp(-((x * cos + y * sin) ** 2) - 3 * (y * cos - x * sin) ** 2)).ravel()

    assert check(spot, tuple(GRID))[0].compiled


def test_scalar_return_is_the_mean():
    for _ in range(2):
        result = ff.fit(lambda x, c: c, X, Y, [1])
        assert result.compiled and result["c"] == pytest.approx(Y.mean(), rel=1e-14)
        assert result.predict(X).shape == X.shape


def test_converting_x_allows_an_x_for_each_row():
    x = np.array([X, 0.5 * X])
    batch = ff.fit_many(converts, x, decay(x, *TRUE), START)
    assert_allclose(batch.params, [TRUE] * 2)
    assert batch[1].compiled


def test_captured_values_are_read_on_every_call():
    state = {"exponent": 2, "offset": 0.0, "background": np.zeros(30)}

    def scalars(x, a):
        return a * x ** state["exponent"] + state["offset"]

    for model in (scalars, lambda x, a: scalars(x, a) + state["background"]):
        for exponent in (2, 2, 3, 2.5, 3.5, -1, 0, 40, 2):
            state.update(exponent=exponent, offset=state["offset"] + 1)
            state["background"] += X
            assert ff.fit(model, X, model(X, 1.5), [1])["a"] == pytest.approx(1.5, rel=1e-9)


def test_captured_array_is_subset_along_with_x():
    background = np.sin(7 * X)

    def model(x, a, b, c):
        return decay(x, a, b, c) + background

    y, kept = Y + background, np.arange(30) % 7 != 3
    expected = by_scipy(decay, X[kept], Y[kept], START)[0]
    assert_allclose(ff.fit(model, X, np.where(kept, y, np.nan), START, nan_policy="omit").params, expected, rtol=1e-7)
    assert_allclose(ff.fit(model, X, np.ma.array(y, mask=~kept), START).params, expected, rtol=1e-7)
    assert_allclose(ff.ransac(model, X, y + 5 * ~kept, START, threshold=0.1).params, expected, rtol=1e-7)


def test_captured_array_is_subset_in_folds():
    background = np.sin(7 * X)
    with_it = ff.cross_validate(lambda x, a, b, c: decay(x, a, b, c) + background, X, Y + background, START)
    assert_allclose(with_it.test_rmse, ff.cross_validate(decay, X, Y, START).test_rmse, rtol=1e-6)


ROUGH = {
    "float32": lambda x, a, b, c: decay(x, a, b, c).astype(np.float32),
    "hidden float32": lambda x, a, b, c: decay(x, a, b, c).astype(np.float32).astype(float),
    "float32 parameters": lambda x, *p: decay(x, *np.array(p, np.float32).astype(float)),
    "rounded": lambda x, a, b, c: np.round(decay(x, a, b, c), 9),
    "ode": lambda x, a, b, c: odeint(lambda y, t: -b * (y - c), a + c, np.append(0, x))[1:, 0],
}


@pytest.mark.parametrize("name", ROUGH)
def test_rough_values_give_the_smooth_answer(name):
    result, (popt, pcov) = ff.fit(ROUGH[name], X, Y, START), by_scipy(decay, X, Y, START)
    assert (abs(result.params - popt) < 0.01 * result.stderr).all()
    assert_allclose(result.stderr, np.sqrt(pcov.diagonal()), rtol=0.01)


@pytest.mark.parametrize("size", [1e-6, 0.01, 10])
@pytest.mark.parametrize("each_point", [True, False])
def test_random_model_is_refused(size, each_point):
    rng = np.random.default_rng(0)
    for _ in range(2):
        with pytest.raises(ValueError, match="random numbers"):
            ff.fit(lambda x, *p: decay(x, *p) + rng.normal(0, size, len(x) if each_point else None), X, Y, START)


@pytest.mark.parametrize(
    ("kind", "at_once"),
    [
        (KeyError, False),
        (KeyboardInterrupt, False),
        (KeyError, True),
        (ValueError, True),
        (np.linalg.LinAlgError, True),
    ],
)
def test_exception_of_the_model_passes_through(kind, at_once):
    def model(x, a, b, c):
        if at_once or opaque(b) > 1.2:
            raise kind("mine")
        return decay(x, a, b, c)

    for sigma in (None, np.eye(30)):
        with pytest.raises(kind, match="mine"):
            ff.fit(model, X, Y, START, sigma=sigma)


def test_model_may_call_fit():
    def constant_inside(x, a, b):
        return decay(x, a, b, ff.fit(decay, X, Y, START)["c"])

    def profiled(x, b):
        return ff.fit(lambda x, a, c: decay(x, a, b, c), X, Y).predict(x)

    popt = by_scipy(decay, X, Y, START)[0]
    for _ in range(2):
        assert_allclose(ff.fit(constant_inside, X, Y, (1, 1)).params, popt[:2], rtol=1e-7)
        assert_allclose(ff.fit(profiled, X, Y, [1]).params, popt[1], rtol=1e-6)


def test_hundreds_of_parameters_compile():
    x, true = np.linspace(0, 2 * np.pi, 600, endpoint=False), np.cos(np.arange(250))

    def series(x, *p):
        return sum(a * np.cos(k * x) for k, a in enumerate(p))

    result = ff.fit(series, x, series(x, *true), np.zeros(250))
    assert result.compiled
    assert_allclose(result.params, true, atol=1e-12)


def test_too_many_parameters_are_refused():
    with pytest.raises(ValueError, match="between 1 and 500"):
        ff.fit(accumulated, X, Y, np.ones(501))


@pytest.mark.parametrize(
    ("step", "depth", "compiled"),
    [(lambda a: a + 1, 1500, True), (np.negative, 12_000, False), (np.arcsinh, 700, False)],
)
def test_deep_graph_needs_no_recursion_and_no_long_wait(step, depth, compiled):
    def deep(x, a):
        for _ in range(depth):
            a = step(a)
        return a * x

    result = ff.fit(deep, X, deep(X, 2), [1.9])
    assert result.compiled == compiled and result["a"] == pytest.approx(2)


@pytest.mark.parametrize("convert", [lambda mask: mask, lambda mask: mask.astype(float)], ids=["boolean", "float"])
def test_booleans_add_as_in_numpy(convert):
    def steps(x, a, b):
        return a * (convert(x > 1) + convert((x > edge) * (x < 3))) + b

    for edge in (9, 2):  # noqa: B007  (the first hides the difference from the check against the function)
        result = ff.fit(steps, X, steps(X, 3, 1), (1, 1))
        assert result.compiled
        assert_allclose(result.params, (3, 1))
