"""Ops on the lines along an axis, in terms of plain reductions and elementwise ops."""

from __future__ import annotations

import math

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i32
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from pypto.dialects import pypto
from pypto.dialects.elements import is_float, size_of, ui32
from pypto.dialects.pypto import Combiner
from pypto.lowering.analysis import index_expr
from pypto.lowering.analysis.index_expr import Expr, at_least
from pypto.lowering.analysis.instruction_table import REDUCTIONS, Strategy, strategy, widened_type
from pypto.lowering.decompose.axes import band, write_band
from pypto.lowering.decompose.elementwise import require_arithmetic
from pypto.lowering.decompose.integers import from_signed_order, in_signed_order
from pypto.lowering.decompose.pattern import Decomposition, replace, stored
from pypto.lowering.decompose.terms import Term, apply, exp, minimum, where
from pypto.lowering.rewriting.builder import IRBuilder

LONGEST = 2**31 - 1
"""Positions are i32."""


def _widened(op: pypto.AxisOp, source: Term) -> Term:
    return source.cast(widened_type(op, source.element)) if size_of(source.element) < 4 else source


class DecomposeReduce(Decomposition):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.ReduceOp, rewriter: PatternRewriter, /) -> None:
        if strategy(op, self.target.arch) not in (Strategy.WIDENED, Strategy.COMPOSITE):
            return
        source, combiner, axis = self.source(op, rewriter), op.combiner.data, op.axis.value.data
        require_arithmetic(op, source.element, self.target.arch)
        extremum = combiner in (Combiner.MAX, Combiner.MIN)
        if source.element != ui32:
            # Saturation turns the wide type's identity, which an empty line gives, into the narrow type's.
            saturate = extremum and not is_float(source.element)
            result = _widened(op, source).reduced(combiner, axis).cast(source.element, saturate=saturate)
        elif extremum:
            result = from_signed_order(in_signed_order(source).reduced(combiner, axis))
        else:
            result = source.bits.reduced(combiner, axis).bitcast(ui32)
        replace(rewriter, op, result)


class DecomposeSoftmax(Decomposition):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.SoftmaxOp, rewriter: PatternRewriter, /) -> None:
        source, axis = self.source(op, rewriter), op.axis.value.data
        x = source.cast(f32)
        weights = exp(x - x.reduced(Combiner.MAX, axis).spread_over(x))
        # A product takes half the time of a quotient. The sum is at least 1, so its reciprocal is finite.
        share = 1 / weights.reduced(Combiner.SUM, axis)
        replace(rewriter, op, (weights * share.spread_over(x)).cast(source.element))


class DecomposeArgReduce(Decomposition):
    """The least position that holds the extremum."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.ArgReduceOp, rewriter: PatternRewriter, /) -> None:
        source, axis = self.source(op, rewriter), op.axis.value.data
        x = _widened(op, source)
        positions, length = x.positions(axis), x.extents[axis]
        # A NaN makes the extremum NaN, which equals nothing.
        otherwise = where(x.differs(x), positions, LONGEST) if is_float(source.element) else LONGEST
        hits = where(x.equals(x.reduced(op.combiner.data, axis).spread_over(x)), positions, otherwise)
        first = hits.reduced(Combiner.MIN, axis)
        replace(rewriter, op, first if length.surely_at_least(1) else minimum(first, first.beside(length, i32)))


def bit_shifted(builder: IRBuilder, number: int, places: Expr) -> Expr:
    """`number << places`, which is at least `number`."""
    shifted = builder.value(arith.ShLIOp(builder.index(number), builder.index(places)))
    return index_expr.maximum(builder.indices.expr(shifted), number)


def steps_to_cover(length: Expr, factor: int) -> int:
    """How often 1 must be multiplied by `factor`, a power of two, to be sure of reaching `length`."""
    return math.ceil(max(int(min(length.upper_bound(), LONGEST)) - 1, 0).bit_length() / math.log2(factor))


class DecomposeScan(Decomposition):
    """Each pass combines every cell with the one at a distance, which doubles. Two buffers take turns."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.ScanOp, rewriter: PatternRewriter, /) -> None:
        source, axis = self.source(op, rewriter), op.axis.value.data
        x, builder, length = _widened(op, source), source.builder, source.extents[axis]
        running, spare = stored(builder, x.value), builder.alloc(x.extents, x.element)

        def combine(old: SSAValue, new: SSAValue, distance: Expr) -> None:
            done = index_expr.minimum(distance, length)
            earlier, later = (band(builder, old, axis, start, length - done) for start in (0, done))
            write_band(band(builder, old, axis, 0, done), new, axis, 0)
            write_band(apply(REDUCTIONS[op.combiner.data].combine, earlier, later), new, axis, done)

        with builder.loop(0, steps_to_cover(length, 4)) as step:
            distance = bit_shifted(builder, 1, 2 * step)
            with builder.when(Expr.of(1) if length.constant else at_least(length, distance + 1)):
                combine(running, spare, distance)
                combine(spare, running, 2 * distance)
        replace(rewriter, op, Term.of(builder, builder.view(running)).cast(source.element))
