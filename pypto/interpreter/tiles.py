"""Tiles: rectangles of elements, laid over the bytes of an on-chip memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import OpResult

from pypto.dialects import pto
from pypto.dialects.annotations import NAME, location_of
from pypto.dialects.elements import numpy_dtype
from pypto.errors import OutOfBoundsError
from pypto.interpreter.buffer import Array
from pypto.interpreter.extents import Pattern, strided
from pypto.interpreter.poison import shadow_dtype

if TYPE_CHECKING:
    from pypto.interpreter.on_chip import Footprint, OnChipMemory


class Axis(NamedTuple):
    """How the rows, or the columns, of a tile lie in memory. Without boxes, a box is one element."""

    size: int
    box: int
    box_stride: int
    stride: int
    """Bytes between neighbours within a box."""
    phase: int = 0
    """Where in its box the first element lies."""

    def offset(self, index: int) -> int:
        boxes, within = divmod(self.phase + index, self.box)
        return boxes * self.box_stride + (within - self.phase) * self.stride

    def cut(self, start: int, size: int) -> Axis:
        return self._replace(size=size, phase=(self.phase + start) % self.box)

    def spans(self, count: int) -> Iterator[tuple[slice, tuple[int, int]]]:
        """The first `count` elements, as a part of a box, whole boxes and a part of a box, each with its shape."""
        head = min(-self.phase % self.box, count)
        tail = count - (count - head) % self.box
        for start, stop in ((0, head), (head, tail), (tail, count)):
            if length := stop - start:
                yield slice(start, stop), (math.ceil(length / self.box), min(length, self.box))


class Layout(NamedTuple):
    space: str
    dtype: np.dtype[Any]
    rows: Axis
    cols: Axis

    @staticmethod
    def of(type: pto.TileBufType) -> Layout:
        dtype = numpy_dtype(type.element_type)
        height, width = type.box or (1, 1)
        size, box_size = dtype.itemsize, height * width * dtype.itemsize
        if type.blayout == pto.Order.ROW_MAJOR:
            between = box_size * math.ceil(type.cols / width), box_size
        else:
            between = box_size, box_size * math.ceil(type.rows / height)
        within = (size, height * size) if type.slayout == pto.Order.COL_MAJOR else (width * size, size)
        rows, cols = Axis(type.rows, height, between[0], within[0]), Axis(type.cols, width, between[1], within[1])
        return Layout(type.space.value, dtype, rows, cols)

    def offset(self, row: int, col: int) -> int:
        return self.rows.offset(row) + self.cols.offset(col)

    @property
    def is_row_contiguous(self) -> bool:
        """Whether it is rows, rather than columns, whose elements follow one another."""
        down, across = (axis.stride if axis.box > 1 else axis.box_stride for axis in (self.rows, self.cols))
        return across < down or (across == down and self.cols.size > 1)

    @property
    def strides(self) -> tuple[int, int, int, int]:
        return self.rows.box_stride, self.rows.stride, self.cols.box_stride, self.cols.stride


class _Piece(NamedTuple):
    """A part of a valid region that is one strided array, of boxes by rows by boxes by columns."""

    cells: tuple[slice, slice]
    shape: tuple[int, ...]
    offset: int


@lru_cache(maxsize=4096)
def _geometry(layout: Layout, rows: int, cols: int) -> tuple[list[_Piece], Pattern | None]:
    pieces = [
        _Piece((down, across), tall + wide, layout.offset(down.start, across.start))
        for (down, tall), (across, wide) in product(layout.rows.spans(rows), layout.cols.spans(cols))
    ]
    patterns = [strided(piece.shape, layout.strides, layout.dtype.itemsize) for piece in pieces]
    if len(pieces) <= 1:
        return pieces, next(iter(patterns), None)
    return pieces, Pattern.union([(piece.offset, pattern) for piece, pattern in zip(pieces, patterns, strict=True)])


class Grid:
    """A valid region as NumPy sees it, in a memory or in its shadow."""

    def __init__(self, tile: Tile, memory: NDArray[np.uint8], dtype: np.dtype[Any] | str):
        layout = tile.layout
        self._shape, self._dtype = tile.shape, dtype
        self._parts = [
            (piece.cells, np.ndarray(piece.shape, dtype, memory, tile.address + piece.offset, layout.strides))
            for piece in _geometry(layout, *tile.shape)[0]
        ]
        self.array: Array | None = None
        """The region itself, unless it lies in boxes."""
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


class Tile:
    """A layout at an address, with one valid region. It never changes, and its memory makes each only once."""

    def __init__(self, memory: OnChipMemory, layout: Layout, address: int, shape: tuple[int, int]):
        self.memory, self.layout, self.address, self.shape = memory, layout, address, shape
        self.dtype = layout.dtype
        self.size_bytes = shape[0] * shape[1] * layout.dtype.itemsize
        self.static_shape = layout.rows.size, layout.cols.size
        self.values = Grid(self, memory.storage.bytes(layout.space), layout.dtype)
        self.pattern = _geometry(layout, *shape)[1]
        """None if the valid region is empty."""

    @cached_property
    def footprint(self) -> Footprint:
        assert self.pattern is not None
        return self.memory.footprint(self.layout.space, (self.address, self.pattern))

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
        return self.memory.tile(cut, self.address + layout.offset(row, col), shape)


class TileHandle:
    """The value of a `!pto.tile_buf`. `pto.set_validshape` and `pto.tassign` point it at another tile."""

    __slots__ = ("declaration", "tile")

    def __init__(self, tile: Tile, declaration: OpResult):
        self.tile, self.declaration = tile, declaration

    def __str__(self) -> str:
        return describe_tile(self.declaration)


def describe_tile(declaration: OpResult) -> str:
    given, location = declaration.op.attributes.get(NAME), location_of(declaration.op)
    name = given.data if isinstance(given, StringAttr) else declaration.name_hint
    return (f"tile '{name}'" if name else "a tile") + (f" (declared at {location})" if location else "")
