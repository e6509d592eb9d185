"""Reduces the current tile of a vector stage along the inner axis, and combines the results of several tiles."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Attribute, SSAValue

from pypto.dialects import pto, pypto
from pypto.dialects.elements import is_float, numpy_dtype, size_of
from pypto.lowering.analysis.index_expr import equal
from pypto.lowering.analysis.instruction_table import ELEMENTWISE, REDUCTIONS, Strategy, strategy
from pypto.lowering.tiling import scalar_loop
from pypto.lowering.tiling.node import Node
from pypto.lowering.tiling.tiles import UNIT, Extent, Tile
from pypto.lowering.tiling.vector_ops import Operand, Value, VectorOps
from pypto.target import Target


@dataclass
class VectorReductions:
    ops: VectorOps
    inner: int | None
    target: Target
    folds_columns: bool

    def reduce(self, node: Node, operand: Operand) -> Value:
        ops, builder, combiner = self.ops, self.ops.builder, combiner_of(node)
        source = ops.spread(operand, node.element, ops.layout((*node.axes, self.inner)))
        result = ops.new(node.element, ops.layout(node.axes))
        each_row = source.axes[-1] == self.inner
        if strategy(node.op, builder.arch) == Strategy.SCALAR_LOOP:
            scalar_loop.reduce(builder, combiner, source.tile, result.tile, each_row=each_row)
        elif each_row:
            builder.run(REDUCTIONS[combiner].each_row, source.tile, builder.as_column(result.tile))
        else:
            self._reduce_columns(combiner, source.tile, result.tile)
        return result

    def _reduce_columns(self, combiner: pypto.Combiner, source: Tile, result: Tile) -> None:
        builder, rows = self.ops.builder, source.rows

        def row_by_row() -> None:
            builder.run(REDUCTIONS[combiner].each_column, source, result)

        height = rows.valid.constant or rows.size
        if self.folds_columns and self._is_worth_folding(combiner, source, height):
            builder.either(equal(rows.valid, height), lambda: self._fold(combiner, source, height, result), row_by_row)
        else:
            row_by_row()

    def _fold(self, combiner: pypto.Combiner, source: Tile, height: int, result: Tile) -> None:
        """Combine the upper half of the rows with the lower, again and again: the instruction goes row by row."""
        builder, combine = self.ops.builder, _combining(combiner)
        folded = builder.tile(source.element, Extent.full(height // 2), source.cols)

        def rows(tile: Tile, first: int, count: int) -> Tile:
            return builder.part(tile, first, Extent.full(count), tile.cols)

        while self._is_worth_folding(combiner, source, height):
            half, is_odd = divmod(height, 2)
            upper = result if height == 2 else rows(folded, 0, half)
            builder.run(combine, rows(source, 0, half), rows(source, half, half), upper)
            if is_odd:
                first = builder.part(folded, 0, UNIT, folded.cols)
                builder.run(combine, first, rows(source, height - 1, 1), result if half == 1 else first)
            source, height = folded, half
        if height > 1:
            builder.run(REDUCTIONS[combiner].each_column, rows(source, 0, height), result)

    def _is_worth_folding(self, combiner: pypto.Combiner, source: Tile, height: int) -> bool:
        def cycles(instruction: type[pto.Instruction], rows: int) -> float:
            return sum(instruction.COST.cycles(pto.Work(rows, source.cols.size, size_of(source.element)), self.target))

        by_rows, combine, half = REDUCTIONS[combiner].each_column, _combining(combiner), height // 2
        folding = cycles(combine, half) + height % 2 * cycles(combine, 1) + (half > 1) * cycles(by_rows, half)
        return height > 1 and folding < cycles(by_rows, height)

    # Over several tiles

    def identity(self, node: Node) -> SSAValue:
        return self.ops.builder.scalar(identity_of(combiner_of(node), node.element), node.element)

    def can_wait(self, node: Node) -> bool:
        """Whether the reduction is of columns, which cost no less to reduce than to combine cell by cell."""
        is_of_columns = self.ops.layout((*node.axes, self.inner))[-1] != self.inner
        return self.folds_columns and is_of_columns and strategy(node.op, self.ops.builder.arch) == Strategy.DIRECT

    def start(self, node: Node, by_cell: bool) -> Value:
        """The running result before the first tile."""
        axes = self.ops.layout((*node.axes, self.inner) if by_cell else node.axes)
        return self.ops.spread(self.identity(node), node.element, axes)

    def accumulate(self, node: Node, running: Value, part: Operand) -> None:
        builder, tile = self.ops.builder, self.ops.spread(part, node.element, running.axes).tile
        total = builder.part(running.tile, 0, tile.rows, tile.cols)
        if strategy(node.op, builder.arch) == Strategy.SCALAR_LOOP:
            scalar_loop.combine(builder, combiner_of(node), total, tile)
        else:
            builder.run(_combining(combiner_of(node)), total, tile, total)


def identity_of(combiner: pypto.Combiner, element: Attribute) -> float:
    if combiner in (pypto.Combiner.SUM, pypto.Combiner.PROD):
        return int(combiner == pypto.Combiner.PROD)
    if is_float(element):
        return -math.inf if combiner == pypto.Combiner.MAX else math.inf
    limits = np.iinfo(numpy_dtype(element))
    return limits.min if combiner == pypto.Combiner.MAX else limits.max


def combiner_of(node: Node) -> pypto.Combiner:
    assert isinstance(node.op, pypto.ReduceOp)
    return node.op.combiner.data


def _combining(combiner: pypto.Combiner) -> type[pto.Instruction]:
    return ELEMENTWISE[REDUCTIONS[combiner].combine].tile
