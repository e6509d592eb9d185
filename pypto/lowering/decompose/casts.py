"""Casts that no instruction makes, as chains of casts that round only once."""

from __future__ import annotations

import numpy as np
from xdsl.dialects.builtin import IntegerType, f16, f32, i1, i32, i64
from xdsl.ir import Attribute

from pypto.dialects import pypto
from pypto.dialects.elements import f8e8m0, is_float, is_unsigned, numpy_dtype, size_of, ui8, ui32
from pypto.dialects.pypto import Rounding
from pypto.lowering.decompose.scales import f32_to_scale, scale_to_f32
from pypto.lowering.decompose.terms import Term, maximum, minimum, where

_DIRECTED = (Rounding.FLOOR, Rounding.CEIL, Rounding.TRUNC)


def limits(element: Attribute) -> tuple[int, int]:
    info = np.iinfo(numpy_dtype(element))
    return info.min, info.max


def signed(element: Attribute) -> Attribute:
    return IntegerType(8 * size_of(element))


def expand_cast(x: Term, target: Attribute, rounding: Rounding, saturate: bool) -> Term:
    source = x.element
    if rounding == Rounding.ODD:
        # It exists only from f32 to f16, which is one instruction.
        rounding = Rounding.NONE
    if source == target:
        return x
    if (source, target) == (f8e8m0, f32):
        return scale_to_f32(x)
    if (source, target) == (f32, f8e8m0):
        return f32_to_scale(x, rounding, saturate)
    if target == i1:
        return x.differs(0)
    if source == i1:
        return _from_boolean(x, target)
    if is_float(target):
        return _to_float(x, target, rounding, saturate)
    if is_float(source):
        return _float_to_integer(x.cast(f32), target, rounding, saturate)
    return _saturate(x, target) if saturate else _wrap(x, target)


def _from_boolean(x: Term, target: Attribute) -> Term:
    if size_of(target) == 1 and not is_float(target):
        return x.bitcast(target)
    if isinstance(x.value.owner, pypto.CompareOp) and size_of(target) in (2, 4):
        return where(x, 1, 0, target)
    return x.cast(f16).cast(target)


def _to_float(x: Term, target: Attribute, rounding: Rounding, saturate: bool) -> Term:
    if is_float(x.element) or size_of(x.element) < 4:
        wide = _narrow_to_f32(x) if target == f32 else x.cast(f32)
    elif target == f32:
        return _unsigned_to_f32(x, rounding)
    elif rounding in _DIRECTED:
        wide = x.cast(f32, rounding)
    else:
        # Of the two f32 neighbours, the odd one is never a tie for a narrower type, unless it is exact.
        below, above = x.cast(f32, Rounding.FLOOR), x.cast(f32, Rounding.CEIL)
        wide = where((below.bits & 1).equals(1), below, above)
    return wide if target == f32 else wide.cast(target, rounding, saturate)


def _narrow_to_f32(x: Term) -> Term:
    return x.cast(f16 if size_of(x.element) == 1 else i32).cast(f32)


def _unsigned_to_f32(x: Term, rounding: Rounding) -> Term:
    """A number too large for the signed type is halved, and the bit that it loses kept as a sticky one."""
    as_signed = x.bitcast(signed(x.element)).cast(f32, rounding)
    halved = ((x >> 1) | (x & 1)).bitcast(signed(x.element))
    return where(as_signed < 0, halved.cast(f32, rounding) * 2, as_signed)


def _float_to_integer(x: Term, target: Attribute, rounding: Rounding, saturate: bool) -> Term:
    if saturate and size_of(target) == 1:
        # f16 holds every whole number in range, and leaves the others outside it.
        whole = x.cast(f32, Rounding.TRUNC if rounding == Rounding.NONE else rounding)
        return whole.cast(f16).cast(target, saturate=True)
    if size_of(target) < 4 or not is_unsigned(target):
        return x.cast(i32 if size_of(target) <= 4 else i64, rounding, saturate).cast(target, saturate=saturate)
    if not saturate:
        return x.cast(signed(target), rounding).bitcast(target)
    high = limits(target)[1]
    return where(x >= high + 1, high, maximum(x, 0).cast(target, rounding))


def _saturate(x: Term, target: Attribute) -> Term:
    (least, most), (low, high) = limits(x.element), limits(target)
    if x.element == i64 and size_of(target) < 4:
        x = x.cast(i32, saturate=True)
    if size_of(target) == 1 and (x.element == i32 or size_of(x.element) < 4):
        return x.cast(f16).cast(target, saturate=True)
    x = maximum(x, low) if least < low else x
    return (minimum(x, high) if most > high else x).cast(target)


def _wrap(x: Term, target: Attribute) -> Term:
    """Every route leads through i32."""
    source = x.element
    if size_of(source) == size_of(target):
        return x.bitcast(target)
    if source == i32:
        if size_of(target) == 1:
            return (x & 0xFF).cast(f16).cast(ui8).bitcast(target)
        return x.cast(signed(target)).bitcast(target)
    if target != i32:
        result = x.cast(i32).cast(target)
        return result & limits(ui32)[1] if source == ui32 and size_of(target) == 8 else result
    if size_of(source) == 1:
        return x.cast(f16).cast(i32)
    if not is_unsigned(source):
        return x.cast(f32).cast(i32)
    extended = x.bitcast(signed(source)).cast(i32)
    return extended & limits(source)[1] if size_of(source) < 4 else extended
