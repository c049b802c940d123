"""The quantities and masked arrays of astropy and pint, taken apart into numbers and a unit.

Neither package is imported: an object of theirs shows that it is loaded already.
"""

from __future__ import annotations

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from ..graph.traced_values import NUMBERS
from .stored_arrays import streamed

BARE = frozenset({np.ndarray, type(None), float, int, np.float64})  # types that hold numbers and nothing else
# The length over which a conversion's slope is taken: so long that the offset of °C leaves no rounding in it.
LONG_STEP = 2.0**70


class Unit(ABC):
    """``computes`` says whether arithmetic on its array heeds it, as on a quantity but not on a table's column."""

    name: str
    computes = True
    stripper: str  # the method that gives a quantity's numbers in a named unit
    field: str  # the attribute that holds them as they are

    @abstractmethod
    def attach(self, values: Any) -> Any:
        """A quantity."""

    @abstractmethod
    def named(self, name: str) -> Unit:
        """Another unit of the same package."""

    @abstractmethod
    def root(self) -> Unit:
        """That of a standard error, if this is a variance's."""

    @abstractmethod
    def factors(self) -> set[str]:
        """The named units of which it is a product of powers."""

    @abstractmethod
    def is_angle(self) -> bool: ...

    @abstractmethod
    def _convert(self, values: Any, target: Any) -> Any: ...

    @abstractmethod
    def _of_differences(self, other: Any) -> Unit:
        """The unit of a difference of two values in ``other``, such as kelvins for °C."""

    def _express(self, conversion: Callable[[], Any], target: Unit, name: str) -> Any:
        if type(target) is not type(self):
            raise ValueError(f"{name} has a unit of another package than the data have; use astropy or pint for both")
        try:
            return conversion()
        except (TypeError, ValueError, AttributeError):
            raise ValueError(f"{name} is in {self}, which cannot be converted to the data's {target}") from None

    def values_in(self, target: Unit, values: Any, name: str) -> Any:
        if self == target:
            return values
        numbers = np.asarray(np.ma.getdata(values), float)
        numbers = np.asarray(self._express(lambda: self._convert(numbers, target), target, name))
        return np.ma.array(numbers, mask=values.mask) if np.ma.isMaskedArray(values) else numbers

    def errors_in(self, target: Unit, values: Any, name: str, power: int = 1) -> Any:
        """An error is a difference, which takes a conversion's slope and not its offset."""

        def slope() -> float:
            ours, theirs = self._of_differences(self), self._of_differences(target)
            with np.errstate(all="ignore"):
                zero, one, two = ours._convert(np.array([0, LONG_STEP, 2 * LONG_STEP]), theirs)
            if not (math.isfinite(two) and math.isclose(two - one, one - zero) and one > zero):
                raise ValueError("the conversion is not linear")
            return float((one - zero) / LONG_STEP)

        return values if self == target else values * np.float64(self._express(slope, target, name)) ** power

    def is_rival(self, other: Unit) -> bool:
        """Whether the two measure the same thing by different numbers, as m and km do."""
        try:
            converted = self.values_in(other, np.array([1.0, 2.0]), "")
        except ValueError:
            return False
        return self.is_angle() == other.is_angle() and not np.allclose(converted, (1, 2), 1e-12, 0)

    @property
    def is_one(self) -> bool:
        """Whether it is no unit at all. Percent, degrees and km/m are units."""
        return self.name in ("", "dimensionless")

    def conversion(self, name: str, target: str | None = None) -> str:
        """What to write for the numbers of a quantity."""
        quantity = name if self.computes else f"{name}.quantity"
        return f"{quantity}.{self.stripper}({self.name if target is None else target!r})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name or "no unit"


class AstropyUnit(Unit):
    stripper, field = "to_value", "value"

    def __init__(self, unit: Any, computes: bool = True) -> None:
        self.unit, self.name, self.computes = unit, str(unit), computes

    def attach(self, values: Any) -> Any:
        return sys.modules["astropy.units"].Quantity(values, self.unit, subok=True)

    def named(self, name: str) -> Unit:
        own = {str(base): base for base in (self.unit, *getattr(self.unit, "bases", ()))}  # which need not be enabled
        return AstropyUnit(own[name] if name in own else sys.modules["astropy.units"].Unit(name))

    def root(self) -> Unit:
        return AstropyUnit(self.unit**0.5)

    def factors(self) -> set[str]:
        plain = getattr(self.unit, "scale", None) == 1
        return set(map(str, self.unit.bases)) if plain else {self.name}

    def is_angle(self) -> bool:
        return bool(self.unit.is_equivalent("radian", None))

    def _convert(self, values: Any, target: Any) -> Any:
        return self.unit.to(target.unit, values, sys.modules["astropy.units"].temperature())

    def _of_differences(self, other: Any) -> Unit:
        return AstropyUnit(getattr(other.unit, "function_unit", other.unit))  # mag, for AB magnitudes


class PintUnit(Unit):
    """It is known by its name, which any registry that defines it can read. A pickle holds nothing else."""

    stripper, field = "m_as", "magnitude"

    def __init__(self, name: str, quantity: Any = None) -> None:
        self.name, self.quantity = name, quantity  # the registry's class

    def __reduce__(self) -> tuple[Any, ...]:
        return PintUnit, (self.name,)

    @classmethod
    def of(cls, value: Any) -> PintUnit:
        return cls(format(value.units, "D"), type(value))

    def attach(self, values: Any) -> Any:
        return self.quantity(values, self.name)

    def named(self, name: str) -> Unit:
        return PintUnit(name, self.quantity)

    def root(self) -> Unit:
        return self.of(self._of_differences(self).attach(1.0) ** 0.5)

    def factors(self) -> set[str]:
        return {name.removeprefix("delta_") for name, _ in self.attach(1.0).unit_items()}

    def is_angle(self) -> bool:
        return self.of(self.attach(1.0).to_root_units()).name == "radian"

    def _convert(self, values: Any, target: Any) -> Any:
        return self.attach(values).m_as(target.name)

    def _of_differences(self, other: Any) -> Unit:
        one = self.quantity(1.0, other.name)
        return self.of(one - one)


class Measured:
    """A part of a quantity that has been unwrapped already, such as a column of a matrix."""

    def __init__(self, numbers: np.ndarray, unit: Unit) -> None:
        self.numbers, self.unit = numbers, unit
        self.shape, self.ndim, self.size = numbers.shape, numbers.ndim, numbers.size


Opened = tuple[Any, Unit | None]


def _open_measured(value: Any, name: str, errors: bool) -> Opened:
    return value.numbers, value.unit


def _open_astropy(value: Any, name: str, errors: bool) -> Opened:
    numbers = value.unmasked if hasattr(value, "unmasked") else value if isinstance(value, np.ndarray) else value.data
    numbers, mask, unit = np.asarray(numbers), getattr(value, "mask", None), getattr(value, "unit", None)
    if numbers.dtype.names:
        return value, None
    if mask is not None:
        numbers = np.ma.array(numbers, mask=mask)
    return numbers, None if unit is None else AstropyUnit(unit, hasattr(value, "to_value"))


def _open_pint(value: Any, name: str, errors: bool) -> Opened:
    return unwrap(value.magnitude, name)[0], PintUnit.of(value)


def _in_memory(numbers: Any, unit: Unit | None) -> Opened:
    """NumPy would compute a Dask array too, but drop its chunks' masks."""
    return numbers.compute() if _opener(type(numbers)) is _open_chunks else numbers, unit


def _open_items(items: Any, name: str, errors: bool) -> Opened:
    """A list or a tuple as one array, in the unit of its first item, if some item has a unit or a mask."""
    if not any(map(_opener, set(map(type, items)) - NUMBERS)):
        return items, None
    pairs = [_in_memory(*unwrap(item, name, errors)) for item in items]
    if all(numbers is item and not np.ma.isMaskedArray(item) for item, (numbers, _) in zip(items, pairs, strict=True)):
        return items, None
    return _stack(pairs, name, errors)


def _in_first_unit(pairs: list[Opened], name: str, errors: bool) -> Opened:
    first, rows = next((unit for _, unit in pairs if unit is not None), None), []
    for numbers, unit in pairs:
        if first is not None and unit is not None:
            numbers = (unit.errors_in if errors else unit.values_in)(first, numbers, f"an item of {name}")
        elif first is not None and not first.is_one and numbers is not np.ma.masked:
            raise ValueError(f"{name} mixes quantities with bare numbers; give every item a unit")
        rows.append(numbers)
    return rows, first


def in_one_unit(items: Any, name: str, errors: bool) -> Opened:
    """A list of the numbers of each, in the unit of the first."""
    return _in_first_unit([_in_memory(*unwrap(item, name, errors)) for item in items], name, errors)


def _stack(pairs: list[Opened], name: str, errors: bool) -> Opened:
    rows, first = _in_first_unit(pairs, name, errors)
    rows = [np.asanyarray(row) for row in rows]
    if len({row.shape for row in rows}) > 1:
        raise ValueError(f"{name} has rows of different lengths; give every row the same length")
    return (np.ma.stack(rows) if any(map(np.ma.isMaskedArray, rows)) else np.array(rows)), first


def _open_objects(value: Any, name: str, errors: bool) -> Opened:
    if value.dtype != object or not value.ndim:
        return value, None
    numbers, unit = _open_items(items := value.tolist(), name, errors)
    return (value, None) if numbers is items else (numbers, unit)


def _open_holder(value: Any, name: str, errors: bool) -> Opened:
    """A pandas or xarray object, which loses its labels only if it holds something else to open."""
    if hasattr(type(value), "variable"):
        held = value.data
    elif value.ndim == 1:
        held = value.values if isinstance(value.dtype, np.dtype) else getattr(value.array, "quantity", None)
    else:
        held = value.to_numpy(object) if any(dtype.kind == "O" for dtype in value.dtypes) else None
    numbers, unit = unwrap(held, name, errors)
    return (value, None) if numbers is held else (numbers, unit)


def _numbers_of(block: Any) -> Any:
    return unwrap(block, "a block")[0]


def _open_chunks(value: Any, name: str, errors: bool) -> Opened:
    numbers, unit = unwrap(value._meta, name)
    return (value, None) if numbers is value._meta else (value.map_blocks(_numbers_of, meta=numbers), unit)


def _open_stored(value: Any, name: str, errors: bool) -> Opened:
    return streamed(value, name), None


def _keep_mask(value: Any, name: str, errors: bool) -> Opened:
    return value, None


_OPENERS: dict[type, Any] = {list: _open_items, tuple: _open_items, np.ndarray: _open_objects, Measured: _open_measured}
# For other types: the package of one of its bases, an attribute that marks it, and its opener.
_FOREIGN_OPENERS = (
    ("astropy", "__array_finalize__", _open_astropy),
    ("astropy", "uncertainty", _open_astropy),
    ("pint", "magnitude", _open_pint),
    ("pandas", "iloc", _open_holder),
    ("xarray", "variable", _open_holder),
    ("dask", "map_blocks", _open_chunks),
    ("h5py", "ndim", _open_stored),
    ("zarr", "chunks", _open_stored),
    ("numpy", "mask", _keep_mask),
)


def _find_opener(kind: type) -> Callable[[Any, str, bool], Opened] | None:
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    found = (opener for package, mark, opener in _FOREIGN_OPENERS if package in packages and hasattr(kind, mark))
    return next(found, _OPENERS.get(kind))


_opener: Callable[[type], Any] = lru_cache(maxsize=256)(_find_opener)


def unwrap(value: Any, name: str, errors: bool = False) -> Opened:
    """The numbers, as a NumPy masked array if they have a mask, and their unit. What has neither comes back itself.

    ``errors`` says that the values are differences, should items in several units have to be brought to one.
    """
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value, None
    opener = _opener(type(value))
    return (value, None) if opener is None else opener(value, name, errors)


def unwrap_data(value: Any, name: str) -> Opened:
    """As `unwrap`, but lists of floats become arrays, so that their items are looked at only once."""
    if type(value) in (list, tuple) and value:
        nested = type(value[0]) is list and set(map(type, value)) == {list} and len(set(map(len, value))) == 1
        items = list(chain.from_iterable(value)) if nested else value
        if set(map(type, items)) == {float}:
            numbers = np.fromiter(items, float, len(items))
            return numbers.reshape(len(value), -1) if nested else numbers, None
    return unwrap(value, name)


def holds_quantities(value: Any) -> bool:
    """Whether it is a table of astropy's, or a dict with a quantity in it."""
    if isinstance(value, dict):
        return any(_opener(type(item)) in (_open_astropy, _open_pint) for item in value.values())
    return type(value).__module__.startswith("astropy.table")


def without_unit(value: Any, name: str) -> Any:
    """The numbers of a value whose unit, if it had one, nothing could be converted to."""
    numbers, unit = unwrap(value, name)
    if unit is not None and not unit.is_one:
        raise ValueError(
            f"{name} is in {unit}, which the data's units do not account for; pass its numbers in the unit that the "
            f"model works in, as in {unit.conversion(name)}"
        )
    return numbers
