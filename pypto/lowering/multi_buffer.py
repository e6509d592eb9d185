"""`pto-multi-buffer`: unrolls loops so that one trip's transfers can overlap another's compute."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, ModuleOp, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto
from pypto.dialects.annotations import INDEPENDENT, target_of
from pypto.errors import CompileError
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.scheduling.calls import device_functions
from pypto.lowering.scheduling.fixed import fixed_memory
from pypto.lowering.scheduling.flow import COPY, LOOPS, SLOTS, ops_in
from pypto.lowering.scheduling.lifetimes import HELD, Lifetimes, Span, by_space
from pypto.lowering.scheduling.placement import units_needed
from pypto.lowering.scheduling.steps import BarrierOp, FlagOp
from pypto.target import Target

_INNER_LOOP_OPS = 8192
_OUTER_LOOP_OPS = 768
"""How large unrolling may make a loop. One that holds other loops gains less, as they overlap already."""


def _loops_to_unroll(function: func.FuncOp, target: Target, depth: int, indices: IndexAnalysis) -> dict[Operation, int]:
    """How many copies to make of each loop that gains from more slots and has room. Inner loops choose first."""
    spaces = by_space(Lifetimes([function], target.arch, indices).buffers)
    handed: dict[Span, set[pto.Space]] = {}
    for space, buffers in spaces.items():
        for buffer in buffers:
            if (scope := buffer.gains_from) is not None:
                handed.setdefault(scope, set()).add(space)
    if not handed:
        return {}
    reserved, _ = fixed_memory(function, target, indices)
    slots: dict[pto.Space, dict[Span, int]] = {space: {} for space in spaces}
    chosen: dict[Operation, int] = {}
    for scope in sorted(handed, key=lambda scope: (scope.end, -scope.start)):
        assert isinstance(scope.loop, scf.ForOp)
        trips = _trips(scope.loop, indices)
        # A loop whose copies would not all run twice might as well go.
        copies = trips if trips is not None and trips < 2 * depth else depth
        if not _may_unroll(scope.loop, chosen, copies):
            continue
        for space in handed[scope]:
            room = target.capacity(space.value) // pto.ALIGNMENT[space] - reserved[space].bit_length()
            live = [buffer for buffer in spaces[space] if buffer.start <= scope.end and scope.start <= buffer.end]
            wanted = slots[space] | {scope: depth}
            if any(units_needed(live, wanted, room, share_slots) <= room for share_slots in (False, True)):
                slots[space][scope] = depth
                chosen[scope.loop] = copies
    return chosen


def _trips(loop: scf.ForOp, indices: IndexAnalysis) -> int | None:
    start, stop, step = indices.exprs((loop.lb, loop.ub, loop.step))
    span = (stop - start).constant
    return None if span is None or not step.constant else -(-span // step.constant)


def _may_unroll(loop: Operation, chosen: Mapping[Operation, int], copies: int) -> bool:
    ops = list(loop.walk())
    if any(_is_scheduled(op) for op in ops):
        return False
    limit = _OUTER_LOOP_OPS if any(op in chosen for op in ops) else _INNER_LOOP_OPS
    return copies * _unrolled_size(loop, chosen) <= limit


def _is_scheduled(op: Operation) -> bool:
    if isinstance(op, pto.AllocTileOp):
        return op.addr is not None or HELD in op.attributes
    if isinstance(op, LOOPS):
        return SLOTS in op.attributes
    return isinstance(op, FlagOp | BarrierOp | pto.BufferToken)


def _unrolled_size(op: Operation, chosen: Mapping[Operation, int]) -> int:
    inside = sum(_unrolled_size(inner, chosen) for region in op.regions for inner in ops_in(region))
    return 1 + inside * chosen.get(op, 1)


@dataclass
class UnrollLoop(RewritePattern):
    """Follows a loop's body with copies for the next trips, each guarded unless it is sure to be in range."""

    copies: Mapping[Operation, int]
    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter) -> None:
        if op not in self.copies:
            return
        body = op.body.block
        *originals, terminator = body.ops
        index, *carried = body.args
        start, stop, step = self.indices.exprs((op.lb, op.ub, op.step))
        copies, trips = self.copies[op], _trips(op, self.indices)
        exact = (stop - start).exact_quotient(step * copies) is not None
        sure = copies if exact else 1 if trips is None else trips % copies or copies

        def emit(new: Operation, before: Operation = terminator) -> Operation:
            new.location = op.location
            return rewriter.insert(new, InsertPoint.before(before))

        def strides(count: int) -> SSAValue:
            assert isinstance(op.step.type, IndexType | IntegerType)
            constant = emit(arith.ConstantOp(IntegerAttr(count * (step.constant or 1), op.step.type)), op)
            return (constant if step.constant else emit(arith.MuliOp(op.step, constant), op)).results[0]

        values = list(terminator.operands)
        for copy in range(1, copies):
            position = emit(arith.AddiOp(index, op.step if copy == 1 else strides(copy))).results[0]
            position.name_hint = index.name_hint
            mapping: dict[SSAValue, SSAValue] = {index: position, **dict(zip(carried, values, strict=True))}
            ops = [original.clone(mapping) for original in originals]
            results = [mapping.get(value, value) for value in terminator.operands]
            if copy >= sure:
                in_range = emit(arith.CmpiOp(position, op.ub, "slt"))
                skipped = Region(Block([scf.YieldOp(*values)])) if values else None
                taken = Region(Block([*ops, scf.YieldOp(*results)]))
                ops = [scf.IfOp(in_range, [value.type for value in values], taken, skipped)]
                ops[0].location = op.location
                results = list(ops[0].results)
            rewriter.insert(ops, InsertPoint.before(terminator))
            _mark_copy(op, ops, copy)
            values = results
        _mark_copy(op, originals, 0)
        terminator.operands = values
        op.operands[2] = strides(copies)
        op.attributes[SLOTS] = IntegerAttr(copies, i64)
        rewriter.notify_op_modified(op)


def _mark_copy(loop: scf.ForOp, ops: list[Operation], copy: int) -> None:
    """Record which trip each op that may touch GM belongs to, so that the copies stay independent too."""
    if INDEPENDENT in loop.attributes:
        for op in ops:
            if op.regions or (isinstance(op, pto.Instruction) and any(map(_is_global, op.operands))):
                op.attributes[COPY] = IntegerAttr(copy, i64)


def _is_global(value: SSAValue) -> bool:
    return isinstance(value.type, pto.ViewType | pto.PtrType)


@dataclass(frozen=True)
class MultiBufferPass(ModulePass):
    """Gives each tile that a loop hands from one pipe to another `depth` slots, by unrolling the loop."""

    name = "pto-multi-buffer"

    depth: int = 2

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.depth < 1:
            raise CompileError(f"the depth of {self.name} must be at least 1, not {self.depth}")
        target = target_of(op)
        for function in device_functions(op) if self.depth > 1 else ():
            indices = IndexAnalysis()
            if loops := _loops_to_unroll(function, target, self.depth, indices):
                pattern = UnrollLoop(loops, indices)
                walker = PatternRewriteWalker(pattern, walk_regions_first=True, apply_recursively=False)
                walker.rewrite_region(function.body)
