"""Compiling the model-independent code for a wheel: ``python -m fastfit.kernels.prebuild FOLDER``."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from ..compiler import machine
from ..compiler.cache import prebuild
from ..records.limits import MOST_UNROLLED
from .entries import UNITS, Part, compile_part

USUAL_COUNTS = range(1, 17)  # of parameters. The reduction for any other takes some milliseconds to compile
USUAL_DTYPES = ("f8", "f4", "i8", "i4", "i2", "u4", "u2", "u1", "?")


def parts() -> list[Part]:
    """All that a first fit of any kind needs. The solver unrolled for a huge batch is worth its own wait."""
    small = range(1, MOST_UNROLLED + 1)
    return [
        *(("unit", name, 0) for name in UNITS if name != "lockstep"),
        *(("unit", "lockstep", count) for count in small),
        *(("gram", count, False) for count in USUAL_COUNTS),
        *(("gram", count, True) for count in small),
        ("tile",),
        *(("steps", count) for count in small),
        *(("reader", np.dtype(name).str) for name in USUAL_DTYPES),
    ]


def levels() -> set[str]:
    """This machine's instruction set. A wheel is often built on one x86-64 and run on another, so both usual ones."""
    return {"x86-64-v3", "x86-64-v4"} if machine.LEVEL in ("x86-64-v3", "x86-64-v4") else {machine.LEVEL}


def compile_for(level: str, folder: Path) -> subprocess.Popen[bytes]:
    """The target is fixed when the package is imported, so each has a process of its own."""
    names = list(machine.X86_LEVELS)
    included = names[: names.index(level) + 1] if level in names else []
    features = ",".join(f"+{feature}" for name in included for feature in machine.X86_LEVELS[name].split())
    environment = os.environ | {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": features, "NUMBA_BOUNDSCHECK": "0"}
    return subprocess.Popen([sys.executable, "-m", __spec__.name, folder, level], env=environment)


def main(folder: Path, level: str = "") -> int:
    if not level:
        return max(abs(process.wait()) for process in [compile_for(each, folder) for each in levels()])
    for part in parts():
        prebuild(folder, part, compile_part(part))
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
