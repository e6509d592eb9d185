"""Assigns every tensor op to a stage.

The sweep runs backwards. A write starts a stage, or joins a later one with which it shares a producer, and an op
joins the stage that wants its result. When it cannot, its result goes to a buffer, and that write is planned like
any other. So every program gets a schedule, and fusion only decides how many stages it has.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import copy
from itertools import combinations

from xdsl.builder import Builder
from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from pypto.dialects import pypto
from pypto.dialects.annotations import location_of
from pypto.errors import CompileError
from pypto.lowering.analysis.accesses import Access, AccessOrder, access_of, base_of
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.iteration_space import IterationSpace, Placement, Strided, joins_single_slices
from pypto.lowering.analysis.nesting import ancestors
from pypto.lowering.analysis.window import LayoutOp, Window, box_window, layout_source, read_window, write_window
from pypto.lowering.fusion.producers import is_cheap, producers_of
from pypto.lowering.fusion.stage import Demand, Stage
from pypto.lowering.rewriting.builder import IRBuilder

_NEARBY_STAGES = 6
"""How many of the stages that follow a write are tried as its home."""
_FUSABLE = (
    *(LayoutOp, pypto.ViewOp, pypto.FullOp, pypto.IotaOp, pypto.ElementwiseOp),
    *(pypto.ReduceOp, pypto.CheckedOp, pypto.TakeOp, pypto.MatmulOp, pypto.ConcatOp),
)


class StagePlanner:
    """Decides the stages of one function, adding the workspace buffers between them."""

    def __init__(self, function: Operation, fusion: bool):
        self._fusion = fusion
        self._indices = IndexAnalysis()
        self._order = AccessOrder(function, self._indices)
        self._demands: dict[SSAValue, dict[Demand, None]] = defaultdict(dict)
        self._stages_in: dict[Block | None, list[Stage]] = defaultdict(list)
        self._first_reader: dict[Operation, Operation] = {}
        """For each write to workspace, the op before which it has to happen."""
        self._plan_block(function.regions[0].block)

    @property
    def stages(self) -> list[Stage]:
        return [stage for stages in self._stages_in.values() for stage in stages]

    def _plan_block(self, block: Block) -> None:
        op = block.last_op
        while op is not None:
            if isinstance(op, pypto.AssembleOp):
                self._plan_write(op)
            elif isinstance(op, pypto.PutOp):
                self._plan_put(op)
            elif isinstance(op, pypto.TopKOp):
                self._plan_topk(op)
            elif isinstance(op, _FUSABLE) and (not isinstance(op, pypto.ConcatOp) or joins_single_slices(op)):
                self._plan_value(op)
            elif isinstance(op, pypto.TensorOp | pypto.IndexedWriteOp):
                raise CompileError(f"{op.name} cannot be tiled; run pypto-decompose first", location_of(op))
            elif op.regions and not isinstance(op, pypto.StageOp | pypto.DeviceOp):
                for nested in (nested for region in op.regions for nested in region.blocks):
                    self._plan_block(nested)
            op = op.prev_op

    # Writes

    def _plan_write(self, op: pypto.AssembleOp) -> None:
        window, value, folded = self._fold_into_store(op)
        producers = producers_of(value) if self._fusion and not op.accumulate else set()
        nearby = reversed(self._stages_in[op.parent][-_NEARBY_STAGES:])
        related = (stage for stage in nearby if not stage.is_full and not stage.producers.isdisjoint(producers))
        stage = next((s for s in related if self._can_take(s, op, value)), None) or self._new_stage(op)
        placement = stage.space.place_write(window.extents)
        assert placement is not None
        stage.stores[op] = Strided.of(window, placement)
        stage.producers |= producers
        for member in (op, *folded):
            stage.add(member)
        self._demand(value, stage, placement)

    def _fold_into_store(self, op: pypto.AssembleOp) -> tuple[Window, SSAValue, list[Operation]]:
        """As `write_window`, on copies of the folded ops, so that other users cannot change them."""
        user: Operation = op
        for layout in write_window(op, self._indices)[2]:
            own = IRBuilder.before(user, self._indices).clone(layout)
            user.operands[list(user.operands).index(layout.results[0])] = own.results[0]
            user = own
        return write_window(op, self._indices)

    def _can_take(self, stage: Stage, write: pypto.AssembleOp, value: SSAValue) -> bool:
        """Whether `write` can wait for `stage`, and suits its axes."""
        space = copy(stage.space)
        if (placement := space.place_write(self._indices.extents(value))) is None:
            return False
        if (reader := self._first_reader.get(write)) is None:
            return not any(self._order.conflicts(self._access(write), stage.anchor))
        # A workspace write exists because its value could not join a stage, so it must be sure to join this one.
        op = value.owner
        computable = isinstance(op, pypto.ElementwiseOp | pypto.ReduceOp) and space.admits(op, placement)
        return computable and self._order.precedes(stage.anchor, reader)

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
        self._demand_window(op, 0, stage, _has_dense_rows)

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
        if _one_on_each_path(op, demands):
            return all(at is not None and not s.is_full and s.space.admits(op, at) for s, at in demands)
        return is_cheap(op.result) and not any(demand.stage.is_full for demand in demands)

    def _can_read(self, op: pypto.ViewOp | pypto.TakeOp, demand: Demand) -> bool:
        """Whether the stage would still find the same data: nothing overwrites it but the very tile that read it."""
        stage, placement = demand
        access = self._access(op)
        tiles = None
        between = (outer for outer in ancestors(stage.anchor) if not outer.is_ancestor(op))
        if isinstance(op, pypto.ViewOp) and placement is not None and all(isinstance(x, scf.IfOp) for x in between):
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
                matrices = 2 + len(op.scales)
                for index in range(len(op.operands)):
                    self._demand_window(op, index, stage, _suits_the_cube if index < matrices else _has_dense_rows)
            elif placement is not None:
                for value, wanted in stage.space.place_operands(op, placement):
                    self._demand(value, stage, wanted)
            elif isinstance(op, LayoutOp):
                self._demand(op.source, stage, None)

    def _plan_through_workspace(self, op: pypto.TensorOp, demands: list[Demand]) -> None:
        """Store the result for later stages. If it can, the first stage that wants it is the one to compute it."""
        first, *others = sorted(demands, key=lambda demand: self._order.position(demand.stage.anchor))
        if others and self._order.precedes(first.stage.anchor, others[0].stage.anchor) and self._can_share(op, first):
            view, write = self._through_buffer(op.result, InsertPoint.after(op), op)
            self._join(view, others)
            for stage, _ in others:
                stage.substitutes[view] = op.result
            first.stage.space.place_write(self._indices.extents(op.result))
            first.stage.add(write)
            self._join(op, [first])
        else:
            view, write = self._spill(op.result, after=op)
            self._join(view, demands)
            self._first_reader[write] = first.stage.anchor
            self._plan_write(write)
            self._join(op, list(self._demands.pop(op.result)))

    def _can_share(self, op: pypto.TensorOp, demand: Demand) -> bool:
        """Whether a stage can compute `op`, and covers all of its result so that it can store it too."""
        stage, placement = demand
        space = copy(stage.space)
        return (
            isinstance(op, pypto.ElementwiseOp | pypto.ReduceOp)
            and bool(stage.producers)
            and stage.anchor.parent is op.parent
            and self._can_join(op, [demand])
            and space.place_write(self._indices.extents(op.result)) == placement
            and placement is not None
            and space.admits(op, placement)
        )

    # Bookkeeping

    def _new_stage(self, anchor: Operation) -> Stage:
        stage = Stage(anchor, IterationSpace(self._indices))
        self._stages_in[anchor.parent].append(stage)
        return stage

    def _access(self, op: Operation) -> Access:
        access = access_of(op, self._indices)
        assert access is not None
        return access

    def _demand(self, value: SSAValue, stage: Stage, placement: Placement | None) -> None:
        self._demands[value][Demand(stage, placement)] = None

    def _demand_window(self, op: Operation, index: int, stage: Stage, suits: Callable[[Window], bool]) -> None:
        while (window := read_window(op.operands[index], self._indices)) is None:
            # A copy ahead of the reshape that strides cannot express serves both, and may be outside a loop.
            chain = layout_source(op.operands[index])[1]
            reshape = next(layout for layout in chain if read_window(layout.result, self._indices) is None)
            self._copy_operand(reshape, list(reshape.operands).index(reshape.source))
        if not suits(window):
            self._copy_operand(op, index)
        self._demand(op.operands[index], stage, None)

    def _copy_operand(self, op: Operation, index: int) -> None:
        """Have `op` read a dense copy of an operand. The sweep comes to the new ops next."""
        op.operands[index] = self._through_buffer(op.operands[index], InsertPoint.before(op), op)[0].result

    def _spill(self, value: SSAValue, after: Operation) -> tuple[pypto.ViewOp, pypto.AssembleOp]:
        """Have every user of `value` read it from a new buffer."""
        view, write = self._through_buffer(value, InsertPoint.after(after), after)
        value.replace_uses_with_if(view.result, lambda use: use.operation is not write)
        self._demands[view.result] = self._demands.pop(value, {})
        return view, write

    def _through_buffer(
        self, value: SSAValue, point: InsertPoint, beside: Operation
    ) -> tuple[pypto.ViewOp, pypto.AssembleOp]:
        builder = IRBuilder(Builder(point), self._indices, pypto.producer(value))
        buffer = builder.alloc(builder.extents(value), pypto.element_type(value))
        write = builder.assemble(value, buffer)
        view = builder.view(buffer).owner
        assert isinstance(view, pypto.ViewOp)
        self._order.place([write, view], beside)
        self._first_reader[write] = beside
        return view, write


def _one_on_each_path(op: Operation, demands: list[Demand]) -> bool:
    """Whether at most one of the stages runs each time that `op` would: they lie in different arms of branches."""
    paths = []
    for stage, _ in demands:
        arms, inner = {}, stage.anchor
        while inner.parent is not op.parent:
            if not isinstance(branch := inner.parent_op(), scf.IfOp):
                return False
            arms[branch], inner = inner.parent, branch
        paths.append(arms)
    return all(any(a[branch] is not b[branch] for branch in a.keys() & b.keys()) for a, b in combinations(paths, 2))


def _has_dense_rows(window: Window) -> bool:
    """What a sort needs of its lines, and a matmul of its bias and its channel scales."""
    return window.is_contiguous_along(-1)


def _suits_the_cube(window: Window) -> bool:
    """A matrix loads by rows or by columns, and neither may repeat."""
    repeats = any(window.strides[axis] == 0 and window.extents[axis] != 1 for axis in (-1, -2))
    return not repeats and (window.is_contiguous_along(-1) or window.is_contiguous_along(-2))
