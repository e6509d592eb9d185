"""Comparisons and selects. A mask holds one bit for each element."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from pypto.dialects import pto
from pypto.interpreter.buffer import Array
from pypto.interpreter.conversion import widen
from pypto.interpreter.poison import PoisonIds
from pypto.interpreter.semantics.effect import Effect, Scalar, cell_by_cell, corner, require_same_valid, semantics
from pypto.interpreter.tiles import Tile


def _second_source(first: Tile, second: Tile | Scalar) -> Tile | Scalar:
    if isinstance(second, Scalar):
        return second._replace(dtype=first.dtype)
    require_same_valid(second, first)
    return second


def _mask_for(mask: Tile, data: Tile) -> Tile:
    rows, cols = data.shape
    return corner(mask, rows, -(-cols // (8 * mask.dtype.itemsize)))


def _by_byte(ids: PoisonIds) -> PoisonIds:
    return np.maximum.reduceat(ids, np.arange(0, ids.shape[1], 8), axis=1)


@semantics(pto.Comparison)
def _compare(op: pto.Comparison, lhs: Tile, rhs: Tile | Scalar, dst: Tile) -> Effect:
    holds = getattr(operator, op.cmp_mode.data.value)

    def compute(a: Array, b: Array) -> Array:
        return np.packbits(holds(widen(a), widen(b)), axis=1, bitorder="little")

    def spread(values: Sequence[Any], poison: Sequence[PoisonIds]) -> PoisonIds:
        # The shadow knows only bytes. A select can look up which of their bits are to blame.
        ids = dst.memory.mask_poison[dst.address] = cell_by_cell(values, poison)
        return _by_byte(ids)

    return Effect([lhs, _second_source(lhs, rhs)], [_mask_for(dst, lhs)], compute, spread)


@semantics(pto.Selection)
def _select(op: pto.Instruction, mask: Tile, lhs: Tile, rhs: Tile | Scalar, dst: Tile) -> Effect:
    require_same_valid(lhs, dst)
    cols = dst.shape[1]

    def compute(bits: Array, a: Array, b: Array) -> Array:
        return np.where(np.unpackbits(bits.view(np.uint8), axis=1, count=cols, bitorder="little").view(bool), a, b)

    def spread(values: Sequence[Any], poison: Sequence[PoisonIds]) -> PoisonIds:
        undecided = mask.memory.mask_poison.get(mask.address)
        if undecided is None or undecided.shape != dst.shape or not np.array_equal(_by_byte(undecided), poison[0]):
            undecided = poison[0].repeat(8 * mask.dtype.itemsize, axis=1)[:, :cols]
        return np.maximum(undecided, compute(values[0], *poison[1:]))

    return Effect([_mask_for(mask, dst), lhs, _second_source(lhs, rhs)], [dst], compute, spread, is_steered=True)
