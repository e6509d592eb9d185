"""Linear attention, with one chunked recurrence under every operator."""

from pypto.ops.linear_attention.operators import gated_delta_rule, kda, retention, rwkv6

__all__ = ["gated_delta_rule", "kda", "retention", "rwkv6"]
