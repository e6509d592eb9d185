"""Every `topk` in terms of the one that the vector unit has: the largest f32s of lines that fit on chip."""

from __future__ import annotations

import math
from collections.abc import Iterator

from xdsl.dialects.builtin import f32, i32
from xdsl.pattern_rewriter import PatternRewriter, op_type_rewrite_pattern

from pypto.dialects import pypto
from pypto.dialects.elements import is_float, is_unsigned, size_of
from pypto.lowering.analysis import index_expr
from pypto.lowering.analysis.index_expr import Expr, Index, at_least, ceil_divide
from pypto.lowering.analysis.instruction_table import longest_sort
from pypto.lowering.decompose.axes import band, write_band
from pypto.lowering.decompose.integers import shift_in_zeros
from pypto.lowering.decompose.long_integers import split
from pypto.lowering.decompose.pattern import Decomposition, replace
from pypto.lowering.decompose.reductions import bit_shifted, steps_to_cover
from pypto.lowering.decompose.terms import Term, where


class DecomposeTopK(Decomposition):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.TopKOp, rewriter: PatternRewriter, /) -> None:
        source, k = self.source(op, rewriter), self.indices.extents(op.values)[-1]
        longest = longest_sort(self.target)
        if op.smallest is None and source.element == f32:
            if source.extents[-1].upper_bound() <= longest:
                return
            few = k.upper_bound() <= longest // 2
            values, order = _by_tournament(source, k, longest) if few else _by_exchanges(source, k, longest)
        elif op.smallest is None and size_of(source.element) < 4:
            values, order = _largest(source.cast(f32), k)
        else:
            order = _order_by_digits(source, k, smallest=op.smallest is not None)
            values = _picked(source, order)
        replace(rewriter, op, values.cast(source.element), order)


def _largest(keys: Term, k: Index) -> tuple[Term, Term]:
    op = keys.builder.emit(pypto.TopKOp(keys.value, keys.builder.sizes([k])[0]))
    return Term.of(keys.builder, op.values), Term.of(keys.builder, op.indices)


def _picked(source: Term, order: Term) -> Term:
    return source.emit(pypto.GatherOp(source.value, order.value, len(source.extents) - 1))


def _reversed_floats(x: Term) -> Term:
    """f32s in the opposite order. Each negated number moves up one step, to leave -inf free for NaN."""
    negated = (0 - x).bits
    return where(x.equals(x), (negated + (negated >> 31 | 1)).bitcast(f32), -math.inf)


def _digits(x: Term) -> Iterator[Term]:
    """Pieces of an integer that f32 holds exactly, the least significant first."""
    shift = shift_in_zeros if is_unsigned(x.element) else Term.__rshift__
    if size_of(x.element) == 8:
        low, high = split(x)
        yield from (low & 0xFFFFF, shift_in_zeros(low, 20) | ((high & 0xFFF) << 12), shift(high, 12))
    else:
        yield from (x.bits & 0xFFFF, shift(x.bits, 16)) if size_of(x.element) == 4 else (x,)


def _order_by_digits(x: Term, k: Expr, smallest: bool) -> Term:
    """A radix sort: the sorts are stable, so each keeps the order of those before it among its ties."""
    if is_float(x.element):
        keys = [_reversed_floats(x.cast(f32)) if smallest else x.cast(f32)]
    else:
        keys = [-digit.cast(f32) if smallest else digit.cast(f32) for digit in _digits(x)]
    counts = [*[x.extents[-1]] * (len(keys) - 1), k]
    order = _largest(keys[0], counts[0])[1]
    for key, count in zip(keys[1:], counts[1:], strict=True):
        order = _picked(order, _largest(_picked(key, order), count)[1])
    return order


class _LongLines:
    """Keys and the positions that they came from, in buffers whose lines are padded with keys that sort last."""

    def __init__(self, source: Term, capacity: Expr):
        self.builder = builder = source.builder
        self.rows = source.extents[:-1]
        self.axis, extents = len(self.rows), [*self.rows, capacity]
        self.keys, self.positions = builder.alloc(extents, f32), builder.alloc(extents, i32)
        write_band(source, self.keys, self.axis, 0)
        builder.assemble(builder.iota(extents, self.axis), self.positions)

    def pad(self, start: Expr, stop: Expr) -> None:
        padding = self.builder.full(-math.inf, [*self.rows, index_expr.maximum(stop - start, 0)], f32)
        write_band(Term.of(self.builder, padding), self.keys, self.axis, start)

    def sort_groups(self, start: Index, groups: Expr, width: Index, kept: Index) -> None:
        """Replace consecutive groups from `start` on by the `kept` largest of each, side by side."""
        builder = self.builder
        keys, positions = (
            Term.of(builder, builder.reshape(part.value, [*self.rows, groups, width]))
            for part in self.read(start, groups * width)
        )
        values, order = _largest(keys, kept)
        for part, buffer in ((values, self.keys), (_picked(positions, order), self.positions)):
            write_band(
                Term.of(builder, builder.reshape(part.value, [*self.rows, groups * kept])), buffer, self.axis, start
            )

    def read(self, start: Index, length: Index) -> tuple[Term, Term]:
        keys, positions = (band(self.builder, b, self.axis, start, length) for b in (self.keys, self.positions))
        return keys, positions


def _by_tournament(source: Term, k: Expr, longest: int) -> tuple[Term, Term]:
    """A line is lists of k or a little more. In each round, as many as fit on chip compete to become one."""
    builder, length = source.builder, source.extents[-1]
    size = 1 << (max(int(k.upper_bound()), 8) - 1).bit_length()
    fan_in = longest // size
    entrants = index_expr.maximum(ceil_divide(length, size), 2)
    lines = _LongLines(source, (entrants + fan_in) * size)
    lines.pad(length, entrants * size)
    with builder.loop(0, steps_to_cover(entrants, fan_in)) as round:
        lists = ceil_divide(entrants, bit_shifted(builder, 1, round * (fan_in.bit_length() - 1)))
        with builder.when(at_least(lists, 2)):
            rivals, groups = index_expr.minimum(lists, fan_in), ceil_divide(lists, fan_in)
            lines.pad(lists * size, groups * rivals * size)
            lines.sort_groups(0, groups, rivals * size, size)
    return lines.read(0, k)


def _by_exchanges(source: Term, k: Expr, longest: int) -> tuple[Term, Term]:
    """Odd-even transposition sort of blocks. Only neighbours are sorted together, which keeps it stable."""
    builder, length = source.builder, source.extents[-1]
    block = index_expr.clamp(ceil_divide(length, 2), 1, longest // 2)
    pairs = ceil_divide(length, longest)
    capacity = (2 * pairs + 1) * block
    lines = _LongLines(source, capacity)
    lines.pad(length, capacity)
    with builder.loop(0, 2 * pairs) as round:
        lines.sort_groups(index_expr.remainder(round, 2) * block, pairs, 2 * block, 2 * block)
    return lines.read(0, k)
