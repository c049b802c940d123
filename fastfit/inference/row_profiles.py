"""Profiles of many rows of a batch. Each step of all their searches is one compiled call."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from ..backends.batch_problem import BatchProblem
from ..records.layouts import LOWER
from ..records.solution import held_at
from .levels import refit_settings
from .profiles import ANOTHER_MINIMUM, REFIT_TOLERANCE, Surface, unit_directions

SEARCHES = 1 << 20  # their number times that of the values that each has copied


def has_row_profiles(problem: BatchProblem) -> bool:
    """Whether the rows can be refitted together, under a cost that is a likelihood."""
    settings = problem.options.settings
    own_weights = settings.priors and not problem.absolute_sigma
    return problem.together and not (settings.robust or settings.ridge or settings.lasso or own_weights)


def _given(inverse: np.ndarray, common: list[int]) -> np.ndarray:
    """The covariances with those parameters held."""
    for index in common:
        column, pivot = inverse[:, index], inverse[:, index, index, None, None]
        change = column[:, :, None] * column[:, None] / pivot
        inverse = inverse - np.where(np.isfinite(change), change, 0.0)
    return inverse


class RowSurfaces(Surface):
    """A surface for each search: ``source``, ``floor``, ``unit`` and the problem's bounds have a row for each."""

    source: Any
    slope = None

    def __init__(self, problem: BatchProblem, rows: np.ndarray, outcomes: np.ndarray, units: np.ndarray) -> None:
        assert problem.template is not None
        self.source, self.unit, self.searches = problem.source(rows), units, np.arange(len(rows))
        self.problem = problem.template._replace(bounds=np.array(problem.row_bounds(rows)))
        strictness = np.sqrt(np.max(outcomes["cost"] / np.maximum(outcomes["dof"], 1) / units, initial=1))
        self.settings = refit_settings(problem.options.settings, REFIT_TOLERANCE / strictness, False)
        self.floor = self.source.solve_rows(self.settings, held_at(outcomes["params"]))["cost"]
        self.falls = np.zeros(len(rows))  # the lowest height that each search has met

    def of(self, searches: list[int]) -> RowSurfaces:
        if len(searches) == len(self.searches):
            return self
        other, chosen = copy.copy(self), np.array(searches)
        other.source, other.floor, other.unit = self.source.of_rows(chosen), self.floor[chosen], self.unit[chosen]
        other.problem, other.searches = self.problem._replace(bounds=self.problem.bounds[chosen]), self.searches[chosen]
        return other

    def note(self, params: np.ndarray, heights: np.ndarray) -> None:
        self.falls[self.searches] = np.fmin(self.falls[self.searches], heights)


def _limits(
    problem: BatchProblem, rows: np.ndarray, outcomes: np.ndarray, indices: np.ndarray, times: Any, common: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    place, params = (np.arange(len(rows)), indices), outcomes["params"]
    inverse = _given(outcomes["inverse"], common)[place]
    widening = np.nan_to_num(outcomes["inverse"][place][place] / inverse[place], nan=1.0, posinf=1.0)
    units = times**2 * (1.0 if problem.absolute_sigma else outcomes["variance"]) * np.maximum(widening, 1)
    directions = unit_directions(inverse, indices, units, params[place])
    both = np.tile(place[0], 2)
    surfaces = RowSurfaces(problem, rows[both], outcomes[both], units[both])
    surfaces.problem.bounds[:, LOWER:, common] = params[both][:, None, common]
    held, steps = indices[both, None] == np.arange(params.shape[1]), np.concatenate([-directions, directions])
    values = surfaces.walk(params[both], [0.0] * len(both), steps, indices[both].tolist(), held)[0]
    return np.reshape(values, (2, -1)).T, surfaces.falls.reshape(2, -1).min(axis=0) * times**2 < -ANOTHER_MINIMUM


def row_limits(
    problem: BatchProblem, rows: np.ndarray, outcomes: np.ndarray, indices: np.ndarray, times: Any, common: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The limits of one parameter of each of those rows, that many errors out; and which met a lower minimum.

    The ``common`` parameters of a global fit are held, since to move them is to refit every row. The rise is raised
    by their share of the variance, which is exact for a parabola and for many rows.
    """
    limits, lower = np.empty((len(rows), 2)), np.empty(len(rows), bool)
    step = SEARCHES // (problem.layout.points + len(problem.names) ** 2) + 1
    with np.errstate(all="ignore"):
        for part in (slice(first, first + step) for first in range(0, len(rows), step)):
            limits[part], lower[part] = _limits(problem, rows[part], outcomes[part], indices[part], times[part], common)
    return limits, lower
