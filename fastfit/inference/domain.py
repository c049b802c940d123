"""Whether symmetric limits leave the bounds, or the values at which the model is defined."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..evaluate.source import Source
from ..records.layouts import POISSON, SQUARED
from ..records.settings import Settings
from ..records.solution import held_at
from ..records.status import NOT_FINITE

BESIDE_ZERO = 1e-12  # of a limit: so near to zero that only an edge at zero itself lies between
WALL = 9  # times the rise that the covariance foretells: the sign of a pole, as at a negative Michaelis constant


def one_pass(settings: Settings) -> Settings:
    """For the plain sums of a fit with these settings, where it stands."""
    loss = POISSON if settings.loss == POISSON else SQUARED
    return Settings(loss=loss, omit_nan=settings.omit_nan, max_iterations=0, with_errors=False)


def costs_at(source: Source, settings: Settings, params: np.ndarray) -> np.ndarray:
    """At each row of parameters. Infinite outside the model's domain."""
    rows = source.solve_rows(one_pass(settings), held_at(params))
    return np.where((rows["status"] != NOT_FINITE) & (rows["cost"] < np.inf), rows["cost"], np.inf)


class Domain(NamedTuple):
    """Of some fits, which lie along the first axis. ``limits`` are ``(fits, parameters, 2)`` throughout."""

    params: np.ndarray
    inverse: np.ndarray  # the unscaled covariance
    bounds: np.ndarray  # shaped as limits are
    probed: np.ndarray  # for each parameter, whether the model may be undefined at some of its values
    costs: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of the numbered fits, at those parameters

    def _cost_with(self, fits: np.ndarray, indices: np.ndarray, values: np.ndarray, follow: bool = False) -> np.ndarray:
        """With one parameter at that value. The others stay, or ``follow`` it as their correlations say."""
        if not len(fits):
            return np.empty(0)
        moved, place = self.params[fits], (np.arange(len(fits)), indices)
        if follow:
            inverse = self.inverse[fits, indices]
            moves = np.nan_to_num(inverse * ((values - moved[place]) / inverse[place])[:, None], posinf=0, neginf=0)
            moved = np.clip(moved + moves, *np.moveaxis(self.bounds[fits], -1, 0))
        moved[place] = values
        return self.costs(fits, moved)

    def _is_outside(self, fits: np.ndarray, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        outside = np.isinf(self._cost_with(fits, indices, values))
        outside[outside] = np.isinf(self._cost_with(fits[outside], indices[outside], values[outside], True))
        return outside

    def _beyond_zero(self, limits: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """The places of the limits that have the other sign than their parameter, and a value just past zero."""
        places = np.nonzero((np.sign(limits) * np.sign(self.params)[..., None] < 0) & self.probed[..., None])
        sizes = np.minimum(abs(limits[places]), abs(self.params[places[:2]]))
        return places, BESIDE_ZERO * np.copysign(sizes, limits[places])

    def _meets_wall(self, fits: np.ndarray, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        best = self.params[fits, indices]
        rises = self._cost_with(fits, indices, values, True) - self._cost_with(fits, indices, best)
        return np.asarray(rises > WALL * (values - best) ** 2 / self.inverse[fits, indices, indices])

    def is_left_by(self, limits: np.ndarray) -> np.ndarray:
        """For each fit and parameter. Many models are singular at zero, so limits across it are looked at closely."""
        left: Any = ((limits < self.bounds[..., :1]) | (limits > self.bounds[..., 1:])).any(axis=-1)
        limits = np.where(left[..., None], self.params[..., None], limits)  # the model is never called out of bounds
        with np.errstate(all="ignore"):
            moved = np.isfinite(limits) & (limits != self.params[..., None]) & self.probed[..., None]
            fits, indices, sides = np.nonzero(moved)
            outside = self._is_outside(fits, indices, limits[fits, indices, sides])
            left[fits[outside], indices[outside]] = True
            (fits, indices, sides), past = self._beyond_zero(np.where(left[..., None], np.nan, limits))
            outside = self._is_outside(fits, indices, past) | self._is_outside(fits, indices, 0 * past)
            finite = moved[fits, indices, sides]
            outside[finite] |= self._meets_wall(fits[finite], indices[finite], limits[fits, indices, sides][finite])
            left[fits[outside], indices[outside]] = True
        return np.asarray(left)

    def cut(self, limits: np.ndarray) -> np.ndarray:
        """At the bounds, and at zero where the domain ends there. Any other edge may move with the other parameters."""
        limits = np.clip(limits, self.bounds[..., :1], self.bounds[..., 1:])
        (fits, indices, sides), past = self._beyond_zero(limits)
        with np.errstate(all="ignore"):
            ends = np.isinf(self._cost_with(fits, indices, past)) & np.isfinite(self._cost_with(fits, indices, -past))
        limits[fits[ends], indices[ends], sides[ends]] = 0.0
        return np.asarray(limits)


def may_have_edges(settings: Settings, linear: bool) -> bool:
    """A linear model has a value everywhere, but counts need that to be positive."""
    return not linear or settings.loss == POISSON
