"""The model-independent machine code, each part loaded when it is first needed."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..codegen.loader import Library
from .cache import load

# Each unit is one object file. Its entry points are given as module.function, with their arities.
UNITS = {
    "core": {
        "drive.solve_rows": 3,
        "drive.solve_row": 4,
        "drive.solve_pieces": 1,
        "drive.solve_packed": 7,
        "drive.open_fit": 2,
        "drive.proceed": 1,
        "drive.serve_afresh": 1,
        "drive.close_fit": 2,
    },
    "passes": {"passes.reduce_pieces": 5, "passes.reduce_rows": 5, "passes.merge": 5, "crew.lead": 3, "crew.assist": 1},
    "samples": {
        "samples.solve_sampled": 2,
        "samples.sample_size": 3,
        "samples.fit_samples": 2,
        "samples.judge_samples": 3,
        "samples.bears_out": 4,
    },
    "tabulate": {"passes.tabulate": 6, "passes.tabulate_row": 5, "passes.tabulate_rows": 4},
    "robust": {
        "robust.advance_robustly": 1,
        "losses.reweigh": 3,
        "losses.weigh_residuals": 3,
        "readings.answer_question": 3,
        "readings.examine": 4,
        "readings.inspect_readings": 5,
    },
    "sift": {"ranks.sift_pieces": 7},
    "in_place": {"in_place.solve_in_place": 3},
    "lockstep": {"lockstep.solve_in_lockstep": 2},
    "trials": {"trials.run_trials": 2, "passes.mark_pieces": 5},
    "differences": {"differences.take_differences": 2, "differences.needs_slopes": 1},
    "whitening": {"whitening.substitute_rows": 5},
    "descent": {"descent.descend": 1},
    "groups": {"groups.reduce_groups": 7},
}
_ENTRIES = {place.split(".")[1]: (unit, arity) for unit, places in UNITS.items() for place, arity in places.items()}
_DATA_FIELD = object.__basicsize__  # an array's data pointer follows its header, by NumPy's stable ABI
_read_pointer = ctypes.c_int64.from_address
_loaded: list[Library] = []  # for the life of the process


def address(array: np.ndarray) -> int:
    """``array.ctypes.data``, in a tenth of the time."""
    return _read_pointer(id(array) + _DATA_FIELD).value


Part = tuple[Any, ...]  # its kind, and what the function that compiles that kind takes


def _compile_unit(name: str, count: int) -> bytes:
    from ..kernels.build import build

    places = (entry.split(".") for entry in UNITS[name])
    return build([getattr(importlib.import_module(f"fastfit.kernels.{m}"), f) for m, f in places], count)


def _compile_gram(count: int, across: bool) -> bytes:
    from ..codegen.gram import gram_kernel

    return gram_kernel(count + 1, across)


def _compile_reader(dtype: str) -> bytes:
    from ..codegen.readers import reader_kernel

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
