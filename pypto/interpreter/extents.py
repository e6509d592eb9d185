"""Exact sets of bytes. Windows of a matrix interleave in memory, so their bounds alone would not do."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Offsets = NDArray[np.int64]

_OVERLAPS_PER_RUN = 16


class Pattern:
    """Sorted, separate runs of bytes, counted from some address. Compared by identity."""

    def __init__(self, starts: Offsets, ends: Offsets):
        """The bytes of at least one run. The runs are in order of start, and may touch or overlap."""
        reach = np.maximum.accumulate(ends)
        gaps = np.flatnonzero(starts[1:] > reach[:-1])
        self.starts: Offsets = starts[np.append(0, gaps + 1)]
        self.ends: Offsets = reach[np.append(gaps, -1)]
        self.low, self.high = int(self.starts[0]), int(self.ends[-1])
        self.size = int((self.ends - self.starts).sum())
        self.dense = len(gaps) == 0

    @staticmethod
    def union(extents: Collection[Extent]) -> Pattern:
        return Pattern(*_sorted_runs(extents)[:2])


class Strided(Pattern):
    """The bytes of a strided array that is not empty. Strides are in bytes."""

    def __init__(self, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int):
        self.shape, self.strides, self.itemsize = shape, strides, itemsize
        offsets: Offsets = np.zeros(1, np.int64)
        length = itemsize
        for stride, count in sorted(zip(strides, shape, strict=True)):
            if stride == length:
                length *= count
            elif stride:
                offsets = np.add.outer(np.arange(count) * stride, offsets)
        starts = np.sort(offsets, axis=None)
        super().__init__(starts, starts + length)

    def view(self, memory: NDArray[np.uint8], address: int, dtype: np.dtype[Any] | str) -> NDArray[Any]:
        return np.ndarray(self.shape, dtype, memory, address, self.strides)


class Scattered(Pattern):
    """Single elements. They are sorted into runs only if someone asks, which for a table that is only read is never."""

    def __init__(self, elements: Offsets, itemsize: int):
        self._elements, self._itemsize = elements, itemsize

    def __getattr__(self, name: str) -> Any:
        starts = np.sort(self._elements) * self._itemsize
        super().__init__(starts, starts + self._itemsize)
        return object.__getattribute__(self, name)


strided = lru_cache(maxsize=4096)(Strided)

Extent = tuple[int, Pattern]
"""A pattern at an address."""


def shared_range(a: Extent, b: Extent) -> tuple[int, int] | None:
    """The first run of bytes that both hold, as a half-open range."""
    (a_at, a_runs), (b_at, b_runs) = a, b
    low, high = max(a_at + a_runs.low, b_at + b_runs.low), min(a_at + a_runs.high, b_at + b_runs.high)
    if low >= high:
        return None
    if a_runs.dense and b_runs.dense:
        return low, high
    if a_at + a_runs.low == b_at + b_runs.low:
        return low, min(a_at + int(a_runs.ends[0]), b_at + int(b_runs.ends[0]))
    b_starts, b_ends = b_runs.starts + b_at, b_runs.ends + b_at
    nearest = np.minimum(np.searchsorted(b_ends, a_runs.starts + a_at, "right"), len(b_ends) - 1)
    lows, highs = np.maximum(a_runs.starts + a_at, b_starts[nearest]), np.minimum(a_runs.ends + a_at, b_ends[nearest])
    hits = np.flatnonzero(lows < highs)
    return (int(lows[hits[0]]), int(highs[hits[0]])) if len(hits) else None


def union_size(extents: Collection[Extent]) -> int:
    """How many distinct bytes the extents hold."""
    if _bounds_are_apart(extents):
        return sum(pattern.size for _, pattern in extents)
    return Pattern.union(extents).size


def overlapping_pairs(extents: Sequence[Extent], marked: Sequence[bool]) -> list[tuple[int, int]] | None:
    """The positions of every two extents that share a byte, one or both of them marked. None if they are too many."""
    if _bounds_are_apart(extents):
        return []
    starts, ends, owners = _sorted_runs(extents)
    if (starts[1:] >= ends[:-1]).all():
        return []
    is_marked = np.array(marked)[owners]
    codes = []
    for earlier, later in ((is_marked, np.ones_like(is_marked)), (~is_marked, is_marked)):
        # A run overlaps exactly those after it that start before it ends.
        left, right = np.flatnonzero(earlier), np.flatnonzero(later)
        first = np.searchsorted(right, left, "right")
        counts = np.searchsorted(starts[right], ends[left]) - first
        if counts.sum() > _OVERLAPS_PER_RUN * len(starts):
            return None
        partners = right[np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts - first, counts)]
        a, b = np.repeat(owners[left], counts), owners[partners]
        codes.append(np.minimum(a, b) * len(extents) + np.maximum(a, b))
    return [divmod(code, len(extents)) for code in np.unique(np.concatenate(codes)).tolist()]


def _bounds_are_apart(extents: Collection[Extent]) -> bool:
    bounds = sorted([(address + pattern.low, address + pattern.high) for address, pattern in extents])
    return all(earlier[1] <= later[0] for earlier, later in pairwise(bounds))


def _sorted_runs(extents: Collection[Extent]) -> tuple[Offsets, Offsets, Offsets]:
    """The start and end of every run, and the position of its extent, in order of start."""
    by_pattern: dict[Pattern, list[tuple[int, int]]] = {}
    for position, (address, pattern) in enumerate(extents):
        by_pattern.setdefault(pattern, []).append((address, position))
    parts = []
    for pattern, members in by_pattern.items():
        addresses, positions = np.array(members).T
        column = addresses[:, None]
        parts.append((column + pattern.starts, column + pattern.ends, np.repeat(positions, len(pattern.starts))))
    starts, ends, owners = (np.concatenate(arrays, axis=None) for arrays in zip(*parts, strict=True))
    order = np.argsort(starts, kind="stable")
    return starts[order], ends[order], owners[order]
