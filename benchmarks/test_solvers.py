"""Models that call SciPy's solvers, as their users write them, against SciPy, diffrax and CasADi."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from scipy.integrate import odeint, quad, solve_ivp
from scipy.optimize import brentq, curve_fit, fsolve, newton

import fastfit as ff

FEED_TIMES = np.linspace(0, 24, 25)
FEED = 1 + np.sin(FEED_TIMES / 2) ** 2


class System(NamedTuple):
    """``slopes`` takes the time, the state and the parameters. ``seen`` are the states that are measured."""

    slopes: object
    initial: tuple
    times: np.ndarray
    seen: list
    true: tuple

    def by_odeint(self):
        slopes, initial, seen = self.slopes, self.initial, self.seen
        return lambda t, *p: odeint(slopes, initial, t, args=p, tfirst=True)[:, seen].ravel()


def predator(_, u, a, b, c, d):
    return [a * u[0] - b * u[0] * u[1], c * u[0] * u[1] - d * u[1]]


def epidemic(_, u, contact, onset, recovery):
    infection = contact * u[0] * u[2]
    return [-infection, infection - onset * u[1], onset * u[1] - recovery * u[2]]


def absorption(_, u, ka, top, half, out, back):
    exchange = out * u[1] - back * u[2]
    return [-ka * u[0], ka * u[0] - top * u[1] / (half + u[1]) - exchange, exchange]


def two_steps(_, u, first, second):
    return [-first * u[0], first * u[0] - second * u[1], second * u[1]]


def robertson(_, u, slow, back, fast):
    return [back * u[1] * u[2] - slow * u[0], slow * u[0] - back * u[1] * u[2] - fast * u[1] ** 2, fast * u[1] ** 2]


def enzyme(_, u, on, off, turnover):
    binding = on * u[0] * (0.01 - u[1]) - off * u[1]
    return [-binding, binding - turnover * u[1], turnover * u[1]]


def chain(_, u, forward, back, loss):
    flows = [0, *(forward * (1 + 50 * (k % 3 == 0)) * u[k] - back * u[k + 1] for k in range(19)), 0]
    return [flows[k] - flows[k + 1] - loss * u[k] ** 2 for k in range(20)]


MILD = {
    "predator and prey": System(predator, (10.0, 5.0), np.linspace(0, 15, 40), [0, 1], (1.1, 0.4, 0.1, 0.4)),
    "epidemic": System(epidemic, (0.999, 0.0, 0.001), np.linspace(0, 120, 121), [1, 2], (0.6, 0.25, 0.15)),
    "absorption": System(absorption, (10.0, 0.0, 0.0), np.linspace(0, 24, 49), [1], (1.2, 1.5, 2.0, 0.6, 0.3)),
    "two steps, seen often": System(two_steps, (1.0, 0.0, 0.0), np.linspace(0, 10, 200), [1, 2], (1.1, 0.4)),
}
STIFF = {
    "Robertson": System(robertson, (1.0, 0.0, 0.0), np.r_[0, np.geomspace(1e-2, 1e5, 39)], [0, 2], (0.04, 1e4, 3e7)),
    "enzyme": System(enzyme, (1.0, 0.0, 0.0), np.r_[0, np.geomspace(1e-4, 40, 39)], [0, 1], (1e3, 300, 10)),
    "20 species": System(chain, (1.0, *[0.0] * 19), np.linspace(0, 30, 31), [2, 10, 19], (2.0, 0.5, 0.2)),
}


def data_of(model, x, true, noise=0.01):
    """With a start that is 10% off."""
    y = np.asarray(model(x, *true))
    y = y + noise * abs(y).mean() * np.random.default_rng(0).normal(size=y.shape)
    return y, tuple(np.array(true) * np.resize([1.05, 0.9, 1.1, 0.95], len(true)))


def assert_no_worse(model, x, y, ours, *theirs, slack=1e-5):
    assert ours.compiled and ours.success
    for params in theirs:
        assert ours.chi2 <= np.sum((y - model(x, *params)) ** 2) * (1 + slack)


def by_diffrax(system, y, start):
    jax = pytest.importorskip("jax")
    diffrax, optimistix = pytest.importorskip("diffrax"), pytest.importorskip("optimistix")
    jax.config.update("jax_enable_x64", True)

    def residuals(params, y):
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, u, p: jax.numpy.array(system.slopes(t, u, *p))),
            diffrax.Tsit5(),
            0.0,
            system.times[-1],
            None,
            jax.numpy.array(system.initial),
            params,
            saveat=diffrax.SaveAt(ts=system.times),
            stepsize_controller=diffrax.PIDController(rtol=1e-8, atol=1e-8),
            adjoint=diffrax.ForwardMode(),
        )
        return solution.ys[:, np.array(system.seen)].ravel() - y

    solver = optimistix.LevenbergMarquardt(rtol=1e-6, atol=1e-6)
    solve = jax.jit(lambda start, y: optimistix.least_squares(residuals, solver, start, y).value)
    return lambda: np.asarray(solve(np.array(start), y))


def by_casadi(system, y, start):
    """CVODES with its forward sensitivities, under MINPACK's Levenberg-Marquardt."""
    casadi = pytest.importorskip("casadi")
    state, p = casadi.SX.sym("u", len(system.initial)), casadi.SX.sym("p", len(start))
    problem = {"x": state, "p": p, "ode": casadi.vertcat(*system.slopes(0, state, *casadi.vertsplit(p)))}
    integrator = casadi.integrator("f", "cvodes", problem, 0, system.times, {"reltol": 1e-8, "abstol": 1e-10})
    params = casadi.MX.sym("p", len(start))
    values = casadi.vec(integrator(x0=system.initial, p=params)["xf"][system.seen, :])
    value, slopes = (casadi.Function("f", [params], [each]) for each in (values, casadi.jacobian(values, params)))
    return lambda: curve_fit(lambda _, *p: value(p).full().ravel(), None, y, start, jac=lambda _, *p: slopes(p).full())[
        0
    ]


@pytest.mark.parametrize("name", [*MILD, *STIFF])
def test_odeint(race, name):
    system = (MILD | STIFF)[name]
    model, t = system.by_odeint(), system.times
    y, start = data_of(model, t, system.true, 0.01 if name in MILD else 1e-4)
    peers = {"SciPy": lambda: curve_fit(model, t, y, start)[0]}
    if name != "Robertson":  # where CVODES fails at the first trial step, and ends the fit
        peers["CasADi"] = by_casadi(system, y, start)
    peers |= {"diffrax": by_diffrax(system, y, start)} if name in MILD else {}
    work = "predator and prey, 80 values" if name in MILD else "stiff reactions, 80 values"
    answers = race(f"`fit`, by `odeint`: {work}|{name}", lambda: ff.fit(model, t, y, start), peers)
    assert_no_worse(model, t, y, *answers, slack=1e-5 if name in MILD else 1e-2)  # for the error of `odeint`


def fed(t, gain, rate, start):
    return solve_ivp(
        lambda s, u: gain * np.interp(s, FEED_TIMES, FEED) - rate * u, (0, 24), [start], t_eval=t, rtol=1e-8
    ).y[0]


def dosed(t, ka, ke, volume):
    state, pieces = np.zeros(2), []
    for times in np.split(t, 5):
        state[0] += 100
        part = odeint(lambda u, _: [-ka * u[0], ka * u[0] - ke * u[1]], state, np.r_[times, times[0] + 12])
        pieces.append(part[:-1, 1] / volume)
        state = part[-1]
    return np.concatenate(pieces)


def debye(temperatures, limit, theta):
    def integrand(u):
        return u**4 / (4 * math.sinh(u / 2) ** 2)

    return np.array([3 * limit * (t / theta) ** 3 * quad(integrand, 0, theta / t)[0] for t in temperatures])


def distance(redshifts, hubble, matter):
    comoving = [quad(lambda u: (matter * (1 + u) ** 3 + 1 - matter) ** -0.5, 0, z)[0] for z in redshifts]
    return 5 * np.log10(299792.458 / hubble * (1 + redshifts) * np.array(comoving)) + 25


def diode(voltages, log_saturation, resistance):
    def current(junction):
        return math.exp(log_saturation) * math.expm1(junction / 0.035)

    return np.array([current(brentq(lambda u, v: u + resistance * current(u) - v, -1, 2, v)) for v in voltages])


def orbit(t, period, eccentricity):
    mean = 2 * np.pi * t / period
    return np.cos(newton(lambda anomaly: anomaly - eccentricity * np.sin(anomaly) - mean, mean)) - eccentricity


def dimers(totals, affinity, signal):
    return np.array([signal * fsolve(lambda u, c: u + 2 * affinity * u**3 - c, total, total)[0] for total in totals])


OTHERS = {
    "a measured input by `solve_ivp`, 49 points|": (fed, np.linspace(0, 24, 49), (2, 0.5, 1)),
    "five doses in turn by `odeint`, 60 points|": (dosed, np.arange(60.0), (1.1, 0.15, 30)),
    "`quad` at each of 30 points|Debye": (debye, np.linspace(10, 300, 30), (25, 220)),
    "`quad` at each of 30 points|distance": (distance, np.linspace(0.02, 1.5, 30), (70, 0.3)),
    "a root at each of 36 points|brentq": (diode, np.linspace(0.3, 1, 36), (-20, 5)),
    "a root at each of 36 points|fsolve": (dimers, np.linspace(0.1, 5, 36), (0.7, 3)),
    "a root at each of 36 points|newton on arrays": (orbit, np.linspace(0.25, 10, 36), (11, 0.4)),
}


@pytest.mark.parametrize("work", OTHERS)
def test_other_solvers(race, work):
    model, x, true = OTHERS[work]
    y, start = data_of(model, x, true)
    answers = race(
        f"`fit`, {work}", lambda: ff.fit(model, x, y, start), {"SciPy": lambda: curve_fit(model, x, y, start)[0]}
    )
    assert_no_worse(model, x, y, *answers, slack=1e-3 if model is fed else 1e-5)
