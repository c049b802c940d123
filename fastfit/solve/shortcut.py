"""The way of a small, ordinary fit, for which checking and binding would cost ten times the solve.

It is a cache in front of the policy, and decides nothing itself. It packs the numbers, calls the same solver, and
reads the problem only if the result is asked about it. What is unusual in the arguments, and any outcome that the
verdict does not let stand, it leaves to the general way by returning None.
"""

from __future__ import annotations

import copy
import math
from ctypes import addressof
from functools import cached_property, lru_cache
from struct import Struct
from struct import error as NotNumbers
from sys import getrefcount
from typing import Any

import numpy as np

from ..backends.binding import ROUNDING, source_of
from ..backends.fidelity import is_faithful
from ..backends.local import LONGEST_CALL, LONGEST_WAVE, MANY_POINTS, CompiledSource, most_at_once
from ..backends.subsample import SAMPLES_PAY, allow_samples
from ..evaluate.exact_calls import numbers_of
from ..evaluate.one_number import AnyLength
from ..evaluate.program import program_for
from ..evaluate.reuse import MOST_KEPT, Reusable, forget, reusable_trace
from ..evaluate.tracing import SIMPLE, STATELESS, distrust, identity, trace_model
from ..graph.leftovers import collect_young, replace_leftovers
from ..graph.nodes import Recipe
from ..graph.refusals import Untraceable
from ..graph.regression import MOST_TRACED
from ..graph.trace import Trace, run, stand_in_for
from ..graph.tracer import Tape
from ..kernels.entries import entry
from ..models.formulas import Linear
from ..problem.arrays import is_pandas
from ..problem.data import read_data
from ..problem.definition import Binding, Problem, problem_of
from ..problem.measurements import COPIED_BYTES
from ..problem.objectives.catalogue import objective_of
from ..problem.options import DEFAULTS, USUAL, Options, read_options
from ..problem.parameters import Parameters, parameter_names, read_parameters
from ..records.layouts import INPUTS, SEARCHED, Job, Queue
from ..records.search_state import Search
from ..records.solution import FLOAT, Solution, outcome_type
from ..records.status import CONVERGED
from .fits import Fit
from .sparse_shortcut import fit_sparse_quickly
from .verdict import BEGAN, is_final, stands, why_searched

ARRAY = np.ndarray
REAL = (float, int, np.float64)  # of a sum. Packing alone would drop a NumPy number's imaginary part
CONSTANT = frozenset((bool, int, float, str, type(None)))  # options that mean the same whenever they are equal
GENERAL = frozenset(("sigma_x", "tied", "priors"))  # options that only the general way reads
ONE = Struct("d").pack
_staged_routes: dict[Any, Route] = {}


Missing = tuple[int, ...]
NO_NOTES: tuple[str, ...] | None = ()


def _packed(values: Any, points: int) -> bytes | None:
    """A private float64 copy of that many plain numbers."""
    if type(values) is ARRAY and values.dtype is FLOAT:
        return values.tobytes() if values.shape == (points,) else None
    if type(values) is list and len(values) == points and type(values[0]) in (float, int):
        try:
            return Struct(f"{points}d").pack(*values) if type(sum(values)) in REAL else None
        except (NotNumbers, TypeError, ValueError, OverflowError):
            return None
    usual = type(values) is ARRAY and values.dtype.kind in "iuf" and values.shape == (points,)
    return values.astype(float).tobytes() if usual else None


def _is_series(values: Any) -> bool:
    return type(values).__name__ == "Series" and is_pandas(values) and isinstance(values.dtype, np.dtype)


def unlabelled(*arrays: Any) -> list[Any]:
    """With the values of pandas' Series in their places, if all those have one index."""
    indexes = [each.index for each in arrays if _is_series(each)]
    aligned = all(index.equals(indexes[0]) for index in indexes[1:])
    return [each.values if aligned and _is_series(each) else each for each in arrays]


class PackedFit(Fit):
    """It knows its solution and names, and keeps the packed arguments from which its problem can be read."""

    def __init__(
        self, solution: Solution, names: tuple[str, ...], absolute: bool, notes: tuple[str, ...], packed: Any
    ) -> None:
        self.solution, self.names, self.absolute_sigma, self.notes, self._packed = (
            solution,
            names,
            absolute,
            notes,
            packed,
        )

    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        route, model, (x, y, sigma, numbers), missing = self._packed
        inputs = tuple(np.frombuffer(x).reshape(route.width or 1, -1))
        data = read_data(inputs if route.width else inputs[0], np.frombuffer(y), sigma and np.frombuffer(sigma))
        values, count = np.frombuffer(numbers), len(self.names)
        bounds, constants = values[: 3 * count].reshape(3, -1), values[3 * count :].tolist()
        places: list[Any] = list(range(len(inputs)))
        traced = Trace(route.recipe, constants, list(inputs), places, data.shape, True, route.width > 0, False, True)
        binding = Binding(source_of(traced, data.shape, [data.y, data.sigma, None]), traced, "")
        parameters = Parameters(self.names, ([], [], []), missing, route.free)
        return problem_of(model, data, parameters, bounds, route.options, binding)


class CheckedFit(PackedFit):
    """That of a graph that is more than plain arithmetic, whose inputs need not be x."""

    def __init__(self, fit: PackedFit, kept: Any, x: np.ndarray) -> None:
        self.__dict__, self._kept, self._x = fit.__dict__, kept, x

    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        route, model, (_, y, sigma, numbers), missing = self._packed
        traced = self._kept.traced
        y, sigma = (
            each and np.frombuffer(each).reshape(-1 if traced.portable else traced.shape) for each in (y, sigma)
        )
        data = read_data(self._x, y, sigma)
        traced = traced._replace(inputs=[data.x], shape=data.shape) if traced.portable else traced
        binding = Binding(source_of(traced, data.shape, [data.y, data.sigma, None]), traced, "")
        bounds = np.frombuffer(numbers)[: 3 * len(self.names)].reshape(3, -1)
        parameters = Parameters(self.names, ([], [], []), missing, route.free)
        return problem_of(model, data, parameters, bounds, route.options, binding, self._kept.free_values)

    def values_of(self, model: Any) -> np.ndarray:
        return np.asarray(AnyLength(model)(self._x.copy(), *self.solution.params)).reshape(-1)

    def _gives_exact_values(self) -> bool:
        """For a graph with a solver in it. The problem is read only if it has not been compared nearby."""
        (route, model, *_), params = self._packed, self.solution.params
        traced = self._kept.traced._replace(inputs=[self._x]) if self._kept.traced.portable else self._kept.traced
        key = identity(model), numbers_of(traced) if traced.portable else self._kept.numbers
        flags = self.outcome.flags
        if not flags and route.source.program.confirmations.cover(key, params.tolist()):
            return True
        return is_faithful(model, self.problem.traced or traced, self.problem.data, params, CONVERGED, flags)

    def is_confirmed(self) -> bool:
        """Whether the function gives the values of the graph at the solution."""
        (route, model, (inputs, y, *_), _), params = self._packed, self.solution.params
        if route.source.program.solves:
            return self._gives_exact_values()
        points = len(y) // FLOAT.itemsize
        try:
            with np.errstate(all="ignore"):
                real = self.values_of(model)
                size = float(real.dot(real)) / points
        except Exception:  # the general way will meet it again
            return False
        if not (values := _packed(real, points)):
            return False
        # The solver's first pass, with the function's values for y, sums the squares of the differences.
        look, outcome = route.look, route.outcome()
        numbers = look.pack(*params.tolist(), *look.unbounded, *self._kept.traced.constants)
        look.kernel(look.address, points, inputs, values, None, numbers, addressof(outcome))
        return bool(outcome.status in BEGAN and outcome.squares <= ROUNDING**2 * size < math.inf)


class Route:
    """A graph and the options, ready for any numbers. x is one predictor, or a matrix of ``width`` columns."""

    def __init__(
        self, recipe: Recipe, constants: int, options: Options, free: int, width: int = 0, staged: Trace | None = None
    ) -> None:
        """The route of a ``staged`` trace holds that one's arrays."""
        count, settings, inputs, self.staged = recipe.parameters, options.settings, width or 1, staged
        if staged is None:
            columns = [np.empty(1), np.empty(1), None, *np.empty((inputs, 1))]  # y, sigma, no mask, and x
            source = CompiledSource(program_for(recipe), [], columns, [True] * inputs, 1)
        else:
            blank = np.empty(math.prod(staged.shape))
            source = source_of(staged, staged.shape, [blank, blank, None])
            source.columns[INPUTS:] = [blank] * inputs  # as float64, which is how they are packed
        program = source.program
        self.recipe, self.options, self.free, self.width, self.verified = recipe, options, free, width, program.verified
        self.constants = constants
        self.linear = options.treats_as_linear(program, free)
        self.needs_start = options.needs_start(self.linear)
        brief = LONGEST_CALL // (source.effort * max(settings.max_iterations, 1)) - 50
        self.most_points = min(
            MANY_POINTS, most_at_once(program, inputs, settings), brief, COPIED_BYTES // (8 * width + 8)
        )
        if program.integrates:  # it counts its own work
            self.most_points = min(MANY_POINTS, COPIED_BYTES // (8 * width + 8))
        self.takes_sigma = not objective_of(settings).sets_errors
        self.absolute = (options.has_absolute_errors(False), options.has_absolute_errors(True))
        self.pack, self.outcome = Struct(f"{3 * count + constants}d").pack, outcome_type(count)
        self.unbounded = [-math.inf] * count + [math.inf] * count
        self.source, self.job = source, source.job(settings, linear=self.linear)
        self.address, self.kernel = addressof(self.job), entry("solve_packed")

    @cached_property
    def look(self) -> Route:
        """The same graph, with no step to take."""
        options = USUAL._replace(settings=USUAL.settings._replace(max_iterations=0, with_errors=False))
        return Route(self.recipe, self.constants, options, (1 << self.recipe.parameters) - 1, self.width, self.staged)

    def packed(self, start: Any, rest: Any) -> bytes | None:
        """A start, then the bounds and the constants. None unless the start is that many plain numbers."""
        try:
            if type(start) is ARRAY:
                return self.pack(*start.tolist(), *rest)
            return self.pack(*start, *rest) if type(start) in (tuple, list) and type(sum(start)) in REAL else None
        except (NotNumbers, TypeError, ValueError, OverflowError):
            return None

    def _packed_sigma(self, sigma: Any, points: int) -> bytes | None:
        if not self.takes_sigma:
            return None
        return ONE(sigma) * points if type(sigma) is float else _packed(sigma, points)

    def fit(
        self, model: Any, names: Any, x: Any, y: Any, sigma: Any, numbers: bytes, missing: Missing = ()
    ) -> PackedFit | None:
        """``numbers`` are the packed start, bounds and constants. The starts that are ``missing`` are searched for."""
        if not (type(x) is type(y) is ARRAY) and (_is_series(y) or _is_series(x)):
            x, y, sigma = unlabelled(x, y, sigma)
        points = len(y) if type(y) is list or (type(y) is ARRAY and y.ndim == 1) else 0
        if not 0 < points <= self.most_points:
            return None
        x = len(x) == points and x.tobytes("F") if self.width else _packed(x, points)
        if not (x and (y := _packed(y, points)) and (sigma is None or (sigma := self._packed_sigma(sigma, points)))):
            return None
        return self._solve(model, names, points, (x, y, sigma, numbers), missing)

    def _solve(
        self, model: Any, names: Any, points: int, packed: tuple[Any, ...], missing: Missing
    ) -> PackedFit | None:
        outcome, notes, (x, y, sigma, numbers) = self.outcome(), NO_NOTES, packed
        if not missing and self.source.program.integrates:
            if not self._integrates_in_time(points, packed, outcome):
                return None
        elif not missing:
            if points >= SAMPLES_PAY:
                allow_samples(self.job)
            self.kernel(self.address, points, x, y, sigma, numbers, addressof(outcome))
        if missing or (outcome.origin and not self.linear):
            notes = self._search(points, packed, outcome, missing)
        if notes is None or not ((plain := stands(outcome, self.linear)) or is_final(outcome, self.linear)):
            return None
        absolute = self.absolute[sigma is not None]
        fit = PackedFit(Solution(outcome), names, absolute, notes, (self, model, packed, missing))
        fit.stands = plain
        return fit

    def _integrates_in_time(self, points: int, packed: tuple[Any, ...], outcome: Any) -> bool:
        """The work on a differential equation is not known beforehand, and this thread must answer Ctrl-C."""
        job, queue = Job.from_buffer_copy(self.job), Queue(0, 1)
        job.queue, job.allowance = addressof(queue), LONGEST_WAVE  # type: ignore[assignment]
        self.kernel(addressof(job), points, *packed, addressof(outcome))
        return bool(queue.stop)

    def _search(self, points: int, packed: tuple[Any, ...], outcome: Any, missing: Missing) -> tuple[str, ...] | None:
        """The notes on how the outcome was found. None if the search must be made by the general way."""
        note = why_searched(None if missing else outcome)
        searches, judges, most = _searches(self, missing, packed[-1][8 * self.recipe.parameters :])
        if (missing and points > most) or entry("search_packed")(
            addressof(searches if points <= most else judges), points, *packed, addressof(outcome)
        ):
            return None
        if outcome.origin != SEARCHED:
            return NO_NOTES
        return None if self.options.settings.estimator else (note,)


@lru_cache(maxsize=256)
def _searches(route: Route, missing: Missing, numbers: bytes) -> tuple[Search, Search, int]:
    """A search, one that only judges a given start, and the most points for the first. ``numbers`` lack the start."""
    from .search.searcher import WHOLE, brief_points, search_of

    values, count, source = np.frombuffer(numbers), route.recipe.parameters, copy.copy(route.source)
    bounds, source.constants = values[: 2 * count].reshape(2, -1)[[0, 0, 1]], values[2 * count :].tolist()
    searches, judges = (
        search_of(source, route.job, bounds, route.options, missing, route.options.settings.robust) for _ in range(2)
    )
    judges.work = 0.0
    return searches, judges, 0 if source.program.integrates else min(WHOLE, brief_points(searches, source.effort))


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
) -> tuple[Route, list[float]] | None:
    """With the numbers that the model captures now. None unless its graph is known to have been right."""
    if traced is not None:
        width = 0 if traced.portable else len(traced.inputs)
        if traced.whole is None:
            route = _route(*traced.recipe, len(traced.constants), options, free, width)
        else:
            route = _staged_route(traced, options, free)
        return (route, traced.constants) if (identity(model), "doubtful") in route.verified else None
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
    same = p0 is None and (not keywords or CONSTANT.issuperset(map(type, keywords.values())))
    return (_regression_call if same else _regression_call.__wrapped__)(model.has_intercept, x.shape[1], p0, **keywords)


def _is_wide_lasso(x: np.ndarray, p0: Any, keywords: dict[str, Any]) -> bool:
    if "lasso" not in keywords or x.ndim != 2 or x.shape[1] <= MOST_TRACED or x.dtype is not FLOAT or p0 is not None:
        return False
    return keywords.keys() <= DEFAULTS.keys() and CONSTANT.issuperset(map(type, keywords.values()))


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
    return (type(values) is list or _is_series(values)) and len(values) <= MANY_POINTS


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
    if not (packed := _packed(x, len(x) if type(x) is list else x.size)):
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
    if _is_wide_lasso(x, p0, keywords):
        return fit_sparse_quickly(model, x, y, keywords)
    call = _read_regression(model, x, p0, keywords)
    return call and call[0].fit(call[1], call[2], x, y, keywords.get("sigma"), *call[3:])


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
        return _fit_and_confirm(model, x, y, p0, keywords) if who in STATELESS else None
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
