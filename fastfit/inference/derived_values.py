"""The errors of any function of the parameters, to first order."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..problem.arrays import as_real
from ..problem.quantities import unwrap
from .estimate import Estimate
from .propagation import covariance_root, require_covariance


def _takes_all_in_order(arguments: list[inspect.Parameter], names: tuple[str, ...]) -> bool:
    named = [each for each in arguments if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    for place, each in enumerate(named):
        if each.name in names and (names.index(each.name) != place or each.kind == each.KEYWORD_ONLY):
            return False
    required = sum(each.default is each.empty for each in named)
    return required == len(names) or (required < len(names) and any(a.kind == a.VAR_POSITIONAL for a in arguments))


def caller(func: Callable[..., Any], names: tuple[str, ...]) -> Callable[[np.ndarray], Any]:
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


def read_value(value: Any) -> np.ndarray:
    return as_real(unwrap(value, "the value")[0], "the function's value")[0].astype(float)


def propagate(
    evaluate: Callable[[np.ndarray], np.ndarray], params: np.ndarray, errors: np.ndarray, root: np.ndarray, bounds: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Values and errors for rows of fits, by central differences along the columns of ``root``, which cannot cancel.

    The function is never called outside the bounds: a parameter near one is differenced apart, on its free side.
    """
    value, (below, above) = evaluate(params), np.moveaxis(bounds - params[..., None], -1, 0)
    ratios = np.divide(abs(params), errors, out=np.zeros_like(params), where=errors > 0)
    step = np.clip(1e-8 * ratios.max(axis=1), 1e-4, 0.1)  # in σ
    room = np.where(above >= -below, above, below)  # on the wider side

    def by_row(numbers: np.ndarray) -> np.ndarray:
        return numbers.reshape(-1, *(1,) * (value.ndim - 1))

    def inwards(index: Any, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value after a move of that distance, or of half the room, and the move."""
        moved = params.copy()
        moved[:, index] += np.copysign(np.minimum(distance, 0.5 * abs(room[:, index])), room[:, index])
        return evaluate(moved), moved[:, index] - params[:, index]

    changes, slopes = step[:, None, None] * root, {}
    near = abs(changes).max(axis=2, initial=0) > np.minimum(above, -below)
    for index in np.flatnonzero(near.any(axis=0)):
        far, move = inwards(index, np.where(near[:, index], step * errors[:, index], 0.0))
        rise = 4 * inwards(index, 0.5 * abs(move))[0] - 3 * value - far
        slopes[index] = np.divide(rise, by_row(move), out=np.zeros_like(rise), where=by_row(move != 0))
    error = np.zeros_like(value)
    for change in np.moveaxis(changes, 2, 0):
        central = np.where(near, 0.0, change)
        rise = 0.5 * (evaluate(params + central) - evaluate(params - central))
        rise = rise + sum(slope * by_row(change[:, index]) for index, slope in slopes.items())
        error = np.hypot(error, rise / by_row(step))
    for index in np.flatnonzero(np.isinf(errors).any(axis=0)):
        lost, sizes = np.isinf(errors[:, index]), np.where(params[:, index], abs(params[:, index]), 1.0)
        error = np.where(by_row(lost) & (inwards(index, 1e-3 * sizes * lost)[0] != value), np.inf, error)
    return value, error


def derived(estimate: Estimate, func: Callable[..., Any]) -> tuple[Any, Any]:
    require_covariance(estimate)
    call = caller(func, estimate.names)
    fit = (estimate.params, estimate.stderr, covariance_root(estimate), estimate.problem.limits.T)
    (value,), (error,) = propagate(lambda params: read_value(call(params[0]))[None], *(each[None] for each in fit))
    return (value, error) if value.ndim else (float(value), float(error))
