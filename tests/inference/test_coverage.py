"""Seeded simulations. Unless a test says otherwise, a share must lie within 3.5 standard deviations of its level."""

import numpy as np
import pytest
from scipy import stats

import fastfit as ff
from tests.inference.samples import TRUTH, decay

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


ROBUST = ["huber", "soft_l1", "tukey", "cauchy", "arctan", "absolute"]
LEAST = 0.88  # of the trials that a nominal 95% must cover
AXIS = np.linspace(-3, 3, 150)


def bump(x, height, middle, width):
    return height * np.exp(-0.5 * ((x - middle) / width) ** 2)


def saturating(x, a, b):
    return np.minimum(a + b * x, 0.0)


def normal(size, step=None):
    def read(mean, rng):
        values = mean + rng.normal(0, size, mean.shape)
        return values if step is None else step * np.round(values / step)

    return read


def counted(mean, rng):
    return rng.poisson(mean)


def simulate(case, loss, repeats=500, **options):
    """The share of 95% intervals that cover each parameter, and their errors over the true scatter."""
    model, x, truth, read = case
    rows = read(np.tile(model(x, *truth), (repeats, 1)), np.random.default_rng(0))
    batch = ff.fit_many(model, x, rows, truth, loss=loss, **options)
    misses, multiplier = batch.params - truth, 1.96 if loss == "poisson" else stats.t.ppf(0.975, len(x) - len(truth))
    with np.errstate(divide="ignore"):
        widths = np.median(batch.stderr, axis=0) / np.sqrt(np.mean(misses**2, axis=0))
    return (abs(misses) <= multiplier * batch.stderr).mean(axis=0), widths


PLAIN = {
    "continuous": (ff.models.gaussian, AXIS, (8, 0.2, 0.4, 1), normal(0.2)),
    "rounded": (ff.models.gaussian, AXIS, (8, 0.2, 0.4, 1.03), normal(0.05, 0.1)),
    "rounded slope": (ff.models.line, AXIS, (7.3, 1.1), normal(0.1, 0.25)),
    **{f"{n} points": (ff.models.decay, np.linspace(0, 3, n), (6, 1, 2), normal(0.04)) for n in (4, 5, 6, 9, 13)},
    "line through 6 points": (ff.models.line, np.arange(6.0), (1, 2), normal(0.3)),
}
# Least squares fails on these too: rounding biases its baseline, and the tied points dilute its variance.
TIED = {
    "baseline on a level": (ff.models.gaussian, AXIS, (40, 0.2, 0.3, 7), normal(0.3, 1)),
    "baseline between levels": (ff.models.gaussian, AXIS, (10, 0.2, 0.3, 1.08), normal(0.06, 0.25)),
    "no dither": (ff.models.gaussian, AXIS, (4, 0.2, 0.3, 0.53), normal(0.01, 0.1)),
    "whole slope": (ff.models.line, np.arange(150.0), (4.2, 7), normal(0.3, 1)),
    "half slope": (ff.models.line, np.arange(150.0), (4.15, 0.5), normal(0.3, 1)),
    "replicates": (ff.models.decay, np.repeat(np.arange(6.0), 15), (30, 0.6, 2.2), normal(0.3, 1)),
    "empty bins": (bump, AXIS, (30, 0.2, 0.35), counted),
    "saturated": (saturating, AXIS, (4, 3), lambda _, rng: np.minimum(rng.normal(4 + 3 * AXIS, 0.2, _.shape), 0)),
}


@pytest.mark.parametrize("loss", ["squared", *ROBUST])
@pytest.mark.parametrize("name", PLAIN)
def test_every_loss_covers_and_is_not_much_wider_than_it_needs(name, loss):
    covered, widths = simulate(PLAIN[name], loss)
    assert covered.min() >= LEAST
    assert widths.max() < 2.5


@pytest.mark.parametrize("points", [5, 8, 150])
def test_counts_cover(points):
    covered, widths = simulate((ff.models.decay, np.linspace(0, 4, points), (200, 1, 20), counted), "poisson")
    assert covered.min() >= LEAST and widths.max() < 1.2


@pytest.mark.parametrize("loss", ROBUST)
@pytest.mark.parametrize("name", TIED)
def test_robust_losses_cover_when_most_points_tie(name, loss):
    assert simulate(TIED[name], loss, 300)[0].min() >= LEAST


@pytest.mark.parametrize("loss", ROBUST)
def test_ties_leave_the_errors_of_a_peak_near_its_scatter(loss):
    """A rounded baseline's errors allow for any place between two levels, and the scatter is that of one place."""
    assert simulate(TIED["baseline between levels"], loss, 300)[1][:3].max() < 3
    assert simulate(TIED["empty bins"], loss, 300)[1].max() < 1.5


@pytest.mark.parametrize("loss", ROBUST[:-1])
@pytest.mark.parametrize(
    ("case", "scale"), [(TIED["baseline between levels"], 0.06), (TIED["empty bins"], 4), (PLAIN["5 points"], 0.04)]
)
def test_a_given_scale_covers(case, scale, loss):
    assert simulate(case, loss, 300, scale=scale)[0].min() >= LEAST


@pytest.mark.parametrize("loss", ["huber", "tukey", "absolute"])
@pytest.mark.parametrize("case", [TIED["baseline between levels"], TIED["empty bins"], PLAIN["6 points"]])
def test_the_robust_bootstrap_covers_ties_and_few_points(case, loss):
    model, x, truth, read = case
    rows = read(np.tile(model(x, *truth), (100, 1)), np.random.default_rng(0))
    limits = np.array([ff.fit(model, x, y, truth, loss=loss).interval(0.95, "bootstrap", samples=79) for y in rows])
    assert ((limits[..., 0] <= truth) & (truth <= limits[..., 1])).mean(axis=0).min() >= LEAST
