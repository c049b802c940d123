"""A result needs no workers for what came from the client's memory."""

import pickle

import dask.array as da
import numpy as np
from distributed import Client
from numpy.testing import assert_allclose

import fastfit as ff
from tests.routes import START, X, Y, decay


def test_results_outlive_the_cluster():
    sigma, lazy, rows = 0.01 + 0.01 * X, da.from_array(Y, 10), np.array([Y, 2 * Y])
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        result = ff.fit(decay, X, lazy, START, sigma=sigma)
        assert len(client.who_has()) >= 6  # x and sigma were sent once, and not at each step
        robust = ff.fit(decay, da.from_array(X, 10), Y, START, loss="huber")
        gone = ff.fit(decay, X, lazy.persist(), START, sigma=sigma)
        batch = ff.fit_many(decay, np.array([X, X]), da.from_array(rows, (1, 30)), START, sigma=0.01 * rows)
        kept = batch.compute()
    expected = ff.fit(decay, X, Y, START, sigma=sigma)
    assert_allclose(result.residuals, expected.residuals, atol=1e-8)
    assert_allclose(result.aic, expected.aic)
    assert_allclose(result.band(), expected.band(), rtol=1e-6)
    assert_allclose(robust.predict() + robust.residuals, Y)
    for each in (result, gone, pickle.loads(pickle.dumps(gone))):
        assert "converged" in repr(each)
        assert_allclose(each.band([1, 2]), expected.band([1, 2]), rtol=1e-6)
    assert_allclose(batch.params.compute(), kept.params)
    assert_allclose(batch.predict().compute(), kept.predict())
