"""The processor that code is compiled for, and the steps from LLVM IR to a callable address."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

# Numba's own variables choose another processor, so that one setting governs all compiled code.
CPU: str = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
FEATURES: str = os.environ.get(
    "NUMBA_CPU_FEATURES", "" if "NUMBA_CPU_NAME" in os.environ else llvm.get_host_cpu_features().flatten()
)
CHECK_BOUNDS = os.environ.get("NUMBA_BOUNDSCHECK", "0") != "0"
LANES = 8 if "+avx512f" in FEATURES else 4
IDENTITY = repr((llvm.get_process_triple(), CPU, FEATURES, llvm.llvm_version_info, CHECK_BOUNDS))


def _new_target() -> Any:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(CPU, FEATURES, opt=2, reloc="pic", codemodel="small", jit=True)


_target = cache(_new_target)


def parse(source: object) -> Any:
    """Parse IR as a module for this processor."""
    module = llvm.parse_assembly(str(source))
    module.triple = llvm.get_process_triple()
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


class Library:
    """Object code loaded into this process. Its addresses are valid while it lives."""

    def __init__(self, code: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(parse(""), _new_target(), use_lmm=True)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))
