import pickle

import numpy as np
import pytest
from iminuit import Minuit
from scipy import optimize, stats
from scipy.special import xlogy

import fastfit as ff
from tests.inference.samples import (
    EXACTLY_ONE_SIGMA,
    TRUTH,
    decay,
    decay_data,
    decay_fit,
    neighbour_covariance,
    plain_decay,
)

SKEWED = [
    (decay, TRUTH, 0.25),
    (ff.models.michaelis_menten, (2, 2), 0.1),
    (ff.models.gaussian, (1, 2, 0.5, 0), 0.15),
    (ff.models.logistic, (1, 3, 2), 0.1),
]


def minos(cost, result, level):
    minuit = Minuit(cost, result.params)
    minuit.errors, minuit.tol, minuit.strategy = result.stderr, 1e-4, 2
    return np.array([[error.lower, error.upper] for error in minuit.migrad().minos(cl=level).merrors.values()])


def least_chi2(model, x, y, sigma, start, held):
    """By SciPy, with the parameters at some indices held."""
    free = [index for index in range(len(start)) if index not in held]

    def residuals(values):
        params = held | dict(zip(free, values, strict=True))
        return (model(x, *(params[index] for index in range(len(start)))) - y) / sigma

    return 2 * optimize.least_squares(residuals, start[free], method="lm", xtol=1e-13, ftol=1e-13).cost


@pytest.mark.parametrize("level", [0.6827, 0.95])
@pytest.mark.parametrize(("model", "truth", "sigma"), SKEWED)
def test_limits_match_minos_on_skewed_problems(model, truth, sigma, level):
    x = np.linspace(0.1, 4, 16)
    y = model(x, *truth) + sigma * np.random.default_rng(0).normal(size=16)
    result = ff.fit(model, x, y, truth, sigma=sigma)
    errors = result.interval(level, "profile") - result.params[:, None]
    expected = minos(lambda p: np.sum(((y - model(x, *p)) / sigma) ** 2), result, level)
    assert abs(expected[:, 1] / expected[:, 0] + 1).max() > 0.1
    np.testing.assert_allclose(errors, expected, rtol=0.01)  # MINOS's own precision
    for (index, _), error in np.ndenumerate(errors):
        chi2 = least_chi2(model, x, y, sigma, result.params, {index: result.params[index] + error})
        assert chi2 - result.chi2 == pytest.approx(stats.chi2.ppf(level, 1), rel=1e-4)


def test_an_estimated_scale_sets_the_rise_by_students_t():
    (x, y), result = decay_data(8), decay_fit(8)
    for limit in result.interval(0.95, "profile")[1]:
        rise = least_chi2(decay, x, y, 1, result.params, {1: limit}) - result.chi2
        assert rise == pytest.approx(result.reduced_chi2 * stats.t.ppf(0.975, 5) ** 2, rel=1e-4)


def test_counts_profile_the_deviance():
    x = np.linspace(0, 4, 12)
    y = np.random.default_rng(0).poisson(5 * np.exp(-0.6 * x))
    result = ff.fit(ff.models.exponential, x, y, (5, -0.6), loss="poisson")
    expected = minos(lambda p: 2 * np.sum((mean := p[0] * np.exp(p[1] * x)) - xlogy(y, mean)), result, 0.6827)
    np.testing.assert_allclose(result.interval(method="profile") - result.params[:, None], expected, rtol=0.01)


def test_no_counts_give_an_upper_limit():
    with pytest.warns(ff.FitWarning):
        limits = ff.fit(ff.models.polynomial(0), None, np.zeros(10), [1], loss="poisson").interval(0.95, "profile")
    np.testing.assert_allclose(limits, [[0, stats.chi2.ppf(0.95, 1) / 20]], atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"method": "lm"}, {"bounds": (-100, 100)}, {"method": "adam"}])
def test_linear_models_give_the_covariance_errors(options):
    x, y = decay_data()
    result = ff.fit(ff.models.polynomial(2), x, y, (1, 1, 1), sigma=0.1, **options)
    errors = result.interval(EXACTLY_ONE_SIGMA, "profile") - result.params[:, None]
    stderr = 0.1 * np.sqrt(np.polyfit(x, y, 2, cov="unscaled")[1].diagonal())[::-1]
    np.testing.assert_allclose(errors, np.outer(stderr, [-1, 1]), rtol=1e-4)


def test_plain_python_and_other_units_give_the_same_limits():
    expected, (x, y) = decay_fit(sigma=0.1).interval(method="profile"), decay_data()
    np.testing.assert_allclose(decay_fit(model=plain_decay, sigma=0.1).interval(method="profile"), expected, 1e-6)
    units = np.array([1e-20, 1e-9, 1e-20])
    scaled = ff.fit(decay, 1e9 * x, 1e-20 * y, TRUTH * units, sigma=1e-21)
    np.testing.assert_allclose(scaled.interval(method="profile"), expected * units[:, None], 1e-6)


def test_correlated_errors_and_errors_in_x_are_profiled():
    x, y = decay_data()
    result, inverse = decay_fit(sigma=neighbour_covariance(30)), np.linalg.inv(neighbour_covariance(30))
    expected = minos(lambda p: (y - decay(x, *p)) @ inverse @ (y - decay(x, *p)), result, 0.6827)
    np.testing.assert_allclose(result.interval(method="profile") - result.params[:, None], expected, rtol=0.01)
    result = ff.fit(ff.models.line, x, y, sigma=0.3, sigma_x=0.5)
    expected = minos(lambda p: np.sum((y - p[0] - p[1] * x) ** 2) / (0.09 + 0.25 * p[1] ** 2), result, 0.6827)
    np.testing.assert_allclose(result.interval(method="profile") - result.params[:, None], expected, rtol=0.01)


@pytest.mark.parametrize("method", ["covariance", "profile", "bootstrap"])
def test_fixed_parameters_and_exact_fits_have_no_width(method):
    assert decay_fit(fixed={"c": 0.5}).interval(method=method)[2].tolist() == [0.5, 0.5]
    exact = ff.fit(decay, *decay_data(noise=0), (2, 2, 2))
    np.testing.assert_allclose(exact.interval(method=method), np.outer(TRUTH, [1, 1]), 1e-9)


def test_a_side_that_meets_a_bound_is_that_bound():
    result = decay_fit(sigma=0.1, bounds={"c": (0.45, None)})
    with pytest.warns(ff.FitWarning, match="lower limit of c is its bound") as caught:
        lower, upper = result.interval(0.99, "profile")[2]
    assert lower == 0.45 and caught[0].filename == __file__
    assert upper == pytest.approx(decay_fit(sigma=0.1).interval(0.99, "profile")[2, 1])


def test_a_side_that_never_closes_is_infinite():
    x = np.linspace(0, 1, 12)
    result = ff.fit(ff.models.michaelis_menten, x, x / (1 + x / 3) + 0.05 * np.cos(20 * x), (3, 3), sigma=0.1)
    with pytest.warns(ff.FitWarning, match="upper limit of km does not exist"):
        limits = result.interval(0.95, "profile")
    assert np.isposinf(limits[:, 1]).all() and np.isfinite(limits[:, 0]).all()
    with pytest.raises(ValueError, match="does not close"):
        result.contour("vmax", "km")


def test_undetermined_parameters_leave_the_others_their_limits():
    x, y = decay_data()
    with pytest.warns(ff.FitWarning):
        limits = ff.fit(lambda x, a, b, c: a * b * x + c, x, y, (1, -1, 1), sigma=0.1).interval(method="profile")
    assert np.isinf(limits[:2]).all()
    np.testing.assert_allclose(limits[2], ff.fit(ff.models.line, x, y, sigma=0.1).interval()[0], 1e-6)


def test_the_end_of_the_domain_is_reported():
    x = np.linspace(0, 1, 12)
    result = ff.fit(lambda x, b: np.sqrt(b) * x, x, 0.02 * x + 0.01 * np.cos(20 * x), [1], sigma=0.1)
    with pytest.warns(ff.FitWarning, match="stops being finite"):
        assert 0 <= result.interval(method="profile")[0, 0] < 1e-9


def test_a_search_does_not_step_across_zero_into_the_mirror_image():
    x = np.linspace(1, 2, 10)
    result = ff.fit(lambda x, b: np.sqrt(abs(b)) * x, x, x, [1], sigma=0.9 * np.linalg.norm(x))
    np.testing.assert_allclose(result.interval(EXACTLY_ONE_SIGMA, "profile"), [[0.1**2, 1.9**2]], 1e-4)


def test_a_lower_minimum_is_reported():
    def wells(x, a):  # χ² = (a² - 1)² + 0.1 (a + 2)²: a shallow minimum near 0.9, and the best near -1
        return x * (a * a - 1) + (1 - x) * np.sqrt(0.1) * (a + 2)

    result = ff.fit(wells, [0, 1], [0, 0], [0.9], sigma=1.0)
    assert result["a"] > 0
    with pytest.warns(ff.FitWarning, match="lower minimum"):
        assert result.interval(method="profile")[0, 0] < -1


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"loss": "absolute"}, {"lasso": 0.1}, {"ridge": 0.1}])
def test_a_cost_that_is_no_likelihood_names_the_bootstrap(options):
    with pytest.raises(ValueError, match="bootstrap"):
        decay_fit(**options).interval(method="profile")
    with pytest.raises(ValueError, match="bootstrap"):
        decay_fit(**options).contour("a", "b")


def test_a_row_of_a_global_fit_is_not_refitted_alone():
    x, y = decay_data()
    batch = ff.fit_many(decay, x, [y, decay_data(seed=1)[1]], TRUTH, shared=["b"])
    with pytest.raises(ValueError, match="global fit"):
        batch[0].interval(method="bootstrap")


def test_bad_arguments_are_named():
    result = decay_fit()
    with pytest.raises(ValueError, match="level"):
        result.interval(95)
    with pytest.raises(ValueError, match="method"):
        result.interval(method="minos")
    with pytest.raises(TypeError, match="seed"):
        result.interval(method="profile", seed=1)
    with pytest.raises(KeyError, match="z"):
        result.contour("a", "z")
    with pytest.raises(ValueError, match="two different free"):
        result.contour("a", "a")
    with pytest.raises(ff.FitError) as failure:
        ff.fit(decay, *decay_data(), (9, 9, 9), max_iter=1)
    with pytest.raises(ValueError, match="failed"):
        failure.value.result.interval()


@pytest.mark.parametrize("points", [16, 17])
def test_a_contour_follows_a_curved_valley_at_the_joint_level(points):
    x, y = decay_data(12, 0.15, end=2)
    result = ff.fit(decay, x, y, TRUTH, sigma=0.15)
    edge = result.contour("b", "c", 0.95, points)
    rises = [least_chi2(decay, x, y, 0.15, result.params, {1: b, 2: c}) - result.chi2 for b, c in edge]
    np.testing.assert_allclose(rises, np.full(points, stats.chi2.ppf(0.95, 2)), rtol=1e-3)
    extent = result.interval(stats.chi2.cdf(stats.chi2.ppf(0.95, 2), 1), "profile")[1:]
    np.testing.assert_allclose([edge.min(axis=0), edge.max(axis=0)], extent.T, atol=0.03)


@pytest.mark.parametrize("method", ["auto", "lm"])
def test_a_linear_contour_is_the_f_ellipse(method):
    result = ff.fit(ff.models.line, *decay_data(7), (1, 1), method=method)
    offsets = result.contour("intercept", "slope", 0.9) - result.params
    distances = np.einsum("ni,ij,nj->n", offsets, np.linalg.inv(result.cov), offsets)
    np.testing.assert_allclose(distances, np.full(64, 2 * stats.f.ppf(0.9, 2, 5)), rtol=1e-4)
    u, v = offsets.T
    area = 0.5 * (u @ np.roll(v, -1) - v @ np.roll(u, -1))
    assert area == pytest.approx(np.pi * distances[0] * np.sqrt(np.linalg.det(result.cov)), rel=0.01)


@pytest.mark.parametrize("names", [("b", "c"), ("c", "b")])
def test_a_contour_stops_at_a_bound_and_pickles(names):
    with pytest.warns(ff.FitWarning, match="bound"):
        edge = decay_fit(sigma=0.1, bounds={"c": (0.45, None)}).contour(*names, 0.99)
    assert edge[:, names.index("c")].min() == 0.45
    assert pickle.loads(pickle.dumps(edge)).names == names
