"""The losses by name, and the objective of each."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ...records import layouts as codes
from ...records.scaling import M_ESTIMATE, MM_ESTIMATE
from ...records.settings import Settings
from ..measurements import Data
from .errors_in_x import ErrorsInX, ResistantErrorsInX, RobustErrorsInX
from .poisson import Poisson
from .robust_losses import Resistant, Robust, quantile_objective
from .squares import Measure, Squares


class Loss(NamedTuple):
    code: int
    tuning: float | None  # for 95% efficiency on normal errors, if it bends
    objective: Squares
    estimator: int = M_ESTIMATE


LOSSES = {
    "squared": Loss(codes.SQUARED, None, Squares()),
    "huber": Loss(codes.HUBER, 1.345, Robust()),
    "tukey": Loss(codes.TUKEY, 4.685, Robust()),
    "cauchy": Loss(codes.CAUCHY, 2.385, Robust()),
    "arctan": Loss(codes.ARCTAN, 2.571, Robust()),
    "soft_l1": Loss(codes.SOFT_L1, 1.287, Robust()),
    "absolute": Loss(codes.ABSOLUTE, None, Robust()),
    "quantile": Loss(codes.ABSOLUTE, None, Robust()),  # whose objective depends on the quantile
    "mm": Loss(codes.TUKEY, 4.685061, Resistant(), MM_ESTIMATE),
    "poisson": Loss(codes.POISSON, None, Poisson()),
}
_BY_CODE = {(loss.code, loss.estimator != M_ESTIMATE): loss.objective for loss in LOSSES.values()}
_WITH_ERRORS_IN_X = {Squares: ErrorsInX(), Robust: RobustErrorsInX(), Resistant: ResistantErrorsInX()}


def objective_of(settings: Settings, data: Data | None = None) -> Squares:
    if settings.quantile:
        return quantile_objective(settings.quantile)
    objective = _BY_CODE[settings.loss, settings.estimator != M_ESTIMATE]
    return objective if data is None or data.sigma_x is None else _WITH_ERRORS_IN_X.get(type(objective), objective)


def measure_for(objectives: Iterable[Squares], data: Data) -> Measure:
    """What fits under these objectives can all be judged by: the measure that they share, a robust one, or squares."""
    objectives, weighted = list(objectives), data.errors() is not None
    if len(quantiles := {each.quantile or 0.5 for each in objectives}) > 1:
        listed = " and ".join(f"{each:g}" for each in sorted(quantiles))
        raise ValueError(f"these fits aim at different quantiles, {listed}, so no one measure can rank them")
    measures = {each.measure(weighted) for each in [each for each in objectives if each.robust] or objectives}
    return measures.pop() if len(measures) == 1 else Squares().measure(weighted)
