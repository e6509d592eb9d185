"""Functions of an f32 that are built on `exp` and `log`, with polynomials where those would cancel."""

from __future__ import annotations

import math

from xdsl.dialects.builtin import f32, i32

from pypto.dialects import pypto
from pypto.dialects.pypto import Rounding
from pypto.lowering.decompose.floats import head, head_and_tail, nearest_exponent, power_of_two, scaled, with_sign_of
from pypto.lowering.decompose.terms import Expansions, Term, clamp, exp, log, minimum, polynomial, sqrt, where

LN2 = math.log(2)

_EXPM1 = (1, 0.50000006, 0.16666669, 0.041664958, 0.008332853, 0.0014010841, 0.00020086158)
"""expm1(x) / x, for |x| <= 1/2."""
_SINH = (1, 0.16666716, 0.008330274, 0.00020372833)
"""sinh(x) / x in x**2, for |x| <= 1."""
_TANH = (1, -0.33332947, 0.13320729, -0.052672014, 0.016437892)
"""tanh(x) / x in x**2, for |x| <= 0.55."""
_ERF = (0.12837912, -0.37612325, 0.11280175, -0.026711227, 0.004917484, -0.00056312163)
"""erf(x) / x - 1 in x**2, for |x| <= 1."""
_LOG_ERFC = (-1.8496056, -2.63896, -0.8432181, -0.04104715, 0.009046319, -0.0011569681)
"""log(erfc(x)) in x - 1, for x from 1 to 4, weighted for the error of erf."""
_SCALED_ERFC = (
    *(1.2769784, -0.092763625, -0.16603021, 0.16404311, -0.054219928),
    *(-0.007950825, 0.008700423, 0.00095343165, -0.0013264815),
)
"""erfc(x) * exp(x**2) * (1 + 2x) in (x - 2) / (x + 2), for x from 1/2 to 10.25."""

_LARGE = 2.0**12
"""From here on, x**2 + 1 and x**2 - 1 are as good as x**2."""


def exp2_of_sum(high: Term, low: Term | None = None) -> Term:
    """`2 ** (high + low)`, without rounding the sum."""
    whole = clamp(high if low is None else high + low, -252, 252).cast(f32, Rounding.RINT)
    fraction = high - whole if low is None else high - whole + low
    return scaled(exp(fraction * LN2), whole.cast(i32))


def _expm1(x: Term) -> Term:
    return where(abs(x) < 0.5, x * polynomial(x, _EXPM1), exp(x) - 1)


def _sigmoid(x: Term) -> Term:
    # Unlike 1 / (1 + exp(-x)), this does not overflow before the result has underflowed.
    growth = exp(minimum(x, 20))
    return growth / (growth + 1)


def _exponent_and_log(x: Term) -> tuple[Term, Term]:
    """`k` and `log(x / 2**k)`, so that logarithms of powers of two are exact."""
    exponent = clamp(nearest_exponent(abs(x)), -126, 126)
    return exponent.cast(f32), log(x * power_of_two(-exponent))


def _log2(x: Term) -> Term:
    exponent, rest = _exponent_and_log(x)
    return exponent + rest * (1 / LN2)


def _log10(x: Term) -> Term:
    exponent, rest = _exponent_and_log(x)
    first, second = head_and_tail(math.log10(2))
    return exponent * first + (exponent * second + rest * math.log10(math.e))


def _log1p_but_for_zero_sign(x: Term) -> Term:
    total = x + 1
    rough, lost = log(total), (x - (total - 1)) / total
    return where(lost.equals(lost), rough + lost, rough)


def _half_exponentials(x: Term) -> tuple[Term, Term]:
    """`exp(|x|) / 2` and `exp(-|x|) / 2`. The first is finite for a little longer than `exp` is."""
    size = abs(x)
    capped = minimum(size, 88)
    growth = exp(capped)
    return growth * 0.5 * exp(size - capped), 0.5 / growth


def _sinh(x: Term) -> Term:
    square, (rising, falling) = x * x, _half_exponentials(x)
    return where(square < 1, x * polynomial(square, _SINH), with_sign_of(rising - falling, x))


def _cosh(x: Term) -> Term:
    rising, falling = _half_exponentials(x)
    return rising + falling


def _tanh(x: Term) -> Term:
    square, growth = x * x, exp(minimum(x, 10) * 2)
    return where(square < 0.55**2, x * polynomial(square, _TANH), (growth - 1) / (growth + 1))


def _asinh(x: Term) -> Term:
    size, square = abs(x), x * x
    near = _log1p_but_for_zero_sign(size + square / (sqrt(square + 1) + 1))
    return with_sign_of(where(size < _LARGE, near, log(size) + LN2), x)


def _acosh(x: Term) -> Term:
    excess = x - 1
    return where(x < _LARGE, _log1p_but_for_zero_sign(excess + sqrt(excess) * sqrt(x + 1)), log(x) + LN2)


def _atanh(x: Term) -> Term:
    size = abs(x)
    return with_sign_of(_log1p_but_for_zero_sign(size * 2 / (1 - size)) * 0.5, x)


def _erf_near_zero(x: Term) -> Term:
    return x + x * polynomial(x * x, _ERF)


def _erf(x: Term) -> Term:
    size = minimum(abs(x), 4)
    return with_sign_of(where(size < 1, _erf_near_zero(size), 1 - exp(polynomial(size - 1, _LOG_ERFC))), x)


def _erfc(x: Term) -> Term:
    size = minimum(abs(x), 10.25)
    ratio = polynomial((size - 2) / (size + 2), _SCALED_ERFC) / (size * 2 + 1)
    # Rounding x**2 would cost up to a hundred ulp, so it is split into an exact square and a small rest.
    first = head(size)
    tail = ratio * exp((first - size) * (first + size)) * exp(-(first * first))
    return where(size < 0.5, 1 - _erf_near_zero(x), where(x < 0, 2 - tail, tail))


EXPANSIONS: Expansions = {
    pypto.Exp2Op: exp2_of_sum,
    pypto.Expm1Op: _expm1,
    pypto.SigmoidOp: _sigmoid,
    pypto.Log2Op: _log2,
    pypto.Log10Op: _log10,
    pypto.Log1pOp: lambda x: with_sign_of(_log1p_but_for_zero_sign(x), x),
    pypto.SinhOp: _sinh,
    pypto.CoshOp: _cosh,
    pypto.TanhOp: _tanh,
    pypto.AsinhOp: _asinh,
    pypto.AcoshOp: _acosh,
    pypto.AtanhOp: _atanh,
    pypto.ErfOp: _erf,
    pypto.ErfcOp: _erfc,
}
