"""The part of a global fit that its rows have in common."""

from __future__ import annotations

import numpy as np

from ..inference.shared_estimate import SharedEstimate
from ..report.latex import latex_table
from ..report.shared_summary import summarise_shared
from ..report.summary import html_of, text_of
from .result import ONE_SIGMA
from .wrapper import Wrapper, showing


@showing(SharedEstimate)
class SharedResult(Wrapper):
    """The shared parameters of a global fit, and the χ² of the whole. It is immutable.

    Examples
    --------
    >>> import fastfit as ff
    >>> batch = ff.fit_many(ff.models.line, [0, 1, 2], [[1, 3.1, 5], [0, 1.9, 4.2]], sigma=0.1, shared=["slope"])
    >>> round(batch.shared["slope"], 2), batch.shared.dof, batch.shared.interval(method="profile").round(2)
    (2.05, 3, array([[2. , 2.1]]))
    """

    _inner: SharedEstimate
    names: tuple[str, ...]
    params: np.ndarray
    stderr: np.ndarray
    cov: np.ndarray
    n_points: int
    chi2: float
    dof: int
    reduced_chi2: float
    p_value: float

    def _kept(self) -> dict[str, SharedEstimate]:
        return {"_inner": SharedEstimate(self._inner.curves.portable())}

    def __getitem__(self, name: str) -> float:
        return float(self.params[self._index(name)])

    def interval(self, level: float = ONE_SIGMA, method: str = "auto") -> np.ndarray:
        """``(lower, upper)`` for each, as a `Result` gives them. A profile refits every row."""
        return self._inner.interval(level, method)

    def to_latex(self) -> str:
        """These parameters as a LaTeX ``tabular``, rounded as the summary is."""
        return latex_table(summarise_shared(self._inner).parameters)

    def __repr__(self) -> str:
        return text_of(summarise_shared(self._inner))

    def _repr_html_(self) -> str:
        return html_of(summarise_shared(self._inner))
