"""The model-independent machine code, each part loaded when it is first needed."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..compiler.cache import load
from ..compiler.loader import Library, capsule_address
from ..graph.array_operators import STAGE_KERNELS
from ..records.layouts import Lapack
from ..records.status import OUT_OF_MEMORY, Status

LAPACK_PAYS = 256  # parameters
_SOLVING = ["solve_rows", "solve_row", "solve_pieces", "solve_packed", "refine"]
# Each unit is one object file, with these entry points.
UNITS = {
    "core": [*_SOLVING, "open_fit", "proceed", "serve_afresh", "close_fit", "list_notable"],
    "passes": ["reduce_pieces", "reduce_rows", "merge", "lead", "assist"],
    "samples": ["solve_sampled", "sample_size", "fit_samples", "judge_samples", "confirms_samples"],
    "tabulate": ["tabulate", "tabulate_row", "tabulate_rows"],
    "robust": ["advance_robustly", "reweigh", "weigh_residuals", "answer_question", "examine", "inspect_readings"],
    "sift": ["sift_pieces"],
    "in_place": ["solve_in_place"],
    "lockstep": ["solve_in_lockstep"],
    "trials": ["run_trials", "mark_pieces"],
    "resistant": ["solve_resistantly", "try_row", "pick_start", "run_resistant_trials"],
    "search": ["search_row", "explore", "adopt_best", "search_pieces", "search_packed", "draw_starts", "naturalise"],
    "differences": ["take_differences", "guess_holds", "needs_slopes", "doubt_ripples"],
    "whitening": ["substitute_rows"],
    "descent": ["descend"],
    "residuals": ["tabulate_packed"],
    "priors": ["heed_priors"],
    "groups": ["reduce_groups"],
    "uneven": ["reduce_uneven", "tabulate_uneven"],
    "numbering": ["number_labels", "find_places", "move_to_places"],
    "equations": ["integrate_system"],
    "regression": ["regression_full", "regression_values", "regression_centered", "regression_extended"],
    "lasso": ["find_support", "pull_columns"],
    "arrays": list(STAGE_KERNELS),
}
# The first two leave any status to their caller, and the others return a count. The rest raise `MemoryError`.
_NEVER_RAISE = (
    "solve_packed",
    "solve_in_place",
    "take_differences",
    "guess_holds",
    "sample_size",
    "draw_starts",
    "list_notable",
)
_UNIT_OF = {name: unit for unit, names in UNITS.items() for name in names}
_DATA_FIELD = object.__basicsize__  # an array's data pointer follows its header, by NumPy's stable ABI
_read_pointer = ctypes.c_int64.from_address
_loaded: list[Library] = []  # for the life of the process


def address(array: np.ndarray) -> int:
    """``array.ctypes.data``, in a tenth of the time."""
    return _read_pointer(id(array) + _DATA_FIELD).value


Part = tuple[Any, ...]  # its kind, and what the function that compiles that kind takes


def _compile_unit(name: str, count: int) -> bytes:
    import pkgutil

    from ..compiler.build import build
    from . import drivers, equations, reduce, solver, starting, whole_arrays

    kernels: dict[str, Any] = {}
    for folder in (starting, drivers, reduce, solver, whole_arrays, equations):
        for module in pkgutil.iter_modules(folder.__path__, f"{folder.__name__}."):
            kernels |= vars(importlib.import_module(module.name))
    return build([kernels[function] for function in UNITS[name]], count)


def _compile_gram(count: int, across: bool) -> bytes:
    from ..compiler.gram import gram_kernel

    return gram_kernel(count + 1, across)


def _compile_tile() -> bytes:
    from ..compiler.gram import tile_kernel

    return tile_kernel()


def _compile_steps(count: int) -> bytes:
    from .drivers.lane_steps import steps_kernel

    return steps_kernel(count)


def _compile_reader(dtype: str) -> bytes:
    from ..compiler.readers import reader_kernel

    return reader_kernel(np.dtype(dtype))


_COMPILERS: dict[str, Callable[..., bytes]] = {
    "unit": _compile_unit,
    "gram": _compile_gram,
    "tile": _compile_tile,
    "steps": _compile_steps,
    "reader": _compile_reader,
}


def compile_part(part: Part) -> bytes:
    return _COMPILERS[part[0]](*part[1:])


@cache
def _library(*part: Any) -> Library:
    _loaded.append(library := load(part, lambda: compile_part(part)))
    return library


@cache
def entry_address(name: str, count: int = 0) -> int:
    """The address of a kernel: for any number of parameters, or unrolled for ``count`` of them."""
    return _library("unit", _UNIT_OF[name], count).address(name)


def _check_memory(status: int, function: Any, arguments: Any) -> int:
    if status == OUT_OF_MEMORY:
        raise MemoryError(Status.OUT_OF_MEMORY.message)
    return status


@cache
def entry(name: str, count: int = 0) -> Any:
    """A kernel as a Python function of integers and addresses, which releases the GIL."""
    arity = _read_pointer(_library("unit", _UNIT_OF[name], count).address(f"{name}_arity")).value
    function: Any = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * arity)(entry_address(name, count))
    if name not in _NEVER_RAISE:
        function.errcheck = _check_memory
    return function


@cache
def gram_address(count: int, across: bool = False) -> int:
    return _library("gram", count, across).address("run")


@cache
def tile_address() -> int:
    return _library("tile").address("run")


@cache
def steps_address(count: int) -> int:
    return _library("steps", count).address("run")


@cache
def reader_address(dtype: np.dtype) -> int:
    return _library("reader", dtype.str).address("run")


@cache
def _lapack() -> Lapack:
    from scipy.linalg import cython_blas, cython_lapack

    capsules = cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__
    return Lapack(*(capsule_address(capsules[f"d{name}"]) for name in Lapack.kinds))


def lapack_for(count: int) -> int:
    """The address of the routines, or 0 if the kernels' own loops are as quick for that many parameters."""
    return ctypes.addressof(_lapack()) if count >= LAPACK_PAYS else 0
