"""A batch's intervals and derived values are those of its rows."""

import math
import pickle
import warnings

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfit as ff

pytestmark = pytest.mark.filterwarnings("ignore::fastfit.FitWarning")
decay, hill = ff.models.decay, ff.models.hill
X, DOSES, START = np.linspace(0, 5, 16), np.geomspace(0.5, 100, 16), (8, 1, 1)
NOISE = np.random.default_rng(0).normal(size=(14, 16))
Y = decay(X, 9, 0.8, 0.2) + 0.3 * NOISE
Y[3, 2] = np.nan
RESPONSES = hill(DOSES, 0, 100, 1.5, 1) + 5 * NOISE
COUNTS = np.random.default_rng(1).poisson(decay(X, 20, 1.2, 0.3), (14, 16))
FLOOR = {"c": (0, None)}


def plain(x, a, b, c):
    return np.array([a * math.fsum([math.exp(-b * t)]) + c for t in x.tolist()])


BATCHES = {
    "plain": lambda: ff.fit_many(decay, X, Y.reshape(2, 7, 16), START),
    "bounds": lambda: ff.fit_many(decay, X, Y, START, sigma=0.3, bounds={"c": (np.linspace(-0.1, 0.2, 14), None)}),
    "domain": lambda: ff.fit_many(hill, DOSES, RESPONSES, (0, 100, 1, 1)),
    "uneven": lambda: ff.fit_many(
        decay, [X[: 16 - k // 2] for k in range(14)], [Y[k, : 16 - k // 2] for k in range(14)], START, bounds=FLOOR
    ),
    "counts": lambda: ff.fit_many(decay, X, COUNTS, START, loss="poisson"),
    "huber": lambda: ff.fit_many(hill, DOSES, RESPONSES, (0, 100, 1, 1), loss="huber"),
    "mm": lambda: ff.fit_many(decay, X, Y, START, loss="mm"),
    "quantile": lambda: ff.fit_many(decay, X, Y, START, loss="quantile", quantile=0.6, bounds=FLOOR),
    "ties": lambda: ff.fit_many(decay, X, Y, START, tied={"b": lambda c: 0.7 + c / 2}, bounds=FLOOR),
    "priors": lambda: ff.fit_many(decay, X, Y, START, priors={"b": (0.8, 0.05)}, bounds=FLOOR),
    "absolute priors": lambda: ff.fit_many(decay, X, Y, START, sigma=0.3, priors={"b": (0.8, 0.05)}, bounds=FLOOR),
    "global": lambda: ff.fit_many(decay, X[:4], Y[:, :4] + NOISE[:, 4:8], START, shared=["b"], fixed={"c": 0.2}),
    "global with bounds": lambda: ff.fit_many(decay, X, Y, START, shared=["b"], bounds=FLOOR | {"b": (0.79, 2)}),
    "sigma_x": lambda: ff.fit_many(decay, X, Y[:3], START, sigma=0.1, sigma_x=0.25),
    "powers": lambda: ff.fit_many(ff.models.polynomial(6), 1990 + 5 * X, Y[:3]),
    "Python": lambda: ff.fit_many(plain, X, Y[:4], START, bounds=FLOOR),
}


def of_each_row(batch, member):
    found = {place: member(batch[place]) for place in np.ndindex(batch.shape) if batch.success[place]}
    blank = np.full(np.shape(next(iter(found.values()))), np.nan)
    return np.reshape([found.get(place, blank) for place in np.ndindex(batch.shape)], batch.shape + blank.shape)


@pytest.mark.parametrize("kind", BATCHES)
def test_they_agree_with_each_row(kind):
    batch = BATCHES[kind]()
    profiled = kind in ("bounds", "uneven", "ties", "counts", "absolute priors", "plain")
    for method in ("auto", "covariance", *["profile"] * profiled):
        expected = of_each_row(batch, lambda row, method=method: row.interval(0.95, method))
        assert_allclose(batch.interval(0.95, method), expected, rtol=2e-4, atol=1e-6, err_msg=method)
    expected = of_each_row(batch, lambda row: row.derived(lambda *params: params[0] / params[1] + params[2]))
    assert_allclose(np.stack(batch.derived(lambda *params: params[0] / params[1] + params[2]), -1), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "func",
    [
        lambda b: math.log(2) / b,
        lambda a, b: a if b > 0.8 else -a,
        lambda a, b: np.max([a, 11 * b]),
        lambda a, b: a - np.mean([a, b]),
        lambda a, b: np.array([a, a * b]),
        lambda a, b: a * np.exp(-b * np.arange(13)),  # as many values as there are rows
        lambda: 3.0,
    ],
)
def test_any_function_that_a_row_takes_will_do(func):
    batch = ff.fit_many(decay, X, Y, START)
    expected = of_each_row(batch, lambda row: np.array(row.derived(func)))
    assert_allclose(np.stack(batch.derived(func), 1), expected, rtol=1e-6)


def test_a_function_of_arrays_is_not_called_for_each_row():
    calls = []
    ff.fit_many(decay, X, np.tile(Y, (50, 1)), START).derived(lambda b: calls.append(b) or 1 / b)
    assert len(calls) < 30


def test_the_bootstrap_and_bad_arguments():
    batch = ff.fit_many(decay, X, Y[:2], START)
    assert_array_equal(
        batch.interval(method="bootstrap", samples=20)[1], batch[1].interval(method="bootstrap", samples=20)
    )
    for arguments, words in (((95,), "level"), ((0.9, "minos"), "method")):
        with pytest.raises(ValueError, match=words):
            batch.interval(*arguments)
    with pytest.raises(ValueError, match="lasso"):
        ff.fit_many(ff.models.line, X, Y[:2], lasso=1.0).interval()


def test_a_profile_warns_once():
    batch = BATCHES["bounds"]()
    with warnings.catch_warnings(record=True, action="always") as caught:
        batch.interval(0.95)
        batch.interval(0.95, "profile")
    assert len(caught) == 1 and "bound" in str(caught[0].message)


def test_lazy_empty_and_failed_batches():
    batch, lazy = (ff.fit_many(decay, X, rows, START, bounds=FLOOR) for rows in (Y, da.from_array(Y, (3, 16))))
    for each in (lazy, lazy.compute()):
        assert_allclose(each.interval(0.95), batch.interval(0.95), rtol=1e-4)
        assert_allclose(np.array(each.derived(lambda b: 1 / b)), batch.derived(lambda b: 1 / b), rtol=1e-6)
    assert ff.fit_many(decay, X, Y[:0], START).interval().shape == (0, 3, 2)
    assert np.isnan(ff.fit_many(decay, X, Y[3:4], START).derived(lambda b: b)).all()


def test_a_pickle_without_its_data_keeps_within_the_bounds():
    batch = ff.fit_many(decay, X, np.tile(Y[:3], (3000, 1)), START, bounds=FLOOR)
    expected = np.maximum(batch.interval(0.99, "covariance"), [[-np.inf], [-np.inf], [0]])
    assert_allclose(pickle.loads(pickle.dumps(batch)).interval(0.99), expected)
