"""`Fitter.solve` for a model that cannot be compiled without its data."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np

from ..backends.fidelity import call_last
from ..backends.in_memory import bind_checked
from ..evaluate.plain import ShapeMismatch
from ..evaluate.source import free_mask
from ..problem.data import read_data
from ..problem.definition import problem_of
from ..problem.diagnosis import screen
from ..problem.gaps import keeping_out_gaps
from ..problem.measurements import Data
from ..problem.objectives.catalogue import objective_of
from ..problem.options import Options
from ..problem.parameters import Parameters, has_usable_start
from ..records.layouts import START, Outcome
from ..records.solution import scaled
from ..records.status import CONVERGED, INDETERMINATE, INVALID_ARRAYS, INVALID_DATA, INVALID_START
from .fits import Fit
from .policy import find_nearest_minimum, solve
from .verdict import is_sound


def _solve(model: Any, data: Data, bounds: np.ndarray, options: Options) -> Fit | int:
    """The fit, or the status that says why there was none."""
    if not has_usable_start(bounds):
        return INVALID_START
    try:
        screen(data, options.settings)
    except ValueError:
        return INVALID_DATA
    try:
        model = keeping_out_gaps(model, data, bounds[START], options.settings)
        binding = bind_checked(model, data, bounds[START], options)
        parameters = Parameters(("",) * bounds.shape[1], ([], [], []), (), free_mask(bounds))
        problem = problem_of(model, data, parameters, bounds, options._replace(threads=1), binding)
        return solve(problem, find_nearest_minimum)
    except ShapeMismatch:
        return INVALID_ARRAYS


def _write(fit: Fit, params: Any, cov: Any) -> None:
    problem, solution = fit.problem, fit.solution
    call_last(problem.model, problem.traced, problem.data, solution.params)
    params.flat[:] = solution.params
    if cov is not None:
        cov.flat[:] = scaled(solution.inverse, 1.0 if fit.absolute_sigma else fit.outcome.variance).reshape(-1)


def _read(count: int, options: Options, x: Any, y: Any, sigma: Any, params: Any, cov: Any, stats: Any) -> Data | None:
    """None if the arrays do not go together."""
    if params.size != count or (cov is not None and cov.size != count**2) or (stats is not None and stats.size < 3):
        return None
    with suppress(ValueError):
        data = read_data(x, y)
        data.sigma = None if sigma is None else np.broadcast_to(sigma.reshape(-1), y.size)
        objective_of(options.settings).check(data)
        return data
    return None


def solve_in_python(
    model: Any, limits: np.ndarray, options: Options, x: Any, y: Any, params: Any, sigma: Any, cov: Any, stats: Any
) -> int:
    """What `solve_in_place` does in compiled code. ``limits`` are the lower and the upper bounds."""
    if (data := _read(limits.shape[1], options, x, y, sigma, params, cov, stats)) is None:
        return INVALID_ARRAYS
    start = params.flatten()
    fit = _solve(model, data, np.vstack([start, np.where(limits[0] < limits[1], limits, start)]), options)
    if fit == INVALID_ARRAYS:
        return INVALID_ARRAYS
    if cov is not None:
        cov.flat[:] = np.nan
    outcome = fit.outcome if isinstance(fit, Fit) else Outcome(status=fit, chi2=math.nan, dof=math.nan)
    if stats is not None:
        stats.flat[:3] = outcome.chi2, outcome.dof, outcome.iterations
    if isinstance(fit, Fit) and is_sound(outcome):
        _write(fit, params, cov)
        return CONVERGED
    return int(outcome.status or INDETERMINATE)
