"""A compiled model that computes each point alone, so that its Jacobian is never stored."""

from __future__ import annotations

import operator
from array import array
from typing import Any, Self

import numpy as np

from ..kernels.entries import address, entry_address, gram_address, lapack_for, reader_address
from ..records.layouts import INPUTS, OBSERVED, Job
from ..records.settings import Settings
from ..records.solution import FLOAT
from .program import Program
from .source import Source, prepare

ABSENT = (0, 0, 0, 0, 0)

UNDESCRIBED: tuple[list[Any], array[int]] = ([], array("q"))


def column_fields(column: np.ndarray, checked: bool = False) -> tuple[int, ...]:
    """Those of its `Column`."""
    strides = column.strides
    reader = 0 if strides[-1] == 8 and column.dtype is FLOAT else reader_address(column.dtype)
    return address(column), strides[-1], strides[0] if len(strides) > 1 else 0, reader, checked


class Pointwise(Source):
    """``columns`` are y, sigma, the mask and the model's inputs. Each is None, ``(points,)`` or ``(rows, points)``."""

    pointwise = True
    variant: Any = "full"
    _described = UNDESCRIBED

    def __init__(
        self, program: Program, constants: list[float], columns: list[Any], checked: list[bool], points: int
    ) -> None:
        self.program = program
        self.count, self.effort = program.count, program.effort
        self.constants = constants
        self.columns = columns
        self.checked = checked  # for each input, whether NaN in it is missing data
        self.points = points

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_described": UNDESCRIBED}  # addresses mean nothing in another process

    def with_columns(self, columns: list[Any], points: int) -> Self:
        other = object.__new__(type(self))  # `copy.copy`, in a fifth of the time
        other.__dict__.update(self.__dict__)
        other.columns, other.points, other.progress, other._described = columns, points, False, UNDESCRIBED
        return other

    def with_model(self, program: Program, constants: list[float]) -> Self:
        other = self.with_columns(self.columns, self.points)
        other.program, other.constants, other.effort = program, constants, program.effort
        return other

    def take(self, index: np.ndarray) -> Self:
        def taken(column: np.ndarray) -> np.ndarray:
            return (column.take(index, -1) if column.flags.c_contiguous else column[..., index]).astype(
                float, copy=False
            )

        return self.with_columns([None if each is None else taken(each) for each in self.columns], index.shape[-1])

    def is_linear(self, free: int) -> bool:
        return self.variant == "full" and self.program.is_linear(free)

    def in_memory(self) -> Self:
        return self

    def symmetries(self) -> int:
        return self.program.symmetries

    def _column_records(self) -> array[int]:
        """They are kept for as long as the columns are the same arrays."""
        known, records = self._described
        if len(known) != len(self.columns) or not all(map(operator.is_, known, self.columns)):
            table: list[int] = []
            for column, checked in zip(self.columns, (True, False, False, *self.checked), strict=True):
                if column is not None and column.shape[-1] != self.points:  # the kernels would read past its end
                    raise ValueError(f"an array of shape {column.shape} does not list the {self.points} points")
                table += ABSENT if column is None else column_fields(column, checked)
            records = array("q", table)
            self._described = (self.columns.copy(), records)
        return records

    @classmethod
    def on_rows(cls, program: Program, data: list[Any], rows: np.ndarray) -> Self:
        """``data`` are y, sigma and the mask. The inputs are the rows of one matrix, and so are described at once."""
        records = cls(program, [], data, [], rows.shape[1])._column_records()
        fields = np.tile(np.array(column_fields(rows[0]), np.int64), (len(rows), 1))
        fields[:, 0] += rows.strides[0] * np.arange(len(rows))
        source = cls(program, [], [*data, *rows], [False] * len(rows), rows.shape[1])
        source._described = (source.columns.copy(), records + array("q", fields.tobytes()))
        return source

    def job(self, settings: Settings, variant: Any = None, **fields: int) -> Job:
        """A job for the kernels, with any further fields."""
        if self.program.solves:
            settings = settings._replace(value_error=max(settings.value_error, self.program.value_error))
            fields["integrator"] = entry_address("integrate_system") if self.program.integrates else 0
        held = (self._column_records(), array("d", self.constants), prepare(settings), self)
        job = Job(
            held[2].address,
            self.program.kernel(variant or self.variant),
            gram_address(self.count),
            self.program.symmetries,
            self.count,
            len(self.checked),
            held[1].buffer_info()[0],
            held[0].buffer_info()[0],
            self.points,
            lapack=lapack_for(self.count),
            **fields,
        )
        job.held = held
        return job

    def of_rows(self, rows: Any) -> Self:
        columns = [column if column is None or column.ndim < 2 else column[rows] for column in self.columns]
        return self.with_columns(columns, self.points)

    def unweighted(self) -> Self:
        other = self.with_columns([self.columns[OBSERVED], None, None, *self.columns[INPUTS:]], self.points)
        other.variant = "full"
        return other
