"""Intervals allow for the bias that more data do not cure."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastfit as ff
from fastfit.problem.objectives.poisson import Poisson

LEVELS = np.array([-2.0, -1, 0, 1, 2])
PARABOLA, TRUE = ff.models.polynomial(2), np.array([0.0, 0, 1])


def parabola(random, repeats, wrap=np.asarray, **options):
    x = np.tile(LEVELS, repeats)
    noise = random.normal(size=(2, len(x)))
    return ff.fit(PARABOLA, x + 0.15 * noise[0], wrap(x * x + 0.1 * noise[1]), TRUE, sigma=0.1, sigma_x=0.15, **options)


def peaks(random, rows, model=ff.models.gaussian, noise=0.5):
    x = np.linspace(-3, 3, 9)
    y = ff.models.gaussian(x, 4, 0, 1, 1) + random.normal(0, noise, (rows, 9))
    return ff.fit_many(model, x, y, (4, 0, 1, 1), shared=["width"])


def covers(limits, true):
    return (limits[..., 0] < true) & (true < limits[..., 1])


@pytest.mark.parametrize("repeats", [3, 200])
def test_errors_in_x_are_covered_without_much_wider_limits(repeats):
    random = np.random.default_rng(repeats)
    results = [parabola(random, repeats) for _ in range(100)]
    limits = np.array([result.interval(0.95) for result in results])
    assert covers(limits, TRUE).mean(axis=0).min() > 0.88
    assert covers(np.array([np.transpose(result.band(LEVELS)) for result in results]), LEVELS**2).mean() > 0.9
    assert np.mean(np.diff(limits)[..., 0] / [result.stderr for result in results]) < 1.15 * 3.92


@pytest.mark.parametrize("method", ["profile", "bootstrap"])
def test_every_method_moves_by_the_same_bias(method):
    result = parabola(np.random.default_rng(0), 1500)
    assert result["c0"] < -4 * result.stderr[0]
    limits = result.interval(method=method, **({"samples": 250} if method == "bootstrap" else {}))
    assert (abs(limits - result.interval()) < result.stderr[:, None]).all()
    assert_allclose(
        result.contour("c0", "c2").mean(axis=0)[0], result.interval()[0].mean(), atol=0.5 * result.stderr[0]
    )


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"absolute_sigma": False}, {"wrap": da.from_array}])
def test_a_bias_of_many_errors_is_removed(options):
    result = parabola(np.random.default_rng(1), 4000, **options)
    assert result["c0"] < -12 * result.stderr[0]
    assert covers(result.interval(0.999), TRUE).all()
    assert "Bias        c0 -0.0" in str(result)


def test_it_travels_without_the_data():
    result = parabola(np.random.default_rng(8), 14_000)
    assert_array_equal(pickle.loads(pickle.dumps(result)).interval(), result.interval())


def test_a_line_has_none():
    random, x = np.random.default_rng(2), np.linspace(0, 4, 12)
    result = ff.fit(
        ff.models.line, x + random.normal(0, 0.5, 12), x + random.normal(0, 0.2, 12), sigma=0.2, sigma_x=0.5
    )
    assert_allclose(result.interval().mean(axis=1), result.params, rtol=1e-12)
    assert "Bias" not in str(result)


def test_it_is_the_same_after_a_pickle_and_for_a_row_of_a_batch():
    random, x = np.random.default_rng(3), np.tile(LEVELS, 100)
    measured, y = x + random.normal(0, 0.15, (2, 500)), x * x + random.normal(0, 0.1, (2, 500))
    y[1, 5] = np.nan
    options = {"sigma": 0.1, "sigma_x": 0.15, "nan_policy": "omit"}
    single = ff.fit(PARABOLA, measured[1], y[1], TRUE, **options)
    assert_array_equal(pickle.loads(pickle.dumps(single)).interval(), single.interval())
    assert_allclose(ff.fit_many(PARABOLA, measured, y, TRUE, **options)[1].interval(), single.interval(), atol=1e-6)
    assert single.interval()[0, 0] > single["c0"]


def test_a_width_shared_by_many_short_rows():
    batch = peaks(np.random.default_rng(4), 20_000)
    row = batch[7]
    assert abs(row["width"] - 1) > 4 * row.stderr[2]
    assert covers(row.interval(0.99)[2], 1)
    assert "Bias        width" in str(row)
    assert_allclose(batch[8].interval()[2], row.interval()[2], rtol=1e-9)
    for whole in (row, batch):  # neither takes the data of all the rows along
        assert len(pickle.dumps(whole)) < 1e5 + (whole is batch) * batch._outcomes.nbytes
    assert_array_equal(pickle.loads(pickle.dumps(row)).interval(), row.interval())


def test_a_small_global_fit_pickles_with_its_bias():
    batch = peaks(np.random.default_rng(5), 1000)
    assert_array_equal(pickle.loads(pickle.dumps(batch))[3].interval(), batch[3].interval())


@pytest.mark.filterwarnings("ignore:fit_many is slow")
def test_a_plain_python_model_is_simulated_too():
    def plain(x, amplitude, center, width, offset):
        return ff.models.gaussian(x, *np.array([amplitude, center, width, offset], float).tolist()) if width else x

    slow, quick = (peaks(np.random.default_rng(6), 4, model)[0] for model in (plain, ff.models.gaussian))
    assert_allclose(slow.interval(), quick.interval(), atol=1e-3)


@pytest.mark.filterwarnings("ignore::fastfit.FitWarning")
def test_a_background_shared_by_many_rows_of_counts():
    x = np.linspace(0, 4, 8)
    counts = np.random.default_rng(7).poisson(ff.models.decay(x, 60, 1, 4), (5000, 8))
    row = ff.fit_many(ff.models.decay, x, counts, (60, 1, 4), loss="poisson", shared="c")[0]
    assert abs(row["c"] - 4) > 3 * row.stderr[2]
    assert covers(row.interval(0.99)[2], 4)


def test_simulated_counts_are_poisson_quantiles():
    mean, noise = np.meshgrid([0.01, 0.3, 2, 17, 5000], np.linspace(-4, 4, 41))
    assert_array_equal(Poisson().simulate(mean, noise, None), stats.poisson.ppf(stats.norm.cdf(noise), mean))


def test_rows_whose_rates_run_away_do_not_hide_the_bias_of_a_shared_background():
    x = np.linspace(0, 4, 8)
    counts = np.random.default_rng(0).poisson(ff.models.decay(x, 9, 1, 1.5), (2000, 8))
    with pytest.warns(ff.FitWarning, match="undetermined"):
        batch = ff.fit_many(ff.models.decay, x, counts, (9, 1, 1.5), shared=["c"], loss="poisson")
    assert covers(batch[0].interval(0.95)[2], 1.5)
