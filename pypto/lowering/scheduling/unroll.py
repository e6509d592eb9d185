"""Unrolls a loop, so that each copy of its body declares tiles of its own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto
from pypto.dialects.annotations import INDEPENDENT
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ZERO, Expr
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.scheduling.flow import COPY, SLOTS


class Unrolling(NamedTuple):
    copies: int
    first_copy: Expr = ZERO
    """The one that takes the first trip. Those before it are skipped that once."""


def constant_trips(loop: scf.ForOp, indices: IndexAnalysis) -> int | None:
    start, stop, step = indices.exprs((loop.lb, loop.ub, loop.step))
    span = (stop - start).constant
    return None if span is None or not step.constant else -(-span // step.constant)


@dataclass
class UnrollLoop(RewritePattern):
    """Follows a loop's body with copies for the next trips, each guarded unless it is sure to be in range."""

    unrollings: Mapping[Operation, Unrolling]
    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter) -> None:
        if op not in self.unrollings:
            return
        *originals, terminator = op.body.block.ops
        index, *carried = op.body.block.args
        start, stop, step = self.indices.exprs((op.lb, op.ub, op.step))
        (copies, first_copy), trips = self.unrollings[op], constant_trips(op, self.indices)
        rotates = first_copy != ZERO
        exact = (stop - start).exact_quotient(step * copies) is not None
        sure = copies if exact else 1 if trips is None or rotates else trips % copies or copies

        def emit(new: Operation, before: Operation = terminator) -> SSAValue:
            new.location = op.location
            return rewriter.insert(new, InsertPoint.before(before)).results[0]

        def strides(count: int) -> SSAValue:
            assert isinstance(op.step.type, IndexType | IntegerType)
            constant = emit(arith.ConstantOp(IntegerAttr(count * (step.constant or 1), op.step.type)), op)
            return constant if step.constant else emit(arith.MuliOp(op.step, constant), op)

        # A first copy that needs no guard is the body as it stands.
        yielded = list(terminator.operands)
        values = list(carried) if rotates else yielded
        for copy in range(not rotates, copies):
            position = emit(arith.AddiOp(index, op.step if copy == 1 else strides(copy))) if copy else index
            position.name_hint = index.name_hint
            mapping: dict[SSAValue, SSAValue] = {index: position, **dict(zip(carried, values, strict=True))}
            ops = [original.clone(mapping) for original in originals]
            results = [mapping.get(value, value) for value in yielded]
            tests = [emit(arith.CmpiOp(position, op.lb, "sge"))] if rotates and copy < copies - 1 else []
            tests += [emit(arith.CmpiOp(position, op.ub, "slt"))] if copy >= sure else []
            if tests:
                skipped = Region(Block([scf.YieldOp(*values)])) if values else None
                taken = Region(Block([*ops, scf.YieldOp(*results)]))
                in_range = reduce(lambda a, b: emit(arith.AndIOp(a, b)), tests)
                ops = [scf.IfOp(in_range, [value.type for value in values], taken, skipped)]
                ops[0].location = op.location
                results = list(ops[0].results)
            rewriter.insert(ops, InsertPoint.before(terminator))
            _mark_copy(op, ops, copy)
            values = results
        _mark_copy(op, originals, 0)
        terminator.operands = values
        if rotates:
            for original in reversed(originals):
                rewriter.erase(original)
            op.operands[0] = IRBuilder.before(op, self.indices).index(start - first_copy * step)
        elif trips == copies:
            index.replace_all_uses_with(op.lb)
        op.operands[2] = strides(copies)
        op.attributes[SLOTS] = IntegerAttr(copies, i64)
        _take_known_branches(op, rewriter)
        rewriter.notify_op_modified(op)


def _mark_copy(loop: scf.ForOp, ops: Sequence[Operation], copy: int) -> None:
    """Record which trip each op that may touch GM belongs to, so that the copies stay independent too."""
    if INDEPENDENT in loop.attributes:
        for op in filter(_may_touch_gm, ops):
            op.attributes[COPY] = IntegerAttr(copy, i64)


def _may_touch_gm(op: Operation) -> bool:
    is_global = (isinstance(value.type, pto.ViewType | pto.PtrType) for value in op.operands)
    return bool(op.regions) or (isinstance(op, pto.Instruction) and any(is_global))


def _take_known_branches(loop: scf.ForOp, rewriter: PatternRewriter) -> None:
    """Only the first copy can be the first trip, and often only the last can be the last."""
    indices = IndexAnalysis()
    for branch in [op for op in loop.walk(region_first=True) if isinstance(op, scf.IfOp) and not op.results]:
        if (condition := indices.expr(test := branch.cond).constant) is None:
            continue
        for block in (branch.true_region if condition else branch.false_region).blocks:
            assert block.last_op is not None
            rewriter.erase(block.last_op)
            for op in filter(_may_touch_gm, block.ops) if COPY in branch.attributes else ():
                op.attributes[COPY] = branch.attributes[COPY]
            rewriter.inline_block(block, InsertPoint.before(branch))
            break
        rewriter.erase(branch)
        if isinstance(test.owner, arith.CmpiOp) and test.first_use is None:
            rewriter.erase(test.owner)
