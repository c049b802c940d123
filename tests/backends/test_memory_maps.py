"""Files are streamed: no call holds a copy of a column. NumPy reports its arrays to tracemalloc."""

import contextlib
import signal
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff

POINTS, TRUTH, START = 12_000_000, (3.0, 0.0, 1.0, 1.0), (2.5, 0.3, 1.3, 0.8)
BOUND = 40 << 20  # below one float32 column, so that whatever grows with the data shows
gaussian = ff.models.gaussian


@pytest.fixture(scope="module")
def columns(tmp_path_factory):
    path = tmp_path_factory.mktemp("maps") / "points.npy"
    x = np.linspace(-5, 5, POINTS, dtype=np.float32)
    np.save(path, [x, gaussian(x, *TRUTH) + 0.1 * np.random.default_rng(0).standard_normal(POINTS, np.float32)])
    yield np.load(path, mmap_mode="r")
    path.unlink()


@contextlib.contextmanager
def bounded_memory(bound=BOUND):
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < bound


@pytest.mark.parametrize("options", [{"p0": START}, {}, {"p0": START, "loss": "huber"}, {"p0": START, "sigma": 0.1}])
def test_a_fit_streams(columns, options):
    ff.fit(gaussian, *columns[:, ::400], **options)  # compiling is not counted
    with bounded_memory():
        result = ff.fit(gaussian, *columns, **options)
        assert_allclose(result.rmse, 0.1, rtol=2e-3)
    assert (abs(result.params - TRUTH) < 5 * result.stderr).all()


def test_a_model_that_is_new_is_checked_on_a_sample(columns):
    with bounded_memory():
        result = ff.fit(lambda x, a, w, c: c + a * np.exp(-w * x * x), *columns, (2, 1, 0))
    assert_allclose(result.params, [3, 0.5, 1], rtol=1e-3)


def test_a_search_that_goes_on_to_larger_samples_streams(columns):
    ff.fit(ff.models.lorentzian, *columns[:, ::400])
    with bounded_memory():
        result = ff.fit(ff.models.lorentzian, *columns)
    assert abs(result["center"]) < 1e-3


def test_errors_are_found_in_bounded_memory(columns):
    x, y = columns
    ff.fit(gaussian, x[::400], y[::400], START, sigma=y[::400] + 9)
    spoilt = np.memmap(columns.filename, np.float32, "c", columns.offset + y.nbytes, POINTS)
    spoilt[POINTS - 5] = np.nan
    with bounded_memory(), pytest.raises(ValueError, match=rf"y\[{POINTS - 5}\] is NaN"):
        ff.fit(gaussian, x, spoilt, START)
    with bounded_memory(), pytest.raises(ValueError, match=r"sigma\[0\] is -5"):
        ff.fit(gaussian, x, y, START, sigma=x)
    with bounded_memory(), pytest.raises(ValueError, match="not finite at p0"):
        ff.fit(gaussian, x, y, (1e308, 0, 1, 1e308))


@pytest.mark.parametrize("start", [START, None])
@pytest.mark.parametrize("leading", [(6000,), (2, 3000)])
def test_a_batch_streams(columns, leading, start):
    x, y = np.array(columns[0, ::6000]), columns[1].reshape(2000, *leading)
    y = y[..., :2500]  # with three axes, the rows cannot be seen as one without a copy
    few = ff.fit_many(gaussian, x, y[..., :20], START, axis=0)
    with bounded_memory():
        batch = ff.fit_many(gaussian, x, y, start, axis=0)
    assert batch.success.all()
    assert_allclose(batch.params[..., :20, :], few.params, atol=1e-7)


def test_progress_is_shown(columns, capsys):
    ff.fit(gaussian, *columns[:, ::10], START, progress=True)
    assert "steps" in capsys.readouterr().err


@pytest.mark.parametrize("verb", ["fit", "fit_many"])
def test_ctrl_c_ends_long_work(verb):
    x, y = np.linspace(-5, 5, 100_000), np.random.default_rng(0).normal(size=100_000)
    before = ff.fit_many(gaussian, x, [gaussian(x, *TRUTH) + y] * 3, START)
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        if verb == "fit":
            ff.fit(gaussian, *np.broadcast_to([[0.5], [2.0]], (2, 1 << 34)), START)
        else:
            ff.fit_many(gaussian, x, np.broadcast_to(y, (5000, len(y))), START)
    assert_array_equal(ff.fit_many(gaussian, x, [gaussian(x, *TRUTH) + y] * 3, START).params, before.params)
