"""The automatic threshold on rounded readings and on few points."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from fastfit.models import gaussian, line
from tests.routes import opaque

COLUMNS = np.arange(-80.0, 80.0)


def arc(x, middle, top, radius):
    return top - radius + np.sqrt(radius**2 - (x - middle) ** 2)


def pixels(curve, outliers):
    rng = np.random.default_rng(5)
    wild = rng.uniform(curve.min() - 50, curve.max() + 50, len(curve))
    return np.round(np.where(rng.random(len(curve)) < outliers, wild, curve + rng.normal(0, 0.3, len(curve))))


@pytest.mark.parametrize("outliers", [0, 0.4])
@pytest.mark.parametrize(
    ("model", "truth"),
    [
        *((line, (31.1, slope)) for slope in (0, 0.004, 0.03, 0.5, 1, 1.01, -7, 150)),
        (arc, (4, 20.1, 600)),
        (gaussian, (40, 10, 9, 5.1)),
    ],
)
def test_whole_pixels_give_the_curve_with_honest_errors(model, truth, outliers):
    result = ff.ransac(model, COLUMNS, pixels(model(COLUMNS, *truth), outliers), truth)
    assert (abs(result.params - truth) < 3.5 * result.stderr).all()
    assert 2 < result.threshold < 4


def test_the_threshold_follows_the_units_and_needs_no_compiled_model():
    def branching(x, a, b):
        return a + b * x if opaque(a) > 0 else b * x

    y = pixels(line(COLUMNS, 31.1, 0.03), 0.2)
    expected, result = ff.ransac(line, COLUMNS, y), ff.ransac(branching, COLUMNS, 0.1 * y + 5, (8, 0))
    assert result.threshold == pytest.approx(0.1 * expected.threshold)
    assert (result.inliers == expected.inliers).all()


def test_an_exact_line_of_integers_stays_exact():
    y = 3 * COLUMNS + np.where(COLUMNS % 4 == 0, 20 + COLUMNS % 17, 0)
    assert_allclose(ff.ransac(line, COLUMNS, y).params, (0, 3), atol=1e-9)


@pytest.mark.parametrize("points", [4, 6])
def test_intervals_from_few_points_cover(points):
    x = np.arange(points)
    rows = 1 + 2 * x + np.random.default_rng(0).normal(0, 0.1, (200, points))
    limits = np.array([ff.ransac(line, x, y).interval(0.95) for y in rows])
    assert ((limits[..., 0] <= (1, 2)) & (limits[..., 1] >= (1, 2))).mean(axis=0).min() >= 0.88


@pytest.mark.parametrize(("factor", "decimals"), [(1 / 1.8, 2), (2.54, 1), (0.26458, 3)])
def test_readings_converted_and_rounded_again_keep_their_slope(factor, decimals):
    x = np.arange(200.0)
    for seed in range(20):
        y = np.round(50.2 + 0.02 * x + np.random.default_rng(seed).normal(0, 0.3, 200))
        assert ff.ransac(line, x, np.round(factor * y, decimals))["slope"] == pytest.approx(0.02 * factor, rel=0.1)


@pytest.mark.parametrize("kind", ["counts", "clipped"])
def test_the_zeros_around_a_peak_are_not_taken_for_the_consensus(kind):
    x, rng = np.linspace(0, 10, 200), np.random.default_rng(0)
    mean = gaussian(x, 50, 5, 0.5, 0)
    for _ in range(12):
        y = rng.poisson(mean) if kind == "counts" else np.maximum(mean + rng.normal(0, 1, 200), 0)
        assert_allclose(
            ff.ransac(gaussian, x, y, (50, 5, 0.5, 0), fixed={"offset": 0}).params[:3], (50, 5, 0.5), rtol=0.2
        )


def test_one_level_of_readings_that_a_small_correction_has_blurred_is_no_consensus():
    x = np.arange(200.0)
    for seed in range(20):
        y = np.round(50.2 + 0.02 * x + np.random.default_rng(seed).normal(0, 0.3, 200)) - 0.001 * x
        assert ff.ransac(line, x, y)["slope"] == pytest.approx(0.019, rel=0.1)


def test_an_exact_constant_under_outliers_with_a_long_tail_is_a_consensus():
    x, rng = np.linspace(0, 10, 200), np.random.default_rng(0)
    for _ in range(15):
        y = np.where(rng.random(200) < 0.62, rng.exponential(10, 200), 1.0)
        assert_allclose(ff.ransac(line, x, y).params, (1, 0), atol=1e-9)
