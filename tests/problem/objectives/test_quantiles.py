"""Quantile regression."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import fastfit as ff
from fastfit.models import decay, line, linear
from tests.problem.objectives.test_robust import published
from tests.reference import needs_data
from tests.routes import plain

X, TRUE = np.linspace(0, 8, 200), (5.0, 0.6, 1.0)
Y = decay(X, *TRUE) + np.random.default_rng(0).normal(0, 0.1, 200)


def pinball(residuals, quantile):
    return residuals @ (quantile - (residuals < 0))


def least_pinball(design, y, quantile):
    """By the dual linear programme."""
    bounds = (quantile - 1, quantile)
    return -optimize.linprog(-y, A_eq=design.T, b_eq=np.zeros(design.shape[1]), bounds=bounds).fun


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([8, 40, 300]), st.booleans(), st.floats(0.001, 0.999))
def test_the_minimum_is_that_of_the_linear_programme(seed, points, ties, quantile):
    rng = np.random.default_rng(seed)
    x, sigma = 3 * rng.normal(size=(points, 3)), rng.uniform(0.5, 2, points)
    y = x @ [1, -2, 0.5] + rng.standard_t(2, points)
    x, y = (x.round(), y.round()) if ties else (x, y)
    result = ff.fit(linear(), x, y, sigma=sigma, loss="quantile", quantile=quantile)
    least = least_pinball(sm.add_constant(x) / sigma[:, None], y / sigma, quantile)
    assert pinball(result.residuals / sigma, quantile) == pytest.approx(least, rel=1e-8, abs=1e-7)


@needs_data
@pytest.mark.parametrize("quantile", [0.1, 0.25, 0.5, 0.75, 0.9])
def test_engels_curves_match_statsmodels(quantile):
    x, y, _ = published("engel")
    result = ff.fit(linear(), x, y, loss="quantile", quantile=quantile)
    peer = sm.QuantReg(y, sm.add_constant(x)).fit(quantile, p_tol=1e-8)
    np.testing.assert_allclose(result.params, peer.params, rtol=1e-5)


@pytest.mark.parametrize("quantile", [0.02, 0.5, 0.8])
def test_a_large_fit_from_the_points_near_the_curve_is_exact(quantile):
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1, (40_000, 2))
    y = x @ [1, -2] + x[:, 0] * rng.standard_t(3, len(x))
    result = ff.fit(linear(), x, y, loss="quantile", quantile=quantile)
    # At the minimum, the points on the curve can balance the pull of all the others with weights in [q - 1, q].
    design, on = sm.add_constant(x), np.argsort(abs(result.residuals))[:3]
    pulls = quantile - (result.residuals < 0)
    pulls[on] = 0
    weights = np.linalg.solve(design[on].T, -design.T @ pulls)
    assert ((weights > quantile - 1) & (weights < quantile)).all()
    assert abs(result.residuals[on]).max() < 1e-6


def test_the_median_is_the_absolute_loss():
    median, absolute = ff.fit(decay, X, Y, loss="quantile", quantile=0.5), ff.fit(decay, X, Y, loss="absolute")
    np.testing.assert_allclose([median.params, median.stderr], [absolute.params, absolute.stderr], rtol=1e-9)


@pytest.mark.parametrize("start", [(4, 1, 0), None], ids=["start", "search"])
@pytest.mark.parametrize("model", [decay, plain(decay)], ids=["compiled", "plain"])
def test_a_curve_is_the_minimum_of_its_own_tangent_problem(model, start):
    result = ff.fit(model, X, Y, start, loss="quantile", quantile=0.85)
    least = least_pinball(result.jacobian(X), result.residuals, 0.85)
    assert pinball(result.residuals, 0.85) == pytest.approx(least, rel=1e-7)
    assert "quantile loss at 0.85" in str(result)
    assert "Warning" not in str(result)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
@pytest.mark.parametrize(
    ("model", "true", "sigma"),
    [(line, (1, 1), 1.0), (line, (1, 1), 0.3 + 0.3 * X), (decay, TRUE, 0.1), (decay, TRUE, 0.05 * decay(X, *TRUE))],
    ids=["line", "fanning line", "decay", "fanning decay"],
)
def test_intervals_cover(model, true, sigma, quantile):
    noise = np.random.default_rng(0).normal(size=(600, len(X))) - stats.norm.ppf(quantile)
    batch = ff.fit_many(model, X, model(X, *true) + sigma * noise, true, loss="quantile", quantile=quantile)
    covered = np.mean(abs(batch.params - true) <= 1.97 * batch.stderr, axis=0)
    assert (covered >= 0.9).all()
    assert (np.median(batch.stderr, axis=0) < 1.6 * batch.params.std(axis=0)).all()


def test_the_bootstrap_gives_the_asymptotic_width():
    noise = np.random.default_rng(0).normal(size=2000)
    result = ff.fit(lambda x, level: level + 0 * x, np.ones(2000), noise, loss="quantile", quantile=0.8)
    error = np.sqrt(0.8 * 0.2 / 2000) / stats.norm.pdf(stats.norm.ppf(0.8))
    assert np.diff(result.interval(0.95, method="bootstrap", samples=300)) == pytest.approx(3.92 * error, rel=0.3)


def test_validation_scores_by_the_pinball_loss():
    assert "pinball loss at 0.9" in str(ff.cross_validate(decay, X, Y, loss="quantile", quantile=0.9))


def test_a_quantile_beyond_the_data_gets_a_remark():
    assert "expected beyond this quantile" in str(ff.fit(decay, X, Y, loss="quantile", quantile=0.995))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "quantile"}, "needs the share"),
        ({"loss": "quantile", "quantile": 90}, "quantile is a share"),
        ({"loss": "quantile", "quantile": 0}, "quantile"),
        ({"quantile": 0.9}, "belongs to loss='quantile'"),
    ],
)
def test_a_bad_quantile_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ff.fit(line, X, Y, **options)


def test_a_joint_fit_says_why_it_takes_none():
    with pytest.raises(ValueError, match="no scale by which to weigh"):
        ff.fit_joint([ff.Term(line, X, Y, loss="quantile", quantile=0.9)])
