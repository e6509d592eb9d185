"""Part of a product as the product of parts."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from pypto.dialects import pypto
from pypto.lowering.builder import IRBuilder
from pypto.lowering.index_expr import Index


def multiply_part(
    builder: IRBuilder, op: pypto.MatmulOp, offsets: Sequence[Index], extents: Sequence[Index]
) -> SSAValue:
    """A box of the result of `op`, from a new matmul that has its epilogue and attributes."""
    (*batch_at, row, column), (*batch, rows, columns) = offsets, extents

    def of_rows(operand: SSAValue) -> SSAValue:
        return builder.slice(operand, [*batch_at, row, 0], [*batch, rows, builder.extents(operand)[-1]])

    def of_columns(operand: SSAValue) -> SSAValue:
        return builder.slice(operand, [*batch_at, 0, column], [*batch, builder.extents(operand)[-2], columns])

    lhs, rhs = of_rows(op.lhs), of_columns(op.rhs)
    scales = [of_rows(op.scales[0]), of_columns(op.scales[1])] if op.scales else []
    bias, channel_scales = (None if line is None else of_columns(line) for line in (op.bias, op.channel_scales))
    epilogue = op.epilogue._replace(bias=bias, channel_scales=channel_scales)
    part = builder.emit(pypto.MatmulOp(lhs, rhs, pypto.element_type(op.result), scales, epilogue))
    part.attributes.update(op.attributes)
    return part.result
