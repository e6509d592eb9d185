"""What all routines have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import ClassVar

from pypto.backend.fast.native.ir import Function, Value
from pypto.backend.fast.native.machine import Machine, MachineCode

WORD = 8
"""The bytes of a slot of a frame."""
LANES = 16
"""The elements of a vector, and the side of a box. LLVM splits it to suit the machine."""


class RoutineWriter(Function):
    """A routine takes a core's frame and a table, whose entries after the first say which slots hold its arguments.

    It returns whether it has done its work. If not it has changed nothing, and Python takes over.
    """

    def __init__(self, machine: Machine):
        super().__init__("i1", "ptr", "ptr")
        self.machine = machine
        self._taken = 0

    def slot(self) -> Value:
        """Where the next argument is."""
        frame, table = self.parameters
        self._taken += 1
        return frame + (table + self._taken * WORD).load("i64")

    def number(self) -> Value:
        return self.slot().load("i64")

    def numbers(self, count: int) -> list[Value]:
        return [self.number() for _ in range(count)]

    def pointer(self) -> Value:
        """Takes two arguments: a base and an offset."""
        return self.slot().load("ptr") + self.number()

    def require(self, condition: Value) -> None:
        proceed, decline = self.new_label(), self.new_label()
        self.branch(condition, proceed, decline)
        self.begin(decline)
        self.emit("ret i1 false")
        self.begin(proceed)

    @contextmanager
    def each(self, start: Value | int, stop: Value, step: int = 1) -> Iterator[Value]:
        """A loop that may make no trip."""
        with self.when(stop.compare("sgt", start)), self.loop(start, stop, step) as loop:
            yield loop.index

    def first_lanes(self, count: Value, lanes: int) -> Value:
        """A mask."""
        return self.vector("i32", range(lanes)).compare("slt", count.resize(32, True).splat(lanes))

    def store_on_chip(self, pointer: Value, value: Value, mask: Value | None) -> None:
        """There the lanes that are left out may be read and written back."""
        if mask is None or self.machine.has_masks:
            pointer.store(value, mask)
        else:
            pointer.store(mask.choose(value, pointer.load(value.scalar, value.lanes)))


class Routine(ABC):
    """A frozen description of one, which is the key to its code."""

    IS_HOT: ClassVar = True
    """Whether it is worth optimising, which takes four times as long."""

    @abstractmethod
    def write(self, f: RoutineWriter) -> None: ...

    def text(self, machine: Machine) -> str:
        self.write(f := RoutineWriter(machine))
        f.emit("ret i1 true")
        return f.text()


@lru_cache(maxsize=1024)
def compiled(routine: Routine, machine: Machine) -> MachineCode:
    return machine.load(routine.text(machine), optimizes=routine.IS_HOT)
