"""Casts against exact rational arithmetic."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from pypto.interpreter.conversion import convert, narrow, widen

BF16 = ml_dtypes.bfloat16
TO_WHOLE = {
    "RINT": round,
    "ROUND": lambda x: math.floor(abs(x) + Fraction(1, 2)) * (1 if x > 0 else -1),
    "FLOOR": math.floor,
    "CEIL": math.ceil,
    "TRUNC": math.trunc,
    "ODD": lambda x: x if x == int(x) else math.floor(x) | 1,
}
MODES = ["RINT", "ROUND", "FLOOR", "CEIL", "TRUNC"]


def exactly_rounded(value, dtype, mode):
    info, x = ml_dtypes.finfo(dtype), Fraction(value)
    exponent = abs(x.numerator).bit_length() - x.denominator.bit_length()
    quantum = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    result = float(TO_WHOLE[mode](x / quantum) * quantum)
    if abs(result) <= float(info.max):
        return result
    stops = mode in ("TRUNC", "ODD", "FLOOR" if x > 0 else "CEIL")
    return math.copysign(float(info.max) if stops else math.inf, result)


def floats_with_ties():
    bits = np.random.default_rng(0).integers(0, 2**32, 300, dtype=np.uint32)
    near_half = (bits & 0x87FFFFFF) | 0x38000000
    values = np.concatenate([bits, near_half, near_half >> 12 << 12, bits >> 15 << 15]).view(np.float32)
    return np.append(values[np.isfinite(values)], np.float32([65504, 65519, 65520, 2**-25, 3 * 2**-25, 3.4e38]))


@pytest.mark.parametrize("dtype,mode", [(d, m) for d in (np.float16, BF16) for m in MODES] + [(np.float16, "ODD")])
def test_narrowing_floats(dtype, mode):
    x = floats_with_ties()
    assert convert(x, dtype, mode).astype(np.float64).tolist() == [exactly_rounded(v, dtype, mode) for v in x.tolist()]
    special = convert(np.float32([np.inf, -np.inf, np.nan, -0.0]), dtype, mode).astype(np.float32)
    assert str(special.tolist()) == "[inf, -inf, nan, -0.0]"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("source,dtype", [(np.int64, np.float32), (np.int64, BF16), (np.int32, BF16), (np.int32, "f")])
def test_large_integers_are_rounded_once(source, dtype, mode):
    top, digits = np.iinfo(source).bits - 2, ml_dtypes.finfo(dtype).nmant + 1
    values = [s * (2**top + k * 2 ** (top - digits) + d) for s in (1, -1) for k in range(4) for d in (-1, 0, 1)]
    result = convert(np.array(values, source), dtype, mode).astype(np.float64)
    assert result.tolist() == [exactly_rounded(v, dtype, mode) for v in values]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64])
def test_floats_to_integers_wrap_or_saturate(dtype, mode):
    x = np.append(floats_with_ties(), np.float32([0.5, 1.5, -2.5, 0.49999997, 2**31, 2**63, -(2**63)]))
    whole, limits = [TO_WHOLE[mode](Fraction(v)) for v in x.tolist()], np.iinfo(dtype)
    assert convert(x, dtype, mode).tolist() == [(w - limits.min) % 2**limits.bits + limits.min for w in whole]
    assert convert(x, dtype, mode, True).tolist() == [min(max(w, limits.min), limits.max) for w in whole]


def test_defaults():
    x = np.float32([1.5, -2.5, 2.7])
    assert convert(x, np.int32).tolist() == [1, -2, 2]
    assert convert(x, np.float32).tolist() == x.tolist()
    assert convert(x, np.float32, "ROUND").tolist() == [2, -3, 3]
    assert convert(np.int32([2051]), np.float16, "FLOOR").tolist() == [2052]
    assert convert(np.int32([300, -300]), np.int8).tolist() == [44, -44]
    assert convert(np.int32([300, -300]), np.uint8, saturate=True).tolist() == [255, 0]
    assert convert(np.float32([np.nan, np.inf]), np.int16, saturate=True).tolist() == [0, 32767]


def test_every_half_widens_and_narrows_back():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    for x in (halves, halves[np.isfinite(halves)]):
        np.testing.assert_array_equal(widen(x), x.astype(np.float32))
        np.testing.assert_array_equal(convert(widen(x), np.float16), x)


@pytest.mark.parametrize("with_specials", [False, True])
def test_the_quick_conversions_of_f16_are_numpys(with_specials):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves) if with_specials else np.isfinite(halves)]
    wide = halves.astype(np.float32)
    assert widen(halves).tobytes() == wide.tobytes()
    with np.errstate(all="ignore"):
        ties = (wide + np.nextafter(halves, np.float16(0)).astype(np.float32)) / 2
        for values in (wide, ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, 2 * ties), wide * 2.0**-120):
            assert narrow(values, halves.dtype).tobytes() == values.astype(np.float16).tobytes()
