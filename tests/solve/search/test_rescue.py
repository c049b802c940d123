"""What a given start means: one rule, on every route."""

import math
import warnings

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import fastfit as ff
from fastfit.models import gaussian, hill
from tests.routes import opaque

X = np.linspace(0, 100, 400)
NOISE = np.random.default_rng(0).normal(0, 0.2, 400)
TWO_LINES = gaussian(X, 2, 30, 1, 1) + gaussian(X, 10, 70, 1, 0) + NOISE
ONE_LINE = gaussian(X, 5, 70, 2, 1) + NOISE


def plain(x, amplitude, center, width, offset):
    return gaussian(x, opaque(amplitude), center, width, offset)


def by_batch(model, x, y, start, **options):
    return ff.fit_many(model, x, [y, y], start, **options)[1]


ROUTES = {
    "fit": ff.fit,
    "Fitter": lambda model, x, y, start, **options: ff.Fitter(model, start, **options).fit(x, y),
    "batch": by_batch,
    "Dask": lambda model, x, y, start, **options: ff.fit(model, da.from_array(x, 150), y, start, **options),
    "plain": lambda model, *arguments, **options: ff.fit(plain, *arguments, **options),
}
on_every_route = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)


@on_every_route
def test_a_start_on_a_small_line_stays_there(route):
    result = route(gaussian, X, TWO_LINES, (1.5, 30.5, 1.3, 1))
    assert result["center"] == pytest.approx(30, abs=0.3) and not result.rescued


@on_every_route
@pytest.mark.parametrize("start", [(4, 20, 3, 0), (1, 1, 1, 1), (5, 400, 2, 1)])
def test_a_start_that_describes_nothing_is_as_good_as_none(route, start):
    result, expected = route(gaussian, X, ONE_LINE, start), optimize.curve_fit(gaussian, X, ONE_LINE, (5, 70, 2, 1))[0]
    assert_allclose(result.params, expected, rtol=1e-4)
    assert result.rescued


@on_every_route
def test_without_rescue_the_minimum_is_the_one_below_the_start(route):
    start = (-0.5, 20, 10, 1.5)
    result, expected = route(gaussian, X, ONE_LINE, start, rescue=False), ff.fit(gaussian, X, ONE_LINE, start)
    assert result["amplitude"] < 0 and not result.rescued
    assert expected["center"] == pytest.approx(70, abs=0.1) and expected.rescued


def test_a_batch_says_which_rows_were_rescued():
    rows = [gaussian(X, 5, center, 2, 1) + NOISE for center in (21, 70, 19, 85)]
    batch = ff.fit_many(gaussian, X, rows, (4, 20, 2, 1))
    assert_allclose(batch["center"], (21, 70, 19, 85), atol=0.1)
    assert batch.rescued.tolist() == [False, True, False, True]


def test_a_fit_with_no_start_was_not_rescued():
    assert not ff.fit(gaussian, X, ONE_LINE).rescued


def test_ransac_replaces_a_start_only_if_it_may():
    y = ONE_LINE + 30 * (np.arange(400) % 7 == 0)
    assert ff.ransac(gaussian, X, y, (5, 400, 2, 1), threshold=0.7).rescued
    with pytest.warns(ff.FitWarning):
        assert not ff.ransac(gaussian, X, y, (5, 400, 2, 1), threshold=0.7, max_trials=99, rescue=False).rescued


def test_a_search_that_finds_nothing_asks_for_a_start():
    def narrow(x, a, b):
        if not 1234.4 < opaque(b) < 1234.6:
            raise ValueError("out of range")
        return a * np.exp(-x / b)

    with pytest.raises(ff.FitError, match="give p0") as raised:
        ff.fit(narrow, X, narrow(X, 3, 1234.5))
    assert raised.value.result.status == ff.Status.NO_START


def test_a_step_that_the_model_refuses_is_a_failed_step():
    def decay(x, a, time):
        return a * np.exp(-x / math.sqrt(opaque(time)) ** 2)

    y = 5 * np.exp(-X / 3) + NOISE / 10
    expected = optimize.curve_fit(lambda x, a, time: a * np.exp(-x / time), X, y, (5, 3))[0]
    assert_allclose(ff.fit(decay, X, y, (1, 60), rescue=False).params, expected, rtol=1e-5)
    with pytest.raises(ValueError, match=r"math domain|nonnegative"):
        ff.fit(decay, X, y, (1, -60))


@pytest.mark.parametrize("seed", [0, 1, 4])
def test_a_model_that_stalls_in_its_own_noise_has_converged(seed):
    calls = []

    def predation(t, a, b, c, d, tolerance=1e-3):
        calls.append(a := opaque(a))
        slope = lambda _, u: [a * u[0] - b * u[0] * u[1], d * u[0] * u[1] - c * u[1]]  # noqa: E731
        return integrate.solve_ivp(slope, (0, 15), [10, 5], t_eval=t, rtol=tolerance).y.ravel()

    t, true, rng = np.linspace(0, 15, 40), np.array([1.1, 0.4, 0.4, 0.1]), np.random.default_rng(seed)
    y = predation(t, *true, 1e-8) + rng.normal(0, 0.3, 80)
    best, cov = optimize.curve_fit(lambda t, *p: predation(t, *p, 1e-8), t, y, true)
    calls.clear()
    result = ff.fit(lambda t, a, b, c, d: predation(t, a, b, c, d), t, y, true * [1.1, 0.9, 1.1, 0.9])
    assert (abs(result.params - best) < 2 * result.stderr).all() and len(calls) < 250
    assert_allclose(result.stderr, np.sqrt(cov.diagonal()), rtol=0.3)


def test_most_fits_to_noise_end_well_before_the_limit_on_steps():
    x, rows = np.linspace(0.1, 10, 64), np.random.default_rng(0).normal(1, 0.1, (60, 64))
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
        assert np.median(ff.fit_many(hill, x, rows, (1, 6, 3, 2), rescue=False).iterations) < 400


def test_a_search_does_not_wait_for_a_model_that_never_returns():
    def slow_when_wild(x, amplitude, center, width, offset):
        for _ in range(300 if abs(opaque(width)) < 50 else 10**12):
            opaque(width)
        return gaussian(x, amplitude, center, width, offset)

    assert ff.fit(slow_when_wild, X, ONE_LINE, (4, 20, 3, 0))["center"] == pytest.approx(70, abs=0.1)


def test_the_rows_of_a_global_fit_are_rescued():
    centers = np.linspace(20, 80, 30)
    batch = ff.fit_many(gaussian, X, gaussian(X, 5, centers[:, None], 2, 1) + NOISE, (1, 10, 3, 1), shared=["width"])
    assert_allclose(batch["center"], centers, atol=0.15)
    assert batch.rescued.any()


@pytest.mark.parametrize("points", [150, 20_000])
def test_a_long_way_to_a_poor_fit_is_not_taken_for_a_feature(points):
    def edge(x, height, place, width, slope, offset):
        return height * np.arctan((x - place) / width) + slope * x + offset

    x = np.linspace(0, 10, points)
    y = edge(x, 14, 7.7, 0.1, 1.9, 40) + np.random.default_rng(1).normal(0, 1.5, points)
    assert ff.fit(edge, x, y, (-5, 5, 2, 0, 0))["place"] == pytest.approx(7.7, abs=0.05)


@pytest.mark.parametrize("loss", ["huber", "absolute"])
def test_a_dip_in_the_noise_does_not_prevail_over_a_peak_that_it_takes_for_outliers(loss):
    x, rng = np.linspace(0, 10, 120), np.random.default_rng(0)
    centers = rng.uniform(1, 9, 2000)
    rows = gaussian(x, 30, centers[:, None], 0.3, 5) + rng.normal(0, 1, (2000, 120))
    assert_allclose(ff.fit_many(gaussian, x, rows, (1, 1, 1, 1), loss=loss)["center"], centers, atol=0.1)


def test_a_robust_fit_keeps_a_start_on_a_small_line():
    assert ff.fit(gaussian, X, TWO_LINES, (1, 31, 2, 0), loss="tukey")["center"] == pytest.approx(30, abs=0.3)


@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_a_penalty_does_not_excuse_a_useless_start(penalty):
    assert ff.fit(gaussian, X, ONE_LINE, (-0.5, 20, 10, 1), **{penalty: 1e-6})["center"] == pytest.approx(70, abs=0.1)


@pytest.mark.parametrize("thickness", [6400, 11500, 14300, 18300, 43000])
def test_a_side_lobe_is_left_though_the_amplitude_scales_the_mean_level_too(thickness):
    def etalon(wavelength, peak, finesse, thickness):
        return peak / (1 + finesse * np.sin(thickness / wavelength) ** 2)

    x = 400 + 4 * X
    y = etalon(x, 1, 3, 16000) * (1 + NOISE / 10)
    assert_allclose(ff.fit(etalon, x, y, (1, 3, thickness)).params, (1, 3, 16000), 0.02)


@pytest.mark.filterwarnings("ignore::fastfit.FitWarning")
@pytest.mark.parametrize("rate", [-0.001, -0.0012, -0.0007, -0.002])
def test_terms_that_cancel_never_feign_a_perfect_fit(rate):
    def growth(dose, low, high, scale):
        return low + (high - low) * (1 - np.exp(-dose / scale))

    dose = np.array([0, 0.04, 0.08, 0.12, 0.2, 0.04, 0.08, 0.12, 0.2])
    gain = np.array([1452.0, 1585, 1660, 1672, 1715, 1560, 1640, 1690, 1698])
    best = optimize.curve_fit(growth, dose, gain, (1450, 1700, 0.05))[0]
    assert_allclose(ff.fit(growth, dose, gain, (8000, 1700, rate)).params, best, 1e-5)


def test_a_sum_of_many_terms_keeps_the_signs_of_its_start():
    angles = (np.arange(60) + 0.5) / 60

    def rods(q, scale, length):
        return scale * np.mean(np.sinc(q[:, None] * length * angles) ** 2, axis=1)

    y = rods(X, 20, 0.1) + NOISE
    assert all(ff.fit(rods, X, y, seed=seed)["length"] == pytest.approx(0.1, rel=0.02) for seed in range(4))
    assert ff.fit(rods, X, y, (1, -5))["length"] == pytest.approx(-0.1, rel=0.02)


def test_counts_leave_a_side_lobe_however_many_they_are():
    def fringes(x, level, contrast, frequency, phase):
        return level * (1 + contrast * np.cos(frequency * x + phase))

    counts = np.random.default_rng(0).poisson(fringes(X, 300, 0.6, 0.4, 1))
    for frequency in np.linspace(0.15, 0.7, 23):
        result = ff.fit(fringes, X, counts, (260, 0.2, frequency, 0.6), loss="poisson")
        assert abs(result["frequency"]) == pytest.approx(0.4, rel=0.01)


@pytest.mark.parametrize("loss", ["poisson", "squared"])
@pytest.mark.parametrize("seed", range(6))
def test_a_run_of_empty_bins_is_no_feature(seed, loss):
    counts = np.random.default_rng(seed).poisson(gaussian(X, 7, 60, 1, 0.2))
    for center in (40, 50, 55):
        assert ff.fit(gaussian, X, counts, (7, center, 0.55, 0.1), loss=loss)["center"] == pytest.approx(60, abs=0.5)


def test_faint_parts_that_began_right_are_not_traded_for_noise():
    def harmonics(x, frequency, level, *parts):
        return level + sum(parts[k] * np.sin((k // 2 + 1) * frequency * x + parts[k + 1]) for k in range(0, 10, 2))

    true = (0.11, 5, *np.c_[1.5 / np.arange(1, 6), np.linspace(0.5, 2, 5)].ravel())
    counts = np.random.default_rng(0).poisson(harmonics(X, *true))
    result = ff.fit(harmonics, X, counts, true, loss="poisson")
    assert_allclose(result.params, ff.fit(harmonics, X, counts, true, loss="poisson", rescue=False).params)
