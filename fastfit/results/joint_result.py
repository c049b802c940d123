"""The result of a joint fit."""

from __future__ import annotations

import warnings
from types import MappingProxyType
from typing import Any

import numpy as np

from ..inference.estimate import Estimate
from ..inference.joint_estimate import JointEstimate
from ..records.errors import FitWarning
from .result import ONE_SIGMA, Result


class TermResult(Result):
    """One term of a joint fit. Its profiles are those of the whole fit, which a pickle of it leaves behind."""

    _whole: JointEstimate | None = None

    def __init__(self, inner: Estimate, whole: JointEstimate) -> None:
        vars(self).update(_inner=inner, _whole=whole)

    def _kept(self) -> dict[str, Any]:
        return {name: value for name, value in super()._kept().items() if name != "_whole"}

    def interval(self, level: float = ONE_SIGMA, method: str = "covariance", **options: Any) -> np.ndarray:
        """As `Result.interval`. A parameter that this term ties for itself has no profile."""
        from ..inference.intervals import interval

        if (whole := self._whole) is None or method == "covariance":
            return interval(self._inner, level, method, **options)
        of_whole, limits = interval(whole, level, method, **options), self.params[:, None].repeat(2, 1)
        for index in np.flatnonzero(self.stderr).tolist():
            if (name := self.names[index]) in whole.names and self[name] == whole.params[whole.names.index(name)]:
                limits[index] = of_whole[whole.names.index(name)]
            else:
                limits[index] = np.nan
                warnings.warn(f"{name} is tied in this term alone, and has no profile", FitWarning, stacklevel=2)
        return limits


class JointResult(Result):
    """A `Result` for the parameters of the whole. Curves and bands are those of its `terms`.

    Members with a value for each point list the points of all the terms in turn.
    """

    _inner: JointEstimate
    _keyed: bool

    def __init__(self, inner: JointEstimate, keyed: bool) -> None:
        vars(self).update(_inner=inner, _keyed=keyed)

    def _kept(self) -> dict[str, Any]:
        return super()._kept() | {"_keyed": self._keyed}

    @property
    def terms(self) -> Any:
        """A `Result` for each term, by its key or its place. Their errors are those of the whole fit."""
        results = {key: TermResult(term, self._inner) for key, term in self._inner.terms.items()}
        return MappingProxyType(results) if self._keyed else tuple(results.values())

    def plot(
        self,
        against: str = "x",
        *,
        ax: Any = None,
        level: float | None = 0.95,
        xlabel: Any = None,
        ylabel: Any = None,
    ) -> Any:
        """A matplotlib ``Figure`` with each term's data, curve and residuals. ``ax`` is axes for each term."""
        from ..report.joint_plot import plot_terms

        return plot_terms(self._inner, against, ax, level, xlabel, ylabel)
