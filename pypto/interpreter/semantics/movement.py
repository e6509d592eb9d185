"""Copies and rearrangements on chip."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pypto.dialects import pto
from pypto.errors import CompileError
from pypto.interpreter.buffer import Array, check_indices
from pypto.interpreter.conversion import convert, is_integer, widen
from pypto.interpreter.poison import UNWRITTEN, PoisonIds, refuse_as_address
from pypto.interpreter.semantics.effect import (
    Effect,
    Scalar,
    corner,
    moving_like,
    require_same_valid,
    semantics,
)
from pypto.interpreter.tiles import Tile


def _copy(values: Array, scale: None = None) -> Array:
    return values


def drain(op: pto.Store | pto.OnChipMove, source: np.dtype[Any], target: np.dtype[Any]) -> Callable[..., Array]:
    """What happens to values on their way out of a tile: those from acc may be scaled, rectified and converted."""
    rectifies = op.relu.data is pto.ReluMode.RELU
    if source == target and not rectifies and not op.is_quantised():
        return _copy
    if op.route[0] is not pto.Space.ACC and source.itemsize == target.itemsize:
        return lambda values, scale=None: values.view(target)

    def compute(values: Array, scale: Any = None) -> Array:
        if scale is not None:
            scale = np.asarray(scale)
            # An integer scale carries an f32 in its low 32 bits.
            factor = scale.astype(np.uint32).view(np.float32) if scale.dtype.kind in "iu" else widen(scale)
            values = values.astype(np.float32) * factor
        values = np.maximum(values, 0) if rectifies else values
        return convert(values, target, "RINT" if is_integer(target) else "NONE", saturate=True)

    return compute


def _scales_for(scales: Sequence[Tile | Scalar], cols: int) -> list[Tile | Scalar]:
    return [corner(scale, 1, cols) if isinstance(scale, Tile) else scale for scale in scales]


@semantics(pto.OnChipMove)
def _move(op: pto.OnChipMove, src: Tile, *rest: Any) -> Effect:
    *scales, dst = (operand for operand in rest if not isinstance(operand, int))
    row, col = [operand for operand in rest if isinstance(operand, int)] or (0, 0)
    if isinstance(op, pto.Insertion):
        dst = dst.part(row, col, src.shape)
    elif op.route == (pto.Space.VEC, pto.Space.VEC) and isinstance(op, pto.WholeMove):
        src = corner(src, *dst.shape)
    else:
        src = src.part(row, col, dst.shape)
    return Effect([src, *_scales_for(scales, dst.shape[1])], [dst], drain(op, src.dtype, dst.dtype))


@semantics(pto.Expansion)
def _expand(op: pto.Instruction, src: Tile, dst: Tile) -> Effect:
    rows, cols = dst.shape
    return Effect([corner(src, rows, 1) if isinstance(op, pto.TRowExpandOp) else corner(src, 1, cols)], [dst], _copy)


@semantics(pto.TTransOp)
def _transpose(op: pto.Instruction, src: Tile, dst: Tile) -> Effect:
    return Effect([src], [corner(dst, src.shape[1], src.shape[0])], np.transpose, moving_like(np.transpose))


@semantics(pto.TConcatOp)
def _concatenate(op: pto.Instruction, lhs: Tile, rhs: Tile, dst: Tile) -> Effect:
    if not (lhs.shape[0] == rhs.shape[0] == dst.shape[0] and lhs.shape[1] + rhs.shape[1] == dst.shape[1]):
        left, right, whole = (pto.shape_text(tile.shape) for tile in (lhs, rhs, dst))
        raise CompileError(f"valid regions of {left} and {right} do not join into {whole}")

    def join(a: Array, b: Array) -> Array:
        return np.hstack((a, b))

    return Effect([lhs, rhs], [dst], join, moving_like(join))


def _indexed(inputs: Sequence[Tile], dst: Tile, move: Callable[..., Array], merges: bool = False) -> Effect:
    """The second input holds indices. They must not be poison, and poison follows them as the values do."""

    def spread(values: Sequence[Any], poison: Sequence[PoisonIds]) -> PoisonIds:
        refuse_as_address(poison[1], dst.memory.origins)
        return move(poison[0], values[1], *poison[2:])

    return Effect(inputs, [dst], move, spread, merges, is_steered=True)


@semantics(pto.TGatherOp)
def _gather(op: pto.TGatherOp, src: Tile, *rest: Any) -> Effect:
    if op.mask_pattern is not None:
        return _gather_columns(op.mask_pattern.data, src, *rest)
    if op.count is not None:
        return _gather_matches(op, src, *rest)
    indices, dst = rest
    require_same_valid(indices, dst)

    def gather(table: Array, at: Array) -> Array:
        check_indices(at, table.size, "the source tile")
        return table[0].take(at)

    return _indexed([src.flat, indices], dst, gather)


def _gather_columns(pattern: pto.MaskPattern, src: Tile, dst: Tile) -> Effect:
    rows, cols = src.shape[0], len(range(src.shape[1])[pattern.columns])
    # What is kept may be laid end to end in one row, or cut short.
    shape = (1, rows * cols) if dst.shape[0] == 1 else (rows, cols)
    width = min(shape[1], dst.shape[1])

    def pick(a: Array) -> Array:
        return a[:, pattern.columns].reshape(shape)[:, :width]

    return Effect([src], [corner(dst, shape[0], width)], lambda a: pick(a).view(dst.dtype), moving_like(pick))


def _gather_matches(op: pto.TGatherOp, src: Tile, scalar: Scalar, dst: Tile, count: Tile) -> Effect:
    holds, (rows, cols) = getattr(operator, op.cmp_mode.data.value), src.shape
    width = min(cols, dst.shape[1])
    row_starts = op.offset.value.data + np.arange(rows)[:, None] * cols

    def compute(a: Array, b: Array) -> tuple[Array, Array]:
        matches = holds(widen(a), widen(b))
        return np.argsort(~matches, kind="stable")[:, :width] + row_starts, matches.sum(1, keepdims=True)

    def spread(values: Sequence[Any], poison: Sequence[PoisonIds]) -> tuple[PoisonIds, PoisonIds]:
        by_row = np.maximum(poison[0].max(1, keepdims=True), poison[1])
        return np.maximum(by_row, (np.arange(width) >= compute(*values)[1]) * np.uint8(UNWRITTEN)), by_row

    counts = count.part(0, 0, (rows, 1)) if count.static_shape[0] >= rows else count.as_column(rows)
    inputs: list[Tile | Scalar] = [src, scalar._replace(dtype=src.dtype)]
    return Effect(inputs, [corner(dst, rows, width), counts], compute, spread, leaves_gaps=True, is_steered=True)


@semantics(pto.TGatherBOp)
def _gather_blocks(op: pto.Instruction, src: Tile, offsets: Tile, dst: Tile) -> Effect:
    (rows, cols), size = dst.shape, src.dtype.itemsize
    block, within = np.divmod(np.arange(cols), pto.BLOCK_BYTES // size)

    def gather(table: Array, at: Array) -> Array:
        if (at % size).any():
            raise CompileError(f"the byte offset {at[at % size != 0][0]} lies within an element of {size} bytes")
        elements = at[:, block] // size + within
        check_indices(elements, table.size, "the source tile")
        return table[0].take(elements)

    if dst.dtype != src.dtype:
        raise CompileError(f"src and dst must have one element type, not {src.dtype} and {dst.dtype}")
    return _indexed([src.flat, corner(offsets, rows, -(-cols * size // pto.BLOCK_BYTES))], dst, gather)


@semantics(pto.TScatterOp)
def _scatter(op: pto.Instruction, src: Tile, indices: Tile, dst: Tile) -> Effect:
    require_same_valid(indices, src)

    def scatter(values: Array, at: Array, table: Array) -> Array:
        check_indices(at, table.size, "the destination tile")
        result = table.copy()
        result[0, at] = values
        return result

    return _indexed([src, indices, dst.flat], dst.flat, scatter, merges=True)
