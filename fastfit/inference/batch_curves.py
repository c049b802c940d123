"""The curves of a batch's rows, and any one row as a fit of its own."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ..backends.fidelity import gives_values, needs_function
from ..evaluate.source import FITTED
from ..problem.arrays import as_real
from ..problem.batch.row_layout import Rows
from ..problem.complex_parts import joined
from ..records.layouts import INPUTS, START
from ..records.settings import Settings
from ..records.solution import Solution, held_at
from ..records.status import CONVERGED
from ..solve.fits import BatchFit, Fit
from ..solve.linear import has_better_basis
from ..solve.policy import solve
from ..solve.single_row import CANCELLING
from .curve import MODEL_CHANGED, Curve, check_free_values, settle
from .estimate import Estimate
from .points import DATA_CHANGED, NOT_PICKLED, DataChanged, Points
from .witness import Witness


class BatchCurves:
    """The outcomes of ``fit`` are in the shape of the rows. Rows are numbered along all of its axes."""

    def __init__(self, fit: BatchFit, witness: Witness | None = None) -> None:
        self.fit, self.problem, self.outcomes, self.witness = fit, fit.problem, fit.outcomes, witness
        self.shape = fit.outcomes.shape

    @cached_property
    def success(self) -> np.ndarray:
        return np.ravel(self.outcomes["status"] == CONVERGED)

    @cached_property
    def params(self) -> np.ndarray:
        return np.where(self.success[:, None], self.outcomes["params"].reshape(-1, len(self.problem.names)), np.nan)

    def settle(self) -> None:
        """Note what the function is now, if curves will need it, and leave it at the last row's solution."""
        problem, template = self.problem, self.problem.template
        if template is not None and needs_function(template.traced):
            rows = self._some_rows()
            last = problem.data(rows[-1]) if rows and not problem.lazy else None
            self.witness = settle(template._replace(model=problem.model), self.params[rows], problem.copied, last)

    def portable(self) -> BatchCurves:
        """A copy for another process, without data above 1 MB."""
        problem = self.problem if self.problem.copied else self.problem.without_rows().replace(y=None)
        return BatchCurves(self.fit._replace(problem=problem), self.witness)

    def row(self, index: int, outcome: Any = None) -> Estimate:
        if self.problem.y is None:
            raise ValueError(f"{NOT_PICKLED}; use .params")
        outcome = self.outcomes.flat[index] if outcome is None else outcome
        fit = Fit(self.problem.row(index), Solution.of_row(outcome), shared=bool(self.fit.shared), whole=self.fit.whole)
        if fit.shared:
            fit.notes = (f"one row of a global fit that shares {', '.join(self.fit.shared)}",)
            fit.batch = self.fit.whole and (self.fit, index)
        elif self.cancelling(outcome):
            Points(fit).check()
            fit = solve(fit.problem)
        return Estimate(fit, self.witness)

    def _some_rows(self) -> list[int]:
        """The first, the middle and the last of those that were fitted. One alone may be blind to a change."""
        rows = np.flatnonzero(self.success)
        return sorted({*rows[[0, len(rows) // 2, -1]].tolist()}) if len(rows) else []

    def predict(self, x: Any) -> Any:
        problem, params = self.problem, self.params
        if (x := problem.units.new_x(x)) is None:
            return problem.layout.as_given(self._at_data(problem.refers_to_x), problem.is_complex)
        own = self.own_points(x)
        self._check_function()
        curves = self.at_shared_x(x, params) if own is None else self._own_curves(own, params)
        for row in np.flatnonzero(self.cancelling(self.outcomes)).tolist():
            self._mend(curves[row, ...], row, x if own is None else self._row_of(own, row))
        curves[~self.success] = np.nan
        curves = joined(curves, 1) if problem.is_complex else curves
        return curves.reshape(self.shape + curves.shape[1:])

    def residuals(self) -> Any:
        """Laid out as the curves at the data's own x are, with NaN at the points that were left out."""
        problem = self.problem
        curves = self._at_data(problem.refers_to_x or not (problem.copied or problem.lazy))
        for rows in problem.slabs(copied=problem.layout.points):
            part = problem.fetched(rows) if problem.lazy else problem
            y, _, mask = part.observations(slice(0, part.layout.rows) if problem.lazy else rows)
            np.subtract(y, values := curves.take(rows), out=values)
            np.copyto(values, np.nan, where=mask is not None and mask)
        return problem.layout.as_given(curves, problem.is_complex)

    def _mend(self, curve: np.ndarray, row: int, x: Any) -> None:
        """Write that of a polynomial whose powers cancel."""
        if self.fit.series is None:  # it was solved elsewhere
            curve[...] = np.reshape(self.row(row).predict(x), curve.shape)
        elif row in self.fit.series:
            basis, coefficients = self.fit.series[row]
            points = as_real(self.problem.data(row).x if x is None else x, "x")[0].astype(float)
            curve[...] = np.reshape(basis(points, *coefficients), curve.shape)

    def cancelling(self, outcomes: Any) -> Any:
        """Which rows are polynomials whose plain powers cancel, so that only a fit of its own gives a true curve."""
        problem = self.problem
        refitted = problem.template is not None and has_better_basis(problem.template) and not self.fit.shared
        return refitted & (outcomes["status"] == CONVERGED) & (outcomes["inflation"] > CANCELLING)

    @cached_property
    def _curve(self) -> Curve:
        return Curve(self.problem.model, self.problem.template and self.problem.template.traced, witness=self.witness)

    def _check_function(self) -> None:
        """Raise if curves come from the function, and that is no longer the one that was fitted."""
        problem, template = self.problem, self.problem.template
        if template is None or self._curve.traced is not None:
            return
        check_free_values(template)
        if problem.y is not None and not problem.lazy:
            for row in map(self.row, self._some_rows()):
                self._curve.check(row.problem, row.solution)
        elif self.witness is not None or template.traced is None:
            self._curve.check_witness()
        else:  # a chunk of a lazy batch, whose graph keeps what the function was
            for params in self.params[self._some_rows()]:
                if gives_values(problem.model, template.traced, template.data, params, False) is False:
                    raise ValueError(MODEL_CHANGED)

    def check_data(self, source: Any, rows: slice, params: np.ndarray) -> None:
        """Raise unless a pass over these rows gives the checksums that their fits took."""
        settings = Settings(omit_nan=self.problem.options.settings.omit_nan, max_iterations=0, with_errors=False)
        taken = self.outcomes["fingerprint"].reshape(-1)
        changed = source.solve_rows(settings, held_at(params))["fingerprint"] != taken[rows]
        if (changed & self.success[rows]).any():
            raise DataChanged(DATA_CHANGED)

    def _at_data(self, may_have_changed: bool) -> Rows:
        problem, params, layout = self.problem, self.params, self.problem.layout
        if problem.y is None:
            raise ValueError(f"{NOT_PICKLED}; give x")
        curves = layout.blank()
        if problem.together:
            for rows in problem.slabs(copied=layout.points):
                source = problem.source(rows)
                if may_have_changed:
                    self.check_data(source, rows, params[rows])
                curves.take(rows)[...] = source.values_of_rows(params[rows])
        else:
            self._row_by_row(curves, may_have_changed)
        for row in np.flatnonzero(self.cancelling(self.outcomes)).tolist():
            self._mend(curves.take(slice(row, row + 1)), row, None)
        if not self.success.all():
            curves.take(slice(0, layout.rows)).reshape(-1)[np.repeat(~self.success, layout.sizes)] = np.nan
        return curves

    def _row_by_row(self, curves: Rows, may_have_changed: bool) -> None:
        checked = self._some_rows()
        for row in np.flatnonzero(self.success).tolist():
            result = self.row(row)
            if may_have_changed:
                result.points.check()
            if may_have_changed or row in checked:
                self._curve.check(result.problem, result.solution)
            table = result.problem.source.unweighted().table(Settings(), self.params[row])
            curves.take(slice(row, row + 1))[...] = table[FITTED]

    def at_shared_x(self, x: Any, params: np.ndarray) -> np.ndarray:
        """At an x that the rows share."""
        if self._curve.traced is not None:
            source, shape = self._curve.compiled(x)
            return source.values_of_rows(params).reshape(len(params), *shape)
        template = self.problem.template
        with np.errstate(all="ignore"):
            start = np.ones(len(self.problem.names)) if template is None else template.bounds[START]
            curves = np.empty((len(params), *self._curve.values(x, start).shape))
        for row in np.flatnonzero(np.isfinite(params).all(axis=1)):
            curves[row] = self._curve.values(x, params[row])
        return curves

    def own_points(self, x: Any) -> list[Rows] | None:
        """The predictors, if each row has its own."""
        problem, depth = self.problem, len(self.shape)
        if problem.stacked != (type(x) is tuple) or not problem.predictors or not depth or not self.outcomes.size:
            return None
        arrays = [np.asarray(row) for row in (x if problem.stacked else (x,))]
        if max(array.ndim for array in arrays) != depth + problem.x_axes:
            return None
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        if any(size not in (1, rows) for size, rows in zip(shape, self.shape, strict=False)):
            raise ValueError(f"x has shape {shape}, whose first axes are not those of the rows, {self.shape}")
        return [Rows(as_real(array, "x")[0], self.shape, shape[depth:]) for array in arrays]

    def _row_of(self, own: list[Rows], row: int) -> Any:
        rows = tuple(each.take(slice(row, row + 1)).reshape(each.inner) for each in own)
        return rows if self.problem.stacked else rows[0]

    def _own_curves(self, own: list[Rows], params: np.ndarray) -> np.ndarray:
        if self._curve.traced is None:
            curves = [self.at_shared_x(self._row_of(own, row), each[None]) for row, each in enumerate(params)]
            return np.concatenate(curves)
        source, shape = self._curve.compiled(self._row_of(own, 0))
        source.columns[INPUTS:] = [each.take(slice(0, len(params))) for each in own]
        return source.values_of_rows(params).reshape(len(params), *shape)
