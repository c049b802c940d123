"""A large linear quantile fit, from the points near the curve alone (Portnoy and Koenker, 1997).

A point far above the curve adds a term that is linear in the parameters, so all such points add up to one; and so do
those far below. The fit of a sample tells which they are. If none of them has changed sides, the minimum is exact.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..backends.local import CompiledSource
from ..evaluate.source import RESIDUAL, WEIGHT, sample_indices
from ..problem.definition import Problem
from ..records.layouts import ABSOLUTE, UNDETERMINED
from ..records.settings import Settings
from ..records.solution import Solution, started_at
from ..records.status import CONVERGED
from .selection.reduction import source_of_rows

SAMPLE_FACTOR = 0.7  # times (points * parameters)^(2/3), at which the sample and the band cost about the same
SAMPLES_IN_WHOLE = 10  # below which they save little
MOST_VALUES = 1 << 24  # in the band's rows, which are held in memory
REACHES = (3.5, 8.0)  # standard errors of the sample's curve, within which points are kept: at first, and once more
SAMPLE_TOLERANCE = 0.1  # standard errors


class Band(NamedTuple):
    rows: np.ndarray  # a column for each point near the curve, and for those above and below: the Jacobian and residual
    sides: np.ndarray  # for every point: 1 above the band, -1 below it, and otherwise 0


def _sample_size(problem: Problem) -> int:
    return int(SAMPLE_FACTOR * (problem.source.points * problem.source.count) ** (2 / 3))


def suits_band(problem: Problem) -> bool:
    source, settings = problem.source, problem.settings
    if not problem.linear or settings.priors or problem.options.limited:
        return False
    size = _sample_size(problem)
    pays = source.points >= SAMPLES_IN_WHOLE * size and size * source.count <= MOST_VALUES
    return pays and type(source) is CompiledSource


def _band(problem: Problem, sample: Solution, reach: float) -> Band:
    count, near, sides = problem.source.count, [], []
    cov, sums = sample.inverse * (sample.outcome.variance * reach**2), np.zeros((count + 1, 2))
    for table in problem.source.tables(problem.settings, sample.params, True):
        rows, slopes, residuals = table[: count + 1], table[:count], table[RESIDUAL]
        far = residuals * residuals > np.einsum("ij,ij->j", cov @ slopes, slopes)
        beyond = np.array([far & (residuals > 0), far & (residuals < 0)])
        sums += rows @ beyond.T.astype(float)
        near.append(rows.take(np.flatnonzero(~far & (table[WEIGHT] != 0)), axis=1))
        sides.append(beyond[0].view(np.int8) - beyond[1].view(np.int8))
    return Band(np.concatenate([*near, sums], axis=1), np.concatenate(sides))


def _is_sound(solution: Solution) -> bool:
    return bool(solution.outcome.status == CONVERGED and not solution.outcome.flags & UNDETERMINED)


def _stays(problem: Problem, band: Band, params: np.ndarray) -> bool:
    """Whether each point outside the band is still on its side."""
    first = 0
    for table in problem.source.tables(problem.settings, params):
        if (table[RESIDUAL] * band.sides[first : (first := first + table.shape[1])] < 0).any():
            return False
    return True


def solve_in_band(problem: Problem) -> Solution | None:
    """None if the sample does not determine the curve, or misleads."""
    source, settings = problem.source, problem.settings
    few = source.take(sample_indices(source.points, _sample_size(problem)))
    sample = few.solve(settings._replace(tolerance=SAMPLE_TOLERANCE), problem.bounds, True, near=True)
    bounds = started_at(sample.params, problem.bounds)
    inner = Settings(loss=ABSOLUTE, quantile=settings.quantile, tolerance=settings.tolerance, with_errors=False)
    for reach in REACHES if _is_sound(sample) else ():
        with np.errstate(all="ignore"):
            band = _band(problem, sample, reach)
        found = source_of_rows(band.rows, None, sample.params).solve(inner, bounds, True, near=True)
        if _is_sound(found) and _stays(problem, band, found.params):
            at_minimum = started_at(found.params, problem.bounds)
            whole = source.solve(settings._replace(at_minimum=True), at_minimum, True, near=True)
            whole.outcome.iterations += found.outcome.iterations
            return whole
    return None
