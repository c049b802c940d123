"""HDF5 datasets and zarr arrays are streamed. NumPy reports its arrays to tracemalloc."""

import collections
import shutil
import tracemalloc

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import fastfit as ff
from fastfit.problem import stored_arrays

decay, START = ff.models.decay, (2, 1, 0)
X = np.linspace(0, 5, 1_500_000)
Y = decay(X, 3, 1.2, 0.5) + 0.1 * np.resize(np.random.default_rng(0).normal(size=100_003), X.size)


@pytest.fixture(params=["h5py", "zarr"])
def store(request, tmp_path, monkeypatch):
    """Stores an array. Blocks are small, so that arrays need not be large to show a copy."""
    monkeypatch.setattr(stored_arrays, "BLOCK_BYTES", 1 << 19)
    if request.param == "zarr":
        group = zarr.open_group(tmp_path / "data.zarr", mode="w")
        yield lambda name, values, chunks: group.create_array(name, data=values, chunks=chunks, compressors=None)
    else:
        with h5py.File(tmp_path / "data.h5", "w") as file:
            yield lambda name, values, chunks: file.create_dataset(name, data=values, chunks=chunks)


def within_half_a_copy(call):
    tracemalloc.start()
    try:
        outcome = call()
        assert tracemalloc.get_traced_memory()[1] < Y.nbytes / 2
    finally:
        tracemalloc.stop()
    return outcome


def test_a_fit_streams(store):
    expected = ff.fit(decay, X, Y, START, sigma=1 + X)
    x, y, sigma = (store(name, values, (70_000,)) for name, values in zip("xys", (X, Y, 1 + X), strict=True))
    assert_array_equal(within_half_a_copy(lambda: ff.fit(decay, x, y, START, sigma=sigma)).cov, expected.cov)


@pytest.mark.parametrize("axis", [0, -1])
def test_a_batch_streams(store, axis):
    cube = np.ascontiguousarray(np.moveaxis(Y.reshape(1000, 30, 50), 0, axis))
    expected, stored = ff.fit_many(decay, X[::1500], cube, START, axis=axis), store("y", cube, (16, 30, 50))
    found = within_half_a_copy(lambda: ff.fit_many(decay, X[::1500], stored, START, axis=axis))
    assert_array_equal(found.params, expected.params)


def test_each_value_is_read_once_and_a_result_outlives_the_file(tmp_path, monkeypatch):
    reads, read = collections.Counter(), h5py.Dataset.__getitem__

    def counted(dataset, key):
        reads[dataset.name] += np.size(values := read(dataset, key))
        return values

    monkeypatch.setattr(h5py.Dataset, "__getitem__", counted)
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["x"], file["y"] = X, Y.astype(">f4")
        result = ff.fit(decay, "x", "y", START, data=file)
    assert max(reads.values()) == X.size
    assert_array_equal(result.residuals, ff.fit(decay, X, Y.astype(np.float32), START).residuals)


def test_a_field_of_records_streams(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_arrays, "BLOCK_BYTES", 1 << 19)
    expected = ff.fit(decay, X, Y, START)
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["scan"] = np.rec.fromarrays([X, Y], names="t,y")
        found = within_half_a_copy(lambda: ff.fit(decay, file["scan"].fields("t"), file["scan"].fields("y"), START))
    assert_array_equal(found.params, expected.params)


def test_a_disk_without_room_is_named(store, monkeypatch):
    y, usage = store("y", Y[:100_000], (50_000,)), shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=1000))
    with pytest.raises(OSError, match="TMPDIR"):
        ff.fit(decay, X[:100_000], y, START)
