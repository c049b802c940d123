"""`Fitter.solve` for a model that cannot be compiled without its data."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends.fidelity import call_last, is_faithful, untraced
from ..evaluate.plain import ShapeMismatch
from ..evaluate.source import free_mask
from ..inference.statistics import scaled
from ..problem.data import read_data
from ..problem.diagnosis import check_magnitude, screen
from ..problem.gaps import bind_around_gaps
from ..problem.measurements import Data
from ..problem.options import Options
from ..problem.parameters import has_usable_start
from ..problem.pipeline import check_combination, keeping_out_gaps
from ..records.layouts import START, UNDETERMINED
from ..records.solution import Solution
from ..records.status import CONVERGED, INDETERMINATE, INVALID_ARRAYS, INVALID_DATA, INVALID_START


def _solve(model: Any, data: Data, bounds: np.ndarray, options: Options) -> Solution | int:
    """The solution, or the status that says why there was no fit."""
    if not has_usable_start(bounds):
        return INVALID_START
    try:
        screen(data, options.settings)
        check_magnitude(data)
    except ValueError:
        return INVALID_DATA
    try:
        model = keeping_out_gaps(model, data, bounds[START], options.settings)
        source, traced, _ = bind_around_gaps(model, data, bounds[START], options.jac)
        source.threads = 1
        solution = source.solve(
            options.settings, bounds, options.method == "auto" and source.is_linear(free_mask(bounds))
        )
    except ShapeMismatch:
        return INVALID_ARRAYS
    if not is_faithful(model, traced, data, solution.params, solution.outcome.status, solution.outcome.flags):
        return _solve(untraced(model), data, bounds, options)
    if solution.outcome.status == CONVERGED:
        call_last(model, traced, data, solution.params)
    return solution


def solve_in_python(
    model: Any, limits: np.ndarray, options: Options, x: Any, y: Any, params: Any, sigma: Any, cov: Any, stats: Any
) -> int:
    """What `solve_in_place` does in compiled code. ``limits`` are the lower and the upper bounds."""
    count, start = limits.shape[1], params.flatten()
    if start.size != count or (cov is not None and cov.size != count**2) or (stats is not None and stats.size < 3):
        return INVALID_ARRAYS
    try:
        data = read_data(x, y)
        data.sigma = None if sigma is None else np.broadcast_to(sigma.reshape(-1), y.size)
        check_combination(data, options)
    except ValueError:
        return INVALID_ARRAYS
    solution = _solve(model, data, np.vstack([start, np.where(limits[0] < limits[1], limits, start)]), options)
    if isinstance(solution, int):
        status, numbers = solution, (np.nan, np.nan, 0)
        if status == INVALID_ARRAYS:
            return status
    else:
        outcome = solution.outcome
        status = INDETERMINATE if outcome.status == CONVERGED and outcome.flags & UNDETERMINED else outcome.status
        numbers = (outcome.chi2, outcome.dof, outcome.iterations)
    if stats is not None:
        stats.flat[:3] = numbers
    if cov is not None:
        cov.flat[:] = np.nan
    if status == CONVERGED and isinstance(solution, Solution):
        params.flat[:] = solution.params
        if cov is not None:
            absolute = options.has_absolute_errors(sigma is not None)
            cov.flat[:] = scaled(solution.inverse, 1.0 if absolute else outcome.variance).reshape(-1)
    return status
