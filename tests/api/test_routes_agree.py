"""Every route gives a hard case the same answer, status and warning, but where the manual gives a reason.

`ROUTES` reduces each way of asking to an `Answer`, `CASES` holds the problems with the answers that they should get,
and `DIFFERENCES` holds the exceptions. One test crosses the first two.
"""

import itertools
import re
import warnings
from collections.abc import Callable
from functools import cache, partial
from types import FunctionType
from typing import NamedTuple

import dask
import dask.array as da
import mpmath
import numba
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import OptimizeWarning, linprog

import fastfit as ff
from fastfit import Status
from tests.routes import NOISE, START, X, Y, by_scipy, decay, plain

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


def fails(status):
    return lambda case: Answer(status)


def scipy_answer(model, x, y, p0, **keywords):
    params, cov = by_scipy(model, x, y, p0, **keywords)
    return Answer(params=params, stderr=np.sqrt(cov.diagonal()))


def as_scipy(case, **changes):
    case = case._replace(**changes)
    return scipy_answer(case.model, case.x, case.y, case.p0, **scipy_keywords(case))


def with_errors_of_fit(case, params, warning=None):
    """For errors that no peer defines as the manual does."""
    return Answer(params=params, stderr=ask("fit", case).stderr, warning=warning)


def in_units(x=1.0, y=1.0, expect=None, sigma=None):
    """The usual decay in other units, which scale the answer and change nothing else."""
    units = np.array([y, 1 / x, y])

    def scaled(case):
        usual = scipy_answer(decay, X, Y, START)
        return Answer(params=usual.params * units, stderr=usual.stderr * units)

    return Case(expect or scaled, x=X * x, y=Y * y, p0=tuple((START * units).tolist()), sigma=sigma)


def exactly(case):
    """Linear least squares in 100 digits, to a tolerance that only a refined solution meets."""
    with mpmath.workdps(100):
        design = mpmath.matrix([[case.model(mpmath.mpf(x), *unit) for unit in np.eye(3).tolist()] for x in case.x])
        y, inverse = mpmath.matrix(case.y.tolist()), (design.T * design) ** -1
        params = inverse * design.T * y
        variance = mpmath.norm(y - design * params) ** 2 / (len(y) - 3)
        stderr = [mpmath.sqrt(variance * inverse[k, k]) for k in range(3)]
    return Answer(params=np.array(list(params), float), stderr=np.array(stderr, float), rtol=1e-10)


def without_c(case):
    """The fit of a and b alone."""
    free = scipy_answer(lambda x, a, b: case.model(x, a, b, case.p0[2]), case.x, case.y, case.p0[:2])
    return Answer(params=[*free.params, case.p0[2]], stderr=[*free.stderr, 0.0])


def only_b(case):
    """Either of a and c can make up for the other. Each still takes a degree of freedom."""
    rest, points = without_c(case), len(case.y)
    stderr = rest.stderr[1] * np.sqrt((points - 2) / (points - 3))
    return Answer(params=[ANY, rest.params[1], ANY], stderr=[np.inf, stderr, np.inf], warning=UNDETERMINED)


def through_the_points(case):
    return with_errors_of_fit(case, as_scipy(case, sigma=1.0).params, NO_FREEDOM)


def without_the_gap(case):
    return scipy_answer(decay, X[~np.isnan(case.y)], Y[~np.isnan(case.y)], START)


def robustly(case):
    return with_errors_of_fit(case, as_scipy(case).params)


def as_rlm(norm, case):
    peer = sm.RLM(case.y, np.vander(case.x, 3, increasing=True), norm).fit(tol=1e-13, maxiter=500, conv="coefs")
    return Answer(params=peer.params, stderr=peer.bse)


def as_linear_program(case):
    dual = linprog(-case.y, A_eq=np.vander(case.x, 3, increasing=True).T, b_eq=np.zeros(3), bounds=(-1, 1))
    return with_errors_of_fit(case, -dual.eqlin.marginals)


def as_glm(case):
    peer = sm.GLM(case.y, np.vander(case.x, 3, increasing=True), sm.families.Poisson()).fit(tol=1e-13)
    return Answer(params=peer.params, stderr=peer.bse)


# The cases


def peak(x, a, b, c):
    return a * np.exp(-(((x - b) / c) ** 2))


def root(x, a, b, c):
    return a * np.sqrt(x + b) + c


def redundant(x, a, b, c):
    return a * np.exp(-b * x + c)


def quadratic(x, a, b, c):
    return a + b * x + c * x**2


def log_quadratic(x, a, b, c):
    return np.exp(a + b * x + c * x**2)


def dependent(x, a, b, c):
    return a + b * x + 2 * c


def nearly_dependent(x, a, b, c):
    """At small whole numbers its columns are exact, so any error is the solver's."""
    return a + b * x + c * (x + x**3 / 2**34)


def with_value(values, value):
    return np.where(np.arange(len(values)) == 4, value, values)


def with_loss(loss):
    return Case(robustly, y=Y + OUTLIERS, options={"loss": loss, "scale": 0.01, "tuning": 2.0})


def with_own_scale(loss, expect):
    return Case(expect, quadratic, y=quadratic(X, *START) + NOISE + OUTLIERS, options={"loss": loss})


INDEX = np.arange(30.0)
OUTLIERS = 0.3 * (INDEX % 11 == 5)
PEAK = peak(X, 3, 2, 0.5) + NOISE
COUNTS = np.random.default_rng(0).poisson(log_quadratic(X, 2, 1, -0.5)).astype(float)
INVALID_DATA, INVALID_START = fails(Status.INVALID_DATA), fails(Status.INVALID_START)

CASES = {
    "ordinary": Case(as_scipy),
    "ordinary, with sigma": Case(as_scipy, sigma=0.02),
    # Bad starts
    "start is NaN": Case(INVALID_START, p0=(2.0, np.nan, 0.1)),
    "start outside the bounds": Case(INVALID_START, options={"bounds": (0, [9, 0.5, 9])}),
    "start outside the domain": Case(fails(Status.NOT_FINITE), root, p0=(1.0, -2.0, 0.0)),
    "start overflows": Case(fails(Status.NOT_FINITE), p0=(2.0, -500.0, 0.1)),
    "start far off": Case(partial(as_scipy, p0=START), p0=(500.0, 8.0, -100.0)),
    "start without effect": Case(partial(as_scipy, p0=(3, 2, 0.5)), peak, y=PEAK, p0=(1.0, 50.0, 0.5)),
    "max_iter": Case(fails(Status.MAX_ITERATIONS), p0=(9.0, 9.0, 9.0), options={"max_iter": 2}),
    # Extreme scales: the limit of y, and of y/sigma, is 1e±130
    "y 1e140": in_units(y=1e140, expect=INVALID_DATA),
    "y 1e-140": in_units(y=1e-140, expect=INVALID_DATA),
    "y 1e160": in_units(y=1e160, expect=INVALID_DATA),
    "y 1e-132": in_units(y=1e-132, expect=INVALID_DATA),
    "y 1e140, linear": Case(INVALID_DATA, quadratic, y=Y * 1e140),
    "one y 1e140": Case(INVALID_DATA, y=with_value(Y, 1e140)),
    "y/sigma 1e140": in_units(y=1e70, sigma=1e-70, expect=INVALID_DATA),
    "y/sigma 1e-140": in_units(y=1e-70, sigma=1e70, expect=INVALID_DATA),
    "y 1e100": in_units(y=1e100),
    "y 1e-100": in_units(y=1e-100),
    "x 1e100": in_units(x=1e100),
    "x 1e-100": in_units(x=1e-100),
    "x 1e40, y 1e100": in_units(x=1e40, y=1e100),
    "x 1e100, y 1e-100": in_units(x=1e100, y=1e-100),
    "x 1e-100, y 1e100": in_units(x=1e-100, y=1e100),
    "x 1e-40, y 1e-100": in_units(x=1e-40, y=1e-100),
    # Ill conditioning
    "polynomial in years": Case(exactly, quadratic, 2000 + INDEX),
    "polynomial in day numbers": Case(exactly, quadratic, 60_000 + INDEX),
    "polynomial in timestamps": Case(exactly, quadratic, 1.7e9 + 60 * INDEX),
    "nearly dependent columns": Case(exactly, nearly_dependent, INDEX),
    # Undetermined parameters
    "redundant parameter": Case(only_b, redundant),
    "dependent columns": Case(only_b, dependent),
    # Constraints
    "active bound": Case(as_scipy, options={"bounds": (0, [9, 1.2, 9])}),
    "active bound, linear": Case(as_scipy, quadratic, options={"bounds": (-9, [9, 9, 0.15])}),
    "start on a bound": Case(as_scipy, p0=(2.0, 1.0, 0.0), options={"bounds": (0, 9)}),
    "fixed parameter": Case(without_c, p0=(2.0, 1.0, 0.4), options={"fixed": {"c": 0.4}}),
    # Few points
    "no freedom": Case(through_the_points, x=X[::10], y=Y[::10]),
    "no freedom, with sigma": Case(as_scipy, x=X[::10], y=Y[::10], sigma=0.02),
    "no freedom, linear": Case(through_the_points, quadratic, X[::10], Y[::10]),
    "too few points, linear": Case(fails(Status.TOO_FEW_POINTS), quadratic, X[:2], Y[:2]),
    "too few points": Case(fails(Status.TOO_FEW_POINTS), x=X[:2], y=Y[:2]),
    # Bad data
    "NaN in y": Case(INVALID_DATA, y=with_value(Y, np.nan)),
    "NaN in x": Case(INVALID_DATA, x=with_value(X, np.nan)),
    "infinity in x": Case(INVALID_DATA, x=with_value(X, np.inf)),
    "sigma of zero": Case(INVALID_DATA, sigma=0.0),
    "NaN omitted": Case(without_the_gap, y=with_value(Y, np.nan), options={"nan_policy": "omit"}),
    "negative count": Case(INVALID_DATA, y=with_value(COUNTS, -1), options={"loss": "poisson"}),
    # Losses
    **{loss: with_loss(loss) for loss in ("huber", "soft_l1", "cauchy", "arctan")},
    "huber, own scale": with_own_scale("huber", partial(as_rlm, sm.robust.norms.HuberT())),
    "tukey, own scale": with_own_scale("tukey", partial(as_rlm, sm.robust.norms.TukeyBiweight())),
    "absolute": with_own_scale("absolute", as_linear_program),
    "poisson": Case(as_glm, log_quadratic, y=COUNTS, p0=(1.0, 0.5, -0.2), options={"loss": "poisson"}),
}


# The differences that the manual gives a reason for


class Difference(NamedTuple):
    """``routes`` and ``cases`` match whole names. ``instead(case, answer)`` is what those routes say."""

    routes: str
    cases: str
    instead: Callable
    reason: str


NOTHING_DETERMINED = Answer(params=[ANY] * 3, stderr=[np.inf] * 3, warning=UNDETERMINED)
# Each applies to the answer that those above it have left.
DIFFERENCES = [
    Difference(
        ".*plain",
        "polynomial in (years|day numbers)|nearly dependent columns",
        lambda case, answer: answer._replace(rtol=1e-5),
        "linear.md: refinement is for a model that is recognised as linear, from its formula",
    ),
    Difference(
        ".*Dask|batch(?!.*plain).*",
        "nearly dependent columns",
        lambda case, answer: answer._replace(rtol=1e-8),
        "linear.md: on Dask nothing is refined, and in a batch only a row that would have under eight digits",
    ),
    Difference(
        ".*plain|solve.*",
        "polynomial in timestamps",
        lambda case, answer: NOTHING_DETERMINED,
        "linear.md: a polynomial is solved in a Chebyshev basis only if it compiles, and not by `solve`",
    ),
    Difference(
        "solve.*",
        "start without effect",
        lambda case, answer: NOTHING_DETERMINED,
        "loops.md: `solve` is local, and does not rescue a bad start",
    ),
    Difference(
        "solve.*",
        ".*",
        lambda case, answer: (
            Answer(Status.INDETERMINATE) if answer.warning == UNDETERMINED else answer._replace(warning=None)
        ),
        "loops.md: `solve` speaks only by its status, which is INDETERMINATE if a parameter is undetermined",
    ),
    Difference(
        "curve_fit.*",
        ".*",
        lambda case, answer: answer._replace(stderr=[np.inf] * 3) if answer.warning else answer,
        "porting.md: as in SciPy, all of `pcov` is infinite where it cannot be estimated",
    ),
    Difference(
        "curve_fit.*",
        "huber|soft_l1|cauchy|arctan",
        lambda case, answer: as_scipy(case),
        "porting.md: under a loss the errors are SciPy's, where those of `fit` allow for the loss",
    ),
]


@cache
def right_answer(name):
    return CASES[name].expect(CASES[name])


def expected_of(route, name):
    answer = right_answer(name)
    for difference in DIFFERENCES:
        if re.fullmatch(difference.routes, route) and re.fullmatch(difference.cases, name):
            answer = difference.instead(CASES[name], answer)
    return answer


CELLS = [
    pytest.param(name, route, id=f"{name} by {route}")
    for name, route in itertools.product(CASES, ROUTES)
    if not route.startswith("curve_fit") or scipy_keywords(CASES[name])
]


@pytest.mark.parametrize(("name", "route"), CELLS)
def test_a_route_gives_the_right_answer(name, route):
    case, expected = CASES[name], expected_of(route, name)
    answer = ask(route, case)
    assert (answer.status, answer.warning) == (expected.status, expected.warning)
    if expected.status == Status.CONVERGED:
        known = ~np.isnan(expected.params)
        assert_allclose(answer.params[known], np.array(expected.params)[known], expected.rtol, err_msg="params")
        assert_allclose(answer.stderr, expected.stderr, 1e-4, err_msg="stderr")


def test_the_plain_routes_are_not_compiled_and_the_others_are():
    for model in {case.model for case in CASES.values()}:
        assert ff.Fitter(unseen(model)).compiled
        assert not ff.Fitter(plain(unseen(model))).compiled


def test_loading_a_streamed_array_is_noticed():
    with pytest.raises(AssertionError, match="loaded whole"):
        streamed(Y).compute(scheduler="synchronous")
