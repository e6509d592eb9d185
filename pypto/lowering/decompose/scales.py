"""Casts of E8M0, which is the exponent field of an f32 and has no conversion instruction."""

from __future__ import annotations

from xdsl.dialects.builtin import f32, i32

from pypto.dialects.elements import f8e8m0, ui8
from pypto.dialects.pypto import Rounding
from pypto.lowering.decompose.terms import Term, clamp, maximum, where

_MANTISSA_BITS = 23
_NAN = 0xFF
_HALF = 1 << _MANTISSA_BITS - 1
"""The top bit of the mantissa. Alone it is the smallest scale, which is subnormal in f32."""
_SMALLEST, _LARGEST = 2.0**-127, 2.0**127


def scale_to_f32(x: Term) -> Term:
    code = x.bitcast(ui8).cast(i32)
    return where(code.equals(_NAN), float("nan"), maximum(code << _MANTISSA_BITS, _HALF).bitcast(f32))


def f32_to_scale(x: Term, rounding: Rounding, saturate: bool) -> Term:
    if saturate:
        x = clamp(x, _SMALLEST, _LARGEST)
    carry = {Rounding.FLOOR: 0, Rounding.TRUNC: 0, Rounding.CEIL: 2 * _HALF - 1}.get(rounding, _HALF)
    is_above_smallest = x >= 1.5 * _SMALLEST if carry == _HALF else x > _SMALLEST
    code = where(is_above_smallest, (x.bits + carry) >> _MANTISSA_BITS, 0)
    return where(x > 0, code, _NAN).cast(ui8).bitcast(f8e8m0)
