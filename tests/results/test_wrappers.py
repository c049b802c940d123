"""What results promise as objects: their own docstrings, and pickles that are whole and immutable."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from tests.routes import START, X, Y, decay


def copied(result):
    return pickle.loads(pickle.dumps(result))


@pytest.mark.parametrize("kind", [ff.Result, ff.BatchResult, ff.Validation, ff.Comparison])
def test_members_have_no_docstring_but_their_own(kind):
    docs = [getattr(kind, name).__doc__ or "" for name in dir(kind) if not name.startswith("_")]
    assert not [doc for doc in docs if "attrgetter" in doc or "Alias for field" in doc]
    assert "covariance" in ff.Result.cov.__doc__


def test_a_validation_stays_immutable_in_a_pickle():
    validation = ff.cross_validate(decay, X, Y, START)
    for name in ("train_rmse", "test_rmse", "train_r2", "test_r2"):
        values = getattr(copied(validation), name)
        assert_array_equal(values, getattr(validation, name))
        assert not values.flags.writeable


def test_a_row_of_a_large_global_fit_can_be_pickled_twice():
    x = np.linspace(0, 1, 1000)
    rows = np.arange(140.0)[:, None] + 2 * x + np.cos(777 * x)
    row = ff.fit_many(ff.models.line, x, rows, (0, 1), shared=["slope"])[3]
    assert_array_equal(copied(copied(row)).interval(), row.interval())


@pytest.mark.parametrize("lazy_x", [False, True])
def test_a_fitter_keeps_its_captured_values_on_dask(lazy_x):
    da = pytest.importorskip("dask.array")
    rate = 1.0
    fitter = ff.Fitter(lambda x, a, b: a * np.exp(-rate * x) + b, (1, 1))
    rate = 2.0
    result = fitter.fit(da.from_array(X, 10) if lazy_x else X, da.from_array(3 * np.exp(-X) + 1, 10))
    assert_allclose(result.params, (3, 1))
    assert_allclose(result.predict(0.5), 3 * np.exp(-0.5) + 1)
