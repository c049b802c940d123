"""M-estimators and least absolute deviations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import fastfit as ff
from fastfit.models import decay, gaussian, line, linear
from tests.reference import needs_data, read_csv, read_json
from tests.routes import opaque

SETS = read_json("robust/reference.json", {"datasets": {}})["datasets"]
BENDING = ["huber", "tukey", "cauchy", "arctan", "soft_l1"]
LOSSES = [*BENDING, "absolute"]
quick = settings(derandomize=True, deadline=None, max_examples=25)
X, TRUE = np.linspace(0, 8, 60), np.array([5.0, 0.6, 1.0])


def published(name):
    columns, entry = read_csv("robust/" + SETS[name]["file"]), SETS[name]
    return np.column_stack([columns[key] for key in entry["x"]]), columns[entry["y"]], entry["computed"]


def contaminated(seed, clean):
    rng = np.random.default_rng(seed)
    return clean + rng.normal(size=clean.shape) * np.where(rng.random(clean.shape) < 0.1, 1.0, 0.1)


@needs_data
@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(("loss", "key"), [("huber", "huber"), ("tukey", "bisquare")])
def test_coefficients_and_errors_match_statsmodels(name, loss, key):
    x, y, computed = published(name)
    result = ff.fit(linear(), x, y, loss=loss)
    np.testing.assert_allclose(result.params, computed[key]["coef"], rtol=1e-6)
    np.testing.assert_allclose(result.stderr, computed[key]["stderr"], rtol=1e-6)


@needs_data
@pytest.mark.parametrize("name", SETS)
def test_least_absolute_deviations_reach_the_reference_sum(name):
    x, y, computed = published(name)
    result = ff.fit(linear(), x, y, loss="absolute")
    assert abs(result.residuals).sum() == pytest.approx(computed["lad"]["sum_abs_residuals"], rel=1e-8)


@quick
@given(st.integers(0, 10**6), st.sampled_from([8, 40, 300]), st.booleans())
def test_least_absolute_deviations_equal_the_linear_program(seed, points, ties):
    rng = np.random.default_rng(seed)
    x, sigma = 3 * rng.normal(size=(points, 3)), rng.uniform(0.5, 2, points)
    y = x @ [1, -2, 0.5] + rng.standard_t(2, points)
    x, y = (x.round(), y.round()) if ties else (x, y)
    design = np.column_stack([np.ones(points), x]) / sigma[:, None]
    dual = optimize.linprog(-y / sigma, A_eq=design.T, b_eq=np.zeros(4), bounds=(-1, 1))
    result = ff.fit(linear(), x, y, sigma=sigma, loss="absolute")
    assert abs(result.residuals / sigma).sum() == pytest.approx(-dual.fun, rel=1e-8, abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_no_nearby_curve_has_smaller_absolute_deviations(seed):
    y = contaminated(seed, decay(X, *TRUE))
    result = ff.fit(decay, X, y, (3, 1, 0), loss="absolute")
    other = optimize.minimize(lambda p: abs(y - decay(X, *p)).sum(), result.params, method="Nelder-Mead", tol=1e-12)
    assert abs(result.residuals).sum() <= other.fun * (1 + 1e-8)


@pytest.mark.parametrize("loss", ["huber", "cauchy", "soft_l1"])
@pytest.mark.parametrize("upper", [np.inf, 0.55])
def test_a_given_scale_matches_scipy_with_sigma_and_bounds(loss, upper):
    y, sigma, start = contaminated(0, decay(X, *TRUE)), np.linspace(0.5, 2, 60), (4, 0.5, 0.5)
    bounds, tight = (-np.inf, [np.inf, upper, np.inf]), {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}
    peer = optimize.least_squares(
        lambda p: (y - decay(X, *p)) / sigma, start, bounds=bounds, loss=loss, f_scale=0.15, **tight
    )
    result = ff.fit(decay, X, y, start, sigma=sigma, bounds=bounds, loss=loss, scale=0.1, tuning=1.5)
    np.testing.assert_allclose(result.params, peer.x, rtol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("model", "true"), [(line, [1.0, 0.5]), (decay, TRUE)])
def test_intervals_cover_under_symmetric_contamination(loss, model, true):
    x = np.linspace(0, 8, 200)
    batch = ff.fit_many(model, x, contaminated(1, np.tile(model(x, *true), (1500, 1))), true, loss=loss)
    covered = (abs(batch.params - true) <= stats.t.ppf(0.975, 200 - len(true)) * batch.stderr).mean(axis=0)
    assert ((covered >= 0.93) & (covered <= 0.97)).all()


@quick
@given(st.integers(0, 1000), st.sampled_from(LOSSES), st.integers(-12, 12), st.integers(-9, 9))
def test_the_fit_is_the_same_in_any_units(seed, loss, y_power, x_power):
    y, height, length = contaminated(seed, decay(X, *TRUE)), 10.0**y_power, 10.0**x_power
    units = np.array([height, 1 / length, height])
    plain = ff.fit(decay, X, y, TRUE, loss=loss)
    scaled = ff.fit(decay, X * length, y * height, TRUE * units, loss=loss)
    np.testing.assert_allclose(scaled.params / units, plain.params, rtol=1e-5)
    np.testing.assert_allclose(scaled.stderr / units, plain.stderr, rtol=1e-4)


@quick
@given(st.integers(0, 1000))
def test_huber_is_least_squares_when_nothing_passes_the_bend(seed):
    y = contaminated(seed, decay(X, *TRUE))
    squares = ff.fit(decay, X, y, TRUE)
    huber = ff.fit(decay, X, y, TRUE, loss="huber", scale=abs(squares.residuals).max())
    np.testing.assert_allclose(huber.params, squares.params, rtol=1e-7)
    np.testing.assert_allclose(huber.stderr, squares.stderr, rtol=1e-5)
    assert (huber.weights == 1).all()


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("outlier", [50, 1e30])
def test_an_exact_line_with_one_outlier_is_exact(loss, outlier):
    x = np.arange(20.0)
    result = ff.fit(line, x, 2 * x + 1 + outlier * (x == 7), loss=loss)
    np.testing.assert_allclose(result.params, [1, 2], rtol=1e-12)
    assert np.isfinite(result.stderr).all() and np.isfinite(result.weights).all()
    assert np.flatnonzero(~result.inliers).tolist() == [7]


@pytest.mark.parametrize("loss", LOSSES)
def test_zeros_give_zeros(loss):
    result = ff.fit(line, X, 0 * X, (1, 1), loss=loss)
    np.testing.assert_allclose([result.params, result.stderr], 0, atol=1e-12)
    assert np.isfinite(result.weights).all()


def test_weights_follow_the_formulas():
    y = contaminated(0, decay(X, *TRUE))
    huber, tukey = (ff.fit(decay, X, y, TRUE, loss=loss) for loss in ("huber", "tukey"))
    assert huber.scale == pytest.approx(np.median(abs(huber.residuals)) / stats.norm.ppf(0.75), rel=1e-5)
    np.testing.assert_allclose(huber.weights, np.minimum(1, 1.345 * huber.scale / abs(huber.residuals)))
    np.testing.assert_allclose(tukey.weights, np.maximum(1 - (tukey.residuals / 4.685 / tukey.scale) ** 2, 0) ** 2)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_way_to_fit_agrees(loss):
    def branching(x, a, b, c):
        return decay(x, a, b, c) if opaque(a) > 0 else c + 0 * x

    y, params = contaminated(3, decay(X, *TRUE)), TRUE.copy()
    single = ff.fit(decay, X, y, TRUE, loss=loss)
    assert ff.Fitter(decay, TRUE, loss=loss).solve(X, y, params) == 0
    batch, interpreted = ff.fit_many(decay, X, [y, y], TRUE, loss=loss), ff.fit(branching, X, y, TRUE, loss=loss)
    for found in (params, batch.params[1], interpreted.params, ff.fit(decay, X, y, loss=loss).params):
        np.testing.assert_allclose(found, single.params, rtol=1e-5)


@pytest.mark.parametrize("loss", ["huber", "absolute"])
def test_large_fits_have_the_same_bits_on_any_threads(loss):
    x = np.linspace(-5, 5, 100_000)
    y = contaminated(0, gaussian(x, 3, 0, 1, 1))
    one, three = (ff.fit(gaussian, x, y, (2, 0.3, 1.3, 0.8), loss=loss, threads=threads) for threads in (1, 3))
    assert (one.params == three.params).all()
    assert (abs(one.params - [3, 0, 1, 1]) < 4 * one.stderr).all()


def test_a_start_without_effect_is_not_passed_as_the_least_absolute_deviations():
    def arrhenius(t, a, energy):
        return a * np.exp(-energy / (8.314 * t))

    t, true, start = np.linspace(290, 350, 15), (1e13, 8e4), np.array([1e13, 2e5])
    y = arrhenius(t, *true) + np.random.default_rng(0).normal(0, 0.1, 15)
    result = ff.fit(arrhenius, t, y, start, loss="absolute")
    assert abs(result.residuals).sum() <= abs(y - arrhenius(t, *true)).sum()
    np.testing.assert_allclose(ff.fit_many(arrhenius, t, [y], start, loss="absolute").params[0], result.params)
    with pytest.warns(ff.FitWarning):
        ff.fit_many(arrhenius, t, [y], start, loss="absolute", rescue=False)
    assert ff.Fitter(arrhenius, loss="absolute").solve(t, y, start) != 0


@pytest.mark.parametrize("options", [*({"loss": loss} for loss in LOSSES), {"loss": "huber", "scale": 0.18}])
def test_a_minimum_that_explains_little_is_rescued(options):
    def viscosity(t, a, b, t0):
        return a + b / (t - t0)

    t, true = np.linspace(700, 1500, 20), (-2.5, 4500, 500)
    y = viscosity(t, *true) + np.random.default_rng(0).normal(0, 0.18, 20)
    np.testing.assert_allclose(ff.fit(viscosity, t, y, (-1.4, 1083, 763), **options).params, true, rtol=0.15)


@pytest.mark.parametrize("loss", LOSSES)
def test_outliers_alone_start_no_search(loss, searches):
    y = contaminated(0, decay(X, *TRUE)) + 100 * (np.arange(60) % 15 == 7)
    assert ff.fit(decay, X, y, TRUE, loss=loss).r2 < 0.1 and not searches
