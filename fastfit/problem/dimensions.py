"""Whether a model means the same on bare numbers as on the quantities or labelled arrays that the caller gave."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from ..evaluate.source import sample_indices
from ..graph.conversions import Followed
from ..graph.stand_ins import with_traceable_scalars
from ..graph.state import Snapshot
from ..graph.trace import Trace
from ..records.layouts import LOWER, START, UPPER
from .gaps import Gapped, is_built_in, probes_from, values_or_none
from .measurements import Data, rows_of, with_gaps_filled
from .pairing import differ, indexes_of, labelled_in, mismatch
from .quantities import Unit, unwrap
from .units import Units

SAMPLE = 4096  # points of large data on which the model is compared
TRIGONOMETRY = (np.sin, np.cos, np.tan)
DIVISORS = range(1, 13)  # of an angle, as in sin(x / 4). A conversion from degrees divides by 57.3
AGREEMENT = 1e-6  # of the largest value: above the rounding of float32, and below any ratio of two units


class _Reading:
    """The model's value as numbers, on bare x or on quantities, and as they stand or in the unit of y."""

    def __init__(self, model: Any, units: Units, attached: bool, converted: bool) -> None:
        self.model, self.units, self.attached, self.converted = model, units, attached, converted
        self.unit: Unit | None = None  # of the latest value

    def __call__(self, x: Any, *params: Any) -> Any:
        units = self.units
        if self.attached:
            rows = zip(units.x, x if units.apart else (x,), strict=True)
            x = tuple(unit.attach(row) if unit is not None and unit.computes else row for unit, row in rows)
            x = x if units.apart else x[0]
        numbers, self.unit = unwrap(self.model(x, *params), "the model's value")
        if self.converted and self.unit is not None and not self.unit.is_one:
            with suppress(ValueError):  # the parameters make up for a unit of another kind
                return self.unit.values_in(units.y or self.unit.named(""), numbers, "")
        return numbers


def _values_differ(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    if first is None or second is None or first.shape != second.shape:
        return False
    size = abs(first[np.isfinite(first)]).max(initial=0)
    return not np.allclose(first, second, 0, AGREEMENT * size, equal_nan=True)


def _angles(model: Any, read: Callable[[Any], Any], place: int | None, step: float) -> list[np.ndarray]:
    """The arguments of a model's sines, cosines and tangents, on bare x with one predictor moved by a step."""
    seen = []

    class Watched(Followed):
        def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
            if context and context[0] in TRIGONOMETRY:
                seen.append(np.array(context[1][0]))
            return super().__array_wrap__(array, context, return_scalar)

    def watching(x: Any, *params: Any) -> Any:
        moved = x if place is None else x[place]
        moved += step  # it is a copy
        watched = tuple(row.view(Watched) for row in x) if type(x) is tuple else x.view(Watched)
        return unwrap(model(watched, *params), "the model's value")[0]

    read(watching)
    return seen


def _takes_radians(model: Any, read: Callable[[Any], Any], place: int | None) -> bool:
    """Whether an angle grows by a simple fraction as a predictor grows by 1. After a conversion it would not."""
    pairs = zip(_angles(model, read, place, 0), _angles(model, read, place, 1), strict=False)
    slopes = [second - first for first, second in pairs if first.shape == second.shape and first.size]
    multiples = (divisor * slope for slope in slopes for divisor in DIVISORS)
    return any(np.rint(each).all() and np.allclose(each, np.rint(each), 0, AGREEMENT) for each in multiples)


def _conversion(unit: Unit, name: str, others: list[Unit]) -> str:
    """Into the unit in which functions such as cos and exp take their argument, or else the first of its kind."""
    try:
        unit.values_in(unit.named(target := "radian" if unit.is_angle() else ""), 1.0, "")
    except ValueError:
        target = next(other for other in others if other == unit or unit.is_rival(other)).name
    return unit.conversion(name, target)


def _refuse_x(units: Units, fault: str = "gives other values on those than on") -> None:
    named = {f"x[{index}]" if units.apart else "x": unit for index, unit in enumerate(units.x) if unit is not None}
    converted = ", ".join(_conversion(unit, name, list(named.values())) for name, unit in named.items())
    bare = ", ".join(f"{name}.{unit.field}" for name, unit in named.items())
    raise ValueError(
        f"the model is fitted on bare numbers, and {fault} x in {' and '.join(map(str, named.values()))}; pass the "
        f"numbers that it expects: {bare} if it or a parameter converts them, and otherwise {converted}"
    )


def _refuse_y(units: Units, returned: Unit) -> None:
    mend = f"pass {units.y.conversion('y', returned.name)}" if units.y else f"return {returned.conversion('value', '')}"
    raise ValueError(
        f"the model returns {returned} but y is in {units.y or 'no unit'}, and it is fitted on bare numbers; {mend}, "
        "or pass x and y as bare numbers if a parameter converts them"
    )


def _check_angles(model: Any, data: Data, read: Callable[[Any], Any]) -> None:
    """This finds cos(x - phase), which cannot be tried on quantities since the phase has no unit."""
    units, stacked = data.units, type(data.x) is tuple
    for place, unit in enumerate(units.x if units.apart or not stacked else units.x * len(data.x)):
        needs_conversion = unit is not None and unit.is_angle() and unit != unit.named("radian")
        if needs_conversion and _takes_radians(with_traceable_scalars(model), read, place if stacked else None):
            _refuse_x(units, "takes for radians the")


def _are_mixed(units: Units) -> bool:
    """Whether two quantities among the predictors measure the same thing in different units."""
    computing = [unit for unit in units.x if unit is not None and unit.computes]
    return any(first.is_rival(second) for first, second in combinations(computing, 2))


def _compare(model: Any, data: Data, x: Any, bounds: np.ndarray, as_scipy: bool) -> bool:
    """Raise if the readings differ. False if the model gives nothing to compare on this x."""
    inner, around = (model.func, model.around) if type(model) is Gapped else (model, lambda reading: reading)
    units = data.units
    stripped = data.original is None and data.x is not None and any(units.x)
    probe = probes_from(bounds[START])[-1]  # none is zero, which astropy would add to any unit

    def read(reading: Any, params: np.ndarray = probe) -> np.ndarray | None:
        return values_or_none(around(reading), x, params)

    fitted, mixed = read(_Reading(inner, units, False, False)), stripped and _are_mixed(units)
    given = read(_Reading(inner, units, True, False)) if mixed or (stripped and not as_scipy) else None
    if fitted is None:
        if given is not None:
            _refuse_x(units, "fails on those, but not on")
        return False
    if _values_differ(fitted, given):
        _refuse_x(units)
    if mixed and given is None:
        _refuse_x(units, "may mix up")
    if stripped:
        _check_angles(inner, data, partial(read, params=np.where(bounds[LOWER] < bounds[UPPER], probe, bounds[START])))
    as_meant = _Reading(inner, units, given is not None, True)
    if _values_differ(fitted, read(as_meant)) and as_meant.unit is not None:
        _refuse_y(units, as_meant.unit)
    return True


def _sample_of(data: Data) -> Data | None:
    rows = rows_of(data.x)
    if data.copied or data.original is not None or not rows or any(row.size != data.y.size for row in rows):
        return None
    index = sample_indices(data.y.size, min(SAMPLE, data.y.size))
    rows = tuple(row.flat[index] for row in rows)
    return Data(rows if type(data.x) is tuple else rows[0], np.empty(0), index.shape, True)


def check_dimensions(model: Any, data: Data, bounds: np.ndarray, as_scipy: bool = False) -> None:
    """Refuse a model whose values depend on the units being there.

    A built-in model is defined on numbers, and so is one that is written for SciPy, which strips a quantity.
    The latter is refused only if it takes degrees for radians, or mixes predictors in different units.
    """

    def compares_on(points: Data | None) -> bool:
        if points is None:
            return False
        x = (points if type(model) is Gapped else with_gaps_filled(points)).concrete()
        return _compare(model, data, x, bounds, as_scipy)

    with warnings.catch_warnings(action="ignore"):
        if not (is_built_in(model) or compares_on(_sample_of(data))):
            compares_on(data)
    data.units.checked = True


def check_alignment(model: Any, traced: Trace | None, given: Any, bare: Any, start: Any) -> None:
    """Refuse a model that would align x, as it was ``given``, with a labelled array that it captures.

    ``bare()`` is the x that it gets, which it would pair with that array by position.
    """
    if (traced is not None and traced.portable) or not (parts := labelled_in(given)):
        return
    ours = [index for part in parts for index in indexes_of(part)]
    theirs = [index for held in labelled_in(tuple(Snapshot(model).objects)) for index in indexes_of(held)]
    if any(differ(first, second) for first in ours for second in theirs):
        params, own = probes_from(start)[-1], given if type(given) is tuple else given.copy()
        with warnings.catch_warnings(action="ignore"):
            if _values_differ(values_or_none(model, bare(), params), values_or_none(model, own, params)):
                raise mismatch("x", "an array that the model captures")
