"""`pypto-offload`: moves loops, and runs of small stages, from the host to the device.

On the host, every stage of a loop is a launch in every iteration. Here a loop becomes one launch instead if its
iterations are independent and fill the cores, or if its stages are too small to be worth spreading.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern

from pypto.dialects import pypto
from pypto.dialects.annotations import target_of
from pypto.dialects.elements import size_of
from pypto.lowering.analysis.accesses import base_of, root_of
from pypto.lowering.analysis.dependence import mark_independent_loops
from pypto.lowering.analysis.estimates import Estimates
from pypto.lowering.analysis.functions import core_kinds, host_functions, stages_in
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import product
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import is_scalar_work
from pypto.target import Target

_LAUNCH_WEIGHT = 0.25
"""The share of a launch's cost that is counted. The estimates are rough, and idle cores are the worse mistake."""
_MAX_STAGES = 256
"""In one device function, to bound the work of scheduling it."""
_MAX_WORKSPACE_BYTES = 16 << 20
"""For one core. Every core gets a copy of what an offloaded loop allocates."""
_HOST_ONLY = (pypto.StoreOp, pypto.DeviceOp, pypto.LaunchOp, scf.WhileOp, func.CallOp)


@dataclass
class _Plan:
    cycles: float
    launches: list[list[Operation]]
    """The runs of ops that each become one launch. A stage in none of them is a launch of its own."""


class _Planner:
    def __init__(self, indices: IndexAnalysis, target: Target):
        self._indices, self._target = indices, target
        self._estimates = Estimates(indices, target)
        self._launch = target.launch_us * target.clock_mhz * _LAUNCH_WEIGHT
        self._trip = target.launch_us * target.clock_mhz - self._launch
        """However well its launches are joined, each trip on the host pays for one in full."""

    def plan_block(self, block: Block) -> _Plan:
        plan = _Plan(0, [])
        run = _Run()
        for op in block.ops:
            if not op.regions:
                if not run.may_pass(op):
                    run = run.close(plan)
                continue
            alone = self._plan_op(op)
            serial = self._estimates.cycles(op) if self._can_offload(op) else math.inf
            if serial > alone.cycles or not run.may_add(op):
                run = run.close(plan)
            if serial > alone.cycles:
                plan.cycles += alone.cycles
                plan.launches += alone.launches
            else:
                run.add(op, alone, serial + self._launch * (not run.ops))
        run.close(plan)
        return plan

    def _plan_op(self, op: Operation) -> _Plan:
        if isinstance(op, pypto.DeviceOp):
            return _Plan(self._launch, [])
        cores = self._target.cube_cores if True in core_kinds(op) else self._target.vector_cores
        if isinstance(op, pypto.StageOp):
            return _Plan(self._launch + self._estimates.cycles(op, cores), [])
        inner = [self.plan_block(block) for region in op.regions for block in region.blocks]
        repeats = self._estimates.trips(op) if isinstance(op, scf.ForOp) else 1
        each = max(plan.cycles for plan in inner) + self._trip * isinstance(op, scf.ForOp)
        on_host = _Plan(repeats * each, [run for plan in inner for run in plan.launches])
        if not isinstance(op, scf.ForOp) or not self._can_offload(op):
            return on_host
        on_device = _Plan(self._launch + self._estimates.cycles(op, cores), [[op]])
        return on_device if on_device.cycles <= on_host.cycles else on_host

    def _can_offload(self, op: Operation) -> bool:
        if any(result.first_use is not None for result in op.results):
            return False
        ops = list(op.walk())
        buffers = _Buffers()
        buffers.note(ops)
        return (
            0 < sum(isinstance(nested, pypto.StageOp) for nested in ops) <= _MAX_STAGES
            and buffers.suit_one_launch()
            and not any(isinstance(nested, _HOST_ONLY) or _retypes_host_buffer(nested, op) for nested in ops)
            and sum(self._most_bytes(a) for a in ops if isinstance(a, pypto.AllocOp)) <= _MAX_WORKSPACE_BYTES
        )

    def _most_bytes(self, alloc: pypto.AllocOp) -> float:
        return product(self._indices.extents(alloc.result)).upper_bound() * size_of(pypto.element_type(alloc.result))


def _retypes_host_buffer(op: Operation, launch: Operation) -> bool:
    """Such an alias needs a pointer of its own, which only the host can make."""
    is_retyping = isinstance(op, pypto.AliasOp) and base_of(op.result) is op.result
    return is_retyping and not launch.is_ancestor(root_of(op.results[0]).owner)


class _Buffers:
    """How some ops use buffers, as far as that limits what one launch can hold."""

    def __init__(self) -> None:
        self.written: set[SSAValue] = set()
        self.loaded: set[SSAValue] = set()
        self.bases: set[SSAValue] = set()

    def note(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if isinstance(op, pypto.ViewOp | pypto.TakeOp | pypto.LoadOp | pypto.WriteOp):
                self.bases.add(base_of(op.buffer))
            if isinstance(op, pypto.WriteOp | pypto.LoadOp):
                (self.loaded if isinstance(op, pypto.LoadOp) else self.written).add(root_of(op.buffer))

    def suit_one_launch(self) -> bool:
        """The scalar unit's cache does not see what a launch writes, and its pointers must not overlap."""
        written_bases = [base for base in self.bases if root_of(base) in self.written]
        return self.written.isdisjoint(self.loaded) and len(written_bases) == len(self.written)


class _Run:
    """Neighbouring ops for one core."""

    def __init__(self) -> None:
        self.ops: list[Operation] = []
        self._alone: list[_Plan] = []
        self._cycles = 0.0
        self._stages = 0
        self._kinds: set[bool] = set()
        self._buffers = _Buffers()

    def may_pass(self, op: Operation) -> bool:
        """Whether a host op can be taken out of the run by running it earlier."""
        if isinstance(op, pypto.LoadOp):
            return root_of(op.buffer) not in self._buffers.written
        return is_scalar_work(op) or isinstance(op, pypto.AllocOp | pypto.CheckRangeOp)

    def may_add(self, op: Operation) -> bool:
        self._buffers.note(op.walk())
        kinds = core_kinds(op)
        has_the_cores = kinds <= self._kinds or self._kinds <= kinds
        return self._buffers.suit_one_launch() and self._stages < _MAX_STAGES and has_the_cores

    def add(self, op: Operation, alone: _Plan, cycles: float) -> None:
        self.ops.append(op)
        self._alone.append(alone)
        self._cycles += cycles
        self._stages += len(stages_in(op))
        self._kinds |= core_kinds(op)
        self._buffers.note(op.walk())

    def close(self, plan: _Plan) -> _Run:
        if len(self._alone) == 1:
            plan.cycles += self._alone[0].cycles
            plan.launches += self._alone[0].launches
        elif self._alone:
            plan.cycles += self._cycles
            plan.launches.append(self.ops)
        return _Run()


@dataclass
class WrapLaunch(RewritePattern):
    """Moves a run into a `pypto.device` where its last op stood, which leaves the scalars between them above it."""

    runs: dict[Operation, Sequence[Operation]]
    indices: IndexAnalysis

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (run := self.runs.get(op)) is None:
            return
        builder = IRBuilder(rewriter, self.indices, run[0])
        device = builder.emit(pypto.DeviceOp(builder.index(1)))
        for member in run:
            member.detach()
            device.body.block.add_op(member)


@dataclass(frozen=True)
class OffloadPass(ModulePass):
    name = "pypto-offload"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            indices = IndexAnalysis()
            mark_independent_loops(function.body.block, indices)
            launches = _Planner(indices, target_of(op)).plan_block(function.body.block).launches
            pattern = WrapLaunch({run[-1]: run for run in launches}, indices)
            PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)
