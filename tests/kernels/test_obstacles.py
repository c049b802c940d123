"""Minima on a kink, and on one parameter's edge of the model's domain."""

import numpy as np
import pytest
from scipy import optimize

import fastfit as ff
from tests.routes import plain

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
YEARS, X, TIMES = np.arange(1950, 2021.0), np.linspace(0, 10, 31), np.linspace(105, 400, 30)


def hinge(x, x0, y0, a, b):
    return np.where(x < x0, y0 + a * (x - x0), y0 + b * (x - x0))


def weibull(t, threshold, life, shape):
    return 1 - np.exp(-(((t - threshold) / life) ** shape))


KINKED = {
    "hinge": (hinge, YEARS, (1981.3, 14, 0.002, 0.03)),
    "plateau": (lambda x, a, b, c: np.minimum(a + b * x, c), X, (1, 0.5, 4)),
    "floor": (lambda x, a, k, c: np.maximum(a * np.exp(-k * x), c), X, (5, 0.3, 1.2)),
    "lag": (lambda x, a, lag, tau: a * (1 - np.exp(-np.maximum(x - lag, 0) / tau)), X, (3, 1.2, 1.5)),
    "two breaks": (
        lambda x, c, a, u, b, v: c + a * np.maximum(x - u, 0) + b * np.maximum(x - v, 0),
        X,
        (1, 1, 3.1, -2, 6.9),
    ),
}


def noisy(clean, rows, share=0.1):
    return clean + np.random.default_rng(0).normal(0, share * np.ptp(clean), (rows, len(clean)))


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
@pytest.mark.parametrize("name", KINKED)
def test_every_row_of_a_kinked_model_converges(name, loss):
    model, x, true = KINKED[name]
    assert ff.fit_many(model, x, noisy(model(x, *true), 100), true, loss=loss).success.all()


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_a_break_on_a_point_is_the_best_linear_fit_with_that_break(loss):
    true = KINKED["hinge"][2]
    rows = noisy(hinge(YEARS, *true), 100)
    batch = ff.fit_many(hinge, YEARS, rows, true, loss=loss)
    on_a_point = np.flatnonzero(abs(batch.params[:, 0] - batch.params[:, 0].round()) < 1e-4)
    assert len(on_a_point) >= 5
    for y, params in zip(rows[on_a_point], batch.params[on_a_point], strict=True):
        shifted, residuals = YEARS - params[0].round(), y - hinge(YEARS, *params)
        design = np.column_stack([np.ones(len(y)), np.minimum(shifted, 0), np.maximum(shifted, 0)])
        if loss == "squared":
            assert residuals @ residuals == pytest.approx(np.linalg.lstsq(design, y, rcond=None)[1][0], rel=1e-7)
        else:
            dual = optimize.linprog(-y, A_eq=design.T, b_eq=np.zeros(3), bounds=(-1, 1))
            assert abs(residuals).sum() == pytest.approx(-dual.fun, rel=1e-7)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("options", [{}, {"loss": "huber", "scale": 0.1, "tuning": 1.0}])
def test_the_edge_of_the_domain_serves_as_a_bound(options, compiled):
    true, bounds, edges = (100, 120, 1.7), (-np.inf, [TIMES[0], np.inf, np.inf]), 0
    for y in noisy(weibull(TIMES, *true), 12):
        result = ff.fit(weibull if compiled else plain(weibull), TIMES, y, true, **options)
        settings = {"loss": options.get("loss", "linear"), "f_scale": 0.1, "xtol": 1e-13, "ftol": 1e-13, "gtol": 1e-13}
        peer = optimize.least_squares(lambda p, y=y: weibull(TIMES, *p) - y, true, bounds=bounds, **settings)
        assert (abs(result.params - peer.x) < 1e-3 * result.stderr).all()
        edges += result.at_bound == ("threshold",)
    assert edges >= 2


@pytest.mark.parametrize("loss", ["huber", "tukey", "absolute"])
def test_robust_fits_do_not_step_over_the_edge(loss):
    true = (100, 120, 1.7)
    assert ff.fit_many(weibull, TIMES, noisy(weibull(TIMES, *true), 100, 0.03), true, loss=loss).success.all()
