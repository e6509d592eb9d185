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
        out[:] = pypto.cast(_over_root_mean_square(pypto.cast(src, pypto.DT_FP32), axis, eps, weight), out.dtype)

    return Plan(rms_norm, src)


@operator
def layer_norm(
    src: Operand, weight: Operand | None = None, bias: Operand | None = None, dim: int = -1, *, eps: float = 1e-5
) -> Plan:
    """`(src - mean) / sqrt(variance + eps) * weight + bias` along `dim`, computed in FP32."""
    axis = _checked_axis(src, dim, eps, weight, bias)

    def layer_norm(out: Tensor, src: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> None:
        x = pypto.cast(src, pypto.DT_FP32)
        normal = _over_root_mean_square(x - _mean(x, axis), axis, eps, weight)
        out[:] = pypto.cast(normal if bias is None else normal + _along(bias, x, axis), out.dtype)

    return Plan(layer_norm, src)


def _checked_axis(src: Operand, dim: int, eps: float, *parameters: Operand | None) -> int:
    src.expect(dtype=FLOATS)
    axis = src.axis(dim)
    require(eps >= 0, f"eps must be 0 or more, not {eps}")
    for parameter in filter(None, parameters):
        parameter.expect([src.shape[axis]], FLOATS)
    return axis


def _over_root_mean_square(x: Tensor, axis: int, eps: float, weight: Tensor | None) -> Tensor:
    scale = pypto.rsqrt(_mean(x * x, axis) + eps)
    return (x if weight is None else x * _along(weight, x, axis)) * scale


def _mean(x: Tensor, axis: int) -> Tensor:
    """By a product, which takes half the time of the quotient in `pypto.mean`."""
    return pypto.sum(x, axis, keepdim=True) * (1 / max(x.shape[axis], 1))


def _along(vector: Tensor, x: Tensor, axis: int) -> Tensor:
    return pypto.cast(pypto.reshape(vector, [x.shape[axis], *[1] * (len(x.shape) - 1 - axis)]), x.dtype)
