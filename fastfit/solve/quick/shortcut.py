"""The way of a small, ordinary fit, for which checking and binding would cost ten times the solve.

It is a cache in front of the policy, and decides nothing itself. It packs the numbers, calls the same solver, and
reads the problem only if the result is asked about it. What is unusual in the arguments, and any outcome that the
verdict does not let stand, it leaves to the general way by returning None.
"""

from __future__ import annotations

from functools import lru_cache
from sys import getrefcount
from typing import Any

import numpy as np

from ...backends.local import MANY_POINTS
from ...evaluate.pure_formulas import keep_if_pure, recall
from ...evaluate.reuse import MOST_KEPT, REFUSED, Reusable, forget, reusable_trace
from ...evaluate.tracing import SIMPLE, STATELESS, distrust, identity, trace_model
from ...graph.leftovers import collect_young, replace_leftovers
from ...graph.nodes import Recipe
from ...graph.refusals import Untraceable
from ...graph.regression import MOST_TRACED
from ...graph.trace import Trace, run, stand_in_for
from ...graph.tracer import Tape
from ...models.formulas import Linear
from ...problem.options import DEFAULTS, USUAL, Options, are_constant, read_options
from ...problem.parameters import parameter_names, read_parameters
from ...records.solution import FLOAT
from ..fits import Fit
from .packed_fits import CheckedFit
from .packing import ARRAY, REAL, is_series, packed_floats
from .plain_shortcut import fit_plain_quickly
from .routes import Missing, Route
from .sparse_shortcut import fit_sparse_quickly

GENERAL = frozenset(("sigma_x", "tied", "priors"))  # options that only the general way reads
_staged_routes: dict[Any, Route] = {}

Found = tuple[Route, list[float]]  # with the numbers that the model captures
Call = tuple[Route, Any, tuple[str, ...], bytes, Missing]  # with the arguments of `Route.fit` but the data


@lru_cache(maxsize=512)
def _route(
    count: int, steps: Any, output: int, constants: int, options: Options | None, free: int, width: int
) -> Route:
    return Route(Recipe(count, steps, output), constants, options or USUAL, free, width)


def _staged_route(traced: Trace, options: Options | None, free: int) -> Route:
    """Each keeps its trace alive, so that no other has that identity."""
    if (route := _staged_routes.get(key := (id(traced), options, free))) is None:
        if len(_staged_routes) > MOST_KEPT:
            _staged_routes.clear()
        shape = (traced.recipe, len(traced.constants), options or USUAL, free, len(traced.inputs))
        route = _staged_routes[key] = Route(*shape, traced)
    return route


def _traced_route(
    model: Any, x: Any, start: Any, options: Options | None, free: int, traced: Trace | None
) -> Found | None:
    """With the numbers that the model captures now. None unless its graph is known to have been right."""
    if traced is not None:
        width = 0 if traced.portable else len(traced.inputs)
        if traced.whole is None:
            route = _route(*traced.recipe, len(traced.constants), options, free, width)
        else:
            route = _staged_route(traced, options, free)
        return (route, traced.constants) if (identity(model), "doubtful") in route.verified else None
    key = (len(start), len(x) if type(x) is ARRAY and x.ndim > 1 else 0, options, free)
    found: Found | None = recall(model, key)
    if found is None and (found := _trace_afresh(model, x, start, options, free)):
        keep_if_pure(model, key, found)
    return found


def _trace_afresh(model: Any, x: Any, start: Any, options: Options | None, free: int) -> Found | None:
    who, tape = identity(model), Tape(len(start))
    alone = getrefcount(tape)  # every stand-in refers to it
    width, shape = len(x) if type(x) is ARRAY and x.ndim > 1 else 0, (len(x),)
    output = run(model, tape, stand_in_for(tuple(x), tape, None) if width else tape.input(x, 0, shape), len(start))[0]
    if getrefcount(tape) > alone:
        collect_young()
        if getrefcount(tape) > alone:
            replace_leftovers(tape, start)
            tape.doubtful = True
    if tape.refusal or tape.doubtful:
        distrust(who)
    elif not (tape.saw_size or tape.flattened):
        route = _route(len(start), tuple(tape.steps), output, len(tape.constants), options, free, width)
        return (route, tape.constants) if who in route.verified else None
    return None


def _read_call(
    model: Any, x: Any, p0: Any, keywords: dict[str, Any], recipe: Recipe | None = None, traced: Trace | None = None
) -> Call | None:
    """The keywords are used up. A model of a matrix comes with its ``recipe``."""
    _, bounds, fixed = keywords.pop("sigma", None), keywords.pop("bounds", None), keywords.pop("fixed", None)
    names, (start, lower, upper), missing, free = read_parameters(model, p0, bounds, fixed)
    if not GENERAL.isdisjoint(keywords) or ARRAY in map(type, lower + upper):  # older NumPy takes one for a number
        return None
    options = read_options(keywords, model, names) if keywords else None
    if options and (options.validated or options.progress or options.jac):
        return None
    found = (
        (_route(*recipe, 0, options, free, model.width), [])
        if recipe
        else _traced_route(model, x, start, options, free, traced)
    )
    if not found:
        return None
    for index in () if found[0].needs_start else missing:
        start[index] = min(max(lower[index], 0.0), upper[index])
    numbers = found[0].packed(start, lower + upper + found[1])
    return (found[0], model, names, numbers, missing * found[0].needs_start) if numbers else None


@lru_cache(maxsize=64)
def _regression(intercept: bool, width: int) -> tuple[Any, Recipe]:
    """`models.linear` captures nothing, so it need not be traced again."""
    model, columns = Linear(intercept).fastfit_adapt(np.empty((1, width)))
    return model, trace_model(model, columns, width + intercept, None).recipe


@lru_cache(maxsize=256, typed=True)
def _regression_call(intercept: bool, width: int, p0: Any, /, **keywords: Any) -> Call | None:
    model, recipe = _regression(intercept, width)
    return _read_call(model, None, p0, keywords, recipe)


def _read_regression(model: Linear, x: np.ndarray, p0: Any, keywords: dict[str, Any]) -> Call | None:
    """Nor need it be read again, unless its arguments hold something that could have changed."""
    if x.dtype is not FLOAT or x.ndim != 2 or not 0 < x.shape[1] <= MOST_TRACED:
        return None
    keywords = keywords | {"sigma": None} if "sigma" in keywords else keywords
    same = p0 is None and (not keywords or are_constant(keywords))
    return (_regression_call if same else _regression_call.__wrapped__)(model.has_intercept, x.shape[1], p0, **keywords)


def _is_wide(x: np.ndarray, p0: Any, keywords: dict[str, Any]) -> bool:
    if x.ndim != 2 or x.shape[1] <= MOST_TRACED or x.dtype is not FLOAT or p0 is not None:
        return False
    return keywords.keys() <= DEFAULTS.keys() and are_constant(keywords)


def _read_start(model: Any, x: Any, p0: Any, traced: Trace | None = None) -> Call | None:
    """The commonest call, which has nothing to read but the names."""
    names = parameter_names(model, len(p0))
    if not (found := _traced_route(model, x, p0, None, (1 << len(names)) - 1, traced)):
        return None
    route, constants = found
    numbers = route.packed(p0, route.unbounded + constants)
    return (route, model, names, numbers, ()) if numbers else None


def _is_small(values: Any) -> bool:
    if type(values) is ARRAY:
        return values.size <= MANY_POINTS
    return (type(values) is list or is_series(values)) and len(values) <= MANY_POINTS


def _inputs_of(kept: Reusable, x: np.ndarray, omits: bool) -> np.ndarray | None:
    """As a `Route` takes them. None if this graph must go the general way."""
    traced = kept.traced
    if traced.stateful or not traced.doubtful or not traced.inputs:
        return None
    if traced.portable:
        return None if traced.flattens else x
    if omits:  # such points may have to be kept from a model that computes with all of x
        return None
    if kept.free_values is not None:
        kept.free_values.settle()
    return kept.columns


def _as_vectors(traced: Trace, y: Any, sigma: Any) -> tuple[Any, Any]:
    """A staged model may have several outputs for each x, as the states of a differential equation are."""
    if traced.portable or len(traced.shape) < 2:
        return y, sigma
    shaped = [type(each) is ARRAY and each.shape == traced.shape for each in (y, sigma)]
    if traced.whole is None or not (shaped[0] and (shaped[1] or sigma is None or type(sigma) is float)):
        return None, None
    return y.reshape(-1), sigma.reshape(-1) if shaped[1] else sigma


def _is_listed(p0: Any) -> bool:
    return bool(type(p0) in (tuple, list) and p0 and type(p0[0]) in REAL)


def count_of(model: Any, p0: Any) -> int:
    """The number of parameters."""
    return len(parameter_names(model, len(p0)) if _is_listed(p0) else read_parameters(model, p0, None, None).names)


def call_of_graph(model: Any, x: Any, p0: Any, keywords: dict[str, Any], traced: Trace) -> Call | None:
    """For a graph that is compared with its function at the solution."""
    if _is_listed(p0) and len(keywords) == ("sigma" in keywords):
        return _read_start(model, x, p0, traced)
    return _read_call(model, x, p0, keywords.copy(), None, traced)


def _fit_and_confirm(model: Any, x: Any, y: Any, p0: Any, keywords: dict[str, Any]) -> Fit | None:
    """For a model that is more than plain arithmetic, and so is compared with its graph at the solution."""
    count = count_of(model, p0)
    if not (packed := packed_floats(x, len(x) if type(x) is list else x.size)):
        return None
    try:
        kept = reusable_trace(model, x := np.frombuffer(packed), count)
    except Untraceable:
        return None
    if (inputs := _inputs_of(kept, x, "nan_policy" in keywords)) is None:
        return None
    try:
        call = call_of_graph(model, x, p0, keywords, kept.traced)
    except Untraceable:  # it is staged, and past the limits
        return None
    y, sigma = _as_vectors(kept.traced, y, keywords.get("sigma"))
    if not (call and (fit := call[0].fit(model, call[2], inputs, y, sigma, *call[3:]))):
        return None
    if not fit.stands:  # a parameter may lack an effect only in the graph
        return None
    if (fit := CheckedFit(fit, kept, x)).is_confirmed():
        return fit
    forget(model, count)
    return None


def _fit_regression(model: Linear, x: np.ndarray, y: Any, p0: Any, keywords: dict[str, Any]) -> Fit | None:
    if "lasso" in keywords and _is_wide(x, p0, keywords):
        return fit_sparse_quickly(model, x, y, keywords)
    call = _read_regression(model, x, p0, keywords)
    return call and call[0].fit(call[1], call[2], x, y, keywords.get("sigma"), call[3], call[4])


def _fit_predictors(model: Any, x: Any, y: Any, p0: Any, keywords: dict[str, Any]) -> Fit | None:
    """x is a tuple of them, or has a row for each."""
    shape, rows = (len(y),), () if type(x) is ARRAY and x.ndim != 2 else x
    if not 1 < len(rows) <= MOST_TRACED or identity(model) not in SIMPLE:
        return None
    if not all(type(row) is ARRAY and row.shape == shape and row.dtype.kind in "iuf" for row in rows):
        return None
    x, plain = np.asarray(x, float), _is_listed(p0) and len(keywords) == ("sigma" in keywords)
    call = _read_start(model, x, p0) if plain else _read_call(model, x, p0, keywords.copy())
    return call and call[0].fit(model, call[2], x.T, y, keywords.get("sigma"), *call[3:])


def _fit_curve(model: Any, x: Any, y: Any, p0: Any, keywords: dict[str, Any]) -> Fit | None:
    if (who := identity(model)) not in SIMPLE:
        if who in STATELESS:
            return _fit_and_confirm(model, x, y, p0, keywords)
        return fit_plain_quickly(model, x, y, p0, keywords) if who in REFUSED else None
    if len(keywords) == ("sigma" in keywords) and type(p0) in (tuple, list) and p0 and type(p0[0]) in REAL:
        call = _read_start(model, x, p0)
    else:
        call = _read_call(model, x, p0, keywords.copy())
    if call is None:
        return None
    route, model, names, numbers, missing = call
    return route.fit(model, names, x, y, keywords.get("sigma"), numbers, missing)


def fit_quickly(model: Any, x: Any, y: Any, p0: Any, keywords: dict[str, Any]) -> Fit | None:
    if type(p0) is ARRAY and p0.ndim == 1 and p0.dtype is FLOAT:
        p0 = p0.tolist()
    if type(model) is Linear and type(x) is ARRAY:
        return _fit_regression(model, x, y, p0, keywords)
    if not _is_small(y):
        return None
    if type(x) is tuple or (type(x) is ARRAY and x.ndim != 1):
        return _fit_predictors(model, x, y, p0, keywords) if np.ndim(y) == 1 else None
    return _fit_curve(model, x, y, p0, keywords) if type(x) is ARRAY or _is_small(x) else None
