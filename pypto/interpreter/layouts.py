"""Where the elements of a tile lie in memory: by rows, by columns, or in boxes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pypto.dialects import pto
from pypto.dialects.elements import numpy_dtype
from pypto.interpreter.extents import Pattern, strided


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
    @lru_cache(maxsize=4096)
    def of(type: pto.TileBufType) -> Layout:
        dtype = numpy_dtype(type.element_type)
        # A tile of one row has boxes of one row.
        height, width = map(math.gcd, type.box or (1, 1), type.shape)
        size, box_size = dtype.itemsize, height * width * dtype.itemsize
        if type.blayout == pto.Order.ROW_MAJOR:
            between = box_size * (type.cols // width), box_size
        else:
            between = box_size, box_size * (type.rows // height)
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


class Piece(NamedTuple):
    """A part of a valid region that is one strided array, of boxes by rows by boxes by columns."""

    cells: tuple[slice, slice]
    shape: tuple[int, ...]
    offset: int


@lru_cache(maxsize=4096)
def geometry(layout: Layout, rows: int, cols: int) -> tuple[list[Piece], Pattern | None]:
    """The pieces of a valid region, and its bytes if it has any."""
    pieces = [
        Piece((down, across), tall + wide, layout.offset(down.start, across.start))
        for (down, tall), (across, wide) in product(layout.rows.spans(rows), layout.cols.spans(cols))
    ]
    patterns = [strided(piece.shape, layout.strides, layout.dtype.itemsize) for piece in pieces]
    if len(pieces) <= 1:
        return pieces, next(iter(patterns), None)
    return pieces, Pattern.union([(piece.offset, pattern) for piece, pattern in zip(pieces, patterns, strict=True)])
