"""Queues of tiles between a cube core and its vector cores."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from xdsl.interpreter import Interpreter, register_impls
from xdsl.ir import OpResult

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import CapacityError, CompileError, HazardError
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.buffer import Array
from pypto.interpreter.chip import ChipFunctions
from pypto.interpreter.conversion import convert
from pypto.interpreter.core import Core, Group, GroupState, Signal, core_name
from pypto.interpreter.declarations import place_tile
from pypto.interpreter.instructions import demand_of
from pypto.interpreter.ordering import PIPES, tick
from pypto.interpreter.poison import UNWRITTEN, PoisonIds
from pypto.interpreter.tiles import Tile, TileHandle


class Message(NamedTuple):
    member: int
    values: Array
    poison: PoisonIds | None
    static_shape: tuple[int, int]


Parts = list[tuple[Message, list[int]]]
"""Messages, each with where it starts in a popped tile."""


@dataclass
class _Link:
    """One direction of a queue, between the cube core and one vector core."""

    messages: deque[tuple[Signal, Message]] = field(default_factory=deque)
    frees: deque[Signal] = field(default_factory=deque)
    pushed: int = 0
    optional: bool = False


@dataclass
class End:
    """What a core knows of one direction of a queue."""

    op: pto.InitializePipe
    buffer: int | None
    local_slots: int
    popped: int = 0
    held: deque[tuple[Tile, int]] = field(default_factory=deque)
    """The tiles that are popped and not freed, each with the pipe that popped it."""

    def take_slot(self) -> int:
        """The address of the next tile that is popped."""
        if self.buffer is None:
            raise CompileError("the queue was initialised without a consumer buffer for this core")
        slot, self.popped = self.popped % self.local_slots, self.popped + 1
        return self.buffer + slot * self.op.slot_size.value.data


def initialize_ends(op: pto.InitializePipe, args: Sequence[int], state: GroupState, member: int) -> None:
    given = dict(zip(op.operands, args, strict=True))
    for direction, buffer in ((pto.CUBE_TO_VECTOR, op.c2v_consumer_buf), (pto.VECTOR_TO_CUBE, op.v2c_consumer_buf)):
        slots = op.slots
        if isinstance(buffer, OpResult) and isinstance(buffer.op, pto.ReserveBufferOp):
            slots = min(slots, max(buffer.op.size.value.data // op.slot_size.value.data, 1))
        if direction & op.dir_mask.value.data:
            address = None if buffer is None else given[buffer]
            state["end", op.id.value.data, direction, member] = End(op, address, slots)


def end_of(op: pto.QueueOp, state: GroupState, block: int, member: int, group_size: int) -> End:
    if group_size == 1:
        raise HazardError("a queue joins a cube core and its vector cores, but this kernel has only one kind")
    if (end := state.get(("end", queue := op.id.value.data, op.direction, member))) is None:
        raise CompileError(
            f"{core_name(block, member, group_size)} has not initialised queue {queue} for this direction"
        )
    return end


def _split_axis(op: pto.QueueOp) -> int | None:
    return (None, 0, 1, 0, 1)[op.split.value.data]


def _paste(message: Message, corner: list[int], values: Array, poison: PoisonIds) -> None:
    """Copy what falls inside `values` of a message whose first element is at `corner`."""
    spans = [
        (max(start, 0), max(min(start + size, limit), start, 0))
        for start, size, limit in zip(corner, message.values.shape, values.shape, strict=True)
    ]
    there = tuple(slice(low, high) for low, high in spans)
    here = tuple(slice(low - start, high - start) for (low, high), start in zip(spans, corner, strict=True))
    values[there] = convert(message.values[here], values.dtype)
    poison[there] = 0 if message.poison is None else message.poison[here]


def is_optional(op: pto.QueueOp, vector_core: int, arch: str) -> bool:
    """The second vector core of an A5 group may take no part in a queue that does not split its tiles."""
    return vector_core == 2 and _split_axis(op) is None and arch == "a5"


def reserved_base(op: pto.ReserveBufferOp | pto.ImportReservedBufferOp) -> int:
    reservation = op if isinstance(op, pto.ReserveBufferOp) else op.reservation()
    if reservation.base is None:
        raise CompileError(f"the buffer {reservation.buffer_name} has no base; run pto-allocate first")
    return reservation.base.value.data


def popped_parts(op: pto.Pop, member: int, messages: Sequence[Message]) -> tuple[Parts, list[int]]:
    """What goes into the tile that `member` pops, and the valid region that it fills."""
    axis, shape, first = _split_axis(op), op.result.type.shape, messages[0]

    def corner_of(message: Message) -> list[int]:
        corner = [0, 0]
        if axis is not None and 2 in (member, message.member):
            is_odd, sent = op.split.value.data > 2, first.values.shape[axis]
            if member:
                corner[axis] = -((sent + 1) // 2 if is_odd else shape[axis])
            else:
                corner[axis] = sent if is_odd else first.static_shape[axis]
        return corner

    parts = [(message, corner_of(message)) for message in (messages[:1] if axis is None else messages)]
    sent = [max(corner[n] + message.values.shape[n] for message, corner in parts) for n in (0, 1)]
    return parts, [min(max(extent, 0), size) for extent, size in zip(sent, shape, strict=True)]


def fill(tile: Tile, parts: Parts) -> PoisonIds:
    """Write the parts into a popped tile, and give its poison."""
    values, poison = np.zeros(tile.shape, tile.dtype), np.full(tile.shape, UNWRITTEN, np.uint8)
    for message, corner in parts:
        _paste(message, corner, values, poison)
    tile.values.write(values)
    return poison


def check_queues_are_empty(group: Group) -> None:
    for link in group.state.values():
        if isinstance(link, _Link) and link.messages and not link.optional:
            signal = link.messages[0][0]
            raise HazardError(
                f"{group.name_of(signal.member)} pushes a tile here that is never popped", location_of(signal.op)
            )


@register_impls
class QueueFunctions(ChipFunctions):
    def _prepare_buffer(self, interpreter: Interpreter, op: pto.ReserveBufferOp | pto.ImportReservedBufferOp) -> Runner:
        base = reserved_base(op)
        return lambda: base

    prepare_reserve = prepares(pto.ReserveBufferOp)(_prepare_buffer)
    prepare_import = prepares(pto.ImportReservedBufferOp)(_prepare_buffer)

    @prepares(pto.InitializePipe)
    def prepare_initialize(self, interpreter: Interpreter, op: pto.InitializePipe) -> Runner:
        def run(*args: int) -> None:
            core = self.chip.core
            initialize_ends(op, args, core.group.state, core.member)

        return run

    def _open(self, op: pto.QueueOp, core: Core) -> tuple[End, dict[int, _Link]]:
        """This core's end of a queue, and its link to each core at the other."""
        group, queue = core.group, (op.id.value.data, op.direction)
        end, links = end_of(op, group.state, core.block, core.member, group.size), {}
        for peer in (0,) if core.member else range(1, group.size):
            link = links[peer] = group.state.setdefault(("link", *queue, core.member or peer), _Link())
            link.optional = is_optional(op, core.member or peer, self.chip.target.arch)
        return end, links

    @prepares(pto.Push)
    def prepare_push(self, interpreter: Interpreter, op: pto.Push) -> Runner:
        chip = self.chip

        def run(handle: TileHandle) -> None:
            core, tile = chip.core, handle.tile
            (end, links), demand = self._open(op, core), demand_of(op, chip.target, [tile], [])
            if tile.size_bytes > (slot_size := end.op.slot_size.value.data):
                raise CapacityError(f"{handle} holds {tile.size_bytes} bytes, but a slot's capacity is {slot_size}")
            for peer, link in links.items():
                if link.pushed >= end.op.slots and not link.optional:
                    chip.wait_until(
                        link.frees.__len__, op, f"{core.group.name_of(peer)} to free a slot of a full queue"
                    )
                    core.receive(demand.pipe, link.frees.popleft())
            core.issue(demand, (handle,))
            poison = core.memory.poison(tile, handle, op)
            signal = core.signal(demand.pipe, op)
            message = Message(core.member, tile.values.read().copy(), poison, tile.static_shape)
            for link in links.values():
                link.messages.append((signal, message))
                link.pushed += 1

        return run

    @prepares(pto.Pop)
    def prepare_pop(self, interpreter: Interpreter, op: pto.Pop) -> Runner:
        chip = self.chip
        pipe, in_place = PIPES.index(op.pipe(chip.target.arch)), chip.target.arch == "a5"

        def run(*valid: int) -> TileHandle:
            core = chip.core
            end, links = self._open(op, core)
            address = end.take_slot()
            if len(end.held) >= end.op.slots:
                raise HazardError(f"this wait never ends: all {end.op.slots} slots are popped, and none is freed")
            messages = []
            for peer, link in links.items():
                if core.member or not link.optional:
                    chip.wait_until(link.messages.__len__, op, f"a tile from {core.group.name_of(peer)}")
                    signal, message = link.messages.popleft()
                    messages.append(message)
                    core.receive(pipe, signal)
            parts, filled = popped_parts(op, core.member, messages)
            rows, cols = valid or filled
            handle = TileHandle(place_tile(core.memory, chip.target, op.result, address, rows, cols), op.result)
            end.held.append((handle.tile, pipe))
            self._deliver(op, handle, parts, in_place)
            return handle

        return run

    def _deliver(self, op: pto.Pop, handle: TileHandle, parts: Parts, in_place: bool) -> None:
        core, tile = self.chip.core, handle.tile
        if tile.pattern is None:
            return
        demand = demand_of(op, self.chip.target, [], [tile])
        if in_place:
            # The producer has written the tile, and this pipe only waits for that: it needs no barrier of its own.
            core.ordering.barrier(demand.pipe)
        core.issue(demand, (handle,))
        if in_place:
            core.ordering.barrier(demand.pipe)
        core.memory.mark(tile, fill(tile, parts))

    @prepares(pto.Free)
    def prepare_free(self, interpreter: Interpreter, op: pto.Free) -> Runner:
        def run() -> None:
            core = self.chip.core
            end, links = self._open(op, core)
            if not end.held:
                raise HazardError("this frees a slot, but no tile has been popped and not yet freed")
            tile, pipe = end.held.popleft()
            if tile.pattern and self.chip.target.arch == "a5":
                # From now on the producer may write there.
                core.memory.mark_scratch(tile)
                core.memory.epoch = tick()
            for link in links.values():
                link.frees.append(core.signal(pipe, op))

        return run
