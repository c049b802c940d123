"""The slopes of a plain model by its amplitude and its offset cost no calls, and a wrong guess at them does no harm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from tests.routes import NOISE, X, decay, plain


def test_an_amplitude_and_an_offset_are_not_stepped_in_every_pass():
    calls = []

    def model(x, a, b, c):
        calls.append((hash(a), b))
        return decay(x, a, b, c)

    y = decay(X, 2.5, 1.3, 0.5) + NOISE
    ff.fit(model, X, y, (1, 3, 1))
    calls.clear()
    assert ff.fit(model, X, y, (1, 3, 1), rescue=False).iterations > 3
    assert len(calls) - len({rate for _, rate in calls}) == 3  # in the first pass, and the test of the guess


LOOKALIKES = {
    "clipped at its fit": (
        lambda x, a, b, c: np.minimum(a * np.exp(-b * x) + c, 2.2),
        (2.5, 1.3, 0.5),
        (1, 1, 0.3),
    ),
    "a slope of 1 at the start alone": (
        lambda x, a, b, c: a * np.exp(-b * x) + np.exp(c),
        (2, 1, 1),
        (1, 2, 0),
    ),
    "a base that the rate moves": (lambda x, a, b, c: a * np.exp(-b * x) + b + c, (2.5, 1.3, 0.5), (2, 1, 1)),
    "a base in other units": (lambda x, a, b, c: a * np.exp(-b * x) + 3 * c, (2.5, 1.3, 0.5), (2, 1, 1)),
    "an amplitude that shrinks": (decay, (2.5, 1.3, 0.5), (1e6, 1.3, 1)),
    "an amplitude that changes sign": (decay, (-2.5, 1.3, 0.5), (0.5, 1.2, 1)),
    "a large offset": (decay, (2.5, 1.3, 1e4), (2, 1, 1e4)),
}


@pytest.mark.parametrize("options", [{}, {"nan_policy": "omit"}, {"sigma": 1e-4 * 0.5 ** abs(X - X[:, None])}])
@pytest.mark.parametrize("name", LOOKALIKES)
def test_the_fit_is_that_of_exact_slopes(name, options):
    model, true, start = LOOKALIKES[name]
    y = model(X, *true) + np.where(("nan_policy" in options) & (X > 3.5), np.nan, NOISE)
    expected, result = (ff.fit(each, X, y, start, rescue=False, **options) for each in (model, plain(model)))
    assert expected.compiled
    assert not result.compiled
    assert (abs(result.params - expected.params) < 1e-4 * expected.stderr).all()
    assert_allclose(result.stderr, expected.stderr, rtol=1e-4)


@pytest.mark.parametrize("name", ["decay", "floor", "clipped"])
def test_the_slopes_hold_at_values_that_are_tiny_and_weigh_as_much(name):
    model = {
        "decay": lambda x, a, b: a * np.exp(-b * x),
        "floor": lambda x, a, b: a * np.exp(-b * x) + 1e-11 * b,
        "clipped": lambda x, a, b: np.maximum(a * np.exp(-b * x), 1e-11),
    }[name]
    y = model(X, 2.5, 8) * (1 + NOISE)
    expected, result = (ff.fit(each, X, y, (2, 6), sigma=y / 100) for each in (model, plain(model)))
    assert (abs(result.params - expected.params) < 1e-4 * expected.stderr).all()
    assert_allclose(result.stderr, expected.stderr, rtol=1e-4)
