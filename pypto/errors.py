"""Every error that a user can meet, and the source positions they point at."""

from __future__ import annotations

import linecache
from typing import NamedTuple


class SourceLocation(NamedTuple):
    file: str
    line: int
    column: int = 0
    """Counted from 1; 0 when only the line is known."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f":{self.column}" if self.column else "")

    def source_line(self) -> str:
        """The text of the line, or "" when the file cannot be read."""
        try:
            return linecache.getline(self.file, self.line).strip()
        except ValueError:
            return ""


class PyptoError(Exception):
    """The base of all our errors. With a location, the message starts at it and quotes its line."""

    def __init__(self, message: str, location: SourceLocation | None = None):
        super().__init__(message)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        if self.location is None:
            return self.message
        headline, _, details = self.message.partition("\n")
        quoted = self.location.source_line()
        return "\n".join(filter(None, [f"{self.location}: {headline}", quoted and f"    {quoted}", details]))


class CompileError(PyptoError):
    """The program is malformed, or asks for what the target lacks."""


class CapacityError(CompileError):
    """Tiles that are live together outgrow an on-chip memory."""


class LimitError(CompileError):
    """The program is past one of the stated limits on size, nesting and trips."""


class HazardError(PyptoError):
    """Two accesses race, a wait never ends, or a flag is left set."""


class UninitializedError(PyptoError):
    """Data that nothing wrote reached an output, an address or a branch."""


class OutOfBoundsError(PyptoError):
    """An access falls outside its tensor, axis or tile."""


class VerificationError(PyptoError):
    """A pass changes a kernel's result, or the kernel as written misses its golden values."""


class ArgumentTypeError(PyptoError, TypeError):
    """An argument of a call has the wrong kind or dtype, or is missing."""


class ArgumentValueError(PyptoError, ValueError):
    """An argument of a call has the wrong shape, layout or value."""


class PyptoWarning(UserWarning):
    """A program that runs, but probably not as its author meant."""
