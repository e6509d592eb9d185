"""`pypto-split-cores`: gives each kind of core in a mixed launch its own copy of the control flow."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from pypto.dialects import pto, pypto
from pypto.lowering.builder import IRBuilder
from pypto.lowering.cleanup import is_scalar_work, tidy
from pypto.lowering.functions import has_sections, host_functions
from pypto.lowering.index_analysis import IndexAnalysis

_SIDES = [pto.SectionCubeOp, pto.SectionVectorOp]


class SplitByCore(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.DeviceOp, rewriter: PatternRewriter, /) -> None:
        if not has_sections(op) or [type(top) for top in op.body.block.ops if not _is_shared(top)] == _SIDES:
            return
        builder = IRBuilder(rewriter, IndexAnalysis(), op)
        with builder.inside(builder.emit(pypto.DeviceOp(op.blocks)).body.block):
            for side in _SIDES:
                with builder.inside(builder.emit(side(Region(Block()))).body.block):
                    _keep_only(side, builder.clone(op))
        rewriter.erase(op)


def _is_shared(op: Operation) -> bool:
    return is_scalar_work(op) or isinstance(op, pto.CoreQuery)


def _keep_only(side: type[pto.Section], copy: pypto.DeviceOp) -> None:
    for section in [op for op in copy.walk() if isinstance(op, pto.Section)]:
        if isinstance(section, side):
            Rewriter.inline_block(section.body.block, InsertPoint.before(section))
        Rewriter.erase_op(section)
    for op in list(copy.walk(reverse=True)):
        if isinstance(op, pto.AllocTileOp | pto.TileAlias) and op.result.first_use is None:
            Rewriter.erase_op(op)
    Rewriter.inline_block(copy.body.block, InsertPoint.before(copy))
    Rewriter.erase_op(copy)


@dataclass(frozen=True)
class SplitCoresPass(ModulePass):
    name = "pypto-split-cores"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            if PatternRewriteWalker(SplitByCore(), apply_recursively=False).rewrite_region(function.body):
                tidy(function)
