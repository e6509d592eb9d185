"""IR to read beside its source."""

from __future__ import annotations

import io
import os

from xdsl.ir import Operation
from xdsl.printer import Printer

from pypto.dialects.annotations import location_of
from pypto.errors import SourceLocation


class _SourcePrinter(Printer):
    _shown: SourceLocation | None = None

    def print_op(self, op: Operation) -> None:
        location = location_of(op)
        # Scalars are shared and hoisted, so their lines would only be noise.
        if location is not None and location[:2] != (self._shown or ())[:2] and op.dialect_name() != "arith":
            self._shown = location
            comment = f"{os.path.basename(location.file)}:{location.line}: {location.source_line()}"
            self.print_string(f"// {' '.join(comment.split())}\n")
        super().print_op(op)


def with_source_lines(module: Operation) -> str:
    """Each run of ops stands under a comment that quotes the line that it came from. The text parses back."""
    text = io.StringIO()
    _SourcePrinter(text).print_op(module)
    return text.getvalue() + "\n"
