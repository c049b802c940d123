"""A model that is evaluated on whole arrays, then reduced by the same kernels as any other."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, Protocol, Self

import numpy as np

from ..kernels.records import MASK, OBSERVED, SIGMA, Job, Request
from ..kernels.status import STALLED
from .compiled import CompiledSource
from .program import table_program
from .settings import Options
from .solution import Solution
from .source import FITTED, Source, replace_data


class Evaluator(Protocol):
    """Values and derivatives at every point, as flat arrays."""

    def values(self, params: np.ndarray) -> np.ndarray: ...

    def slopes(self, params: np.ndarray, values: np.ndarray, out: np.ndarray) -> None: ...

    def is_linear(self, free: int) -> bool: ...

    def prepare(self, options: Options, box: np.ndarray, careful: bool) -> Options | None:
        """Get ready for a fit, and say how precise the numbers are. None: no more care is possible."""

    def check(self) -> None:
        """Raise if a finished fit shows the model to be unusable."""


class KernelEvaluator:
    """A compiled model as an `Evaluator`."""

    def __init__(self, source: CompiledSource) -> None:
        self.source = source.unweighted()

    def values(self, params: np.ndarray) -> np.ndarray:
        return self.source.table(Options(), params)[FITTED]

    def slopes(self, params: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
        out[:] = self.source.table(Options(), params, True)[: len(out)]

    def is_linear(self, free: int) -> bool:
        return self.source.is_linear(free)

    def prepare(self, options: Options, box: np.ndarray, careful: bool) -> Options | None:
        return None if careful else options

    def check(self) -> None:
        pass


class TabulatedSource(Source):
    """For plain Python models, and for correlated errors, where each residual mixes all the points."""

    _workspace: tuple[CompiledSource, np.ndarray, Job] | None = None

    def __init__(self, evaluator: Evaluator, count: int, columns: list[Any], covariance: Any = None) -> None:
        self.evaluator, self.count, self.covariance = evaluator, count, covariance
        self._hold(columns)

    def _hold(self, columns: list[Any]) -> None:
        self.columns, self.points = columns, len(columns[OBSERVED])
        sigma, mask = columns[SIGMA], columns[MASK]
        self._used = slice(None) if mask is None else ~mask
        with np.errstate(all="ignore"):
            self._weights = 1.0 if sigma is None else 1.0 / sigma[self._used]
        self.factor = None
        if self.covariance is not None:
            self.factor = np.linalg.cholesky(self.covariance[self._used][:, self._used])
            whitened = np.array(columns[OBSERVED], float)
            self._whiten(whitened)
            columns = [whitened, None, mask]
        self._reduced = columns

    def _whiten(self, rows: np.ndarray) -> None:
        if self.factor is not None:
            from scipy.linalg import solve_triangular

            used = rows[..., self._used].T
            rows[..., self._used] = solve_triangular(self.factor, used, lower=True, check_finite=False).T

    def with_data(self, observed: np.ndarray | None = None, mask: np.ndarray | None = None) -> Self:
        other = copy.copy(self)
        other._hold(replace_data(self.columns, observed, mask))
        return other

    def unweighted(self) -> Self:
        return type(self)(self.evaluator, self.count, [self.columns[OBSERVED], None, None])

    def fingerprint(self, options: Options) -> float:
        return self._new_workspace(options)[0].fingerprint(options)

    def is_linear(self, free: int) -> bool:
        return self.evaluator.is_linear(free)

    def mirrors(self) -> int:
        return self.evaluator.source.mirrors() if isinstance(self.evaluator, KernelEvaluator) else 0

    def _new_workspace(self, options: Options) -> tuple[CompiledSource, np.ndarray, Job]:
        table = np.zeros((self.count + 1, self.points))
        unchecked = [False] * len(table)
        inner = CompiledSource(table_program(self.count), [], [*self._reduced, *table], unchecked, self.points)
        inner.threads = self.threads
        return inner, table, inner.job(options)

    def _fill(self, table: np.ndarray, params: np.ndarray, worth: float) -> None:
        values = table[-1] = self.evaluator.values(params)
        if 0 <= worth < np.inf and self.factor is None:
            residuals = (self.columns[OBSERVED] - values)[self._used] * self._weights
            worth = worth if np.einsum("i,i", residuals, residuals) <= 1.001 * worth else -1.0
        if worth >= 0:
            self.evaluator.slopes(params, values, table[:-1])
        self._whiten(table)

    def reduce(self, options: Options, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        inner, table, job = self._workspace or self._new_workspace(options)
        self._fill(table, params, worth)
        inner.reduce_job(job, request, params, sums)

    def tables(self, options: Options, params: np.ndarray, jacobian: bool = False) -> Iterator[np.ndarray]:
        inner, table, _ = self._new_workspace(options)
        with np.errstate(all="ignore"):
            self._fill(table, params, np.inf if jacobian else -1.0)
        return inner.tables(options, params, jacobian)

    def solve(self, options: Options, box: np.ndarray, linear: bool = False) -> Solution:
        run = copy.copy(self)  # with a table and an evaluator of its own, so that threads can share `self`
        run.evaluator, run._workspace = copy.copy(self.evaluator), self._new_workspace(options)
        with np.errstate(all="ignore"):
            solution = Source.solve(run, run.evaluator.prepare(options, box, False) or options, box, linear)
            if solution.head.status == STALLED:
                box = np.array([solution.params, *box[1:]])
                careful = run.evaluator.prepare(options, box, True)
                solution = Source.solve(run, careful, box, linear) if careful else solution
            if options.with_errors:
                run.evaluator.check()
        return solution
