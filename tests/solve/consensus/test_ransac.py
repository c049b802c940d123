"""RANSAC."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastfit as ff
from fastfit.models import decay, gaussian, line, linear, polynomial, sine
from fastfit.solve.consensus.sampling import trials_needed
from tests.reference import needs_data, read_csv, read_json

thresholds = pytest.mark.parametrize("threshold", [None, 0.3])


def spoiled(model=line, true=(1, 0.7), share=0.5, points=300, seed=0, noise=0.1, shape=()):
    """The outliers come first."""
    rng, count = np.random.default_rng(seed), round(share * points)
    x = rng.uniform(0, 10, (points, *shape))
    y = model(x, *true) + noise * rng.normal(size=points)
    y[:count] = rng.uniform(y.min() - 4, y.max() + 4, count)
    return x, y


def interpreted_line(x, intercept, slope):
    return intercept + slope * x if slope > -1e9 else x


def assert_recovered(result, true):
    assert (abs(result.params - true) <= 4.5 * result.stderr).all()
    assert (result.stderr < 0.1).all()


@settings(derandomize=True, deadline=None)
@given(st.integers(8, 60), st.integers(1, 40), st.integers(1, 6), st.floats(0.5, 0.9999))
def test_the_number_of_trials_gives_the_confidence(inliers, outliers, size, confidence):
    clean = math.comb(inliers, size) / math.comb(inliers + outliers, size)
    assert 1 - (1 - clean) ** trials_needed(inliers, inliers + outliers, size, confidence) == pytest.approx(confidence)


def test_the_number_of_trials_at_the_extremes():
    assert (trials_needed(9, 9, 2, 0.99), trials_needed(1, 9, 2, 0.99)) == (1, math.inf)
    assert math.ceil(trials_needed(5e8, 10**9, 2, 0.99)) == 17  # Hartley and Zisserman's table


@needs_data
@pytest.mark.parametrize(
    ("name", "rows"), [("hbk", range(1, 11)), ("starsCYG", (11, 20, 30, 34)), ("phones", range(15, 22))]
)
def test_known_outliers_are_rejected(name, rows):
    entry = read_json("robust/reference.json", None)["datasets"][name]
    columns = read_csv("robust/" + entry["file"])
    result = ff.ransac(linear(), np.column_stack([columns[key] for key in entry["x"]]), columns[entry["y"]])
    assert (np.flatnonzero(~result.inliers) + 1).tolist() == list(rows)


@pytest.mark.parametrize("share", [0.3, 0.5, 0.7])
@pytest.mark.parametrize(
    ("model", "true", "shape", "runs"),
    [(line, (1, 0.7), (), 300), (linear(), (1, 0.5, -0.3), (2,), 300), (decay, (5, 0.5, 1), (), 20)],
)
def test_curves_are_recovered_as_often_as_promised(model, true, shape, runs, share):
    misses = 0
    for seed in range(runs):
        x, y = spoiled(model, true, share, seed=seed, shape=shape)
        result = ff.ransac(model, x, y, np.ones(len(true)), threshold=0.35, confidence=0.99, seed=seed)
        misses += np.std(result.predict(x) - model(x, *true)) > 0.1
    assert misses <= 0.01 * runs


@pytest.mark.parametrize("kind", ["uniform", "one-sided", "clustered", "far", "second line"])
@pytest.mark.parametrize("seed", range(4))
def test_the_automatic_threshold_survives_seventy_percent(kind, seed):
    (x, y), rng, units = spoiled(share=0.7, seed=seed), np.random.default_rng(seed + 9), 1e4 ** (seed - 2)
    if kind == "one-sided":
        y[:210] = 1.5 + 0.7 * x[:210] + rng.exponential(5, 210)
    elif kind == "clustered":
        x[:210], y[:210] = np.repeat([[2, 5, 8], [9, -3, 14]], 70, axis=1) + rng.normal(0, [[0.4], [1]], (2, 210))
    elif kind == "far":
        x[:210], y[:210] = rng.normal([[14], [-4]], [[1], [2]], (2, 210))
    elif kind == "second line":
        y[:60] = 9 - 0.5 * x[:60] + rng.normal(0, 0.1, 60)
    result = ff.ransac(line, x, units * y)
    np.testing.assert_allclose(result.params / units, (1, 0.7), atol=0.1)
    assert 0.22 < result.threshold / units < 0.45


@pytest.mark.parametrize("seed", range(10))
def test_four_raised_points_of_a_steep_line_are_the_outliers(seed):
    rng, x = np.random.default_rng(seed), np.arange(20.0)
    raised = rng.permutation(20) < 4
    assert (ff.ransac(line, x, 50 * x + rng.normal(0, 0.1, 20) + 60 * raised).inliers == ~raised).all()


@thresholds
@pytest.mark.parametrize("points", [100, 3000, 200_000])
@pytest.mark.parametrize("seed", range(3))
def test_the_result_is_least_squares_on_exactly_the_points_within_the_threshold(points, threshold, seed):
    x, y = spoiled(points=points, seed=seed, noise=0.08)
    y[: points // 5] = 1 + 0.7 * x[: points // 5] + np.random.default_rng(seed).normal(0, 2, points // 5)
    result = ff.ransac(line, x, y, threshold=threshold)
    assert (result.inliers == (abs(y - result.predict(x)) <= result.threshold)).all()
    params, covariance = np.polyfit(x[result.inliers], y[result.inliers], 1, cov=True)
    np.testing.assert_allclose([result.params, result.stderr], [params[::-1], np.sqrt(covariance.diagonal())[::-1]])


@pytest.mark.parametrize(("model", "true"), [(line, (1, 0.7)), (decay, (5, 0.5, 1)), (polynomial(2), (1, -2, 0.3))])
def test_exact_data_are_recovered_exactly(model, true):
    result = ff.ransac(model, *spoiled(model, true, noise=0, points=100))
    np.testing.assert_allclose(result.params, true, rtol=1e-10)
    assert (result.inliers == (np.arange(100) >= 50)).all()


@pytest.mark.parametrize(("points", "threshold"), [(20, 1e-3), (100, 0.01), (1000, 1e-6)])
def test_pure_noise_has_no_consensus(points, threshold):
    x, y = np.random.default_rng(0).normal(size=(2, points))
    with pytest.raises(ff.FitError, match="no consensus") as caught:
        ff.ransac(line, x, y, threshold=threshold, max_trials=3000)
    assert caught.value.result.status == ff.Status.NO_CONSENSUS and caught.value.result.trials <= 3000


def test_pure_noise_is_all_inliers_without_a_threshold():
    result = ff.ransac(line, *np.random.default_rng(0).normal(size=(2, 500)))
    assert result.threshold == pytest.approx(3, rel=0.15) and result.inliers.mean() > 0.98


def test_degenerate_samples_are_skipped():
    x, y = spoiled(share=0.3)
    x[100:280], y[100:280] = 5, 4.5 + np.random.default_rng(0).normal(0, 0.1, 180)
    assert_recovered(ff.ransac(line, x, y, threshold=0.3), (1, 0.7))


@thresholds
def test_too_few_trials_give_a_warning(threshold):
    with pytest.warns(ff.FitWarning, match="20 trials did not reach a confidence of 0.999999"):
        result = ff.ransac(line, *spoiled(), threshold=threshold, confidence=0.999999, max_trials=20)
    assert result.trials == 20


def test_a_tight_threshold_gives_a_warning():
    with pytest.warns(ff.FitWarning, match="under 2.5 noise scales"):
        ff.ransac(line, *spoiled(), threshold=0.15)


@thresholds
@pytest.mark.parametrize(("model", "points"), [(line, 300), (line, 20_000), (interpreted_line, 100)])
def test_missing_points_raise_or_are_left_out(model, points, threshold):
    x, y = spoiled(points=points, share=0.3)
    y[-7] = np.nan
    with pytest.raises(ValueError, match=rf"y\[{points - 7}\] is NaN"):
        ff.ransac(model, x, y, threshold=threshold)
    omitted = ff.ransac(model, x, y, threshold=threshold, nan_policy="omit")
    masked = ff.ransac(model, x, np.ma.masked_invalid(y), threshold=threshold)
    assert_recovered(omitted, (1, 0.7))
    np.testing.assert_allclose(masked.params, omitted.params)
    assert not omitted.inliers[-7] and np.flatnonzero(np.isnan(omitted.residuals)).tolist() == [points - 7]


@pytest.mark.parametrize("threshold", [None, 3.0])
def test_the_threshold_is_in_units_of_sigma(threshold):
    sigma = np.tile([0.01, 0.3], 150)
    x, y = spoiled(noise=sigma)
    result = ff.ransac(line, x, y, sigma=sigma, threshold=threshold)
    assert_recovered(result, (1, 0.7))
    assert result.threshold == pytest.approx(3, rel=0.3)
    assert (result.inliers == (abs(result.residuals) <= result.threshold * sigma)).all()


def test_a_captured_array_is_sampled_with_x():
    (x, y), extra = spoiled(), np.random.default_rng(5).normal(size=300)
    assert_recovered(ff.ransac(lambda x, a, b, c: a + b * x + c * extra, x, y + 2 * extra), (1, 0.7, 2))


def test_a_polynomial_far_from_zero():
    cubic, true = polynomial(3), (1, 0.5, -0.2, 0.02)
    x, y = spoiled(cubic, true)
    np.testing.assert_allclose(ff.ransac(cubic, x + 1e4, y).predict(x + 1e4), cubic(x, *true), atol=0.15)


@pytest.mark.parametrize(
    ("model", "true", "start"),
    [(gaussian, (5, 5, 0.5, 1), None), (gaussian, (5, 5, 0.5, 1), (1, 100, 1, 0)), (sine, (2, 0.8, 1, 0), None)],
)
def test_a_curve_needs_no_good_start(model, true, start):
    result = ff.ransac(model, *spoiled(model, true, 0.4), start, threshold=0.35, max_trials=5000)
    assert_recovered(result, true)
    assert "found by a search" in result.message


def test_a_model_may_refuse_the_parameters_of_a_wild_sample():
    def rising(x, intercept, slope):
        if slope < 0:
            raise ValueError("the slope must be positive")
        return intercept + slope * x

    assert_recovered(ff.ransac(rising, *spoiled(), (0, 1), threshold=0.3), (1, 0.7))


def test_bounds_fixed_values_and_losses_reach_the_last_fit():
    x, y = spoiled()
    assert ff.ransac(line, x, y, bounds={"slope": (0, 0.69)}).at_bound == ("slope",)
    held = ff.ransac(line, x, y, fixed={"slope": 0.7})
    assert held["intercept"] == pytest.approx(np.mean((y - 0.7 * x)[held.inliers]))
    huber = ff.ransac(line, x, y, loss="huber")
    np.testing.assert_allclose(
        huber.params, ff.fit(line, x[huber.inliers], y[huber.inliers], loss="huber").params, 1e-6
    )


@thresholds
def test_the_same_seed_gives_the_same_bits_on_any_threads(threshold):
    x, y = spoiled(decay, (5, 0.5, 1), points=80_000)
    one, three = (ff.ransac(decay, x, y, (3, 1, 0), threshold=threshold, seed=7, threads=count) for count in (1, 3))
    assert (one.params == three.params).all() and (one.inliers == three.inliers).all()
    assert (one.trials, one.threshold) == (three.trials, three.threshold)


def test_a_result_survives_pickling():
    result = ff.ransac(lambda x, a, b: a + b * x, *spoiled())
    restored = pickle.loads(pickle.dumps(result))
    for name in ("params", "inliers", "residuals", "weights", "threshold", "trials"):
        np.testing.assert_array_equal(getattr(restored, name), getattr(result, name))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"threshold": 0}, "threshold"),
        ({"confidence": 1}, "confidence"),
        ({"max_trials": 0}, "max_trials"),
        ({"loss": "poisson"}, "not counts"),
        ({"sigma": np.eye(300)}, "covariance matrix"),
        ({"sigma": np.arange(300.0)}, r"sigma\[0\]"),
        ({"fixed": {"intercept": 1, "slope": 1}}, "free parameter"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        ff.ransac(line, *spoiled(), **options)


def moffat(x, height, centre, width, power, offset):
    return height * (1 + ((x - centre) / width) ** 2) ** -power + offset


def sersic(r, brightness, radius, index):
    return brightness * np.exp(-(2 * index - 1 / 3) * ((r / radius) ** (1 / index) - 1))


@pytest.mark.parametrize(
    ("model", "x", "true", "seed"),
    [
        (moffat, np.linspace(1000, 1040, 41), (3e4, 1021.2, 3, 2.5, 500), 29),
        (sersic, np.linspace(0.5, 30, 60), (100, 8, 2.5), 27),
    ],
)
def test_the_automatic_threshold_keeps_the_peak_of_clean_data(model, x, true, seed):
    clean = model(x, *true)
    noise = 0.01 * np.ptp(clean)
    result = ff.ransac(model, x, clean + np.random.default_rng(seed).normal(0, noise, len(x)), true)
    assert abs(result.predict(x) - clean).max() < 3 * noise


@pytest.mark.filterwarnings("ignore::fastfit.FitWarning")
@pytest.mark.parametrize(("threshold", "seed"), [(0.3, 5), (0.3, 9), (0.3, 15), (0.3, 17), (None, 15), (None, 17)])
def test_a_narrow_peak_among_seventy_percent_needs_no_start(threshold, seed):
    x, y = spoiled(gaussian, (5, 5, 0.5, 1), 0.7, 100, seed)
    found, true = ff.ransac(gaussian, x, y, threshold=threshold).predict(x), gaussian(x, 5, 5, 0.5, 1)
    assert np.minimum((y - found) ** 2, 0.09).sum() <= np.minimum((y - true) ** 2, 0.09).sum()


def test_random_starts_leave_natural_signs_and_phases():
    for seed in range(30):
        result = ff.ransac(sine, *spoiled(sine, (2, 0.8, 1, 0), 0.3, 100, seed), threshold=0.35)
        np.testing.assert_allclose(result.params, (2, 0.8, 1, 0), atol=0.1)


@pytest.mark.filterwarnings("ignore:the threshold")
@pytest.mark.parametrize("seed", range(10))
def test_a_peak_among_seventy_outliers_in_a_hundred_scores_as_well_as_the_truth(seed):
    x, y = spoiled(gaussian, (5, 5, 0.8, 1), 0.7, 100, seed)
    found = ff.ransac(gaussian, x, y, (4, 5.5, 1.1, 0.7), threshold=0.3, confidence=0.99, seed=seed).params
    ours, true = (np.minimum(abs(gaussian(x, *each) - y) / 0.3, 1) ** 2 for each in (found, (5, 5, 0.8, 1)))
    assert ours.sum() < true.sum() + 0.5  # points
