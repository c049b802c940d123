"""Linear fits, penalties and validation."""

import numpy as np
import pytest
from scipy.stats import linregress
from sklearn.linear_model import Lasso, LassoCV, LinearRegression, Ridge
from sklearn.model_selection import KFold, cross_validate

import fastfit as ff
from benchmarks.problems import CASES, regression

LINEAR = ff.models.linear()
SHAPES = [(20, 2), (1000, 2), (1000, 200), (1_000_000, 10)]


@pytest.mark.parametrize("points", [20, 1000, 1_000_000])
def test_line(race, points):
    x, y = CASES["power law"].data(points)
    ours, theirs, _ = race(
        f"Line, {points:,} points|",
        lambda: ff.fit(ff.models.line, x, y),
        {"SciPy `linregress`": lambda: linregress(x, y), "`np.polyfit`": lambda: np.polyfit(x, y, 1)},
    )
    np.testing.assert_allclose(ours.params, [theirs.intercept, theirs.slope], rtol=1e-9)


@pytest.mark.parametrize("points", [20, 1000, 1_000_000])
def test_polynomial(race, points):
    x, y = CASES["power law"].data(points)
    ours, theirs = race(
        f"Degree 5 polynomial, {points:,} points|",
        lambda: ff.fit(ff.models.polynomial(5), x, y),
        {"`np.polyfit`": lambda: np.polyfit(x, y, 5)},
    )
    np.testing.assert_allclose(ours.params, theirs[::-1], rtol=1e-7)


@pytest.mark.parametrize("span", [(0, 1), (-5, 5), (300, 800), (1990, 2025)])
def test_polynomial_on_other_ranges(race, span):
    x, place = np.linspace(*span, 1_000_000), np.linspace(0, 3, 1_000_000)
    y = np.random.default_rng(0).normal(np.sin(place), 0.1)
    ours, theirs = race(
        f"Degree 5 polynomial, 1,000,000 points, x from 0 to 1 and on other ranges|{span}",
        lambda: ff.fit(ff.models.polynomial(5), x, y),
        {"`np.polyfit`": lambda: np.polyfit(x, y, 5, full=True)[0]},
    )
    assert ours.rss <= np.sum((y - np.polyval(theirs, x)) ** 2) * (1 + 1e-6)


@pytest.mark.parametrize(("points", "columns"), [(300, 499), (500, 2000)])
@pytest.mark.parametrize(("correlation", "alpha"), [(0, 0.1), (0, 0.02), (0.9, 0.1), (0.9, 0.02)])
def test_wide_lasso(race, points, columns, correlation, alpha):
    random = np.random.default_rng(0)
    design = random.normal(size=(points, columns)) * (1 - correlation) ** 0.5
    design += random.normal(size=(points, 1)) * correlation**0.5
    y = design[:, :20] @ random.normal(size=20) + random.normal(0, 0.5, points)
    ours, theirs = race(
        f"Lasso, {points:,} × {columns:,}, with 20 true coefficients|{correlation} {alpha}",
        lambda: ff.fit(LINEAR, design, y, lasso=2 * points * alpha),
        {"scikit-learn": lambda: Lasso(alpha, max_iter=100_000).fit(design, y)},
    )
    costs = [
        np.mean((y - intercept - design @ slopes) ** 2) / 2 + alpha * abs(slopes).sum()
        for intercept, slopes in ((ours.params[0], ours.params[1:]), (theirs.intercept_, theirs.coef_))
    ]
    assert costs[0] <= costs[1] * (1 + 1e-9)


@pytest.mark.parametrize(("points", "columns"), SHAPES)
def test_linear(race, points, columns):
    design, y = regression(points, columns)
    ours, theirs, _ = race(
        f"Linear, {points:,} × {columns}|",
        lambda: ff.fit(ff.models.linear(False), design, y),
        {
            "`solve(X.T @ X, X.T @ y)`": lambda: np.linalg.solve(design.T @ design, design.T @ y),
            "`np.linalg.lstsq`": lambda: np.linalg.lstsq(design, y),
        },
    )
    np.testing.assert_allclose(ours.params, theirs, atol=1e-9)


@pytest.mark.parametrize(("points", "columns"), SHAPES)
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_penalty(race, penalty, points, columns):
    design, y = regression(points, columns)
    strength, peer = (1.0, Ridge(1.0)) if penalty == "ridge" else (0.1 * points, Lasso(0.05))
    ours, theirs = race(
        f"{penalty.title()}, {points:,} × {columns}|",
        lambda: ff.fit(LINEAR, design, y, **{penalty: strength}),
        {"scikit-learn": lambda: peer.fit(design, y)},
    )
    np.testing.assert_allclose(ours.params[1:], theirs.coef_, atol=0.02)


@pytest.mark.parametrize(("points", "columns"), [(1000, 2), (100_000, 10)])
def test_chosen_lasso(race, points, columns):
    design, y = regression(points, columns)
    ours, theirs = race(
        f'`lasso="cv"`, {points:,} × {columns}|',
        lambda: ff.fit(LINEAR, design, y, lasso="cv"),
        {"scikit-learn": lambda: LassoCV().fit(design, y)},
    )
    np.testing.assert_allclose(ours.params[1:], theirs.coef_, atol=3 / np.sqrt(points))


@pytest.mark.parametrize(("points", "columns"), [(1000, 2), (1_000_000, 10)])
def test_validation(race, points, columns):
    design, y = regression(points, columns)
    scoring = {"cv": KFold(5, shuffle=True, random_state=0), "scoring": "neg_root_mean_squared_error"}
    ours, theirs = race(
        f"5-fold validation, linear, {points:,} × {columns}|",
        lambda: ff.cross_validate(LINEAR, design, y),
        {"scikit-learn": lambda: cross_validate(LinearRegression(), design, y, **scoring)},
    )
    assert ours.test_rmse.mean() == pytest.approx(-theirs["test_score"].mean(), rel=0.01)
