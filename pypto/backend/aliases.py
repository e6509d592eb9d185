"""Spells an alias of a tile as a second `pto.alloc_tile` at its address.

Every version of the assembler takes that, whereas the ops for aliases changed names and have rules of their own.
"""

from __future__ import annotations

from xdsl.builder import Builder
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, i64
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from pypto.dialects import pto

_Extents = tuple[SSAValue | int, SSAValue | int]


def redeclare(op: pto.TileAlias) -> bool:
    """Replace the alias, if its bytes are one stretch at a known address, and its valid region is known."""
    source, type = op.source.owner, op.result.type
    if not isinstance(source, pto.AllocTileOp) or source.addr is None:
        return False
    if (valid := _valid_region(op, source)) is None or (isinstance(op, pto.SubTile) and not _is_one_stretch(op)):
        return False
    builder = Builder(InsertPoint.before(op))
    address = _address_of_part(builder, op, source.addr) if isinstance(op, pto.SubTile) else source.addr
    extents = [
        None if static is not None else _constant(builder, extent, IndexType()) if isinstance(extent, int) else extent
        for static, extent in zip(type.valid, valid, strict=True)
    ]
    tile = pto.AllocTileOp(type, address, *extents)
    tile.location, tile.result.name_hint = op.location, op.result.name_hint
    Rewriter.replace_op(op, tile)
    return True


def _valid_region(op: pto.TileAlias, source: pto.AllocTileOp) -> _Extents | None:
    """The values for the `?` extents of the alias."""
    old, new = source.result.type, op.result.type
    if isinstance(op, pto.SubTile) and op.valid:
        return op.valid[0], op.valid[1]
    if None not in new.valid or old.valid == old.shape:
        return new.shape
    if isinstance(op, pto.SubTile) or any(isinstance(use.operation, pto.SetValidShapeOp) for use in op.source.uses):
        return None
    rows, cols = source.valid_row or old.valid[0] or 0, source.valid_col or old.valid[1] or 0
    if old.shape == new.shape:
        return rows, cols
    is_turned = 1 in old.shape and old.shape == new.shape[::-1] and old.element_bytes == new.element_bytes
    return (cols, rows) if is_turned else None


def _is_one_stretch(op: pto.SubTile) -> bool:
    whole, part, col = pto.tile_type(op.source), op.result.type, pto.constant_of(op.col)
    if not (whole.is_row_major and part.is_row_major) or col is None or (part.rows > 1 and part.cols != whole.cols):
        return False
    # A part of a part with gaps between its rows is never redeclared, so the rows of `whole` have none.
    return not any(count * part.element_bytes % pto.BLOCK_BYTES for count in (col, part.cols))


def _address_of_part(builder: Builder, op: pto.SubTile, base: SSAValue) -> SSAValue:
    whole = pto.tile_type(op.source)
    pitch, start = whole.cols * whole.element_bytes, (pto.constant_of(op.col) or 0) * whole.element_bytes
    if (row := pto.constant_of(op.row)) is not None:
        start += row * pitch
    else:
        rows = builder.insert(arith.IndexCastOp(op.row, i64))
        skipped = builder.insert(arith.MuliOp(rows, _constant(builder, pitch)))
        base = builder.insert(arith.AddiOp(base, skipped)).result
    if (known := pto.constant_of(base)) is not None:
        return _constant(builder, known + start)
    return builder.insert(arith.AddiOp(base, _constant(builder, start))).result if start else base


def _constant(builder: Builder, number: int, type: IndexType | IntegerType = i64) -> SSAValue:
    return builder.insert(arith.ConstantOp(IntegerAttr(number, type))).result
