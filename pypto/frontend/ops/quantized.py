"""Conversions to and from scaled integers."""

from __future__ import annotations

from typing import Any

from pypto.frontend.dtypes import DT_FP32, DataType
from pypto.frontend.enums import CastMode, SaturationMode
from pypto.frontend.ops.casts import cast, to
from pypto.frontend.ops.operands import axis_of, replaced
from pypto.frontend.ops.reshape import reshape, unsqueeze
from pypto.frontend.tensor import Tensor, operand, operation


def _for_each_line(factor: Any, input: Tensor, dim: int) -> Any:
    """A scale or zero point, which may leave out the axis that it is constant along, or be a vector along it."""
    if not isinstance(factor, Tensor):
        return factor
    source, given = operand(input), operand(factor)
    axis, wide = axis_of(dim, source.rank), to(factor, DT_FP32)
    if list(given.shape) == replaced(source.shape, axis):
        return unsqueeze(wide, axis)
    if given.shape == (source.shape[axis],):
        return reshape(wide, [*given.shape, *[1] * (source.rank - 1 - axis)])
    return wide


@operation
def quantize(input: Tensor, scale: Tensor, otype: DataType, axis: int, zero_points: Tensor | None = None) -> Tensor:
    """`round(input * scale + zero_points)`, saturated. Each line along `axis` has its own scale."""
    value = to(input, DT_FP32) * _for_each_line(scale, input, axis)
    if zero_points is not None:
        value = value + _for_each_line(zero_points, input, axis)
    return cast(value, otype, CastMode.CAST_RINT, SaturationMode.ON)


@operation
def dequantize(input: Tensor, scale: Tensor, otype: DataType, axis: int, zero_points: Tensor | None = None) -> Tensor:
    """`(input + zero_points) * scale`. Each line along `axis` has its own scale."""
    value = to(input, DT_FP32)
    if zero_points is not None:
        value = value + _for_each_line(zero_points, input, axis)
    return to(value * _for_each_line(scale, input, axis), otype)
