"""A model that is known not to compile takes a quick way, which gives what its first fit gave."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from fastfit.solve.quick.plain_shortcut import fit_plain_quickly
from tests.routes import START, X, Y, decay, opaque

OPTIONS = [
    {},
    {"sigma": 0.01 + X / 100},
    {"sigma": 0.01 + X / 100, "absolute_sigma": False},
    {"bounds": {"b": (0, 1.2)}},
    {"fixed": {"c": 0.5}},
    {"loss": "huber"},
    {"loss": "poisson"},
    {"tol": 1e-3},
]


def new_model():
    return lambda x, a, b, c: decay(x, opaque(a), b, c)


def known(model, start=START):
    for _ in range(2):
        ff.fit(model, X, Y, start)
    assert fit_plain_quickly(model, X, Y, start, {}) is not None
    return model


@pytest.mark.parametrize("start", [START, (2.0, 400.0, 0.1)])
@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: ", ".join(options))
def test_the_answer_is_that_of_the_general_way(options, start):
    start = START if "bounds" in options else start
    first, model = ff.fit(new_model(), X, Y, start, **options), known(new_model())
    ff.fit(model, X, 3 * Y, (5.0, 0.5, 1.0), **options)  # which leaves its numbers in the same tables
    again = ff.fit(model, X, Y, start, **options)
    for name in ("params", "cov", "chi2", "residuals", "iterations", "rescued", "message"):
        assert_array_equal(getattr(again, name), getattr(first, name), name)


def test_a_result_keeps_its_own_data():
    model, x, y = known(new_model()), X.copy(), Y.copy()
    result = ff.fit(model, x, y, START)
    x[:], y[:] = 0, 0
    ff.fit(model, 2 * X, Y + 1, START)
    assert_allclose(result.residuals, Y - decay(X, *result.params))
    assert_array_equal(pickle.loads(pickle.dumps(result)).params, result.params)


@pytest.mark.parametrize("verb", [ff.fit, ff.curve_fit])
@pytest.mark.parametrize("spoilt", ["x", "y", "sigma"])
def test_bad_data_are_named(verb, spoilt):
    model, arrays = known(new_model()), {"x": X.copy(), "y": Y.copy(), "sigma": np.ones_like(X)}
    arrays[spoilt][4] = math.nan
    with pytest.raises(ValueError, match=rf"{spoilt}\w*\[4\]"):
        verb(model, arrays["x"], arrays["y"], START, sigma=arrays["sigma"])


@pytest.mark.parametrize(("verb", "limit"), [(ff.fit, "max_iter"), (ff.curve_fit, "maxfev")])
def test_a_failure_raises(verb, limit):
    with pytest.raises(RuntimeError):
        verb(known(new_model()), X, Y, (20.0, 9.0, -3.0), **{limit: 1})


def test_a_captured_number_that_changes_is_noticed():
    level = 0.0

    def model(x, a, b, c):
        return decay(x, opaque(a), b, c) + np.where(x > 10, level, 0)

    result = ff.fit(known(model), X, Y, START)
    level = 1.0
    with pytest.raises(ValueError, match="no longer gives"):
        result.predict(11.0)


def test_a_model_may_itself_fit_data_of_the_same_shape():
    inner = known(new_model())
    level = ff.fit(inner, X, Y, START)["c"]

    def outer(x, a, b, c):
        return decay(x, opaque(a), b, c) + ff.fit(inner, X, Y, START)["c"]

    expected = ff.fit(decay, X, Y + 1 - level, START).params
    for _ in range(3):
        assert_allclose(ff.fit(outer, X, Y + 1, START).params, expected, 1e-6)


def test_a_model_for_one_number_is_called_point_by_point():
    def model(x, a, b, c):
        return opaque(a) * math.exp(-b * x) + c

    assert_allclose(ff.fit(known(model), X, Y, START).params, ff.fit(decay, X, Y, START).params, 1e-6)
