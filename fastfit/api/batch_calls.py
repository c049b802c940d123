"""From the forms in which `fit_many` takes its data, to rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..backends.grouping import group_rows
from ..problem.batch.group_labels import read_labels
from ..problem.batch.labelled import PER_POINT, check_listed_rows
from ..problem.batch.listed_rows import ListedRows
from ..problem.batch.per_group import PerGroup
from ..problem.batch.uneven_layout import Arrangement, Groups
from ..problem.data import lists_predictors
from ..problem.lazy import is_lazy
from ..problem.named_columns import Table
from ..problem.options import whole
from ..problem.pairing import check_indexes
from ..problem.parameters import takes_table


class Uneven(NamedTuple):
    y: Any  # with one axis for the points of all the rows
    arrangement: Arrangement
    groups: Groups | None = None


def read_listed(y: Any, arguments: dict[str, Any]) -> Uneven:
    """Rows of unequal length. The arguments are changed in place."""
    check_listed_rows(y, arguments, [1])
    rows = ListedRows(arguments["x"], y)
    arguments["x"] = rows.x
    for name in arguments.keys() & PER_POINT:
        arguments[name] = rows.per_point(arguments[name], name)
    return Uneven(rows.y, rows.arrangement)


def read_grouped(model: Any, y: Any, by: Any, table: Table | None, arguments: dict[str, Any]) -> Uneven:
    """Points with a label each. The arguments are changed in place."""
    if is_lazy(y) or is_lazy(by):
        raise ValueError("by sorts all the points into groups, so they must be in memory; call .compute() on them")
    columns, x = read_labels(by, table), arguments["x"]
    if len(sizes := {len(column) for column in columns}) > 1:
        raise ValueError(f"the parts of by have {' and '.join(map(str, sorted(sizes)))} labels; give each point all")
    errors = {name: arguments.get(name) for name in ("sigma", "sigma_x")}
    check_indexes(x=x, y=y, by=tuple(column.values for column in columns), **errors)
    stacked = type(x) is np.ndarray and x.shape[1:] == (len(columns[0]),)
    if not takes_table(model) and (stacked or lists_predictors(x, len(columns[0]))):
        arguments["x"] = tuple(x)
    threads = None if arguments.get("threads") is None else whole(arguments["threads"], "threads")
    arrangement, groups = group_rows(columns, arguments.get("nan_policy") == "omit", threads)
    PerGroup(arrangement, groups, table).read(arguments)
    return Uneven(y, arrangement, groups)
