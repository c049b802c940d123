"""Errors in x."""

import numpy as np
import odrpack
import pytest

import fastfit as ff
from fastfit.models import decay, gaussian, line, sine
from tests.reference import needs_data, read_csv
from tests.routes import opaque


def measured(model, true, low, high, sigma_x, points=150):
    rng, places = np.random.default_rng(0), np.linspace(low, high, points)
    return places + sigma_x * rng.normal(size=points), model(places, *true) + 0.05 * rng.normal(size=points)


def nearest_squares(curve, places, x, y, sigma_x):
    """By brute force: the least squared distance to the curve at any of the places."""
    return np.min(((places[:, None] - x) / sigma_x) ** 2 + ((curve(places)[:, None] - y) / 0.05) ** 2, axis=0)


@needs_data
@pytest.mark.parametrize("start", [None, (5, -0.5)])
def test_pearson_york(start):
    data = read_csv("real/pearson_york.csv")
    result = ff.fit(line, data["x"], data["y"], start, sigma=data["sigma_y"], sigma_x=data["sigma_x"])
    np.testing.assert_allclose([result.params, result.stderr], [[5.479910, -0.480533], [0.294971, 0.057985]], atol=1e-6)


def test_equal_errors_give_the_principal_axis():
    x, y = measured(line, (1, 2), 0, 1, 0.05)
    along = np.linalg.eigh(np.cov(x, y))[1][:, 1]
    assert ff.fit(line, x, y, sigma=0.05, sigma_x=0.05)["slope"] == pytest.approx(along[1] / along[0], rel=1e-7)


@pytest.mark.parametrize(("model", "true"), [(decay, (2, 0.5, 1)), (gaussian, (3, 0, 1, 1)), (sine, (2, 0.2, 0.4, 1))])
def test_curves_match_odrpack(model, true):
    sigma_x = np.linspace(0.03, 0.08, 150)
    x, y = measured(model, true, -4, 4, sigma_x)
    tight = {"sstol": 1e-14, "partol": 1e-14, "diff_scheme": "central", "maxit": 200}
    peer = odrpack.odr_fit(
        lambda x, p: model(x, *p), x, y, np.add(true, 0.01), weight_x=sigma_x**-2, weight_y=400.0, **tight
    )
    for start in (true, None):
        result = ff.fit(model, x, y, start, sigma=0.05, sigma_x=sigma_x, absolute_sigma=False)
        assert result.chi2 == pytest.approx(peer.sum_square, rel=1e-7)
        assert (abs(result.params - peer.beta) < 2e-3 * result.stderr).all()
        np.testing.assert_allclose(result.stderr, peer.sd_beta, rtol=2e-3)


def test_two_predictors_match_odrpack():
    def surface(x, a, b):
        return a * x[0] * np.exp(-b * x[1])

    rng = np.random.default_rng(0)
    places = rng.uniform(1, 3, (2, 80))
    x, y = places + rng.normal(0, [[0.05], [0.1]], (2, 80)), surface(places, 2, 0.5) + rng.normal(0, 0.05, 80)
    weights = {"weight_x": np.array([400.0, 100.0]), "weight_y": 400.0, "sstol": 1e-14}
    peer = odrpack.odr_fit(lambda x, p: surface(x, *p), x, y, np.array([2, 0.5]), **weights)
    result = ff.fit(surface, x, y, (1, 1), sigma=0.05, sigma_x=(0.05, 0.1))
    np.testing.assert_allclose(result.params, peer.beta, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "true", "sigma_x"),
    [(gaussian, (3, 0, 1, 1), 0.6), (gaussian, (3, 0, 0.4, 1), 0.3), (sine, (2, 0.3, 0.4, 1), 0.3)],
)
def test_each_point_is_measured_from_the_nearest_part_of_the_curve(model, true, sigma_x):
    x, y = measured(model, true, -4, 4, sigma_x)
    result = ff.fit(model, x, y, true, sigma=0.05, sigma_x=sigma_x)
    expected = nearest_squares(result.predict, np.linspace(-7, 7, 60_001), x, y, sigma_x)
    np.testing.assert_allclose(result.normalized_residuals**2, expected, atol=2e-3)


def test_points_beyond_the_end_of_a_curve_are_measured_from_that_end():
    def root(x, a, b):
        return a * np.sqrt(x) + b

    x, y = measured(root, (2, 1), 0, 4, 0.1)
    x[:2], y[:2] = (0.05, -0.08), (0.85, 1.05)
    result = ff.fit(root, x, y, (2, 1), sigma=0.05, sigma_x=0.1)
    expected = nearest_squares(result.predict, np.linspace(0, 2.3, 40_001) ** 2, x, y, 0.1)
    np.testing.assert_allclose(result.normalized_residuals**2, expected, atol=2e-3)


def test_an_exact_x_gives_the_ordinary_fit():
    x, y = measured(decay, (2, 0.5, 1), 0, 6, 0.0)
    plain, exact = (ff.fit(decay, x, y, (1, 1, 1), sigma=0.05, **more) for more in ({}, {"sigma_x": 0.0}))
    np.testing.assert_allclose([exact.params, exact.stderr], [plain.params, plain.stderr], rtol=1e-6)


def test_the_fit_is_the_same_in_any_units():
    x, y = measured(gaussian, (3, 0, 1, 1), -4, 4, 0.2)
    plain = ff.fit(gaussian, x, y, sigma=0.05, sigma_x=0.2)
    scaled = ff.fit(gaussian, 1e-9 * (x + 500), 1e7 * y, sigma=5e5, sigma_x=2e-10)
    np.testing.assert_allclose(scaled.params / [1e7, 1e-9, 1e-9, 1e7] - [0, 500, 0, 0], plain.params, atol=1e-5)


def test_what_has_no_meaning_is_refused():
    x, y = measured(line, (1, 2), 0, 1, 0.05)
    with pytest.raises(ValueError, match="give sigma too"):
        ff.fit(line, x, y, sigma_x=0.1)
    with pytest.raises(ValueError, match="derivative by x"):
        ff.fit(lambda x, a: a * x if opaque(a) > 0 else x, x, y, [1], sigma=0.1, sigma_x=0.1)
