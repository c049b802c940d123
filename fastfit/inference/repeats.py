"""The bias that more data do not cure, measured by repeating the experiment in simulation.

Where each point has an unknown of its own (its true x), or each short row has, least squares converges to the wrong
value (Neyman and Scott, 1948). One fit of many simulated copies of the data shows that value, without the ordinary
bias of a small sample. The copies come in pairs with mirrored noise, which cancels the scatter to first order.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from ..evaluate.source import sample_indices

ENOUGH_POINTS = 8_000  # that are simulated: one pair of this size leaves a scatter far below the standard error
MOST_PAIRS = 32  # of smaller data, which cut that scatter to a sixth
MOST_POINTS = 500_000  # a sample of this size gives the bias of any larger data to about 1%
TOLERANCE = 1e-2  # of the refits, in standard errors
MOST_STEPS = 50  # of a refit, which starts within a few standard errors of its end


class Bias(NamedTuple):
    """Of each parameter."""

    size: np.ndarray
    doubt: np.ndarray  # a column for each independent error of that size
    apparent: np.ndarray  # the size if the fit were the truth, which is what a bootstrap sees


class World(Protocol):
    """An experiment whose truth is known."""

    params: np.ndarray

    def repeat(self, seed: int) -> World | None:
        """Simulate a mirrored pair and fit both as one. In the new world that fit is the truth. None if it fails."""


def copies_of(units: int, points: int, most_points: int = MOST_POINTS) -> np.ndarray:
    """Which of these units, of that many points each, to simulate: all, several times over, or a fair sample."""
    most = max(most_points // points, 1)
    if units > most:
        return sample_indices(units, most)
    pairs = min(-(-ENOUGH_POINTS // (units * points)), MOST_PAIRS, most // units)
    return np.tile(np.arange(units), pairs)


def mirrored(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Normal noise whose second half, along the first axis, is the negative of the first."""
    half = random.standard_normal((shape[0] // 2, *shape[1:]))
    return np.concatenate([half, -half])


def measure_bias(world: World) -> Bias | None:
    """The fit and its noisy x are not the truth, so the bias that they give is itself off.

    To see by how much, it is measured again from simulated data, whose bias is known (Hall's iterated bootstrap).
    """
    with np.errstate(all="ignore"):
        first, second = world.repeat(0), world.repeat(1)
        if first is None or second is None or (again := first.repeat(1)) is None:
            return None
    apparent = 0.5 * (first.params + second.params) - world.params
    excess = (again.params - first.params) - (second.params - world.params)
    scatter = 0.5 * (first.params - second.params)
    return Bias(apparent - excess, np.stack([excess, scatter], axis=1), apparent)
