"""Chooses the addresses in one memory.

Bytes that one pipe takes over from another make it wait. So a tile that is handed between pipes keeps its bytes
for its whole loop (in straight-line code, the whole function) while there is room. With less room a result takes
the slot of an input that is spent, and with less still the tiles take turns: each keeps its bytes until the next few
have their own.
"""

from __future__ import annotations

import itertools
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import CapacityError
from pypto.lowering.scheduling.lifetimes import Buffer, Span, tile_name
from pypto.lowering.scheduling.packing import Request, height, loads, pack, units

_SMALL_SHARE = 64
"""A tile is small when the largest is this many times its size, as with one value for each row."""


def units_needed(buffers: Sequence[Buffer], slots: Mapping[Span, int], limit: int, share_slots: bool) -> int:
    """What `buffers` pack into when the tiles handed over in each loop of `slots` get that many slots.

    Past `limit`, the answer is only what is live at once.
    """
    requests: list[Request[Any]] = []
    handed: dict[Span, list[Buffer]] = defaultdict(list)
    for buffer in sorted(buffers, key=lambda buffer: buffer.start):
        if (scope := buffer.gains_from) is not None and scope in slots:
            handed[scope].append(buffer)
        else:
            requests.append(buffer.request())
    for scope, group in handed.items():
        guests = _shared_slots(group, scope) if share_slots else {}
        for buffer, slot in itertools.product(group, range(slots[scope])):
            if buffer not in guests:
                start, end = min(scope.start, buffer.start), max(scope.end, buffer.end)
                requests.append(Request((buffer, slot), buffer.size, start, end))
    peak = max(load for _, load in loads(requests))
    return peak if peak > limit else height(requests, pack(requests))


def _shared_slots(group: Sequence[Buffer], scope: Span) -> dict[Buffer, Buffer]:
    """For each result in `group` that can have it, the input whose slot the pipe that computes it is done with."""
    hosts: dict[Buffer, Buffer] = {}
    inputs: list[Buffer] = []
    for buffer in group:
        if scope.loop is None or not scope.start < buffer.start <= buffer.end < scope.end:
            continue
        # Once a result has left, what came before it belongs to an earlier trip.
        left = max((guest.end for guest in hosts if guest.end < buffer.start), default=0)
        inputs = [other for other in inputs if other.end > left]
        spent = [
            other
            for other in inputs
            if other.end < buffer.start and other.size >= buffer.size and other.pipes[-1] is buffer.pipes[0]
        ]
        if spent:
            hosts[buffer] = spent[-1]
            inputs.remove(spent[-1])
        else:
            inputs.append(buffer)
    return hosts


def place(buffers: Sequence[Buffer], capacity: int, reserved: int) -> dict[Buffer, int]:
    """The address of each buffer within `capacity` bytes, clear of the units in `reserved`."""
    unit = pto.ALIGNMENT[buffers[0].type.space]
    limit, fixed = capacity // unit, reserved.bit_count()
    exact = {buffer: buffer.request() for buffer in buffers}
    handed: dict[Span, list[Buffer]] = defaultdict(list)
    for buffer in sorted(buffers, key=lambda buffer: buffer.start):
        if buffer.is_handed_over:
            handed[buffer.home.scope].append(buffer)
    distances = {scope: len(group) for scope, group in handed.items()}
    sharing: dict[Span, dict[Buffer, Buffer]] = {}
    while True:
        hosts = {
            guest: host
            for scope, shared in sharing.items()
            if distances[scope] == len(handed[scope])
            for guest, host in shared.items()
        }
        stretched = {scope: _stretched(handed[scope], exact, scope, far) for scope, far in distances.items() if far}
        current = exact | {request.key: request for group in stretched.values() for request in group}
        requests = [request for buffer, request in current.items() if buffer not in hosts]
        totals = loads(requests)
        crowded = [moment for moment, load in totals if load + fixed > limit]
        moment, needed = max(totals, key=lambda total: total[1])
        needed += fixed
        if not crowded:
            offsets = _pack_by_pipes(requests, limit, reserved) or pack(requests, limit, reserved)
            if (needed := height(requests, offsets)) <= limit:
                return {buffer: offsets[hosts.get(buffer, buffer)] * unit for buffer in buffers}
            crowded = sorted(end for r in requests if offsets[r.key] + r.size > limit for end in (r.start, r.end))
            moment = crowded[0]
        if not stretched:
            live = [buffer for buffer in buffers if buffer.start <= moment <= buffer.end]
            raise _overflow(live, needed * unit, capacity, fixed * unit)
        culprits = [
            scope
            for scope, group in stretched.items()
            if any(bisect_left(crowded, r.start) < bisect_right(crowded, r.end) for r in group)
        ] or list(stretched)
        # Overlap matters least in outer loops.
        outermost = min(map(_depth, culprits))
        for scope in (scope for scope in culprits if _depth(scope) == outermost):
            if scope not in sharing:
                sharing[scope] = _shared_slots(handed[scope], scope)
            else:
                distances[scope] = _closer(distances[scope], handed[scope], limit)


def _pack_by_pipes(requests: Sequence[Request[Buffer]], limit: int, reserved: int) -> dict[Buffer, int] | None:
    """Offsets that keep the tiles of a single pipe out of all bytes that change pipe, if there is room for that."""
    handed, own = ([r for r in requests if r.key.is_handed_over == kind] for kind in (True, False))
    # Reusing a few bytes saves nothing, and may cost a barrier in every trip.
    small = max(request.size for request in requests) // _SMALL_SHARE
    own = [
        r._replace(start=min(r.start, scope.start), end=max(r.end, scope.end))
        if r.size <= small and (scope := r.key.home.scope).loop is not None
        else r
        for r in own
    ]
    if not handed or not own or sum(max(load for _, load in loads(group)) for group in (handed, own)) > limit:
        return None
    offsets = pack(handed, limit, reserved)
    for request in handed:
        reserved |= units(offsets[request.key], request.size)
    offsets |= pack(own, limit, reserved)
    return offsets if height(requests, offsets) <= limit else None


def _stretched(
    group: Sequence[Buffer], exact: Mapping[Buffer, Request[Buffer]], scope: Span, distance: int
) -> list[Request[Buffer]]:
    """Lifetimes that keep each of `group` apart from the next `distance`, or failing so many, to the end of `scope`."""
    whole = distance == len(group)
    ends = [*(buffer.start for buffer in group[distance:]), *[scope.end] * distance]
    return [
        exact[buffer]._replace(
            start=min(buffer.start, scope.start) if whole else buffer.start, end=max(buffer.end, end)
        )
        for buffer, end in zip(group, ends, strict=True)
    ]


def _closer(distance: int, group: Sequence[Buffer], limit: int) -> int:
    return min(distance * 3 // 4, limit // min(buffer.size for buffer in group))


def _depth(scope: Span) -> int:
    return 0 if scope.parent is None else 1 + _depth(scope.parent.scope)


def _overflow(live: Sequence[Buffer], needed: int, capacity: int, fixed: int) -> CapacityError:
    live = sorted(live, key=lambda buffer: -buffer.size)
    largest = live[0].type
    lines = [
        f"the tiles that are live together need {needed} bytes of {largest.space.value} memory, "
        f"but its capacity is {capacity} bytes"
    ]
    for buffer in live:
        where = f", declared at {location}" if (location := location_of(buffer.op)) else ""
        lines.append(f"  {tile_name(buffer.op)}: {describe(buffer.type)}{where}")
    if fixed:
        lines.append(f"  tiles with explicit addresses: {fixed} bytes")
    name, spare = tile_name(live[0].op), capacity - (needed - largest.size_bytes)
    if 2 * spare >= largest.size_bytes or len(live) == 1:
        shape, others = shape_within(largest, spare), ""
    else:
        shape = shape_within(largest, largest.size_bytes * (capacity - fixed) // (needed - fixed))
        others = ", and the others smaller in proportion"
    lines.append(f"They would fit with {name} as {shape}{others}." if shape else "Keep fewer tiles live at once.")
    return CapacityError("\n".join(lines), location_of(max(live, key=lambda buffer: buffer.declared).op))


def describe(type: pto.TileBufType) -> str:
    return f"{type.rows}x{type.cols}x{type.element_type}, {type.size_bytes} bytes"


def shape_within(type: pto.TileBufType, size: int) -> str | None:
    """A legal shape like that of `type` in `size` bytes: fewer rows if that is enough, else fewer columns too."""
    line = pto.BLOCK_BYTES // type.element_bytes
    unboxed = (1, line) if type.blayout == pto.Order.ROW_MAJOR else (line, 1)
    row_step, col_step = type.box or unboxed
    cells = size // type.element_bytes
    rows = max(cells // type.cols // row_step, 1) * row_step
    cols = min(type.cols, cells // rows // col_step * col_step)
    return f"{rows}x{cols}" if cols > 0 else None
