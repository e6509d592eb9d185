"""Where the operands of instructions lie, as routines take them and as the analyses compare them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pypto.backend.fast.native.planning.scalars import Scalars
from pypto.backend.fast.native.planning.steps import Address, Atom, Invocation, Slot, TileValue, bounds
from pypto.backend.fast.native.routines.loops import Access
from pypto.backend.fast.native.routines.routine import LANES
from pypto.backend.fast.native.routines.small import WINDOW_AXES, WindowFits
from pypto.dialects.pto import BLOCK_BYTES
from pypto.interpreter.layouts import Axis

GM = "gm"
Axes = Sequence[tuple[Atom, Atom]]
"""Extents, each with its stride in bytes."""


class NotNative(Exception):
    """No routine does this instruction on these operands."""


class Region(NamedTuple):
    """Some bytes from `low` up to `high`. In GM those two count arguments."""

    memory: str
    low: int
    high: int
    grid: tuple[Atom, ...] | None = None
    """If it is known exactly: its address, and what else places its rows and columns."""
    rows: Atom = 0
    cols: Atom = 0

    def overlaps(self, other: Region) -> bool:
        return self.low < other.high and other.low < self.high and self.memory == other.memory


class Place(NamedTuple):
    """An operand of a fused loop. Two that are equal give each cell of the loop the same bytes."""

    access: Access
    bits: int
    arguments: tuple[Atom, ...]
    region: Region

    def is_same(self, other: Place) -> bool:
        return self[:3] == other[:3]


def step_of(axis: Axis) -> int | None:
    """The bytes between neighbours, if that is the same all along."""
    if axis.box == 1:
        return axis.box_stride
    return axis.stride if axis.box_stride == axis.box * axis.stride else None


def whole_region(tile: TileValue) -> Region:
    layout, (low, high) = tile.layout, bounds(tile.address)
    last = layout.offset(layout.rows.size - 1, layout.cols.size - 1)
    return Region(layout.space, low, high + last + layout.dtype.itemsize)


class Places:
    """Works on one instruction at a time, and gathers what must hold for its routines to be right and safe."""

    def __init__(self, scalars: Scalars, arena: Slot, starts: Mapping[str, int]):
        self.s, self.arena, self.starts = scalars, arena, starts
        self.conditions: list[Atom] = []
        self.checks: list[Invocation] = []

    def require(self, *conditions: Atom) -> None:
        if 0 in conditions:
            raise NotNative
        self.conditions += conditions

    def require_valid(self, tile: TileValue, rows: Atom, cols: Atom) -> None:
        self.require(self.s.equal(tile.rows, rows), self.s.equal(tile.cols, cols))

    def corner(self, tile: TileValue, rows: Atom, cols: Atom) -> TileValue:
        """Of its valid region."""
        self.require(self.s.at_most(rows, tile.rows), self.s.at_most(cols, tile.cols))
        return tile._replace(rows=rows, cols=cols)

    def part(self, tile: TileValue, row: Atom, col: Atom, rows: Atom, cols: Atom) -> TileValue:
        """Of its static shape. The result keeps the whole tile's layout."""
        s, address = self.s, tile.address
        for axis, start, count in ((tile.layout.rows, row, rows), (tile.layout.cols, col, cols)):
            self.require(s.within(start, s.sub(axis.size, count)))
            if (step := step_of(axis)) is None:
                self.require(s.equal(s.remainder(start, axis.box), 0))
                start, step = s.quotient(start, axis.box), axis.box_stride
            address = s.add(address, s.mul(start, step))
        return tile._replace(address=address, rows=rows, cols=cols)

    def pointer(self, tile: TileValue) -> tuple[Atom, Atom]:
        return self.arena, self.s.add(tile.address, self.starts[tile.layout.space])

    def strides(self, tile: TileValue) -> tuple[int, int]:
        """The bytes between its rows, and between runs of `LANES` elements along them."""
        dtype, cols, down = tile.layout.dtype, tile.layout.cols, step_of(tile.layout.rows)
        if down is not None and (step_of(cols) == dtype.itemsize or tile.cols == 1):
            return down, LANES * dtype.itemsize
        if down is None or (cols.box, cols.stride, cols.phase) != (LANES, dtype.itemsize, 0):
            raise NotNative
        return down, cols.box_stride

    def cells(self, tile: TileValue, access: Access = Access.CELLS, repeats_row: bool = False) -> Place:
        """The tile's extents are those of the bytes that are touched."""
        size, (down, across) = tile.layout.dtype.itemsize, self.strides(tile)
        rows, cols, region = tile.rows, tile.cols, whole_region(tile)
        arguments = *self.pointer(tile), 0 if repeats_row or rows == 1 else down
        if across != LANES * size:
            if access is not Access.CELLS:
                raise NotNative
            return Place(Access.BOXES, 8 * size, (*arguments, across), region)
        if cols == 1 and down == size:
            # A column is often read as a row.
            rows, cols = cols, rows
        most_rows, most_cols = bounds(rows)[1], bounds(cols)[1]
        high = min(region.high, bounds(tile.address)[1] + (most_rows - 1) * down + most_cols * size)
        grid = tile.address, size, 0 if rows == 1 else down
        region = Region(region.memory, region.low, high, None if tile.is_mutable else grid, rows, cols)
        return Place(access, 8 * size, arguments, region)

    def lines(self, tile: TileValue, by_rows: bool) -> tuple[Atom, ...]:
        """The arguments for `copies.Lines`."""
        _, dtype, *axes = tile.layout
        (outer, inner), size = axes if by_rows else axes[::-1], dtype.itemsize
        if (step := step_of(outer)) is not None:
            line_strides = LANES * step, step
        elif (outer.box, outer.phase) == (LANES, 0):
            line_strides = outer.box_stride, outer.stride
        else:
            raise NotNative
        if step_of(inner) == size:
            return *self.pointer(tile), *line_strides, BLOCK_BYTES
        if (inner.box * size, inner.stride, inner.phase) != (BLOCK_BYTES, size, 0):
            raise NotNative
        return *self.pointer(tile), *line_strides, inner.box_stride

    def axes_of(self, window: Address, size: int) -> tuple[Axes, tuple[Atom, Atom]]:
        """The axes that fold into rows, as few as can be, and the last."""
        *leading, last = (
            (extent, self.s.mul(stride, size)) for extent, stride in zip(window.shape, window.strides, strict=True)
        )
        merged: list[tuple[Any, Any]] = []
        for extent, stride in leading:
            is_static = all(isinstance(atom, int) for atom in (extent, stride, *(merged[-1:] or [()])[0]))
            if merged and is_static and merged[-1][1] == extent * stride and extent > 0:  # type: ignore[operator]
                merged[-1] = merged[-1][0] * extent, stride
            elif extent != 1:
                merged.append((extent, stride))
        return merged or [(1, 0)], last

    def checked_start(self, window: Address, size: int, axes: Axes) -> tuple[Atom, Atom]:
        """A base and an offset, once these axes are known to stay within the array."""
        if len(axes) > WINDOW_AXES:
            raise NotNative
        offset = self.s.mul(window.offset, size)
        numbers = [atom for axis in (*axes, *[(1, 0)] * (WINDOW_AXES - len(axes))) for atom in axis]
        self.checks.append(Invocation(WindowFits(), (window.size, offset, size, *numbers)))
        return window.base, offset
