"""Changes of dtype, by value and by bytes."""

from __future__ import annotations

from typing import Any

from pypto.dialects import pypto
from pypto.errors import CompileError
from pypto.frontend.dtypes import DT_FP32, FLOATS, DataType, bytes_of, element_for
from pypto.frontend.enums import CastMode, SaturationMode
from pypto.frontend.ops.operands import choice, result
from pypto.frontend.tensor import Tensor, operand, operation
from pypto.lowering.analysis.index_expr import divide


@operation
def cast(input: Tensor, dtype: DataType, mode: Any = CastMode.CAST_NONE, satmode: Any = SaturationMode.OFF) -> Tensor:
    """Convert each value, rounding by `mode`. An integer out of range wraps, or with `satmode` on is clamped."""
    source, element = operand(input), element_for(dtype)
    rounding = pypto.Rounding[choice(CastMode, mode).name.removeprefix("CAST_")]
    saturate = choice(SaturationMode, satmode) == SaturationMode.ON
    if dtype == source.dtype and (dtype != DT_FP32 or rounding == pypto.Rounding.NONE):
        return result(source.read(), source.shape)
    return result(pypto.CastOp(source.read(), element, rounding, saturate), source.shape)


def to(tensor: Tensor, dtype: DataType) -> Tensor:
    return tensor if operand(tensor).dtype == dtype else cast(tensor, dtype)


def floating(value: Any) -> Any:
    """Integers as FP32, which is what torch's float functions make of them."""
    return cast(value, DT_FP32) if isinstance(value, Tensor) and value.dtype not in FLOATS else value


def widened(tensor: Tensor) -> Tensor:
    """The tensor in a float of at least 32 bits, for composite functions that round once."""
    return tensor if operand(tensor).dtype in FLOATS and bytes_of(tensor.dtype) >= 4 else cast(tensor, DT_FP32)


def rounded_like(wide: Tensor, original: Tensor) -> Tensor:
    return to(wide, original.dtype) if original.dtype in FLOATS else wide


def reinterpret(tensor: Tensor, dtype: DataType) -> Tensor:
    source, element = operand(tensor), element_for(dtype)
    old, new = bytes_of(source.dtype), bytes_of(dtype)
    if old == new:
        return result(source.read() if dtype == source.dtype else pypto.BitcastOp(source.read(), element), source.shape)
    row = source.shape[-1] * old
    if row.constant is not None and row.constant % new:
        raise CompileError(f"cannot view {source} as {dtype}: its last axis has {row} bytes, not a multiple of {new}")
    alias = source.spilled().alias([*source.shape[:-1], divide(row, new)], dtype)
    return result(alias.read([*source.valid[:-1], divide(source.valid[-1] * old, new)]), alias.shape)
