"""Profiles of a global fit: one row's parameters move, and all the rows are refitted."""

from __future__ import annotations

import math

import numpy as np

from ..records.layouts import LOWER, START, UPPER
from ..records.settings import Settings
from ..records.solution import held_at, outcome_dtype
from ..solve.fits import BatchFit
from ..solve.shared.projection import Profile, common_bounds, settle_common
from .estimate import Estimate
from .levels import multiplier, require_minimum
from .profiles import Remarks, Surface, write_limits


class WholeFit:
    """A global fit as a cost of the parameters of one of its rows."""

    def __init__(self, fit: BatchFit, row: int) -> None:
        assert fit.whole is not None
        settings = fit.problem.options.settings._replace(max_iterations=Settings().max_iterations)
        self.problem = fit.problem.replace(options=fit.problem.options._replace(settings=settings, progress=False))
        self.whole, self.row, self.row_bounds = fit.whole, row, fit.bounds_at_solution()
        self.bounds = self.row_bounds[row].copy()
        self.bounds[:, self.whole.common] = common_bounds(self.row_bounds[self.whole.used], self.whole.common)

    def solve_rows(self, settings: Settings, row_bounds: np.ndarray, linear: bool) -> np.ndarray:
        """The whole is refitted for each of these bounds of the row."""
        outcomes, common = np.zeros(len(row_bounds), outcome_dtype(row_bounds.shape[2], False)), self.whole.common
        for outcome, bounds in zip(outcomes, row_bounds, strict=True):
            profile = Profile(self.problem, common, self.row_bounds.copy(), self.whole.used)
            profile.row_bounds[self.row] = bounds
            solution = settle_common(profile, bounds[:, common].copy(), settings.tolerance, settings.max_iterations)
            outcome["status"], outcome["cost"] = solution.outcome.status, solution.outcome.cost
            outcome["params"] = profile.row_bounds[self.row, START]
            outcome["params"][common] = solution.params
        return outcomes


class GlobalSurface(Surface):
    def __init__(self, estimate: Estimate, multiplier: float) -> None:
        super().__init__(estimate, multiplier)
        assert estimate.fit.batch is not None
        self.source = whole = WholeFit(*estimate.fit.batch)  # type: ignore[assignment]
        self.problem = self.problem._replace(bounds=whole.bounds)
        self.floor = whole.solve_rows(self.settings, held_at(whole.bounds[START])[None], False)["cost"][0]


def global_limits(estimate: Estimate, level: float, wanted: np.ndarray, remarks: Remarks) -> np.ndarray:
    """Those of the wanted parameters of one row. The others', and those of a tied one, are NaN."""
    require_minimum(estimate)
    limits = np.where(wanted, estimate.params, np.nan)[:, None].repeat(2, 1)
    if not estimate.absolute_sigma and not 0 < estimate.variance < math.inf:  # no rise of the cost has a meaning
        return limits + (np.array([-math.inf, math.inf]) if estimate.variance else 0.0)
    surface = GlobalSurface(estimate, multiplier(estimate, level))
    indices = np.flatnonzero(wanted & (surface.problem.bounds[LOWER] < surface.problem.bounds[UPPER])).tolist()
    remarks.endings.extend(write_limits(surface, indices, limits) if indices else [])
    for index in (index for index in estimate.problem.options.tied if wanted[index]):
        limits[index] = np.nan
        remarks.endings.append(f"{estimate.names[index]} is tied, and has no profile in a global fit")
    remarks.minima.extend(surface.remark_on_minimum())
    return limits
