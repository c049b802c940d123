"""`cross_validate` and `holdout`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.metrics import mean_poisson_deviance, r2_score
from sklearn.model_selection import PredefinedSplit, cross_validate

import fastfit as ff
from tests.routes import opaque

LINEAR = ff.models.linear()
X = np.linspace(0, 5, 40)
Y = 3 * np.exp(-0.9 * X) + 0.5 + np.random.default_rng(0).normal(0, 0.1, 40)
SIGMA = np.linspace(0.05, 0.3, 40)


def regression(points, columns=3):
    random = np.random.default_rng(points)
    table = random.normal(size=(points, columns))
    return table, 5 + table[:, :3] @ [2, -1, 0] + random.normal(size=points)


def assert_scores(validation, y, predict, sigma=None, rtol=1e-8):
    """``predict(train)`` gives the values at all the points, from a fit of those."""
    weights = np.ones(len(y)) if sigma is None else sigma**-2
    for fold in range(len(validation.test_rmse)):
        test = validation.held_out(fold)
        train = ~test & ~np.isnan(y)
        fitted = predict(train)
        for side, part in (("train", train), ("test", test)):
            rmse = np.sqrt(np.mean((y - fitted)[part] ** 2))
            r2 = r2_score(y[part], fitted[part], sample_weight=weights[part]) if part.sum() > 1 else np.nan
            assert_allclose(getattr(validation, f"{side}_rmse")[fold], rmse, rtol=rtol, atol=rtol)
            assert_allclose(getattr(validation, f"{side}_r2")[fold], r2, rtol=10 * rtol, atol=rtol)


def scipy_decay(train, y=Y, **options):
    params = curve_fit(ff.models.decay, X[train], y[train], (3, 1, 0.5), xtol=1e-14, ftol=1e-14, **options)[0]
    return ff.models.decay(X, *params)


@pytest.mark.parametrize(("points", "folds"), [(15, 5), (300, 3), (70_000, 5), (3000, 40)])
@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({}, LinearRegression()),
        ({"ridge": 20.0}, Ridge(20)),
        ({"bounds": (0, np.inf)}, LinearRegression(positive=True)),
    ],
    ids=["plain", "ridge", "bounds"],
)
def test_linear_scores_equal_those_of_scikit_learn(points, folds, options, peer):
    table, y = regression(points)
    labels = np.random.default_rng(1).permutation(points) % folds
    scoring = {"rmse": "neg_root_mean_squared_error", "r2": "r2"}
    expected = cross_validate(peer, table, y, cv=PredefinedSplit(labels), scoring=scoring, return_train_score=True)
    validation = ff.cross_validate(LINEAR, table, y, folds=labels, **options)
    for name in ("train_rmse", "test_rmse", "train_r2", "test_r2"):
        assert_allclose(getattr(validation, name), expected[name] * (-1 if "rmse" in name else 1), rtol=1e-9)


@pytest.mark.parametrize(("points", "columns", "folds"), [(500, 3, 5), (8, 10, 4), (140, 3, "loo")])
def test_lasso_scores_equal_those_of_scikit_learn(points, columns, folds):
    table, y = regression(points, columns)

    def predict(train):
        return Lasso(1.5 / train.sum(), tol=1e-13, max_iter=10**6).fit(table[train], y[train]).predict(table)

    assert_scores(ff.cross_validate(LINEAR, table, y, lasso=3.0, folds=folds), y, predict, rtol=1e-6)


@pytest.mark.parametrize("points", [16, 60_000])
@pytest.mark.parametrize("validate", [ff.cross_validate, ff.holdout])
def test_weights_omitted_points_and_other_dtypes(points, validate):
    table, y = regression(points)
    table, y, sigma = table.astype("f4"), y.astype("f4"), np.linspace(0.5, 3, points)
    masked = np.ma.array(y.copy(), mask=np.arange(points) == 2)
    masked[5], table[7, 1] = np.nan, np.nan
    y, known = (
        np.where(np.isin(np.arange(points), [2, 5, 7]), np.nan, y).astype(float),
        np.nan_to_num(table).astype(float),
    )

    def predict(train):
        return LinearRegression().fit(known[train], y[train], sigma[train] ** -2).predict(known)

    assert_scores(validate(LINEAR, table, masked, sigma=sigma, nan_policy="omit"), y, predict, sigma)


def test_leave_one_out_of_many_points_equals_the_leverage_formula():
    table, y = regression(50_000)
    design = np.c_[np.ones(len(y)), table]
    basis = np.linalg.qr(design)[0]
    expected = (y - basis @ (basis.T @ y)) / (1 - (basis**2).sum(axis=1))
    validation = ff.cross_validate(LINEAR, table, y, folds="loo")
    assert_allclose(validation.test_rmse, abs(expected), atol=1e-10)
    assert np.isnan(validation.test_r2).all()


@pytest.mark.parametrize("folds", [4, "loo"])
@pytest.mark.parametrize(
    ("model", "degree"), [(ff.models.polynomial(7), 7), (ff.models.line, 1), (lambda x, a, b: a + b * x, 1)]
)
def test_polynomials_on_timestamps(model, degree, folds):
    times = 1.7e9 + 600 * X

    def predict(train):
        return np.polynomial.Chebyshev.fit(times[train], Y[train], degree)(times)

    assert_scores(ff.cross_validate(model, times, Y, folds=folds), Y, predict, rtol=1e-7)


def test_a_large_offset_in_y_changes_no_score():
    table, y = regression(2000)
    near, far = (ff.cross_validate(LINEAR, table, y + offset) for offset in (0, 1e9))
    assert_allclose([far.test_rmse, far.test_r2], [near.test_rmse, near.test_r2], rtol=1e-6)


def plain_decay(x, a, b, c):
    return a * np.exp(-max(opaque(b), -5) * x) + c


@pytest.mark.parametrize(
    ("model", "x", "options"),
    [
        (ff.models.decay, X, {"p0": (3, 1, 0.5)}),
        (ff.models.decay, X, {"folds": "loo"}),
        (ff.models.decay, X, {"method": "gauss-newton"}),
        (plain_decay, X, {}),
        (lambda _, a, b, c: a * np.exp(-b * X) + c, None, {}),
        (lambda x, a, b, c: a * np.exp(-b * (x - x[0])) + c, X + 7, {}),
    ],
    ids=["start", "no start", "method", "plain Python", "captured array", "all of x"],
)
def test_nonlinear_scores_equal_refits_by_scipy(model, x, options):
    assert_scores(ff.cross_validate(model, x, Y, **options), Y, scipy_decay, rtol=1e-5)


@pytest.mark.parametrize("model", [ff.models.decay, plain_decay])
def test_nonlinear_fits_with_sigma_and_omitted_points(model):
    y = np.where(np.arange(40) % 9 == 4, np.nan, Y)
    validation = ff.cross_validate(model, X, y, sigma=SIGMA, nan_policy="omit")
    assert_scores(validation, y, lambda train: scipy_decay(train, sigma=SIGMA[train]), SIGMA, 1e-5)


def test_large_nonlinear_folds_equal_refits_by_scipy():
    x = np.linspace(0, 5, 30_000)
    y = 3 * np.exp(-x) + np.random.default_rng(1).normal(size=len(x))

    def predict(train):
        return ff.models.exponential(x, *curve_fit(ff.models.exponential, x[train], y[train], (3, -1), ftol=1e-14)[0])

    assert_scores(ff.cross_validate(ff.models.exponential, x, y, folds=3), y, predict, rtol=1e-6)


def test_a_covariance_matrix_is_cut_to_the_training_points():
    covariance = np.outer(SIGMA, SIGMA) * 0.5 ** abs(np.arange(40) - np.arange(40)[:, None])
    validation = ff.cross_validate(ff.models.decay, X, Y, sigma=covariance)
    assert_scores(validation, Y, lambda train: scipy_decay(train, sigma=covariance[train][:, train]), SIGMA, 1e-5)


@pytest.mark.parametrize(
    "options",
    [{"loss": loss} for loss in ("huber", "tukey", "absolute")]
    + [{"ridge": "cv", "seed": 3}, {"lasso": "cv"}, {"fixed": {"c1": -1}}, {"sigma": 0.1, "sigma_x": 0.2}],
    ids=str,
)
def test_a_fold_is_the_fit_of_its_training_points(options):
    model, y = ff.models.polynomial(2), Y + 2 * (np.arange(40) % 11 == 3)
    validation = ff.cross_validate(model, X, y, **options)
    start = validation.result.params if "sigma_x" in options else None  # outliers then make several minima
    assert_scores(
        validation, y, lambda train: ff.fit(model, X[train], y[train], start, **options).predict(X), rtol=1e-5
    )


def test_counts_are_judged_by_their_deviance():
    counts, design = np.random.default_rng(2).poisson(np.exp(2 - 0.5 * X)).astype(float), sm.add_constant(X)
    validation = ff.holdout(lambda x, a, b: np.exp(a + b * x), X, counts, loss="poisson")
    test = validation.held_out()
    fitted = sm.GLM(counts[~test], design[~test], sm.families.Poisson()).fit().predict(design)
    assert_scores(validation, counts, lambda train: fitted, rtol=1e-6)
    assert_allclose(validation.test_error**2, mean_poisson_deviance(counts[test], fitted[test]), rtol=1e-6)


def test_an_image_takes_labels_in_its_own_shape():
    rows, columns = np.indices((6, 8))
    image = 1 + 2 * rows - columns + np.cos(rows * columns)
    validation = ff.cross_validate(lambda p, a, b, c: a + b * p[0] + c * p[1], (rows, columns), image, folds=rows % 3)
    flat = ff.cross_validate(LINEAR, np.c_[rows.ravel(), columns.ravel()], image.ravel(), folds=rows.ravel() % 3)
    assert_array_equal(validation.held_out(1), rows % 3 == 1)
    assert_allclose(validation.test_rmse, flat.test_rmse, rtol=1e-10)


@pytest.mark.parametrize("points", [23, 100_003])
def test_shuffled_folds_are_even_and_depend_on_the_seed_alone(points):
    table, y = regression(points)
    first, again, other = (
        ff.cross_validate(LINEAR, table, y, **options) for options in ({"threads": 1}, {"threads": 3}, {"seed": 1})
    )
    masks = np.array([first.held_out(fold) for fold in range(5)])
    assert (masks.sum(axis=0) == 1).all() and np.ptp(masks.sum(axis=1)) == 1
    assert first.test_rmse.tobytes() == again.test_rmse.tobytes()
    assert (first.held_out() != other.held_out()).any()


def test_folds_of_many_points_have_no_period_and_no_drift():
    y = np.cos(np.arange(400_009.0))
    for validation in (ff.cross_validate(ff.models.line, None, y), ff.holdout(ff.models.line, None, y)):
        signal = validation.held_out() - validation.held_out().mean()
        correlation = np.fft.irfft(abs(np.fft.rfft(signal)) ** 2)
        assert abs(correlation[1:]).max() < 0.15 * correlation[0]
        assert abs(signal[:400_000].reshape(100, -1).mean(axis=1)).max() < 0.03


@pytest.mark.parametrize(("test_size", "count"), [(0.3, 12), (0.01, 1), (0.26, 11), (7, 7)])
def test_holdout_takes_a_share_or_a_number(test_size, count):
    validation = ff.holdout(ff.models.line, X, Y, test_size=test_size)
    assert (validation.held_out().sum(), validation.test_rmse.shape) == (count, (1,))


def test_labels_of_any_kind_come_in_sorted_order():
    index = np.arange(40) % 3
    expected = ff.cross_validate(ff.models.line, X, Y, folds=index).test_rmse
    for labels in (np.array(["ash", "elm", "oak"])[index].tolist(), pd.Series(5 * index + 2), index - 1.5, index - 1):
        assert_array_equal(ff.cross_validate(ff.models.line, X, Y, folds=labels).test_rmse, expected)


def test_overfitting_is_told_from_a_sound_fit_and_from_rounding():
    wild = ff.cross_validate(ff.models.polynomial(14), X[::2], Y[::2])
    assert wild.overfit is True and "The model overfits" in str(wild)
    for x, y, model in ((X, Y, ff.models.decay), (X, 3 * X**2, ff.models.polynomial(12)), (X, 0 * X, ff.models.line)):
        sound = ff.cross_validate(model, x, y)
        assert sound.overfit is False and "No sign of overfitting" in str(sound)


def test_a_parameter_that_only_test_points_determine_is_named():
    table, y = regression(400)
    labels = np.arange(400) % 4
    table[:, 2] = labels == 1
    with pytest.warns(ff.FitWarning, match="training points of a fold do not determine c3,"):
        assert "do not determine c3" in str(ff.cross_validate(LINEAR, table, y, folds=labels))


def test_a_fold_that_does_not_converge_is_an_error():
    optimum = ff.fit(ff.models.decay, X, Y).params
    with pytest.raises(ff.FitError, match=r"without fold 0 failed.*max_iter"):
        ff.cross_validate(ff.models.decay, X, Y, optimum, max_iter=1)


def test_a_validation_is_immutable_and_pickles_with_a_lambda():
    validation = ff.cross_validate(lambda x, a, b: a * np.exp(b * x), X, Y)
    restored = pickle.loads(pickle.dumps(validation))
    assert str(restored) == str(validation)
    for each in (validation, restored):
        with pytest.raises(AttributeError, match="immutable"):
            each.overfit = True
        with pytest.raises(ValueError, match="read-only"):
            each.test_rmse[0] = 0


@pytest.mark.parametrize(
    ("validate", "options", "error", "message"),
    [
        (ff.cross_validate, {"folds": 1}, ValueError, "folds must be at least 2"),
        (ff.cross_validate, {"folds": 41}, ValueError, "40 points cannot fill 41 folds"),
        (ff.cross_validate, {"folds": 2.5}, TypeError, "folds must be a whole number"),
        (ff.cross_validate, {"folds": True}, TypeError, "folds must be a whole number"),
        (ff.cross_validate, {"folds": "all"}, ValueError, "'loo'"),
        (ff.cross_validate, {"folds": [0, 1]}, ValueError, "one label for each point"),
        (ff.cross_validate, {"folds": np.zeros(40)}, ValueError, "two different labels"),
        (ff.cross_validate, {"folds": [np.nan, 0, 1, 2] * 10}, ValueError, "folds holds NaN"),
        (ff.cross_validate, {"folds": [None, "a"] * 20}, TypeError, "missing labels"),
        (ff.cross_validate, {"folds": np.ma.masked_equal(np.arange(40) % 3, 0)}, ValueError, "folds holds"),
        (ff.cross_validate, {"sigma": SIGMA * (X > 0)}, ValueError, r"sigma\[0\] is zero"),
        (ff.cross_validate, {"test_size": 0.2}, TypeError, "test_size is not an option"),
        (ff.holdout, {"test_size": 1.0}, ValueError, "share below 1"),
        (ff.holdout, {"test_size": 40}, ValueError, "leaves none"),
        (ff.holdout, {"test_size": 39}, ValueError, "1 training points cannot determine 2"),
    ],
)
def test_bad_input_is_named(validate, options, error, message):
    with pytest.raises(error, match=message):
        validate(ff.models.line, X, Y, **options)


@pytest.mark.parametrize("offset", [0, 1e7], ids=["well conditioned", "ill conditioned"])
def test_linear_folds_of_many_points_equal_refits(offset):
    rng = np.random.default_rng(0)
    design, y, labels = rng.normal(size=(30_000, 3)), rng.normal(size=30_000), rng.integers(0, 4, 30_000)
    design = (design + offset) - offset
    y, with_ones, expected = y + design @ [1, 2, 3], np.column_stack([np.ones(30_000), design]), []
    for test in labels == np.arange(4)[:, None]:
        params = np.linalg.lstsq(with_ones[~test], y[~test])[0]
        expected.append(np.sqrt(np.mean((y - with_ones @ params)[test] ** 2)))
    found = ff.cross_validate(ff.models.linear(), design + offset, y, folds=labels).test_rmse
    np.testing.assert_allclose(found, expected, rtol=1e-8 if offset else 1e-12)


def test_columns_that_only_one_fold_of_many_points_tells_apart_are_flagged():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=30_000), np.arange(30_000) % 3
    design = np.column_stack([x, np.where(labels == 0, rng.normal(size=30_000), 0.3 * x)])
    with pytest.warns(ff.FitWarning, match="do not determine c1, c2"):
        ff.cross_validate(ff.models.linear(), design, x + rng.normal(size=30_000), folds=labels)
