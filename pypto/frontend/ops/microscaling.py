"""The OCP microscaling (MX) format: FP8 values, of which each 32 along K share a power-of-two scale."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from pypto.dialects.elements import FP8, MX_BLOCK, float_info, numpy_dtype
from pypto.errors import CompileError
from pypto.frontend.diagnostics import show
from pypto.frontend.dtypes import (
    DT_FP8E4M3,
    DT_FP8E8M0,
    DT_FP32,
    DT_INT32,
    DT_UINT8,
    DTYPES,
    FLOATS,
    DataType,
    element_for,
)
from pypto.frontend.enums import CastMode, SaturationMode
from pypto.frontend.ops.casts import cast, reinterpret, to
from pypto.frontend.ops.elementwise import abs, maximum, where
from pypto.frontend.ops.layout import pad, transpose
from pypto.frontend.ops.matmul import factors, multiply
from pypto.frontend.ops.operands import agreed, axis_of, require_dtype, result
from pypto.frontend.ops.reduction import amax
from pypto.frontend.ops.reshape import reshape
from pypto.frontend.scalar import from_expr
from pypto.frontend.storage import Storage
from pypto.frontend.tensor import Tensor, operand, operation
from pypto.frontend.trace import current
from pypto.lowering.analysis.index_expr import Expr, ceil_divide

_FP8 = frozenset(DTYPES[element] for element in FP8)
_PAIR = 2 * MX_BLOCK
"""The cube unit takes scales two at a time."""
_MANTISSA_BITS, _BIAS, _NOT_FINITE = 23, 127, 0xFF


@operation
def quant_mx(input: Tensor, quant_dtype: DataType = DT_FP8E4M3, *, axis: int = -1) -> tuple[Tensor, Tensor]:
    """FP8 values and their E8M0 scales, one for each 32 along `axis`. `[M, K]` has scales `[M, ceil(K / 64), 2]`."""
    current().require_a5("quant_mx")
    source = require_dtype("quant_mx", operand(input), FLOATS, "floats")
    if element_for(quant_dtype) not in FP8:
        raise CompileError(f"quant_mx gives DT_FP8E4M3 or DT_FP8E5M2, not {quant_dtype}")
    if (axis := axis_of(axis, source.rank)) != source.rank - 1:
        values, scales = quant_mx(transpose(input, axis, -1), quant_dtype)
        return transpose(values, axis, -1), transpose(scales, axis, -2)

    (*outer, length), (*live, filled) = source.shape, source.valid
    pairs = ceil_divide(length, _PAIR)
    wide = to(input, DT_FP32)
    if filled != pairs * _PAIR:
        wide = pad(wide, [0, from_expr(pairs * _PAIR - length)])
    blocks = reshape(wide, [*outer, 2 * pairs, MX_BLOCK])

    # The scale gives a block's largest value the largest exponent that the FP8 type has.
    headroom = int(math.log2(float_info(numpy_dtype(element_for(quant_dtype))).max))
    peak = reinterpret(amax(abs(blocks), -1, keepdim=True), DT_INT32) >> _MANTISSA_BITS & _NOT_FINITE
    exponent, is_finite = maximum(peak - headroom, 0), peak != _NOT_FINITE
    inverse = where(is_finite, reinterpret((2 * _BIAS - exponent) << _MANTISSA_BITS, DT_FP32), math.nan)
    values = reshape(cast(blocks * inverse, quant_dtype, CastMode.CAST_RINT, SaturationMode.ON), wide.shape)
    codes = cast(where(is_finite, exponent, _NOT_FINITE), DT_UINT8)
    scales = reshape(reinterpret(codes, DT_FP8E8M0), [*outer, pairs, 2])
    return (
        result(operand(values).read(source.valid), source.shape),
        result(operand(scales).read([*live, ceil_divide(filled, _PAIR), Expr.of(2)]), operand(scales).shape),
    )


def _scales_by_line(name: str, scale: Tensor, rank: int, lines: Expr, depth: Expr, depth_first: bool) -> Tensor:
    """The scales of a factor with `rank` axes, as `[..., lines, blocks]`."""
    given = operand(scale, name)
    if given.dtype != DT_FP8E8M0:
        raise CompileError(f"{name} of scaled_mm must be DT_FP8E8M0, not {given}; convert it with pypto.cast")
    blocks, pairs = ceil_divide(depth, MX_BLOCK), ceil_divide(depth, _PAIR)

    def complaint() -> str:
        flat, paired = ([count, lines] if depth_first else [lines, count] for count in (blocks, pairs))
        return (
            f"{name} of scaled_mm must end in {show(flat)} or {show([*paired, Expr.of(2)])}, but is {given}\n"
            f"There is one scale for each {MX_BLOCK} along K. `{name}_trans` swaps the first two of these axes."
        )

    is_paired = given.rank == rank + 1 and given.shape[-1] == 2
    if given.rank != rank and not is_paired:
        raise CompileError(complaint())
    if depth_first:
        scale = transpose(scale, rank - 2, rank - 1)
    *batch, rows, count = operand(scale).shape[:rank]
    agreed(rows, lines, complaint)
    if is_paired:
        agreed(count, pairs, complaint)
        return reshape(scale, [*batch, rows, 2 * count])
    if count != 2 * pairs:
        agreed(count, blocks, complaint)
    return scale


@operation
def scaled_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    out_dtype: DataType,
    scale_a: Tensor,
    scale_b: Tensor,
    *,
    a_trans: bool = False,
    b_trans: bool = False,
    scale_a_trans: bool = False,
    scale_b_trans: bool = False,
    c_matrix_nz: bool = False,
    extend_params: Mapping[str, Any] | None = None,
) -> Tensor:
    """`matmul` of FP8 operands with E8M0 scales: `[M, K / 32]` and `[K / 32, N]`, or in pairs as from `quant_mx`."""
    current().require_a5("scaled_mm")
    for factor in (operand(mat_a, "mat_a"), operand(mat_b, "mat_b")):
        require_dtype("scaled_mm", factor, _FP8, "DT_FP8E4M3 or DT_FP8E5M2")
    a, b = factors(mat_a, mat_b, a_trans, b_trans, c_matrix_nz)
    left = _scales_by_line("scale_a", scale_a, a.rank, a.shape[-2], a.shape[-1], scale_a_trans)
    right = _scales_by_line("scale_b", scale_b, b.rank, b.shape[-1], b.shape[-2], not scale_b_trans)
    scales: list[Storage] = [operand(left), operand(transpose(right, -1, -2))]
    return multiply(a, b, out_dtype, extend_params, scales)
