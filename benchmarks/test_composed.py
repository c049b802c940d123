"""Models from parts, joint fits and residual functions."""

import lmfit
import numpy as np
import pytest
from iminuit import Minuit
from iminuit.cost import poisson_chi2
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import fastfit as ff


def circle(p, x, y):
    return np.hypot(x - p[0], y - p[1]) - p[2]


def response(t, top, k_on, k_off, dose):
    return top * dose / (dose + k_off / k_on) * (1 - np.exp(-(k_on * dose + k_off) * t))


@pytest.mark.parametrize("points", [40, 100_000])
def test_least_squares(race, points):
    random = np.random.default_rng(0)
    angles = random.uniform(0, 2 * np.pi, points)
    args = tuple(random.normal([1 + 3 * np.cos(angles), 2 + 3 * np.sin(angles)], 0.1))
    ff.least_squares(circle, [0, 0, 1], args=args)  # the quick way loads its kernel in the second call
    ours, theirs = race(
        f"`least_squares`, a circle through {points:,} points",
        lambda: ff.least_squares(circle, [0, 0, 1], args=args),
        {"SciPy": lambda: least_squares(circle, [0, 0, 1], args=args)},
    )
    assert ours.cost <= theirs.cost * (1 + 1e-12)


def test_tied_doublet(race):
    peak, x = ff.models.gaussian_peak, np.linspace(80, 92, 240)
    model = ff.Model(peak, "a") + ff.Model(peak, "b") + ff.models.line
    y = np.random.default_rng(0).normal(model(x, 400, 84, 0.9, 300, 87.67, 0.9, -140, 2), 3)
    start = dict(zip(model.names, (300, 84.2, 1, 0, 0, 1, 0, 0.1), strict=True))
    tied = {"b_area": lambda a_area: 0.75 * a_area, "b_center": lambda a_center: a_center + 3.67}
    peer = lmfit.Model(peak, prefix="a_") + lmfit.Model(peak, prefix="b_") + lmfit.models.LinearModel()
    params = peer.make_params(**start | {"b_area": {"expr": "0.75*a_area"}, "b_center": {"expr": "a_center + 3.67"}})
    ours, theirs = race(
        "A doublet with two ties, 240 points",
        lambda: ff.fit(model, x, y, start, tied=tied),
        {"lmfit": lambda: peer.fit(y, params, x=x)},
    )
    assert ours.chi2 <= theirs.chisqr * (1 + 1e-12)


def test_counts_with_a_prior(race):
    x, model, start = np.arange(40.0), ff.models.gaussian, (5, 20, 3, 3)
    counts = np.random.default_rng(1).poisson(model(x, 7, 22, 2.5, 3))

    def cost(*params):
        return poisson_chi2(counts, model(x, *params)) + ((params[3] - 3.1) / 0.2) ** 2

    ours, theirs = race(
        "A counted peak with a prior, 40 points",
        lambda: ff.fit(model, x, counts, start, loss="poisson", priors={"offset": (3.1, 0.2)}),
        {"iminuit": lambda: Minuit(cost, *start).migrad()},
    )
    assert cost(*ours.params) <= theirs.fval + 1e-9


@pytest.mark.parametrize("points", [100, 100_000])
def test_joint_fit(race, points):
    t, random, start = np.linspace(0, 300, points), np.random.default_rng(0), {"top": 100, "k_on": 0.3, "k_off": 0.01}
    curves = {dose: random.normal(response(t, 120, 0.2, 4e-3, dose), 1.0) for dose in (0.01, 0.05, 0.25)}
    terms = [ff.Term(response, t, y, sigma=1.0, fixed={"dose": dose}) for dose, y in curves.items()]

    def stacked(params):
        return np.concatenate([response(t, *params, dose) - y for dose, y in curves.items()])

    params = lmfit.create_params(**start)
    ours, theirs, _ = race(
        f"`fit_joint`, three terms of {points:,} points",
        lambda: ff.fit_joint(terms, start),
        {
            "SciPy, stacked": lambda: least_squares(stacked, list(start.values())),
            "lmfit": lambda: lmfit.minimize(lambda params: stacked(params.valuesdict().values()), params),
        },
    )
    assert_allclose(ours.params, theirs.x, rtol=1e-6)
