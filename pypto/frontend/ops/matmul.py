"""Matrix products, and the convolution that is built on them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import UnitAttr

from pypto.dialects import pypto
from pypto.dialects.elements import FP8, MX_BLOCK
from pypto.dialects.pypto import MatmulSchedule
from pypto.errors import CompileError
from pypto.frontend.diagnostics import show
from pypto.frontend.dtypes import DT_FP32, DT_INT8, DT_INT32, DTYPES, FLOATS, INTEGERS, DataType, element_for
from pypto.frontend.enums import CastMode, ReLuType, SaturationMode, TransMode
from pypto.frontend.extents import common
from pypto.frontend.ops.casts import cast, reinterpret, to
from pypto.frontend.ops.creation import arange
from pypto.frontend.ops.elementwise import isfinite, relu, where
from pypto.frontend.ops.indexed import index_select
from pypto.frontend.ops.layout import narrow, pad, transpose
from pypto.frontend.ops.operands import (
    agreed,
    choice,
    common_box,
    number,
    replaced,
    require_dtype,
    require_same_dtype,
    result,
    spread,
)
from pypto.frontend.ops.reshape import reshape, unsqueeze
from pypto.frontend.scalar import to_int
from pypto.frontend.settings import SETTINGS
from pypto.frontend.storage import Storage
from pypto.frontend.tensor import Tensor, integers, operand, operation
from pypto.frontend.trace import builder, current
from pypto.lowering.analysis.index_expr import ceil_divide, minimum

_EXTENSIONS = ("bias_tensor", "relu_type", "scale", "scale_tensor", "trans_mode")
_TEN_BIT_MANTISSA = -(1 << 13)
"""Masks the bits of an FP32."""


def _product(
    a: Storage, b: Storage, dtype: DataType, block_scales: Sequence[Storage], schedule: MatmulSchedule | None
) -> Tensor:
    def complaint() -> str:
        return (
            f"matmul cannot multiply {show(a.shape)} by {show(b.shape)}: K is {a.shape[-1]} and {b.shape[-2]}\n"
            "The shapes are shown after `a_trans` and `b_trans`, which swap an operand's last two axes."
        )

    agreed(a.shape[-1], b.shape[-2], complaint, (a.valid[-1], b.valid[-2]))
    batch, live = common_box("the batch axes of matmul", [(x.shape[:-2], x.valid[:-2]) for x in (a, b, *block_scales)])
    m, k, n = a.valid[-2], common(a.valid[-1], b.valid[-2]), b.valid[-1]
    if block_scales:
        (rows, left), (right, cols) = (scale.valid[-2:] for scale in block_scales)
        m, k, n = common(m, rows), minimum(k, left * MX_BLOCK, right * MX_BLOCK), common(n, cols)
    blocks = ceil_divide(k, MX_BLOCK)
    boxes = zip((a, b, *block_scales), ((m, k), (k, n), (m, blocks), (blocks, n)), strict=False)
    lhs, rhs, *scales = (spread(x, [*batch, *x.shape[-2:]], [*live, *box]) for x, box in boxes)
    op = builder().emit(pypto.MatmulOp(lhs, rhs, element_for(dtype), scales))
    if (request := SETTINGS.get().cube_request) is not None:
        op.attributes[pypto.CUBE_TILE] = request
    if SETTINGS.get().split_k:
        op.attributes[pypto.SPLIT_K] = UnitAttr()
    if not isinstance(schedule, MatmulSchedule | None):
        raise CompileError(f"the schedule of matmul must be a pypto.MatmulSchedule, not {schedule!r}")
    op.schedule = schedule or MatmulSchedule()
    return result(op.result, [*batch, a.shape[-2], b.shape[-1]])


def _as_tf32(tensor: Tensor, mode: TransMode) -> Tensor:
    current().require_a5(f"trans_mode {mode.name}")
    if operand(tensor).dtype != DT_FP32:
        return tensor
    bits = reinterpret(tensor, DT_INT32)
    half = ((bits >> 13) & 1) + 0xFFF if mode == TransMode.CAST_RINT else 0x1000
    return where(isfinite(tensor), reinterpret((bits + half) & _TEN_BIT_MANTISSA, DT_FP32), tensor)


def _extensions(given: object) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise CompileError(f"extend_params must be a dict, not {given!r}")
    if unknown := [key for key in given or {} if key not in _EXTENSIONS]:
        raise CompileError(f"extend_params has no key {unknown[0]!r}; its keys are {', '.join(_EXTENSIONS)}")
    return {key: value for key, value in (given or {}).items() if value is not None}


def _scales(extensions: Mapping[str, Any]) -> list[Any]:
    scales: list[Any] = []
    if scale := number(extensions.get("scale", 0.0)):
        if not isinstance(scale, int | float):
            raise CompileError(f"the scale of matmul must be known at compile time, but is {scale}")
        scales.append(pypto.store_scale(scale))
    if "scale_tensor" in extensions:
        require_dtype("scale_tensor", operand(extensions["scale_tensor"], "scale_tensor"), INTEGERS, "integers")
        scales.append(reinterpret(to(extensions["scale_tensor"], DT_INT32), DT_FP32))
    return scales


@operation
def matmul(
    input: Tensor,
    mat2: Tensor,
    out_dtype: DataType,
    a_trans: bool = False,
    b_trans: bool = False,
    *,
    c_matrix_nz: bool = False,
    extend_params: Mapping[str, Any] | None = None,
    schedule: MatmulSchedule | None = None,
) -> Tensor:
    """`[..., M, K]` by `[..., K, N]`, accumulated in 32 bits. `extend_params` adds a bias, a ReLU and a scale."""
    if mode := choice(TransMode, _extensions(extend_params).get("trans_mode", 0)):
        input, mat2 = _as_tf32(input, mode), _as_tf32(mat2, mode)
    return multiply(*factors(input, mat2, a_trans, b_trans, c_matrix_nz), out_dtype, extend_params, schedule=schedule)


def factors(input: Tensor, mat2: Tensor, a_trans: bool, b_trans: bool, c_matrix_nz: bool) -> tuple[Storage, Storage]:
    """The operands of a product, as `[..., M, K]` and `[..., K, N]`."""
    a, b = operand(input), operand(mat2, "mat2")
    if not (a.element in FP8 and b.element in FP8):
        require_same_dtype("matmul", a, b)
    allowed = frozenset(map(DTYPES.__getitem__, pypto.MATMUL_RESULTS))
    require_dtype("matmul", a, allowed, "FP16, BF16, FP32, INT8, FP8E4M3 or FP8E5M2")
    if a.rank < 2 or b.rank < 2:
        raise CompileError(f"matmul needs at least two axes in each operand, but has {a} and {b}; use pypto.unsqueeze")
    if c_matrix_nz:
        raise CompileError("c_matrix_nz=True is not supported; results are always row-major")
    a, b = (operand(transpose(x, -1, -2) if swapped else x) for x, swapped in ((input, a_trans), (mat2, b_trans)))
    return a, b


def multiply(
    a: Storage,
    b: Storage,
    out_dtype: DataType,
    extend_params: object,
    block_scales: Sequence[Storage] = (),
    schedule: MatmulSchedule | None = None,
) -> Tensor:
    """The product, and then whatever `extend_params` asks for."""
    extensions = _extensions(extend_params)
    results, scales = [DTYPES[element] for element in pypto.MATMUL_RESULTS[a.element]], _scales(extensions)
    element_for(out_dtype)
    if out_dtype not in results and not (scales and out_dtype in {*FLOATS, DT_INT8}):
        raise CompileError(
            f"matmul of {a.dtype} cannot give {out_dtype}; ask for {' or '.join(map(str, results))} and "
            "pypto.cast it, or give a scale in extend_params"
        )
    bias, rectify = extensions.get("bias_tensor"), choice(ReLuType, extensions.get("relu_type", 0))
    if bias is None and not rectify and not scales:
        return _product(a, b, out_dtype, block_scales, schedule)
    value = _product(a, b, results[0], block_scales, schedule)
    if bias is not None:
        value = value + to(bias, value.dtype)
    if rectify:
        value = relu(value)
    for scale in scales:
        value = to(value, DT_FP32) * scale
    return (
        to(value, out_dtype) if out_dtype in FLOATS else cast(value, out_dtype, CastMode.CAST_RINT, SaturationMode.ON)
    )


@operation
def __matmul__(input: Tensor, other: Tensor) -> Tensor:
    dtype = operand(other).dtype
    return matmul(input, other, DT_INT32 if dtype == DT_INT8 else DT_FP32 if element_for(dtype) in FP8 else dtype)


def _per_axis(values: Any, what: str, *counts: int) -> list[int]:
    sizes = [to_int(size, what) for size in integers(values, what)]
    if len(sizes) not in (1, *counts) or min(sizes) < (0 if what.endswith("paddings") else 1):
        raise CompileError(f"the {what} of this conv are {' or '.join(map(str, counts))} sizes, not {sizes}")
    return [size for size in sizes for _ in range(counts[-1] // len(sizes))]


def _spaced_out(input: Tensor, axis: int, step: int, before: int, after: int) -> Tensor:
    """With `step - 1` zeros between the cells along `axis`, and zeros at its ends. A negative margin crops."""
    shape, inner = input.shape, [0, 0] * (operand(input).rank - 1 - axis)
    size = to_int(shape[axis], "a spatial size of conv")
    if (length := before + (size - 1) * step + 1 + after) < 1:
        raise CompileError(f"the paddings of this transposed conv leave nothing of {operand(input)}")
    spaced = reshape(pad(unsqueeze(input, axis + 1), [*inner, 0, step - 1]), replaced(shape, axis, size * step))
    return narrow(pad(spaced, [*inner, max(before, 0), max(after, 0)]), axis, max(-before, 0), length)


def _mirrored(weight: Tensor, groups: int) -> Tensor:
    """The `[C, O / groups, ...]` weight of a transposed conv as that of a plain one."""
    channels, filters, *taps = (to_int(size, "a size of the weight") for size in weight.shape)
    count = math.prod(taps)
    flipped = index_select(reshape(weight, [groups, channels // groups, filters, count]), 3, count - 1 - arange(count))
    return reshape(transpose(flipped, 1, 2), [groups * filters, channels // groups, *taps])


@operation
def conv(
    input: Tensor,
    weight: Tensor,
    out_dtype: DataType,
    strides: Sequence[int] | int = 1,
    paddings: Sequence[int] | int = 0,
    dilations: Sequence[int] | int = 1,
    *,
    groups: int = 1,
    transposed: bool = False,
    output_paddings: Sequence[int] = (),
    extend_params: Mapping[str, Any] | None = None,
) -> Tensor:
    """`[N, C, ...]` convolved with `[O, C / groups, ...]`, or if `transposed` with `[C, O / groups, ...]`.

    Each spatial axis has one padding, or two.
    """
    x, w = operand(input), operand(weight, "the weight")
    axes, groups = x.rank - 2, to_int(groups, "groups")
    if (
        min(axes, groups) < 1
        or w.rank != x.rank
        or x.shape[1] != (w.shape[0] if transposed else w.shape[1] * groups)
        or to_int(w.shape[0], "the first size of the weight") % groups
    ):
        layout = "[C, O / groups, ...]" if transposed else "[O, C / groups, ...]"
        raise CompileError(f"conv in {groups} groups needs [N, C, ...] and {layout}, not {x} and {w}")
    steps, gaps = _per_axis(strides, "strides", axes), _per_axis(dilations, "dilations", axes)
    margins = _per_axis(paddings, "paddings", axes, 2 * axes)
    if transposed:
        extras = _per_axis(output_paddings or 0, "output_paddings", axes)
        for axis in range(axes):
            reach = gaps[axis] * (to_int(w.shape[2 + axis], "a spatial size of conv") - 1)
            before, after = reach - margins[2 * axis], reach - margins[2 * axis + 1] + extras[axis]
            input = _spaced_out(input, 2 + axis, steps[axis], before, after)
        return conv(input, _mirrored(weight, groups), out_dtype, 1, 0, gaps, groups=groups, extend_params=extend_params)
    padded = pad(input, [margins[2 * axis + side] for axis in reversed(range(axes)) for side in (0, 1)])
    sizes, taps = ([to_int(size, "a spatial size of conv") for size in t.shape[2:]] for t in (padded, weight))
    outputs = [(n - gap * (k - 1) - 1) // step + 1 for n, k, gap, step in zip(sizes, taps, gaps, steps, strict=True)]
    if min(outputs) < 1:
        raise CompileError(f"the weight {w} reaches beyond the padded input {show(padded.shape)}")

    # For each tap and each output position, where in a flattened channel the input is.
    where_from = arange(1)
    for counts, distances in ((taps, gaps), (outputs, steps)):
        for axis, (count, distance) in enumerate(zip(counts, distances, strict=True)):
            stride = distance * math.prod(sizes[axis + 1 :])
            where_from = reshape(reshape(where_from, [-1, 1]) + arange(count) * stride, [-1])
    batch, channels = input.shape[:2]
    patches = index_select(reshape(padded, [batch, channels, math.prod(sizes)]), 2, where_from)
    depth, filters = channels // groups * math.prod(taps), weight.shape[0]
    extensions = _extensions(extend_params)
    for key in ("bias_tensor", "scale_tensor"):
        if key in extensions:
            extensions[key] = reshape(extensions[key], [groups, filters // groups, 1])
    kernels = reshape(weight, [1, groups, filters // groups, depth])
    columns = reshape(patches, [batch, groups, depth, math.prod(outputs)])
    return reshape(matmul(kernels, columns, out_dtype, extend_params=extensions), [batch, filters, *outputs])
