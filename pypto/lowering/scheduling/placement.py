"""Chooses the addresses in one memory.

Bytes that one pipe takes over from another make it wait. So the pairs of tiles that would stall each other lie apart,
and while there is room a tile that is handed between pipes keeps its bytes for its whole loop (in straight-line code,
the whole function), which also saves flags. With less room, the pairs that lose the fewest cycles share first.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import CapacityError
from pypto.lowering.scheduling.forecast import Pair
from pypto.lowering.scheduling.lifetimes import Buffer, Span, tile_name
from pypto.lowering.scheduling.packing import Request, height, loads, pack, pack_apart, units

_COST_LEVELS, _MOST_MOVES = 32, 96
"""These bound the search for a placement in a crowded memory."""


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


def place(buffers: Sequence[Buffer], capacity: int, reserved: int, stalls: Mapping[Pair, float]) -> dict[Buffer, int]:
    """The address of each buffer within `capacity` bytes, clear of the units in `reserved`."""
    unit = pto.ALIGNMENT[buffers[0].type.space]
    limit, fixed = capacity // unit, reserved.bit_count()
    exact = [buffer.request() for buffer in buffers]
    roomy = [_for_its_whole_loop(request) if request.key.is_handed_over else request for request in exact]
    offsets = None
    if stalls and max(load for _, load in loads(roomy)) + fixed <= limit:
        offsets = pack_apart(roomy, stalls, limit, reserved)
    if offsets is None:
        moment, needed = max(loads(exact), key=lambda total: total[1])
        if (needed := needed + fixed) <= limit:
            offsets = _with_fewest_stalls(exact, stalls, limit, reserved)
            needed = height(exact, offsets)
            moment = min((r.start for r in exact if offsets[r.key] + r.size > limit), default=0)
        if offsets is None or needed > limit:
            live = [buffer for buffer in buffers if buffer.start <= moment <= buffer.end]
            raise _overflow(live, needed * unit, capacity, fixed * unit)
    return {buffer: offsets[buffer] * unit for buffer in buffers}


def _for_its_whole_loop(request: Request[Buffer]) -> Request[Buffer]:
    scope = request.key.home.scope
    return request._replace(start=min(request.start, scope.start), end=max(request.end, scope.end))


def _with_fewest_stalls(
    requests: Sequence[Request[Buffer]], stalls: Mapping[Pair, float], limit: int, reserved: int
) -> dict[Buffer, int]:
    """Searches for the least cost from which on all pairs can lie apart. Past `limit` if the requests do not fit."""
    costs = sorted(set(stalls.values()))
    costs = costs[:: len(costs) // _COST_LEVELS + 1]
    best, low, high = None, 0, len(costs)
    while low < high:
        level = (low + high) // 2 if low else 0
        apart = (pair for pair, cost in stalls.items() if cost >= costs[level])
        if offsets := pack_apart(requests, apart, limit, reserved):
            best, high = offsets, level
        else:
            low = level + 1
    best = best or pack(requests, limit, reserved)
    if high and height(requests, best) <= limit:
        _move_the_costliest(requests, best, stalls, limit, reserved)
    return best


def _move_the_costliest(
    requests: Sequence[Request[Buffer]],
    offsets: dict[Buffer, int],
    stalls: Mapping[Pair, float],
    limit: int,
    reserved: int,
) -> None:
    """The search gives up every pair below one cost, though most of the code may have room for them."""
    neighbours: dict[Buffer, dict[Buffer, float]] = defaultdict(dict)
    for (a, b), cost in stalls.items():
        neighbours[a][b] = neighbours[b][a] = cost

    def cost_at(buffer: Buffer, offset: int) -> float:
        pairs = neighbours[buffer].items()
        return sum(cost for other, cost in pairs if -other.size < offsets[other] - offset < buffer.size)

    for request in sorted(requests, key=lambda r: -cost_at(r.key, offsets[r.key]))[:_MOST_MOVES]:
        buffer, size, start, end, partners = request
        if not (least := cost_at(buffer, offsets[buffer])):
            continue
        live = [r.key for r in requests if r.start <= end and start <= r.end and r.key is not buffer]
        busy = reserved
        for other in live:
            busy |= units(offsets[other], other.size)
        edges = {offsets[o] + shift for o in (*live, *partners, *neighbours[buffer]) for shift in (0, o.size, -size)}
        for offset in sorted(edges | {0, limit - size}):
            if not 0 <= offset <= limit - size or busy & units(offset, size):
                continue
            if (cost := cost_at(buffer, offset)) < least and not any(
                0 < abs(offsets[p] - offset) < size for p in partners
            ):
                least, offsets[buffer] = cost, offset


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
