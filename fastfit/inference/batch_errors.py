"""`BatchResult.interval` and `BatchResult.derived`: all the rows at once, but for the few that need more care."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..backends.batch_problem import BatchProblem
from ..problem.objectives.catalogue import objective_of
from ..problem.objectives.poisson import NO_MEAN
from ..problem.ties import ties_hold
from ..records.errors import FitWarning
from ..records.layouts import AT_BOUND, LOWER
from ..records.solution import scaled
from .batch_curves import BatchCurves
from .bias import bias_of_rows, moved_by_bias
from .default_limits import follow_ties
from .derived_values import caller, derived, propagate, read_value
from .domain import Domain, costs_at, may_have_edges
from .estimate import correlations, student_dof
from .intervals import find_limits, read_method
from .levels import normal_or_student, read_level
from .points import NOT_PICKLED, DataChanged
from .profiles import Remarks
from .propagation import CANCELS, NO_COVARIANCE, root_of
from .row_profiles import has_row_profiles, row_limits
from .shared_estimate import SharedEstimate

SLAB_VALUES = 1 << 20  # about as many numbers as one array of the work on a slab holds
NEARLY_EXACT = 1e-20  # of the spread of a row's data: a χ² that may be only rounding


class Slab:
    """The rows of one stretch that converged. ``rows`` are their numbers in the batch, and ``own`` in ``problem``."""

    def __init__(self, curves: BatchCurves, stretch: slice) -> None:
        problem, self.curves, self.stretch = curves.problem, curves, stretch
        self.rows = self.own = stretch.start + np.flatnonzero(curves.success[stretch])
        self.problem, self.outcomes = problem, curves.outcomes.reshape(-1)[self.rows]
        self.params, self.inverse = self.outcomes["params"], self.outcomes["inverse"]
        self.variance = np.ones(len(self.rows)) if problem.absolute_sigma else self.outcomes["variance"]
        self.errors = np.sqrt(np.maximum(scaled(self.inverse.diagonal(0, 1, 2), self.variance[:, None]), 0))
        if problem.lazy and problem.y is not None:
            self.problem, self.own = problem.fetched(stretch), self.rows - stretch.start
        if problem.y is None and problem.shared_bounds is None:
            raise ValueError(f"{NOT_PICKLED}, nor are each row's bounds and starts; use params and stderr")
        self.bounds = np.array(self.problem.row_bounds(self.own)[:, LOWER:]).transpose(0, 2, 1)
        self.free = self.bounds[..., 0] < self.bounds[..., 1]
        self.bounds[:, problem.options.tied] = -np.inf, np.inf

    def has_data(self) -> bool:
        """Whether they are those that were fitted."""
        problem = self.curves.problem
        if problem.y is None or not (problem.refers_to_x or not (problem.copied or problem.lazy)):
            return problem.y is not None
        with suppress(DataChanged):
            self.curves.check_data(problem.source(self.stretch), self.stretch, self.curves.params[self.stretch])
            return True
        return False

    def costs(self, fits: np.ndarray, params: np.ndarray) -> np.ndarray:
        settings, step = self.problem.options.settings, SLAB_VALUES // self.problem.layout.points + 1
        parts = (slice(first, first + step) for first in range(0, len(fits), step))
        return np.concatenate([costs_at(self.problem.source(self.own[fits[k]]), settings, params[k]) for k in parts])


def _slabs(curves: BatchCurves) -> Iterator[Slab]:
    problem = curves.problem
    size = SLAB_VALUES // (6 * len(problem.names) ** 2 + problem.lazy * problem.layout.points) + 1
    for first in range(0, len(curves.success), size):
        if curves.success[stretch := slice(first, min(first + size, len(curves.success)))].any():
            yield Slab(curves, stretch)


def _require_covariance(problem: BatchProblem) -> None:
    if problem.options.settings.lasso:
        raise ValueError(NO_COVARIANCE)


def _has_empty_mean(slab: Slab) -> np.ndarray:
    """Which rows of counts may have a mean at zero, from which their cost rises along a line."""
    pressed = ((slab.outcomes["flag"] == AT_BOUND) & (slab.errors > 0)).any(axis=1)
    pressed &= objective_of(slab.problem.options.settings).sets_errors
    if pressed.any() and slab.problem.together and slab.problem.layout.is_even and not slab.curves.fit.shared:
        fits = np.flatnonzero(pressed)
        for part, source in slab.problem.sources(slab.own[fits]):
            pressed[fits[part]] = ~(source.values_of_rows(slab.params[fits[part]]).min(axis=1) >= NO_MEAN)
    return np.asarray(pressed)


def _unmoved(limits: np.ndarray, bounds: np.ndarray | None = None) -> np.ndarray:
    return limits


class Limits:
    """Those of all the rows, at one level and by one method."""

    def __init__(self, curves: BatchCurves, level: float, method: str) -> None:
        self.curves, self.level, self.method, self.whole = curves, level, method, curves.fit.whole
        self.values = np.full((len(curves.success), len(curves.problem.names), 2), np.nan)
        self.remarks: dict[int, str] = {}  # by row

    def fill(self, slab: Slab) -> None:
        problem = self.curves.problem
        alone = np.zeros(len(slab.rows), bool)
        if problem.y is not None:
            alone = self.curves.cancelling(slab.outcomes) | _has_empty_mean(slab)
            alone |= bool(problem.sigma_x and not self.whole) or (self.method != "covariance" and not problem.together)
        if not alone.all():
            alone |= self._fill_together(slab, ~alone)
        for row in slab.rows[alone].tolist():
            self.fill_alone(row)

    def fill_alone(self, row: int, **options: Any) -> None:
        remarks = Remarks([], [])
        self.values[row] = find_limits(self.curves.row(row), self.level, self.method, remarks, **options)
        if words := str(remarks):
            self.remarks[row] = words

    def _fill_together(self, slab: Slab, chosen: np.ndarray) -> np.ndarray:
        """Returns the rows that must be done alone after all."""
        objective = objective_of(slab.problem.options.settings)
        dofs = student_dof(self.whole.dof if self.whole else slab.outcomes["dof"], objective)
        dofs = np.where(slab.problem.absolute_sigma, np.inf, dofs)
        times = np.broadcast_to(normal_or_student(self.level, dofs), len(slab.rows))
        half = np.multiply(slab.errors, times[:, None], out=np.zeros_like(slab.errors), where=slab.errors != 0)
        limits = slab.params[..., None] + half[..., None] * [-1, 1]
        move: Any = _unmoved
        if self.whole and self.whole.measure_bias and slab.problem.y is not None:
            corr, ties = correlations(slab.inverse), slab.problem.options.tied
            if bias := bias_of_rows(self.whole, slab.errors, corr, slab.free, ties):
                move = partial(moved_by_bias, slab.params, slab.params, bias, times[:, None, None])
        self.values[slab.rows] = move(limits)
        if self.method == "covariance":
            return np.zeros_like(chosen)
        if self.method == "profile":
            return self._profile_all(slab, chosen, times)
        return self._keep_within_domain(slab, chosen, times, move)

    def _profile_all(self, slab: Slab, chosen: np.ndarray, times: np.ndarray) -> np.ndarray:
        if self.whole or not (has_row_profiles(slab.problem) and slab.has_data()):
            return chosen
        searched = (slab.free | (slab.errors > 0)) & chosen[:, None]
        searched &= ~(alone := self._needs_care(slab, searched, times))[:, None]
        found = self._profiled(slab, searched, times, _unmoved)
        self.values[slab.rows] = np.where(searched[..., None], found, slab.params[..., None])
        ended = ((~np.isfinite(found) | (found == slab.bounds)) & searched[..., None]).any(axis=(1, 2))
        self.remarks = dict.fromkeys(slab.rows[ended].tolist(), "a limit is a bound, or does not exist") | self.remarks
        return alone

    def _keep_within_domain(self, slab: Slab, chosen: np.ndarray, times: np.ndarray, move: Any) -> np.ndarray:
        problem, settings, limits = slab.problem, slab.problem.options.settings, self.values[slab.rows]
        has_data, alone = slab.has_data(), np.zeros_like(chosen)
        probed = slab.free & chosen[:, None] & (has_data and may_have_edges(settings, problem.linear))
        domain = Domain(slab.params, slab.inverse, slab.bounds, probed, slab.costs)
        left = domain.is_left_by(limits) & chosen[:, None]
        follow_ties(problem.options.ties, left)
        if has_data and has_row_profiles(problem):
            alone = self._needs_care(slab, left, times)
            found = self._profiled(slab, left & slab.free & ~alone[:, None], times, move)
            limits = np.where(np.isnan(found), limits, found)
        elif has_data and settings.priors:
            alone = left.any(axis=1)
        self.values[slab.rows] = domain._replace(probed=probed & left).cut(limits)
        return alone

    def _needs_care(self, slab: Slab, left: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Ties have surfaces of their own, and an exact fit has none."""
        ties, outcomes = slab.problem.options.ties, slab.outcomes
        exact = ~(outcomes["chi2"] > NEARLY_EXACT * outcomes["spread"]) & (not slab.problem.absolute_sigma)
        changed = not ties_hold(ties, slab.params[0])
        tied = left[:, slab.problem.options.tied].any(axis=1) & (not self.whole)
        return np.asarray(left.any(axis=1) & (exact | np.isinf(times) | tied | changed))

    def _profiled(self, slab: Slab, wanted: np.ndarray, times: np.ndarray, move: Any) -> np.ndarray:
        """NaN for the other parameters."""
        common, found = self.whole.common if self.whole else [], np.full((*wanted.shape, 2), np.nan)
        fits, indices = np.nonzero(wanted & ~np.isin(range(wanted.shape[1]), common))
        searches = (slab.own[fits], slab.outcomes[fits], indices, times[fits], common)
        found[fits, indices], lower = row_limits(slab.problem, *searches)
        self.remarks |= dict.fromkeys(slab.rows[fits[lower]].tolist(), "the profile found a lower minimum")
        found = move(found, slab.bounds)
        for place in np.flatnonzero(wanted[:, common].any(axis=0)):
            found[wanted[:, common[place]], common[place]] = self._of_shared[place]
        return found

    @cached_property
    def _of_shared(self) -> np.ndarray:
        return SharedEstimate(self.curves).interval(self.level, "auto")


def batch_interval(curves: BatchCurves, level: float, method: str, **options: Any) -> np.ndarray:
    limits = Limits(curves, read_level(level), read_method(method, options))
    if method == "bootstrap":
        for row in np.flatnonzero(curves.success).tolist():
            limits.fill_alone(row, **options)
    else:
        _require_covariance(curves.problem)
        for slab in _slabs(curves):
            limits.fill(slab)
    if remarks := limits.remarks:
        first = min(remarks)
        message = f"the limits of {len(remarks)} rows need care, as in row {first}, where {remarks[first]}"
        warnings.warn(message, FitWarning, stacklevel=3)
    return limits.values.reshape(*curves.shape, *limits.values.shape[1:])


def _all_at_once(call: Callable[[Any], Any], params: np.ndarray, spare_axes: int) -> np.ndarray:
    """Each parameter is an array of the rows. With axes to spare, it broadcasts against the function's own arrays."""
    values = read_value(call(params.T.reshape(*params.T.shape, *(1,) * spare_axes).copy()))
    return values if spare_axes else np.moveaxis(values, -1, 0)


def _one_by_one(call: Callable[[Any], Any], params: np.ndarray) -> np.ndarray:
    return np.array([read_value(call(row)) for row in params])


def _for_rows(call: Callable[[Any], Any], params: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The function of rows of parameters: on all at once, if that gives what single rows do."""
    some = np.unique(np.r_[0, len(params) // 2, len(params) - 1, params.argmin(axis=0), params.argmax(axis=0)])
    expected = _one_by_one(call, params[some])
    for spare_axes in dict.fromkeys((0, expected.ndim - 1) if len(params) > len(some) else ()):
        with suppress(Exception):  # it may be written for single numbers
            values, few = (_all_at_once(call, rows, spare_axes) for rows in (params, params[some]))
            alike = values.shape == (len(params), *expected.shape[1:]) and few.shape == expected.shape
            if alike and np.allclose([values[some], few], expected, 1e-12, 0, equal_nan=True):
                return partial(_all_at_once, call, spare_axes=spare_axes)
    return partial(_one_by_one, call)


def batch_derived(curves: BatchCurves, func: Callable[..., Any]) -> tuple[np.ndarray, np.ndarray]:
    problem, call = curves.problem, caller(func, curves.problem.names)
    _require_covariance(problem)
    found = np.full((2, len(curves.success)), np.nan)
    for number, slab in enumerate(_slabs(curves)):
        root, evaluate = root_of(slab.errors, correlations(slab.inverse)), _for_rows(call, slab.params)
        pair = np.array(propagate(evaluate, slab.params, slab.errors, root, slab.bounds))
        found = found if number else np.full((2, len(curves.success), *pair.shape[2:]), np.nan)
        found[:, slab.rows] = pair
        for row in slab.rows[(slab.outcomes["inflation"] > CANCELS) & (problem.y is not None)].tolist():
            found[:, row] = derived(curves.row(row), func)
    values, errors = found.reshape(2, *curves.shape, *found.shape[2:])
    return values, errors
