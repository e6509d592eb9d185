"""The fused operators of `torch_npu` that scripts compute their expected values with, in plain torch and FP32."""

from __future__ import annotations

from typing import Any

import torch


def _to_int8(values: Any) -> Any:
    return values.round().clamp(-128, 127).to(torch.int8)


def npu_rms_norm(input: Any, gamma: Any, epsilon: float = 1e-6) -> tuple[Any, Any]:
    wide = input.float()
    inverse = torch.rsqrt(wide.square().mean(list(range(-gamma.dim(), 0)), keepdim=True) + epsilon)
    return (wide * inverse * gamma.float()).to(input.dtype), inverse


def npu_add_rms_norm(x1: Any, x2: Any, gamma: Any, epsilon: float = 1e-6) -> tuple[Any, Any, Any]:
    total = x1.float() + x2.float()
    normalized, inverse = npu_rms_norm(total, gamma, epsilon)
    return normalized.to(x1.dtype), inverse, total.to(x1.dtype)


def npu_swiglu(input: Any, dim: int = -1) -> Any:
    gate, up = input.float().chunk(2, dim)
    return (torch.nn.functional.silu(gate) * up).to(input.dtype)


def npu_dynamic_quant(input: Any, *, smooth_scales: Any = None) -> tuple[Any, Any]:
    wide = input.float() if smooth_scales is None else input.float() * smooth_scales.float()
    scale = wide.abs().amax(-1, keepdim=True) / 127
    return _to_int8((wide / scale).nan_to_num()), scale.squeeze(-1)


def npu_quantize(input: Any, scales: Any, zero_points: Any, dtype: Any, axis: int = 1, div_mode: bool = True) -> Any:
    if dtype not in (torch.qint8, torch.int8):
        raise ValueError(f"torch_npu.npu_quantize gives only int8 on the CPU, not {dtype}")

    def along_axis(vector: Any) -> Any:
        trailing = input.dim() - 1 - axis % input.dim() if div_mode and vector.dim() == 1 else 0
        return vector.float().reshape([*vector.shape, *[1] * trailing])

    scaled = input.float() / along_axis(scales) if div_mode else input.float() * along_axis(scales)
    return _to_int8(scaled if zero_points is None else scaled + along_axis(zero_points))


def npu_quant_matmul(
    x1: Any,
    x2: Any,
    scale: Any,
    *,
    offset: Any = None,
    pertoken_scale: Any = None,
    bias: Any = None,
    output_dtype: Any = None,
) -> Any:
    """An integer bias is added before the scales, and a float one after them."""
    total = x1.double() @ x2.double()
    if bias is not None and not bias.is_floating_point():
        total, bias = total + bias, None
    if output_dtype == torch.int32:
        return total.to(torch.int32)
    # A 64-bit scale holds a float in its low half.
    scaled = total.float() * (scale.float() if scale.is_floating_point() else scale.int().view(torch.float32))
    if pertoken_scale is not None:
        scaled = scaled * pertoken_scale.float().unsqueeze(-1)
    for addend in (bias, offset):
        if addend is not None:
            scaled = scaled + addend.float()
    return _to_int8(scaled) if output_dtype in (None, torch.int8) else scaled.to(output_dtype)


OPERATORS = {name: function for name, function in globals().items() if name.startswith("npu_")}
