"""The error surface: the cost with some parameters held and the others refitted.

Every search that is under way takes its next step in one compiled call.
"""

from __future__ import annotations

import copy
import math
import warnings
from functools import partial

import numpy as np

from ..backends.binding import bind
from ..backends.joint_source import JointSource, Share
from ..problem.measurements import Data
from ..problem.ties import gap_of_tie, tied_values
from ..records.errors import FitWarning
from ..records.layouts import LOWER, START, UPPER
from ..records.settings import Settings
from ..records.status import CONVERGED
from ..solve.crossing import BOUND, CROSSED, EDGE, FAINT, LOST, OPEN, Search, find_crossing
from ..solve.linear import constrained_fit
from .estimate import Estimate
from .levels import constrained_twin, multipliers, refit_options, require_refittable, slope_of

ANOTHER_MINIMUM = 0.01  # the fall of the cost, in units of a rise of 1σ, that counts as another minimum
TIGHT = 0.01  # of a tied parameter's error: the slack of its tie. The square of that is the relative error of a limit
INWARD = (1, 4, 16)  # standard errors
ENDINGS = {
    BOUND: "is its bound, which the profile meets first",
    OPEN: "does not exist: the profile never rises that far",
    EDGE: "is where the profile jumps, or the model stops being finite",
    LOST: "is not known: the refits did not converge",
}


def require_likelihood(estimate: Estimate) -> None:
    require_refittable(estimate)
    if estimate.ridge or estimate.lasso or estimate.objective.robust:
        cause = f"loss={estimate.loss!r}" if estimate.objective.robust else "a penalty"
        method = "bootstrap" if estimate.problem.is_at_hand else "covariance"
        raise ValueError(
            f"with {cause} the cost is not a χ², so its rise sets no confidence level; use interval(method={method!r})"
        )


def is_quadratic(estimate: Estimate) -> bool:
    """Whether the covariance describes the surface exactly, or as well as rounding lets a refit do."""
    if not estimate.absolute_sigma and (estimate.is_exact or estimate.dof <= 0):
        return True
    problem = estimate.problem
    return (
        problem.is_direct and not problem.options.ties and not np.isfinite(problem.bounds[LOWER:, problem.free]).any()
    )


def _limit(value: float, step: float, lower: float, upper: float) -> Search:
    """`find_crossing` from a parameter's value, in those steps. It ends with the value there."""
    bound = upper if step > 0 else lower
    distance, ending = yield from find_crossing((bound - value) / step, -value / step if value / step < 0 else math.inf)
    return bound if ending == BOUND else math.nan if ending == LOST else value + distance * step, ending


class Surface:
    """Heights on it are rises of the cost, over the rise that lies ``multiplier`` standard errors out."""

    def __init__(self, estimate: Estimate, multiplier: float) -> None:
        estimate.points.check()
        outcome, self.problem = estimate.solution.outcome, estimate.problem
        self.estimate, self.multiplier = estimate, multiplier
        self.floor, self.unit = outcome.cost, multiplier**2 * estimate.variance
        # The solver measures in errors scaled by the scatter, which a bad fit makes too lenient.
        strictness = math.sqrt(max(outcome.cost / max(outcome.dof, 1) / self.unit, 1))
        self.settings = refit_options(estimate, 1e-4 / strictness, False)
        if self.settings.priors:  # at the weight that they had in the fit, or the costs would not compare
            self.settings = self.settings._replace(prior_variance=estimate.variance)
        self.slope = slope_of(estimate)
        twin = constrained_twin(estimate)
        self.source = constrained_fit(twin) if twin else self.problem.source
        self.lowest, self.lowest_params = -ANOTHER_MINIMUM / multiplier**2, None

    def along_tie(self, index: int) -> Surface:
        """The same surface, on which a tied parameter can be held: a tight measurement makes its tie follow."""
        other, estimate, problem = copy.copy(self), self.estimate, self.problem
        bounds = problem.bounds.copy()
        bounds[LOWER:, index] = -math.inf, math.inf
        inverse = estimate.solution.inverse[index, index]
        error = math.sqrt(inverse) if inverse < math.inf else abs(estimate.params[index]) or 1.0
        gap = Data(np.array([float(index)]), np.zeros(1), (1,), True)
        gap.sigma = np.array([TIGHT * error])
        tie = bind(partial(gap_of_tie, tied_values(problem.options.ties), index), gap, estimate.params).source
        places = np.arange(bounds.shape[1])
        shares = [
            Share(self.source, self.settings, places, estimate.params),
            Share(tie, Settings(), places, estimate.params),
        ]
        other.source, other.problem = JointSource(shares, len(places)), problem._replace(bounds=bounds, linear=False)
        return other

    def refit(self, starts: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, list[float]]:
        """The parameters and the height from each start: infinity outside the model's domain, NaN on failure."""
        problem = self.problem
        row_bounds = np.empty((len(starts), *problem.bounds.shape))
        row_bounds[:] = problem.bounds
        row_bounds[:, START] = np.minimum(np.maximum(starts, problem.bounds[LOWER]), problem.bounds[UPPER])
        np.copyto(row_bounds[:, LOWER:], row_bounds[:, :1], where=held[:, None])
        rows = self.source.solve_rows(self.settings, row_bounds, problem.linear)
        params, heights = rows["params"], []
        for row, (status, cost) in enumerate(zip(rows["status"].tolist(), rows["cost"].tolist(), strict=True)):
            height = (cost - self.floor) / self.unit
            if height < self.lowest:
                self.lowest, self.lowest_params = height, params[row]
            # Even a refit that stopped early shows that the profile is no higher than that.
            heights.append(height if status == CONVERGED or height < 1 else math.nan if cost < math.inf else math.inf)
        return params, heights

    def _refit_inside(self, starts: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, list[float]]:
        """`refit`, from further inside where the fit has a mean at zero and a start takes it below."""
        params, heights = self.refit(starts, held)
        for distance in INWARD if self.slope else ():
            if self.slope and (outside := [row for row, height in enumerate(heights) if height == math.inf]):
                moved = starts[outside] + distance * self.multiplier * self.slope.move * ~held[outside]
                params[outside], found = self.refit(moved, held[outside])
                heights = [found[outside.index(row)] if row in outside else each for row, each in enumerate(heights)]
        return params, heights

    def refit_from_either(
        self, starts: np.ndarray, safer: np.ndarray, held: np.ndarray
    ) -> tuple[np.ndarray, list[float]]:
        """`refit`, and once more from the safer start wherever the first may have left the valley."""
        params, heights = self._refit_inside(starts, held)
        doubtful = [row for row, height in enumerate(heights) if not height < 1.5]
        if doubtful:
            again = self._refit_inside(np.where(held, starts, safer)[doubtful], held[doubtful])
            for row, other, height in zip(doubtful, *again, strict=True):
                if height < heights[row] or (height < math.inf and math.isnan(heights[row])):
                    params[row], heights[row] = other, height
        return params, heights

    def directions(self, indices: list[int], inverse: np.ndarray) -> np.ndarray:
        """For each parameter, the change of all of them that would reach a height of 1 on a parabola."""
        directions = inverse.take(indices, 0)
        if np.isfinite(directions).all() and (squares := inverse.diagonal().take(indices)).min() > 0:
            return directions * np.sqrt(self.unit / squares)[:, None]
        directions = np.where(np.isfinite(directions), directions, 0.0)
        for row, index in zip(directions, indices, strict=True):
            if row[index] > 0:
                row *= math.sqrt(self.unit / row[index])
            else:
                row[:], row[index] = 0.0, 0.5 * abs(self.estimate.params[index]) or 1.0
        return directions

    def walk(
        self, origins: np.ndarray, bases: list[float], directions: np.ndarray, indices: list[int], held: np.ndarray
    ) -> tuple[list[float], list[int], np.ndarray]:
        """Move one parameter from each origin, whose height is its base, until the height is 1.

        Returns that parameter's values, how each search ended, and the last points that were reached.
        """
        rows, sides = list(range(len(indices))), self.problem.bounds[LOWER:].T.tolist()
        searches = [
            _limit(origins.item(row, index), directions.item(row, index), *sides[index])
            for row, index in enumerate(indices)
        ]
        distances, values = [next(search) for search in searches], [math.nan] * len(rows)
        reached, endings, ends = origins, [LOST] * len(rows), origins.copy()
        while True:  # the arrays keep only the rows that are still searching
            lengths = np.array(distances)[:, None]
            params, heights = self.refit_from_either(origins + lengths * directions, reached, held)
            going, near = [], []
            for place, (row, height) in enumerate(zip(rows, heights, strict=True)):
                height = 0.0 if height < bases[row] else math.sqrt((height - bases[row]) / (1 - bases[row]))
                near.append(height < 1.05 and distances[place] > FAINT)
                try:
                    distances[place] = searches[row].send(height)
                    going.append(place)
                except StopIteration as end:
                    values[row], endings[row] = end.value
                    ends[row] = (params if near[-1] else reached)[place]
            if not going:
                return values, endings, ends
            # The next start lies on the chord to the last good point.
            good = np.array(near)[:, None]
            reached = np.where(good, params, reached)
            directions = np.where(good > held, (params - origins) / np.maximum(lengths, FAINT), directions)
            if len(going) < len(rows):
                rows, distances = [rows[place] for place in going], [distances[place] for place in going]
                origins, reached, directions, held = origins[going], reached[going], directions[going], held[going]

    def limits(self, indices: list[int]) -> tuple[list[float], list[int], np.ndarray]:
        """`walk` from the minimum: down each of these parameters, and then up each."""
        directions, both = self.directions(indices, self.estimate.solution.inverse), indices * 2
        origins = self.estimate.params[None].repeat(len(both), 0)
        held = np.array(both)[:, None] == np.arange(origins.shape[1])
        return self.walk(origins, [0.0] * len(both), np.concatenate([-directions, directions]), both, held)

    def report(self, remarks: list[str]) -> None:
        """One warning, at the user's call, for these remarks and any lower minimum."""
        if self.lowest_params is not None:
            place = ", ".join(f"{n}={v:.6g}" for n, v in zip(self.estimate.names, self.lowest_params, strict=True))
            fall = -self.lowest * self.unit
            remarks = [f"the profile found a lower minimum, by {fall:.3g}, near {place}: refit from there", *remarks]
        if remarks:
            warnings.warn("; ".join(remarks), FitWarning, stacklevel=5)


def write_limits(surface: Surface, indices: list[int], limits: np.ndarray) -> list[str]:
    """Returns a remark on each limit that is no crossing."""
    values, endings, _ = surface.limits(indices)
    limits[indices] = np.array(values).reshape(2, -1).T
    names = [f"the {side} limit of {surface.estimate.names[index]}" for side in ("lower", "upper") for index in indices]
    return [f"{name} {ENDINGS[end]}" for name, end in zip(names, endings, strict=True) if end != CROSSED]


def profile_limits(estimate: Estimate, level: float) -> np.ndarray:
    problem, limits, times = estimate.problem, estimate.params[:, None].repeat(2, 1), multipliers(estimate, level)
    tied, remarks = [index for index in problem.options.tied if estimate.stderr[index] > 0], []
    surfaces = {each: Surface(estimate, each) for each in {*times[problem.free].tolist(), *times[tied].tolist()}}
    for each, surface in surfaces.items():
        if indices := np.flatnonzero(problem.free & (times == each)).tolist():
            remarks += write_limits(surface, indices, limits)
    for index in tied:
        remarks += write_limits(surfaces[times[index]].along_tie(index), [index], limits)
    if surfaces:
        min(surfaces.values(), key=lambda surface: surface.lowest * surface.unit).report(remarks)
    return limits
