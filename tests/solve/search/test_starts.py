"""The search among the other options, on awkward data, and as a rescue."""

import numpy as np
import pytest

import fastfit as ff
from fastfit.models import decay, gaussian, sine
from fastfit.solve.search import searcher
from tests.routes import opaque

X = np.linspace(0, 99, 100)
PEAK, WAVE = (-3, 62, 5, 5), (2, 0.34, -1.9, 5)
both = pytest.mark.parametrize(("model", "true"), [(gaussian, PEAK), (sine, WAVE)])


def noisy(model, true, x=X, noise=0.1, seed=0):
    return model(x, *true) + np.random.default_rng(seed).normal(0, noise, len(x))


def assert_as_from_the_truth(model, true, x, y, p0=None, **options):
    expected, result = ff.fit(model, x, y, true, **options), ff.fit(model, x, y, p0, **options)
    assert (abs(result.params - expected.params) <= 1e-3 * expected.stderr).all()
    return result


@both
@pytest.mark.parametrize("option", ["bounds", "lopsided", "partial", "fixed", "nan", "mask", "covariance", "python"])
def test_options_keep_the_natural_solution(model, true, option):
    y, gaps, size = noisy(model, true), np.random.default_rng(1).random(100) < 0.3, np.abs(true)
    options = {
        "bounds": {"bounds": (true - 0.5 * size, true + 0.4 * size)},
        "lopsided": {"bounds": (true - 3 * size, true + 0.5 * size)},
        "partial": {"p0": {"amplitude": 2 * true[0], "offset": 1}},
        "fixed": {"fixed": {"amplitude": true[0]}},
        "nan": {"nan_policy": "omit"},
        "covariance": {"sigma": 0.01 * 0.3 ** abs(X - X[:, None])},
    }.get(option, {})
    y = {"nan": np.where(gaps, np.nan, y), "mask": np.ma.array(np.where(gaps, -999, y), mask=gaps)}.get(option, y)
    if option == "python":
        result = ff.fit(lambda x, a, b, c, d: model(x, a, b, c, d) if opaque(a) < 1e99 else x, X, y)
        assert result.rss == pytest.approx(ff.fit(model, X, y, true).rss) and not result.compiled
    else:
        assert "found by a search" in assert_as_from_the_truth(model, true, X, y, **options).message


@both
@pytest.mark.parametrize("loss", ["huber", "tukey", "absolute"])
@pytest.mark.parametrize("seed", range(3))
def test_outliers_do_not_mislead_a_robust_search(model, true, loss, seed):
    rng = np.random.default_rng(seed)
    y = noisy(model, true) + rng.normal(0, 30, 100) * (rng.random(100) < 0.15)
    assert_as_from_the_truth(model, true, X, y, loss=loss)


@pytest.mark.parametrize(
    ("model", "true", "x"),
    [
        (gaussian, PEAK, X),
        (sine, WAVE, X),
        (sine, (2, 1.0717409359875347, 0.783652683435164, 5), 0.37 * np.arange(100)),
        (decay, (4, 0.05, 1), X[::25]),
    ],
)
def test_exact_data_give_exact_parameters(model, true, x):
    np.testing.assert_allclose(ff.fit(model, x, model(x, *true)).params, true, rtol=1e-9)


def test_very_few_points():
    x = np.linspace(40, 85, 7)
    assert_as_from_the_truth(gaussian, (3, 62, 9, 5), x, noisy(gaussian, (3, 62, 9, 5), x, 0.05))


@pytest.mark.parametrize("model", [gaussian, sine, decay])
def test_a_constant_leaves_the_shape_undetermined(model):
    with pytest.warns(ff.FitWarning, match="do not determine"):
        result = ff.fit(model, X, np.full(100, 3.0))
    np.testing.assert_allclose(result.predict(X), 3)


def test_a_wave_comes_back_as_its_lowest_alias_with_a_positive_amplitude():
    result = ff.fit(sine, X, noisy(sine, (-2, 3.2, 0.5 + 8 * np.pi, 0), noise=0.01))
    np.testing.assert_allclose(result.params, (2, 0.2, 0.5 - np.pi, 0), atol=0.01)


def test_a_guessed_sign_is_kept():
    def peak(x, height, center, width):
        return height * np.exp(-(((x - center) / width) ** 2))

    y = noisy(peak, (3, 62, 5))
    assert ff.fit(peak, X, y)["width"] > 0 > ff.fit(peak, X, y, {"width": -2})["width"]


def test_a_rival_solution_is_named():
    twins = gaussian(X, 3, 25, 3, 0) + gaussian(X, 2.99, 75, 3, 0)
    result = ff.fit(gaussian, X, twins)
    assert result["center"] == pytest.approx(25) and "fits about as well" in result.message
    assert "center=75" in result.message
    assert "about as well" not in ff.fit(gaussian, X, noisy(gaussian, PEAK)).message


@pytest.mark.parametrize(
    ("model", "true", "noise", "points"),
    [
        (gaussian, (3, 37.31, 2e-4, 5), 0.1, 1_000_000),
        (gaussian, (3, 37.31, 0.01, 5), 1.5, 1_000_000),
        (sine, (2, 17.3, 1, 5), 0.5, 100_000),
        (sine, (2, 263.44, 1, 5), 0.5, 100_000),
        (sine, (2, 3585.3, 1, 5), 0.5, 1_000_000),
    ],
)
def test_narrow_peaks_and_fast_waves_in_large_data(model, true, noise, points):
    x = np.linspace(0, 100, points)
    assert_as_from_the_truth(model, true, x, noisy(model, true, x, noise))


def test_a_narrow_peak_among_missing_points():
    x, true = np.linspace(0, 100, 200_000), (3, 37.31, 2e-3, 5)
    y = noisy(gaussian, true, x)
    y[::50] = np.nan
    assert_as_from_the_truth(gaussian, true, x, y, nan_policy="omit")


@pytest.mark.filterwarnings("ignore:the data do not determine edge")
@pytest.mark.parametrize("points", [100, 1000])
def test_an_edge_without_a_derivative_is_found(points):
    x = np.linspace(0, 1, points)
    y = noisy(lambda x: 2.0 * (x > 0.6523), (), x)
    result = ff.fit(lambda x, rise, edge, level: level + rise * (x > edge), x, y)
    assert ((x > result["edge"]) == (x > 0.6523)).all()


def comb(x, *params):
    return sum(a * np.exp(-(((x - m) / w) ** 2)) for a, m, w in zip(*[iter(params)] * 3, strict=True))


def comb_of(count, seed=0):
    rng, x = np.random.default_rng(seed), np.linspace(0, count, 40 * count)
    true = np.ravel([(rng.uniform(0.5, 2), k + rng.uniform(0.3, 0.7), rng.uniform(0.1, 0.3)) for k in range(count)])
    model = eval("lambda x, {0}: comb(x, {0})".format(", ".join(f"p{k}" for k in range(3 * count))))
    return model, true, x, noisy(comb, true, x, 0.02)


def test_ten_peaks():
    model, true, x, y = comb_of(10)
    assert ff.fit(model, x, y).rss == pytest.approx(ff.fit(model, x, y, true).rss)


@pytest.mark.filterwarnings("ignore::fastfit.FitWarning")
def test_a_search_stops_at_its_limit_of_work_and_says_so(monkeypatch):
    monkeypatch.setattr(searcher, "WORK", 1e7)
    model, _, x, y = comb_of(10)
    try:
        result = ff.fit(model, x, y + np.sin(40 * x))
    except ff.FitError as error:
        result = error.result
    assert "limit of work" in result.message


def test_the_search_is_reproducible_on_any_threads():
    model, _, x, y = comb_of(10)
    assert (ff.fit(model, x, y, threads=1).params == ff.fit(model, x, y, threads=3).params).all()


@pytest.mark.parametrize(
    ("model", "true", "start", "cause"),
    [
        (gaussian, PEAK, (1, 500, 1, 0), "without effect"),
        (gaussian, PEAK, (0.1, 10, 0.7, 5), "explained almost nothing"),
        (sine, WAVE, (1, 0.1, 0, 0), "explained almost nothing"),
        (sine, WAVE, (1, 0.355, 1, 5), "explained almost nothing"),
    ],
)
def test_a_bad_start_is_rescued(model, true, start, cause):
    y = noisy(model, true)
    for _ in range(2):  # the second call takes the way of a model that is already known
        result = ff.fit(model, X, y, start)
        assert result.rss == pytest.approx(ff.fit(model, X, y, true).rss) and cause in result.message


def test_an_amplitude_of_one_for_huge_data_is_rescued():
    y = 1e15 * noisy(decay, (4, 0.05, 1))
    np.testing.assert_allclose(ff.fit(decay, X, y, (1, 1, 1)).params, (4e15, 0.05, 1e15), rtol=0.1)


@pytest.mark.parametrize(("points", "noise"), [(100, 0.1), (100, 1.5), (20_000, 8.0)])
def test_a_good_start_is_not_searched_around(searches, points, noise):
    x = np.linspace(0, 99, points)
    result = ff.fit(gaussian, x, noisy(gaussian, PEAK, x, noise), PEAK)
    assert (abs(result.params - PEAK) < 4 * result.stderr).all() and not searches


def test_a_start_is_not_given_up_for_a_better_fit_to_noise():
    result = ff.fit(sine, X, noisy(sine, (0.03, 0.1, 0, 0)), (0.03, 0.1, 0, 0))
    assert result["frequency"] == pytest.approx(0.1, abs=0.01) and "search" not in result.message


def test_a_limit_on_steps_is_not_overruled():
    with pytest.raises(ff.FitError, match="max_iter"):
        ff.fit(gaussian, X, noisy(gaussian, PEAK), (-1, 55, 9, 4), max_iter=1)
