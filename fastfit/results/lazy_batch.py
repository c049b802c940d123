"""A batch on Dask arrays: each chunk of rows is a task, and nothing runs until it is asked for."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np

from ..models.formulas import Polynomial
from ..problem.batch.batch_problem import BatchProblem
from ..problem.batch.row_layout import Rows
from ..problem.lazy import in_chunks
from ..records.solution import outcome_dtype
from ..report.console import printable
from ..solve.rows import solve_batch
from .batch_result import BatchResult, report


def _for_workers(problem: BatchProblem, with_model: bool = False) -> BatchProblem:
    """The problem without its rows and, if its graph will do, without the user's function."""
    bare = problem.without_rows()
    bare.options = problem.options._replace(progress=False, threads=problem.options.threads or 1)
    traced = problem.template.traced if problem.template else None
    if problem.template and problem.together and not (with_model or (traced and traced.doubtful)):
        bare.options, bare.original = bare.options._replace(jac=problem.options.jac and True), None
        bare.model = problem.model if type(problem.model) is Polynomial else None
        bare.template = template = copy.copy(problem.template)
        template.model, template.options, template.data = bare.model, bare.options, copy.copy(template.data)
        template.data.original = None
    return bare


def _unwrapped(function: Callable[..., Any], *blocks: Any) -> Any:
    arrays = []
    for block in blocks:
        while type(block) is list:  # Dask nests a list for each axis of points
            (block,) = block
        arrays.append(block)
    return function(*arrays)


def _solve(bare: BatchProblem, *blocks: Any) -> np.ndarray:
    leading = blocks[0].shape[: len(bare.layout.leading)]
    return solve_batch(bare.filled(blocks, leading)).reshape(leading)


def _read(bare: BatchProblem, member: Callable[[BatchResult], Any], outcomes: Any, *blocks: Any) -> np.ndarray:
    outcomes = np.asarray(outcomes)
    return np.array(member(BatchResult(bare.filled(blocks, outcomes.shape) if blocks else bare, outcomes)))


def _predict(x: Any, batch: BatchResult) -> np.ndarray:
    return batch.predict(x)


def _over_rows(function: Any, arrays: list[Any], depth: int, tail: tuple[int, ...], dtype: Any) -> Any:
    """Map blocks that share their first ``depth`` axes, and are whole along the rest, to those axes and ``tail``."""
    new = {-1 - index: size for index, size in enumerate(tail)}
    return da.blockwise(
        partial(_unwrapped, function),
        (*range(depth), *new),
        *(item for array in arrays for item in (array, tuple(range(array.ndim)))),
        name=f"fastfit-{uuid4().hex}",
        new_axes=new,
        align_arrays=False,
        meta=np.empty((0,) * (depth + len(tail)), dtype),
    )


def _chunked(varying: list[Rows]) -> list[Any]:
    """The arrays, cut between the same rows as Y and never between the points of a row."""
    y, depth = varying[0].given, len(varying[0].leading)
    if max(y.numblocks[depth:]) > 1:
        y = y.rechunk(("auto",) * depth + (-1,) * (y.ndim - depth))
    arrays = [y]
    for rows in varying[1:]:
        sizes = enumerate(rows.given.shape)
        chunks = tuple(y.chunks[axis] if axis < depth and size == y.shape[axis] else -1 for axis, size in sizes)
        arrays.append(in_chunks(rows.given, chunks, resident=False))
    return arrays


def map_batch(problem: BatchProblem) -> LazyBatchResult:
    arrays, dtype = _chunked(problem.varying()), outcome_dtype(len(problem.names))
    outcomes = _over_rows(partial(_solve, _for_workers(problem)), arrays, len(problem.layout.leading), (), dtype)
    return LazyBatchResult(problem, outcomes, arrays)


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

    def __init__(self, problem: BatchProblem, outcomes: Any, arrays: list[Any]) -> None:
        self.__dict__.update(_problem=problem, _outcomes=outcomes, _arrays=arrays)

    def _kept(self) -> dict[str, Any]:
        return dict(self.__dict__)

    def _member(self, member: Callable[[BatchResult], Any]) -> Any:
        bare, depth = _for_workers(self._problem), len(self.shape)
        example = member(BatchResult(bare, np.zeros(1, self._outcomes.dtype)))
        return _over_rows(partial(_read, bare, member), [self._outcomes], depth, example.shape[1:], example.dtype)

    status, success, iterations = _lazily("status"), _lazily("success"), _lazily("iterations")
    params, last_params, scale = _lazily("params"), _lazily("last_params"), _lazily("scale")
    cov, stderr, r2 = _lazily("cov"), _lazily("stderr"), _lazily("r2")
    chi2, dof, reduced_chi2 = _lazily("chi2"), _lazily("dof"), _lazily("reduced_chi2")
    undetermined, at_bound = _lazily("undetermined"), _lazily("at_bound")

    def _parameter(self, index: int) -> Any:
        return self.params[..., index]

    def _outcome(self, place: tuple[int, ...]) -> Any:
        return np.asarray(self._outcomes[place].compute())[()]

    def compute(self, **options: Any) -> BatchResult:
        """Fit all the rows, and bring their results into memory. The options are those of Dask's ``compute``."""
        return report(self._problem, np.asarray(self._outcomes.compute(**options)).reshape(-1))

    def persist(self, **options: Any) -> LazyBatchResult:
        """Fit all the rows, and keep their results on the workers."""
        return LazyBatchResult(self._problem, self._outcomes.persist(**options), self._arrays)

    def predict(self, x: Any = None) -> Any:
        """Every row's curve as a Dask array: at an x that they share, or at the data's own x."""
        problem, shape = self._problem, self._problem.layout.inner
        portable = problem.template is not None and problem.template.traced and problem.template.traced.portable
        if x is not None:
            x = problem.units.new_x(x)
            if self._own_points(x) is not None:
                raise ValueError("a lazy batch predicts at an x that the rows share; call .compute() on it first")
            x, shape = self._adapted(x), self._curves(x, np.empty((0, len(self.names)))).shape[1:]
        with_data = x is None or type(problem.model) is Polynomial
        task = partial(_read, _for_workers(problem, x is not None and not portable), partial(_predict, x))
        return _over_rows(task, [self._outcomes, *(self._arrays if with_data else ())], len(self.shape), shape, float)

    def to_frame(self) -> Any:
        """As for a `BatchResult`. This fits all the rows."""
        return self.compute().to_frame()

    def __repr__(self) -> str:
        return printable(f"<lazy BatchResult of shape {self.shape} for {', '.join(self.names)}: call .compute()>")
