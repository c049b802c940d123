"""`curve_fit` against SciPy's: its own tests, and the same calls made to both."""

import warnings
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.optimize.tests import test_minpack

import fastfit as ff
from tests.routes import START, X, Y, by_scipy, decay, plain


class TestAsSciPy(test_minpack.TestCurveFit):
    """SciPy's installed tests, with our function in place of its own."""

    @pytest.fixture(autouse=True)
    def _patched(self, monkeypatch):
        monkeypatch.setattr(test_minpack, "curve_fit", ff.curve_fit)
        monkeypatch.setattr(scipy.optimize, "curve_fit", ff.curve_fit)

    def test_gh4555b(self, monkeypatch):
        """SciPy pins, to 2e-7, the covariance at the iterate where MINPACK stops, which is 1e-6 from the minimum's."""
        monkeypatch.setattr(
            test_minpack, "assert_allclose", lambda ours, pinned, _: assert_allclose(ours, pinned, 1e-5)
        )
        super().test_gh4555b()

    def test_curvefit_covariance(self, monkeypatch):
        """It bounds the noise of finite differences. This is SciPy 1.17's own bound; that of 1.15 is 1.2e-7."""
        monkeypatch.setattr(test_minpack, "assert_allclose", lambda a, b, **_: assert_allclose(a, b, 1.4e-7, 1e-14))
        super().test_curvefit_covariance()


both_ways = pytest.mark.parametrize("model", [decay, plain(decay)], ids=["compiled", "plain"])
SPOILED = Y + 0.5 * np.isin(np.arange(30), (4, 17, 18))


def pseudo_huber(z):
    return np.array([3 * ((1 + z) ** (1 / 3) - 1), (1 + z) ** (-2 / 3), -2 / 3 * (1 + z) ** (-5 / 3)])


@both_ways
@pytest.mark.parametrize("loss", ["linear", "huber", "soft_l1", "cauchy", "arctan", pseudo_huber])
@pytest.mark.parametrize(
    "options",
    [{}, {"f_scale": 0.05}, {"f_scale": 2, "sigma": 0.01 + 0.01 * X, "absolute_sigma": True}, {"bounds": (0, 2.2)}],
    ids=["default", "f_scale", "sigma", "bounds"],
)
def test_loss_has_scipys_meaning(model, loss, options):
    popt, pcov = by_scipy(decay, X, SPOILED, START, loss=loss, **options)
    ours = ff.curve_fit(model, X, SPOILED, START, method="trf", loss=loss, **options)
    assert_allclose(ours[0], popt, rtol=1e-5)
    assert_allclose(ours[1], pcov, rtol=1e-3)


@pytest.mark.parametrize(("loss", "rho"), [("arctan", np.arctan), ("cauchy", np.log1p)])
def test_run_of_outliers_leaves_no_higher_cost_than_scipys(loss, rho):
    for first in range(0, 21, 4):
        y = Y + 3 * np.roll(np.arange(30) < 9, first)
        ours, theirs = (
            rho(((y - decay(X, *verb(decay, X, y, START, loss=loss, f_scale=0.2, method="trf")[0])) / 0.2) ** 2).sum()
            for verb in (ff.curve_fit, scipy.optimize.curve_fit)
        )
        assert ours <= theirs * (1 + 1e-9)


@both_ways
@pytest.mark.parametrize("sigma", [None, 0.1 + X, np.diag(X) + 0.1], ids=["none", "array", "matrix"])
def test_full_output(model, sigma):
    theirs = scipy.optimize.curve_fit(decay, X, Y, START, sigma, full_output=True)[2]
    popt, pcov, details, message, code = ff.curve_fit(model, X, Y, START, sigma, True, full_output=True)
    assert code in (1, 2, 3, 4) and "converged" in message and popt.flags.writeable and pcov.flags.writeable
    assert {key: np.shape(value) for key, value in details.items()} == {key: np.shape(theirs[key]) for key in theirs}
    assert_allclose(details["fvec"], theirs["fvec"], atol=1e-6)
    triangle = np.triu(details["fjac"].T[:3])[:, np.argsort(details["ipvt"])]
    assert_allclose(np.linalg.inv(triangle.T @ triangle), pcov, rtol=1e-4)


FRAME = pd.DataFrame({"t": X, "label": ["u", "v"] * 15})
ODD_X = {
    "None": (None, lambda x: X),
    "dict": ({"t": X}, lambda x: x["t"]),
    "object": (SimpleNamespace(t=X), lambda x: x.t),
    "text": ("name", lambda x: X * len(x) / 4),
    "number": (4, lambda x: np.linspace(0.1, x, 30)),
    "range": (range(30), lambda x: X[list(x)]),
    "frame": (FRAME, lambda x: x["t"] * (x["label"] != "w")),
    "series": (FRAME["t"], lambda x: x),
    "series methods": (FRAME["t"], lambda x: x.abs().values),
    "labels": (FRAME["label"], lambda x: X + (x == "u")),
    "dates": (pd.Series(pd.date_range("2020", periods=30)), lambda x: (x - x.iloc[0]).dt.days / 8),
    "tuple": ((X, 2 * X), lambda x: x.mean(axis=0)),
    "list of rows": ([X, 2 * X], lambda x: x[1] - x[0]),
    "columns": (np.column_stack([X, X]), lambda x: x[:, 0]),
    "list of points": (np.column_stack([X, X]).tolist(), lambda x: x.T[0]),
    "bin edges": (np.linspace(0, 4, 31), lambda x: (x[1:] + x[:-1]) / 2),
    "half as long": (X[:15], lambda x: np.concatenate([x, x + 2])),
    "integers": (np.arange(30, dtype="u1"), lambda x: (x - 9) / 8 + 1),
}


@pytest.mark.parametrize("name", ODD_X)
def test_xdata_may_be_any_object(name):
    xdata, read = ODD_X[name]

    def model(x, a, b, c):
        return decay(read(x), a, b, c)

    popt, pcov = by_scipy(model, xdata, Y, START)
    for _ in range(2):
        ours = ff.curve_fit(model, xdata, Y, START)
        assert_allclose(ours[0], popt, rtol=1e-5)
        assert_allclose(ours[1], pcov, rtol=1e-3)


def with_default(x, a, b=1.0):
    return a * x + b


CALLS = [
    {"ydata": np.where(X > 3, np.nan, Y)},
    {"xdata": np.where(X > 3, np.inf, X)},
    {"ydata": Y[1:]},
    {"xdata": X[:2], "ydata": Y[:2]},
    {"xdata": X[:3], "ydata": Y[:3]},
    {"xdata": X[:3], "ydata": Y[:3], "absolute_sigma": True},
    {"sigma": X[1:]},
    {"sigma": np.where(X > 3, np.inf, 0.1), "ydata": np.where(X > 3, 1e6, Y)},
    {"f": lambda x, a, k: a * x / (k + x), "xdata": X - 0.1, "ydata": 3 - Y, "p0": (1, 0), "bounds": (0, np.inf)},
    {"sigma": -np.eye(30)},
    {"p0": (9, 9, 9), "maxfev": 2},
    {"p0": (9, 9, 9), "max_nfev": 2, "method": "trf"},
    {"p0": (1, 1)},
    {"p0": np.array([START])},
    {"p0": range(1, 4)},
    {"bounds": (3, 9)},
    {"bounds": (9, 0)},
    {"bounds": (0, [9, 9])},
    {"bounds": (0, 9), "method": "lm"},
    {"bounds": (-np.inf, np.inf), "method": "lm"},
    {"bounds": (0, np.inf), "p0": None},
    {"bounds": scipy.optimize.Bounds([0] * 3, [9] * 3)},
    {"method": "newton"},
    {"method": "trf", "loss": "l7"},
    {"colour": 1},
    {"maxfev": 0, "ftol": 1e-12, "xtol": 1e-12, "epsfcn": 1e-12, "factor": 10},
    {"f": with_default, "p0": None},
    {"f": with_default, "p0": 2},
    {"f": lambda x, *p: x, "p0": None},
    {"f": lambda x, a, b, c: decay(x, a, b, 0.5)},
]


@pytest.mark.parametrize("changes", CALLS)
def test_same_exceptions_and_warnings(changes):
    def outcome(function):
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                popt = function(**{"f": decay, "xdata": X, "ydata": Y, "p0": START} | changes)[0]
            except Exception as error:
                return error, None
        return popt, [each.category for each in caught]

    theirs, their_warnings = outcome(scipy.optimize.curve_fit)
    for _ in range(2):
        ours, our_warnings = outcome(ff.curve_fit)
        if isinstance(theirs, Exception):
            assert isinstance(ours, type(theirs))
        else:
            assert our_warnings == their_warnings
            assert_allclose(ours, theirs, rtol=1e-4)
