"""A model that cannot be compiled shows its roles by its values, and leaves false minima as a compiled one does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from fastfit.solve.search.probes import Probe
from fastfit.solve.search.probing import read_probes
from tests.reference import needs_data, nist_nonlinear
from tests.routes import plain

X = np.linspace(0, 100, 300)
NOISE = np.random.default_rng(0).normal(size=300)


def etalon(x, peak, finesse, thickness):
    return peak / (1 + finesse * np.sin(thickness / (400 + 4 * x)) ** 2)


def seasons(x, swing, period, phase, level, trend):
    return swing * np.sin(2 * np.pi * x / period + phase) + level + trend * x


def lines(x, a, first, width, b, second, c):
    return a / (1 + ((x - first) / width) ** 2) + b / (1 + ((x - second) / width) ** 2) + c


def probed(model, params, lower=-np.inf, upper=np.inf):
    bounds = np.array(np.broadcast_arrays(params, lower, upper), float)

    def values(params):
        assert (bounds[1] <= params).all()
        assert (params <= bounds[2]).all()
        return model(X, *params)

    return read_probes([Probe(values, bounds[0], bounds)], X)


@pytest.mark.parametrize("bounds", [(), (0, 70)])
def test_the_parts_of_a_sum_are_found(bounds):
    roles = probed(lines, (5, 30, 4, 3, 70, 0), *bounds)
    assert (roles.linear, roles.places, roles.pitches) == (0b101001, 0b010010, ())
    assert (roles.amplitudes, roles.parts) == ((0b1, 0b1000), (0b11, 0b11000))


def test_the_factors_of_a_product_are_found():
    def correlation(t, molecules, transit, power, share, lifetime):
        return (1 + share / (1 - share) * np.exp(-t / lifetime)) / molecules / (1 + (t / transit) ** power)

    roles = probed(correlation, (3, 40, 0.8, 0.2, 5))
    assert (roles.linear, roles.mixing, roles.parts, roles.twins) == (0, 0b01001, (0b00110, 0b11000), ())


@pytest.mark.parametrize("seed", range(4))
def test_like_parts_come_back_in_order(seed):
    result = ff.fit(plain(lines), X, lines(X, 3, 30, 4, 5, 70, 1) + NOISE / 50, seed=seed)
    assert_allclose(result.params, (3, 30, 4, 5, 70, 1), 0.02)


@pytest.mark.parametrize("period", [0.5, 7, 200])
def test_a_period_is_found_whatever_its_guess(period):
    ((index, pitch),) = probed(seasons, (3, period, 0.7, 315, 1.5)).pitches
    assert (index, pitch.power) == (1, -1)
    assert pitch.value == pytest.approx(100, rel=0.03)


ROUTES = {
    "fit": lambda model, x, y, start: ff.fit(model, x, y, start).params,
    "curve_fit": lambda model, x, y, start: ff.curve_fit(model, x, y, start)[0],
    "Fitter": lambda model, x, y, start: ff.Fitter(model, start).fit(x, y).params,
    "fit_many": lambda model, x, y, start: ff.fit_many(model, x, [y], start).params[0],
}


@pytest.mark.filterwarnings("ignore:fit_many is slow")
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("thickness", [6400, 14300, 18300])
def test_a_side_lobe_is_left(route, thickness):
    y = etalon(X, 1, 3, 16000) * (1 + NOISE / 50)
    assert_allclose(ROUTES[route](plain(etalon), X, y, (1, 3, thickness)), (1, 3, 16000), 0.02)


@pytest.mark.parametrize("period", [1.9, 2.3, 2.42, 2.6, 3.4])
def test_a_wave_on_a_strong_trend_is_found_in_shuffled_points(period):
    x = np.random.default_rng(1).uniform(0, 100, 300)
    y = seasons(x, 3, 2.5, 0.7, 315, 1.5) + 0.3 * NOISE
    result = ff.fit(plain(seasons), x, y, (4, period, 0.6, 210, 2))
    assert (abs(result.params - (3, 2.5, 0.7, 315, 1.5)) < 4 * result.stderr).all()


@needs_data
@pytest.mark.parametrize(("name", "scatter"), [("Thurber", 1), ("Gauss3", 0.4)])
def test_poles_and_parts_that_cancel_are_left(name, scatter):
    case = nist_nonlinear(name)
    for factors in np.exp(scatter * np.random.default_rng(7).normal(size=(12, len(case.params)))):
        assert ff.fit(plain(case.model), case.x, case.y, case.starts[1] * factors).rss == pytest.approx(case.rss)


@pytest.mark.parametrize("unit", [1e-18, 1e12])
@pytest.mark.parametrize(
    ("model", "true", "powers"),
    [
        (lambda x, a, b, c, d, e: np.log10(a / x**b + c / (1 + (x / d) ** 2) + e), (1, 1.1, 0.03, 900, 2e-5), "10101"),
        (lambda x, a, f, q: 20 * np.log10(a / np.hypot(1 - (x / f) ** 2, x / f / q)), (1, 30, 3), "100"),
        (lambda x, n, t, a, quick: (1 + a * np.exp(-x / quick)) / n / (1 + x / t), (5, 4e3, 0.4, 3), "1000"),
    ],
)
def test_the_unit_of_y_does_not_matter_where_no_amplitude_is_linear(model, true, powers, unit):
    x, true = np.geomspace(0.1, 1e6, 60), [value * unit ** int(k) for value, k in zip(true, powers, strict=True)]
    noise = NOISE[:60] * np.ptp(model(x, *true)) / 300
    assert ff.fit(plain(model), x, model(x, *true) + noise).rss < noise @ noise
