"""A graph that differs from its function gives way to it on every route, and curves never follow a change."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import fastfit as ff
from tests.routes import NOISE, X, plain

pytestmark = pytest.mark.filterwarnings("ignore:fit_many is slow")
START, TRUE = (1.0, 1.0), (3.0, 0.7)
GAIN = 1.0


def capped(x, a, k):
    """A stand-in takes the other branch, which gives the same values near the start."""
    y = np.zeros_like(x)
    y[:] = a * np.exp(-k * x)
    return np.minimum(y, 2) if type(a) is np.float64 else y


def by_solve(model, x, y):
    params, fitter = np.array(START), ff.Fitter(model, START)
    assert fitter.compiled and fitter.solve(x, y, params) == 0
    return params


ROUTES = {
    "fit": lambda f, x, y: ff.fit(f, x, y, START).params,
    "curve_fit": lambda f, x, y: ff.curve_fit(f, x, y, START)[0],
    "Fitter.fit": lambda f, x, y: ff.Fitter(f, START).fit(x, y).params,
    "Fitter.solve": by_solve,
    "fit_many": lambda f, x, y: ff.fit_many(f, x, [f(x, *np.array(START)), y], START)[1].params,
    "own x": lambda f, x, y: ff.fit_many(f, [x + 9, x], [f(x + 9, *np.array(START)), y], START).params[1],
    "shared": lambda f, x, y: ff.fit_many(f, x, [y, y], START, shared=["k"]).params[1],
    "ransac": lambda f, x, y: ff.ransac(f, x, y, START, threshold=0.5).params,
    "lazy": lambda f, x, y: ff.fit_many(f, x, da.from_array([y, y], (1, -1)), START).params.compute()[1],
    "holdout": lambda f, x, y: ff.holdout(f, x, y, START).result.params,
    "compare": lambda f, x, y: ff.compare({"f": f}, x, y, p0=START)["f"].result.params,
}


@pytest.mark.parametrize("points", [30, 5000])
@pytest.mark.parametrize("route", ROUTES)
def test_difference_that_only_the_solution_shows(route, points):
    x = np.linspace(0.1, 4, points)
    y = capped(x, *np.array(TRUE)) + 1e-5 * np.cos(99 * x)
    for _ in range(2):
        assert_allclose(ROUTES[route](capped, x, y), TRUE, rtol=1e-4)


def test_difference_is_an_error_where_only_a_graph_will_do():
    y = capped(X, *np.array(TRUE))
    with pytest.raises(ValueError, match="does not give the values"):
        ff.fit(capped, da.from_array(X), da.from_array(y), START)
    with pytest.raises(ValueError, match="does not give the values"):
        ff.fit(capped, X, y, START, sigma=0.1, sigma_x=0.01)


def test_made_up_x_vouches_for_nothing():
    def model(x, a, k):
        y = a * np.exp(-k * x)
        return np.where(x > 2, 2 * y, y) if type(a) is np.float64 else y

    y = model(X, *np.array(TRUE))
    for route in ("Fitter.fit", "Fitter.solve", "fit"):
        assert_allclose(ROUTES[route](model, X, y), TRUE, rtol=1e-6)


def test_fitter_that_is_compared_keeps_what_it_captured():
    def model(x, a, k):
        return gain * float(a) * np.exp(-k * x)

    gain = 1.0
    fitter, y, params = ff.Fitter(model, START), model(X, *TRUE), np.array(START)
    gain = 2.0
    assert fitter.solve(X, y, params) == 0
    assert_allclose([params, fitter.fit(X, y).params], [TRUE] * 2)


@pytest.mark.parametrize("kind", [pd.Series, lambda values, at: xr.DataArray(values, {"t": at}, "t")])
def test_labelled_arrays_compile_only_while_their_labels_agree(kind):
    def model(x, a, b):
        return a * first + b * second

    first = kind(X, np.arange(30))
    for labels in (np.arange(30), np.arange(30)[::-1]):
        second = kind(X**2, labels)
        result = ff.fit(model, None, np.asarray(model(None, *TRUE)), START)
        assert result.compiled == (labels[0] == 0)
        assert_allclose(result.params, TRUE)


def centred(x, a, k):
    return GAIN * a * np.exp(-k * (x - x[0]))


def counted(x, a, k):
    return GAIN * a * np.exp(-k * x) + 0 * len(x)


def branching(x, a, k):
    return plain(centred)(x, a, k)


def restored(result):
    return pickle.loads(pickle.dumps(result))


RESULTS = {
    "large": lambda f, x, y: ff.fit(f, x, y, START),
    "pickled": lambda f, x, y: restored(ff.fit(f, x, y, START)),
    "batch": lambda f, x, y: ff.fit_many(f, x, [y, y], START),
    "pickled batch": lambda f, x, y: restored(ff.fit_many(f, x, [y, y], START)),
    "pickled row": lambda f, x, y: restored(ff.fit_many(f, x, [y, y], START)[1]),
    "lazy batch": lambda f, x, y: ff.fit_many(f, x, da.from_array([y, y]), START).compute(),
}
CASES = [(name, model) for name in RESULTS for model in (centred, branching)]
RESULTS["Dask"] = lambda f, x, y: ff.fit(f, da.from_array(x), da.from_array(y), START)
RESULTS["still lazy"] = lambda f, x, y: ff.fit_many(f, x, da.from_array([y, y]), START)


@pytest.mark.parametrize(("name", "model"), [*CASES, ("Dask", counted), ("still lazy", centred)])
def test_curve_never_follows_a_changed_global(name, model, monkeypatch):
    x = np.linspace(0, 4, 140_000)
    result = RESULTS[name](model, x, model(x, *TRUE) + np.resize(NOISE, x.size))
    assert_allclose(np.reshape(np.asarray(result.predict(X)), (-1, 30))[0], model(X, *TRUE), rtol=1e-3)
    monkeypatch.setitem(globals(), "GAIN", 1.1)
    for member in ("predict", "jacobian", "band"):
        if hasattr(result, member):
            with pytest.raises(ValueError, match="no longer gives the fitted values"):
                np.asarray(getattr(result, member)(X))


@pytest.mark.parametrize("lazy", [False, True])
def test_batch_warns_of_no_degrees_of_freedom(lazy):
    def run(rows, **options):
        return ff.fit_many(ff.models.line, [0, 1], da.from_array(rows) if lazy else rows, **options).compute()

    with pytest.warns(ff.FitWarning, match="2 of 2 fits have no degrees of freedom"):
        run([[1.0, 2], [3, 5]])
    assert np.isfinite(run([[1.0, 2], [3, 5]], sigma=0.1).stderr).all()
    if not lazy:
        assert np.isfinite(run([[1.0, 2], [3, 5]], shared=["slope"]).stderr).all()
        with pytest.warns(ff.FitWarning, match="no degrees of freedom"):
            run([[1.0, 2]], shared=["slope"])
