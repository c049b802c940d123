"""A batch's model, put on its rows."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from ..evaluate.source import Source
from ..problem.batch.batch_data import SLAB_ROWS, SLAB_VALUES, BatchData
from ..problem.batch.row_layout import Rows, row_with_gaps, take
from ..problem.batch.uneven_layout import UnevenLayout
from ..problem.definition import Binding, Problem, problem_of
from ..problem.diagnosis import check_values, screen
from ..problem.gaps import Gapped, Way, around_gaps, around_unseen_gaps, keeping_out_gaps, values_or_none
from ..problem.lazy import is_lazy
from ..problem.measurements import Data, rows_of
from ..problem.objectives.catalogue import objective_of
from ..problem.outputs import find_outputs
from ..problem.parameters import has_usable_start
from ..records.layouts import INPUTS, OBSERVED, START
from ..records.status import INVALID_DATA, TOO_FEW_POINTS
from .binding import bind_interpreted, bind_to_any_x
from .by_output import bind_by_output, check_parts
from .fidelity import untraced
from .in_memory import bind_checked
from .local import CompiledSource
from .uneven_source import UnevenSource


class BatchProblem(BatchData):
    """``template`` is the model bound to one row.

    If that is compiled, and its graph holds for the other rows too, it is ``together``: `source` binds many at once.
    If that graph has a value for each pair of an x and one of several outputs, it is ``by_output``.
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
    def has_own_x(self) -> bool:
        return any(isinstance(row, Rows) for row in self.predictors)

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
        self.together = self.by_output = self.linear = self.is_direct = False
        if not self.layout.rows:
            return
        row = self.layout.telling_row()
        if self.outputs is not None and (template := self._bind_by_output(row)):
            self.together = self.by_output = True
        else:
            template, symbolic = self._bind_as_written(row)
            # Unless x is symbolic the kernels do not see it, and each row's own checks must find what is missing.
            self.together = template.source.pointwise and (symbolic or (not self.has_own_x and self._masks_all_gaps()))
        self.template, self.linear, self.is_direct = template, template.linear, template.is_direct

    def _bind_by_output(self, row: int) -> Problem | None:
        assert self.outputs is not None
        data, bounds = self._probe(row), self._usable_bounds()
        if self.is_complex:
            check_parts(self.model, data, bounds[START])
        elif not find_outputs(self.model, data, bounds[START]):  # its one value stands for several, as for replicates
            return None
        if not (binding := bind_by_output(self.model, data, self.outputs, bounds[START])):
            return None
        return problem_of(self.model, data, self.parameters, bounds, self.options, binding)

    def _bind_as_written(self, row: int) -> tuple[Problem, bool]:
        """The template, and whether its graph holds for the x of every row."""
        template = self._bind_template(row)
        traced = template.traced
        symbolic = traced is not None and traced.symbolic and bool(traced.predictors)
        if traced is None or not traced.portable:
            template = self._keep_out_gaps(template)
            if self.has_own_x and type(self.model) is Gapped:  # a graph that counted one row's points suits no other
                symbolic = symbolic and self.model.way is Way.REPLACED
        if not self.layout.is_even or (self.has_own_x and self.outputs is not None):
            return template, bool(traced and traced.portable)  # any other graph holds for one length, or one x
        general = None if symbolic else self._for_any_x(template)
        return general or template, symbolic or general is not None

    def _for_any_x(self, template: Problem) -> Problem | None:
        """A model that computes with all of x, with a graph that does so too."""
        model, data = self.model, template.data
        if not self.has_own_x or template.traced is None or type(model) is Gapped:
            return None
        if not (binding := bind_to_any_x(model, data, template.start)):
            return None
        return problem_of(model, data, self.parameters, self._usable_bounds(), self.options, binding)

    def _keep_out_gaps(self, template: Problem) -> Problem:
        """Find the way in which the model must be called on a row whose x has gaps."""
        if self.has_own_x and (row := row_with_gaps(self.layout, self.predictors, self.slabs())) is not None:
            template = self._bind_template(row)
        self.model = template.model
        if any(map(self._may_have_lazy_gaps, self.predictors)):
            self.model = around_unseen_gaps(self.model, template.data, template.start)
        return template

    def _may_have_lazy_gaps(self, row: Any) -> bool:
        lazy = isinstance(row, Rows) and is_lazy(row.given)
        return lazy and (self.options.settings.omit_nan or np.ma.isMaskedArray(row.given._meta))

    def _masks_all_gaps(self) -> bool:
        """Whether every point at which the shared x is not finite is left out of all the rows."""
        masks = [mask for mask in self.masks if not isinstance(mask, Rows)]
        return all(np.logical_or.reduce([np.isfinite(row), *masks]).all() for row in self.predictors)

    @property
    def _may_omit(self) -> bool:
        return bool(self.masks or self.lazy or self.options.settings.omit_nan)

    def _probe(self, row: int) -> Data:
        """One row's x, once what the rows share is checked. Any row may be bad, so none is judged here."""
        ones, settings = np.ones(self.layout.sizes[row]), self.options.settings
        masks = [mask for mask in self.masks if not isinstance(mask, Rows)]
        sigma, sigma_x = (
            ones if isinstance(self.sigma, Rows) else self.sigma,
            self.sigma_x and [ones] * len(self.sigma_x),
        )
        probe = self.replace(y=ones, skip=None, masks=masks, sigma=sigma, sigma_x=sigma_x)
        data = probe.data(row)
        objective_of(settings, data).check(data)
        if not self._may_omit:
            judged = copy.copy(data)
            judged.x = None if self.has_own_x else data.x
            check_values(judged, settings)
        data.sigma = None if data.sigma is None else ones
        return data

    def _bind_template(self, row: int) -> Problem:
        data, bounds = self._probe(row), self._usable_bounds()
        data.lacks_start = bool(self.parameters.missing)
        model = around_gaps(self.model, data, bounds[START]) if self._may_omit or self.has_own_x else self.model
        binding = bind_checked(model, data, bounds[START], self.options, screened=False)
        return problem_of(model, data, self.parameters, bounds, self.options, binding)

    def _on_rows(self, rows: Any) -> CompiledSource:
        """With a row of each column for each of these rows; or, if they differ in length, with them end to end."""
        assert self.template is not None and self.template.traced is not None
        single, traced = self.template.source.in_memory(), self.template.traced
        columns = self.observations(rows) + single.columns[INPUTS:]
        places = range(len(self.predictors)) if self.by_output else traced.predictors
        if self.by_output and isinstance(self.layout, UnevenLayout):
            columns[-1] = self.layout.output_numbers.take(rows)
        for index, place in enumerate(places, INPUTS):
            if place is not None and columns[index] is not None and isinstance(self.predictors[place], Rows):
                columns[index] = self.predictors[place].take(rows)
        for index, errors in enumerate(self.sigma_x or (), len(columns) - len(self.sigma_x or ())):
            own, errors = isinstance(errors, Rows), take(errors, rows)
            columns[index] = np.where(errors < 0, np.inf, errors) if own else errors  # inf is invalid
        source: CompiledSource = single.with_columns(columns, columns[OBSERVED].shape[-1])
        source.threads = self.options.threads
        return source

    def source(self, rows: Any) -> CompiledSource:
        """The compiled model on some rows. Only if ``together``."""
        if self.lazy:
            return self.fetched(rows).source(slice(0, rows.stop - rows.start))
        if not isinstance(self.layout, UnevenLayout):
            return self._on_rows(rows)
        if isinstance(rows, slice):
            return UnevenSource(self._on_rows(rows), self.layout.extents(rows))
        return self.source(slice(0, self.layout.rows)).of_rows(rows)

    def sources(self, rows: np.ndarray) -> Iterator[tuple[slice, Source]]:
        """The model on these valid rows, for as many at a time as it can take, with their places among them."""
        if not self.together:
            return ((slice(k, k + 1), self.row(row, valid=True).source) for k, row in enumerate(rows.tolist()))
        if np.array_equal(rows, np.arange(self.layout.rows)):  # they need not be copied
            return ((slab, self.source(slab)) for slab in self.slabs())
        step = SLAB_VALUES // self.layout.points + 1 if self.layout.is_even else SLAB_ROWS  # only even ones are copied
        return ((slice(k, k + step), self.source(rows[k : k + step])) for k in range(0, len(rows), step))

    def _bind_row(self, model: Any, data: Data, start: np.ndarray, valid: bool) -> Binding:
        """A row that is not ``together``. A model that could not be traced is not tried again."""
        template, options = self.template, self.options
        assert template is not None
        if template.traced is not None:
            data.lacks_start = template.data.lacks_start
            return bind_checked(model, data, start, options, valid)
        if valid and options.settings.omit_nan:
            screen(data, options.settings)
        return bind_interpreted(model, data, len(self.names), options.jac, template.reason)

    def _bind_alike(self, row: slice, data: Data) -> Binding:
        """A row that is ``together``."""
        assert self.template is not None and self.template.traced is not None
        source, traced = self._on_rows(row), self.template.traced
        source.columns = [None if column is None else column.reshape(-1) for column in source.columns]
        if self.by_output:
            traced = traced._replace(inputs=source.columns[INPUTS:], shape=data.shape)
        elif not self.layout.is_even:
            traced = traced._replace(inputs=list(rows_of(data.x)), shape=traced.shape and rows_of(data.x)[0].shape)
        return Binding(source, traced, "")

    def _is_too_short(self, row: int) -> bool:
        """Whether it is an empty row, or one with fewer points than parameters on which the model fails."""
        if self.layout.is_even or (size := self.layout.sizes[row]) >= len(self.names):
            return False
        assert self.template is not None
        return not size or values_or_none(self.model, self.data(row).concrete(), self.template.start) is None

    def refusals(self, rows: slice) -> np.ndarray:
        """For each row that is not ``together``, the status that says why it cannot be fitted, or 0."""
        status = np.where(self.valid(rows), 0, INVALID_DATA)
        for row in np.flatnonzero(self.layout.sizes[rows] < len(self.names)).tolist():
            status[row] = TOO_FEW_POINTS if self._is_too_short(rows.start + row) else status[row]
        return status

    def row(self, index: int, valid: bool = False) -> Problem:
        """One row as a problem of its own. ``valid`` says that its data are known to be."""
        rows = slice(index, index + 1)
        if self.lazy:
            return self.fetched(rows).row(0)
        assert self.template is not None
        model, data, bounds = self.model, self.data(index), self.row_bounds(rows)[0].copy()
        if self.together:
            binding = self._bind_alike(rows, data)
        else:
            start = bounds[START] if has_usable_start(bounds) else self.template.start
            keeps_gaps_out = type(model) is Gapped  # as the template showed that it must
            model = model if keeps_gaps_out else keeping_out_gaps(model, data, start, self.options.settings)
            binding = self._bind_row(model, data, start, valid or self.is_valid(index))
        data.copied &= self.copied
        return problem_of(model, data, self.parameters, bounds, self.options, binding, self.template.free_values)
