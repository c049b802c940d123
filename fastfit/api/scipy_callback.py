"""The ``callback`` of `curve_fit`, which sees each step that lowers the cost, and can stop the fit."""

from __future__ import annotations

import copy
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends.tabulated import KernelEvaluator, TabulatedSource
from ..evaluate.source import RESIDUAL, WEIGHT
from ..inference.estimate import Estimate
from ..problem.definition import Problem
from ..records.errors import FitError
from ..records.layouts import INPUTS, START, Sums
from ..records.status import MAX_ITERATIONS
from ..results.result import Result
from ..solve.fits import Fit

STOPPED = "Optimal parameters not found: Stopped because `callback` function raised `StopIteration`."


class Reporter:
    """Calls it as SciPy does: with an ``OptimizeResult`` if its parameter is ``intermediate_result``, else with x."""

    def __init__(self, problem: Problem, callback: Callable[..., Any], loss: Any) -> None:
        self.problem, self.callback, self.loss = problem, callback, loss
        self.takes_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}
        self.steps, self.passes, self.lowest = 0, 0, math.inf

    def _cost(self, params: np.ndarray, residuals: np.ndarray) -> float:
        settings = self.problem.settings
        if self.loss is not None:
            rho, bend = self.loss
            return float(0.5 * bend**2 * np.sum(rho((residuals / bend) ** 2)[0]))
        if settings.loss:
            words = self.problem.source.sums(settings, params, loss=settings.loss)
            return float(0.5 * Sums.from_buffer(words.data).cost)
        return float(0.5 * residuals @ residuals)

    def __call__(self, params: np.ndarray, last: bool = False) -> None:
        from scipy.optimize import OptimizeResult

        problem, params = self.problem, np.array(params)
        table = problem.source.table(problem.settings, params)
        residuals = -table[RESIDUAL, table[WEIGHT] != 0]
        cost, self.passes = self._cost(params, residuals), self.passes + 1
        lower, self.lowest = cost < self.lowest, min(self.lowest, cost)
        if not last and (not lower or np.array_equal(params, problem.bounds[START])):
            return
        self.steps += 1
        state = OptimizeResult(x=params, fun=residuals, nit=self.steps, nfev=self.passes, cost=cost)
        try:
            self.callback(intermediate_result=state) if self.takes_result else self.callback(params.copy())
        except StopIteration:
            here = problem.look_at(params)
            here.outcome.status = MAX_ITERATIONS
            raise FitError(STOPPED, Result(Estimate(Fit(problem, here)))) from None


class _Watched:
    """An evaluator, and then its session, that tells of each point at which the solver wants derivatives."""

    def __init__(self, inner: Any, report: Reporter) -> None:
        self.inner, self.report = inner, report

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def session(self, *arguments: Any) -> _Watched:
        return _Watched(self.inner.session(*arguments), self.report)

    def slopes(self, params: np.ndarray) -> None:
        self.inner.slopes(params)
        self.report(params)


def report_steps(problem: Problem, report: Reporter) -> None:
    """Go from the start a step at a time. The fit proper is made afresh, so that watching it changes no digit."""
    source: Any = problem.source
    if source.pointwise:
        source = TabulatedSource(KernelEvaluator(source), source.count, source.columns[:INPUTS])
    source = copy.copy(source)
    source.evaluator = _Watched(source.evaluator, report)
    source.solve(problem.settings, problem.bounds.copy())
