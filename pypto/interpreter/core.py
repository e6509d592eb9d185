"""One core of a launch, its group, and the races on its memories."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.ir import Operation

from pypto.dialects import pto
from pypto.errors import HazardError
from pypto.interpreter.extents import Extent, shared_range
from pypto.interpreter.on_chip import Access, Footprint, OnChipMemory
from pypto.interpreter.ordering import (
    ISSUE,
    LANES,
    PIPES,
    SCALAR,
    Clock,
    Ordering,
    describe_race,
    missing_sync,
    seen_from,
    tick,
)
from pypto.interpreter.tiles import Tile, TileHandle
from pypto.interpreter.unit_flag import UnitFlags


class Demand(NamedTuple):
    """What an instruction asks of its core, given its tiles."""

    op: Operation
    pipe: int
    reads: Sequence[Footprint]
    writes: Sequence[Footprint]
    unit_flag: pto.Phase | None = None


class Signal(NamedTuple):
    """What one core of a group hands to another: all that is certain."""

    member: int
    clock: Clock
    op: Operation


GroupState = dict[tuple[Any, ...], Any]
"""A group's semaphores, queues and tokens."""


def core_name(block: int, member: int, group_size: int) -> str:
    if group_size == 1:
        return f"core {block}"
    return f"{f'vector core {member - 1}' if member else 'the cube core'} of block {block}"


class Group:
    """The cores that run one block: a single core, or a cube core (member 0) and its vector cores."""

    __slots__ = ("block", "blocks", "running", "size", "state")

    def __init__(self, block: int, blocks: int, size: int):
        self.block, self.blocks, self.size = block, blocks, size
        self.running = size
        self.state: GroupState = {}

    def name_of(self, member: int) -> str:
        return core_name(self.block, member, self.size)


class ElementAccesses:
    """The scalar pipe's last read, or last write, of each single element. Footprints for them would be too many."""

    def __init__(self, verb: str):
        self._verb = verb
        self._accesses: defaultdict[Tile, dict[int, Access]] = defaultdict(dict)
        self._latest_in: dict[Tile, int] = {}
        self.latest = 0

    def note(self, flat: Tile, offset: int, access: Access) -> None:
        self._accesses[flat][offset] = access
        self.latest = self._latest_in[flat] = access[0]

    def check(self, demand: Demand, access: Access, known: int) -> None:
        """Check an instruction, which is certain to follow those of them up to the tick `known`."""
        for flat, latest in self._latest_in.items():
            for footprint in (*demand.reads, *demand.writes):
                if latest <= known or flat.footprint not in footprint.neighbours:
                    continue
                for offset, earlier in self._accesses[flat].items():
                    if earlier[0] > known and shared_range(flat.element(offset), footprint.extent):
                        element = Footprint(footprint.space, flat.element(offset))
                        element.neighbours = flat.footprint.neighbours
                        if self._verb == "writes":
                            element.write = earlier
                        verb = "reads" if footprint in demand.reads else "writes"
                        raise _race(element, earlier, footprint.extent, access, verb)


class Core:
    def __init__(self, group: Group, member: int, kind: pto.KernelKind | None):
        self.group, self.block, self.member, self.kind = group, group.block, member, kind
        self._unit_flags = UnitFlags()
        self.element_writes = ElementAccesses("writes")
        self.element_reads: ElementAccesses | None = None
        """Only if another core can write this one's memory. On its own core a read precedes whatever follows."""

    def start(self, memory: OnChipMemory, arch: str) -> None:
        memory.start_run()
        self.memory = memory
        self.ordering = Ordering(self.group.size, vector_is_ordered=arch == "a5")
        if arch == "a5" and self.group.size > 1:
            self.element_reads = ElementAccesses("reads")

    def __str__(self) -> str:
        return self.group.name_of(self.member)

    def issue(self, demand: Demand, operands: tuple[Any, ...]) -> None:
        """Check an instruction against all that touched its bytes before, and note it."""
        op, pipe, reads, writes, phase = demand
        if phase:
            if writes:
                self._unit_flags.multiply(op, phase, writes[0].extent, self.ordering.clocks[pipe])
            elif awaited := self._unit_flags.store(op, phase, reads[0].extent):
                self.ordering.acquire(pipe, awaited)
        clock = self.ordering.clocks[pipe]
        self.memory.epoch = now = tick()
        access = now, pipe, op, operands
        for footprint in reads:
            for other in footprint.neighbours:
                if (earlier := other.write)[0] > clock[earlier[1]] and not pto.ordered_by_unit_flag(earlier[2], op):
                    raise _race(other, earlier, footprint.extent, access, "reads")
        for footprint in writes:
            for other in footprint.neighbours:
                if other.reads:
                    for earlier in other.reads.values():
                        if earlier[0] > clock[earlier[1]] and not pto.ordered_by_unit_flag(earlier[2], op):
                            raise _race(other, earlier, footprint.extent, access, "writes")
                    if footprint.contains(other):
                        other.reads.clear()
                if (earlier := other.write)[0] > clock[earlier[1]]:
                    raise _race(other, earlier, footprint.extent, access, "writes")
        if self.element_writes.latest > clock[SCALAR]:
            self.element_writes.check(demand, access, clock[SCALAR])
        if pipe != SCALAR:
            for footprint in reads:
                footprint.reads[pipe] = access
        for footprint in writes:
            footprint.write = access
            footprint.reads.clear()

    def admit(self, writer: Core, demand: Demand, operands: tuple[Any, ...]) -> None:
        """Check and note a write into this core's memory by another core of its group."""
        clock = seen_from(writer.ordering.clocks[demand.pipe], writer.member, self.member)
        self.memory.epoch = now = tick()
        access = now, ((writer.member - self.member) * LANES + demand.pipe) % len(clock), demand.op, operands
        self.element_writes.check(demand, access, clock[SCALAR])
        if self.element_reads is not None:
            self.element_reads.check(demand, access, clock[ISSUE])
        for footprint in demand.writes:
            for other in footprint.neighbours:
                for earlier in (*other.reads.values(), other.write):
                    if earlier[0] > clock[earlier[1]]:
                        raise _race(other, earlier, footprint.extent, access, "writes")
            footprint.write = access
            footprint.reads.clear()

    def check_element(self, op: Operation, handle: TileHandle, offset: int, verb: str) -> bool:
        """Check the scalar pipe's access to one element, and say whether the tile's others are free of races too."""
        clock, flat, all_free = self.ordering.clocks[SCALAR], handle.tile.flat, True
        for other in flat.footprint.neighbours:
            for earlier in (other.write,) if verb == "reads" else (*other.reads.values(), other.write):
                if earlier[0] > clock[earlier[1]]:
                    all_free = False
                    if shared_range(other.extent, element := flat.element(offset)):
                        raise _race(other, earlier, element, (0, SCALAR, op, (handle,)), verb)
        return all_free

    def drain(self) -> None:
        self.ordering.drain()

    def signal(self, pipe: int, op: Operation) -> Signal:
        self.ordering.require_sets_before(op)
        return Signal(self.member, self.ordering.release(pipe), op)

    def receive(self, pipe: int, signal: Signal) -> None:
        self.ordering.acquire(pipe, seen_from(signal.clock, signal.member, self.member))


def _race(footprint: Footprint, earlier: Access, extent: Extent, later: Access, verb: str) -> HazardError:
    shared = shared_range(footprint.extent, extent)
    assert shared is not None

    def action(access: Access, verb: str) -> tuple[Operation, str]:
        _, lane, op, operands = access
        assert op is not None
        handles = [h for h in operands if isinstance(h, TileHandle) and h.tile.layout.space == footprint.space]
        holders = (h for h in handles if h.tile.whole.footprint in footprint.neighbours)
        return (
            op,
            f"on {PIPES[lane % LANES].value}{' of another core' * (lane >= LANES)} {verb} {next(holders, 'them')}",
        )

    return describe_race(
        f"bytes {shared[0]}:{shared[1]} of {footprint.space}",
        action(earlier, "writes" if earlier is footprint.write else "reads"),
        action(later, verb),
        missing_sync(earlier[1], later[1]),
    )
