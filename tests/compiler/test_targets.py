"""Code for other processors and systems, as far as it can be judged without them."""

import os
import struct
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

import fastfit as ff
from fastfit.compiler import machine
from fastfit.compiler.loader import Library, imports_of
from fastfit.evaluate.program import program_for
from fastfit.graph.trace import trace
from fastfit.kernels.entries import compile_part

X = np.linspace(1, 2, 9)
BRANCH = 2  # the relocation of a call within 128 MB on arm64, and within 2 GB on x86-64


def external_relocations(code):
    """The types of a Mach-O object's relocations against symbols that it does not define."""
    place, relocations = 32, []
    for _ in range(struct.unpack_from("<I", code, 16)[0]):
        command, size = struct.unpack_from("<II", code, place)
        if command == 2:
            symbols = struct.unpack_from("<I", code, place + 8)[0]
        for section in range(place + 72, place + size, 80) if command == 0x19 else ():
            start, number = struct.unpack_from("<II", code, section + 56)
            relocations += [word for _, word in struct.iter_unpack("<II", code[start : start + 8 * number])]
        place += size
    return {word >> 28 for word in relocations if word >> 27 & 1 and code[symbols + 16 * (word & 0xFFFFFF) + 4] == 1}


@pytest.mark.parametrize(
    ("triple", "cpu"), [("arm64-apple-darwin23", "apple-m1"), ("x86_64-apple-darwin23", "haswell")]
)
def test_no_apple_object_calls_the_c_library_by_a_short_branch(triple, cpu, monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = machine.new_target(triple, cpu, "")
    monkeypatch.setattr(machine, "TRIPLE", triple)
    monkeypatch.setattr(machine, "_target", lambda: target)
    model = program_for(trace(lambda x, a: np.sin(a * x) * x**a % a, X, 1, True).recipe)._compiler("full")()
    kernels = compile_part(("unit", "passes", 0))
    assert {"sin", "pow", "fmod"} <= set(imports_of(model)) and {"malloc", "free"} <= set(imports_of(kernels))
    for code in (model, kernels):
        assert external_relocations(code) and BRANCH not in external_relocations(code)


def test_code_for_windows_is_elf():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = machine.new_target("x86_64-pc-windows-msvc", "x86-64", "")
    module = llvm.parse_assembly("define i64 @run() { ret i64 1 }")
    module.triple = target.triple
    assert target.emit_object(module).startswith(b"\x7fELF")


def test_a_function_that_the_system_lacks_raises_at_load():
    source = "declare i64 @absent_here()\ndefine i64 @run() { %value = call i64 @absent_here()\nret i64 %value }"
    with pytest.raises(OSError, match="absent_here"):
        Library(machine.assemble(machine.parse(source), 2))


@pytest.mark.parametrize("order", "<>")
def test_every_half_float_is_read_exactly(order):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(f"{order}f2")
    unit = ff.fit(lambda x, a: a * x, X, X, [1], fixed={"a": 1.0})
    np.testing.assert_array_equal(unit.predict(values), values.astype(float))


@pytest.mark.skipif(not machine.TRIPLE.startswith("x86_64"), reason="all others have the instruction")
def test_without_fma_the_functions_keep_their_accuracy_and_call_no_library():
    code = """
import sys, numpy as np, pytest
from fastfit.compiler.loader import imports_of
from fastfit.kernels.entries import compile_part
from fastfit.evaluate.program import program_for
from fastfit.graph.trace import trace
model = trace(lambda x, a: np.exp(a * x) * np.log(a * x) * np.arctan(a * x), np.ones(3), 1, True)
parts = [compile_part(part) for part in (("gram", 3, False), ("reader", "<f2"))]
assert not any(map(imports_of, [program_for(model.recipe)._compiler("full")(), *parts]))
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", sys.argv[1]]))
"""
    plain = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": ""}
    accuracy = os.path.join(os.path.dirname(__file__), "test_vector_math.py")
    assert subprocess.run([sys.executable, "-c", code, accuracy], env=plain).returncode == 0
