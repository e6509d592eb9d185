"""`pypto-chain-products`: joins the stages that add products to the same cells, so that they share one accumulator."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pypto
from pypto.lowering.analysis.accesses import accesses_within, root_of
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.window import write_window
from pypto.lowering.matmul.parts import can_share_an_accumulator


@dataclass
class JoinTheStageBefore(RewritePattern):
    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.StageOp, rewriter: PatternRewriter, /) -> None:
        store = op.body.block.last_op
        if not (isinstance(store, pypto.AssembleOp) and store.accumulate and _products_in(op)):
            return
        root, written = root_of(store.buffer), set()
        earlier = op.prev_op
        while earlier is not None:
            accesses = list(accesses_within(earlier, self.indices))
            if any(access.root is root for access in accesses):
                break
            written |= {access.root for access in accesses if access.writes}
            earlier = earlier.prev_op
        if not (isinstance(earlier, pypto.StageOp) and _products_in(earlier) and self._continues(op, earlier)):
            return
        if any(not a.writes and a.root in {root, *written} for a in accesses_within(earlier, self.indices)):
            return
        if all(access.writes or access.root is not root for access in accesses_within(op, self.indices)):
            rewriter.inline_block(earlier.body.block, InsertPoint.at_start(op.body.block))
            rewriter.erase(earlier)

    def _continues(self, stage: pypto.StageOp, earlier: pypto.StageOp) -> bool:
        first, second = (one.body.block.last_op for one in (earlier, stage))
        assert isinstance(first, pypto.AssembleOp) and isinstance(second, pypto.AssembleOp)
        same_cells = write_window(first, self.indices)[0] == write_window(second, self.indices)[0]
        return same_cells and can_share_an_accumulator(_products_in(earlier) + _products_in(stage))


def _products_in(stage: pypto.StageOp) -> list[pypto.MatmulOp]:
    return [op for op in stage.body.block.ops if isinstance(op, pypto.MatmulOp)]


@dataclass(frozen=True)
class ChainProductsPass(ModulePass):
    name = "pypto-chain-products"

    chain_products: bool = True
    """Without it, each product that is added to another has a store of its own."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op) if self.chain_products else ():
            pattern = JoinTheStageBefore(IndexAnalysis())
            PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)
