"""Each rule for coupled points gives the function's values, and its derivatives by differences of a high order."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import fastfit as ff
from fastfit.backends.binding import source_of
from fastfit.evaluate.source import FITTED
from fastfit.evaluate.tracing import trace_model
from fastfit.graph.interpretation import value_by_numpy
from fastfit.records.settings import Settings
from tests.graph.coupled_models import LONG, PARAMS, PROGRAMS, RULES, SHORT, X, model_of, washout


def traced_on(model, x=X):
    return trace_model(model, x, len(PARAMS), x.copy)


def source_for(model, x=X):
    """Without the comparison with the function, which would hide a wrong rule."""
    return source_of(traced_on(model, x), x.shape, [None] * 3)


def differences(model, step=1e-4):
    def change(direction):
        return model(X.copy(), *(PARAMS + direction)) - model(X.copy(), *(PARAMS - direction))

    return np.array([(8 * change(step * unit) - change(2 * step * unit)) / (12 * step) for unit in np.eye(3)])


@pytest.mark.parametrize("rule", RULES + PROGRAMS, ids=lambda rule: getattr(rule, "__name__", rule))
def test_values_and_derivatives(rule):
    model = rule if callable(rule) else model_of(rule)
    traced, values, slopes = traced_on(model), model(X.copy(), *PARAMS), differences(model)
    table = source_of(traced, X.shape, [None] * 3).table(Settings(), PARAMS, True)
    by_numpy = value_by_numpy(traced.recipe, PARAMS, traced.constants, traced.whole or traced.inputs)
    assert_allclose(by_numpy, values, rtol=0, atol=1e-13 * abs(values).max())
    assert_allclose(table[FITTED], values, rtol=0, atol=1e-13 * abs(values).max())
    assert_allclose(table[:3], slopes, rtol=0, atol=1e-9 * abs(slopes).max())


def test_derivatives_have_every_digit():
    def model(x, a, b, c, exp=np.exp):
        blurred = np.convolve(exp(-b * x), SHORT, "same")
        levels = [c]
        for value in np.cumsum(blurred / blurred.sum())[1:]:
            levels.append(levels[-1] / (1 + c * levels[-1]) + a * value)
        return np.array(levels)

    def exact(point, *params):
        return model(np.array([mpmath.mpf(each) for each in X]), *params, exp=np.vectorize(mpmath.exp))[point]

    with mpmath.workdps(40):
        expected = [
            [mpmath.diff(lambda *p, k=k: exact(k, *p), PARAMS, order) for k in (3, 22)]
            for order in np.eye(3, dtype=int).tolist()
        ]
    slopes = source_for(lambda x, a, b, c: model(x, a, b, c)).table(Settings(), PARAMS, True)[:3, [3, 22]]
    assert_allclose(slopes, np.array(expected, float), rtol=0, atol=2e-15)


@pytest.mark.parametrize(
    "model", [*PROGRAMS[:4], lambda x, a, b, c: a * np.convolve(np.exp(-b * x), SHORT, "same") + c]
)
def test_the_recipe_is_the_same_for_any_number_of_points(model):
    first, second = (traced_on(model, np.linspace(0, 2, points) ** 2).recipe for points in (40, 131))
    assert first == second and len(first.steps) < 40


def test_a_long_loop_is_rolled_up():
    def model(t, a, b, c):
        y = np.full(len(t), c)
        for i in range(1, len(t)):
            y[i] = y[i - 1] + (t[i] - t[i - 1]) * (a * np.sin(t[i]) - b * y[i - 1])
        return y

    t = np.linspace(0, 20, 5000)
    assert_allclose(source_for(model, t).row(Settings(), PARAMS, FITTED), model(t, *PARAMS), atol=1e-13)


@pytest.mark.parametrize(
    ("model", "linear"),
    [
        (lambda x, a, b, c: np.convolve(a * np.exp(-b * x), LONG)[: len(x)] + c, (0b101, 0b100)),
        (lambda x, a, b, c: np.cumsum(np.roll(a * x + b, 2)) - np.mean(c * x), (0b111,)),
        (lambda x, a, b, c: np.convolve(a * x, b + x, "same") + c, (0b101, 0b110)),
        (lambda x, a, b, c: a * (x + b) / np.max(x + b) + c, (0b101,)),
        (lambda x, a, b, c: signal.lfilter([a], [1, -b], x) + c, (0b101,)),
        (washout, (0b101,)),
    ],
)
def test_linear_operators_pass_linearity_through(model, linear):
    source = source_for(model)
    expected = [free for free in range(1, 8) if any(free & ~mask == 0 for mask in linear)]
    assert [free for free in range(1, 8) if source.is_linear(free)] == expected


def test_linear_operators_pass_a_sign_through():
    def model(x, height, width, centre):
        return height * np.cumsum(np.exp(-(((x - centre) / width) ** 2)) / width)

    result = ff.fit(model, X, model(X, 2, 0.6, 1.5) + 1e-3 * np.cos(40 * X), (-1.8, 0.5, 1.4))
    assert result.compiled
    assert_allclose(result.params, (2, 0.6, 1.5), rtol=1e-2)


def test_what_couples_only_x_stays_pointwise():
    traced = traced_on(lambda x, a, b, c: a * np.cumsum(x) + b * np.roll(x, 1) + c * x[0])
    assert traced.whole is None
