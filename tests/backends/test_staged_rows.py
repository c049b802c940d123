"""A staged model on rows with their own x, in compiled code, and by the quick way for small fits."""

import pickle

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from tests.backends.test_staged_source import START, TRUE, T, Y, blurred, counts


def tofts(x, transfer, volume):
    t, plasma = x
    return (t[1] - t[0]) * np.convolve(plasma, transfer * np.exp(-transfer * t / volume))[: len(t)]


def washout(t, transfer, volume):
    y = np.zeros(len(t))
    for i in range(1, len(t)):
        y[i] = y[i - 1] + (t[i] - t[i - 1]) * transfer * (np.exp(-t[i]) - y[i - 1] / volume)
    return y


def from_the_first(t, transfer, volume):
    return transfer * np.exp(-(t - t[0]) / volume)


@pytest.mark.parametrize("start", [(0.3, 0.4), None])
@pytest.mark.parametrize("model", [tofts, washout, from_the_first])
def test_rows_with_their_own_x_are_fitted_together(model, start):
    """Otherwise `fit_many` would warn."""
    t = (np.linspace(0, 5, 45) * np.linspace(0.8, 1.2, 40)[:, None]).astype(np.float32)
    x = (t, t * np.exp(-t * np.linspace(1, 2, 40)[:, None])) if model is tofts else t
    rows = [np.array(row, float) for row in (zip(*x, strict=True) if model is tofts else x)]
    values = np.array([model(row, 0.4, 0.5) for row in rows]) + 1e-3 * np.random.default_rng(0).normal(size=t.shape)
    batch = ff.fit_many(model, x, values, start)
    assert batch.compiled and batch.success.all()
    for row in (0, 17, 39):
        single = ff.fit(model, rows[row], values[row], (0.3, 0.4))
        assert_allclose(batch.params[row], single.params, rtol=1e-6)
        assert_allclose(batch.predict()[row], single.predict(), rtol=1e-5)
        assert_allclose(batch[row].interval(method="profile"), single.interval(method="profile"), rtol=1e-5)


@numba.njit
def solve_inside(fitter, x, y, params):
    return fitter.solve(x, y, params)


@pytest.mark.parametrize("verb", ["fit", "solve"])
def test_a_fitter_that_has_seen_its_x_works_in_compiled_code(verb):
    fitter, params, y = ff.Fitter(blurred, START), np.array(START, float), counts(2)[1]
    assert not fitter.compiled
    with pytest.raises(TypeError, match=r"first call \.fit or \.solve"):
        fitter._numba_type_  # noqa: B018
    getattr(fitter, verb)(T, Y, params.copy())
    assert solve_inside(fitter, T.copy(), y, params) == 0 and fitter.compiled
    assert_allclose(params, ff.fit(blurred, T, y, START).params, rtol=1e-9)
    for other, values in ((2 * T, y), (T[:-1], y), (T, y[:-1])):
        assert solve_inside(fitter, other, values, params) == ff.Status.INVALID_ARRAYS
    for each in (fitter, pickle.loads(pickle.dumps(fitter))):
        assert_allclose(each.fit(2 * T, y).params, params * (1, 2, 1), rtol=1e-6)


def test_several_predictors_in_compiled_code():
    x, params = np.array([T, T * np.exp(-T)]), np.array([0.3, 0.4])
    fitter, y = ff.Fitter(tofts, (0.3, 0.4)), tofts(x, 0.4, 0.5)
    fitter.fit(x, y)
    assert solve_inside(fitter, x, y, params) == 0
    assert_allclose(params, (0.4, 0.5))


def test_a_repeated_fit_sees_a_changed_response():
    response = np.array([0.2, 0.5, 0.3])

    def model(t, amplitude, lifetime, background):
        return np.convolve(amplitude * np.exp(-t / lifetime), response, "same") + background

    for _ in range(2):
        for _ in range(3):
            result = ff.fit(model, T, y := model(T, *TRUE), START)
            assert result.compiled
            assert_allclose(result.params, TRUE)
            assert_allclose(result.predict(), y)
        response[:] = 0.7, 0.1, 0.1
