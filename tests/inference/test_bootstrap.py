import tracemalloc

import numpy as np
import pytest

import fastfit as ff
from tests.inference.samples import TRUTH, decay, decay_data, decay_fit, neighbour_covariance, plain_decay


def assert_near_covariance_limits(result, samples=1000):
    difference = result.interval(method="bootstrap", samples=samples) - result.interval()
    np.testing.assert_allclose(difference / result.stderr[:, None], 0, atol=0.35)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sigma": np.linspace(0.05, 0.2, 80)},
        {"sigma": np.linspace(5, 7, 80), "absolute_sigma": False},
        {"sigma": neighbour_covariance(80)},
        {"sigma": 0.1, "sigma_x": 0.05},
        {"loss": "cauchy"},
        {"loss": "huber", "scale": 0.1},
        {"ridge": 1e-3},
        {"model": plain_decay},
    ],
)
def test_it_agrees_with_the_covariance_on_an_easy_problem(options):
    assert_near_covariance_limits(decay_fit(80, **options), 400)


def test_outliers_and_omitted_points_stay_out():
    x, y = decay_data(80)
    y[::5] += 9
    y[3], x[7] = np.nan, np.nan
    assert_near_covariance_limits(ff.ransac(decay, x, y, TRUTH, nan_policy="omit"))
    assert_near_covariance_limits(ff.fit(decay, x, np.ma.masked_greater(y, 8), TRUTH, nan_policy="omit"))


def test_an_ill_conditioned_polynomial_is_refitted_in_its_stable_basis():
    x, y = decay_data(80)
    assert_near_covariance_limits(ff.fit(ff.models.polynomial(5), x + 1e4, y))


def test_the_seed_decides_the_bits_and_the_threads_do_not():
    one, two = (decay_fit(threads=threads).interval(method="bootstrap") for threads in (1, 2))
    assert one.tobytes() == two.tobytes() != decay_fit().interval(method="bootstrap", seed=1).tobytes()


def test_an_estimate_at_a_bound_keeps_its_other_side():
    result = ff.fit(decay, *decay_data(), (3, 1, 1), sigma=0.1, bounds={"c": (0.55, None)})
    lower, upper = result.interval(0.95, "bootstrap")[2]
    assert result.at_bound == ("c",) and lower == 0.55 and upper > 0.55 + result.stderr[2]


def test_a_lasso_has_only_bootstrap_limits():
    result = decay_fit(lasso=0.01)
    lower, upper = result.interval(method="bootstrap").T
    np.testing.assert_allclose(0.5 * (upper - lower), decay_fit().stderr, rtol=0.2)
    with pytest.raises(ValueError, match="bootstrap"):
        result.interval()


def test_memory_does_not_grow_with_the_samples():
    result = ff.fit(ff.models.line, *decay_data(100_000))
    result.interval(method="bootstrap", samples=10)
    tracemalloc.start()
    result.interval(method="bootstrap", samples=200)  # 160 MB if drawn at once
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6


def test_too_few_samples_or_residuals_are_refused():
    with pytest.raises(ValueError, match="samples must be at least 2000"):
        decay_fit().interval(0.999, "bootstrap")
    with pytest.raises(ValueError, match="degrees of freedom"):
        decay_fit(4).interval(method="bootstrap")
