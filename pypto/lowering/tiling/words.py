"""The ops on 64-bit integers that the vector unit can do by taking a tile of them as twice as many i32s."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import f64, i32, i64
from xdsl.ir import SSAValue

from pypto.dialects import pto, pypto
from pypto.lowering.analysis.instruction_table import ELEMENTWISE
from pypto.lowering.tiling.tiles import Extent, Tile, TileBuilder

_LOW, _HIGH = pto.MaskPattern.P0101, pto.MaskPattern.P1010


def elementwise(builder: TileBuilder, op: pypto.ElementwiseOp, inputs: Sequence[Tile], result: Tile) -> None:
    """A bitwise op, or the right shift of an i64 by 32."""
    if isinstance(op, pypto.ShiftRightOp):
        builder.run(pto.TCvtOp, _every_other(builder, inputs[0], _HIGH), result, rmode=pto.RoundMode.NONE)
    else:
        builder.run(ELEMENTWISE[type(op)].tile, *(_as_words(builder, tile) for tile in (*inputs, result)))


def fill(builder: TileBuilder, scalar: SSAValue, result: Tile) -> None:
    if scalar.type == f64:
        scalar = builder.value(arith.BitcastOp(scalar, i64))
    upper = builder.value(arith.ShRSIOp(scalar, builder.scalar(32, i64)))
    low, high = (builder.value(arith.TruncIOp(value, i32)) for value in (scalar, upper))
    words = _ones(builder, result)
    builder.run(pto.TMulSOp, words, builder.value(arith.SubiOp(low, high)), words)
    builder.run(pto.TAddSOp, words, high, words)


def spread(builder: TileBuilder, source: Tile, result: Tile, *, per_row: bool) -> None:
    """Repeat cell `j` of the one-row `source` all along row `j` of `result`, or all down its column `j`."""
    if not per_row:
        builder.run(pto.TColExpandOp, _as_words(builder, source), _as_words(builder, result))
        return
    low, high = (_every_other(builder, source, pattern) for pattern in (_LOW, _HIGH))
    builder.run(pto.TSubOp, low, high, low)
    words = _ones(builder, result)
    builder.run(pto.TRowExpandMulOp, words, builder.as_column(low), words)
    builder.run(pto.TRowExpandAddOp, words, builder.as_column(high), words)


def _ones(builder: TileBuilder, tile: Tile) -> Tile:
    """Fill `tile` with 1. Its words then alternate 1 and 0, so `words * (low - high) + high` is any other value."""
    narrow = builder.tile_like(tile, i32)
    builder.run(pto.TExpandSOp, builder.scalar(1, i32), narrow)
    signed = builder.value(pto.BitcastOp(tile.value, tile.type.replace(element_type=i64)))
    builder.run(pto.TCvtOp, narrow, signed, rmode=pto.RoundMode.NONE)
    return _as_words(builder, tile)


def _every_other(builder: TileBuilder, tile: Tile, pattern: pto.MaskPattern) -> Tile:
    half = builder.tile_like(tile, i32)
    builder.run(pto.TGatherOp, _as_words(builder, tile), half, mask_pattern=pattern)
    return half


def _as_words(builder: TileBuilder, tile: Tile) -> Tile:
    rows, cols = tile.rows.valid, 2 * tile.cols.valid
    static = None not in (rows.constant, cols.constant)
    valid = (rows.constant, cols.constant) if static else (None, None)
    type = pto.TileBufType.vec(i32, tile.type.rows, 2 * tile.type.cols, valid)
    words = builder.value(pto.TReshapeOp(tile.value, type))
    if not static:
        builder.emit(pto.SetValidShapeOp(words, builder.index(rows), builder.index(cols)))
    return Tile(words, i32, tile.rows, Extent(2 * tile.cols.size, cols))
