"""Writes Python, working out on the spot whatever does not depend on the run."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from xdsl.ir import Operation

from pypto.dialects.annotations import location_of
from pypto.errors import CompileError, PyptoError
from pypto.interpreter.generated import define

_DEEPEST_INDENT = 98
"""Python's parser takes no more."""


class Code(str):
    """An expression that is evaluated at run time. Any other object stands for itself."""

    __slots__ = ()


Term = Any
"""A `Code`, or a constant."""


class Memo(dict[Any, Any]):
    """A function whose results are kept. Subscripting is the cheapest call that Python has."""

    def __init__(self, function: Callable[[Any], Any]):
        self._function = function

    def __missing__(self, key: Any) -> Any:
        value = self[key] = self._function(key)
        return value


class Source:
    def __init__(self) -> None:
        self.op: Operation | None = None
        """What the next lines are written for."""
        self._lines: list[str] = []
        self._ops: list[Operation | None] = []
        self._globals: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._numbers = itertools.count()
        self._indent = 0

    def fresh(self) -> Code:
        return Code(f"v{next(self._numbers)}")

    def text(self, term: Term) -> str:
        if isinstance(term, Code):
            return term
        if term is None or isinstance(term, int):
            return f"({term})"
        if id(term) not in self._names:
            self._names[id(term)] = name = f"c{next(self._numbers)}"
            self._globals[name] = term
        return self._names[id(term)]

    def listed(self, terms: Iterable[Term]) -> Code:
        """As a tuple."""
        return Code(f"({''.join(f'{self.text(term)}, ' for term in terms)})")

    def line(self, template: str, *terms: Term) -> None:
        self._lines.append(" " * self._indent + template.format(*map(self.text, terms)))
        self._ops.append(self.op)

    @contextmanager
    def suite(self, template: str, *terms: Term) -> Iterator[None]:
        if self._indent == _DEEPEST_INDENT:
            raise CompileError("loops and branches nest too deeply to be profiled", location_of(self.op))
        self.line(template + ":", *terms)
        self._indent += 1
        yield
        self.line("pass")
        self._indent -= 1

    def let(self, template: str, *terms: Term) -> Code:
        self.line(f"{(name := self.fresh())} = {template}", *terms)
        return name

    def assign(self, names: Sequence[Code], terms: Sequence[Term]) -> None:
        if names:
            self.line("{} = {}", self.listed(names), self.listed(terms))

    def compute(self, function: Callable[..., Any], terms: Sequence[Term], inline: str | None = None) -> Term:
        """The result of a pure function. `inline` is a template that does the same without the call."""
        if not any(isinstance(term, Code) for term in terms):
            # An error is for the run to raise, if it gets here.
            with suppress(PyptoError):
                return function(*terms)
        return self.let(inline, *terms) if inline else self.let(f"{{}}({'{}, ' * len(terms)})", function, *terms)

    def look_up(self, function: Callable[..., Any], terms: Sequence[Term]) -> Term:
        """As `compute`, for a function that meets few different arguments."""
        varying = [position for position, term in enumerate(terms) if isinstance(term, Code)]
        if not varying:
            return self.compute(function, terms)

        def call(key: Any) -> Any:
            given = dict(zip(varying, key if len(varying) > 1 else [key], strict=True))
            return function(*(given.get(position, term) for position, term in enumerate(terms)))

        return self.let("{}[{}]", Memo(call), Code(", ".join(terms[position] for position in varying)))

    def run(self) -> dict[str, Any]:
        """The names that the lines define."""
        define(self._lines, self._ops, self._globals)
        return self._globals
