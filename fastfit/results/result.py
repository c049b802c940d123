"""The result of one fit. What analyses or shows it loads only when it is asked for."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..inference.estimate import Estimate
from ..problem.definition import frozen
from ..records.status import Status
from ..report.frames import result_dict, result_frame
from .contour import labelled_contour
from .wrapper import Wrapper, showing

ONE_SIGMA = 0.6827


def _per_point(name: str) -> Any:
    """A member of the estimate, as complex as y."""
    return property(
        lambda self: frozen(self._inner.as_given(getattr(self._inner, name))), doc=getattr(Estimate, name).__doc__
    )


@showing(Estimate)
class Result(Wrapper):
    """A fit: its parameters, their errors, and how well it describes the data. It is immutable.

    Data up to 1 MB are copied. Larger data are referenced, and not pickled; members that need them
    raise if they have changed since the fit.

    Examples
    --------
    >>> import fastfit as ff
    >>> result = ff.fit(ff.models.line, [0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8], sigma=0.2)
    >>> round(result["slope"], 2), result.stderr.round(3), result.dof
    (1.94, array([0.167, 0.089]), 2)
    """

    _inner: Estimate
    names: tuple[str, ...]
    params: np.ndarray
    cov: np.ndarray
    stderr: np.ndarray
    corr: np.ndarray
    absolute_sigma: bool
    n_points: int
    chi2: float
    dof: float
    reduced_chi2: float
    p_value: float
    rss: float
    mse: float
    rmse: float
    r2: float
    adj_r2: float
    aic: float
    bic: float
    scale: float
    status: Status
    success: bool
    compiled: bool
    rescued: bool
    message: str
    method: str
    loss: str
    model_name: str
    iterations: int
    ridge: float
    lasso: float
    threshold: float | None
    trials: int | None
    undetermined: tuple[str, ...]
    at_bound: tuple[str, ...]
    fixed: tuple[str, ...]
    tied: tuple[str, ...]
    priors: dict[str, tuple[float, float]]

    residuals, normalized_residuals = _per_point("residuals"), _per_point("normalized_residuals")
    inliers = _per_point("inliers")

    @property
    def weights(self) -> np.ndarray:
        """Each point's weight under a robust loss, from 0 to 1. For a complex y, the mean of those of its parts."""
        return frozen(self._inner.weights.mean(axis=0)) if self._inner.is_complex else self._inner.weights

    def _kept(self) -> dict[str, Any]:
        from ..inference.bias import bias_of

        problem = self._inner.problem
        if problem.data and (self._inner.fit.shared or not problem.data.copied):
            with suppress(ValueError):  # the bias is measured on data that stay behind, unless they have changed
                bias_of(self._inner, measure=problem.is_at_hand)
        return {"_inner": self._inner.portable()}

    def __getitem__(self, name: str) -> float:
        return float(self.params[self._index(name)])

    def predict(self, x: Any = None) -> np.ndarray:
        """The fitted curve at x, or at the data's own x: bare numbers in the unit of y, and NaN where x is masked."""
        return self._inner.as_given(self._inner.predict(x))

    def components(self, x: Any = None) -> dict[str, np.ndarray]:
        """The curve of each part of a sum of `Model` objects, by name. They add up to `predict`.

        Examples
        --------
        >>> import numpy as np, fastfit as ff
        >>> model, x = ff.Model(ff.models.gaussian_peak, "a") + ff.models.line, np.linspace(0, 9, 50)
        >>> parts = ff.fit(model, x, model(x, 3, 4, 1, 2, 0.5)).components(4.0)
        >>> {name: round(float(value), 3) for name, value in parts.items()}
        {'a': 2.818, 'line': 4.0}
        """
        from ..inference.components import components

        return components(self._inner, x)

    def jacobian(self, x: Any = None) -> np.ndarray:
        """The curve's derivatives by the parameters, along a last axis."""
        return self._inner.as_given(self._inner.jacobian(x))

    def band(
        self, x: Any = None, level: float = 0.95, kind: str = "confidence", sigma: Any = None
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

        lower, upper = band(self._inner, self._inner.units.new_x(x), level, kind, self._inner.units.sigma(sigma))
        return self._inner.as_given(lower), self._inner.as_given(upper)

    def interval(self, level: float = ONE_SIGMA, method: str = "auto", **options: Any) -> np.ndarray:
        """``(lower, upper)`` for each parameter, by ``"covariance"``, ``"profile"`` or ``"bootstrap"``.

        The default is the first, but the profile for a parameter whose symmetric limits would leave its bounds or
        the model's domain. With ``method="profile"``, a limit that meets a bound is that bound, and one that never
        closes is infinite; a `FitWarning` names either. The bootstrap takes ``samples`` (1000) and ``seed``.

        Examples
        --------
        >>> import fastfit as ff
        >>> counts = ff.fit(ff.models.polynomial(0), None, [1, 0, 2, 1], [1], loss="poisson")
        >>> counts.interval(method="profile").round(2)
        array([[0.58, 1.59]])
        """
        from ..inference.intervals import interval

        return interval(self._inner, level, method, **options)

    def contour(self, first: str, second: str, level: float = ONE_SIGMA, points: int = 64) -> Any:
        """The edge of two parameters' joint region, with the others refitted: ``(points, 2)``, with ``.plot()``.

        Examples
        --------
        >>> import fastfit as ff
        >>> result = ff.fit(ff.models.line, [0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8], sigma=0.2)
        >>> result.contour("intercept", "slope", level=0.95).shape
        (64, 2)
        """
        from ..inference.contours import contour

        pair = [self._index(first), self._index(second)]
        edge = contour(self._inner, pair, level, points)
        return labelled_contour(edge, (first, second), float(level), self.params[pair])

    def derived(self, func: Callable[..., Any]) -> tuple[Any, Any]:
        """``(value, stderr)`` of a function of the parameters, which it takes by name or all in order.

        Examples
        --------
        >>> import fastfit as ff
        >>> result = ff.fit(ff.models.line, [0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8], sigma=0.2)
        >>> np.round(result.derived(lambda slope: 1 / slope), 3)
        array([0.515, 0.024])
        """
        from ..inference.derived_values import derived

        return derived(self._inner, func)

    def inverse(self, y: Any, sigma: Any = None) -> tuple[Any, Any]:
        """``(x, stderr)`` at which a monotonic curve reaches y. ``sigma`` is the error of that y; by default, none.

        The curve is followed beyond the data for as long as it stays monotonic. Where it never reaches y, both are
        NaN, with a `FitWarning`.

        Examples
        --------
        >>> import fastfit as ff
        >>> result = ff.fit(ff.models.line, [0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8], sigma=0.2)
        >>> np.round(result.inverse(4.0, sigma=0.2), 3)
        array([1.5  , 0.115])
        """
        from ..inference.calibration import inverse

        return inverse(self._inner, y, sigma)

    def plot(
        self,
        against: str = "x",
        *,
        ax: Any = None,
        level: float | None = 0.95,
        xlabel: Any = None,
        ylabel: Any = None,
    ) -> Any:
        """A matplotlib ``Figure``: the data, the curve and its band, and the residuals against "x" or "fitted".

        ``ax`` is your own axes for the data, or several for the panels in order. ``level=None`` omits the band.
        Components and each of several outputs are drawn too. A complex fit gains a Nyquist plot, which is what a
        single ``ax`` gets. An axis is logarithmic if the data span decades.
        """
        from ..report.plots import plot_result

        return plot_result(self._inner, against, ax, level, xlabel, ylabel)

    def save(self, path: str | os.PathLike[str], *, data: bool | None = None) -> None:
        """Write the fit as JSON, for `load`. The file holds no code, and a save that fails leaves an older one whole.

        ``data`` says whether it holds the data too, which residuals, plots and profiles need. By default it does, up
        to 1 MB of them.
        """
        from ..storage.recording import record_of
        from ..storage.sealed_json import sealed, write_whole

        write_whole(os.fspath(path), sealed(record_of(self._inner, data, vars(self).get("_keyed"))))

    def to_dict(self) -> dict[str, Any]:
        """The fit as plain Python values that are strict JSON: what is NaN or infinite is None."""
        return result_dict(self._inner)

    def to_frame(self) -> Any:
        """A pandas ``DataFrame`` with a row for each parameter."""
        return result_frame(self._inner)

    def to_latex(self) -> str:
        r"""The parameters as a LaTeX ``tabular``, rounded as the summary is. Their names stay text.

        Examples
        --------
        >>> import fastfit as ff
        >>> result = ff.fit(ff.models.line, [0, 1, 2, 3], [1.1, 2.9, 5.2, 6.8], sigma=0.2)
        >>> print(result.to_latex().splitlines()[5])
        slope & $1.940 \pm 0.089$ \\
        """
        from ..report.latex import latex_table
        from ..report.summary import parameter_rows

        return latex_table(parameter_rows(self._inner), "" if self.success else "The fit did not converge")

    def __repr__(self) -> str:
        from ..report.summary import result_text

        return result_text(self._inner)

    def _repr_html_(self) -> str:
        from ..report.summary import result_html

        return result_html(self._inner)
