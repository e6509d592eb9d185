"""What a plan is made of. Every value of a program comes down to 64-bit numbers, in the slots of a core's frame."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xdsl.ir import Attribute, Operation, OpResult

from pypto.backend.fast.native.ir import Value
from pypto.backend.fast.native.routines.routine import Routine
from pypto.dialects.elements import is_float, is_unsigned
from pypto.interpreter.layouts import Layout

LEAST, MOST = -(2**63), 2**63 - 1


class Slot:
    __slots__ = ("high", "index", "is_mutable", "low")

    def __init__(self, index: int, low: int = LEAST, high: int = MOST):
        self.index, self.low, self.high = index, low, high
        self.is_mutable = False
        """It may change while a value that it is part of lives on."""


Atom = int | Slot
"""A constant or a slot. A float is the bits of an f64."""


def bounds(atom: Atom) -> tuple[int, int]:
    return (atom, atom) if isinstance(atom, int) else (atom.low, atom.high)


def to_word(number: Any, type: Attribute) -> int:
    if is_float(type):
        return struct.unpack("q", struct.pack("d", number))[0]
    return (int(number) - LEAST) % 2**64 + LEAST


def from_word(word: int, type: Attribute) -> Any:
    if is_float(type):
        return struct.unpack("d", struct.pack("q", word))[0]
    return word % 2**64 if word < 0 and is_unsigned(type) else word


class Address(NamedTuple):
    """A pointer; with a shape and strides, a view. These and the offset count elements."""

    argument: Atom
    """The position of the launch's argument that it points into."""
    base: Atom
    size: Atom
    offset: Atom
    shape: tuple[Atom, ...] = ()
    strides: tuple[Atom, ...] = ()


class TileValue(NamedTuple):
    address: Atom
    rows: Atom
    cols: Atom
    layout: Layout
    declaration: OpResult

    @property
    def is_mutable(self) -> bool:
        return any(isinstance(atom, Slot) and atom.is_mutable for atom in (self.rows, self.cols))


class PythonObject:
    """A value that only ops in Python use."""


Planned = Atom | Address | TileValue | PythonObject


class Occurrence(NamedTuple):
    """An op where it is planned, which is all that Python needs to run it instead."""

    op: Operation
    operands: Sequence[Any]
    results: Sequence[Planned] | None = ()
    """None if Python gets to run it only so that it raises its error."""


class Invocation(NamedTuple):
    routine: Routine
    arguments: Sequence[Atom]


@dataclass(eq=False)
class Compute:
    slot: Slot
    build: Callable[..., Value]
    operands: Sequence[Atom]


@dataclass(eq=False)
class Assign:
    """All at once."""

    slots: Sequence[Slot]
    values: Sequence[Atom]


@dataclass(eq=False)
class Call:
    """If `condition` holds, the routines run in turn. If not, or if one declines, Python runs the ops."""

    ops: Sequence[Occurrence]
    condition: Atom = 0
    invocations: Sequence[Invocation] = ()
    nanoseconds: int = 0
    """Roughly how long the routines take."""
    touches_memory: bool = True
    waits: bool = False
    """A routine that declines is called again once the other cores have had a turn."""


@dataclass(eq=False)
class Branch:
    condition: Atom
    then: list[Any]
    otherwise: list[Any]
    touches_memory: bool = True


@dataclass(eq=False)
class Repeat:
    """Runs `head`, and while `condition` holds, `body` and `head` again."""

    first_slot: int
    """From this one on, slots may differ from trip to trip."""
    head: list[Any] = field(default_factory=list)
    condition: Atom = 0
    body: list[Any] = field(default_factory=list)


def bodies(step: object) -> Iterator[list[Any]]:
    if isinstance(step, Branch):
        yield from (step.then, step.otherwise)
    elif isinstance(step, Repeat):
        yield from (step.head, step.body)
