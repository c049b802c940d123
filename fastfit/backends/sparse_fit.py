"""A lasso on many columns, of which most end at zero.

A kernel finds the others, and the ordinary solver fits them. Its answer is that of the whole if no other
column has a slope that exceeds the penalty.
"""

from __future__ import annotations

import math
from ctypes import byref
from typing import Any, NamedTuple

import numpy as np

from ..evaluate.program import program_for
from ..graph.regression import regression_recipe
from ..kernels.entries import address, entry, tile_address
from ..records.layouts import AT_BOUND, BOUND_ROWS, LOWER, START, Outcome
from ..records.settings import Settings
from ..records.solution import HEAD, Solution, outcome_type, outcome_words
from ..records.solver_state import WorkingSet
from ..records.status import CONVERGED, NOT_FINITE
from ..records.structures import Matrix, Vector
from .local import CompiledSource

GRAIN = 8  # a set is padded to a multiple of this, so that few kernels serve all sizes
STEEPER = 1 + 1e-10  # than the penalty, by more than rounding
MOST_JOININGS = 3


class Design(NamedTuple):
    """A fit ends as ``NOT_FINITE`` unless all of the matrix is finite, also at the omitted points."""

    matrix: np.ndarray  # (points, columns), contiguous in either order
    y: np.ndarray
    weights: np.ndarray | None = None  # 1/sigma, and 0 at an omitted point
    sigma: np.ndarray | None = None

    def working_set(self, *fields: Any) -> WorkingSet:
        return WorkingSet(address(self.matrix), *self.matrix.shape, self.matrix.flags.c_contiguous, *fields)

    def pulled(self, pulls: np.ndarray) -> np.ndarray:
        """``pulls @ matrix``. Not by BLAS, whose threads would go on spinning while the solver's work."""
        slopes = np.zeros(self.matrix.shape[1])
        entry("pull_columns")(byref(self.working_set()), address(pulls), address(slopes))
        return slopes


class Slopes(NamedTuple):
    """Those of all the columns at the end of a fit. They change with any number of the matrix, but for rounding."""

    pulls: np.ndarray
    values: np.ndarray

    def are_those_of(self, design: Design) -> bool:
        return np.array_equal(design.pulled(self.pulls), self.values)


class LassoSolution(Solution):
    """Its covariance is all NaN, and takes longer to write than the fit does. So that waits until it is read."""

    __slots__ = ("_variances", "slopes")

    def __init__(self, count: int, variances: np.ndarray | None, slopes: Slopes | None) -> None:
        super().__init__(outcome_type(count).from_buffer(np.empty(outcome_words(count))))
        self._variances, self.slopes = variances, slopes

    def _completed(self) -> Solution:
        plain = Solution(self.outcome)
        if self._variances is not None:
            plain.inverse.fill(math.nan)
            np.fill_diagonal(plain.inverse, self._variances)
            self._variances = None
        return plain

    def __reduce__(self) -> tuple[Any, ...]:
        return self._completed().__reduce__()

    words = property(lambda self: self._completed().words)
    inverse = property(lambda self: self._completed().inverse)


def _near_minimum(design: Design, settings: Settings, bounds: np.ndarray, penalized: np.ndarray) -> tuple[Any, Any]:
    """The parameters, and those at zero that are to be fitted too."""
    matrix, moved = design.matrix, bounds.copy()
    arrays = (design.y, np.ones(len(matrix)) if design.weights is None else design.weights, penalized.astype(float))
    y, weights, shares = (Vector(address(each), len(each)) for each in arrays)
    work = design.working_set(
        tile_address(), y, weights, Matrix(address(moved), *moved.shape), shares, settings.lasso, settings.ridge
    )
    entry("find_support")(byref(work))
    params = moved[START] if np.isfinite(moved[START]).all() else bounds[START].copy()
    return params, slice(None if work.crowded else 0)


class _Support:
    """``chosen`` numbers the parameters that are fitted. All others are zero."""

    def __init__(self, design: Design, settings: Settings, bounds: np.ndarray, penalized: np.ndarray) -> None:
        self.design, self.settings, self.bounds, self.penalized = design, settings, bounds, penalized
        self.first = bounds.shape[1] - design.matrix.shape[1]  # 1, with an intercept
        self.params, self.joining = _near_minimum(design, settings, bounds, penalized)
        self.slopes: Slopes | None = None

    def _choose(self) -> None:
        """Those at zero leave."""
        wanted = (self.params != 0) | ~self.penalized
        wanted[: self.first] = wanted[self.joining] = True
        self.chosen = wanted.nonzero()[0]
        size = len(self.chosen)
        self.rows = np.empty((-(-max(size, 1) // GRAIN) * GRAIN, len(self.design.y)))  # of the unweighted Jacobian
        self.rows[: self.first], self.rows[size:] = 1.0, 0.0
        self.rows[self.first : size] = self.design.matrix.T[self.chosen[self.first :] - self.first]

    def solve(self, threads: int | None) -> Solution:
        """The padding is fixed at zero."""
        self._choose()
        design, chosen, count = self.design, self.chosen, len(self.rows)
        bounds, penalized = np.zeros((BOUND_ROWS, count)), np.ones(count, bool)
        bounds[START, : len(chosen)], bounds[LOWER:, : len(chosen)] = self.params[chosen], self.bounds[LOWER:, chosen]
        penalized[: len(chosen)], mask = self.penalized[chosen], None if design.weights is None else design.weights == 0
        program = program_for(regression_recipe(False, count))
        source = CompiledSource.on_rows(program, [design.y, design.sigma, mask], self.rows)
        source.threads = threads
        solution = source.solve(self.settings._replace(penalized=tuple(penalized.tolist())), bounds, True, near=True)
        self.params[chosen] = solution.params[: len(chosen)]
        return solution

    def steep_columns(self, outcome: Outcome) -> np.ndarray:
        """The other parameters that the cost would move. The outcome learns of any that has no finite slope."""
        design, slopes = self.design, np.zeros(len(self.params))
        residuals = design.y - np.einsum("j,ji", self.params[self.chosen], self.rows[: len(self.chosen)])
        pulls = residuals if design.weights is None else residuals * design.weights * design.weights
        self.slopes = Slopes(pulls, design.pulled(pulls))
        slopes[self.first :] = self.slopes.values
        if not np.isfinite(slopes).all():
            outcome.status = NOT_FINITE
            return self.chosen[:0]
        slopes[self.chosen] = 0.0
        steep = (abs(slopes) > 0.5 * STEEPER * self.settings.lasso).nonzero()[0]
        lower, upper = self.bounds[LOWER:, steep]
        return np.asarray(steep[np.where(slopes[steep] > 0, upper > 0, lower < 0)])

    def whole(self, part: Solution) -> LassoSolution:
        """From the solution on the set."""
        size, variances = len(self.chosen), np.full(len(self.params), math.nan)
        variances[self.chosen] = part.inverse.diagonal()[:size]
        solution = LassoSolution(len(self.params), variances if self.settings.with_errors else None, self.slopes)
        np.ndarray(HEAD, float, solution.outcome)[:] = part.words[:HEAD]
        lower, upper = self.bounds[LOWER:]
        solution.params[:], solution.flag[:] = self.params, AT_BOUND * ((lower == 0) != (upper == 0))
        solution.flag[self.chosen] = part.flag[:size]
        outcome: Outcome = solution.outcome
        outcome.flags = int(np.bitwise_or.reduce(solution.flag))
        return solution


def solve_sparsely(
    design: Design, settings: Settings, bounds: np.ndarray, penalized: np.ndarray, threads: int | None
) -> LassoSolution:
    """Least squares with a lasso. The outcome's fingerprint is not that of all the columns."""
    support = _Support(design, settings, bounds, penalized)
    part = support.solve(threads)
    joined = np.zeros(len(penalized), int)  # a slope that is only rounding would make its column join for ever
    with np.errstate(all="ignore"):
        while part.outcome.status == CONVERGED:
            if (joined[steep := support.steep_columns(part.outcome)] >= MOST_JOININGS).all():
                break
            joined[steep] += 1
            support.joining = steep
            part = support.solve(threads)
    return support.whole(part)
