"""What `compare` returns."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..inference.cross_validation import Ranking
from ..report.validation_views import comparison_frame, comparison_report, plot_comparison
from .result import Result
from .validation import Validation
from .wrapper import Wrapper, showing


class Row(NamedTuple):
    """One model of a `Comparison`. What could not be computed is NaN or None."""

    parameters: float = math.nan  # the free ones; their effective number under a penalty
    train_error: float = math.nan
    test_error: float = math.nan
    test_error_stderr: float = math.nan
    r2: float = math.nan
    adj_r2: float = math.nan
    aic: float = math.nan
    aicc: float = math.nan
    bic: float = math.nan
    overfit: bool = False
    reason: str = ""  # why it failed
    result: Result | None = None  # the fit of all the points
    validation: Validation | None = None


@showing(Ranking)
class Comparison(Wrapper):
    """Models side by side, validated on the same folds. It is immutable; ``comparison[key]`` is a model's `Row`.

    Examples
    --------
    >>> import numpy as np, fastfit as ff
    >>> x = np.arange(20.0)
    >>> table = ff.compare({"line": ff.models.line}, x, 2 * x + np.cos(2.4 * x))
    >>> table["line"].parameters, table["line"].overfit
    (2, False)
    """

    _inner: Ranking
    best: Any

    def __init__(self, rows: dict[Any, Row]) -> None:
        scores = {key: row.validation._inner for key, row in rows.items() if row.validation and not row.reason}
        super().__init__(Ranking(rows, scores))

    @property
    def names(self) -> tuple[Any, ...]:  # type: ignore[override]
        """The keys of the models."""
        return tuple(self._inner.rows)

    def __getitem__(self, key: Any) -> Row:
        return self._inner.rows[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._inner.rows)

    def __len__(self) -> int:
        return len(self._inner.rows)

    def to_frame(self) -> Any:
        """A pandas ``DataFrame`` with a row for each model."""
        return comparison_frame(self._inner)

    def plot(self, ax: Any = None) -> Any:
        """The training error and the test error of each model, as a matplotlib ``Figure``."""
        return plot_comparison(self._inner, ax)

    def __repr__(self) -> str:
        return comparison_report(self._inner).text()

    def _repr_html_(self) -> str:
        return comparison_report(self._inner).html()


def fitted_row(result: Result) -> Row:
    count, room = result._inner.n_free, result.dof - 1
    row = Row(count, r2=result.r2, adj_r2=result.adj_r2, overfit=result.dof <= 0, result=result)
    if row.overfit and not result.absolute_sigma:  # its likelihood would measure only rounding
        return row
    aicc = result.aic + 2 * count * (count + 1) / room if room > 0 else math.nan
    return row._replace(aic=result.aic, aicc=aicc, bic=result.bic)


def validated_row(row: Row, validation: Validation) -> Row:
    return row._replace(
        train_error=validation.train_error,
        test_error=validation.test_error,
        test_error_stderr=validation.test_error_stderr,
        overfit=row.overfit or validation.overfit,
        reason="" if validation.test_error < math.inf else "its prediction of a held-out point is impossible",
        validation=validation,
    )
