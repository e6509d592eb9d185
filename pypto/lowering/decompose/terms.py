"""Formulas as Python expressions: arithmetic on a `Term` emits the tensor op for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, IntegerType, f32, i32
from xdsl.ir import Attribute, Operation, SSAValue

from pypto.dialects import pypto
from pypto.dialects.elements import numpy_dtype
from pypto.lowering.analysis.index_expr import Expr
from pypto.lowering.rewriting.builder import IRBuilder

SIGN_BIT = -(2**31)


def _unary(op_type: type[pypto.ElementwiseOp]) -> Callable[[Term], Term]:
    return lambda operand: apply(op_type, operand)


def _binary(op_type: type[pypto.ElementwiseOp]) -> Callable[[Operand, Operand], Term]:
    return lambda lhs, rhs: apply(op_type, lhs, rhs)


def _reflected(op_type: type[pypto.ElementwiseOp]) -> Callable[[Term, Operand], Term]:
    return lambda rhs, lhs: apply(op_type, lhs, rhs)


def _comparison(predicate: pypto.Predicate) -> Callable[[Term, Operand], Term]:
    return lambda lhs, rhs: compare(predicate, lhs, rhs)


@dataclass(frozen=True, eq=False)
class Term:
    """A tensor, or a scalar that stands for one. A number beside a term takes its element type."""

    builder: IRBuilder
    value: SSAValue
    element: Attribute
    shaped_like: SSAValue

    @staticmethod
    def of(builder: IRBuilder, tensor: SSAValue) -> Term:
        return Term(builder, tensor, pypto.element_type(tensor), tensor)

    @property
    def extents(self) -> tuple[Expr, ...]:
        return self.builder.extents(self.shaped_like)

    @property
    def is_tensor(self) -> bool:
        return self.value is self.shaped_like

    @property
    def constant(self) -> Any:
        """The number that this is known to be, or None."""
        op = self.value.owner
        if isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr | FloatAttr):
            return np.array(op.value.value.data).astype(numpy_dtype(self.element)).item()
        return None

    def emit(self, op: Operation) -> Term:
        return Term.of(self.builder, self.builder.value(op))

    def beside(self, operand: Operand | Expr, element: Attribute | None = None) -> Term:
        """`operand` as a term with the extents of this one."""
        if isinstance(operand, Term):
            return operand
        element = element or self.element
        return Term(self.builder, self.builder.scalar(operand, element), element, self.shaped_like)

    def tensor(self) -> SSAValue:
        if self.is_tensor:
            return self.value
        return self.builder.value(pypto.FullOp(self.value, self.builder.sizes(self.extents), self.element))

    def cast(self, element: Attribute, rounding: pypto.Rounding = pypto.Rounding.NONE, saturate: bool = False) -> Term:
        if element == self.element and (element != f32 or rounding == pypto.Rounding.NONE):
            return self
        if (number := self.constant) is not None and element != self.element and _holds(element, number):
            return self.beside(number, element)
        return self.emit(pypto.CastOp(self.tensor(), element, rounding, saturate))

    def bitcast(self, element: Attribute) -> Term:
        if element == self.element:
            return self
        if not self.is_tensor and pypto.scalar_type(element) == self.value.type:
            return Term(self.builder, self.value, element, self.shaped_like)
        if (number := self.constant) is not None and isinstance(element, IntegerType):
            return self.beside(np.array(number, numpy_dtype(self.element)).view(numpy_dtype(element)).item(), element)
        return self.emit(pypto.BitcastOp(self.tensor(), element))

    @property
    def bits(self) -> Term:
        return self.bitcast(i32)

    def reduced(self, combiner: pypto.Combiner, axis: int) -> Term:
        return self.emit(pypto.ReduceOp(combiner, self.value, axis))

    def spread_over(self, other: Term) -> Term:
        return Term.of(self.builder, self.builder.broadcast(self.value, other.extents))

    def positions(self, axis: int) -> Term:
        return Term.of(self.builder, self.builder.iota(self.extents, axis))

    __add__ = __radd__ = _binary(pypto.AddOp)
    __mul__ = __rmul__ = _binary(pypto.MulOp)
    __sub__, __rsub__ = _binary(pypto.SubOp), _reflected(pypto.SubOp)
    __truediv__, __rtruediv__ = _binary(pypto.DivOp), _reflected(pypto.DivOp)
    __and__, __or__, __xor__ = _binary(pypto.AndOp), _binary(pypto.OrOp), _binary(pypto.XorOp)
    __lshift__, __rshift__ = _binary(pypto.ShiftLeftOp), _binary(pypto.ShiftRightOp)
    __neg__, __abs__, __invert__ = _unary(pypto.NegOp), _unary(pypto.AbsOp), _unary(pypto.NotOp)
    __lt__, __le__ = _comparison(pypto.Predicate.LT), _comparison(pypto.Predicate.LE)
    __gt__, __ge__ = _comparison(pypto.Predicate.GT), _comparison(pypto.Predicate.GE)
    equals, differs = _comparison(pypto.Predicate.EQ), _comparison(pypto.Predicate.NE)


Operand = Term | float
Expansions = dict[type[Operation], Callable[..., Term]]
"""For each op, a formula for its result in terms of its operands."""


def _holds(element: Attribute, number: float) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.array(number).astype(numpy_dtype(element)).item() == number)


def _values(operands: Sequence[Operand]) -> tuple[Term, list[SSAValue]]:
    """One of the terms among `operands`, and the values of them all, of which at least one is a tensor."""
    model = next(operand for operand in operands if isinstance(operand, Term))
    terms = [model.beside(operand) for operand in operands]
    values = [term.value for term in terms]
    if not any(term.is_tensor for term in terms):
        values[0] = terms[0].tensor()
    return model, values


def apply(op_type: type[pypto.ElementwiseOp], *operands: Operand) -> Term:
    model, values = _values(operands)
    return model.emit(op_type(*values))


def compare(predicate: pypto.Predicate, lhs: Operand, rhs: Operand) -> Term:
    model, values = _values((lhs, rhs))
    return model.emit(pypto.CompareOp(predicate, *values))


def where(condition: Term, chosen: Operand, other: Operand, element: Attribute = f32) -> Term:
    """`element` is the result's type when both choices are numbers."""
    element = next((choice.element for choice in (chosen, other) if isinstance(choice, Term)), element)
    choices = (condition.beside(choice, element).value for choice in (chosen, other))
    return condition.emit(pypto.WhereOp(condition.value, next(choices), next(choices), element))


minimum, maximum = _binary(pypto.MinimumOp), _binary(pypto.MaximumOp)
exp, log, sqrt = _unary(pypto.ExpOp), _unary(pypto.LogOp), _unary(pypto.SqrtOp)


def clamp(term: Term, low: float, high: float) -> Term:
    return minimum(maximum(term, low), high)


def polynomial(variable: Term, coefficients: Sequence[float]) -> Term:
    """By Horner's rule, given the constant coefficient first.

    Ours are minimax fits of the function's relative error on the interval beside them, found by Lawson's reweighted
    least squares. Each coefficient in turn was rounded to f32, and those after it fitted again.
    """
    *lower, highest = coefficients
    result = variable * highest + lower.pop()
    while lower:
        result = result * variable + lower.pop()
    return result
