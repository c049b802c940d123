"""The textbook optimisers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import fastfit as ff

X = np.arange(10.0)
Y = np.array([2.1, 1.2, 0.8, 0.5, 0.3, 0.2, 0.15, 0.1, 0.08, 0.05])
START = np.array([2, 0.5, 0])
FIRST_ORDER = ["gradient-descent", "adam", "rmsprop"]
each_method = pytest.mark.parametrize("method", ["lm", "gauss-newton", *FIRST_ORDER])


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


@each_method
def test_reaches_the_optimum_of_the_quickstart_and_its_errors(method):
    params, cov = curve_fit(decay, X, Y, START, xtol=1e-14, ftol=1e-14)
    result = ff.fit(decay, X, Y, START, method=method)
    assert (result.method, result.compiled, result.success) == (method, True, True)
    assert_allclose(result.params, params, rtol=1e-4)
    assert_allclose(result.cov, cov, rtol=1e-3)


@each_method
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-6, 1e9), (1e5, 1e-8)])
def test_the_answer_does_not_depend_on_units(method, x_unit, y_unit):
    units = np.array([y_unit, 1 / x_unit, y_unit])
    result = ff.fit(decay, X * x_unit, Y * y_unit, START * units, method=method)
    assert_allclose(result.params / units, curve_fit(decay, X, Y, START)[0], rtol=1e-4)


@each_method
def test_stops_on_a_bound_and_holds_a_fixed_parameter(method):
    expected = curve_fit(lambda x, a, b: decay(x, a, b, 0.01), X, Y, START[:2], xtol=1e-14, ftol=1e-14)[0]
    bounded = ff.fit(decay, X, Y, START, method=method, bounds={"c": (None, 0.01)})
    fixed = ff.fit(decay, X, Y, START, method=method, fixed={"c": 0.01})
    assert bounded.at_bound == ("c",)
    assert_allclose([bounded.params, fixed.params], [[*expected, 0.01]] * 2, rtol=1e-4)


@each_method
@pytest.mark.parametrize("options", [{"ridge": 0.1}, {"lasso": 0.3}, {"loss": "huber", "scale": 0.01}], ids=str)
def test_penalties_and_losses_have_the_same_optimum_by_any_method(method, options):
    expected = ff.fit(decay, X, Y, START, **options).params
    assert_allclose(ff.fit(decay, X, Y, START, method=method, **options).params, expected, rtol=1e-3)


@each_method
def test_running_out_of_steps_is_a_failure(method):
    with pytest.raises(ff.FitError, match="max_iter") as caught:
        ff.fit(decay, X, Y, (1, 1, 1), method=method, max_iter=2)
    result = caught.value.result
    assert (result.status, result.success, result.iterations) == (ff.Status.MAX_ITERATIONS, False, 2)


@pytest.mark.parametrize(("method", "rate"), [("gradient-descent", 10.0), ("adam", 1e6), ("rmsprop", 1e6)])
def test_too_high_a_learning_rate_diverges(method, rate):
    with pytest.raises(ff.FitError, match=r"diverged.*learning_rate") as caught:
        ff.fit(decay, X, Y, START, method=method, learning_rate=rate)
    assert caught.value.result.status == ff.Status.DIVERGED


@pytest.mark.parametrize("method", FIRST_ORDER)
def test_tiny_steps_are_not_taken_for_convergence(method):
    with pytest.raises(ff.FitError):
        ff.fit(decay, X, Y, START, method=method, learning_rate=1e-13, max_iter=1000)


@each_method
def test_a_linear_model_iterates_when_a_method_is_named(method):
    result = ff.fit(ff.models.line, X, Y, method=method)
    assert result.method == method
    assert_allclose(result.params, np.polyfit(X, Y, 1)[::-1], rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": 0.1}, "learning_rate belongs to"),
        ({"method": "adam", "learning_rate": -1}, "learning_rate must be"),
        ({"method": "adam", "loss": "absolute"}, "no gradient"),
        ({"method": "newton"}, "method must be one of"),
    ],
)
def test_options_without_meaning_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ff.fit(decay, X, Y, START, **options)
