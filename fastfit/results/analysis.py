"""The methods of a `Result` that hand it on to `uncertainty` or `views`, which load only when asked for."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from ..problem.quantities import unwrap

ONE_SIGMA = 0.6827


class Analysis:
    def band(
        self: Any, x: Any = None, level: float = 0.95, kind: str = "confidence", sigma: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Pointwise ``(lower, upper)`` for the true curve, or with ``kind="prediction"`` for a new measurement.

        ``sigma`` is the error of that measurement, in the sense that it had in the fit.

        Examples
        --------
        >>> import fastfit as ff
        >>> result = ff.fit(ff.models.line, [0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8], sigma=0.2)
        >>> np.round(result.band(1.5), 2)
        array([3.8, 4.2])
        """
        from ..inference.propagation import band

        x, sigma = self._units.new_x(x), self._units.sigma(sigma)
        return band(self._stable or self, x, level, kind, sigma)

    def interval(self: Any, level: float = ONE_SIGMA, method: str = "covariance", **options: Any) -> np.ndarray:
        """``(lower, upper)`` for each parameter, by ``"covariance"``, ``"profile"`` or ``"bootstrap"``.

        A profile limit that meets a bound is that bound, and one that never closes is infinite; a
        `FitWarning` names either. The bootstrap takes ``samples`` (1000) and ``seed``.

        Examples
        --------
        >>> import fastfit as ff
        >>> counts = ff.fit(ff.models.polynomial(0), None, [1, 0, 2, 1], [1], loss="poisson")
        >>> counts.interval(method="profile").round(2)
        array([[0.58, 1.59]])
        """
        from ..inference.intervals import interval

        return interval(self, level, method, **options)

    def contour(self: Any, first: str, second: str, level: float = ONE_SIGMA, points: int = 64) -> Any:
        """The edge of two parameters' joint region, with the others refitted: ``(points, 2)``, with ``.plot()``.

        Examples
        --------
        >>> import fastfit as ff
        >>> result = ff.fit(ff.models.line, [0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8], sigma=0.2)
        >>> result.contour("intercept", "slope", level=0.95).shape
        (64, 2)
        """
        from ..inference.contours import contour

        return contour(self, first, second, level, points)

    def derived(self: Any, func: Callable[..., Any]) -> tuple[Any, Any]:
        """``(value, stderr)`` of a function of the parameters, which it takes by name or all in order.

        Examples
        --------
        >>> import fastfit as ff
        >>> result = ff.fit(ff.models.line, [0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8], sigma=0.2)
        >>> np.round(result.derived(lambda slope: 1 / slope), 3)
        array([0.515, 0.024])
        """
        from ..inference.propagation import derived

        return derived(self, wraps(func)(lambda *values, **named: unwrap(func(*values, **named), "the value")[0]))

    def plot(
        self: Any,
        against: str = "x",
        *,
        ax: Any = None,
        level: float | None = 0.95,
        xlabel: Any = None,
        ylabel: Any = None,
    ) -> Any:
        """A matplotlib ``Figure``: the data, the curve and its band, and the residuals against "x" or "fitted".

        ``ax`` is your own axes for the data, or several for the panels in order. ``level=None`` omits the band.
        """
        from ..report.plots import plot_result

        return plot_result(self, against, ax, level, xlabel, ylabel)

    def to_dict(self: Any) -> dict[str, Any]:
        """The fit as plain Python values."""
        from ..report.tables import result_dict

        return result_dict(self)

    def to_frame(self: Any) -> Any:
        """A pandas ``DataFrame`` with a row for each parameter."""
        from ..report.tables import result_frame

        return result_frame(self)

    def __repr__(self: Any) -> str:
        from ..report.summary import result_text

        return result_text(self)

    def _repr_html_(self: Any) -> str:
        from ..report.summary import result_html

        return result_html(self)
