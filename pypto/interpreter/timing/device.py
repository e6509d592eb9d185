"""Turns the tiles, instructions and synchronization of a device function into steps."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

from xdsl.ir import Operation, OpResult, SSAValue

from pypto.dialects import pto
from pypto.interpreter.cross_core import BARRIER_KINDS, semaphore_peers
from pypto.interpreter.declarations import inherited, valid_region
from pypto.interpreter.ordering import PIPES
from pypto.interpreter.queues import reserved_base
from pypto.interpreter.timing import steps as kinds
from pypto.interpreter.timing.control import Analysis, ControlWriter
from pypto.interpreter.timing.source import Code, Memo, Term
from pypto.interpreter.timing.steps import Placed, Steps
from pypto.interpreter.timing.timed import cuts_valid_region

Seat = tuple[int, int]
"""A core's number in its group, and the group's size."""

_QUERIES: dict[type[Operation], str] = {
    pto.GetBlockIdxOp: "unit.block",
    pto.GetBlockNumOp: "unit.blocks",
    pto.GetSubBlockIdxOp: "max(unit.member - 1, 0)",
    pto.GetSubBlockNumOp: "unit.seat[1] - 1 if unit.member else 1",
}


def _semaphore_channels(arch: str, sets: bool, event: int, seat: Seat) -> list[Hashable]:
    member, size = seat
    peers = semaphore_peers(arch, size, member, event)
    return [(number, member, peer) if sets else (number, peer, member) for peer, number in peers]


def _queue_channels(name: str, queue: tuple[int, int], optional: bool, seat: Seat) -> list[Hashable]:
    """With `optional`, the cube core does not count on the second vector core."""
    member, size = seat
    return [(name, queue, peer) for peer in ([member] if member else range(1, 2 if optional else size))]


class DeviceWriter(ControlWriter):
    """The generators yield tuples of steps, one for each stretch of code without control flow."""

    def __init__(self, analysis: Analysis, steps: Steps):
        super().__init__(analysis)
        self._steps, self._target = steps, steps.target
        self._pending: list[Term] = []
        self._resized = {op.tile.type for op in self.flow.all(pto.SetValidShapeOp)}
        """A tile of such a type is held in a list of one, which all its names share."""

    def flush(self) -> None:
        if self.scalar_ops and self.source.op is not None:
            self._add(kinds.BARRIER, pto.Pipe.S, self.source.op, issued=0)
        if self._pending:
            varies = any(isinstance(term, Code) for term in self._pending)
            self.source.line("yield {}", self.source.listed(self._pending) if varies else tuple(self._pending))
            self._pending = []

    def _issue(self, issued: int = 1) -> float:
        count, self.scalar_ops = self.scalar_ops + issued, 0
        return float(count * self._target.issue_cycles)

    def _add(self, kind: int, pipe: pto.Pipe, op: Operation, key: Any = None, issued: int = 1) -> None:
        self._pending.append(self._steps.add(kind, pipe, op, self._issue(issued), key))

    def write_op(self, op: Operation) -> None:  # type: ignore[override]
        match op:
            case pto.Push() | pto.Pop() | pto.Free() | pto.InitializePipe():
                self._queue(op)
            case pto.Instruction():
                self._instruction(op)
                super().write_op(op)
            case pto.Flag() | pto.DynamicFlag():
                self._flag(op)
            case pto.BarrierOp() if op.pipe.data is pto.Pipe.ALL:
                self._add(kinds.DRAIN, pto.Pipe.S, op)
            case pto.BarrierOp():
                self._add(kinds.BARRIER, op.pipe.data, op)
            case pto.BufferToken():
                kind = kinds.SET if isinstance(op, pto.RlsBufOp) else kinds.WAIT
                self._add(kind, op.pipe.data, op, -1 - op.buffer.value.data)
            case pto.Semaphore():
                self._semaphore(op)
            case pto.SyncAllOp():
                self._add(
                    kinds.MEET, pto.Pipe.S, op, None if op.core_type is None else BARRIER_KINDS.get(op.core_type.data)
                )
            case pto.Section():
                self.branch(op, [(Code(f"unit.kind is {self.source.text(op.kind)}"), op.body)], None)
            case pto.CoreQuery():
                self.terms[op.results[0]] = [self.source.let(_QUERIES[type(op)])]
            case pto.ReserveBufferOp() | pto.ImportReservedBufferOp():
                self._add(kinds.BARRIER, pto.Pipe.S, op, issued=0)
                self.terms[op.result] = [_base_of(op.result)]
            case pto.AllocTileOp() | pto.TileAlias() | pto.SetValidShapeOp():
                self._tile(op)
            case _:
                super().write_op(op)

    # Tiles

    def _tile(self, op: pto.AllocTileOp | pto.TileAlias | pto.SetValidShapeOp) -> None:
        if isinstance(op, pto.SetValidShapeOp):
            tile = self.source.look_up(partial(self._part, op), self._placed(op.operands))
            self.source.line("{}[0] = {}", self.terms[op.tile][0], tile)
        elif op.result in self.timed:
            if isinstance(op, pto.AllocTileOp):
                self._define(op.result, self.source.look_up(partial(self._place, op.result), self.flat(op.operands)))
                return
            operands = list(op.operands)
            if isinstance(op, pto.SubTile) and not cuts_valid_region(op):
                operands = [op.source, *op.valid]
            self._define(op.result, self.source.look_up(partial(self._part, op), self._placed(operands)))

    def _define(self, value: OpResult, tile: Term) -> None:
        self.terms[value] = [self.source.let("[{}]", tile) if self._is_resized(value) else tile]

    def _placed(self, values: Sequence[SSAValue]) -> list[Term]:
        terms = zip(values, self.flat(values), strict=True)
        return [self.source.let("{}[0]", term) if self._is_resized(value) else term for value, term in terms]

    def _is_resized(self, value: SSAValue) -> bool:
        return bool(self._resized) and value.type in self._resized

    def _place(self, declaration: OpResult, address: int = 0, *extents: int) -> Placed:
        type = pto.tile_type(declaration)
        rows, cols = (extents[0], extents[-1]) if extents else type.shape
        return self._steps.place(declaration, address, valid_region(type, rows, cols))

    def _part(self, op: pto.TileAlias | pto.SetValidShapeOp, whole: Placed, *numbers: int) -> Placed:
        type = pto.tile_type(op.results[0] if op.results else op.operands[0])
        if isinstance(op, pto.Reinterpretation):
            numbers = inherited(whole.shape, pto.tile_type(op.source), type)
        elif isinstance(op, pto.SubTile) and cuts_valid_region(op):
            corners = zip(whole.shape, numbers, op.sizes, strict=True)
            numbers = tuple(min(max(extent - start, 0), size) for extent, start, size in corners)
        return self._steps.place(whole.declaration, whole.address, valid_region(type, *(numbers or type.shape)))

    # Instructions

    def _instruction(self, op: pto.Instruction) -> None:
        window = kinds.window_of(op)
        address, *layout = [0] if window is None else self.terms[window]
        # What the scalar unit does itself, it need not issue.
        make = partial(self._steps.instruction, op, self._issue(op.pipe(self._target.arch) is not pto.Pipe.S))
        self._pending.append(self.source.look_up(make, [*self._placed(kinds.tiles_of(op)), *layout]))
        if kinds.direction_of(op, self._target.arch):
            self._pending.append(address)

    # Synchronization

    def _flag(self, op: pto.Flag | pto.DynamicFlag) -> None:
        pipes, issue = (op.src_pipe.data, op.dst_pipe.data), self._issue()
        kind, pipe = (
            (kinds.SET, pipes[0]) if isinstance(op, pto.SetFlagOp | pto.SetFlagDynOp) else (kinds.WAIT, pipes[1])
        )

        def make(event: int) -> kinds.Step:
            key = (abs(event) * len(PIPES) + PIPES.index(pipes[0])) * len(PIPES) + PIPES.index(pipes[1])
            return self._steps.add(kind, pipe, op, issue, key)

        event = self.flat(op.operands) if isinstance(op, pto.DynamicFlag) else [op.event.data]
        self._pending.append(self.source.look_up(make, event))

    def _semaphore(self, op: pto.Semaphore) -> None:
        sets, pipe = isinstance(op, pto.SyncSetOp), op.pipe.data
        if pipe is pto.Pipe.ALL:
            self._add(kinds.DRAIN, pipe := pto.Pipe.S, op)
        issue = self._issue()

        def make(event: int) -> kinds.Step:
            channels = Memo(partial(_semaphore_channels, self._target.arch, sets, event))
            return self._steps.add(kinds.SIGNAL if sets else kinds.AWAIT, pipe, op, issue, channels)

        event = self.flat(op.operands) if op.event is None else [op.event.value.data]
        self._pending.append(self.source.look_up(make, event))

    def _queue(self, op: pto.Push | pto.Pop | pto.Free | pto.InitializePipe) -> None:
        """Each direction is two channels: one of filled slots, and one of free ones."""
        if isinstance(op, pto.InitializePipe):
            sent = pto.CUBE_TO_VECTOR if isinstance(op, pto.AicInitializePipeOp) else pto.VECTOR_TO_CUBE
            free = partial(_queue_channels, "free", (op.id.value.data, sent), False)
            self._add(kinds.OPEN, pto.Pipe.S, op, Memo(lambda seat: free(seat) * op.slots))
            return
        arch, queue = self._target.arch, (op.id.value.data, op.direction)
        optional = arch == "a5" and not op.split.value.data

        def pass_on(kind: int, pipe: pto.Pipe, name: str) -> None:
            channels = Memo(partial(_queue_channels, name, queue, optional and kind == kinds.AWAIT))
            self._add(kind, pipe, op, channels, issued=isinstance(op, pto.Free))

        if isinstance(op, pto.Push):
            pass_on(kinds.AWAIT, op.pipe(arch), "free")
            self._instruction(op)
            pass_on(kinds.SIGNAL, op.pipe(arch), "filled")
        elif isinstance(op, pto.Pop):
            pass_on(kinds.AWAIT, op.pipe(arch), "filled")
            place = partial(self._place, op.result, self._consumer_buffer(*queue))
            self._define(op.result, self.source.look_up(place, self.flat(op.valid)))
            self._instruction(op)
        else:
            pops = (pop for pop in self.flow.all(pto.Pop) if pop.direction == op.direction)
            pass_on(kinds.SIGNAL, next((pop.pipe(arch) for pop in pops), pto.Pipe.S), "free")

    def _consumer_buffer(self, queue: int, direction: int) -> int:
        ends = (op for op in self.flow.all(pto.InitializePipe) if op.id.value.data == queue)
        buffers = (op.c2v_consumer_buf if direction == pto.CUBE_TO_VECTOR else op.v2c_consumer_buf for op in ends)
        return next((_base_of(buffer) for buffer in buffers if isinstance(buffer, OpResult)), 0)


def _base_of(buffer: OpResult) -> int:
    if isinstance(buffer.op, pto.ReserveBufferOp | pto.ImportReservedBufferOp):
        return reserved_base(buffer.op)
    return pto.constant_of(buffer) or 0
