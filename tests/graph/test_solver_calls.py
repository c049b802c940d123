"""A model that calls a solver compiles as it is written, with the values and the derivatives of the exact solution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfit as ff
from fastfit.backends.binding import source_of
from fastfit.evaluate.exact_calls import tightened
from fastfit.evaluate.one_number import AnyLength
from fastfit.evaluate.source import FITTED
from fastfit.evaluate.tracing import trace_model
from fastfit.records.settings import Settings
from tests.graph.solver_models import EQUATIONS, INTEGRALS, PARAMS, REFUSED, ROOTS, T

MODELS = {
    f"{kind}: {name}": model
    for kind, styles in {"ode": EQUATIONS, "quad": INTEGRALS, "root": ROOTS}.items()
    for name, model in styles.items()
}


@pytest.mark.parametrize("name", MODELS)
def test_values_are_scipys_and_derivatives_their_differences(name):
    model, params = MODELS[name], np.array(PARAMS)
    traced = trace_model(model, T, len(params), T.copy, start=params)
    with tightened(model, False) as exact:
        expected = np.array(AnyLength(exact)(T.copy(), *params))
    source = source_of(traced, expected.shape, [None, None, None])
    table, size = source.table(Settings(), params, True), abs(expected).max()
    assert_allclose(table[FITTED], expected.ravel(), atol=1e-6 * size)
    for slopes, step in zip(table, 1e-4 * np.eye(len(params)), strict=False):
        after, before = (source.table(Settings(), params + side * step, True)[FITTED] for side in (1, -1))
        assert_allclose(slopes, (after - before) / 2e-4, atol=2e-5 * size)


@pytest.mark.filterwarnings("ignore::fastfit.FitWarning")
@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_supported_runs_as_plain_python_and_says_why(name):
    model, cause = REFUSED[name]
    result = ff.fit(model, T, model(T, *PARAMS), PARAMS, max_iter=1)
    assert not result.compiled and cause in result.message
