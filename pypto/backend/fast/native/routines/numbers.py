"""Element types in LLVM, and the conversions between them, which match `interpreter.conversion` to the bit.

Elements travel as integers of their width. Narrow floats are computed in f32.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pypto.backend.fast.native.ir import Value

_FLOATS = {"float16": "f", "bfloat16": "b", "float32": "f"}


class Element(NamedTuple):
    kind: str
    """As in NumPy: "i", "u" or "f"; "b" for bf16; or "" for a type that can only be moved."""
    bits: int

    @staticmethod
    def of(dtype: np.dtype[Any]) -> Element:
        return Element(dtype.kind if dtype.kind in "iu" else _FLOATS.get(dtype.name, ""), 8 * dtype.itemsize)

    @property
    def is_float(self) -> bool:
        return self.kind in ("f", "b")

    @property
    def is_signed(self) -> bool:
        return self.kind == "i"

    @property
    def limits(self) -> tuple[int, int]:
        return (-(1 << self.bits - 1), (1 << self.bits - 1) - 1) if self.is_signed else (0, (1 << self.bits) - 1)

    def decode(self, raw: Value) -> Value:
        if not self.is_float:
            return raw
        if self.bits == 32:
            return raw.view("float")
        return (
            raw.view("half").cast("fpext", "float") if self.kind == "f" else (raw.resize(32, False) << 16).view("float")
        )

    def encode(self, number: Value) -> Value:
        """Rounds to the nearest, or to even."""
        if not self.is_float:
            return number
        if self.bits == 32:
            return number.view("i32")
        if self.kind == "f":
            return number.cast("fptrunc", "half").view("i16")
        # LLVM would call a runtime routine for bf16.
        bits = number.view("i32")
        rounded = bits + ((bits >> 16 & 1) + 0x7FFF)
        return (number.is_nan().choose(bits & -(1 << 31) | 0x7FC00000, rounded) >> 16).resize(16, False)


F16, F32, I32 = Element("f", 16), Element("f", 32), Element("i", 32)


def converts(source: Element, target: Element, mode: str) -> bool:
    is_directed = mode not in ("NONE", "RINT", "ODD")
    if not (source.kind and target.kind):
        return False
    if source.is_float:
        return target.is_float or target.is_signed or target.bits < 32
    return (
        not target.is_float
        or source.bits <= 16
        or target == (F16 if source == I32 else None)
        or (target == F32 and (source.bits == 32 or not is_directed))
    )


def convert(raw: Value, source: Element, target: Element, mode: str, saturates: bool) -> Value:
    if (source, target) == (I32, F16) or (mode == "ODD" and (source, target) != (F32, F16)):
        mode = "NONE"
    number = source.decode(raw)
    if not target.is_float:
        if source.is_float:
            return _to_integer(_whole(number, "TRUNC" if mode == "NONE" else mode), target, saturates)
        return (_clamped(number, source, target) if saturates else number).resize(target.bits, source.is_signed)
    if source == target:
        return target.encode(_whole(number, mode)) if target == F32 and mode != "NONE" else raw
    if not source.is_float:
        to_float = "sitofp" if source.is_signed else "uitofp"
        if source.bits == 32 and mode not in ("NONE", "RINT"):
            return _narrowed(
                number.cast(to_float, "double"),
                lambda wide: wide.cast("fptrunc", "float").view("i32"),
                lambda bits: bits.view("float").cast("fpext", "double"),
                mode,
            )
        number = number.resize(max(source.bits, 32), source.is_signed).cast(to_float, "float")
    return target.encode(number) if target == F32 else _narrowed(number, target.encode, target.decode, mode)


def _whole(number: Value, mode: str) -> Value:
    if mode != "ROUND":
        return number.intrinsic(mode.lower())
    whole = number.intrinsic("trunc")
    is_far = (number - whole).intrinsic("fabs").compare("oge", 0.5)
    return is_far.choose(whole + number.like(1).intrinsic("copysign", number), whole)


def _narrowed(number: Value, nearest: Callable[[Value], Value], widen: Callable[[Value], Value], mode: str) -> Value:
    """The bits of a narrower float, whose magnitudes are in the order of their bits."""
    if mode in ("NONE", "RINT"):
        return nearest(number)
    size = number.intrinsic("fabs")
    if mode == "ROUND":
        # With its last bit set, nothing is a tie.
        nudged = (number.view(f"i{number.bits}") | 1).view(number.scalar)
        return nearest(size.compare("olt", np.inf).choose(nudged, number))
    bits = nearest(number)
    rounded = widen(bits).intrinsic("fabs")
    toward_zero = bits - rounded.compare("ogt", size).resize(bits.bits, False)
    is_inexact = rounded.compare("one", size)
    if mode == "ODD":
        return toward_zero | is_inexact.resize(bits.bits, False)
    if mode == "TRUNC":
        return toward_zero
    return toward_zero + (is_inexact & number.compare("olt" if mode == "FLOOR" else "ogt", 0)).resize(bits.bits, False)


def _clamped(number: Value, source: Element, target: Element) -> Value:
    (least, most), (low, high), sign = source.limits, target.limits, "s" if source.is_signed else "u"
    return number.intrinsic(f"{sign}max", max(least, low)).intrinsic(f"{sign}min", min(most, high))


def _to_integer(whole: Value, target: Element, saturates: bool) -> Value:
    """LLVM's own conversion means nothing out of range, so those lanes take their result from elsewhere."""
    bits = max(target.bits, 32)
    direct = whole.cast("fptosi", f"i{bits}")
    if saturates:
        low, high = target.limits
        result = whole.compare("oge", high).choose(high, whole.compare("ole", low).choose(low, direct))
        return whole.is_nan().choose(0, result).resize(target.bits, True)
    raw = whole.view("i32")
    shift = ((raw >> 23 & 0xFF) - 150).resize(bits, True)
    size = shift.compare("ult", bits).choose((raw & 0x7FFFFF | 0x800000).resize(bits, False) << shift, 0)
    wrapped = raw.compare("slt", 0).choose(-size, size)
    return whole.intrinsic("fabs").compare("olt", 2.0 ** (bits - 1)).choose(direct, wrapped).resize(target.bits, True)
