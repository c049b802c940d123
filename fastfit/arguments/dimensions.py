"""Whether a model means the same on bare numbers as on the quantities that the caller gave."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..engine.measurements import Data, as_argument
from ..engine.subsample import sample_indices
from .gaps import Gapped, probes_from, values_or_none
from .quantities import Unit, unwrap
from .units import Units

SAMPLE = 4096  # points of large data on which the model is compared
TRIGONOMETRY = (np.sin, np.cos, np.tan)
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


def _differ(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    if first is None or second is None or first.shape != second.shape:
        return False
    size = abs(first[np.isfinite(first)]).max(initial=0)
    return not np.allclose(first, second, 0, AGREEMENT * size, equal_nan=True)


class _Angles:
    """A model on bare x with one predictor moved, which notes the arguments of its sines, cosines and tangents."""

    def __init__(self, model: Any, place: int | None, step: float) -> None:
        self.model, self.place, self.step = model, place, step
        self.seen: list[np.ndarray] = []

    def __call__(self, x: Any, *params: Any) -> Any:
        seen = self.seen

        class Watched(np.ndarray):
            def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
                if context and context[0] in TRIGONOMETRY:
                    seen.append(np.array(context[1][0]))
                return super().__array_wrap__(array, context, return_scalar)

        for row in (x,) if self.place is None else (x[self.place],):
            row += self.step  # it is a copy
        watched = tuple(row.view(Watched) for row in x) if type(x) is tuple else x.view(Watched)
        return unwrap(self.model(watched, *params), "the model's value")[0]


def _takes_radians(model: Any, read: Callable[[Any], Any], place: int | None) -> bool:
    """Whether an angle grows by a multiple of 1/2 as a predictor grows by 1. After a conversion it would not."""
    before, after = _Angles(model, place, 0), _Angles(model, place, 1)
    read(before)
    read(after)
    pairs = zip(before.seen, after.seen, strict=False)
    halves = [2 * (second - first) for first, second in pairs if first.shape == second.shape and first.size]
    return any(np.allclose(each, np.rint(each), 0, AGREEMENT) and np.rint(each).all() for each in halves)


def _conversion(unit: Unit, name: str) -> str:
    """Into the unit in which functions such as cos and exp take their argument, if there is one."""
    try:
        unit.values_in(unit.named(target := "radian" if unit.is_angle() else ""), 1.0, "")
    except ValueError:
        return unit.conversion(name)
    return unit.conversion(name, target)


def _refuse_x(units: Units, fault: str = "gives other values on those than on") -> None:
    named = [(f"x[{index}]" if units.apart else "x", unit) for index, unit in enumerate(units.x) if unit is not None]
    raise ValueError(
        f"the model is fitted on bare numbers, and {fault} x in {' and '.join(str(unit) for _, unit in named)}; "
        f"write it for numbers, and pass those in the units that it expects, as in "
        f"{', '.join(_conversion(unit, name) for name, unit in named)}"
    )


def _check_angles(model: Any, data: Data, read: Callable[[Any], Any]) -> None:
    """This finds cos(x - phase), which cannot be tried on quantities since the phase has no unit."""
    units, stacked = data.units, type(data.x) is tuple
    for place, unit in enumerate(units.x if units.apart or not stacked else units.x * len(data.x)):
        needs_conversion = unit is not None and unit.is_angle() and unit != unit.named("radian")
        if needs_conversion and _takes_radians(model, read, place if stacked else None):
            _refuse_x(units)


def _compare(model: Any, data: Data, x: Any, params: np.ndarray) -> bool:
    """Raise if the readings differ. False if the model gives nothing to compare on this x."""
    inner, units = model.func if type(model) is Gapped else model, data.units
    stripped = data.original is None and data.x is not None and any(units.x)

    def read(reading: Any) -> np.ndarray | None:
        return values_or_none(model.around(reading) if type(model) is Gapped else reading, x, params)

    fitted = read(_Reading(inner, units, False, False))
    given = read(_Reading(inner, units, True, False)) if stripped else None
    if fitted is None:
        if given is not None:
            _refuse_x(units, "fails on those, but not on")
        return False
    if _differ(fitted, given):
        _refuse_x(units)
    if stripped:
        _check_angles(inner, data, read)
    as_meant = _Reading(inner, units, given is not None, True)
    if _differ(fitted, read(as_meant)) and (unit := as_meant.unit) is not None:
        mend = f"pass {units.y.conversion('y', unit.name)}" if units.y else f"return {unit.conversion('value', '')}"
        raise ValueError(
            f"the model returns {unit} but y is in {units.y or 'no unit'}, and it is fitted on bare numbers; {mend}, "
            "or pass x and y as bare numbers if a parameter converts them"
        )
    return True


def _sample_of(data: Data) -> Any:
    rows = data.x if type(data.x) is tuple else (data.x,)
    if data.copied or data.original is not None or any(row is None or row.size != data.y.size for row in rows):
        return None
    index = sample_indices(data.y.size, min(SAMPLE, data.y.size))
    rows = tuple(row.flat[index] for row in rows)
    return as_argument(rows if type(data.x) is tuple else rows[0])


def check_dimensions(model: Any, data: Data, start: np.ndarray) -> None:
    """Refuse a model whose values depend on the units being there. One that takes no quantities cannot differ."""
    params = probes_from(start)[-1]  # none is zero, which astropy would add to any unit
    with warnings.catch_warnings(action="ignore"):
        sample = _sample_of(data)
        if sample is None or not _compare(model, data, sample, params):
            _compare(model, data, data.concrete(), params)
    data.units.checked = True
