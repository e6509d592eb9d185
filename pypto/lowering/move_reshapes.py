"""`pypto-move-reshapes`: moves reshapes across elementwise ops, toward the loads and stores that absorb them.

A reshape between two computations would otherwise send its operand through GM.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, TensorType
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from pypto.dialects import pypto
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import Expr
from pypto.lowering.analysis.iteration_space import only_moves_unit_axes
from pypto.lowering.analysis.window import layout_source, read_window
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import erase_dead_code

_MAX_COPIED_OPS = 16


@dataclass
class ReshapeTheLoads(RewritePattern):
    """A reshape of a short elementwise chain on views becomes that chain on reshaped views."""

    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.ReshapeOp, rewriter: PatternRewriter, /) -> None:
        if not _splits_a_stage(op, self.indices):
            return
        extents = self.indices.extents(op.result)
        chain: list[pypto.ElementwiseOp] = []
        pending = [op.source]
        while pending:
            if isinstance(producer := (value := pending.pop()).owner, pypto.ElementwiseOp):
                chain.append(producer)
                pending += filter(pypto.is_tensor, producer.operands)
            elif not _reshapes_freely(value, extents, self.indices):
                return
            if len(chain) > _MAX_COPIED_OPS:
                return
        builder = IRBuilder(rewriter, self.indices, op)
        reshaped: dict[SSAValue, SSAValue] = {}
        for producer in reversed(chain):
            if producer.result not in reshaped:
                operands = [reshaped.get(value) or _reshape(builder, value, extents) for value in producer.operands]
                reshaped[producer.result] = _redo(builder, producer, operands, extents)
        rewriter.replace(op, [], [reshaped.get(op.source) or _reshape(builder, op.source, extents)])


@dataclass
class ReshapeTheResult(RewritePattern):
    """An elementwise op on a reshaped computation happens before the reshape."""

    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.ElementwiseOp, rewriter: PatternRewriter, /) -> None:
        sources = {
            value: reshape.source
            for value in op.operands
            if isinstance(reshape := value.owner, pypto.ReshapeOp)
            and reshape.parent is op.parent
            and isinstance(reshape.source.owner, pypto.ElementwiseOp)
            and _splits_a_stage(reshape, self.indices)
        }
        shapes = {self.indices.extents(source) for source in sources.values()}
        if len(shapes) != 1:
            return
        (extents,) = shapes
        others = (value for value in op.operands if pypto.is_tensor(value) and value not in sources)
        if not all(_reshapes_freely(value, extents, self.indices) for value in others):
            return
        builder = IRBuilder(rewriter, self.indices, op)
        operands = [sources.get(value) or _reshape(builder, value, extents) for value in op.operands]
        rewriter.replace(op, [], [builder.reshape(_redo(builder, op, operands, extents), builder.extents(op.result))])


def _splits_a_stage(op: pypto.ReshapeOp, indices: IndexAnalysis) -> bool:
    return not only_moves_unit_axes(op, indices) and not isinstance(layout_source(op.source)[0].owner, pypto.ViewOp)


def _reshapes_freely(value: SSAValue, extents: Sequence[Expr], indices: IndexAnalysis) -> bool:
    source = layout_source(value)[0].owner
    if isinstance(source, pypto.ViewOp | pypto.MatmulOp):
        window = read_window(value, indices)
        return window is not None and window.reshaped(extents) is not None
    return isinstance(source, pypto.FullOp)


def _reshape(builder: IRBuilder, value: SSAValue, extents: Sequence[Expr]) -> SSAValue:
    if not pypto.is_tensor(value):
        return value
    if isinstance(full := layout_source(value)[0].owner, pypto.FullOp):
        return builder.value(pypto.FullOp(full.value, builder.sizes(extents), pypto.element_type(value)))
    return builder.reshape(value, extents)


def _redo(
    builder: IRBuilder, op: pypto.ElementwiseOp, operands: Sequence[SSAValue], extents: Sequence[Expr]
) -> SSAValue:
    """`op` on other operands. Its tile request is for the old axes, so it does not carry over."""
    shape = [DYNAMIC_INDEX if extent.constant is None else extent.constant for extent in extents]
    result_type = TensorType(pypto.element_type(op.result), shape)
    builder.location, builder.vec_tile = op.location, None
    return builder.value(type(op).create(operands=operands, result_types=[result_type], properties=dict(op.properties)))


@dataclass(frozen=True)
class MoveReshapesPass(ModulePass):
    name = "pypto-move-reshapes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            indices = IndexAnalysis()
            for pattern in (ReshapeTheLoads(indices), ReshapeTheResult(indices)):
                if PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body):
                    erase_dead_code(function)
