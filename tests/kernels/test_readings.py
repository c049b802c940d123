"""The robust scale of rounded readings, plateaus and few points. Its coverage is in `test_coverage`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastfit as ff
from fastfit.models import decay, line, lorentzian
from tests.routes import opaque

LOSSES = ["huber", "soft_l1", "tukey", "cauchy", "arctan", "absolute"]
HALF_STEP = 0.5 / stats.norm.ppf(0.75)
TRUE = np.array([30.0, 2.0, 4.1])


def readings(kind, points=160):
    rng, x = np.random.default_rng(4), np.linspace(0, 9, 9 if kind == "few" else points)
    noisy = decay(x, *TRUE) + rng.normal(0, 0.3, len(x))
    if kind == "empty bins":
        return x, rng.poisson(decay(x, 30, 2, 0.03)).astype(float)
    if kind == "clipped":
        return x, np.where(x < 2, noisy, TRUE[2])
    return x, noisy if kind == "few" else np.round(noisy) + 7.77 * (np.arange(len(x)) % 19 == 18)


def assert_alike(params, stderr, expected):
    assert (abs(params - expected.params) <= 1e-3 * expected.stderr).all()
    assert_allclose(stderr, expected.stderr, rtol=1e-3)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", ["rounded", "empty bins", "clipped", "few"])
def test_every_route_and_order_gives_the_same_fit(kind, loss):
    def branching(x, a, b, c):
        return decay(x, a, b, c) if opaque(a) > 0 else c + 0 * x

    (x, y), params = readings(kind), TRUE.copy()
    expected, order = ff.fit(decay, x, y, TRUE, loss=loss), np.random.default_rng(0).permutation(len(x))
    assert ff.Fitter(decay, TRUE, loss=loss).solve(x, y, params) == 0
    assert_alike(params, expected.stderr, expected)
    for other in (
        ff.fit(decay, x[order], y[order], TRUE, loss=loss),
        ff.fit(branching, x, y, TRUE, loss=loss),
        ff.fit(decay, x, y, TRUE, loss=loss, sigma=np.full(len(x), 0.01)),
        ff.fit(decay, np.r_[x, x], np.ma.masked_less(np.r_[0 * y - 9, y], -5), TRUE, loss=loss),
        ff.fit_many(decay, x, [y + np.cos(50 * x), y], TRUE, loss=loss)[1],
    ):
        assert_alike(other.params, other.stderr, expected)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("step", "zero", "dtype"), [(0.1, 273.15, float), (0.25, -3, float), (1 / 4096, 0, "f4"), (0.1, 20, "f4")]
)
def test_the_scale_is_half_a_step_in_any_units(step, zero, dtype, loss):
    (x, y), units, shift = readings("rounded"), np.array([step, 1, step]), np.array([0, 0, zero])
    result = ff.fit(decay, x, (step * y + zero).astype(dtype), TRUE * units + shift, loss=loss)
    assert result.scale == pytest.approx(HALF_STEP * step, rel=1e-4)
    assert_alike((result.params - shift) / units, result.stderr / units, ff.fit(decay, x, y, TRUE, loss=loss))


@pytest.mark.parametrize("kind", ["rounded", "empty bins"])
def test_a_large_fit_equals_the_row_of_a_batch(kind):
    x, y = readings(kind, 70_000)
    result = ff.fit(decay, x, y, TRUE, loss="tukey")
    row = ff.Fitter(decay, TRUE, loss="tukey").solve(x, y, params := TRUE.copy())
    assert row == 0 and result.scale >= HALF_STEP * (1 - 1e-9)
    assert_alike(params, ff.fit_many(decay, x, [y], TRUE, loss="tukey").stderr[0], result)


@pytest.mark.parametrize(("slope", "points"), [(0, 100), (1, 100), (12, 100), (500, 100), (9, 50_000)])
def test_the_step_is_found_though_no_two_readings_are_neighbours(slope, points):
    rng = np.random.default_rng(0)
    x = rng.permutation(points)
    result = ff.fit(line, x, np.round(3 + slope * x + rng.normal(0, 0.3, points)), loss="cauchy")
    assert result.scale == pytest.approx(HALF_STEP)


def test_points_of_unequal_sigma_have_the_step_of_a_typical_one():
    x, y = readings("rounded")
    sigma = np.where(x < 1, 5, 0.2)
    assert ff.fit(decay, x, y, TRUE, sigma=sigma, loss="huber").scale == pytest.approx(HALF_STEP / 0.2)


@pytest.mark.parametrize("loss", ["huber", "tukey", "absolute"])
@pytest.mark.parametrize("points", [5, 8, 30])
@pytest.mark.parametrize("slope", [0, 1, 3])
@pytest.mark.parametrize("outlier", [1, -40])
def test_an_exact_line_of_integers_with_one_outlier_is_exact(outlier, slope, points, loss):
    x = np.arange(points)
    for place in (0, 2):
        assert_allclose(
            ff.fit(line, x, 4 + slope * x + outlier * (x == place), loss=loss).params, (4, slope), atol=1e-9
        )


@pytest.mark.parametrize("loss", LOSSES)
def test_several_far_outliers_are_not_taken_for_rounding(loss):
    x = np.arange(40)
    assert_allclose(ff.fit(line, x, 4 + 3 * x + 30 * (x % 9 == 4), loss=loss).params, (4, 3), atol=1e-9)


def test_a_step_far_below_the_noise_changes_nothing():
    x = np.linspace(-5, 5, 300)
    y = np.round(lorentzian(x, 90, 0, 1, 20) + np.random.default_rng(0).normal(0, 6, 300))
    result = ff.fit(lorentzian, x, y, (90, 0, 1, 20), loss="huber")
    assert result.scale == pytest.approx(np.median(abs(result.residuals)) / stats.norm.ppf(0.75), rel=1e-5)


def test_few_points_still_resist_an_outlier():
    x = np.arange(6.0)
    y = 1 + 2 * x + 0.05 * np.cos(2.4 * x) + 30 * (x == 4)
    assert_allclose(ff.fit(line, x, y, loss="tukey").params, (1, 2), atol=0.05)


@pytest.mark.parametrize("loss", ["huber", "tukey", "absolute"])
@pytest.mark.parametrize("start", [None, (1, -50, 0.1, 0)])
@pytest.mark.parametrize("seed", range(3))
def test_a_search_finds_a_low_peak_among_ties(seed, start, loss):
    rng, x = np.random.default_rng(seed), np.linspace(0, 20, 300)
    mean = ff.models.gaussian(x, 5, 13, 0.7, 0.02)
    for y in (np.round(mean + rng.normal(0, 0.3, 300)), rng.poisson(5 * mean)):
        assert ff.fit(ff.models.gaussian, x, y, start, loss=loss).params[1] == pytest.approx(13, abs=0.3)


def coverage(fit_one, true, repeats=100):
    results = [fit_one(np.random.default_rng(seed)) for seed in range(repeats)]
    return np.mean([abs(result.params - true) < 1.97 * result.stderr for result in results], axis=0)


PLACES, PEAK = np.linspace(0, 10, 200), np.array([50, 5, 0.5, 3.2])


def whole_counts(rng, true=PEAK):
    return np.round(ff.models.gaussian(PLACES, *true) + rng.normal(0, 0.3, 200))


@pytest.mark.parametrize("loss", ["huber", "absolute"])
@pytest.mark.parametrize("decimals", [4, 6])
def test_levels_that_were_converted_and_rounded_again_are_still_levels(decimals, loss):
    volts = 5 / 1023
    true = PEAK * [volts, 1, 1, volts]

    def fit_one(rng):
        return ff.fit(ff.models.gaussian, PLACES, np.round(volts * whole_counts(rng), decimals), true, loss=loss)

    assert coverage(fit_one, true).min() >= 0.88


@pytest.mark.parametrize("loss", ["huber", "tukey", "absolute"])
def test_a_baseline_whose_ties_a_correction_has_broken_does_not_shrink_the_errors_of_a_peak(loss):
    true = np.array([50, 5, 0.5, 3])

    def fit_one(rng):
        return ff.fit(ff.models.gaussian, PLACES, whole_counts(rng, true) - 0.001 * (PLACES - 5), true, loss=loss)

    assert coverage(fit_one, true).min() >= 0.88


@pytest.mark.parametrize("loss", ["huber", "tukey", "absolute", "mm", None])
@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize("code", [9999, -9999, 1e9])
def test_a_far_code_for_missing_readings_is_no_step(code, decimals, loss):
    x = np.linspace(0, 10, 100)
    y = np.round(1 + x + np.random.default_rng(0).normal(0, 0.1, 100), decimals)
    y[3::20] = code
    result = ff.fit(ff.models.line, x, y, loss=loss) if loss else ff.ransac(ff.models.line, x, y)
    np.testing.assert_allclose(result.params, (1, 1), atol=0.06)
    assert not result.inliers[3::20].any()
