"""Object code as callable addresses in this process."""

from __future__ import annotations

import ctypes
import re
import struct
from functools import cache

import llvmlite.binding as llvm

from .machine import new_target, parse

ELF_SYMBOLS, MACH_O_SYMBOLS = 2, 2  # the type of the section, and of the load command, that lists them
MACH_O_UNDEFINED = 1  # the type of a symbol that is external and in no section
SCIPY_PREFIX = "cython_special."  # of the names by which object code calls SciPy's special functions
ON_DOUBLES = re.compile(rb"(double|void) \((double( \*)?, )+(double \*|int __pyx_skip_dispatch)\)")


def _name_at(code: bytes, start: int) -> str:
    return code[start : code.index(b"\0", start)].decode()


def _imports_of_elf(code: bytes) -> list[str]:
    (first,), (size, number) = struct.unpack_from("<Q", code, 40), struct.unpack_from("<HH", code, 58)
    sections = [struct.unpack_from("<4xI16xQQI", code, first + size * index) for index in range(number)]
    _, start, length, link = next(section for section in sections if section[0] == ELF_SYMBOLS)
    symbols = struct.iter_unpack("<I2xH16x", code[start : start + length])
    names = [_name_at(code, sections[link][1] + name) for name, section in symbols if name and not section]
    return [name for name in names if name != "_GLOBAL_OFFSET_TABLE_"]  # the loader's own


def _imports_of_mach_o(code: bytes) -> list[str]:
    place = 32
    while (command := struct.unpack_from("<II", code, place))[0] != MACH_O_SYMBOLS:
        place += command[1]
    start, number, names = struct.unpack_from("<III", code, place + 8)
    symbols = struct.iter_unpack("<IB11x", code[start : start + 16 * number])
    return [_name_at(code, names + name)[1:] for name, kind in symbols if kind == MACH_O_UNDEFINED]


def imports_of(code: bytes) -> list[str]:
    """The functions that object code calls but does not hold, by their names in C."""
    return _imports_of_elf(code) if code.startswith(b"\x7fELF") else _imports_of_mach_o(code)


def _signature_of(capsule: object) -> bytes:
    return bytes(ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule))


def capsule_address(capsule: object) -> int:
    """That of a function that Cython exports."""
    pointer_type = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(pointer_type(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, _signature_of(capsule)))


def _address_in_scipy(name: str) -> int:
    """Cython exports a version for each type of operand, whose numbers change between releases of SciPy."""
    from scipy.special import cython_special

    for exported, capsule in cython_special.__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", exported) and ON_DOUBLES.fullmatch(_signature_of(capsule)):
            return capsule_address(capsule)
    raise OSError(f"fastfit's compiled code calls {name}, which this SciPy's cython_special does not have")


@cache
def _resolve(name: str) -> None:
    """Raise unless the loader will find a function. It would abort the process, or leave a call to address 0."""
    if llvm.address_of_symbol(name):
        return
    if not name.startswith(SCIPY_PREFIX):
        raise OSError(f"fastfit's compiled code calls {name}, which this system's C library does not have")
    llvm.add_symbol(name, _address_in_scipy(name.removeprefix(SCIPY_PREFIX)))


class Library:
    """Object code loaded into this process. Its addresses are valid while it lives."""

    def __init__(self, code: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(parse(""), new_target(), use_lmm=True)
        for name in imports_of(code):
            _resolve(name)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))
