"""Holds programs to the stated limits before anything costly is done with them."""

from __future__ import annotations

import re
from itertools import islice

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from pypto.dialects.annotations import location_of
from pypto.errors import SourceLocation
from pypto.limits import OPS

_STATEMENT = re.compile(r'^[ \t]*+(?:%[^=\n]*+=[ \t]*+)?"?(?:[a-z]++\.[a-z]|\.?[A-Z])', re.MULTILINE)


def check_length(text: str, name: str) -> None:
    """Counts the lines that start an op, in IR or assembly, far faster than a parser could."""
    if excess := next(islice(_STATEMENT.finditer(text), OPS.most, None), None):
        raise OPS.error("this program", SourceLocation(name, text.count("\n", 0, excess.start()) + 1))


def check_inlined_length(module: ModuleOp) -> None:
    """Calls are inlined, and each level of them can double a program."""
    functions = {op.sym_name.data: op for op in module.walk() if isinstance(op, func.FuncOp)}
    lengths: dict[str, int] = {}

    def length_of(name: str) -> int:
        if name not in lengths and name in functions:
            lengths[name] = 0  # Recursion is reported elsewhere.
            ops = functions[name].walk()
            lengths[name] = sum(1 + (isinstance(op, func.CallOp) and length_of(op.callee.string_value())) for op in ops)
            OPS.check(lengths[name], f"with its calls inlined, @{name}", location_of(functions[name]))
        return lengths.get(name, 0)

    for name in functions:
        length_of(name)
