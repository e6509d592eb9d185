"""Elementwise ops. Floats are computed as doubles and rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.interpreter import Interpreter, InterpreterFunctions, register_impls
from xdsl.ir import Attribute, Operation

from pypto.dialects import pypto
from pypto.dialects.elements import is_float, numpy_dtype
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.conversion import Array, convert, widen
from pypto.interpreter.tensor.values import Tensor, poison_of, same_shape, scalar_array

Finish = Callable[[Array, Attribute], Array]


def _power(base: Array, exponent: Array) -> Array:
    """A negative power of an integer is truncated toward zero."""
    if base.dtype.kind != "i":
        return np.power(base, exponent)
    negative = exponent < 0
    return np.where(negative & (np.abs(base) != 1), 0, np.power(base, np.where(negative, exponent & 1, exponent)))


_FUNCTIONS: dict[type[Operation], Callable[..., Any]] = {
    pypto.AddOp: np.add,
    pypto.SubOp: np.subtract,
    pypto.MulOp: np.multiply,
    pypto.DivOp: np.divide,
    pypto.FloorDivOp: np.floor_divide,
    pypto.RemainderOp: np.remainder,
    pypto.FmodOp: np.fmod,
    pypto.MaximumOp: np.maximum,
    pypto.MinimumOp: np.minimum,
    pypto.PowOp: _power,
    pypto.GcdOp: np.gcd,
    pypto.AbsOp: np.abs,
    pypto.NegOp: np.negative,
    pypto.SignOp: np.sign,
    pypto.ReluOp: lambda x: np.maximum(x, 0),
    pypto.AndOp: np.bitwise_and,
    pypto.OrOp: np.bitwise_or,
    pypto.XorOp: np.bitwise_xor,
    pypto.NotOp: np.invert,
    pypto.ShiftLeftOp: np.left_shift,
    pypto.ShiftRightOp: np.right_shift,
    pypto.ExpOp: np.exp,
    pypto.Exp2Op: np.exp2,
    pypto.Expm1Op: np.expm1,
    pypto.LogOp: np.log,
    pypto.Log2Op: np.log2,
    pypto.Log10Op: np.log10,
    pypto.Log1pOp: np.log1p,
    pypto.SqrtOp: np.sqrt,
    pypto.RsqrtOp: lambda x: 1 / np.sqrt(x),
    pypto.CbrtOp: np.cbrt,
    pypto.ReciprocalOp: np.reciprocal,
    pypto.SinOp: np.sin,
    pypto.CosOp: np.cos,
    pypto.TanOp: np.tan,
    pypto.AsinOp: np.arcsin,
    pypto.AcosOp: np.arccos,
    pypto.AtanOp: np.arctan,
    pypto.SinhOp: np.sinh,
    pypto.CoshOp: np.cosh,
    pypto.TanhOp: np.tanh,
    pypto.AsinhOp: np.arcsinh,
    pypto.AcoshOp: np.arccosh,
    pypto.AtanhOp: np.arctanh,
    pypto.ErfOp: np.vectorize(math.erf, otypes=[float]),
    pypto.ErfcOp: np.vectorize(math.erfc, otypes=[float]),
    pypto.SigmoidOp: lambda x: 1 / (1 + np.exp(-x)),
    pypto.CeilOp: np.ceil,
    pypto.FloorOp: np.floor,
    pypto.TruncOp: np.trunc,
    pypto.RintOp: np.rint,
    pypto.Atan2Op: np.arctan2,
    pypto.HypotOp: np.hypot,
    pypto.CopysignOp: np.copysign,
    pypto.IsNanOp: np.isnan,
    pypto.IsFiniteOp: np.isfinite,
    pypto.SignbitOp: np.signbit,
}
_COMPARISONS: dict[pypto.Predicate, Callable[..., Any]] = {
    pypto.Predicate.EQ: np.equal,
    pypto.Predicate.NE: np.not_equal,
    pypto.Predicate.LT: np.less,
    pypto.Predicate.LE: np.less_equal,
    pypto.Predicate.GT: np.greater,
    pypto.Predicate.GE: np.greater_equal,
}


def exact(values: Array, element: Attribute) -> Array:
    """`values` in the type that they are computed in."""
    return widen(values).astype(np.float64) if is_float(element) else values


def rounded(values: Array, element: Attribute) -> Array:
    dtype = numpy_dtype(element)
    # NumPy narrows a double to its own types in one step, but to the others by way of f32.
    return values.astype(dtype, copy=False) if dtype.kind in "fiub" and dtype.itemsize > 1 else convert(values, dtype)


def _function(op: pypto.ElementwiseOp, finish: Finish) -> Callable[..., Array]:
    element, result = op.operand_element, pypto.element_type(op.result)
    if isinstance(op, pypto.CastOp):
        return lambda x: convert(x, numpy_dtype(result), op.rounding.data.name, op.saturate is not None)
    if isinstance(op, pypto.BitcastOp):
        return lambda x: x.view(numpy_dtype(result))
    function = _COMPARISONS[op.predicate.data] if isinstance(op, pypto.CompareOp) else _FUNCTIONS[type(op)]
    return lambda *operands: finish(function(*(exact(x, element) for x in operands)), result)


def _tensors(operands: tuple[Any, ...], element: Attribute) -> list[Tensor]:
    first, *others = (operand.shape for operand in operands if isinstance(operand, Tensor))
    for shape in others:
        same_shape(shape, first)
    return [x if isinstance(x, Tensor) else Tensor(np.broadcast_to(scalar_array(x, element), first)) for x in operands]


@register_impls
class ElementwiseFunctions(InterpreterFunctions):
    def __init__(self, finish: Finish):
        self._finish = finish

    @prepares(pypto.ElementwiseOp)
    def prepare_elementwise(self, interpreter: Interpreter, op: pypto.ElementwiseOp) -> Runner:
        function, element = _function(op, self._finish), op.operand_element

        def run(*operands: Any) -> Tensor:
            tensors = _tensors(operands, element)
            return Tensor(function(*(tensor.values for tensor in tensors)), poison_of(*tensors))

        return run

    @prepares(pypto.WhereOp)
    def prepare_where(self, interpreter: Interpreter, op: pypto.WhereOp) -> Runner:
        def run(*operands: Any) -> Tensor:
            condition, chosen, other = _tensors(operands, op.operand_element)
            values = np.where(condition.values, chosen.values, other.values)
            if poison_of(condition, chosen, other) is None:
                return Tensor(values)
            picked = np.where(condition.values, chosen.origins, other.origins)
            return Tensor(values, np.maximum(condition.origins, picked))

        return run
