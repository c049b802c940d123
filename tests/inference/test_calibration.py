"""`inverse` against closed forms."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff

X, NOISE = np.linspace(1, 10, 12), np.random.default_rng(0).normal(size=12)


def test_a_line_gives_the_formula_of_analytical_chemistry():
    y = 0.3 + 2 * X + 0.1 * NOISE
    slope, intercept = np.polyfit(X, y, 1)
    scatter, readings = np.std(y - intercept - slope * X, ddof=2), np.array([[0.0, 5], [intercept, 1e6]])
    spread = 1 + 1 / 12 + (readings - y.mean()) ** 2 / (slope**2 * np.sum((X - X.mean()) ** 2))
    x, stderr = ff.fit(ff.models.line, X, y).inverse(readings, sigma=scatter)
    assert_allclose(x, (readings - intercept) / slope, rtol=1e-12, atol=1e-12)
    assert_allclose(stderr, scatter / slope * np.sqrt(spread), rtol=1e-8)


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e9])
@pytest.mark.parametrize("reading", [0.4, 50.0, 95.0, 99.0])
def test_a_falling_curve_over_decades_in_any_unit(unit, reading):
    doses = unit * np.append(0, np.geomspace(1e-3, 1e3, 11))
    result = ff.fit(ff.models.hill, doses, ff.models.hill(doses, 100, 0, unit, 0.7) + 0.1 * NOISE, (100, 0, unit, 1))
    expected = result.derived(lambda bottom, top, ec50, n: ec50 / ((top - bottom) / (reading - bottom) - 1) ** (1 / n))
    assert_allclose(result.inverse(reading), expected, rtol=1e-5)


def test_a_polynomial_whose_powers_cancel():
    y = np.exp(X / 5) + 0.01 * NOISE
    near, far = (ff.fit(ff.models.polynomial(5), X + shift, y).inverse(3.0, 0.01) for shift in (0, 1e6))
    assert_allclose([far[0] - 1e6, far[1]], near, rtol=1e-6)


def test_a_plain_python_model_is_followed_to_the_end_of_its_domain():
    def model(x, a):
        return np.array([a * math.log(math.fsum([t])) for t in x.tolist()])

    result = ff.fit(model, X, 2 * np.log(X) + 0.01 * NOISE, (1,))
    assert_allclose(result.inverse(-30.0), result.derived(lambda a: np.exp(-30 / a)), rtol=1e-5)


def test_a_y_that_is_never_reached_is_nan():
    result = ff.fit(ff.models.michaelis_menten, X, 5 * X / (2 + X) + 0.01 * NOISE)
    with pytest.warns(ff.FitWarning, match="does not reach y = 6"):
        x, stderr = result.inverse([2.5, 6, np.nan])
    assert_allclose(x, [2, np.nan, np.nan], rtol=0.01)
    assert np.isnan(stderr[1:]).all()
    step = ff.fit(lambda x, a: a * (x + 5 * (x > 5)), X, X + 5 * (X > 5))
    with pytest.warns(ff.FitWarning, match="does not reach"):
        assert math.isnan(step.inverse(7.0)[0])


def test_a_parabola_is_read_on_the_side_of_its_data():
    result = ff.fit(ff.models.polynomial(2), X, 30 * X - X**2, sigma=0.1)
    assert_allclose(result.inverse([81, 216])[0], [3, 12])


def test_one_column_of_a_regression_and_a_pickle_without_data():
    assert_allclose(ff.fit(ff.models.linear(), X[:, None], 2 * X).inverse(5.0)[0], 2.5)
    x = np.linspace(0, 1, 100_000)
    assert_allclose(pickle.loads(pickle.dumps(ff.fit(ff.models.line, x, 2 * x))).inverse(1.0)[0], 0.5)


@pytest.mark.parametrize(
    ("model", "x", "y", "words"),
    [
        (ff.models.polynomial(2), X, (X - 4) ** 2, "turns near x = (4|3.99)"),
        (ff.models.polynomial(2), X, -((X - 8) ** 2), "turns near x = (8|7.99)"),
        (ff.models.polynomial(0), X, NOISE, "flat"),
        (lambda x, a: a * x[0] + x[1], (X, NOISE), X, "one predictor"),
        (lambda x, a: a * (x - x.mean()), X, X, "depend on the others"),
        (lambda x, a: a * x * 1j, X, X * 1j, "real curve"),
    ],
)
def test_what_has_no_inverse_says_why(model, x, y, words):
    with pytest.raises(ValueError, match=words):
        ff.fit(model, x, y).inverse(1.0)
