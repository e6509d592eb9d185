"""The sign, the exponent and the whole part of an f32."""

from __future__ import annotations

import math

import numpy as np
from xdsl.dialects.builtin import f32

from pypto.dialects import pypto
from pypto.dialects.pypto import Rounding
from pypto.lowering.decompose.terms import SIGN_BIT, Expansions, Term, apply, clamp, where

_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
_HEAD_MASK = -1 << 12


def with_sign_of(magnitude: Term, source: Term) -> Term:
    """`magnitude`, made negative where `source` is."""
    return (magnitude.bits | (source.bits & SIGN_BIT)).bitcast(f32)


def head(x: Term) -> Term:
    """The first 12 significant bits. The product of two heads is exact."""
    return (x.bits & _HEAD_MASK).bitcast(f32)


def head_and_tail(number: float) -> tuple[float, float]:
    first = float((np.float32(number).view(np.int32) & _HEAD_MASK).view(np.float32))
    return first, number - first


def nearest_exponent(x: Term) -> Term:
    """The i32 `k` for which a positive, normal `x` is `2**k` times a number in [sqrt(1/2), sqrt(2))."""
    return (x.bits - _SQRT_HALF_BITS) >> 23


def power_of_two(exponent: Term) -> Term:
    """For an i32 from -126 to 127."""
    return ((exponent + 127) << 23).bitcast(f32)


def scaled(x: Term, exponent: Term) -> Term:
    """`x * 2**exponent`, for an i32 from -252 to 254. Two steps let it underflow gradually."""
    half = exponent >> 1
    return x * power_of_two(half) * power_of_two(exponent - half)


def _copysign(magnitude: Term, source: Term) -> Term:
    return with_sign_of(abs(magnitude), source)


def _sign(x: Term) -> Term:
    # The products make even a subnormal exceed 1, and the sum turns -0 into 0.
    return clamp(x * 2.0**100 * 2.0**100, -1, 1) + 0


def _floor_div(a: Term, b: Term) -> Term:
    """The exact remainder settles quotients that round to a whole number."""
    quotient, left = a / b, apply(pypto.FmodOp, a, b)
    truncated = ((a - left) / b).cast(f32, Rounding.RINT)
    floored = where(left * with_sign_of(b.beside(1), b) < 0, truncated - 1, truncated)
    return where(b.equals(0), quotient, _copysign(floored, quotient))


EXPANSIONS: Expansions = {
    pypto.CeilOp: lambda x: x.cast(f32, Rounding.CEIL),
    pypto.FloorOp: lambda x: x.cast(f32, Rounding.FLOOR),
    pypto.TruncOp: lambda x: x.cast(f32, Rounding.TRUNC),
    pypto.RintOp: lambda x: x.cast(f32, Rounding.RINT),
    pypto.IsNanOp: lambda x: x.differs(x),
    pypto.IsFiniteOp: lambda x: abs(x) < math.inf,
    pypto.SignbitOp: lambda x: x.bits < 0,
    pypto.CopysignOp: _copysign,
    pypto.SignOp: _sign,
    pypto.FloorDivOp: _floor_div,
}
