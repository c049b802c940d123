"""A model with a solver in it goes by every route to the fit of its closed form."""

import os
import pickle
import signal
import threading
from types import SimpleNamespace

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import odeint, quad, solve_ivp
from scipy.optimize import brentq

import fastfit as ff
from tests.reference import needs_data, read_csv, read_json

T, TRUE, START = np.linspace(0, 12, 30), (90.0, 0.8, 3.0), (80.0, 1.0, 2.0)


def logistic(t, top, rate, first):
    return top / (1 + (top / first - 1) * np.exp(-rate * t))


def by_ode(t, top, rate, first):
    return solve_ivp(lambda _, y: rate * y * (1 - y / top), (0, t[-1]), [first], t_eval=t, rtol=0.03).y[0]


def by_quad(t, top, rate, first):
    def slope(u):
        return rate * logistic(u, top, rate, first) * (1 - logistic(u, top, rate, first) / top)

    return np.array([first + quad(slope, 0, each)[0] for each in t])


def by_root(t, top, rate, first):
    def balance(y, time):
        return y * (top - first) * np.exp(-rate * time) - first * (top - y)

    return np.array([brentq(balance, 0, top, each) for each in t])


def counts(*rows):
    return np.random.default_rng(0).poisson(logistic(T, *TRUE), (*rows, len(T))).astype(float)


Y = counts()
each_solver = pytest.mark.parametrize("model", [by_ode, by_quad, by_root])


def assert_same_fit(ours, theirs, rtol=1e-6):
    assert ours.compiled
    assert_allclose(ours.params, theirs.params, rtol=rtol)
    assert_allclose(ours.stderr, theirs.stderr, rtol=100 * rtol)


@each_solver
@pytest.mark.parametrize(
    "options",
    [
        {},
        *({"loss": loss} for loss in ("poisson", "huber", "tukey", "absolute")),
        {"sigma": np.sqrt(Y + 1), "bounds": {"rate": (None, 0.7)}},
        {"sigma": 9 * 0.5 ** abs(np.arange(30) - np.arange(30)[:, None])},
        {"fixed": {"first": 3}},
    ],
    ids=lambda options: "-".join(map(str, options)),
)
def test_options(model, options):
    start = (80, 0.6, 2)
    for _ in range(2):  # the second takes the quick way
        assert_same_fit(ff.fit(model, T, Y, start, **options), ff.fit(logistic, T, Y, start, **options), 1e-5)


@pytest.mark.parametrize("model", [by_quad, by_root])
def test_errors_in_x(model):
    assert_same_fit(*(ff.fit(each, T, Y, START, sigma=5.0, sigma_x=0.1) for each in (model, logistic)), 1e-5)


@each_solver
def test_intervals_and_curves_are_those_of_the_exact_solution(model):
    ours, theirs = (ff.fit(each, T, Y, START) for each in (model, logistic))
    for method in ("profile", "bootstrap"):
        assert_allclose(ours.interval(method=method), theirs.interval(method=method), rtol=1e-4)
    new = np.linspace(1, 20, 41)
    assert_allclose(ours.predict(new), theirs.predict(new), rtol=1e-6)
    assert_allclose(ours.band(new), theirs.band(new), rtol=1e-5)
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(new), ours.predict(new))


@each_solver
def test_a_batch_is_its_rows_on_any_number_of_threads(model):
    one, two = (ff.fit_many(model, T, counts(60), START, threads=threads) for threads in (1, 2))
    assert_array_equal(one.params, two.params)
    assert_same_fit(one, theirs := ff.fit_many(logistic, T, counts(60), START), 1e-5)
    assert_allclose(one.predict(T[:5] / 2), theirs.predict(T[:5] / 2), rtol=1e-5)


def test_rows_with_their_own_times():
    times = T * np.linspace(0.8, 1.2, 6)[:, None]
    assert_same_fit(*(ff.fit_many(each, times, counts(6), START) for each in (by_ode, logistic)), 1e-5)


@each_solver
def test_shared_parameters(model):
    assert_same_fit(*(ff.fit_many(each, T, counts(5), START, shared=["rate"]) for each in (model, logistic)), 1e-5)


@numba.njit
def solve(fitter, t, y, params):
    return fitter.solve(t, y, params)


@each_solver
def test_inside_compiled_code(model):
    fitter, params = ff.Fitter(model, START), np.array(START)
    fitter.fit(T, counts(2)[1])
    assert solve(fitter, T, Y, params) == 0
    assert_allclose(params, ff.fit(logistic, T, Y, START).params, rtol=1e-6)


@pytest.mark.parametrize("start", [None, (1, 1, 0.5)])
@pytest.mark.parametrize(("second", "gram"), [(1, 1), (3600, 1e-9)])
def test_it_needs_no_good_start(start, second, gram):
    found, expected = ff.fit(by_ode, T * second, Y * gram, start), ff.fit(logistic, T, Y, START)
    assert found.compiled
    assert_allclose(found.params, expected.params * (gram, 1 / second, gram), rtol=1e-5)


def test_a_search_finds_the_logarithms_of_rates():
    def model(t, log_ka, log_ke, log_volume):
        ka, ke = np.exp(log_ka), 10**log_ke
        return odeint(lambda y, _: [-ka * y[0], ka * y[0] - ke * y[1]], [320, 0], t)[:, 1] / np.exp(log_volume)

    y = model(3600 * T, -7.5, -4.5, 3.4) + 0.05 * np.cos(2.4 * np.arange(30))
    found = ff.fit(model, 3600 * T, y)
    assert found.compiled  # though at the placeholders for its start, its curve is only the solver's error
    assert found.chi2 == pytest.approx(ff.fit(model, 3600 * T, y, (-7.5, -4.5, 3.4)).chi2)


def test_a_search_finds_the_rates_of_an_epidemic_that_starts_with_one_case():
    def infected(t, contact, recovery):
        return odeint(lambda y, _: [-contact * y[0] * y[1], (contact * y[0] - recovery) * y[1]], [1e7, 1], t)[:, 1]

    days = np.arange(0.0, 120, 3)
    y = infected(days, 4e-8, 0.1) + 3e4 * np.cos(2.4 * days)
    assert_allclose(ff.fit(infected, days, y).params, (4e-8, 0.1), rtol=0.01)


def test_with_no_start_a_bracket_may_fail_at_the_first_guess():
    def model(t, top, rate):
        return [brentq(lambda y, x: np.log(y / 3 * (top - 3) / (top - y)) - rate * x, 2, top - 1e-9, x) for x in t]

    def raising(t, top, rate):
        if top < 3:
            raise ValueError("it must grow")
        return model(t, top, rate)

    expected = ff.fit(logistic, T, Y, START, fixed={"first": 3}).params[:2]
    assert_allclose(ff.fit(raising, T, Y).params, expected, rtol=1e-5)
    assert_allclose(ff.fit_many(raising, T, [Y, Y]).params, [expected] * 2, rtol=1e-5)


def test_a_fit_does_not_end_where_the_integrator_gives_up():
    """It cannot follow two tanks that are dry at once."""

    def tanks(t, drain):
        def slopes(_, y):
            return [0.01 - 2 * (y[0] > 0), 0.01 - drain * (y[1] > 0)]

        return solve_ivp(slopes, (0, 1), [1, 1], t_eval=t, atol=1e-3).y[1]

    t = np.linspace(0, 1, 11)
    result = ff.fit(tanks, t, np.maximum(1 - 1.04 * t, 0) + 1e-3 * np.cos(24 * t), (0.9,), rescue=False)
    assert result["drain"] == pytest.approx(1.05, abs=0.01)


@pytest.mark.parametrize("options", [{}, {"loss": "tukey", "nan_policy": "omit"}])
@pytest.mark.parametrize("holder", ["attribute", "named by a text", "table"])
def test_a_kept_graph_follows_what_the_model_reads(holder, options):
    run, table = SimpleNamespace(first=3.0), pd.DataFrame({"first": [3.0], "well": ["A1"]})
    readers = {"attribute": lambda: run.first, "table": lambda: table["first"][0]}
    read = readers.get(holder, lambda: getattr(run, "first"))  # noqa: B009

    def model(t, top, rate):
        return by_ode(t, top, rate, read())

    for first in (3.0, 3.0, 3.0, 3.3):
        run.first = table.loc[0, "first"] = first
        expected = ff.fit(logistic, T, Y, START, fixed={"first": first}, **options).params[:2]
        assert_allclose(ff.fit(model, T, Y, START[:2], **options).params, expected, rtol=1e-5)


def test_noiseless_data():
    result = ff.fit(by_ode, T, logistic(T, *TRUE), START)
    assert result.success
    assert_allclose(result.params, TRUE, rtol=1e-7)


def test_a_function_that_counts_its_slopes():
    calls = [0]

    def model(t, top, rate, first):
        def slope(y, _):
            calls[0] += 1
            return rate * y * (1 - y / top)

        return odeint(slope, first, t)[:, 0]

    assert_same_fit(ff.fit(model, T, Y, START), ff.fit(logistic, T, Y, START))
    assert type(calls[0]) is int


def test_a_graph_that_is_not_the_function_is_not_used():
    def model(t, top, rate, first):
        def slope(y, _):
            return rate * y * (1 - y / top) * (1.0 if y.dtype == float else 1.1)

        return odeint(slope, first, t)[:, 0]

    result = ff.fit(model, T, Y, START)
    assert not result.compiled
    assert_allclose(result.params, ff.fit(logistic, T, Y, START).params, rtol=1e-4)


def test_scipys_own_complaint_passes_through():
    with pytest.raises(ValueError, match="not properly sorted"):
        ff.fit(by_ode, np.r_[T[1::-1], T[2:]], Y, START)
    with pytest.raises(ValueError, match="different signs"):
        ff.fit(by_root, T, Y, (80, 1, 100))


@needs_data
def test_one_compartment_gives_the_published_fit_of_theophylline():
    def model(t, lKe, lKa, lCl):
        ke, ka, clearance = np.exp([lKe, lKa, lCl])
        return odeint(lambda y, _: [-ka * y[0], ka * y[0] - ke * y[1]], [4.02, 0], t)[:, 1] * ke / clearance

    case = next(each for each in read_json("real/index.json", {})["datasets"] if each["name"] == "theoph")
    table = read_csv("real/theoph.csv")
    result = ff.fit(model, table["Time"], table["conc"], case["start"])
    assert result.compiled
    assert_allclose(result.params, list(case["reference"]["params"].values()), rtol=1e-5)
    assert_allclose(result.stderr, list(case["reference"]["stderr"].values()), rtol=1e-4)


@pytest.mark.skipif(os.name != "posix", reason="it sends itself a signal")
def test_ctrl_c_ends_a_long_batch():
    def ringing(t, spring, damping):
        return odeint(lambda y, _: [y[1], -spring * y[0] - damping * y[1]], [1, 0], t)[:, 0]

    times, fitter = np.linspace(0, 300, 50), ff.Fitter(ringing, (1.0, 0.001))
    y = np.cos(times)
    fitter.fit(times, y)
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        ff.fit_many(ringing, times, np.broadcast_to(y, (1_000_000, 50)), (1.01, 0.01))
    timer.join()
