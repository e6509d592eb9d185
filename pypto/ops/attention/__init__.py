"""Softmax attention, with one online-softmax loop under every operator."""

from pypto.ops.attention.flash import flash_attention
from pypto.ops.attention.mla import paged_mla
from pypto.ops.attention.sage import sage_attention

__all__ = ["flash_attention", "paged_mla", "sage_attention"]
