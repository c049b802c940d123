"""Ways in which people write models that call SciPy's solvers. Each takes `T` and about `PARAMS`."""

# ruff: noqa: B023  # each function of a loop is used at once

import math
from functools import partial

import numpy as np
import scipy
from scipy import integrate, optimize, special
from scipy.integrate import odeint, quad, solve_ivp
from scipy.interpolate import CubicSpline, interp1d
from scipy.optimize import brentq, fsolve, newton

T, PARAMS = np.linspace(0, 6, 40), (1.3, 0.45, 2.1)
KNOTS = np.linspace(-0.5, 7, 12)
INPUT = 1 + np.sin(KNOTS)
FED = interp1d(KNOTS, INPUT, fill_value="extrapolate")
HELD = [interp1d(KNOTS, INPUT, kind, bounds_error=False, fill_value=0) for kind in ("previous", "next", "nearest")]
SPLINE = CubicSpline(KNOTS, INPUT)
STOICHIOMETRY = np.array([[-1, 0], [1, -1], [0, 1]])
LAPLACIAN = np.eye(18, k=1) + np.eye(18, k=-1) - 2 * np.eye(18)
EQUATIONS, INTEGRALS, ROOTS, REFUSED = {}, {}, {}, {}


def among(styles):
    return lambda model: styles.setdefault(model.__name__, model)


def refused(cause):
    return lambda model: REFUSED.setdefault(model.__name__, (model, cause))[0]


def chain(y, t, a, b):
    return [-a * y[0], a * y[0] - b * y[1]]


def chain_in_time(t, y, a, b):
    return chain(y, t, a, b)


def decay(slope, t, start, **options):
    return odeint(slope, start, t, **options)[:, 0]


EQUATIONS |= {
    "args": lambda t, a, b, c: odeint(chain, [c, 0], t, args=(a, b))[:, 1],
    "scalar state": lambda t, a, b, c: odeint(lambda y, _: a * y * (1 - y / c), b, t).ravel(),
    "flattened": lambda t, a, b, c: scipy.integrate.odeint(chain, (c, 0.0), t, (a, b)).flatten(),
    "matrix": lambda t, a, b, c: odeint(chain, np.array([c, 0]), t, (a, b)),
    "by columns": lambda t, a, b, c: odeint(partial(chain, a=a, b=b), [c, 0], t).ravel("F"),
    "time first": lambda t, a, b, c: odeint(chain_in_time, [c, 0], t, (a, b), tfirst=True, full_output=1)[0].T[1],
    "observed mixture": lambda t, a, b, c: odeint(chain, [1, 0], t, (a, b)) @ np.array([0.3, c]),
    "backward": lambda t, a, b, c: odeint(chain, [1, c], t[::-1] / 6, (a, b))[::-1, 1],
    "fitted origin": lambda t, a, b, c: odeint(lambda y, s: s - a * y, c, np.r_[-b, t])[1:, 0],
    "scaled times": lambda t, a, b, c: odeint(chain, [c, 0], a * t, (1.0, b))[:, 1],
    "lagged times": lambda t, a, b, c: odeint(chain, [c, 0], np.maximum(t - a, 0), (1.0, b))[:, 1],
    "fine grid": lambda t, a, b, c: np.interp(t, KNOTS, odeint(chain, [c, 0], KNOTS, (a, b))[:, 1]),
    "measured input": lambda t, a, b, c: decay(lambda y, s: a * np.interp(s, KNOTS, INPUT) - b * y, t, c),
    "delayed input": lambda t, a, b, c: decay(lambda y, s: a * FED(s - b) - y, t, c),
    "spline input": lambda t, a, b, c: decay(lambda y, s: a * float(SPLINE(s)) - b * y[0], t, c),
    "daily input": lambda t, a, b, c: decay(lambda y, s: a * INPUT[int(s)] - b * y, t, c),
    "stepped input": lambda t, a, b, c: decay(lambda y, s: a * INPUT[np.searchsorted(KNOTS, s - b) - 1] - y, t, c),
    "held input": lambda t, a, b, c: decay(lambda y, s: a * HELD[0](s) + HELD[1](s) - b * y * HELD[2](s), t, c),
    "side by side": lambda t, a, b, c: np.column_stack([odeint(chain, [c, 0], t, (a, b))[:, 1], a * t]).ravel(),
    "fitted input": lambda t, a, b, c: decay(lambda y, s: np.interp(s, [0, 2, 6], [a, b, c]) - y, t, 0.0),
    "infusion": lambda t, a, b, c: decay(lambda y, s: (c if s < a else 0) - b * y, t, 0),
    "every day": lambda t, a, b, c: decay(lambda y, s: c * (s % a < 0.4) - b * y, t, 0, hmax=0.1),
    "square wave": lambda t, a, b, c: decay(lambda y, s: c * np.sign(math.sin(a * s + 1)) - b * y, t, 0),
    "threshold": lambda t, a, b, c: decay(lambda y, s: -a * y if y[0] > 1 else -b * y, t, c),
    "emptied": lambda t, a, b, c: decay(lambda y, s: -b - 0.1 * a * y[0] if y[0] > 0 else 0.0, t, c),
    "guarded": lambda t, a, b, c: decay(lambda y, s: -b * max(y[0], 0) ** a, t, c),
    "stiff": lambda t, a, b, c: decay(lambda y, s: -1e5 * a * (y - c * np.sin(b * s)), t, 0.0),
    "solve_ivp": lambda t, a, b, c: solve_ivp(chain_in_time, [0, t.max()], [c, 0], t_eval=t, args=(a, b)).y[1],
    "dense": lambda t, a, b, c: solve_ivp(chain_in_time, (0, 7), [c, 0], args=(a, b), dense_output=True).sol(t[::-1])[
        1
    ],
    "vectorized": lambda t, a, b, c: solve_ivp(
        lambda s, y: np.vstack([-a * y[0, :], a * y[0, :] - b * y[1, :]]), (0, 6), [c, 0], "BDF", t, vectorized=True
    )["y"].sum(axis=0),
    "at each point": lambda t, a, b, c: np.array([odeint(chain, [x, 0], [0, c], (a, b))[-1, 1] for x in t]),
    "last of a grid": lambda t, a, b, c: [odeint(chain, [c, x], KNOTS, (a, b))[-1][1] for x in t],
    "last step": lambda t, a, b, c: [solve_ivp(chain_in_time, (0, x + 1), [c, 0], args=(a, b)).y[1, -1] for x in t],
}


@among(EQUATIONS)
def unpacked(t, a, b, c):
    def epidemic(state, _):
        s, i, r = state
        flow = a * s * i / sum(state)
        return -flow, flow - b * i, b * i + 0 * r

    s, i, _ = odeint(epidemic, (100 - c, c, 0), t).T
    return np.concatenate([np.log10(i), -np.diff(s, prepend=100)])


@among(EQUATIONS)
def filled(t, *rates):
    def slopes(s, y, k):
        dy = np.zeros_like(y)
        dy[0] = -k[0] * y[0]
        dy[1] += k[0] * y[0] - k[1] * y[1] ** 2
        return dy

    initial = np.zeros(2)
    initial[0] = rates[2]
    found = solve_ivp(slopes, (t[0], t[-1]), initial, method="Radau", t_eval=t, args=[np.array(rates)], atol=[1e-8] * 2)
    if not found.success or found.y.shape[1] != len(t):
        return np.full(2 * len(t), 1e10)
    return np.hstack(found.y)


@among(EQUATIONS)
def stoichiometric(t, a, b, c):
    k = np.exp(-np.array([a, b]))
    return odeint(lambda y, _: STOICHIOMETRY @ (k * np.maximum(y[:2], 0)), [c, 0, 0], t)[:, 1:].T.reshape(-1)


@among(EQUATIONS)
def rate_matrix(t, a, b, c):
    rates = np.array([[-(a + b), c], [a, -c]])
    return odeint(lambda y, _: rates.dot(y), [1, 0], t)[:, 0]


@among(EQUATIONS)
def scaled_matrix(t, a, b, c):
    rates = a * LAPLACIAN - b * np.diag(np.linspace(0, 1, 18))
    return odeint(lambda y, _: rates @ y, c * np.eye(18)[3], t)[:, 5]


@among(EQUATIONS)
def method_of_lines(t, a, b, c):
    def slopes(_, u):
        du = np.zeros(len(u))
        du[1:-1] = 30 * a * (u[2:] - 2 * u[1:-1] + u[:-2]) - b * u[1:-1]
        du[-1] = du[-2]
        return du

    initial = np.zeros(24)
    initial[0] = c
    return solve_ivp(slopes, (0, 6), initial, t_eval=t, method="LSODA").y.mean(axis=0)


class Reactor:
    def __init__(self, **constants):
        self.constants = constants

    def slopes(self, _, y):
        rate = self.constants["top"] * y[0] / (self.constants["half"] + y[0])
        return np.array([-rate, rate])


@among(EQUATIONS)
def by_an_object(t, a, b, c):
    return solve_ivp(Reactor(top=b, half=a).slopes, (0, 6), [c, 0], t_eval=t).y[1, :]


@among(EQUATIONS)
def own_steps(t, a, b, c):
    found = solve_ivp(chain_in_time, (0, 6), [1, 0], args=(a, b))
    return np.interp(t, found.t, c * found.y[1]) + interp1d(found.t, found.y[0], kind="cubic")(t)


@among(EQUATIONS)
def several_doses(t, a, b, c):
    return np.concatenate([odeint(chain, [dose * c, 0], t, (a, b))[:, 1] for dose in (1, 2, 5)])


@among(EQUATIONS)
def dose_to_dose(t, a, b, c):
    state, found = np.zeros(2), np.zeros_like(t)
    for start, end in ((0, 2), (2, 4.5), (4.5, 7)):
        state[0] += c
        inside = (t >= start) & (t < end)
        part = odeint(chain, state, np.concatenate([[start], t[inside], [end]]), (a, b))
        found[inside], state = part[1:-1, 1], part[-1].copy()
    return found


@among(EQUATIONS)
def lists_of_pieces(t, a, b, c):
    state, pieces = [0.0, 0.0], []
    for times in np.split(t, 4):
        state = [state[0] + c, state[1]]
        found = solve_ivp(chain_in_time, (times[0], times[-1]), state, t_eval=times, args=(a, b))
        pieces.extend(found.y[1])
        state = found.y[:, -1]
    return np.array(pieces)


@among(EQUATIONS)
def stacked_pieces(t, a, b, c):
    state, grids, pieces = [0, 0], [], []
    for start in (0, 2, 4):
        grids.append(np.linspace(start, start + 2, 30))
        pieces.append(odeint(chain, [state[0] + c, state[1]], grids[-1], (a, b)))
        state = pieces[-1][-1]
    return np.interp(t, np.concatenate(grids), np.vstack(pieces)[:, 1])


@among(EQUATIONS)
def superposed(t, a, b, c):
    total = np.zeros_like(t)
    for start in (0, 2, 4):
        total[t >= start] += odeint(chain, [c, 0], np.r_[0, t[t >= start] - start], (a, b))[1:, 1]
    return total


@among(EQUATIONS)
def clipped(t, a, b, c):
    def slopes(y, _):
        y = y.copy()
        y[y < 0] = 0
        return np.array([-a * y[0] ** 1.5, a * y[0] - b * y[1]])

    return odeint(slopes, [c, 0], t)[:, 1]


@among(EQUATIONS)
def schedule(t, a, b, c):
    def slope(y, s):
        return sum(c for start in np.arange(0.2, 6, 0.6) if start <= s < start + 0.2) - a * y / (b + y)

    return decay(slope, t, 0.1, hmax=0.05)


@among(EQUATIONS)
def point_to_point(t, a, b, c):
    heating, found = np.where(t > 2, 1.0, 0.0), np.ones(len(t)) * c
    for i in range(len(t) - 1):
        found[i + 1] = odeint(lambda y, _, u: (a * u - y) / b, found[i], [t[i], t[i + 1]], args=(heating[i],))[-1, 0]
    return found


@among(EQUATIONS)
def row_by_row(t, a, b, c):
    found = np.zeros((len(t), 2))
    found[0] = c, 0
    for i in range(1, len(t)):
        found[i] = odeint(chain, found[i - 1], t[i - 1 : i + 1], (a, b))[1]
    return found[:, 1]


@among(EQUATIONS)
def stepped_by_hand(t, a, b, c):
    stepper = integrate.ode(chain_in_time).set_integrator("dopri5").set_initial_value([c, 0], -0.1).set_f_params(a, b)
    return np.array([stepper.integrate(each)[1] for each in t])


@among(EQUATIONS)
def root_in_the_slopes(t, a, b, c):
    return decay(lambda y, _: -b * brentq(lambda free: free + a * free / (1 + free) - y[0], -0.5, 9), t, c)


@among(EQUATIONS)
def by_its_rows(t, a, b, c):
    solution = odeint(chain, [c, 0], list(t), (a, b))
    first, _ = zip(*solution, strict=True)
    rates = [chain(state, time, a, b)[1] for state, time in zip(solution, t, strict=True)]
    return np.array(first) + rates + solution[:, 1].tolist()


@among(EQUATIONS)
def mixed_spectra(t, a, b, c):
    return (odeint(chain, [c, 0], t, (a, b)) @ np.array([KNOTS, INPUT])).ravel()


@among(EQUATIONS)
def mass_matrix(t, a, b, c):
    def slopes(y, _):
        masses = np.array([[1 + c, np.cos(y[0] - y[1])], [np.cos(y[0] - y[1]), 1]])
        return np.concatenate([y[2:], np.linalg.solve(masses, -a * np.sin(y[:2]) - b * y[2:])])

    return decay(slopes, t, [1, 0, 0, 0])


@among(EQUATIONS)
def complex_states(t, a, b, c):
    energy = a * np.array([[0, 1], [1, 0]]) + c * np.diag([0, 1])

    def slopes(_, flat):
        density = flat.reshape(2, 2)
        return (-1j * (energy @ density - density @ energy) - b * density).flatten()

    return solve_ivp(slopes, (0, 6), np.array([1, 0, 0, 0], complex), t_eval=t).y[1].imag


@among(EQUATIONS)
def shooting(t, a, b, c):
    first = brentq(lambda y: odeint(chain, [y, b * y * y], [0, 1], (a, b))[-1, 1] - c, 0, 9)
    return odeint(chain, [first, 0], t, (a, b))[:, 1]


@among(EQUATIONS)
def integral_in_the_slopes(t, a, b, c):
    return decay(lambda y, _: -b * area(lambda u: y[0] * np.exp(-a * u * y[0]), 0, 1), t, c)


def area(function, low, high, **options):
    return quad(function, low, high, **options)[0]


INTEGRALS |= {
    "distance": lambda t, a, b, c: [c * area(lambda z: (b * (1 + z) ** 3 + a) ** -0.5, 0, x) for x in t],
    "one number": lambda x, a, b, c: quad(lambda u, k: np.exp(-k * u * u), -b, a * x, args=c)[0],
    "vectorize": lambda t, a, b, c: c * np.vectorize(lambda x: area(lambda u: math.cos(a * u * x), 0, b))(t),
    "to infinity": lambda t, a, b, c: [area(lambda u: u**c / (np.exp(a * u) - 1), b + x, np.inf) for x in t],
    "whole line": lambda t, a, b, c: [
        area(lambda u: c * np.exp(-a * u * u) / (b + (x - u) ** 2), -np.inf, np.inf) for x in t
    ],
    "singular end": lambda t, a, b, c: [area(lambda u: c / np.sqrt(a + x - u) / u**b, 0, a + x) for x in t],
    "normalised": lambda t, a, b, c: c * np.exp(-b * t**a) / area(lambda u: np.exp(-b * u**a), 0, 6),
    "special": lambda t, a, b, c: [c * area(lambda u: special.j0(b * x * u) * u, 0, a, points=[0.5]) for x in t],
    "moving jump": lambda t, a, b, c: [area(lambda u: c if u < a else b * u, 0, x) for x in t],
    "table": lambda t, a, b, c: [
        c * area(lambda u: np.interp(u, KNOTS, INPUT) * np.exp(b * (u - x)), 0, x / a) for x in t
    ],
    "weight": lambda t, a, b, c: [area(lambda u: c * np.exp(-b * u), 0, a, weight="cos", wvar=x) for x in t],
    "double": lambda t, a, b, c: [
        integrate.dblquad(lambda v, u: np.exp(-u * v * x), 0, a, b, lambda u: c + u)[0] for x in t
    ],
    "nquad": lambda t, a, b, c: [
        integrate.nquad(lambda u, v, k: np.exp(-u * v * k), [lambda v, _: (b, c + v), (0, a)], (x,))[0] for x in t
    ],
    "with its error": lambda t, a, b, c: np.vectorize(lambda x: quad(lambda u: c * np.exp(-a * u * u), b, x))(t)[0],
    "quad_vec": lambda t, a, b, c: integrate.quad_vec(lambda u: c * np.exp(-t * u**a), 0.1, b)[0],
}


@among(INTEGRALS)
def by_index(t, a, b, c):
    found = np.empty(len(t))
    for i, x in enumerate(t):
        value, _ = quad(lambda u, k: u**2 / (np.exp(u / k) + 1), 0, x + b, args=(a,), limit=100)
        found[i] = c * value
    return found


@among(INTEGRALS)
def piece_by_piece(t, a, b, c):
    return c * np.cumsum([area(lambda u: np.exp(-b * u**a), low, high) for low, high in zip(t, t + t[1], strict=True)])


def kepler(anomaly, mean, eccentricity):
    return anomaly - eccentricity * np.sin(anomaly) - mean


def binding(free, total, a, b, c):
    ligand, receptor = free
    return [ligand + a * ligand * receptor - total, receptor + a * ligand * receptor + b * receptor**2 - c]


ROOTS |= {
    "brentq": lambda t, a, b, c: np.array([c * brentq(kepler, -1, 20, args=(a * x, b)) for x in t]),
    "one number": lambda x, a, b, c: c * optimize.bisect(kepler, a * x - 1, a * x + 1, (a * x, b)),
    "newton": lambda t, a, b, c: [c * newton(kepler, a * x, lambda e, m, k: 1 - k * np.cos(e), (a * x, b)) for x in t],
    "newton on arrays": lambda t, a, b, c: c * np.cos(newton(kepler, a * t, args=(a * t, b))),
    "fsolve": lambda t, a, b, c: [fsolve(lambda i: i - 1e-3 * np.expm1((x - c * i) / a) - b, 0.0)[0] for x in t],
    "fsolve's arrays": lambda t, a, b, c: c * np.array([fsolve(kepler, x, (a * x, b)) for x in t]).ravel(),
    "fsolve on arrays": lambda t, a, b, c: fsolve(lambda s: s + a * np.log(s / c) - c + b * t, np.ones_like(t) / 2),
    "system": lambda t, a, b, c: np.array([fsolve(binding, [x, 1], (x, a, b, c)) for x in t])[:, 1],
    "root": lambda t, a, b, c: [optimize.root(binding, [1, 1], (x, a, b, c)).x.sum() for x in t],
    "root_scalar": lambda t, a, b, c: [optimize.root_scalar(kepler, (a * x + c, b), bracket=[0, 20]).root for x in t],
    "fixed_point": lambda t, a, b, c: c * optimize.fixed_point(lambda m: np.tanh((b * m + t) / a), np.ones(len(t))),
    "once": lambda t, a, b, c: c * np.exp(-t * brentq(lambda u: u * np.tan(u) - a * b, 0, 1.5)),
    "inside an integral": lambda t, a, b, c: [
        brentq(lambda z: area(lambda u: np.hypot(a * u, z) + b * z**c, 0, 1) - 2 - x, 0, 9) for x in t
    ],
    "linear system": lambda t, a, b, c: [
        scipy.linalg.solve([[a + x, b, 0], [1, c, b], [x, 0, 3]], [1, 0, a])[0] + np.linalg.det([[a, x], [b, c]])
        for x in t
    ],
    "of an integral": lambda t, a, b, c: [brentq(lambda z: area(lambda u: a + b * u**c, 0, z) - x, 0, 9) for x in t],
}


@among(ROOTS)
def from_the_last_root(t, a, b, c):
    found, guess = [], 0.1
    for x in t:
        (guess,), _, status, _ = fsolve(kepler, guess, (a * x + 0.1, b), full_output=True)
        found.append(c * guess if status == 1 else np.nan)
    return found


@refused("events")
def with_events(t, a, b, c):
    return solve_ivp(chain_in_time, (0, 6), [c, 0], t_eval=t, args=(a, b), events=lambda s, y, *_: y[0] - 1).y[1]


@refused("its own earlier calls")
def with_a_memory(t, a, b, c):
    calls = []

    def slope(y, _):
        calls.append(None)
        return -a * y * (1 + 1e-13 * len(calls))

    return decay(slope, t, c) + b


@refused("runs until it converges")
def by_its_own_loop(t, a, b, c):
    anomaly = a * t
    for _ in range(50):
        anomaly = anomaly - (step := kepler(anomaly, a * t, b) / (1 - b * np.cos(anomaly)))
        if abs(step).max() < 1e-13:
            break
    return c * anomaly


@refused("pass t_eval")
def by_its_steps(t, a, b, c):
    return b * t + solve_ivp(lambda _, y: -a * y, (0, 1), [c]).y[0].min()
