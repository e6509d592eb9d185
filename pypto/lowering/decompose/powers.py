"""Powers and roots of an f32."""

from __future__ import annotations

import math

from xdsl.dialects.builtin import f32, i32

from pypto.dialects import pypto
from pypto.dialects.pypto import Rounding
from pypto.lowering.decompose.exponential import LN2, exp2_of_sum
from pypto.lowering.decompose.floats import head, head_and_tail, nearest_exponent, with_sign_of
from pypto.lowering.decompose.integers import repeated_product
from pypto.lowering.decompose.terms import (
    Expansions,
    Operand,
    Term,
    apply,
    clamp,
    exp,
    log,
    maximum,
    polynomial,
    sqrt,
    where,
)

_ATANH = (0.9617967, 0.5770788, 0.41192725, 0.3364908)
"""2 / log(2) * (atanh(x) - x) / x**3 in x**2, for |x| <= 0.1716."""


def _precise_log2(x: Term) -> tuple[Term, Term]:
    """The logarithm of a positive, finite number to about 30 bits, as a head and a rest."""
    boost = where(x < 2.0**-126, 24, 0, i32)
    normal = x * ((boost + 127) << 23).bitcast(f32)
    exponent = nearest_exponent(normal)
    mantissa = (normal.bits - (exponent << 23)).bitcast(f32)
    # log(m) = 2 atanh(s) for s = (m - 1) / (m + 1), and the remainder of that division is exact on heads.
    above, below = mantissa - 1, mantissa + 1
    s = above / below
    s_head, below_head = head(s), head(below)
    s_rest = (above - s_head * below_head - s_head * (mantissa - (below_head - 1))) / below
    factor_head, factor_rest = head_and_tail(2 / LN2)
    whole, exact = (exponent - boost).cast(f32), s_head * factor_head
    series = s_head * polynomial(s_head * s_head, (factor_rest, *_ATANH))
    small = series + s_rest * (2 / LN2) / (1 - s_head * s)
    first = head(whole + exact + small)
    return first, whole - first + exact + small


def _positive_power(base: Term, exponent: Term) -> Term:
    """For a positive, finite base. The exponent multiplies the logarithm's error by up to 150."""
    logarithm: tuple[Operand, Operand]
    logarithm = _precise_log2(base) if base.constant is None else head_and_tail(math.log2(base.constant))
    first, rest = logarithm
    # Beyond these bounds, any base but 1 overflows or underflows.
    exponent = clamp(exponent, -(2.0**40), 2.0**40)
    leading = head(exponent)
    return exp2_of_sum(leading * first, (exponent - leading) * first + exponent * rest)


def _by_constant(x: Term, exponent: float) -> Term | None:
    """The cheap forms. As in NumPy and torch, the powers 1/2 and -1/2 are roots even of -0 and -inf."""
    if exponent in (1, 2, 3, 4):
        return repeated_product(x, int(exponent))
    if exponent in (-1, -2):
        return 1 / x if exponent == -1 else 1 / x / x
    if exponent in (0.5, -0.5):
        return sqrt(x) if exponent > 0 else apply(pypto.RsqrtOp, x)
    return x.beside(1) if exponent == 0 else None


def _pow(x: Term, y: Term) -> Term:
    if y.constant is not None and (cheap := _by_constant(x, y.constant)) is not None:
        return cheap
    if x.constant is not None and 0 < x.constant < math.inf:
        return x.beside(1) if x.constant == 1 else _positive_power(x, y)
    size = abs(x)
    rough = log(size)
    ordinary = abs(rough) < math.inf
    magnitude = where(ordinary, _positive_power(size, y), exp(rough * y))
    # An odd exponent passes the base's sign on, and one that is not whole has no power of a negative number.
    with_parity = with_sign_of(magnitude, x.bits & (y.cast(i32) << 31))
    fractional = where(ordinary, where(x < 0, math.nan, magnitude), magnitude)
    result = where(y.cast(f32, Rounding.TRUNC).equals(y), with_parity, fractional)
    return where(y.equals(0), 1, where(x.equals(1), 1, result))


def _cbrt(x: Term) -> Term:
    size = abs(x)
    guess = exp(log(size) * (1 / 3))
    refined = guess - (guess - size / (guess * guess)) * (1 / 3)
    return with_sign_of(where(guess.equals(size), size, refined), x)


def _hypot(x: Term, y: Term) -> Term:
    a, b = abs(x), abs(y)
    larger = maximum(a, b)
    scale = where(larger > 2.0**50, 2.0**-70, where(larger < 2.0**-50, 2.0**100, 1))
    u, v = a * scale, b * scale
    # An infinity wins even over a NaN.
    return where(a.equals(math.inf), a, where(b.equals(math.inf), b, sqrt(u * u + v * v) / scale))


EXPANSIONS: Expansions = {pypto.PowOp: _pow, pypto.CbrtOp: _cbrt, pypto.HypotOp: _hypot}
