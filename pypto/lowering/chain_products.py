"""`pypto-sum-products` and `pypto-chain-products`: a sum of matmuls is built up in one accumulator.

The first pass, before fusion, has each later term add itself to the first in memory. The second joins such stages.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pypto
from pypto.lowering.accesses import accesses_within, root_of
from pypto.lowering.builder import IRBuilder
from pypto.lowering.cleanup import erase_dead_code
from pypto.lowering.dependence import carried_buffers
from pypto.lowering.functions import host_functions, stages_in
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.scheduling.flow import ancestors
from pypto.lowering.window import layout_source, write_window

_MOST_TERMS = 32


def _is_plain(op: pypto.MatmulOp) -> bool:
    return op.gives_plain_sums and not op.scales


def _are_alike(terms: list[pypto.MatmulOp]) -> bool:
    """Whether one schedule can serve them all."""
    keys = [(pypto.element_type(op.lhs), op.schedule, op.attributes.get(pypto.CUBE_TILE)) for op in terms]
    return len(terms) <= _MOST_TERMS and all(map(_is_plain, terms)) and all(key == keys[0] for key in keys)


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
        if op.result.first_use is None or not (terms := _terms_of(op)) or not _are_alike(terms):
            return
        loop = next((outer for outer in ancestors(op) if isinstance(outer, scf.ForOp)), None)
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
        return same_cells and _are_alike(_products_in(earlier) + _products_in(stage))


def _products_in(stage: pypto.StageOp) -> list[pypto.MatmulOp]:
    return [op for op in stage.body.block.ops if isinstance(op, pypto.MatmulOp)]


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


@dataclass(frozen=True)
class ChainProductsPass(ModulePass):
    name = "pypto-chain-products"

    chain_products: bool = True
    """Without it, each product that is added to another has a store of its own."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op) if self.chain_products else ():
            pattern = JoinTheStageBefore(IndexAnalysis())
            PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)
