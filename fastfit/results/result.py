"""The result of one fit."""

from __future__ import annotations

import copy
import math
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ..inference import statistics
from ..inference.curve import Curve
from ..inference.points import Points
from ..problem.gaps import around_new_gaps
from ..problem.pipeline import Problem
from ..problem.units import NO_UNITS, Units
from ..records.layouts import AT_BOUND, POISSON, UNDETERMINED
from ..records.solution import Solution
from ..records.status import Status
from .analysis import Analysis
from .record import Record, frozen

# What needs the data, but is small enough to travel without them.
_KEPT = ("rss", "r2", "aic", "bic", "_curve", "absolute_sigma", "_unweighted", "model_name", "_to_powers")


class Result(Analysis, Record):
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

    _solution: Solution
    _notes: tuple[str, ...] = ()
    _unposed: tuple[Any, ...]  # a function and its arguments, which give the problem
    _consensus: Any = None
    _shared: bool = False  # whether it is one row of a global fit, which cannot be refitted alone
    _stable: Result | None = None  # the same fit in a basis in which its curve can be computed accurately

    def __init__(self, problem: Problem, solution: Solution, notes: tuple[str, ...] = (), **extras: Any) -> None:
        self.__dict__.update(_problem=problem, _solution=solution, _notes=notes, **extras)

    @cached_property
    def _problem(self) -> Problem:
        return self._unposed[0](*self._unposed[1:])

    def _kept(self) -> dict[str, Any]:
        state, source = {}, self._problem.source
        # The data may have changed, or gone with their cluster, which need not lose the parameters.
        lost = ValueError if source is None or source.is_local else Exception
        for name in (*_KEPT, "_solution", "_notes", "_consensus", "_stable", "_shared"):
            with suppress(lost):
                state[name] = getattr(self, name)
        problem = state["_problem"] = copy.copy(self._problem)
        problem.model, problem.traced = None, problem.traced and problem.traced._replace(inputs=[])
        problem.options = problem.options._replace(jac=problem.options.jac and True)
        if not problem.data.copied:
            if problem.data.sigma_x is not None:  # the bias is measured on the data, which stay behind
                from ..inference.bias import bias_of

                with suppress(ValueError):
                    state["_bias"] = bias_of(self, measure=problem.source.is_local)
            problem.source = problem.data = None  # type: ignore[assignment]
            state["_consensus"] = self._consensus and self._consensus._replace(inliers=None)
        return state

    # Parameters

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self._problem.names

    @cached_property
    def params(self) -> np.ndarray:
        """The fitted values, in the order of the model's signature."""
        return frozen(self._solution.params)

    def __getitem__(self, name: str) -> float:
        return float(self.params[self._index(name)])

    @cached_property
    def absolute_sigma(self) -> bool:
        """Whether the errors come from ``sigma`` or the Poisson law, not from the scatter of the residuals."""
        data = self._problem.data
        return self._problem.options.has_absolute_errors(data.sigma is not None or data.covariance is not None)

    @property
    def _variance(self) -> float:
        return 1.0 if self.absolute_sigma else self._solution.outcome.variance

    @cached_property
    def cov(self) -> np.ndarray:
        """The covariance of the parameters: zero for a fixed one, infinite for an undetermined one."""
        return frozen(statistics.scaled(self._solution.inverse, self._variance))

    @cached_property
    def stderr(self) -> np.ndarray:
        return frozen(np.sqrt(np.maximum(self.cov.diagonal(), 0)))

    @cached_property
    def corr(self) -> np.ndarray:
        """The correlations. A fixed parameter has none with any other."""
        inverse = self._solution.inverse
        sizes = np.sqrt(np.maximum(inverse.diagonal(), 0))
        with np.errstate(all="ignore"):
            corr = np.where(inverse == 0, 0.0, np.clip(inverse / sizes / sizes[:, None], -1, 1))
        np.fill_diagonal(corr, 1.0)
        return frozen(corr)

    # Goodness of fit

    @property
    def n_points(self) -> int:
        """The number of points that were fitted."""
        return self._solution.outcome.used

    @property
    def chi2(self) -> float:
        """Σ((y - f)/sigma)²; Pearson's for counts."""
        return self._solution.outcome.chi2

    @property
    def dof(self) -> float:
        """Points less free parameters: a whole number, except for the effective count of a ridge."""
        dof = self._solution.outcome.dof
        return dof if self._problem.settings.ridge else int(dof)

    @property
    def reduced_chi2(self) -> float:
        return float(statistics.per_degree(self.chi2, self.dof))

    @property
    def p_value(self) -> float:
        """The chance of a χ² this large. NaN unless the errors are absolute and the fit is a plain one."""
        if not self.absolute_sigma or self.ridge or self.lasso or self._consensus or self.dof <= 0:
            return math.nan
        from scipy.special import chdtrc

        return float(chdtrc(self.dof, self.chi2))

    @cached_property
    def _unweighted(self) -> bool:
        data = self._problem.data
        return data.sigma is None and data.covariance is None and self._problem.settings.loss != POISSON

    @cached_property
    def rss(self) -> float:
        """Σ(y - f)², in the units of y."""
        return self.chi2 if self._unweighted else self._points.totals.squares

    @property
    def mse(self) -> float:
        return self.rss / self.n_points if self.n_points else math.nan

    @property
    def rmse(self) -> float:
        return math.sqrt(self.mse)

    @cached_property
    def r2(self) -> float:
        """1 - χ²/(the χ² of the best constant)."""
        data = self._problem.data
        spread = self._solution.outcome.spread if data and data.covariance is None else self._points.spread()
        return float(statistics.explained_share(self._solution.outcome.squares, spread))

    @property
    def adj_r2(self) -> float:
        return 1 - float(statistics.per_degree((1 - self.r2) * (self.n_points - 1), self.dof))

    @property
    def _is_exact(self) -> bool:
        """Whether the residuals are no more than rounding errors."""
        return statistics.is_exact(self._solution)

    @property
    def _deviance(self) -> float:
        """-2 ln L at the fit, with all its constants."""
        points = self.n_points
        if self.loss == "poisson":
            return self._solution.outcome.cost + self._points.totals.normalisation
        if self.loss != "squared" or not points:
            return math.nan
        normalisation = points * math.log(2 * math.pi) + (0 if self._unweighted else self._points.totals.normalisation)
        if self.absolute_sigma:
            return normalisation + self.chi2
        return normalisation + points * (1 + math.log(self.chi2 / points)) if self.chi2 else -math.inf

    @cached_property
    def aic(self) -> float:
        return self._deviance + 2 * (self.n_points - self.dof)

    @cached_property
    def bic(self) -> float:
        return self._deviance + math.log(self.n_points or 1) * (self.n_points - self.dof)

    # Per point

    @cached_property
    def _points(self) -> Points:
        return self._stable._points if self._stable else Points(self._problem, self._solution, self._consensus)

    @cached_property
    def residuals(self) -> np.ndarray:
        """y - f, in the shape of y, with NaN at omitted points."""
        return frozen(self._points.residuals())

    @cached_property
    def normalized_residuals(self) -> np.ndarray:
        """(y - f)/sigma; without ``sigma``, the residuals over their estimated `scale`."""
        return frozen(self._points.normalized(self.scale if self._unweighted else 1.0))

    @cached_property
    def weights(self) -> np.ndarray:
        """Each point's weight under a robust loss, from 0 to 1."""
        return frozen(self._points.weights())

    @cached_property
    def inliers(self) -> np.ndarray:
        """RANSAC's consensus; the points within 3 scales of a robust fit; otherwise all that were fitted."""
        return frozen(self._points.inliers())

    @property
    def scale(self) -> float:
        """The noise of a point in units of ``sigma`` (of y, without one), as given or estimated for a robust loss."""
        if not self._is_robust:
            return 1.0 if self.absolute_sigma else math.sqrt(self.reduced_chi2)
        return self._solution.outcome.scale

    # Outcome

    @property
    def status(self) -> Status:
        return Status(self._solution.outcome.status)

    @property
    def success(self) -> bool:
        return self.status == Status.CONVERGED

    @property
    def message(self) -> str:
        """How the fit ended, how it was found, and why the model was not compiled if it was not."""
        problem = self._problem
        parts = ["solved directly" if self.success and self.method == "direct" else self.status.message, *self._notes]
        if problem.reason:
            parts.append(f"the model ran as plain Python because {problem.reason}")
        elif problem.options.jac:
            parts.append("jac was not needed: the model was compiled with exact derivatives")
        return "; ".join(parts)

    @property
    def iterations(self) -> int:
        return 0 if self.method == "direct" else self._solution.outcome.iterations

    @property
    def method(self) -> str:
        method = self._problem.options.method
        return "direct" if self._problem.linear and self.loss == "squared" else "lm" if method == "auto" else method

    @property
    def loss(self) -> str:
        return self._problem.options.loss

    @property
    def _is_robust(self) -> bool:
        return self.loss not in ("squared", "poisson")

    @property
    def compiled(self) -> bool:
        return not self._problem.reason

    @cached_property
    def model_name(self) -> str:
        model = self._problem.model
        return str(getattr(getattr(model, "func", model), "__name__", type(model).__name__))

    @property
    def ridge(self) -> float:
        return self._problem.settings.ridge

    @property
    def lasso(self) -> float:
        return self._problem.settings.lasso

    @property
    def threshold(self) -> float | None:
        """RANSAC's largest residual for an inlier."""
        return self._consensus and self._consensus.threshold

    @property
    def trials(self) -> int | None:
        """The number of samples that RANSAC drew."""
        return self._consensus and self._consensus.trials

    # Trust

    def _named(self, chosen: Any) -> tuple[str, ...]:
        return tuple(name for name, flag in zip(self.names, chosen, strict=True) if flag)

    @property
    def undetermined(self) -> tuple[str, ...]:
        return self._named(self._solution.flag & UNDETERMINED)

    @property
    def at_bound(self) -> tuple[str, ...]:
        return self._named(self._solution.flag & AT_BOUND)

    @property
    def fixed(self) -> tuple[str, ...]:
        return self._named(~self._problem.free)

    # Curves

    @cached_property
    def _curve(self) -> Curve:
        return Curve(self._problem.model, self._problem.traced, self._problem.options.jac)

    @cached_property
    def _to_powers(self) -> Any:
        """Of a stable twin: the matrix from its parameters to the polynomial's."""
        convert = getattr(self._problem.model, "to_powers", None)
        return convert and convert(len(self.names))

    @property
    def _units(self) -> Units:
        return self._problem.units or NO_UNITS

    def _curve_at(self, x: Any) -> Curve:
        """The checked curve, which like the fit keeps the points whose x is NaN from the model."""
        curve = self._curve
        curve.check(self._problem, self._solution)
        if curve.traced is not None or (model := around_new_gaps(curve.model, x, self.params)) is curve.model:
            return curve
        return Curve(model, None)

    def predict(self, x: Any = None) -> np.ndarray:
        """The fitted curve at x, or at the data's own x: bare numbers in the unit of y, and NaN where x is masked."""
        if self._stable:
            return self._stable.predict(x)
        if x is None:
            return self._points.fitted()
        x = self._units.new_x(x)
        return self._curve_at(x).values(x, self.params)[()]

    def jacobian(self, x: Any = None) -> np.ndarray:
        """The curve's derivatives by the parameters, along a last axis."""
        if x is None:
            return Points(self._problem, self._solution, self._consensus).jacobian()
        x = self._units.new_x(x)
        return self._curve_at(x).jacobian(x, self.params)
