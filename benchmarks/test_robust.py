"""Robust losses and RANSAC."""

import numpy as np
import pytest
import skimage.measure
import statsmodels.api as sm
from scipy.optimize import least_squares
from sklearn.linear_model import HuberRegressor, RANSACRegressor
from statsmodels.robust.resistant_linear_model import RLMDetSMM

import fastfit as ff
from benchmarks.problems import CASES, NOISE, contaminated, regression


@pytest.mark.parametrize("points", [100, 1_000_000])
@pytest.mark.parametrize("scale", [NOISE, None], ids=["fixed", "estimated"])
@pytest.mark.parametrize("name", ["gaussian", "ringdown"])
def test_huber(race, name, scale, points):
    case = CASES[name]
    x, y = case.data(points)
    y, settings = contaminated(y, 0.1), {"loss": "huber", "f_scale": 1.345 * NOISE}
    ours, theirs = race(
        f"Huber, {'fixed' if scale else 'estimated'} scale, {points:,} points|{name}",
        lambda: ff.fit(case.model, x, y, case.start, loss="huber", scale=scale),
        {"SciPy, fixed scale": lambda: least_squares(lambda p: case.model(x, *p) - y, case.start, **settings)},
    )
    assert (abs(ours.params - theirs.x) < (0.05 if scale else 2) * ours.stderr).all()


@pytest.mark.parametrize("points", [1000, 1_000_000])
def test_linear_huber(race, points):
    design, y = regression(points, 10, heavy_tails=True)
    ours, theirs = race(
        f"Huber, linear, {points:,} × 10|",
        lambda: ff.fit(ff.models.linear(), design, y, loss="huber"),
        {"scikit-learn": lambda: HuberRegressor().fit(design, y)},
    )
    assert (abs(ours.params[1:] - theirs.coef_) < 2 * ours.stderr[1:]).all()


@pytest.mark.parametrize("points", [1000, 100_000])
def test_least_absolute_deviations(race, points):
    design, y = regression(points, 10, heavy_tails=True)
    with_constant = sm.add_constant(design)
    ours, theirs = race(
        f"Least absolute deviations, {points:,} × 10|",
        lambda: ff.fit(ff.models.linear(), design, y, loss="absolute"),
        {"statsmodels": lambda: sm.QuantReg(y, with_constant).fit()},
    )
    assert abs(ours.residuals).sum() <= abs(theirs.resid).sum() * (1 + 1e-10)


@pytest.mark.parametrize("quantile", [0.25, 0.9])
def test_quantile_regression(race, quantile):
    design, y = regression(100_000, 5, heavy_tails=True)
    with_constant = sm.add_constant(design)
    ours, theirs = race(
        f"Quantile regression, 100,000 × 5|{quantile}",
        lambda: ff.fit(ff.models.linear(), design, y, loss="quantile", quantile=quantile),
        {"statsmodels": lambda: sm.QuantReg(y, with_constant).fit(quantile)},
    )
    costs = [residuals @ (quantile - (residuals < 0)) for residuals in (ours.residuals, theirs.resid)]
    assert costs[0] <= costs[1] * (1 + 1e-10)


def test_mm(race):
    design, y = regression(10_000, 5)
    design[:1000, 0] += 10
    with_constant = sm.add_constant(design)
    ours, theirs = race(
        "MM, 10% of bad leverage points, 10,000 × 5|",
        lambda: ff.fit(ff.models.linear(), design, y, loss="mm"),
        {"statsmodels": lambda: RLMDetSMM(y, with_constant).fit()},
    )
    assert (abs(ours.params - theirs.params) < 0.1 * ours.stderr).all()


@pytest.mark.parametrize("points", [1000, 1_000_000])
def test_ransac_line(race, points):
    x = np.linspace(0, 10, points)
    y = contaminated(1 + 0.7 * x + np.random.default_rng(0).normal(0, NOISE, points), 0.5)
    pairs, stop = np.column_stack([x, y]), {"stop_probability": 0.999}
    peers = {
        "scikit-learn": lambda: RANSACRegressor(residual_threshold=0.3, random_state=0, **stop).fit(x[:, None], y),
        "scikit-image": lambda: skimage.measure.ransac(pairs, skimage.measure.LineModelND, 2, 0.3, rng=0, **stop),
    }
    ours, theirs, _ = race(
        f"RANSAC, line, 50% outliers, {points:,} points|", lambda: ff.ransac(ff.models.line, x, y, threshold=0.3), peers
    )
    assert abs(ours["slope"] - 0.7) <= max(abs(theirs.estimator_.coef_[0] - 0.7), 3 * ours.stderr[1])


@pytest.mark.parametrize(("points", "share"), [(1000, 0.5), (1_000_000, 0.5), (1_000_000, 0.7)])
@pytest.mark.parametrize("name", ["decay", "gaussian"])
def test_ransac_curve(race, name, points, share):
    case = CASES[name]
    x, y = case.data(points)
    y = contaminated(y, share)
    two, one = race(
        f"RANSAC on two threads, {share:.0%} outliers, {points:,} points|{name}",
        lambda: ff.ransac(case.model, x, y, case.start, threshold=0.3, threads=2),
        {"fastfit on one thread": lambda: ff.ransac(case.model, x, y, case.start, threshold=0.3, threads=1)},
    )
    assert (two.params == one.params).all()
    np.testing.assert_allclose(two.params, case.true, atol=0.1)
