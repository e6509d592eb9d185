"""`pypto-collapse-loops`: makes one loop of a nest of independent ones, whose trips the cores can then share evenly."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from pypto.dialects import pypto
from pypto.dialects.annotations import INDEPENDENT
from pypto.lowering.analysis.functions import host_functions, stages_in
from pypto.lowering.analysis.index_analysis import IndexAnalysis, trip_count, varies_in
from pypto.lowering.analysis.index_expr import clamp, divide, remainder
from pypto.lowering.analysis.nesting import enclosing_device
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import may_fail_outside, tidy


class CollapseNest(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        if enclosing_device(op) is None or (inner := _sole_inner_loop(op)) is None:
            return
        indices = IndexAnalysis()
        rows, columns = trip_count(op, indices), trip_count(inner, indices)
        if varies_in(op, columns) or may_fail_outside(op, inner.operands):
            return
        if not (indices.expr(inner.step).constant and indices.expr(op.step).constant):
            return
        builder = IRBuilder(rewriter, indices, op)
        copies: dict[SSAValue, SSAValue] = {}
        with builder.loop(0, rows * columns, marks=[INDEPENDENT]) as task:
            # The clamp changes no value. It gives the prover the bounds.
            for loop, trip in ((op, clamp(divide(task, columns), 0, rows - 1)), (inner, remainder(task, columns))):
                start, step = indices.expr(copies.get(loop.lb, loop.lb)), indices.expr(loop.step)
                copies[loop.body.block.args[0]] = builder.index(start + trip * step)
                for nested in list(loop.body.block.ops)[:-1]:
                    if nested is not inner:
                        builder.clone(nested, copies)
        rewriter.erase(op)


def _sole_inner_loop(loop: scf.ForOp) -> scf.ForOp | None:
    working: list[Operation] = [op for op in loop.body.block.ops if isinstance(op, pypto.AllocOp) or stages_in(op)]
    if len(working) != 1 or not isinstance(inner := working[0], scf.ForOp):
        return None
    return inner if INDEPENDENT in loop.attributes and INDEPENDENT in inner.attributes else None


@dataclass(frozen=True)
class CollapseLoopsPass(ModulePass):
    name = "pypto-collapse-loops"

    collapse_loops: bool = True
    """Without it, an inner loop has only the cores that the outer one leaves."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op) if self.collapse_loops else ():
            if PatternRewriteWalker(CollapseNest(), walk_regions_first=True).rewrite_region(function.body):
                tidy(function)
