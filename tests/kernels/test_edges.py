"""Minima on an edge of the model's domain that depends on several parameters."""

import numpy as np
import pytest
from scipy import optimize

import fastfit as ff
from tests.routes import plain

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X = np.linspace(1, 10, 20)
ROOT = np.sqrt(np.maximum(X - 2, 0))
# A model, data that press it against its edge, a start, and the same curves with the edge as the bound u ≥ 0.
EDGES = {
    "root": (
        lambda x, a, b, c: np.sqrt(a + b * x) + c,
        ROOT + 3 * (X > 1),
        (-0.5, 1, 1),
        lambda u, b, c: np.sqrt(u * u + b * (X - 1)) + c,
    ),
    "root, now and then": (
        lambda x, a, b: np.sqrt(a + b * x),
        np.sqrt(2 * (X - 1)),
        (5, 0.1),
        lambda u, b: np.sqrt(u * u + b * (X - 1)),
    ),
    "curved": (
        lambda x, a, b, c: np.sqrt(b * x - a * a) + c,
        ROOT + 3 * (X > 1),
        (1, 2, 1),
        lambda u, b, c: np.sqrt(u * u + b * (X - 1)) + c,
    ),
    "power": (
        lambda x, a, b: (a + b * x) ** 1.5,
        np.maximum(X - 3, 0) ** 1.5,
        (1, 1),
        lambda u, b: (u + b * (X - 1)) ** 1.5,
    ),
    "arcsine": (
        lambda x, a, b, c: c * np.arcsin(a + b * x),
        np.arcsin(np.minimum(0.12 * X - 0.1, 1)) + (X == 10),
        (0, 0.05, 1),
        lambda u, b, c: c * np.arcsin(1 - u * u + b * (X - 10)),
    ),
}


def lowest(curves, y, count, **loss):
    bounds, tight = ([0] + [-np.inf] * (count - 1), np.inf), {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14}
    return optimize.least_squares(lambda p: curves(*p) - y, (0.1, 0.1, 1)[:count], bounds=bounds, **tight, **loss)


def noisy(clean, rows):
    return clean + np.random.default_rng(0).normal(0, 0.05, (rows, len(X)))


@pytest.mark.parametrize("name", EDGES)
def test_the_minimum_along_the_edge_is_reached(name):
    model, clean, start, curves = EDGES[name]
    rows = noisy(clean, 6)
    batch = ff.fit_many(model, X, rows, start)
    for y, row in zip(rows, batch, strict=True):
        peer = lowest(curves, y, len(start))
        assert row.chi2 == pytest.approx(2 * peer.cost, rel=1e-6)
        assert row.chi2 == pytest.approx(np.sum((model(X, *row.params) - y) ** 2), rel=1e-6)
        assert row.at_bound == (("a", "b") if peer.x[0] < 1e-6 else ())
        params = np.array(start, float)
        assert ff.Fitter(model, start).solve(X, y, params) == 0
        np.testing.assert_array_equal(params, row.params)


@pytest.mark.parametrize("name", EDGES)
def test_so_it_is_under_a_robust_loss(name):
    model, clean, start, curves = EDGES[name]
    y = noisy(clean, 1)[0]
    result = ff.fit(model, X, y, start, loss="huber", scale=0.1, tuning=1.0)
    peer = lowest(curves, y, len(start), loss="huber", f_scale=0.1)
    np.testing.assert_allclose(result.predict(), curves(*peer.x), atol=1e-4)
    assert ff.fit_many(model, X, noisy(clean, 20), start, loss="huber").success.all()


@pytest.mark.parametrize("name", EDGES)
def test_so_it_is_by_a_plain_function(name):
    model, clean, start, curves = EDGES[name]
    y = noisy(clean, 1)[0]
    assert ff.fit(plain(model), X, y, start).chi2 == pytest.approx(2 * lowest(curves, y, len(start)).cost, rel=1e-3)


def test_a_fit_that_meets_the_edge_on_its_way_leaves_it_again():
    y = noisy(np.sqrt(3 * (10.05 - X)), 1)[0]
    result = ff.fit_many(lambda x, a, b: np.sqrt(a + b * x), X, [y], (-0.99, 1))[0]
    assert not result.at_bound
    np.testing.assert_allclose(result.params, (30.15, -3), rtol=0.02)
