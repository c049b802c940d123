"""The ``OptimizeResult`` of `least_squares`, by SciPy's definitions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..problem.residual_call import EPSILON
from ..solve.quick.residual_shortcut import Minimum

STOPPED, UNFINISHED, FINISHED = -2, 0, 1  # SciPy's codes. The last says that the gradient is negligible

# ρ(z) with its first two derivatives, where z is a squared residual.
RHO: dict[str, Callable[[Any], Any]] = {
    "huber": lambda z: np.where(z <= 1, [z, 1 + 0 * z, 0 * z], [2 * z**0.5 - 1, z**-0.5, -0.5 * z**-1.5]),
    "soft_l1": lambda z: [2 * z / ((1 + z) ** 0.5 + 1), (1 + z) ** -0.5, -0.5 * (1 + z) ** -1.5],
    "cauchy": lambda z: [np.log1p(z), 1 / (1 + z), -1 / (1 + z) ** 2],
    "arctan": lambda z: [np.arctan(z), 1 / (1 + z**2), -2 * z / (1 + z**2) ** 2],
}


def under_loss(found: Minimum, loss: Any, bend: float) -> Minimum:
    """The cost, its gradient, and a Jacobian whose JᵀJ is its curvature (Triggs et al., 2000)."""
    squares = (found.residuals / bend) ** 2
    with np.errstate(all="ignore"):
        value, slope, bow = np.asarray((loss if callable(loss) else RHO[loss])(squares))
    factors = np.sqrt(np.maximum(slope + 2 * bow * squares, EPSILON))
    gradient, cost = slope * found.residuals @ found.jacobian, 0.5 * bend**2 * value.sum()
    return found._replace(jacobian=factors[:, None] * found.jacobian, gradient=gradient, cost=cost)


def _against_bounds(found: Minimum, sides: list[float], method: str) -> tuple[list[int], float]:
    """Which bound each parameter lies on, and the largest part of the gradient that no bound answers."""
    count, active, largest = len(found.params), [], 0.0
    rows = zip(found.params.tolist(), found.gradient.tolist(), sides[:count], sides[count:], strict=True)
    for value, slope, lower, upper in rows:
        room = value - lower if slope > 0 else upper - value
        share = room if method == "trf" and room < math.inf else room > 0  # as Coleman and Li (1996) scale it
        active.append((value == upper) - (value == lower))
        largest = max(largest, abs(slope) * share)
    return active, largest


@cache
def _result_type() -> Any:
    from scipy.optimize import OptimizeResult

    return OptimizeResult


def optimize_result(found: Minimum, sides: list[float], method: str, jac: Any, status: int, message: str) -> Any:
    active, optimality = _against_bounds(found, sides, method)
    return _result_type()(
        x=found.params,
        cost=found.cost,
        fun=found.residuals,
        jac=found.jacobian,
        grad=found.gradient,
        optimality=optimality,
        active_mask=np.array(active),
        nfev=found.passes,
        njev=found.passes if method != "lm" or callable(jac) else None,
        status=status,
        message=message,
        success=status > 0,
    )
