"""Data too large for a block, a 32-bit index or a subsample."""

import _thread
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from fastfit.backends import queues as crew
from fastfit.backends.threads import pool
from tests.routes import START, X, Y, by_scipy, decay


def test_over_two_to_the_31_points_in_bounded_memory():
    points = 2**31 + 1000
    x, y = np.broadcast_to(2.0, points), np.broadcast_to(6.0, points)
    ff.fit(lambda x, a: a * x, x[:100_000], y[:100_000], [3], sigma=1)
    tracemalloc.start()
    result = ff.fit(lambda x, a: a * x, x, y, [3])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result["a"], result.dof) == (3, points - 1) and peak < 64e6


def test_ctrl_c_stops_a_huge_fit():
    x, y = np.broadcast_to(2.0, 2**40), np.broadcast_to(6.0, 2**40)  # which would take hours
    ff.fit(lambda x, a: a**x, x[:100_000], y[:100_000], [3])
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, _thread.interrupt_main).start()
        ff.fit(lambda x, a: a**x, x, y, [3])
    assert ff.fit(lambda x, a: a**x, x[:100_000], y[:100_000], [3])["a"] == pytest.approx(6**0.5)


def test_ctrl_c_stops_a_small_fit_of_endless_steps():
    options = {"method": "gradient-descent", "learning_rate": 1e-12, "max_iter": 10**12}
    ff.fit(decay, X, Y, START, method="gradient-descent")
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, _thread.interrupt_main).start()
        ff.fit(decay, X, Y, START, **options)


@pytest.mark.parametrize("period", [2, 64, 1000])
def test_periodic_data_do_not_mislead_a_subsample(period):
    x = np.arange(128_000.0)
    y = np.sin(2 * np.pi * x / period + 0.5) + (x % period == 0)

    def wave(x, a, c):
        return np.exp(a) * np.sin(2 * np.pi * x / period + 0.5) + c

    slope, offset = np.polyfit(wave(x, 0, 0), y, 1)
    assert_allclose(ff.fit(wave, x, y, (0.3, 1)).params, (np.log(slope), offset), atol=1e-8)


@pytest.mark.parametrize("points", [8000, 200_000])
def test_late_spike_is_not_missed_by_a_subsample(points):
    x = np.arange(200_000.0 - points, 200_000.0)

    def spike(x, a, centre, c):
        return a * np.exp(-(((x - centre) / 3) ** 2)) + c

    y, start = spike(x, 50, 199_990.3, 1) + 0.1 * np.cos(2.4 * x), (30, 199_989, 0)
    popt = by_scipy(spike, x, y, start, method="trf", jac="cs")[0]
    assert_allclose(ff.fit(spike, x, y, start).params, popt, atol=1e-6, rtol=0)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_start_from_samples_saves_steps_and_keeps_the_answer(loss):
    x, sigma = np.linspace(0, 4, 9000, dtype="f4")[::-1], np.linspace(0.05, 0.2, 9000)
    rows = np.ma.masked_greater(np.random.default_rng(0).normal(decay(x, 2.5, 1.3, 0.5), sigma, (3, 9000)), 3.2)
    rows.data[rows.mask] = np.nan
    start, options = (9, 0.1, -3), {"sigma": sigma, "loss": loss}
    batch = ff.fit_many(decay, x, rows, start, where=[True, False, True], **options)
    assert batch.status[1] == ff.Status.SKIPPED
    for row in (0, 2):
        whole = ff.fit(decay, x, rows[row], start, max_iter=49, **options)  # too few steps for samples to be tried
        used, params = ~rows.mask[row], np.array(start, float)
        ff.Fitter(decay, loss=loss).solve(x[used].astype(float), rows.data[row, used], params, sigma[used])
        for sampled in (ff.fit(decay, x, rows[row], start, **options), batch[row]):
            assert sampled.iterations < whole.iterations
            assert_allclose([sampled.params, params], [whole.params] * 2, rtol=1e-8)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_spread_of_y_survives_an_offset_and_wild_points_of_no_weight(offset):
    x = np.linspace(0, 4, 3000)
    y, sigma = offset + np.cos(2.4 * np.arange(3000)) + x, np.ones(3000)
    y[:300], sigma[:300] = 1e13, 1e20
    result = ff.fit(ff.models.line, x, y, sigma=sigma)
    assert 1 - result.r2 == pytest.approx(result.chi2 / (2700 * np.var(y[300:] - offset)), rel=1e-7)


@pytest.mark.parametrize("points", [8000, 16_000, 90_000])
def test_start_on_a_narrow_peak_is_not_traded_for_a_broad_bump(points):
    x = np.linspace(0, 100, points)
    for seed in range(25):
        rng = np.random.default_rng(seed)
        start = (15, rng.uniform(30, 70), 300 / points, 0)
        y = ff.models.lorentzian(x, *start) + ff.models.lorentzian(x, 1, 50, 10, 0) + rng.normal(0, 0.5, points)
        sampled, whole = (ff.fit(ff.models.lorentzian, x, y, start, **more) for more in ({}, {"max_iter": 49}))
        assert sampled.chi2 == pytest.approx(whole.chi2, rel=1e-9)


def test_same_bits_at_any_thread_count():
    x = np.linspace(0, 4, 300_000)
    y = np.random.default_rng(0).normal(decay(x, 2.5, 1.3, 0.5), 0.1)
    assert len({ff.fit(decay, x, y, START, threads=count).params.tobytes() for count in (1, 2, 5)}) == 1


def test_several_threads_lead_helpers_of_their_own():
    x = np.linspace(0, 4, 80_000)
    rows = np.random.default_rng(0).normal(decay(x, 2.5, 1.3, 0.5), 0.1, (4, len(x)))

    def repeat(y, threads, times):
        return {ff.fit(decay, x, y, START, threads=threads).params.tobytes() for _ in range(times)}

    with ThreadPoolExecutor(4) as leaders:
        assert list(leaders.map(repeat, rows, [2, 3, 4, 9], [40] * 4)) == [repeat(y, 1, 1) for y in rows]


def test_helpers_go_back_to_sleep():
    x = np.linspace(0, 4, 300_000)
    ff.fit(decay, x, decay(x, 2.5, 1.3, 0.5), START, threads=3)
    pool().finish()
    assert crew._helpers.crew.departed == crew._helpers.crew.summoned >= 2
