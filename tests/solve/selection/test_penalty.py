"""Strengths chosen by cross-validation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LassoCV, Ridge

import fastfit as ff
from tests.routes import opaque

LINEAR = ff.models.linear()
X = np.linspace(0, 5, 40)


def sparse(points, columns=10, noise=1.0):
    random = np.random.default_rng(points)
    table = random.normal(size=(points, columns))
    return table, 4 + table[:, :3] @ [2, -1, 0.5] + noise * random.normal(size=points)


def assert_lowest_error(model, x, y, name, grid, **options):
    """The chosen strength predicts as well as any on a grid, and the fit is the one at that strength."""
    result = ff.fit(model, x, y, **options, **{name: "cv"})
    chosen = ff.cross_validate(model, x, y, **options, **{name: getattr(result, name)})
    errors = [ff.cross_validate(model, x, y, **options, **{name: value}).test_error for value in grid]
    assert chosen.test_error <= 1.002 * min(errors)
    assert_allclose(result.predict(), chosen.result.predict(), rtol=1e-5, atol=1e-5)
    return result


@pytest.mark.parametrize("points", [10, 60, 5000])
def test_the_lasso_agrees_with_scikit_learn_on_the_same_folds(points):
    table, y = sparse(points)
    result = ff.fit(LINEAR, table, y, lasso="cv", seed=2)
    validation = ff.cross_validate(LINEAR, table, y, lasso=result.lasso, seed=2)
    splits = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in map(validation.held_out, range(5))]
    peer = LassoCV(cv=splits, tol=1e-9, max_iter=100_000).fit(table, y)
    assert validation.test_error**2 == pytest.approx(peer.mse_path_.mean(axis=1).min(), rel=2e-3)


def test_the_ridge_is_the_best_for_scikit_learn_on_the_same_folds():
    table, y = sparse(30)
    tests = list(map(ff.cross_validate(LINEAR, table, y).held_out, range(5)))

    def error(alpha):
        return sum(np.sum((y[t] - Ridge(alpha).fit(table[~t], y[~t]).predict(table[t])) ** 2) for t in tests)

    assert ff.fit(LINEAR, table, y, ridge="cv").ridge == pytest.approx(min(np.logspace(-1, 2, 40), key=error), rel=0.2)


@pytest.mark.parametrize("name", ["ridge", "lasso"])
@pytest.mark.parametrize(
    "options",
    [{}, {"sigma": np.linspace(0.01, 0.1, 60)}, {"bounds": (0, np.inf)}, {"loss": "huber"}, {"fixed": {"c1": 2}}],
    ids=["plain", "sigma", "bounds", "huber", "fixed"],
)
def test_linear_options(name, options):
    assert_lowest_error(LINEAR, *sparse(60), name, np.logspace(-3, 6, 28), **options)


@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_columns_of_very_different_sizes(name):
    table, y = sparse(60)
    assert_lowest_error(LINEAR, table * np.logspace(-5, 4, 10), y, name, np.logspace(-14, 10, 49))


@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_precise_data_are_hardly_shrunk(name):
    table, y = sparse(60, noise=1e-7)
    assert_allclose(ff.fit(LINEAR, table, y, **{name: "cv"}).params[:4], [4, 2, -1, 0.5], atol=2e-7)


@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_a_polynomial_of_too_high_a_degree(name):
    x = np.linspace(0, 1, 15)
    y = np.sin(6 * x) + np.random.default_rng(1).normal(0, 0.2, 15)
    assert_lowest_error(ff.models.polynomial(12), x, y, name, np.logspace(-8, 2, 21))


@pytest.mark.parametrize("name", ["ridge", "lasso"])
@pytest.mark.parametrize(("x", "degree"), [(20 * X, 12), (1950 + 10 * X, 6)])
@pytest.mark.filterwarnings("ignore:the data do not determine")
def test_powers_of_a_large_x_still_follow_the_curve(name, x, degree):
    y = 3 * np.exp(-X) + np.random.default_rng(2).normal(0, 0.1, 40)
    assert ff.fit(ff.models.polynomial(degree), x, y, **{name: "cv"}).rmse < 0.13


def wavy_decay(x, a, b, c, d):
    return a * np.exp(-b * x) + c * np.sin(3 * x) + d * np.cos(7 * x)


def plain_wavy_decay(x, a, b, c, d):
    return wavy_decay(x, a, max(opaque(b), -5), c, d)


@pytest.mark.parametrize("name", ["ridge", "lasso"])
@pytest.mark.parametrize(
    ("model", "options"),
    [(wavy_decay, {}), (wavy_decay, {"penalize": ["c", "d"]}), (plain_wavy_decay, {"p0": (3, 1, 0.1, 0.1)})],
    ids=["no start", "some", "plain Python"],
)
def test_nonlinear_models(name, model, options):
    y = 3 * np.exp(-X) + np.random.default_rng(3).normal(0, 0.3, 40)
    assert_lowest_error(model, X, y, name, np.logspace(-3, 0.5, 8), **options)


def test_counts():
    counts = np.random.default_rng(4).poisson(500 * np.exp(-X / 2))
    options = {"loss": "poisson", "penalize": ["c", "d"]}
    assert_lowest_error(wavy_decay, X, counts, "ridge", np.logspace(-4, 4, 17), **options)


def test_both_together_are_no_worse_than_either_and_a_given_one_is_kept():
    table, y = sparse(25)

    def error(**options):
        result = ff.fit(LINEAR, table, y, **options)
        return ff.cross_validate(LINEAR, table, y, ridge=result.ridge, lasso=result.lasso).test_error

    assert error(ridge="cv", lasso="cv") <= min(error(ridge="cv"), error(lasso="cv")) * (1 + 1e-9)
    assert assert_lowest_error(LINEAR, table, y, "lasso", np.logspace(-2, 2, 20), ridge=3.0).ridge == 3


def test_the_choice_depends_on_the_seed_but_not_on_units_or_threads():
    table, y = sparse(60_000)
    first = ff.fit(LINEAR, table, y, lasso="cv", threads=1)
    assert first.params.tobytes() == ff.fit(LINEAR, table, y, lasso="cv", threads=3).params.tobytes()
    assert ff.fit(LINEAR, table * 1e3, y * 1e-9, lasso="cv").lasso == pytest.approx(first.lasso * 1e-6, rel=1e-6)
    assert len({ff.fit(LINEAR, table[:40], y[:40], lasso="cv", seed=seed).lasso for seed in range(5)}) > 1


def test_omitted_points_take_no_part():
    table, y = sparse(60)
    holed = np.where(np.arange(60) % 7 == 0, np.nan, y)
    kept = ff.fit(LINEAR, table[holed == y], y[holed == y], ridge="cv")
    assert ff.fit(LINEAR, table, holed, ridge="cv", nan_policy="omit").ridge == pytest.approx(kept.ridge)
    with pytest.raises(ValueError, match=r"y\[0\] is NaN"):
        ff.fit(LINEAR, table, holed, ridge="cv")


@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_constant_data_and_very_few_points(name):
    assert_allclose(ff.fit(ff.models.line, X, 0 * X + 2, **{name: "cv"}).params, [2, 0], atol=1e-12)
    assert_allclose(ff.fit(ff.models.line, [0, 1, 2], [1, 3, 5], **{name: "cv"}).params, [1, 2], atol=1e-6)


def test_a_choice_without_meaning_is_refused():
    with pytest.raises(ValueError, match="no free parameter to act on"):
        ff.fit(ff.models.line, X, X, ridge="cv", fixed={"slope": 1})
    with pytest.raises(ValueError, match="counts, which are not negative"):
        ff.fit(ff.models.line, X, X - 1, (1, 1), ridge="cv", loss="poisson")
