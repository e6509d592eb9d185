"""Pieces of kernels that several models share. They are plain functions, inlined where a kernel calls them."""

import pypto
from pypto import Tensor


def rms_norm(x: Tensor, gamma: Tensor, epsilon: float) -> Tensor:
    """Normalise the last axis, in FP32."""
    width = x.shape[-1]
    gain = pypto.reshape(gamma, [1] * (len(x.shape) - 1) + [width])
    wide = pypto.cast(x, pypto.DT_FP32)
    mean_square = pypto.sum(wide * wide * (1.0 / width), -1, keepdim=True)
    return wide / pypto.sqrt(mean_square + epsilon) * pypto.cast(gain, pypto.DT_FP32)


def quantize_rows(x: Tensor) -> tuple[Tensor, Tensor]:
    """FP32 as INT8, with the scale that restores each run of the last axis."""
    peak = pypto.amax(pypto.abs(x), -1, keepdim=True)
    steps_per_unit = pypto.full(peak.shape, 127.0, pypto.DT_FP32) / peak
    steps = pypto.cast(x * steps_per_unit, pypto.DT_INT32, pypto.CastMode.CAST_RINT)
    halves = pypto.cast(steps, pypto.DT_FP16, pypto.CastMode.CAST_ROUND)
    narrow = pypto.cast(halves, pypto.DT_INT8, pypto.CastMode.CAST_TRUNC, satmode=pypto.SaturationMode.ON)
    return narrow, 1.0 / steps_per_unit


def dequantize(product: Tensor, row_scale: Tensor, column_scale: Tensor) -> Tensor:
    """The FP32 value of a product of two INT8 matrices."""
    return pypto.cast(product, pypto.DT_FP32) * row_scale * column_scale
