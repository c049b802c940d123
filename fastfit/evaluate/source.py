"""A model with its data: whatever can answer the solver's requests."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from ctypes import addressof, c_double
from typing import Any, NoReturn, Self

import numpy as np

from ..kernels.entries import address, entry
from ..records.layouts import GRAM, LOWER, MASK, MEDIAN, OBSERVED, SQUARED, SURVEY, UPPER, Job, Request, Solver, Sums
from ..records.scaling import MIDDLE, Scaling
from ..records.settings import EPSILON, Settings, prepare
from ..records.solution import FLOAT, Solution, outcome_dtype, sums_words
from ..records.status import RUNNING

CHUNK = 1 << 17  # points that Python handles at a time
# The last rows of a table.
RESIDUAL, FITTED, WEIGHT = -3, -2, -1
NO_BAR = nullcontext(lambda done: None)


def free_mask(bounds: np.ndarray) -> int:
    """The parameters that are free in any of the boxes, as bits."""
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
    """A *box* is a ``(3, count)`` array: the start, the lower bounds and the upper bounds."""

    count: int
    points: int
    is_local = False  # whether all the points are arrays in this process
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
    def with_data(self, observed: np.ndarray | None = None, mask: np.ndarray | None = None) -> Self:
        """The same model on other values of y, or with more points omitted."""

    @abstractmethod
    def unweighted(self) -> Self:
        """The model alone, at every point."""

    def is_linear(self, free: int) -> bool:
        return False

    def in_memory(self) -> Any:
        """A `CompiledSource` of these points, or of a fair sample of them. None if the model is not compiled."""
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

    def sums(self, settings: Settings, params: np.ndarray, kind: int = GRAM, loss: int = SQUARED) -> np.ndarray:
        """The words of the `Sums` of a pass. A robust loss bends at the given scale, and weighs by its curvature."""
        words = np.empty(sums_words(self.count))
        request = Request(kind, loss, settings.scale * settings.tuning, EPSILON, survey=1, weigh=1)
        with np.errstate(all="ignore"):
            self.reduce(settings, request, np.array(params), address(words), math.inf)
        return words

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

    def solve(self, settings: Settings, bounds: np.ndarray, linear: bool = False) -> Solution:
        """Drive the solver from Python, with a call of `reduce` for each pass."""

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
        return drive(job, self.progress, answer)

    def solve_rows(self, settings: Settings, row_bounds: np.ndarray, linear: bool = False) -> np.ndarray:
        """A fit of the same data from each box, as a structured array of outcomes."""
        dtype = outcome_dtype(self.count, settings.with_errors)
        rows = [self.solve(settings, bounds, linear).words[: dtype.itemsize // 8] for bounds in row_bounds]
        return np.array(rows).view(dtype)[:, 0]


class DerivedSource(Source):
    """One whose sums Python computes from those of other sources. It has no points of its own."""

    def words_at(self, sums: int) -> np.ndarray:
        """The sums at that address, to be written in place."""
        return np.ctypeslib.as_array((c_double * sums_words(self.count)).from_address(sums))

    def _no_points(self, *args: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError("the points belong to the sources that this one is derived from")

    tables = with_data = unweighted = _no_points
