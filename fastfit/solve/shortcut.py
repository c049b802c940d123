"""The way of a small, ordinary fit, for which checking and binding would cost ten times the solve.

It packs the numbers, calls the same solver, and poses the problem only if the result is asked about it.
Whatever is unusual in the arguments or in the outcome, it leaves to the general way, by returning None.
"""

from __future__ import annotations

import math
from ctypes import addressof
from functools import lru_cache
from struct import Struct
from struct import error as NotNumbers
from sys import getrefcount
from typing import Any

import numpy as np

from ..backends.binding import SIMPLE, Binding, distrust, identity, source_of, trace_model
from ..backends.local import LONGEST_CALL, MANY_POINTS, CompiledSource, most_at_once
from ..backends.subsample import SAMPLES_PAY, allow_samples
from ..evaluate.program import program_for
from ..graph.leftovers import collect_young, replace_leftovers
from ..graph.nodes import Recipe
from ..graph.trace import Trace, run
from ..graph.tracer import Tape
from ..kernels.entries import entry
from ..models.formulas import Linear
from ..problem.data import read_data
from ..problem.measurements import COPIED_BYTES
from ..problem.options import USUAL, Options, read_options
from ..problem.parameters import Parameters, parameter_names, read_parameters
from ..problem.pipeline import ROUNDING_SHOWS, Problem
from ..records.layouts import POISSON, UNDETERMINED
from ..records.solution import FLOAT, Solution, outcome_type
from ..results.result import Result
from .verdict import explains_little

ARRAY = np.ndarray
REAL = (float, int, np.float64)  # of a sum. Packing alone would drop a NumPy number's imaginary part
FIRST = Struct("d").unpack_from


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


class Route:
    """A graph and the options, ready for any numbers. x is one predictor, or a matrix of ``width`` columns."""

    def __init__(self, recipe: Recipe, constants: int, options: Options, free: int, width: int = 0) -> None:
        program, count = program_for(recipe), recipe.parameters
        self.recipe, self.options, self.free, self.verified = recipe, options, free, program.verified
        self.linear = options.method == "auto" and program.is_linear(free)
        quick = LONGEST_CALL // (program.effort * options.settings.max_iterations) - 50
        self.most_points = min(
            MANY_POINTS, most_at_once(program, width or 1, options.settings), quick, COPIED_BYTES // (8 * width + 8)
        )
        self.takes_sigma = options.settings.loss != POISSON
        self.needs_start = not (self.linear and self.takes_sigma)
        self.absolute = (options.has_absolute_errors(False), options.has_absolute_errors(True))
        self.pack, self.outcome = Struct(f"{3 * count + constants}d").pack, outcome_type(count)
        self.unbounded = [-math.inf] * count + [math.inf] * count
        self.width, inputs = width, width or 1
        columns = [np.empty(1), np.empty(1), None, *np.empty((inputs, 1))]  # y, sigma, no mask, and x
        self.job = CompiledSource(program, [], columns, [True] * inputs, 1).job(options.settings, None, self.linear)
        self.address, self.kernel = addressof(self.job), entry("solve_packed")

    def packed(self, start: Any, rest: Any) -> bytes | None:
        """A start, then the bounds and the constants. None unless the start is that many plain numbers."""
        try:
            if type(start) is ARRAY:
                return self.pack(*start.tolist(), *rest)
            return self.pack(*start, *rest) if type(start) in (tuple, list) and type(sum(start)) in REAL else None
        except (NotNumbers, TypeError, ValueError, OverflowError):
            return None

    def fit(self, model: Any, names: Any, x: Any, y: Any, sigma: Any, numbers: bytes) -> Result | None:
        """``numbers`` are the packed box and constants."""
        points = len(y) if type(y) is list or (type(y) is ARRAY and y.ndim == 1) else 0
        if not 0 < points <= self.most_points:
            return None
        x = x.tobytes("F") if self.width and len(x) == points else None if self.width else _packed(x, points)
        if not x or not (y := _packed(y, points)):
            return None
        if sigma is not None:
            sigma = _packed([sigma], 1) * points if type(sigma) is float else _packed(sigma, points)  # type: ignore[operator]
            if not (sigma and self.takes_sigma):
                return None
        if points >= SAMPLES_PAY:
            allow_samples(self.job)
        outcome = self.outcome()
        if self.kernel(self.address, points, x, y, sigma, numbers, addressof(outcome)):
            return None
        if outcome.flags & UNDETERMINED or outcome.dof <= 0 or outcome.rounding > ROUNDING_SHOWS:
            return None
        if not self.linear and explains_little(outcome):
            return None
        if not 1e-120 < outcome.spread < 1e120 or (sigma and not 1e-60 < FIRST(sigma)[0] < 1e60):
            return None  # for the general way to judge the magnitude of y
        result = object.__new__(Result)
        fields = result.__dict__
        fields["_solution"], fields["names"] = Solution(outcome), names
        fields["absolute_sigma"] = self.absolute[sigma is not None]
        fields["_unposed"] = (self.read_problem, model, names, x, y, sigma, numbers)
        return result

    def read_problem(self, model: Any, names: Any, x: bytes, y: bytes, sigma: bytes | None, numbers: bytes) -> Problem:
        inputs = tuple(np.frombuffer(x).reshape(self.width or 1, -1))
        data = read_data(
            inputs if self.width else inputs[0], np.frombuffer(y), None if sigma is None else np.frombuffer(sigma)
        )
        values = np.frombuffer(numbers)
        bounds, constants = values[: 3 * len(names)].reshape(3, -1).copy(), values[3 * len(names) :]
        start, lower, upper = bounds.tolist()
        places: list[Any] = list(range(len(inputs)))
        traced = Trace(
            self.recipe, constants.tolist(), list(inputs), places, data.shape, True, self.width > 0, False, True
        )
        binding = Binding(source_of(traced, data.shape, [data.y, data.sigma, None]), traced, "")
        return Problem(
            model, data, Parameters(names, (start, lower, upper), (), self.free), bounds, self.options, binding
        )


@lru_cache(maxsize=512)
def _route(count: int, steps: Any, output: int, constants: int, options: Options | None, free: int) -> Route:
    return Route(Recipe(count, steps, output), constants, options or USUAL, free)


@lru_cache(maxsize=64)
def _regression_route(intercept: bool, width: int) -> tuple[Route, Any, tuple[str, ...], bytes | None]:
    model = Linear(intercept).fastfit_adapt(np.empty((1, width)))[0]
    names = parameter_names(model, None)
    recipe = trace_model(model, tuple(np.empty((width, 1))), len(names), None).recipe
    route = Route(recipe, 0, USUAL, (1 << len(names)) - 1, width)
    return route, model, names, route.packed([0.0] * len(names), route.unbounded)


def _regress(model: Linear, x: Any, y: Any, p0: Any, keywords: dict[str, Any]) -> Result | None:
    """`models.linear` captures nothing, so it need not be traced again."""
    plain = type(x) is ARRAY and x.dtype is FLOAT and x.ndim == 2 and 0 < x.shape[1] <= 64
    if not plain or p0 is not None or len(keywords) > ("sigma" in keywords):
        return None
    route, adapted, names, numbers = _regression_route(model.has_intercept, x.shape[1])
    return route.fit(adapted, names, x, y, keywords.get("sigma"), numbers) if numbers else None


def fit(model: Any, x: Any, y: Any, p0: Any, keywords: dict[str, Any]) -> Result | None:
    if type(model) is Linear:
        return _regress(model, x, y, p0, keywords)
    who = identity(model)
    if who not in SIMPLE or type(x) not in (ARRAY, list) or type(y) not in (ARRAY, list):
        return None
    if (y.size if type(y) is ARRAY else len(y)) > MANY_POINTS:
        return None
    sigma = options = limits = None
    missing: tuple[int, ...] = ()
    if type(p0) is ARRAY and p0.ndim == 1 and p0.dtype is FLOAT:
        p0 = p0.tolist()
    if keywords:
        keywords = keywords.copy()
        sigma = keywords.pop("sigma", None)
    if keywords or type(p0) not in (tuple, list):
        parameters = read_parameters(model, p0, keywords.pop("bounds", None), keywords.pop("fixed", None))
        names, (p0, lower, upper), missing, free = parameters
        limits = lower + upper
        if ARRAY in map(type, limits):  # older NumPy lets an array of one number pass for it
            return None
        if keywords:
            options = None if "sigma_x" in keywords else read_options(keywords, model, names)
            if options is None or options.validated or options.progress or options.jac:
                return None
    elif p0 and type(p0[0]) not in (tuple, list):
        names, free = parameter_names(model, len(p0)), (1 << len(p0)) - 1
    else:
        return None

    tape = Tape(len(names))
    alone = getrefcount(tape)  # every stand-in refers to it
    output = run(model, tape, tape.input(x, 0, x.shape if type(x) is ARRAY else (len(x),)), len(names))[0]
    if getrefcount(tape) > alone:
        collect_young()
        if getrefcount(tape) > alone:
            replace_leftovers(tape, p0)
            tape.doubtful = True
    if tape.refusal or tape.doubtful:
        distrust(who)
        return None
    if tape.saw_size or tape.flattened:
        return None
    route = _route(len(names), tuple(tape.steps), output, len(tape.constants), options, free)
    if who not in route.verified or (missing and route.needs_start):
        return None
    numbers = route.packed(p0, (limits or route.unbounded) + tape.constants)
    return route.fit(model, names, x, y, sigma, numbers) if numbers else None
