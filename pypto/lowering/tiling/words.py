"""The ops on 64-bit integers that the vector unit can do by taking a tile of them as twice as many i32s."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from pypto.dialects import pto, pypto
from pypto.lowering.instruction_table import ELEMENTWISE
from pypto.lowering.tiling.tiles import Tile, TileBuilder


def elementwise(builder: TileBuilder, op: pypto.ElementwiseOp, inputs: Sequence[Tile], result: Tile) -> None:
    """A bitwise op, or the signed right shift by 32."""
    if isinstance(op, pypto.ShiftRightOp):
        high = builder.tile_like(result, i32)
        builder.run(pto.TGatherOp, _as_words(builder, inputs[0]), high, mask_pattern=pto.MaskPattern.P1010)
        builder.run(pto.TCvtOp, high, result, rmode=pto.RoundMode.NONE)
    else:
        builder.run(ELEMENTWISE[type(op)].tile, *(_as_words(builder, tile) for tile in (*inputs, result)))


def _as_words(builder: TileBuilder, tile: Tile) -> SSAValue:
    rows, cols = tile.rows.valid, 2 * tile.cols.valid
    static = None not in (rows.constant, cols.constant)
    valid = (rows.constant, cols.constant) if static else (None, None)
    type = pto.TileBufType.vec(i32, tile.type.rows, 2 * tile.type.cols, valid)
    words = builder.value(pto.TReshapeOp(tile.value, type))
    if not static:
        builder.emit(pto.SetValidShapeOp(words, builder.index(rows), builder.index(cols)))
    return words
