"""The sizes past which a program is refused, rather than left to exhaust the machine. See docs/limits.md."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass

from pypto.errors import ArgumentValueError, LimitError, SourceLocation


@dataclass(frozen=True)
class Limit:
    variable: str
    """The environment variable that overrides it."""
    default: int
    unit: str

    @property
    def most(self) -> int:
        if not (word := os.environ.get(self.variable)):
            return self.default
        if not (word.isascii() and word.isdigit() and len(word) < 19):
            raise ArgumentValueError(f"{self.variable} must be a whole number of at most 18 digits, not {word!r}")
        return int(word)

    def check(self, amount: int, subject: str, location: SourceLocation | None = None) -> None:
        if amount > self.most:
            raise self.error(subject, location)

    def error(self, subject: str, location: SourceLocation | None = None, advice: str = "") -> LimitError:
        remedy = f"{advice} To raise the limit, set {self.variable}.".lstrip()
        return LimitError(f"{subject} exceeds the limit of {self.most:,} {self.unit}\n{remedy}", location)


def exhaustion(error: MemoryError | RecursionError, location: SourceLocation | None = None) -> LimitError:
    """Python's own limits, in our terms."""
    if isinstance(error, MemoryError):
        return LimitError(f"this exceeds the limit of the memory that the process may use\n{error}".rstrip(), location)
    return LimitError(
        f"calls or expressions here are nested too deeply for Python's limit of {sys.getrecursionlimit():,} frames\n"
        "To raise the limit, call sys.setrecursionlimit.",
        location,
    )


FILE_BYTES = Limit("PYPTO_MAX_FILE_BYTES", 64 << 20, "bytes in a file")
NESTING = Limit("PYPTO_MAX_NESTING", 64, "levels of nesting")
OPS = Limit("PYPTO_MAX_OPS", 200_000, "ops in a program")
TRACED_OPS = Limit("PYPTO_MAX_TRACED_OPS", 50_000, "ops in a traced kernel")
TENSOR_BYTES = Limit("PYPTO_MAX_TENSOR_BYTES", 8 << 30, "bytes in a tensor")
WORKSPACE_BYTES = Limit("PYPTO_MAX_WORKSPACE_BYTES", 32 << 30, "bytes of workspace")
WHILE_TRIPS = Limit("PYPTO_MAX_WHILE_TRIPS", 300_000, "trips of a while loop")
