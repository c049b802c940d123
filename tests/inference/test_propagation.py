import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import fastfit as ff
from tests.inference.samples import decay_data, decay_fit, plain_decay

NEW = np.linspace(-1, 5, 7)


@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_and_bands_match_statsmodels(weighted):
    (x, y), sigma = decay_data(8), np.linspace(1, 3, 8)
    options = {"sigma": sigma, "absolute_sigma": False} if weighted else {}
    result = ff.fit(ff.models.line, x, y, **options)
    peer = sm.WLS(y, sm.add_constant(x), sigma**-2 if weighted else 1).fit()
    prediction = peer.get_prediction(sm.add_constant(NEW), weights=0.25)
    np.testing.assert_allclose(result.interval(0.9), peer.conf_int(0.1))
    np.testing.assert_allclose(np.transpose(result.band(NEW)), prediction.conf_int())
    np.testing.assert_allclose(
        np.transpose(result.band(NEW, kind="prediction", sigma=2)), prediction.conf_int(obs=True)
    )
    np.testing.assert_allclose(np.transpose(result.band(kind="prediction")), peer.get_prediction().conf_int(obs=True))


@pytest.mark.parametrize("model", [ff.models.line, lambda x, a, b: a + b * x])
def test_correlations_do_not_cancel_against_timestamps(model):
    x, y = np.arange(20.0), decay_data(20)[1]
    peer = sm.OLS(y, sm.add_constant(x)).fit().get_prediction()
    result = ff.fit(model, x + 1.7e9, y, (0, 0))
    np.testing.assert_allclose(np.transpose(result.band(x + 1.7e9)), peer.conf_int(), atol=1e-6)
    assert result.derived(lambda p, q: p + q * 1.7e9)[1] == pytest.approx(peer.se_mean[0], rel=1e-3)


def test_the_band_of_a_high_polynomial_does_not_depend_on_the_origin():
    x, y = decay_data()
    peer = sm.OLS(y, np.vander(x - 2, 9)).fit().get_prediction().conf_int()
    np.testing.assert_allclose(np.transpose(ff.fit(ff.models.polynomial(8), x + 1e4, y).band()), peer, atol=1e-8)


def test_a_band_has_the_shape_of_x_for_any_model():
    expected = decay_fit().band(NEW[:6])
    np.testing.assert_allclose(
        np.reshape(decay_fit(model=plain_decay).band(NEW[:6].reshape(2, 3)), (2, 6)), expected, 1e-5
    )
    assert decay_fit().band(NEW[0]) == pytest.approx((expected[0][0], expected[1][0]))


def test_the_prediction_band_of_counts_holds_whole_quantiles():
    result = ff.fit(ff.models.polynomial(0), None, np.tile([2, 3, 4], 3000), [1], loss="poisson")
    assert result.band(0.0, kind="prediction") == stats.poisson.interval(0.95, 3)


def test_a_band_asks_for_what_it_lacks_and_ignores_nothing():
    with pytest.raises(ValueError, match="pass it as sigma"):
        decay_fit(sigma=np.linspace(0.1, 0.2, 30)).band(NEW, kind="prediction")
    with pytest.raises(ValueError, match="kind='prediction'"):
        decay_fit().band(NEW, sigma=1)
    with pytest.raises(ValueError, match="sigma has shape"):
        decay_fit().band(NEW, kind="prediction", sigma=[1, 2])
    with pytest.raises(ValueError, match="kind"):
        decay_fit().band(NEW, kind="wide")


def test_derived_errors_include_the_correlations():
    result = decay_fit()
    a, b, _ = result.params
    slopes = np.array([1 / b, -a / b**2, 0])
    expected = pytest.approx((a / b, math.sqrt(slopes @ result.cov @ slopes)), rel=1e-7)
    assert result.derived(lambda b, a: a / b) == expected
    assert result.derived(lambda c, b, a, unit=1: unit * a / b) == expected
    assert result.derived(lambda p, q, r: math.exp(math.log(p / q))) == expected
    assert result.derived(lambda *p: p[0] / p[1]) == expected
    assert result.derived(lambda **p: p["a"] / p["b"]) == expected
    np.testing.assert_allclose(result.derived(lambda a, b, c: [a, b, c]), [result.params, result.stderr])
    with pytest.raises(TypeError, match="'tau' is not a parameter"):
        result.derived(lambda tau: 1 / tau)


def test_only_what_depends_on_an_undetermined_parameter_is_infinite():
    with pytest.warns(ff.FitWarning):
        result = ff.fit(lambda x, a, b, c: (a + b) * x + c, *decay_data())
    assert result.derived(lambda a: 2 * a)[1] == np.inf
    assert result.derived(lambda c: 2 * c)[1] == pytest.approx(2 * result.stderr[2])
    assert np.isinf(result.band([0.0, 1.0])[1]).tolist() == [False, True]


@pytest.mark.parametrize("bounds", [(0.7, None), (None, 0.3), (0.7, 0.7000001)])
def test_derived_stays_within_the_bounds(bounds):
    result = ff.fit(ff.models.decay, *decay_data(), bounds={"c": bounds})

    def product(a, c):
        assert (bounds[0] or -math.inf) <= c <= (bounds[1] or math.inf)
        return a * c**2

    a, _, c = result.params
    slopes = np.array([c**2, 0, 2 * a * c])
    assert result.at_bound
    assert result.derived(product) == pytest.approx((a * c**2, math.sqrt(slopes @ result.cov @ slopes)))


def test_the_sigma_of_an_omitted_point_does_not_count_as_varying():
    (x, y), gap = decay_data(), np.arange(30) == 3
    expected = ff.fit(ff.models.line, x[~gap], y[~gap], sigma=0.1).band(NEW, kind="prediction")
    for given in (np.ma.array(y, mask=gap), np.where(gap, np.nan, y)):
        result = ff.fit(ff.models.line, x, given, sigma=np.where(gap, 0, 0.1), nan_policy="omit")
        np.testing.assert_allclose(result.band(NEW, kind="prediction"), expected)
