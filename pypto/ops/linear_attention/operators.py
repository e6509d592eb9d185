"""The four recurrences. Each head has a state `S` of `[key_width, value_width]` in FP32, and vectors are rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import pypto
from pypto import DT_FP32, Tensor
from pypto.driver.arguments import Array
from pypto.ops.contract import FLOATS, Operand, Plan, operator, require
from pypto.ops.linear_attention.core import Recurrence
from pypto.ops.sequences import expect_groups, lengths_between, scale_for, sequences_of

ChunkSize = Literal[16, 32, 64, 128]


@operator
def gated_delta_rule(
    q: Operand,
    k: Operand,
    v: Operand,
    g: Operand,
    beta: Operand,
    *,
    scale: float | None = None,
    initial_state: Operand | None = None,
    starts: Operand | None = None,
    chunk: ChunkSize = 64,
    return_state: bool = False,
) -> Plan:
    """For each token: `S *= exp(g)`, `S += beta * k.T @ (v - k @ S)`, and `out = scale * q @ S`.

    `q` and `k` are `[batch, tokens, key_heads, key_width]`, `v` is `[batch, tokens, heads, value_width]`, and `g` and
    `beta` are `[batch, tokens, heads]`. With `starts`, the sequences are packed along the tokens of a batch of one.
    The states are `[sequences, heads, key_width, value_width]` in FP32.
    """
    shared = _Shared.of(q, k, v, scale, initial_state, starts, chunk, return_state)
    g.expect(v.shape[:3], FLOATS)
    return _delta_rule(shared, beta)


@operator
def kda(
    q: Operand,
    k: Operand,
    v: Operand,
    g: Operand,
    beta: Operand,
    *,
    scale: float | None = None,
    initial_state: Operand | None = None,
    starts: Operand | None = None,
    chunk: ChunkSize = 64,
    return_state: bool = False,
) -> Plan:
    """Kimi delta attention: `gated_delta_rule` with a log-gate for each row of the state.

    `g` is `[batch, tokens, heads, key_width]`.
    """
    shared = _Shared.of(q, k, v, scale, initial_state, starts, chunk, return_state)
    g.expect([*v.shape[:3], k.shape[3]], FLOATS)
    return _delta_rule(shared, beta)


@operator
def retention(
    q: Operand,
    k: Operand,
    v: Operand,
    *,
    scale: float | None = None,
    initial_state: Operand | None = None,
    starts: Operand | None = None,
    chunk: ChunkSize = 64,
    return_state: bool = False,
) -> Plan:
    """For each token: `S = (1 - 2 ** (-5 - head)) * S + k.T @ v`, and `out = scale * q @ S`.

    Shapes and options are those of `gated_delta_rule`.
    """
    shared = _Shared.of(q, k, v, scale, initial_state, starts, chunk, return_state)

    def retention(
        out: Tensor,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        initial_state: Tensor | None,
        starts: Tensor | None,
        final_state: Tensor | None = None,
    ) -> None:
        by_head = pypto.log1p(-pypto.exp2(-5 - pypto.arange(0.0, v.shape[2])))
        log_gates = pypto.expand_clone(pypto.reshape(by_head, [1, 1, v.shape[2]]), v.shape[:3])
        Recurrence(q, k, v, log_gates, shared.scale, chunk, starts).run(out, initial_state, final_state)

    return shared.plan(retention)


@operator
def rwkv6(
    q: Operand,
    k: Operand,
    v: Operand,
    w: Operand,
    u: Operand,
    *,
    scale: float | None = None,
    initial_state: Operand | None = None,
    starts: Operand | None = None,
    chunk: ChunkSize = 64,
    return_state: bool = False,
) -> Plan:
    """For each token: `out = scale * q @ (S + diag(u) @ k.T @ v)`, and then `S = diag(exp(w)) @ S + k.T @ v`.

    `w` is `[batch, tokens, heads, key_width]` and `u` is `[heads, key_width]`. The rest is as in `gated_delta_rule`.
    """
    shared = _Shared.of(q, k, v, scale, initial_state, starts, chunk, return_state)
    w.expect([*v.shape[:3], k.shape[3]], FLOATS)
    u.expect(w.shape[2:], FLOATS)

    def rwkv6(
        out: Tensor,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        w: Tensor,
        u: Tensor,
        initial_state: Tensor | None,
        starts: Tensor | None,
        final_state: Tensor | None = None,
    ) -> None:
        Recurrence(q, k, v, w, shared.scale, chunk, starts, bonus=u).run(out, initial_state, final_state)

    return shared.plan(rwkv6)


def _delta_rule(shared: _Shared, beta: Operand) -> Plan:
    beta.expect(shared.outputs["out"].shape[:3], FLOATS)

    def delta_rule(
        out: Tensor,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        g: Tensor,
        beta: Tensor,
        initial_state: Tensor | None,
        starts: Tensor | None,
        final_state: Tensor | None = None,
    ) -> None:
        Recurrence(q, k, v, g, shared.scale, shared.chunk, starts, beta=beta).run(out, initial_state, final_state)

    return shared.plan(delta_rule)


@dataclass(frozen=True)
class _Shared:
    """What follows from the arguments that all four operators take."""

    scale: float
    chunk: int
    outputs: dict[str, Operand]

    @staticmethod
    def of(
        q: Operand,
        k: Operand,
        v: Operand,
        scale: float | None,
        initial_state: Operand | None,
        starts: Operand | None,
        chunk: int,
        return_state: bool,
    ) -> _Shared:
        batch, tokens, key_heads, key_width = q.expect(["batch", "tokens", "key_heads", "key_width"], FLOATS)
        k.expect(q.shape, q.dtype)
        _, _, heads, value_width = v.expect([batch, tokens, "heads", "value_width"], q.dtype)
        expect_groups(heads, "v", key_heads, "k")
        require(starts is None or batch == 1, f"with 'starts' the sequences are packed in a batch of 1, not {batch}")
        sequences = batch if starts is None else sequences_of(starts)
        state = Operand((sequences, heads, key_width, value_width), DT_FP32)
        if initial_state is not None:
            initial_state.expect(state.shape, state.dtype)
        outputs = {"out": v, "final_state": state} if return_state else {"out": v}
        return _Shared(scale_for(key_width, scale), chunk, outputs)

    def plan(self, kernel: Callable[..., None]) -> Plan:
        def check(v: Array, starts: Array | None) -> None:
            if starts is not None:
                lengths_between("starts", starts, v.shape[1], "v")

        return Plan(kernel, self.outputs, check)
