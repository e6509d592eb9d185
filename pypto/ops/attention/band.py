"""Causal and sliding-window masks, which are bands along the diagonal of the scores."""

from __future__ import annotations

import math
from dataclasses import dataclass

import pypto
from pypto import Tensor
from pypto.ops.sequences import Index

_LONGEST = 1 << 40
"""A window beyond this, such as `sys.maxsize`, holds any sequence and would overflow the sums below."""


@dataclass(frozen=True)
class Band:
    """A query sees the keys from `before` places before its own to `after` places after it. None is no limit.

    The methods are about some consecutive queries, of which the first lines up with the key at `position`.
    """

    before: int | None
    after: int | None

    @staticmethod
    def of(causal: bool, window: int | None) -> Band:
        reach = None if window is None or window > _LONGEST else window - 1
        return Band(reach, 0 if causal else reach)

    def width(self, tokens: int) -> float:
        """How many keys the queries can see in all."""
        return math.inf if self.before is None or self.after is None else self.before + tokens + self.after

    def span(self, position: Index, tokens: Index, length: Index, block: int) -> tuple[Index, Index]:
        """The start and stop of the keys that any of the queries sees, from the start of a block."""
        start = 0 if self.before is None else max(0, position - self.before) // block * block
        return start, length if self.after is None else min(length, position + tokens + self.after)

    def cuts(self, position: Index, tokens: Index, count: Index) -> Index:
        """Whether any of the queries does not see all of the first `count` keys."""
        early = self.before is not None and position + tokens - 1 > self.before
        return early or (self.after is not None and count - 1 > position + self.after)

    def applied(self, scores: Tensor, position: Index, heads: int) -> Tensor:
        """Row `r` is the query at `position + r // heads`. Comparing in units of rows saves that division."""
        rows, keys = scores.shape
        lead = pypto.unsqueeze(pypto.arange(0.0, keys * heads, heads), 0) - pypto.unsqueeze(pypto.arange(0.0, rows), 1)
        if self.after is not None:
            scores = pypto.where(lead <= (position + self.after) * heads, scores, -math.inf)
        if self.before is not None:
            scores = pypto.where(lead > (position - self.before - 1) * heads, scores, -math.inf)
        return scores
