"""Normalising along one axis."""

from __future__ import annotations

import pypto
from pypto import Tensor
from pypto.ops.contract import FLOATS, Operand, Plan, operator, require


@operator
def rms_norm(src: Operand, weight: Operand | None = None, dim: int = -1, *, eps: float = 1e-6) -> Plan:
    """`src / sqrt(mean(src²) + eps) * weight` along `dim`, computed in FP32."""
    axis = _checked_axis(src, dim, eps, weight)

    def rms_norm(out: Tensor, src: Tensor, weight: Tensor | None = None) -> None:
        normal = _over_root_mean_square(pypto.cast(src, pypto.DT_FP32), axis, eps)
        out[:] = pypto.cast(_affine(normal, axis, weight), out.dtype)

    return Plan(rms_norm, src)


@operator
def layer_norm(
    src: Operand, weight: Operand | None = None, bias: Operand | None = None, dim: int = -1, *, eps: float = 1e-5
) -> Plan:
    """`(src - mean) / sqrt(variance + eps) * weight + bias` along `dim`, computed in FP32."""
    axis = _checked_axis(src, dim, eps, weight, bias)

    def layer_norm(out: Tensor, src: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> None:
        x = pypto.cast(src, pypto.DT_FP32)
        normal = _over_root_mean_square(x - pypto.mean(x, axis, keepdim=True), axis, eps)
        out[:] = pypto.cast(_affine(normal, axis, weight, bias), out.dtype)

    return Plan(layer_norm, src)


def _checked_axis(src: Operand, dim: int, eps: float, *parameters: Operand | None) -> int:
    src.expect(dtype=FLOATS)
    axis = src.axis(dim)
    require(eps >= 0, f"eps must be 0 or more, not {eps}")
    for parameter in filter(None, parameters):
        parameter.expect([src.shape[axis]], FLOATS)
    return axis


def _over_root_mean_square(x: Tensor, axis: int, eps: float) -> Tensor:
    return x * pypto.rsqrt(pypto.mean(x * x, axis, keepdim=True) + eps)


def _affine(x: Tensor, axis: int, weight: Tensor | None, bias: Tensor | None = None) -> Tensor:
    along_axis = [x.shape[axis], *[1] * (len(x.shape) - 1 - axis)]
    if weight is not None:
        x = x * pypto.cast(pypto.reshape(weight, along_axis), x.dtype)
    if bias is not None:
        x = x + pypto.cast(pypto.reshape(bias, along_axis), x.dtype)
    return x
