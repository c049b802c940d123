"""The error surface: the cost with some parameters held and the others refitted.

Every search that is under way takes its next step in one compiled call.
"""

from __future__ import annotations

import copy
import math
import warnings
from functools import partial
from typing import Any, NamedTuple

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
REFIT_TOLERANCE = 1e-4  # in standard errors
TIGHT = 0.01  # of a tied parameter's error: the slack of its tie. The square of that is the relative error of a limit
INWARD = (1, 4, 16)  # standard errors
ENDINGS = {
    BOUND: "is its bound, which the profile meets first",
    OPEN: "does not exist: the profile never rises that far",
    EDGE: "is where the profile jumps, or the model stops being finite",
    LOST: "is not known: the refits did not converge",
}


def has_likelihood(estimate: Estimate) -> bool:
    return not (estimate.ridge or estimate.lasso or estimate.objective.robust)


def require_likelihood(estimate: Estimate) -> None:
    require_refittable(estimate)
    if not has_likelihood(estimate):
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


def unit_directions(columns: np.ndarray, indices: Any, units: Any, values: np.ndarray) -> np.ndarray:
    """From each parameter's column of the covariance, the change that would reach a height of 1 on a parabola."""
    place = np.arange(len(columns)), indices
    if np.isfinite(columns).all() and (squares := columns[place]).min() > 0:
        return np.asarray(columns * np.sqrt(units / squares)[:, None])
    directions = np.where(np.isfinite(columns), columns, 0.0)
    known = directions[place] > 0
    directions *= np.sqrt(units * known / np.where(known, directions[place], 1.0))[:, None]
    directions[place] = np.where(known, directions[place], np.where(values, 0.5 * abs(values), 1.0))
    return directions


class Surface:
    """Heights on it are rises of the cost, over the rise that lies ``multiplier`` standard errors out."""

    floor: Any
    unit: Any

    def __init__(self, estimate: Estimate, multiplier: float) -> None:
        estimate.points.check()
        outcome, self.problem = estimate.solution.outcome, estimate.problem
        self.estimate, self.multiplier = estimate, multiplier
        self.floor, self.unit = outcome.cost, multiplier**2 * estimate.variance
        # The solver measures in errors scaled by the scatter, which a bad fit makes too lenient.
        strictness = math.sqrt(max(outcome.cost / max(outcome.dof, 1) / self.unit, 1))
        self.settings = refit_options(estimate, REFIT_TOLERANCE / strictness, False)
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
        bounds = self.problem.bounds
        row_bounds = np.empty((len(starts), *bounds.shape[-2:]))
        row_bounds[:] = bounds
        row_bounds[:, START] = np.minimum(np.maximum(starts, bounds[..., LOWER, :]), bounds[..., UPPER, :])
        np.copyto(row_bounds[:, LOWER:], row_bounds[:, :1], where=held[:, None])
        rows = self.source.solve_rows(self.settings, row_bounds, self.problem.linear)
        self.note(rows["params"], heights := (rows["cost"] - self.floor) / self.unit)
        # Even a refit that stopped early shows that the profile is no higher than that.
        pairs = zip(rows["status"].tolist(), heights.tolist(), strict=True)
        return rows["params"], [
            height if status == CONVERGED or height < 1 else math.nan if height < math.inf else math.inf
            for status, height in pairs
        ]

    def of(self, searches: list[int]) -> Surface:
        """The surface of those searches. Here all have the same."""
        return self

    def note(self, params: np.ndarray, heights: np.ndarray) -> None:
        """Keep the lowest point that any refit has reached."""
        for row, height in enumerate(heights.tolist()):
            if height < self.lowest:
                self.lowest, self.lowest_params = height, params[row]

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
            again = self.of(doubtful)._refit_inside(np.where(held, starts, safer)[doubtful], held[doubtful])
            for row, other, height in zip(doubtful, *again, strict=True):
                if height < heights[row] or (height < math.inf and math.isnan(heights[row])):
                    params[row], heights[row] = other, height
        return params, heights

    def directions(self, indices: list[int], inverse: np.ndarray) -> np.ndarray:
        return unit_directions(inverse.take(indices, 0), indices, self.unit, self.estimate.params.take(indices))

    def walk(
        self, origins: np.ndarray, bases: list[float], directions: np.ndarray, indices: list[int], held: np.ndarray
    ) -> tuple[list[float], list[int], np.ndarray]:
        """Move one parameter from each origin, whose height is its base, until the height is 1.

        Returns that parameter's values, how each search ended, and the last points that were reached.
        """
        rows, bounds = list(range(len(indices))), self.problem.bounds
        sides = (bounds[LOWER:, indices].T if bounds.ndim == 2 else bounds[rows, LOWER:, indices]).tolist()
        searches = [
            _limit(origins.item(row, index), directions.item(row, index), *sides[row])
            for row, index in enumerate(indices)
        ]
        distances, values = [next(search) for search in searches], [math.nan] * len(rows)
        reached, endings, ends = origins, [LOST] * len(rows), origins.copy()
        while True:  # the arrays keep only the rows that are still searching
            lengths = np.array(distances)[:, None]
            params, heights = self.of(rows).refit_from_either(origins + lengths * directions, reached, held)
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

    def remark_on_minimum(self) -> list[str]:
        if self.lowest_params is None:
            return []
        place = ", ".join(f"{n}={v:.6g}" for n, v in zip(self.estimate.names, self.lowest_params, strict=True))
        return [f"the profile found a lower minimum, by {-self.lowest * self.unit:.3g}, near {place}: refit from there"]


class Remarks(NamedTuple):
    """What some profiles found that deserves a warning."""

    minima: list[str]  # lower ones
    endings: list[str]  # limits that are no crossings

    def __str__(self) -> str:
        return "; ".join(self.minima + self.endings)

    def warn(self, stacklevel: int) -> None:
        if words := str(self):
            warnings.warn(words, FitWarning, stacklevel=stacklevel + 1)


def write_limits(surface: Surface, indices: list[int], limits: np.ndarray) -> list[str]:
    """Returns a remark on each limit that is no crossing."""
    values, endings, _ = surface.limits(indices)
    limits[indices] = np.array(values).reshape(2, -1).T
    names = [f"the {side} limit of {surface.estimate.names[index]}" for side in ("lower", "upper") for index in indices]
    return [f"{name} {ENDINGS[end]}" for name, end in zip(names, endings, strict=True) if end != CROSSED]


def profile_limits(estimate: Estimate, level: float, wanted: np.ndarray, remarks: Remarks) -> np.ndarray:
    """Those of the wanted parameters. The others' are their values."""
    problem, limits, times = estimate.problem, estimate.params[:, None].repeat(2, 1), multipliers(estimate, level)
    free, tied = problem.free & wanted, [k for k in problem.options.tied if wanted[k] and estimate.stderr[k] > 0]
    surfaces = {each: Surface(estimate, each) for each in {*times[free].tolist(), *times[tied].tolist()}}
    for each, surface in surfaces.items():
        if indices := np.flatnonzero(free & (times == each)).tolist():
            remarks.endings.extend(write_limits(surface, indices, limits))
    for index in tied:
        remarks.endings.extend(write_limits(surfaces[times[index]].along_tie(index), [index], limits))
    if surfaces:
        lowest = min(surfaces.values(), key=lambda surface: surface.lowest * surface.unit)
        remarks.minima.extend(lowest.remark_on_minimum())
    return limits
