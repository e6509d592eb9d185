"""What the softmax attention operators require of their arguments."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pypto import DT_BOOL, DT_FP32, DataType
from pypto.driver.arguments import Array
from pypto.errors import ArgumentValueError
from pypto.frontend.diagnostics import show
from pypto.ops.attention.band import Band
from pypto.ops.contract import FLOATS, INDICES, Operand, require
from pypto.ops.sequences import lengths_between, scale_for, sequences_of


@dataclass(frozen=True)
class Options:
    """The constants that every attention operator takes."""

    band: Band
    scale: float
    splits: int | None

    @staticmethod
    def of(causal: bool, window: int | None, scale: float | None, depth: int, kv_splits: int | None) -> Options:
        require(window is None or window > 0, f"window counts the query's own place, so it cannot be {window}")
        require(kv_splits is None or kv_splits > 0, f"kv_splits must be at least 1, not {kv_splits}")
        return Options(Band.of(causal, window), scale_for(depth, scale), kv_splits)


def expect_sequences(q: Operand, query_starts: Operand | None, sequences: int, source: Operand) -> None:
    """The queries must be of as many sequences as the keys are, which `source` tells."""
    have = f"'{source.name}' describes {sequences} sequences"
    if query_starts is not None:
        q.expect(["tokens", "heads", "width"])
        require(sequences_of(query_starts) == sequences, f"{have}, so 'query_starts' needs {sequences + 1} entries")
    elif q.rank == 3:
        is_even = q.shape[0] % sequences == 0 if sequences else not q.shape[0]
        require(is_even, f"{have}, which cannot share the {q.shape[0]} tokens of 'q' evenly; give query_starts")
    else:
        require(q.shape[0] == sequences, f"{have}, but 'q' has a batch of {q.shape[0]}")


def expect_table(block_table: Operand, cache: Operand) -> tuple[int, int]:
    """Gives the number of sequences, and of keys that each has room for."""
    require(cache.shape[1] > 0, f"the pages of '{cache.name}' are empty")
    sequences, pages = block_table.expect(["sequences", "pages"], INDICES)
    return sequences, pages * cache.shape[1]


def expect_mask_and_sinks(q: Operand, mask: Operand | None, sinks: Operand | None) -> None:
    if sinks is not None:
        sinks.expect([q.shape[1]], FLOATS)
    if mask is None:
        return
    mask.expect(dtype=(DT_BOOL, *FLOATS))
    # A packed mask needs every axis: of two, the first would be taken for the heads.
    fits = mask.rank in ((3,) if q.rank == 3 else (1, 2, 3, 4))
    fits &= all(size in (1, wanted) for size, wanted in zip(mask.shape[-2::-1], q.shape[-2::-1], strict=False))
    wanted = show([*q.shape[:-1], "keys"])
    require(fits, f"argument 'mask' must have the shape {wanted}, with 1 where it repeats, not {show(mask.shape)}")


def outputs_of(q: Operand, width: int, dtype: DataType, return_lse: bool) -> dict[str, Operand]:
    require(width > 0, "the last axis of the values is empty")
    outputs = {"out": Operand((*q.shape[:-1], width), dtype)}
    return outputs | {"lse": Operand(q.shape[:-1], DT_FP32)} if return_lse else outputs


def query_lengths(q: Operand, query_starts: Array | None, sequences: int) -> Array:
    if query_starts is not None:
        return lengths_between("query_starts", query_starts, q.shape[0], "q")
    return np.full(sequences, q.shape[2] if q.rank == 4 else q.shape[0] // max(sequences, 1))


def check_lengths(kv_lengths: Array, room: int, owner: str) -> None:
    for at in np.flatnonzero((kv_lengths < 0) | (kv_lengths > room))[:1]:
        raise ArgumentValueError(f"kv_lengths[{at}] is {kv_lengths[at]}, but '{owner}' has room for 0 to {room} keys")


def check_pages(block_table: Array, kv_lengths: Array, tokens: Array, band: Band, cache: Operand) -> None:
    """Entries past a sequence's end are not read, nor those of pages that its window has left behind."""
    pages, size = cache.shape[:2]
    check_lengths(kv_lengths, block_table.shape[1] * size, "block_table")
    first_keys = np.arange(block_table.shape[1]) * size
    is_read = (first_keys < kv_lengths[:, None]) & (tokens[:, None] > 0)
    if band.before is not None:
        is_read &= first_keys + size > (kv_lengths - tokens)[:, None].astype(np.int64) - band.before
    for row, column in np.argwhere(is_read & ((block_table < 0) | (block_table >= pages)))[:1]:
        page = block_table[row, column]
        raise ArgumentValueError(f"block_table[{row}, {column}] is {page}, but '{cache.name}' has {pages} pages")


def check_mask_length(mask: Operand | None, keys: int) -> None:
    if mask is not None:
        require(mask.shape[-1] >= keys, f"'mask' covers {mask.shape[-1]} keys, but a sequence has {keys}")
