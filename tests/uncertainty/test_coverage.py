"""Seeded simulations. Each share must lie within 3.5 binomial standard deviations of its level."""

import numpy as np
import pytest

import fastfit as ff
from tests.uncertainty.samples import TRUTH, decay

REPEATS = 600
LEVELS = (0.6827, 0.95)


def assert_covers(limits, truth, level):
    limits = np.array(limits)
    shares = ((limits[..., 0] <= truth) & (truth <= limits[..., 1])).mean(axis=0)
    np.testing.assert_allclose(shares, level, atol=3.5 * np.sqrt(level * (1 - level) / len(limits)))


def assert_intervals_cover(results, truth, method):
    for level in LEVELS:
        options = [{"samples": 99, "seed": seed} if method == "bootstrap" else {} for seed in range(len(results))]
        assert_covers(
            [r.interval(level, method, **each) for r, each in zip(results, options, strict=True)], truth, level
        )


@pytest.fixture(scope="module", params=[(5, None), (5, 0.1), (500, None), (500, 0.1)], ids=str)
def results(request):
    dof, sigma = request.param
    x = np.linspace(0, 4, dof + 3)
    noise = 0.1 * np.random.default_rng(0).normal(size=(REPEATS, len(x)))
    return [ff.fit(decay, x, y, TRUTH, sigma=sigma) for y in decay(x, *TRUTH) + noise]


@pytest.mark.parametrize("method", ["covariance", "profile", "bootstrap"])
def test_intervals_cover(results, method):
    assert_intervals_cover(results, TRUTH, method)


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
def test_bands_cover(results, kind):
    x = np.array([0.2, 1.7, 4.5])
    truth = decay(x, *TRUTH) + (kind == "prediction") * 0.1 * np.random.default_rng(1).normal(size=(REPEATS, 3))
    for level in LEVELS:
        assert_covers([np.transpose(result.band(x, level, kind)) for result in results], truth, level)


@pytest.mark.filterwarnings("ignore:. of 99 bootstrap refits failed")
@pytest.mark.parametrize("loss", ["huber", "tukey", "absolute"])
def test_the_robust_bootstrap_covers_at_five_degrees_of_freedom(loss):
    x = np.linspace(0, 4, 7)
    rows = 1 + 2 * x + 0.1 * np.random.default_rng(0).normal(size=(400, 7))
    assert_intervals_cover([ff.fit(ff.models.line, x, y, loss=loss) for y in rows], (1, 2), "bootstrap")


@pytest.mark.parametrize("method", ["profile", "bootstrap"])
def test_intervals_cover_for_counts(method):
    x = np.linspace(0, 4, 7)
    rows = np.random.default_rng(0).poisson(20 * np.exp(-0.5 * x), (400, 7))
    results = [ff.fit(ff.models.exponential, x, y, (20, -0.5), loss="poisson") for y in rows]
    assert_intervals_cover(results, (20, -0.5), method)


@pytest.mark.parametrize("method", ["profile", "bootstrap"])
def test_intervals_cover_with_errors_in_x(method):
    x, noise = np.linspace(0, 4, 7), np.random.default_rng(0).normal(size=(400, 2, 7))
    results = [ff.fit(ff.models.line, x + 0.15 * u, 1 + 2 * x + 0.1 * v, sigma=0.1, sigma_x=0.15) for u, v in noise]
    assert_intervals_cover(results, (1, 2), method)
