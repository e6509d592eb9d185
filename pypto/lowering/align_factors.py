"""`pypto-align-factors`: gives a matmul a copy of a factor whose lines start where loads are fastest.

Misaligned or short lines load up to three times slower, and a large product loads each factor many times.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from pypto.dialects import pypto
from pypto.dialects.annotations import target_of
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.window import layout_source
from pypto.lowering.matmul.choice import Chooser
from pypto.lowering.matmul.freedoms import Freedoms, SchedulingPass
from pypto.lowering.matmul.problem import Matrix
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.target import Target


@dataclass
class AlignFactors(RewritePattern):
    indices: IndexAnalysis
    target: Target
    freedoms: Freedoms

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.MatmulOp, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op.parent_op(), func.FuncOp):
            return
        chooser = Chooser(op, self.indices, self.target, self.target.cube_cores, self.freedoms)
        factors = op.lhs, op.rhs
        layouts = [
            [] if _repeats(factor) else copies for factor, copies in zip(factors, chooser.problem.copies(), strict=True)
        ]
        if not any(layouts):
            return
        for index, layout in enumerate(chooser.best_copies(layouts, list(map(_is_stored_anyway, factors)))[1]):
            if layout:
                op.operands[index] = _copy(IRBuilder(rewriter, self.indices, op), factors[index], layout)
                rewriter.notify_op_modified(op)


def _repeats(factor: SSAValue) -> bool:
    return any(isinstance(layout, pypto.BroadcastOp) for layout in layout_source(factor)[1])


def _is_stored_anyway(factor: SSAValue) -> bool:
    """Whether it is computed for this matmul alone, so that the copy costs nothing."""
    return isinstance(factor.owner, pypto.ElementwiseOp) and factor.has_one_use()


def _copy(builder: IRBuilder, factor: SSAValue, matrix: Matrix) -> SSAValue:
    order = list(range(pypto.rank_of(factor)))
    if not matrix.by_rows:
        order[-2:] = reversed(order[-2:])
    lines = builder.transpose(factor, order)
    extents = builder.extents(lines)
    assert matrix.stride is not None
    buffer = builder.alloc([*extents[:-1], matrix.stride], pypto.element_type(factor), "aligned")
    builder.assemble(lines, buffer)
    return builder.transpose(builder.view(buffer, extents=extents), order)


@dataclass(frozen=True)
class AlignFactorsPass(SchedulingPass):
    name = "pypto-align-factors"

    align_factors: bool = True
    """Without it, factors are loaded from where they lie."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op) if self.align_factors else ():
            pattern = AlignFactors(IndexAnalysis(), target_of(op), self.freedoms)
            PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)
