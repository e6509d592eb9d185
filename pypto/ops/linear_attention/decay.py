"""How much of what one token wrote to the state is left when another reads it.

Every exponent here is a direct sum of log-gates, so it is never positive and nothing cancels in it. The usual
`exp(c[i]) * exp(-c[j])` of running sums overflows once a chunk decays by more than `exp(-88)`.
"""

from __future__ import annotations

from dataclasses import dataclass

import pypto
from pypto import DT_FP32, Tensor
from pypto.ops.linear_attention.triangles import Triangles

_FORGETS_ALL = -128.0
"""A log-gate whose exponential is zero. Minus infinity would make NaN in the products that sum the gates."""


def widened(x: Tensor) -> Tensor:
    return pypto.cast(x, DT_FP32)


@dataclass(frozen=True)
class Decay:
    """The decay within one chunk. Tensors have a row for each token, and one column or one for each key channel."""

    triangles: Triangles
    to_read: Tensor
    """From the start of the chunk until the token reads the state."""
    to_end: Tensor
    """From the token's write until the end of the chunk."""
    whole: Tensor
    """Over the chunk, with a row for each row of the state or one for all."""
    between: Tensor | list[Tensor]
    """With one gate for a head, `[i, j]` is from `j` to `i`. Otherwise, by level, between a token and its middle."""

    @staticmethod
    def of(log_gates: Tensor, triangles: Triangles, reads_first: bool) -> Decay:
        """With `reads_first`, a token reads the state before its own gate acts."""
        gates, earlier = pypto.maximum(log_gates, _FORGETS_ALL), triangles.earlier
        passed = earlier if reads_first else triangles.so_far
        between: Tensor | list[Tensor]
        if gates.shape[1] == 1:
            between = pypto.exp(passed @ (gates * earlier)) * earlier
        else:
            to_middle = (triangles.inward if reads_first else triangles.inward_and_own) @ gates
            between = [pypto.exp(to_middle[level]) for level in range(to_middle.shape[0])]
        to_end = pypto.exp(pypto.matmul(earlier, gates, DT_FP32, a_trans=True))
        whole = pypto.exp(pypto.matmul(gates, triangles.ones, DT_FP32, a_trans=True))
        return Decay(triangles, pypto.exp(passed @ gates), to_end, whole, between)

    def pairs(self, readers: Tensor, keys: Tensor) -> Tensor:
        """`[i, j]` is reader `i` times what is left of key `j` by then, for `j < i`, and otherwise zero."""
        if isinstance(self.between, Tensor):
            return pypto.matmul(readers, keys, DT_FP32, b_trans=True) * self.between
        # Each channel's decay from j to i is a product of two factors, which meet at the middle that parts them.
        first, *others = [
            pypto.matmul(widened(readers) * factor, widened(keys) * factor, DT_FP32, b_trans=True) * parted
            for factor, parted in zip(self.between, self.triangles.parted, strict=True)
        ]
        return sum(others, first)
