"""The rule for starts, where a line shows only in all the rows together."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import fastfit as ff
from tests.routes import plain

X, SHARED, gaussian = np.linspace(0, 50, 100), ["center", "width"], ff.models.gaussian


def lines(rows, heights, seed=0):
    """By their centres."""
    random = np.random.default_rng(seed)
    curves = (gaussian(X, height * random.uniform(0.5, 1.5, (rows, 1)), at, 1.5, 0) for at, height in heights.items())
    return random.normal(5 + sum(curves), 1)


def nearest_minimum(y, center):
    """By SciPy, with each row's amplitude and offset solved for."""

    def residuals(shape):
        basis = np.linalg.qr(np.column_stack([gaussian(X, 1, *shape, 0), np.ones_like(X)]))[0]
        return (y - y @ basis @ basis.T).ravel()

    return least_squares(residuals, [center, 1.5], ftol=1e-12).x


@pytest.mark.parametrize("start", [(2, 8, 1.5, 5), None])
@pytest.mark.parametrize(("rows", "height"), [(5, 2), (40, 2), (200, 0.6)])
def test_a_dip_in_the_noise_is_left_for_the_line(rows, height, start):
    batch = ff.fit_many(gaussian, X, y := lines(rows, {35: height}), start, shared=SHARED)
    assert_allclose(batch.shared.params, nearest_minimum(y, 35), rtol=1e-4)
    assert batch.rescued.all() or not start


@pytest.mark.filterwarnings("ignore:fit_many is slow")
@pytest.mark.parametrize("route", ["plain", "uneven", "where", "counts"])
def test_so_it_is_on_every_route(route):
    y, counts = lines(8, {35: 2.5}), np.random.default_rng(0).poisson(gaussian(X, 6, 35, 1.5, 4), (8, 100))
    call = {"model": gaussian, "x": X, "Y": y} | {
        "plain": {"model": plain(gaussian)},
        "uneven": {"x": [X[row:] for row in range(8)], "Y": [y[row, row:] for row in range(8)]},
        "where": {"Y": y.reshape(2, 4, -1), "where": np.arange(4) > 0},
        "counts": {
            "Y": counts,
            "loss": "poisson",
        },
    }[route]
    assert ff.fit_many(**call, p0=(2, 8, 1.5, 5), shared=SHARED).shared["center"] == pytest.approx(35, abs=0.4)


def test_a_shared_line_on_steep_backgrounds_is_found():
    model, y = ff.Model(ff.models.gaussian_peak) + ff.models.line, lines(20, {35: 2}) + X
    batch = ff.fit_many(model, X, y, (1, 8, 3, 5, 1), shared=["area", "center", "fwhm"])
    assert batch.shared["center"] == pytest.approx(35, abs=0.2)


@pytest.mark.parametrize(("rows", "heights"), [(20, {10: 1, 35: 3}), (20, {10: 5, 35: 20}), (60, {10: 0.4})])
def test_a_start_on_a_faint_line_keeps_it(rows, heights):
    batch = ff.fit_many(gaussian, X, y := lines(rows, heights), (1, 10.5, 2, 5), shared=SHARED)
    assert_allclose(batch.shared.params, nearest_minimum(y, 10), rtol=1e-3)
    assert not batch.rescued.any()


def test_without_rescue_the_start_stands():
    batch = ff.fit_many(gaussian, X, lines(40, {35: 2}), (2, 8, 1.5, 5), shared=SHARED, rescue=False)
    assert batch.shared["center"] < 25
