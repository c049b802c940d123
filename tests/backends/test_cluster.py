"""Fits on two worker processes, which cannot import the model's module."""

import importlib.util
import os
import sys

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff

X, START = np.linspace(0, 5, 40_000), (2.0, 1.0, 0.0)
Y = 3 / (1 + 1.3 * X) + 0.5 + np.random.default_rng(0).normal(0, 0.05, X.size)


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def model(tmp_path, monkeypatch):
    path = tmp_path / "only_on_the_client.py"
    path.write_text("def hyperbola(x, a, b, c):\n    return a / (1 + b * x) + c\n")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    monkeypatch.setitem(sys.modules, path.stem, module)
    return module.hyperbola


@pytest.mark.parametrize("options", [{"p0": START}, {"loss": "huber"}])
def test_a_fit_equals_the_one_in_memory(client, model, options):
    result, expected = ff.fit(model, X, da.from_array(Y, 15_000), **options), ff.fit(model, X, Y, **options)
    assert (abs(result.params - expected.params) < 1e-5 * expected.stderr).all()
    assert_allclose(result.stderr, expected.stderr, rtol=1e-6)
    assert_allclose(result.residuals, expected.residuals, atol=1e-8)


def test_a_batch_equals_the_one_in_memory(client, model):
    x, y = X[::1000], Y.reshape(40, 1000).T[:60]
    batch, expected = ff.fit_many(model, x, da.from_array(y, (25, 40)), START), ff.fit_many(model, x, y, START)
    assert_array_equal(batch.compute().cov, expected.cov)
    assert_array_equal(batch.predict([1, 2]), expected.predict([1, 2]))


def test_a_worker_killed_part_way_changes_no_bit(client, model, tmp_path):
    def load(block, block_id=None):
        """The third reading of one chunk ends its worker."""
        if block_id == (1,):
            readings = len(list(tmp_path.glob("reading*")))
            (tmp_path / f"reading{readings}").touch()
            if readings == 2:
                os._exit(1)
        return block

    y, workers = da.from_array(Y, 10_000), set(client.run(os.getpid).values())
    expected = ff.fit(model, X, y, START)
    result = ff.fit(model, X, y.map_blocks(load, meta=np.empty(0)), START)
    assert len(workers - set(client.run(os.getpid).values())) == 1
    assert_array_equal(result.params, expected.params)
    assert_array_equal(result.cov, expected.cov)
