"""64-bit integers as pairs of 32-bit words.

No instruction writes a high word. But pieces of up to 24 bits pass through f32 exactly, and can be scaled there.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i32, i64
from xdsl.ir import Attribute

from pypto.dialects import pypto
from pypto.dialects.elements import is_unsigned
from pypto.dialects.pypto import Predicate
from pypto.lowering.decompose.integers import in_signed_order, shift_in_zeros
from pypto.lowering.decompose.terms import Expansions, Term, compare, where


class Words(NamedTuple):
    low: Term
    high: Term


def split(x: Term) -> Words:
    x, builder = x.bitcast(i64), x.builder
    if x.constant is not None:
        return Words(x.beside(x.constant, i32), x.beside(x.constant >> 32, i32))
    if not x.is_tensor:
        upper = builder.value(arith.ShRSIOp(x.value, builder.scalar(32, i64)))
        halves = (builder.value(arith.TruncIOp(value, i32)) for value in (x.value, upper))
        return Words(*(Term(builder, half, i32, x.shaped_like) for half in halves))
    if isinstance(cast := x.value.owner, pypto.CastOp) and cast.operand_element == i32:
        low = Term.of(builder, cast.operands[0])
        return Words(low, low >> 31)
    return Words(x.cast(i32), (x >> 32).cast(i32))


def join(words: Words, element: Attribute) -> Term:
    def placed(piece: Term, shift: int) -> Term:
        return (piece.cast(f32) * 2.0**shift).cast(i64)

    low, high = words
    middle = shift_in_zeros(low, 20) | ((high & 0xFFF) << 12)
    return ((low & 0xFFFFF).cast(i64) | placed(middle, 20) | placed(high >> 12, 44)).bitcast(element)


def _carry(a: Term, b: Term, total: Term) -> Term:
    """1 where `a + b`, which wrapped to `total`, carried out of the top bit."""
    return shift_in_zeros((a & b) | ((a | b) & ~total), 31)


def _add(a: Words, b: Words) -> Words:
    low = a.low + b.low
    return Words(low, a.high + b.high + _carry(a.low, b.low, low))


def _subtract(a: Words, b: Words) -> Words:
    low = a.low - b.low
    return Words(low, a.high - b.high - _carry(low, b.low, a.low))


def _multiply(a: Words, b: Words) -> Words:
    (a0, a1), (b0, b1) = ((word & 0xFFFF, shift_in_zeros(word, 16)) for word in (a.low, b.low))
    first = a1 * b0 + shift_in_zeros(a0 * b0, 16)
    second = a0 * b1 + (first & 0xFFFF)
    overflow = a1 * b1 + shift_in_zeros(first, 16) + shift_in_zeros(second, 16)
    return Words(a.low * b.low, overflow + a.low * b.high + a.high * b.low)


def _on_words(function: Callable[[Words, Words], Words]) -> Callable[[Term, Term], Term]:
    return lambda a, b: join(function(split(a), split(b)), a.element)


def _shift_left(x: Term, by: Term) -> Term:
    if not 0 < (count := by.constant) < 64:
        return x.beside(0) if count else x
    low, high = split(x)
    if count >= 32:
        return join(Words(low.beside(0), low << count - 32), x.element)
    return join(Words(low << count, (high << count) | shift_in_zeros(low, 32 - count)), x.element)


def _shift_right(x: Term, by: Term) -> Term:
    if not (count := by.constant if 0 <= by.constant < 64 else 64):
        return x
    low, high = split(x)
    shift = shift_in_zeros if is_unsigned(x.element) else operator.rshift
    if count >= 32:
        return join(Words(shift(high, count - 32), shift(high, 32)), x.element)
    return join(Words(shift_in_zeros(low, count) | (high << 32 - count), shift(high, count)), x.element)


def _ordered(predicate: Predicate, a: Words, b: Words, unsigned: bool) -> Term:
    """Compare the high words, or where those are equal the low ones."""
    tied = a.high.equals(b.high)
    lhs, rhs = (where(tied, in_signed_order(x.low), in_signed_order(x.high) if unsigned else x.high) for x in (a, b))
    return compare(predicate, lhs, rhs)


def compare_long(predicate: Predicate, a: Term, b: Term) -> Term:
    if a.element == i64 and b.constant is not None and abs(b.constant) < 2**31 - 1:
        return compare(predicate, a.cast(i32, saturate=True), b.constant)
    return _ordered(predicate, split(a), split(b), is_unsigned(a.element))


def _select(condition: Term, a: Words, b: Words, element: Attribute) -> Term:
    return join(Words(where(condition, a.low, b.low), where(condition, a.high, b.high)), element)


def _extremum(predicate: Predicate) -> Callable[[Term, Term], Term]:
    def expand(a: Term, b: Term) -> Term:
        first, second = split(a), split(b)
        return _select(_ordered(predicate, first, second, is_unsigned(a.element)), first, second, a.element)

    return expand


EXPANSIONS: Expansions = {
    pypto.AddOp: _on_words(_add),
    pypto.SubOp: _on_words(_subtract),
    pypto.MulOp: _on_words(_multiply),
    pypto.ShiftLeftOp: _shift_left,
    pypto.ShiftRightOp: _shift_right,
    pypto.MaximumOp: _extremum(Predicate.GE),
    pypto.MinimumOp: _extremum(Predicate.LE),
    pypto.WhereOp: lambda condition, a, b: _select(condition, split(a), split(b), a.element),
}
