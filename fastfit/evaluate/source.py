"""A model with its data: whatever can answer the solver's requests."""

from __future__ import annotations

import ctypes
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from ctypes import addressof, c_double
from functools import lru_cache
from typing import Any, NoReturn, Self

import numpy as np

from ..kernels.entries import address, entry, entry_address, lapack_for
from ..records.layouts import (
    GRAM,
    LEVENBERG_MARQUARDT,
    LOWER,
    MASK,
    MEDIAN,
    OBSERVED,
    SQUARED,
    SURVEY,
    UPPER,
    Job,
    Request,
    SettingsRecord,
    Sums,
)
from ..records.scaling import MIDDLE, MM_ESTIMATE, Scaling
from ..records.settings import EPSILON, Settings
from ..records.solution import FLOAT, Solution, outcome_dtype, sums_words
from ..records.solver_state import Solver
from ..records.status import RUNNING
from .program import Program

CHUNK = 1 << 17  # points that Python handles at a time
# The last rows of a table.
RESIDUAL, FITTED, WEIGHT = -3, -2, -1
NO_BAR = nullcontext(lambda done: None)


def free_mask(bounds: np.ndarray) -> int:
    """The parameters that are free in any row, as bits."""
    free: Any = bounds[..., LOWER, :] < bounds[..., UPPER, :]
    free = free if free.ndim == 1 else free.reshape(-1, bounds.shape[-1]).any(axis=0)
    return int.from_bytes(np.packbits(free, bitorder="little").tobytes(), "little")


def replace_data(columns: list[Any], observed: np.ndarray | None, mask: np.ndarray | None) -> list[Any]:
    columns = list(columns)
    if observed is not None:
        columns[OBSERVED] = observed
    if mask is not None:
        columns[MASK] = mask if columns[MASK] is None else mask | columns[MASK]
    return columns


class HeldSettings:
    """`SettingsRecord` in memory, with what they point to. Keep it for as long as a kernel may read them."""

    def __init__(self, settings: Settings) -> None:
        self._penalized, self._priors = np.array(settings.penalized, float), np.array(settings.priors, float)
        self.record = SettingsRecord(**settings._asdict() | {"penalized": 0, "priors": 0})
        self.address = ctypes.addressof(self.record)
        if settings.penalized:
            self.record.penalized = address(self._penalized)
        if settings.priors:
            self.record.priors = address(self._priors)  # type: ignore[assignment]
            self.record.prior_hook = entry_address("heed_priors")
        if settings.loss != SQUARED:
            self.record.advance_hook = entry_address("advance_robustly")
            self.record.reweigh_hook = entry_address("reweigh")
            self.record.median_hook = entry_address("answer_question")
        if settings.estimator == MM_ESTIMATE:
            self.record.start_hook = entry_address("solve_resistantly")
            self.record.solve_hook = entry_address("solve_rows")
        if settings.method != LEVENBERG_MARQUARDT:
            self.record.descend_hook = entry_address("descend")


prepare = lru_cache(maxsize=256)(HeldSettings)


@lru_cache(maxsize=16)
def sample_indices(points: int, size: int) -> np.ndarray:
    """An index from each of ``size`` equal stretches, at places that no period can match."""
    places = (np.arange(size) + np.random.default_rng(0).random(size)) * (points / size)
    return np.minimum(places.astype(np.int64), points - 1)


def progress_bar(wanted: bool | None, **style: Any) -> AbstractContextManager[Callable[[int], Any]]:
    """A function that shows how much is done. Unless asked for, a bar needs a terminal and a long wait."""
    return NO_BAR if wanted is False else _bar(wanted, style)


@contextmanager
def _bar(wanted: bool | None, style: dict[str, Any]) -> Iterator[Callable[[int], Any]]:
    from tqdm.auto import tqdm

    with tqdm(disable=False if wanted else None, delay=0 if wanted else 2, leave=bool(wanted), **style) as bar:
        yield lambda done: bar.update(done - bar.n)


def drive(job: Job, progress: bool | None, answer: Callable[[Solver, int, np.ndarray], int]) -> Solution:
    """Run the solver from Python. ``answer`` gets it, its address and its trial point, and returns its next status."""
    count, solver = job.count, Solver()
    solution, state = Solution.blank(count), addressof(solver)
    job.outcomes = addressof(solution.outcome)
    status = entry("open_fit")(state, addressof(job))
    try:
        trial = np.ndarray(count, FLOAT, (c_double * count).from_address(solver.trial.address))  # type: ignore[arg-type]
        with progress_bar(progress, unit=" steps") as show:
            while status == RUNNING:
                status = answer(solver, state, trial)
                show(solver.iterations)
    finally:
        entry("close_fit")(state, status)
    return solution


class Source(ABC):
    """``bounds`` is a ``(3, count)`` array: the start, the lower bounds and the upper bounds."""

    count: int
    points: int
    pointwise = False  # whether a kernel computes each point alone, so that any of them can be taken
    is_local = True  # whether all the points are arrays in this process
    lost: type[Exception] = ValueError  # what a later pass raises if the data have changed, or are gone
    effort = 1 << 40  # rough nanoseconds for a point of a pass. That of a plain function is not known, and may be any
    precision = EPSILON  # the relative error of the model's values
    factor: np.ndarray | None = None  # L with L Lᵀ the covariance of the points in use, if their errors are correlated
    threads: int | None = None
    progress: bool | None = False
    columns: list[Any]  # y, sigma and the mask, then whatever else the model needs at each point

    @abstractmethod
    def reduce(self, settings: Settings, request: Request, params: np.ndarray, sums: int, worth: float) -> None:
        """Write the `Sums` of a pass to an address. A cost above ``worth`` needs no true Jacobian."""

    @abstractmethod
    def tables(self, settings: Settings, params: np.ndarray, jacobian: bool = False) -> Iterator[np.ndarray]:
        """For consecutive points: the weighted Jacobian if asked, weighted residuals, values and weights."""

    @abstractmethod
    def with_columns(self, columns: list[Any], points: int) -> Self:
        """The same model on other `columns`."""

    @abstractmethod
    def unweighted(self) -> Self:
        """The model alone, at every point."""

    def with_column(self, index: int, values: Any) -> Self:
        return self.with_columns([*self.columns[:index], values, *self.columns[index + 1 :]], self.points)

    def with_data(self, observed: np.ndarray | None = None, mask: np.ndarray | None = None) -> Self:
        """The same model on other values of y, or with more points omitted."""
        return self.with_columns(replace_data(self.columns, observed, mask), self.points)

    def is_linear(self, free: int) -> bool:
        return False

    def is_sparse(self, settings: Settings) -> bool:
        """Whether a fit reads few of the Jacobian's columns."""
        return False

    def in_memory(self) -> Any:
        """A pointwise source of these points, or of a fair sample of them. None if the model has no graph."""
        return None

    def with_model(self, program: Program, constants: list[float]) -> Self:
        """Another graph of the same inputs and number of parameters. Only if ``pointwise``."""
        raise NotImplementedError

    def take(self, index: np.ndarray) -> Any:
        """The chosen points, in memory. Only if ``pointwise``."""
        raise NotImplementedError

    def for_samples(self, size: int) -> Any:
        """A pointwise source with a fair sample of at least that many points, for the kernels to draw from."""
        return self

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        """Make correlated errors of the points in use independent, in place."""
        return rows

    def refine(self, settings: Settings, solution: Solution) -> None:
        """Correct a linear least-squares solution in place, if its sums can be had in twice the precision."""
        return None

    def symmetries(self) -> int:
        """The address of the model's sign symmetries, or 0 if none is known."""
        return 0

    def table(self, settings: Settings, params: np.ndarray, jacobian: bool = False) -> np.ndarray:
        parts = list(self.tables(settings, params, jacobian))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def row(self, settings: Settings, params: np.ndarray, which: int) -> np.ndarray:
        """The table's ``FITTED`` row, or its ``RESIDUAL`` row with NaN at omitted points."""
        values, first = np.empty(self.points), 0
        for table in self.tables(settings, params):
            part = table[which] if which == FITTED else np.where(table[WEIGHT] == 0, np.nan, table[which])
            values[first : (first := first + len(part))] = part
        return values

    def values_of_rows(self, params: np.ndarray) -> np.ndarray:
        """The model at every point, for each row of parameters."""
        return np.array([self.row(Settings(), row, FITTED) for row in params])

    def sums(self, settings: Settings, params: np.ndarray, kind: int = GRAM, loss: int = SQUARED) -> np.ndarray:
        """The words of the `Sums` of a pass. A robust loss bends at the given scale, and weighs by its curvature."""
        words = np.empty(sums_words(self.count))
        request = Request(kind, loss, settings.scale * settings.tuning, EPSILON, survey=1, weigh=1)
        with np.errstate(all="ignore"):
            self.reduce(settings, request, np.array(params), address(words), math.inf)
        return words

    def reduce_rows(self, settings: Settings, request: Request, params: np.ndarray, sums: np.ndarray) -> None:
        """Write a row of `Sums` for each row of parameters, with the matching row of any column that has rows."""
        for row, words in zip(params, sums, strict=True):
            self.reduce(settings, request, row, address(words), math.inf)

    def fingerprint(self, settings: Settings) -> float:
        """The checksum that a fit's first pass takes of the data."""
        return Sums.from_buffer(self.sums(settings, np.ones(self.count), SURVEY).data).fingerprint

    def beyond(self, settings: Settings, params: np.ndarray, threshold: float) -> np.ndarray:
        """Which points are omitted, or have a weighted residual above the threshold."""
        table = self.table(settings, params)
        return ~(abs(table[RESIDUAL]) <= threshold) | (table[WEIGHT] == 0)

    def median(self, settings: Settings, params: np.ndarray, skipped: int) -> float:
        """The median of the absolute weighted residuals but the smallest, if `solve` drives a robust loss."""
        raise NotImplementedError

    def examine(self, settings: Settings, params: np.ndarray, free: int, scaling: Scaling) -> None:
        """Answer a question about the readings: their step and their plateaus."""
        self.in_memory().examine(settings, params, free, scaling)

    def solve(self, settings: Settings, bounds: np.ndarray, linear: bool = False, near: bool = False) -> Solution:
        """The minimum below the start. ``near`` says that a fit of samples could not improve that start.

        Here Python drives the solver, with a call of `reduce` for each pass.
        """

        def answer(solver: Any, state: int, trial: np.ndarray) -> int:
            request = Request.from_address(solver.request)
            if request.kind == MEDIAN:
                scaling = Scaling.from_address(solver.scaling)
                if scaling.question == MIDDLE:
                    scaling.median = self.median(settings, trial.copy(), scaling.skipped)
                else:
                    self.examine(settings, trial.copy(), solver.free, scaling)
            else:
                worth = math.inf if solver.anchoring or settings.loss or settings.method else solver.objective
                self.reduce(settings, request, trial.copy(), solver.fresh, worth)
            return int(entry("proceed")(state))

        prepared = prepare(settings)
        job = Job(
            prepared.address, symmetries=self.symmetries(), count=self.count, linear=linear, bounds=address(bounds)
        )
        job.lapack = lapack_for(self.count)  # type: ignore[assignment]
        return drive(job, self.progress, answer)

    def solve_rows(self, settings: Settings, row_bounds: np.ndarray, linear: bool = False) -> np.ndarray:
        """A fit of the same data from each start, as a structured array of outcomes."""
        rows = [self.solve(settings, bounds, linear).as_row(settings.with_errors).view(FLOAT) for bounds in row_bounds]
        return np.array(rows).view(outcome_dtype(self.count, settings.with_errors))[:, 0]

    def solve_each(
        self, settings: Settings, row_bounds: np.ndarray, linear: bool, *, batch: int = 0, **rows: np.ndarray
    ) -> np.ndarray:
        """As `solve_rows`, where each fit has its own row of `with_data`'s arrays. ``batch`` fits are made in all."""
        sources = (self.with_data(**{name: each[row] for name, each in rows.items()}) for row in range(len(row_bounds)))
        pairs = zip(sources, row_bounds[:, None], strict=True)
        return np.concatenate([Source.solve_rows(source, settings, bounds, linear) for source, bounds in pairs])


class DerivedSource(Source):
    """One whose sums Python computes from those of other sources. It has no points of its own."""

    def words_at(self, sums: int) -> np.ndarray:
        """The sums at that address, to be written in place."""
        return np.ctypeslib.as_array((c_double * sums_words(self.count)).from_address(sums))

    def _no_points(self, *args: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError("the points belong to the sources that this one is derived from")

    tables = with_columns = unweighted = _no_points
