"""Finite differences and a user's Jacobian, against exact derivatives."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from tests.routes import NOISE, START, X, Y, decay, plain

HARD = {
    "start of zero": (decay, X, (2.5, 1.3, 0.5), (0, 0, 0), 1),
    "zero offset of huge data": (decay, X, (2.5e15, 1.3, 5e14), (2e15, 1, 0), 1e15),
    "zero offset of tiny data": (decay, X, (2.5e-15, 1.3, 5e-16), (2e-15, 1, 0), 1e-15),
    "huge background": (decay, X, (2.5, 1.3, 1e8), (2, 1, 1e8), 1),
    "amplitude far off": (decay, X, (2.5e6, 1.3, 0.5), (1, 1, 1), 1),
    "rate of zero in small units": (decay, X * 1e12, (2.5, 1.3e-12, 0.5), (2, 0, 0), 1),
    "rate of zero in large units": (decay, X * 1e-12, (2.5, 1.3e12, 0.5), (2, 0, 0), 1),
    "odd in a zero start": (lambda x, a, b: np.tanh(a * x) + b, X * 1e6, (1e-6, 1), (0, 0), 1),
    "centre of zero": (lambda x, a, b: a / (1 + (x - b) ** 2), X - X.mean(), (1, 0), (2, 0.3), 1e-6),
    "far position": (lambda x, a, b: a / (1 + (x - b) ** 2), X + 1e9, (1, 1e9 + 2), (2, 1e9 + 1.5), 1),
    "kink": (lambda x, a, b, c: a * abs(x - b) + c, X, (1, 2.03, 1), (2, X[12], 0), 1),
    "edge of the domain": (lambda x, a, b: a * np.sqrt(b - x), X, (1, 4.01), (2, 4), 0.1),
    "polynomial": (lambda x, *p: np.polyval(p, x), X + 10, (1, 2, 3, 4, 5, 6), np.ones(6), 1),
}


@pytest.mark.parametrize("name", HARD)
def test_differences_reach_the_exact_answer(name):
    model, x, true, start, noise = HARD[name]
    y = model(x, *true) + noise * NOISE
    exact, result = ff.fit(model, x, y, true), ff.fit(plain(model), x, y, start)
    assert (abs(result.params - exact.params) < 1e-3 * exact.stderr).all()
    assert_allclose(result.stderr, exact.stderr, rtol=1e-3)


@pytest.mark.parametrize("loss", ["squared", "huber", "tukey"])
@pytest.mark.parametrize("roughness", [1e-13, 1e-11, 1e-9])
def test_rough_values_still_give_the_smooth_answer(loss, roughness):
    def rough(x, a, b, c):
        return decay(x, a, b, c) * (1 + roughness * np.sin(1e13 * (a + 2 * b + 3 * c) * (1 + x)))

    for seed in range(8):
        y = Y + np.random.default_rng(seed).standard_t(3, 30) * 0.01
        exact, result = (ff.fit(model, X, y, START, loss=loss) for model in (decay, plain(rough)))
        assert (abs(result.params - exact.params) < 0.02 * exact.stderr).all()


def test_robust_fit_of_exact_data_ends_although_the_values_are_rounded():
    x, rounded = np.linspace(0, 5, 60), plain(lambda x, a, b, c: decay(x, a, b, c).astype("f4").astype(float))
    result = ff.fit(rounded, x, rounded(x, 2, 1.3, 0.5), (1.8, 1.2, 0.4), loss="huber")
    assert_allclose(result.params, (2, 1.3, 0.5), rtol=1e-6)


@pytest.mark.parametrize("bounds", [(0, 1.2), (1.4, 9), (1, 1 + 1e-9)])
def test_model_is_never_called_outside_the_bounds(bounds):
    def model(x, a, b, c):
        assert bounds[0] <= float(str(b)) <= bounds[1]
        return decay(x, a, b, c)

    start, options = (2, bounds[0], 0), {"bounds": {"b": bounds}}
    result = ff.fit(model, X, Y, start, **options)
    assert result.at_bound == ("b",)
    assert_allclose(result.params, ff.fit(decay, X, Y, start, **options).params, rtol=1e-6)


def test_probe_that_overflows_is_not_the_users_error():
    def model(x, a, b):
        return [a * math.exp(b * each) for each in x]

    x = X * 1e6
    assert_allclose(ff.fit(model, x, 2 * np.exp(1e-7 * x), (0, 1e-9)).params, (2, 1e-7))


def test_omitted_points_do_not_steer_the_steps():
    x = np.ma.masked_less(np.where(np.arange(30) == 5, -500, X), 0)
    assert_allclose(ff.fit(plain(decay), x, Y, START).cov, ff.fit(decay, x, Y, START).cov, rtol=1e-4)


def test_unused_parameter_is_flagged():
    with pytest.warns(ff.FitWarning, match="determine d:"):
        result = ff.fit(plain(lambda x, a, b, c, d: decay(x, a, b, c)), X, Y, (*START, 1))
    assert_allclose(result.params[:3], ff.fit(decay, X, Y, START).params, rtol=1e-6)


def test_position_of_a_jump_is_flagged():
    with pytest.warns(ff.FitWarning, match="determine edge:"):
        ff.fit(plain(lambda x, a, edge: a * (x > edge)), X, (X > 2) + NOISE, (2, 2))


def test_jacobian_of_the_result():
    result = ff.fit(plain(decay), X, Y, START, fixed={"c": 0})
    assert_allclose(result.jacobian(X), jacobian(X, *result.params), rtol=1e-7, atol=1e-9)


def jacobian(x, a, b, c):
    return np.column_stack([np.exp(-b * x), -a * x * np.exp(-b * x), np.ones_like(x)])


def test_users_jacobian_replaces_differences():
    calls = []
    result = ff.fit(plain(lambda *args: calls.append(1) or decay(*args)), X, Y, START, jac=jacobian)
    assert_allclose(result.cov, ff.fit(decay, X, Y, START).cov, rtol=1e-9)
    assert len(calls) <= result.iterations + 2


def test_wrong_jacobian_is_not_a_success():
    with pytest.raises(ValueError, match=r"must be \(points, parameters\) = \(30, 3\)"):
        ff.fit(plain(decay), X, Y, START, jac=lambda *args: jacobian(*args).T)
    with pytest.raises(ff.FitError):
        ff.fit(plain(decay), X, Y, START, jac=lambda *args: -jacobian(*args), method="gauss-newton")
