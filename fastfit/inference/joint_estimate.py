"""What follows from a joint fit. Its curves and its points are those of its terms."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from ..problem.definition import frozen
from ..solve.fits import Fit
from ..solve.joint.joint_policy import JointFit
from .estimate import Estimate


class _AllPoints:
    def __init__(self, terms: list[Estimate]) -> None:
        self.terms = terms

    def check(self) -> None:
        for term in self.terms:
            term.points.check()


def _end_to_end(name: str) -> Any:
    """A member with a value for each point, of all the terms in turn."""
    return property(lambda self: frozen(np.concatenate([getattr(term, name).ravel() for term in self.terms.values()])))


class JointEstimate(Estimate):
    """χ² is the sum of the terms', each in units of its own noise."""

    dofs: np.ndarray
    unweighted, scale, r2, is_exact, is_complex, parts = False, 1.0, math.nan, False, False, None
    residuals, normalized_residuals = _end_to_end("residuals"), _end_to_end("normalized_residuals")
    weights, inliers = _end_to_end("weights"), _end_to_end("inliers")

    def __init__(self, joint: JointFit) -> None:
        super().__init__(joint.whole)
        self.terms, self.dofs = {key: Estimate(fit) for key, fit in joint.terms.items()}, joint.dofs

    def settle(self) -> None:
        for term in self.terms.values():
            term.settle()

    def portable(self) -> JointEstimate:
        problem, copied = (
            self.problem,
            all(term.problem.data and term.problem.data.copied for term in self.terms.values()),
        )
        whole = Fit(problem if copied else problem._replace(source=None), self.solution, self.fit.notes)  # type: ignore[arg-type]
        whole.absolute_sigma = self.absolute_sigma
        other = JointEstimate(JointFit(whole, {}, self.dofs))
        other.terms = {key: term.portable() for key, term in self.terms.items()}
        return other

    @cached_property
    def points(self) -> Any:
        return _AllPoints(list(self.terms.values()))

    @property
    def model_name(self) -> str:  # type: ignore[override]
        return f"{len(self.terms)} term{'s' * (len(self.terms) != 1)}"

    @property
    def chi2(self) -> float:
        return sum(term.chi2 / term.variance for term in self.terms.values()) + sum(self.pulls**2)

    @property
    def rss(self) -> float:  # type: ignore[override]
        return sum(term.rss for term in self.terms.values())

    @property
    def deviance(self) -> float:
        """A term's AIC survives a pickle without its data."""
        terms = sum(term.aic - 2 * term.n_free for term in self.terms.values())
        return terms + self.normalisation_of_priors + sum(self.pulls**2)

    def predict(self, x: Any = None) -> NoReturn:
        raise ValueError(f"a joint fit has a curve for each term; use result.terms[{next(iter(self.terms))!r}]")

    jacobian = predict
