"""The model-independent machine code, each part loaded when it is first needed."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..compiler.cache import load
from ..compiler.loader import Library

# Each unit is one object file. Its entry points are given as module.function, with their arities.
UNITS = {
    "core": {
        "drivers.drive.solve_rows": 3,
        "drivers.drive.solve_row": 4,
        "drivers.drive.solve_pieces": 1,
        "drivers.drive.solve_packed": 7,
        "drivers.drive.open_fit": 2,
        "drivers.drive.proceed": 1,
        "drivers.drive.serve_afresh": 1,
        "drivers.drive.close_fit": 2,
        "drivers.refinement.refine": 2,
    },
    "passes": {
        "reduce.passes.reduce_pieces": 5,
        "reduce.passes.reduce_rows": 5,
        "reduce.passes.merge": 5,
        "drivers.crew.lead": 3,
        "drivers.crew.assist": 1,
    },
    "samples": {
        "drivers.samples.solve_sampled": 2,
        "drivers.samples.sample_size": 3,
        "drivers.samples.fit_samples": 2,
        "drivers.samples.judge_samples": 3,
        "drivers.samples.bears_out": 4,
    },
    "tabulate": {"reduce.passes.tabulate": 6, "reduce.passes.tabulate_row": 5, "reduce.passes.tabulate_rows": 4},
    "robust": {
        "solver.robust.advance_robustly": 1,
        "reduce.losses.reweigh": 3,
        "reduce.losses.weigh_residuals": 3,
        "solver.readings.answer_question": 3,
        "solver.readings.examine": 4,
        "solver.readings.inspect_readings": 5,
    },
    "sift": {"reduce.ranks.sift_pieces": 7},
    "in_place": {"drivers.in_place.solve_in_place": 3},
    "lockstep": {"drivers.lockstep.solve_in_lockstep": 2},
    "trials": {"drivers.trials.run_trials": 2, "reduce.passes.mark_pieces": 5},
    "differences": {"reduce.forward_differences.take_differences": 2, "reduce.forward_differences.needs_slopes": 1},
    "whitening": {"reduce.whitening.substitute_rows": 5},
    "descent": {"solver.descent.descend": 1},
    "groups": {"reduce.groups.reduce_groups": 7},
}
_ENTRIES = {place.split(".")[-1]: (unit, arity) for unit, places in UNITS.items() for place, arity in places.items()}
_DATA_FIELD = object.__basicsize__  # an array's data pointer follows its header, by NumPy's stable ABI
_read_pointer = ctypes.c_int64.from_address
_loaded: list[Library] = []  # for the life of the process


def address(array: np.ndarray) -> int:
    """``array.ctypes.data``, in a tenth of the time."""
    return _read_pointer(id(array) + _DATA_FIELD).value


Part = tuple[Any, ...]  # its kind, and what the function that compiles that kind takes


def _compile_unit(name: str, count: int) -> bytes:
    from ..compiler.build import build

    places = (entry.rsplit(".", 1) for entry in UNITS[name])
    return build([getattr(importlib.import_module(f"fastfit.kernels.{m}"), f) for m, f in places], count)


def _compile_gram(count: int, across: bool) -> bytes:
    from ..compiler.gram import gram_kernel

    return gram_kernel(count + 1, across)


def _compile_reader(dtype: str) -> bytes:
    from ..compiler.readers import reader_kernel

    return reader_kernel(np.dtype(dtype))


_COMPILERS: dict[str, Callable[..., bytes]] = {"unit": _compile_unit, "gram": _compile_gram, "reader": _compile_reader}


def key_of(part: Part) -> object:
    return (part, UNITS[part[1]]) if part[0] == "unit" else part


def compile_part(part: Part) -> bytes:
    return _COMPILERS[part[0]](*part[1:])


@cache
def _library(*part: Any) -> Library:
    _loaded.append(library := load(key_of(part), lambda: compile_part(part)))
    return library


@cache
def entry_address(name: str, count: int = 0) -> int:
    """The address of a kernel: for any number of parameters, or unrolled for ``count`` of them."""
    return _library("unit", _ENTRIES[name][0], count).address(name)


@cache
def entry(name: str, count: int = 0) -> Any:
    """A kernel as a Python function of integers and addresses, which releases the GIL."""
    arity = _ENTRIES[name][1]
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * arity)(entry_address(name, count))


@cache
def gram_address(count: int, across: bool = False) -> int:
    return _library("gram", count, across).address("run")


@cache
def reader_address(dtype: np.dtype) -> int:
    return _library("reader", dtype.str).address("run")
