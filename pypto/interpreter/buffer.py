"""Global memory: the arguments and workspaces of a program, with their poison."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from pypto.errors import ArgumentValueError, OutOfBoundsError
from pypto.interpreter.extents import Extent, Offsets, Strided, strided, union_size
from pypto.interpreter.poison import (
    UNWRITTEN,
    Origins,
    Poison,
    PoisonIds,
    ids_from_shadow,
    shadow_dtype,
    shadow_from_ids,
)

Array = NDArray[Any]


class Allocation:
    """The bytes of one contiguous array. With an `origin`, which describes them in messages, they start as poison.

    Most workspaces are written whole and then read. Writes are therefore only noted, and the shadow is made when a
    read finds that they leave a gap.
    """

    def __init__(self, array: Array, name: str, origins: Origins, origin: str | None = None):
        self.bytes: NDArray[np.uint8] = array.reshape(-1).view(np.uint8)
        self.size = array.nbytes
        self.name = name
        self.writable = array.flags.writeable
        self.clean = origin is None or self.size == 0
        """No byte is poison."""
        self._origins, self._origin = origins, origin
        self._shadow: NDArray[np.uint8] | None = None
        self._unpainted: list[tuple[int, Strided]] = []
        self._known_clean: set[Extent] = set()
        self._bytes_until_review = self.size

    def check_bounds(self, low: int, high: int, itemsize: int, verb: str) -> None:
        if low < 0 or high > self.size:
            first, last = low // itemsize, (high - 1) // itemsize
            touched = f"element {first}" if first == last else f"elements {first} to {last}"
            raise OutOfBoundsError(
                f"this {verb} {touched} of {self.name}, which has {self.size // itemsize} elements ({self.size} bytes)"
            )

    def check_writable(self) -> None:
        if not self.writable:
            raise ArgumentValueError(f"this writes {self.name}, but the array passed for it is read-only")

    def is_clean(self) -> bool:
        return self.clean or self._has_become_clean()

    def poison(self, address: int, pattern: Strided, reader: Operation | None = None) -> PoisonIds | None:
        if self.clean or (address, pattern) in self._known_clean or self._has_become_clean():
            return None
        ids = self._blame(pattern.view(self._painted(), address, shadow_dtype(pattern.itemsize)), reader)
        if ids is None:
            self._known_clean.add((address, pattern))
        return ids

    def mark(self, address: int, pattern: Strided, poison: PoisonIds | None) -> None:
        """Note a write."""
        if poison is not None:
            shadow = pattern.view(self._painted_for_poison(), address, shadow_dtype(pattern.itemsize))
            shadow[...] = shadow_from_ids(poison, pattern.itemsize)
            self._bytes_until_review -= pattern.size
        elif not self.clean and (extent := (address, pattern)) not in self._known_clean:
            self._known_clean.add(extent)
            self._unpainted.append(extent)
            self._bytes_until_review -= pattern.size

    def poison_at(self, elements: Offsets, itemsize: int, reader: Operation) -> PoisonIds | None:
        if self.is_clean():
            return None
        return self._blame(as_elements(self._painted(), shadow_dtype(itemsize))[elements], reader)

    def mark_at(self, elements: Offsets, itemsize: int, poison: PoisonIds | None) -> None:
        if poison is not None:
            shadow = as_elements(self._painted_for_poison(), shadow_dtype(itemsize))
            shadow[elements] = shadow_from_ids(poison, itemsize)
        elif not self.clean:
            as_elements(self._painted(), shadow_dtype(itemsize))[elements] = 0

    def load(self, element: int, dtype: np.dtype[Any], reader: Operation) -> Any:
        """One element as a Python number, or `Poison`."""
        address, pattern = element * dtype.itemsize, strided((), (), dtype.itemsize)
        self.check_bounds(address, address + dtype.itemsize, dtype.itemsize, "reads")
        if (poison := self.poison(address, pattern, reader)) is not None:
            return Poison(self._origins.describe(int(poison)))
        return pattern.view(self.bytes, address, dtype).item()

    def store(self, element: int, dtype: np.dtype[Any], value: Any, with_value: bool = True) -> None:
        address, pattern = element * dtype.itemsize, strided((), (), dtype.itemsize)
        self.check_bounds(address, address + dtype.itemsize, dtype.itemsize, "writes")
        self.check_writable()
        if isinstance(value, Poison):
            self.mark(address, pattern, self._origins.ids_of_scalar(value))
        else:
            if with_value:
                pattern.view(self.bytes, address, dtype)[()] = as_element(value, dtype)
            self.mark(address, pattern, None)

    def _has_become_clean(self) -> bool:
        """Look at the whole allocation, but only once for each time that its size has been written."""
        if self._bytes_until_review <= 0:
            self._bytes_until_review = self.size
            covered = self._shadow is None and union_size(self._unpainted) == self.size
            if covered or not np.count_nonzero(self._painted()):
                self.clean, self._shadow = True, None
                self._unpainted.clear()
                self._known_clean.clear()
        return self.clean

    def _painted(self) -> NDArray[np.uint8]:
        if self._shadow is None:
            self._shadow = np.zeros(self.size, np.uint8) if self.clean else np.full(self.size, UNWRITTEN, np.uint8)
        for address, pattern in self._unpainted:
            pattern.view(self._shadow, address, shadow_dtype(pattern.itemsize))[...] = 0
        self._unpainted.clear()
        return self._shadow

    def _painted_for_poison(self) -> NDArray[np.uint8]:
        shadow = self._painted()
        self.clean = False
        self._known_clean.clear()
        return shadow

    def _blame(self, shadow: Array, reader: Operation | None) -> PoisonIds | None:
        ids = ids_from_shadow(shadow)
        if ids is not None and self._origin is not None and (unwritten := ids == UNWRITTEN).any():
            ids[unwritten] = self._origins.blame(self._origin, reader)
        return ids


def check_indices(indices: Array, extent: int, subject: str) -> None:
    if indices.size and not 0 <= int(indices.min()) <= int(indices.max()) < extent:
        index = next(index for index in indices.ravel().tolist() if not 0 <= index < extent)
        raise OutOfBoundsError(f"index {index} is outside {subject}, whose size is {extent}")


def as_elements(memory: NDArray[np.uint8], dtype: np.dtype[Any] | str) -> Array:
    return np.ndarray(memory.size // np.dtype(dtype).itemsize, dtype, memory)


def as_element(value: float, dtype: np.dtype[Any]) -> Any:
    """A Python number as a NumPy scalar. Integers wrap."""
    try:
        return dtype.type(value)
    except OverflowError:
        return np.uint64(int(value) % 2**64).astype(dtype)


class Buffer(NamedTuple):
    """The value of a memref: all of an allocation, with a shape and a dtype."""

    allocation: Allocation
    array: Array

    def read(self, box: Sequence[slice] = ()) -> tuple[Array, PoisonIds | None]:
        """A view of a box (by default everything), and its poison."""
        values = self._view(box)
        if self.allocation.clean or values.size == 0:
            return values, None
        return values, self.allocation.poison(*self._extent(box, values))

    def write(self, box: Sequence[slice], values: Array, poison: PoisonIds | None) -> None:
        self.allocation.check_writable()
        destination = self._view(box)
        destination[...] = values
        if destination.size:
            self.allocation.mark(*self._extent(box, destination), poison)

    def _view(self, box: Sequence[slice]) -> Array:
        return self.array[tuple(box)] if box else self.array

    def _extent(self, box: Sequence[slice], view: Array) -> tuple[int, Strided]:
        corner = zip(box, self.array.shape, self.array.strides, strict=False)
        address = sum(axis.indices(size)[0] * stride for axis, size, stride in corner)
        return address, strided(view.shape, view.strides, view.itemsize)


class Pointer(NamedTuple):
    allocation: Allocation
    offset: int
    """In elements."""
