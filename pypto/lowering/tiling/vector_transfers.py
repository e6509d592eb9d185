"""Moves the current tile of a vector stage to and from GM."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import f64, i32, i64
from xdsl.ir import SSAValue

from pypto.dialects import pto, pypto
from pypto.lowering.analysis.index_expr import ONE, ZERO, Expr
from pypto.lowering.tiling.node import Lanes, Node
from pypto.lowering.tiling.tiles import UNIT, WHOLE_UNIT, Cut, Extent, Tile
from pypto.lowering.tiling.vector_ops import Axes, Operand, Value, VectorOps

_PATTERNS = {
    2: (pto.MaskPattern.P0101, pto.MaskPattern.P1010),
    4: (pto.MaskPattern.P0001, pto.MaskPattern.P0010, pto.MaskPattern.P0100, pto.MaskPattern.P1000),
}


class VectorTransfers:
    def __init__(self, ops: VectorOps):
        self._ops, self._builder = ops, ops.builder

    def load(self, node: Node) -> Value:
        axes = self._ops.layout(node.axes)
        window, transposed = self._window(node, axes)
        rows, cols = self._ops.shape(axes)
        tile = self._builder.tile(node.element, *((cols, rows) if transposed else (rows, cols)))
        self._builder.run(pto.TLoadOp, window, self._movable(tile))
        return Value(self._transpose(tile) if transposed else tile, axes)

    def store(self, node: Node, operands: Sequence[Operand]) -> None:
        ops, op, axes = self._ops, node.op, self._ops.layout(node.axes)
        tile = ops.spread(operands[0], node.element, axes).tile
        if isinstance(op, pypto.PutOp):
            positions = ops.spread(operands[1], i32, axes).tile
            combine = pto.ScatterAtomic.ADD if op.accumulate else None
            self._builder.run(pto.MScatterOp, tile, positions, self._builder.whole(op.buffer), atomic=combine)
            return
        window, transposed = self._window(node, axes)
        self._store(node, self._transpose(tile) if transposed else tile, window)

    # Cells that take turns

    def lanes_of(self, node: Node) -> Lanes | None:
        """Those that move together with `node` in this tile, which takes their axis for its columns."""
        axes = self._ops.layout(node.axes)
        return node.lanes if node.lanes is not None and axes[-1:] == (node.lanes.axis,) else None

    def load_lanes(self, node: Node, lanes: Lanes) -> dict[Node, Value]:
        axes, count = self._ops.layout(node.axes), len(lanes.members)
        rows, cols = self._ops.shape(axes)
        packed = self._builder.tile(node.element, rows, cols.times(count))
        self._builder.run(pto.TLoadOp, self._window(node, axes, lanes)[0], packed)
        return {
            member: self._ops.apply(pto.TGatherOp, node.element, axes, packed, mask_pattern=pattern)
            for member, pattern in zip(lanes.members, _PATTERNS[count], strict=True)
            if member is not None
        }

    def store_lanes(self, node: Node, lanes: Lanes, operands: Sequence[Operand], order: Tile) -> None:
        """No instruction interleaves, so the lanes are stacked and then gathered in the given `order`."""
        builder, axes, count = self._builder, self._ops.layout(node.axes), len(operands)
        rows, cols = self._ops.shape(axes)
        stacked = builder.tile(node.element, Extent.full(count * rows.size), Extent.full(cols.size))
        for lane, operand in enumerate(operands):
            part = builder.part(stacked, lane * rows.size, rows, cols)
            builder.run(pto.TMovOp, self._ops.spread(operand, node.element, axes).tile, part)
        packed = builder.tile(node.element, rows, cols.times(count))
        indices = builder.part(order, 0, packed.rows, packed.cols)
        builder.run(pto.TGatherOp, stacked, indices, builder.tile_like(order), packed)
        self._store(node, packed, self._window(node, axes, lanes)[0])

    def lane_order(self, node: Node, count: int, sizes: Sequence[int]) -> Tile:
        """For `store_lanes`: cell `count * j + lane` of row `i` is cell `j` of row `i` of that lane."""
        builder = self._builder
        height, width = [1, *sizes][-2:]
        pitch = builder.pitch(node.element, width)
        rows, cols, lane_cells = Extent.full(height), Extent.full(count * width), height * pitch

        def counted(extent: Extent) -> Tile:
            builder.run(pto.TCiOp, builder.scalar(0, i32), line := builder.tile(i32, UNIT, extent))
            return line

        def applied(instruction: type[pto.Instruction], tile: Tile, number: int) -> Tile:
            builder.run(instruction, tile, builder.scalar(number, i32), result := builder.tile_like(tile))
            return result

        column = counted(cols)
        j = applied(pto.TShrSOp, column, count.bit_length() - 1)
        lane_start = applied(pto.TMulSOp, applied(pto.TAndSOp, column, count - 1), lane_cells)
        builder.run(pto.TAddOp, lane_start, j, first_row := builder.tile_like(j))
        if height == 1:
            return first_row
        order = builder.tile(i32, rows, cols)
        builder.run(pto.TColExpandOp, first_row, order)
        builder.run(pto.TRowExpandAddOp, order, builder.as_column(applied(pto.TMulSOp, counted(rows), pitch)), order)
        return order

    # Windows

    def _store(self, node: Node, tile: Tile, window: SSAValue) -> None:
        assert isinstance(node.op, pypto.AssembleOp)
        self._builder.run(
            pto.TStoreOp, self._movable(tile), window, atomic=pto.AtomicType.ADD if node.op.accumulate else None
        )

    def _movable(self, tile: Tile) -> SSAValue:
        """No transfer knows doubles, so they move as integers."""
        if tile.element != f64:
            return tile.value
        return self._builder.value(pto.BitcastOp(tile.value, tile.type.replace(element_type=i64)))

    def _window(self, node: Node, axes: Axes, lanes: Lanes | None = None) -> tuple[SSAValue, bool]:
        """The current tile's part of GM, and whether its rows there are the tile's columns."""
        assert node.buffer is not None
        ops = self._ops
        sides: list[tuple[Expr, Expr, Cut]] = [(ONE, ZERO, WHOLE_UNIT)] * 2
        sides += [(ops.extents[axis], node.stride(axis), ops.cuts[axis]) for axis in axes]
        offset = ops.position(node, skipping=axes)
        if lanes is not None:
            (length, _, cut), count = sides[-1], len(lanes.members)
            sides[-1] = (length * count, ONE, Cut(cut.start * count, cut.extent.times(count)))
            offset -= lanes.members.index(node)
        transposed = sides[-1][1] != 1 and sides[-1][2].extent.size > 1
        (height, pitch, rows), (width, step, cols) = sides[:-3:-1] if transposed else sides[-2:]
        if cols.extent.size == 1:
            offset, width, cols = offset + cols.start * step, ONE, WHOLE_UNIT
        matrix = self._builder.matrix(
            node.buffer, offset, [height, width], [width if rows is WHOLE_UNIT else pitch, ONE]
        )
        return self._builder.window(matrix, rows, cols), transposed

    def _transpose(self, source: Tile) -> Tile:
        builder = self._builder
        result = builder.tile(source.element, source.cols, source.rows)
        if source.type.element_type in pto.TTransOp.dtypes(builder.arch):
            builder.run(pto.TTransOp, source, result)
        else:
            with builder.cells(source) as (row, col):
                builder.set(result, col, row, builder.get(source, row, col))
        return result
