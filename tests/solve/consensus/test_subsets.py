"""RANSAC of models that are not compiled."""

import _thread
import functools
import operator

import numpy as np
import pytest

import fastfit as ff
from fastfit.solve.callbacks import HOOK, _answers
from tests.routes import opaque

X = np.linspace(0, 10, 120)
EXTRA = np.cos(7 * X)


def observed(model, x, true):
    """Every fifth point is an outlier."""
    clean = model(x, *true)
    wild = (np.arange(clean.size) % 5 == 0).reshape(clean.shape)
    return clean + np.random.default_rng(0).uniform(-0.05, 0.05, clean.shape) + 4 * wild, wild


def plane(x, a, b):
    return a * x[0] + b * x[1] if opaque(a) > -1e9 else x[0]


def triangle(x, height, centre, width, offset):
    return offset + height * np.interp((x - centre) / width, [-2, 0, 2], [0, 1, 0])


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lambda x, a, b: plane((x, 1), a, b), X),
        (lambda x, a, b: plane((x, 1), a, b), np.linspace(0, 10, 6000)),
        (plane, (X, EXTRA)),
        (lambda x, a, b: plane(x.T, a, b), np.column_stack([X, EXTRA])),
        (plane, np.mgrid[:10, :12] * 1.0),
    ],
)
def test_a_pointwise_model_is_given_the_sample_alone(model, x):
    sizes = []

    def watched(x, a, b):
        values = model(x, a, b)
        sizes.append(np.size(values))
        return values

    y, wild = observed(model, x, (2, 1))
    result = ff.ransac(watched, x, y, (1, 2), threshold=0.2)
    np.testing.assert_allclose(result.params, (2, 1), atol=0.03)
    assert (result.inliers == ~wild).all() and np.median(sizes) == 2


@pytest.mark.parametrize(
    "model",
    [
        lambda x, a, b: np.convolve(a * np.sin(x), np.ones(3) / 3, "same") + b,
        lambda x, a, b: np.cumsum(a * np.sin(x)) / 12 + b,
        lambda x, a, b: plane((x, EXTRA), a, b),
        lambda x, a, b: plane((x - x.mean(), 1), a, b),
        lambda x, a, b: a * x + b - (a * x.mean() if a > 1.5 else 0),  # which the start does not show
    ],
)
def test_a_model_that_mixes_the_points_is_given_them_all(model):
    y, wild = observed(model, X, (2, 1))
    result = ff.ransac(model, X, y, (1, 2), threshold=0.2)
    np.testing.assert_allclose(result.params, (2, 1), atol=0.03)
    assert (result.inliers == ~wild).all()


@pytest.mark.parametrize("origin", [0, 500])
@pytest.mark.parametrize("options", [{}, {"loss": "huber", "scale": 0.05}])
def test_a_peak_needs_no_start(origin, options):
    true = (3, origin + 5.2, 0.8, 1)
    y, wild = observed(triangle, origin + X, true)
    result = ff.ransac(triangle, origin + X, y, threshold=0.2, **options)
    np.testing.assert_allclose(result.params, true, atol=0.05)
    assert (result.inliers == ~wild).all()


@pytest.mark.parametrize("error", [KeyboardInterrupt, KeyError, MemoryError])
def test_what_the_model_raises_in_a_trial_comes_through_at_once(error):
    calls = []

    def failing(x, a, b):
        calls.append(np.size(x))
        if calls.count(2) >= 40:
            raise error("from the model")
        return plane((x, 1), a, b)

    y, _ = observed(lambda x, a, b: a * x + b, X, (2, 1))
    with pytest.raises(error, match="from the model"):
        ff.ransac(failing, X, y, (1, 2), threshold=0.2)
    assert calls.count(2) == 40 and calls[-1] == 2


def test_a_ctrl_c_that_arrives_inside_the_kernel_is_not_lost():
    errors, statuses = [], []
    server = _answers(lambda address: 0, errors)
    next(server)
    # Both are compiled functions, so no Python runs between the signal and the callback.
    statuses.extend(map(operator.call, [_thread.interrupt_main, functools.partial(HOOK(server.send), 0)]))
    assert statuses[1] == ff.Status.NOT_FINITE and [type(error) for error in errors] == [KeyboardInterrupt]
