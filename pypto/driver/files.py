"""Reads programs as people save them, and writes results whole or not at all."""

from __future__ import annotations

import codecs
import errno
import io
import linecache
import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pypto.driver.arguments import Array
from pypto.errors import ArgumentTypeError, CompileError, PyptoError, SourceLocation
from pypto.limits import FILE_BYTES
from pypto.saving import replace_file

StrPath = str | os.PathLike[str]

_WIDE_ENCODINGS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


def check_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentTypeError(f"expected the path of a file, not {type(path).__name__}")


def read_program(path: StrPath) -> str:
    check_path(path)
    try:
        with open(path, "rb") as file:
            return read_stream(file, os.fspath(path))
    except (OSError, ValueError) as error:
        shown = os.fspath(path).partition("\n")[0][:200]
        raise CompileError(f"cannot read {shown}: {getattr(error, 'strerror', None) or error}") from None


def read_stream(stream: BinaryIO, name: str) -> str:
    """The text of a file in UTF-8, UTF-16 with a byte order mark, or GBK. Errors at `name` will quote its lines."""
    data = bytearray()
    while chunk := stream.read(1 << 20):
        data += chunk
        FILE_BYTES.check(len(data), name)
    text = normalize(_decode(bytes(data), name))
    # An entry without a time stamp is never reloaded, so messages quote what was compiled even after an edit.
    linecache.cache[name] = (len(text), None, [line + "\n" for line in text.split("\n")], name)
    return text


def normalize(text: str) -> str:
    """Drops a byte order mark and unifies line ends."""
    return re.sub(r"\r++\n?", lambda ends: "\n" if ends[0][-1] == "\n" else "\n" * len(ends[0]), text.lstrip("\ufeff"))


def _decode(data: bytes, name: str) -> str:
    for encoding, marks in _WIDE_ENCODINGS.items():
        if data.startswith(marks):
            return data.decode(encoding, errors="replace")
    if b"\0" in data:
        raise CompileError(f"{name} holds NUL bytes: it is binary, or UTF-16 with no byte order mark; save it as UTF-8")
    for encoding in ("utf-8", "gb18030"):
        with suppress(UnicodeDecodeError):
            return data.decode(encoding)
    # The encoding of a comment does not matter.
    text = normalize(data.decode(errors="replace"))
    for number, line in enumerate(text.split("\n"), 1):
        if "\ufffd" in line.partition("//")[0]:
            raise CompileError(
                "this line is not valid UTF-8 or GBK; save the file as UTF-8", SourceLocation(name, number)
            )
    return text


def write_whole(path: StrPath, data: bytes) -> None:
    """Replace the file at `path`. A failure leaves what was there."""
    check_path(path)
    try:
        try:
            mode = os.stat(path).st_mode
        except FileNotFoundError:
            if not os.path.basename(path):
                raise
            replace_file(Path(os.path.realpath(path)), data)
            return
        if not stat.S_ISREG(mode):
            # A device or a pipe cannot be replaced, and has nothing to lose.
            Path(path).write_bytes(data)
        elif os.access(path, os.W_OK):
            replace_file(Path(os.path.realpath(path)), data, stat.S_IMODE(mode))
        else:
            # Renaming asks only the folder for permission.
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    except (OSError, ValueError) as error:
        raise PyptoError(f"cannot write {os.fspath(path)}: {getattr(error, 'strerror', error)}") from None


def make_folder(folder: StrPath) -> None:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        raise PyptoError(f"cannot make the folder {folder}: {getattr(error, 'strerror', error)}") from None


def save_array(path: StrPath, array: Array) -> None:
    """As a .npy file. That format has no name for bf16 or the 8-bit floats, so those go as plain bytes."""
    make_folder(Path(path).parent)
    data = io.BytesIO()
    np.save(data, array if array.dtype.isbuiltin != 2 else array.view(f"V{array.itemsize}"), allow_pickle=False)
    write_whole(path, data.getvalue())
