"""What must hold for every fit."""

import pickle

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastfit as ff
from tests.routes import START, X, Y, by_scipy, decay, plain

both_ways = pytest.mark.parametrize("route", [lambda model: model, plain], ids=["compiled", "plain"])
seeded = settings(derandomize=True, deadline=None, max_examples=40)


@both_ways
def test_quickstart_agrees_with_scipy(route):
    x, y = np.arange(10), [2.1, 1.2, 0.8, 0.5, 0.3, 0.2, 0.15, 0.1, 0.08, 0.05]
    popt, pcov = scipy.optimize.curve_fit(decay, x, y, (2, 0.5, 0))
    for _ in range(2):
        result = ff.fit(route(decay), x, y, (2, 0.5, 0))
        assert_allclose(result.params, popt, rtol=1e-5)
        assert_allclose(result.cov, pcov, rtol=1e-5, atol=1e-9)
        assert (result.names, result.dof, result.success, result.method) == (("a", "b", "c"), 7, True, "lm")
        assert_allclose(result.residuals, y - decay(x, *result.params), atol=1e-14)
        assert result.chi2 == pytest.approx(np.sum(result.residuals**2), rel=1e-9)


def peak(x, a, centre, width, c):
    return a * np.exp(-0.5 * ((x - centre) / width) ** 2) + c


def wave(x, a, rate, phase, life):
    return a * np.sin(rate * x + phase) * np.exp(-x / life)


def saturation(x, top, half, steepness):
    return top / (1 + (half / x) ** steepness)


# Each model with its true parameters, and their powers of the units of x and of y.
FAMILIES = [
    (decay, (2.5, 1.3, 0.5), (0, -1, 0), (1, 0, 1)),
    (peak, (3, 2, 0.5, 1), (0, 1, 1, 0), (1, 0, 0, 1)),
    (wave, (2, 3, 0.5, 4), (0, -1, 0, 1), (1, 0, 0, 0)),
    (saturation, (5, 1, 2), (0, 1, 0), (1, 0, 0)),
]


@st.composite
def problems(draw):
    model, true, *powers = draw(st.sampled_from(FAMILIES))
    rng, points = np.random.default_rng(draw(st.integers(0, 9999))), draw(st.sampled_from([15, 33, 300, 700]))
    x, sigma = np.linspace(0.05, 4, points), 10.0 ** draw(st.integers(-6, -1)) * rng.uniform(0.3, 1, points)
    return model, x, rng.normal(model(x, *true), sigma), true * rng.uniform(0.85, 1.15, len(true)), sigma, powers


def assert_same_fit(result, expected, units=1.0):
    assert (abs(result.params / units - expected.params) < 1e-4 * expected.stderr).all()
    assert_allclose(result.stderr / units, expected.stderr, rtol=1e-3)


@both_ways
@seeded
@given(problems(), st.floats(-40, 40), st.floats(-40, 40), st.booleans())
def test_any_units(route, problem, x_decades, y_decades, weighted):
    (model, x, y, p0, sigma, (of_x, of_y)), x_unit, y_unit = problem, 10**x_decades, 10**y_decades
    units = x_unit ** np.array(of_x) * y_unit ** np.array(of_y)
    result = ff.fit(route(model), x * x_unit, y * y_unit, p0 * units, sigma=sigma * y_unit if weighted else None)
    assert_same_fit(result, ff.fit(model, x, y, p0, sigma=sigma if weighted else None), units)


@both_ways
@seeded
@given(problems(), st.integers(0, 99))
def test_any_order_of_points(route, problem, seed):
    model, x, y, p0, sigma, _ = problem
    order = np.random.default_rng(seed).permutation(len(x))
    assert_same_fit(
        ff.fit(route(model), x[order], y[order], p0, sigma=sigma[order]), ff.fit(model, x, y, p0, sigma=sigma)
    )


@both_ways
@seeded
@given(problems(), st.sampled_from([np.inf, 0.5, 0.05]))
def test_cost_is_no_worse_than_scipys(route, problem, room):
    model, x, y, p0, sigma, _ = problem
    options = {"sigma": sigma, "bounds": (p0 * (1 - room), p0 * (1 + room))}
    ours = ff.fit(route(model), x, y, p0, **options).params
    theirs = scipy.optimize.curve_fit(model, x, y, p0, **options)[0]
    assert np.sum(((y - model(x, *ours)) / sigma) ** 2) <= np.sum(((y - model(x, *theirs)) / sigma) ** 2) * (1 + 1e-9)
    assert (options["bounds"][0] <= ours).all() and (ours <= options["bounds"][1]).all()


@both_ways
@pytest.mark.parametrize("decades", [-300, -200, -160, -150, -135, -125, 125, 135, 150, 160, 200, 300])
@pytest.mark.parametrize("given", ["start", "nothing", "sigma", "line"])
def test_extreme_y_is_right_or_refused(route, decades, given):
    unit, line = 10.0**decades, given == "line"
    model, units = (lambda x, a, b: a + b * x, unit) if line else (decay, np.array([unit, 1, unit]))
    start, sigma = START[: 3 - line], 0.01 if given == "sigma" else None
    expected = ff.fit(model, X, Y, start, sigma=sigma)
    arguments = (route(model), X, Y * unit, None if given == "nothing" else np.multiply(start, units))
    for _ in range(2):
        if abs(decades) < 130:
            assert_same_fit(ff.fit(*arguments, sigma=sigma and sigma * unit), expected, units)
        else:
            with pytest.raises(ValueError, match=r"flow.*rescale"):
                ff.fit(*arguments, sigma=sigma and sigma * unit)


@both_ways
def test_correlated_errors(route):
    covariance = 1e-4 * 0.6 ** abs(np.subtract.outer(range(30), range(30)))
    popt, pcov = by_scipy(decay, X, Y, START, sigma=covariance, absolute_sigma=True)
    result = ff.fit(route(decay), X, Y, START, sigma=covariance)
    assert_allclose(result.params, popt, rtol=1e-6)
    assert_allclose(result.cov, pcov, rtol=1e-4)


@both_ways
def test_failure_raises_with_the_last_iterate(route):
    with pytest.raises(ff.FitError, match="max_iter") as caught:
        ff.fit(route(decay), X, Y, (9, 9, 9), max_iter=2)
    result = pickle.loads(pickle.dumps(caught.value)).result
    assert (result.status, result.iterations, result.success) == (ff.Status.MAX_ITERATIONS, 2, False)
    assert result.chi2 < np.sum((Y - decay(X, 9, 9, 9)) ** 2)
