"""`pypto-split-cores`: gives each kind of core in a mixed launch its own copy of the control flow."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from pypto.dialects import pto, pypto
from pypto.lowering.analysis.functions import has_sections, host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import is_scalar_work, tidy

_SIDES = [pto.SectionCubeOp, pto.SectionVectorOp]


class SplitByCore(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.DeviceOp, rewriter: PatternRewriter, /) -> None:
        if not has_sections(op) or [type(top) for top in op.body.block.ops if not _is_shared(top)] == _SIDES:
            return
        # Only the control flow is copied. The cube's code then moves over to the copy.
        sections = _sections(op)
        code = [section.detach_region(0) for section in sections]
        copies: dict[SSAValue, SSAValue] = {}
        op.body.clone_into(cube := Region(), value_mapper=copies)
        for section, twin, region in zip(sections, _sections(cube), code, strict=True):
            if isinstance(section, pto.SectionCubeOp):
                for nested in region.walk():
                    nested.operands = [copies.get(value, value) for value in nested.operands]
            Rewriter.inline_block(region.block, InsertPoint.before(twin if isinstance(section, _SIDES[0]) else section))
            rewriter.erase(section)
            rewriter.erase(twin)
        builder = IRBuilder(rewriter, IndexAnalysis(), op)
        with builder.inside(builder.emit(pypto.DeviceOp(op.blocks)).body.block):
            for side, region in zip(_SIDES, (cube, op.detach_region(0)), strict=True):
                _erase_unused_tiles(builder.emit(side(region)), rewriter)
        rewriter.erase(op)


def _is_shared(op: Operation) -> bool:
    return is_scalar_work(op) or isinstance(op, pto.CoreQuery)


def _sections(holder: Operation | Region) -> list[pto.Section]:
    return [op for op in holder.walk() if isinstance(op, pto.Section)]


def _erase_unused_tiles(side: Operation, rewriter: PatternRewriter) -> None:
    for op in list(side.walk(reverse=True)):
        if isinstance(op, pto.AllocTileOp | pto.TileAlias) and op.result.first_use is None:
            rewriter.erase(op)


@dataclass(frozen=True)
class SplitCoresPass(ModulePass):
    name = "pypto-split-cores"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            if PatternRewriteWalker(SplitByCore(), apply_recursively=False).rewrite_region(function.body):
                tidy(function)
