"""A softmax-weighted sum that is built up one tile of scores at a time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

import pypto
from pypto import Tensor
from pypto.ops.attention.queries import Task

_LOWEST = float(np.finfo(np.float32).min)
"""The peak of a row that has seen no key. Minus infinity would make NaN of a masked score."""


@dataclass(frozen=True)
class OnlineSoftmax:
    peak: Tensor
    """Each row's largest score."""
    mass: Tensor
    """The sum of its weights, which are `exp(score - peak)`."""
    total: Tensor
    """The sum of the values, by those weights."""

    @staticmethod
    def empty(task: Task, width: int) -> OnlineSoftmax:
        return OnlineSoftmax(task.full(1, _LOWEST), task.full(1, 0.0), task.full(width, 0.0))

    @staticmethod
    def merged(peaks: Tensor, masses: Tensor, totals: Tensor) -> OnlineSoftmax:
        """Joins softmaxes over different keys, which are stacked along the first axis."""
        peak = pypto.amax(peaks, 0)
        kept = pypto.exp(peaks - peak)
        return OnlineSoftmax(peak, pypto.sum(masses * kept, 0), pypto.sum(totals * kept, 0))

    def weigh(self, scores: Tensor, dtype: pypto.DataType) -> tuple[Tensor, Tensor]:
        """Take in some scores. Gives their weights, and the share that is left to what came before."""
        peak = pypto.maximum(self.peak, pypto.amax(scores, -1, keepdim=True))
        weights, kept = pypto.exp(scores - peak), pypto.exp(self.peak - peak)
        self.mass[:] = self.mass * kept + pypto.sum(weights, -1, keepdim=True)
        self.peak[:] = peak
        return pypto.cast(weights, dtype), kept

    def add(self, weighted_values: Tensor, kept: Tensor) -> None:
        self.total[:] = self.total * kept + weighted_values

    def with_sinks(self, sinks: Tensor) -> OnlineSoftmax:
        """A sink is one more score, whose value is zero."""
        peak = pypto.maximum(self.peak, sinks)
        kept = pypto.exp(self.peak - peak)
        return OnlineSoftmax(peak, self.mass * kept + pypto.exp(sinks - peak), self.total * kept)

    def output(self) -> Tensor:
        """Zero in a row that saw no key. Any other has a mass of at least 1, the weight of its peak."""
        return self.total / pypto.maximum(self.mass, 1.0)

    def log_sum_exp(self) -> Tensor:
        """Minus infinity in a row that saw no key."""
        return self.peak + pypto.log(self.mass)
