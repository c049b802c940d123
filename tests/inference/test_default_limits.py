"""A default interval stays within the bounds and the model's domain."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq, curve_fit
from scipy.stats import norm

import fastfit as ff

DOSES = np.geomspace(0.5, 100, 8)
RESPONSES = np.array([31, 48, 58, 80, 84, 101, 93, 104.0])
START, hill = (0, 100, 1, 1), ff.models.hill


def quiet_profile(result, level):
    with pytest.warns(ff.FitWarning):
        return result.interval(level, "profile")


def test_an_ec50_is_not_negative():
    result = ff.fit(hill, DOSES, RESPONSES, START, sigma=4.0)
    symmetric, limits = result.interval(0.95, "covariance"), result.interval(0.95)
    assert symmetric[2, 0] < 0 <= limits[2, 0]
    assert_array_equal(limits[1], symmetric[1])

    def rise(ec50):
        def model(x, bottom, top, n):
            return hill(x, bottom, top, ec50, n)

        popt = curve_fit(model, DOSES, RESPONSES, (0, 100, 1))[0]
        return np.sum((model(DOSES, *popt) - RESPONSES) ** 2) / 16 - result.chi2 - norm.isf(0.025) ** 2

    assert_allclose(limits[2, 1], brentq(rise, 3, 5), rtol=1e-4)


def test_a_bound_is_met_without_a_warning():
    result = ff.fit(ff.models.polynomial(0), None, [0.3, -0.5, 0.4, 0.2], sigma=1.0, bounds=(0, np.inf))
    assert_allclose(result.interval(0.95), [[0, 0.1 + 0.5 * norm.isf(0.025)]], rtol=1e-6)


def test_a_pole_is_an_edge_too():
    x = np.array([0.2, 1, 2, 4, 8])
    result = ff.fit(ff.models.michaelis_menten, x, [3.0, 3.5, 6, 4.5, 5.5], (5, 1), sigma=1.5)
    assert result.interval(0.95, "covariance")[1, 0] < -0.2 < result.interval(0.95)[1, 0]


def test_counts_keep_a_positive_mean():
    result = ff.fit(ff.models.polynomial(0), None, [1, 0, 0, 0], [1], loss="poisson")
    assert_allclose(result.interval(0.95), result.interval(0.95, "profile"))
    assert result.interval(0.95)[0, 0] > 0


@pytest.mark.parametrize("guard", [math.sqrt, lambda k: 1 / (k >= 0), lambda k: {True: 1}[k >= 0]])
def test_a_plain_python_model_may_raise_beyond_its_domain(guard):
    def model(x, k):
        guard(k := float(str(k)))  # which cannot be traced
        return k * x

    limits = ff.fit(model, [1, 2, 3], [0.5, -0.2, 0.4], (1,), sigma=1.0).interval(0.95)
    assert_allclose(limits, [[0, (1.3 + norm.isf(0.025) * 14**0.5) / 14]], atol=1e-5)


def test_other_limits_stay_symmetric_also_across_zero():
    x = np.linspace(-4, 4, 40)
    y = ff.models.gaussian(x, 5, 0, 1, 0) + 0.1 * np.random.default_rng(0).normal(size=40)
    result = ff.fit(ff.models.gaussian, x, y, (4, 0.2, 1, 0), bounds={"width": (0, None)})
    assert_array_equal(result.interval(0.99), result.interval(0.99, "covariance"))


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"ridge": 1e-9}])
def test_without_a_profile_the_limits_are_cut(options):
    result = ff.fit(hill, DOSES, RESPONSES, START, bounds={"top": (0, 110)}, **options)
    limits, symmetric = result.interval(0.95), result.interval(0.95, "covariance")
    assert (limits[1, 1], limits[2, 0], limits[2, 1]) == (110, 0, symmetric[2, 1])


def test_a_tied_parameter_follows():
    def model(x, bottom, top, ec50, n, ec90):
        return hill(x, bottom, top, ec50, n)

    result = ff.fit(
        model,
        DOSES,
        RESPONSES,
        (0, 100, 1.5, 1, 0),
        fixed={"bottom": 0},
        tied={"ec90": lambda ec50: 9 * ec50},
        bounds={"ec50": (1.3, 9)},
        sigma=4.0,
    )
    assert_allclose(result.interval(0.95)[4], 9 * result.interval(0.95)[2], rtol=5e-3)


def test_data_that_are_gone_leave_the_bounds():
    x = np.linspace(0, 1, 100_000)
    y = np.resize([1.0, -1.0], x.size) + 1e-3
    result = ff.fit(ff.models.line, x, y, bounds={"intercept": (0, 1)})
    assert pickle.loads(pickle.dumps(result)).interval(0.95)[0, 0] == 0
    y[0] = 5
    assert result.interval(0.95)[0, 0] == 0


def test_a_row_of_a_global_fit_is_close_to_the_profile_of_the_whole():
    rows = hill(DOSES, 0, 100, np.geomspace(0.4, 8, 6)[:, None], 1) + 4 * np.random.default_rng(1).normal(size=(6, 8))
    row = ff.fit_many(
        hill, DOSES, rows, START, sigma=4.0, shared=["top"], fixed={"n": 1.1}, bounds={"bottom": (-30, 30)}
    )[0]
    assert row.interval(0.95, "covariance")[0, 0] < -30
    assert_allclose(row.interval(0.95)[0], quiet_profile(row, 0.95)[0], atol=0.5)
