"""What an instruction costs, as small formulas over its run-time valid shapes.

Every figure is an estimate. Vector costs are the vendor's fits for one isolated instruction on A2/A3, carried over by
repeat count to instructions that have none; cube and transfer costs take the target's rates. See docs/cycle-model.md.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, gcd, prod
from typing import NamedTuple, Protocol

from pypto.target import Target

REPEAT_BYTES = 256
"""What the vector unit handles in one step."""
_RAGGED_ROW_CYCLES = 16

LINE_BYTES = 512
"""Rows of GM move fastest when they start at a multiple of this."""
_ROW_EFFICIENCY = {512: 80 / 80, 256: 67 / 80, 128: 42 / 80, 64: 33 / 80, 32: 33 / 80}
_UNALIGNED_EFFICIENCY = 25 / 80
"""CATLASS's fit of the rate of 512-byte rows, by their alignment."""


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
    """A copy, whose rate and fixed cycles are the target's fields of these names. For GM, see also `Bursts`."""

    rate: str
    fixed: str | None = None

    def cycles(self, work: Work, target: Target) -> Cycles:
        return Cycles(work.size_bytes / getattr(target, self.rate) + (getattr(target, self.fixed) if self.fixed else 0))


class Bursts(NamedTuple):
    """A window of GM as runs of contiguous bytes. The start of each run is slow if it is misaligned, or misses L2."""

    length: int
    axes: tuple[tuple[int, int], ...] = ()
    """How the runs repeat: a count and a stride in bytes for each axis."""

    @staticmethod
    def of(shape: Sequence[int], strides: Sequence[int], element_bytes: int) -> Bursts:
        """`strides` count elements."""
        axes = [(size, stride * element_bytes) for size, stride in zip(shape, strides, strict=True) if size != 1]
        axes.sort(key=lambda axis: (axis[1] == 0, abs(axis[1])))
        length = element_bytes
        while axes and axes[0][1] == length:
            length *= axes.pop(0)[0]
        return Bursts(length, tuple(axes))

    @property
    def runs(self) -> int:
        return prod(size for size, _ in self.axes)

    def hit_cycles(self, rate: float, address: int = 0) -> float:
        """At a path's `rate` for aligned rows."""
        return self.runs * sum(self._head_and_rest(address)) / rate

    def miss_cycles(self, target: Target, address: int = 0) -> float:
        """For a load by one core that has the memory to itself."""
        head, rest = self._head_and_rest(address)
        return self.runs * (head / target.row_miss_rate + rest / target.miss_rate)

    def _head_and_rest(self, address: int) -> tuple[float, int]:
        """What the first line of a run counts as, in aligned bytes, and the bytes after it."""
        head = min(max(self.length, 32), LINE_BYTES)
        # A short run wastes as much of a line as a misaligned one does.
        alignment = gcd(1 << (head - 1).bit_length(), address, *(stride for _, stride in self.axes))
        return head / _ROW_EFFICIENCY.get(alignment, _UNALIGNED_EFFICIENCY), max(self.length - head, 0)


@dataclass(frozen=True)
class Cube:
    """A matrix product: one step for each 16 x 16 outputs and 32 bytes of depth."""

    def cycles(self, work: Work, target: Target) -> Cycles:
        steps = ceil(work.rows / 16) * ceil(work.cols / 16) * ceil(work.depth * work.element_bytes / 32)
        return Cycles(target.cube_startup_cycles + target.cube_passes(work.element_bytes) * steps)
