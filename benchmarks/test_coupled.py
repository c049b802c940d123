"""Batches of models whose points are coupled, as their users write them, against a SciPy loop."""

import numpy as np
import pytest
from scipy.optimize import curve_fit

import fastfit as ff

ROWS, LOOPED = 10_000, 100

BINS = 0.05 * np.arange(256)  # ns
RESPONSE = np.exp(-0.5 * ((BINS[:48] - 0.75) / 0.2) ** 2)
RESPONSE /= RESPONSE.sum()

MINUTES = np.linspace(0, 6, 60)
PLASMA = 40 * MINUTES**2 * np.exp(-MINUTES / 0.25) + 0.5 * (1 - np.exp(-3 * MINUTES)) * np.exp(-MINUTES / 8)


def lifetimes(t, first, fast, second, slow, background):
    return np.convolve(first * np.exp(-t / fast) + second * np.exp(-t / slow), RESPONSE)[: len(t)] + background


def tofts(t, transfer, volume):
    return (t[1] - t[0]) * np.convolve(PLASMA, transfer * np.exp(-transfer * t / volume))[: len(t)]


def curves(model, x, typical, random):
    """Each row has parameters of its own."""
    return np.array([model(x, *params) for params in typical * random.uniform(0.8, 1.2, (ROWS, len(typical)))])


def assert_no_worse(model, x, values, batch, theirs):
    costs = [np.sum((y - model(x, *params)) ** 2) for y, params in zip(values, theirs, strict=False)]
    assert batch.compiled
    assert np.all(batch.chi2[: len(theirs)] <= np.array(costs) * (1 + 1e-9))


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_lifetimes(race, loss):
    """SciPy's loop is of least squares in both."""
    random, start = np.random.default_rng(0), (500, 0.4, 500, 2, 3)
    counts = random.poisson(curves(lifetimes, BINS, (600, 0.5, 400, 2.5, 5), random)).astype(np.uint16)
    ours, theirs = race(
        f"`fit_many` on one thread, two lifetimes convolved with 48 bins, 256 counts, {loss} loss, per fit",
        lambda: ff.fit_many(lifetimes, BINS, counts, start, loss=loss, threads=1),
        {"SciPy": lambda: [curve_fit(lifetimes, BINS, y, start)[0] for y in counts[:LOOPED]]},
        per=ROWS,
        peer_per=LOOPED,
    )
    assert ours.success.all()
    if loss == "squared":
        assert_no_worse(lifetimes, BINS, counts, ours, theirs)
    else:
        assert np.all(np.abs(ours.params[:LOOPED] - theirs) < 8 * ours.stderr[:LOOPED])


def test_tofts(race):
    random, start = np.random.default_rng(0), (0.3, 0.4)
    values = curves(tofts, MINUTES, (0.4, 0.5), random) + random.normal(0, 0.003, (ROWS, len(MINUTES)))
    ours, theirs = race(
        "`fit_many` on one thread, Tofts' model by `np.convolve`, 60 points, per fit",
        lambda: ff.fit_many(tofts, MINUTES, values, start, threads=1),
        {"SciPy": lambda: [curve_fit(tofts, MINUTES, y, start)[0] for y in values[:LOOPED]]},
        per=ROWS,
        peer_per=LOOPED,
    )
    assert_no_worse(tofts, MINUTES, values, ours, theirs)
