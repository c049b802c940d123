import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import fastfit as ff
from tests.inference.samples import TRUTH, decay, decay_data, decay_fit, neighbour_covariance, plain_decay

PER_POINT = ("residuals", "normalized_residuals", "weights", "inliers")
LARGE = 100_000


@pytest.mark.parametrize("sigma", [None, np.linspace(1, 3, 30), neighbour_covariance(30)], ids=np.ndim)
def test_statistics_match_statsmodels(sigma):
    x, y = decay_data()
    result = ff.fit(ff.models.polynomial(2), x, y, sigma=sigma, absolute_sigma=False)
    peer = sm.GLS(y, np.vander(x, 3, True), sigma**2 if np.ndim(sigma) == 1 else sigma).fit()
    rss = peer.resid @ peer.resid
    expected = {
        "params": peer.params,
        "stderr": peer.bse,
        "cov": peer.cov_params(),
        "corr": peer.cov_params() / np.outer(peer.bse, peer.bse),
        "chi2": peer.ssr,
        "dof": 27,
        "reduced_chi2": peer.scale,
        "p_value": np.nan,
        "rss": rss,
        "mse": rss / 30,
        "rmse": np.sqrt(rss / 30),
        "r2": peer.rsquared,
        "adj_r2": peer.rsquared_adj,
        "aic": peer.aic,
        "bic": peer.bic,
        "residuals": peer.resid,
        "normalized_residuals": peer.resid_pearson if sigma is None else peer.wresid,
        "weights": np.ones(30),
    }
    for name, value in expected.items():
        np.testing.assert_allclose(getattr(result, name), value, 1e-8, err_msg=name)


def test_absolute_errors_give_the_normal_likelihood_and_a_p_value():
    (x, y), sigma = decay_data(), np.linspace(0.1, 0.2, 30)
    result = decay_fit(sigma=sigma)
    likelihood = stats.norm.logpdf(y, decay(x, *result.params), sigma).sum()
    assert (result.aic, result.bic) == pytest.approx((6 - 2 * likelihood, 3 * np.log(30) - 2 * likelihood))
    assert result.p_value == pytest.approx(stats.chi2.sf(result.chi2, 27))


def test_counts_match_a_generalised_linear_model():
    x = np.linspace(0, 4, 30)
    y = np.random.default_rng(0).poisson(np.exp(2 - 0.7 * x))
    result = ff.fit(lambda x, a, b: np.exp(a + b * x), x, y, (1, 0), loss="poisson")
    peer = sm.GLM(y, sm.add_constant(x), sm.families.Poisson()).fit(tol=1e-13)
    assert (result.chi2, result.aic, result.bic) == pytest.approx((peer.pearson_chi2, peer.aic, peer.bic_llf), 1e-5)
    np.testing.assert_allclose(result.normalized_residuals, peer.resid_pearson, atol=1e-6)


def test_robust_weights_match_statsmodels():
    x, y = decay_data()
    result = ff.fit(ff.models.line, x, y, loss="huber")
    peer = sm.RLM(y, sm.add_constant(x)).fit(tol=1e-13, maxiter=500)
    np.testing.assert_allclose(result.weights, peer.weights, 1e-5)
    assert np.isnan([result.aic, result.bic, result.p_value]).all()


def test_outcome_and_trust():
    result = decay_fit(bounds={"b": (None, 0.9 + 0.1)}, fixed={"c": 0.7})
    assert (result.success, result.status, result.method, result.compiled) == (True, ff.Status.CONVERGED, "lm", True)
    assert (result.names, result.at_bound, result.undetermined, result.fixed) == (("a", "b", "c"), ("b",), (), ("c",))
    assert (result["c"], result.stderr[2], result.dof) == (0.7, 0, 28)
    assert "plain Python" in decay_fit(model=plain_decay).message
    with pytest.raises(KeyError, match="a, b, c"):
        result["d"]


@pytest.mark.parametrize("model", [decay, plain_decay])
def test_the_curve_and_its_jacobian(model):
    result, own = decay_fit(model=model, sigma=0.1), decay_data()[0]
    a, b, c = result.params
    for given, x in ((None, own), (own[:6].reshape(2, 3), own[:6].reshape(2, 3)), (2, np.array(2.0)), ([], own[:0])):
        slopes = np.stack([np.exp(-b * x), -a * x * np.exp(-b * x), np.ones_like(x)], axis=-1)
        np.testing.assert_allclose(result.predict(given), decay(x, a, b, c), strict=True)
        np.testing.assert_allclose(result.jacobian(given), slopes, atol=1e-6, strict=True)


@pytest.mark.parametrize("restore", [lambda result: result, lambda result: pickle.loads(pickle.dumps(result))])
def test_a_result_is_immutable(restore):
    result = restore(decay_fit())
    with pytest.raises(AttributeError, match="immutable"):
        result.params = 0
    with pytest.raises(AttributeError, match="immutable"):
        del result.params
    for name in ("params", "stderr", "cov", "corr", *PER_POINT):
        with pytest.raises(ValueError, match="read-only"):
            getattr(result, name)[0] = 0
    result.predict()[:] = 0
    assert result.predict().all()


@pytest.mark.parametrize("verb", [ff.fit, ff.ransac])
@pytest.mark.parametrize(
    "model",
    [lambda x, a, b, c: a * np.exp(-b * x) + c, lambda x, a, b, c: plain_decay(x, a, b, c), ff.models.polynomial(2)],
)
def test_a_pickle_keeps_small_data_and_a_lambda(model, verb):
    result = verb(model, *decay_data(), TRUTH)
    restored = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(result))))
    assert str(restored) == str(result)
    np.testing.assert_equal(restored.to_dict(), result.to_dict())
    np.testing.assert_equal(restored.residuals, result.residuals)
    np.testing.assert_equal(restored.band([1, 2]), result.band([1, 2]))
    np.testing.assert_equal(restored.interval(method="profile"), result.interval(method="profile"))


def test_small_data_are_copied():
    x, y = decay_data()
    result = ff.fit(decay, x, y, TRUTH)
    expected = y - decay(x, *result.params)
    x[:] = y[:] = 0
    np.testing.assert_allclose(result.residuals, expected)


@pytest.mark.parametrize(
    ("verb", "model"), [(ff.fit, decay), (ff.fit, plain_decay), (ff.ransac, decay), (ff.fit, ff.models.polynomial(2))]
)
def test_large_data_are_not_pickled(verb, model):
    result = verb(model, *decay_data(LARGE), TRUTH, sigma=0.1)
    assert result.residuals.shape == (LARGE,)
    stored = pickle.dumps(result)
    restored = pickle.loads(stored)
    assert len(stored) < 20_000 and "Errors" in str(restored)
    np.testing.assert_equal(restored.to_dict(), result.to_dict())
    np.testing.assert_equal(restored.band([1, 2]), result.band([1, 2]))
    assert restored.derived(lambda *p: p[0]) == pytest.approx((result.params[0], result.stderr[0]))
    for needs_data in (lambda: restored.residuals, lambda: restored.interval(method="bootstrap"), restored.plot):
        with pytest.raises(ValueError, match="not pickled"):
            needs_data()


def test_reversed_sign_of_large_data_is_noticed():
    x, y = decay_data(1 << 17)
    result = ff.fit(decay, x, y, TRUTH)
    y *= -1
    with pytest.raises(ValueError, match="changed"):
        result.predict()


@pytest.mark.parametrize("changed", range(3), ids=["x", "y", "sigma"])
def test_changed_large_data_raise(changed):
    x, y, sigma = arrays = (*decay_data(LARGE), np.full(LARGE, 0.1))
    result = ff.fit(decay, x, y, TRUTH, sigma=sigma)
    arrays[changed][12345] *= 1.001
    for name in (*PER_POINT, "rss", "aic"):
        with pytest.raises(ValueError, match="changed"):
            getattr(result, name)
    for method in ("profile", "bootstrap"):
        with pytest.raises(ValueError, match="changed"):
            result.interval(method=method)
    assert "data have changed" in str(result)
    assert "Errors" in str(pickle.loads(pickle.dumps(result)))


@pytest.mark.parametrize("model", [decay, plain_decay])
@pytest.mark.parametrize("options", [{}, {"sigma": 0.1}, {"loss": "huber"}, {"loss": "poisson"}])
def test_omitted_points_keep_their_places_as_nan(model, options):
    x, y = decay_data()
    kept = ~np.isin(np.arange(30), [2, 9, 20])
    expected = ff.fit(model, x[kept], y[kept], TRUTH, **options)
    y[2], x[9] = np.nan, np.nan
    result = ff.fit(model, x, np.ma.array(y, mask=np.arange(30) == 20), TRUTH, nan_policy="omit", **options)
    np.testing.assert_array_equal(result.inliers & ~kept, False)
    for name in PER_POINT[:3]:
        assert np.isnan(getattr(result, name)[~kept]).all()
        np.testing.assert_allclose(getattr(result, name)[kept], getattr(expected, name), atol=1e-4)
    for name in ("dof", "rss", "r2", "aic"):
        np.testing.assert_allclose(getattr(result, name), getattr(expected, name), 1e-5)


@pytest.mark.parametrize("shape", [(30, 1), (5, 6), (2, 3, 5)])
def test_per_point_members_have_the_shape_of_y(shape):
    x, y = decay_data()
    result, flat = ff.fit(decay, x.reshape(shape), y.reshape(shape), TRUTH), decay_fit()
    for name in PER_POINT:
        np.testing.assert_allclose(getattr(result, name), getattr(flat, name).reshape(shape), strict=True)
    np.testing.assert_allclose(result.band(), np.reshape(flat.band(), (2, *shape)), strict=True)


def test_a_result_knows_its_names_and_does_not_unpack():
    result = ff.fit(ff.models.line, *decay_data())
    assert "slope" in result and "b" not in result
    with pytest.raises(TypeError, match="params"):
        _, _ = result


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"loss": "poisson"}, {"sigma": neighbour_covariance(30)}])
@pytest.mark.parametrize("inner", [decay, plain_decay])
def test_a_change_to_what_the_model_captures_raises(inner, options):
    (x, y), gain = decay_data(), 1.0
    result = ff.fit(lambda x, a, b, c: gain * inner(x - x[0], a, b, c), x, y, TRUTH, **options)
    np.testing.assert_allclose(result.predict(x), decay(x - x[0], *result.params))
    gain = 1.02
    members = [result.predict, result.jacobian, result.band] + [lambda _: result.residuals] * (not result.compiled)
    for member in members:
        with pytest.raises(ValueError, match="no longer gives the fitted values"):
            member(x)
    assert "Errors" in str(pickle.loads(pickle.dumps(result)))
