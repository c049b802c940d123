"""The terms and factors of a model with no graph, and which of them can change places."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from itertools import chain, combinations

import numpy as np

from ...graph.parts import indices_of
from ...graph.twins import Share, Twin
from ...records.layouts import LOWER, UPPER
from .probes import STRAIGHT, Probe, as_bits, coupled, keeps_shape, size_of

SAME_GAIN = 1e-3  # of a step on the effects of two parameters of one part


def _are_same_gains(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=SAME_GAIN) or (math.isnan(one) and math.isnan(other))


def _are_mixed_alike(probes: list[Probe], mixing: list[int], first: int, second: int) -> bool:
    pairs = ((probe.gain(index, first), probe.gain(index, second)) for probe in probes for index in mixing)
    return all(_are_same_gains(one, other) for one, other in pairs if one is not None and other is not None)


def parts_in(probes: list[Probe], mixing: list[int], shaping: list[int]) -> list[int]:
    """Parameters of one part gain alike from each that mixes. That belongs to the part that it singles out, if any."""
    groups: dict[int, int] = {}  # by their first parameter
    for index in shaping:
        first = next((first for first in groups if _are_mixed_alike(probes, mixing, first, index)), index)
        groups[first] = groups.get(first, 0) | 1 << index
    reached = {index: coupled(probes, index, groups) for index in mixing}
    crowds, parts = Counter(chain(*reached.values())), set[int]()
    for index, firsts in reached.items():
        scaled = [first for first in firsts if keeps_shape(probes, index, first)]
        fewest = min((crowds[first] for first in scaled or firsts), default=0)
        parts.update(scaled)
        if len(own := [first for first in scaled or firsts if crowds[first] == fewest]) == 1:
            groups[own[0]] |= 1 << index
            parts.update(own)
    return [groups[first] for first in sorted(parts)]


def _is_exchangeable(probe: Probe, first: Twin, second: Twin) -> bool:
    """Whether the values stay as they are, though each of those parameters has an effect."""
    params, own = probe.params.copy(), first.parameters + second.parameters
    params[own] = params[second.parameters + first.parameters]
    if first.share:
        params[first.share.parameter] = 1 - params[first.share.parameter]
    allowed = ((probe.bounds[LOWER] <= params) & (params <= probe.bounds[UPPER])).all()
    if not (allowed and probe.rises.keys() >= set(own)) or np.array_equal(params, probe.params):
        return False
    return size_of(probe.values(params) - probe.base) < STRAIGHT * max(size_of(probe.rises[index]) for index in own)


def twins_in(probes: list[Probe], parts: list[int], mixing: int, places: int) -> Iterator[tuple[Twin, Twin]]:
    """Parts whose parameters pair up in the order of their roles. One that mixes and is in no part may be a share."""
    lists = [sorted(indices_of(part), key=lambda j: (mixing >> j & 1, not places >> j & 1)) for part in parts]
    shares = [None, *(Share(index, 0) for index in indices_of(mixing & ~sum(parts)))]
    for first, second in combinations(lists, 2):
        keys = (as_bits(first) & ~mixing).bit_count()
        for share in shares if len(first) == len(second) else ():
            pair = Twin(first, keys, [], share), Twin(second, keys, [], share)
            if any(_is_exchangeable(probe, *pair) for probe in probes):
                yield pair
                break
