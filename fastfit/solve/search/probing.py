"""What calls of a model with no graph say about its parameters: which are linear, in which part, and which a pitch."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from ...graph.parts import indices_of
from ...graph.twins import Share, Twin
from ...records.layouts import LOWER, UPPER

Values = Callable[[np.ndarray], np.ndarray]  # weighted, in the order of the axis; NaN where the model refuses

STEP = 0.37  # of a parameter, and no simple fraction of a period
FELT = 1e-5  # of the values: the least rise over a step that shows its shape
STRAIGHT = 1e-7  # of that rise: a bend that is only rounding
SAME_GAIN = 1e-3  # of a step on the effects of two parameters of one part
SHIFT = 1e-3  # of the range of the axis
RUNG = 8.0  # between the values of a parameter at which a wave is sought, which may be too slow or too quick to count
STRETCH, QUICKER = 1.5, 1.15  # a further factor, and the least by which it changes the pace of a wave that is its own
BETWEEN = (0.17, 0.41, 0.63, 0.86)  # powers of that factor, along which its pace must change steadily, unlike an alias
FEWEST_CROSSINGS = 4
VISIBLE = 1e-3  # of the largest slope: the least whose sign counts


class Pitch(NamedTuple):
    power: int  # 1 for a frequency, and -1 for a period
    value: float  # that gives one period across the data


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


def _size(values: np.ndarray) -> float:
    return float(abs(values).max(initial=0.0))


class Probe:
    """The model around one point. ``rises`` are over ``steps``, of the parameters that have an effect there."""

    def __init__(self, values: Values, params: np.ndarray, bounds: np.ndarray, rungs: int = 1) -> None:
        self.rungs = rungs  # to either side
        self.values, self.params, self.bounds, self.base = values, params, bounds, values(params)
        # A probe is read again with each later one, and the model may be slow.
        self._gains, self.pitches = dict[tuple[int, int], float](), dict[int, Pitch | None]()
        self.steps, self.rises = dict[int, float](), dict[int, np.ndarray]()
        for index in np.flatnonzero(bounds[LOWER] < bounds[UPPER]).tolist() if np.isfinite(self.base).all() else ():
            self._find_step(index, *(bounds[LOWER:, index] - params[index]))

    def _rise(self, *indices: int) -> np.ndarray:
        params = self.params.copy()
        for index in indices:
            params[index] += self.steps[index]
        return np.asarray(self.values(params) - self.base)

    def _find_step(self, index: int, below: float, above: float) -> None:
        """With room for two of them. A parameter near zero gives no hint of its units."""
        for size in (abs(self.params[index]), abs(self.params[index]) + 1.0):
            self.steps[index] = min(STEP * size, above / 2) if above >= -below else max(-STEP * size, below / 2)
            if FELT * _size(self.base) < _size(rise := self._rise(index)) < math.inf:
                self.rises[index] = rise
                return

    def gain(self, first: int, second: int) -> float | None:
        """By which a step of one multiplies the other's effect. NaN if that changes shape, and None without one."""
        if first not in self.rises or second not in self.rises:
            return None
        if (first, second) not in self._gains:
            one, other = self.rises[first], self.rises[second]
            bend, rounding = self._rise(first, second) - one - other, STRAIGHT * max(_size(one), _size(other))
            self._gains[second, first] = _gain(one, bend, rounding)
            self._gains[first, second] = _gain(other, bend, rounding)
        return self._gains[first, second]


def _gain(rise: np.ndarray, bend: np.ndarray, rounding: float) -> float:
    if _size(bend) <= rounding:
        return 1.0
    share = float(bend[top := abs(rise).argmax()] / rise[top])
    return 1 + share if _size(bend - share * rise) <= rounding else math.nan


def _cycles(probe: Probe, index: int, value: float, axis: np.ndarray) -> float:
    """The periods across the data of the parameter's effect at that value. NaN if too few, or too many to count."""
    here, ahead, (lower, upper) = probe.params.copy(), probe.params.copy(), probe.bounds[LOWER:, index]
    here[index], step = value, min(FELT * abs(value), (upper - lower) / 2)
    ahead[index] = value + step if value + step <= upper else value - step
    slope = probe.values(ahead) - probe.values(here)
    visible = abs(slope) > VISIBLE * _size(slope)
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


def _is_place(probe: Probe, index: int, amplitude: int, axis: np.ndarray) -> bool:
    """Whether a little more of it shifts the shape that the amplitude scales by as much along the axis."""
    if index not in probe.rises or amplitude not in probe.rises:
        return False
    step, params = probe.steps[index], probe.params.copy()
    shift = math.copysign(min(SHIFT * (axis[-1] - axis[0]), abs(step)), step)
    params[index] += shift
    shape = probe.rises[amplitude] * (params[amplitude] / probe.steps[amplitude])
    expected = np.interp(axis - shift, axis, shape) - shape
    return _size((probe.values(params) - probe.base - expected)[1:-1]) < 0.5 * _size(expected)


def _is_phase(probe: Probe, index: int) -> bool:
    """Whether a whole turn of it changes nothing."""
    params = probe.params.copy()
    params[index] += math.tau
    if index not in probe.rises or params[index] > probe.bounds[UPPER, index]:
        return False
    return _size(probe.values(params) - probe.base) < STRAIGHT * _size(probe.rises[index])


def _bits(indices: Iterable[int]) -> int:
    return sum(1 << index for index in set(indices))


def _coupled(probes: list[Probe], index: int, others: Iterable[int]) -> list[int]:
    """Those whose effect a step of it changes. One that is coupled to itself is not linear."""
    return [other for other in others if any(probe.gain(index, other) not in (1, None) for probe in probes)]


def _keeps_shape(probes: list[Probe], index: int, other: int) -> bool:
    """That of the other's effect."""
    return not any(math.isnan(probe.gain(index, other) or 0.0) for probe in probes)


def _are_same_gains(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=SAME_GAIN) or (math.isnan(one) and math.isnan(other))


def _are_mixed_alike(probes: list[Probe], mixing: list[int], first: int, second: int) -> bool:
    pairs = ((probe.gain(index, first), probe.gain(index, second)) for probe in probes for index in mixing)
    return all(_are_same_gains(one, other) for one, other in pairs if one is not None and other is not None)


def _parts(probes: list[Probe], mixing: list[int], shaping: list[int]) -> list[int]:
    """Parameters of one part gain alike from each that mixes. That belongs to the part that it singles out, if any."""
    groups: dict[int, int] = {}  # by their first parameter
    for index in shaping:
        first = next((first for first in groups if _are_mixed_alike(probes, mixing, first, index)), index)
        groups[first] = groups.get(first, 0) | 1 << index
    reached = {index: _coupled(probes, index, groups) for index in mixing}
    crowds, parts = Counter(chain(*reached.values())), set[int]()
    for index, firsts in reached.items():
        scaled = [first for first in firsts if _keeps_shape(probes, index, first)]
        fewest = min((crowds[first] for first in scaled or firsts), default=0)
        parts.update(scaled)
        if len(own := [first for first in scaled or firsts if crowds[first] == fewest]) == 1:
            groups[own[0]] |= 1 << index
            parts.update(own)
    return [groups[first] for first in sorted(parts)]


def _shapes(probes: list[Probe], straight: list[int], curved: list[int]) -> dict[int, list[int]]:
    """For each parameter that can be solved out, the curved ones of the shape that it scales."""
    shapes: dict[int, list[int]] = {}
    for index in straight:
        if not _coupled(probes, index, shapes):
            shapes[index] = _coupled(probes, index, curved)
    return shapes


def _places(probes: list[Probe], shapes: dict[int, list[int]], axis: np.ndarray) -> int:
    pairs = [(index, amplitude) for amplitude, shape in shapes.items() for index in shape]
    return _bits(pair[0] for pair in pairs if any(_is_place(probe, *pair, axis) for probe in probes))


def _phases(probes: list[Probe], curved: list[int]) -> int:
    return _bits(index for index in curved if any(_is_phase(probe, index) for probe in probes))


def _is_exchangeable(probe: Probe, first: Twin, second: Twin) -> bool:
    """Whether the values stay as they are, though each of those parameters has an effect."""
    params, own = probe.params.copy(), first.parameters + second.parameters
    params[own] = params[second.parameters + first.parameters]
    if first.share:
        params[first.share.parameter] = 1 - params[first.share.parameter]
    allowed = ((probe.bounds[LOWER] <= params) & (params <= probe.bounds[UPPER])).all()
    if not (allowed and probe.rises.keys() >= set(own)) or np.array_equal(params, probe.params):
        return False
    return _size(probe.values(params) - probe.base) < STRAIGHT * max(_size(probe.rises[index]) for index in own)


def _twins(probes: list[Probe], parts: list[int], mixing: int, places: int) -> Iterator[tuple[Twin, Twin]]:
    """Parts whose parameters pair up in the order of their roles. One that mixes and is in no part may be a share."""
    lists = [sorted(indices_of(part), key=lambda j: (mixing >> j & 1, not places >> j & 1)) for part in parts]
    shares = [None, *(Share(index, 0) for index in indices_of(mixing & ~sum(parts)))]
    for first, second in combinations(lists, 2):
        keys = (_bits(first) & ~mixing).bit_count()
        for share in shares if len(first) == len(second) else ():
            pair = Twin(first, keys, [], share), Twin(second, keys, [], share)
            if any(_is_exchangeable(probe, *pair) for probe in probes):
                yield pair
                break


def _amplitudes(shapes: dict[int, list[int]], straight: list[int]) -> tuple[int, ...]:
    """Those that scale one shape go together. One that is linear but cannot be solved out is a modulation's depth."""
    amplitudes = dict[int, int]()
    for index, shape in shapes.items():
        amplitudes[_bits(shape)] = amplitudes.get(_bits(shape), 0) | 1 << index
    amplitudes.pop(0, 0)
    return (*amplitudes.values(), *(1 << index for index in straight if index not in shapes))


def _waves(probes: list[Probe], curved: list[int], axis: np.ndarray) -> tuple[int, tuple[tuple[int, Pitch], ...]]:
    """The phases and the pitches. The phase of a chirp seems to change its pace."""
    pitches = [(index, pitch) for index in curved if (pitch := _pitch(probes, index, axis))]
    phases = _phases(probes, curved) if pitches else 0
    return phases, tuple((index, pitch) for index, pitch in pitches if not phases >> index & 1)


def read_probes(probes: list[Probe], axis: np.ndarray) -> Probed:
    felt = sorted({index for probe in probes for index in probe.rises})
    curved = [index for index in felt if _coupled(probes, index, [index])]
    straight = [index for index in felt if index not in curved]
    mixing = [index for index in felt if _keeps_shape(probes, index, index)]
    shapes, parts = _shapes(probes, straight, curved), _parts(probes, mixing, sorted(set(felt) - set(mixing)))
    places, (phases, pitches) = _places(probes, shapes, axis), _waves(probes, curved, axis)
    twins = tuple(_twins(probes, parts, _bits(mixing), places & ~phases))
    return Probed(
        _bits(shapes), _bits(mixing), _amplitudes(shapes, straight), tuple(parts), places, phases, pitches, twins
    )
