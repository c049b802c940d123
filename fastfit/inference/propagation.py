"""The parameters' errors, carried to first order into the curve."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..problem.arrays import as_real
from ..problem.options import one_of
from ..records.layouts import QR
from ..records.solution import systems_of
from .bias import bias_of
from .estimate import Estimate
from .levels import further_change, multiplier, read_level, require_minimum

CANCELS = 1e9  # the variance inflation from which sums over the covariance keep fewer than six digits
NO_COVARIANCE = (
    "a lasso has no covariance; use interval(method='bootstrap'), or refit without it and with its zeros fixed"
)


def require_covariance(estimate: Estimate) -> None:
    require_minimum(estimate)
    if estimate.lasso:
        raise ValueError(NO_COVARIANCE)


def root_of(errors: np.ndarray, corr: np.ndarray) -> np.ndarray:
    """`covariance_root` from errors and correlations, for one fit or for rows of them."""
    known = (errors > 0) & (errors < np.inf)
    values, vectors = np.linalg.eigh(np.where(known[..., None] & known[..., None, :], corr, 0.0))
    return np.asarray(np.where(known, errors, 0.0)[..., None] * vectors * np.sqrt(np.maximum(values, 0))[..., None, :])


def covariance_root(estimate: Estimate) -> np.ndarray:
    """F with F Fᵀ = cov: each column is an independent change of 1σ. It leaves out infinite errors."""
    if estimate.root is not None:
        return estimate.root
    if estimate.stable and not estimate.undetermined:
        root = estimate.stable.to_powers @ covariance_root(estimate.stable)
        # Where a coefficient is fixed or penalised, the conversion leaves it more rounding than error.
        return np.asarray(
            root * (estimate.stderr / np.maximum(np.hypot.reduce(root, axis=1, initial=0), 1e-300))[:, None]
        )
    problem, errors = estimate.problem, estimate.stderr
    known = np.flatnonzero((errors > 0) & (errors < np.inf))
    root = np.zeros((len(errors), len(known)))
    plain = not (estimate.ridge or estimate.undetermined or estimate.objective.sets_errors)
    plain &= not (estimate.priors or estimate.tied)
    if estimate.solution.outcome.inflation > CANCELS and plain and problem.data is not None:
        # The Jacobian's own triangle has half the condition number, in digits.
        estimate.points.check()
        triangle = systems_of(problem.source.sums(problem.settings, estimate.params, QR), len(errors))[:-1, :-1]
        whole = estimate.fit.whole
        shared = np.isin(known, whole.common if whole else [])
        own, common = known[~shared], known[shared]
        upper, size = np.asarray(np.linalg.qr(np.tril(triangle)[[*own, *common]].T, "r")), len(own)
        root[own, :size] = inverse = np.linalg.inv(upper[:size, :size])
        if whole and len(common):  # their errors come from all the rows, and this row's own parameters follow them
            root[common, size:], root[own, size:] = whole.root, -inverse @ upper[:size, size:] @ whole.root
        root *= np.sqrt(estimate.variance)
    else:
        root[known] = root_of(errors[known], estimate.corr[np.ix_(known, known)])
    return root


def _point_errors(estimate: Estimate, x: Any, sigma: Any, shape: tuple[int, ...]) -> Any:
    """The errors of new measurements, in the sense that ``sigma`` had in the fit."""
    if sigma is not None:
        errors = as_real(sigma, "sigma")[0]
        if not (np.isfinite(errors) & (errors >= 0)).all():
            raise ValueError("sigma must be finite and not negative")
        try:
            return np.broadcast_to(errors, shape)
        except ValueError:
            raise ValueError(f"sigma has shape {errors.shape}; give one value, or the band's shape {shape}") from None
    if estimate.unweighted:
        return 1.0
    if x is None and estimate.problem.data is not None:
        return estimate.points.errors().reshape(shape)
    if estimate.common_error is not None:
        return estimate.common_error
    raise ValueError("the error of a new measurement is not known from this fit; pass it as sigma")


def curve_errors(estimate: Estimate, slopes: np.ndarray, root: np.ndarray) -> np.ndarray:
    """From the curve's derivatives by the parameters. It is infinite where it depends on an undetermined one."""
    slopes = np.where(estimate.stderr == 0, 0.0, slopes)  # a fixed parameter's slope need not be finite
    error = np.hypot.reduce(slopes @ root, axis=-1, initial=0.0)
    return np.where((slopes[..., np.isinf(estimate.stderr)] != 0).any(axis=-1), np.inf, error)


def band(estimate: Estimate, x: Any, level: float, kind: str, sigma: Any) -> tuple[np.ndarray, np.ndarray]:
    level, predicts = read_level(level), one_of(kind, "kind", ("confidence", "prediction")) == "prediction"
    require_covariance(estimate := estimate.stable or estimate)
    if sigma is not None and not predicts:
        raise ValueError("sigma is the error of a new measurement; it needs kind='prediction'")
    if sigma is not None and estimate.objective.sets_errors:
        raise ValueError(f"loss={estimate.loss!r} takes the errors from the counts; leave out sigma")
    values, slopes = estimate.predict(x), estimate.jacobian(x)
    with np.errstate(all="ignore"):
        root = np.column_stack([covariance_root(estimate), further_change(estimate, multiplier(estimate, level))])
        if bias := bias_of(estimate):
            values, root = values - np.where(bias.size == 0, 0.0, slopes) @ bias.size, np.hstack([root, bias.doubt])
        error = curve_errors(estimate, slopes, root)
        if predicts and (limits := estimate.objective.prediction_limits(values, error, level)):
            return limits
        if predicts:
            error = np.hypot(error, estimate.scale * _point_errors(estimate, x, sigma, error.shape))
        half = multiplier(estimate, level) * error
        return values - half, values + half
