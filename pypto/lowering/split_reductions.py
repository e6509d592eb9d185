"""`pypto-split-reductions`: makes a long reduction with few results into a loop that the cores can share."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from pypto.dialects import pypto
from pypto.dialects.annotations import target_of
from pypto.dialects.elements import size_of
from pypto.dialects.pypto import Combiner
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import minimum
from pypto.lowering.analysis.window import LayoutOp
from pypto.lowering.decompose.axes import band, replaced, write_band
from pypto.lowering.decompose.terms import Term, exp, where
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.target import Target

_SMALLEST_PART = 1 << 15
"""Elements. A smaller share of the work would not repay the second launch."""
_SMALLEST_SPLIT_NORM = 3 << 16
"""Elements on each core. Splitting a norm adds launches, and reads its rows again."""
_FEWEST_PARTS = 8
_ROW_BYTES = 512
"""How much of a contiguous axis one core takes at least."""


@dataclass
class SplitReduction(RewritePattern):
    indices: IndexAnalysis
    target: Target

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.ReduceOp, rewriter: PatternRewriter, /) -> None:
        parts = self._parts(op)
        if parts < _FEWEST_PARTS:
            return
        builder, axis = IRBuilder(rewriter, self.indices, op), op.axis.value.data
        length = pypto.shape_of(op.source)[axis]
        chunk = -(-length // parts)
        shape = replaced(builder.extents(op.source), axis, -(-length // chunk))
        softmax_sum = _sum_of_exponentials_below(op)
        partials = [builder.alloc(shape, pypto.element_type(op.result)) for _ in range(2 if softmax_sum else 1)]
        with builder.loop(0, shape[axis]) as part:
            # In the loop the producers fuse with the slice. Any other user computes them again.
            copies: dict[SSAValue, SSAValue] = {}
            for producer in _producers(op):
                builder.clone(producer, copies)
            x = band(
                builder, copies.get(op.source, op.source), axis, part * chunk, minimum(chunk, length - part * chunk)
            )
            write_band(reduced := x.reduced(op.combiner.data, axis), partials[0], axis, part)
            if softmax_sum:
                write_band(exp(x - reduced.spread_over(x)).reduced(Combiner.SUM, axis), partials[1], axis, part)
        each, *sums = (Term.of(builder, builder.view(partial)) for partial in partials)
        whole = each.reduced(op.combiner.data, axis)
        if softmax_sum:
            # Each part's sum is about its own maximum. That of a part which is all -inf is NaN, and counts as 0.
            rescaled = where(each.equals(-math.inf), 0, sums[0]) * exp(each - whole.spread_over(each))
            rewriter.replace(softmax_sum, [], [rescaled.reduced(Combiner.SUM, axis).value])
        rewriter.replace(op, [], [whole.value])

    def _parts(self, op: pypto.ReduceOp) -> int:
        """How many parts would fill the cores that the other axes leave idle."""
        shape, axis = pypto.shape_of(op.source), op.axis.value.data
        if min(shape) <= 0 or isinstance(op.parent_op(), scf.ForOp | pypto.StageOp):
            return 1
        element_bytes = size_of(pypto.element_type(op.source))
        busy = math.prod(shape[:axis]) * -(-math.prod(shape[axis + 1 :]) * element_bytes // _ROW_BYTES)
        if busy * 4 > self.target.vector_cores:
            return 1
        if math.prod(shape) < busy * _SMALLEST_SPLIT_NORM and _is_broadcast_again(op.result):
            return 1
        return min(self.target.vector_cores, math.prod(shape) // _SMALLEST_PART, shape[axis] // 16)


def _producers(op: pypto.ReduceOp) -> list[Operation]:
    """The ops that compute `op`'s operand cell by cell, in order."""
    wanted = {op.source.owner}
    found: list[Operation] = []
    previous = op.prev_op
    while previous is not None and wanted:
        if previous in wanted and isinstance(previous, pypto.ElementwiseOp | LayoutOp):
            found.append(previous)
            wanted |= {operand.owner for operand in previous.operands if pypto.is_tensor(operand)}
        wanted.discard(previous)
        previous = previous.prev_op
    return found[::-1]


def _sum_of_exponentials_below(peak: pypto.ReduceOp) -> pypto.ReduceOp | None:
    """If `peak` is `max(x)`, the `sum(exp(x - peak))` of a softmax, which can share its pass over `x`."""
    if peak.combiner.data != Combiner.MAX or pypto.element_type(peak.result) != f32:
        return None
    found: list[Operation] = [peak]
    for kind in (pypto.BroadcastOp, pypto.SubOp, pypto.ExpOp, pypto.ReduceOp):
        found = [use.operation for op in found for use in op.results[0].uses if isinstance(use.operation, kind)]
        found = [
            op
            for op in found
            if op.parent is peak.parent and (kind is not pypto.SubOp or op.operands[0] is peak.source)
        ]
    sums = (op for op in found if isinstance(op, pypto.ReduceOp) and op.combiner.data == Combiner.SUM)
    return next((op for op in sums if op.axis == peak.axis), None)


def _is_broadcast_again(value: SSAValue) -> bool:
    """Whether a result is spread over a tensor again, as in a norm."""
    pending, seen = [value], {value}
    while pending:
        for use in pending.pop().uses:
            if isinstance(user := use.operation, pypto.BroadcastOp):
                return True
            if isinstance(user, pypto.ElementwiseOp | LayoutOp) and user.result not in seen:
                seen.add(user.result)
                pending.append(user.result)
    return False


@dataclass(frozen=True)
class SplitReductionsPass(ModulePass):
    name = "pypto-split-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            pattern = SplitReduction(IndexAnalysis(), target_of(op))
            PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)
