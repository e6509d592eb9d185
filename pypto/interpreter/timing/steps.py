"""What a core does, reduced to what decides its time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from xdsl.ir import Operation, OpResult, SSAValue

from pypto.dialects import pto
from pypto.dialects.elements import size_of
from pypto.interpreter.ordering import PIPES
from pypto.interpreter.timing.memory import Access
from pypto.target import Target

WORK, SET, WAIT, BARRIER, LOAD, STORE, TAKE_TURN, SIGNAL, OPEN, AWAIT, DRAIN, MEET = range(12)
"""The kinds of step. In a core's stream of steps, a load or a store is followed by its address.

`TAKE_TURN` is a product that goes by the unit flag. `SIGNAL` and `AWAIT` use a channel between two cores, and `OPEN`
gives one its first signals. `DRAIN` is a barrier over all pipes, and `MEET` one over all cores.
"""


@dataclass(eq=False, slots=True)
class Placed:
    """A valid region, within the tile that was declared at an address. There is one object for each."""

    declaration: OpResult
    address: int
    shape: tuple[int, int]

    @property
    def type(self) -> pto.TileBufType:
        return pto.tile_type(self.declaration)


@dataclass(eq=False, slots=True)
class Step:
    """One op on particular tiles. The loop that replays it adds up its `count` and `cycles`."""

    kind: int
    pipe: int
    op: Operation
    issue: float
    """The scalar unit's cycles since the step before."""
    key: Any = None
    """Its flag, its accumulator's address if it goes by the unit flag, or its channels to other cores."""
    work: float = 0.0
    """How long it holds its pipe."""
    latency: float = 0.0
    """How much later it is complete. The pipe's next instruction does not wait for that."""
    access: Access = field(init=False)
    tiles: Sequence[tuple[SSAValue, Placed]] = ()
    gm_bytes: int = 0
    macs: int = 0
    vector_ops: int = 0
    count: int = 0
    cycles: float = 0.0


def tiles_of(op: pto.Instruction) -> list[SSAValue]:
    return [value for value in (*op.operands, *op.results) if isinstance(value.type, pto.TileBufType)]


def window_of(op: pto.Instruction) -> SSAValue | None:
    """The window that it copies to or from."""
    windows = (value for value in op.operands if isinstance(value.type, pto.ViewType))
    return next(windows, None) if isinstance(op, pto.Move) else None


def direction_of(op: pto.Instruction, arch: str) -> int | None:
    """Whether it is a `LOAD` or a `STORE` of a tile."""
    through_gm = arch != "a5" and isinstance(op, pto.QueueOp)
    if through_gm or isinstance(op, pto.IndexedTransfer) or window_of(op) is not None:
        return LOAD if op.pipe(arch) is pto.Pipe.MTE2 else STORE
    return None


class Steps:
    """Makes the steps of one kernel, and keeps them all."""

    def __init__(self, target: Target):
        self.target = target
        self.all: list[Step] = []
        self.place = cache(Placed)
        self._access = cache(Access)

    def add(self, kind: int, pipe: pto.Pipe, op: Operation, issue: float, key: Any = None) -> Step:
        self.all.append(step := Step(kind, PIPES.index(pipe), op, issue, key))
        return step

    def instruction(self, op: pto.Instruction, issue: float, *operands: Any) -> Step:
        """`operands` are its tiles, and then the shape and the strides of any window."""
        target, values = self.target, tiles_of(op)
        tiles = dict(zip(values, operands, strict=False))
        work, pipe = op.work(lambda value: tiles[value].shape), op.pipe(target.arch)
        direction = direction_of(op, target.arch)
        step = self.add(direction or (TAKE_TURN if op.unit_flag else WORK), pipe, op, issue)
        step.tiles = tuple(tiles.items())
        if work.size_bytes:
            step.work, step.latency = map(float, op.cost(target.arch).cycles(work, target))
        if op.unit_flag:
            step.key = tiles[op.operands[0 if direction else -1]].address
        if direction:
            bursts = _bursts(op, work, operands[len(values) :])
            step.access = self._access(bursts, work.size_bytes, step.work, window_of(op) is not None, target)
            step.gm_bytes = 0 if isinstance(op, pto.TPrefetchOp) else work.size_bytes
            step.latency = float(target.gm_latency_cycles)
        elif isinstance(op, pto.LoadScalarOp | pto.StoreScalarOp):
            step.gm_bytes = size_of(pto.element_type(op.ptr))
        elif isinstance(op, pto.Product):
            step.macs = work.rows * work.cols * work.depth
        elif pipe is pto.Pipe.V:
            step.vector_ops = work.rows * work.cols
        return step


def _bursts(op: pto.Instruction, work: pto.Work, window: Sequence[int]) -> pto.Bursts:
    if not window or not work.size_bytes:
        return pto.Bursts(work.size_bytes)
    shape, strides = window[: len(window) // 2], window[len(window) // 2 :]
    if math.prod(shape) != work.rows * work.cols:
        # Kernels from elsewhere store to the corner of a larger window.
        shape, strides = (work.rows, work.cols), (0, *strides)[-2:]
    return pto.Bursts.of(shape, strides, work.element_bytes)
