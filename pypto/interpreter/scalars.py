"""The `arith` dialect on plain Python numbers.

An integer is kept in the signed range of its width (64 bits for `index`), except that `i1` is 0 or 1 and an
unsigned type is not negative. A float is a Python float that its type holds exactly.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from ctypes import c_float
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr, IntegerType, UnrealizedConversionCastOp, f32, f64
from xdsl.interpreter import Interpreter, InterpreterFunctions, register_impls
from xdsl.ir import Attribute, Operation

from pypto.dialects.elements import float_info, is_float, is_unsigned, numpy_dtype
from pypto.errors import ArgumentValueError, CompileError
from pypto.interpreter.base import Runner, prepares


def _width(type: Attribute) -> int:
    if not isinstance(type, IntegerType | IndexType):
        raise CompileError(f"arith runs on scalars only, not on {type}")
    return type.bitwidth if isinstance(type, IntegerType) else 64


def _signed_range(type: Attribute) -> tuple[int, int]:
    return -(1 << _width(type) - 1), (1 << _width(type) - 1) - 1


def _range(type: Attribute) -> tuple[int, int]:
    width = _width(type)
    return (0, (1 << width) - 1) if width == 1 or is_unsigned(type) else _signed_range(type)


def _wrapper(low: int, high: int) -> Callable[[int], int]:
    mask = high - low
    return lambda value: value if low <= value <= high else ((value - low) & mask) + low


def _float_rounder(type: Attribute) -> Callable[[float], float]:
    info = float_info(numpy_dtype(type))
    digits, finest, largest = info.nmant + 1, info.minexp - info.nmant, float(info.max)

    def round_float(value: float) -> float:
        if abs(value) < 2 * largest:
            quantum = max(math.frexp(value)[1] - digits, finest)
            value = math.copysign(math.ldexp(round(math.ldexp(value, -quantum)), quantum), value)
        return math.copysign(math.inf, value) if abs(value) > largest else value

    return round_float


@cache
def fitter(type: Attribute) -> Callable[[Any], Any]:
    """The function that wraps an integer, or rounds a float to nearest, into `type`."""
    if type == f64:
        return float
    if type == f32:
        return lambda value: c_float(value).value
    return _float_rounder(type) if is_float(type) else _wrapper(*_range(type))


def _divisor(value: int) -> int:
    if value == 0:
        raise ArgumentValueError("integer division by zero")
    return value


def _truncating_divide(a: int, b: int) -> int:
    return a // b if a >= 0 and b > 0 else -(-a // _divisor(b)) if (a < 0) != (b < 0) else a // _divisor(b)


def _floor_divide(a: int, b: int) -> int:
    return a // (b or _divisor(b))


def _ceil_divide(a: int, b: int) -> int:
    return -(-a // (b or _divisor(b)))


def _remainder(a: int, b: int) -> int:
    return a % b if a >= 0 and b > 0 else a - _truncating_divide(a, b) * b


def _shift_count(count: int) -> int:
    """A count beyond any width shifts every bit out."""
    return count if 0 <= count < 128 else 128


def _divide_floats(a: float, b: float) -> float:
    try:
        return a / b
    except ZeroDivisionError:
        return a * math.copysign(math.inf, b)


def _maximum(a: float, b: float) -> float:
    if a == b:
        return a if math.copysign(1, a) > 0 else b
    return a if a > b or a != a else b


def _minimum(a: float, b: float) -> float:
    return -_maximum(-a, -b)


def _ignoring_nan(function: Callable[[float, float], float]) -> Callable[[float, float], float]:
    return lambda a, b: b if a != a else a if b != b else function(a, b)


def _to_float(value: int, type: Attribute) -> float:
    """Round once: bits beyond a double's are folded into its last one."""
    if type != f64 and (excess := abs(value).bit_length() - 53) > 0:
        value = (value >> excess | (value & (1 << excess) - 1 != 0)) << excess
    return fitter(type)(float(value))


_SIGNED: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "divsi": _truncating_divide,
    "floordivsi": _floor_divide,
    "ceildivsi": _ceil_divide,
    "remsi": _remainder,
    "minsi": lambda a, b: a if a < b else b,
    "maxsi": lambda a, b: a if a > b else b,
    "shli": lambda a, b: a << _shift_count(b),
    "shrsi": lambda a, b: a >> _shift_count(b),
}
_UNSIGNED = {
    name.replace("si", "ui"): _SIGNED[name] for name in ("divsi", "ceildivsi", "remsi", "minsi", "maxsi", "shrsi")
}
_FLOAT: dict[str, Callable[[float, float], float]] = {
    "addf": operator.add,
    "subf": operator.sub,
    "mulf": operator.mul,
    "divf": _divide_floats,
    "maximumf": _maximum,
    "minimumf": _minimum,
    "maxnumf": _ignoring_nan(_maximum),
    "minnumf": _ignoring_nan(_minimum),
}


def _mnemonic(op: Operation) -> str:
    return op.name.removeprefix("arith.")


def _reader(type: Attribute, unsigned: bool) -> Callable[[int], int]:
    """The function that reads the bits of a value of `type` as a signed or an unsigned number."""
    return _wrapper(0, (1 << _width(type)) - 1) if unsigned else _wrapper(*_signed_range(type))


def _reading(function: Runner, type: Attribute, unsigned: bool) -> Runner:
    if unsigned == (_range(type)[0] == 0):
        return function
    read = _reader(type, unsigned)
    return lambda a, b: function(read(a), read(b))


@register_impls
class ArithFunctions(InterpreterFunctions):
    @prepares(arith.ConstantOp)
    def prepare_constant(self, interpreter: Interpreter, op: arith.ConstantOp) -> Runner:
        if not isinstance(op.value, IntegerAttr | FloatAttr):
            return lambda: op.value
        value = fitter(op.result.type)(op.value.value.data)
        return lambda: value

    @prepares(arith.SignlessIntegerBinaryOperation)
    def prepare_integer(self, interpreter: Interpreter, op: arith.SignlessIntegerBinaryOperation) -> Runner:
        name, type = _mnemonic(op), op.result.type
        function = _reading(_UNSIGNED.get(name) or _SIGNED[name], type, name in _UNSIGNED)
        (low, high), wrap = _range(type), fitter(type)
        return lambda a, b: result if low <= (result := function(a, b)) <= high else wrap(result)

    @prepares(arith.FloatingPointLikeBinaryOperation)
    def prepare_float(self, interpreter: Interpreter, op: arith.FloatingPointLikeBinaryOperation) -> Runner:
        function, fit = _FLOAT[_mnemonic(op)], fitter(op.result.type)
        return lambda a, b: fit(function(a, b))

    @prepares(arith.NegfOp)
    def prepare_negf(self, interpreter: Interpreter, op: arith.NegfOp) -> Runner:
        return operator.neg

    @prepares(arith.AddUIExtendedOp)
    def prepare_add_extended(self, interpreter: Interpreter, op: arith.AddUIExtendedOp) -> Runner:
        wrap, width = fitter(op.sum.type), _width(op.sum.type)
        return _reading(lambda a, b: (wrap(a + b), a + b >> width), op.sum.type, unsigned=True)

    @prepares(arith.MulExtendedBase)
    def prepare_multiply_extended(self, interpreter: Interpreter, op: arith.MulExtendedBase) -> Runner:
        wrap, width = fitter(op.low.type), _width(op.low.type)
        unsigned = isinstance(op, arith.MulUIExtendedOp)
        return _reading(lambda a, b: (wrap(a * b), wrap(a * b >> width)), op.low.type, unsigned)

    @prepares(arith.CmpiOp)
    def prepare_cmpi(self, interpreter: Interpreter, op: arith.CmpiOp) -> Runner:
        predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        return _reading(getattr(operator, predicate[-2:]), op.lhs.type, predicate.startswith("u"))

    @prepares(arith.CmpfOp)
    def prepare_cmpf(self, interpreter: Interpreter, op: arith.CmpfOp) -> Runner:
        predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
        if predicate in ("false", "true"):
            return lambda a, b: predicate == "true"
        unordered = predicate.startswith("u")
        compare = getattr(operator, predicate[1:], lambda a, b: predicate == "ord")
        return lambda a, b: unordered if math.isnan(a) | math.isnan(b) else compare(a, b)

    @prepares(arith.SelectOp)
    def prepare_select(self, interpreter: Interpreter, op: arith.SelectOp) -> Runner:
        return lambda condition, a, b: a if condition else b

    def _prepare_integer_cast(self, interpreter: Interpreter, op: Operation) -> Runner:
        source = op.operands[0].type
        read, wrap = _reader(source, isinstance(op, arith.ExtUIOp) or is_unsigned(source)), fitter(op.results[0].type)
        return lambda value: wrap(read(value))

    prepare_index_cast = prepares(arith.IndexCastOp)(_prepare_integer_cast)
    prepare_trunci = prepares(arith.TruncIOp)(_prepare_integer_cast)
    prepare_extsi = prepares(arith.ExtSIOp)(_prepare_integer_cast)
    prepare_extui = prepares(arith.ExtUIOp)(_prepare_integer_cast)

    @prepares(UnrealizedConversionCastOp)
    def prepare_change_of_sign(self, interpreter: Interpreter, op: Operation) -> Runner:
        types = [value.type for value in (*op.operands, *op.results)]
        if len(op.operands) != 1 or len(types) != 2 or not all(isinstance(t, IntegerType | IndexType) for t in types):
            raise CompileError(f"{op.name} can only turn one integer into another")
        return fitter(types[1])

    def _prepare_float_cast(self, interpreter: Interpreter, op: Operation) -> Runner:
        return fitter(op.results[0].type)

    prepare_extf = prepares(arith.ExtFOp)(_prepare_float_cast)
    prepare_truncf = prepares(arith.TruncFOp)(_prepare_float_cast)

    @prepares(arith.FloatingPointToIntegerBaseOp)
    def prepare_float_to_integer(self, interpreter: Interpreter, op: Operation) -> Runner:
        wrap = fitter(op.results[0].type)
        return lambda value: wrap(int(value)) if math.isfinite(value) else 0

    @prepares(arith.IntegerToFloatingPointBaseOp)
    def prepare_integer_to_float(self, interpreter: Interpreter, op: Operation) -> Runner:
        read, type = _reader(op.operands[0].type, isinstance(op, arith.UIToFPOp)), op.results[0].type
        return lambda value: _to_float(read(value), type)

    @prepares(arith.BitcastOp)
    def prepare_bitcast(self, interpreter: Interpreter, op: arith.BitcastOp) -> Runner:
        source, result = numpy_dtype(op.input.type), numpy_dtype(op.result.type)
        return lambda value: np.array(value, source).view(result).item()
