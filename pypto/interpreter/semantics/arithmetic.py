"""Arithmetic element by element, with or without a broadcast, and conversions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pypto.dialects import pto
from pypto.errors import CompileError
from pypto.interpreter.buffer import Array
from pypto.interpreter.conversion import convert, is_integer, is_narrow_float, narrow, widen
from pypto.interpreter.semantics.effect import (
    Effect,
    Scalar,
    corner,
    mnemonic,
    moving_like,
    require_same_valid,
    semantics,
)
from pypto.interpreter.tiles import Tile


def _divide_integers(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b


def _leaky_relu(a: Array, slope: Array) -> Array:
    return np.where(a > 0, a, a * slope)


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "rem": np.remainder,
    "fmod": np.fmod,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "not": np.invert,
    "exp": np.exp,
    "log": lambda a: np.log(a, dtype=np.float64),  # In f32, NumPy's is up to 3 ulp off, differently on each CPU.
    "sqrt": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "recip": np.reciprocal,
    "abs": np.abs,
    "neg": np.negative,
    "relu": lambda a: np.maximum(a, 0),
    "lrelu": _leaky_relu,
    "prelu": _leaky_relu,
    "axpy": lambda x, a, y: y + a * x,
    "addc": lambda a, b, c: a + b + c,
    "subc": lambda a, b, c: a - b + c,
    "expdif": lambda a, b: np.exp(a - b),
}
"""By mnemonic, without the `t`, the family's prefix, or the `s` of a form that takes a scalar."""


def function_name(op: pto.Instruction, prefix: str) -> str:
    name = mnemonic(op).removeprefix(prefix)
    return name if name in _FUNCTIONS else name.removesuffix("s").replace("sc", "c")


def _function(op: pto.Instruction, prefix: str, dtype: np.dtype[Any]) -> Callable[..., Array]:
    """Narrow floats compute in f32, and are rounded once."""
    function = _FUNCTIONS[function_name(op, prefix)]
    if function is np.divide and is_integer(dtype):
        return _divide_integers
    if not is_narrow_float(dtype):
        return function
    return lambda *operands: narrow(function(*map(widen, operands)), dtype)


@semantics(pto.Elementwise)
def _elementwise(op: pto.Instruction, *operands: Any) -> Effect:
    dst = operands[-1]
    require_same_valid(*(operand for operand in operands if isinstance(operand, Tile)))
    used = operands if op.READS_DST else operands[:-1]
    inputs = [operand._replace(dtype=dst.dtype) if isinstance(operand, Scalar) else operand for operand in used]
    return Effect(inputs, [dst], _function(op, "t", dst.dtype))


@semantics(pto.RowBroadcast)
def _row_broadcast(op: pto.RowBroadcast, lhs: Tile, rhs: Tile, dst: Tile) -> Effect:
    require_same_valid(lhs, dst)
    function, (rows, cols) = _function(op, "trowexpand", dst.dtype), dst.shape
    if rhs.shape[1] <= 1 or not pto.tile_type(op.rhs).is_row_major:
        return Effect([lhs, corner(rhs, rows, 1)], [dst], function)
    period = min(pto.BLOCK_BYTES // rhs.dtype.itemsize, max(cols, 1))
    repeated = np.arange(cols) % period
    return Effect(
        [lhs, corner(rhs, rows, period)],
        [dst],
        lambda a, b: function(a, b[:, repeated]),
        moving_like(lambda a, b: np.maximum(a, b[:, repeated])),
    )


@semantics(pto.ColumnBroadcast)
def _column_broadcast(op: pto.Instruction, lhs: Tile, rhs: Tile, dst: Tile) -> Effect:
    require_same_valid(lhs, dst)
    return Effect([lhs, corner(rhs, 1, dst.shape[1])], [dst], _function(op, "tcolexpand", dst.dtype))


@semantics(pto.PartialBinary)
def _partial_binary(op: pto.Instruction, lhs: Tile, rhs: Tile, dst: Tile) -> Effect:
    if dst.shape not in (lhs.shape, rhs.shape):
        shapes = " and ".join(pto.shape_text(tile.shape) for tile in (lhs, rhs))
        raise CompileError(
            f"one source must have dst's valid region, {pto.shape_text(dst.shape)}, but they have {shapes}"
        )
    rows, cols = min(lhs.shape[0], rhs.shape[0]), min(lhs.shape[1], rhs.shape[1])
    lhs_is_whole = lhs.shape == dst.shape

    def where_both(function: Callable[..., Array]) -> Callable[..., Array]:
        def compute(a: Array, b: Array) -> Array:
            result = (a if lhs_is_whole else b).copy()
            result[:rows, :cols] = function(a[:rows, :cols], b[:rows, :cols])
            return result

        return compute

    inputs = [lhs, corner(rhs, rows, cols)] if lhs_is_whole else [corner(lhs, rows, cols), rhs]
    return Effect(inputs, [dst], where_both(_function(op, "tpart", dst.dtype)), moving_like(where_both(np.maximum)))


@semantics(pto.TCvtOp)
def _convert(op: pto.TCvtOp, src: Tile, dst: Tile) -> Effect:
    require_same_valid(src, dst)
    mode, saturate = op.rmode.data.value, op.sat_mode.data is pto.SaturationMode.ON
    return Effect([src], [dst], lambda a: convert(a, dst.dtype, mode, saturate))


@semantics(pto.TQuantOp, pto.TDequantOp)
def _quantise(op: pto.Instruction, src: Tile, *rest: Tile) -> Effect:
    *parameters, dst = rest
    require_same_valid(src, dst)

    def quantise(a: Array, scale: Array, offset: Array | float = 0.0) -> Array:
        return convert(a * scale + offset, dst.dtype, "RINT", saturate=True)

    def dequantise(a: Array, scale: Array, offset: Array) -> Array:
        return (a.astype(np.float32) - offset) * scale

    inputs = [src, *(corner(parameter, dst.shape[0], 1) for parameter in parameters)]
    return Effect(inputs, [dst], quantise if isinstance(op, pto.TQuantOp) else dequantise)
