"""The tape for a model that is more than plain arithmetic: one that branches, loops, indexes or has further axes.

Equal steps are recorded once, so that the paths through the model share what they have in common, and so that two
values are the same if their indices are.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from . import array_functions, branches, loops, positions
from .complex_values import ComplexValue
from .dtypes import BOOL
from .grids import MOST_ENTRIES, Entries, Grid, elementwise, grid_of, has_axes, holds_objects, objects_of
from .interpretation import COLLECTED, ELEMENT, value_by_numpy
from .lengths import Length, shape_of
from .nodes import Recipe
from .operations import numpy_function
from .own_steps import OwnSteps, at_own_steps
from .refusals import (
    CONVERTS,
    COUPLES,
    MAX_STEPS,
    MOST_PIECES,
    NEEDS_ARRAY,
    NEEDS_DATA,
    PRINTS,
    TOO_LONG,
    Place,
)
from .rewriting import ARRAY, MOVES, ONE_POINT, PREDICTOR, TERM
from .tables import Table
from .traced_values import NUMBERS, TRACED, Field, Scalar, Stack, Traced
from .tracer import Tape

USUAL = NUMBERS | TRACED
UNKNOWN = MOVES | ONE_POINT | -TERM  # the traits of a value whose numbers cannot be computed now


class ThoroughTape(Tape):
    """``concrete()`` gives x as numbers. A ``literal`` tape leaves the model's own arrays and loops as they are."""

    doubtful = thorough = True
    loop: loops.Loop | None = None  # over the points, while it runs
    looped: Any = None  # the extent of the latest, on this path
    branch: Place | None = None  # the first, if the model has any
    may_branch = True
    is_careful = False  # whether a refusal is to be expected, so that the lines of the branches are worth noting
    pieces = 0  # keys on the points, on this path
    flows = 0  # integrations to one time that are written out
    sums = 0  # and bodies of solvers that are being recorded, one inside another
    doing = ""  # the name of the latest function of whole arrays

    def __init__(self, parameters: int, concrete: Callable[[], Any] | None, literal: bool) -> None:
        super().__init__(parameters)
        self.concrete, self.literal = concrete, literal
        self.points: tuple[int, ...] = ()  # the shape of x
        self.paths = branches.Paths({})
        self._indices: dict[Any, int] = {}  # of steps, constants and arrays
        self._traits = [MOVES] * parameters
        self._placeholders: dict[int, int] = {}
        self._numbers: dict[int, Any] = {}

    def record(self, step: tuple[Any, ...], shape: Any) -> Traced:
        index = self._indices.setdefault(step, self.next)
        if index == self.next:
            self.steps.append(step)
            self.next += 1
            if index > MAX_STEPS:
                self.refuse(TOO_LONG)
        value = Field() if shape else Scalar()
        value.tape, value.index, value.extent = self, index, shape
        return value

    def _shared(self, key: Any, make: Callable[[], Any]) -> int:
        if key not in self._indices:
            self._indices[key] = super().constant(make())
        return self._indices[key]

    def constant(self, value: Any) -> int:
        """Zeros differ by their sign, and NaN is not even equal to itself."""
        key = type(value), value if value and value == value else repr(value)
        if (index := self._indices.get(key)) is None:
            self.constants.append(float(value))
            index = self._indices[key] = -len(self.constants)
        return index

    def input(self, array: Any, predictor: int | None, shape: tuple[int, ...]) -> Traced:
        if predictor is not None:
            return super().input(array, predictor, shape)
        key = array.shape, array.dtype, hash(array.tobytes())
        if key not in self._indices:
            self._indices[key] = super().input(array, None, shape).index
            self.dtypes |= {self._indices[key]: BOOL} if array.dtype == BOOL else {}
        return self.view(self._indices[key], shape)

    def table(self, values: np.ndarray) -> Traced:
        values = np.asarray(values, float)
        return self.view(self._shared((Table, values.tobytes()), partial(Table, values)), ())

    def entry(self, values: np.ndarray, index: Traced) -> Traced:
        return self.record(("table_entry", self.table(values).index, index.index), index.extent)

    def placeholder(self, trait: int, place: int = 0) -> int:
        """A constant that stands for the number of a term, or for one of a solver's unknowns."""
        index = self._shared((TERM, trait, place), lambda: math.nan)
        self._placeholders[index] = trait
        return index

    def first_alike(self, index: int) -> int:
        """The first value that is computed in the same way."""
        return index

    def selection(self, mask: Traced) -> tuple[Any, ...]:
        return "selected", mask.index, mask.extent

    def traits(self, index: int) -> int:
        """What a value depends on."""
        if index < 0:
            return self._placeholders.get(index, 0)
        known = self._traits
        for operation, *operands in self.steps[len(known) - self.parameters : max(index + 1 - self.parameters, 0)]:
            traits = 0
            if operation == "input":
                traits = ARRAY if self.inputs[operands[0]][1] is None else ARRAY | PREDICTOR
            for each in () if operation in ("input", "number") else operands:
                traits |= known[each] if each >= 0 else self._placeholders.get(each, 0)
            if operation == ELEMENT:
                traits = traits & ~(ARRAY | PREDICTOR) | ONE_POINT
            known.append(traits & ~ONE_POINT | ARRAY | PREDICTOR if operation == COLLECTED else traits)
        return known[index]

    def has_axes(self, values: Any) -> bool:
        return any(map(has_axes, values))

    def is_points(self, length: int) -> bool:
        return bool(self.points) and length in (math.prod(self.points), max(self.points))

    # Values that hold no parameter, as numbers

    def read_data(self, value: Traced | None = None) -> None:
        """From here on the graph holds for this x alone."""
        if self.sums and value is not None:
            self.refuse(
                f"it calls {self.doing} across the points{COUPLES}", final=bool(self.traits(value.index) & MOVES)
            )
        if self.has_read or not self.inputs or self.inputs[0][1] is None:
            return
        if self.concrete is None or type(x := self.concrete()) not in (np.ndarray, tuple):
            self.refuse(NEEDS_DATA)
        rows = x if type(x) is tuple or x.shape != np.shape(self.inputs[0][0]) else [x]
        self.inputs[: len(rows)] = [(row, place) for place, row in enumerate(rows)]
        self.has_read = True

    def is_known(self, value: Any) -> bool:
        """Whether `known` can give its numbers."""
        if type(value) in TRACED:
            within = value.extent and value.extent[0] == "selected" and self.traits(value.extent[1])
            return not (self.traits(value.index) | (within or 0)) & UNKNOWN
        if type(value) in (list, tuple, Stack, ComplexValue) or holds_objects(value):
            parts = value.parts if type(value) is ComplexValue else value.flat if holds_objects(value) else value
            return all(map(self.is_known, parts))
        return type(value) is not Grid

    def known(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self.known, value))
        if type(value) is Stack or holds_objects(value):
            return np.array(self.known(value.rows if type(value) is Stack else value.tolist()))
        return self.numbers(value) if type(value) in TRACED else int(value) if type(value) is Length else value

    def numbers(self, value: Traced) -> Any:
        """They are read-only, since the traced array would not follow a write."""
        if not (self.open and self.is_known(value)):
            self.refuse(NEEDS_ARRAY if value.extent else CONVERTS)
        if value.extent and value.extent[0] == "selected":
            mask = self.view(*value.extent[1:])
            return self.numbers(self.view(value.index, mask.extent))[self.numbers(mask)]
        if value.index not in self._numbers:
            if self.traits(value.index) & PREDICTOR:
                self.read_data()
            recipe = Recipe(self.parameters, tuple(self.steps), value.index)
            with np.errstate(all="ignore"):
                found = value_by_numpy(recipe, (), self.constants, [array for array, _ in self.inputs])
            self._numbers[value.index] = np.asarray(found, value.dtype)
        array = self._numbers[value.index]
        self.saw_size |= bool(value.extent)
        array = array.reshape(value.extent) if array.size == math.prod(value.extent) else array
        return self.captured(np.broadcast_to(array, value.extent)[()])

    def captured(self, value: Any) -> Any:
        return value.view(positions.Captured) if type(value) is np.ndarray and value.ndim else value

    def is_small(self, value: Any) -> bool:
        """Whether its traced arrays can be taken number by number."""
        if type(value) in (list, tuple):
            return all(map(self.is_small, value))
        if type(value) not in (Field, Grid, Stack, ComplexValue):
            return True
        if type(value) is Stack or "selected" in value.extent:
            return False
        return math.prod(value.extent) <= MOST_ENTRIES and not any(map(self.is_points, value.extent))

    def as_array(self, value: Any) -> np.ndarray:
        """Of numbers if it can be, and else of traced numbers."""
        if type(value) in (Field, Stack) and self.is_known(value):
            return self.known(value)
        if not self.is_small(value):
            self.refuse(NEEDS_ARRAY)
        return value if type(value) is Entries else objects_of(grid_of(self, value))

    def as_number(self, value: Traced) -> Any:
        return 0.0 if not self.is_known(value) and branches.is_about_to_raise() else self.numbers(value)

    def as_text(self, value: Traced) -> str:
        return "a parameter" if branches.is_about_to_raise() else self.refuse(PRINTS)

    # Arrays that the model puts together

    def collected(self, value: Any, extent: Any) -> Any:
        """The array of which a loop has computed the typical entry."""
        if type(value) is ComplexValue:
            return value.map(lambda part: self.collected(part, extent))
        value = self.lift(value)
        array = self.record((COLLECTED, value.index), extent)
        self.dtypes |= {array.index: BOOL} if value.dtype == BOOL else {}
        return array

    def gathered(self, value: Any) -> Any:
        """A list that a loop over the points has made, as an array. Anything else is left as it is."""
        listed = type(value) in (list, tuple) or (holds_objects(value) and value.ndim == 1)
        array = loops.gathered(self, value) if listed else None
        return value if array is None else array

    def spread(self, value: Any, extent: Any) -> Any:
        """A new array of that extent, from one like it or from a number."""
        if type(value) is ComplexValue or np.iscomplexobj(value if type(value) not in TRACED else 0):
            return ComplexValue(self, (self.spread(value.real, extent), self.spread(value.imag, extent)))
        return self.view(self.lift(value).index, extent)

    def filled(self, extent: Any, value: Any) -> Any:
        """``np.full``, as an array that takes traced values."""
        if extent == self.points or extent[0] == "selected" or (len(extent) == 1 and extent[0] > MOST_ENTRIES):
            return self.spread(value, extent)
        grid = Grid(self, extent, lambda indices: value)
        if len(extent) == 1 and self.is_points(extent[0]):
            return self.spread(value, extent)
        return objects_of(grid) if self.is_small(grid) else grid

    def common_extent(self, *values: Any) -> Any:
        extents = [each.extent if type(each) in (*TRACED, ComplexValue, Grid) else np.shape(each) for each in values]
        return reduce(lambda a, b: a if a == b or not b else np.broadcast_shapes(a, b) if a else b, extents)

    def as_value(self, value: Any) -> Any:
        """What a function returns, as a traced value or a complex one."""
        value = self.gathered(value)
        if type(value) in (complex, np.complex128):
            return self.spread(value, ())
        return value if type(value) is ComplexValue else self.lift(value)

    def _capture(self, value: Any) -> Traced:
        if type(value := self.gathered(value)) in TRACED:
            return value
        if type(value) is ComplexValue:
            self.refuse("it has a complex value where a real one belongs; take .real or abs")
        if has_axes(value):
            return array_functions.as_field(self, grid_of(self, value))
        return super()._capture(value)

    def apply(self, operation: str, *values: Any) -> Any:
        if not USUAL.issuperset(map(type, values)):
            if OwnSteps in map(type, values):
                return at_own_steps(partial(self.apply, operation), *values)
            values = tuple(map(self.gathered, values))
            if any(map(has_axes, values)):
                return elementwise(self, numpy_function(operation), *values)
        return super().apply(operation, *values)

    def call(self, name: str, *values: Any) -> Any:
        if not USUAL.issuperset(map(type, values)):
            values = tuple(int(each) if type(each) is Length else self.gathered(each) for each in values)
            if any(map(has_axes, values)):
                return elementwise(self, lambda *entries: self.call(name, *map(self.as_value, entries)), *values)
        return super().call(name, *values)

    # What a plain tape refuses

    def call_function(self, function: Any, args: Any, keywords: Any) -> Any:
        return array_functions.call_function(self, function, args, keywords)

    def call_ufunc(self, ufunc: np.ufunc, method: str, inputs: Any, keywords: Any) -> Any:
        return array_functions.call_ufunc(self, ufunc, method, inputs, keywords)

    def attribute(self, array: Any, name: str) -> Any:
        return array_functions.attribute(self, array, name)

    def decide(self, value: Traced) -> bool:
        return branches.decide(self, value) if self.open else self.refuse(CONVERTS)

    def pick(self, array: Any, key: Any) -> Any:
        return grid_of(self, array)[key] if type(array) is Stack else positions.pick(self, array, key)

    def assign(self, field: Field, key: Any, value: Any) -> None:
        positions.assign(self, field, key, value)

    def shape(self, extent: Any) -> Any:
        return super().shape(extent) if self.literal else shape_of(self, extent)

    def size(self, extent: Any) -> Any:
        return super().size(extent) if self.literal else Length(self, extent)

    def reshape(self, field: Field, shape: Any) -> Any:
        if type(shape) is not int and getattr(shape, "extent", None) == field.extent:
            return field
        self.saw_size |= shape not in (-1, (-1,), (-1, 1), (1, -1))
        return np.reshape(field, shape)

    def convert(self, value: Traced, dtype: np.dtype) -> Any:
        if dtype == BOOL:
            return value != 0
        if dtype == np.complex128:
            return value + 0j
        return self.numbers(value).astype(dtype) if self.is_known(value) else super().convert(value, dtype)

    def is_looped_over(self, array: Any) -> bool:
        """Whether a loop over it is traced for a typical point. Any other is written out."""
        if self.literal or type(array) not in (Field, ComplexValue) or not array.extent:
            return False
        if array.extent[0] == "selected" or len(array.extent) > 1:
            return array.extent[0] == "selected"
        varies = type(array) is Field and self.traits(array.index) & PREDICTOR
        return self.is_points(array.extent[0]) and bool(varies or array.extent[0] > MOST_PIECES)

    def iterate(self, array: Any) -> Iterator[Any]:
        if self.is_looped_over(array):
            return (loops.element(self, array) for _ in loops.turns(self, array.extent))
        return iter(self.numbers(array) if type(array) is Field and self.is_known(array) else grid_of(self, array))
