"""Data on disk, and on a cluster."""

import re
import time
import timeit
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client

import fastfit as ff
from benchmarks.problems import CASES

CASE = CASES["decay"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Maps of a billion float32 points, 8 GB in all."""
    paths = [tmp_path_factory.mktemp("maps") / name for name in "xy"]
    for path, column in zip(paths, CASE.data(10_000_000), strict=True):
        with open(path, "wb") as file:
            for _ in range(100):
                column.astype(np.float32).tofile(file)
    yield [np.memmap(path, np.float32, "r") for path in paths]
    for path in paths:
        path.unlink()


def own_megabytes():
    """Resident memory apart from mapped files."""
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


@pytest.mark.parametrize(("points", "loss"), [(10**8, "squared"), (10**9, "squared"), (10**8, "huber")])
def test_memory_map(benchmark, files, points, loss):
    def fit(size):
        return ff.fit(CASE.model, files[0][:size], files[1][:size], CASE.start, loss=loss)

    fit(100_000)
    with ThreadPoolExecutor(1) as pool:
        before = peak = own_megabytes()
        start, running = time.perf_counter(), pool.submit(benchmark.pedantic, fit, (points,), rounds=1)
        while wait([running], 0.01).not_done:
            peak = max(peak, own_megabytes())
    np.testing.assert_allclose(running.result().params, CASE.true, atol=0.01)
    label = f'{points:,} float32 points from files in the page cache, `loss="{loss}"`'
    benchmark.extra_info["costs"] = {label: f"{time.perf_counter() - start:.1f} s, {peak - before:.0f} MB more memory"}


@pytest.fixture(scope="module")
def cluster():
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield client


def on_cluster(cluster, points, chunks):
    x = da.linspace(*CASE.span, points, chunks=points // chunks)
    noise = da.random.default_rng(0).normal(0, 0.1, points, chunks=x.chunks)
    return cluster.persist([x, CASE.model(x, *CASE.true) + noise])


@pytest.mark.parametrize("points", [1_000_000, 10_000_000, 30_000_000, 100_000_000])
def test_cluster(race, cluster, points):
    lazy = on_cluster(cluster, points, 10)
    x, y = da.compute(*lazy)
    ours, local = race(
        f"`fit` on two Dask workers of one thread, {points:,} points|decay",
        lambda: ff.fit(CASE.model, *lazy, CASE.start),
        {"fastfit on one thread": lambda: ff.fit(CASE.model, x, y, CASE.start, threads=1)},
    )
    assert (abs(ours.params - local.params) < 1e-4 * local.stderr).all()


def test_cost_of_a_chunk(benchmark, cluster):
    def pass_time(chunks):
        lazy = on_cluster(cluster, 10_000, chunks)
        passes = ff.fit(CASE.model, *lazy, CASE.start).iterations + 1
        return min(timeit.repeat(lambda: ff.fit(CASE.model, *lazy, CASE.start), number=1, repeat=3)) / passes

    few, many = pass_time(2), benchmark.pedantic(pass_time, (200,), rounds=1)
    assert many > few
    cost = f"{1000 * few:.0f} ms, and {1000 * (many - few) / 198:.1f} ms for each chunk"
    benchmark.extra_info["costs"] = {"Dask's overhead for one pass over the data": cost}
