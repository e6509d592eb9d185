"""`pypto-fuse`: groups tensor ops into stages, and joins the stages through GM workspace.

Each write starts a stage or joins the next one. Then, from the end of the program backwards, an op joins the
stage that wants its result. When it cannot, its result goes to a buffer, and that write starts another stage.
So every program gets a schedule, and fusion only decides how many stages it has.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pypto
from pypto.dialects.annotations import location_of
from pypto.errors import CompileError
from pypto.lowering.accesses import Access, AccessOrder, access_of, base_of
from pypto.lowering.builder import IRBuilder
from pypto.lowering.cleanup import erase_dead_code, tidy
from pypto.lowering.functions import host_functions
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.iteration_space import IterationSpace, Placement, Strided
from pypto.lowering.window import LayoutOp, Window, box_window, layout_source, read_window, write_window

_MAX_OPS = 2000
_MAX_ACCESSES = 24
"""Every load and store has tiles of its own, so more of them would leave the tiles too small."""
_SEARCHED_OPS = 256
"""How far back two writes are searched for a producer that they share."""
_RECOMPUTED_OPS = 4
"""A value this few ops from one load is cheaper to compute again than to store."""

_FUSABLE = (
    *(LayoutOp, pypto.ViewOp, pypto.FullOp, pypto.IotaOp, pypto.ElementwiseOp),
    *(pypto.ReduceOp, pypto.CheckedOp, pypto.TakeOp, pypto.MatmulOp),
)


@dataclass(eq=False)
class Stage:
    anchor: Operation
    """The last of its ops, where the stage will stand."""
    space: IterationSpace
    members: list[Operation] = field(default_factory=list)
    """From last to first."""
    stores: dict[Operation, Strided] = field(default_factory=dict)
    """Where each tile of the members that are plain assembles goes."""
    producers: set[Operation] = field(default_factory=set)
    """What its writes are computed from. It is empty when no other write may join."""
    accesses: int = 0

    def add(self, op: Operation) -> None:
        self.members.append(op)
        self.accesses += isinstance(op, pypto.ViewOp | pypto.WriteOp)

    @property
    def is_full(self) -> bool:
        return len(self.members) >= _MAX_OPS or self.accesses >= _MAX_ACCESSES


class Demand(NamedTuple):
    """A stage wants a value's tiles at `placement`, or with None wants it as a window of GM."""

    stage: Stage
    placement: Placement | None


class StagePlanner:
    """Decides the stages of one function, adding the workspace buffers between them."""

    def __init__(self, function: Operation, fusion: bool):
        self.stages: list[Stage] = []
        self._fusion = fusion
        self._indices = IndexAnalysis()
        self._order = AccessOrder(function, self._indices)
        self._demands: dict[SSAValue, dict[Demand, None]] = defaultdict(dict)
        self._workspace_writes: set[Operation] = set()
        self._plan_block(function.regions[0].block)

    def _plan_block(self, block: Block) -> None:
        open_stage: Stage | None = None
        op = block.last_op
        while op is not None:
            if isinstance(op, pypto.AssembleOp):
                open_stage = self._plan_write(op, open_stage)
            elif isinstance(op, pypto.PutOp):
                self._plan_put(op)
            elif isinstance(op, pypto.TopKOp):
                self._plan_topk(op)
            elif isinstance(op, _FUSABLE):
                self._plan_value(op)
            elif isinstance(op, pypto.TensorOp | pypto.IndexedWriteOp):
                raise CompileError(f"{op.name} cannot be tiled; run pypto-decompose first", location_of(op))
            elif op.regions and not isinstance(op, pypto.StageOp | pypto.DeviceOp):
                for nested in (nested for region in op.regions for nested in region.blocks):
                    self._plan_block(nested)
            op = op.prev_op

    # Writes

    def _plan_write(self, op: pypto.AssembleOp, open_stage: Stage | None) -> Stage:
        window, value, folded = self._fold_into_store(op)
        producers = _producers_of(value) if self._fusion and not op.accumulate else set()
        # A later stage reads the workspace, so its write cannot wait for that stage.
        stage, placement = None if op in self._workspace_writes else open_stage, None
        if stage and not stage.is_full and stage.producers & producers and self._can_sink(op, stage):
            placement = stage.space.place_write(window.extents)
        if stage is None or placement is None:
            stage = self._new_stage(op)
            placement = stage.space.place_write(window.extents)
        assert placement is not None
        stage.stores[op] = Strided.of(window, placement)
        stage.producers |= producers
        for member in (op, *folded):
            stage.add(member)
        self._demand(value, stage, placement)
        return stage

    def _fold_into_store(self, op: pypto.AssembleOp) -> tuple[Window, SSAValue, list[Operation]]:
        """As `write_window`, on copies of the folded ops, so that other users cannot change them."""
        user: Operation = op
        for layout in write_window(op, self._indices)[2]:
            copy = IRBuilder.before(user, self._indices).clone(layout)
            user.operands[list(user.operands).index(layout.results[0])] = copy.results[0]
            user = copy
        return write_window(op, self._indices)

    def _can_sink(self, op: Operation, stage: Stage) -> bool:
        return not any(self._order.conflicts(self._access(op), stage.anchor))

    def _plan_put(self, op: pypto.PutOp) -> None:
        stage = self._new_stage(op)
        placement = stage.space.place_write(self._indices.extents(op.source))
        stage.add(op)
        for value in (op.source, op.positions):
            self._demand(value, stage, placement)

    def _plan_topk(self, op: pypto.TopKOp) -> None:
        """A sort is a stage of its own, from a window to two buffers."""
        stage = self._new_stage(op)
        for result in (op.indices, op.values):
            view, write = self._spill(result, after=stage.anchor)
            stage.anchor = write
            stage.members.insert(0, write)
            self._plan_value(view)
        stage.add(op)
        self._demand_window(op, 0, stage, lambda window: window.is_contiguous_along(-1))

    # Values

    def _plan_value(self, op: pypto.TensorOp) -> None:
        demands = list(self._demands.pop(op.result, ()))
        if not demands:
            return
        if isinstance(op, LayoutOp):
            self._plan_layout(op, demands)
        elif not self._can_join(op, demands):
            self._plan_through_workspace(op, demands)
        else:
            self._join(op, demands)

    def _plan_layout(self, op: LayoutOp, demands: list[Demand]) -> None:
        """Layout ops cost nothing, so each stage gets a copy."""
        tiled = [d for d in demands if d.placement is not None and d.stage.space.admits(op, d.placement)]
        if len(tiled) < len(demands) and read_window(op.result, self._indices) is None:
            self._copy_operand(op, list(op.operands).index(op.source))
        self._join(op, [d if d in tiled else Demand(d.stage, None) for d in demands])

    def _can_join(self, op: pypto.TensorOp, demands: list[Demand]) -> bool:
        if isinstance(op, pypto.ViewOp | pypto.TakeOp) and not all(self._can_read(op, d) for d in demands):
            return False
        if isinstance(op, pypto.ViewOp):
            return True
        if any(placement is None for _, placement in demands):
            return False
        if isinstance(op, pypto.FullOp | pypto.IotaOp):
            return True
        stage, placement = demands[0]
        assert placement is not None
        alone = len(demands) == 1 and stage.anchor.parent is op.parent
        if isinstance(op, pypto.MatmulOp):
            return alone and self._stores_product(op, stage)
        if not self._fusion:
            return alone and self._only_stores(op, stage) and stage.space.admits(op, placement)
        if alone:
            return not stage.is_full and stage.space.admits(op, placement)
        return _is_cheap(op.result) and not any(demand.stage.is_full for demand in demands)

    def _can_read(self, op: pypto.ViewOp | pypto.TakeOp, demand: Demand) -> bool:
        """Whether the stage would still find the same data: nothing overwrites it but the very tile that read it."""
        stage, placement = demand
        access = self._access(op)
        tiles = None
        if isinstance(op, pypto.ViewOp) and placement is not None and op.parent is stage.anchor.parent:
            tiles = Strided.of(box_window(op, self._indices), placement)
        return all(
            tiles is not None and stage.stores.get(write.op) == tiles and base_of(write.buffer) is base_of(op.buffer)
            for write in self._order.conflicts(access, stage.anchor)
        )

    def _only_stores(self, op: pypto.TensorOp, stage: Stage) -> bool:
        write = stage.anchor
        if not isinstance(write, pypto.AssembleOp) or len(stage.stores) != 1:
            return False
        return write_window(write, self._indices)[1] is op.result

    def _stores_product(self, op: pypto.MatmulOp, stage: Stage) -> bool:
        if not self._only_stores(op, stage):
            return False
        assert isinstance(stage.anchor, pypto.AssembleOp)
        return write_window(stage.anchor, self._indices)[0].is_contiguous_along(-1)

    def _join(self, op: pypto.TensorOp, demands: Sequence[Demand]) -> None:
        for stage in dict.fromkeys(stage for stage, _ in demands):
            stage.add(op)
        for stage, placement in demands:
            if isinstance(op, pypto.MatmulOp):
                for index in (0, 1):
                    self._demand_window(op, index, stage, _suits_the_cube)
            elif placement is not None:
                for value, wanted in stage.space.place_operands(op, placement):
                    self._demand(value, stage, wanted)
            elif isinstance(op, LayoutOp):
                self._demand(op.source, stage, None)

    def _plan_through_workspace(self, op: pypto.TensorOp, demands: list[Demand]) -> None:
        view, write = self._spill(op.result, after=op)
        self._join(view, demands)
        self._plan_write(write, None)
        self._join(op, list(self._demands.pop(op.result)))

    # Bookkeeping

    def _new_stage(self, anchor: Operation) -> Stage:
        self.stages.append(Stage(anchor, IterationSpace(self._indices)))
        return self.stages[-1]

    def _access(self, op: Operation) -> Access:
        access = access_of(op, self._indices)
        assert access is not None
        return access

    def _demand(self, value: SSAValue, stage: Stage, placement: Placement | None) -> None:
        self._demands[value][Demand(stage, placement)] = None

    def _demand_window(self, op: Operation, index: int, stage: Stage, suits: Callable[[Window], bool]) -> None:
        window = read_window(op.operands[index], self._indices)
        if window is None or not suits(window):
            self._copy_operand(op, index)
        self._demand(op.operands[index], stage, None)

    def _copy_operand(self, op: Operation, index: int) -> None:
        """Have `op` read a dense copy of an operand. The sweep comes to the new ops next."""
        op.operands[index] = self._through_buffer(op.operands[index], IRBuilder.before(op, self._indices), op)[0].result

    def _spill(self, value: SSAValue, after: Operation) -> tuple[pypto.ViewOp, pypto.AssembleOp]:
        """Have every user of `value` read it from a new buffer."""
        builder = IRBuilder(Builder(InsertPoint.after(after)), self._indices, pypto.producer(value))
        view, write = self._through_buffer(value, builder, after)
        value.replace_uses_with_if(view.result, lambda use: use.operation is not write)
        self._demands[view.result] = self._demands.pop(value, {})
        return view, write

    def _through_buffer(
        self, value: SSAValue, builder: IRBuilder, beside: Operation
    ) -> tuple[pypto.ViewOp, pypto.AssembleOp]:
        buffer = builder.alloc(builder.extents(value), pypto.element_type(value))
        write = builder.assemble(value, buffer)
        view = builder.view(buffer).owner
        assert isinstance(view, pypto.ViewOp)
        self._order.place([write, view], beside)
        self._workspace_writes.add(write)
        return view, write


def _suits_the_cube(window: Window) -> bool:
    """A matrix loads by rows or by columns, and neither may repeat."""
    repeats = any(window.strides[axis] == 0 and window.extents[axis] != 1 for axis in (-1, -2))
    return not repeats and (window.is_contiguous_along(-1) or window.is_contiguous_along(-2))


def _producers_of(value: SSAValue) -> set[Operation]:
    """The nearest ops that `value` could be fused with."""
    found: set[Operation] = set()
    pending = deque([value])
    while pending and len(found) < _SEARCHED_OPS:
        op = pending.popleft().owner
        if isinstance(op, pypto.MatmulOp) and layout_source(value)[0] is op.result:
            return set()
        if isinstance(op, pypto.TensorOp) and op not in found:
            found.add(op)
            pending += filter(pypto.is_tensor, () if isinstance(op, pypto.MatmulOp) else op.operands)
    return found


def _is_cheap(value: SSAValue) -> bool:
    ops = loads = 0
    pending = [value]
    while pending and ops <= _RECOMPUTED_OPS and loads <= 1:
        source, chain = layout_source(pending.pop())
        op = source.owner
        if any(isinstance(layout, pypto.BroadcastOp) for layout in chain):
            # What is broadcast is small, so it costs little to load again, or to store.
            continue
        if isinstance(op, pypto.ElementwiseOp):
            ops += 1
            pending += dict.fromkeys(filter(pypto.is_tensor, op.operands))
        elif not isinstance(op, pypto.ViewOp | pypto.FullOp | pypto.IotaOp):
            return False
        loads += isinstance(op, pypto.ViewOp)
    return ops <= _RECOMPUTED_OPS and loads <= 1


@dataclass
class BuildStages(RewritePattern):
    """Copies each stage's ops into a `pypto.stage` at its anchor, and erases the writes that it takes over."""

    stages: dict[Operation, Stage]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (stage := self.stages.get(op)) is None:
            return
        copies: dict[SSAValue, SSAValue] = {}
        region = pypto.StageOp([member.clone(copies) for member in reversed(stage.members)])
        region.location = op.location
        rewriter.insert(region, InsertPoint.after(op))
        for member in stage.members:
            if isinstance(member, pypto.WriteOp):
                rewriter.erase(member)


@dataclass(frozen=True)
class FusePass(ModulePass):
    name = "pypto-fuse"

    fusion: bool = True
    """Without it, each op that computes is a stage of its own."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            erase_dead_code(function)
            stages = {stage.anchor: stage for stage in StagePlanner(function, self.fusion).stages}
            PatternRewriteWalker(BuildStages(stages), apply_recursively=False).rewrite_region(function.body)
            tidy(function)
