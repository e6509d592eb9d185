"""Multi-head and grouped-query attention, over dense, packed or paged keys."""

from __future__ import annotations

import math

import pypto
from pypto import Tensor
from pypto.driver.arguments import Array
from pypto.frontend.diagnostics import show
from pypto.ops.attention import checks
from pypto.ops.attention.checks import Options
from pypto.ops.attention.core import Attention, Segment
from pypto.ops.attention.keys import Rows, dense, dots, paged
from pypto.ops.attention.queries import TASK_ROWS, Queries, Task
from pypto.ops.contract import FLOATS, INDICES, Operand, Plan, operator, require
from pypto.ops.sequences import Index, expect_groups, lengths_between, sequences_of

_DECODE_TOKENS = 4


@operator
def flash_attention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    causal: bool = False,
    window: int | None = None,
    mask: Operand | None = None,
    sinks: Operand | None = None,
    scale: float | None = None,
    query_starts: Operand | None = None,
    kv_starts: Operand | None = None,
    kv_lengths: Operand | None = None,
    block_table: Operand | None = None,
    prefix_k: Operand | None = None,
    prefix_v: Operand | None = None,
    prefix_length: int | None = None,
    kv_splits: int | None = None,
    return_lse: bool = False,
) -> Plan:
    """`softmax(scale * q @ k.T + mask) @ v` for each head, in memory that is linear in the lengths.

    `q` is `[batch, heads, tokens, width]`, or packed as `[tokens, heads, width]` and cut at `query_starts` or evenly.
    `k` and `v` are `[batch, kv_heads, keys, width]`, with `kv_starts` `[keys, kv_heads, width]`, and with
    `block_table` `[pages, page_size, kv_heads, width]`. `kv_lengths` says how many keys each sequence has.
    `prefix_k` and `prefix_v`, `[kv_heads, keys, width]`, come before the keys of every sequence.

    A sequence's last query lines up with its last key. A query sees no later key if `causal`, and none that is `window`
    or more places away. A BOOL `mask` is true where a key is seen, and a float one is added. Each head's entry of
    `sinks` is one more score, whose value is zero. A query that sees no key gives zeros.
    """
    shapes = "[batch, heads, tokens, width] or [tokens, heads, width]"
    require(q.rank in (3, 4), f"argument 'q' must have the shape {shapes}, not {show(q.shape)}")
    q.expect(dtype=FLOATS)
    options = Options.of(causal, window, scale, q.shape[-1], kv_splits)
    sequences, kv_heads, room = _expect_keys(q, k, kv_starts, kv_lengths, block_table)
    v.expect([*k.shape[:-1], "width"], q.dtype)
    expect_groups(q.shape[1], "q", kv_heads, "k")
    checks.expect_sequences(q, query_starts, sequences, block_table or kv_starts or k)
    checks.expect_mask_and_sinks(q, mask, sinks)
    shared = _expect_prefix(k, v, kv_heads, prefix_k, prefix_v, prefix_length)

    def check(
        query_starts: Array | None, kv_starts: Array | None, kv_lengths: Array | None, block_table: Array | None
    ) -> None:
        tokens = checks.query_lengths(q, query_starts, sequences)
        if kv_starts is not None:
            kv_lengths = lengths_between("kv_starts", kv_starts, room, "k")
        elif kv_lengths is not None and block_table is not None:
            checks.check_pages(block_table, kv_lengths, tokens, options.band, k)
        elif kv_lengths is not None:
            checks.check_lengths(kv_lengths, room, "k")
        checks.check_mask_length(mask, shared + (room if kv_lengths is None else int(kv_lengths.max(initial=0))))

    def flash_attention(
        out: Tensor,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None,
        sinks: Tensor | None,
        query_starts: Tensor | None,
        kv_starts: Tensor | None,
        kv_lengths: Tensor | None,
        block_table: Tensor | None,
        prefix_k: Tensor | None,
        prefix_v: Tensor | None,
        lse: Tensor | None = None,
    ) -> None:
        def segments_of(task: Task) -> list[Segment]:
            rows, sequence, head = task.read(q), task.sequence, task.head // (q.shape[1] // kv_heads)

            def segment(length: Index, keys: Rows, values: Rows, page_size: int | None = None) -> Segment:
                return Segment(length, lambda span: dots(rows, keys(span)), values, page_size)

            length = room if kv_lengths is None else kv_lengths[sequence]
            if block_table is not None:
                keys, values = (paged(x[:, :, head], block_table, sequence) for x in (k, v))
                own = segment(length, keys, values, k.shape[1])
            elif kv_starts is not None:
                first = kv_starts[sequence]
                own = segment(kv_starts[sequence + 1] - first, dense(k[:, head], first), dense(v[:, head], first))
            else:
                own = segment(length, dense(k[sequence, head]), dense(v[sequence, head]))
            if prefix_k is None or prefix_v is None:
                return [own]
            return [segment(shared, dense(prefix_k[head]), dense(prefix_v[head])), own]

        if math.prod(out.shape):
            queries = Queries.of(q, query_starts, sequences, kv_heads, TASK_ROWS)
            Attention(queries, segments_of, shared + room, options, out, lse, mask, sinks).run()

    # Decoding from pages is bound by loads, which a pipeline across tasks holds up at the start of each phase.
    decodes_pages = block_table is not None and math.prod(q.shape[:-1]) <= sequences * q.shape[1] * _DECODE_TOKENS
    kernel = pypto.jit(flash_attention, pass_options={"across_tasks": False} if decodes_pages else {})
    return Plan(kernel, checks.outputs_of(q, v.shape[-1], q.dtype, return_lse), check)


def _expect_keys(
    q: Operand, k: Operand, kv_starts: Operand | None, kv_lengths: Operand | None, block_table: Operand | None
) -> tuple[int, int, int]:
    """Gives the number of sequences, of KV heads, and of keys that a sequence has room for."""
    if kv_starts is not None:
        require(kv_lengths is None and block_table is None, "kv_starts goes with neither kv_lengths nor block_table")
        room, heads, _ = k.expect(["keys", "kv_heads", q.shape[-1]], q.dtype)
        return sequences_of(kv_starts), heads, room
    if block_table is not None:
        require(kv_lengths is not None, "block_table needs kv_lengths, the number of keys of each sequence")
        heads = k.expect(["pages", "page_size", "kv_heads", q.shape[-1]], q.dtype)[2]
        sequences, room = checks.expect_table(block_table, k)
    else:
        sequences, heads, room, _ = k.expect(["batch", "kv_heads", "keys", q.shape[-1]], q.dtype)
    if kv_lengths is not None:
        kv_lengths.expect([sequences], INDICES)
    return sequences, heads, room


def _expect_prefix(
    k: Operand, v: Operand, kv_heads: int, prefix_k: Operand | None, prefix_v: Operand | None, length: int | None
) -> int:
    """Gives the number of keys that all sequences share."""
    if prefix_k is None or prefix_v is None:
        require(prefix_k is prefix_v is length is None, "a shared prefix needs both prefix_k and prefix_v")
        return 0
    room = prefix_k.expect([kv_heads, "keys", k.shape[-1]], k.dtype)[1]
    prefix_v.expect([kv_heads, room, v.shape[-1]], v.dtype)
    require(length is None or 0 <= length <= room, f"prefix_length is {length}, but 'prefix_k' has {room} keys")
    return room if length is None else length
