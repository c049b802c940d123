"""What calls of a model with no graph say about its parameters: which are linear, in which part, and which a pitch."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...graph.twins import Twin
from .probed_parts import parts_in, twins_in
from .probed_waves import Pitch, waves_in
from .probes import Probe, as_bits, coupled, keeps_shape, size_of

SHIFT = 1e-3  # of the range of the axis


class Probed(NamedTuple):
    """Sets of parameters are bits."""

    linear: int = 0
    mixing: int = 0  # those that only mix shapes: the linear ones, and as N and T do in ``T/(1 - T)/N * f``
    amplitudes: tuple[int, ...] = ()  # for each curved shape, the parameters that scale it
    parts: tuple[int, ...] = ()  # the parameters that each term or factor has to itself
    places: int = 0  # on the axis
    phases: int = 0
    pitches: tuple[tuple[int, Pitch], ...] = ()  # by parameter
    twins: tuple[tuple[Twin, Twin], ...] = ()  # the whole of a share is 1, which is the first constant

    @property
    def foci(self) -> int:
        """The points of interest that a candidate needs."""
        return max(self.places.bit_count(), 3)


def _is_place(probe: Probe, index: int, amplitude: int, axis: np.ndarray) -> bool:
    """Whether a little more of it shifts the shape that the amplitude scales by as much along the axis."""
    if index not in probe.rises or amplitude not in probe.rises:
        return False
    step, params = probe.steps[index], probe.params.copy()
    shift = math.copysign(min(SHIFT * (axis[-1] - axis[0]), abs(step)), step)
    params[index] += shift
    shape = probe.rises[amplitude] * (params[amplitude] / probe.steps[amplitude])
    expected = np.interp(axis - shift, axis, shape) - shape
    return size_of((probe.values(params) - probe.base - expected)[1:-1]) < 0.5 * size_of(expected)


def _shapes(probes: list[Probe], straight: list[int], curved: list[int]) -> dict[int, list[int]]:
    """For each parameter that can be solved out, the curved ones of the shape that it scales."""
    shapes: dict[int, list[int]] = {}
    for index in straight:
        if not coupled(probes, index, shapes):
            shapes[index] = coupled(probes, index, curved)
    return shapes


def _places(probes: list[Probe], shapes: dict[int, list[int]], axis: np.ndarray) -> int:
    pairs = [(index, amplitude) for amplitude, shape in shapes.items() for index in shape]
    return as_bits(pair[0] for pair in pairs if any(_is_place(probe, *pair, axis) for probe in probes))


def _amplitudes(shapes: dict[int, list[int]], straight: list[int]) -> tuple[int, ...]:
    """Those that scale one shape go together. One that is linear but cannot be solved out is a modulation's depth."""
    amplitudes = dict[int, int]()
    for index, shape in shapes.items():
        amplitudes[as_bits(shape)] = amplitudes.get(as_bits(shape), 0) | 1 << index
    amplitudes.pop(0, 0)
    return (*amplitudes.values(), *(1 << index for index in straight if index not in shapes))


def read_probes(probes: list[Probe], axis: np.ndarray) -> Probed:
    felt = sorted({index for probe in probes for index in probe.rises})
    curved = [index for index in felt if coupled(probes, index, [index])]
    straight = [index for index in felt if index not in curved]
    mixing = [index for index in felt if keeps_shape(probes, index, index)]
    shapes, parts = _shapes(probes, straight, curved), parts_in(probes, mixing, sorted(set(felt) - set(mixing)))
    places, (phases, pitches) = _places(probes, shapes, axis), waves_in(probes, curved, axis)
    twins = tuple(twins_in(probes, parts, as_bits(mixing), places & ~phases))
    return Probed(
        as_bits(shapes), as_bits(mixing), _amplitudes(shapes, straight), tuple(parts), places, phases, pitches, twins
    )
