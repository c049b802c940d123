"""Which parameters of a model with no graph set the pace or the phase of a wave."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...records.layouts import LOWER, UPPER
from .probes import FELT, STRAIGHT, Probe, as_bits, size_of

RUNG = 8.0  # between the values of a parameter at which a wave is sought, which may be too slow or too quick to count
STRETCH, QUICKER = 1.5, 1.15  # a further factor, and the least by which it changes the pace of a wave that is its own
BETWEEN = (0.17, 0.41, 0.63, 0.86)  # powers of that factor, along which its pace must change steadily, unlike an alias
FEWEST_CROSSINGS = 4
VISIBLE = 1e-3  # of the largest slope: the least whose sign counts


class Pitch(NamedTuple):
    power: int  # 1 for a frequency, and -1 for a period
    value: float  # that gives one period across the data


def _cycles(probe: Probe, index: int, value: float, axis: np.ndarray) -> float:
    """The periods across the data of the parameter's effect at that value. NaN if too few, or too many to count."""
    here, ahead, (lower, upper) = probe.params.copy(), probe.params.copy(), probe.bounds[LOWER:, index]
    here[index], step = value, min(FELT * abs(value), (upper - lower) / 2)
    ahead[index] = value + step if value + step <= upper else value - step
    slope = probe.values(ahead) - probe.values(here)
    visible = abs(slope) > VISIBLE * size_of(slope)
    crossings = axis[visible][1:][np.diff(slope[visible] > 0)]
    if not FEWEST_CROSSINGS <= len(crossings) <= len(axis) / 4:
        return math.nan
    return float((len(crossings) - 1) / 2 * (axis[-1] - axis[0]) / (crossings[-1] - crossings[0]))


def _pitch_at(probe: Probe, index: int, value: float, axis: np.ndarray) -> Pitch | None:
    """A phase or a lifetime has a wave in its effect too, but does not set its pace."""
    lower, upper = probe.bounds[LOWER:, index]
    value = min(max(value, lower), upper)
    cycles = _cycles(probe, index, value, axis) if value else math.nan
    for factor in (1 / STRETCH, STRETCH) if cycles > 0 else ():
        if lower <= value * factor <= upper:
            ratio = _cycles(probe, index, value * factor, axis) / cycles
            if max(ratio, 1 / ratio) > QUICKER:
                power = 1 if (ratio > 1) == (factor > 1) else -1
                paces = (_cycles(probe, index, value * factor**share, axis) / ratio**share for share in BETWEEN)
                steady = all(abs(pace / cycles - 1) < QUICKER - 1 for pace in paces)
                return Pitch(power, value / cycles**power) if steady else None
    return None


def _pitch_around(probe: Probe, index: int, axis: np.ndarray) -> Pitch | None:
    if index not in probe.pitches:
        rungs = sorted(range(-probe.rungs, probe.rungs + 1), key=abs)
        pitches = (_pitch_at(probe, index, probe.params[index] * RUNG**rung, axis) for rung in rungs)
        probe.pitches[index] = next(filter(None, pitches), None)
    return probe.pitches[index]


def _pitch(probes: list[Probe], index: int, axis: np.ndarray) -> Pitch | None:
    return next(filter(None, (_pitch_around(probe, index, axis) for probe in probes if probe.rises)), None)


def _is_phase(probe: Probe, index: int) -> bool:
    """Whether a whole turn of it changes nothing."""
    params = probe.params.copy()
    params[index] += math.tau
    if index not in probe.rises or params[index] > probe.bounds[UPPER, index]:
        return False
    return size_of(probe.values(params) - probe.base) < STRAIGHT * size_of(probe.rises[index])


def _phases(probes: list[Probe], curved: list[int]) -> int:
    return as_bits(index for index in curved if any(_is_phase(probe, index) for probe in probes))


def waves_in(probes: list[Probe], curved: list[int], axis: np.ndarray) -> tuple[int, tuple[tuple[int, Pitch], ...]]:
    """The phases and the pitches. The phase of a chirp seems to change its pace."""
    pitches = [(index, pitch) for index in curved if (pitch := _pitch(probes, index, axis))]
    phases = _phases(probes, curved) if pitches else 0
    return phases, tuple((index, pitch) for index, pitch in pitches if not phases >> index & 1)
