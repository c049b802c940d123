"""Derivatives that are only rounding noise, and bounds on which the model is undefined."""

import warnings

import numpy as np
import pytest
from scipy import optimize

import fastfit as ff
from tests.routes import plain

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
T, GRID = np.arange(1.0, 13), tuple(2.4 * axis.ravel() for axis in np.indices((11, 11)))
# A formula that loses its digits as its last parameter goes to a limit, one that does not, the truth and a start.
LIMITS = {
    "Box-Cox": (
        lambda t, a, c, k: a + c * (t**k - 1) / k,
        lambda t, a, c, k: a + c * np.expm1(k * np.log(t)) / k,
        (1, 2, 1e-4),
        (0, 1, 0.5),
    ),
    "uptake": (
        lambda t, a, v, k: a + v * (1 - np.exp(-k * t)) / k,
        lambda t, a, v, k: a - v * np.expm1(-k * t) / k,
        (1, 2, 1e-5),
        (0, 1, 0.5),
    ),
    "Richards": (
        lambda t, a, r, m, k: a / (1 + k * np.exp(-r * (t - m))) ** (1 / k),
        lambda t, a, r, m, k: a * np.exp(-np.log1p(k * np.exp(-r * (t - m))) / k),
        (10, 0.5, 4, 1e-4),
        (9, 0.6, 5, 1),
    ),
}


def near_the_limit(name, noise, rows):
    """The fragile formula, its start, data, and their fits by the sound one."""
    fragile, sound, true, start = LIMITS[name]
    clean = sound(T, *true)
    Y = clean + np.random.default_rng(0).normal(0, noise * np.ptp(clean), (rows, len(T)))
    return fragile, start, Y, ff.fit_many(sound, T, Y, true, bounds={"k": (1e-12, None)})


@pytest.mark.parametrize("lowest", [0, 1e-12])
@pytest.mark.parametrize("noise", [3e-2, 1e-4])
@pytest.mark.parametrize("name", LIMITS)
def test_a_formula_that_loses_its_digits_at_a_bound_ends_as_a_sound_one_does(name, noise, lowest):
    fragile, start, Y, sound = near_the_limit(name, noise, 100)
    batch = ff.fit_many(fragile, T, Y, start, bounds={"k": (lowest, None)})
    assert sound.at_bound[:, -1].sum() > 20 and (batch.at_bound >= sound.at_bound).all()
    np.testing.assert_allclose(batch.chi2, sound.chi2, rtol=2e-3)
    np.testing.assert_allclose(batch.stderr, sound.stderr, rtol=1e-2)


@pytest.mark.parametrize("lowest", [0, 1e-12])
@pytest.mark.parametrize("name", LIMITS)
def test_so_it_does_as_a_plain_function(name, lowest):
    fragile, start, Y, sound = near_the_limit(name, 3e-2, 10)
    for y, expected in zip(Y, sound, strict=True):
        result = ff.fit(plain(fragile), T, y, start, bounds={"k": (lowest, None)})
        assert (result.chi2, result.at_bound) == (pytest.approx(expected.chi2, rel=1e-4), expected.at_bound)
        np.testing.assert_allclose(result.stderr, expected.stderr, rtol=1e-2)


def test_a_plain_function_that_is_rough_everywhere_keeps_its_bounds():
    def rough(t, a, c):
        return (a * np.exp(-t / 4) + c) * (1 + 1e-9 * np.sin(1e15 * (a + c) % 7 * t))

    result = ff.fit(plain(rough), T, np.exp(-T / 4) - 0.02, (2, 0.5), bounds=(0, np.inf))
    assert result["c"] < 1e-6


def ellipse(grid, height, x0, y0, long, short, angle, floor):
    dx, dy, cosine, sine = grid[0] - x0, grid[1] - y0, np.cos(angle), np.sin(angle)
    return floor + height / (1 + ((dx * cosine + dy * sine) / long) ** 2 + ((dy * cosine - dx * sine) / short) ** 2)


def images(rows):
    rng = np.random.default_rng(0)
    true = np.array([(300, 13, 11, 5, 2, angle, 20) for angle in rng.uniform(-1.4, 1.4, rows)])
    return true, rng.poisson([ellipse(GRID, *row) for row in true]).astype(float)


@pytest.mark.parametrize(
    ("compiled", "options"),
    [
        (True, {}),
        (True, {"loss": "poisson"}),
        (True, {"loss": "huber"}),
        (True, {"sigma": np.eye(121)}),
        (True, {"method": "gauss-newton"}),
        (False, {}),
    ],
)
def test_a_round_start_does_not_send_the_angle_away(compiled, options):
    for true, image in zip(*images(6), strict=True):
        result = ff.fit(ellipse if compiled else plain(ellipse), GRID, image, (300, 12, 12, 3, 3, 0, 10), **options)
        assert abs(result["angle"]) < 100
        np.testing.assert_allclose(result.predict(), ff.fit(ellipse, GRID, image, true, **options).predict(), rtol=1e-4)


def test_nor_does_it_in_a_large_batch():
    true, Y = images(2000)
    batch = ff.fit_many(ellipse, GRID, Y, (300, 12, 12, 3, 3, 0, 10))
    assert abs(batch["angle"]).max() < 1e4
    np.testing.assert_allclose(batch.chi2, ff.fit_many(ellipse, GRID, Y, true).chi2, rtol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        lambda t, a, c: a * np.exp(-t / 4) * (np.sin(c * t) ** 2 + np.cos(c * t) ** 2),
        lambda t, a, c: (a * c) * np.exp(-t / 4) / c,
    ],
)
def test_a_parameter_that_cancels_is_undetermined_and_stays_where_it_was(model):
    with pytest.warns(ff.FitWarning, match="undetermined"):
        row = ff.fit_many(model, T, [np.exp(-T / 4) + 0.01 * np.sin(99 * T)], (2, 0.7))[0]
    assert row.undetermined == ("c",) and row["c"] == 0.7


@pytest.mark.parametrize("lowest", [0, 1e-12])
def test_bounds_on_which_a_model_is_undefined_trap_no_more_fits_than_they_do_in_scipy(lowest):
    def sites(x, first, weak, second, strong):
        return first / (1 + weak / x) + second * np.exp(-strong / x) + 0 / (first * weak * second * strong)

    rng, x, true = np.random.default_rng(0), np.logspace(-2, 2, 25), np.array([1, 0.1, 3, 10])
    y, starts = sites(x, *true) + rng.normal(0, 0.02, 25), true * np.exp(rng.normal(0, 1.2, (30, 4)))
    peers = [2 * optimize.least_squares(lambda p: sites(x, *p) - y, p, bounds=(lowest, np.inf)).cost for p in starts]
    with warnings.catch_warnings(action="ignore"):
        batch = ff.fit_many(sites, x, np.tile(y, (30, 1)), starts, bounds=(lowest, np.inf))
    assert np.isfinite(sites(x, *batch.last_params.T[:, :, None])).all()
    assert np.sum(batch.chi2 < 1.001 * min(peers)) >= np.sum(np.array(peers) < 1.001 * min(peers))


@pytest.mark.filterwarnings("ignore::fastfit.FitWarning")
def test_a_minimum_where_two_rates_meet_is_reached():
    def bateman(t, a, uptake, loss):
        return a * uptake / (uptake - loss) * (np.exp(-loss * t) - np.exp(-uptake * t))

    t, start = np.linspace(0.2, 10, 30), (4, 1, 0.2)
    Y = bateman(t, 5, 0.5, 0.45) + np.random.default_rng(1).normal(0, 0.1, (100, 30))
    met = ff.fit_many(lambda t, a, k: a * k * t * np.exp(-k * t), t, Y, (5, 0.5))
    batch = ff.fit_many(bateman, t, Y, start)
    assert batch.success.all()
    assert (batch.chi2 <= met.chi2 * (1 + 1e-6)).all()
    np.testing.assert_allclose([ff.fit(bateman, t, y, start).chi2 for y in Y], batch.chi2, rtol=1e-6)


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson"])
def test_exact_data_whose_truth_lies_on_a_bound_are_fitted(loss):
    x, rng = np.linspace(0.1, 5, 40), np.random.default_rng(0)
    for true in np.round(rng.uniform((1, 0.3, 0), (5, 1, 0), (60, 3)), 2):
        result = ff.fit(ff.models.decay, x, ff.models.decay(x, *true), (2.9, 0.6, 0.1), bounds=(0, np.inf), loss=loss)
        np.testing.assert_allclose(result.params, true, atol=1e-6)
