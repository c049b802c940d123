"""A fit in a vector lane has the outcome that the solver alone gives it, whether or not it ends there."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastfit.api.calls import read_call
from fastfit.backends.local import LOCKSTEP_PAYS
from fastfit.models import gaussian
from fastfit.records.layouts import OBSERVED
from tests.routes import decay

ROWS, POINTS = 400, 13
X = np.linspace(0, 6, POINTS)
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(ROWS, POINTS)) * np.geomspace(1e-13, 1, ROWS)[:, None]
SIGMA = RNG.uniform(0.5, 2, (ROWS, POINTS))
SIGMA[3, 4], SIGMA[5, 0] = -1, 0
MASK = RNG.random((ROWS, POINTS)) < np.linspace(0, 0.8, ROWS)[:, None]


def rows_of(model, true):
    rows = model(X, *true) + NOISE
    rows[10, 3], rows[11, 12], rows[12], rows[13], rows[14] = np.nan, np.inf, 0, 2, 1e140 * rows[14]
    return rows


@pytest.mark.parametrize(
    ("model", "true", "start"),
    [(decay, (3, 0.8, 1), (2.5, 1, 0.8)), (decay, (3, 0.8, 0), (2, 1, 0)), (gaussian, (3, 3, 1, 1), (2, 3.2, -1.3, 1))],
)
@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({}, {}),
        ({"nan_policy": "omit"}, {}),
        ({"bounds": (-2, 3.01)}, {}),
        ({"fixed": 3.0}, {}),
        ({"max_iter": 7}, {}),
        ({"tol": 1e-3}, {}),
        ({}, {1: SIGMA}),
        ({}, {2: MASK}),
    ],
)
def test_every_field_is_the_solvers(model, true, start, options, columns):
    if "bounds" in options:
        start = np.minimum(start, 2.9)
    if "fixed" in options:
        options = {"fixed": {model.__code__.co_varnames[1]: options["fixed"]}}
    problem = read_call(model, X, model(X, *true), start, dict(options))
    given = dict(enumerate(problem.source.columns)) | {OBSERVED: rows_of(model, true)} | columns
    source = problem.source.with_columns(list(given.values()), POINTS)
    bounds = np.broadcast_to(problem.bounds, (ROWS, *problem.bounds.shape))
    alone, lanes = (source.solve_rows(problem.settings, bounds, batch=batch) for batch in (0, LOCKSTEP_PAYS))

    decided = (alone["spread"] > 1e-20) | ("max_iter" not in options)  # rounding sets the path on a flat row
    for name in ("status", "used", "dof", "spread", "fingerprint", "scale", "rounding"):
        assert_array_equal(lanes[name][decided], alone[name][decided], name)
    clear = (alone["status"] == 0) & (alone["chi2"] > 1e-14) & (alone["dof"] > 0) & (alone["iterations"] < 30)
    assert clear.sum() > 30
    alone, lanes = alone[clear], lanes[clear]
    for name in ("flags", "flag", "origin"):
        assert_array_equal(lanes[name], alone[name], name)
    alike = lanes["iterations"] == alone["iterations"]  # rounding can decide on one more
    assert alike.mean() > 0.98
    alone, lanes = alone[alike], lanes[alike]
    for name in ("chi2", "cost", "squares", "variance", "inflation", "inverse", "params"):
        assert_allclose(lanes[name], alone[name], 1e-6, 1e-12, err_msg=name)
    assert_allclose(lanes["distance"], alone["distance"], 0.1, 1e-8)
