"""Object code on disk, keyed by everything that it depends on.

An entry is a SHA-256 of its key and its code, then the code. Whatever is missing, damaged or
unwritable only costs a compilation.
"""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from llvmlite.binding import ffi
from platformdirs import user_cache_path

from . import machine
from .loader import Library

MAX_BYTES = 128 << 20
COMPILED = ("records", "graph", "compiler", "kernels")  # the folders that object code depends on
PREBUILT = "prebuilt"  # the package's folder of code that was compiled with its wheel

_lock = threading.RLock()  # LLVM is used by one thread at a time


@cache
def _guard_forks() -> None:
    """Make a fork wait for LLVM, so that no child inherits it half way.

    llvmlite has a lock of its own, which a thread also holds to look up or free code. The last listed is taken first.
    """
    for lock in (ffi.lib._lock._lock, _lock) if os.name == "posix" else ():
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def _sources(entries: Iterable[Any]) -> Iterator[Any]:
    for entry in sorted(entries, key=str):
        if entry.name.endswith(".py"):
            yield entry
        elif not entry.name.startswith("__") and entry.is_dir():
            yield from _sources(entry.iterdir())


@cache
def _sources_digest() -> bytes:
    package, digest = files("fastfit"), hashlib.sha256()
    for source in _sources([*(package / folder for folder in COMPILED), package / "evaluate" / "program.py"]):
        digest.update(source.read_bytes())
    return digest.digest()


def _name(key: object, target: str) -> str:
    return hashlib.sha256(_sources_digest() + (target + repr(key)).encode()).hexdigest()


def _folder() -> Path:
    """The cache's folder. It holds code to run, so one that another user but root could write to is refused."""
    folder = Path(os.environ.get("FASTFIT_CACHE_DIR") or user_cache_path("fastfit")) / "objects"
    user = os.getuid() if os.name == "posix" else None
    folder.mkdir(mode=0o755 if user == 0 else 0o700, parents=True, exist_ok=True)  # root warms it for others
    status = folder.stat()
    if user is not None and (status.st_uid not in (0, user) or status.st_mode & 0o022):
        raise PermissionError(folder)
    return folder


def _seal(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _read(folder: Callable[[], Any], name: str) -> bytes | None:
    with suppress(OSError):
        stored: bytes = (folder() / name).read_bytes()
        if stored[:32] == _seal(name, stored[32:]):
            return stored[32:]
    return None


def _write(name: str, code: bytes) -> None:
    with suppress(OSError):
        folder = _folder()
        draft = folder / f"{name}.{os.urandom(8).hex()}"
        try:
            draft.write_bytes(_seal(name, code) + code)
            draft.replace(folder / name)
        finally:
            draft.unlink(missing_ok=True)
        if name < "1":  # one write in sixteen
            _prune(folder)


def _prune(folder: Path) -> None:
    entries = sorted(((entry.stat(), entry) for entry in folder.iterdir()), key=lambda pair: -pair[0].st_atime)
    room = MAX_BYTES
    for status, entry in entries:
        room -= max(status.st_size, 4096)
        if room < 0:
            entry.unlink()


def prebuild(folder: Path, key: object, code: bytes) -> None:
    """Store code for any processor with the instruction set of the one that it was compiled for."""
    name = _name(key, machine.INSTRUCTION_SET)
    (folder / name).write_bytes(_seal(name, code) + code)


def _uninterrupted(work: Callable[[], bytes]) -> bytes:
    """Ctrl-C reaches only the main thread. Inside the compiler it would leave LLVM's objects half owned."""
    try:
        from concurrent.futures import ThreadPoolExecutor

        future = ThreadPoolExecutor(1, "fastfit").submit(work)
    except RuntimeError:  # the main thread has ended
        return work()
    return future.result()


def load(key: object, compile_code: Callable[[], bytes]) -> Library:
    """The library that ``repr(key)`` identifies, compiled now unless it came with the package or is in the cache."""
    name = _name(key, machine.IDENTITY)
    _guard_forks()

    def fetch() -> bytes:
        with _lock:
            code = _read(_folder, name)
            if code is None:
                code = compile_code()
                _write(name, code)
            return code

    code = _read(lambda: files("fastfit") / PREBUILT, _name(key, machine.INSTRUCTION_SET)) or _read(_folder, name)
    code = code or _uninterrupted(fetch)
    with _lock:
        return Library(code)
