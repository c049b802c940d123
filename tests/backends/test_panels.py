"""Long rows of a large batch take their first steps on a few nodes, and end where they would have alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff
from fastfit.api.calls import read_call
from fastfit.backends.local import LOCKSTEP_PAYS
from fastfit.backends.panels import Rules, panels_for
from fastfit.models import gaussian
from tests.routes import decay

X = np.linspace(0, 6, 301)
FEW = 60  # rows, which a batch fits one at a time
pytestmark = pytest.mark.filterwarnings("ignore::fastfit.FitWarning")


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr("fastfit.backends.local.PANELS_PAY", 0)


def rows_of(model, x, true, scatter=0.1, noise=0.05):
    rng = np.random.default_rng(0)
    params = np.array(true)[:, None, None] * (1 + scatter * rng.uniform(-1, 1, (len(true), FEW, 1)))
    return model(x, *params) + noise * rng.normal(size=(FEW, len(x)))


def assert_as_alone(model, x, rows, start, arrange=np.asarray, **options):
    """Returns both batches."""
    alone = ff.fit_many(model, x, arrange(rows), start, **options)
    many = ff.fit_many(model, x, arrange(np.resize(rows, (LOCKSTEP_PAYS + FEW, len(x)))), start, **options)
    assert_array_equal(many.status[:FEW], alone.status)
    assert_array_equal(many.params[:FEW], many.params[FEW : 2 * FEW])
    apart = abs(many.params[:FEW] - alone.params) - 1e-12 * abs(alone.params)
    assert not (apart > 1e-5 * alone.stderr).any()
    assert_allclose(many.stderr[:FEW], alone.stderr, 1e-4, 1e-12)
    assert_allclose(many.chi2[:FEW], alone.chi2, 1e-6, 1e-20)
    return many, alone


def panels(model, x, start, **options):
    return panels_for(read_call(model, x, model(x, *start), start, options).source, np.array(start, float))


@pytest.mark.parametrize("x", [X, np.geomspace(1e-3, 6, 301), np.repeat(X[::20], 20)[:301]])
def test_the_nodes_sum_polynomials_as_the_points_do(x):
    weights, edges = 1 + np.cos(np.arange(301)) ** 2, np.array([0, 128, 256, 296, 301])
    rules = Rules(x, weights, edges)
    for power in range(16):
        sums = np.add.reduceat(weights**2 * x**power, edges[:-1])
        assert_allclose((rules.shares**2 * rules.nodes**power).sum(axis=1), sums, 1e-9)


@pytest.mark.parametrize("x", [X, X[::-1], np.geomspace(1e-3, 6, 1001), np.repeat(X[::20], 20), np.arange(257) // 40])
@pytest.mark.parametrize("weighted", [False, True])
def test_rows_end_as_they_do_alone_and_in_as_few_steps(x, weighted):
    options = {"sigma": 0.05 * (1 + np.cos(np.arange(len(x))) ** 2)} if weighted else {}
    assert panels(decay, x, (2.5, 1, 0.8), **options).nodes.size < 0.3 * len(x)
    many, alone = assert_as_alone(decay, x, rows_of(decay, x, (3, 0.8, 1)), (2.5, 1, 0.8), **options)
    assert many.iterations[:FEW].mean() < alone.iterations.mean() + 0.5


@pytest.mark.parametrize(
    "options",
    [
        {"arrange": np.float32},
        {"arrange": lambda rows: (1000 * rows).astype(np.int16)},
        {"arrange": lambda rows: rows.T.copy(), "axis": 0},
        {"arrange": lambda rows: rows + 1e7},
        {"bounds": {"b": (0.8, 2)}},
        {"fixed": {"c": 1.0}},
        {"max_iter": 2},
    ],
)
def test_any_layout_and_options(options):
    assert_as_alone(decay, X, rows_of(decay, X, (3, 0.8, 1)), (2.5, 1, 0.8), **options)


def test_rows_without_noise():
    assert_as_alone(decay, X, rows_of(decay, X, (3, 0.8, 1), noise=0), (2.5, 1, 0.8))


@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
def test_gaps_and_infinities_concern_their_own_rows(nan_policy):
    rows = rows_of(decay, X, (3, 0.8, 1))
    rows[1, 0] = rows[2, 150] = rows[3, -1] = np.nan
    rows[4, 7], rows[5] = np.inf, 0
    assert_as_alone(decay, X, rows, (2.5, 1, 0.8), nan_policy=nan_policy)


@pytest.mark.parametrize("width", [0.02, 0.06, 0.2])
def test_rows_far_sharper_than_the_start_are_not_judged_by_the_nodes(width):
    assert panels(gaussian, X, (2, 3, 1, 1))
    assert_as_alone(gaussian, X, rows_of(gaussian, X, (5, 3, width, 1)), (2, 3, 1, 1))


def test_a_model_that_is_not_smooth_along_the_points_gets_none():
    assert panels(lambda x, a, knee: a * np.maximum(x - knee, 0), X, (1, 3)) is None
    assert panels(lambda x, a, w: a * np.sin(w * x), X, (1, 60)) is None
    assert panels(gaussian, np.random.default_rng(0).permutation(X), (2, 3, 0.2, 1)) is None
