"""Multi-head latent attention over a paged cache, with the key and value projections absorbed into the queries."""

from __future__ import annotations

import math

from pypto import Tensor
from pypto.driver.arguments import Array
from pypto.ops.attention import checks
from pypto.ops.attention.checks import Options
from pypto.ops.attention.core import Attention, Segment
from pypto.ops.attention.keys import Span, dots, paged
from pypto.ops.attention.queries import TASK_ROWS, Queries, Task
from pypto.ops.contract import FLOATS, INDICES, Operand, Plan, operator


@operator
def paged_mla(
    q: Operand,
    q_rope: Operand,
    latent: Operand,
    k_rope: Operand,
    block_table: Operand,
    kv_lengths: Operand,
    *,
    causal: bool = False,
    window: int | None = None,
    mask: Operand | None = None,
    sinks: Operand | None = None,
    scale: float | None = None,
    query_starts: Operand | None = None,
    kv_splits: int | None = None,
    return_lse: bool = False,
) -> Plan:
    """`softmax(scale * (q @ latent.T + q_rope @ k_rope.T)) @ latent`, with one paged cache for all heads.

    `q` and `q_rope` are `[tokens, heads, width]`, and `latent` and `k_rope` are `[pages, page_size, width]`.
    `scale` defaults to one over the root of the two widths' sum. The other options are those of `flash_attention`.
    """
    tokens, heads, width = q.expect(["tokens", "heads", "width"], FLOATS)
    rope_width = q_rope.expect([tokens, heads, "rope_width"], q.dtype)[2]
    pages, page_size, _ = latent.expect(["pages", "page_size", width], q.dtype)
    k_rope.expect([pages, page_size, rope_width], q.dtype)
    sequences, room = checks.expect_table(block_table, latent)
    kv_lengths.expect([sequences], INDICES)
    checks.expect_sequences(q, query_starts, sequences, block_table)
    checks.expect_mask_and_sinks(q, mask, sinks)
    options = Options.of(causal, window, scale, width + rope_width, kv_splits)

    def check(query_starts: Array | None, kv_lengths: Array, block_table: Array) -> None:
        checks.check_pages(
            block_table, kv_lengths, checks.query_lengths(q, query_starts, sequences), options.band, latent
        )
        checks.check_mask_length(mask, int(kv_lengths.max(initial=0)))

    def paged_mla(
        out: Tensor,
        q: Tensor,
        q_rope: Tensor,
        latent: Tensor,
        k_rope: Tensor,
        block_table: Tensor,
        kv_lengths: Tensor,
        mask: Tensor | None,
        sinks: Tensor | None,
        query_starts: Tensor | None,
        lse: Tensor | None = None,
    ) -> None:
        def segments_of(task: Task) -> list[Segment]:
            rows, rope_rows = task.read(q), task.read(q_rope)
            latents, ropes = (paged(cache, block_table, task.sequence) for cache in (latent, k_rope))

            def scores(page: Span) -> Tensor:
                return dots(rows, latents(page)) + dots(rope_rows, ropes(page))

            return [Segment(kv_lengths[task.sequence], scores, latents, page_size)]

        if math.prod(out.shape):
            queries = Queries.of(q, query_starts, sequences, 1, TASK_ROWS)
            Attention(queries, segments_of, room, options, out, lse, mask, sinks).run()

    return Plan(paged_mla, checks.outputs_of(q, width, q.dtype, return_lse), check)
