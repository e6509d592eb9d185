"""One pipeline through all the tasks of a core, where each task is a short loop with some work before and after.

Piped by itself, such a loop would spend most of its trips filling and draining. Here the first phase is already in
the next task while the last is in this one. Each round of phases has its own place: a task, and a trip of its loop.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from pypto.dialects import pypto
from pypto.dialects.annotations import INDEPENDENT, REUSES_PRIVATE
from pypto.lowering.analysis.estimates import Estimates
from pypto.lowering.analysis.functions import runs_on_cube, stages_in
from pypto.lowering.analysis.index_analysis import IndexAnalysis, trip_count
from pypto.lowering.analysis.index_expr import ONE, ZERO, Expr, at_least, divide, equal, maximum, minimum
from pypto.lowering.mixed.phases import Phase, sort_into_phases
from pypto.lowering.mixed.skew import Pipeline, Turn, allocations_in, one_trip
from pypto.lowering.mixed.steps import Step, steps_in
from pypto.lowering.mixed.workspace import is_used_in_boxes
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import is_scalar_work

_LONG_LOOP = 32
"""From here on, filling and draining cost less than loading again what the trips of a task share."""


class _Place(NamedTuple):
    task: Expr
    """The outer loop's index."""
    trip: Expr
    """Of the inner loop, from 0. A task with no trips still takes one."""


class NestPipeline(Pipeline):
    def __init__(self, outer: scf.ForOp, blocks: Sequence[Block], inner: scf.ForOp, indices: IndexAnalysis):
        """`blocks` lead from the outer loop's body, through branches with one arm, to the inner loop."""
        super().__init__(inner, indices)
        self.outer = outer
        levels = [steps_in(block) for block in blocks]
        cuts = [next(at for at, step in enumerate(steps) if step.is_mixed) for steps in levels]
        self.before = [step for steps, cut in zip(levels, cuts, strict=True) for step in steps[:cut]]
        self.after = [step for steps, cut in zip(levels[::-1], cuts[::-1], strict=True) for step in steps[cut + 1 :]]
        self.steps = [*self.before, *self.steps, *self.after]
        self.task_allocs = [alloc for block in blocks for alloc in allocations_in(block)]
        self.allocs += self.task_allocs
        sides = {buffer: {step.on_cube for step in self.steps if buffer in step.buffers} for buffer in self.carried}
        self.unringed |= {alloc.result for alloc in self.task_allocs if not is_used_in_boxes(alloc)}
        self.unringed |= {buffer for buffer, found in sides.items() if len(found) > 1}
        self._place, self._is_last = _Place(ZERO, ZERO), ZERO
        """Of the phase that is being emitted."""

    @staticmethod
    def of(outer: scf.ForOp, indices: IndexAnalysis, estimates: Estimates) -> NestPipeline | None:
        if INDEPENDENT not in outer.attributes or outer.iter_args or trip_count(outer, indices).surely_at_most(1):
            return None
        blocks = [outer.body.block]
        while len(mixed := [step.op for step in steps_in(blocks[-1]) if step.is_mixed]) == 1:
            if isinstance(op := mixed[0], scf.ForOp) and indices.expr(outer.step).constant:
                is_long = _LONG_LOOP < trip_count(op, indices).upper_bound() < math.inf
                cube, vector = (
                    sum(estimates.cycles(x) for x in stages_in(op) if runs_on_cube(x) == on) for on in (True, False)
                )
                # The cube hardly waits for vector work that takes under half of its own time.
                return None if is_long or cube > 2 * vector else NestPipeline(outer, blocks, op, indices)
            if not isinstance(op, scf.IfOp) or op.results or any(map(steps_in, op.false_region.blocks)):
                break
            blocks.append(op.true_region.block)
        return None

    @property
    def replaced(self) -> scf.ForOp:
        return self.outer

    def most_trips(self) -> float:
        return trip_count(self.outer, self.indices).upper_bound() * max(1, super().most_trips())

    def sort(self) -> list[Phase]:
        def recurs(first: Step, second: Step, buffer: SSAValue) -> bool:
            is_inside = first not in self.before and second not in self.after
            return buffer in self.unringed or (buffer in self.carried and is_inside)

        return sort_into_phases(self.steps, recurs, late=self.before)

    def is_shared(self, alloc: pypto.AllocOp) -> bool:
        return alloc in self.task_allocs or super().is_shared(alloc)

    def marks(self, most_lag: int) -> Sequence[str]:
        """Trips are independent if each buffer from outside belongs to one step, which runs once in a task."""
        users = ([step for step in self.steps if buffer in step.buffers] for buffer in self.written_outside())
        is_once = all(len(found) == 1 and found[0] in (*self.before, *self.after) for found in users)
        return (INDEPENDENT, REUSES_PRIVATE) if is_once else ()

    def emit(self, ahead: int, builder: IRBuilder) -> Iterator[tuple[Phase, Sequence[Operation]]]:
        outer, most = self.outer, self.phases[-1].round * ahead
        start, stop, step = self.indices.exprs((outer.lb, outer.ub, outer.step))
        with builder.carrying(start, stop, step, [ZERO]) as counting:
            counting.next = [counting.values[0] + self._length(counting.index, builder)]
        total = maximum(counting.results[0], 0)
        # The places that the later rounds start from lie past the end, where nothing runs.
        initial = [start, ZERO, *[stop, ZERO] * most]
        with builder.carrying(0, total + most * minimum(total, 1), 1, initial, marks=self.marks(most)) as loop:
            places = [_Place(*loop.values[at : at + 2]) for at in range(0, len(initial), 2)]
            task, trip = places[0]
            goes_on = at_least(self._length(task, builder, guard=at_least(stop - 1, task)), trip + 2)
            places.insert(0, _Place(task + step * (1 - goes_on), (trip + 1) * goes_on))
            loop.next = [value for place in places[:-1] for value in place]
            for phase in self.phases:
                lag = phase.round * ahead
                self._place, self._is_last = places[lag + 1], equal(places[lag].trip)
                with one_trip(self._place.task, start, stop, step, builder) as position:
                    turn = self.start_turn(phase, builder, outer, position)
                    turn.trips |= dict.fromkeys(self.rings, maximum(loop.index - lag, 0))
                    turn.trips |= dict.fromkeys(self.task_allocs, divide(position - start, step))
                    self.copy_block(outer.body.block, turn)
                    guard = turn.copies[outer.body.block.args[0]].owner.parent_op()
                assert guard is not None
                yield phase, [guard]

    def _length(self, task: Expr, builder: IRBuilder, guard: Expr = ONE) -> Expr:
        """How many trips a task takes."""
        copies: dict[SSAValue, SSAValue] = {self.outer.body.block.args[0]: builder.index(task)}

        def count(block: Block) -> Expr:
            for op in block.ops:
                if op is self.loop:
                    first, last, step = self.indices.exprs(copies.get(value, value) for value in op.operands)
                    return divide(maximum(last - first, 0) + step - 1, step)
                if isinstance(op, scf.IfOp) and op.is_ancestor(self.loop):
                    taken = self.indices.expr(copies.get(op.cond, op.cond))
                    return builder.zero_unless(taken, partial(count, op.true_region.block))
                is_scalar = is_scalar_work(op) or (op.results and not isinstance(op, pypto.AllocOp))
                if is_scalar and self.has_operands(op, copies):
                    builder.clone(op, copies)
            raise AssertionError("the block holds the inner loop")

        return maximum(1, builder.zero_unless(guard, lambda: count(self.outer.body.block)))

    def copy_step(self, op: Operation, turn: Turn) -> Operation:
        is_first = any(step.op is op for step in self.before)
        with turn.builder.when(
            ONE if self.loop.is_ancestor(op) else equal(self._place.trip) if is_first else self._is_last
        ):
            return super().copy_step(op, turn)

    def copy_around_steps(self, op: Operation, turn: Turn) -> None:
        builder = turn.builder
        if not any(op.is_ancestor(step.op) for step in turn.phase.steps):
            return
        if isinstance(op, scf.IfOp):
            with builder.when(self.indices.expr(turn.copies.get(op.cond, op.cond))):
                self.copy_block(op.true_region.block, turn)
            return
        start, stop, step = self.indices.exprs(turn.copies.get(value, value) for value in self.loop.operands)
        with one_trip(start + self._place.trip * step, start, stop, step, builder) as index:
            turn.copies[self.loop.body.block.args[0]] = builder.index(index)
            self.copy_block(self.loop.body.block, turn)
