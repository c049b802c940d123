"""All that follows from a fit without fitting again. Each part is computed when it is first asked for."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ..backends.fidelity import needs_function
from ..evaluate.source import Source
from ..models.composition import Model
from ..problem.complex_parts import joined
from ..problem.definition import Problem, frozen
from ..problem.gaps import around_new_gaps
from ..problem.objectives.squares import Slope, Squares
from ..problem.ties import ties_hold
from ..problem.units import NO_UNITS, Units
from ..problem.wrapping import title_of, unwrapped
from ..records.layouts import AT_BOUND, SEARCHED, UNDETERMINED
from ..records.solution import scaled
from ..records.status import Status
from ..solve.fits import Fit
from ..solve.verdict import describe_status
from .curve import MODEL_CHANGED, Curve, settle
from .data_marks import moments_of, sample_of_x
from .points import Points
from .repeats import Bias
from .witness import Witness

# What needs the data, but is small enough to travel without them.
KEPT = (
    *("rss", "r2", "aic", "bic", "curve", "unweighted", "model_name", "to_powers", "parts", "is_complex"),
    *("sample_x", "basis"),
)


class Estimate:
    """A `Result` shows its public members, and the rest of this folder builds on it."""

    bias: Bias | None = None
    dofs: np.ndarray | None = None  # from which each parameter's error is estimated, if that differs among them
    knows_bias = False  # whether `bias_of` has measured it
    # What is otherwise found from the data, if a file has kept it.
    root: np.ndarray | None = None
    slopes: list[Slope] | None = None  # none or one
    remarks: tuple[list[tuple[str, str]], list[str]] | None = None  # the facts and the concerns of its summary

    def __init__(self, fit: Fit, witness: Witness | None = None) -> None:
        self.fit, self.solution, self.witness = fit, fit.solution, witness

    @property
    def problem(self) -> Problem:
        return self.fit.problem

    @property
    def objective(self) -> Squares:
        return self.problem.objective

    @cached_property
    def stable(self) -> Estimate | None:
        """The same fit in a basis in which its curve can be computed accurately, if it needs one."""
        return Estimate(self.fit.stable) if self.fit.stable else None

    def settle(self) -> None:
        """Note what the function is now, if curves will need it, and leave it at the solution."""
        problem = self.problem
        if self.success and needs_function(problem.traced):
            last = problem.data if problem.is_at_hand else None
            self.witness = settle(problem, self.params[None], problem.data.copied, last)

    def portable(self) -> Estimate:
        """A copy for another process: without the function, but for its curve, and without data above 1 MB."""
        problem, consensus = self.problem, self.fit.consensus
        traced, jac = problem.traced and problem.traced._replace(inputs=[]), problem.options.jac and True
        bare = problem._replace(model=None, traced=traced, options=problem.options._replace(jac=jac))
        if problem.data is not None and not problem.data.copied:
            bare = bare._replace(source=None, data=None)  # type: ignore[arg-type]
            consensus = consensus and consensus._replace(inliers=None)
        whole = self.fit.whole and self.fit.whole._replace(used=np.empty(0), measure_bias=None)
        fit = Fit(bare, self.solution, self.fit.notes, consensus=consensus, shared=self.fit.shared, whole=whole)
        other, fit.absolute_sigma = Estimate(fit), self.absolute_sigma
        other.bias, other.knows_bias, other.stable = self.bias, self.knows_bias, self.stable and self.stable.portable()
        for name in KEPT:  # data that have changed, or gone with their cluster, need not lose the parameters
            with suppress((problem.source or Source).lost):
                setattr(other, name, getattr(self, name))
        return other

    @property
    def unrefittable(self) -> str:
        """Why it cannot be fitted again, even with its data, if it cannot."""
        if self.fit.shared:
            return (
                "one row of a global fit, or one term of a joint fit, cannot be refitted alone; "
                "use interval(method='covariance'), or ask the whole"
            )
        return "" if ties_hold(self.problem.options.ties, self.params) else MODEL_CHANGED

    def saved_limits(self, level: float) -> np.ndarray | None:
        """The default interval, if a file has kept it."""
        return None

    # Parameters

    @property
    def names(self) -> tuple[str, ...]:
        return self.fit.names

    @cached_property
    def params(self) -> np.ndarray:
        """The fitted values, in the order of the model's signature."""
        return frozen(self.solution.params)

    @property
    def absolute_sigma(self) -> bool:
        """Whether the errors come from ``sigma`` or the Poisson law, not from the scatter of the residuals."""
        return self.fit.absolute_sigma

    @property
    def variance(self) -> float:
        return 1.0 if self.absolute_sigma else self.solution.outcome.variance

    @cached_property
    def cov(self) -> np.ndarray:
        """The covariance of the parameters: zero for a fixed one, infinite for an undetermined one."""
        return frozen(scaled(self.solution.inverse, self.variance))

    @cached_property
    def stderr(self) -> np.ndarray:
        return frozen(np.sqrt(np.maximum(self.cov.diagonal(), 0)))

    @cached_property
    def corr(self) -> np.ndarray:
        """The correlations. A fixed parameter has none with any other."""
        return frozen(correlations(self.solution.inverse))

    # Goodness of fit

    @property
    def n_points(self) -> int:
        """The number of points that were fitted."""
        return self.solution.outcome.used

    @property
    def chi2(self) -> float:
        """Σ((y - f)/sigma)², with a term for each prior; Pearson's for counts."""
        return self.solution.outcome.chi2

    @property
    def dof(self) -> float:
        """Points and priors less free parameters: a whole number, but for the effective count of a ridge or a term."""
        dof = self.solution.outcome.dof
        return dof if self.problem.settings.ridge or dof % 1 else int(dof)

    @property
    def n_free(self) -> float:
        """The number of parameters that were fitted, or the effective count of a penalty."""
        return self.n_points + len(self.priors) - self.dof

    @property
    def pooled_dof(self) -> float:
        """The degrees of freedom from which the errors are estimated: in a global fit, those of all the rows."""
        return self.fit.whole.dof if self.fit.whole else self.dof

    @property
    def interval_dof(self) -> float:
        """Those of Student's t for its intervals: infinite if the errors are known."""
        return math.inf if self.absolute_sigma else float(student_dof(self.pooled_dof, self.objective))

    @property
    def reduced_chi2(self) -> float:
        return float(per_degree(self.chi2, self.dof))

    @property
    def p_value(self) -> float:
        """The chance of a χ² this large. NaN unless the errors are absolute and the fit is a plain one."""
        if not self.absolute_sigma or self.ridge or self.lasso or self.fit.consensus or self.dof <= 0:
            return math.nan
        from scipy.special import chdtrc

        return float(chdtrc(self.dof, self.chi2))

    @cached_property
    def unweighted(self) -> bool:
        data = self.problem.data
        return data.sigma is None and data.covariance is None and not self.objective.sets_errors

    @cached_property
    def rss(self) -> float:
        """Σ(y - f)², in the units of y."""
        return self.solution.outcome.squares if self.unweighted else self.points.totals.squares

    @property
    def mse(self) -> float:
        return self.rss / self.n_points if self.n_points else math.nan

    @property
    def rmse(self) -> float:
        return math.sqrt(self.mse)

    @cached_property
    def r2(self) -> float:
        """1 - χ²/(the χ² of the best constant)."""
        data = self.problem.data
        spread = self.solution.outcome.spread if data and data.covariance is None else self.points.spread()
        return float(explained_share(self.solution.outcome.squares, spread))

    @property
    def adj_r2(self) -> float:
        return 1 - float(per_degree((1 - self.r2) * (self.n_points - 1), self.dof))

    @property
    def is_exact(self) -> bool:
        """Whether χ² is only rounding: lost beside the spread of the data, or one parameter's share of the model."""
        shares = zip(self.params.tolist(), self.solution.inverse.diagonal().tolist(), strict=True)
        lost = any(self.chi2 * unit < 1e-29 * p * p for p, unit in shares if unit > 0)
        return lost or self.chi2 <= 1e-26 * self.solution.outcome.spread

    @property
    def deviance(self) -> float:
        """-2 ln L at the fit, with all its constants."""
        rest = self.objective.deviance(self.solution.outcome, self.absolute_sigma) if self.n_points else math.nan
        if self.priors:  # their squares are in the cost already if the errors are absolute
            rest += self.normalisation_of_priors + (not self.absolute_sigma) * sum(self.pulls**2)
        return rest if self.unweighted or math.isnan(rest) else rest + self.points.totals.normalisation

    @property
    def normalisation_of_priors(self) -> float:
        return sum(math.log(2 * math.pi * sigma**2) for _, sigma in self.priors.values())

    @cached_property
    def aic(self) -> float:
        return self.deviance + 2 * self.n_free

    @cached_property
    def bic(self) -> float:
        return self.deviance + math.log(self.n_points or 1) * self.n_free

    # Per point

    @cached_property
    def is_complex(self) -> bool:
        """If y is, all that is given for each point here has a first axis for the real and the imaginary part."""
        return self.problem.data.is_complex

    def as_given(self, values: np.ndarray) -> Any:
        """Such values as the caller has y."""
        return joined(values) if self.is_complex else values

    @cached_property
    def points(self) -> Points:
        return self.stable.points if self.stable else Points(self.fit)

    @cached_property
    def common_error(self) -> float | None:
        """The given error of the points, if that is the same for all that were fitted."""
        if self.problem.data is None or self.problem.data.errors() is None:
            return None
        errors = self.points.errors()
        if errors.min() != errors.max():
            errors = errors[~np.isnan(self.residuals.reshape(-1))]  # omitted points may have any
        return float(errors[0]) if errors.min() == errors.max() else None

    @cached_property
    def sample_x(self) -> Any:
        """As `sample_of_x` gives it."""
        return self.problem.data and sample_of_x(self.problem.data)

    @cached_property
    def moments(self) -> np.ndarray | None:
        """As `moments_of` gives them, if the data are at hand."""
        data = self.problem.data
        return moments_of(data.y, data.errors(), data.mask) if self.problem.is_at_hand else None

    @cached_property
    def residuals(self) -> np.ndarray:
        """y - f, in the shape of y, with NaN at omitted points."""
        return frozen(self.points.residuals())

    @cached_property
    def normalized_residuals(self) -> np.ndarray:
        """(y - f)/sigma; without ``sigma``, the residuals over their estimated `scale`."""
        weighted = self.points.weighted()
        return frozen(weighted / self.scale if self.unweighted and self.scale > 0 else weighted)

    @cached_property
    def weights(self) -> np.ndarray:
        """Each point's weight under a robust loss, from 0 to 1."""
        weights = self.objective.weights(self.problem.settings, self.solution.outcome.scale, self.points.weighted())
        return frozen(weights * self.inliers if self.fit.consensus else weights)

    @cached_property
    def inliers(self) -> np.ndarray:
        """RANSAC's consensus; the points within 3 scales of a robust fit; otherwise all that were fitted."""
        points = self.points  # which raises without the data
        if self.fit.consensus:
            return frozen(self.fit.consensus.inliers.reshape(self.problem.data.shape))
        return frozen(abs(points.weighted()) <= (3 * self.scale if self.objective.robust else math.inf))

    @property
    def scale(self) -> float:
        """The noise of a point in units of ``sigma`` (of y, without one), as given or estimated for a robust loss."""
        if self.fit.shared or (self.priors and not self.objective.robust):  # χ² and dof are not the data's alone
            return math.sqrt(self.variance) if self.variance < math.inf else math.nan
        if not self.objective.robust:
            return 1.0 if self.absolute_sigma else math.sqrt(self.reduced_chi2)
        return self.solution.outcome.scale

    # Outcome

    @property
    def status(self) -> Status:
        return Status(self.solution.outcome.status)

    @property
    def success(self) -> bool:
        return self.status == Status.CONVERGED

    @property
    def rescued(self) -> bool:
        """Whether the given start described nothing, and a search replaced it."""
        return self.solution.outcome.origin == SEARCHED and not self.problem.missing

    @property
    def message(self) -> str:
        """How the fit ended, how it was found, and why the model was not compiled if it was not."""
        problem = self.problem
        parts = [
            "solved directly" if self.success and problem.is_direct else describe_status(self.fit),
            *self.fit.notes,
        ]
        if problem.reason:
            parts.append(f"the model ran as plain Python because {problem.reason}")
        elif problem.options.jac:
            parts.append("jac was not needed: the model was compiled with exact derivatives")
        return "; ".join(parts)

    @property
    def iterations(self) -> int:
        return 0 if self.problem.is_direct else self.solution.outcome.iterations

    @property
    def method(self) -> str:
        method = self.problem.options.method
        return "direct" if self.problem.is_direct else "lm" if method == "auto" else method

    @property
    def loss(self) -> str:
        return self.problem.options.loss

    @property
    def compiled(self) -> bool:
        return not self.problem.reason

    @cached_property
    def model_name(self) -> str:
        return title_of(self.problem.model)

    @property
    def ridge(self) -> float:
        return self.problem.settings.ridge

    @property
    def lasso(self) -> float:
        return self.problem.settings.lasso

    @property
    def threshold(self) -> float | None:
        """RANSAC's largest residual for an inlier."""
        return self.fit.consensus and self.fit.consensus.threshold

    @property
    def trials(self) -> int | None:
        """The number of samples that RANSAC drew."""
        return self.fit.consensus and self.fit.consensus.trials

    # Trust

    @property
    def undetermined(self) -> tuple[str, ...]:
        return self.fit.named(self.solution.flag & UNDETERMINED)

    @property
    def at_bound(self) -> tuple[str, ...]:
        return self.fit.named(self.solution.flag & AT_BOUND)

    @property
    def fixed(self) -> tuple[str, ...]:
        return tuple(name for name in self.fit.named(~self.problem.free) if name not in self.tied)

    @property
    def tied(self) -> tuple[str, ...]:
        return tuple(self.names[index] for index in self.problem.options.tied)

    @property
    def priors(self) -> dict[str, tuple[float, float]]:
        """The mean and the sigma of each."""
        pairs = zip(self.names, self.problem.settings.priors, strict=False)
        return {name: prior.as_given() for name, prior in pairs if prior.weight}

    @property
    def pulls(self) -> np.ndarray:
        """How many of its sigmas each prior lies from the fit."""
        pairs = zip(self.params.tolist(), self.problem.settings.priors, strict=False)
        return np.array([(value - mean) * weight for value, (mean, weight) in pairs if weight])

    # Curves

    @cached_property
    def curve(self) -> Curve:
        return Curve(self.problem.model, self.problem.traced, self.problem.options.jac, self.witness)

    @cached_property
    def parts(self) -> Model | None:
        """The model, if it was built of parts."""
        return model if isinstance(model := unwrapped(self.problem.model), Model) else None

    @cached_property
    def basis(self) -> Any:
        """Of a stable twin: its series."""
        return self.problem.model if hasattr(self.problem.model, "to_powers") else None

    @cached_property
    def to_powers(self) -> Any:
        """Of a stable twin: the matrix from its parameters to the polynomial's."""
        return self.basis and self.basis.to_powers(len(self.names))

    @property
    def units(self) -> Units:
        return self.problem.units or NO_UNITS

    def _curve_at(self, x: Any) -> Curve:
        """The checked curve, which like the fit keeps the points whose x is NaN from the model."""
        curve = self.curve
        curve.check(self.problem, self.solution)
        if curve.traced is not None or (model := around_new_gaps(curve.model, x, self.params)) is curve.model:
            return curve
        return Curve(model, None)

    def predict(self, x: Any = None) -> np.ndarray:
        if self.stable:
            return self.stable.predict(x)
        if x is None:
            return self.points.fitted()
        x = self.units.new_x(x)
        return self._curve_at(x).values(x, self.params)[()]

    def jacobian(self, x: Any = None) -> np.ndarray:
        if x is None:
            return Points(self.fit).jacobian()
        x = self.units.new_x(x)
        return self._curve_at(x).jacobian(x, self.params)


def correlations(inverse: np.ndarray) -> np.ndarray:
    """From a covariance, or from rows of them."""
    sizes = np.sqrt(np.maximum(inverse.diagonal(0, -2, -1), 0))
    with np.errstate(all="ignore"):
        corr = np.where(inverse == 0, 0.0, np.clip(inverse / sizes[..., None, :] / sizes[..., None], -1, 1))
    return np.where(np.eye(sizes.shape[-1], dtype=bool), 1.0, corr)


def student_dof(dof: Any, objective: Squares) -> Any:
    return np.maximum(dof * objective.dof_share, np.minimum(dof, 2))


def per_degree(chi2: Any, dof: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.where(dof > 0, np.divide(chi2, dof), np.nan)


def explained_share(chi2: Any, spread: Any) -> Any:
    """R², which is undefined for constant data."""
    with np.errstate(all="ignore"):
        return np.where(spread > 0, 1 - np.divide(chi2, spread), np.nan)
