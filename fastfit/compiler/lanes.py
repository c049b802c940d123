"""A vector register as a Python object: arithmetic on it writes LLVM instructions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from .machine import HAS_FMA, LANES, assemble, parse

DOUBLE, INTEGER, BYTE = ir.DoubleType(), ir.IntType(64), ir.IntType(8)
VECTOR = ir.VectorType(DOUBLE, LANES)


def _arithmetic(floating: str, integer: str, reflected: bool = False) -> Callable[[Lanes, Any], Lanes]:
    def method(self: Lanes, other: Any) -> Lanes:
        emit = getattr(self.builder, floating if self.value.type.element == DOUBLE else integer)
        operands = (self.value, self.like(other).value)
        return self.wrap(emit(*(operands[::-1] if reflected else operands)))

    return method


def _comparison(relation: str) -> Callable[[Lanes, Any], Lanes]:
    def method(self: Lanes, other: Any) -> Lanes:
        builder = self.builder
        emit = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
        if self.value.type.element != DOUBLE:
            emit = builder.icmp_signed
        return self.wrap(emit(relation, self.value, self.like(other).value))

    return method


class Lanes:
    """Floats, 64-bit integers or truth values, side by side."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder = builder
        self.value = value
        self.derived: dict[Any, Any] = {}  # work shared between functions of this value, as by sin and cos

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "sdiv"), _arithmetic("fdiv", "sdiv", True)
    __and__, __or__, __xor__ = _arithmetic("", "and_"), _arithmetic("", "or_"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")

    def __neg__(self) -> Lanes:
        return self.wrap(self.builder.fneg(self.value))

    def __invert__(self) -> Lanes:
        return self ^ 1

    def __abs__(self) -> Lanes:
        return self.intrinsic("fabs")

    @property
    def width(self) -> int:
        return int(self.value.type.count)

    def wrap(self, value: Any) -> Lanes:
        return Lanes(self.builder, value)

    def like(self, number: Any, element: Any = None) -> Lanes:
        """A Python number as lanes of this width. Lanes pass through."""
        if isinstance(number, Lanes):
            return number
        element = element or self.value.type.element
        number = float(number) if element == DOUBLE else number
        return self.wrap(ir.Constant(ir.VectorType(element, self.width), [number] * self.width))

    def bits(self) -> Lanes:
        return self.wrap(self.builder.bitcast(self.value, ir.VectorType(INTEGER, self.width)))

    def floats(self) -> Lanes:
        return self.wrap(self.builder.bitcast(self.value, ir.VectorType(DOUBLE, self.width)))

    def select(self, chosen: Any, otherwise: Any) -> Lanes:
        branches = (self.like(branch, DOUBLE).value for branch in (chosen, otherwise))
        return self.wrap(self.builder.select(self.value, *branches))

    def any(self) -> Any:
        packed = self.builder.bitcast(self.value, ir.IntType(self.width))
        return self.builder.icmp_unsigned("!=", packed, packed.type(0))

    def intrinsic(self, name: str, *others: Any) -> Lanes:
        operands = [self.value, *(self.like(other).value for other in others)]
        return self.wrap(call(self.builder, f"llvm.{name}.v{self.width}f64", self.value.type, operands))

    def fma(self, factor: Any, addend: Any) -> Lanes:
        """``self*factor + addend``, rounded once if the processor can do that."""
        return self.intrinsic("fma" if HAS_FMA else "fmuladd", factor, addend)

    def exact_fma(self, factor: Any, addend: Any) -> Lanes:
        """The same, where the product must not be rounded. Without the instruction, by Dekker's product (1971)."""
        if HAS_FMA:
            return self.fma(factor, addend)
        factor, addend = self.like(factor), self.like(addend)
        a, b = ((each.bits() & -(2**27)).floats() for each in (self, factor))  # the leading 26 bits
        product = self * factor
        lost = ((a * b - product) + a * (factor - b) + (self - a) * b) + (self - a) * (factor - b)
        total = product + addend
        lost += lost_in_sum(product, addend, total)
        return (abs(lost) < math.inf).select(total + lost, total)

    def each(self, name: str, *others: Lanes) -> Lanes:
        """Call a function of the C library on one lane after another."""
        return lane_by_lane([self, *others], lambda *numbers: [call(self.builder, name, DOUBLE, numbers)])[0]

    def shuffle(self, lanes: Sequence[int], following: Lanes | None = None) -> Lanes:
        """The chosen lanes, counting on through those of ``following``."""
        order = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
        return self.wrap(self.builder.shuffle_vector(self.value, (following or self).value, order))

    def total(self) -> Any:
        """The sum of the lanes, in a fixed order."""
        return self.builder.extract_element(totals([self]).value, INTEGER(0))

    def store(self, pointer: Any) -> Any:
        return self.builder.store(self.value, self.builder.bitcast(pointer, self.value.type.as_pointer()), align=1)


def lost_in_sum(a: Any, b: Any, total: Any) -> Any:
    """The rounding error of ``total = a + b``, exactly (Knuth's two-sum)."""
    share = total - a
    return (a - (total - share)) + (b - share)


def totals(values: list[Lanes]) -> Lanes:
    """The `total` of each value, side by side. Folding two at a time takes a third of the steps."""
    group = values[0].width  # lanes that belong to one value
    while group > 1 or len(values) > 1:
        half, paired = max(group // 2, 1), []
        for first, second in zip(values[::2], [*values[1::2], None], strict=False):
            width = first.width * (1 if len(values) == 1 else 2)
            lower = [lane for lane in range(width) if lane % group < half]
            part = first.shuffle(lower, second)
            paired.append(part + first.shuffle([lane + half for lane in lower], second) if group > 1 else part)
        values, group = paired, half
    return values[0]


def call(builder: Any, name: str, result: Any, operands: Sequence[Any]) -> Any:
    """Call an external function, declaring it on first use."""
    function = builder.module.globals.get(name) or ir.Function(
        builder.module, ir.FunctionType(result, [operand.type for operand in operands]), name
    )
    return builder.call(function, operands)


def load(builder: Any, pointer: Any, width: int = LANES) -> Lanes:
    pointer = builder.bitcast(pointer, ir.VectorType(DOUBLE, width).as_pointer())
    return Lanes(builder, builder.load(pointer, align=1))


def constant_array(builder: Any, values: Any) -> Any:
    """A pointer to the floats of a NumPy array, which become part of the code."""
    module, kind = builder.module, ir.ArrayType(DOUBLE, values.size)
    array = ir.GlobalVariable(module, kind, module.get_unique_name("numbers"))
    array.initializer, array.global_constant, array.linkage = kind(values.ravel().tolist()), True, "internal"
    return builder.bitcast(array, DOUBLE.as_pointer())


def prefetch(builder: Any, pointer: Any) -> None:
    """Ask for memory that will soon be read. Any address is safe."""
    hints = [ir.IntType(32)(hint) for hint in (0, 2, 1)]
    call(builder, "llvm.prefetch.p0", ir.VoidType(), [builder.bitcast(pointer, BYTE.as_pointer()), *hints])


def spread(builder: Any, scalar: Any) -> Lanes:
    """One run-time number in every lane."""
    single = builder.insert_element(ir.Constant(ir.VectorType(DOUBLE, 1), None), scalar, INTEGER(0))
    return Lanes(builder, single).shuffle([0] * LANES)


@contextmanager
def loop(builder: Any, stop: Any, step: int = 1) -> Iterator[tuple[Any, Any]]:
    """``for index in range(0, stop, step)``. It yields the index, and the block that follows the loop."""
    before = builder.block
    head, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(head)
    builder.position_at_end(head)
    index = builder.phi(INTEGER)
    index.add_incoming(INTEGER(0), before)
    builder.cbranch(builder.icmp_signed("<", index, stop), body, after)
    builder.position_at_end(body)
    yield index, after
    index.add_incoming(builder.add(index, INTEGER(step)), builder.block)
    builder.branch(head)
    builder.position_at_end(after)


class Variable:
    """A value that changes from one turn of a loop to the next."""

    def __init__(self, initial: Lanes) -> None:
        self._builder = builder = initial.builder
        with builder.goto_entry_block():
            self._slot = builder.alloca(initial.value.type)
        self.set(initial)

    def get(self) -> Lanes:
        return Lanes(self._builder, self._builder.load(self._slot))

    def set(self, lanes: Lanes) -> None:
        self._builder.store(lanes.value, self._slot)


def lane_by_lane(operands: Sequence[Lanes], function: Callable[..., list[Any]], count: int = 1) -> list[Lanes]:
    """The ``count`` results of code that takes single numbers."""
    first = operands[0]
    builder, results = first.builder, [Variable(first) for _ in range(count)]
    with loop(builder, INTEGER(first.width)) as (lane, _):
        values = function(*(builder.extract_element(operand.value, lane) for operand in operands))
        for result, value in zip(results, values, strict=True):
            result.set(first.wrap(builder.insert_element(result.get().value, value, lane)))
    return [result.get() for result in results]


def iterate(step: Callable[..., tuple[Lanes, list[Lanes]]], start: Sequence[Lanes], most: int) -> list[Lanes]:
    """Repeat ``going, values = step(*values)``. A lane keeps the values of the step at which it stops going."""
    builder = start[0].builder
    variables, active = [Variable(value) for value in start], Variable(start[0].like(1))
    with loop(builder, INTEGER(most)) as (_, after):
        before, moving = [variable.get() for variable in variables], active.get().differs(0)
        going, values = step(*before)
        for variable, old, new in zip(variables, before, values, strict=True):
            variable.set(moving.select(new, old))
        active.set((moving & going).select(1, 0))
        with builder.if_then(builder.not_((moving & going).any())):
            builder.branch(after)
    return [variable.get() for variable in variables]


def corrected(rare: Lanes, usual: Sequence[Lanes], correct: Callable[[], Sequence[Lanes]]) -> list[Lanes]:
    """The usual values, but ``correct()`` in the rare lanes. That code runs only if there are any."""
    results = [Variable(value) for value in usual]
    with rare.builder.if_then(rare.any(), likely=False):
        for result, value, other in zip(results, usual, correct(), strict=True):
            result.set(rare.select(other, value))
    return [result.get() for result in results]


class Routine:
    """A function of 64-bit integer arguments: the one that a module exports, named ``run``, or a helper in that."""

    def __init__(self, arity: int, module: Any = None, name: str = "run") -> None:
        function = ir.Function(module or ir.Module(), ir.FunctionType(INTEGER, [INTEGER] * arity), name)
        function.linkage = "internal" if module else ""
        self.arguments = function.args
        self.builder = ir.IRBuilder(function.append_basic_block())

    def pointer(self, address: Any, index: Any = 0, element: Any = DOUBLE) -> Any:
        """The place of item ``index`` in the array at ``address``."""
        index = INTEGER(index) if isinstance(index, int) else index
        return self.builder.gep(self.builder.inttoptr(address, element.as_pointer()), [index])

    def integer(self, address: Any, index: int) -> Any:
        return self.builder.load(self.pointer(address, index, INTEGER))

    def number(self, value: float, width: int = LANES) -> Lanes:
        return Lanes(self.builder, ir.Constant(ir.VectorType(DOUBLE, width), [float(value)] * width))

    @contextmanager
    def loop(self, stop: Any, step: int = 1) -> Iterator[Any]:
        """``for index in range(0, stop, step)``. The body may branch to ``self.after`` to leave early."""
        with loop(self.builder, stop, step) as (index, self.after):
            yield index

    def finish(self) -> bytes:
        self.builder.ret(INTEGER(0))
        return assemble(parse(self.builder.module), 1)
