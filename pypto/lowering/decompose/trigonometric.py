"""The circular functions of an f32, and their inverses."""

from __future__ import annotations

import math
from itertools import pairwise

from xdsl.dialects.builtin import f32, i32

from pypto.dialects import pypto
from pypto.lowering.decompose.floats import with_sign_of
from pypto.lowering.decompose.integers import shift_in_zeros
from pypto.lowering.decompose.terms import SIGN_BIT, Expansions, Term, maximum, minimum, polynomial, sqrt, where

_SIN = (-0.16666615, 0.008330249, -0.00019313702)
"""(sin(x) - x) / x**3 in x**2, for |x| <= 1."""
_COS = (1, -0.49999997, 0.041666415, -0.001388211, 2.4071975e-05)
"""cos(x) in x**2, for |x| <= 1."""
_ASIN = (0.16666752, 0.074953094, 0.04546915, 0.024184778, 0.042158306)
"""(asin(x) - x) / x**3 in x**2, for |x| <= 1/2."""
_ATAN = (-0.33333153, 0.19993769, -0.14211024, 0.10665893, -0.075519934, 0.043209426, -0.01636652, 0.0029203598)
"""(atan(x) - x) / x**3 in x**2, for |x| <= 1."""

_TWO_OVER_PI = 0xA2F9836E_4E441529_FC2757D1_F534DDC0_DB629599_3C439041_FE5163AB
"""2 / pi, times 2**224."""
_DIGITS = [_TWO_OVER_PI >> 221 - 32 * place & 0xFFFFFFFF for place in range(7)]
"""The 32-bit digits of 2 / pi, from that which ends at its third bit."""


def _odd_series(x: Term, square: Term, coefficients: tuple[float, ...]) -> Term:
    return x + x * square * polynomial(square, coefficients)


def _digits_from(exponent: Term) -> list[Term]:
    """The 96 bits of `_DIGITS` that start `exponent` bits in, for an exponent from 0 to 127."""
    skip_two, skip_one, shift = exponent >> 6, (exponent & 32).equals(32), exponent & 31
    digits = [skip_two * (later - digit) + digit for digit, later in zip(_DIGITS, _DIGITS[2:], strict=False)]
    digits = [where(skip_one, later, digit) for digit, later in pairwise(digits)]
    unshift = 32 - shift
    return [(digit << shift) | shift_in_zeros(later, unshift) for digit, later in pairwise(digits)]


def _reduce(size: Term) -> tuple[Term, Term]:
    """An angle of at most 1, and how many quarter turns further on `size` is, in the top two bits of an i32.

    This is Payne and Hanek's method: the exponent picks the bits of 2 / pi whose product with the mantissa is neither
    whole turns nor negligible. It needs about 56 bits of that product, and integer multiplication gives only the low
    32, so there are two overlapping products. Each takes the carry from the bits below it from an f32 estimate.
    """
    first, second, third = _digits_from((size.bits >> 23) - 127 & 127)
    mantissa = size.bits & 0x7FFFFF | 0x800000
    weight = mantissa.cast(f32) * 2.0**-24

    def carry(lower_bits: Term) -> Term:
        return weight * shift_in_zeros(lower_bits, 8).cast(f32)

    # In units of 2**-30 quarter turns, and off by at most 3.
    coarse = mantissa * ((first << 4) | shift_in_zeros(second, 28)) + carry(second << 4).cast(i32)
    # What that is off by, in units of 2**-58.
    fine = (mantissa * second - (coarse << 28)).cast(f32) + carry(third)
    offset = coarse << 2 >> 2
    angle = (offset.cast(f32) + fine * 2.0**-28) * (math.pi / 2 * 2.0**-30)
    small = size < 1
    # `size - size` is NaN for an infinity.
    return where(small, size, angle + (size - size)), where(small, 0, coarse - offset)


def _sine_and_cosine(angle: Term) -> tuple[Term, Term]:
    square = angle * angle
    return _odd_series(angle, square, _SIN), polynomial(square, _COS)


def _is_even(quarters: Term) -> Term:
    return (quarters << 1).equals(0)


def _negated_by(x: Term, signs: Term) -> Term:
    """`x`, negated where the top bit of `signs` is set. Adding that bit flips it."""
    return (x.bits + (signs & SIGN_BIT)).bitcast(f32)


def _turned_sine(angle: Term, quarters: Term) -> Term:
    return _negated_by(where(_is_even(quarters), *_sine_and_cosine(angle)), quarters)


def _sin(x: Term) -> Term:
    angle, quarters = _reduce(abs(x))
    return _turned_sine(angle, quarters + (x.bits & SIGN_BIT))


def _cos(x: Term) -> Term:
    angle, quarters = _reduce(abs(x))
    return _turned_sine(angle, quarters + 2**30)


def _tan(x: Term) -> Term:
    angle, quarters = _reduce(abs(x))
    sine, cosine = _sine_and_cosine(angle)
    return _negated_by(where(_is_even(quarters), sine / cosine, -cosine / sine), x.bits)


def _folded_asin(x: Term) -> tuple[Term, Term]:
    """Whether |x| is at most 1/2. If so its arcsine, and otherwise half its arccosine."""
    size = abs(x)
    near = size <= 0.5
    square = where(near, x * x, size * -0.5 + 0.5)
    return near, _odd_series(where(near, size, sqrt(square)), square, _ASIN)


def _asin(x: Term) -> Term:
    near, angle = _folded_asin(x)
    return with_sign_of(where(near, angle, angle * -2 + math.pi / 2), x)


def _acos(x: Term) -> Term:
    near, angle = _folded_asin(x)
    doubled = angle * 2
    return where(near, math.pi / 2 - with_sign_of(angle, x), where(x < 0, math.pi - doubled, doubled))


def _first_quadrant_angle(slope: Term, steep: Term) -> Term:
    """The arctangent of a slope from 0 to 1, or where it is `steep` of its reciprocal."""
    angle = _odd_series(slope, slope * slope, _ATAN)
    return where(steep, math.pi / 2 - angle, angle)


def _atan(x: Term) -> Term:
    size = abs(x)
    return with_sign_of(_first_quadrant_angle(minimum(size, 1 / size), size > 1), x)


def _atan2(y: Term, x: Term) -> Term:
    rise, run = abs(y), abs(x)
    # Two zeros lie flat, and two infinities on the diagonal.
    slope = where(rise.equals(run), where(rise.equals(0), 0, 1), minimum(rise, run) / maximum(rise, run))
    angle = _first_quadrant_angle(slope, rise > run)
    return with_sign_of(where(x.bits < 0, math.pi - angle, angle), y)


EXPANSIONS: Expansions = {
    pypto.SinOp: _sin,
    pypto.CosOp: _cos,
    pypto.TanOp: _tan,
    pypto.AsinOp: _asin,
    pypto.AcosOp: _acos,
    pypto.AtanOp: _atan,
    pypto.Atan2Op: _atan2,
}
