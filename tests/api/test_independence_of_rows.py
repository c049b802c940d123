"""What holds for every batch. From 2,000 rows, the easy steps are taken across the vector lanes."""

import warnings

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff

QUICK = settings(derandomize=True, deadline=None, max_examples=20)
TRUTHS = {ff.models.gaussian: (60.0, 2.0, 0.8, 10.0), ff.models.lorentzian: (80.0, 2.5, 0.6, 5.0)}


@st.composite
def batches(draw):
    model = draw(st.sampled_from(list(TRUTHS)))
    rows, points = draw(st.sampled_from([7, 2003])), draw(st.sampled_from([17, 24, 64, 130]))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    x = np.linspace(0, 5, points) + (rng.uniform(0, 0.1, (rows, 1)) if draw(st.booleans()) else 0)
    truth = TRUTHS[model] * rng.uniform(0.85, 1.15, (rows, 4))
    y = rng.poisson(model(x, *truth.T[..., None])).astype(float)
    options = draw(
        st.sampled_from(
            [
                {},
                {"sigma": np.sqrt(y + 1)},
                {"loss": "poisson"},
                {"loss": "huber", "scale": 4.0},
                {"bounds": {"amplitude": (0, TRUTHS[model][0] * 1.05)}},
                {"fixed": {"offset": TRUTHS[model][3]}},
                {"nan_policy": "omit"},
            ]
        )
    )
    if "nan_policy" in options:
        y[np.arange(rows), rng.integers(0, points, rows)] = np.nan
    return model, x, y, np.tile(TRUTHS[model], (rows, 1)), options


def fitted(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
        return ff.fit_many(*arguments, **options)


def assert_same_bits(first, second, rows=slice(None)):
    for name in ("last_params", "cov", "chi2", "status", "iterations"):
        assert_array_equal(getattr(first, name)[rows], getattr(second, name)[rows])


@QUICK
@given(batches(), st.sampled_from([1, (0.2, 0.1, 0.2, 3), (0.5, 9, 0.3, 0.5), (0.02, 2.2, 5, 0.1)]))
def test_a_row_equals_the_single_fit(case, off):
    model, x, y, start, options = case
    start = start * off
    batch = fitted(model, x, y, start, **options)
    assert batch.success.mean() > 0.99
    for row in np.flatnonzero(batch.success)[:: len(y) // 7]:
        own = options | ({"sigma": options["sigma"][row]} if "sigma" in options else {})
        single = ff.fit(model, x if x.ndim == 1 else x[row], y[row], start[row], **own)
        assert (abs(batch.params[row] - single.params) <= 1e-5 * single.stderr).all()
        assert_allclose(batch.stderr[row], single.stderr, rtol=1e-4)
        assert_allclose([batch.chi2[row], batch.r2[row]], [single.chi2, single.r2], rtol=1e-5)
        assert batch.dof[row] == single.dof and batch[row].at_bound == single.at_bound


@QUICK
@given(batches(), st.sampled_from([np.nan, np.inf, 1e300, 0.0, -1.0]), st.sampled_from(["point", "row", "start"]))
def test_a_bad_row_never_alters_another(case, poison, place):
    model, x, y, start, options = case
    clean, bad = fitted(model, x, y, start, **options), np.arange(len(y)) % 5 == 0
    y, start = y.copy(), start.copy()
    (start if place == "start" else y)[bad, slice(None) if place == "row" else 2] = poison
    assert_same_bits(clean, fitted(model, x, y, start, **options, max_iter=2000), ~bad)
    assert_same_bits(clean, fitted(model, x, y, start, **options, where=~bad), ~bad)


@QUICK
@given(batches(), st.integers(2, 7), st.booleans())
def test_the_same_bits_at_any_thread_count(case, threads, with_start):
    model, x, y, start, options = case
    start = start if with_start else None
    assert_same_bits(*(fitted(model, x, y, start, threads=number, **options) for number in (1, threads)))


def test_a_slow_row_on_another_thread_is_not_abandoned():
    """Robust fits take many steps, and so few of them are shared out without a watch for Ctrl-C."""
    x = np.linspace(0, 5, 80)
    y = ff.models.gaussian(x, 3, 2, 1, 0) + np.random.default_rng(0).standard_t(1.5, (200, 80)) * 0.1
    arguments = (ff.models.gaussian, x, y, (2, 2.5, 1, 0))
    serial = fitted(*arguments, loss="absolute", threads=1)
    for _ in range(10):
        assert_same_bits(serial, fitted(*arguments, loss="absolute", threads=4))
