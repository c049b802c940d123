"""Bounds and penalties on coefficients that cancel, against exact solutions and against fits in a centred x."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from tests.solve.polynomials.exact import exact_minimum

INF, QUADRATIC = np.inf, ff.models.polynomial(2)
T = 1.6e9 + 900.0 * np.arange(40)
Z = (T - T.mean()) / T.std()
Y = 3 - Z + 0.7 * Z**2 + np.random.default_rng(0).normal(0, 0.05, 40)
WILD = Y + 4 * (np.arange(40) % 9 == 4)
UNIT = T.var()  # of c2, in a centred x


def own(t, a, b, c):
    return a + b * t + c * t**2


@pytest.mark.parametrize(
    ("lower", "upper", "penalties"),
    [
        ([-INF, -INF, 0], INF, {}),
        (-INF, [INF, INF, 0.4 / UNIT], {}),
        (0, INF, {}),
        ([-INF, -5, -INF], [INF, -5, INF], {}),
        ([0, -INF, -INF], [0, INF, INF], {}),
        (-INF, INF, {"ridge": 0.01}),
        (-INF, INF, {"lasso": 0.5}),
        (-INF, INF, {"lasso": 1e3}),
        ([-INF, -9, 0], INF, {"ridge": 1e-3, "lasso": 0.1}),
    ],
)
def test_the_minimum_is_the_exact_one(lower, upper, penalties):
    params, curve = exact_minimum(T, Y, 2, lower, upper, **penalties)
    options = {"bounds": (lower, upper), **penalties}
    for result in (
        ff.fit(QUADRATIC, T, Y, **options),
        ff.Fitter(QUADRATIC, **options).fit(T, Y),
        ff.fit(own, T, Y, **options, **({"penalize": ["b", "c"]} if penalties else {})),
    ):
        assert_allclose(result.params, params, rtol=1e-6)
        assert_allclose(result.predict(T), curve, atol=1e-5)
    assert_allclose(ff.fit_many(QUADRATIC, T, [Y, Y], **options).predict()[1], curve, atol=1e-5)
    assert_allclose(ff.ransac(QUADRATIC, T, Y, threshold=10, **options).predict(T), curve, atol=1e-5)
    found = np.clip(np.zeros(3), lower, upper)
    if ff.Fitter(QUADRATIC, **options).solve(T, Y, found) == ff.Status.CONVERGED:
        assert_allclose(found, params, rtol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_random_bounds_and_lassos_on_a_quartic(seed):
    random, quartic = np.random.default_rng(seed), ff.models.polynomial(4)
    y = np.polyval(random.normal(size=5), Z) + random.normal(0, 0.1, 40)
    free = ff.fit(quartic, T, y).params
    lower = np.where(random.random(5) < 0.4, -0.5 * abs(free), -INF)
    lasso = 10 ** random.uniform(-1, 2) / abs(free[1]) * (seed % 2)
    params, curve = exact_minimum(T, y, 4, lower, lasso=lasso)
    result = ff.fit(quartic, T, y, bounds=(lower, INF), lasso=lasso)
    assert_allclose(result.params, params, rtol=1e-7)
    assert_allclose(result.predict(), curve, atol=1e-8)


@pytest.mark.parametrize("loss", ["squared", "huber", "tukey", "absolute"])
@pytest.mark.parametrize("limits", [(0, INF), (0, 0.5), (0.6, 0.6)])
def test_any_loss_gives_the_fit_of_a_centred_x(loss, limits):
    y = Y if loss == "squared" else WILD
    scale = {} if loss in ("squared", "absolute") else {"scale": 0.1}
    centred = ff.fit(QUADRATIC, Z, y, loss=loss, bounds={"c2": limits}, **scale)
    result = ff.fit(QUADRATIC, T, y, loss=loss, bounds={"c2": tuple(np.divide(limits, UNIT))}, **scale)
    assert_allclose(result.predict(T), centred.predict(Z), atol=1e-6)
    assert (result.dof, result.at_bound) == (centred.dof, centred.at_bound)
    if not centred.at_bound:
        assert_allclose(result.stderr[2] * UNIT, centred.stderr[2], rtol=1e-4)
        assert_allclose(result.band(T), centred.band(Z), atol=1e-5)


def test_rounded_readings_widen_the_errors_as_in_a_centred_x():
    y = np.round(Y / 2)
    far, centred = (ff.fit(QUADRATIC, x, y, loss="huber", bounds={"c2": (0, None)}) for x in (T, Z))
    assert_allclose(far.band(T), centred.band(Z), atol=1e-4)


def test_a_robust_loss_that_never_bends_gives_the_penalised_minimum():
    curve = exact_minimum(T, Y, 2, ridge=1e-3, lasso=0.1)[1]
    assert_allclose(ff.fit(QUADRATIC, T, Y, loss="huber", scale=100, ridge=1e-3, lasso=0.1).predict(), curve, atol=1e-7)


@pytest.mark.parametrize("method", ["covariance", "profile", "bootstrap"])
def test_intervals_survive_a_pickle_and_equal_those_of_a_centred_x(method):
    options = {"samples": 60} if method == "bootstrap" else {}
    far, centred = (ff.fit(QUADRATIC, x, Y, bounds={"c2": (0, None)}) for x in (T, Z))
    limits = pickle.loads(pickle.dumps(far)).interval(method=method, **options)
    assert_allclose(limits[2] * UNIT, centred.interval(method=method, **options)[2], rtol=1e-5)


@pytest.mark.parametrize("options", [{"ridge": "cv"}, {"lasso": "cv"}, {"lasso": "cv", "loss": "huber"}])
def test_a_chosen_penalty_keeps_the_curvature(options):
    result = ff.fit(ff.models.polynomial(3), T, Y, **options)
    assert result.rmse < 0.055 and result.ridge + result.lasso > 0


def test_validation_and_ransac_respect_the_bounds():
    far, centred = {"bounds": {"c2": (0, 0.69 / UNIT)}}, {"bounds": {"c2": (0, 0.69)}}
    folds = ff.cross_validate(QUADRATIC, T, Y, **far)
    assert_allclose(folds.test_rmse, ff.cross_validate(QUADRATIC, Z, Y, **centred).test_rmse, rtol=1e-7)
    consensus = ff.ransac(QUADRATIC, T, WILD, threshold=0.5, **far)
    assert_allclose(consensus.predict(T), ff.ransac(QUADRATIC, Z, WILD, threshold=0.5, **centred).predict(Z), atol=1e-7)


@pytest.mark.parametrize(
    "model",
    [
        lambda t, a, b, c, d: np.polyval([a, b, c, d], t),
        lambda t, a, b, c, d: d + (t - 5e8) * (c - t * (b + a * t / 3)),
        lambda t, a, b, c, d: a * t**3 + b * t**2 + c * t + d,
    ],
)
def test_a_polynomial_is_recognised_however_it_is_written(model):
    result = ff.fit(model, T, Y)
    params, curve = exact_minimum(T, Y, 3)
    assert_allclose(result.predict(T), curve, atol=1e-9)
    assert abs(result["a"] / params[3]) == pytest.approx(3 if model(1.0, 1, 0, 0, 0) != 1 else 1)


def test_other_cancelling_columns_leave_a_bound_that_does_not_hold():
    def seasonal(t, a, b, c, d):
        return a + b * t + c * t * t + d * np.sin(t)

    expected = np.linalg.lstsq(np.c_[np.vander(Z, 3), np.sin(T)], Y)[1][0]
    assert ff.fit(seasonal, T, Y, bounds={"c": (0, None)}).rss == pytest.approx(expected, rel=1e-3)


def test_bad_data_are_named():
    with pytest.raises(ValueError, match=r"y\[7\] is NaN"):
        ff.fit(QUADRATIC, T, np.where(np.arange(40) == 7, np.nan, Y), lasso=1)
    with pytest.raises(ValueError, match="2 points cannot determine 3"):
        ff.fit(QUADRATIC, T[:2], Y[:2], bounds=(0, INF))
    with pytest.warns(ff.FitWarning, match="do not determine"):
        ff.fit(QUADRATIC, T[[0, 9] * 4], Y[:8], bounds={"c2": (0, None)})
