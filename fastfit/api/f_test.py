"""`f_test`."""

from __future__ import annotations

from typing import Any

from ..inference.nested_fits import Evidence, FTest, evidence_of_batch, evidence_of_fit, nested_test
from ..results.batch_result import BatchResult
from ..results.result import Result


def _inner_of(given: Any, name: str) -> Any:
    """An estimate, or the curves of a batch."""
    from ..results.shared_result import SharedResult  # which loads the profiles

    if isinstance(given, BatchResult):
        return given.compute()._inner
    if isinstance(given, SharedResult):
        return given._inner.curves
    if not isinstance(given, Result):
        raise TypeError(f"{name} must be the result of fit, fit_many or fit_joint, not {type(given).__name__}")
    return given._inner


def f_test(simple: Result | BatchResult, full: Result | BatchResult) -> FTest:
    """Test whether the further parameters of ``full`` improve the fit by more than chance would.

    With an estimated noise this is the F-test of the extra sum of squares. With absolute errors or counts it is the
    likelihood-ratio test, whose statistic is the fall of χ² or of the deviance.

    Parameters
    ----------
    simple, full : Result or BatchResult
        Fits of the same data, single, global or joint, of which ``simple`` is a special case of ``full``. A batch
        counts as one fit of all its rows, but two batches without ``shared`` are tested row by row.

    Returns
    -------
    statistic, p_value
        A named pair.

    Examples
    --------
    >>> import fastfit as ff
    >>> x, y = [0, 1, 2, 3, 4, 5], [0.1, 1.2, 3.8, 9.1, 16.2, 24.8]
    >>> test = ff.f_test(ff.fit(ff.models.line, x, y), ff.fit(ff.models.polynomial(2), x, y))
    >>> round(test.statistic), test.p_value < 0.001
    (734, True)
    """
    fits = {"simple": simple, "full": full}
    inners = {name: _inner_of(given, name) for name, given in fits.items()}
    pooled = any(isinstance(fits[name], Result) or inner.fit.shared for name, inner in inners.items())

    def evidence(name: str) -> Evidence:
        if isinstance(fits[name], Result):
            return evidence_of_fit(inners[name], name)
        return evidence_of_batch(inners[name], name, pooled)

    return nested_test(evidence("simple"), evidence("full"))
