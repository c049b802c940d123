"""A model that is evaluated on whole arrays, then reduced by the same kernels as any other."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from ctypes import addressof
from typing import Any, Protocol, Self

import numpy as np

from ..evaluate.differences import new_table
from ..evaluate.plain import Run
from ..evaluate.program import table_program
from ..evaluate.source import FITTED, Source, drive
from ..kernels.entries import address, entry
from ..records.layouts import INPUTS, MASK, OBSERVED, Job, Request
from ..records.settings import EPSILON, Settings
from ..records.solution import Solution
from ..records.solver_state import Solver
from ..records.status import STALLED
from .local import CompiledSource


class Evaluator(Protocol):
    """A model's values at every point, as a flat array."""

    compiled: Any  # the same model as a `CompiledSource`, if it has a graph
    precision: float

    def values(self, params: np.ndarray) -> np.ndarray: ...

    def is_linear(self, free: int) -> bool: ...

    def session(self, table: np.ndarray, bounds: np.ndarray | None, used: np.ndarray | None) -> Session:
        """To fill the table in a fit from those bounds, or in a single pass. ``used`` selects the points that count."""


class Session(Protocol):
    """An evaluator with whatever it remembers from pass to pass. One thread uses it."""

    def gives_up(self, solver: Solver) -> bool:
        """Whether a run of failed steps should end the solver's run, since better slopes can follow."""

    def values(self, params: np.ndarray) -> np.ndarray: ...

    def slopes(self, params: np.ndarray) -> None:
        """Write the derivatives above the latest values, which are the table's last row."""

    def solve(self, settings: Settings, bounds: np.ndarray, run: Run) -> Solution:
        """Run the solver from a start, with settings that say how precise the numbers are, as often as needed."""


class KernelEvaluator:
    """A compiled model as an `Evaluator`, and as its own `Session`."""

    precision = EPSILON

    def __init__(self, source: CompiledSource, table: Any = None) -> None:
        self.compiled, self.table = source.unweighted(), table

    def values(self, params: np.ndarray) -> np.ndarray:
        self._latest = self.compiled.table(Settings(), params, self.table is not None)
        return self._latest[FITTED]

    def slopes(self, params: np.ndarray) -> None:
        self.table[:-1] = self._latest[: len(params)]

    def gives_up(self, solver: Solver) -> bool:
        return False

    def is_linear(self, free: int) -> bool:
        return self.compiled.is_linear(free)

    def session(self, table: np.ndarray, bounds: np.ndarray | None, used: np.ndarray | None) -> Session:
        return KernelEvaluator(self.compiled, table)

    def solve(self, settings: Settings, bounds: np.ndarray, run: Run) -> Solution:
        return run(settings, bounds)


class TabulatedSource(Source):
    """For plain Python models, and for correlated errors, where each residual mixes all the points."""

    def __init__(self, evaluator: Evaluator, count: int, columns: list[Any], covariance: Any = None) -> None:
        self.evaluator, self.count, self.covariance = evaluator, count, covariance
        self._hold(columns)

    def _hold(self, columns: list[Any]) -> None:
        self.columns, self.points = columns, len(columns[OBSERVED])
        mask = columns[MASK]
        self._used, self._reduced, self.factor = None if mask is None else ~mask, columns, None
        if self.covariance is not None:
            from scipy.linalg.lapack import dpotrf  # NumPy's would wake a second pool of BLAS threads

            matrix = self.covariance if mask is None else self.covariance[np.ix_(~mask, ~mask)]
            upper, failure = dpotrf(matrix.T, clean=False)
            if failure:
                raise ValueError("sigma as a covariance matrix must be positive definite")
            self.factor = upper.T  # in its lower triangle
            self._reduced = [self.whiten(np.array(columns[OBSERVED], float)), None, mask]

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        if self.factor is None:
            return rows
        part = rows if self._used is None else np.ascontiguousarray(rows[..., self._used])
        layout = (len(part), part.strides[0] // 8) if part.ndim > 1 else (1, len(part))
        entry("substitute_rows")(address(self.factor), len(self.factor), address(part), *layout)
        if self._used is not None:
            rows[..., self._used] = part
        return rows

    def with_columns(self, columns: list[Any], points: int) -> Self:
        other = copy.copy(self)
        other._hold(columns)
        return other

    def unweighted(self) -> Self:
        return type(self)(self.evaluator, self.count, [self.columns[OBSERVED], None, None])

    def fingerprint(self, settings: Settings) -> float:
        return self._reducer(new_table(self.count, self.points)).fingerprint(settings)

    def is_linear(self, free: int) -> bool:
        return self.evaluator.is_linear(free)

    @property
    def precision(self) -> float:  # type: ignore[override]
        return self.evaluator.precision

    def symmetries(self) -> int:
        return 0 if self.evaluator.compiled is None else self.evaluator.compiled.symmetries()

    def in_memory(self) -> CompiledSource | None:
        """Without the correlations of the errors."""
        if (compiled := self.evaluator.compiled) is None:
            return None
        y, sigma, mask = self.columns
        sigma = sigma if self.covariance is None else np.sqrt(self.covariance.diagonal())
        return compiled.with_columns([y, sigma, mask, *compiled.columns[INPUTS:]], self.points)

    def _reducer(self, table: np.ndarray) -> CompiledSource:
        unchecked = [False] * len(table)
        reducer = CompiledSource(table_program(self.count), [], [*self._reduced, *table], unchecked, self.points)
        reducer.threads = self.threads
        return reducer

    def _filled(self, params: np.ndarray, jacobian: bool) -> CompiledSource:
        table, params = new_table(self.count, self.points), np.ascontiguousarray(params, float)
        session = self.evaluator.session(table, None, self._used)
        with np.errstate(all="ignore"):
            table[-1] = session.values(params)
            if jacobian:
                session.slopes(params)
        self.whiten(table if jacobian else table[-1])
        return self._reducer(table)

    def reduce(self, settings: Settings, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        self._filled(params, True).reduce(settings, request, params, sums, worth)

    def tables(self, settings: Settings, params: np.ndarray, jacobian: bool = False) -> Iterator[np.ndarray]:
        return self._filled(params, jacobian).tables(settings, params, jacobian)

    def solve(self, settings: Settings, bounds: np.ndarray, linear: bool = False, near: bool = False) -> Solution:
        with np.errstate(all="ignore"):
            return Bench(self, linear).solve(settings, bounds)


class Bench:
    """The table of such a source, with all that reads and writes it. One thread uses it, for one fit after another."""

    def __init__(self, source: TabulatedSource, linear: bool) -> None:
        self.source, self.linear, self.table = source, linear, new_table(source.count, source.points)
        self.session = source.evaluator.session(self.table, None, source._used)
        self.reducer = source._reducer(self.table)
        self._latest: tuple[Settings | None, Any] = (None, None)

    def solve(self, settings: Settings, bounds: np.ndarray) -> Solution:
        return self.session.solve(settings, bounds, self._run)

    def _job(self, settings: Settings, bounds: np.ndarray) -> Job:
        known, job = self._latest
        if settings is not known:
            job = self.reducer.job(settings, linear=self.linear)
            job.symmetries, self._latest = self.source.symmetries(), (settings, job)  # type: ignore[assignment]
        job.bounds = address(bounds)
        return job  # type: ignore[no-any-return]

    def _run(self, settings: Settings, bounds: np.ndarray) -> Solution:
        source, session, values = self.source, self.session, self.table[-1]
        needs_slopes, serve, correlated = entry("needs_slopes"), entry("serve_afresh"), source.factor is not None
        valued = sloped = b""  # the parameters that the table's rows are for; the solver may ask twice

        def answer(solver: Solver, state: int, trial: np.ndarray) -> int:
            nonlocal valued, sloped
            if session.gives_up(solver):
                return STALLED
            if (point := trial.tobytes()) != valued:
                values[...], valued = session.values(trial), point
            if point != sloped and (correlated or needs_slopes(state)):
                session.slopes(trial)
                sloped = point
                if correlated:
                    source.whiten(self.table)
            return serve(state)

        solution = drive(job := self._job(settings, bounds), source.progress, answer)
        if settings.with_errors and not job.symmetries:
            entry("doubt_ripples")(addressof(job), job.outcomes)
        return solution
