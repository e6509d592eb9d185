"""Constant matrices over the pairs of tokens of a chunk, and the triangular inverse that they serve."""

from __future__ import annotations

from dataclasses import dataclass

import pypto
from pypto import DT_FP32, Tensor


@dataclass(frozen=True)
class Triangles:
    """Matrices of zeros and ones, whose cell `[i, j]` is about tokens `i` and `j`.

    Level `n` cuts the chunk into blocks of `2 ** (n + 1)` tokens. For each pair `j < i` there is exactly one level at
    which the two share a block and its middle parts them.
    """

    ones: Tensor
    """One column."""
    earlier: Tensor
    """`j < i`."""
    same: Tensor
    so_far: Tensor
    """`j <= i`."""
    parted: list[Tensor]
    """For each level: `j` is in the first half of a block, and `i` in the second."""
    inward: Tensor
    """For each level: `j` lies between `i` and the middle of its block, and is not `i`."""
    inward_and_own: Tensor
    """That, or `j` is `i` and is in the second half."""

    @staticmethod
    def of(chunk: int) -> Triangles:
        token = pypto.arange(0.0, chunk)
        i, j = pypto.reshape(token, [chunk, 1]), pypto.reshape(token, [1, chunk])
        levels = chunk.bit_length() - 1
        half = pypto.cast(pypto.full([levels], 1, pypto.DT_INT32) << pypto.arange(levels), DT_FP32)
        half = pypto.reshape(half, [levels, 1, 1])
        middle = pypto.floor((i + 0.5) / (2 * half)) * (2 * half) + half
        earlier, second_half, left = _less(j, i), 1 - _less(i, middle), _less(j, middle)
        parted = second_half * left * (1 - _less(j, middle - half))
        inward = earlier * (1 - left) + _less(i, j) * left
        so_far, by_level = 1 - _less(i, j), [parted[level] for level in range(levels)]
        same = so_far - earlier
        return Triangles(pypto.ones(chunk, 1), earlier, same, so_far, by_level, inward, inward + same * second_half)

    def inverse(self, lower: Tensor) -> Tensor:
        """The inverse of `I + lower`, for a strictly lower triangular matrix.

        Each level joins the inverses of two halves. A series in the powers of `lower` would take as many products, but
        those powers reach 1e17 when the keys of a chunk are alike.
        """
        inverse = self.same - lower * self.parted[0]
        for parted in self.parted[1:]:
            inverse = inverse - inverse @ (lower * parted) @ inverse
        return inverse


def _less(a: Tensor, b: Tensor) -> Tensor:
    """1 where a whole number is below another, and otherwise 0."""
    return pypto.clip(b - a, 0.0, 1.0)
