"""Machine code on disk, so that a process need not compile what an earlier one has.

A file is `_FORMAT`, a SHA-256 of its key and its object, and the object. Any other file is ignored and replaced.
The cache is only a saving: where it cannot be read or written, code is compiled.
"""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from pypto.saving import replace_file

_FORMAT = b"pypto object 1\n"
_SUFFIX = ".object"
_MOST_FILES = 4096
_ANYONE_ELSE_WRITES = 0o022


def _folder() -> Path | None:
    """Its code gets run, so it is used only if nobody else can write there."""
    try:
        if (root := os.environ.get("PYPTO_CACHE_DIR")) is None:
            root = os.path.join(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pypto")
        if not root:
            return None
        folder = Path(root, "native")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder if _is_private(folder.stat()) else None
    except (OSError, RuntimeError, ValueError):
        return None


def _is_private(status: os.stat_result) -> bool:
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & _ANYONE_ELSE_WRITES)


def _name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest() + _SUFFIX


def _header(name: str, contents: bytes) -> bytes:
    return _FORMAT + hashlib.sha256(name.encode() + contents).digest()


def find(key: str) -> bytes | None:
    if (folder := _folder()) is None:
        return None
    name = _name(key)
    with suppress(OSError), open(folder / name, "rb") as file:
        header, contents = file.read(len(_header(name, b""))), file.read()
        if _is_private(os.fstat(file.fileno())) and header == _header(name, contents):
            return contents
    return None


def keep(key: str, contents: bytes) -> None:
    if (folder := _folder()) is None:
        return
    name = _name(key)
    with suppress(OSError):
        replace_file(folder / name, _header(name, contents) + contents, 0o600)
        # One name in 256 starts so, which is often enough.
        if name.startswith("00"):
            files = sorted(folder.glob(f"*{_SUFFIX}"), key=lambda path: path.stat().st_mtime)
            for path in files[:-_MOST_FILES]:
                path.unlink()
