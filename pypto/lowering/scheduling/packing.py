"""Packing of buffers that live for intervals of time into one memory.

Memory is counted in units of its alignment, and a set of units is the bits of an integer.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from pypto.lowering.scheduling.intervals import IntervalSets

K = TypeVar("K", bound=Hashable)


class Request(NamedTuple, Generic[K]):
    key: K
    size: int
    start: int
    end: int
    """The last moment at which the buffer is live."""
    partners: Sequence[K] = ()
    """Buffers that this one overwrites or is overwritten by: each has the same offset, or lies apart."""


def units(offset: int, size: int) -> int:
    return ((1 << size) - 1) << offset


def loads(requests: Iterable[Request[K]]) -> list[tuple[int, int]]:
    """Each moment at which a buffer comes alive, with the total size then live."""
    changes = sorted(change for r in requests for change in ((r.start, r.size), (r.end + 1, -r.size)))
    load, found = 0, []
    for moment, change in changes:
        load += change
        if change > 0:
            found.append((moment, load))
    return found


def pack(requests: Sequence[Request[K]], good_enough: int = 0, reserved: int = 0) -> dict[K, int]:
    """An offset for each request, clear of `reserved`. The search ends once all lie below `good_enough`.

    Stretches of time that share only long-lived buffers are packed apart, each above those buffers.
    """
    offsets: dict[K, int] = {}
    work = [(group, reserved) for group in _split_in_time(requests)]
    while work:
        group, taken = work.pop()
        first_end, last_start = min(r.end for r in group), max(r.start for r in group)
        rest = []
        for request in group:
            if request.start <= first_end and request.end >= last_start:
                offsets[request.key] = first_gap(taken, request.size)
                taken |= units(offsets[request.key], request.size)
            else:
                rest.append(request)
        if len(rest) < len(group):
            work += [(part, taken) for part in _split_in_time(rest)]
        else:
            offsets |= _best_first_fit(group, taken, good_enough)
    return offsets


def pack_apart(
    requests: Sequence[Request[K]], apart: Iterable[tuple[K, K]], limit: int, reserved: int
) -> dict[K, int] | None:
    """Offsets below `limit` at which the pairs in `apart` share nothing either, if any are found."""
    neighbours: dict[K, list[K]] = defaultdict(list)
    for a, b in apart:
        neighbours[a].append(b)
        neighbours[b].append(a)
    # Small buffers go last. Among the large they would shift them, so that each overlapped two others in time.
    small = max(request.size for request in requests) // 8
    orders = (sorted(sorted(requests, key=order), key=lambda r: r.size <= small) for order in _ORDERS[:3])
    attempts = (_first_fit(order, reserved, neighbours, limit) for order in orders)
    return next(filter(None, attempts), None)


def height(requests: Iterable[Request[K]], offsets: dict[K, int]) -> int:
    return max((offsets[r.key] + r.size for r in requests), default=0)


def _split_in_time(requests: Iterable[Request[K]]) -> Iterator[list[Request[K]]]:
    group: list[Request[K]] = []
    end = 0
    for request in sorted(requests, key=lambda r: r.start):
        if group and request.start > end:
            yield group
            group = []
        group.append(request)
        # A partner starts just after its source ends, and has to be placed with it.
        end = max(end, request.end + bool(request.partners))
    if group:
        yield group


_ORDERS: tuple[Callable[[Request], tuple[int, int]], ...] = (
    lambda r: (-r.size, r.start),
    lambda r: (r.start - r.end, -r.size),
    lambda r: (r.start, -r.size),
    lambda r: (-r.size, -r.end),
)


def _best_first_fit(group: Sequence[Request[K]], taken: int, good_enough: int) -> dict[K, int]:
    goal = max(good_enough, taken.bit_count() + max(load for _, load in loads(group)))
    attempts = []
    for order in _ORDERS:
        attempts.append(offsets := _first_fit(sorted(group, key=order), taken))
        if height(group, offsets) <= goal:
            return offsets
    return min(attempts, key=lambda offsets: height(group, offsets))


def _first_fit(
    requests: Sequence[Request[K]], taken: int, apart: Mapping[K, Sequence[K]] | None = None, limit: float = math.inf
) -> dict[K, int]:
    """Empty if a request would end past `limit`."""
    occupancy = IntervalSets(r.start for r in requests)
    offsets: dict[K, int] = {}
    placed: dict[K, int] = {}
    for key, size, start, end, partners in requests:
        busy = taken | occupancy.overlapping(start, end)
        for other in apart.get(key, ()) if apart else ():
            busy |= placed.get(other, 0)
        beside = {offsets[partner] for partner in partners if partner in offsets}
        choices = [
            offset
            for offset in beside
            if not busy & units(offset, size) and all(abs(other - offset) >= size for other in beside - {offset})
        ]
        for offset in beside:
            busy |= units(offset, size)
        offsets[key] = min(choices) if choices else first_gap(busy, size)
        if offsets[key] + size > limit:
            return {}
        placed[key] = units(offsets[key], size)
        occupancy.add(start, end, placed[key])
    return offsets


def first_gap(busy: int, size: int) -> int:
    """The lowest offset with `size` free units in a row."""
    blocked, checked = busy, 1
    while checked < size:
        step = min(checked, size - checked)
        blocked |= blocked >> step
        checked += step
    return (~blocked & (blocked + 1)).bit_length() - 1
