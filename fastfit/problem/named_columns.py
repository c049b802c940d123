"""The columns of a table, by name. Those of polars, pyarrow and their kin are read through narwhals."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ..graph.trace import unnoticed
from .arrays import NamedMatrix, as_array, as_real, is_pandas, refuse_groupby, with_nan
from .parameters import takes_table
from .pipeline import read_start
from .quantities import Measured, unwrap

ERRORS = ("sigma", "sigma_x")  # the options that may name columns
MOST_LISTED = 40  # columns, in a message


def lists_names(value: Any) -> bool:
    return type(value) in (list, tuple) and bool(value) and isinstance(value[0], str)


def is_narwhals(value: Any) -> bool:
    return type(value).__module__.startswith("narwhals.")


def _own_names(data: Any) -> list[Any] | None:
    """Those of a table that is indexed by them as it is, so that its columns keep their labels, masks and units."""
    if is_pandas(data) and getattr(data, "ndim", 0) == 2 and hasattr(data, "iloc"):
        return [*data.columns, *(name for name in data.index.names if name is not None and name not in data.columns)]
    if isinstance(data, Mapping):
        return list(getattr(data, "variables", data))
    names = getattr(getattr(data, "dtype", None), "names", None)  # NumPy's records, or astropy's table
    return None if names is None else list(names)


def _through_narwhals(data: Any) -> Any:
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        refuse_groupby(data, "data")
        lazy = isinstance(frame, narwhals.LazyFrame)
        mend = "collect it first" if lazy else "pass a table of pandas, polars or pyarrow, or a dict of columns"
        raise TypeError(f"data is a {type(data).__name__}; {mend}")
    return frame


class Table:
    def __init__(self, data: Any) -> None:
        names = _own_names(data)
        self.frame = _through_narwhals(data) if names is None else data
        self.names = list(self.frame.columns) if names is None else names

    @property
    def rows(self) -> int:
        return len(self.frame[self.names[0]]) if isinstance(self.frame, Mapping) else len(self.frame)

    def native(self, name: Any, argument: str) -> Any:
        """A column as its package holds it."""
        if name not in self.names:
            listed = ", ".join(map(repr, self.names[:MOST_LISTED])) + ", ..." * (len(self.names) > MOST_LISTED)
            raise ValueError(f"{argument} names {name!r}, which is not a column of data; they are {listed}")
        if self.names.count(name) > 1:
            raise ValueError(f"{argument} names {name!r}, and data has several columns of that name; rename them")
        if is_pandas(self.frame) and name not in self.frame.columns:
            return self.frame.index.get_level_values(name).to_series(self.frame.index)
        return self.frame[name]

    def numbers(self, name: Any, argument: str) -> Any:
        """A column as a fit takes it, with NaN for null."""
        column = self.native(name, argument)
        column = column.to_numpy() if is_narwhals(column) else column
        if type(column) is list or getattr(getattr(column, "dtype", None), "kind", "f") in "OSUT":
            text = next((item for item in column if isinstance(item, str | bytes)), None)
            if text is not None:
                raise TypeError(f"{argument} names {name!r}, which holds text such as {str(text)!r}; convert it")
        return column

    def is_name(self, value: Any) -> bool:
        """Of a column. A whole number is one only if the table has it."""
        return isinstance(value, str) or (type(value) is int and value in self.names)

    def look_up(self, value: Any, argument: str) -> Any:
        """An argument with columns in place of their names. Several are a tuple."""
        if isinstance(value, str) or (argument not in ERRORS and self.is_name(value)):
            return self.numbers(value, argument)
        if lists_names(value) or (type(value) is tuple and str in map(type, value)):
            return tuple(self.look_up(item, argument) for item in value)
        return value

    def matrix(self, names: Any) -> Any:
        """These columns, as `models.linear` takes them."""
        columns = [self.numbers(name, "x") for name in names]
        if is_pandas(self.frame):
            return type(self.frame)(dict(zip(names, columns, strict=True)))
        matrix = np.column_stack([with_nan(*as_real(column, "x")) for column in columns]).view(NamedMatrix)
        matrix.columns = tuple(names)
        return matrix


def _puts_outputs_last(model: Any, x: Any, p0: Any, tied: Any, outputs: int) -> bool:
    """Whether the model gives each output a column, and not a row."""
    points = np.linspace(1, 2, outputs + 1)
    with suppress(Exception), unnoticed(model), np.errstate(all="ignore"):  # it may object to an x that is made up
        model, parameters = read_start(model, p0, {"tied": tied}, None)
        start = parameters.placeholders()
        return np.shape(model(np.array([points] * len(x)) if type(x) is tuple else points, *start))[-1] == outputs
    return False


def _stacked(columns: tuple[Any, ...], last: bool, name: str) -> Any:
    """A row for each output, or a column. Masks and a unit are kept."""
    numbers, unit = unwrap(list(columns), name, errors=name != "y")
    numbers = numbers if np.ma.isMaskedArray(numbers) else np.array([as_array(each, name)[0] for each in numbers])
    numbers = numbers.T if last else numbers
    return numbers if unit is None else Measured(numbers, unit)


def take_columns(table: Table, model: Any, x: Any, y: Any, p0: Any, keywords: dict[str, Any]) -> tuple[Any, Any]:
    """x and y, with columns in place of their names. The keywords are changed likewise, in place."""
    if takes_table(model) and (isinstance(x, str) or lists_names(x)):
        x = table.matrix([x] if isinstance(x, str) else x)
    else:
        x = table.look_up(x, "x")
    several, y = lists_names(y), table.look_up(y, "y")
    last = several and _puts_outputs_last(model, x, p0, keywords.get("tied"), len(y))
    for name in keywords.keys() & ERRORS:
        given, keywords[name] = keywords[name], table.look_up(keywords[name], name)
        if name == "sigma" and lists_names(given):
            keywords[name] = _stacked(keywords[name], last, name)
        elif name == "sigma" and last and isinstance(given, str):
            keywords[name] = _stacked((keywords[name],), last, name)
    return x, _stacked(y, last, "y") if several else y
