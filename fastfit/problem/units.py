"""The units of a fit: those of its x and y. The model gets bare numbers in them, and all else is converted to them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..graph.traced_values import NUMBERS
from .arrays import as_real, is_pandas, with_nan
from .quantities import BARE, Unit, holds_quantities, unwrap, unwrap_data, without_unit


def _errors_in(target: Unit | None, given: Any, name: str, variances: tuple[int, ...] | None = None) -> Any:
    """Bare errors are in the data's unit already. An array of the shape ``variances`` is a covariance matrix."""
    if target is None:
        return without_unit(given, name)
    numbers, unit = unwrap(given, name, errors=True)
    if unit is None:
        return numbers
    if np.shape(numbers) == variances:
        return unit.root().errors_in(target, numbers, f"the root of {name}, as a covariance matrix,", power=2)
    return unit.errors_in(target, numbers, name)


def _values_in(target: Unit | None, given: Any, name: str) -> Any:
    """With NaN where they are masked."""
    numbers, unit = (without_unit(given, name), None) if target is None else unwrap(given, name)
    if target is not None and unit is not None:
        numbers = unit.values_in(target, numbers, name)
    return with_nan(*as_real(numbers, name)) if np.ma.isMaskedArray(numbers) else numbers


class Units:
    """``x`` has an entry for each predictor if those came apart, and else one."""

    def __init__(self, x: tuple[Unit | None, ...] = (None,), y: Unit | None = None, apart: bool = False) -> None:
        self.x, self.y, self.apart = x, y, apart
        self.checked = False  # whether the model is known to mean the same without them

    def sigma(self, given: Any, name: str = "sigma", points: int = 1) -> Any:
        """Errors of y, or for that many points their covariance matrix."""
        return _errors_in(self.y, given, name, (points, points) if points > 1 else None)

    def sigma_x(self, given: Any) -> Any:
        if given is None or type(given) is float:
            return given
        if not self.apart and type(given) is tuple:  # perhaps for the rows of one array, which may not be alike
            return tuple(_errors_in(self.x[0], entry, "sigma_x") for entry in given)
        if not self.apart:
            return _errors_in(self.x[0], given, "sigma_x")
        if type(given) not in (tuple, list):
            if unwrap(given, "sigma_x")[1] is None:
                return given
            given = tuple(given) if np.ndim(given) else (given,) * len(self.x)
        if len(given) != len(self.x):
            return given  # to be refused with the other shapes
        return tuple(_errors_in(unit, entry, "sigma_x") for unit, entry in zip(self.x, given, strict=True))

    def new_x(self, given: Any) -> Any:
        """The x of a prediction, with NaN where it is masked."""
        if type(given) in BARE and getattr(given, "dtype", None) != np.dtype(object):
            return given
        listed = type(given) in (tuple, list)
        if len(set(self.x)) > 1 and (listed or unwrap(given, "x")[1] is not None):
            if len(given) != len(self.x):
                raise ValueError(f"x has {len(given)} predictors but the fit had {len(self.x)}")
            return tuple(_values_in(unit, row, "x") for unit, row in zip(self.x, given, strict=True))
        if type(given) is tuple or (listed and len(given) == len(self.x) > 1):
            return type(given)(_values_in(self.x[0], row, "x") for row in given)
        return _values_in(self.x[0], given, "x")

    def new_y(self, given: Any) -> Any:
        """Values of the curve, with NaN where they are masked."""
        return _values_in(self.y, given, "y")

    def parameters(self, given: Any, binding: bool = True) -> Any:
        """A start, bounds or fixed values, without units that are made of the data's own, as that of y.max() is.

        With x in mV and y in V, a parameter in either may be meant in the other. That matters if it is ``binding``.
        """
        if isinstance(given, Mapping):
            return {key: self.parameters(value, binding) for key, value in given.items()}
        if type(given) in (tuple, list):
            return type(given)(self.parameters(value, binding) for value in given)
        numbers, unit = unwrap(given, "a parameter")
        if unit is None:
            return given
        known = {name: each.named(name) for each in (*self.x, self.y) if each is not None for name in each.factors()}
        plain = {name for name, each in known.items() if not (binding and any(map(each.is_rival, known.values())))}
        return numbers if unit.factors() <= plain else given


NO_UNITS = Units()


def take_units(x: Any, y: Any, lists_predictors: Callable[[Any], bool]) -> tuple[Units, Any, Any]:
    """The units, and x and y without them. The function says, given y, whether each item of x has a unit of its own."""
    y, of_y = unwrap_data(y, "y")
    if type(x) in (tuple, list) and x and type(x[0]) not in NUMBERS and lists_predictors(y):
        rows, of_x = zip(*[unwrap_data(row, "x") for row in x], strict=True)
        return NO_UNITS if of_y is None and not any(of_x) else Units(of_x, of_y, True), type(x)(rows), y
    # A table goes to the model as it is.
    x, unit = (x, None) if is_pandas(x) and x.ndim > 1 else unwrap_data(x, "x")
    return NO_UNITS if of_y is unit is None and not holds_quantities(x) else Units((unit,), of_y), x, y
