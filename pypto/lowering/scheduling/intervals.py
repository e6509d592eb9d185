"""Sets, as the bits of integers, attached to intervals."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable


class IntervalSets:
    """A segment tree over closed intervals, whose starts are known beforehand."""

    def __init__(self, starts: Iterable[float]):
        self._starts = sorted(set(starts))
        self._leaves = 1 << (len(self._starts) - 1).bit_length()
        self._throughout = [0] * (2 * self._leaves)
        self._somewhere = [0] * (2 * self._leaves)

    def add(self, start: float, end: float, members: int) -> None:
        inside, around = self._nodes(start, end)
        for node in inside:
            self._throughout[node] |= members
        for node in inside + around:
            self._somewhere[node] |= members

    def overlapping(self, start: float, end: float) -> int:
        """The union of the sets whose intervals meet this one."""
        inside, around = self._nodes(start, end)
        members = 0
        for node in inside:
            members |= self._somewhere[node]
        for node in around:
            members |= self._throughout[node]
        return members

    def _nodes(self, start: float, end: float) -> tuple[list[int], list[int]]:
        """The nodes that make up the interval, and the ancestors of its two ends."""
        first = self._leaves + bisect_left(self._starts, start)
        last = self._leaves + bisect_right(self._starts, end) - 1
        inside: list[int] = []
        around: list[int] = []
        low, high = first, last + 1
        while low < high:
            if low & 1:
                inside.append(low)
            if high & 1:
                inside.append(high - 1)
            low, high = (low + 1) >> 1, high >> 1
        while first > 1:
            first, last = first >> 1, last >> 1
            around += (first,) if first == last else (first, last)
        return inside, around
