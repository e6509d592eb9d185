"""One core of a launch, and the state that all the `pto` functions share."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Operation, SSAValue

from pypto.dialects import pto
from pypto.errors import HazardError, PyptoError, PyptoWarning
from pypto.interpreter.base import PreparedInterpreter
from pypto.interpreter.extents import Extent, shared_range
from pypto.interpreter.on_chip import Access, Footprint, OnChipMemory
from pypto.interpreter.ordering import (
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
from pypto.interpreter.poison import Origins
from pypto.interpreter.scheduler import Scheduler
from pypto.interpreter.tiles import Tile, TileHandle
from pypto.interpreter.traffic import Traffic
from pypto.interpreter.unit_flag import UnitFlags
from pypto.progress import Progress
from pypto.target import Target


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


class Group:
    """The cores that run one block: a single core, or a cube core (member 0) and its vector cores."""

    __slots__ = ("block", "blocks", "running", "size", "state")

    def __init__(self, block: int, blocks: int, size: int):
        self.block, self.blocks, self.size = block, blocks, size
        self.running = size
        self.state: dict[tuple[Any, ...], Any] = {}
        """Its semaphores, queues and tokens."""

    def name_of(self, member: int) -> str:
        if self.size == 1:
            return f"core {self.block}"
        return f"{f'vector core {member - 1}' if member else 'the cube core'} of block {self.block}"


class Core:
    def __init__(self, group: Group, member: int, kind: pto.KernelKind | None):
        self.group, self.block, self.member, self.kind = group, group.block, member, kind
        self._unit_flags = UnitFlags()
        self._element_writes: defaultdict[Tile, dict[int, Access]] = defaultdict(dict)
        """The last write of each single element. Footprints for them would be too many."""
        self._element_writes_at: dict[Tile, int] = {}
        self._last_element_write = 0

    def start(self, memory: OnChipMemory, arch: str) -> None:
        memory.start_run()
        self.memory = memory
        self.ordering = Ordering(self.group.size, vector_is_ordered=arch == "a5")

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
        if self._last_element_write > clock[SCALAR]:
            self._check_element_writes(demand, access, clock[SCALAR])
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

    def note_element_write(self, flat: Tile, offset: int, access: Access) -> None:
        """A read needs no note, as it precedes whatever follows."""
        self._element_writes[flat][offset] = access
        self._last_element_write = self._element_writes_at[flat] = access[0]

    def _check_element_writes(self, demand: Demand, access: Access, known: int) -> None:
        for flat, latest in self._element_writes_at.items():
            for footprint in (*demand.reads, *demand.writes):
                if latest <= known or flat.footprint not in footprint.neighbours:
                    continue
                for offset, earlier in self._element_writes[flat].items():
                    if earlier[0] > known and shared_range(flat.element(offset), footprint.extent):
                        written = Footprint(footprint.space, flat.element(offset))
                        written.write, written.neighbours = earlier, flat.footprint.neighbours
                        verb = "reads" if footprint in demand.reads else "writes"
                        raise _race(written, earlier, footprint.extent, access, verb)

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


class Launch:
    __slots__ = ("arrivals", "cores", "traffic", "width")

    def __init__(self, cores: Sequence[Core], width: int, traffic: Traffic):
        self.cores = cores
        self.width = width
        """How many of the cores the chip runs at once. The others wait for their turn."""
        self.traffic = traffic
        self.arrivals: dict[pto.KernelKind | None, list[Core]] = {}
        """The cores that wait at a barrier for all cores of a kind."""

    def members_of(self, group: Group) -> Sequence[Core]:
        return self.cores[group.block * group.size : (group.block + 1) * group.size]


class NeedsValues(Exception):
    """The checks of an op whose values were to be left out turn out to depend on them."""

    def __init__(self, op: Operation):
        self.op = op


class Chip:
    """Where the functions for `pto` find the core that is running and the launch that it belongs to."""

    core: Core
    launch: Launch
    interpreter: PreparedInterpreter
    progress: Progress

    def __init__(self, target: Target, has_host: bool, computed: Container[Operation | SSAValue] | None = None):
        self.target, self.has_host = target, has_host
        self._computed = computed
        self.warned: set[Operation] = set()
        self.origins = Origins()
        self.scheduler = Scheduler()

    def computes(self, item: Operation | SSAValue) -> bool:
        """Whether an op gives values and is not only checked, or whether a tile is known to hold the right ones."""
        return self._computed is None or item in self._computed

    def object_to(self, op: Operation, error: PyptoError) -> None:
        """Raise a fault that a kernel may get away with. Kernels from elsewhere count on that, and get one warning."""
        if self.has_host:
            raise error
        if op not in self.warned:
            self.warned.add(op)
            warnings.warn(str(error), PyptoWarning, stacklevel=1)

    def wait_until(self, can_continue: Callable[[], object], op: Operation, awaited: str) -> None:
        """Suspend the running core, if need be."""
        if not can_continue():
            core, frame = self.core, self.interpreter.frame
            self.scheduler.suspend(can_continue, op, f"{core} waits for {awaited}")
            self.core, self.interpreter.frame = core, frame


class ChipFunctions(InterpreterFunctions):
    def __init__(self, chip: Chip):
        self.chip = chip
