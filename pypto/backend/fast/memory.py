"""Memory with nothing but values in it: arrays in GM, and the on-chip memories of a core."""

from __future__ import annotations

from collections import defaultdict
from ctypes import addressof, c_char
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pypto.dialects import pto
from pypto.interpreter.buffer import Allocation, Array
from pypto.interpreter.on_chip import Storage
from pypto.target import Target

PAGE = 4096
_CACHE_LINE = 64
_MARGIN = 1024 + _CACHE_LINE
"""Bytes after each memory. Native code reads whole vectors, and so past the end of a tile."""


def address_of(array: Array) -> int:
    try:
        # Several times as quick as asking NumPy, but only for what can be written.
        return addressof(c_char.from_buffer(array))  # type: ignore[arg-type, unused-ignore]
    except (TypeError, ValueError, BufferError):
        return array.ctypes.data


def aligned_zeros(size: int) -> NDArray[np.uint8]:
    spare = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -address_of(spare) % _CACHE_LINE
    return spare[start : start + size]


class GlobalMemory(Allocation):
    """A contiguous array in which no poison is tracked."""

    clean = True

    def __init__(self, array: Array, name: str):
        self.array, self.name = array, name
        self.address, self.size = address_of(array), array.nbytes

    @cached_property
    def bytes(self) -> NDArray[np.uint8]:  # type: ignore[override]
        return self.array.reshape(-1).view(np.uint8)

    @property
    def writable(self) -> bool:  # type: ignore[override]
        return self.array.flags.writeable


class Floorplan:
    """Where each on-chip memory starts in an arena. After them comes room for the widened factors of a product."""

    def __init__(self, target: Target):
        sizes = {space.value: target.capacity(space.value) for space in pto.Space if space is not pto.Space.GM}
        sizes |= {f"widened {side}": 8 * sizes[side] + PAGE for side in ("left", "right")}
        self.sizes = sizes
        self.starts: dict[str, int] = {}
        self.size = 0
        for name, size in sizes.items():
            self.starts[name] = self.size
            self.size += size + -size % _CACHE_LINE + _MARGIN
        self._idle = _idle_arenas[tuple(sizes.values())]

    def take_arena(self) -> Arena:
        try:
            return self._idle.pop()
        except IndexError:
            return Arena(self)

    def give_back(self, arena: Arena) -> None:
        self._idle.append(arena)


class Arena(Storage):
    """The on-chip memories of one core, in one array. All kernels share the arenas, so that few are ever touched."""

    def __init__(self, plan: Floorplan):
        self._starts, self._bytes = plan.starts, aligned_zeros(plan.size)
        self.address = address_of(self._bytes)

    def bytes(self, space: str) -> NDArray[np.uint8]:
        return self._bytes[self._starts[space] :]


_idle_arenas: defaultdict[tuple[int, ...], list[Arena]] = defaultdict(list)
