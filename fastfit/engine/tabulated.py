"""A model that is evaluated on whole arrays, then reduced by the same kernels as any other."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ..kernels.records import MASK, OBSERVED, Job, Request
from .compiled import CompiledSource
from .differences import new_table, squares
from .interpreted import Run
from .program import table_program
from .settings import Options
from .solution import Solution
from .source import FITTED, Source, replace_data


class Evaluator(Protocol):
    """A model's values at every point, as a flat array."""

    def values(self, params: np.ndarray) -> np.ndarray: ...

    def is_linear(self, free: int) -> bool: ...

    def session(self, table: np.ndarray, box: np.ndarray | None, used: np.ndarray | None) -> Session:
        """To fill the table in a fit from that box, or in a single pass. ``used`` selects the points that count."""


class Session(Protocol):
    """An evaluator with whatever it remembers from pass to pass. One thread uses it."""

    def values(self, params: np.ndarray) -> np.ndarray: ...

    def slopes(self, params: np.ndarray) -> None:
        """Write the derivatives above the values, which are the table's last row."""

    def solve(self, options: Options, run: Run) -> Solution:
        """Run the solver from a box, with options that say how precise the numbers are, as often as needed."""


class KernelEvaluator:
    """A compiled model as an `Evaluator`, and as its own `Session`."""

    def __init__(self, source: CompiledSource, table: Any = None, box: Any = None) -> None:
        self.source, self.table, self.box = source.unweighted(), table, box

    def values(self, params: np.ndarray) -> np.ndarray:
        return self.source.table(Options(), params)[FITTED]

    def slopes(self, params: np.ndarray) -> None:
        self.table[:-1] = self.source.table(Options(), params, True)[: len(params)]

    def is_linear(self, free: int) -> bool:
        return self.source.is_linear(free)

    def session(self, table: np.ndarray, box: np.ndarray | None, used: np.ndarray | None) -> Session:
        return KernelEvaluator(self.source, table, box)

    def solve(self, options: Options, run: Run) -> Solution:
        return run(options, self.box)


class Workspace(NamedTuple):
    session: Session
    table: np.ndarray
    inner: CompiledSource  # which reduces the table
    job: Job


class TabulatedSource(Source):
    """For plain Python models, and for correlated errors, where each residual mixes all the points."""

    _workspace: Workspace | None = None  # of the fit under way

    def __init__(self, evaluator: Evaluator, count: int, columns: list[Any], covariance: Any = None) -> None:
        self.evaluator, self.count, self.covariance = evaluator, count, covariance
        self._hold(columns)

    def _hold(self, columns: list[Any]) -> None:
        self.columns, self.points = columns, len(columns[OBSERVED])
        mask = columns[MASK]
        self._used = slice(None) if mask is None else ~mask
        self.factor = None
        if self.covariance is not None:
            from scipy.linalg import cholesky  # NumPy's would wake a second pool of BLAS threads

            try:
                self.factor = cholesky(self.covariance[self._used][:, self._used], lower=True, check_finite=False)
            except np.linalg.LinAlgError:
                raise ValueError("sigma as a covariance matrix must be positive definite") from None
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
        return self._new_workspace(options).inner.fingerprint(options)

    def is_linear(self, free: int) -> bool:
        return self.evaluator.is_linear(free)

    def mirrors(self) -> int:
        return self.evaluator.source.mirrors() if isinstance(self.evaluator, KernelEvaluator) else 0

    def _new_workspace(self, options: Options, box: np.ndarray | None = None) -> Workspace:
        table = new_table(self.count, self.points)
        unchecked = [False] * len(table)
        inner = CompiledSource(table_program(self.count), [], [*self._reduced, *table], unchecked, self.points)
        inner.threads = self.threads
        used = None if self.columns[MASK] is None else self._used
        return Workspace(self.evaluator.session(table, box, used), table, inner, inner.job(options))  # type: ignore[arg-type]

    def _cost(self, values: np.ndarray) -> float:
        y, sigma, mask = self.columns
        residuals = y - values if sigma is None else (y - values) / sigma
        cost = squares(residuals if mask is None else residuals[self._used])
        return cost if cost == cost else squares(residuals[self._used][~np.isnan(y[self._used])])

    def _fill(self, workspace: Workspace, params: np.ndarray, worth: float) -> None:
        session, table = workspace[:2]
        values = table[-1] = session.values(params)
        if worth == math.inf or (worth >= 0 and (self.factor is not None or self._cost(values) <= 1.001 * worth)):
            session.slopes(params)
        if self.factor is not None:
            self._whiten(table)

    def reduce(self, options: Options, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        workspace = self._workspace or self._new_workspace(options)
        self._fill(workspace, params, worth)
        workspace.inner.reduce_job(workspace.job, request, params, sums)

    def tables(self, options: Options, params: np.ndarray, jacobian: bool = False) -> Iterator[np.ndarray]:
        workspace = self._new_workspace(options)
        with np.errstate(all="ignore"):
            self._fill(workspace, np.ascontiguousarray(params, float), math.inf if jacobian else -1.0)
        return workspace.inner.tables(options, params, jacobian)

    def solve(self, options: Options, box: np.ndarray, linear: bool = False) -> Solution:
        private = object.__new__(type(self))  # with a workspace of its own, so that threads can share `self`
        workspace = self._new_workspace(options, box)
        private.__dict__ = self.__dict__ | {"_workspace": workspace}
        with np.errstate(all="ignore"):
            return workspace.session.solve(options, lambda options, box: Source.solve(private, options, box, linear))
