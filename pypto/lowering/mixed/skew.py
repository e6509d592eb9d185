"""Software pipelining: each core starts on later trips of a loop while the other has the data of this one."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import combinations, groupby

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from pypto.dialects import pypto
from pypto.dialects.annotations import INDEPENDENT, REUSES_PRIVATE
from pypto.dialects.elements import size_of
from pypto.lowering.builder import IRBuilder
from pypto.lowering.cleanup import is_scalar_work
from pypto.lowering.dependence import carried_buffers
from pypto.lowering.estimates import trip_count
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.index_expr import Expr, Variable, divide, maximum, minimum, remainder
from pypto.lowering.mixed.depths import depths
from pypto.lowering.mixed.steps import Schedule, Step, steps_in
from pypto.lowering.mixed.workspace import is_used_in_boxes, resized

_MAX_RING_BYTES = 32 << 20
"""For one group of cores."""


@dataclass(eq=False)
class _Phase:
    """Steps for one kind of core that wait for the same hand-over."""

    steps: list[Step]
    on_cube: bool
    round: int
    """How many times the data has been to the other kind of core and back."""

    def touches(self, buffer: SSAValue) -> bool:
        return any(buffer in step.buffers for step in self.steps)


class Pipeline:
    """A plan for one loop. A phase runs `ahead` trips behind that of the round before, through rings of slots."""

    def __init__(self, loop: scf.ForOp, steps: list[Step], indices: IndexAnalysis):
        self._loop, self._indices = loop, indices
        self._carried = carried_buffers(loop, indices)
        allocs = [op for op in loop.body.block.ops if isinstance(op, pypto.AllocOp)]
        self._unringed = {alloc.result for alloc in allocs if not is_used_in_boxes(alloc)}
        self._phases = list(self._sort(steps))
        self._users = {alloc: [p for p in self._phases if p.touches(alloc.result)] for alloc in allocs}

    @staticmethod
    def of(loop: scf.ForOp, indices: IndexAnalysis) -> Pipeline | None:
        steps = steps_in(loop.body.block)
        if loop.iter_args or trip_count(loop, indices).surely_at_most(1) or not indices.expr(loop.step).constant:
            return None
        if any(step.is_mixed or any(result.first_use for result in step.op.results) for step in steps):
            return None
        pipeline = Pipeline(loop, steps, indices)
        shared = (alloc for alloc, users in pipeline._users.items() if len(users) > 1)
        return None if any(alloc.sizes for alloc in shared) else pipeline

    def _sort(self, steps: list[Step]) -> Iterator[_Phase]:
        edges = []
        for first, second in combinations(steps, 2):
            ((one,), (other,)) = first.sides.values(), second.sides.values()
            if buffers := one.conflicts(other):
                edges.append((first, second))
                edges += [(second, first)] * (not buffers.isdisjoint(self._carried | self._unringed))
        depth = depths({step: True in step.sides for step in steps}, edges)
        least = min(depth.values())
        for (level, on_cube), run in groupby(
            sorted(steps, key=depth.__getitem__), lambda s: (depth[s], True in s.sides)
        ):
            yield _Phase(list(run), on_cube, (level - least) // 2)

    def _slots(self, ahead: int) -> dict[pypto.AllocOp, int]:
        """For the buffers of several phases. With one slot more than the lead, no core waits for a slot."""
        slots = {}
        for alloc, users in self._users.items():
            if len(users) > 1:
                crosses = len({phase.on_cube for phase in users}) > 1
                rounds = max(users[-1].round - users[0].round, crosses)
                slots[alloc] = 1 if alloc.result in self._unringed else rounds * ahead + 1
        return slots

    def apply(self, ahead: int, rewriter: PatternRewriter) -> tuple[Block, Schedule]:
        loop, indices = self._loop, self._indices
        ahead = min(ahead, max(1, int(min(trip_count(loop, indices).upper_bound(), ahead + 1)) - 1))
        while ahead and sum(_bytes(alloc) * count for alloc, count in self._slots(ahead).items()) > _MAX_RING_BYTES:
            ahead -= 1
        builder, slots = IRBuilder(rewriter, indices, loop), self._slots(ahead)
        rings: dict[pypto.AllocOp, SSAValue] = {}
        for alloc, count in slots.items():
            rows, *others = pypto.shape_of(alloc.result)
            rings[alloc] = builder.emit(resized(alloc, [rows * count, *others])).result
        start, stop, step = indices.exprs((loop.lb, loop.ub, loop.step))
        index = indices.expr(loop.body.block.args[0]).atom
        assert isinstance(index, Variable) and index.upper is not None
        most = self._phases[-1].round * ahead
        lags: dict[Operation, int] = {}
        with builder.loop(start, stop + step * most, step, marks=self._marks(most)) as lead:
            for phase in self._phases:
                behind = lead - step * phase.round * ahead
                # As a loop of at most one trip, a guard gives the index all of its old bounds.
                guard = builder.loop(maximum(behind, start), minimum(behind, index.upper) + 1, step)
                with guard if most else nullcontext(lead) as position:
                    trip = divide(position - start, step)
                    offsets = {rings[a]: remainder(trip, n) * pypto.shape_of(a.result)[0] for a, n in slots.items()}
                    copies: dict[SSAValue, SSAValue] = {alloc.result: ring for alloc, ring in rings.items()}
                    for op in self._copy(phase, position, copies, offsets, builder):
                        lags[(op.parent_op() or op) if most else op] = phase.round * ahead
        body = next(iter(lags)).parent
        assert body is not None
        rewriter.erase(loop)
        periods = dict.fromkeys(self._carried, 1) | {rings[alloc]: count for alloc, count in slots.items()}
        return body, Schedule([Step.of(op, lag) for op, lag in lags.items()], periods)

    def _marks(self, most_lag: int) -> Sequence[str]:
        """Trips stay independent unless the phases that share a buffer from outside now lie in different ones."""
        rounds: dict[SSAValue, set[int]] = defaultdict(set)
        written = {b for p in self._phases for s in p.steps for side in s.sides.values() for b in side.written}
        for buffer in written:
            if most_lag and not self._loop.is_ancestor(buffer.owner):
                rounds[buffer] = {phase.round for phase in self._phases if phase.touches(buffer)}
        together = all(len(found) == 1 for found in rounds.values())
        return (INDEPENDENT, REUSES_PRIVATE) if INDEPENDENT in self._loop.attributes and together else ()

    def _copy(
        self,
        phase: _Phase,
        position: Expr,
        copies: dict[SSAValue, SSAValue],
        offsets: dict[SSAValue, Expr],
        builder: IRBuilder,
    ) -> list[Operation]:
        """Emit a phase's steps for one trip, with all of the body's scalars. The first phase has the checks."""
        body = self._loop.body.block
        copies[body.args[0]] = builder.index(position)
        own = {step.op for step in phase.steps}
        others = {step.op for other in self._phases for step in other.steps} - own
        emitted = []
        for op in list(body.ops)[:-1]:
            if isinstance(op, pypto.AllocOp):
                wanted = self._users[op] == [phase]
            else:
                is_repeated = is_scalar_work(op) or bool(op.results)
                wanted = op not in others and (op in own or is_repeated or phase is self._phases[0])
            if wanted and all(value in copies or not body.is_ancestor(value.owner) for value in op.operands):
                copy = builder.clone(op, copies)
                emitted += [copy] * (op in own)
        for access in (nested for op in emitted for nested in op.walk()):
            if isinstance(access, pypto.ViewOp | pypto.AssembleOp) and access.buffer in offsets:
                moved = self._indices.expr(access.offsets[0]) + offsets[access.buffer]
                first = list(access.operands).index(access.buffer) + 1
                access.operands[first] = IRBuilder.before(access, self._indices).index(moved)
        return emitted


def _bytes(alloc: pypto.AllocOp) -> int:
    return math.prod(pypto.shape_of(alloc.result)) * size_of(pypto.element_type(alloc.result))
