"""How a fit ended."""

from __future__ import annotations

from enum import IntEnum


class Status(IntEnum):
    """The outcome of one fit. Only ``CONVERGED`` is a success.

    Examples
    --------
    >>> Status(0).name
    'CONVERGED'
    """

    CONVERGED = 0
    MAX_ITERATIONS = 1
    STALLED = 2
    DIVERGED = 3
    NOT_FINITE = 4
    INVALID_DATA = 5
    TOO_FEW_POINTS = 6
    INVALID_START = 7
    SKIPPED = 8
    NO_CONSENSUS = 9
    INVALID_ARRAYS = 10
    INDETERMINATE = 11
    OUT_OF_MEMORY = 12
    NO_START = 13

    @property
    def message(self) -> str:
        """What the status means, in words."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.CONVERGED: "converged: the distance left is negligible beside the standard errors",
    Status.MAX_ITERATIONS: "not converged within max_iter steps; raise it, or give a better start",
    Status.STALLED: "stalled: no step lowers the cost, though this is not a minimum; give a better start",
    Status.DIVERGED: "diverged: the cost grew without limit; lower learning_rate, or use method='lm'",
    Status.NOT_FINITE: "the model is not finite at the start",
    Status.INVALID_DATA: "the data hold NaN, infinity, a sigma that is not positive or a negative count, or underflow",
    Status.TOO_FEW_POINTS: "there are fewer points than free parameters",
    Status.INVALID_START: "the start is not finite, or lies outside the bounds",
    Status.SKIPPED: "not fitted, as `where` asked",
    Status.NO_CONSENSUS: "no consensus: no trial found more inliers than chance would; raise the threshold",
    Status.INVALID_ARRAYS: "the arrays do not have the sizes that the model needs",
    Status.INDETERMINATE: "the data do not determine every parameter; `Fitter.fit` names which",
    Status.NO_START: "the search found no start from which the model describes the data; give p0",
    Status.OUT_OF_MEMORY: "there is not enough memory for the fit; fit fewer points or parameters at a time",
}

# The same codes as plain integers, which is what kernels return.
RUNNING = -1
(
    CONVERGED,
    MAX_ITERATIONS,
    STALLED,
    DIVERGED,
    NOT_FINITE,
    INVALID_DATA,
    TOO_FEW_POINTS,
    INVALID_START,
    SKIPPED,
    NO_CONSENSUS,
    INVALID_ARRAYS,
    INDETERMINATE,
    OUT_OF_MEMORY,
    NO_START,
) = map(int, Status)
