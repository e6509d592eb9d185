"""Casts between element types, exact to the bit in every rounding mode."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from xdsl.dialects.builtin import bf16

from pypto.dialects.elements import element_of, f8e8m0, float_info

Array = NDArray[Any]

_TABLE_SIZES = range(2**10, 2**18)
"""For arrays of these sizes, looking values up is twice as quick as NumPy's conversion of f16."""
_BIT_SIZES = range(2**14, 2**18)
"""For these, a few passes over the bits are quicker still, in either direction."""
_BEYOND_F16 = 65520


def _round_half_away(values: Array) -> Array:
    whole = np.trunc(values)
    return np.copysign(np.abs(whole) + (np.abs(values - whole) >= 0.5), values)


def _round_to_odd(values: Array) -> Array:
    whole = np.trunc(values)
    return np.copysign(np.abs(whole) + ((whole != values) & (whole % 2 == 0)), values)


_TO_WHOLE: dict[str, Callable[[Array], Array]] = {
    "RINT": np.rint,
    "ROUND": _round_half_away,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
    "ODD": _round_to_odd,
}


def is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iub"


def is_narrow_float(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize < 4 and not is_integer(dtype)


@cache
def _widening_table(dtype: np.dtype[Any]) -> Array:
    with np.errstate(all="ignore"):
        return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype).astype(np.float32)


def widen(array: Array) -> Array:
    """A narrow float as f32, in which NumPy computes quickly. Any other array is returned as it is."""
    if array.itemsize >= 4 or array.dtype.kind in "iub":
        return array
    if array.size not in _TABLE_SIZES or element_of(array.dtype) == bf16:
        return array.astype(np.float32)
    if array.dtype == np.float16 and array.size in _BIT_SIZES:
        # Put the bits in their places in an f32, and make up for its larger bias.
        words = array.view(np.int16).astype(np.int32)
        words <<= 13
        words &= ~0x70000000
        wide = words.view(np.float32)
        wide *= np.float32(2.0**112)
        if wide.min() > -_BEYOND_F16 and wide.max() < _BEYOND_F16:
            return wide
    table, bits = _widening_table(array.dtype), array.view(f"u{array.itemsize}")
    if array.strides[0] < array.strides[-1]:
        return table.take(bits.T, mode="wrap").T
    return table.take(bits, mode="wrap")


def narrow(array: Array, dtype: np.dtype[Any]) -> Array:
    """`array.astype(dtype)`, which from f32 to f16 NumPy does an element at a time."""
    if dtype != np.float16 or array.dtype != np.float32 or array.size not in _BIT_SIZES:
        return array.astype(dtype, copy=False)
    size = np.abs(array)
    if not size.max() < _BEYOND_F16:
        return array.astype(dtype)
    # Adding 2**13 times a number's own power of two rounds it to eleven bits, which are left at the low end.
    power = np.maximum(size, np.float32(2.0**-14)).view(np.uint32)
    power &= 0x7F800000
    power += 13 << 23
    size += power.view(np.float32)
    bits = size.view(np.uint32)
    power >>= 13
    bits += power
    half = bits.astype(np.uint16)
    half -= 126 << 10 & 0xFFFF
    half |= np.signbit(array) * np.uint16(0x8000)
    return half.view(np.float16)


def convert(array: Array, dtype: DTypeLike, mode: str = "NONE", saturate: bool = False) -> Array:
    """`array` as `dtype`, which may be `array` itself. `mode` is NONE, RINT, ROUND, FLOOR, CEIL, TRUNC or ODD.

    NONE truncates a float to an integer and is otherwise nearest-even. ODD exists for f32 to f16 alone, and i32 to f16
    has no modes; they fall back to NONE. f32 to f32 with a mode rounds to whole numbers. Integers wrap unless
    `saturate`; NaN becomes 0, and so does an infinity that wraps.
    """
    source, target = array.dtype, np.dtype(dtype)
    mode = mode.removeprefix("CAST_")
    if (target == np.float16 and source == np.int32) or (
        mode == "ODD" and (source, target) != (np.float32, np.float16)
    ):
        mode = "NONE"
    with np.errstate(all="ignore"):
        if target.kind == "b":
            result = widen(array) != 0
        elif not is_integer(target):
            result = _to_float(array, target, mode, saturate)
        elif is_integer(source):
            result = _resize_integer(array, target, saturate)
        else:
            result = _to_integer(_TO_WHOLE.get(mode, np.trunc)(widen(array)), target, saturate)
    return np.asarray(result)


def _resize_integer(array: Array, target: np.dtype[Any], saturate: bool) -> Array:
    if saturate and array.dtype.kind != "b":
        have, want = np.iinfo(array.dtype), np.iinfo(target)
        array = np.clip(array, max(have.min, want.min), min(have.max, want.max))
    return array.astype(target, copy=False)


def _to_integer(whole: Array, target: np.dtype[Any], saturate: bool) -> Array:
    limits = np.iinfo(target)
    if whole.size == 0 or (float(whole.min()) >= limits.min and float(whole.max()) <= limits.max):
        return whole.astype(target)
    wide = whole.astype(np.float64)
    magnitude = np.fmod(np.abs(np.where(np.isfinite(wide), wide, 0)), 2.0**64).astype(np.uint64)
    wrapped = np.where(wide < 0, -magnitude, magnitude).astype(target)
    if not saturate:
        return wrapped
    low, high = target.type(limits.min), target.type(limits.max)
    return np.where(wide <= limits.min, low, np.where(wide >= limits.max, high, wrapped))


def _to_float(array: Array, target: np.dtype[Any], mode: str, saturate: bool) -> Array:
    source = array.dtype
    if source == target:
        return _TO_WHOLE[mode](array) if source == np.float32 and mode != "NONE" else array
    mode = "RINT" if mode == "NONE" else mode
    clamps = saturate and target.itemsize == 1
    fits_f32 = source.itemsize <= 2 or source == np.float32
    if fits_f32 and (target.itemsize >= 4 or (mode == "RINT" and not clamps and element_of(target) != f8e8m0)):
        return narrow(widen(array).astype(np.float32, copy=False), target)
    if target == np.float64 or (mode == "RINT" and target == np.float32 and source.itemsize == 4):
        return array.astype(target)
    return _round_float(_as_double(array), target, mode, clamps)


def _as_double(array: Array) -> Array:
    """Exact, or with the bits that a double lacks folded into one, so that a second rounding does no harm."""
    if not is_integer(array.dtype) or array.itemsize < 8:
        return widen(array).astype(np.float64)
    folded = np.where(array & 0x7FF, array >> 11 << 11 | 0x800, array)
    return np.where(np.abs(array.astype(np.float64)) < 2.0**53, array, folded).astype(np.float64)


def _round_float(values: Array, target: np.dtype[Any], mode: str, clamps: bool) -> Array:
    info = float_info(target)
    if element_of(target) == f8e8m0:
        # It has no zero to round to.
        values = np.where((values > 0) | clamps, np.maximum(values, float(info.tiny)), values)
    quantum = np.maximum(np.frexp(values)[1] - info.nmant - 1, info.minexp - info.nmant)
    rounded = np.ldexp(_TO_WHOLE[mode](np.ldexp(values, -quantum)), quantum)
    # Rounding toward zero stops at the largest finite value.
    largest = float(info.max)
    low = -largest if clamps or mode in ("CEIL", "TRUNC", "ODD") else -np.inf
    high = largest if clamps or mode in ("FLOOR", "TRUNC", "ODD") else np.inf
    return np.where(np.isinf(values) & (not clamps), values, np.clip(rounded, low, high)).astype(target)
