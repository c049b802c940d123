"""The result of many fits."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np

from ..engine.solution import Solution
from ..kernels.records import AT_BOUND, SQUARED, UNDETERMINED
from ..kernels.status import CONVERGED, SKIPPED, Status
from ..results import statistics
from ..results.curve import Curve
from ..results.record import Record, frozen
from ..results.result import Result
from .layout import Rows
from .problem import BatchProblem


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
    _outcomes: np.ndarray

    def __init__(self, problem: BatchProblem, outcomes: np.ndarray) -> None:
        self.__dict__.update(_problem=problem, _outcomes=outcomes.reshape(problem.layout.leading))

    def _kept(self) -> dict[str, Any]:
        problem = copy.copy(self._problem) if self._problem.copied else self._problem.without_data()
        return {"_problem": problem, "_outcomes": self._outcomes}

    @property
    def names(self) -> tuple[str, ...]:
        return self._problem.names

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the rows."""
        return self._problem.layout.leading

    def __len__(self) -> int:
        return len(self._outcomes)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._where_fitted(self._outcomes["params"][..., self._index(key)])
        place = key if type(key) is tuple else (key,)
        if len(place) != len(self.shape) or not all(isinstance(each, int | np.integer) for each in place):
            raise TypeError(f"index a batch by a parameter's name, or by {len(self.shape)} integers; slice its arrays")
        solution = Solution.of_row(self._outcomes[place])
        if self._problem.y is None:
            raise ValueError("this needs the data, and data above 1 MB are not pickled with a result; use .params")
        index = int(np.ravel_multi_index(place, self.shape, mode="wrap")) if place else 0
        return Result(self._problem.row(index), solution)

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
        direct = self._problem.linear and self._problem.choices.options.loss == SQUARED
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
        return self._problem.choices.has_absolute_errors(self._problem.sigma is not None)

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
        return frozen(dof if self._problem.choices.options.ridge else dof.astype(int))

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
        problem, params = self._problem, self.params.reshape(-1, len(self.names))
        places: list[Any] | None
        if x is None:
            if problem.y is None:
                raise ValueError("this needs the data, and data above 1 MB are not pickled with a result; give x")
            if problem.together:
                values = [problem.source(rows).values_of_rows(params[rows]) for rows in problem.slabs()]
                return (values[0] if len(values) == 1 else np.concatenate(values)).reshape(
                    self.shape + problem.layout.inner
                )
            places = [problem.data(index).concrete() for index in range(len(params))]
        elif problem.template is None:
            return np.empty(self.shape + np.shape(x[0] if type(x) is tuple else x))
        else:
            places = self._places(x)
        assert problem.template is not None
        curve = Curve(problem.model, problem.template.traced)
        if places is None and curve.traced is not None:
            source, shape = curve.compiled(x)
            return source.values_of_rows(params).reshape(self.shape + shape)
        places = [x] * len(params) if places is None else places
        fitted = self.success.reshape(-1)
        curves = {int(row): curve.values(places[row], params[row]) for row in np.flatnonzero(fitted)}
        blank = np.full(next(iter(curves.values())).shape if curves else problem.layout.inner, np.nan)
        return np.array([curves.get(row, blank) for row in range(len(params))]).reshape(self.shape + blank.shape)

    def _places(self, x: Any) -> list[Any] | None:
        """Each row's own x, or None if they share it."""
        arrays, extra = (
            [np.asarray(row) for row in (x if type(x) is tuple and self._problem.stacked else (x,))],
            len(self.shape),
        )
        stacked = self._problem.stacked and type(x) is not tuple
        if stacked or not extra or max(array.ndim for array in arrays) != extra + len(self._problem.layout.inner):
            return None
        inner = np.broadcast_shapes(*(array.shape for array in arrays))[extra:]
        columns = [Rows(np.broadcast_to(array, self.shape + inner), self.shape) for array in arrays]
        rows = (
            [column.take(slice(row, row + 1)).reshape(inner) for column in columns]
            for row in range(self._outcomes.size)
        )
        return [tuple(row) if self._problem.stacked else row[0] for row in rows]

    def to_frame(self) -> Any:
        """A pandas ``DataFrame`` with a row for each fit: parameters, ``<name>_stderr``, χ² and status."""
        from ..views.tables import batch_frame

        return batch_frame(self)

    def to_xarray(self) -> Any:
        """An xarray ``Dataset``, with the coordinates of Y if that was a ``DataArray``."""
        from ..views.tables import batch_dataset

        return batch_dataset(self)

    def __repr__(self) -> str:
        counts = np.bincount(self.status.reshape(-1), minlength=SKIPPED + 1)
        outcome = ", ".join(f"{count} {Status(code).name}" for code, count in enumerate(counts) if count)
        return f"<BatchResult of shape {self.shape} for {', '.join(self.names)}: {outcome or 'no rows'}>"
