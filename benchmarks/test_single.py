"""One nonlinear fit, through each interface."""

import numba
import numpy as np
import pytest
from iminuit import Minuit
from iminuit.cost import LeastSquares
from odrpack import odr_fit
from scipy.optimize import curve_fit

import fastfit as ff
from benchmarks.problems import CASES, NOISE, gaussian_jacobian

MODELS = ["gaussian", "decay", "ringdown", "power law"]


def assert_no_worse(case, x, y, ours, theirs):
    first, second = (np.sum((y - case.model(x, *params)) ** 2) for params in (ours, theirs))
    assert first <= second * (1 + 1e-12)


@pytest.mark.parametrize("points", [10, 100, 1000, 10_000, 100_000, 1_000_000])
@pytest.mark.parametrize("name", MODELS)
def test_fit(race, name, points):
    case = CASES[name]
    x, y = case.data(points)
    peers = {"SciPy": lambda: curve_fit(case.model, x, y, case.start)}
    if name == "gaussian":
        peers["SciPy with a Jacobian"] = lambda: curve_fit(case.model, x, y, case.start, jac=gaussian_jacobian)
    ours, theirs, *_ = race(f"`fit`, {points:,} points|{name}", lambda: ff.fit(case.model, x, y, case.start), peers)
    assert_no_worse(case, x, y, ours.params, theirs[0])


@pytest.mark.parametrize("points", [1000, 100_000])
def test_many_parameters(race, points):
    case = CASES["four peaks"]
    x, y = case.data(points)
    ours, theirs = race(
        f"`fit`, 13 parameters, {points:,} points|four peaks",
        lambda: ff.fit(case.model, x, y, case.start),
        {"SciPy": lambda: curve_fit(case.model, x, y, case.start)},
    )
    assert_no_worse(case, x, y, ours.params, theirs[0])


@pytest.mark.parametrize("bounds", [{}, {"bounds": (-10, 10)}], ids=["free", "bounded"])
@pytest.mark.parametrize("name", MODELS)
def test_curve_fit(race, name, bounds):
    case = CASES[name]
    x, y = case.data(100)
    ours, theirs = race(
        f"`curve_fit`{' with bounds' * len(bounds)}, 100 points|{name}",
        lambda: ff.curve_fit(case.model, x, y, case.start, **bounds),
        {"SciPy": lambda: curve_fit(case.model, x, y, case.start, **bounds)},
    )
    assert_no_worse(case, x, y, ours[0], theirs[0])


@pytest.mark.parametrize("name", MODELS)
def test_fitter(race, name):
    case = CASES[name]
    (x, y), fitter = case.data(100), ff.Fitter(case.model, case.start)
    peers = {"SciPy": lambda: curve_fit(case.model, x, y, case.start)}
    ours, theirs = race(f"`Fitter.fit`, 100 points|{name}", lambda: fitter.fit(x, y), peers)
    assert_no_worse(case, x, y, ours.params, theirs[0])


@numba.njit
def repeat(fitter, x, y, start, times):
    params = start.copy()
    for _ in range(times):
        params[:] = start
        fitter.solve(x, y, params)
    return params


@pytest.mark.parametrize("name", MODELS)
def test_solve_in_compiled_code(race, name):
    case = CASES[name]
    (x, y), fitter, start = case.data(100), ff.Fitter(case.model), np.array(case.start)
    ours, theirs = race(
        f"`Fitter.solve` in `@njit`, 100 points|{name}",
        lambda: repeat(fitter, x, y, start, 1000),
        {"SciPy": lambda: curve_fit(case.model, x, y, case.start)},
        per=1000,
        peer_per=1,
    )
    assert_no_worse(case, x, y, ours, theirs[0])


@pytest.mark.parametrize("points", [100, 10_000])
def test_plain_python(race, points):
    case = CASES["convolution"]
    x, y = case.data(points)
    ours, theirs = race(
        f"A model that cannot be compiled, {points:,} points|convolution",
        lambda: ff.fit(case.model, x, y, case.start),
        {"SciPy": lambda: curve_fit(case.model, x, y, case.start)},
    )
    assert not ours.compiled
    assert_no_worse(case, x, y, ours.params, theirs[0])


@pytest.mark.parametrize("points", [100, 1_000_000])
@pytest.mark.parametrize("name", MODELS)
def test_no_start(race, name, points):
    case = CASES[name]
    x, y = case.data(points)
    peers = {"SciPy from a good start": lambda: curve_fit(case.model, x, y, case.start)}
    if points > 100:
        peers = {"fastfit from a good start": lambda: (ff.fit(case.model, x, y, case.start).params,)}
    ours, theirs = race(f"`fit` with no start, {points:,} points|{name}", lambda: ff.fit(case.model, x, y), peers)
    assert_no_worse(case, x, y, ours.params, theirs[0])


@pytest.mark.parametrize("name", MODELS)
def test_profile(race, name):
    case = CASES[name]
    x, y = case.data(100)

    def minos():
        errors = Minuit(LeastSquares(x, y, NOISE, case.model), *case.start).migrad().minos().merrors
        return [error.upper - error.lower for error in errors.values()]

    ours, theirs = race(
        f"Fit and profile errors, 100 points|{name}",
        lambda: ff.fit(case.model, x, y, case.start, sigma=NOISE).interval(method="profile"),
        {"iminuit": minos},
    )
    np.testing.assert_allclose(np.diff(ours)[:, 0], theirs, rtol=0.02)


@pytest.mark.parametrize("name", MODELS)
def test_bootstrap(race, name):
    case = CASES[name]
    x, y = case.data(100)
    result, rng = ff.fit(case.model, x, y, case.start), np.random.default_rng(0)
    fitted = result.predict(x)
    ours, theirs = race(
        f"Bootstrap of 1,000 refits, 100 points, per refit|{name}",
        lambda: result.interval(method="bootstrap"),
        {
            "SciPy": lambda: [
                curve_fit(case.model, x, fitted + rng.choice(y - fitted, 100), result.params)[0] for _ in range(200)
            ]
        },
        per=1000,
        peer_per=200,
    )
    np.testing.assert_allclose(np.diff(ours)[:, 0], 2 * np.std(theirs, axis=0), rtol=0.3)


@pytest.mark.parametrize("name", MODELS[:3])
def test_errors_in_x(race, name):
    case = CASES[name]
    x, y = case.data(100_000)
    x = x + np.random.default_rng(0).normal(0, 0.02, len(x))
    weights = {"weight_x": 0.02**-2, "weight_y": NOISE**-2}
    ours, theirs = race(
        f"`sigma_x`, 100,000 points|{name}",
        lambda: ff.fit(case.model, x, y, case.start, sigma=NOISE, sigma_x=0.02),
        {"odrpack": lambda: odr_fit(lambda x, p: case.model(x, *p), x, y, np.array(case.start), **weights)},
    )
    assert ours.chi2 <= theirs.sum_square * (1 + 1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_second_thread(race, name):
    case = CASES[name]
    x, y = case.data(10_000_000)
    two, one = race(
        f"`fit` on two threads, 10,000,000 points|{name}",
        lambda: ff.fit(case.model, x, y, case.start, threads=2),
        {"fastfit on one thread": lambda: ff.fit(case.model, x, y, case.start, threads=1)},
    )
    assert (two.params == one.params).all()
