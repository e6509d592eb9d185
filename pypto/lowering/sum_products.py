"""`pypto-sum-products`: has each later term of a sum of matmuls add itself to the first, in memory.

After fusion, `pypto-chain-products` gives those terms one accumulator.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from pypto.dialects import pypto
from pypto.lowering.analysis.accesses import root_of
from pypto.lowering.analysis.dependence import carried_buffers
from pypto.lowering.analysis.functions import host_functions, stages_in
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.nesting import loops_around
from pypto.lowering.analysis.window import layout_source
from pypto.lowering.matmul.parts import can_share_an_accumulator
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import erase_dead_code


def _terms_of(add: pypto.AddOp) -> list[pypto.MatmulOp]:
    """The products that `add` sums. There are none if it sums anything else, or shares a part with another op."""
    terms, pending = [], list(add.inputs)
    while pending:
        op = (value := pending.pop()).owner
        if not (isinstance(op, pypto.AddOp | pypto.MatmulOp) and op.parent is add.parent and value.has_one_use()):
            return []
        terms += [op] if isinstance(op, pypto.MatmulOp) else []
        pending += op.inputs if isinstance(op, pypto.AddOp) else []
    return terms[::-1]


@dataclass
class SumInMemory(RewritePattern):
    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.AddOp, rewriter: PatternRewriter, /) -> None:
        if op.result.first_use is None or not (terms := _terms_of(op)) or not can_share_an_accumulator(terms):
            return
        loop = next(iter(loops_around(op)), None)
        if loop is not None and self._wait_for_state(terms, loop):
            return
        store = op.result.get_user_of_unique_use()
        if isinstance(store, pypto.AssembleOp) and store.parent is op.parent:
            builder = IRBuilder.before(store, self.indices)
            buffer, offsets, adds = store.buffer, self.indices.exprs(store.offsets), bool(store.accumulate)
        elif loop is not None:
            builder, store = IRBuilder.before(op, self.indices), None
            buffer, offsets, adds = builder.alloc(builder.extents(op.result), terms[0].accumulator), None, False
        else:
            # Outside a loop the sum may be large, and is better made tile by tile beside the work that follows it.
            return
        for term in terms:
            builder.assemble(builder.clone(term).results[0], buffer, offsets, accumulate=adds or term is not terms[0])
        if store is None:
            op.result.replace_all_uses_with(builder.view(buffer))
        else:
            rewriter.erase(store)
        self._erase(op, rewriter)

    def _wait_for_state(self, terms: list[pypto.MatmulOp], loop: scf.ForOp) -> bool:
        """A product of the loop's state runs in a phase of its own, so that the next trip can start sooner."""
        sources = (layout_source(factor)[0].owner for term in terms for factor in term.operands)
        viewed = {root_of(source.buffer) for source in sources if isinstance(source, pypto.ViewOp)}
        return not viewed.isdisjoint(carried_buffers(loop, self.indices))

    def _erase(self, op: Operation, rewriter: PatternRewriter) -> None:
        parts = [value.owner for value in op.operands] if isinstance(op, pypto.AddOp) else []
        rewriter.erase(op)
        for part in parts:
            assert isinstance(part, Operation)
            self._erase(part, rewriter)


@dataclass(frozen=True)
class SumProductsPass(ModulePass):
    name = "pypto-sum-products"

    sum_products: bool = True
    """Without it, the vector cores add products up."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            if self.sum_products and not stages_in(function):
                walker = PatternRewriteWalker(SumInMemory(IndexAnalysis()), apply_recursively=False, walk_reverse=True)
                if walker.rewrite_region(function.body):
                    erase_dead_code(function)
