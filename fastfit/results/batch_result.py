"""The result of many fits."""

from __future__ import annotations

import warnings
from functools import cached_property
from typing import Any

import numpy as np

from ..backends.fidelity import call_last, gives_values
from ..evaluate.source import FITTED
from ..inference import statistics
from ..inference.curve import MODEL_CHANGED, Curve, check_free_values
from ..inference.global_row import GlobalRow
from ..inference.points import DATA_CHANGED, DataChanged, Points
from ..inference.witness import Witness, witness_of
from ..problem.arrays import as_real
from ..problem.batch.batch_problem import BatchProblem
from ..problem.batch.row_layout import Rows
from ..problem.pipeline import Problem, adapt
from ..records.errors import FitWarning
from ..records.layouts import AT_BOUND, INPUTS, SQUARED, START, UNDETERMINED
from ..records.settings import Settings
from ..records.solution import Solution
from ..records.status import CONVERGED, SKIPPED, Status
from ..report.console import printable
from ..solve.linear import has_better_basis
from ..solve.policy import minimise
from ..solve.rows import CANCELLING, bind_plainly, describe_trouble, pinned, rows_are_faithful
from ..solve.shared.global_fit import solve_shared
from .record import Record, frozen
from .result import Result

NOT_PICKLED = "this needs the data, and data above 1 MB are not pickled with a result"


class BatchResult(Record):
    """A fit for each row. Arrays have the leading shape of Y, and NaN where a fit failed. It is immutable.

    ``batch["b"]`` is one parameter of every row, and ``batch[i]`` or ``batch[i, j]`` one row's `Result`.

    Examples
    --------
    >>> import fastfit as ff
    >>> batch = ff.fit_many(ff.models.line, [0, 1, 2], [[1, 3, 5], [0, 1.1, 1.9]])
    >>> batch["slope"].round(2), batch.success, batch[1].dof
    (array([2.  , 0.95]), array([ True,  True]), 1)
    """

    _problem: BatchProblem
    _outcomes: Any  # a structured array in the shape of the rows
    _witness: Witness | None = None

    def __init__(self, problem: BatchProblem, outcomes: np.ndarray) -> None:
        self.__dict__.update(_problem=problem, _outcomes=outcomes)

    def _kept(self) -> dict[str, Any]:
        problem = self._problem if self._problem.copied else self._problem.without_data()
        return {"_problem": problem, "_outcomes": self._outcomes, "_witness": self._witness}

    def _some_rows(self) -> list[int]:
        """The first, the middle and the last of those that were fitted. One alone may be blind to a change."""
        rows = np.flatnonzero(self.success)
        return sorted({*rows[[0, len(rows) // 2, -1]].tolist()}) if len(rows) else []

    def _settle(self) -> None:
        """Note what the function is now, if curves will need it, and leave it at the last row's solution."""
        problem, template = self._problem, self._problem.template
        if template is None or (template.traced and template.traced.portable and not template.traced.stateful):
            return
        if rows := self._some_rows():
            params = self._outcomes["params"].reshape(-1, len(self.names))[rows]
            if not problem.copied and self._curve.traced is None:
                self.__dict__["_witness"] = self._curve.witness = witness_of(problem.model, template.data, params)
            if not problem.lazy:
                call_last(problem.model, template.traced, problem.data(rows[-1]), params[-1])
        if template.free_values is not None:
            template.free_values.settle()

    @property
    def names(self) -> tuple[str, ...]:
        return self._problem.names

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the rows."""
        return self._outcomes.shape

    def __len__(self) -> int:
        return len(self._outcomes)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._parameter(self._index(key))
        place, problem = key if type(key) is tuple else (key,), self._problem
        if len(place) != len(self.shape) or not all(
            type(each) is int or isinstance(each, np.integer) for each in place
        ):
            raise TypeError(f"index a batch by a parameter's name, or by {len(self.shape)} integers; slice its arrays")
        outcome = self._outcome(place)
        if problem.y is None:
            raise ValueError(f"{NOT_PICKLED}; use .params")
        index = int(np.ravel_multi_index(place, self.shape, mode="wrap")) if place else 0
        row, solution = problem.row(index), Solution.of_row(outcome)
        if problem.shared:
            notes = (f"one row of a global fit that shares {', '.join(problem.shared)}",)
            return GlobalRow(row, solution, notes, _whole=problem.whole, _curve=self._curve_of(row))
        if self._cancelling(outcome):
            Points(row, solution, None).check()
            return minimise(row)
        return Result(row, solution, _curve=self._curve_of(row))

    def _curve_of(self, row: Problem) -> Curve:
        curve = Curve(row.model, row.traced, row.options.jac)
        curve.witness = self._witness
        return curve

    def _row(self, index: int) -> Result:
        return self[np.unravel_index(index, self.shape)]

    def _cancelling(self, outcomes: Any) -> Any:
        """Which rows are polynomials whose plain powers cancel, so that only a fit of its own gives a true curve."""
        problem = self._problem
        refitted = problem.template is not None and has_better_basis(problem.template) and not problem.shared
        return refitted & (outcomes["status"] == CONVERGED) & (outcomes["inflation"] > CANCELLING)

    def _parameter(self, index: int) -> np.ndarray:
        return self._where_fitted(self._outcomes["params"][..., index])

    def _outcome(self, place: tuple[int, ...]) -> Any:
        return self._outcomes[place]

    def compute(self) -> BatchResult:
        """Itself. The lazy result of a Dask array fits its rows here."""
        return self

    def _where_fitted(self, values: np.ndarray) -> np.ndarray:
        if self.success.all():
            return frozen(values)
        return frozen(
            np.where(self.success.reshape(self.shape + (1,) * (values.ndim - len(self.shape))), values, np.nan)
        )

    @cached_property
    def status(self) -> np.ndarray:
        """The code of each row's `Status`."""
        return frozen(self._outcomes["status"])

    @cached_property
    def success(self) -> np.ndarray:
        return frozen(np.asarray(self.status == CONVERGED))

    @property
    def iterations(self) -> np.ndarray:
        direct = self._problem.linear and self._problem.options.settings.loss == SQUARED
        return np.broadcast_to(0, self.shape) if direct else frozen(self._outcomes["iterations"])

    @property
    def compiled(self) -> bool:
        return self._problem.template is None or not self._problem.template.reason

    @cached_property
    def params(self) -> np.ndarray:
        return self._where_fitted(self._outcomes["params"])

    @property
    def last_params(self) -> np.ndarray:
        """Where each fit ended, whether or not it converged."""
        return frozen(self._outcomes["params"])

    @property
    def absolute_sigma(self) -> bool:
        """Whether the errors come from ``sigma`` or the Poisson law, not from the scatter of the residuals."""
        return self._problem.options.has_absolute_errors(self._problem.sigma is not None)

    @property
    def _variance(self) -> np.ndarray:
        return np.ones(()) if self.absolute_sigma else self._outcomes["variance"]

    @cached_property
    def cov(self) -> np.ndarray:
        return self._where_fitted(statistics.scaled(self._outcomes["inverse"], self._variance[..., None, None]))

    @cached_property
    def stderr(self) -> np.ndarray:
        variances = statistics.scaled(self._outcomes["inverse"].diagonal(0, -2, -1), self._variance[..., None])
        return self._where_fitted(np.sqrt(np.maximum(variances, 0, out=variances), out=variances))

    @cached_property
    def chi2(self) -> np.ndarray:
        return self._where_fitted(self._outcomes["chi2"])

    @cached_property
    def dof(self) -> np.ndarray:
        """Points less free parameters: whole numbers, except for the effective count of a ridge. 0 if not fitted."""
        dof = np.where(self._outcomes["used"] > 0, self._outcomes["dof"], 0)
        return frozen(dof if self._problem.options.settings.ridge else dof.astype(int))

    @cached_property
    def reduced_chi2(self) -> np.ndarray:
        return frozen(statistics.per_degree(self.chi2, self.dof))

    @cached_property
    def r2(self) -> np.ndarray:
        return self._where_fitted(statistics.explained_share(self._outcomes["squares"], self._outcomes["spread"]))

    @cached_property
    def scale(self) -> np.ndarray:
        """The scale of a robust loss, as given or estimated. NaN for other losses."""
        return self._where_fitted(self._outcomes["scale"])

    @cached_property
    def undetermined(self) -> np.ndarray:
        """For each row and parameter."""
        return frozen(self._outcomes["flag"] & UNDETERMINED != 0)

    @cached_property
    def at_bound(self) -> np.ndarray:
        return frozen((self._outcomes["flag"] & AT_BOUND != 0) & self.success[..., None])

    def predict(self, x: Any = None) -> np.ndarray:
        """Every row's curve, with the points along the last axes: at x, or at the data's own x.

        An x with more axes than one fit's had gives each row its own points, by broadcasting.
        """
        params = self.params.reshape(-1, len(self.names))
        x = self._problem.units.new_x(x)
        own = None if x is None else self._own_points(x)
        if x is None:
            curves = self._at_data(params)
        else:
            self._check_function()
            curves = self._curves(x, params) if own is None else self._own_curves(own, params)
        for row in np.flatnonzero(self._cancelling(self._outcomes)).tolist():
            points, series = x if own is None else self._row_of(own, row), self._problem.series
            if series is None:  # it was solved elsewhere
                curves[row] = self._row(row).predict(points)
            elif row in series:
                basis, coefficients = series[row]
                points = self._problem.data(row).x if points is None else points
                curves[row] = np.reshape(basis(as_real(points, "x")[0].astype(float), *coefficients), curves.shape[1:])
        curves[~self.success.reshape(-1)] = np.nan
        return curves.reshape(self.shape + curves.shape[1:])

    @cached_property
    def _curve(self) -> Curve:
        template = self._problem.template
        curve = Curve(self._problem.model, None if template is None else template.traced)
        curve.witness = self._witness
        return curve

    def _check_function(self) -> None:
        """Raise if curves come from the function, and that is no longer the one that was fitted."""
        problem, template = self._problem, self._problem.template
        if template is None or self._curve.traced is not None:
            return
        check_free_values(template)
        if problem.y is not None and not problem.lazy:
            for row in self._some_rows():
                self._check_model(self._row(row))
        elif self._witness is not None or template.traced is None:
            self._curve.check_witness()
        else:  # a chunk of a lazy batch, whose graph keeps what the function was
            for params in self.params.reshape(-1, len(self.names))[self._some_rows()]:
                if gives_values(problem.model, template.traced, template.data, params, False) is False:
                    raise ValueError(MODEL_CHANGED)

    def _check_model(self, row: Result) -> None:
        self._curve.check(row._problem, row._solution)

    def _check_data(self, source: Any, rows: slice, params: np.ndarray) -> None:
        """Raise unless a pass over these rows gives the checksums that their fits took."""
        settings = Settings(omit_nan=self._problem.options.settings.omit_nan, max_iterations=0, with_errors=False)
        taken = self._outcomes["fingerprint"].reshape(-1)
        changed = source.solve_rows(settings, pinned(params))["fingerprint"] != taken[rows]
        if (changed & self.success.reshape(-1)[rows]).any():
            raise DataChanged(DATA_CHANGED)

    def _adapted(self, x: Any) -> Any:
        return adapt(self._problem.model, x)[1]

    def _at_data(self, params: np.ndarray) -> np.ndarray:
        problem = self._problem
        if problem.y is None:
            raise ValueError(f"{NOT_PICKLED}; give x")
        curves = np.empty((len(params), problem.layout.points))
        if problem.together:
            for rows in problem.slabs(copied=problem.layout.points):
                source = problem.source(rows)
                if problem.refers_to_x:
                    self._check_data(source, rows, params[rows])
                curves[rows] = source.values_of_rows(params[rows])
        else:
            checked = self._some_rows()
            for row in np.flatnonzero(self.success).tolist():
                result = self._row(row)
                if problem.refers_to_x:
                    result._points.check()
                if problem.refers_to_x or row in checked:
                    self._check_model(result)
                curves[row] = result._problem.source.unweighted().table(Settings(), params[row])[FITTED]
        return curves.reshape(-1, *problem.layout.inner)

    def _curves(self, x: Any, params: np.ndarray) -> np.ndarray:
        """At an x that the rows share."""
        if self._curve.traced is not None:
            source, shape = self._curve.compiled(x)
            return source.values_of_rows(params).reshape(len(params), *shape)
        template = self._problem.template
        with np.errstate(all="ignore"):
            start = np.ones(len(self.names)) if template is None else template.bounds[START]
            curves = np.empty((len(params), *self._curve.values(x, start).shape))
        for row in np.flatnonzero(np.isfinite(params).all(axis=1)):
            curves[row] = self._curve.values(x, params[row])
        return curves

    def _own_points(self, x: Any) -> list[Rows] | None:
        """The predictors, if each row has its own."""
        problem, depth = self._problem, len(self.shape)
        if problem.stacked != (type(x) is tuple) or not problem.predictors or not depth or not self._outcomes.size:
            return None
        arrays = [np.asarray(row) for row in (x if problem.stacked else (x,))]
        if max(array.ndim for array in arrays) != depth + len(problem.layout.inner):
            return None
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        if any(size not in (1, rows) for size, rows in zip(shape, self.shape, strict=False)):
            raise ValueError(f"x has shape {shape}, whose first axes are not those of the rows, {self.shape}")
        return [Rows(as_real(array, "x")[0], self.shape, shape[depth:]) for array in arrays]

    def _row_of(self, own: list[Rows], row: int) -> Any:
        rows = tuple(each.take(slice(row, row + 1)).reshape(each.inner) for each in own)
        return rows if self._problem.stacked else rows[0]

    def _own_curves(self, own: list[Rows], params: np.ndarray) -> np.ndarray:
        if self._curve.traced is None:
            return np.concatenate([self._curves(self._row_of(own, row), each[None]) for row, each in enumerate(params)])
        source, shape = self._curve.compiled(self._row_of(own, 0))
        source.columns[INPUTS:] = [each.take(slice(0, len(params))) for each in own]
        return source.values_of_rows(params).reshape(len(params), *shape)

    def to_frame(self) -> Any:
        """A pandas ``DataFrame`` with a row for each fit: parameters, ``<name>_stderr``, χ² and status."""
        from ..report.tables import batch_frame

        frame, coordinates = batch_frame(self), self._problem.coordinates
        return frame.set_axis(coordinates.to_index(self.shape)) if coordinates and self.shape else frame

    def to_xarray(self) -> Any:
        """An xarray ``Dataset``, with the coordinates of Y if that was a ``DataArray``."""
        from ..report.datasets import batch_dataset

        return batch_dataset(self)

    def __repr__(self) -> str:
        counts = np.bincount(self.status.reshape(-1), minlength=SKIPPED + 1)
        outcome = ", ".join(f"{count} {Status(code).name}" for code, count in enumerate(counts) if count)
        return printable(f"<BatchResult of shape {self.shape} for {', '.join(self.names)}: {outcome or 'no rows'}>")


def report(problem: BatchProblem, outcomes: np.ndarray) -> BatchResult:
    """The result of a public call, after the one warning about its rows."""
    if problem.shared and not rows_are_faithful(problem, outcomes):
        bind_plainly(problem)
        problem.whole = None
        outcomes = solve_shared(problem, problem.shared)
    if trouble := describe_trouble(problem, outcomes):
        warnings.warn(trouble, FitWarning, stacklevel=3)
    batch = BatchResult(problem, outcomes.reshape(problem.layout.leading))
    batch._settle()
    return batch
