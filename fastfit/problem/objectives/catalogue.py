"""The losses by name, and the objective of each."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ...records import layouts as codes
from ...records.settings import Settings
from ..measurements import Data
from .errors_in_x import ErrorsInX, RobustErrorsInX
from .poisson import Poisson
from .robust_losses import Robust
from .squares import Measure, Squares


class Loss(NamedTuple):
    code: int
    tuning: float | None  # for 95% efficiency on normal errors, if it bends
    objective: Squares


LOSSES = {
    "squared": Loss(codes.SQUARED, None, Squares()),
    "huber": Loss(codes.HUBER, 1.345, Robust()),
    "tukey": Loss(codes.TUKEY, 4.685, Robust()),
    "cauchy": Loss(codes.CAUCHY, 2.385, Robust()),
    "arctan": Loss(codes.ARCTAN, 2.571, Robust()),
    "soft_l1": Loss(codes.SOFT_L1, 1.287, Robust()),
    "absolute": Loss(codes.ABSOLUTE, None, Robust()),
    "poisson": Loss(codes.POISSON, None, Poisson()),
}
_BY_CODE = {loss.code: loss.objective for loss in LOSSES.values()}
_WITH_ERRORS_IN_X = {Squares: ErrorsInX(), Robust: RobustErrorsInX()}


def objective_of(settings: Settings, data: Data | None = None) -> Squares:
    objective = _BY_CODE[settings.loss]
    return objective if data is None or data.sigma_x is None else _WITH_ERRORS_IN_X.get(type(objective), objective)


def measure_for(objectives: Iterable[Squares], data: Data) -> Measure:
    """What fits under these objectives can all be judged by: the measure that they share, a robust one, or squares."""
    objectives, weighted = list(objectives), data.errors() is not None
    measures = {each.measure(weighted) for each in [each for each in objectives if each.robust] or objectives}
    return measures.pop() if len(measures) == 1 else Squares().measure(weighted)
