"""What all the verbs do before and after they solve."""

from __future__ import annotations

import warnings
from typing import Any, NoReturn

from ..backends.in_memory import InMemory
from ..backends.plan import Prepared
from ..inference.estimate import Estimate
from ..problem.definition import Problem
from ..problem.lazy import is_lazy
from ..problem.named_columns import Table, is_narwhals, take_columns
from ..problem.pipeline import read_problem
from ..records.errors import FitError, FitWarning
from ..records.status import CONVERGED
from ..results.result import Result
from ..solve.fits import Fit
from ..solve.verdict import check_input, doubt_about


def read_call(
    model: Any, x: Any, y: Any, p0: Any, keywords: dict[str, Any], prepared: Prepared | None = None
) -> Problem:
    """On the backend that suits the data. The keywords are used up."""
    if (data := keywords.pop("data", None)) is not None:
        x, y = take_columns(Table(data), model, x, y, p0, keywords)
    if not (is_lazy(y) or is_lazy(x)):
        return read_problem(InMemory(prepared), model, x, y, p0, keywords)
    from ..backends.dask_backend import OnDask

    return read_problem(OnDask(prepared), model, x, y, p0, keywords)


def folds_in(data: Any, folds: Any) -> Any:
    """With a column in place of its name."""
    if data is None or not isinstance(folds, str) or folds == "loo":
        return folds
    column = Table(data).native(folds, "folds")
    return column.to_numpy() if is_narwhals(column) else column


def raise_failure(fit: Fit, heading: str = "the fit failed") -> NoReturn:
    """Raise `ValueError` if the input was at fault, else `FitError`."""
    check_input(fit)
    result = Result(Estimate(fit))
    raise FitError(f"{heading}: {result.message}", result)


def converged(fit: Fit) -> Estimate:
    if fit.outcome.status != CONVERGED:
        raise_failure(fit)
    (estimate := Estimate(fit)).settle()
    return estimate


def deliver(fit: Fit) -> Result:
    """The result of a public call, or the error or warning that its outcome deserves."""
    result = Result(converged(fit))
    if doubt := doubt_about(fit):
        warnings.warn(doubt, FitWarning, stacklevel=3)
    return result
