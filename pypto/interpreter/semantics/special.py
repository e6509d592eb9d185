"""Instructions that only A5 has."""

from __future__ import annotations

from typing import Any

import numpy as np

from pypto.dialects import pto
from pypto.interpreter.buffer import Array
from pypto.interpreter.semantics.effect import Effect, corner, moving_like, require_same_valid, semantics
from pypto.interpreter.tiles import Tile

_WORD = 0xFFFFFFFF
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def _philox(key: list[int], counter: int, blocks: int, rounds: int) -> Array:
    """Four words for each of `blocks` successive values of a 128-bit counter."""
    words: list[Array] = []
    carry: Array = np.arange(blocks, dtype=np.uint64)
    for shift in range(0, 128, 32):
        total = carry + (counter >> shift & _WORD)
        words.append(total & _WORD)
        carry = total >> 32
    for _ in range(rounds):
        low, high = words[0] * _MULTIPLIERS[0], words[2] * _MULTIPLIERS[1]
        words = [high >> 32 ^ words[1] ^ key[0], high & _WORD, low >> 32 ^ words[3] ^ key[1], low & _WORD]
        key = [word + step & _WORD for word, step in zip(key, _KEY_STEPS, strict=True)]
    return np.stack(words, axis=1).astype(np.uint32)


@semantics(pto.TRandomOp)
def _random(op: pto.TRandomOp, *operands: Any) -> Effect:
    *scalars, dst = operands
    count = dst.shape[0] * dst.shape[1]

    def compute(*given: int) -> Array:
        words = [word & _WORD for word in given]
        counter = sum(word << 32 * place for place, word in enumerate(words[2:]))
        bits = _philox(words[:2], counter, -(-count // 4), op.rounds.value.data)
        return bits.ravel()[:count].reshape(dst.shape).view(dst.dtype)

    return Effect(scalars, [dst], compute)


@semantics(pto.THistogramOp)
def _histogram(op: pto.THistogramOp, src: Tile, indices: Tile, dst: Tile) -> Effect:
    rows, by_high_byte = src.shape[0], bool(op.is_msb.value.data)

    def compute(values: Array, chosen: Array) -> Array:
        groups = (
            values >> 8
            if by_high_byte
            else [row[row >> 8 == at] & 0xFF for row, at in zip(values, chosen, strict=True)]
        )
        return np.cumsum([np.bincount(group, minlength=256) for group in groups], axis=1)

    def spread(values: Array, chosen: Array) -> Array:
        return np.hstack((values, chosen)).max(1, keepdims=True, initial=0)

    inputs = [src, corner(indices, rows, 0 if by_high_byte else 1)]
    return Effect(inputs, [corner(dst, rows, 256)], compute, moving_like(spread))


@semantics(pto.TPackOp)
def _pack(op: pto.Instruction, src: Tile, dst: Tile) -> Effect:
    require_same_valid(src, dst)
    wide, narrow = (f"u{tile.dtype.itemsize}" for tile in (src, dst))
    return Effect([src], [dst], lambda values: values.view(wide).astype(narrow).view(dst.dtype))


@semantics(pto.TGetScaleAddrOp)
def _scale_address(op: pto.Instruction, src: Tile, dst: Tile) -> Effect:
    """Scales are kept at the address that their own tile has, so there is nothing to do."""
    return Effect([], [], lambda: None)
