"""`pto-insert-sync`: adds the flags and barriers that a device function lacks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto
from pypto.dialects.annotations import add_remark, target_of
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.nesting import ancestors
from pypto.lowering.scheduling import event_ids
from pypto.lowering.scheduling.calls import SECTIONS, device_functions
from pypto.lowering.scheduling.conflicts import data_dependences
from pypto.lowering.scheduling.ordering import Dependences, reuse_dependences
from pypto.lowering.scheduling.planner import Cure, plan, prune
from pypto.lowering.scheduling.steps import PIPES, Arm, Barrier, Core, Nest, Set, Signal, Step, all_steps
from pypto.target import Target

_ACKNOWLEDGING_ROUNDS = 8


def _plan_flags(core: Core, data: Dependences, target: Target) -> None:
    body, ids = core.body, event_ids.free_ids(core, target.event_ids)
    supply = {route: len(events) for route, events in ids.items()}
    plan(body, data, Cure.FLAG, supply)
    prune(body, [data], Cure.FLAG)
    changed = event_ids.fit(body, ids)
    rounds = 0
    while not event_ids.assign(body, ids):
        # An id is set again too soon, so its wait has to be acknowledged by a flag the other way.
        changed, rounds, reuse = True, rounds + 1, reuse_dependences(body.steps, by_event=True)
        if rounds > _ACKNOWLEDGING_ROUNDS:
            plan(body, reuse, Cure.FULL_BARRIER, supply)
            break
        plan(body, reuse, Cure.FLAG, supply, [data])
        event_ids.fit(body, ids)
    if changed:
        prune(body, [data, reuse_dependences(body.steps, by_event=True)], Cure.FLAG)


@dataclass
class InsertPlannedSync(RewritePattern):
    """Puts planned sync beside the ops that it was planned for."""

    before: dict[Operation, list[Operation]] = field(default_factory=lambda: defaultdict(list))
    after: dict[Operation, list[Operation]] = field(default_factory=lambda: defaultdict(list))

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if op in self.before:
            rewriter.insert(self.before[op], InsertPoint.before(op))
        if op in self.after:
            rewriter.insert(self.after[op], InsertPoint.after(op))

    def add(self, arm: Arm, section: type[pto.Section] | None) -> None:
        """Sets go straight after the step before them, and other sync straight before the next."""
        previous: Operation | None = None
        waiting: list[Step] = []
        for step in arm.steps:
            if step.op is None:
                if previous is not None and isinstance(step, Set) and not waiting:
                    self.after[previous] += _build([step], previous, section)
                else:
                    waiting.append(step)
                continue
            self.before[step.op] += _build(waiting, step.op, section)
            previous, waiting = step.op, []
            for inner in step.arms if isinstance(step, Nest) else ():
                self.add(inner, section)
        if previous is not None:
            self.after[previous] += _build(waiting, previous, section)


def _build(steps: list[Step], anchor: Operation, section: type[pto.Section] | None) -> list[Operation]:
    ops = [_sync_op(step) for step in steps]
    for op in ops:
        op.location = anchor.location
    if ops and section and not any(isinstance(parent, section) for parent in ancestors(anchor)):
        ops = [section(Region(Block(ops)))]
        ops[0].location = anchor.location
    return ops


def _sync_op(step: Step) -> Operation:
    if isinstance(step, Barrier):
        model = _model(pto.BarrierOp, pto.Pipe.ALL if step.pipe is None else PIPES[step.pipe])
    else:
        assert isinstance(step, Signal)
        kind = pto.SetFlagOp if isinstance(step, Set) else pto.WaitFlagOp
        model = _model(kind, *(PIPES[pipe] for pipe in step.flag.route), step.flag.event)
    return model.create(properties=model.properties)


@cache
def _model(kind: Callable[..., Operation], *arguments: object) -> Operation:
    """Long programs repeat a few sync ops many times, and copying one is much quicker than building it."""
    return kind(*arguments)


@dataclass(frozen=True)
class InsertSyncPass(ModulePass):
    """Orders every two instructions that touch the same bytes, unless the program's own sync already does."""

    name = "pto-insert-sync"

    barriers_only: bool = False
    """Use all-pipe barriers throughout. They leave no overlap, which helps to rule sync out as a cause."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for function in device_functions(op):
            self._synchronize(function, target)

    def _synchronize(self, function: func.FuncOp, target: Target) -> None:
        indices, pattern = IndexAnalysis(), InsertPlannedSync()
        mixed = any(isinstance(op, pto.Section) for op in function.walk())
        for section in _sections_run(function) if mixed else (None,):
            core = Core(function, section, target.arch, indices)
            data = data_dependences(core.body, target.arch, indices)
            if not any(data.races(core.body.steps)):
                continue
            if not self.barriers_only:
                _plan_flags(core, data, target)
            cure = Cure.FULL_BARRIER if self.barriers_only else Cure.PIPE_BARRIER
            plan(core.body, data, cure, {})
            prune(core.body, [data], cure)
            pattern.add(core.body, section)
            if not self.barriers_only:
                _remark_on_full_barriers(core.body)
        PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)


def _remark_on_full_barriers(body: Arm) -> None:
    stalled = False
    for step in all_steps(body.steps):
        if step.op is None:
            stalled |= isinstance(step, Barrier) and step.pipe is None
        elif stalled:
            add_remark(step.op, f"the event ids ran out, so all pipes wait for each other before {step.op.name}")
            stalled = False


def _sections_run(function: func.FuncOp) -> list[type[pto.Section]]:
    """The kind of section that each of the function's kinds of core runs."""
    return [section for kind, section in SECTIONS.items() if pto.kernel_kind_of(function) in (None, kind)]
