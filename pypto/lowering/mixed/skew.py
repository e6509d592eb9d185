"""Software pipelining: each core starts on later trips of a loop while the other has the data of this one."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from xdsl.dialects import scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from pypto.dialects import pypto
from pypto.dialects.annotations import INDEPENDENT, NAME, REUSES_PRIVATE, SET_FIRST
from pypto.dialects.elements import size_of
from pypto.lowering.analysis.accesses import accesses_within, is_set_first
from pypto.lowering.analysis.dependence import carried_buffers
from pypto.lowering.analysis.index_analysis import IndexAnalysis, last_index, trip_count
from pypto.lowering.analysis.index_expr import Expr, divide, maximum, minimum, remainder
from pypto.lowering.mixed.phases import Phase, slots_needed, sort_into_phases
from pypto.lowering.mixed.steps import Schedule, Step, steps_in
from pypto.lowering.mixed.workspace import is_used_in_boxes, resized
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import is_scalar_work

_MAX_RING_BYTES = 32 << 20
"""For one group of cores."""


@dataclass
class Turn:
    """One phase, as it is being emitted for one trip."""

    phase: Phase
    builder: IRBuilder
    copies: dict[SSAValue, SSAValue]
    trips: dict[pypto.AllocOp, Expr] = field(default_factory=dict)
    """For each ring, the number that chooses its slot."""


class Pipeline:
    """A plan for one loop. A phase runs `ahead` trips behind that of the round before, through rings of slots."""

    def __init__(self, loop: scf.ForOp, indices: IndexAnalysis):
        self.loop, self.indices = loop, indices
        self.steps = steps_in(loop.body.block)
        self.carried = carried_buffers(loop, indices)
        self.allocs = allocations_in(loop.body.block)
        self.unringed: set[SSAValue] = {alloc.result for alloc in self.allocs if not is_used_in_boxes(alloc)}
        self.phases: list[Phase] = []
        self.slots: dict[pypto.AllocOp, int] = {}
        self.rings: dict[pypto.AllocOp, SSAValue] = {}

    def plan(self) -> bool:
        """Whether it can be done."""
        loop = self.loop
        if loop.iter_args or not self.indices.expr(loop.step).constant or self.most_trips() <= 1:
            return False
        if any(step.is_mixed or any(result.first_use for result in step.op.results) for step in self.steps):
            return False
        self.phases = self.sort()
        return not any(alloc.sizes for alloc in self.allocs if self.is_shared(alloc))

    def most_trips(self) -> float:
        return trip_count(self.loop, self.indices).upper_bound()

    def sort(self) -> list[Phase]:
        return sort_into_phases(self.steps, lambda _, __, buffer: buffer in self.carried or buffer in self.unringed)

    def users(self, alloc: pypto.AllocOp) -> list[Phase]:
        return [phase for phase in self.phases if phase.touches(alloc.result)]

    def is_shared(self, alloc: pypto.AllocOp) -> bool:
        """Whether it has to move out of the loop."""
        return len(self.users(alloc)) > 1

    def apply(self, ahead: int, rewriter: PatternRewriter) -> tuple[Block, Schedule]:
        """Gives the new loop's body."""
        builder = IRBuilder(rewriter, self.indices, self.replaced)
        ahead = self._make_rings(int(min(ahead, self.most_trips() - 1)), builder)
        lags: dict[Operation, int] = {}
        for phase, ops in self.emit(ahead, builder):
            lags |= dict.fromkeys(ops, phase.round * ahead)
        rewriter.erase(self.replaced)
        body = next(iter(lags)).parent
        assert body is not None
        periods = dict.fromkeys(self.carried, 1) | {self.rings[alloc]: count for alloc, count in self.slots.items()}
        return body, Schedule([Step.of(op, lag) for op, lag in lags.items()], periods)

    @property
    def replaced(self) -> scf.ForOp:
        return self.loop

    def _make_rings(self, most_ahead: int, builder: IRBuilder) -> int:
        """Gives the lead that there is room for."""
        shared = [alloc for alloc in self.allocs if self.is_shared(alloc) and self.users(alloc)]
        for ahead in range(most_ahead, -1, -1):
            self.slots = {a: 1 if a.result in self.unringed else slots_needed(self.users(a), ahead) for a in shared}
            if sum(_bytes(alloc) * count for alloc, count in self.slots.items()) <= _MAX_RING_BYTES:
                break
        accesses = list(accesses_within(self.replaced, self.indices))
        for alloc, count in self.slots.items():
            rows, *others = pypto.shape_of(alloc.result)
            ring = builder.emit(resized(alloc, [rows * count, *others]))
            self.rings[alloc] = ring.result
            if NAME in alloc.attributes and is_set_first(alloc, [a for a in accesses if a.root is alloc.result]):
                ring.attributes[SET_FIRST] = UnitAttr()
        return ahead

    def emit(self, ahead: int, builder: IRBuilder) -> Iterator[tuple[Phase, Sequence[Operation]]]:
        """Build the new loop, giving the steps of its body that each phase has become."""
        start, stop, step = self.indices.exprs((self.loop.lb, self.loop.ub, self.loop.step))
        most = self.phases[-1].round * ahead
        with builder.loop(start, stop + step * most, step, marks=self.marks(most)) as lead:
            for phase in self.phases:
                behind = lead - step * phase.round * ahead
                with one_trip(behind, start, stop, step, builder) if most else nullcontext(lead) as position:
                    turn = self.start_turn(phase, builder, self.loop, position)
                    turn.trips |= dict.fromkeys(self.rings, divide(position - start, step))
                    copied = self.copy_block(self.loop.body.block, turn)
                yield phase, [copied[0].parent_op() or copied[0]] if most else copied

    def marks(self, most_lag: int) -> Sequence[str]:
        """Trips stay independent unless the phases that share a buffer from outside now lie in different ones."""
        rounds = ({phase.round for phase in self.phases if phase.touches(buffer)} for buffer in self.written_outside())
        together = not most_lag or all(len(found) == 1 for found in rounds)
        return (INDEPENDENT, REUSES_PRIVATE) if INDEPENDENT in self.loop.attributes and together else ()

    def written_outside(self) -> set[SSAValue]:
        written = {buffer for step in self.steps for side in step.sides.values() for buffer in side.written}
        return {buffer for buffer in written if not self.replaced.is_ancestor(buffer.owner)}

    def start_turn(self, phase: Phase, builder: IRBuilder, loop: scf.ForOp, position: Expr) -> Turn:
        copies: dict[SSAValue, SSAValue] = {alloc.result: ring for alloc, ring in self.rings.items()}
        return Turn(phase, builder, copies | {loop.body.block.args[0]: builder.index(position)})

    def copy_block(self, block: Block, turn: Turn) -> list[Operation]:
        """Emit and give the phase's steps, with all of the block's scalars. Its first phase has its checks."""
        own, steps = {step.op for step in turn.phase.steps}, {step.op for step in self.steps}
        first = next(phase for phase in self.phases if any(block.is_ancestor(step.op) for step in phase.steps))
        copied = []
        for op in list(block.ops)[:-1]:
            if op in own:
                copied.append(self.copy_step(op, turn))
            elif isinstance(op, pypto.AllocOp):
                if op not in self.rings and turn.phase.touches(op.result):
                    turn.builder.clone(op, turn.copies)
            elif op in steps or any(op.is_ancestor(step) for step in steps):
                self.copy_around_steps(op, turn)
            elif (is_scalar_work(op) or op.results or turn.phase is first) and self.has_operands(op, turn.copies):
                turn.builder.clone(op, turn.copies)
        return copied

    def has_operands(self, op: Operation, copies: dict[SSAValue, SSAValue]) -> bool:
        return all(value in copies or not self.replaced.is_ancestor(value.owner) for value in op.operands)

    def copy_around_steps(self, op: Operation, turn: Turn) -> None:
        """For an op that holds steps but is not one of this phase's."""

    def copy_step(self, op: Operation, turn: Turn) -> Operation:
        copy = turn.builder.clone(op, turn.copies)
        rings = {ring: alloc for alloc, ring in self.rings.items() if self.slots[alloc] > 1}
        for access in copy.walk():
            if isinstance(access, pypto.ViewOp | pypto.AssembleOp) and (alloc := rings.get(access.buffer)):
                slot = remainder(turn.trips[alloc], self.slots[alloc])
                moved = self.indices.expr(access.offsets[0]) + slot * pypto.shape_of(alloc.result)[0]
                first = list(access.operands).index(access.buffer) + 1
                access.operands[first] = IRBuilder.before(access, self.indices).index(moved)
        return copy


def allocations_in(block: Block) -> list[pypto.AllocOp]:
    return [op for op in block.ops if isinstance(op, pypto.AllocOp)]


def one_trip(position: Expr, start: Expr, stop: Expr, step: Expr, builder: IRBuilder) -> AbstractContextManager[Expr]:
    """Build what runs if `position` is in a loop's range. As a loop itself, this guard gives it the index's bounds."""
    return builder.loop(maximum(position, start), minimum(position, last_index(start, stop, step)) + 1, step)


def _bytes(alloc: pypto.AllocOp) -> int:
    return math.prod(pypto.shape_of(alloc.result)) * size_of(pypto.element_type(alloc.result))
