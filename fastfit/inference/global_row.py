"""One row of a global fit."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..results.result import Result


class Whole(NamedTuple):
    """What a row needs to know of the whole fit."""

    common: list[int]  # the parameters that the rows share
    dof: float
    root: np.ndarray  # F with F Fᵀ the unscaled covariance of those of them that have a finite error
    measure_bias: Callable[[], Any] | None  # gives their `Bias`, from simulated rows. None if they can have none


class GlobalRow(Result):
    """Its ``chi2`` and ``dof`` are its own, but its errors rest on the scatter of all the rows."""

    _shared = True
    _whole: Whole | None  # None if the fit failed

    def _kept(self) -> dict[str, Any]:
        from .bias import bias_of

        # The other rows stay behind, so what needs them is measured now.
        state = super()._kept() | {"_whole": self._whole and self._whole._replace(measure_bias=None)}
        with suppress(ValueError):  # the data have changed
            state["_bias"] = bias_of(self)
        return state

    @property
    def scale(self) -> float:
        """The noise of a point, from all the rows."""
        return math.sqrt(self._variance) if self._variance < math.inf else math.nan


def whole_of(result: Result) -> Whole | None:
    return result._whole if isinstance(result, GlobalRow) else None


def pooled_dof(result: Result) -> float:
    """The degrees of freedom from which a result's errors are estimated."""
    return whole.dof if (whole := whole_of(result)) else result.dof
