"""Part of a product as the product of parts, and a sum of products as one."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Attribute, SSAValue

from pypto.dialects import pypto
from pypto.lowering.analysis.index_expr import Index
from pypto.lowering.rewriting.builder import IRBuilder

_MOST_TERMS = 32


def can_share_an_accumulator(terms: Sequence[pypto.MatmulOp]) -> bool:
    """Whether they are plain products, and one schedule can serve them all."""
    keys = [(pypto.element_type(op.lhs), op.schedule, op.attributes.get(pypto.CUBE_TILE)) for op in terms]
    are_plain = all(op.gives_plain_sums and not op.scales for op in terms)
    return len(terms) <= _MOST_TERMS and are_plain and all(key == keys[0] for key in keys)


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
    return remade(builder, op, [lhs, rhs, *scales], op.epilogue.with_rows(of_columns))


def remade(
    builder: IRBuilder,
    op: pypto.MatmulOp,
    factors: Sequence[SSAValue],
    epilogue: pypto.Epilogue,
    element: Attribute | None = None,
) -> SSAValue:
    """The result of a new matmul with the attributes of `op`. `factors` are the two matrices and any block scales."""
    lhs, rhs, *scales = factors
    new = builder.emit(pypto.MatmulOp(lhs, rhs, element or pypto.element_type(op.result), scales, epilogue))
    new.attributes.update(op.attributes)
    return new.result
