"""How the parameters of a model with no graph change with the unit of y."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .probes import Probe

NUDGE = 1e-6  # of a probe's step
POINTS = 64  # of each probe that are enough to tell
UNEXPLAINED = 1e-4  # of the change in the values: what the differences may leave


class Scaling(NamedTuple):
    """Parameters times ``exp(powers * t)`` multiply the values by ``exp(t)``, or add t, as they do in a logarithm."""

    powers: np.ndarray
    adds: bool

    def matched(self, params: np.ndarray, values: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The parameters that bring their values to the data. Both are weighted."""
        if self.adds:
            return np.asarray(params * np.exp(self.powers * (weights @ (y - values) / (weights @ weights))))
        return np.asarray(params * abs(values @ y / (values @ values)) ** self.powers)


def _slopes(probe: Probe) -> np.ndarray:
    """By the logarithm of each parameter that has room to move."""
    slopes = np.zeros((len(probe.base), len(probe.params)))
    for index, step in probe.steps.items():
        params = probe.params.copy()
        params[index] += NUDGE * step
        slopes[:, index] = (probe.values(params) - probe.base) * probe.params[index] / (NUDGE * step)
    return slopes


def scaling_of(probes: list[Probe], weights: np.ndarray) -> Scaling | None:
    """One law must hold at all the probes, since a term may be idle at any of them."""
    few = slice(None, None, 1 + len(weights) // POINTS)
    tables = [(_slopes(probe)[few], probe.base[few]) for probe in probes if probe.rises]
    tables = [(slopes, base) for slopes, base in tables if np.isfinite(slopes).all() and base.any()]
    for adds in (False, True) if tables else ():
        systems = [np.column_stack([slopes, weights[few] if adds else base]) for slopes, base in tables]
        system = np.vstack([each / abs(each).max() for each in systems])
        powers = np.linalg.lstsq(system[:, :-1], system[:, -1], rcond=NUDGE)[0]
        if abs(system[:, :-1] @ powers - system[:, -1]).max() < UNEXPLAINED * abs(system[:, -1]).max():
            return Scaling(powers.round(3), adds)
    return None
