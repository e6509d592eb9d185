"""Tiles: rectangles of elements, laid over the bytes of an on-chip memory."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import OpResult

from pypto.dialects import pto
from pypto.dialects.annotations import NAME, location_of
from pypto.errors import OutOfBoundsError
from pypto.interpreter.buffer import Array
from pypto.interpreter.extents import Extent, strided
from pypto.interpreter.layouts import Axis, Layout, geometry
from pypto.interpreter.poison import shadow_dtype

if TYPE_CHECKING:
    from pypto.interpreter.on_chip import Footprint, OnChipMemory


class Grid:
    """A valid region as NumPy sees it, in a memory or in its shadow."""

    def __init__(self, tile: Tile, memory: NDArray[np.uint8], dtype: np.dtype[Any] | str):
        layout = tile.layout
        self._shape, self._dtype = tile.shape, dtype
        self._parts = [
            (piece.cells, np.ndarray(piece.shape, dtype, memory, tile.address + piece.offset, layout.strides))
            for piece in geometry(layout, *tile.shape)[0]
        ]
        self.array: Array | None = None
        """The region itself, unless it lies in boxes or may be held elsewhere."""
        if not self._parts:
            self.array = np.empty(tile.shape, dtype)
        elif layout.rows.box == layout.cols.box == 1:
            self.array = self._parts[0][1][:, 0, :, 0]

    def read(self) -> Array:
        """The values, which may be a view."""
        if self.array is not None:
            return self.array
        if len(self._parts) == 1:
            return self._parts[0][1].reshape(self._shape)
        values = np.empty(self._shape, self._dtype)
        for cells, part in self._parts:
            values[cells] = part.reshape(values[cells].shape)
        return values

    def write(self, values: Any) -> None:
        if self.array is not None:
            self.array[...] = values
            return
        if np.shape(values) != self._shape:
            values = np.broadcast_to(values, self._shape)
        for cells, part in self._parts:
            part[...] = values[cells].reshape(part.shape)


class HeldGrid(Grid):
    """A region of the cube's memories. Its values are held as a plain array, and laid out in boxes only when needed.

    That is when anything else reads or partly overwrites their bytes, so nothing can tell the difference.
    """

    def __init__(self, tile: Tile, memory: NDArray[np.uint8], dtype: np.dtype[Any]):
        super().__init__(tile, memory, dtype)
        self._tile, self.array = tile, None

    def read(self) -> Array:
        tile, (rows, cols) = self._tile, self._shape
        for other in tile.footprint.neighbours:
            if other.held is not None:
                holder, values = other.held
                if holder is tile:
                    return values
                row, col = tile.corners.get(holder.frame, holder.shape)
                if row + rows <= holder.shape[0] and col + cols <= holder.shape[1]:
                    return values[row : row + rows, col : col + cols]
                lay_out(other)
        return super().read()

    def write(self, values: Any) -> None:
        # What is held is read-only, so a part of it can be held again without a copy.
        is_array = isinstance(values, np.ndarray) and values.shape == self._shape and values.dtype == self._dtype
        if not is_array:
            values = np.full(self._shape, values, self._dtype)
        elif values.base is not None and values.flags.writeable:
            values = values.copy("K")
        values.flags.writeable = False
        footprint = self._tile.footprint
        for other in footprint.neighbours:
            if other.held is not None and other is not footprint:
                if not footprint.contains(other):
                    lay_out(other)
                other.held = None
        footprint.held = self._tile, values


def lay_out(footprint: Footprint) -> None:
    """Put any values that are held for these bytes into them."""
    if footprint.held is not None:
        (tile, values), footprint.held = footprint.held, None
        Grid.write(tile.values, values)


class Tile:
    """A layout at an address, with one valid region. It never changes, and its memory makes each only once."""

    def __init__(self, memory: OnChipMemory, layout: Layout, address: int, shape: tuple[int, int]):
        self.memory, self.layout, self.address, self.shape = memory, layout, address, shape
        self.dtype = layout.dtype
        self.size_bytes = shape[0] * shape[1] * layout.dtype.itemsize
        self.static_shape = layout.rows.size, layout.cols.size
        self.pattern = geometry(layout, *shape)[1]
        """None if the valid region is empty."""
        grid = HeldGrid if memory.holds_values and layout.space != pto.Space.VEC and self.pattern else Grid
        self.values = grid(self, memory.storage.bytes(layout.space), layout.dtype)
        self.frame = memory.frames.setdefault((address, layout.dtype, layout.rows[1:], layout.cols[1:]), object())
        """Shared by the tiles that put every (row, column) at the same place."""
        self.corners = {self.frame: (0, 0)}
        """Its first element's row and column in its own frame, and in those of the tiles that it was cut from."""

    @cached_property
    def footprint(self) -> Footprint:
        assert self.pattern is not None
        return self.memory.footprint(self, (self.address, self.pattern))

    @cached_property
    def shadow(self) -> Grid:
        return Grid(self, self.memory.storage.shadow(self.layout.space), shadow_dtype(self.dtype.itemsize))

    @cached_property
    def whole(self) -> Tile:
        return self.with_valid(*self.static_shape)

    @cached_property
    def flat(self) -> Tile:
        """As many elements as the static shape has, as one row."""
        return self._dense(1, self.static_shape[0] * self.static_shape[1])

    def element(self, offset: int) -> Extent:
        """The bytes of the element at a flat offset."""
        return self.address + offset * self.dtype.itemsize, strided((), (), self.dtype.itemsize)

    def as_column(self, rows: int) -> Tile:
        """The first `rows` elements, as one column."""
        self.flat.part(0, 0, (1, rows))
        return self._dense(rows, 1)

    def _dense(self, rows: int, cols: int) -> Tile:
        size = self.dtype.itemsize
        layout = self.layout._replace(rows=Axis(rows, 1, cols * size, size), cols=Axis(cols, 1, size, size))
        return self.memory.tile(layout, self.address, (rows, cols))

    def with_valid(self, rows: int, cols: int) -> Tile:
        return self.memory.tile(self.layout, self.address, (rows, cols))

    def part(self, row: int, col: int, shape: tuple[int, int]) -> Tile:
        """The rectangle at (`row`, `col`), all valid. It must lie inside the static shape."""
        (rows, cols), layout = shape, self.layout
        if not (0 <= row <= layout.rows.size - rows and 0 <= col <= layout.cols.size - cols):
            raise OutOfBoundsError(
                f"rows {row}:{row + rows} and columns {col}:{col + cols} reach outside "
                f"a tile of {layout.rows.size}x{layout.cols.size}"
            )
        cut = Layout(layout.space, layout.dtype, layout.rows.cut(row, rows), layout.cols.cut(col, cols))
        part = self.memory.tile(cut, self.address + layout.offset(row, col), shape)
        part.corners |= {frame: (top + row, left + col) for frame, (top, left) in self.corners.items()}
        return part


class TileHandle:
    """The value of a `!pto.tile_buf`. `pto.set_validshape` points it at another tile."""

    __slots__ = ("declaration", "tile")

    def __init__(self, tile: Tile, declaration: OpResult):
        self.tile, self.declaration = tile, declaration

    def __str__(self) -> str:
        return describe_tile(self.declaration)


def name_of_tile(declaration: OpResult) -> str:
    given = declaration.op.attributes.get(NAME)
    return given.data if isinstance(given, StringAttr) else declaration.name_hint or ""


def describe_tile(declaration: OpResult) -> str:
    name, location = name_of_tile(declaration), location_of(declaration.op)
    return (f"tile '{name}'" if name else "a tile") + (f" (declared at {location})" if location else "")
