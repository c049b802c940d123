"""Residuals with correlated errors, made independent."""

from ...compiler.build import kernel
from ...compiler.primitives import matrix_at
from .passes import less_dot


@kernel
def substitute_rows(factor_at: int, size: int, rows_at: int, height: int, stride: int) -> None:
    """Replace each row v by L⁻¹v, reading the lower triangle L once. BLAS would start threads even for ten points."""
    factor, rows = matrix_at(factor_at, size, size), matrix_at(rows_at, height, stride)
    for i in range(size):
        for j in range(height):
            rows[j, i] = less_dot(rows[j, i], factor[i], rows[j], 0, i) / factor[i, i]
