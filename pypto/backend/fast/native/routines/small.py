"""Routines for checks, single elements and semaphores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from pypto.backend.fast.cores import Group, signal_index
from pypto.backend.fast.native.routines.numbers import Element
from pypto.backend.fast.native.routines.routine import WORD, Routine, RoutineWriter
from pypto.dialects.pto import SEMAPHORES

WINDOW_AXES = 3
_MOST_STEPS, _LONGEST_STRIDE = 2**22, 2**38
"""Within these, no sum of products overflows."""


@dataclass(frozen=True)
class WindowFits(Routine):
    """Declines unless a window lies within its array. Its arguments, in bytes: the array's size, the window's offset,
    an element's size, and each axis's extent and stride.
    """

    IS_HOT: ClassVar = False

    def write(self, f: RoutineWriter) -> None:
        size, offset, itemsize = f.numbers(3)
        fits, end = offset.compare("ult", size), offset + itemsize
        for _ in range(WINDOW_AXES):
            steps, stride = f.number() - 1, f.number()
            fits &= steps.compare("ult", _MOST_STEPS) & stride.compare("ult", _LONGEST_STRIDE)
            end += steps * stride
        f.require(fits & end.compare("ule", size))


@dataclass(frozen=True)
class ElementAccess(Routine):
    """Its arguments: where the elements start, their bytes, an index, and the scalar that is read or written."""

    element: Element
    writes: bool

    def write(self, f: RoutineWriter) -> None:
        element, size = self.element, self.element.bits // 8
        start, count, index, scalar = f.pointer(), f.number().binary("udiv", size), f.number(), f.slot()
        f.require(index.compare("ult", count))
        address = start + index * size
        if self.writes and element.is_float:
            address.store(element.encode(scalar.load("double").cast("fptrunc", "float")))
        elif self.writes:
            address.store(scalar.load("i64").resize(element.bits, True))
        elif element.is_float:
            scalar.store(element.decode(address.load(f"i{element.bits}")).cast("fpext", "double"))
        else:
            scalar.store(address.load(f"i{element.bits}").resize(64, element.is_signed))


@dataclass(frozen=True)
class IndicesFit(Routine):
    """Declines unless every index is below a limit. Its arguments: rows, columns, the tile, its stride, the limit."""

    element: Element

    def write(self, f: RoutineWriter) -> None:
        (rows, cols), start, (stride, extent) = f.numbers(2), f.pointer(), f.numbers(2)
        f.require(extent.compare("sge", 0))
        with f.each(0, rows) as row, f.each(0, cols) as col:
            index = (start + (row * stride + col * (self.element.bits // 8))).load(f"i{self.element.bits}")
            f.require(index.resize(64, self.element.is_signed).compare("ult", extent))


@dataclass(frozen=True)
class Semaphore(Routine):
    """Declines a wait that has to wait. Its arguments: the group's counters, the core's place in it, the number."""

    sets: bool
    on_cube: bool
    one_to_one: bool

    IS_HOT: ClassVar = False

    @property
    def count(self) -> int:
        """Of the semaphores that the core has."""
        return SEMAPHORES * (2 if self.on_cube and self.one_to_one else 1)

    def write(self, f: RoutineWriter) -> None:
        counters, member, number = f.slot().load("ptr"), f.number(), f.number()
        first = number + (signal_index(0, 0, 1) if self.sets == self.on_cube else signal_index(0, 1, 0))
        if not self.on_cube:
            first += (member - 1) * SEMAPHORES
        indices = [first, first + SEMAPHORES] if self.on_cube and not self.one_to_one else [first]
        addresses = [counters + index * WORD for index in indices] + [counters + Group.EVENTS * WORD] * self.sets
        counts = [address.load("i64") for address in addresses]
        for count in () if self.sets else counts:
            f.require(count.compare("sgt", 0))
        for address, count in zip(addresses, counts, strict=True):
            address.store(count + (1 if self.sets else -1))
