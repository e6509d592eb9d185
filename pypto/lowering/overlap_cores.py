"""`pypto-overlap-cores`: pipelines the loops of a mixed launch, and places the signals between its cores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import HANDED_OVER, target_of
from pypto.errors import CompileError
from pypto.lowering.analysis.dependence import carried_buffers
from pypto.lowering.analysis.estimates import Estimates
from pypto.lowering.analysis.functions import has_sections, host_functions, is_mixed, runs_on_cube, stages_in
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.distribute import spread_loops
from pypto.lowering.mixed.handovers import Event, Handovers
from pypto.lowering.mixed.nests import NestPipeline
from pypto.lowering.mixed.skew import Pipeline
from pypto.lowering.mixed.steps import Schedule, Step, steps_in
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import tidy
from pypto.lowering.scheduling.flow import answering
from pypto.target import Target

_SIGNALS = {False: {pto.Pipe.MTE2: 0, pto.Pipe.MTE3: 1}, True: {pto.Pipe.FIX: 2}}
"""By whether the cube sends it, the semaphore for each pipe that a signal covers. All that the cube loads it stores."""


@dataclass
class OverlapCores(RewritePattern):
    target: Target
    ahead: int
    across_tasks: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.DeviceOp, rewriter: PatternRewriter, /) -> None:
        if not is_mixed(op) or has_sections(op):
            return
        # A core's next trip is known only once the trips are shared out.
        spread_loops(op, IndexAnalysis(), self.target, rewriter)
        indices = IndexAnalysis()
        schedules = dict(self._schedules(op.body.block, indices, rewriter))
        handovers = Handovers(op.body.block, schedules, overlap=self.ahead > 0)
        for events in handovers.events.values():
            placed = [event for event in events if isinstance(event, Event)]
            for event in (*(e for e in placed if not e.follows), *(e for e in reversed(placed) if e.follows)):
                point = (InsertPoint.after if event.follows else InsertPoint.before)(event.step.op)
                builder = IRBuilder(Builder(point), indices, event.step.op)
                with builder.inside(_section(event.on_cube, builder)):
                    for semaphore in self._semaphores(event, event not in handovers.unanswered):
                        builder.emit(semaphore)
        for alloc in _passed_back_and_forth(op, schedules.values()):
            alloc.attributes[HANDED_OVER] = UnitAttr()
        for stage in stages_in(op):
            builder = IRBuilder.before(stage, indices)
            with builder.inside(_section(runs_on_cube(stage), builder)):
                builder.move(stage)

    def _schedules(
        self, block: Block, indices: IndexAnalysis, rewriter: PatternRewriter
    ) -> Iterator[tuple[Block, Schedule]]:
        """Of a mixed block and of those in it."""
        for op in [step.op for step in steps_in(block) if step.is_mixed]:
            if isinstance(op, scf.ForOp) and (pipeline := self._pipeline(op, indices)):
                rewriter.insertion_point = InsertPoint.before(op)
                yield pipeline.apply(self.ahead, rewriter)
                continue
            for nested in (nested for region in op.regions for nested in region.blocks):
                yield from self._schedules(nested, indices, rewriter)
        periods = None
        if isinstance(loop := block.parent_op(), scf.ForOp):
            allocated = (op.result for op in loop.walk() if isinstance(op, pypto.AllocOp))
            periods = dict.fromkeys((*carried_buffers(loop, indices), *allocated), 1)
        yield block, Schedule(steps_in(block), periods)

    def _pipeline(self, loop: scf.ForOp, indices: IndexAnalysis) -> Pipeline | None:
        if not self.ahead:
            return None
        nest = NestPipeline.of(loop, indices, Estimates(indices, self.target)) if self.across_tasks else None
        pipeline = nest or Pipeline(loop, indices)
        return pipeline if pipeline.plan() else None

    def _semaphores(self, event: Event, is_answer: bool) -> Iterator[Operation]:
        """On A5 the cube core has semaphores for each of its vector cores."""
        peers = (0, pto.SEMAPHORES) if event.on_cube and self.target.arch == "a5" else (0,)
        own = _SIGNALS[event.on_cube]
        for peer in peers:
            if not event.is_wait:
                yield from (pto.SyncSetOp(pipe, number + peer) for pipe, number in own.items())
                continue
            for number in _SIGNALS[not event.on_cube].values():
                wait = pto.SyncWaitOp(pto.Pipe.S, number + peer)
                yield answering(wait, *(sent + peer for sent in own.values())) if is_answer else wait


def _passed_back_and_forth(device: pypto.DeviceOp, schedules: Iterable[Schedule]) -> Iterator[pypto.AllocOp]:
    """The buffers of just two neighbouring steps, one on each side. The other side's turn orders those of each."""
    users: dict[SSAValue, list[Step]] = defaultdict(list)
    for step in (step for schedule in schedules for step in schedule.steps if not step.is_mixed):
        for buffer in step.buffers:
            users[buffer].append(step)
    for buffer, steps in users.items():
        if isinstance(alloc := buffer.owner, pypto.AllocOp) and device.is_ancestor(alloc) and len(steps) == 2:
            first, second = steps
            if first.op.parent is second.op.parent and first.sides.keys() != second.sides.keys():
                yield alloc


def _section(on_cube: bool, builder: IRBuilder) -> Block:
    return builder.emit((pto.SectionCubeOp if on_cube else pto.SectionVectorOp)(Region(Block()))).body.block


@dataclass(frozen=True)
class OverlapCoresPass(ModulePass):
    name = "pypto-overlap-cores"

    trips_ahead: int = field(default=2, metadata={"choices": (1, 2, 3)})
    """How far a core runs ahead of the data that it waits for. At 0 the two kinds of core take turns."""
    across_tasks: bool = True
    """Without it, an inner loop's pipeline drains in each trip of the loop around it."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.trips_ahead < 0:
            raise CompileError(f"trips_ahead of {self.name} must be at least 0, not {self.trips_ahead}")
        for function in host_functions(op):
            pattern = OverlapCores(target_of(op), self.trips_ahead, self.across_tasks)
            if PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body):
                tidy(function)
