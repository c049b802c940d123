"""The quick way of a model that is known not to compile: its tables are kept from one fit to the next."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...backends.binding import bind_interpreted
from ...backends.tabulated import Bench, TabulatedSource
from ...evaluate.one_number import AnyLength
from ...evaluate.plain import PythonEvaluator
from ...evaluate.reuse import Refusal, known_refusal
from ...problem.data import read_data
from ...problem.definition import Problem, problem_of
from ...problem.objectives.catalogue import objective_of
from ...problem.options import USUAL, Options, read_options
from ...problem.parameters import Parameters, read_parameters
from ...records.settings import EPSILON
from ...records.solution import Solution
from ..fits import Fit
from ..policy import rescue_if_doubtful
from ..verdict import BEGAN, stands
from .packing import packed_floats

QUICK = frozenset(("sigma", "bounds", "fixed", "absolute_sigma", "loss", "scale", "tol", "max_iter", "rescue"))
MOST_BENCHES = 8
_benches: dict[tuple[int, int, bool], Bench] = {}  # that are not in use, by parameters, points and whether weighted


class PlainCall(NamedTuple):
    """Its arguments, with private copies of the data."""

    model: Any
    x: np.ndarray
    y: np.ndarray
    sigma: np.ndarray | None
    parameters: Parameters
    bounds: np.ndarray
    options: Options
    refusal: Refusal


class PlainFit(Fit):
    """It poses its problem only if that is asked for."""

    def __init__(self, solution: Solution, call: PlainCall) -> None:
        self.solution, self.names, self._call = solution, call.parameters.names, call

    @cached_property
    def absolute_sigma(self) -> bool:
        return self._call.options.has_absolute_errors(self._call.sigma is not None)

    @cached_property
    def problem(self) -> Problem:  # type: ignore[override]
        model, x, y, sigma, parameters, bounds, options, refusal = self._call
        data = read_data(x, y, sigma)
        binding = bind_interpreted(model, data, len(self.names), None, refusal.reason)
        return problem_of(model, data, parameters, bounds, options, binding, refusal.free_values)


def _copied(values: Any, points: int) -> np.ndarray | None:
    return np.frombuffer(packed) if (packed := packed_floats(values, points)) else None


def _read_call(model: Any, x: Any, y: Any, p0: Any, keywords: dict[str, Any]) -> PlainCall | None:
    """The keywords are used up."""
    sigma, points = keywords.pop("sigma", None), len(x) if type(x) is list else x.size
    x, y, errors = _copied(x, points), _copied(y, points), None if sigma is None else _copied(sigma, points)
    if x is None or y is None or (errors is None) != (sigma is None):
        return None
    parameters = read_parameters(model, p0, keywords.pop("bounds", None), keywords.pop("fixed", None))
    if parameters.missing or not (refusal := known_refusal(model, x, len(parameters.names))):
        return None
    options = read_options(keywords, model, parameters.names) if keywords else USUAL
    if options.settings.estimator or (errors is not None and objective_of(options.settings).sets_errors):
        return None
    return PlainCall(model, x, y, errors, parameters, parameters.bounds(), options, refusal)


def _new_bench(call: PlainCall) -> Bench:
    evaluator = PythonEvaluator(call.model, call.x, call.x.shape, None)
    columns = [call.y.copy(), None if call.sigma is None else call.sigma.copy(), None]
    return Bench(TabulatedSource(evaluator, call.bounds.shape[1], columns), False)


def _solve(call: PlainCall) -> Solution:
    """And leave the model at the solution, as `call_last` does."""
    key = (call.bounds.shape[1], len(call.x), call.sigma is not None)
    bench = _benches.pop(key, None) or _new_bench(call)
    evaluator: Any = bench.source.evaluator
    evaluator.function, evaluator.x, evaluator.precision = AnyLength(call.model).__call__, call.x, EPSILON
    y, sigma, _ = bench.source.columns
    y[...] = call.y
    if sigma is not None:
        sigma[...] = call.sigma
    solution = bench.solve(call.options.settings, call.bounds)
    with suppress(Exception):
        evaluator.function(call.x.copy(), *solution.params)
    if len(_benches) >= MOST_BENCHES:
        _benches.clear()
    _benches[key] = bench
    return solution


@np.errstate(all="ignore")
def fit_plain_quickly(model: Any, x: Any, y: Any, p0: Any, keywords: dict[str, Any]) -> Fit | None:
    call = _read_call(model, x, y, p0, keywords.copy()) if QUICK.issuperset(keywords) else None
    if call is None or not call.x.dot(call.x) < math.inf:
        return None
    fit = PlainFit(solution := _solve(call), call)
    call.refusal.free_values.settle()
    if not solution.outcome.origin and stands(solution.outcome, False):
        fit.stands = True
        return fit
    return rescue_if_doubtful(fit) if solution.outcome.status in BEGAN else None  # the general way names the cause
