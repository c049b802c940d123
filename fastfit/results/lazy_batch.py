"""A batch on Dask arrays: each chunk of rows is a task, and nothing runs until it is asked for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from ..backends.batch_problem import BatchProblem
from ..backends.dask_rows import chunked, for_workers, over_rows
from ..inference.batch_curves import BatchCurves
from ..inference.derived_values import caller
from ..inference.intervals import read_method
from ..inference.levels import read_level
from ..models.formulas import Polynomial
from ..problem.pipeline import adapt
from ..records.solution import outcome_dtype
from ..report.console import printable
from ..solve.fits import BatchFit
from ..solve.rows import solve_batch
from .batch_result import BatchResult, RowLabels, deliver_batch
from .result import ONE_SIGMA
from .wrapper import Wrapper


def _solve(bare: BatchProblem, *blocks: Any) -> np.ndarray:
    leading = blocks[0].shape[: len(bare.layout.leading)]
    return solve_batch(bare.filled(blocks, leading)).outcomes.reshape(leading)


def _read(bare: BatchProblem, member: Callable[[BatchResult], Any], outcomes: Any, *blocks: Any) -> np.ndarray:
    outcomes = np.asarray(outcomes)
    return np.array(member(BatchResult(BatchFit(bare.filled(blocks, outcomes.shape) if blocks else bare, outcomes))))


def _derived(func: Callable[..., Any], shape: tuple[int, ...], batch: BatchResult) -> np.ndarray:
    return np.stack(batch.derived(func), -1) if batch.success.any() else np.full((*batch.shape, *shape, 2), np.nan)


def map_batch(problem: BatchProblem, labels: RowLabels) -> LazyBatchResult:
    arrays, dtype = chunked(problem.varying()), outcome_dtype(len(problem.names))
    outcomes = over_rows(partial(_solve, for_workers(problem)), arrays, len(problem.layout.leading), (), dtype)
    return LazyBatchResult(BatchFit(problem, outcomes), labels, arrays)


def _lazily(name: str) -> Any:
    return property(lambda self: self._member(attrgetter(name)), doc=getattr(BatchResult, name).__doc__)


class LazyBatchResult(BatchResult):
    """A `BatchResult` whose arrays are Dask arrays. Computing any of them fits the chunks that it needs.

    Examples
    --------
    >>> import dask.array as da, fastfit as ff
    >>> batch = ff.fit_many(ff.models.line, [0, 1, 2], da.from_array([[1, 3, 5], [0, 1.1, 1.9]], chunks=(1, 3)))
    >>> batch["slope"].compute().round(2), batch.compute().success
    (array([2.  , 0.95]), array([ True,  True]))
    """

    _arrays: list[Any]

    def __init__(self, fit: BatchFit, labels: RowLabels, arrays: list[Any]) -> None:
        vars(self).update(_inner=BatchCurves(fit), _labels=labels, _arrays=arrays)

    _kept = Wrapper._kept  # its rows are graphs, which are small

    def _member(self, member: Callable[[BatchResult], Any]) -> Any:
        bare, depth = for_workers(self._problem), len(self.shape)
        example = member(BatchResult(BatchFit(bare, np.zeros(1, self._outcomes.dtype))))
        return over_rows(partial(_read, bare, member), [self._outcomes], depth, example.shape[1:], example.dtype)

    status, success, iterations = _lazily("status"), _lazily("success"), _lazily("iterations")
    params, last_params, scale = _lazily("params"), _lazily("last_params"), _lazily("scale")
    cov, stderr, r2 = _lazily("cov"), _lazily("stderr"), _lazily("r2")
    chi2, dof, reduced_chi2 = _lazily("chi2"), _lazily("dof"), _lazily("reduced_chi2")
    undetermined, at_bound, rescued = _lazily("undetermined"), _lazily("at_bound"), _lazily("rescued")

    def _parameter(self, index: int) -> Any:
        return self.params[..., index]

    def _outcome(self, place: tuple[int, ...]) -> Any:
        return np.asarray(self._outcomes[place].compute())[()]

    def compute(self, **options: Any) -> BatchResult:
        """Fit all the rows, and bring their results into memory. The options are those of Dask's ``compute``."""
        outcomes = np.asarray(self._outcomes.compute(**options)).reshape(-1)
        return deliver_batch(BatchFit(self._problem, outcomes), self._labels)

    def persist(self, **options: Any) -> LazyBatchResult:
        """Fit all the rows, and keep their results on the workers."""
        return LazyBatchResult(BatchFit(self._problem, self._outcomes.persist(**options)), self._labels, self._arrays)

    def predict(self, x: Any = None) -> Any:
        """Every row's curve as a Dask array: at an x that they share, or at the data's own x."""
        problem, shape = self._problem, self._problem.layout.inner
        portable = problem.template is not None and problem.template.traced and problem.template.traced.portable
        if x is not None:
            x = problem.units.new_x(x)
            if self._inner.own_points(x) is not None:
                raise ValueError("a lazy batch predicts at an x that the rows share; call .compute() on it first")
            x, shape = adapt(problem.model, x)[1], self._inner.at_shared_x(x, np.empty((0, len(self.names)))).shape[1:]
        with_data = x is None or type(problem.model) is Polynomial
        task = partial(_read, for_workers(problem, x is not None and not portable), methodcaller("predict", x))
        return self._per_point(task, self._arrays if with_data else [], shape)

    @property
    def residuals(self) -> Any:
        """As a Dask array."""
        task = partial(_read, for_workers(self._problem), attrgetter("residuals"))
        return self._per_point(task, self._arrays, self._problem.layout.inner)

    def _per_point(self, task: Any, arrays: list[Any], shape: tuple[int, ...]) -> Any:
        shape, dtype = (shape[1:], complex) if self._problem.is_complex else (shape, float)
        return over_rows(task, [self._outcomes, *arrays], len(self.shape), shape, dtype)

    def interval(self, level: float = ONE_SIGMA, method: str = "auto", **options: Any) -> Any:
        """As a Dask array."""
        member = methodcaller("interval", read_level(level), read_method(method, options), **options)
        return self._from_data(member, (len(self.names), 2))

    def derived(self, func: Callable[..., Any]) -> tuple[Any, Any]:
        """As Dask arrays."""
        with np.errstate(all="ignore"):
            start = np.ones(len(self.names)) if self._problem.template is None else self._problem.template.start
            shape = np.shape(caller(func, self.names)(start))
        both = self._from_data(partial(_derived, func, shape), (*shape, 2))
        return both[..., 0], both[..., 1]

    def _from_data(self, member: Callable[[BatchResult], Any], shape: tuple[int, ...]) -> Any:
        task = partial(_read, for_workers(self._problem, bool(self._problem.options.ties)), member)
        return over_rows(task, [self._outcomes, *self._arrays], len(self.shape), shape, float)

    def to_frame(self) -> Any:
        """As for a `BatchResult`. This fits all the rows."""
        return self.compute().to_frame()

    def __repr__(self) -> str:
        return printable(f"<lazy BatchResult of shape {self.shape} for {', '.join(self.names)}: call .compute()>")
