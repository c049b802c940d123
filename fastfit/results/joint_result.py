"""The result of a joint fit."""

from __future__ import annotations

from types import MappingProxyType
from typing import Any

from ..inference.joint_estimate import JointEstimate
from .result import Result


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
        results = {key: Result(term) for key, term in self._inner.terms.items()}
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
