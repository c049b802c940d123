"""The basis in which a polynomial is fitted, and its relation to the model's own coefficients."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager
from decimal import Context, Decimal, localcontext
from functools import cached_property
from typing import Any

import numpy as np

from .decimals import exactly, solve
from .recognition import Columns

SPARE_DIGITS = 90  # beyond those that the powers cancel: the square of a double's, and the range of a penalty's pivots


class Chebyshev:
    """A series in the Chebyshev polynomials of ``(x - middle)/half``, which are nearly orthogonal over the data.

    It stands for a model whose coefficients multiply ``columns``, or plain ascending powers if that is None.
    """

    bounds: np.ndarray | None = None  # of those coefficients, if bounds or penalties act on them

    def __init__(self, middle: float, half: float, count: int, columns: Columns | None) -> None:
        self.middle, self.inverse, self.count, self.columns = middle, 1 / half, count, columns

    def __call__(self, x: Any, *coefficients: Any) -> Any:
        t = (x - self.middle) * self.inverse
        twice, before, term = t + t, 1.0, t
        value = coefficients[0] + coefficients[1] * t
        for coefficient in coefficients[2:]:
            before, term = term, twice * term - before
            value = value + coefficient * term
        return value

    def precision(self) -> AbstractContextManager[Context]:
        """Enough decimal digits for normal equations in the model's coefficients."""
        cancelled = self.count * math.log10(4 * abs(self.middle * self.inverse) + 4)
        return localcontext(Context(prec=SPARE_DIGITS + math.ceil(2 * cancelled)))

    def _of_powers(self, number: Any) -> np.ndarray:
        """The series of each power of x, as a column. ``number`` converts floats to the type to compute in."""
        terms, middle, half = number(np.eye(self.count + 1, self.count)), number(self.middle), 1 / number(self.inverse)
        for k in range(1, self.count):  # t T(j) = (T(j+1) + T(j-1))/2, and t T(0) = T(1)
            before = terms[:, k - 1] * (half / 2)
            terms[:, k] = middle * terms[:, k - 1]
            terms[1:, k] += before[:-1]
            terms[:-1, k] += before[1:]
            terms[1, k] += before[0]
        return np.asarray(terms[:-1])

    @cached_property
    def to_series(self) -> np.ndarray:
        """The matrix, of decimals, that turns the model's coefficients into those of the series."""
        with self.precision():
            matrix = self._of_powers(exactly)
            if self.columns is None:
                return matrix
            columns = [[Decimal(each.numerator) / each.denominator for each in column] for column in self.columns]
            return np.asarray(matrix @ np.array(columns).T)

    def to_powers(self, count: int) -> np.ndarray:
        """The matrix that turns its coefficients into the model's."""
        if self.columns is not None:
            with self.precision():
                return solve(self.to_series.T @ self.to_series, self.to_series.T).astype(float)
        terms = np.zeros((count, count + 1))
        terms[0, 1] = 1
        for k in range(1, count):
            product = (terms[k - 1, :-1] - self.middle * terms[k - 1, 1:]) * self.inverse
            terms[k, 1:] = 2 * product - terms[k - 2, 1:] if k > 1 else product
        return terms[:, 1:].T

    @cached_property
    def inflation(self) -> float:
        """About the largest variance inflation of the model's coefficients, if x fills its range."""
        with np.errstate(all="ignore"):
            there = self._of_powers(np.float64) if self.columns is None else self.to_series.astype(float)
            sizes = np.hypot.reduce(there, axis=0) * np.hypot.reduce(self.to_powers(self.count), axis=1)
            return float(np.nan_to_num(sizes.max() ** 2, nan=np.inf))
