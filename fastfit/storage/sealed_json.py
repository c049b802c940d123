"""A file of strict JSON that has a version and a checksum, and is written whole or not at all."""

from __future__ import annotations

import hashlib
import json
import math
import os
import shutil
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

FORMAT, VERSION = "fastfit result", 1
OPENING = 4096  # bytes in which a file must show that it is JSON, so that a large one of another kind is never read


class Unreadable(ValueError):
    """A file is not, or is no longer, one that `Result.save` wrote."""

    def __init__(self, path: Any, cause: str) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        return f"{self.args[0]} cannot be read as a fastfit result: {self.args[1]}"


def as_json(value: Any) -> Any:
    """Arrays become lists, and the numbers that JSON lacks become words."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else as_json(value.tolist())
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _refuse_word(word: str) -> None:
    raise ValueError(f"{word} is not JSON")


def _parsed(text: str) -> Any:
    """Every number as a float, however it is spelled."""
    return json.loads(text, parse_int=float, parse_constant=_refuse_word)


def _checksum(parsed: dict[str, Any]) -> str:
    """Of the values and not of their layout, which an editor or version control may change."""
    rest = {key: value for key, value in parsed.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _laid_out(value: Any, indent: str = "") -> str:
    """A line for each member of an object, and arrays of numbers on one."""
    inner = indent + "  "
    if isinstance(value, dict):
        lines = [f"{inner}{json.dumps(key)}: {_laid_out(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[" + ", ".join(_laid_out(item, indent) for item in value) + "]"
    return json.dumps(value, allow_nan=False)


def sealed(result: dict[str, Any]) -> str:
    """The text of a file."""
    document = {"format": FORMAT, "version": VERSION, "sha256": "", "result": as_json(result)}
    return _laid_out(document | {"sha256": _checksum(_parsed(_laid_out(document)))}) + "\n"


def write_whole(path: Any, text: str) -> None:
    """Beside its place, and then moved there. A link is followed, and an older file's permissions are kept."""
    target = Path(os.path.realpath(os.fsdecode(path)))
    if target.exists() and not target.is_file():
        raise (IsADirectoryError if target.is_dir() else OSError)(f"{target} is not a regular file; give a file's name")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {target.parent} in which to save {target.name}")
    draft = target.with_name(f".fastfit-{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(text.encode("ascii"))
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _document(path: str) -> Any:
    with open(path, "rb") as file:
        opening = file.read(OPENING)
        if not opening.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
            raise Unreadable(
                path, "it is another kind of file, or is damaged" if opening else "it is empty or truncated"
            )
        content = opening + file.read()
    try:
        return _parsed(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise Unreadable(path, f"it is truncated or damaged, as it is not valid JSON ({error})") from None


def unsealed(path: str) -> Any:
    """What `sealed` was given, with every number a float."""
    document = _document(path)
    if document.get("format") != FORMAT:
        raise Unreadable(path, 'it is JSON, but Result.save did not write it: its "format" is missing or different')
    version = document.get("version")
    if type(version) is not float or version < 1 or version % 1:
        raise Unreadable(path, f"its format version, {version!r:.40}, is unknown; it is damaged")
    if version > VERSION:
        raise Unreadable(
            path, f"it has format version {version:g}, later than this fastfit's {VERSION}; upgrade fastfit"
        )
    try:
        intact = document.get("sha256") == _checksum(document)
    except RecursionError:
        intact = False
    if not intact:
        raise Unreadable(path, "it is damaged or was edited, as its checksum does not match")
    return document.get("result")
