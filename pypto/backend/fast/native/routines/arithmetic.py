"""What `interpreter.semantics.arithmetic` computes, on vectors."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce

from pypto.backend.fast.native.ir import Operand, Value
from pypto.backend.fast.native.machine import Machine
from pypto.backend.fast.native.routines.numbers import Element

_EXP = (1, 1, 0.49999994, 0.1666652, 0.041668393, 0.008368781, 0.0013814467)
"""For exp on [-ln(2)/2, ln(2)/2], with the least relative error."""
_LN2_HEAD = 355 / 512
_ROUNDER = 1.5 * 2**23
"""Adding it to a small f32 rounds that to a whole number, which is left in the low bits."""


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    return reduce(lambda sum, c: sum.intrinsic("fma", x, c), coefficients[-2::-1], x.like(coefficients[-1]))


def _exp(x: Value, machine: Machine) -> Value:
    # Beyond these the result is 0 or infinite anyway. A NaN stays one.
    x = x.like(-105).compare("ogt", x).choose(-105, x)
    x = x.like(90).compare("olt", x).choose(90, x)
    shifted = x.intrinsic("fma", 1 / math.log(2), _ROUNDER)
    power = shifted - _ROUNDER
    rest = power.intrinsic("fma", _LN2_HEAD - math.log(2), power.intrinsic("fma", -_LN2_HEAD, x))
    near_one = _polynomial(rest, _EXP)
    if machine.has_masks:
        return _scaled(near_one, power)
    # Two steps, since the power of two may itself be out of range.
    exponent = shifted.view("i32") - 0x4B400000
    half = exponent.binary("ashr", 1)
    return near_one * (half + 127 << 23).view("float") * (exponent - half + 127 << 23).view("float")


def _scaled(x: Value, power: Value) -> Value:
    if x.lanes > 16:
        return Value.join(*map(_scaled, x.halves(), power.halves()))
    f = x.function
    all_lanes, current_rounding = f.constant("i16", -1), f.constant("i32", 4)
    return f.call("llvm.x86.avx512.mask.scalef.ps.512", "float", 16, x, power, x, all_lanes, current_rounding)


def _log(x: Value) -> Value:
    """In f64, as the simulator's is: twice the artanh of (m - 1) / (m + 1), for the mantissa m nearest to 1."""
    bits, root_of_half = x.cast("fpext", "double").view("i64"), 0x3FE6A09E667F3BCD
    exponent = (bits - root_of_half) & -(1 << 52)
    mantissa = (bits - exponent).view("double")
    ratio = (mantissa - 1) / (mantissa + 1)
    small = ratio * _polynomial(ratio * ratio, [2 / odd for odd in range(1, 17, 2)])
    whole = (exponent >> 32).resize(32, True).binary("ashr", 20).cast("sitofp", "double")
    result = whole.intrinsic("fma", math.log(2), small).cast("fptrunc", "float")
    result = x.compare("olt", math.inf).choose(result, x)
    return x.compare("olt", 0).choose(math.nan, x.compare("oeq", 0).choose(-math.inf, result))


def _extreme(a: Value, other: Operand, name: str, element: Element, machine: Machine) -> Value:
    b = a.like(other)
    if not element.is_float:
        return a.intrinsic(("s" if element.is_signed else "u") + name, b)
    # Between zeros of both signs NumPy chooses as the processor does.
    if machine.is_arm:
        return a.intrinsic(name + "imum", b)
    return a.is_nan().choose(a, a.compare("ogt" if name == "max" else "olt", b).choose(a, b))


def _shift(a: Value, count: Value, opcode: str) -> Value:
    """A count beyond the width shifts every bit out."""
    if opcode == "ashr":
        return a.binary(opcode, count.intrinsic("umin", a.bits - 1))
    return count.compare("ult", a.bits).choose(a.binary(opcode, count), 0)


def _quotient(a: Value, b: Value, element: Element) -> Value:
    """Toward zero, and 0 for a division by zero. f64 is exact enough for 32 bits."""
    x, y = (value.resize(32, element.is_signed).cast("sitofp", "double") for value in (a, b))
    # The least integer over -1 wraps to itself.
    quotient = b.compare("eq", -1).choose(-a, (x / y).cast("fptosi", "i32").resize(a.bits, True))
    return b.compare("eq", 0).choose(0, quotient)


def _remainder(a: Value, b: Value, element: Element) -> Value:
    rest = a - _quotient(a, b, element) * b
    floored = (rest.compare("ne", 0) & (rest ^ b).compare("slt", 0)).choose(rest + b, rest)
    return b.compare("eq", 0).choose(0, floored)


def _leaky_relu(a: Value, slope: Value) -> Value:
    return a.compare("ogt", 0).choose(a, a * slope)


def function_for(name: str, element: Element, machine: Machine) -> Callable[..., Value] | None:
    """By the simulator's name for it."""
    table: dict[str, Callable[..., Value]] = {
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "neg": operator.neg,
        "max": lambda a, b: _extreme(a, b, "max", element, machine),
        "min": lambda a, b: _extreme(a, b, "min", element, machine),
        "relu": lambda a: _extreme(a, 0, "max", element, machine),
        "axpy": lambda x, a, y: y + a * x,
        "addc": lambda a, b, c: a + b + c,
        "subc": lambda a, b, c: a - b + c,
    }
    if element.is_float:
        table |= {
            "div": operator.truediv,
            "exp": lambda a: _exp(a, machine),
            "expdif": lambda a, b: _exp(a - b, machine),
            "log": _log,
            "sqrt": lambda a: a.intrinsic("sqrt"),
            "rsqrt": lambda a: a.like(1) / a.intrinsic("sqrt"),
            "recip": lambda a: a.like(1) / a,
            "abs": lambda a: a.intrinsic("fabs"),
            "lrelu": _leaky_relu,
            "prelu": _leaky_relu,
        }
    else:
        table |= {
            "and": operator.and_,
            "or": operator.or_,
            "xor": operator.xor,
            "not": lambda a: a ^ -1,
            "shl": lambda a, b: _shift(a, b, "shl"),
            "shr": lambda a, b: _shift(a, b, "ashr" if element.is_signed else "lshr"),
        }
    if element.is_signed and element.bits <= 32:
        table |= {"div": lambda a, b: _quotient(a, b, element), "rem": lambda a, b: _remainder(a, b, element)}
    return table.get(name) if element.kind else None


def compare(a: Value, b: Value, relation: str, element: Element) -> Value:
    if element.is_float:
        return a.compare("une" if relation == "ne" else f"o{relation}", b)
    return a.compare(relation if relation in ("eq", "ne") else ("s" if element.is_signed else "u") + relation, b)


class Fold:
    """A sum, a product, a maximum or a minimum, in any order.

    Floats are compared as integers in the same order, with -0 below 0 and every NaN at the winning end.
    """

    def __init__(self, name: str, element: Element):
        self._name, self._element = name, element
        self._by_rank = element.is_float and name in ("max", "min")
        limits = (-(2**31), 2**31 - 1) if self._by_rank else element.limits
        self.identity = {"sum": 0, "prod": 1, "max": limits[0], "min": limits[1]}[name]
        self._winner = limits[name == "max"]
        self.scalar = "i32" if self._by_rank else "float" if element.is_float else f"i{element.bits}"

    def enter(self, raw: Value) -> Value:
        number = self._element.decode(raw)
        return number.is_nan().choose(self._winner, _ranked(number.view("i32"))) if self._by_rank else number

    def combine(self, a: Value, b: Value) -> Value:
        if self._name in ("sum", "prod"):
            return a + b if self._name == "sum" else a * b
        return a.intrinsic(("u" if self._element.kind == "u" else "s") + self._name, b)

    def across(self, vector: Value) -> Value:
        while vector.lanes > 1:
            vector = self.combine(*vector.halves())
        return vector.lane(0)

    def leave(self, total: Value) -> Value:
        return self._element.encode(_ranked(total).view("float") if self._by_rank else total)


def _ranked(bits: Value) -> Value:
    """It is its own inverse."""
    return bits ^ (bits.binary("ashr", 31) & 0x7FFFFFFF)
