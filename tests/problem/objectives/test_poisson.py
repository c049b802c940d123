"""Counts."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special

import fastfit as ff
from fastfit.models import decay, gaussian, line, polynomial
from tests.routes import plain

X = np.arange(20.0)


def constant(x, c):
    return c


def deviance(counts, means):
    return 2 * special.kl_div(counts, means).sum(axis=-1)


@pytest.mark.parametrize("start", [None, (0, 0, 0)])
def test_a_log_linear_model_matches_the_glm(start):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 200))
    y = rng.poisson(np.exp(0.3 + 0.8 * x[0] - 0.5 * x[1]))
    peer = sm.GLM(y, sm.add_constant(x.T), sm.families.Poisson()).fit(tol=1e-13)
    result = ff.fit(lambda x, a, b, c: np.exp(a + b * x[0] + c * x[1]), x, y, start, loss="poisson")
    np.testing.assert_allclose(result.params, peer.params, rtol=1e-7)
    np.testing.assert_allclose(result.stderr, peer.bse, rtol=1e-6)
    assert (result.chi2, result.aic) == pytest.approx((peer.pearson_chi2, peer.aic), rel=1e-6)


@pytest.mark.filterwarnings("ignore:The Identity link")
def test_a_line_matches_the_glm_with_the_identity_link():
    y = np.random.default_rng(1).poisson(3 + 0.5 * X)
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Poisson(sm.families.links.Identity())).fit(tol=1e-14)
    result = ff.fit(line, X, y, loss="poisson")
    np.testing.assert_allclose([result.params, result.stderr], [peer.params, peer.bse], rtol=1e-6)


def test_a_constant_is_the_sample_mean():
    y = np.random.default_rng(0).poisson(0.4, 20)
    result = ff.fit(constant, X, y, loss="poisson")
    assert (result["c"], result.stderr[0]) == pytest.approx((y.mean(), np.sqrt(y.mean() / 20)))


@pytest.mark.parametrize("start", [None, [1.0]])
def test_no_counts_do_not_give_an_error_of_zero(start):
    with pytest.warns(ff.FitWarning, match="do not determine c"):
        result = ff.fit(constant, X, 0 * X, start, loss="poisson")
    assert result["c"] == pytest.approx(0, abs=1e-9) and result.stderr[0] == np.inf


def test_a_line_that_must_end_at_zero_has_its_closed_form():
    y = np.array([9, 6, 7, 4, 2, 3, 1, 0, 1, *[0] * 11])
    slope = y.sum() / (19 - X).sum()
    np.testing.assert_allclose(ff.fit(line, X, y, loss="poisson").params, [19 * slope, -slope], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("model", "true"),
    [(line, (6, -0.31)), (polynomial(2), (5, -1, 0.052)), (decay, (20, 0.4, 0)), (gaussian, (8, 10, 2, 0))],
)
def test_means_that_reach_zero_give_the_constrained_optimum(model, true):
    rows = np.random.default_rng(0).poisson(model(X, *true), (12, 20))
    batch = ff.fit_many(model, X, rows, np.add(true, 0.01), loss="poisson")
    for y, params in zip(rows, batch.params, strict=True):
        for found in (params, ff.fit(model, X, y, loss="poisson").params):
            peer = optimize.minimize(
                lambda p, y: deviance(y, np.maximum(model(X, *p), 1e-12)),
                found + 1e-3,
                (y,),
                "SLSQP",
                constraints={"type": "ineq", "fun": lambda p: model(X, *p)},
                tol=1e-10,
            )
            assert deviance(y, model(X, *found)) <= min(peer.fun + 1e-4, deviance(y, model(X, *true)))


def test_a_peak_with_empty_tails_has_the_moments_of_its_counts():
    x = np.arange(200.0)
    y = np.random.default_rng(0).poisson(gaussian(x, 9, 30, 2.5, 0))
    result = ff.fit(gaussian, x, y, fixed={"offset": 0}, loss="poisson")
    events = np.repeat(x, y)
    assert (result["center"], result["width"]) == pytest.approx((events.mean(), events.std()), rel=1e-6)


@pytest.mark.parametrize("background", [2.0, 0.2])
def test_spots_reach_the_cramer_rao_bound(background):
    def spot(x, height, x0, y0, level):
        return height * np.exp(-((x[0] - x0) ** 2 + (x[1] - y0) ** 2) / (2 * 1.1**2)) + level

    grid, true = tuple(np.indices((7, 7), float)), np.array([60, 3.2, 2.9, background])
    means = spot(grid, *true)
    slopes = np.array([spot(grid, *(true + 1e-30j * row)).imag.ravel() * 1e30 for row in np.eye(4)])
    bound = np.sqrt(np.linalg.inv(slopes / means.ravel() @ slopes.T).diagonal())[1:3]
    images = np.random.default_rng(0).poisson(means, (4000, 7, 7))
    batch = ff.fit_many(spot, grid, images, (50, 3, 3, 1), axis=(-2, -1), loss="poisson")
    np.testing.assert_allclose(batch.params[:, 1:3].std(axis=0), bound, rtol=0.05)
    np.testing.assert_allclose(np.median(batch.stderr[:, 1:3], axis=0), bound, rtol=0.05)


def test_solve_agrees_with_fit():
    y, params = np.random.default_rng(0).poisson(decay(X, 20, 0.3, 1)).astype(float), np.array([10, 0.5, 2])
    assert ff.Fitter(decay, params, loss="poisson").solve(X, y, params) == 0
    np.testing.assert_allclose(params, ff.fit(decay, X, y, loss="poisson").params, rtol=1e-6)


def test_sigma_and_negative_counts_are_refused():
    with pytest.raises(ValueError, match="leave out sigma"):
        ff.fit(line, X, X, sigma=1.0, loss="poisson")
    with pytest.raises(ValueError, match=r"y\[0\].*not negative"):
        ff.fit(line, X, X - 1, loss="poisson")


def two_levels(x, early, late):
    return np.where(x < 8, early, late)


@pytest.mark.parametrize("bounds", [None, (0, np.inf)])
@pytest.mark.parametrize("compiled", [True, False])
def test_a_level_with_no_counts_is_at_a_bound_with_the_error_of_its_profile(compiled, bounds):
    y = np.array([3, 5, 2, 4, 4, 1, 6, 3, *[0] * 12])
    result = ff.fit(two_levels if compiled else plain(two_levels), X, y, (3, 0.1), loss="poisson", bounds=bounds)
    assert result.at_bound == ("late",)
    np.testing.assert_allclose(result.stderr, [np.sqrt(28) / 8, 1 / (2 * 12)], rtol=0.02)  # the deviance is 2*12*late


@pytest.mark.parametrize(
    ("model", "true", "pressed"), [(decay, (30, 0.9, 0.02), ("c",)), (line, (4, -0.208), ("intercept", "slope"))]
)
def test_errors_where_a_mean_reaches_zero_are_those_of_the_profile_on_every_route(model, true, pressed):
    rows = np.random.default_rng(0).poisson(model(X, *true), (12, 20)).astype(float)
    batch = ff.fit_many(model, X, rows, true, loss="poisson")
    assert batch.at_bound[:, -1].sum() >= 3
    for row in np.flatnonzero(batch.at_bound[:, -1]):
        y, best, error = rows[row], batch.params[row], batch.stderr[row, -1]
        assert ff.fit(model, X, y, true, loss="poisson").at_bound == pressed
        held = {batch.names[-1]: best[-1] + error}
        moved = ff.fit(model, X, y, best + 0.5 * np.eye(len(true))[0], loss="poisson", fixed=held).params
        assert 0.5 < deviance(y, model(X, *moved)) - deviance(y, model(X, *best)) < 2
        params, cov = np.array(true, float), np.empty((len(true),) * 2)
        assert ff.Fitter(model, true, loss="poisson").solve(X, y, params, cov=cov) == 0
        np.testing.assert_allclose(cov, batch.cov[row], rtol=1e-6)


@pytest.mark.parametrize("compiled", [True, False])
def test_a_rate_that_only_tends_to_zero_is_undetermined(compiled):
    def dose_response(x, a, b):
        return np.exp(a + b * x)

    with pytest.warns(ff.FitWarning, match="do not determine a, b"):
        ff.fit(dose_response if compiled else plain(dose_response), [0, 1, 2, 2], [0, 0, 4, 7], (0, 0), loss="poisson")


def test_a_group_with_no_counts_leaves_the_others_their_errors():
    group, y = np.repeat([0, 1, 2], 4), [3, 4, 2, 5, 0, 0, 0, 0, 7, 6, 9, 8]
    with pytest.warns(ff.FitWarning, match="do not determine b:"):
        result = ff.fit(lambda g, a, b, c: np.exp(a + b * (g == 1) + c * (g == 2)), group, y, (0, 0, 0), loss="poisson")
    np.testing.assert_allclose(result.stderr[::2], np.sqrt([1 / 14, 1 / 14 + 1 / 30]), rtol=1e-4)


@pytest.mark.parametrize("bounds", [None, {"c": (0, None)}])
def test_intervals_and_bands_cover_a_faint_background(bounds):
    x, true = np.linspace(0, 10, 50), (25, 2, 0.04)
    rows = np.random.default_rng(0).poisson(decay(x, *true), (300, 50))
    batch = ff.fit_many(decay, x, rows, true, loss="poisson", bounds=bounds)
    lower, upper = np.transpose([[*row.interval(0.95), row.band(10.0)] for row in batch], (2, 0, 1))
    truth = [*true, decay(10.0, *true)]
    assert batch.at_bound[:, 2].mean() > 0.15 and (np.mean((lower <= truth) & (truth <= upper), axis=0) > 0.88).all()


@pytest.mark.filterwarnings("ignore:the (lower|upper) limit of offset")
def test_profiles_from_a_mean_at_zero_agree_with_the_default_intervals():
    x, true = np.linspace(0, 10, 60), (20, 5, 1, 0.0)
    for y in np.random.default_rng(0).poisson(gaussian(x, *true), (8, 60)):
        result = ff.fit(gaussian, x, y, true, loss="poisson")
        reaches = [abs(result.interval(0.95, method) - result.params[:, None]) for method in ("covariance", "profile")]
        np.testing.assert_allclose(reaches[0][:3], reaches[1][:3], rtol=0.4)
        assert not result.at_bound or reaches[0][3, 1] == pytest.approx(reaches[1][3, 1], rel=0.3)


def test_a_row_of_a_global_fit_has_the_error_of_its_profile_at_a_mean_of_zero():
    rows = np.where(X < 8, np.random.default_rng(0).poisson(4, (3, 20)), 0)
    batch = ff.fit_many(two_levels, X, rows, (3, 0.1), loss="poisson", shared=["early"])
    assert batch.at_bound[:, 1].all()
    np.testing.assert_allclose(batch.stderr[:, 1], 1 / (2 * 12), rtol=0.02)


def test_so_has_a_shared_background():
    x = np.linspace(0, 10, 60)
    rows = np.random.default_rng(0).poisson(gaussian(x, 20, 5, 1, 0), (5, 60))
    batch = ff.fit_many(gaussian, x, rows, (20, 5, 1, 0.05), loss="poisson", shared=["offset"])
    raised = {"offset": batch["offset"][0] + batch.stderr[0, 3]}
    means = ff.fit_many(gaussian, x, rows, (20, 5, 1, 0.05), loss="poisson", fixed=raised).predict()
    assert batch.at_bound[:, 3].all()
    assert np.sum(deviance(rows, means) - deviance(rows, batch.predict())) == pytest.approx(1, abs=0.01)


def test_rows_with_no_background_share_a_width():
    x = np.linspace(0, 10, 60)
    rows = np.random.default_rng(0).poisson(gaussian(x, 20, 5, 1, 0), (5, 60))
    batch = ff.fit_many(gaussian, x, rows, (20, 5, 1, 0.05), loss="poisson", shared=["width"])
    assert batch.stderr[0, 2] == pytest.approx(1 / np.sqrt(2 * rows.sum()), rel=0.15)


@pytest.mark.parametrize("start", [(1, 1), (3, -3), None])
def test_a_mean_that_two_parameters_hold_at_zero_is_at_a_bound(start):
    result = ff.fit(ff.models.line, [0, 0, 0, 1, 1, 1], [3, 5, 4, 0, 0, 0], start, loss="poisson")
    assert result.at_bound
    np.testing.assert_allclose(result.params, (4, -4), atol=1e-6)
    np.testing.assert_allclose(result.stderr, (np.sqrt(4 / 3), np.sqrt(4 / 3 + 1 / 36)), rtol=1e-2)
