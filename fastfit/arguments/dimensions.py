"""Whether a model means the same on bare numbers as on the quantities that the caller gave."""

from __future__ import annotations

import math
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


def _is_angle_but_no_radian(unit: Unit | None) -> bool:
    if unit is None or unit.is_one:
        return False
    try:
        return bool(unit.values_in(unit.named("radian"), 1.0, "") != 1)
    except ValueError:
        return False


def _takes_radians(read: Callable[[Any], Any], x: Any, place: int | None) -> bool:
    """Whether the value depends on a predictor, and repeats when that grows by 2π."""

    def moved(step: float) -> Any:
        if place is None:
            return read(x + step)
        return read(as_argument(tuple(row + step * (index == place) for index, row in enumerate(x))))

    here, turned = moved(0), moved(2 * math.pi)
    return turned is not None and not _differ(here, turned) and _differ(here, moved(1))


def _conversion(unit: Unit, name: str) -> str:
    """Into the unit in which functions such as cos and exp take their argument, if there is one."""
    for target in ("", "radian"):
        with suppress(ValueError):
            unit.values_in(unit.named(target), 1.0, "")
            return unit.conversion(name, target or "1")
    return unit.conversion(name)


def _refuse_x(units: Units) -> None:
    named = [(f"x[{index}]" if units.apart else "x", unit) for index, unit in enumerate(units.x) if unit is not None]
    raise ValueError(
        f"the model is fitted on bare numbers, and gives other values on those than on x in "
        f"{' and '.join(str(unit) for _, unit in named)}; pass the numbers in the units that it expects, as in "
        f"{', '.join(_conversion(unit, name) for name, unit in named)}"
    )


def _compare(model: Any, units: Units, x: Any, has_bare_x: bool, params: np.ndarray) -> bool:
    """Raise if the readings differ. False if the model gives nothing to compare on this x."""
    inner = model.func if type(model) is Gapped else model

    def read(reading: _Reading, x: Any) -> np.ndarray | None:
        return values_or_none(model.around(reading) if type(model) is Gapped else reading, x, params)

    as_fitted = _Reading(inner, units, False, False)
    if (fitted := read(as_fitted, x)) is None:
        return False
    attached = has_bare_x and any(units.x) and (given := read(_Reading(inner, units, True, False), x)) is not None
    if attached and _differ(fitted, given):
        _refuse_x(units)
    for place, unit in enumerate(units.x if has_bare_x else ()):  # cos(x - phase) cannot be tried on quantities
        place_in_x = place if units.apart else None
        if _is_angle_but_no_radian(unit) and _takes_radians(lambda x: read(as_fitted, x), x, place_in_x):
            _refuse_x(units)
    as_meant = _Reading(inner, units, attached, True)
    if _differ(fitted, read(as_meant, x)) and as_meant.unit is not None:
        if units.y is None or units.y.is_one:
            _refuse_x(units)
        assert units.y is not None
        raise ValueError(
            f"the model returns {as_meant.unit} but y is in {units.y}, and it is fitted on bare numbers; pass "
            f"{units.y.conversion('y', as_meant.unit.name)}, or x and y as bare numbers if a parameter converts them"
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
    units, has_bare_x = data.units, data.original is None and data.x is not None
    params = probes_from(start)[-1]  # none is zero, which astropy would add to any unit
    with warnings.catch_warnings(action="ignore"):
        sample = _sample_of(data)
        if sample is None or not _compare(model, units, sample, has_bare_x, params):
            _compare(model, units, data.concrete(), has_bare_x, params)
    units.checked = True
