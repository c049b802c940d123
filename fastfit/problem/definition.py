"""One fit's arguments, checked and bound together."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..evaluate.source import Source
from ..graph.state import FreeValues, Snapshot
from ..graph.trace import Trace
from ..records.layouts import LOWER, START, UPPER
from ..records.settings import Settings
from ..records.solution import Solution, started_at
from .dimensions import check_dimensions
from .measurements import Data
from .objectives.catalogue import objective_of
from .objectives.squares import Squares
from .options import Options
from .parameters import Parameters
from .units import Units

LONG_WAIT = 20_000_000  # points from which a fit may be slow enough for a progress bar


class Binding(NamedTuple):
    """A model on its data."""

    source: Source
    traced: Trace | None
    reason: str  # why the model was not compiled


class Problem(NamedTuple):
    """A model, its data, its parameters and the options. It never changes: a step that needs another makes one."""

    model: Any
    data: Data
    names: tuple[str, ...]
    bounds: np.ndarray  # with the start as their first row
    missing: tuple[int, ...]  # the parameters whose start is only a placeholder
    options: Options
    objective: Squares
    source: Source
    traced: Trace | None
    reason: str
    linear: bool
    units: Units | None  # which a pickle keeps, even without the data
    free_values: FreeValues | None  # what the function reads, if curves come from it
    start_given: bool = True  # whether the caller chose it, so that its faults are the caller's

    @property
    def settings(self) -> Settings:
        return self.options.settings

    @property
    def start(self) -> np.ndarray:
        return np.asarray(self.bounds[START])

    @property
    def free(self) -> np.ndarray:
        return np.asarray(self.bounds[LOWER] < self.bounds[UPPER])

    @property
    def limits(self) -> np.ndarray:
        """The lower and the upper bounds of the values that are reported. A tied parameter has none."""
        limits = self.bounds[LOWER:].copy()
        limits[:, self.options.tied] = [[-np.inf], [np.inf]]
        return limits

    @property
    def is_direct(self) -> bool:
        """Whether its cost is a parabola, which one step solves."""
        return self.linear and self.objective.quadratic

    @property
    def is_at_hand(self) -> bool:
        """Whether the data are in this process: neither on a cluster, nor left behind by a pickle."""
        return self.data is not None and self.source.is_local

    def started_at(self, params: Any) -> Problem:
        return self._replace(bounds=frozen(started_at(params, self.bounds)), missing=())

    def with_settings(self, **changes: Any) -> Problem:
        return self._replace(options=self.options._replace(settings=self.settings._replace(**changes)))

    def look_at(self, params: Any) -> Solution:
        """The outcome of taking no step from these parameters."""
        return self.source.solve(self.settings._replace(max_iterations=0), started_at(params, self.bounds))


def frozen(array: np.ndarray) -> np.ndarray:
    array = np.asarray(array)
    array.setflags(write=False)
    return array


def start_at_zero(bounds: np.ndarray, missing: tuple[int, ...]) -> None:
    """Fill in the start of a linear model, in one fit's bounds or in rows of them. Zero suits any units."""
    chosen: Any = slice(None) if len(missing) == bounds.shape[-1] else list(missing)
    bounds[..., START, chosen] = np.minimum(np.maximum(bounds[..., LOWER, chosen], 0.0), bounds[..., UPPER, chosen])


def problem_of(
    model: Any,
    data: Data,
    parameters: Parameters,
    bounds: np.ndarray,
    options: Options,
    binding: Binding,
    free_values: FreeValues | None = None,
) -> Problem:
    """The last step of every route. It takes the bounds over."""
    (source, traced, reason), missing = binding, parameters.missing
    if data.units is not None and not data.units.checked:
        check_dimensions(model, data, bounds)
    if free_values is None and not (traced is not None and traced.portable):
        free_values = FreeValues(Snapshot(model))
    linear = options.treats_as_linear(source, parameters.free)
    if missing and not options.needs_start(linear):
        start_at_zero(bounds, missing)
        missing = ()
    if options.threads or options.progress or source.points > LONG_WAIT:
        source.threads, source.progress = options.threads, options.progress
    if options.settings.priors:
        options = options.for_errors(data.has_errors)
    objective = objective_of(options.settings, data)
    posed = (model, data, parameters.names, frozen(bounds), missing, options, objective)
    return Problem(*posed, source, traced, reason, linear, data.units, free_values)
