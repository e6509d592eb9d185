"""What cores know of their launch, how they wait for one another, and what they print."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

from xdsl.ir import Operation

from pypto.backend.fast.cores import Core, signal_index
from pypto.backend.fast.runners.registry import Runners, runs
from pypto.backend.fast.source import Action
from pypto.dialects import pto
from pypto.errors import PyptoError
from pypto.interpreter.cross_core import BARRIER_KINDS, semaphore_peers
from pypto.interpreter.debugging import printf, tile_lines
from pypto.interpreter.declarations import place_tile
from pypto.interpreter.queues import (
    End,
    Message,
    end_of,
    fill,
    initialize_ends,
    is_optional,
    popped_parts,
    reserved_base,
)
from pypto.interpreter.tiles import TileHandle


@runs(pto.PipePair, pto.BarrierOp, pto.BufferToken, pto.SetFftsOp, pto.TPrefetchOp)
def _nothing(op: Operation, runners: Runners) -> None:
    """A core's instructions run in the order of the text, which is all that a flag can ask for."""


@runs(pto.CoreQuery)
def _query(op: pto.CoreQuery, runners: Runners) -> Action:
    queries = {
        pto.GetBlockIdxOp: lambda core: core.group.block,
        pto.GetBlockNumOp: lambda core: core.group.blocks,
        pto.GetSubBlockIdxOp: lambda core: max(core.member - 1, 0),
        pto.GetSubBlockNumOp: lambda core: len(core.group.cores) - 1 if core.member else 1,
    }
    return Action(queries[type(op)], takes_core=True)


@runs(pto.Semaphore)
def _semaphore(op: pto.Semaphore, runners: Runners) -> Action:
    def run(core: Core, event: int = 0 if op.event is None else op.event.value.data) -> Iterator[None]:
        group = core.group
        for peer, number in semaphore_peers(runners.target.arch, len(group.cores), core.member, event):
            if isinstance(op, pto.SyncSetOp):
                group.signals[signal_index(number, core.member, peer)] += 1
                group.note_event()
                continue
            while not group.signals[signal_index(number, peer, core.member)]:
                yield
            group.signals[signal_index(number, peer, core.member)] -= 1

    return Action(run, takes_core=True)


@runs(pto.SyncAllOp)
def _barrier(op: pto.SyncAllOp, runners: Runners) -> Action:
    kind = None if op.core_type is None else BARRIER_KINDS.get(op.core_type.data)

    def run(core: Core, *workspace: object) -> Iterator[None]:
        if not kind or core.kind in (kind, None):
            core.barrier = (kind,)
        while core.barrier:
            yield

    return Action(run, takes_core=True)


@dataclass
class _Link:
    """One direction of a queue, between the cube core and one vector core."""

    messages: deque[Message] = field(default_factory=deque)
    unfreed: int = 0


def _open(op: pto.QueueOp, core: Core) -> tuple[End, dict[int, _Link]]:
    """This core's end of a queue, and its link to each core at the other, by the number of the vector core."""
    state, queue, size = core.group.queues, (op.id.value.data, op.direction), len(core.group.cores)
    end = end_of(op, state, core.group.block, core.member, size)
    vector_cores = (core.member,) if core.member else range(1, size)
    return end, {member: state.setdefault(("link", *queue, member), _Link()) for member in vector_cores}


@runs(pto.ReserveBufferOp, pto.ImportReservedBufferOp)
def _reserved(op: pto.ReserveBufferOp | pto.ImportReservedBufferOp, runners: Runners) -> Action:
    base = reserved_base(op)
    return Action(lambda: base)


@runs(pto.InitializePipe)
def _initialize(op: pto.InitializePipe, runners: Runners) -> Action:
    return Action(lambda core, *args: initialize_ends(op, args, core.group.queues, core.member), takes_core=True)


@runs(pto.Push)
def _push(op: pto.Push, runners: Runners) -> Action:
    def run(core: Core, handle: TileHandle) -> Iterator[None]:
        (end, links), tile = _open(op, core), handle.tile
        for member, link in links.items():
            while link.unfreed >= end.op.slots and not is_optional(op, member, runners.target.arch):
                yield
        message = Message(core.member, tile.values.read().copy(), None, tile.static_shape)
        for link in links.values():
            link.messages.append(message)
            link.unfreed += 1
        core.group.note_event()

    return Action(run, takes_core=True)


@runs(pto.Pop)
def _pop(op: pto.Pop, runners: Runners) -> Action:
    def run(core: Core, *valid: int) -> Generator[None, None, TileHandle]:
        end, links = _open(op, core)
        address, messages = end.take_slot(), []
        for member, link in links.items():
            if core.member or not is_optional(op, member, runners.target.arch):
                while not link.messages:
                    yield
                messages.append(link.messages.popleft())
        parts, sent = popped_parts(op, core.member, messages)
        tile = place_tile(core.memory, runners.target, op.result, address, *(valid or sent))
        fill(tile, parts)
        return TileHandle(tile, op.result)

    return Action(run, takes_core=True)


@runs(pto.Free)
def _free(op: pto.Free, runners: Runners) -> Action:
    def run(core: Core) -> None:
        for link in _open(op, core)[1].values():
            link.unfreed -= 1
        core.group.note_event()

    return Action(run, takes_core=True)


@runs(pto.TPrintOp)
def _print_tile(op: pto.TPrintOp, runners: Runners) -> Action:
    return Action(lambda core, handle: print(*tile_lines(handle, str(core), None), sep="\n"), takes_core=True)


@runs(pto.PrintOp)
def _print(op: pto.PrintOp, runners: Runners) -> Action:
    return Action(lambda value: print(printf(op.format.data, value), end=""))


@runs(pto.TrapOp)
def _trap(op: pto.TrapOp, runners: Runners) -> Action:
    def run(core: Core) -> None:
        raise PyptoError(f"{core} reached pto.trap")

    return Action(run, takes_core=True)
