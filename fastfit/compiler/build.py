"""Kernels from Python to self-contained object code.

``@njit`` optimises and emits machine code for every function, and again inside each of its
callers. Here Numba only types and lowers each kernel; LLVM then optimises the whole program once.
The result needs neither Numba's runtime nor Python's, so a later process loads it without
importing Numba.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from llvmlite import ir
from numba.core import codegen, compiler, cpu, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing import Context
from numba.extending import lower_builtin, type_callable

from ..records.status import OUT_OF_MEMORY
from . import machine
from .lanes import INTEGER
from .numba_types import numba_type
from .primitives import fail_if, release_on_return

Function = TypeVar("Function", bound=Callable[..., Any])


class _Unoptimised(codegen.JITCodeLibrary):
    """Keeps a function's IR, and the kernels that it calls, for linking later."""

    def __init__(self, name: str) -> None:
        super().__init__(cpu_target.target_context.codegen(), name)
        self.sources: list[str] = []
        self.callees: list[_Unoptimised] = []

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            release_on_return(function)
        self.sources.append(str(module))

    def add_linking_library(self, library: Any) -> None:
        """Kernels use nothing that Numba compiles for itself, so its debugging switches have no bearing on them."""
        if isinstance(library, _Unoptimised):
            self.callees.append(library)

    def finalize(self) -> None:
        pass


class _Typing(Context):
    """Kernels use few types, so most calls have been typed before."""

    def __init__(self) -> None:
        self._calls: dict[Any, Any] = {}
        super().__init__()

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        key = (function, *arguments, *dict(keywords).items())
        if key not in self._calls:
            self._calls[key] = super().resolve_function_type(function, arguments, keywords)
        return self._calls[key]


@cache
def _contexts() -> tuple[Any, Any]:
    """For typing and for lowering. The second looks up what the first has resolved, so it must know that one."""
    typing_context = _Typing()
    return typing_context, cpu_target.target_context.subtarget(typing_context=typing_context)


def _signature(function: Callable[..., Any]) -> Any:
    *arguments, result = (
        numba_type(None if hint is type(None) else hint) for hint in typing.get_type_hints(function).values()
    )
    return result(*arguments)


@cache
def _lowered(function: Callable[..., Any]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.nrt = flags.boundscheck = False
    flags.error_model = "numpy"
    flags.fastmath = cpu.FastMathOptions(False)
    signature = _signature(function)
    library = _Unoptimised(function.__name__)
    return compiler.compile_extra(*_contexts(), function, signature.args, signature.return_type, flags, {}, library)


def kernel(function: Function) -> Function:
    """Make a function callable from other kernels, with the types of its annotations."""
    signature = _signature(function)

    def typer(*arguments: Any) -> Any:
        return signature if len(arguments) == len(signature.args) else None

    typer.pysig = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda context: typer)

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lowered = _lowered(function)
        context.add_linking_libs([lowered.library])
        status, value = context.call_internal_no_propagate(builder, lowered.fndesc, signature, args)
        fail_if(builder, status.is_error)
        return value

    return function


def _export(module: Any, function: Callable[..., Any]) -> None:
    """Give a kernel a C entry point: each argument is an integer or the address of a record."""
    context, lowered = cpu_target.target_context, _lowered(function)
    kinds = lowered.signature.args
    entry = ir.Function(module, ir.FunctionType(INTEGER, [INTEGER] * len(kinds)), function.__name__)
    builder = ir.IRBuilder(entry.append_basic_block())
    arguments = [
        value if kind == types.int64 else builder.inttoptr(value, context.get_value_type(kind))
        for kind, value in zip(kinds, entry.args, strict=True)
    ]
    status, value = context.call_internal_no_propagate(builder, lowered.fndesc, lowered.signature, arguments)
    value = value if lowered.signature.return_type == types.int64 else INTEGER(0)
    builder.ret(builder.select(status.is_error, INTEGER(OUT_OF_MEMORY), value))
    arity = ir.GlobalVariable(module, INTEGER, f"{function.__name__}_arity")
    arity.initializer, arity.global_constant = INTEGER(len(kinds)), True


def build(entries: list[Callable[..., Any]], count: int) -> bytes:
    """Object code that exports ``entries``; for ``count`` parameters only, unless that is 0."""
    with global_compiler_lock:
        exports = ir.Module()
        for function in entries:
            _export(exports, function)
        known = ir.Function(exports, ir.FunctionType(INTEGER, []), "known_count")
        ir.IRBuilder(known.append_basic_block()).ret(INTEGER(count))
        program = machine.parse(exports)
        libraries = [_lowered(function).library for function in entries]
        for library in libraries:
            libraries += [callee for callee in dict.fromkeys(library.callees) if callee not in libraries]
            for source in library.sources:
                program.link_in(machine.parse(source))
        names = {function.__name__ + ending for function in entries for ending in ("", "_arity")}
        for item in (*program.functions, *program.global_variables):
            if not item.is_declaration and item.name not in names:
                item.linkage = "internal"
        return machine.assemble(program, 3 if count else 2)
