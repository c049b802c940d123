"""The parameters' errors, carried to first order into the curve or any other function of them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..problem.arrays import as_real
from ..problem.options import one_of
from ..problem.quantities import unwrap
from ..records.layouts import QR
from ..records.solution import systems_of
from .bias import bias_of
from .estimate import Estimate
from .levels import further_change, multiplier, read_level, require_minimum

CANCELS = 1e9  # the variance inflation from which sums over the covariance keep fewer than six digits


def require_covariance(estimate: Estimate) -> None:
    require_minimum(estimate)
    if estimate.lasso:
        raise ValueError(
            "a lasso has no covariance; use interval(method='bootstrap'), or refit without it and with its zeros fixed"
        )


def covariance_root(estimate: Estimate) -> np.ndarray:
    """F with F Fᵀ = cov: each column is an independent change of 1σ. It leaves out infinite errors."""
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
        values, vectors = np.linalg.eigh(estimate.corr[np.ix_(known, known)])
        root[known] = errors[known, None] * vectors * np.sqrt(np.maximum(values, 0))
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
    if estimate.problem.data is not None:
        errors = estimate.points.errors()
        if x is None:
            return errors.reshape(shape)
        if errors.min() != errors.max():
            errors = errors[~np.isnan(estimate.residuals.reshape(-1))]  # omitted points may have any
        if errors.min() == errors.max():
            return errors[0]
    raise ValueError("the error of a new measurement is not known from this fit; pass it as sigma")


def band(estimate: Estimate, x: Any, level: float, kind: str, sigma: Any) -> tuple[np.ndarray, np.ndarray]:
    level, predicts = read_level(level), one_of(kind, "kind", ("confidence", "prediction")) == "prediction"
    require_covariance(estimate := estimate.stable or estimate)
    if sigma is not None and not predicts:
        raise ValueError("sigma is the error of a new measurement; it needs kind='prediction'")
    if sigma is not None and estimate.objective.sets_errors:
        raise ValueError(f"loss={estimate.loss!r} takes the errors from the counts; leave out sigma")
    values, slopes = estimate.predict(x), estimate.jacobian(x)
    with np.errstate(all="ignore"):
        slopes = np.where(estimate.stderr == 0, 0.0, slopes)  # a fixed parameter's slope need not be finite
        root = np.column_stack([covariance_root(estimate), further_change(estimate, multiplier(estimate, level))])
        if bias := bias_of(estimate):
            values, root = values - slopes @ bias.size, np.hstack([root, bias.doubt])
        error = np.hypot.reduce(slopes @ root, axis=-1, initial=0.0)
        error = np.where((slopes[..., np.isinf(estimate.stderr)] != 0).any(axis=-1), np.inf, error)
        if predicts and (limits := estimate.objective.prediction_limits(values, error, level)):
            return limits
        if predicts:
            error = np.hypot(error, estimate.scale * _point_errors(estimate, x, sigma, error.shape))
        half = multiplier(estimate, level) * error
        return values - half, values + half


def _takes_all_in_order(arguments: list[inspect.Parameter], names: tuple[str, ...]) -> bool:
    named = [each for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    for place, each in enumerate(named):
        if each.name in names and (names.index(each.name) != place or each.kind == each.KEYWORD_ONLY):
            return False
    required = sum(each.default is each.empty for each in named)
    return required == len(names) or (required < len(names) and any(a.kind == a.VAR_POSITIONAL for a in arguments))


def _caller(func: Callable[..., Any], names: tuple[str, ...]) -> Callable[[np.ndarray], Any]:
    """The function, taking an array of all the parameters."""
    if not callable(func):
        raise TypeError(f"derived needs a function of the parameters, such as lambda {names[0]}: 1/{names[0]}")
    arguments, wanted = list(inspect.signature(func).parameters.values()), set[str]()
    if _takes_all_in_order(arguments, names):
        return lambda params: func(*params)
    for each in arguments:
        if each.kind == each.VAR_KEYWORD:
            wanted.update(names)
        elif each.kind != each.VAR_POSITIONAL and each.name in names:
            wanted.add(each.name)
        elif each.kind != each.VAR_POSITIONAL and each.default is each.empty:
            raise TypeError(
                f"{each.name!r} is not a parameter; take any of {', '.join(names)} by name, or all in order"
            )
    return lambda params: func(**{name: params[names.index(name)] for name in wanted})


def derived(estimate: Estimate, func: Callable[..., Any]) -> tuple[Any, Any]:
    """By central differences along the columns of `covariance_root`, where correlations cannot cancel.

    The function is never called outside the bounds: a parameter near one is differenced apart, on its free side.
    """
    require_covariance(estimate)
    call, params, errors = _caller(func, estimate.names), estimate.params, estimate.stderr

    def evaluate(at: np.ndarray) -> np.ndarray:
        return as_real(unwrap(call(at), "the value")[0], "the function's value")[0].astype(float)

    value, uncertain = evaluate(params), errors > 0
    step = np.clip(1e-8 * np.max(abs(params[uncertain]) / errors[uncertain], initial=0), 1e-4, 0.1)  # in σ
    lower, upper = estimate.problem.limits
    room = np.where(upper - params >= params - lower, upper - params, lower - params)  # on the wider side

    def inwards(index: Any, distance: float) -> tuple[np.ndarray, float]:
        """The value after a move of that distance, or of half the room, and the move."""
        moved = params.copy()
        moved[index] += np.copysign(min(distance, 0.5 * abs(room[index])), room[index])
        return evaluate(moved), moved[index] - params[index]

    changes, slopes = step * covariance_root(estimate), {}
    near = abs(changes).max(axis=1, initial=0) > np.minimum(upper - params, params - lower)
    for index in np.flatnonzero(near):
        far, move = inwards(index, step * errors[index])
        slopes[index] = (4 * inwards(index, 0.5 * abs(move))[0] - 3 * value - far) / move
    error = np.zeros_like(value)
    for change in changes.T:
        central = np.where(near, 0.0, change)
        rise = 0.5 * (evaluate(params + central) - evaluate(params - central))
        error = np.hypot(error, (rise + sum(slope * change[index] for index, slope in slopes.items())) / step)
    for index in np.flatnonzero(np.isinf(errors)):
        error = np.where(inwards(index, 1e-3 * abs(params[index] or 1))[0] == value, error, np.inf)
    return (value, error) if value.ndim else (float(value), float(error))
