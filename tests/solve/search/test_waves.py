"""A wave has a minimum at each side lobe, and at each order of its fringes. Every route leaves them."""

import numpy as np
import pytest

import fastfit as ff
from tests.routes import plain

NOISE = 0.02 * np.random.default_rng(0).normal(size=(3, 300))


def etalon(x, a, finesse, pitch):
    return a / (1 + finesse * np.sin(pitch / x) ** 2)


def beat(x, a, pitch, level):
    return a * np.cos(pitch * x) + level


def seasons(x, a, pitch, phase, level, trend):
    return a * np.sin(2 * np.pi * x / pitch + phase) + level + trend * x


# The model, its range of x, the true parameters, and pitches that lead downhill to a false minimum.
CASES = {
    "half a fringe off": (etalon, (400, 800), {"a": 1, "finesse": 3, "pitch": 16000}, (15100, 17200)),
    "a narrow band": (etalon, (600, 700), {"a": 1, "finesse": 3, "pitch": 40000}, (38100, 42000)),
    "far from the origin": (beat, (100, 120), {"a": 1, "pitch": 2.3, "level": 1}, (2.24, 2.42)),
    "on a trend": (seasons, (400, 800), {"a": 1, "pitch": 37, "phase": 0.7, "level": 5, "trend": 0.02}, (21.7, 28, 48)),
}
ROUTES = {
    "fit": lambda model, x, rows, start: ff.fit(model, x, rows[0], start),
    "fixed": lambda model, x, rows, start: ff.fit(model, x, rows[0], start, fixed={"a": 1}),
    "priors": lambda model, x, rows, start: ff.fit(model, x, rows[0], start, priors={"a": (1, 0.5)}),
    "batch": lambda model, x, rows, start: ff.fit_many(model, x, rows, start),
    "shared": lambda model, x, rows, start: ff.fit_many(model, x, rows, start, shared=["pitch"]),
    "joint": lambda model, x, rows, start: ff.fit_joint([ff.Term(model, x, y) for y in rows[:2]], start),
}


@pytest.mark.filterwarnings("ignore:fit_many is slow")
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("case", CASES)
def test_the_true_pitch_is_found(case, compiled, route):
    model, span, true, guesses = CASES[case]
    x = np.linspace(*span, 300)
    for guess in guesses if compiled else guesses[:1]:
        result = ROUTES[route](
            model if compiled else plain(model), x, model(x, **true) + NOISE, true | {"pitch": guess}
        )
        assert result["pitch"] == pytest.approx(true["pitch"], rel=2e-3)


def test_the_order_of_many_points_is_found():
    x = np.linspace(100, 120, 300_000)
    y = beat(x, 1, 2.3, 1) + np.random.default_rng(0).normal(0, 0.05, len(x))
    assert ff.fit(beat, x, y, (1, 2.24, 1))["pitch"] == pytest.approx(2.3, rel=1e-4)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("start", [(1, 12, 0, 4), (1, 24, 1, 0), (5, 7, 1, 1), None])
def test_a_delay_that_was_searched_for_is_the_one_near_its_guess(compiled, start):
    def tide(t, height, period, lag, datum):
        return height * np.cos(2 * np.pi * (t - lag) / period) + datum

    t = np.linspace(0, 400, 300)
    result = ff.fit(tide if compiled else plain(tide), t, tide(t, 1.3, 12.42, 3, 4.1) + NOISE[0], start)
    assert result.params == pytest.approx([1.3, 12.42, 3, 4.1], rel=0.01)


@pytest.mark.parametrize("compiled", [True, False])
def test_a_wave_of_known_size_on_a_trend_is_found(compiled):
    def known(x, pitch, phase, level, trend):
        return seasons(x, 1, pitch, phase, level, trend)

    x, model = np.linspace(0, 400, 300), known if compiled else plain(known)
    for guess in np.linspace(20, 60, 21 if compiled else 3):
        result = ff.fit(model, x, known(x, 37, 0.7, 5, 0.05) + NOISE[0], (guess, 0.7, 5, 0.05))
        assert result["pitch"] == pytest.approx(37, rel=2e-3)
