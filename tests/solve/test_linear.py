"""Models that are linear in their parameters."""

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

import fastfit as ff
from tests.reference import digits, needs_data, nist_linear, nist_names


def exact_polynomial(x, y, degree):
    """Coefficients, standard errors and fitted values, from the normal equations in 150 digits."""
    with mpmath.workdps(150):
        design = mpmath.matrix([[mpmath.mpf(value) ** k for k in range(degree + 1)] for value in x.tolist()])
        inverse, observed = (design.T * design) ** -1, mpmath.matrix(y.tolist())
        params = inverse * (design.T * observed)
        variance = mpmath.norm(observed - design * params) ** 2 / (len(x) - degree - 1)
        stderr = [mpmath.sqrt(inverse[k, k] * variance) for k in range(degree + 1)]
        return [np.array([float(value) for value in each]) for each in (params, stderr, design * params)]


@needs_data
def test_all_eleven_nist_sets_are_present():
    assert len(nist_names("linear")) == 11


@needs_data
@pytest.mark.parametrize("name", nist_names("linear"))
def test_nist_parameters_have_ten_digits_and_errors_seven(name):
    certified = nist_linear(name)
    if certified.x.ndim > 1 or certified.model == 1:
        result = ff.fit(ff.models.linear(intercept=certified.model == 0), certified.x.T, certified.y)
    else:
        result = ff.fit(ff.models.polynomial(len(certified.params) - 1), certified.x, certified.y)
    assert result.method == "direct"
    assert digits(result.params, certified.params) >= 10
    assert digits(result.stderr, certified.stderr) >= 7


@pytest.mark.parametrize("points", [3, 20, 1000, 200_000])
def test_line_equals_the_weighted_closed_form(points):
    random = np.random.default_rng(points)
    x, sigma = random.uniform(-2, 9, points), random.uniform(0.1, 2, points)
    y = 1.5 - 0.7 * x + sigma * random.normal(size=points)
    s, sx, sy, sxx, sxy = (np.sum(term / sigma**2) for term in (1, x, y, x * x, x * y))
    delta = s * sxx - sx**2
    result = ff.fit(ff.models.line, x, y, sigma=sigma)
    assert_allclose(result.params, [(sxx * sy - sx * sxy) / delta, (s * sxy - sx * sy) / delta], rtol=1e-11)
    assert_allclose(result.cov, np.array([[sxx, -sx], [-sx, s]]) / delta, rtol=1e-11)
    assert (result.names, result.method, result.iterations) == (("intercept", "slope"), "direct", 0)


@pytest.mark.parametrize("weighted", [False, True])
def test_statistics_equal_those_of_statsmodels(weighted):
    random = np.random.default_rng(1)
    table, sigma = random.normal(size=(60, 3)), random.uniform(0.5, 2, 60) if weighted else np.ones(60)
    y = 2 + table @ [1, -2, 0.1] + sigma * random.normal(size=60)
    peer = sm.WLS(y, sm.add_constant(table), weights=sigma**-2).fit()
    result = ff.fit(ff.models.linear(), table, y, **({"sigma": sigma, "absolute_sigma": False} if weighted else {}))
    assert_allclose(result.params, peer.params, rtol=1e-11)
    assert_allclose(result.cov, peer.cov_params(), rtol=1e-9)
    assert_allclose(result.residuals, peer.resid, atol=1e-12)
    assert_allclose(
        [result.chi2, result.dof, result.r2, result.adj_r2, result.aic, result.bic, result.rss],
        [peer.ssr, peer.df_resid, peer.rsquared, peer.rsquared_adj, peer.aic, peer.bic, peer.resid @ peer.resid],
        rtol=1e-11,
    )


def test_a_covariance_matrix_gives_generalised_least_squares():
    x = np.linspace(0, 5, 25)
    covariance = 0.1 * 0.6 ** abs(np.arange(25) - np.arange(25)[:, None])
    y = np.random.default_rng(2).multivariate_normal(1 + 2 * x, covariance)
    peer = sm.GLS(y, sm.add_constant(x), sigma=covariance).fit()
    result = ff.fit(ff.models.line, x, y, sigma=covariance, absolute_sigma=False)
    assert_allclose([*result.params, *result.stderr, result.r2], [*peer.params, *peer.bse, peer.rsquared], rtol=1e-9)


def test_linearity_is_found_from_the_formula_and_the_free_parameters():
    x = np.linspace(0, 3, 30)
    y = 2 * np.sin(x) - 0.5 * np.exp(x) + 0.1 * np.cos(17 * x)
    expected = np.linalg.lstsq(np.c_[np.sin(x), np.exp(x)], y)[0]
    plain = ff.fit(lambda x, a, b: a * np.sin(x) + b * np.exp(x), x, y)
    held = ff.fit(lambda x, a, b, k: a * np.sin(x) + b * np.exp(k * x), x, y, fixed={"k": 1})
    for result in (plain, held):
        assert (result.method, result.iterations) == ("direct", 0)
        assert_allclose(result.params[:2], expected, rtol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_bounds_give_the_constrained_optimum(seed):
    random = np.random.default_rng(seed)
    table = random.normal(size=(40, 6)) + random.normal(size=(40, 1))
    y = table @ random.normal(size=6) + random.normal(size=40)
    result = ff.fit(ff.models.linear(intercept=False), table, y, bounds=(0, 0.8))
    assert_allclose(result.params, lsq_linear(table, y, (0, 0.8), method="bvls").x, atol=1e-10)


@pytest.mark.parametrize("points", [30, 50_000])
def test_rank_deficiency_names_the_parameters_and_spares_the_others(points):
    random = np.random.default_rng(3)
    frame = pd.DataFrame(random.normal(size=(points, 3)), columns=["mass", "age", "left"])
    y = 1 + frame @ [1, 2, 3] + random.normal(size=points)
    peer = sm.OLS(y, sm.add_constant(frame)).fit()
    with pytest.warns(ff.FitWarning, match="do not determine mass, left, both:"):
        result = ff.fit(ff.models.linear(), frame.assign(both=frame.mass + 2 * frame.left), y)
    assert result.undetermined == ("mass", "left", "both")
    assert np.isinf(result.stderr).tolist() == [False, True, False, True, True]
    assert_allclose([result["age"], result.rss], [peer.params["age"], peer.ssr], rtol=1e-9)


@pytest.mark.parametrize(("column", "names"), [(0.0, ("c2",)), (3.0, ("c0", "c2"))])
def test_a_constant_column_is_named(column, names):
    x = np.arange(10.0)
    with pytest.warns(ff.FitWarning):
        result = ff.fit(ff.models.linear(), np.c_[x, np.full(10, column)], 2 * x + np.cos(x))
    assert result.undetermined == names


def test_a_polynomial_with_too_few_distinct_x_is_undetermined():
    with pytest.warns(ff.FitWarning, match="do not determine"):
        result = ff.fit(ff.models.polynomial(3), [1.0, 2, 3] * 4, [1.0, 4, 2] * 4)
    assert_allclose(result.predict([1.0, 2, 3]), [1, 4, 2], rtol=1e-9)


def test_dataframe_columns_name_the_coefficients_and_are_matched_by_name():
    frame = pd.DataFrame({"area": [50, 80, 65, 120, 95], "rooms": pd.array([2, 3, 3, 5, 3], "Int64")})
    result = ff.fit(ff.models.linear(), frame, 10 + 2 * frame.area - 3 * frame.rooms)
    assert result.names == ("c0", "area", "rooms")
    assert_allclose(result.params, [10, 2, -3], rtol=1e-11)
    assert_allclose(result.predict(pd.DataFrame({"rooms": [1], "other": [7], "area": [30]})), [67], rtol=1e-11)
    with pytest.raises(ValueError, match="lacks the column 'rooms'"):
        result.predict(frame[["area"]])
    assert ff.fit(ff.models.linear(), frame, frame.area * 2.0, fixed={"rooms": 1})["rooms"] == 1


def test_a_square_table_still_has_a_row_for_each_point():
    table = np.random.default_rng(4).normal(size=(4, 4))
    result = ff.fit(ff.models.linear(intercept=False), table, table @ [1, 2, 3, 4], sigma=1.0)
    assert_allclose(result.params, [1, 2, 3, 4], rtol=1e-10)


@pytest.mark.parametrize(
    ("x", "degree"),
    [
        (np.arange(1950.0, 2025), 2),
        (np.arange(1950.0, 2025), 6),
        (1.7e9 + 60.0 * np.arange(50), 1),
        (1.7e9 + 60.0 * np.arange(50), 3),
        (1.7e9 + 86400.0 * np.arange(60), 5),
        (1.7e18 + 1e9 * np.arange(50), 2),
    ],
)
def test_polynomials_on_years_and_timestamps_keep_their_digits(x, degree):
    y = np.sin(np.linspace(0, 4, len(x))) + np.random.default_rng(5).normal(0, 0.05, len(x))
    params, stderr, fitted = exact_polynomial(x, y, degree)
    result = ff.fit(ff.models.polynomial(degree), x, y)
    assert digits(result.params, params) >= 9
    assert digits(result.stderr, stderr) >= 7
    assert_allclose(result.predict(x), fitted, atol=1e-8)
    assert_allclose(result.residuals, y - fitted, atol=1e-8)


def test_a_large_polynomial_equals_numpy_in_its_scaled_basis():
    x = np.linspace(1990, 2020, 100_000)
    y = np.cos(x / 5) + np.random.default_rng(6).normal(size=len(x))
    peer, result = np.polynomial.Polynomial.fit(x, y, 5), ff.fit(ff.models.polynomial(5), x, y)
    assert_allclose(result.params, peer.convert().coef, rtol=1e-8)
    assert_allclose(result.predict(x[::999]), peer(x[::999]), atol=1e-10)
