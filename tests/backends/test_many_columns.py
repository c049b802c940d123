"""`models.linear` with hundreds and thousands of columns."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear
from sklearn.linear_model import ElasticNet

import fastfit as ff
from fastfit.backends import sparse_fit
from fastfit.kernels.drivers import working_set

LINEAR = ff.models.linear()


def design(points, columns, used=8, offset=0.0):
    random = np.random.default_rng(columns)
    X = random.normal(size=(points, columns)) + 0.5 * random.normal(size=(points, 1)) + offset
    return X, 2 + X[:, :used] @ random.normal(0, 2, used) + random.normal(0, 0.5, points)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def elastic_net(X, y, lasso, ridge=0.0, weights=None, **options):
    total = len(y) if weights is None else weights.sum()
    alpha = (lasso / 2 + ridge) / total
    peer = ElasticNet(alpha, l1_ratio=lasso / 2 / total / alpha, tol=1e-14, max_iter=100_000, **options)
    peer.fit(X, y, weights)
    return np.r_[peer.intercept_, peer.coef_]


@pytest.mark.parametrize("columns", [70, 200, 600])
def test_values_and_errors_are_those_of_the_normal_equations(columns):
    X, y = design(columns + 300, columns)
    result, A = ff.fit(LINEAR, X, y, sigma=0.5), with_ones(X)
    np.testing.assert_allclose(result.params, np.linalg.lstsq(A, y)[0], atol=1e-11)
    np.testing.assert_allclose(result.cov, np.linalg.inv(A.T @ A) / 4, atol=1e-13)
    np.testing.assert_allclose(result.predict(X[:5]), A[:5] @ result.params, atol=1e-11)
    assert result.compiled and result.method == "direct"


def test_ridge_with_more_columns_than_points():
    X, y = design(60, 260)
    result, A = ff.fit(LINEAR, X, y, sigma=1, ridge=3), with_ones(X)
    spread = np.linalg.solve(A.T @ A + np.diag([0] + [3] * 260), A.T)
    np.testing.assert_allclose(result.params, spread @ y, atol=1e-11)
    np.testing.assert_allclose(result.cov, spread @ spread.T, atol=1e-12)
    assert result.dof == pytest.approx(60 - np.trace(A @ spread))


@pytest.mark.parametrize("columns", [200, 260])
def test_dependent_columns_are_named(columns):
    X, y = design(400, columns)
    X[:, 150] = X[:, 3] - X[:, 7]
    with pytest.warns(ff.FitWarning):
        result = ff.fit(LINEAR, X, y)
    assert result.undetermined == ("c4", "c8", "c151")
    np.testing.assert_allclose(result.predict(), with_ones(X) @ np.linalg.lstsq(with_ones(X), y)[0], atol=1e-9)


@pytest.mark.parametrize(("columns", "power", "tolerance"), [(70, 22, 1e-9), (200, 22, 1e-9), (260, 18, 1e-13)])
def test_nearly_dependent_columns_are_refined_to_the_last_digits(columns, power, tolerance):
    """Small whole numbers make the data exact. The residuals are orthogonal to the columns, since points come twice.

    At 2**22 the inflation is 1/ε, and the last digits depend on the order of sums, which LAPACK does not fix.
    """
    random = np.random.default_rng(1)
    X, true = random.integers(-9, 9, (columns + 20, columns)).astype(float), random.integers(1, 9, columns + 1)
    X[:, 1] = 2**power * X[:, 0] + random.integers(-1, 2, len(X))
    y = with_ones(X) @ true
    assert Fraction(y[0]) == sum(Fraction(a) * int(b) for a, b in zip(with_ones(X)[0], true, strict=True))
    result = ff.fit(LINEAR, np.vstack([X, X]), np.r_[y + 4, y - 4], sigma=2)
    np.testing.assert_allclose(result.params, true, rtol=tolerance)


def test_bounds_and_a_robust_loss():
    X, y = design(500, 260)
    bounded = ff.fit(LINEAR, X, y, bounds=(-0.5, np.inf))
    np.testing.assert_allclose(bounded.params, lsq_linear(with_ones(X), y, (-0.5, np.inf), "bvls").x, atol=1e-9)
    y[::50] += 100
    robust = ff.fit(LINEAR, X, y, loss="huber", scale=1, tuning=1)
    np.testing.assert_allclose(np.clip(robust.residuals, -1, 1) @ with_ones(X), 0, atol=1e-5)


@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, pd.DataFrame, np.ndarray.tolist])
@pytest.mark.parametrize(
    ("points", "columns", "used", "lasso"), [(90, 701, 8, 15), (403, 130, 130, 9), (50, 150, 0, 1e4)]
)
def test_lasso(points, columns, used, lasso, form):
    X, y = design(points, columns, used, offset=30)
    result, expected = ff.fit(LINEAR, form(X), y, lasso=lasso), elastic_net(X, y, lasso)
    np.testing.assert_allclose(result.params, expected, atol=1e-6)
    assert ((result.params == 0) == (expected == 0)).all() and result.dof == points - np.count_nonzero(expected)
    np.testing.assert_allclose(result.residuals, y - with_ones(X) @ result.params, atol=1e-9)
    assert np.isnan(result.cov).all() and np.isnan(pickle.loads(pickle.dumps(result)).stderr).all()


def test_lasso_with_ridge_weights_gaps_and_bounds():
    X, y = design(120, 300)
    sigma, kept = np.linspace(0.5, 2, 120), np.arange(120) % 11 != 0
    expected = elastic_net(X[kept], y[kept], 10, 4, sigma[kept] ** -2, positive=True)
    X[~kept, 17] = np.nan
    options = {"sigma": sigma, "lasso": 10, "ridge": 4, "bounds": ([-np.inf] + [0] * 300, np.inf)}
    result = ff.fit(LINEAR, X, y, nan_policy="omit", **options)
    np.testing.assert_allclose(result.params, expected, atol=1e-8)
    assert result.n_points == kept.sum() and len(result.at_bound) == (expected == 0).sum()
    for unusable in (options, {"lasso": 10}):
        with pytest.raises(ValueError, match="NaN"):
            ff.fit(LINEAR, X, y, **unusable)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("order", "CF")
def test_lasso_refuses_a_bad_number_in_a_column_that_it_does_not_need(value, order):
    X, y = design(51, 203)
    X[-1, -1] = value
    with pytest.raises(ValueError, match=r"NaN|inf"):
        ff.fit(LINEAR, X.copy(order), y, lasso=1e4)


def test_a_working_set_that_outgrows_its_first_room():
    X, y = design(30, 1200)
    result = ff.fit(LINEAR, X, y, lasso=0.02, ridge=50)
    assert np.count_nonzero(result.params) > working_set.FIRST_ROOM
    np.testing.assert_allclose(result.params, elastic_net(X, y, 0.02, 50), atol=1e-8)


def test_lasso_with_no_intercept_and_a_fixed_coefficient():
    X, y = design(80, 200)
    result = ff.fit(ff.models.linear(False), X, y, lasso=12, fixed={"c200": 1.0})
    expected = elastic_net(X[:, :-1], y - X[:, -1], 12, fit_intercept=False)
    np.testing.assert_allclose(result.params, [*expected[1:], 1], atol=1e-8)


@pytest.mark.parametrize("sigma", [None, 1.0, np.ones(300)])
@pytest.mark.parametrize("columns", [200, 600])
def test_a_result_copies_a_small_matrix_and_notices_a_change_in_a_large_one(columns, sigma):
    X, y = design(300, columns)
    read, unread = (ff.fit(LINEAR, X, y, lasso=40, **({} if sigma is None else {"sigma": sigma})) for _ in range(2))
    expected = with_ones(X) @ read.params
    np.testing.assert_allclose(read.residuals, y - expected, atol=1e-9)
    X[5, -1] += 1
    for result in (read, unread):
        if columns == 200:
            np.testing.assert_allclose(result.predict(), expected, atol=1e-9)
        else:
            with pytest.raises(ValueError, match="changed"):
                result.predict()


def test_validation_and_other_verbs():
    X, y = design(100, 150)
    chosen, folds = ff.fit(LINEAR, X, y, lasso="cv"), np.arange(100) % 4
    np.testing.assert_allclose(chosen.params, elastic_net(X, y, chosen.lasso), atol=1e-7)
    assert 0.4 < ff.cross_validate(LINEAR, X, y, lasso=chosen.lasso, folds=folds).test_error < 0.9
    A, train = with_ones(X), folds != 0
    ridge = np.linalg.solve(A[train].T @ A[train] + np.diag([0] + [5] * 150), A[train].T @ y[train])
    validation = ff.cross_validate(LINEAR, X, y, ridge=5, folds=folds)
    assert validation.test_rmse[0] == pytest.approx(np.sqrt(np.mean((A @ ridge - y)[~train] ** 2)))
    batch = ff.fit_many(LINEAR, X, np.array([y, -y]), lasso=chosen.lasso)
    np.testing.assert_allclose(batch.params, [chosen.params, -chosen.params], atol=1e-7)
    np.testing.assert_allclose(ff.Fitter(LINEAR, lasso=chosen.lasso).fit(X, y).params, chosen.params, atol=1e-7)


def test_the_limits():
    X, y = design(40, 5000)
    np.testing.assert_allclose(ff.fit(LINEAR, X, y, lasso=30).params, elastic_net(X, y, 30), atol=1e-7)
    with pytest.raises(ValueError, match="5000 columns at most"):
        ff.fit(LINEAR, np.empty((40, 5001)), y, lasso=30)
    with pytest.raises(ValueError, match="sigma_x is limited to 500"):
        ff.fit(LINEAR, X[:, :600], y, ridge=1, sigma=1, sigma_x=0.1)


@pytest.mark.parametrize("penalty", np.geomspace(6, 60, 25))
def test_the_working_set_finds_the_columns_however_it_grows(monkeypatch, penalty):
    random, sizes, solve = np.random.default_rng(0), [], sparse_fit._Support.solve
    design = random.normal(size=(300, 499))
    y = design[:, :20] @ random.normal(size=20) + random.normal(0, 0.5, 300)

    def counted(support, threads):
        sizes.append(np.count_nonzero(support.params))
        return solve(support, threads)

    monkeypatch.setattr(sparse_fit._Support, "solve", counted)
    result = ff.fit(ff.models.linear(), design, y, lasso=penalty)
    assert abs(sizes[0] - np.count_nonzero(result.params)) <= 1
