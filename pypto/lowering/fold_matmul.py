"""`pypto-fold-matmul`: gives a matmul the work around it that the cube core can do on the way.

Nothing is folded that would skip or add a rounding to a declared dtype.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, ModuleOp, TensorType, bf16, f16, f32, i32, i64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

from pypto.dialects import pypto
from pypto.dialects.elements import is_float, ui64
from pypto.lowering.analysis.accesses import accesses_within, root_of
from pypto.lowering.analysis.functions import host_functions, stages_in
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import Expr, product
from pypto.lowering.analysis.window import box_window, layout_source, read_window
from pypto.lowering.matmul.parts import remade
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import erase_dead_code

OpT = TypeVar("OpT", bound=Operation)
_TO_NEAREST = (pypto.Rounding.NONE, pypto.Rounding.RINT)


def _feeding(user: Operation, value: SSAValue, kind: type[OpT]) -> OpT | None:
    """The op that makes `value`, if it is of that kind and works for `user` alone."""
    op = value.owner
    return op if isinstance(op, kind) and op.parent is user.parent and value.has_one_use() else None


def _number(value: SSAValue) -> float | None:
    op = value.owner
    return (
        op.value.value.data
        if isinstance(op, arith.ConstantOp) and isinstance(op.value, FloatAttr | IntegerAttr)
        else None
    )


def _either_way(op: pypto.ElementwiseOp) -> list[tuple[SSAValue, SSAValue]]:
    return [(op.inputs[0], op.inputs[1]), (op.inputs[1], op.inputs[0])]


def _rectified(op: Operation) -> SSAValue | None:
    """The operand of a ReLU, however it is spelled."""
    if isinstance(op, pypto.MaximumOp):
        return next((value for value, other in _either_way(op) if _number(other) == 0), None)
    return op.inputs[0] if isinstance(op, pypto.ReluOp) else None


def _gives_sums(op: pypto.MatmulOp) -> bool:
    return pypto.element_type(op.result) == op.accumulator


@dataclass
class _Fold(RewritePattern):
    indices: IndexAnalysis
    written: set[SSAValue]

    def row(self, op: Operation, value: SSAValue, source: SSAValue, rewriter: PatternRewriter) -> SSAValue | None:
        """If `value` repeats one row of an input: that row, with `source` in place of what `value` rearranges."""
        window, view = read_window(value, self.indices), layout_source(source)[0].owner
        if window is None or not isinstance(view, pypto.ViewOp) or root_of(view.buffer) in self.written:
            return None
        *batch, rows, columns = window.extents
        if rows == 0 or not (window.strides[-2] == 0 or rows == 1) or not window.is_contiguous_along(-1):
            return None
        builder = IRBuilder(rewriter, self.indices, op)
        for layout in layout_source(value)[1]:
            type = TensorType(pypto.element_type(source), pypto.shape_of(layout.result))
            operands = [source if operand is layout.source else operand for operand in layout.operands]
            source = builder.value(
                layout.create(operands=operands, result_types=[type], properties={**layout.properties})
            )
        return builder.slice(source, [0] * len(window.extents), [*batch, 1, columns])

    def replace(
        self, op: Operation, matmul: pypto.MatmulOp, epilogue: pypto.Epilogue, rewriter: PatternRewriter
    ) -> None:
        builder = IRBuilder(rewriter, self.indices, matmul)
        factors = [matmul.lhs, matmul.rhs, *matmul.scales]
        rewriter.replace(op, [], [remade(builder, matmul, factors, epilogue, pypto.element_type(op.results[0]))])


class FoldBias(_Fold):
    """The first product of each sum starts from the bias. Zeros need not be added."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.AddOp, rewriter: PatternRewriter, /) -> None:
        for sums, addend in _either_way(op):
            matmul = _feeding(op, sums, pypto.MatmulOp)
            if not (matmul and matmul.gives_plain_sums and pypto.is_tensor(addend)):
                continue
            source = layout_source(addend)[0]
            if isinstance(source.owner, pypto.FullOp) and _number(source.owner.value) == 0:
                return rewriter.replace(op, [], [sums])
            if (
                isinstance(cast := source.owner, pypto.CastOp)
                and cast.operand_element in (f16, bf16)
                and is_float(matmul.accumulator)
            ):
                source = cast.inputs[0]
            if bias := self.row(op, addend, source, rewriter):
                return self.replace(op, matmul, pypto.Epilogue(bias), rewriter)


class FoldRelu(_Fold):
    """It commutes with rounding."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (value := _rectified(op)) and (matmul := _feeding(op, value, pypto.MatmulOp)):
            self.replace(op, matmul, matmul.epilogue._replace(relu=True), rewriter)


class FoldCast(_Fold):
    """The store rounds the sums to a narrower float; or scales them, perhaps rectifies them, and quantises them."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.CastOp, rewriter: PatternRewriter, /) -> None:
        element, matmul = pypto.element_type(op.result), _feeding(op, op.inputs[0], pypto.MatmulOp)
        if not _rounds_as_a_store(op):
            return
        if matmul and _gives_sums(matmul) and op.operand_element == f32 and element in (f16, bf16):
            self.replace(op, matmul, matmul.epilogue, rewriter)
        elif matmul:
            self._fold_scaled(op, op.inputs[0], None, False, rewriter)
        elif step := _feeding(op, op.inputs[0], pypto.ElementwiseOp):
            scaled = _rectified(step)
            scaling = _feeding(op, scaled or step.result, pypto.MulOp)
            for sums, factor in _either_way(scaling) if scaling and scaling.operand_element == f32 else ():
                if self._fold_scaled(op, sums, factor, scaled is not None, rewriter):
                    return

    def _fold_scaled(
        self, op: pypto.CastOp, sums: SSAValue, factor: SSAValue | None, relu: bool, rewriter: PatternRewriter
    ) -> bool:
        if (
            (widening := _feeding(op, sums, pypto.CastOp))
            and widening.operand_element == i32
            and _rounds_as_a_store(widening)
        ):
            sums = widening.inputs[0]
        matmul = _feeding(op, sums, pypto.MatmulOp)
        if not (
            matmul and _gives_sums(matmul) and pypto.element_type(op.result) in pypto.SCALED_RESULTS[matmul.accumulator]
        ):
            return False
        epilogue = matmul.epilogue._replace(relu=relu or matmul.epilogue.relu)
        # The store rectifies last, which is the same as before the scale only if that is positive.
        scale = 1.0 if factor is None else _number(factor)
        if scale is not None and pypto.store_scale(scale) == scale and (scale > 0 or not matmul.relu):
            epilogue = epilogue._replace(scale=scale)
        elif factor and not matmul.relu and not matmul.scales and (row := self._channel_scales(op, factor, rewriter)):
            epilogue = epilogue._replace(channel_scales=row)
        else:
            return False
        self.replace(op, matmul, epilogue, rewriter)
        return True

    def _channel_scales(self, op: Operation, factor: SSAValue, rewriter: PatternRewriter) -> SSAValue | None:
        """The 64-bit integers whose low halves are `factor`, which is how the store takes a scale for each column."""
        bitcast = layout_source(factor)[0].owner
        cast = bitcast.inputs[0].owner if isinstance(bitcast, pypto.BitcastOp) else None
        if not isinstance(cast, pypto.CastOp) or cast.saturate or cast.operand_element not in (i64, ui64):
            return None
        return None if is_float(pypto.element_type(cast.result)) else self.row(op, factor, cast.inputs[0], rewriter)


def _rounds_as_a_store(op: pypto.CastOp) -> bool:
    rounding = op.rounding.data
    if is_float(pypto.element_type(op.result)):
        return rounding in _TO_NEAREST
    return op.saturate is not None and (rounding is pypto.Rounding.RINT or not is_float(op.operand_element))


@dataclass
class AddInTheStore(RewritePattern):
    """`c[...] += a @ b` becomes an atomic store, so that `c` never passes through a vector core."""

    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.AssembleOp, rewriter: PatternRewriter, /) -> None:
        add = _feeding(op, op.source, pypto.AddOp)
        for sums, addend in _either_way(add) if add and not op.accumulate else ():
            matmul, view = _feeding(op, sums, pypto.MatmulOp), _feeding(op, addend, pypto.ViewOp)
            if not (matmul and view and self._updates_in_place(op, view)) or matmul.epilogue.is_scaled:
                continue
            builder = IRBuilder(rewriter, self.indices, op)
            builder.assemble(sums, op.buffer, self.indices.exprs(op.offsets), accumulate=True)
            return rewriter.erase(op)

    def _updates_in_place(self, write: pypto.AssembleOp, view: pypto.ViewOp) -> bool:
        """And nothing nearby has the buffer's values on chip anyway."""
        if box_window(view, self.indices) != box_window(write, self.indices):
            return False
        assert write.parent is not None
        root = root_of(write.buffer)
        nearby = (access for op in write.parent.ops for access in accesses_within(op, self.indices))
        return all(access.op in (write, view) for access in nearby if access.root is root)


@dataclass
class MergeBatchIntoRows(RewritePattern):
    """Matrices that are all multiplied by the same one are stacked, so that a tile may span several of them."""

    indices: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.MatmulOp, rewriter: PatternRewriter, /) -> None:
        *batch, m, n = extents = self.indices.extents(op.result)
        stacked = [op.lhs, *op.scales[:1]]
        shared = [value for value in (op.rhs, *op.scales[1:], op.bias, op.channel_scales) if value is not None]
        kept = len(batch)
        while kept and all(self._repeats(value, kept - 1) for value in shared):
            kept -= 1
        leading, rows = batch[:kept], product([*batch[kept:], m])
        if rows in (m, 0) or not all(self._can_stack(value, [*leading, rows]) for value in stacked):
            return
        store = op.result.get_user_of_unique_use()
        if isinstance(store, pypto.AssembleOp) and not box_window(store, self.indices).reshaped([*leading, rows, n]):
            return
        builder = IRBuilder(rewriter, self.indices, op)

        def stack(value: SSAValue) -> SSAValue:
            return builder.reshape(value, [*leading, rows, builder.extents(value)[-1]])

        def first(value: SSAValue) -> SSAValue:
            matrix = builder.extents(value)[-2:]
            one = builder.slice(value, [0] * len(extents), [*leading, *[1] * (len(batch) - kept), *matrix])
            return builder.reshape(one, [*leading, *matrix])

        factors = [(first if index % 2 else stack)(value) for index, value in enumerate((op.lhs, op.rhs, *op.scales))]
        merged = remade(builder, op, factors, op.epilogue.with_rows(first))
        rewriter.replace(op, [], [builder.reshape(merged, extents)])

    def _repeats(self, value: SSAValue, axis: int) -> bool:
        window = read_window(value, self.indices)
        return window is not None and (window.strides[axis] == 0 or window.extents[axis] == 1)

    def _can_stack(self, value: SSAValue, leading: Sequence[Expr]) -> bool:
        window = read_window(value, self.indices)
        return window is not None and window.reshaped([*leading, window.extents[-1]]) is not None


@dataclass(frozen=True)
class FoldMatmulPass(ModulePass):
    name = "pypto-fold-matmul"

    fold_epilogues: bool = True
    """Without it, the vector cores do all that follows a product."""
    merge_batches: bool = True
    """Without it, each matrix of a batch has tiles of its own."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            ops = list(function.walk())
            if not any(isinstance(nested, pypto.MatmulOp) for nested in ops) or stages_in(function):
                continue
            indices = IndexAnalysis()
            written = {root_of(nested.buffer) for nested in ops if isinstance(nested, pypto.WriteOp | pypto.StoreOp)}
            patterns: list[RewritePattern] = []
            if self.fold_epilogues:
                folds = [fold(indices, written) for fold in (FoldBias, FoldRelu, FoldCast)]
                patterns.append(GreedyRewritePatternApplier([*folds, AddInTheStore(indices)], dce_enabled=False))
            if self.merge_batches:
                patterns.append(MergeBatchIntoRows(indices))
            for pattern in patterns:
                if PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body):
                    erase_dead_code(function)
