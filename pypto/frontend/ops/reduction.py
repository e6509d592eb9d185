"""Functions of each line along an axis. They cover only valid cells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pypto.dialects import pypto
from pypto.errors import CompileError
from pypto.frontend.dtypes import DT_BOOL, DT_INT32, DT_INT64, FLOATS
from pypto.frontend.enums import TopKAlgo
from pypto.frontend.extents import shortest
from pypto.frontend.ops.casts import floating, rounded_like, to, widened
from pypto.frontend.ops.elementwise import sqrt
from pypto.frontend.ops.layout import transpose
from pypto.frontend.ops.operands import axis_of, replaced, result
from pypto.frontend.ops.reshape import without_axes
from pypto.frontend.scalar import Integer, from_expr, to_expr
from pypto.frontend.tensor import Tensor, integers, operand, operation
from pypto.frontend.trace import builder
from pypto.lowering.analysis.index_expr import ONE, Expr, maximum, product

Dims = int | Sequence[int] | None


def _axes(input: Tensor, dim: Dims) -> list[int]:
    rank = operand(input).rank
    axes = [axis_of(one, rank) for one in integers(() if dim is None else dim, "dim")]
    if len(set(axes)) != len(axes):
        raise CompileError(f"dim {dim} names an axis twice")
    return sorted(axes or range(rank), reverse=True)


def _numbers(input: Tensor) -> Tensor:
    return to(input, DT_INT32) if operand(input).dtype == DT_BOOL else input


def _reduce(combiner: pypto.Combiner, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes, accumulates = _axes(input, dim), combiner in (pypto.Combiner.SUM, pypto.Combiner.PROD)
    running = widened(input) if accumulates and len(axes) > 1 and input.dtype in FLOATS else _numbers(input)
    for axis in axes:
        source = operand(running)
        running = result(pypto.ReduceOp(combiner, source.read(), axis), replaced(source.shape, axis, ONE))
    if input.dtype != DT_BOOL or not accumulates:
        running = to(running, input.dtype)
    return running if keepdim else without_axes(running, axes)


@operation
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The sum over one axis, several or all, accumulated in at least 32 bits."""
    return _reduce(pypto.Combiner.SUM, input, dim, keepdim)


@operation
def prod(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The product over one axis, several or all."""
    return _reduce(pypto.Combiner.PROD, input, dim, keepdim)


@operation
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The maximum over one axis, several or all."""
    return _reduce(pypto.Combiner.MAX, input, dim, keepdim)


@operation
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The minimum over one axis, several or all."""
    return _reduce(pypto.Combiner.MIN, input, dim, keepdim)


def _count(input: Tensor, dim: Dims) -> Expr:
    return product(operand(input).valid[axis] for axis in _axes(input, dim))


@operation
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The mean of the valid cells, computed in FP32."""
    return rounded_like(sum(widened(input), dim, keepdim) / from_expr(_count(input, dim)), input)


@operation
def var(input: Tensor, dim: Dims = None, correction: float = 1, keepdim: bool = False) -> Tensor:
    """The variance, computed in FP32, with `correction` taken off the count."""
    wide, count = widened(input), _count(input, dim)
    deviation = wide - mean(wide, dim, keepdim=True)
    if count.constant is not None and isinstance(correction, float):
        freedom: Any = max(count.constant - correction, 0.0)
    else:
        freedom = from_expr(maximum(count - to_expr(correction, "the correction over a dynamic axis"), 0))
    return rounded_like(sum(deviation * deviation, dim, keepdim) / freedom, input)


@operation
def rms_norm(input: Tensor, gamma: Tensor | None = None, epsilon: float = 1e-6) -> Tensor:
    """Divided by the root mean square of the last axis and scaled by `gamma`, computed in FP32."""
    wide = widened(input)
    normal = wide / sqrt(mean(wide * wide, -1, keepdim=True) + epsilon)
    return rounded_like(normal if gamma is None else normal * to(gamma, wide.dtype), input)


@operation
def softmax(input: Tensor, dim: int = -1) -> Tensor:
    """Computed in FP32, with the maximum subtracted."""
    source = operand(floating(input))
    return result(pypto.SoftmaxOp(source.read(), axis_of(dim, source.rank)), source.shape)


def _position_of(combiner: pypto.Combiner, input: Tensor, dim: int, keepdim: bool) -> Tensor:
    source = operand(_numbers(input))
    axis = axis_of(dim, source.rank)
    found = result(pypto.ArgReduceOp(combiner, source.read(), axis), replaced(source.shape, axis, ONE))
    return found if keepdim else without_axes(found, [axis])


@operation
def argmax(input: Tensor, dim: int = -1, keepdim: bool = False) -> Tensor:
    """The first position of the maximum, as INT32."""
    return _position_of(pypto.Combiner.MAX, input, dim, keepdim)


@operation
def argmin(input: Tensor, dim: int = -1, keepdim: bool = False) -> Tensor:
    """The first position of the minimum, as INT32."""
    return _position_of(pypto.Combiner.MIN, input, dim, keepdim)


def _scan(combiner: pypto.Combiner, input: Tensor, dim: int) -> Tensor:
    source = operand(input if operand(input).dtype in FLOATS else to(input, DT_INT64))
    return result(pypto.ScanOp(combiner, source.read(), axis_of(dim, source.rank)), source.shape)


@operation
def cumsum(input: Tensor, dim: int) -> Tensor:
    """The running sum. Integers give INT64."""
    return _scan(pypto.Combiner.SUM, input, dim)


@operation
def cumprod(input: Tensor, dim: int) -> Tensor:
    """The running product. Integers give INT64."""
    return _scan(pypto.Combiner.PROD, input, dim)


@operation
def topk(
    input: Tensor, k: Integer, dim: int | None = None, largest: bool = True, algo: Any = TopKAlgo.MERGE_SORT
) -> list[Tensor]:
    """The best `k` values of each line, best first, and their INT32 positions. Ties go to the lower position."""
    source, count = operand(_numbers(input)), to_expr(k, "k")
    axis = axis_of(-1 if dim is None else dim, source.rank)
    if axis != source.rank - 1:
        return [transpose(part, axis, -1) for part in topk(transpose(input, axis, -1), k, -1, largest)]
    if count.surely_at_most(-1) or count.surely_at_least(source.shape[-1] + 1):
        raise CompileError(f"topk cannot take {count} of each line of {source}; k is from 0 to {source.shape[-1]}")
    (size,) = builder().sizes([shortest(count, source.valid[-1])])
    op = builder().emit(pypto.TopKOp(source.read(), size, smallest=not largest))
    return [result(value, [*source.shape[:-1], maximum(count, 0)]) for value in op.results]


@operation
def argsort(input: Tensor, dim: int | None = None, descending: bool = False) -> Tensor:
    """The INT32 positions that sort each line. Ties keep their order."""
    source = operand(input)
    axis = axis_of(-1 if dim is None else dim, source.rank)
    return topk(input, from_expr(source.shape[axis]), axis, descending)[1]
