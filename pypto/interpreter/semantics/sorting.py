"""Sorting into (value, index) pairs: descending, stable, and with NaN first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pypto.dialects import pto
from pypto.errors import CompileError
from pypto.interpreter.buffer import Array
from pypto.interpreter.conversion import widen
from pypto.interpreter.poison import UNWRITTEN, PoisonIds
from pypto.interpreter.semantics.effect import Effect, Scalar, corner, moving_like, require_not_empty, semantics
from pypto.interpreter.tiles import Tile

_RUN = 32


def _descending(pairs: Array, dtype: np.dtype[Any]) -> Array:
    """The order that sorts the last axis of `pairs`, each of which is one 64-bit word."""
    keys = widen(pairs[..., None].view(dtype)[..., 0])
    return pairs.shape[-1] - 1 - np.argsort(keys[..., ::-1], kind="stable")[..., ::-1]


def _sort_runs(pairs: Array, run: int, dtype: np.dtype[Any]) -> Array:
    """Sort each `run` pairs of each row, and those that are left over."""
    rows, cols = pairs.shape
    whole = cols - cols % run
    parts = [part for part in (pairs[:, :whole].reshape(rows, -1, run), pairs[:, None, whole:]) if part.size]
    ordered = [np.take_along_axis(part, _descending(part, dtype), -1).reshape(rows, -1) for part in parts]
    return np.ascontiguousarray(np.hstack(ordered)).view(dtype)


def _poison_runs(ids: PoisonIds, run: int) -> PoisonIds:
    """One element that is poison leaves the order of its whole run unknown."""
    cols = ids.shape[1]
    return np.maximum.reduceat(ids, np.arange(0, cols, run), axis=1).repeat(run, axis=1)[:, :cols]


@semantics(pto.TSort32Op)
def _sort32(op: pto.TSort32Op, src: Tile, indices: Tile, dst: Tile) -> Effect:
    require_not_empty(src)
    (rows, cols), size = src.shape, src.dtype.itemsize
    if cols % _RUN and op.tmp is None:
        raise CompileError(f"{cols} columns are not whole runs of {_RUN}, so this needs tmp")
    per_pair = pto.PAIR_BYTES // size

    def compute(values: Array, labels: Array) -> Array:
        return _sort_runs(values.view(f"u{size}") | labels.view(np.uint32).astype(np.uint64) << 32, _RUN, src.dtype)

    return Effect(
        [src, corner(indices, 1 if indices.shape[0] == 1 else rows, cols)],
        [corner(dst, rows, cols * per_pair)],
        compute,
        moving_like(lambda a, b: _poison_runs(np.maximum(a, b), _RUN).repeat(per_pair, axis=1)),
    )


@semantics(pto.TMrgSortOp)
def _merge(op: pto.TMrgSortOp, *operands: Any) -> Effect:
    *lists, dst = (operand for operand in operands if not isinstance(operand, Scalar))
    block = None if op.block_len is None else lists.pop()
    require_not_empty(*lists)
    per_pair, total = pto.PAIR_BYTES // dst.dtype.itemsize, sum(tile.shape[1] for tile in lists)
    if any(tile.shape[1] % per_pair for tile in lists):
        raise CompileError(f"a list to merge holds whole pairs, of {per_pair} elements each")
    if block is not None and (block <= 0 or block % 64 or total % (4 * block)):
        raise CompileError(f"{total} columns are not whole groups of four blocks of {block}, a multiple of 64")
    run = total if block is None else 4 * block
    # Merging lists keeps as many of the best pairs as dst has room for.
    kept = min(total, dst.shape[1]) if block is None else total

    def compute(*values: Array) -> Array:
        return _sort_runs(np.hstack(values).view(np.uint64), run // per_pair, dst.dtype)[:, :kept]

    def spread(values: Sequence[Any], poison: Sequence[PoisonIds]) -> PoisonIds:
        ids = _poison_runs(np.hstack(poison), run)
        if op.exhausted.value.data:
            places = np.argsort(_descending(np.hstack(values).view(np.uint64), dst.dtype)[0])
            last_pairs = np.cumsum([tile.shape[1] // per_pair for tile in lists]) - 1
            ids[:, (places[last_pairs].min() + 1) * per_pair :] = UNWRITTEN
        return ids[:, :kept]

    inputs = [corner(tile, 1, tile.shape[1]) for tile in lists]
    stops_early = bool(op.exhausted.value.data)
    return Effect(inputs, [corner(dst, 1, kept)], compute, spread, leaves_gaps=stops_early, is_steered=stops_early)
