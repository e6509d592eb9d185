"""`pypto-merge-k-loops`: a loop that adds up the products of neighbouring slices of K is one matmul.

Its sums then stay in the accumulator, where each trip would have sent them through GM to a vector core.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from pypto.dialects import pypto
from pypto.lowering.analysis.accesses import root_of
from pypto.lowering.analysis.functions import host_functions, stages_in
from pypto.lowering.analysis.index_analysis import IndexAnalysis, varies_in
from pypto.lowering.analysis.index_expr import Expr, Variable, at_least, ceil_divide, equal
from pypto.lowering.analysis.window import box_window, read_window
from pypto.lowering.matmul.parts import remade
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import erase_dead_code, is_scalar_work
from pypto.lowering.simplify import forward_stores

_PARTS = (pypto.ViewOp, pypto.TransposeOp, pypto.MatmulOp, pypto.AddOp, pypto.AssembleOp, scf.IfOp, scf.YieldOp)


class _Update(NamedTuple):
    """A write of a product, or of what was there plus a product."""

    write: pypto.AssembleOp
    product: pypto.MatmulOp
    adds: bool


class _Factor(NamedTuple):
    """A view for all the trips, and the order of its axes in the product."""

    buffer: SSAValue
    offsets: list[Expr]
    extents: list[Expr]
    order: list[int]


class _Loop:
    def __init__(self, loop: scf.ForOp, indices: IndexAnalysis):
        self._loop, self._indices = loop, indices
        self.start, self.stop, self._step = indices.exprs((loop.lb, loop.ub, loop.step))
        index = indices.expr(loop.body.block.args[0]).atom
        assert isinstance(index, Variable)
        self._index = index

    def update(self) -> _Update | None:
        """What the whole loop does to its one destination, as if it made a single trip."""
        body = self._loop.body.block
        branches = [op for op in body.walk() if isinstance(op, scf.IfOp)]
        if not branches:
            update = self._update_in(body)
            return update if update and update.adds else None
        (branch, *others), is_first = branches, equal(Expr.of(self._index), self.start)
        if others or branch.results or not branch.false_region.blocks or self._writes(body):
            return None
        first, later = (self._update_in(region.block) for region in branch.regions)
        if self._indices.expr(branch.cond) == 1 - is_first:
            first, later = later, first
        elif self._indices.expr(branch.cond) != is_first:
            return None
        if not (first and later and later.adds) or first.adds or self._windows(first) != self._windows(later):
            return None
        return first

    def _update_in(self, block: Block) -> _Update | None:
        if len(writes := self._writes(block)) != 1:
            return None
        (write,), indices = writes, self._indices
        product, adds = write.source.owner, bool(write.accumulate)
        if isinstance(product, pypto.AddOp) and not adds:
            old, product = sorted(
                (value.owner for value in product.inputs), key=lambda op: isinstance(op, pypto.MatmulOp)
            )
            adds = (
                isinstance(old, pypto.ViewOp)
                and self._loop.is_ancestor(old)
                and box_window(old, indices) == box_window(write, indices)
            )
            if not adds:
                return None
        if not isinstance(product, pypto.MatmulOp) or not product.gives_plain_sums or product.scales:
            return None
        box = (*indices.exprs(write.offsets), *indices.extents(write.source), *indices.extents(write.buffer))
        return _Update(write, product, adds) if all(map(self._is_invariant, box)) else None

    def _windows(self, update: _Update) -> list[object]:
        factors = (read_window(value, self._indices) for value in update.product.operands)
        return [box_window(update.write, self._indices), *factors]

    @staticmethod
    def _writes(block: Block) -> list[pypto.AssembleOp]:
        return [op for op in block.ops if isinstance(op, pypto.AssembleOp)]

    def factor(self, value: SSAValue, k_axis: int, written: SSAValue) -> _Factor | None:
        """None unless each trip's view starts along K where the one before ended."""
        order = list(range(pypto.rank_of(value)))
        while isinstance(view := value.owner, pypto.TransposeOp):
            order, value = [view.permutation.get_values()[axis] for axis in order], view.source
        if not (isinstance(view, pypto.ViewOp) and self._loop.is_ancestor(view)):
            return None
        if root_of(view.buffer) is root_of(written):
            return None
        offsets, extents = list(self._indices.exprs(view.offsets)), list(self._indices.extents(value))
        axis = order[k_axis]
        offset, extent = offsets[axis], extents[axis]
        earlier = Expr.of(self._indices.variable(None, self.start, self.stop - self._step - 1))
        gap = self._at(offset, earlier + self._step) - self._at(offset + extent, earlier)
        last = self.start + (ceil_divide(self.stop - self.start, self._step) - 1) * self._step
        offsets[axis] = self._at(offset, self.start)
        extents[axis] = self._at(offset + extent, last) - offsets[axis]
        box = (*offsets, *extents, *self._indices.extents(view.buffer))
        fits = gap.surely_at_least(0) and gap.surely_at_most(0) and all(map(self._is_invariant, box))
        return _Factor(view.buffer, offsets, extents, order) if fits else None

    def _at(self, expr: Expr, index: Expr) -> Expr:
        return expr.substitute({self._index: index})

    def _is_invariant(self, expr: Expr) -> bool:
        return not varies_in(self._loop, expr)

    def outside(self, buffer: SSAValue, builder: IRBuilder) -> SSAValue:
        """A name for `buffer` that outlives the loop."""
        if not self._loop.is_ancestor(buffer.owner):
            return buffer
        sizes = builder.sizes(builder.extents(buffer))
        return builder.value(pypto.AliasOp(root_of(buffer), sizes, pypto.element_type(buffer)))


@dataclass
class MergeTrips(RewritePattern):
    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        if op.iter_args or not all(isinstance(inner, _PARTS) or is_scalar_work(inner) for inner in op.body.walk()):
            return
        loop = _Loop(op, self.indices)
        if not self.indices.expr(op.step).surely_at_least(1) or (update := loop.update()) is None:
            return
        write, product, adds = update
        if product.schedule.resident not in (None, (1, 1)):
            # The user keeps a factor in L1 for one trip's K. That of all the trips may not fit.
            return
        lhs, rhs = loop.factor(product.lhs, -1, write.buffer), loop.factor(product.rhs, -2, write.buffer)
        if not (lhs and rhs) or lhs.extents[lhs.order[-1]] != rhs.extents[rhs.order[-2]]:
            return
        builder, offsets = IRBuilder(rewriter, self.indices, product), self.indices.exprs(write.offsets)
        with builder.when(at_least(loop.stop, loop.start + 1)):
            factors = [
                builder.transpose(builder.view(loop.outside(x.buffer, builder), x.offsets, x.extents), x.order)
                for x in (lhs, rhs)
            ]
            sums = remade(builder, product, factors, product.epilogue)
            builder.stand_for(write)
            buffer = loop.outside(write.buffer, builder)
            if adds and not write.accumulate:
                sums = builder.value(pypto.AddOp(builder.view(buffer, offsets, builder.extents(sums)), sums))
            builder.assemble(sums, buffer, offsets, accumulate=bool(write.accumulate))
        rewriter.erase(op)


@dataclass(frozen=True)
class MergeKLoopsPass(ModulePass):
    name = "pypto-merge-k-loops"

    merge_k_loops: bool = True
    """Without it, such a loop runs as it is written."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op) if self.merge_k_loops else ():
            indices = IndexAnalysis()
            walker = PatternRewriteWalker(MergeTrips(indices), apply_recursively=False, walk_regions_first=True)
            if not stages_in(function) and walker.rewrite_region(function.body):
                # What starts and what follows the sum now meet the matmul, and may fold into it.
                forward_stores(function.body.block, indices)
                erase_dead_code(function)
