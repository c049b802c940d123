"""A batch's model, put on its rows."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ..evaluate.source import Source
from ..problem.batch.batch_data import SLAB_VALUES, BatchData
from ..problem.batch.row_layout import Rows, row_with_gaps, take
from ..problem.definition import Binding, Problem, problem_of
from ..problem.diagnosis import check_values, screen
from ..problem.gaps import Gapped, Way, around_gaps, around_unseen_gaps, keeping_out_gaps
from ..problem.lazy import is_lazy
from ..problem.measurements import Data
from ..problem.objectives.catalogue import objective_of
from ..problem.parameters import has_usable_start
from ..records.layouts import INPUTS, START
from .binding import bind_interpreted, bind_to_any_x
from .fidelity import untraced
from .in_memory import bind_checked
from .local import CompiledSource


class BatchProblem(BatchData):
    """``template`` is the model bound to one row.

    If that is compiled, and its graph holds for the other rows too, it is ``together``: `source` binds many at once.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._bind()

    def as_plain_python(self) -> Self:
        """The same batch, for a function that has proved to differ from its graph."""
        other = self.replace(model=untraced(self.model))
        other._bind()
        return other.replace(model=self.model)

    @property
    def _has_own_x(self) -> bool:
        return any(type(row) is Rows for row in self.predictors)

    def _usable_bounds(self) -> np.ndarray:
        """Bounds at whose start the model may be called."""
        if self.shared_bounds is not None:
            return self.shared_bounds.copy()
        for rows in self.slabs():
            row_bounds = self.row_bounds(rows)
            if (usable := has_usable_start(row_bounds)).any():
                return row_bounds[usable.argmax()].copy()
        return np.array([self.parameters.placeholders()] * 3)

    def _bind(self) -> None:
        self.template: Problem | None = None
        self.together = self.linear = self.is_direct = False
        if not self.layout.rows:
            return
        template = self._bind_template(0)
        traced = template.traced
        symbolic = traced is not None and traced.symbolic and bool(traced.predictors)
        if traced is None or not traced.portable:
            template = self._keep_out_gaps(template)
            if self._has_own_x and type(self.model) is Gapped:  # a graph that counted one row's points suits no other
                symbolic = symbolic and self.model.way is Way.REPLACED
        if self._has_own_x and traced is not None and not symbolic and (general := self._for_any_x(template)):
            template, symbolic = general, True
        self.template, self.linear, self.is_direct = template, template.linear, template.is_direct
        # Unless x is symbolic the kernels do not see it, and each row's own checks must find what is missing.
        self.together = template.source.pointwise and (symbolic or (not self._has_own_x and self._masks_all_gaps()))

    def _for_any_x(self, template: Problem) -> Problem | None:
        """A model that computes with all of x, with a graph that does so too."""
        model, data = self.model, template.data
        if type(model) is Gapped or not (binding := bind_to_any_x(model, data, template.start)):
            return None
        return problem_of(model, data, self.parameters, self._usable_bounds(), self.options, binding)

    def _keep_out_gaps(self, template: Problem) -> Problem:
        """Find the way in which the model must be called on a row whose x has gaps."""
        if self._has_own_x and (row := row_with_gaps(self.predictors, self.slabs())) is not None:
            template = self._bind_template(row)
        self.model = template.model
        if any(map(self._may_have_lazy_gaps, self.predictors)):
            self.model = around_unseen_gaps(self.model, template.data, template.start)
        return template

    def _may_have_lazy_gaps(self, row: Any) -> bool:
        lazy = type(row) is Rows and is_lazy(row.given)
        return lazy and (self.options.settings.omit_nan or np.ma.isMaskedArray(row.given._meta))

    def _masks_all_gaps(self) -> bool:
        """Whether every point at which the shared x is not finite is left out of all the rows."""
        masks = [mask for mask in self.masks if type(mask) is not Rows]
        return all(np.logical_or.reduce([np.isfinite(row), *masks]).all() for row in self.predictors)

    def _bind_template(self, row: int) -> Problem:
        """Trace on one row's x, and check what the rows share. Any row may be bad, so none is judged here."""
        ones, settings = np.ones(self.layout.points), self.options.settings
        masks = [mask for mask in self.masks if type(mask) is not Rows]
        sigma, sigma_x = ones if type(self.sigma) is Rows else self.sigma, self.sigma_x and [ones] * len(self.sigma_x)
        probe = self.replace(y=ones, skip=None, masks=masks, sigma=sigma, sigma_x=sigma_x)
        data, bounds = probe.data(row), self._usable_bounds()
        objective_of(settings, data).check(data)
        may_omit = self.masks or self.lazy or settings.omit_nan
        if not may_omit:
            judged = copy.copy(data)
            judged.x = None if self._has_own_x else data.x
            check_values(judged, settings)
        data.sigma = None if data.sigma is None else ones
        model = around_gaps(self.model, data, bounds[START]) if may_omit or self._has_own_x else self.model
        binding = bind_checked(model, data, bounds[START], self.options, screened=False)
        return problem_of(model, data, self.parameters, bounds, self.options, binding)

    def source(self, rows: Any) -> CompiledSource:
        """The compiled model on some rows. Only if ``together``."""
        if self.lazy:
            return self.fetched(rows).source(slice(0, rows.stop - rows.start))
        assert self.template is not None and self.template.traced is not None
        single, traced = self.template.source.in_memory(), self.template.traced
        columns = self.observations(rows) + single.columns[INPUTS:]
        for index, place in enumerate(traced.predictors, INPUTS):
            if place is not None and columns[index] is not None and type(self.predictors[place]) is Rows:
                columns[index] = self.predictors[place].take(rows)
        for index, errors in enumerate(self.sigma_x or (), len(columns) - len(self.sigma_x or ())):
            errors = take(errors, rows)
            columns[index] = np.where(errors < 0, np.inf, errors) if errors.ndim > 1 else errors  # inf is invalid
        source: CompiledSource = single.with_columns(columns, single.points)
        source.threads = self.options.threads
        return source

    def sources(self, rows: np.ndarray) -> Iterator[tuple[slice, Source]]:
        """The model on these valid rows, for as many at a time as it can take, with their places among them."""
        if not self.together:
            return ((slice(k, k + 1), self.row(row, valid=True).source) for k, row in enumerate(rows.tolist()))
        if np.array_equal(rows, np.arange(self.layout.rows)):  # they need not be copied
            return ((slab, self.source(slab)) for slab in self.slabs())
        step = SLAB_VALUES // self.layout.points + 1
        return ((slice(k, k + step), self.source(rows[k : k + step])) for k in range(0, len(rows), step))

    def _bind_row(self, model: Any, data: Data, start: np.ndarray, valid: bool) -> Binding:
        """A row that is not ``together``. A model that could not be traced is not tried again."""
        template, options = self.template, self.options
        assert template is not None
        if template.traced is not None:
            return bind_checked(model, data, start, options, valid)
        if valid and options.settings.omit_nan:
            screen(data, options.settings)
        return bind_interpreted(model, data, len(self.names), options.jac, template.reason)

    def row(self, index: int, valid: bool = False) -> Problem:
        """One row as a problem of its own. ``valid`` says that its data are known to be."""
        rows = slice(index, index + 1)
        if self.lazy:
            return self.fetched(rows).row(0)
        assert self.template is not None
        model, data, bounds = self.model, self.data(index), self.row_bounds(rows)[0].copy()
        if self.together:
            source = self.source(rows)
            source.columns = [None if column is None else column.reshape(-1) for column in source.columns]
            binding = Binding(source, self.template.traced, "")
        else:
            start = bounds[START] if has_usable_start(bounds) else self.template.start
            keeps_gaps_out = type(model) is Gapped  # as the template showed that it must
            model = model if keeps_gaps_out else keeping_out_gaps(model, data, start, self.options.settings)
            binding = self._bind_row(model, data, start, valid or self.is_valid(index))
        data.copied &= self.copied
        return problem_of(model, data, self.parameters, bounds, self.options, binding, self.template.free_values)
