"""Ridge and lasso at a given strength."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from sklearn.linear_model import ElasticNet, Lasso, Ridge

import fastfit as ff

TIGHT = {"tol": 1e-13, "max_iter": 1_000_000}
SHAPES = [(50, 10), (8, 10), (30_000, 10)]
quick = settings(derandomize=True, deadline=None, max_examples=150)


def regression(points, columns, seed=0):
    random = np.random.default_rng(seed)
    table = random.normal(size=(points, columns)) + 0.7 * random.normal(size=(points, 1)) + 1
    return table, 3 + table[:, :3] @ [2, -1, 0.5] + 0.5 * random.normal(size=points)


def coefficients(peer):
    return np.r_[peer.intercept_, peer.coef_]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("ridge", [1e-3, 5.0, 1e5])
def test_ridge_is_the_alpha_of_scikit_learn(shape, ridge):
    table, y = regression(*shape)
    result = ff.fit(ff.models.linear(), table, y, ridge=ridge)
    assert_allclose(result.params, coefficients(Ridge(ridge).fit(table, y)), rtol=1e-7)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("alpha", [0.01, 0.3, 100.0])
def test_lasso_is_the_alpha_of_scikit_learn_times_twice_the_points(shape, alpha):
    table, y = regression(*shape)
    result = ff.fit(ff.models.linear(), table, y, lasso=2 * len(y) * alpha)
    expected = coefficients(Lasso(alpha, **TIGHT).fit(table, y))
    assert_allclose(result.params, expected, atol=1e-7)
    assert (result.params == 0).tolist() == (expected == 0).tolist()
    assert np.isnan(result.stderr).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_both_together_are_the_elastic_net(shape):
    table, y = regression(*shape)
    result = ff.fit(ff.models.linear(), table, y, lasso=2 * len(y) * 0.2 * 0.4, ridge=len(y) * 0.2 * 0.6)
    assert_allclose(result.params, coefficients(ElasticNet(0.2, l1_ratio=0.4, **TIGHT).fit(table, y)), atol=1e-7)


def test_weighted_ridge_has_the_sandwich_covariance_and_effective_degrees_of_freedom():
    table, y = regression(40, 3)
    sigma = np.linspace(0.3, 1, 40)
    result = ff.fit(ff.models.linear(), table, y, sigma=sigma, ridge=30.0)
    design = np.c_[np.ones(40), table] / sigma[:, None]
    inverse = np.linalg.inv(design.T @ design + np.diag([0, 30, 30, 30]))
    assert_allclose(result.params, coefficients(Ridge(30).fit(table, y, sample_weight=sigma**-2)), rtol=1e-10)
    assert_allclose(result.cov, inverse @ design.T @ design @ inverse, rtol=1e-9)
    assert_allclose(result.dof, 40 - np.trace(design @ inverse @ design.T), rtol=1e-11)
    assert_allclose(result.chi2, np.sum((y / sigma - design @ result.params) ** 2), rtol=1e-10)
    assert np.isnan(result.p_value)


def test_penalize_chooses_the_parameters():
    table, y = regression(30, 3)
    design = np.c_[np.ones(30), table]
    result = ff.fit(ff.models.linear(), table, y, ridge=9.0, penalize=["c0", "c2"])
    assert_allclose(result.params, np.linalg.solve(design.T @ design + np.diag([9, 0, 9, 0]), design.T @ y), rtol=1e-10)


def test_a_nonlinear_ridge_equals_least_squares_with_added_residuals():
    x = np.linspace(0, 5, 30)
    y = 3 * np.exp(-x) + 1 + 0.1 * np.cos(9 * x)
    peer = least_squares(lambda p: np.r_[y - ff.models.decay(x, *p), 0.5 * p], (3, 1, 1), xtol=1e-15, ftol=1e-15)
    for start in ((3, 1, 1), None):
        assert_allclose(ff.fit(ff.models.decay, x, y, start, ridge=0.25).params, peer.x, rtol=1e-6)


def assert_optimal(params, slopes, residuals, ridge, lasso, lower, upper, tolerance):
    """No parameter lowers the objective by moving in a direction that its bounds allow."""
    gradient = -2 * slopes.T @ residuals + 2 * ridge * params
    slack = tolerance * (2 * np.linalg.norm(slopes, axis=0) * np.linalg.norm(residuals) + lasso)
    assert ((lower <= params) & (params <= upper)).all()
    assert ((gradient + np.where(params >= 0, lasso, -lasso) >= -slack) | (params == upper)).all()
    assert ((-gradient + np.where(params <= 0, lasso, -lasso) >= -slack) | (params == lower)).all()


@pytest.mark.filterwarnings("ignore:the data do not determine")  # a minimum need not be the only one
@quick
@given(
    seed=st.integers(0, 10**6),
    points=st.integers(3, 40),
    columns=st.sampled_from([3, 10, 25]),
    decades=st.sampled_from([0, 3]),
    strength=st.floats(-4, 0.3),
    ridge=st.sampled_from([0.0, 0.1]),
    bounds=st.sampled_from([(-np.inf, np.inf), (0, np.inf), (-0.3, 0.5), (0.1, 2)]),
)
def test_a_linear_lasso_meets_the_conditions_for_a_minimum(seed, points, columns, decades, strength, ridge, bounds):
    table, y = regression(points, columns, seed)
    table *= 10 ** np.random.default_rng(seed).uniform(-decades, decades, columns)
    lasso = 2 * abs(table.T @ y).max() * 10**strength
    params = ff.fit(ff.models.linear(False), table, y, lasso=lasso, ridge=ridge, bounds=bounds, sigma=1.0).params
    assert_optimal(params, table, y - table @ params, ridge, lasso, *bounds, 1e-6)


def test_a_lasso_parameter_that_is_pressed_against_a_bound_is_determined():
    result = ff.fit(
        ff.models.linear(False), np.array([[1.0, 2, 4], [1, 3, 2]]), [50, 60], lasso=0.1, bounds=(0, 1), sigma=1
    )
    assert (result.params.tolist(), result.undetermined) == ([1, 1, 1], ())


@quick
@given(seed=st.integers(0, 10**6), strength=st.floats(-3, 0.5), lower=st.sampled_from([-np.inf, 0.0]))
@example(seed=8, strength=0.5, lower=-np.inf)  # steps overshoot here, which must not pass for a kink
def test_a_nonlinear_lasso_meets_the_conditions_for_a_minimum(seed, strength, lower):
    def model(x, a, b, c, d):
        return a * np.exp(-b * x) + c * np.sin(3 * x) + d

    random, x = np.random.default_rng(seed), np.linspace(0, 4, 40)
    y = model(x, 4, 1, *random.normal(0, 0.2, 2)) + random.normal(0, 0.1, 40)
    params = a, b, _, _ = ff.fit(model, x, y, (3, 0.7, 0.1, 0.1), lasso=10**strength, bounds=(lower, np.inf)).params
    slopes = np.c_[np.exp(-b * x), -a * x * np.exp(-b * x), np.sin(3 * x), np.ones(40)]
    assert_optimal(params, slopes, y - model(x, *params), 0, 10**strength, lower, np.inf, 1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ridge": -1}, "ridge must be"),
        ({"lasso": "auto"}, "lasso must be one of 'cv'"),
        ({"penalize": ["slope"]}, "give one of them"),
        ({"ridge": 1, "penalize": ["gradient"]}, "each name in penalize"),
        ({"ridge": 1, "loss": "absolute"}, "do not combine"),
    ],
)
def test_penalties_without_meaning_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ff.fit(ff.models.line, [0, 1, 2], [1, 2, 4], **options)
