"""Dense matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

import pypto
from pypto import DT_FP32, DataType, MatmulSchedule, Tensor
from pypto.ops.contract import FLOATS, Operand, Plan, one_of, operator, require
from pypto.ops.epilogue import Activation, Epilogue, activated, dequantized, finished, output_width


@operator
def matmul(
    a: Operand,
    b: Operand,
    bias: Operand | None = None,
    *,
    residual: Operand | None = None,
    activation: Activation | None = None,
    epilogue: Epilogue | None = None,
    a_trans: bool = False,
    b_trans: bool = False,
    out_dtype: DataType | None = None,
    schedule: MatmulSchedule | None = None,
) -> Plan:
    """`epilogue(activation(a @ b + bias) + residual)`, computed in FP32 and rounded once.

    `a` is `[..., M, K]` and `b` is `[..., K, N]`, or with `a_trans` and `b_trans` the other way round. Batch axes are
    broadcast. `bias` is `[N]`, and `residual` has the output's shape. "swiglu" gives `silu(left half) * right half`, of
    N / 2 columns. `epilogue` is tensor code from an FP32 tensor to one of the same shape.
    """
    a.expect(dtype=FLOATS)
    b.expect(dtype=a.dtype)
    *rows, n = _product_shape(a, b, a_trans, b_trans)
    width = output_width(n, activation)
    if bias:
        bias.expect([n], FLOATS)
    if residual:
        residual.expect([*rows, width], FLOATS)

    def matmul(out: Tensor, a: Tensor, b: Tensor, bias: Tensor | None = None, residual: Tensor | None = None) -> None:
        def columns_from(start: int) -> Tensor:
            x = pypto.matmul(a, _columns(b, start, width, b_trans), DT_FP32, a_trans, b_trans, schedule=schedule)
            return x if bias is None else x + pypto.cast(bias[start : start + width], DT_FP32)

        x = activated(columns_from, width, activation)
        out[:] = finished(x if residual is None else x + pypto.cast(residual, DT_FP32), epilogue, out.dtype)

    return Plan(matmul, Operand((*rows, width), one_of("out_dtype", out_dtype or a.dtype, FLOATS)))


@operator
def quant_matmul(
    a: Operand,
    b: Operand,
    scale: Operand,
    token_scale: Operand | None = None,
    *,
    bias: Operand | None = None,
    activation: Activation | None = None,
    epilogue: Epilogue | None = None,
    a_trans: bool = False,
    b_trans: bool = False,
    out_dtype: DataType | None = None,
    schedule: MatmulSchedule | None = None,
) -> Plan:
    """W8A8: `epilogue(activation(int32(a @ b) * scale * token_scale + bias))`, scaled in FP32 in that order.

    `a` and `b` are INT8, shaped as for `matmul`. `scale` and `bias` are `[N]`, and `token_scale` is `[..., M]`, with
    the batch axes of `a`. The output has the dtype of `scale` unless `out_dtype` is given.
    """
    a.expect(dtype=pypto.DT_INT8)
    b.expect(dtype=pypto.DT_INT8)
    *rows, n = _product_shape(a, b, a_trans, b_trans)
    width = output_width(n, activation)
    for per_channel in filter(None, (scale, bias)):
        per_channel.expect([n], FLOATS)
    if token_scale:
        token_scale.expect([*a.shape[:-2], rows[-1]], FLOATS)

    def quant_matmul(
        out: Tensor, a: Tensor, b: Tensor, scale: Tensor, token_scale: Tensor | None = None, bias: Tensor | None = None
    ) -> None:
        def columns_from(start: int) -> Tensor:
            part = _columns(b, start, width, b_trans)
            sums = pypto.matmul(a, part, pypto.DT_INT32, a_trans, b_trans, schedule=schedule)
            x = dequantized(sums, scale[start : start + width], token_scale)
            return x if bias is None else x + pypto.cast(bias[start : start + width], DT_FP32)

        out[:] = finished(activated(columns_from, width, activation), epilogue, out.dtype)

    return Plan(quant_matmul, Operand((*rows, width), one_of("out_dtype", out_dtype or scale.dtype, FLOATS)))


def _columns(b: Tensor, start: int, width: int, transposed: bool) -> Tensor:
    return b[..., start : start + width, :] if transposed else b[..., start : start + width]


def _product_shape(a: Operand, b: Operand, a_trans: bool, b_trans: bool) -> Sequence[int]:
    shapes = (
        f"'a' has the shape {list(a.shape)}{' transposed' * a_trans} and 'b' {list(b.shape)}{' transposed' * b_trans}"
    )
    require(min(a.rank, b.rank) >= 2, f"each factor needs at least two axes, but {shapes}")
    (m, k), (depth, n) = (x.shape[-2:][:: -1 if swapped else 1] for x, swapped in ((a, a_trans), (b, b_trans)))
    require(k == depth, f"K is {k} in 'a' and {depth} in 'b': {shapes}")
    batch = list(zip_longest(a.shape[-3::-1], b.shape[-3::-1], fillvalue=1))[::-1]
    require(all(x == y or 1 in (x, y) for x, y in batch), f"the batch axes cannot be broadcast: {shapes}")
    return [*(y if x == 1 else x for x, y in batch), m, n]
