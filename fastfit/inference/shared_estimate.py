"""What a global fit says of its shared parameters, and of itself as a whole."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from ..problem.definition import frozen
from ..problem.options import one_of
from ..records.solution import Solution
from ..solve.fits import Fit
from .batch_curves import BatchCurves
from .estimate import Estimate, per_degree
from .intervals import find_limits
from .levels import read_level
from .profiles import Remarks


class SharedEstimate:
    """Of a global fit that has converged. Every row that took part has the same values of these."""

    def __init__(self, curves: BatchCurves) -> None:
        assert curves.fit.whole is not None
        self.curves, self.whole, self.names = curves, curves.fit.whole, curves.fit.shared
        self.outcomes = curves.outcomes.reshape(-1)[self.whole.used]

    @cached_property
    def row(self) -> Estimate:
        """The first that took part. Without the data, its values stand beside those of the template."""
        problem = self.curves.problem
        if problem.y is not None:
            return self.curves.row(int(self.whole.used.argmax()))
        assert problem.template is not None
        whole = self.whole._replace(measure_bias=None)
        return Estimate(Fit(problem.template, Solution.of_row(self.outcomes[0]), shared=True, whole=whole))

    @property
    def params(self) -> np.ndarray:
        """The fitted values, in the order of the model's signature."""
        return frozen(self.row.params[self.whole.common])

    @property
    def stderr(self) -> np.ndarray:
        return frozen(self.row.stderr[self.whole.common])

    @property
    def cov(self) -> np.ndarray:
        return frozen(self.row.cov[np.ix_(self.whole.common, self.whole.common)])

    @property
    def n_points(self) -> int:
        """Of all the rows that took part."""
        return int(self.outcomes["used"].sum())

    @cached_property
    def chi2(self) -> float:
        """Of all the rows that took part, and of any priors."""
        settings = self.curves.problem.options.settings
        priors = [settings.priors[index] for index in self.whole.common] if settings.priors else []
        pulls = [weight * (value - mean) for (mean, weight), value in zip(priors, self.params, strict=False)]
        return float(self.outcomes["chi2"].sum() + settings.prior_variance * np.dot(pulls, pulls))

    @property
    def dof(self) -> int:
        """All the points, less all the free parameters."""
        return round(self.whole.dof)

    @property
    def reduced_chi2(self) -> float:
        return float(per_degree(self.chi2, self.dof))

    @property
    def p_value(self) -> float:
        """The chance of a χ² this large. NaN unless the errors are absolute."""
        if not self.row.absolute_sigma or self.dof <= 0:
            return math.nan
        from scipy.special import chdtrc

        return float(chdtrc(self.dof, self.chi2))

    def interval(self, level: float, method: str) -> np.ndarray:
        common, row = self.whole.common, self.curves.row(int(self.whole.used.argmax()))
        method, remarks = one_of(method, "method", ("auto", "covariance", "profile")), Remarks([], [])
        limits = find_limits(row, read_level(level), method, remarks, np.isin(range(len(row.names)), common))
        remarks.warn(stacklevel=3)
        return limits[common]
