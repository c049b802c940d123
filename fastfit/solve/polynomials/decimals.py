"""Linear algebra on small arrays of `Decimal`, in the precision of the current context."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

import numpy as np

_convert = np.frompyfunc(Decimal, 1, 1)


def exactly(values: Any) -> Any:
    return _convert(np.asarray(values, float))


def cholesky(matrix: np.ndarray) -> np.ndarray:
    """The lower triangle L with L Lᵀ = ``matrix``."""
    lower = exactly(np.zeros(matrix.shape))
    for j in range(len(matrix)):
        column = matrix[j:, j] - lower[j:, :j] @ lower[j, :j] if j else matrix[:, 0]
        lower[j:, j] = column / column[0].sqrt()
    return np.asarray(lower)


def forward(lower: np.ndarray, right: np.ndarray) -> np.ndarray:
    """L⁻¹ times a vector or a matrix."""
    result = right.copy()
    for j in range(len(lower)):
        result[j] = (result[j] - lower[j, :j] @ result[:j] if j else result[j]) / lower[j, j]
    return result


def solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For a positive definite matrix."""
    lower = cholesky(matrix)
    return forward(lower.T[::-1, ::-1], forward(lower, right)[::-1])[::-1]


def identity(size: int) -> Any:
    return exactly(np.eye(size))
