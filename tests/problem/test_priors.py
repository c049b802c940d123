"""Priors, against one stacked SciPy fit and against iminuit's constraints."""

import dask.array as da
import iminuit.cost
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares, minimize

import fastfit as ff
from fastfit.models import decay, gaussian_peak
from tests.routes import plain

X, START = np.linspace(0, 4, 30), (4, 1, 0.5)
NOISE = np.random.default_rng(2).normal(0, 0.2, (3, 30))
Y = decay(X, 5, 0.8, 1) + NOISE[0]
PRIORS = {"b": (0.7, 0.05), "c": (1.2, 0.3)}


def pulls(params):
    return (params[1:] - [0.7, 1.2]) / [0.05, 0.3]


def stacked(residuals, start, points=30, sigma=None):
    """The parameters, their covariance and χ². Without sigma it is estimated from the leverages of the first points."""
    scale = sigma or 1.0
    for _ in range(1 if sigma else 12):
        found = least_squares(residuals, start, "3-point", xtol=1e-14, ftol=1e-14, gtol=1e-14, args=(scale,))
        cov, start = np.linalg.inv(found.jac.T @ found.jac), found.x
        scale *= np.sqrt(
            np.sum(found.fun[:points] ** 2) / (points - np.sum(found.jac[:points] @ cov * found.jac[:points]))
        )
    return found.x, cov, 2 * found.cost


def one_curve(params, scale):
    return np.append((decay(X, *params) - Y) / scale, pulls(params))


@numba.njit
def solve_compiled(fitter, x, y, params, sigma, cov):
    return fitter.solve(x, y, params, sigma, cov)


VERBS = {
    "fit": lambda **given: ff.fit(decay, X, Y, START, **given),
    "search": lambda **given: ff.fit(decay, X, Y, **given),
    "rescue": lambda **given: ff.fit(decay, X, Y, (1e-3, 500, 9), **given),
    "plain": lambda **given: ff.fit(plain(decay), X, Y, START, **given),
    "Fitter": lambda sigma, **given: ff.Fitter(decay, START, **given).fit(X, Y, sigma=sigma),
    "fit_many": lambda **given: ff.fit_many(decay, X, [2 * Y, Y], **given)[1],
    "uneven rows": lambda **given: ff.fit_many(decay, [X[:9], X], [Y[:9], Y], **given)[1],
    "many rows": lambda **given: ff.fit_many(decay, X, np.tile(Y, (2000, 1)), START, **given)[1500],
    "ransac": lambda **given: ff.ransac(decay, np.append(X, [1, 2]), np.append(Y, [99, 99]), threshold=9, **given),
    "dask": lambda **given: ff.fit(decay, X, da.from_array(Y, 15), START, **given),
}


@pytest.mark.parametrize("sigma", [0.2, None])
@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_gives_the_stacked_fit(verb, sigma):
    result, (params, cov, chi2) = VERBS[verb](priors=PRIORS, sigma=sigma), stacked(one_curve, START, sigma=sigma)
    assert_allclose(result.params, params, rtol=1e-5)
    assert_allclose(result.cov, cov, rtol=1e-4)
    assert result.chi2 / result.scale**2 == pytest.approx(chi2, 1e-4)
    assert result.rss == pytest.approx(np.sum((Y - decay(X, *params)) ** 2), 1e-5)
    assert (result.n_points, result.dof) == (30, 29)


@pytest.mark.parametrize("sigma", [0.2, None])
def test_solve_in_compiled_code(sigma):
    params, cov, expected = np.array(START, float), np.empty((3, 3)), stacked(one_curve, START, sigma=sigma)
    assert solve_compiled(ff.Fitter(decay, priors=PRIORS), X, Y, params, sigma, cov) == 0
    assert_allclose(params, expected[0], rtol=1e-5)
    assert_allclose(cov, expected[1], rtol=1e-4)


@pytest.mark.parametrize("sigma", [0.2, None])
def test_prior_on_a_shared_parameter_counts_once(sigma):
    rows = decay(X, np.array([[5], [3], [2]]), 0.8, 1) + NOISE

    def residuals(p, scale):
        curves = decay(X, p[1:4, None], p[0], p[4:, None])
        return np.concatenate([(curves - rows).ravel() / scale, [(p[0] - 0.7) / 0.05], (p[4:] - 1.2) / 0.3])

    params, cov, _ = stacked(residuals, np.ones(7), 90, sigma)
    batch = ff.fit_many(decay, X, rows, START, shared=["b"], priors=PRIORS, sigma=sigma)
    assert_allclose(batch.params[2], params[[3, 0, 6]], rtol=1e-5)
    assert_allclose(batch.cov[2], cov[np.ix_([3, 0, 6], [3, 0, 6])], rtol=1e-4)


def test_counts_and_their_profiles_are_iminuits():
    counts = np.random.default_rng(0).poisson(decay(X, 9, 0.8, 1))

    def cost(*params):
        return iminuit.cost.poisson_chi2(counts, decay(X, *params)) + np.sum(pulls(np.array(params)) ** 2)

    peer = iminuit.Minuit(cost, *START)
    peer.tol = 1e-5
    peer.migrad().minos()
    result = ff.fit(decay, X, counts, loss="poisson", priors=PRIORS)
    assert_allclose(result.params, peer.values, rtol=1e-4)
    assert_allclose(result.stderr, peer.errors, rtol=0.05)  # expected information against observed
    limits = [(error.lower, error.upper) for error in peer.merrors.values()]
    assert_allclose(result.interval(method="profile") - result.params[:, None], limits, rtol=5e-3)


RHO = {
    "huber": lambda z: np.where(abs(z) < 1.345, z**2, 2.69 * abs(z) - 1.345**2),
    "cauchy": lambda z: 2.385**2 * np.log1p((z / 2.385) ** 2),
    "absolute": lambda z: 2 * abs(z),
}


@pytest.mark.parametrize("loss", RHO)
def test_robust_loss_spares_the_prior(loss):
    y = Y + 30 * (np.arange(30) % 9 == 4)
    result = ff.fit(decay, X, y, START, loss=loss, priors=PRIORS)

    def cost(params):
        return RHO[loss]((y - decay(X, *params)) / result.scale).sum() + np.sum(pulls(params) ** 2)

    assert cost(result.params) < minimize(cost, result.params, method="Nelder-Mead").fun + 1e-3
    assert result.dof == 29 and 0.03 < result.stderr[1] < 0.05


@pytest.mark.parametrize("options", [{}, {"sigma": 0.2}, {"loss": "huber"}, {"sigma": 7, "absolute_sigma": False}])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_prior_alone_determines_a_parameter_in_any_units(options, unit):
    options = options | {"sigma": unit * options["sigma"]} if "sigma" in options else options
    result = ff.fit(
        lambda x, a, g, c: unit * (a * g * x + c), X, unit * (X + NOISE[0]), priors={"g": (2, 0.1)}, **options
    )
    assert_allclose([result["g"], result.stderr[1]], [2, 0.1], rtol=1e-4)


def test_start_far_from_a_prior_is_replaced():
    days = np.sort(np.random.default_rng(5).uniform(0, 900, 35))

    def orbit(t, k, period, transit):
        return k * np.sin(2 * np.pi * (t - transit) / period)

    y, priors = orbit(days, 12, 3.5247, 1.2), {"period": (3.5248, 2e-4), "transit": (2459001.2, 0.02)}
    result = ff.fit(orbit, days + 2459000, y, (1, 10, 0), sigma=2, priors=priors)
    batch = ff.fit_many(orbit, days + 2459000, [y], (1, 10, 0), sigma=2, priors=priors)
    assert result.rescued and batch.rescued[0]
    assert_allclose([result["k"], batch["k"][0]], 12, 0.01)


@pytest.mark.parametrize("loss", ["absolute", "huber", "tukey"])
def test_robust_scale_comes_to_rest(loss):
    rows = np.random.default_rng(0).normal(decay(X, 5, 0.8, 1), 0.1, (300, 30))
    assert ff.fit_many(decay, X, rows, START, loss=loss, priors=PRIORS).success.all()


def test_prior_makes_up_for_a_missing_point():
    result = ff.fit(ff.models.line, [2.0], [5.0], sigma=0.3, priors={"slope": (2, 0.2)})
    assert_allclose([*result.params, *result.stderr], [1, 2, 0.5, 0.2])


def test_intervals_allow_for_the_prior():
    result = ff.fit(decay, X, Y, priors=PRIORS)
    for method, tolerance in (("profile", 0.02), ("bootstrap", 0.15)):
        assert_allclose(np.ptp(result.interval(method=method), axis=1), np.ptp(result.interval(), axis=1), tolerance)
    assert "prior 0.700 ± 0.050" in str(result)


def test_validation_keeps_the_prior_in_each_fold():
    options, folds = {"priors": {"slope": (-2, 0.05)}}, np.arange(30) % 3
    fits = [ff.fit(ff.models.line, X[folds != k], Y[folds != k], **options) for k in range(3)]
    errors = np.concatenate([fit.predict(X[folds == k]) - Y[folds == k] for k, fit in enumerate(fits)])
    validation = ff.cross_validate(ff.models.line, X, Y, folds=folds, **options)
    assert validation.test_error == pytest.approx(np.sqrt(np.mean(errors**2)), 1e-5)


@pytest.mark.parametrize("priors", [{"a_center": (3, 0.1)}, {"a_area": (1, 0.1)}, {"b_fwhm": (0.3, 0.02)}])
def test_prior_says_which_peak_is_which(priors):
    model, x = ff.Model(gaussian_peak, "a") + ff.Model(gaussian_peak, "b"), np.linspace(0, 4, 90)
    truths = np.array([(1, 3, 0.6, 3, center, 0.3) for center in (0.5, 1, 1.5, 2, 3.6)])
    rows = [model(x, *truth) + NOISE.ravel() / 10 for truth in truths]
    assert_allclose([ff.fit(model, x, y, sigma=0.02, priors=priors).params for y in rows], truths, rtol=0.1)
    assert_allclose(ff.fit_many(model, x, rows, sigma=0.02, priors=priors).params, truths, rtol=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"z": (1, 1)}}, "priors names 'z'"),
        ({"priors": {"b": 1}}, "mean, sigma"),
        ({"priors": {"b": (1, 0)}}, "sigma positive"),
        ({"priors": {"b": (np.nan, 1)}}, "must be finite"),
        ({"priors": PRIORS, "fixed": {"b": 1}}, "b is fixed"),
    ],
)
def test_bad_prior_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ff.fit(decay, X, Y, **options)
