"""`pypto-align-factors`: gives a matmul a copy of a factor whose lines start where loads are fastest.

Misaligned lines load up to three times slower, and a large product loads each factor many times.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from pypto.dialects import pypto
from pypto.dialects.annotations import target_of
from pypto.lowering.builder import IRBuilder
from pypto.lowering.functions import host_functions
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.matmul.choice import Chooser
from pypto.lowering.matmul.problem import Matrix, aligned_stride
from pypto.lowering.window import layout_source
from pypto.target import Target


@dataclass
class AlignFactors(RewritePattern):
    indices: IndexAnalysis
    target: Target

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.MatmulOp, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op.parent_op(), func.FuncOp):
            return
        chooser = Chooser(op, self.indices, self.target, self.target.cube_cores)
        matrices = chooser.problem.lhs, chooser.problem.rhs
        possible = list(map(self._can_copy, op.operands, matrices))
        if not any(possible):
            return
        _, copies = chooser.best_copies(possible, list(map(_is_stored_anyway, op.operands)))
        for index, wanted in enumerate(copies):
            if wanted:
                op.operands[index] = _copy(IRBuilder(rewriter, self.indices, op), op.operands[index], matrices[index])
                rewriter.notify_op_modified(op)

    def _can_copy(self, factor: SSAValue, matrix: Matrix) -> bool:
        length = self.indices.extents(factor)[-2 + matrix.by_rows].constant
        repeats = any(isinstance(layout, pypto.BroadcastOp) for layout in layout_source(factor)[1])
        return matrix.is_misaligned and bool(length) and not repeats


def _is_stored_anyway(factor: SSAValue) -> bool:
    """Whether it is computed for this matmul alone, so that the copy costs nothing."""
    return isinstance(factor.owner, pypto.ElementwiseOp) and factor.has_one_use()


def _copy(builder: IRBuilder, factor: SSAValue, matrix: Matrix) -> SSAValue:
    order = list(range(pypto.rank_of(factor)))
    if not matrix.by_rows:
        order[-2:] = reversed(order[-2:])
    lines = builder.transpose(factor, order)
    *leading, length = extents = builder.extents(lines)
    stride = aligned_stride(length.constant or 1, matrix.element_bytes)
    buffer = builder.alloc([*leading, stride], pypto.element_type(factor), "aligned")
    builder.assemble(lines, buffer)
    return builder.transpose(builder.view(buffer, extents=extents), order)


@dataclass(frozen=True)
class AlignFactorsPass(ModulePass):
    name = "pypto-align-factors"

    align_factors: bool = True
    """Without it, factors are loaded from where they lie."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op) if self.align_factors else ():
            pattern = AlignFactors(IndexAnalysis(), target_of(op))
            PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)
