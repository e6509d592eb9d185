"""Copying, adding, summing and softmax."""

from __future__ import annotations

import pypto
from pypto import Tensor
from pypto.ops.contract import FLOATS, Operand, Plan, operator


@operator
def copy(src: Operand) -> Plan:
    """A copy of `src`, bit for bit."""

    def copy(out: Tensor, src: Tensor) -> None:
        out[:] = src

    return Plan(copy, src)


@operator
def vector_add(a: Operand, b: Operand) -> Plan:
    """`a + b`, for one shape and dtype. Nothing is broadcast."""
    a.expect(dtype=(*FLOATS, pypto.DT_INT16, pypto.DT_INT32))
    b.expect(a.shape, a.dtype)

    def vector_add(out: Tensor, a: Tensor, b: Tensor) -> None:
        out[:] = a + b

    return Plan(vector_add, a)


@operator
def reduce_sum(src: Operand, dim: int = -1, *, keepdim: bool = False) -> Plan:
    """The sum along `dim`, accumulated in 32 bits."""
    src.expect(dtype=(*FLOATS, pypto.DT_INT32))
    axis = src.axis(dim)

    def reduce_sum(out: Tensor, src: Tensor) -> None:
        out[:] = pypto.sum(src, axis, keepdim)

    return Plan(reduce_sum, Operand((*src.shape[:axis], *[1] * keepdim, *src.shape[axis + 1 :]), src.dtype))


@operator
def softmax(src: Operand, dim: int = -1) -> Plan:
    """`exp(src)` over its sum along `dim`, computed in FP32 with the maximum subtracted."""
    src.expect(dtype=FLOATS)
    axis = src.axis(dim)

    def softmax(out: Tensor, src: Tensor) -> None:
        out[:] = pypto.softmax(src, axis)

    return Plan(softmax, src)
