"""The integrator's values and sensitivities, against closed forms, `expm` and SciPy at its tightest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import odeint, solve_ivp
from scipy.linalg import expm, expm_frechet

from fastfit.backends.binding import source_of
from fastfit.evaluate.source import FITTED
from fastfit.evaluate.tracing import trace_model
from fastfit.records.settings import Settings


def solved(slopes, initial, times, *params):
    """The states, and their derivatives by each parameter, which the initial state may hold too."""

    def model(t, *p):
        return odeint(slopes, initial(*p) if callable(initial) else initial, t, p)

    traced = trace_model(model, times, len(params), times.copy)
    table = source_of(traced, traced.shape, [None] * 3).table(Settings(), np.array(params, float), True)
    return table[FITTED].reshape(traced.shape), table[: len(params)].reshape(-1, *traced.shape)


def assert_near(found, expected, share):
    """Each state within a share of its own peak."""
    peaks = abs(expected).max(axis=-2, keepdims=True)
    assert_allclose(found / peaks, expected / peaks, rtol=0, atol=share)


@pytest.mark.parametrize("stiffness", [1, 1e3, 1e6])
@pytest.mark.parametrize("size", [2, 3])
def test_random_linear_systems(size, stiffness):
    """Every entry of the matrix is a parameter, so that the larger takes two groups of lanes."""
    random, times = np.random.default_rng(size), np.linspace(0, 3, 17)
    for _ in range(5):
        basis, initial = random.normal(size=(size, size)) + 2 * np.eye(size), random.normal(size=size)
        matrix = random.normal(size=(size, size)) - basis * np.geomspace(1, stiffness, size) @ np.linalg.inv(basis)
        values, slopes = solved(lambda y, _, *p: np.reshape(p, (size, size)) @ y, initial, times, *matrix.ravel())
        assert_near(values, np.array([expm(matrix * t) @ initial for t in times]), 1e-7)
        units = np.eye(size**2).reshape(-1, size, size)
        expected = np.array([[expm_frechet(matrix * t, unit * t)[1] @ initial for t in times] for unit in units])
        assert_allclose(slopes, expected, atol=1e-6 * abs(expected).max())


def robertson(y, _, slow, back, fast):
    return [back * y[1] * y[2] - slow * y[0], slow * y[0] - back * y[1] * y[2] - fast * y[1] ** 2, fast * y[1] ** 2]


def van_der_pol(y, _, damping, spring):
    return [y[1], damping * (1 - y[0] ** 2) * y[1] - spring * y[0]]


def species(y, _, forward, back, loss):
    flows = [0, *(forward * 300 ** (k % 3 == 0) * y[k] - back * y[k + 1] for k in range(19)), 0]
    return [flows[k] - flows[k + 1] - loss * y[k] * y[19 - k] for k in range(20)]


@pytest.mark.parametrize(
    ("slopes", "initial", "times", "params"),
    [
        (robertson, [1, 0, 0], np.r_[0, np.geomspace(1e-5, 1e9, 29)], (0.04, 1e4, 3e7)),
        (van_der_pol, [2, 0], np.linspace(0, 20, 30), (1.0, 1.0)),
        (van_der_pol, [2, 0], np.linspace(0, 2000, 30), (1000.0, 1.0)),
        (species, np.eye(20)[0], np.linspace(0, 20, 30), (2.0, 0.5, 3.0)),
    ],
    ids=["Robertson", "Van der Pol", "relaxing Van der Pol", "20 species"],
)
def test_against_scipy_with_the_variational_equations(slopes, initial, times, params):
    def extended(t, flat):  # by the complex step
        state, *tangents = flat.reshape(-1, len(initial))
        shifted = np.array(params)[:, None] * (1 + 1e-30j * np.eye(len(params)))
        both = np.array(slopes(state[:, None] + 1e-30j * np.transpose(tangents), t, *shifted))
        return np.r_[both[:, 0].real, 1e30 * both.imag.T.ravel()]

    start = np.r_[initial, np.zeros(len(params) * len(initial))]
    flat = odeint(extended, start, times, rtol=1e-11, atol=1e-17, tfirst=True, mxstep=100_000)
    expected = flat.reshape(len(times), -1, len(initial)).swapaxes(0, 1)
    values, found = solved(slopes, initial, times, *params)
    assert_near(values, expected[0], 1e-7)
    # In each jump of the relaxing oscillator they grow many thousandfold, and then nearly cancel.
    assert_near(found * np.array(params)[:, None, None], expected[1:], 1e-4 if params[0] == 1000 else 1e-6)


@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
def test_the_units_of_a_state_do_not_matter(unit):
    times = np.linspace(0, 10, 30)
    values, _ = solved(
        lambda y, _, a, b: [-a * y[0], unit * y[0] - b * y[1], unit - 9 * y[2]], [1, 0, 0], times, 0.1, 3
    )
    expected = [np.exp(-0.1 * times), (np.exp(-0.1 * times) - np.exp(-3 * times)) / 2.9, -np.expm1(-9 * times) / 9]
    assert_near(values / [1, unit, unit], np.transpose(expected), 1e-7)


def test_a_decay_keeps_its_digits_for_a_logarithmic_scale():
    times = np.linspace(0, 16, 30)
    values, (slopes,) = solved(lambda y, _, rate: -rate * y, [1e6], times, 1.0)
    assert_allclose(values[:, 0], 1e6 * np.exp(-times), rtol=1e-6)
    assert_allclose(slopes[:, 0], -times * values[:, 0], rtol=1e-5)


def test_a_stiff_state_is_exact_between_its_steps():
    """Prothero and Robinson's problem, where the end of any step is right."""
    times = np.linspace(0, 30, 200)
    values, _ = solved(lambda y, t, rate: np.cos(t) - rate * (y - np.sin(t)), [0], times, 1e7)
    assert_allclose(values[:, 0], np.sin(times), atol=1e-7)


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_a_short_pulse_whose_ends_move(origin):
    def slope(y, t, on, length, rate):
        return (1 / length if on < t - origin <= on + length else 0) - rate * y

    times, (on, length, rate) = np.linspace(0, 1e4, 20), (4e3, 2.0, 1e-3)
    values, slopes = solved(slope, [0], origin + times, on, length, rate)
    expected = (times > on) * np.exp(-rate * (times - on)) * np.expm1(rate * length) / (rate * length)
    assert_allclose(values[:, 0], expected, atol=1e-6 if origin else 1e-8)
    assert_allclose(slopes[0, :, 0], rate * expected, atol=1e-8)  # what is left of two jumps of 0.5


def test_a_switch_on_a_state():
    times = np.linspace(0, 4, 30)
    values, slopes = solved(lambda y, _, level, late: -y if y[0] > level else -late * y, [1], times, 0.4, 3)
    after = np.maximum(times + np.log(0.4), 0)
    expected = np.exp(-times - 2 * after)
    assert_allclose(values[:, 0], expected, atol=1e-9)
    assert_allclose(slopes[:, :, 0], [-2 * (after > 0) / 0.4 * expected, -after * expected], atol=1e-7)


def test_a_tank_that_runs_dry_stays_so_until_its_inflow_is_enough():
    def level(times, rise, drain):
        dry = (drain - np.sqrt(drain**2 - 2 * rise)) / rise
        filling = rise / 2 * np.where(times > (drain / rise).real, times - drain / rise, 0) ** 2
        return np.where(times < dry.real, 1 - drain * times + rise * times**2 / 2, filling)

    times, params = np.linspace(0, 9, 30), np.array([0.4, 2.0])
    values, slopes = solved(lambda y, t, rise, drain: rise * t - drain * (y[0] > 0), [1], times, *params)
    assert_allclose(values[:, 0], level(times, *params), atol=1e-7)
    assert_allclose(
        slopes[:, :, 0], [1e20 * level(times, *params + 1e-20j * unit).imag for unit in np.eye(2)], atol=1e-6
    )


def test_friction_that_sticks():
    """Each swing loses twice the distance at which the spring's force equals the friction."""
    times = np.array([0, np.pi / 2, np.pi, 3 * np.pi / 2, 8, 50])
    values, slopes = solved(lambda y, _, grip, k: [y[1], -k * y[0] - grip * np.sign(y[1])], [1, 0], times, 0.6, 4)
    swings = np.array([0, 1, 2, 3, 3, 3])
    assert_allclose(values[:, 0], (-1.0) ** swings * (1 - 0.3 * swings), atol=1e-8)
    assert_allclose(slopes[:, -1, 0], [6 / 4, -6 * 0.6 / 16], atol=1e-6)


def test_a_state_may_die_away_and_come_back():
    def model(t, rate):
        state, found = [1.0], []
        for start, end in zip(t, t + 1, strict=True):
            state = odeint(lambda y, _, inflow: inflow - rate * y, state, [start, end], (float(start > 17),))[-1]
            found.append(state[0])
        return found

    times = np.arange(20.0)
    source = source_of(trace_model(model, times, 1, times.copy), times.shape, [None] * 3)
    for rate in (12, 100):
        expected = np.exp(-rate * (times + 1)) - np.expm1(-rate * np.maximum(times - 17, 0)) / rate
        assert_allclose(source.row(Settings(), np.array([rate], float), FITTED), expected, atol=1e-9)


def test_sensitivities_are_controlled_where_the_state_rests():
    times = np.linspace(0, 10, 5)
    _, slopes = solved(lambda y, _, push, spring: [y[1], -spring * y[0]], lambda push, _: [0, push], times, 0, 16)
    assert_allclose(slopes[0, :, 0], np.sin(4 * times) / 4, atol=1e-6)


@pytest.mark.parametrize(
    "slopes",
    [
        lambda y, _, k: [k * y[0] ** 2, 0],
        lambda y, _, k: [1e3 * k * y[0], 0],
        lambda y, _, k: [1e9 * k * y[1], -1e9 * y[0]],
        lambda y, _, k: [-k * np.sign(y[0]), -k * np.sign(y[1] + 1.5)],
        lambda y, t, k: [np.sqrt(k - t), 0],
    ],
    ids=["pole", "overflow", "too many steps", "on two switches", "outside the domain"],
)
def test_what_cannot_be_reached_is_nan(slopes):
    values, _ = solved(slopes, [1, 0], np.array([0, 1e-10, 2, 3]), 1)
    assert np.isfinite(values[:2]).all() and np.isnan(values[2:]).all()


def test_a_tighter_tolerance_of_the_models_own_is_kept():
    def model(t, spring):
        return solve_ivp(lambda _, y: [y[1], -spring * y[0]], (0, 50), [1, 0], t_eval=t, rtol=1e-13, atol=1e-13).y[0]

    times = np.linspace(0, 50, 9)
    source = source_of(trace_model(model, times, 1, times.copy), times.shape, [None] * 3)
    assert_allclose(source.row(Settings(), np.ones(1), FITTED), np.cos(times), rtol=0, atol=1e-11)
