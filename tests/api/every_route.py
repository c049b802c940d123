"""Each way of asking for a fit, reduced to an `Answer`."""

import itertools
import re
import warnings
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import NamedTuple

import dask
import dask.array as da
import numba
import numpy as np
from numpy.testing import assert_array_equal
from scipy.optimize import OptimizeWarning

import fastfit as ff
from fastfit import Status
from tests.routes import NOISE, START, X, Y, decay, plain

UNDETERMINED, NO_FREEDOM = "undetermined", "no degrees of freedom"
ANY = np.nan  # an expected parameter that the data leave open
LOCKSTEP_ROWS = 2000  # from which a batch has a fit in each vector lane


class Answer(NamedTuple):
    """What any route has to say. A failure is only its status."""

    status: Status = Status.CONVERGED
    params: object = None
    stderr: object = None
    warning: str | None = None
    rtol: float = 1e-6  # within which an expected answer's parameters must be met


class Case(NamedTuple):
    """The arguments of `fit`, and ``expect(case)``, which gives the right `Answer`."""

    expect: Callable
    model: Callable = decay
    x: np.ndarray = X
    y: np.ndarray = Y
    p0: tuple = START
    sigma: float | None = None
    options: dict = {}  # noqa: RUF012


# The routes


def by_fit(case):
    result = ff.fit(case.model, case.x, case.y, case.p0, sigma=case.sigma, **case.options)
    return Answer(result.status, result.params, result.stderr)


def by_fitter(case):
    result = ff.Fitter(case.model, case.p0, **case.options).fit(case.x, case.y, sigma=case.sigma)
    return Answer(result.status, result.params, result.stderr)


def scipy_keywords(case):
    """The options in SciPy's words, or None if it has none for them."""
    options = dict(case.options)
    keywords = {"sigma": case.sigma, "absolute_sigma": case.sigma is not None}
    if "max_iter" in options:
        keywords["maxfev"] = options.pop("max_iter")
    if "fixed" in options:
        fixed = options.pop("fixed")
        keywords["bounds"] = [[fixed.get(name, side) for name in "abc"] for side in (-np.inf, np.inf)]
    if "scale" in options and options["loss"] != "tukey":
        keywords |= {"loss": options.pop("loss"), "f_scale": options.pop("scale") * options.pop("tuning")}
    return None if "loss" in options else keywords | options


def by_curve_fit(case):
    try:
        params, cov = ff.curve_fit(case.model, case.x, case.y, case.p0, **scipy_keywords(case))
    except TypeError as error:  # SciPy's class for this one fault
        if "must not exceed the number of data points" not in str(error):
            raise
        return Answer(Status.TOO_FEW_POINTS)
    return Answer(Status.CONVERGED, params, np.sqrt(cov.diagonal()))


def solve(fitter, x, y, params, sigma, cov):
    return fitter.solve(x, y, params, sigma, cov)


def by_solve(case, call=solve):
    params, cov = np.array(case.p0, float), np.zeros((3, 3))
    status = call(ff.Fitter(case.model, **case.options), case.x, case.y, params, case.sigma, cov)
    if status != Status.CONVERGED:
        assert_array_equal(params, case.p0)
    return Answer(Status(status), params, np.sqrt(cov.diagonal()))


def by_batch(case, rows, lazy=False, own_starts=False):
    """The last of that many copies, which must all end alike."""
    y, p0 = np.tile(case.y, (rows, 1)), np.tile(case.p0, (rows, 1)) if own_starts else case.p0
    y = da.from_array(y, chunks=(1, -1)) if lazy else y
    batch = ff.fit_many(case.model, case.x, y, p0, sigma=case.sigma, **case.options)
    batch = batch.compute() if lazy else batch
    for member in (batch.status, batch.params, batch.stderr):
        assert_array_equal(member[:-1], member[1:])
    return Answer(Status(batch.status[-1]), batch.params[-1], batch.stderr[-1])


def by_groups(case, listed=False):
    """Beside a longer group and a shorter one, which are left out so that they can add no warning."""
    x, y = ([np.tile(values, 2), values, values[:1]] for values in (case.x, case.y))
    options = case.options | {"sigma": case.sigma, "where": [False, True, False]}
    if listed:
        batch = ff.fit_many(case.model, x, y, case.p0, **options)
    else:
        table = {"x": np.concatenate(x), "y": np.concatenate(y), "g": np.repeat([*"abc"], [*map(len, x)])}
        mixed = np.concatenate([np.arange(len(values)) for values in x]).argsort(kind="stable")
        table = {name: column[mixed] for name, column in table.items()}
        batch = ff.fit_many(case.model, "x", "y", case.p0, data=table, by="g", **options)
    return Answer(Status(batch.status[1]), batch.params[1], batch.stderr[1])


def by_names(case):
    result = ff.fit(case.model, "x", "y", case.p0, data={"x": case.x, "y": case.y}, sigma=case.sigma, **case.options)
    return Answer(result.status, result.params, result.stderr)


class Block(np.ndarray):
    """A chunk that can be read, but not joined to the others."""

    def __array_function__(self, function, types, args, kwargs):
        assert function is not np.concatenate, "the Dask array was loaded whole"
        return super().__array_function__(function, types, args, kwargs)


def streamed(values):
    return da.from_array(values, chunks=(len(values) + 1) // 2).map_blocks(np.ndarray.view, Block, meta=values[:0])


def on_dask(route):
    """Only y is guarded: so short an x is fetched whole, as the sample on which the graph is checked."""
    return lambda case: route(case._replace(x=da.from_array(case.x), y=streamed(case.y)))


def uncompiled(route):
    return lambda case: route(case._replace(model=plain(case.model)))


def repeated(route):
    """A model that has been fitted before takes a shorter way."""

    def again(case):
        with warnings.catch_warnings(record=True):
            ff.fit(case.model, X, case.model(X, *START) + NOISE, START)
        return route(case)

    return again


# Dask arrays, @njit and the lockstep all need a compiled model.
ROUTES = {
    "fit": by_fit,
    "fit, repeated": repeated(by_fit),
    "fit, plain": uncompiled(by_fit),
    "fit, Dask": on_dask(by_fit),
    "curve_fit": by_curve_fit,
    "curve_fit, repeated": repeated(by_curve_fit),
    "curve_fit, plain": uncompiled(by_curve_fit),
    "Fitter.fit": by_fitter,
    "Fitter.fit, repeated": repeated(by_fitter),
    "Fitter.fit, plain": uncompiled(by_fitter),
    "Fitter.fit, Dask": on_dask(by_fitter),
    "solve": by_solve,
    "solve, njit": partial(by_solve, call=numba.njit(solve)),
    "solve, plain": uncompiled(by_solve),
    "batch": partial(by_batch, rows=2),
    "batch, own starts": partial(by_batch, rows=2, own_starts=True),
    "batch, large": partial(by_batch, rows=LOCKSTEP_ROWS),
    "batch, lazy": partial(by_batch, rows=2, lazy=True),
    "batch, plain": uncompiled(partial(by_batch, rows=2)),
    "batch, lazy, plain": uncompiled(partial(by_batch, rows=2, lazy=True)),
    "fit, table": by_names,
    "batch, groups": by_groups,
    "batch, unequal rows": partial(by_groups, listed=True),
    "batch, groups, plain": uncompiled(by_groups),
}

# The words by which a `ValueError` names the cause that a batch gives as a status.
REFUSALS = {
    "model is not finite": Status.NOT_FINITE,
    "points cannot determine": Status.TOO_FEW_POINTS,
    r"^p0|\bstart of\b": Status.INVALID_START,
    r"^(x|y|sigma)\b": Status.INVALID_DATA,
}
WARNINGS = {"do not determine|undetermined": UNDETERMINED, "no degrees of freedom": NO_FREEDOM}
NOT_OF_THE_ANSWER = "fits failed|slow for this model"  # a batch's count of its statuses, and its note on speed
SERIAL = itertools.count()


def kind_of(message, kinds):
    return next((kind for words, kind in kinds.items() if re.search(words, str(message))), str(message))


def unseen(model):
    """A copy that the library has not met, so that no test depends on those before it."""
    return FunctionType(model.__code__.replace(co_name=f"model_{next(SERIAL)}"), model.__globals__)


def ask(route, case):
    """The route's answer, with an exception as its status and a warning as its kind."""
    with warnings.catch_warnings(record=True) as caught, dask.config.set(scheduler="synchronous"):
        warnings.simplefilter("always")
        try:
            answer = ROUTES[route](case._replace(model=unseen(case.model)))
        except ff.FitError as error:
            answer = Answer(error.result.status)
        except ValueError as error:
            answer = Answer(kind_of(error, REFUSALS))
    messages = [str(warning.message) for warning in caught]
    kinds = [kind_of(message, WARNINGS) for message in messages if not re.search(NOT_OF_THE_ANSWER, message)]
    assert {warning.category for warning in caught} <= {ff.FitWarning, OptimizeWarning}, messages
    return answer._replace(warning=" and ".join(kinds) or None)


# The right answers
