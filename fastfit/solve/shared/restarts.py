"""Other starts for the rows of a global fit.

A row refitted from its last fit stays in that fit's valley. But the valley was chosen while the common parameters
were still wrong: it may leave the model's domain as they move, or cease to be the lowest.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...records.status import CONVERGED, NOT_FINITE
from ..verdict import BEGAN, costs_of, is_sound

PEERS = 8  # sound rows whose fits a doubtful row tries as starts
FIRST_GROUP = 64  # of the worst rows. Each next group is twice as large, for as long as any row gains
MISFIT = 2.0  # times the typical cost of a degree of freedom, from which a row is doubtful
GAIN = 1e-4  # in variances: less is the same minimum again, or its mirror image

Solve = Callable[[np.ndarray, np.ndarray], np.ndarray]  # the outcomes of some rows, from a start for each


def _is_better(new: np.ndarray, old: np.ndarray, variance: float) -> np.ndarray:
    """A lower cost; or the same cost, and converged at last."""
    margin = GAIN * variance + 1e-20 * new["spread"]  # exact data differ by rounding alone
    settled = (new["status"] == CONVERGED) & (old["status"] != CONVERGED)
    return np.asarray(costs_of(new) < costs_of(old) + np.where(settled, margin, -margin))


def restart(solve: Solve, outcomes: np.ndarray, given: np.ndarray, wanted: np.ndarray) -> bool:
    """Improve the wanted rows' outcomes in place, the worst first. Returns whether any has changed.

    Each tries its ``given`` start again. Only a doubtful one tries the fits of others, so the caller's choice stands.
    """
    variances = costs_of(outcomes) / np.maximum(outcomes["dof"], 1)
    finite = variances[variances < np.inf]
    typical = float(np.quantile(finite, 0.5, method="lower")) if len(finite) else 0.0
    flawed = ~is_sound(outcomes)
    doubtful = flawed | (variances > MISFIT * typical)
    sound = np.flatnonzero(~doubtful)
    peers = outcomes["params"][sound[:: len(sound) // PEERS + 1]]
    order = np.flatnonzero(wanted & np.isin(outcomes["status"], (*BEGAN, NOT_FINITE)))
    order = order[np.lexsort((-variances[order], ~flawed[order]))]

    def attempt(rows: np.ndarray, starts: np.ndarray) -> bool:
        if not len(rows):
            return False
        new = solve(rows, starts)
        better = _is_better(new, outcomes[rows], typical)
        outcomes[rows[better]] = new[better]
        return bool(better.any())

    first, size = 0, FIRST_GROUP
    while len(rows := order[first : first + size]):
        gains = [attempt(rows, given[rows]), *(attempt(rows[doubtful[rows]], start) for start in peers)]
        if not any(gains):
            break
        first, size = first + size, 2 * size
    return first > 0
