"""`pypto-fuse`: groups tensor ops into stages, and joins the stages through GM workspace."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pypto
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.fusion.planner import StagePlanner
from pypto.lowering.fusion.stage import Stage
from pypto.lowering.rewriting.cleanup import erase_dead_code, tidy


class ReduceEarly(RewritePattern):
    """Moves a reduction up to its operand, so that the two can share a stage even if a matmul came between."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.ReduceOp, rewriter: PatternRewriter, /) -> None:
        source = op.source.owner
        if isinstance(source, pypto.ElementwiseOp) and source.parent is op.parent and source.next_op is not op:
            op.detach()
            rewriter.insert(op, InsertPoint.after(source))


@dataclass
class BuildStages(RewritePattern):
    """Copies each stage's ops into a `pypto.stage` at its anchor, and erases the writes that it takes over."""

    stages: dict[Operation, Stage]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (stage := self.stages.get(op)) is None:
            return
        copies: dict[SSAValue, SSAValue] = {}
        region = pypto.StageOp()
        for member in reversed(stage.members):
            region.body.block.add_op(member.clone(copies))
            if member in stage.substitutes:
                copies[stage.substitutes[member]] = copies[member.results[0]]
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
            PatternRewriteWalker(ReduceEarly(), apply_recursively=False).rewrite_region(function.body)
            stages = {stage.anchor: stage for stage in StagePlanner(function, self.fusion).stages}
            PatternRewriteWalker(BuildStages(stages), apply_recursively=False).rewrite_region(function.body)
            tidy(function)
