"""Where the keys or values of one sequence are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import pypto
from pypto import DT_FP32, Tensor
from pypto.ops.sequences import Index


@dataclass(frozen=True)
class Span:
    """`count` consecutive keys from `start`, in tensors that have room for `size`."""

    start: Index
    count: Index
    size: int

    def pieces(self, size: int) -> dict[int, Span]:
        """By where they lie in this span. One past its end is empty, and starts where the last real one does."""
        last = (self.count - 1) // size * size
        return {at: Span(self.start + min(at, last), self.count - at, size) for at in range(0, self.size, size)}


Rows = Callable[[Span], Tensor]
"""Gives a row for each key of a span."""


def dense(matrix: Tensor, first: Index = 0) -> Rows:
    """The rows of a matrix from `first` on."""
    width = matrix.shape[1]
    return lambda span: pypto.view(matrix, [span.size, width], [first + span.start, 0], [span.count, width])


def paged(pages: Tensor, table: Tensor, sequence: Index) -> Rows:
    """Each span must be one page, which is then multiplied where it lies."""
    _, size, width = pages.shape
    return lambda span: pypto.view(pages[table[sequence, span.start // size]], valid_shape=[span.count, width])


def dots(q: Tensor, keys: Tensor) -> Tensor:
    return pypto.matmul(q, keys, DT_FP32, b_trans=True)
