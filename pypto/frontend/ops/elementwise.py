"""Functions of each cell. Tensors broadcast as in NumPy, and a scalar takes the tensor's dtype."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Operation

from pypto.dialects import pypto
from pypto.dialects.elements import numpy_dtype
from pypto.errors import CompileError
from pypto.frontend import scalar
from pypto.frontend.dtypes import (
    DT_BOOL,
    DT_FP32,
    DT_INT32,
    DT_INT64,
    DT_UINT32,
    DT_UINT64,
    FLOATS,
    INTEGERS,
    DataType,
    Element,
    element_for,
)
from pypto.frontend.ops.casts import floating, rounded_like, to, widened
from pypto.frontend.ops.operands import (
    Operand,
    align,
    number,
    require_dtype,
    require_same_dtype,
    result,
    scalar_for,
)
from pypto.frontend.tensor import Tensor, operand, operation
from pypto.lowering.analysis.index_expr import Expr
from pypto.lowering.analysis.index_expr import clamp as clamp_index


def apply(name: str, op: type[pypto.ElementwiseOp], *operands: Any, make: Any = None) -> Tensor:
    tensors = [operand(value) for value in operands if isinstance(value, Tensor)]
    if not tensors:
        operand(operands[0], f"at least one operand of {name}")
    require_same_dtype(name, *tensors)
    if not op.accepts(tensors[0].element):
        raise CompileError(f"{name} takes {op.TAKES}, not {tensors[0]}; convert it with pypto.cast")
    shape, values = align(name, tensors)
    inputs = [
        values.pop(0)
        if isinstance(value, Tensor)
        else scalar_for(value, tensors[0].dtype, whole_floats=isinstance(value, Element))
        for value in operands
    ]
    made: Operation = (make or op)(*inputs)
    return result(made, shape)


def _named(function: Callable[..., Tensor], name: str, summary: str) -> Callable[..., Tensor]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return operation(function)


def _unary(name: str, op: type[pypto.ElementwiseOp], summary: str) -> Callable[..., Tensor]:
    def function(input: Tensor, precision_type: Any = None) -> Tensor:
        return apply(name, op, floating(input) if op.TAKES == "floats" else input)

    return _named(function, name, summary)


def _whole(name: str, op: type[pypto.ElementwiseOp], summary: str) -> Callable[..., Tensor]:
    def function(input: Tensor) -> Tensor:
        source = operand(input)
        return apply(name, op, input) if source.dtype in FLOATS else result(source.read(), source.shape)

    return _named(function, name, summary)


def _binary(name: str, op: type[pypto.ElementwiseOp], summary: str) -> Callable[..., Tensor]:
    def function(input: Operand, other: Operand, precision_type: Any = None) -> Tensor:
        if op.TAKES == "floats":
            require_same_dtype(name, *(operand(value) for value in (input, other) if isinstance(value, Tensor)))
            input, other = floating(input), floating(other)
        return apply(name, op, input, other)

    return _named(function, name, summary)


def _comparison(name: str, predicate: pypto.Predicate, summary: str) -> Callable[..., Tensor]:
    def function(input: Operand, other: Operand) -> Tensor:
        if isinstance(input, Tensor) and not isinstance(other, Tensor):
            input, other = _comparable(input, other)
        elif isinstance(other, Tensor) and not isinstance(input, Tensor):
            other, input = _comparable(other, input)
        return apply(name, pypto.CompareOp, input, other, make=functools.partial(pypto.CompareOp, predicate))

    return _named(function, name, summary)


def _range_of(dtype: DataType) -> tuple[int, int]:
    if dtype == DT_BOOL:
        return 0, 1
    limits = np.iinfo(numpy_dtype(element_for(dtype)))
    return int(limits.min), int(limits.max)


def _may_not_hold(dtype: DataType, value: Expr) -> bool:
    """Run-time integers are taken to fit in 32 bits with a sign."""
    low, high = _range_of(dtype)
    return (low > -(2**31) and not value.surely_at_least(low)) or (high < 2**31 - 1 and not value.surely_at_most(high))


def _comparable(tensor: Tensor, bound: Any) -> tuple[Tensor, Any]:
    """Widen an integer tensor if its dtype cannot hold the scalar that it is compared with."""
    value, dtype = number(bound), operand(tensor).dtype
    if dtype in FLOATS:
        return tensor, bound
    if isinstance(value, Expr):
        if dtype == DT_UINT64 or not _may_not_hold(dtype, value):
            return tensor, bound
        return to(tensor, DT_INT64 if dtype == DT_UINT32 else DT_INT32), bound
    if isinstance(value, float) and not value.is_integer():
        return floating(tensor), value
    low, high = _range_of(dtype)
    if low <= value <= high:
        return tensor, int(value)
    if dtype == DT_UINT64 or builtins.abs(value) >= 2**63:
        return floating(tensor), value
    return to(tensor, DT_INT64), int(value)


def _extremum(name: str, op: type[pypto.ElementwiseOp], input: Any, other: Any) -> Tensor:
    """A scalar that an integer tensor cannot hold is saturated: a bound that wrapped would cut off other values."""
    tensor = input if isinstance(input, Tensor) else other

    def saturated(bound: Any) -> Any:
        if isinstance(bound, Tensor) or not isinstance(tensor, Tensor) or tensor.dtype not in INTEGERS:
            return bound
        value, (low, high) = number(bound), _range_of(tensor.dtype)
        if isinstance(value, Expr):
            return clamp_index(value, low, builtins.min(high, 2**62)) if _may_not_hold(tensor.dtype, value) else bound
        return low if value < low else high if value > high else bound

    return apply(name, op, saturated(input), saturated(other))


abs = _unary("abs", pypto.AbsOp, "The magnitude.")
neg = _unary("neg", pypto.NegOp, "The negation.")
sign = _unary("sign", pypto.SignOp, "-1, 0 or 1.")
relu = _unary("relu", pypto.ReluOp, "The value, or 0 where it is negative.")
exp = _unary("exp", pypto.ExpOp, "e to the power of the value.")
exp2 = _unary("exp2", pypto.Exp2Op, "2 to the power of the value.")
expm1 = _unary("expm1", pypto.Expm1Op, "`exp(x) - 1`, accurate near 0.")
log = _unary("log", pypto.LogOp, "The natural logarithm.")
log2 = _unary("log2", pypto.Log2Op, "The logarithm to base 2.")
log10 = _unary("log10", pypto.Log10Op, "The logarithm to base 10.")
log1p = _unary("log1p", pypto.Log1pOp, "`log(1 + x)`, accurate near 0.")
sqrt = _unary("sqrt", pypto.SqrtOp, "The square root.")
rsqrt = _unary("rsqrt", pypto.RsqrtOp, "`1 / sqrt(x)`.")
cbrt = _unary("cbrt", pypto.CbrtOp, "The cube root.")
reciprocal = _unary("reciprocal", pypto.ReciprocalOp, "`1 / x`.")
sin = _unary("sin", pypto.SinOp, "The sine.")
cos = _unary("cos", pypto.CosOp, "The cosine.")
tan = _unary("tan", pypto.TanOp, "The tangent.")
asin = _unary("asin", pypto.AsinOp, "The inverse sine.")
acos = _unary("acos", pypto.AcosOp, "The inverse cosine.")
atan = _unary("atan", pypto.AtanOp, "The inverse tangent.")
sinh = _unary("sinh", pypto.SinhOp, "The hyperbolic sine.")
cosh = _unary("cosh", pypto.CoshOp, "The hyperbolic cosine.")
tanh = _unary("tanh", pypto.TanhOp, "The hyperbolic tangent.")
asinh = _unary("asinh", pypto.AsinhOp, "The inverse hyperbolic sine.")
acosh = _unary("acosh", pypto.AcoshOp, "The inverse hyperbolic cosine.")
atanh = _unary("atanh", pypto.AtanhOp, "The inverse hyperbolic tangent.")
erf = _unary("erf", pypto.ErfOp, "The error function.")
erfc = _unary("erfc", pypto.ErfcOp, "`1 - erf(x)`, accurate in the tail.")
sigmoid = _unary("sigmoid", pypto.SigmoidOp, "`1 / (1 + exp(-x))`, computed in FP32.")
isnan = _unary("isnan", pypto.IsNanOp, "Whether the value is NaN.")
isfinite = _unary("isfinite", pypto.IsFiniteOp, "Whether the value is neither infinite nor NaN.")
signbit = _unary("signbit", pypto.SignbitOp, "Whether the sign bit is set.")
bitwise_not = _unary("bitwise_not", pypto.NotOp, "Each bit inverted.")

ceil = _whole("ceil", pypto.CeilOp, "Rounded up.")
floor = _whole("floor", pypto.FloorOp, "Rounded down.")
trunc = _whole("trunc", pypto.TruncOp, "Rounded toward zero.")

mul = _binary("mul", pypto.MulOp, "The product.")
div = _binary("div", pypto.DivOp, "The true quotient. Integers give FP32.")
floor_div = _binary("floor_div", pypto.FloorDivOp, "The quotient rounded down, in the operands' dtype.")
remainder = _binary("remainder", pypto.RemainderOp, "The remainder, with the sign of the divisor.")
fmod = _binary("fmod", pypto.FmodOp, "The remainder, with the sign of the dividend.")
gcd = _binary("gcd", pypto.GcdOp, "The greatest common divisor.")
atan2 = _binary("atan2", pypto.Atan2Op, "The angle of the point whose y is `input` and x is `other`.")
hypot = _binary("hypot", pypto.HypotOp, "`sqrt(a*a + b*b)`, without overflow.")
copysign = _binary("copysign", pypto.CopysignOp, "The magnitude of `input` with the sign of `other`.")
bitwise_and = _binary("bitwise_and", pypto.AndOp, "The bits set in both.")
bitwise_or = _binary("bitwise_or", pypto.OrOp, "The bits set in either.")
bitwise_xor = _binary("bitwise_xor", pypto.XorOp, "The bits set in just one.")
bitwise_left_shift = _binary("bitwise_left_shift", pypto.ShiftLeftOp, "Shifted left by `other` bits.")
bitwise_right_shift = _binary("bitwise_right_shift", pypto.ShiftRightOp, "Shifted right, keeping the sign.")

eq = _comparison("eq", pypto.Predicate.EQ, "`input == other`, as BOOL.")
ne = _comparison("ne", pypto.Predicate.NE, "`input != other`, as BOOL.")
lt = _comparison("lt", pypto.Predicate.LT, "`input < other`, as BOOL.")
le = _comparison("le", pypto.Predicate.LE, "`input <= other`, as BOOL.")
gt = _comparison("gt", pypto.Predicate.GT, "`input > other`, as BOOL.")
ge = _comparison("ge", pypto.Predicate.GE, "`input >= other`, as BOOL.")
greater = _comparison("greater", pypto.Predicate.GT, "The same as `gt`.")


def scaled(value: Any, alpha: Any) -> Any:
    if (factor := number(alpha)) == 1:
        return value
    if isinstance(factor, float) and factor.is_integer():
        factor = int(factor)
    if isinstance(value, Tensor):
        return mul(value, factor)
    return (value.value if isinstance(value, Element) else value) * factor


@operation
def add(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """`input + alpha * other`."""
    return apply("add", pypto.AddOp, input, scaled(other, alpha))


@operation
def sub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """`input - alpha * other`."""
    return apply("sub", pypto.SubOp, input, scaled(other, alpha))


@operation
def maximum(input: Any, other: Any) -> Any:
    """The larger, or NaN if either is."""
    if scalar.is_integer(input) and scalar.is_integer(other):
        return scalar.maximum(input, other)
    return _extremum("maximum", pypto.MaximumOp, input, other)


@operation
def minimum(input: Any, other: Any) -> Any:
    """The smaller, or NaN if either is."""
    if scalar.is_integer(input) and scalar.is_integer(other):
        return scalar.minimum(input, other)
    return _extremum("minimum", pypto.MinimumOp, input, other)


@operation
def pow(base: Operand, other: Operand, precision_type: Any = None) -> Tensor:
    """`base` to the power of `other`. An integer with a float gives FP32."""
    if any(x.dtype in FLOATS if isinstance(x, Tensor) else isinstance(number(x), float) for x in (base, other)):
        base, other = floating(base), floating(other)
    return apply("pow", pypto.PowOp, base, other)


@operation
def __neg__(input: Tensor) -> Tensor:
    return neg(input)


@operation
def __rtruediv__(divisor: Tensor, dividend: Operand) -> Tensor:
    return div(dividend, divisor)


@operation
def __floordiv__(input: Operand, other: Operand) -> Tensor:
    if any(x.dtype in FLOATS if isinstance(x, Tensor) else isinstance(number(x), float) for x in (input, other)):
        return floor(div(input, other))
    return floor_div(input, other)


@operation
def ceil_div(input: Operand, other: Operand) -> Tensor:
    """The quotient rounded up, in the operands' dtype."""
    quotient = floor_div(input, other)
    return quotient + to(ne(remainder(input, other), 0), quotient.dtype)


@operation
def round(input: Tensor, decimals: int = 0) -> Tensor:
    """Rounded to `decimals` places, with ties to even."""
    source, places = operand(input), scalar.to_int(decimals, "decimals")
    if source.dtype not in FLOATS and places >= 0:
        return result(source.read(), source.shape)
    if places == 0:
        return apply("round", pypto.RintOp, input)
    if source.dtype in INTEGERS:
        unit = 10**-places
        if unit > _range_of(source.dtype)[1]:
            return input * 0
        units, rest = floor_div(input, unit), remainder(input, unit)
        return (units + to(rest + remainder(units, 2) > unit // 2, source.dtype)) * unit
    scale = 10.0 ** builtins.min(builtins.abs(places), 38)
    wide = round(widened(input) * scale) / scale if places > 0 else round(widened(input) / scale) * scale
    return to(wide, source.dtype)


@operation
def clip(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limited to the bounds that are given."""

    def limit(value: Tensor, bound: Any, keep: Callable[..., Tensor], no_limit: float) -> Tensor:
        if bound is None or (isinstance(bound, float) and bound == no_limit):
            return value
        return keep(value, Element(value.dtype, bound) if isinstance(bound, float) else bound)

    source = operand(input)
    return limit(limit(result(source.read(), source.shape), min, maximum, -np.inf), max, minimum, np.inf)


@operation
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """The same as `clip`."""
    return clip(input, min, max)


@operation
def where(condition: Tensor, input: Operand, other: Operand) -> Tensor:
    """`input` where `condition` holds and `other` elsewhere. Two Python scalars give FP32."""
    mask = require_dtype("where", operand(condition, "the condition"), frozenset([DT_BOOL]), "a BOOL condition")
    tensors = [operand(value) for value in (input, other) if isinstance(value, Tensor)]
    require_same_dtype("where", *tensors)
    typed: list[Any] = tensors or [value for value in (input, other) if isinstance(value, Element)]
    dtype = typed[0].dtype if typed else DT_FP32
    shape, values = align("where", [mask, *tensors])
    inputs = [values.pop(0) if isinstance(x, Tensor) else scalar_for(x, dtype) for x in (condition, input, other)]
    return result(pypto.WhereOp(inputs[0], inputs[1], inputs[2], element_for(dtype)), shape)


def _truth(tensor: Tensor) -> Tensor:
    return tensor if operand(tensor).dtype == DT_BOOL else ne(tensor, 0)


@operation
def logical_not(input: Tensor) -> Tensor:
    """Whether the value is 0, as BOOL."""
    return bitwise_not(input) if operand(input).dtype == DT_BOOL else eq(input, 0)


@operation
def logical_and(input: Tensor, other: Tensor) -> Tensor:
    """Whether neither value is 0, as BOOL."""
    return bitwise_and(_truth(input), _truth(other))


@operation
def logical_or(input: Tensor, other: Tensor) -> Tensor:
    """Whether either value is not 0, as BOOL."""
    return bitwise_or(_truth(input), _truth(other))


@operation
def expand_exp_dif(input: Tensor, other: Tensor) -> Tensor:
    """`exp(input - other)`."""
    return exp(sub(input, other))


@operation
def lrelu(input: Tensor, negative_slope: float | Element = 0.01) -> Tensor:
    """The value, scaled by `negative_slope` where it is negative."""
    wide = widened(input)
    return rounded_like(where(wide >= 0, wide, wide * negative_slope), input)


@operation
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`lrelu` with a slope for each index of axis 1, or one for all."""
    if operand(weight, "the weight").rank == 1:
        weight = weight.reshape([*weight.shape, *[1] * (operand(input).rank - 2)])
    return where(input >= 0, input, input * weight)
