"""A model whose points are coupled goes through the one solver, by every route, to the fit of its function."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import fftconvolve

import fastfit as ff
from fastfit.evaluate import staged
from tests.routes import by_scipy, plain

RESPONSE = np.exp(-0.5 * ((np.arange(12) - 4) / 1.5) ** 2) / 3.76
T, TRUE, START = np.linspace(0, 8, 300), (200, 1.5, 6), (150, 1, 4)


def blurred(t, amplitude, lifetime, background):
    return np.convolve(amplitude * np.exp(-t / lifetime), RESPONSE)[: len(t)] + background


def counts(*rows, t=T):
    return np.random.default_rng(0).poisson(blurred(t, *TRUE), (*rows, len(t))).astype(float)


Y = counts()


def assert_same_fit(ours, theirs, rtol=1e-6):
    assert ours.compiled and not theirs.compiled
    assert_allclose(ours.params, theirs.params, rtol=rtol)
    assert_allclose(ours.stderr, theirs.stderr, rtol=100 * rtol)


def test_it_is_scipys_fit():
    result, (params, cov) = ff.fit(blurred, T, Y, START), by_scipy(blurred, T, Y, START)
    assert result.compiled
    assert_allclose(result.params, params, rtol=1e-7)
    assert_allclose(result.cov, cov, rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        *({"loss": loss} for loss in ("poisson", "huber", "tukey", "cauchy")),
        {"sigma": np.sqrt(Y + 1), "bounds": {"background": (None, 5)}},
        {"sigma": 9 * 0.5 ** abs(np.arange(300) - np.arange(300)[:, None])},
        {"fixed": {"lifetime": 1.5}},
        {"ridge": 0.1},
    ],
    ids=lambda options: "-".join(options),
)
def test_options(options):
    assert_same_fit(ff.fit(blurred, T, Y, START, **options), ff.fit(plain(blurred), T, Y, START, **options), 1e-5)


@pytest.mark.parametrize("gap", ["y", "mask", "x"])
def test_omitted_points(gap):
    absent = np.isin(np.arange(300), (0, 17, 18, 255, 256, 299))
    x = np.where(absent, np.nan, T) if gap == "x" else T
    y = np.where(absent, np.nan, Y) if gap == "y" else np.ma.array(Y, mask=absent) if gap == "mask" else Y
    ours, theirs = (ff.fit(model, x, y, START, nan_policy="omit") for model in (blurred, plain(blurred)))
    assert_same_fit(ours, theirs)
    assert_allclose(ours.predict(), theirs.predict(), rtol=1e-6)


def test_ransac():
    y = blurred(T, *TRUE) + 0.3 * np.cos(2.4 * np.arange(300)) + 80 * (wild := np.arange(300) % 4 == 1)
    result = ff.ransac(blurred, T, y, START, threshold=2)
    assert result.compiled and (result.inliers == ~wild).all()
    assert_allclose(result.params, TRUE, rtol=1e-2)


@pytest.mark.parametrize("points", [300, 7000])
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_it_needs_no_start(points, unit):
    t = np.linspace(0, 8, points)
    found, expected = ff.fit(blurred, t * unit, counts(t=t)), ff.fit(blurred, t, counts(t=t), START)
    assert found.compiled
    assert_allclose(found.params, expected.params * (1, unit, 1), rtol=1e-5)


@pytest.mark.parametrize("start", [START, None])
def test_a_batch_is_its_rows_on_any_number_of_threads(start):
    values = counts(2500, t=T[::5]).astype(np.uint16)
    one, two = (ff.fit_many(blurred, T[::5], values, start, loss="poisson", threads=threads) for threads in (1, 2))
    assert one.compiled and one.success.all()
    assert_array_equal(one.params, two.params)
    for row in (0, 1234):
        single = ff.fit(blurred, T[::5], values[row], START, loss="poisson")
        assert_allclose(one.params[row], single.params, rtol=1e-5)
        assert_allclose(one.predict()[row], single.predict(), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:fit_many is slow")
def test_shared_parameters():
    ours, theirs = (ff.fit_many(model, T, counts(5), START, shared=["lifetime"]) for model in (blurred, plain(blurred)))
    assert_same_fit(ours, theirs, 1e-5)


def test_intervals_and_curves():
    ours, theirs = (ff.fit(model, T, Y, START) for model in (blurred, plain(blurred)))
    for method in ("profile", "bootstrap"):
        assert_allclose(ours.interval(method=method), theirs.interval(method=method), rtol=1e-4)
    new = np.linspace(0, 3, 41)
    assert_allclose(ours.predict(new), blurred(new, *ours.params), rtol=1e-13)
    assert_allclose(ours.band(new), theirs.band(new), rtol=1e-5)
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(new), ours.predict(new))


@pytest.mark.parametrize("options", [{}, {"ridge": "cv"}])
def test_a_linear_model_takes_one_step(options):
    def model(t, a, b):
        return np.cumsum(a * np.exp(-t) + b * np.sin(t))

    y = model(T, 2, 3) + np.cos(2.4 * np.arange(300))
    result = ff.fit(model, T, y, **options)
    expected = np.linalg.lstsq(np.transpose([model(T, 1, 0), model(T, 0, 1)]), y)[0]
    assert result.compiled and result.iterations <= 1
    assert_allclose(result.params, expected, rtol=1e-3 if options else 1e-12)


def test_validation():
    ours, theirs = (ff.cross_validate(model, T, Y, START) for model in (blurred, plain(blurred)))
    assert_allclose(ours.test_rmse, theirs.test_rmse, rtol=1e-5)


def test_errors_in_x_are_refused():
    with pytest.raises(ValueError, match="all of x at once"):
        ff.fit(blurred, T, Y, START, sigma=1.0, sigma_x=0.01)


@pytest.mark.parametrize("limit", ["MOST_STORED", "LONGEST_PASS"])
def test_past_a_limit_it_runs_as_plain_python(monkeypatch, limit):
    monkeypatch.setattr(staged, limit, 1000)
    t = T[:277]  # a size that has not been seen to pass
    result = ff.fit(blurred, t, Y[: len(t)], START)
    assert result.success and not result.compiled and "points are coupled" in result.message


def test_a_long_fourier_convolution_is_left_to_scipy():
    def model(t, a, b):
        return a * fftconvolve(np.exp(-b * t), np.exp(-t))[: len(t)]

    t = np.linspace(0, 8, 20_000)
    result = ff.fit(model, t, model(t, 1, 2), (1.1, 2.1))
    assert not result.compiled and "Fourier transform is faster" in result.message
