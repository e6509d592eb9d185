"""Python's own compiler, made safe to use from any thread on source that it has seen before."""

import ast
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_ALREADY_GIVEN = [
    ("ignore", None, SyntaxWarning, None, 0),
    ("ignore", re.compile("invalid .*(escape sequence|literal)"), DeprecationWarning, None, 0),
]
"""Filters for the warnings that Python gave when it first compiled the source."""
_compiler_lock = threading.RLock()
"""Some releases of Python count the depth of a tree for all threads together, and can fail when two convert one."""


@contextmanager
def compiling_again() -> Iterator[None]:
    """`warnings.catch_warnings` would silence other threads too, and for good if one of them used it meanwhile."""
    filters: Any = warnings.filters
    with _compiler_lock:
        try:
            filters[:0] = _ALREADY_GIVEN
            yield
        finally:
            for entry in _ALREADY_GIVEN:
                with suppress(ValueError):
                    filters.remove(entry)


def parse(text: str, mode: str = "exec") -> Any:
    with compiling_again():
        return ast.parse(text, mode=mode)
