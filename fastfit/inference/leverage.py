"""Whether points far out in x hold a robust fit. A loss that judges residuals alone cannot resist them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..evaluate.source import RESIDUAL
from ..problem.far_points import far_out
from ..records.solution import started_at
from ..records.status import CONVERGED
from .estimate import Estimate
from .levels import multiplier, refit_options

FAR = 2.5  # robust standard deviations of a predictor
MOST_POINTS = 200_000  # of which a summary can afford another fit
SURE = 0.9999  # the level of the interval that the fit must lie outside
TOLERANCE = 0.1  # standard errors, for that other fit


class Leverage(NamedTuple):
    """The fit without the points that lie far out."""

    points: int  # how many of them it takes for outliers
    name: str  # of the parameter that moves most
    value: float


def leverage_of(estimate: Estimate) -> Leverage | None:
    """None unless the other points reject some of them, and put a parameter elsewhere beyond doubt."""
    basis = estimate.stable or estimate
    problem, settings = basis.problem, refit_options(basis, TOLERANCE, True)
    exempt = settings.estimator or estimate.fit.consensus or estimate.fit.shared or basis.fit.powers
    if exempt or not estimate.objective.robust or problem.source.points > MOST_POINTS:
        return None
    if (far := far_out(estimate.problem.data.x, ~np.isnan(estimate.points.sample(None)[1]), FAR)) is None:
        return None
    without = problem.source.with_data(mask=far).solve(
        settings, started_at(basis.params, problem.bounds), problem.linear
    )
    if without.outcome.status != CONVERGED:
        return None
    params, inverse = without.params, without.inverse
    if estimate.stable:
        params, inverse = basis.to_powers @ params, basis.to_powers @ inverse @ basis.to_powers.T
    with np.errstate(all="ignore"):
        moves = abs(params - estimate.params) / np.sqrt(inverse.diagonal() * without.outcome.variance)
    moves = np.where(estimate.problem.free & ~np.isnan(moves), moves, 0.0)
    residuals = problem.source.row(settings, without.params, RESIDUAL)
    rejected, most = int(np.sum(abs(residuals[far]) > 3 * without.outcome.scale)), int(moves.argmax())
    if not rejected or moves[most] <= multiplier(estimate, SURE) or estimate.is_exact:
        return None
    return Leverage(rejected, estimate.names[most], float(params[most]))
