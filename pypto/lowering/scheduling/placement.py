"""Chooses the addresses in one memory.

Bytes that one pipe takes over from another make it wait. So a tile that is handed between pipes keeps its bytes
for its whole loop (in straight-line code, the whole function) while there is room, and then for less and less.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import CapacityError
from pypto.lowering.scheduling.lifetimes import Buffer, Span, tile_name
from pypto.lowering.scheduling.packing import Request, height, loads, pack


def place(buffers: Sequence[Buffer], capacity: int, reserved: int) -> dict[Buffer, int]:
    """The address of each buffer within `capacity` bytes, clear of the units in `reserved`."""
    unit = pto.ALIGNMENT[buffers[0].type.space]
    limit = capacity // unit
    halvings: Counter[Span] = Counter()
    while True:
        requests = [_lingering(buffer, halvings) for buffer in buffers]
        totals = [(moment, load + reserved.bit_count()) for moment, load in loads(requests)]
        crowded = [moment for moment, load in totals if load > limit]
        needed = max(load for _, load in totals)
        if not crowded:
            offsets = pack(requests, limit, reserved)
            if (needed := height(requests, offsets)) <= limit:
                return {buffer: offsets[buffer] * unit for buffer in buffers}
            outside = [r for r in requests if offsets[r.key] + r.size > limit]
            crowded = sorted(moment for r in outside for moment in (r.start, r.end))
        lingering = [(b, r) for b, r in zip(buffers, requests, strict=True) if (r.start, r.end) != (b.start, b.end)]
        if not lingering:
            moment = max(totals, key=lambda total: total[1])[0] if needed in dict(totals).values() else crowded[0]
            live = [buffer for buffer in buffers if buffer.start <= moment <= buffer.end]
            raise _overflow(live, needed * unit, capacity, reserved.bit_count() * unit)
        culprits = [b for b, r in lingering if bisect_left(crowded, r.start) < bisect_left(crowded, r.end + 1)]
        scopes = {buffer.home.scope for buffer in culprits or [buffer for buffer, _ in lingering]}
        # Overlap matters least in outer loops.
        outermost = min(map(_depth, scopes))
        halvings.update(scope for scope in scopes if _depth(scope) == outermost)


def _lingering(buffer: Buffer, halvings: Counter[Span]) -> Request[object]:
    if not buffer.is_handed_over:
        return buffer.request()
    scope = buffer.home.scope
    start = buffer.start if halvings[scope] else min(buffer.start, scope.start)
    end = max(buffer.end, min(scope.end, buffer.end + ((scope.end - scope.start) >> halvings[scope])))
    return buffer.request()._replace(start=start, end=end)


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
