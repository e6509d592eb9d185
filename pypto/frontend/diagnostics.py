"""Finds the user's line, and points errors at it."""

from __future__ import annotations

import difflib
import functools
import os
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Sequence
from types import FrameType, ModuleType, TracebackType
from typing import Any, NamedTuple

from pypto.errors import CompileError, PyptoError, PyptoWarning, SourceLocation

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_KERNEL_LIBRARY = _PACKAGE + "ops" + os.sep
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_LIBRARIES = tuple(f"-packages{os.sep}{name}{os.sep}" for name in ("numpy", "torch", "xdsl", "ml_dtypes", "_pytest"))


def is_library_file(file: str) -> bool:
    """Whether `file` holds kernels of our own operator library."""
    return file.startswith(_KERNEL_LIBRARY)


@functools.cache
def is_user_file(file: str) -> bool:
    """Whether code from `file` can be part of a kernel, as opposed to the compiler or a library that it calls."""
    if file.startswith(_PACKAGE):
        return is_library_file(file)
    if "-packages" + os.sep in file:
        return not any(library in file for library in _LIBRARIES)
    return not file.startswith((_STANDARD_LIBRARY, "<frozen"))


def is_user_module(module: ModuleType | None) -> bool:
    if module is None:
        return True
    file = vars(module).get("__file__")
    return is_user_file(file) if file else module.__name__ not in sys.builtin_module_names


def user_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back is not None and not is_user_file(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def user_location() -> SourceLocation:
    frame = user_frame()
    return SourceLocation(frame.f_code.co_filename, frame.f_lineno)


def _user_entries(traceback: TracebackType | None) -> list[TracebackType]:
    entries = []
    while traceback is not None:
        frame = traceback.tb_frame
        # The methods that a dataclass generates have no file, but they have the globals of its module.
        file = frame.f_code.co_filename
        if is_user_file(frame.f_globals.get("__file__") or file if file == "<string>" else file):
            entries.append(traceback)
        traceback = traceback.tb_next
    return entries


def with_user_frames(error: PyptoError, traceback: TracebackType | None) -> PyptoError:
    """`error`, with the compiler's frames left out of `traceback`."""
    kept = None
    for entry in reversed(_user_entries(traceback)):
        kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(kept)


def located(error: PyptoError, traceback: TracebackType | None, fallback: SourceLocation) -> PyptoError:
    """Unless `error` has a location, put it at the last of the user's frames in `traceback`."""
    if error.location is None:
        places = [SourceLocation(e.tb_frame.f_code.co_filename, e.tb_lineno) for e in _user_entries(traceback)]
        error.location = places[-1] if places else fallback
    return with_user_frames(error, traceback)


def is_switched_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() not in ("", "0", "false", "no", "off")


def is_lenient() -> bool:
    """Whether slips that the vendor's compiler never checks, and so working scripts may hold, are only warned of."""
    return is_switched_on("PYPTO_LENIENT")


class Notice(NamedTuple):
    """A warning that a trace gave, kept so that a cached kernel can give it again."""

    message: str
    location: SourceLocation

    def warn(self, registry: dict[Any, Any]) -> None:
        warnings.warn_explicit(self.message, PyptoWarning, self.location.file, self.location.line, registry=registry)


class UnknownNameError(CompileError, AttributeError):
    """A function or method that the API does not have."""


class MisuseError(CompileError, TypeError):
    """A tensor or symbolic scalar was handed to Python code that cannot take one."""


def unknown_name(owner: str, name: str, known: Iterable[str]) -> UnknownNameError:
    if name.startswith("shmem_") or name == "distributed":
        return UnknownNameError(f"{owner}.{name} is not supported: programs run on one device")
    close = difflib.get_close_matches(name, [other for other in known if not other.startswith("_")], n=3)
    return UnknownNameError(f"{owner} has no {name!r}" + (f"; did you mean {' or '.join(close)}?" if close else ""))


def show(shape: Sequence[object]) -> str:
    return f"[{', '.join(map(str, shape))}]"
