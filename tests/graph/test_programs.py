"""Random programs with aliases, views, writes, masks and captured arrays fit alike, compiled or not."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastfit as ff
from fastfit.evaluate.tracing import trace_model
from fastfit.graph.interpretation import value_by_numpy
from fastfit.graph.refusals import Untraceable
from tests.routes import plain

EXAMPLES = int(os.environ.get("FASTFIT_PROGRAMS", "24"))
SHAPES = [(24,), (4, 6), (24,), (140_000,), (350, 400)]  # the last two are above 1 MB
# Each has the names of arrays for {0}, {1} and {2}. The values stay moderate, whatever the order.
STATEMENTS = [
    *("{0} = {1}", "{0} = {1}[:]", "{0} = {1}[...]", "{0} = {1}.real", "{0} = np.asarray({1})", "{0} = {1}.conj()"),
    *("{0} = {1}.ravel().reshape({1}.shape)", "{0} = {1}.T.T", "{0} = {1}.astype(float, copy=False)"),
    *("{0} = {1}.copy()", "{0} = np.array({1})", "{0} = +{1}", "{0} = {1}**1", "{0} = np.clip({1}, -9, 9)"),
    *("{0} = np.sum([{1}], axis=0)", "{0} = {1} - {1}.mean()", "{0} = {1} * table", "{0} = table.copy()"),
    *("{0} = np.zeros_like({1})", "{0} = np.zeros(x.shape)", "{0} = np.sin({1}) + {2}", "{0} = {1} + 0.3 * b * {2}"),
    *("{0} += {1}", "{0} -= 0.4 * a", "{0} *= 0.7", "{0} /= 1 + {1}**2", "{0}[...] = {1}", "{0} += table"),
    *("np.multiply({1}, 0.6, out={0})", "np.tanh({0}, out={0})", "{0} = np.add({0}, {1}, out={0})"),
    *("flat = {0}.ravel(); flat *= 0.5", "flat = {0}.reshape(-1); flat += 0.2 * b", "{0}.flatten()[:] = 0"),
    *("flat = {0}.ravel(); flat[m.ravel()] = 0.25", "flat = {0}.ravel(); {0} += 1; {1} = flat.reshape(x.shape)"),
    *("z = {0} + 1j * {1}; part = z.real; part *= 2; {2} = z.real + z.imag", "z = 1j * {0}; {1} = z.imag; z *= 0.5"),
    *("{0}[m] = 0.5", "{0}[m] = {1}[m]", "{0}[~m] *= 0.8 * b", "{0} = np.where(m, {1}, {2})", "{0} = {1} * m"),
    *("m = x > 0.37", "m = table < 0.11", "m = ~m", "m &= x < 0.83", "m ^= x > 0.61", "m = m + (x < 0.21)"),
    *("k = m; k |= x > 0.71", "m = m * (x > 0.13)", "{0} = 0.5 * np.sum([m, x > 0.53], axis=0)"),
    *("{0} = 0.5 * sum([m, x > 0.47])", "{0} = 1.0 * (np.where(m, 2, 1) & 2)", "{0} = 0.5 * ~(1 * m)"),
    *("k = np.zeros_like(m); k[x > 0.57] = 0.5; {0} = 1.0 * k", "k = 2 * m; k[x > 0.29] = 1.5; {0} = 1.0 * k"),
    *("{0} = {1} * max(b, 0.9)", "{0} = {1} + min(a, 2 * b, 1.1)", "{0} = {1} if a > 1.1 else {1} + (a - 1.1) * {2}"),
    *("if b < 0.9: {0} *= 0.1 + b", "if a < 0: raise ValueError(f'{{a}}')", "if m.any(): {0}[m] = 0.4 * b"),
    *("{0}[np.where(m)] = 0.3 * a", "k = np.nonzero(m); {0}[k] = b * {1}[k]", "{0}[m] = table[m] * b"),
    "if x.ndim == 1 and len(x) < 99: {0} = np.array([e * b if e < 0.45 else 0.45 * b for e in {1}])",
    *("{0} = np.interp(0.3 * a * {1}, [-9, -1, 0.2, 9], [0, 0.1, 0.3, 1])", "{0} = np.full(x.shape, 0.2 * b)"),
    *(
        "if x.ndim == 1: {0} = np.stack([{1}, {2}], -1) @ np.array([0.3, 0.2 * b])",
        "np.divide({1}, 1 + b, out={0}, where=m)",
    ),
    *("if x.ndim == 1: {0} = np.cos({1}[..., None] * np.linspace(0, 0.5 * b, 11)).mean(-1)", "{0}[:2] = 0.4 * a"),
    *("{0} = np.convolve({1}.ravel(), [0.2, 0.5 * b, 0.1], 'same').reshape(x.shape)", "{0} = np.roll({1}, 5)"),
    *("{0} = np.cumsum({1}).reshape(x.shape) / x.size", "{0} = {1} / (1 + np.max({2} ** 2))", "{0} = {1}[::-1] + 0"),
    *("{0}[1:] += 0.3 * np.diff({1}, axis=0)", "{0} = {1} - 0.5 * {2}.flat[3]", "part = {0}[2:]; part *= 0.5"),
    "for i in range(1, len(x) * (x.size < 99)): {0}[i] = 0.4 * b * {0}[i - 1] + 0.5 * {1}[i]",
    *("table *= 0.5", "table[table > 0.3] = 0.3", "x *= 0.9"),
]
names = st.sampled_from("uvw")
statements = st.builds(str.format, st.sampled_from(STATEMENTS), names, names, names)
TEMPLATE = """
def model(x, a, b):
    table, t = captured.copy(), x + 0
    u, v, w, m = a * x, np.cos(b * x), x + 0.5, x > 0.43
    {}
    return 20 * (a + b * t) + u + 0.7 * v + 0.4 * w + 0.3 * m
"""


def model_of(lines, shape):
    scope = {"np": np, "captured": np.sin(np.arange(np.prod(shape))).reshape(shape)}
    exec(TEMPLATE.format("\n    ".join(lines)), scope)
    return scope["model"]


def test_compiled_fit_of_a_random_program_is_the_plain_one():
    compiled = []

    @settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
    @given(st.lists(statements, min_size=3, max_size=9), st.sampled_from(SHAPES))
    def check(lines, shape):
        model, x = model_of(lines, shape), np.linspace(0, 1, np.prod(shape)).reshape(shape)
        y = model(x.copy(), 1.2, 0.8) + 0.01 * np.cos(977 * x)
        expected = ff.fit(plain(model), x, y, (1, 1))
        for result in (ff.fit(model, x, y, (1, 1)), ff.fit(model, x, y, (1, 1)), ff.Fitter(model, (1, 1)).fit(x, y)):
            assert_allclose(result.params, expected.params, rtol=1e-7)
            assert_allclose(result.stderr, expected.stderr, rtol=1e-4)
        compiled.append(result.compiled)

    check()
    print(f"{sum(compiled)} of {len(compiled)} compiled")
    assert np.mean(compiled) > 0.5


@pytest.mark.parametrize("shape", [(24,), (4, 6)])
def test_each_write_to_a_stand_in_is_followed_or_refused(shape):
    """Without any comparison with the function, as inside ``@njit``."""
    x, followed = np.linspace(0, 1, 24).reshape(shape), 0
    for statement in (each for each in STATEMENTS if "np.zeros(" not in each and "= table.copy" not in each):
        for order in ("uvw", "vwu"):
            model = model_of([statement.format(*order), "u += 1; v *= 2; w -= a"], shape)
            try:
                traced = trace_model(model, x, 2, None)
            except Untraceable:
                continue
            inputs = [array.reshape(-1) for array in traced.inputs]
            found = value_by_numpy(traced.recipe, (1.2, 0.8), traced.constants, inputs)
            assert_allclose(found, model(x.copy(), 1.2, 0.8).ravel(), rtol=1e-13, err_msg=statement)
            followed += 1
    assert followed > 1.5 * len(STATEMENTS)
