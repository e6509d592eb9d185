"""Arithmetic and comparisons on 32- and 64-bit integers that have no instruction."""

from __future__ import annotations

from xdsl.dialects.builtin import f32, i32

from pypto.dialects import pypto
from pypto.dialects.elements import is_unsigned, ui32
from pypto.dialects.pypto import Predicate, Rounding
from pypto.lowering.decompose.terms import SIGN_BIT, Expansions, Term, apply, clamp, compare, maximum, minimum

_MIRRORED = {Predicate.LT: Predicate.GT, Predicate.LE: Predicate.GE}
_MIRRORED |= {after: before for before, after in _MIRRORED.items()}


def in_signed_order(x: Term) -> Term:
    """i32s that are ordered as the bits of `x` are when read as unsigned. It is its own inverse."""
    return x.bits + SIGN_BIT


def from_signed_order(x: Term) -> Term:
    return in_signed_order(x).bitcast(ui32)


def compare_words(predicate: Predicate, a: Term, b: Term) -> Term:
    """The vector unit compares floats in any way, but integers only for equality."""
    if predicate == Predicate.EQ:
        return a.bits.equals(b.bits)
    if predicate == Predicate.NE:
        return (a.bits if b.constant == 0 else a.bits - b.bits).cast(f32).differs(0)
    if not a.is_tensor and b.is_tensor:
        return compare(_MIRRORED[predicate], b, a)
    if is_unsigned(a.element):
        return compare(predicate, in_signed_order(a), in_signed_order(b))
    if b.constant is not None and abs(b.constant) < 2**24:
        # Rounding keeps a number on its side of one that f32 holds with both its neighbours.
        return compare(predicate, a.cast(f32), b.constant)
    bound = minimum(a, b) if predicate in (Predicate.LT, Predicate.LE) else maximum(a, b)
    return bound.equals(a) if predicate in (Predicate.LE, Predicate.GE) else bound.differs(b)


def _floor_div(a: Term, b: Term) -> Term:
    """A quotient in f32 is off by at most a few hundred, which a second one corrects exactly."""
    if (divisor := b.constant) is not None and divisor > 0 and divisor.bit_count() == 1:
        return a >> divisor.bit_length() - 1
    scale = b.cast(f32)
    estimate = (a.cast(f32) / scale).cast(i32)
    excess = (a - estimate * b).cast(f32) - apply(pypto.RemainderOp, a, b).cast(f32)
    return estimate + (excess / scale).cast(i32, Rounding.RINT)


def _fmod(a: Term, b: Term) -> Term:
    floored = apply(pypto.RemainderOp, a, b)
    overshot = ((a ^ b) & (floored | -floored)) >> 31
    return floored - (overshot & b)


def repeated_product(base: Term, count: int) -> Term:
    """`base ** count` by squaring, for a positive count."""
    result = base
    for bit in f"{count:b}"[1:]:
        result = result * result * base if bit == "1" else result * result
    return result


def _power(base: Term, exponent: Term) -> Term:
    count = exponent.constant
    if count < 0:
        # The result is truncated, so only 1 and -1 give anything but 0.
        base, count = base * abs(base).equals(1).cast(base.element), 2 + count % 2
    return repeated_product(base, count) if count else base.beside(1)


ANY_WIDTH: Expansions = {
    pypto.NegOp: lambda x: 0 - x,
    pypto.AbsOp: lambda x: x if is_unsigned(x.element) else maximum(x, -x),
    pypto.ReluOp: lambda x: x if is_unsigned(x.element) else maximum(x, 0),
    pypto.SignOp: lambda x: minimum(x, 1) if is_unsigned(x.element) else clamp(x, -1, 1),
    pypto.PowOp: _power,
}
SIGNED_WORDS: Expansions = {pypto.FloorDivOp: _floor_div, pypto.FmodOp: _fmod}
UNSIGNED_WORDS: Expansions = {
    pypto.AddOp: lambda a, b: (a.bits + b.bits).bitcast(ui32),
    pypto.SubOp: lambda a, b: (a.bits - b.bits).bitcast(ui32),
    pypto.MulOp: lambda a, b: (a.bits * b.bits).bitcast(ui32),
    pypto.MaximumOp: lambda a, b: from_signed_order(maximum(in_signed_order(a), in_signed_order(b))),
    pypto.MinimumOp: lambda a, b: from_signed_order(minimum(in_signed_order(a), in_signed_order(b))),
}


def shift_in_zeros(x: Term, count: Term | int) -> Term:
    """The logical right shift of an i32."""
    return (x.bitcast(ui32) >> (count.bitcast(ui32) if isinstance(count, Term) else count)).bits
