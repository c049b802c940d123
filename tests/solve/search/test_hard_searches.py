"""Searches with many minima, and the one form in which equivalent fits come back."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erfc

import fastfit as ff
from tests.routes import plain


def assert_found(model, x, true, noise, **options):
    y = model(x, *true) + np.random.default_rng(0).normal(0, noise, np.shape(model(x, *true)))
    result = ff.fit(model, x, y, **options)
    assert result.rss <= ((y - model(x, *true)) ** 2).sum()
    return result


def test_three_overlapping_peaks_on_a_decay():
    def osborne(t, a, b, c, d, k, u, v, w, p, q, r):
        peaks = ((b, u, p), (c, v, q), (d, w, r))
        return a * np.exp(-k * t) + sum(height * np.exp(-sharp * (t - at) ** 2) for height, sharp, at in peaks)

    assert_found(osborne, np.arange(65) / 10, (1.3, 0.43, 0.63, 0.6, 0.75, 0.9, 1.4, 4.8, 2.4, 4.6, 5.7), 0.02)


def test_twenty_peaks_come_back_in_order():
    def comb(x, *p):
        return sum(a * np.exp(-(((x - at) / w) ** 2)) for a, at, w in zip(p[::3], p[1::3], p[2::3], strict=True))

    rng, names = np.random.default_rng(0), ", ".join(f"p{k}" for k in range(60))
    true = np.ravel([(rng.uniform(0.5, 2), k + rng.uniform(0.3, 0.7), rng.uniform(0.1, 0.3)) for k in range(20)])
    result = assert_found(
        eval(f"lambda x, {names}: comb(x, {names})", {"comb": comb}), np.linspace(0, 20, 800), true, 0.02
    )
    assert_allclose(result.params[1::3], true[1::3], atol=0.02)


def test_a_resonance_behind_a_cable_delay():
    def transmission(f, a, phase, delay, f0, q, coupling):
        s = a * np.exp(1j * (phase - 2 * np.pi * (f - 5e9) * delay)) * (1 - coupling / (1 + 2j * q * (f / f0 - 1)))
        return np.concatenate([s.real, s.imag])

    assert_found(transmission, np.linspace(4.995e9, 5.005e9, 201), (0.8, 1, 1.5e-7, 5.001e9, 8000, 0.7), 0.005)


def test_a_line_with_errors_in_x_past_the_vertical():
    rng = np.random.default_rng(5)
    angles = np.linspace(-1.57, 1.57, 20001)
    for _ in range(30):
        (x, y), (sx, sy) = rng.normal(0, [[0.7], [2]], (2, 8)), rng.uniform(0.2, 1.8, (2, 8))
        slopes = np.tan(angles)[:, None]
        weights, rest = 1 / (sy**2 + slopes**2 * sx**2), y - slopes * x
        chi2 = (weights * (rest - np.average(rest, 1, weights, keepdims=True)) ** 2).sum(axis=1)
        if abs(slopes[chi2.argmin(), 0]) < 50:
            assert ff.fit(ff.models.line, x, y, sigma=sy, sigma_x=sx).chi2 <= chi2.min() * (1 + 1e-6)


@pytest.mark.parametrize("verb", ["fit", "fit_many"])
def test_a_growth_curve_is_not_fitted_upside_down(verb):
    def gompertz(t, top, rate, lag, floor):
        return floor + top * np.exp(-np.exp(rate * np.e / top * (lag - t) + 1))

    rng, t = np.random.default_rng(1), np.arange(96) * 0.25
    true = rng.uniform((0.3, 0.1, 1, 0.08), (0.6, 0.6, 4, 0.08), (200, 4))
    rows = gompertz(t, *true.T[..., None]) + rng.normal(0, 0.01, (200, 96))
    chi2 = ff.fit_many(gompertz, t, rows).chi2 if verb == "fit_many" else [ff.fit(gompertz, t, y).chi2 for y in rows]
    assert np.sum(chi2 > ff.fit_many(gompertz, t, rows, true).chi2 + 10 * 0.01**2) <= 1


def test_two_lifetimes_have_one_order_in_every_row():
    def decays(t, a, fast, b, slow):
        return a * np.exp(-t / fast) + b * np.exp(-t / slow)

    rng, t = np.random.default_rng(0), np.linspace(0, 20, 100)
    true = rng.uniform((1, 0.3, 1, 3), (5, 0.8, 5, 6), (100, 4))
    batch = ff.fit_many(decays, t, decays(t, *true.T[..., None]) + rng.normal(0, 0.01, (100, 100)))
    assert_allclose(batch.params, true, rtol=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_both_limiting_rates_are_put_to_use(seed):
    def assimilation(c, carboxylation, transport, respiration):
        return np.minimum(carboxylation / (c + 710), transport / 4 / (c + 84)) * (c - 42) - respiration

    assert not assert_found(assimilation, np.linspace(50, 1500, 20), (80, 140, 1.5), 0.3, seed=seed).undetermined


@pytest.mark.parametrize("p0", [None, (0.5, 0.1, 5, 6)])
def test_a_mirror_image_that_lies_nearer_to_zero_is_left(p0):
    def van_genuchten(h, dry, wet, alpha, n):
        return dry + (wet - dry) / (1 + (alpha * h) ** n) ** (1 - 1 / n)

    for seed in range(20):
        assert_found(van_genuchten, np.geomspace(1, 15000, 150), (0.06, 0.45, 0.04, 1.45), 0.002, p0=p0, seed=seed)


def with_triplet(t, molecules, transit, share, lifetime):
    blinking = 1 + share / (1 - share) * np.exp(-t / lifetime)
    return 1 + blinking / molecules / (1 + t / transit) / np.sqrt(1 + t / transit / 25)


def anomalous(t, height, transit, power, share, lifetime):
    return height * (1 - share + share * np.exp(-t / lifetime)) / (1 - share) / (1 + (t / transit) ** power)


@pytest.mark.parametrize(
    ("model", "true"), [(with_triplet, (3, 3e-4, 0.2, 4e-6)), (anomalous, (0.2, 1e-3, 0.75, 0.25, 8e-6))]
)
def test_a_quick_term_on_a_broad_decay_has_a_narrow_basin(model, true):
    t = np.geomspace(2e-7, 0.3, 150)
    y = model(t, *true) + np.random.default_rng(0).normal(0, 0.001, len(t))
    lowest = ff.fit(model, t, y, true).rss
    assert sum(ff.fit(model, t, y, seed=seed).rss < 1.001 * lowest for seed in range(30)) == 30


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_share_of_two_shapes_does_not_take_the_size_of_the_whole(unit):
    def dispersion(w, strength, order, slow, fast):
        return strength * (order * slow / (1 + (w * slow) ** 2) + (1 - order) * fast / (1 + (w * fast) ** 2))

    for seed in range(5):
        assert_found(dispersion, np.geomspace(1e6, 1e10, 40), (3e8 * unit, 0.2, 2e-8, 1.5e-9), 0.005 * unit, seed=seed)


def test_two_quick_factors_on_a_broad_decay():
    def blinking(t, molecules, transit, a, first, b, second):
        return (1 + a * np.exp(-t / first)) * (1 + b * np.exp(-t / second)) / molecules / (1 + t / transit)

    for seed in range(20):
        assert_found(blinking, np.geomspace(1e-7, 1, 150), (5, 4e-3, 0.4, 1e-6, 0.3, 6e-5), 0.001, seed=seed)
    for seed in range(3):
        assert_found(plain(blinking), np.geomspace(1e-7, 1, 60), (5, 4e-3, 0.4, 1e-6, 0.3, 6e-5), 0.001, seed=seed)


@pytest.mark.parametrize("p0", [(0.883, -2.301, 0.9025, 2.5127), (11.57, -13.445, 3.469, 0.3064)])
def test_a_hump_that_turns_into_a_dip_has_left_its_start(p0):
    def nelson_siegel(t, level, slope, hump, time):
        mean = (1 - np.exp(-t / time)) / (t / time)
        return level + slope * mean + hump * (mean - np.exp(-t / time))

    assert_found(nelson_siegel, np.geomspace(0.1, 30, 150), (4, -2.5, 3, 2), 0.008, p0=p0)


@pytest.mark.parametrize("p0", [(267, 0.595, 0.095, 3.33, 0.488), (43.093, 0.018051, 0.32912, 1.4278, 0.14307)])
def test_a_fit_that_has_drifted_far_or_leaves_a_bump_is_not_taken_for_confirmed(p0):
    def absorbed(x, level, rate, depth, center, width):
        return level * np.exp(-rate * x) * (1 - depth / (1 + ((x - center) / width) ** 2))

    for seed in range(40):
        assert_found(absorbed, np.linspace(0, 12, 40), (50, 0.1, 0.4, 6, 0.5), 0.1, p0=p0, seed=seed)


def tyre(slip, stiffness, shape, peak, curvature):
    scaled = stiffness * slip
    return peak * np.sin(shape * np.arctan(scaled - curvature * (scaled - np.arctan(scaled))))


def chain(x, persistence, length, offset):
    return 4.1 / persistence * (0.25 / (1 - x / length) ** 2 - 0.25 + x / length) + offset


@pytest.mark.parametrize(
    ("model", "x", "true", "noise", "p0"),
    [
        (tyre, np.linspace(-0.6, 0.6, 40), (10, 1.7, 4000, 0.5), 24, (3.3, 5.424, 686.15, 0.0593)),
        (chain, np.linspace(5, 108, 15), (0.5, 120, 2), 0.6, (0.2344, 107.8, 13.14)),
    ],
)
def test_a_curve_that_swings_between_the_points_is_not_kept(model, x, true, noise, p0):
    assert assert_found(model, x, true, noise, p0=p0).rescued
    assert ff.fit_many(model, x, [model(x, *true)], p0).rescued.all()


def test_a_fit_of_very_many_steps_has_not_stayed_at_its_start():
    def breakthrough(t, level, speed, dispersion):
        return level / 2 * erfc((10 - speed * t) / (2 * np.sqrt(dispersion * t)))

    assert_found(breakthrough, np.linspace(1, 30, 80), (250, 0.8, 0.4), 0.75, p0=(61.3297, 0.1093, 1.4134))


def test_a_wave_that_stands_in_for_a_trend_is_not_kept():
    def modulated(t, height, lifetime, stretch, depth, pace):
        return height * np.exp(-((t / lifetime) ** stretch)) * (1 + depth * np.cos(pace * t))

    assert_found(modulated, np.linspace(0.05, 10, 150), (3, 4, 0.8, 0.15, 2.5), 0.01, p0=(1.84, 0.51, 0.29, 0.41, 0.37))


@pytest.mark.parametrize("logarithm", [np.log, np.log10, np.log2])
def test_tiny_amplitudes_inside_a_logarithm(logarithm):
    def spectrum(f, flicker, slope, plateau, corner, floor):
        return logarithm(flicker / f**slope + plateau / (1 + (f / corner) ** 2) + floor)

    for seed in range(10):
        assert_found(spectrum, np.geomspace(0.1, 1e6, 60), (1e-12, 1.1, 3e-14, 900, 2e-17), 0.02, seed=seed)


MIXTURES = {
    "a product": lambda b, s, f, slow, fast: s * (f * np.exp(-b * slow) + (1 - f) * np.exp(-b * fast)),
    "a sum": lambda b, s, f, slow, fast: s * (1 - f) * np.exp(-b * fast) + s * f * np.exp(-b * slow),
    "per cent": lambda b, s, f, slow, fast: s / 100 * (f * np.exp(-b * slow) + (100 - f) * np.exp(-b * fast)),
}
WEIGHTINGS = np.array([0, 10, 20, 40, 60, 80, 120, 200, 300, 500, 800, 1000.0])


@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize("form", MIXTURES)
def test_a_share_goes_with_its_part_when_a_mixture_is_put_in_order(form, bounded):
    model, whole = MIXTURES[form], 100 if form == "per cent" else 1
    true, options = (900, 0.75 * whole, 1.2e-3, 0.04), {"bounds": {"f": (0, whole)}} if bounded else {}
    rows = model(WEIGHTINGS, *true) + np.random.default_rng(0).normal(0, 2, (20, len(WEIGHTINGS)))
    expected, batch = (ff.fit_many(model, WEIGHTINGS, rows, p0, **options) for p0 in (true, None))
    assert_allclose(batch.params, expected.params, rtol=1e-4)
    for seed in range(6):
        assert_allclose(ff.fit(model, WEIGHTINGS, rows[0], seed=seed, **options).cov, expected[0].cov, rtol=1e-3)
    for seed in range(2):
        assert_allclose(
            ff.fit(plain(model), WEIGHTINGS, rows[0], seed=seed, **options).params, expected.params[0], 1e-4
        )


@pytest.mark.parametrize(
    "options", [{"fixed": {"f": 0.25}}, {"bounds": {"f": (0, 0.5)}}, {"priors": {"f": (0.25, 0.01)}, "sigma": 2}]
)
def test_a_share_that_is_told_from_its_rest_keeps_its_part(options):
    model = MIXTURES["a product"]
    y = model(WEIGHTINGS, 900, 0.25, 0.04, 1.2e-3) + np.random.default_rng(0).normal(0, 2, len(WEIGHTINGS))
    assert_allclose(ff.fit(model, WEIGHTINGS, y, **options).params, (900, 0.25, 0.04, 1.2e-3), rtol=0.1)


def test_a_share_that_has_another_use_is_not_exchanged():
    def model(b, s, f, first, second):
        return (weight := s * f) * np.exp(-b * first) + s * (1 - f) * np.exp(-b * second) + weight * np.sin(b)

    result = assert_found(model, WEIGHTINGS, (900, 0.25, 0.04, 1.2e-3), 2)
    assert_allclose(result.rss, (result.residuals**2).sum())


@pytest.mark.parametrize(
    ("model", "true"),
    [
        (lambda t, low, high, middle, width: low + (high - low) / (1 + np.exp((t - middle) / width)), (1, 9, 6, 0.8)),
        (lambda t, size, slow, fast: size * (np.exp(-slow * t) - np.exp(-fast * t)), (5, 0.2, 1.5)),
        (lambda t, volume, ke, ka: 100 * ka / volume / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t)), (20, 0.2, 1.5)),
        (lambda t, whole, part, a, b: part * np.exp(-a * t) + (whole - part) * np.exp(-b * t), (5, 2, 0.2, 2)),
        (lambda t, a, quick, slow: 1 - (1 + a) * np.exp(-t / quick) + a * np.exp(-t / slow), (0.6, 0.4, 6)),
    ],
)
def test_forms_of_one_curve_that_the_graph_does_not_show_come_back_positive_and_ascending(model, true):
    t = np.linspace(0.05, 20, 80)
    y = model(t, *true) + np.random.default_rng(0).normal(0, 0.005, len(t))
    expected = ff.fit(model, t, y, true)
    for seed in range(12):
        assert_allclose(ff.fit(model, t, y, seed=seed).params, expected.params, rtol=1e-5)


@pytest.mark.parametrize("options", [{"p0": {"ka": 0.9}}, {"p0": {"ka": 2, "ke": 1}}, {"priors": {"volume": (20, 2)}}])
def test_a_start_or_a_prior_says_which_form_of_one_curve_is_meant(options):
    def oral(t, volume, ka, ke):
        return 100 * ka / volume / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))

    result = assert_found(oral, np.linspace(0.2, 40, 60), (20, 0.8, 0.1), 0.01, **options)
    assert_allclose(result.params, (20, 0.8, 0.1), rtol=0.05)


def test_a_form_that_no_image_shows_is_sought_when_two_signs_are_unexpected():
    def sorption(activity, monolayer, c, k):  # the same with -monolayer, c/(c - 1) and k*(1 - c)
        return monolayer * c * k * activity / (1 - k * activity) / (1 - k * activity + c * k * activity)

    for seed in range(16):
        result = assert_found(sorption, np.linspace(0.05, 0.9, 60), (0.08, 12, 0.85), 0.001, seed=seed)
        assert_allclose(result.params, (0.08, 12, 0.85), rtol=0.1)


def test_a_phase_turns_to_make_the_depth_of_a_modulation_positive():
    def modulated(t, height, rate, depth, pace, phase):
        return height * np.exp(-rate * t) * (1 + depth * np.cos(pace * t + phase))

    for seed in range(8):
        result = assert_found(modulated, np.linspace(0, 20, 120), (5, 0.1, 0.3, 2, 1), 0.01, seed=seed)
        assert_allclose(result.params, (5, 0.1, 0.3, 2, 1), rtol=0.05)


def test_one_logarithm_with_its_pole_beside_the_data_and_one_with_it_far_off():
    def logarithms(x, a, b, c, d, e):
        return a * np.log(x + 1 + b) + c * np.log(x + 1 + d) + e

    y = np.linspace(2, 7, 100) + np.random.default_rng(408113519974467917).random(100)
    for seed in range(12):
        assert ff.fit(logarithms, np.arange(100), y, seed=seed).rss < 7.4333  # SciPy, from ones, reaches 7.43323


@pytest.mark.parametrize("p0", [(0.8244, 96.738, 0.5413), (1.6591, 94.8436, 3.3019)])
def test_a_double_pole_midway_between_two_points_is_no_feature(p0):
    def worm_like_chain(x, persistence, contour, offset):
        return 4.1 / persistence * (0.25 / (1 - x / contour) ** 2 - 0.25 + x / contour) + offset

    assert_found(worm_like_chain, np.linspace(5, 108, 150), (0.5, 120, 2), 0.6, p0=p0)
