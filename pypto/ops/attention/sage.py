"""SageAttention, which multiplies queries by keys in INT8."""

from __future__ import annotations

import math
from dataclasses import dataclass

import pypto
from pypto import DT_FP16, DT_FP32, DT_INT8, DT_INT32, CastMode, SaturationMode, Tensor
from pypto.ops.attention import checks
from pypto.ops.attention.checks import Options
from pypto.ops.attention.core import Attention, Segment
from pypto.ops.attention.keys import Span, dense, dots
from pypto.ops.attention.queries import TASK_ROWS, Queries, Task
from pypto.ops.contract import HALVES, Operand, Plan, operator
from pypto.ops.sequences import expect_groups

_BLOCK = 128
"""The rows that share a step, and for keys a mean."""
_LEAST_STEP = 1e-30
"""That of a block of zeros."""


@operator
def sage_attention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    causal: bool = False,
    window: int | None = None,
    mask: Operand | None = None,
    sinks: Operand | None = None,
    scale: float | None = None,
    kv_splits: int | None = None,
    return_lse: bool = False,
) -> Plan:
    """Attention with `q @ k.T` in INT8 and the rest in FP16, which is also the output's dtype.

    Blocks of 128 rows are quantised, the keys after their mean is taken off. Tensors are
    `[batch, heads, tokens, width]`, and the options are those of `flash_attention`.
    """
    batch, heads, _, width = q.expect(["batch", "heads", "tokens", "width"], HALVES)
    _, kv_heads, length, _ = k.expect([batch, "kv_heads", "keys", width], q.dtype)
    v.expect([batch, kv_heads, length, "width"], q.dtype)
    expect_groups(heads, "q", kv_heads, "k")
    checks.expect_mask_and_sinks(q, mask, sinks)
    checks.check_mask_length(mask, length)
    options = Options.of(causal, window, scale, width, kv_splits)

    def sage_attention(
        out: Tensor,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        mask: Tensor | None,
        sinks: Tensor | None,
        lse: Tensor | None = None,
    ) -> None:
        if not math.prod(out.shape):
            return
        small_q, small_k, values = _Quantised.of(q, False), _Quantised.of(k, True), pypto.cast(v, DT_FP16)

        def segments_of(task: Task) -> list[Segment]:
            at = task.sequence, task.head // (heads // kv_heads)
            rows, row_steps = task.read(small_q.codes), task.read(small_q.steps)
            wide_rows, key_codes = pypto.cast(rows, q.dtype), dense(small_k.codes[at])

            def scores(block: Span) -> Tensor:
                """The means differ from block to block, so their part of the scores does not cancel in the softmax."""
                coded = pypto.cast(pypto.matmul(rows, key_codes(block), DT_INT32, b_trans=True), DT_FP32)
                number = block.start // _BLOCK
                step, mean = small_k.steps[*at, block.start], small_k.means[*at, number : number + 1]
                return coded * (step * row_steps) + dots(wide_rows, mean) * row_steps

            return [Segment(length, scores, dense(values[at]), _BLOCK)]

        queries = Queries.of(q, None, batch, kv_heads, TASK_ROWS)
        Attention(queries, segments_of, length, options, out, lse, mask, sinks).run()

    return Plan(sage_attention, checks.outputs_of(q, v.shape[-1], DT_FP16, return_lse))


@dataclass(frozen=True)
class _Quantised:
    """A row is about its codes times its step, plus the mean of its block."""

    codes: Tensor
    steps: Tensor
    means: Tensor

    @staticmethod
    def of(x: Tensor, centred: bool) -> _Quantised:
        batch, heads, tokens, width = x.shape
        blocks = -(-tokens // _BLOCK)
        codes, steps = (
            pypto.tensor(x.shape, DT_INT8, "codes"),
            pypto.tensor([batch, heads, tokens, 1], DT_FP32, "steps"),
        )
        means = pypto.tensor([batch, heads, blocks, width], x.dtype, "means")
        for sequence in pypto.loop(batch):
            for head in pypto.loop(heads):
                for block in pypto.loop(blocks):
                    start = block * _BLOCK
                    rows = pypto.cast(x[sequence, head, start : start + _BLOCK], DT_FP32)
                    least: Tensor | float = _LEAST_STEP
                    if centred:
                        means[sequence, head, block:] = rounded = pypto.cast(pypto.mean(rows, 0, keepdim=True), x.dtype)
                        mean = pypto.cast(rounded, DT_FP32)
                        rows, least = rows - mean, pypto.maximum(_largest(mean) / 127, least)
                    step = pypto.maximum(_largest(rows) / 127, least)
                    codes[sequence, head, start:] = pypto.cast(
                        rows / step, DT_INT8, CastMode.CAST_RINT, SaturationMode.ON
                    )
                    steps[sequence, head, start:] = pypto.expand_clone(step, [_BLOCK, 1])
        return _Quantised(codes, steps, means)


def _largest(x: Tensor) -> Tensor:
    return pypto.amax(pypto.abs(x), keepdim=True)
