"""The covariance and the details that `curve_fit` returns, by SciPy's definitions."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..evaluate.source import RESIDUAL, WEIGHT
from ..inference.estimate import Estimate
from ..problem import scipy_call
from ..records.layouts import Sums
from ..records.solution import systems_of
from ..solve.verdict import is_undetermined, lacks_errors
from .scipy_minimum import loss_terms_of


def scipy_covariance(estimate: Estimate, loss: Any, absolute_sigma: bool) -> np.ndarray:
    outcome = estimate.solution.outcome
    if is_undetermined(outcome) or lacks_errors(outcome.dof, absolute_sigma):
        from scipy.optimize import OptimizeWarning

        names = ", ".join(estimate.undetermined)
        cause = f"the data do not determine {names}" if outcome.flags else "no degrees of freedom"
        warnings.warn(f"Covariance of the parameters could not be estimated: {cause}", OptimizeWarning, stacklevel=3)
        return np.full((len(estimate.names),) * 2, np.inf)
    robust = loss is not None or estimate.problem.settings.loss
    inverse, cost = _robust_errors(estimate, loss) if robust else (estimate.solution.inverse, outcome.chi2)
    return inverse * (1.0 if absolute_sigma else cost / outcome.dof)


def _curvature_in_python(estimate: Estimate, rho: Callable[..., Any], bend: float) -> tuple[np.ndarray, float]:
    problem, count = estimate.problem, len(estimate.names)
    curvature, cost = np.zeros((count, count)), 0.0
    for table in problem.source.tables(problem.settings, estimate.params, True):
        value, slope, bow = loss_terms_of(table, rho, bend)
        weights = np.maximum(slope + 2 * bow * (table[RESIDUAL] / bend) ** 2, np.finfo(float).eps)
        curvature += (table[:count] * weights) @ table[:count].T
        cost += bend**2 * value.sum()
    return curvature, cost


def _robust_errors(estimate: Estimate, loss: Any) -> tuple[np.ndarray, float]:
    """The inverse curvature and the cost as SciPy defines them under a loss (Triggs et al., 2000)."""
    problem = estimate.problem
    if loss is None:
        words = problem.source.sums(problem.settings, estimate.params, loss=problem.settings.loss)
        curvature, cost = systems_of(words, problem.source.count)[:-1, :-1], Sums.from_buffer(words.data).cost
    else:
        curvature, cost = _curvature_in_python(estimate, *loss)
    sizes = np.where(problem.free, 1 / np.sqrt(np.maximum(curvature.diagonal(), 1e-300)), 0)
    values, vectors = np.linalg.eigh(curvature * sizes * sizes[:, None], "L")
    kept = values > 1e-15 * values[-1]
    root = vectors[:, kept] * sizes[:, None]
    return root / values[kept] @ root.T, cost


def scipy_details(estimate: Estimate, points: int | None, sigma: Any) -> dict[str, Any]:
    """MINPACK's ``infodict``: residuals as f - y, and the QR factors of their Jacobian, unpivoted."""
    problem, count = estimate.problem, len(estimate.names)
    table = problem.source.table(problem.settings, estimate.params, True)
    if sigma is not None and problem.data.covariance is None and points is None:
        signs = scipy_call.signs_of(sigma)
        table = table * (signs if signs.size in (1, table.shape[1]) else 1.0)
    table = table[:, table[WEIGHT] != 0]
    factors = np.linalg.qr(np.vstack([table[:count], -table[RESIDUAL]]).T, "raw")[0]
    details = {
        "nfev": estimate.solution.outcome.iterations + 1,
        "fvec": -table[RESIDUAL, :points],
        "fjac": factors[:count],
    }
    return details | {"ipvt": np.arange(count, dtype=np.int32), "qtf": factors[count, :count]}
