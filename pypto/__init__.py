"""A compiler and checking simulator for Ascend NPU kernels."""

# ruff: noqa: F401
from importlib import import_module as _import_module
from typing import Any as _Any

from pypto import experimental, frontend, operation, platform, pypto_impl, runtime
from pypto._version import __version__
from pypto.dialects.pypto import MatmulSchedule
from pypto.driver import CompiledKernel, load
from pypto.errors import (
    ArgumentTypeError,
    ArgumentValueError,
    CapacityError,
    CompileError,
    HazardError,
    LimitError,
    OutOfBoundsError,
    PyptoError,
    PyptoWarning,
    UninitializedError,
    VerificationError,
)
from pypto.frontend.diagnostics import unknown_name as _unknown_name
from pypto.frontend.dtypes import (
    DT_BF16,
    DT_BOOL,
    DT_BOTTOM,
    DT_DOUBLE,
    DT_FP4_E1M2,
    DT_FP4_E1M2X2,
    DT_FP4_E2M1,
    DT_FP4_E2M1X2,
    DT_FP8,
    DT_FP8E4M3,
    DT_FP8E5M2,
    DT_FP8E8M0,
    DT_FP16,
    DT_FP32,
    DT_HF4,
    DT_HF8,
    DT_INT4,
    DT_INT8,
    DT_INT16,
    DT_INT32,
    DT_INT64,
    DT_UINT8,
    DT_UINT16,
    DT_UINT32,
    DT_UINT64,
    DataType,
    Element,
    bytes_of,
)
from pypto.frontend.enums import (
    DYN,
    DYNAMIC,
    STATIC,
    CachePolicy,
    CastMode,
    CompStage,
    OpType,
    OutType,
    PrecisionType,
    ReduceMode,
    ReLuType,
    RunMode,
    SaturationMode,
    ScatterMode,
    TileOpFormat,
    TopKAlgo,
    TransMode,
)
from pypto.frontend.host import from_torch
from pypto.frontend.kernel import compile, jit
from pypto.frontend.loops import cond, is_loop_begin, is_loop_end, loop, loop_unroll
from pypto.frontend.ops.casts import cast
from pypto.frontend.ops.creation import arange, full, normal, one_hot, ones, uniform, zeros
from pypto.frontend.ops.elementwise import (
    abs,
    acos,
    acosh,
    add,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    bitwise_and,
    bitwise_left_shift,
    bitwise_not,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    cbrt,
    ceil,
    ceil_div,
    clamp,
    clip,
    copysign,
    cos,
    cosh,
    div,
    eq,
    erf,
    erfc,
    exp,
    exp2,
    expand_exp_dif,
    expm1,
    floor,
    floor_div,
    fmod,
    gcd,
    ge,
    greater,
    gt,
    hypot,
    isfinite,
    isnan,
    le,
    log,
    log1p,
    log2,
    log10,
    logical_and,
    logical_not,
    logical_or,
    lrelu,
    lt,
    maximum,
    minimum,
    mul,
    ne,
    neg,
    pow,
    prelu,
    reciprocal,
    relu,
    remainder,
    round,
    rsqrt,
    sigmoid,
    sign,
    signbit,
    sin,
    sinh,
    sqrt,
    sub,
    tan,
    tanh,
    trunc,
    where,
)
from pypto.frontend.ops.indexed import (
    axpy_,
    gather,
    index_add,
    index_add_,
    index_add__ub,
    index_add_ub,
    index_put_,
    index_select,
    scatter,
    scatter_,
    scatter_update,
)
from pypto.frontend.ops.layout import (
    concat,
    deinterleave,
    expand_clone,
    fillpad,
    gathermask,
    interleave,
    pack,
    pad,
    permute,
    transpose,
    tril,
    triu,
    unpack,
)
from pypto.frontend.ops.matmul import conv, matmul
from pypto.frontend.ops.microscaling import quant_mx, scaled_mm
from pypto.frontend.ops.quantized import dequantize, quantize
from pypto.frontend.ops.reduction import (
    amax,
    amin,
    argmax,
    argmin,
    argsort,
    cumprod,
    cumsum,
    mean,
    prod,
    rms_norm,
    softmax,
    sum,
    topk,
    var,
)
from pypto.frontend.ops.reshape import reshape, unsqueeze
from pypto.frontend.ops.views import assemble, atomic_add, clone, view
from pypto.frontend.recording import function
from pypto.frontend.scalar import SymbolicScalar, ceildiv
from pypto.frontend.scalar import maximum as max
from pypto.frontend.scalar import minimum as min
from pypto.frontend.scoped_options import options
from pypto.frontend.settings import (
    get_codegen_options,
    get_cube_tile_shapes,
    get_debug_options,
    get_global_config,
    get_host_options,
    get_pass_config,
    get_pass_default_config,
    get_pass_options,
    get_runtime_options,
    get_vec_tile_shapes,
    get_verify_options,
    reset_options,
    set_codegen_options,
    set_conv_tile_shapes,
    set_cube_tile_shapes,
    set_debug_options,
    set_global_config,
    set_host_options,
    set_matrix_size,
    set_pass_config,
    set_pass_default_config,
    set_pass_options,
    set_runtime_options,
    set_semantic_label,
    set_vec_tile_shapes,
    set_verify_options,
)
from pypto.frontend.tensor import Tensor
from pypto.frontend.tile import ComputeOp, DmaOp, Program, Runtime, SyncOp, Tile
from pypto.frontend.verification import pass_verify_print, pass_verify_save, set_verify_golden_data
from pypto.target import Target
from pypto.tuning import autotune

tensor = Tensor
symbolic_scalar = SymbolicScalar
element = Element

_LOADED_ON_USE = ("debug", "ops")


def __getattr__(name: str) -> _Any:
    if name in _LOADED_ON_USE:
        return _import_module(f"{__name__}.{name}")
    raise _unknown_name(__name__, name, globals())
