"""The processor that code is compiled for, and the steps from LLVM IR to object code."""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any

import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


def _host_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM lists none for Apple silicon, whose name implies them
        return ""


TRIPLE: str = llvm.get_process_triple()
# Numba's own variables choose another processor, so that one setting governs all compiled code.
CPU: str = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
FEATURES: str = os.environ.get("NUMBA_CPU_FEATURES", "" if "NUMBA_CPU_NAME" in os.environ else _host_features())
CHECK_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK", "0") != "0"

# The levels of the x86-64 psABI, as LLVM names them, each with all the features that it adds to the one before.
X86_LEVELS = {
    "x86-64": "",
    "x86-64-v2": "cx16 popcnt sahf sse3 ssse3 sse4.1 sse4.2",
    "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave",
    "x86-64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}


def level_of(triple: str, features: str) -> str:
    """The highest standard instruction set that a processor has, by the name of a processor that has no more."""
    level, present = "generic", {name[1:] for name in features.split(",") if name.startswith("+")}
    for name, needs in X86_LEVELS.items() if triple.startswith("x86_64") else ():
        if not present.issuperset(needs.split()):
            break
        level = name
    return level


LEVEL = level_of(TRIPLE, FEATURES)
LANES = 8 if LEVEL == "x86-64-v4" else 4
HAS_FMA = "+fma" in FEATURES.split(",") or not TRIPLE.startswith("x86_64")
# What code must have been compiled for to run here: any processor of this level, or this very one.
INSTRUCTION_SET = repr((sys.platform, TRIPLE.partition("-")[0], LEVEL, CHECK_BOUNDS))
IDENTITY = repr((TRIPLE, CPU, FEATURES, llvm.llvm_version_info, CHECK_BOUNDS))


def loadable(triple: str) -> str:
    """LLVM's loader reads no COFF, so code for Windows is ELF with the calling convention of Windows."""
    return f"{triple}-elf" if "windows" in triple else triple


def new_target(triple: str = TRIPLE, cpu: str = CPU, features: str = FEATURES) -> Any:
    # For Mach-O the loader makes no stubs, so a call to the C library must reach any address by itself.
    model = "large" if "apple" in triple else "small"
    target = llvm.Target.from_triple(loadable(triple))
    return target.create_target_machine(cpu, features, opt=2, reloc="pic", codemodel=model, jit=True)


_target = cache(new_target)


def parse(source: object) -> Any:
    """Parse IR as a module for this processor."""
    module = llvm.parse_assembly(str(source))
    module.triple = loadable(TRIPLE)
    module.data_layout = str(_target().target_data)
    return module


def assemble(module: Any, level: int) -> bytes:
    """Optimise a module and return its object code.

    Vectors are explicit everywhere and nothing is reassociated, so results do not depend on
    what the optimiser chooses to inline or unroll.
    """
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    tuning.loop_unrolling = level > 2
    passes = llvm.create_pass_builder(_target(), tuning)
    passes.getModulePassManager().run(module, passes)
    # The loader reserves one stretch of memory, but does not count its table of calls to the C library.
    # Any writable data makes it reserve a page, in which that table then has room.
    module.link_in(parse("@room = global i64 0"))
    return bytes(_target().emit_object(module))
