"""What an instruction costs, as small formulas over its run-time valid shapes.

Every figure is an estimate. Vector costs are the vendor's fits for one isolated instruction on A2/A3, carried over by
repeat count to instructions that have none; cube and transfer costs are calibrated on published GEMM times.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple, Protocol

from pypto.target import Target

REPEAT_BYTES = 256
"""What the vector unit handles in one step."""
_RAGGED_ROW_CYCLES = 16


class Cycles(NamedTuple):
    work: float
    """How long the instruction keeps its pipe busy."""
    startup: float = 0
    """A vector instruction's fixed latency, which an unbroken run of them pays once."""


class Work(NamedTuple):
    """The region that an instruction goes over."""

    rows: int
    cols: int
    element_bytes: int
    depth: int = 1
    """The length of a matrix product's sums."""

    @property
    def size_bytes(self) -> int:
        return self.rows * self.cols * self.element_bytes

    @property
    def repeats_per_row(self) -> int:
        return ceil(self.cols * self.element_bytes / REPEAT_BYTES)


class Cost(Protocol):
    def cycles(self, work: Work, target: Target) -> Cycles: ...


@dataclass(frozen=True)
class PerRepeat:
    """A vector instruction that streams over its region."""

    each: float
    startup: float

    def cycles(self, work: Work, target: Target) -> Cycles:
        ragged = work.rows > 1 and work.cols * work.element_bytes % REPEAT_BYTES != 0
        return Cycles(self.each * ceil(work.size_bytes / REPEAT_BYTES), self.startup + ragged * _RAGGED_ROW_CYCLES)


@dataclass(frozen=True)
class PerRow:
    """A vector instruction with a cost for each row's first repeat, and another for each further one."""

    first: float
    further: float
    startup: float
    startup_further: float = 0
    """Added to `startup` each time that the row's length doubles, as a tree over it gains a level."""

    def cycles(self, work: Work, target: Target) -> Cycles:
        further = max(work.repeats_per_row - 1, 0)
        levels = further.bit_length()
        return Cycles(work.rows * (self.first + self.further * further), self.startup + self.startup_further * levels)


@dataclass(frozen=True)
class PerElement:
    """An instruction that goes element by element."""

    each: float
    fixed: float = 0

    def cycles(self, work: Work, target: Target) -> Cycles:
        return Cycles(self.each * work.rows * work.cols + self.fixed)


@dataclass(frozen=True)
class Fixed:
    total: float

    def cycles(self, work: Work, target: Target) -> Cycles:
        return Cycles(self.total)


@dataclass(frozen=True)
class Transfer:
    """A copy at `rate` bytes a cycle, given as a number or as the name of a field of the target."""

    rate: str | float
    fixed: float = 0

    def cycles(self, work: Work, target: Target) -> Cycles:
        rate = getattr(target, self.rate) if isinstance(self.rate, str) else self.rate
        return Cycles(work.size_bytes / rate + self.fixed)


@dataclass(frozen=True)
class Cube:
    """A matrix product: one step for each 16 x 16 outputs and 32 bytes of depth."""

    fixed: float = 12

    def cycles(self, work: Work, target: Target) -> Cycles:
        steps = ceil(work.rows / 16) * ceil(work.cols / 16) * ceil(work.depth * work.element_bytes / 32)
        passes = 1 if work.element_bytes < 4 else 8 if target.arch == "a5" else 2
        return Cycles(self.fixed + passes * steps)
