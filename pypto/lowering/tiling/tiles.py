"""Declaring tiles, moving them to and from GM, and looping over them: what every kind of stage needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.builder import Builder
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import OptOperandDef
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import INDEPENDENT
from pypto.dialects.elements import size_of, stored_as
from pypto.lowering.analysis.accesses import base_of
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import (
    ONE,
    ZERO,
    Expr,
    Index,
    at_least,
    ceil_divide,
    divide,
    minimum,
    product,
    remainder,
    round_up,
)
from pypto.lowering.rewriting.builder import IRBuilder


class Extent(NamedTuple):
    """One axis of a tile: the room that it needs, and how much of that holds data."""

    size: int
    valid: Expr

    @staticmethod
    def full(size: int) -> Extent:
        return Extent(size, Expr.of(size))

    def times(self, count: int) -> Extent:
        return Extent(self.size * count, self.valid * count)


UNIT = Extent(1, ONE)


class Cut(NamedTuple):
    """The part of an axis that the current tile covers."""

    start: Expr
    extent: Extent

    @staticmethod
    def at(start: Expr, size: int, whole: Expr) -> Cut:
        return Cut(start, UNIT if size == 1 else Extent(size, minimum(size, whole - start)))


WHOLE_UNIT = Cut(ZERO, UNIT)


@dataclass(frozen=True)
class Tile:
    """A row-major vec tile. `element` is the tensor's type, so it is i1 for booleans, which are held as bytes."""

    value: SSAValue
    element: Attribute
    rows: Extent
    cols: Extent

    @property
    def type(self) -> pto.TileBufType:
        return pto.tile_type(self.value)

    def offset(self, row: Index, col: Index) -> Expr:
        return Expr.of(row) * self.type.cols + col


def tile_count(extent: Expr, size: int) -> Expr:
    """How many tiles cover an extent that is not 0."""
    return ONE if extent.surely_at_most(size) else ceil_divide(extent, size)


class TileBuilder(IRBuilder):
    """Builds tile code into `block`, which stands alone until its footprint is known to fit."""

    def __init__(self, indices: IndexAnalysis, like: Operation, arch: str):
        self.block, self.arch = Block(), arch
        super().__init__(Builder(InsertPoint.at_end(self.block)), indices, like)

    # Tiles

    def declare(self, type: pto.TileBufType, rows: Expr, cols: Expr) -> SSAValue:
        """A tile of `type` but with this valid region."""
        valid_row, valid_col = (self.index(e) if e.constant is None else None for e in (rows, cols))
        return self.value(
            pto.AllocTileOp(type.replace(valid=(rows.constant, cols.constant)), None, valid_row, valid_col)
        )

    @staticmethod
    def pitch(element: Attribute, cols: int) -> int:
        return round_up(cols, pto.BLOCK_BYTES // size_of(element))

    def tile(self, element: Attribute, rows: Extent, cols: Extent) -> Tile:
        width = self.pitch(element, cols.size)
        value = self.declare(pto.TileBufType.vec(stored_as(element), rows.size, width), rows.valid, cols.valid)
        return Tile(value, element, rows, cols)

    def tile_like(self, tile: Tile, element: Attribute | None = None) -> Tile:
        return self.tile(element or tile.element, tile.rows, tile.cols)

    def part(self, tile: Tile, first: int, rows: Extent, cols: Extent) -> Tile:
        """Another name for some rows of a tile, from `first` on."""
        if (first, rows, cols) == (0, tile.rows, tile.cols):
            return tile
        type = tile.type.replace(rows=rows.size, valid=(rows.valid.constant, cols.valid.constant))
        valid = self.index_list([rows.valid, cols.valid])
        part = pto.SubviewOp(tile.value, self.index(first), self.index(0), type.shape, valid, type)
        return Tile(self.value(part), tile.element, rows, cols)

    def as_column(self, row: Tile) -> SSAValue:
        """The bytes of a one-row tile as the column that row reductions write and row broadcasts read."""
        column = pto.TileBufType.column(row.type.element_type, row.type.cols, (row.cols.valid.constant, 1))
        return self.value(pto.TReshapeOp(row.value, column))

    def run(self, instruction: type[pto.Instruction], *operands: Tile | SSAValue, **attributes: Any) -> None:
        """Emit an instruction on its ins and then its dst, adding the scratch tile that it requires."""
        values = [operand.value if isinstance(operand, Tile) else operand for operand in operands]
        if (position := _scratch_position(instruction)) is not None:
            source = next(operand for operand in operands if isinstance(operand, Tile))
            values.insert(position, self.value(pto.AllocTileOp(instruction.scratch_type(source.type))))
        self.emit(instruction(*values, **attributes))

    # GM

    def pointer(self, buffer: SSAValue, offset: Expr = ZERO) -> SSAValue:
        base = self.value(pypto.PointerOp(buffer))
        return base if offset == 0 else self.value(pto.AddPtrOp(base, self.index(offset)))

    def matrix(
        self,
        buffer: SSAValue,
        offset: Expr,
        shape: Sequence[Expr],
        strides: Sequence[Expr],
        layout: pto.Layout = pto.Layout.ND,
    ) -> SSAValue:
        """A two-axis view of GM, whose windows `window` takes."""
        pointer = self.pointer(buffer, offset)
        return self.value(pto.MakeTensorViewOp(pointer, self.index_list(shape), self.index_list(strides), layout))

    def window(self, matrix: SSAValue, rows: Cut, cols: Cut) -> SSAValue:
        starts = self.index_list([rows.start, cols.start])
        return self.value(pto.PartitionViewOp(matrix, starts, self.index_list([rows.extent.valid, cols.extent.valid])))

    def whole(self, buffer: SSAValue) -> SSAValue:
        """A window of one row on all of a buffer."""
        size = product(self.extents(buffer))
        matrix = self.matrix(base_of(buffer), ZERO, [ONE, size], [size, ONE])
        return self.window(matrix, WHOLE_UNIT, Cut(ZERO, Extent(0, size)))

    # Loops

    @contextmanager
    def steps(self, extent: Expr, size: int, *, independent: bool = False) -> Iterator[Cut]:
        """Loop over the tiles of an extent that is not 0. One tile needs no loop."""
        if extent.surely_at_most(size):
            yield Cut(ZERO, Extent(size, extent))
            return
        with self.loop(0, extent, size, marks=[INDEPENDENT] * independent) as start:
            yield Cut.at(start, size, extent)

    @contextmanager
    def grid(self, extents: Sequence[Expr], sizes: Sequence[int], *, independent: bool = True) -> Iterator[list[Cut]]:
        """One loop over all the tiles of a box that is not empty, the last axis moving fastest."""
        counts = [tile_count(extent, size) for extent, size in zip(extents, sizes, strict=True)]
        looped = [axis for axis, count in enumerate(counts) if count != 1]
        cuts = [Cut(ZERO, UNIT if size == 1 else Extent(size, e)) for e, size in zip(extents, sizes, strict=True)]
        if not looped:
            yield cuts
            return
        with self.loop(0, product(counts), marks=[INDEPENDENT] * independent) as rest:
            for axis in reversed(looped):
                position = rest if axis == looped[0] else remainder(rest, counts[axis])
                cuts[axis] = Cut.at(position * sizes[axis], sizes[axis], extents[axis])
                rest = divide(rest, counts[axis])
            yield cuts

    @contextmanager
    def unless_empty(self, extents: Sequence[Expr]) -> Iterator[None]:
        with self.when(at_least(minimum(1, *extents), 1)):
            yield

    @contextmanager
    def cells(self, tile: Tile) -> Iterator[tuple[Expr, Expr]]:
        """Loop on the scalar unit over the row and column of each valid cell."""
        with self.steps(tile.rows.valid, 1) as row, self.steps(tile.cols.valid, 1) as col:
            yield row.start, col.start

    def get(self, tile: Tile, row: Index, col: Index) -> SSAValue:
        return self.value(pto.TGetValOp(tile.value, self.index(tile.offset(row, col))))

    def set(self, tile: Tile, row: Index, col: Index, scalar: SSAValue) -> None:
        self.emit(pto.TSetValOp(self.index(tile.offset(row, col)), scalar, tile.value))


def _scratch_position(instruction: type[pto.Instruction]) -> int | None:
    operands = instruction.get_irdl_definition().operands
    required = [name for name, definition in operands if not isinstance(definition, OptOperandDef)]
    return required.index("tmp") if "tmp" in required else None
