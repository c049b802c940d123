"""What to minimise and how."""

from __future__ import annotations

from typing import NamedTuple

from .layouts import LEVENBERG_MARQUARDT, POISSON, SQUARED
from .scaling import M_ESTIMATE

EPSILON = 2.0**-53


class Prior(NamedTuple):
    """An earlier measurement of a parameter, as `PriorRecord` has it."""

    mean: float = 0.0
    weight: float = 0.0

    def as_given(self) -> tuple[float, float]:
        """The mean and the sigma."""
        return self.mean, 1 / self.weight


class Settings(NamedTuple):
    """The fields of `SettingsRecord` that a caller chooses."""

    method: int = LEVENBERG_MARQUARDT
    loss: int = SQUARED
    scale: float = 0.0
    tuning: float = 1.0
    ridge: float = 0.0
    lasso: float = 0.0
    penalized: tuple[bool, ...] = ()  # empty: all
    tolerance: float = 1e-7
    max_iterations: int = 2000
    learning_rate: float = 0.0
    omit_nan: bool = False
    value_error: float = EPSILON
    slope_error: float = EPSILON
    with_errors: bool = True
    huber_first: bool = True
    priors: tuple[Prior, ...] = ()  # one for each parameter, or none
    prior_variance: float = 0.0
    quantile: float = 0.0
    at_minimum: bool = False
    estimator: int = M_ESTIMATE
    seed: int = 0

    @property
    def robust(self) -> bool:
        """Whether the loss bends, and so has a scale and gives each point a weight."""
        return self.loss not in (SQUARED, POISSON)
