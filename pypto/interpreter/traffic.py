"""The GM accesses of one launch, and the races among them.

Accesses are only logged while the cores run. Most windows are touched once and overlap no other, which is quicker
to establish for all of them together.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter

from xdsl.ir import Operation

from pypto.errors import HazardError
from pypto.interpreter.buffer import Allocation
from pypto.interpreter.core import Core
from pypto.interpreter.extents import Extent, overlapping_pairs, shared_range
from pypto.interpreter.ordering import ISSUE, LANES, PIPES, SCALAR, describe_race, missing_sync, tick

READ, WRITE, ADD = "reads", "writes", "atomically adds to"
RAISE, LOWER = "atomically raises", "atomically lowers"
_LINE_BYTES = 64
_LONG_LOG = 2048

_Access = tuple[Extent, str, Core, int, int, tuple[int, ...], Operation]
"""The bytes, what is done to them, the core, its pipe, the tick, the pipe's clock at that tick, and the op."""


@dataclass
class _Stream:
    """The accesses of one kind by one pipe of one core, and their bounds."""

    low: int
    high: int
    accesses: list[_Access]


class Traffic:
    def __init__(self, writable: Iterable[Allocation]):
        """Nothing can race on an allocation that is not among the `writable`."""
        self._logs: dict[Allocation, list[_Access]] = {allocation: [] for allocation in writable}
        self._kept: dict[Allocation, int] = {}
        self._lines: dict[tuple[Allocation, int], tuple[Core, Operation]] = {}

    def record(self, allocation: Allocation, extent: Extent, action: str, core: Core, pipe: int, op: Operation) -> None:
        if (log := self._logs.get(allocation)) is not None:
            log.append((extent, action, core, pipe, tick(), tuple(core.ordering.clocks[pipe]), op))
            if len(log) % _LONG_LOG == 0 and len(log) > 4 * self._kept.get(allocation, 0):
                self._shorten(allocation, log)

    def may_write(self, allocation: Allocation) -> bool:
        return allocation in self._logs

    def _shorten(self, allocation: Allocation, log: list[_Access]) -> None:
        """Check a log, and keep only the last of any accesses that are alike. It stands for those before it."""
        _check(allocation, log)
        log[:] = sorted({access[:4]: access for access in log}.values(), key=itemgetter(4))
        self._kept[allocation] = len(log)

    def record_cached_store(self, allocation: Allocation, address: int, core: Core, op: Operation) -> None:
        """A scalar store goes through the core's cache, which writes back whole lines."""
        line = address // _LINE_BYTES
        owner, earlier = self._lines.setdefault((allocation, line), (core, op))
        if owner is not core:
            raise describe_race(
                f"the {_LINE_BYTES}-byte line at byte {line * _LINE_BYTES} of {allocation.name}",
                (earlier, f"on {owner} stores a scalar in it"),
                (op, f"on {core} stores a scalar in it"),
                "each core writes the whole line back, so one store can undo the other; give each core its own lines",
            )

    def check_races(self) -> None:
        """Check the accesses so far. All of them precede any that are recorded later."""
        for allocation, log in self._logs.items():
            self._logs[allocation] = []
            _check(allocation, log)


def _check(allocation: Allocation, log: list[_Access]) -> None:
    for earlier, later in _suspects(log) if len(log) > 1 else ():
        if not _precedes(earlier, later):
            raise _race(allocation, earlier, later) from None


def _conflicts(log: list[_Access]) -> dict[str, list[str]]:
    """For each action in a log, those that it does not commute with."""
    present = {access[1] for access in log}
    actions = [action for action in (WRITE, READ, ADD, RAISE, LOWER) if action in present]
    return {action: [other for other in actions if other is not action or other is WRITE] for action in actions}


def _suspects(log: list[_Access]) -> Iterator[tuple[_Access, _Access]]:
    """Conflicting accesses to the same bytes. If these are all in order, then so are any others."""
    extents = list(dict.fromkeys([access[0] for access in log]))
    written = {access[0] for access in log if access[1] is not READ}
    pairs = overlapping_pairs(extents, [extent in written for extent in extents])
    if pairs is None:
        yield from _unordered_overlaps(log)
        return
    if not pairs and len(extents) == len(log):
        return
    # For each extent: the last write, and since then each pipe's last access of each other kind.
    conflicts = _conflicts(log)
    histories: dict[Extent, dict[str, dict[object, _Access]]] = {e: {kind: {} for kind in conflicts} for e in extents}
    nearby = {extent: [history] for extent, history in histories.items()}
    for a, b in pairs:
        nearby[extents[a]].append(histories[extents[b]])
        nearby[extents[b]].append(histories[extents[a]])
    for access in log:
        extent, action, core, pipe = access[:4]
        for history in nearby[extent]:
            for other in conflicts[action]:
                for earlier in history[other].values():
                    yield earlier, access
        if action is WRITE:
            for accesses in histories[extent].values():
                accesses.clear()
        histories[extent][action][core, pipe] = access


def _unordered_overlaps(log: list[_Access]) -> Iterator[tuple[_Access, _Access]]:
    """For windows that mostly overlap. They must be mostly in order, so only each pipe's last few need a look."""
    conflicts = _conflicts(log)
    streams: dict[str, dict[object, _Stream]] = {kind: {} for kind in conflicts}
    for access in log:
        (address, pattern), action, core, pipe = access[:4]
        low, high = address + pattern.low, address + pattern.high
        for other in conflicts[action]:
            for stream in streams[other].values():
                for earlier in reversed(stream.accesses) if stream.low < high and low < stream.high else ():
                    if _precedes(earlier, access):
                        break
                    if shared_range(earlier[0], access[0]):
                        yield earlier, access
        stream = streams[action].setdefault((core, pipe), _Stream(low, high, []))
        stream.low, stream.high = min(stream.low, low), max(stream.high, high)
        stream.accesses.append(access)


def _precedes(earlier: _Access, later: _Access) -> bool:
    _, action, first_core, pipe, time, _, _ = earlier
    _, _, core, _, _, clock, _ = later
    lane = (first_core.member - core.member) * LANES + (ISSUE if pipe == SCALAR and action is READ else pipe)
    return first_core.block == core.block and clock[lane % len(clock)] >= time


def _race(allocation: Allocation, earlier: _Access, later: _Access) -> HazardError:
    (first_core, first_pipe), (core, pipe) = earlier[2:4], later[2:4]
    if first_core.block == core.block:
        remedy = missing_sync(first_core.member * LANES + first_pipe, core.member * LANES + pipe)
    else:
        remedy = "nothing orders two blocks of a launch; give them separate bytes, add atomically, or launch twice"

    def action(access: _Access) -> tuple[Operation, str]:
        return access[6], f"on {PIPES[access[3]].value} of {access[2]} {access[1]} them"

    shared = shared_range(earlier[0], later[0])
    assert shared is not None
    return describe_race(f"bytes {shared[0]}:{shared[1]} of {allocation.name}", action(earlier), action(later), remedy)
