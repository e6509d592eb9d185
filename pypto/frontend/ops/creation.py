"""Tensors made from nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from pypto.dialects import pypto
from pypto.errors import CompileError
from pypto.frontend.dtypes import DT_FP32, DT_INT64, DT_UINT32, FLOATS, INTEGERS, DataType, Element, element_for
from pypto.frontend.ops import elementwise
from pypto.frontend.ops.casts import cast, to
from pypto.frontend.ops.operands import Operand, number, require_dtype, result, scalar_for
from pypto.frontend.ops.reshape import reshape, unsqueeze
from pypto.frontend.ops.views import move, valid_argument
from pypto.frontend.scalar import from_expr, to_expr
from pypto.frontend.tensor import Tensor, integers, operand, operation, shape_argument
from pypto.frontend.trace import Extents, builder
from pypto.lowering.analysis.index_expr import Expr, ceil_divide, maximum, product


@operation
def full(
    size: Sequence[Any], fill_value: Operand, dtype: DataType | None = None, *, valid_shape: Sequence[Any] | None = None
) -> Tensor:
    """One value in every cell."""
    shape = shape_argument(size)
    if dtype is None:
        dtype = fill_value.dtype if isinstance(fill_value, Element) else DT_FP32
    extents = builder().sizes(valid_argument(valid_shape, shape) or shape)
    return result(pypto.FullOp(scalar_for(fill_value, dtype), extents, element_for(dtype)), shape)


def _filled(value: int, size: tuple[Any, ...], dtype: DataType | None) -> Tensor:
    if size and isinstance(size[-1], DataType):
        size, dtype = size[:-1], size[-1]
    return full(size[0] if len(size) == 1 else size, value, dtype)


@operation
def zeros(*size: Any, dtype: DataType | None = None) -> Tensor:
    """Zeros, in FP32 by default. The size is a list, or separate ints."""
    return _filled(0, size, dtype)


@operation
def ones(*size: Any, dtype: DataType | None = None) -> Tensor:
    """Ones, in FP32 by default. The size is a list, or separate ints."""
    return _filled(1, size, dtype)


@operation
def fill_(input: Tensor, value: Operand) -> Tensor:
    """Set every cell of `input` to `value`."""
    target = operand(input)
    move(input, full(target.shape, value, target.dtype))
    return input


def positions(shape: Extents, axis: int, valid: Extents | None = None) -> Tensor:
    """An INT32 tensor whose cells hold their own index along `axis`."""
    return result(builder().iota(valid or shape, axis), shape)


@operation
def arange(*bounds: Any, start: Any = 0, end: Any = None, step: Any = 1) -> Tensor:
    """Evenly spaced values, with the bounds of a `range`. INT32, or FP32 if any argument is a float."""
    if not bounds and end is None:
        raise CompileError("arange needs at least an end")
    given = dict(zip(["end"] if len(bounds) == 1 and end is None else ["start", "end", "step"], bounds, strict=False))
    first, last, stride = (number(value) for value in ({"start": start, "end": end, "step": step} | given).values())
    if isinstance(stride, Expr) or stride == 0 or len(bounds) > 3:
        raise CompileError(f"arange takes at most a start, an end and a constant step other than 0, not {bounds}")
    is_float = any(isinstance(value, float) for value in (first, last, stride))
    if isinstance(first, Expr) or isinstance(last, Expr):
        direction = 1 if stride > 0 else -1
        count = ceil_divide(maximum((to_expr(last) - to_expr(first)) * direction, 0), to_expr(stride) * direction)
    elif math.isfinite(steps := (last - first) / stride) and steps >= 0:
        count = Expr.of(math.ceil(steps))
    else:
        raise CompileError(f"arange cannot get from {first} to {last} in steps of {stride}")
    values = positions((count,), 0)
    values = elementwise.scaled(to(values, DT_FP32) if is_float else values, stride)
    return values if first == 0 else values + first


@operation
def one_hot(input: Tensor, num_classes: int) -> Tensor:
    """INT64, with a new last axis that is 1 at each cell's class."""
    source = require_dtype("one_hot", operand(input), INTEGERS, "integers")
    (classes,) = shape_argument([num_classes])
    checked = result(pypto.CheckedOp(source.read(), builder().index(classes), "the classes of one_hot"), source.shape)
    labels = positions((classes,), 0)
    return cast(unsqueeze(to(checked, labels.dtype), -1) == labels, DT_INT64)


def _mixed(bits: Tensor) -> Tensor:
    """A bijection on 32 bits in which each input bit affects every output bit."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


def _random_fraction(shape: Sequence[Any], key: Any, counter: Any, stream: int, precision: int) -> Tensor:
    """FP32 multiples of `2 ** -precision` in [0, 1), as a hash of the seeds and each cell's position."""
    sizes = shape_argument(shape)
    bits = _mixed(cast(positions((product(sizes),), 0), DT_UINT32) + (0x9E3779B9 * (stream + 1)) % 2**32)
    for seed in (*integers(key, "the key"), *integers(counter, "the counter")):
        words = [seed] if seed.constant is None else [seed.constant % 2**32, (seed.constant >> 32) % 2**32]
        for word in words:
            bits = _mixed(bits + from_expr(word))
    return reshape(cast(bits >> (32 - precision), DT_FP32) * 2.0**-precision, sizes)


def _float_dtype(name: str, dtype: DataType) -> DataType:
    if dtype not in FLOATS:
        raise CompileError(f"{name} makes floats, not {dtype}")
    return dtype


@operation
def uniform(shape: Sequence[Any], key: Any = 0, counter: Any = 0, alg: Any = None, dtype: DataType = DT_FP32) -> Tensor:
    """Pseudo-random values in [0, 1), decided by `key` and `counter`. The stream is not the vendor's."""
    precision = {DataType.DT_FP16: 11, DataType.DT_BF16: 8}.get(_float_dtype("uniform", dtype), 24)
    return to(_random_fraction(shape, key, counter, 0, precision), dtype)


@operation
def normal(shape: Sequence[Any], key: Any = 0, counter: Any = 0, alg: Any = None, dtype: DataType = DT_FP32) -> Tensor:
    """Pseudo-random standard normal values, decided by `key` and `counter`. The stream is not the vendor's."""
    first, second = (_random_fraction(shape, key, counter, stream, 24) for stream in (1, 2))
    radius = elementwise.sqrt(elementwise.log(1.0 - first) * -2.0)
    return to(radius * elementwise.cos(second * math.tau), _float_dtype("normal", dtype))
