"""Every form of call that SciPy's `curve_fit` accepts gives its answer here too."""

import functools
import inspect
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from tests.routes import START, X, Y, decay, plain

TRF = {"method": "trf"}
SIGMA = 0.01 + 0.01 * X
MATRIX = 1e-4 * 0.6 ** abs(np.arange(30) - np.arange(30)[:, None])
SPOILED = Y + 0.5 * np.isin(np.arange(30), (4, 17))
NEW_SCIPY = "callback" in inspect.signature(scipy.optimize.least_squares).parameters


def at(values, place, value):
    values = np.array(values, float)
    values[..., place] = value
    return values


def slopes(x, a, b, c):
    return np.column_stack([np.exp(-b * x), -a * x * np.exp(-b * x), np.ones_like(x)])


def soft(z):
    return np.array([2 * (np.sqrt(1 + z) - 1), (1 + z) ** -0.5, -0.5 * (1 + z) ** -1.5])


def from_first(x, a, b, c):
    return decay(x - x[0], a, b, c) + 0.01 * np.cumsum(x) / len(x)


@functools.wraps(decay)
def without_offset(x, *params):
    return decay(x, *params, 0.5)


def with_setting(x, a, b, c=None):
    return decay(x, a, b, 0.0 if c is None else c)


CALLS = {
    "negative sigma": {"sigma": -SIGMA},
    "sigma of both signs": {"sigma": list(SIGMA * (-1) ** np.arange(30)), "absolute_sigma": True},
    "one negative sigma": {"sigma": -0.1, "absolute_sigma": 1},
    "sigma in a list of one": {"sigma": [-2]},
    "negative sigma in a Series": {"sigma": pd.Series(-SIGMA)},
    "negative and infinite sigma": {"sigma": at(-SIGMA, 3, np.inf)},
    "sigma of integers": {"sigma": np.arange(-40, -10, dtype="i1")},
    "lower triangle": {"sigma": np.tril(MATRIX)},
    "matrix in a frame": {"sigma": pd.DataFrame(MATRIX)},
    "matrix and loss": {"sigma": MATRIX, "ydata": SPOILED, "loss": "soft_l1", "f_scale": 2} | TRF,
    "matrix and a loss of one's own": {"sigma": MATRIX, "ydata": SPOILED, "loss": soft} | TRF,
    "matrix, loss and NaN": {"sigma": MATRIX, "ydata": at(Y, 5, np.nan), "loss": "huber", "nan_policy": "omit"} | TRF,
    "p0 with other labels": {"p0": pd.Series(START, list("xyz"))},
    "p0 with the names in disorder": {"p0": pd.Series([2, 1, 0.2], list("cab")), "bounds": (0, [3, 2, 0.7])},
    "p0 in a frame": {"p0": pd.DataFrame([START])},
    "p0 in a DataArray": {"p0": xr.DataArray(list(START))},
    "p0 in a column": {"p0": [[2], [1], [0]]},
    "p0 of arrays": {"p0": [np.array([2.0]), np.array([1.0]), np.array([0.0])]},
    "p0 of many types": {"p0": [np.float32(2), True, np.array(0)]},
    "p0 of decimals": {"p0": [Decimal(2), Decimal(1), Decimal(0)]} | TRF,
    "p0 of text": {"p0": ["2", "1", "0"]} | TRF,
    "p0 for a wrapper": {"f": without_offset, "p0": (2, 1)},
    "no p0 and a default of None": {"f": with_setting, "p0": None},
    "bounds in an array": {"bounds": np.array([[0, 0, 0], [2.2, 9, 9]])},
    "bounds in Series": {"bounds": (0, pd.Series([2.2, 9, 9], list("cab")))},
    "bounds of None": {"bounds": (None, None)},
    "bounds of NaN": {"bounds": (np.nan, np.nan), "method": "lm"},
    "too few idle bounds": {"bounds": ([-np.inf] * 2, [np.inf] * 2)},
    "bounds object": {"bounds": scipy.optimize.Bounds([0] * 3, [2.2] * 3, keep_feasible=True)},
    "endless max_nfev": {"max_nfev": np.inf} | TRF,
    "endless maxfev": {"maxfev": float("inf"), "bounds": (0, 9)},
    "fractional max_nfev": {"max_nfev": 99.5} | TRF,
    "no max_nfev": {"max_nfev": None, "kwargs": None} | TRF,
    "empty kwargs": {"kwargs": {}, "method": "dogbox"},
    "idle f_scale": {"f_scale": 0} | TRF,
    "negative f_scale": {"f_scale": np.array(-0.1), "loss": "huber", "ydata": SPOILED} | TRF,
    "tuning": {"x_scale": "jac", "diff_step": [1e-7] * 3, "tr_solver": "exact", "ftol": None, "verbose": 0} | TRF,
    "tuning of MINPACK": {"epsfcn": 1e-14, "diag": [1, 1, 1], "factor": 1},
    "jac by columns": {"jac": lambda *given: slopes(*given).T.tolist(), "col_deriv": 1},
    "text": {"xdata": list(map(str, X)), "ydata": Y.astype(str)},
    "text in a Series": {"ydata": pd.Series(Y.astype(str))},
    "one y in a list": {"f": lambda x, a, b, c: decay(x, a, b, c) - Y, "ydata": [0]},
    "one y": {"f": lambda x, a, b, c: decay(x, a, b, c) - Y, "ydata": 0.0},
    "unread nan_policy": {"check_finite": True, "nan_policy": "propagate"},
    "unchecked infinity": {"xdata": at(X, 29, np.inf), "check_finite": False, "f": lambda x, a, b, c: a / (b + x) + c},
    "infinity under a nan_policy": {"xdata": at(X, 29, np.inf), "nan_policy": "raise"},
    "unused NaN": {"xdata": [X, at(X, 2, np.nan)], "check_finite": False, "f": lambda x, *p: decay(x[0], *p)},
    "NaN in a Series": {"xdata": pd.Series(at(X, 2, np.nan)), "f": lambda x, *p: decay(x.interpolate(), *p)},
    "omitted y": {"f": from_first, "ydata": at(Y, [0, 9], np.nan), "nan_policy": "omit", "sigma": at(SIGMA, 9, np.nan)},
    "omitted x": {"f": from_first, "xdata": list(at(X, [0, 9], np.nan)), "nan_policy": "omit", "sigma": MATRIX},
    "omitted y, with jac": {"ydata": at(Y, 0, np.nan), "nan_policy": "omit", "jac": slopes},
    "omitted from x of three axes": {
        "f": lambda x, *p: from_first(x[1, 0], *p),
        "xdata": np.array([[at(X, 4, np.nan)] * 2, [X] * 2]),
        "ydata": at(Y, 0, np.nan),
        "nan_policy": "omit",
    },
    "omitted from a captured array too": {
        "f": lambda x, *p: decay(x, *p) + 0.01 * SIGMA[1:],
        "ydata": at(Y, 3, np.nan),
        "nan_policy": "omit",
    },
}


@pytest.mark.parametrize("form", [lambda f: f, plain], ids=["compiled", "plain"])
@pytest.mark.parametrize("name", CALLS)
def test_the_answer_is_scipys(name, form):
    call = {"f": decay, "xdata": X, "ydata": Y, "p0": START, "full_output": True} | CALLS[name]
    with warnings.catch_warnings(action="ignore"):
        popt, pcov, details, *_ = scipy.optimize.curve_fit(**call)
    call["f"] = form(call["f"])
    assert_allclose(ff.curve_fit(**call)[2]["fvec"], details["fvec"], atol=1e-3 * abs(details["fvec"]).max())
    for _ in range(2):
        ours = ff.curve_fit(**call | {"full_output": False})
        assert_allclose(ours[0], popt, rtol=1e-4)
        assert_allclose(ours[1], pcov, rtol=5e-3, atol=1e-4 * abs(pcov).max())


@pytest.mark.parametrize("options", [TRF, {"bounds": (0, 9), "sigma": [0.1, 0.2], "method": "dogbox"}])
def test_fewer_points_than_parameters_give_a_curve_through_them(options):
    with pytest.warns(scipy.optimize.OptimizeWarning):
        popt, pcov, details, *_ = ff.curve_fit(decay, X[::20], Y[::20], START, full_output=True, **options)
    assert_allclose(decay(X[::20], *popt), Y[::20], rtol=1e-6)
    assert np.isinf(pcov).all() and details["fvec"].shape == (2,)


def test_kwargs_reach_no_model():
    for verb in (ff.curve_fit, scipy.optimize.curve_fit):
        with pytest.raises(TypeError):
            verb(decay, X, Y, START, kwargs={"c": 1}, **TRF)


@pytest.mark.parametrize("options", [{"epsfcn": 1e-2}, {"diff_step": 0.1} | TRF], ids=["epsfcn", "diff_step"])
@pytest.mark.parametrize("form", [lambda f: f, plain], ids=["compiled", "plain"])
def test_the_given_step_crosses_the_stairs_of_a_model(options, form):
    def stairs(x, a, shift):
        return a * np.exp(-0.5 * (x - np.floor(shift * 100) / 100) ** 2)

    y = stairs(X, 2, 2.005) + 1e-3 * np.cos(9 * X)
    assert_allclose(ff.curve_fit(form(stairs), X, y, (1.5, 1.6), **options)[0], (2, 2.005), atol=0.006)


WATCHED = [{}, {"sigma": MATRIX}, {"loss": "huber", "f_scale": 0.1}, {"loss": soft}, {"bounds": (0, 2.2)}]


@pytest.mark.parametrize("model", [decay, plain(decay)], ids=["compiled", "plain"])
@pytest.mark.parametrize("options", WATCHED, ids=["plainly", "matrix", "huber", "own loss", "bounds"])
def test_a_callback_sees_the_steps_and_changes_nothing(model, options):
    def watched(verb):
        states = []
        call = verb(
            model,
            X,
            SPOILED,
            START,
            callback=lambda intermediate_result: states.append(intermediate_result),
            **TRF,
            **options,
        )
        return call[0], states

    popt, states = watched(ff.curve_fit)
    assert_allclose(popt, ff.curve_fit(model, X, SPOILED, START, **TRF, **options)[0], rtol=1e-9)
    assert len(states) > 2 and [state.nit for state in states] == list(range(1, len(states) + 1))
    assert (np.diff([state.cost for state in states]) < 1e-9).all()
    assert_array_equal(states[-1].x, popt)
    if NEW_SCIPY:
        theirs = watched(scipy.optimize.curve_fit)[1][-1]
        assert states[-1].keys() == theirs.keys()
        assert_allclose(states[-1].cost, theirs.cost, rtol=1e-6)
        assert_allclose(states[-1].fun, theirs.fun, atol=1e-3 * abs(theirs.fun).max())


@pytest.mark.parametrize("model", [decay, plain(decay), ff.models.polynomial(2)], ids=["compiled", "plain", "linear"])
def test_a_callback_can_stop_the_fit(model):
    seen = []

    def stop(x):
        seen.append(x)
        raise StopIteration

    with pytest.raises(RuntimeError, match="callback") as stopped:
        ff.curve_fit(model, X, Y, START, callback=stop, **TRF)
    assert len(seen) == 1 and not stopped.value.result.success
    assert_allclose(stopped.value.result.params, seen[0], rtol=1e-12)


def test_f_scale_may_be_an_array_of_one_number():
    found, expected = (
        ff.curve_fit(decay, X, Y, START, method="trf", loss="huber", f_scale=s) for s in (np.array([0.004]), 0.004)
    )
    assert_allclose(found[0], expected[0], rtol=1e-12)
