"""`pypto-split-concats`: does the arithmetic on a concat to each of its pieces, so that they are joined only in GM.

A reshape that merges a short axis which strides cannot, as in de-interleaving, counts as a concat of its slices.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from pypto.dialects import pypto
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ZERO, Expr
from pypto.lowering.analysis.iteration_space import LANES, joins_single_slices
from pypto.lowering.analysis.window import matching_axes, read_window
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import erase_dead_code
from pypto.lowering.rewriting.parts import Box, Parts

_MOST_PIECES = 4
_MOST_OPS = 64
_SINKS = (
    *(pypto.AssembleOp, pypto.IndexedWriteOp, pypto.MatmulOp),
    *(pypto.ConcatOp, pypto.ReshapeOp, pypto.TransposeOp),
)
"""The users for which a result is likely to be stored anyway."""


class Seams(NamedTuple):
    axis: int
    at: tuple[Expr, ...]
    """Where each piece starts, and where the last one ends."""


def seams_of(value: SSAValue, indices: IndexAnalysis) -> Seams | None:
    op = value.owner
    if isinstance(op, pypto.ConcatOp) and len(op.inputs) <= _MOST_PIECES and not joins_single_slices(op):
        axis = op.axis.value.data
        return Seams(axis, tuple(accumulate((indices.extents(part)[axis] for part in op.inputs), initial=ZERO)))
    if isinstance(op, pypto.ReshapeOp) and isinstance(op.source.owner, pypto.TransposeOp):
        old, new = indices.extents(op.source), indices.extents(value)
        for merged, into in matching_axes(old, new) if read_window(value, indices) is None else ():
            if len(merged) == 2 and len(into) == 1 and (count := old[merged[0]].constant or 0) in LANES:
                return Seams(into[0], tuple(old[merged[1]] * piece for piece in range(count + 1)))
    return None


@dataclass
class ComputeEachPiece(RewritePattern):
    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.ElementwiseOp, rewriter: PatternRewriter, /) -> None:
        if not all(isinstance(use.operation, _SINKS) for use in op.result.uses):
            return
        chain = _private_chain(op)
        found = {seams_of(value, self.indices) for member in chain for value in member.operands} - {None}
        if len(found) != 1 or (seams := found.pop()) is None:
            return
        builder, extents = IRBuilder(rewriter, self.indices, op), self.indices.extents(op.result)
        boxes = [Box.whole(extents).along(seams.axis, start, end - start) for start, end in pairwise(seams.at)]
        parts = Parts(chain, [(op.result, box) for box in boxes], self.indices)
        parts.build(builder)
        pieces = [parts.part(op.result, box, builder) for box in boxes]
        rewriter.replace(op, [], [builder.value(pypto.ConcatOp(pieces, builder.sizes(extents), seams.axis))])


def _private_chain(last: pypto.ElementwiseOp) -> list[Operation]:
    """The elementwise ops that nothing but `last` depends on, in an order in which they can run."""
    chain: list[Operation] = [last]
    for member in chain:
        for value in member.operands:
            op = value.owner
            is_new = isinstance(op, pypto.ElementwiseOp) and op.parent is last.parent and op not in chain
            if is_new and len(chain) < _MOST_OPS and all(use.operation in chain for use in value.uses):
                assert isinstance(op, Operation)
                chain.append(op)
    return chain[::-1]


@dataclass
class SliceThePiece(RewritePattern):
    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.SliceOp, rewriter: PatternRewriter, /) -> None:
        if (seams := seams_of(op.source, self.indices)) is None:
            return
        joined, axis = op.source.owner, seams.axis
        box = Box(tuple(self.indices.exprs(op.offsets)), self.indices.extents(op.result))
        first, length = box.offsets[axis], box.extents[axis]
        builder = IRBuilder(rewriter, self.indices, op)
        for number, (start, end) in enumerate(pairwise(seams.at)):
            if isinstance(joined, pypto.ConcatOp):
                if first.surely_at_least(start) and (first + length).surely_at_most(end):
                    piece = builder.slice(joined.inputs[number], *box.along(axis, first - start, length))
                    return rewriter.replace(op, [], [piece])
            elif (first, length) == (start, end - start):
                assert isinstance(joined, pypto.ReshapeOp)
                if (parts := Parts([joined], [(op.source, box)], self.indices)).steps:
                    parts.build(builder)
                    return rewriter.replace(op, [], [parts.part(op.source, box, builder)])


@dataclass(frozen=True)
class SplitConcatsPass(ModulePass):
    name = "pypto-split-concats"

    split_concats: bool = True
    """Without it, a concat that feeds arithmetic goes through GM."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op) if self.split_concats else ():
            indices = IndexAnalysis()
            if any(seams_of(value, indices) for nested in function.walk() for value in nested.results):
                for pattern in (ComputeEachPiece(indices), SliceThePiece(indices)):
                    PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body)
                    erase_dead_code(function)
