"""The exception and the warning of a fit."""

from __future__ import annotations

from typing import Any


class FitError(RuntimeError):
    """A fit did not converge. ``result`` holds its last iterate.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> try:
    ...     ff.fit(ff.models.decay, [0, 1, 2, 3], [3.1, 1.9, 1.4, 1.2], (9, 9, 9), max_iter=1)
    ... except ff.FitError as error:
    ...     print(error.result.status.name)
    MAX_ITERATIONS
    """

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class FitWarning(UserWarning):
    """A fit converged, but something in it cannot be trusted."""
