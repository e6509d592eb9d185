"""The `pypto` dialect: immutable tensors, the GM buffers they are read from and written to, and the host's ops."""

# ruff: noqa: F401
from xdsl.ir import Dialect, Operation

from pypto.dialects.elements import scalar_type
from pypto.dialects.pypto import (
    arithmetic,
    checks,
    elementwise,
    functions,
    host,
    indexed,
    matmul,
    memory,
    reduction,
    shape,
)
from pypto.dialects.pypto.arithmetic import (
    AbsOp,
    AddOp,
    AndOp,
    DivOp,
    FloorDivOp,
    FmodOp,
    GcdOp,
    MaximumOp,
    MinimumOp,
    MulOp,
    NegOp,
    NotOp,
    OrOp,
    PowOp,
    ReluOp,
    RemainderOp,
    ShiftLeftOp,
    ShiftRightOp,
    SignOp,
    SubOp,
    XorOp,
)
from pypto.dialects.pypto.base import (
    INDEX,
    SameAs,
    Size,
    TensorOp,
    dynamic_size,
    element_type,
    is_tensor,
    producer,
    rank_of,
    shape_of,
)
from pypto.dialects.pypto.checks import CheckedOp, CheckIndicesOp, CheckRangeOp
from pypto.dialects.pypto.elementwise import (
    BinaryOp,
    BitcastOp,
    CastOp,
    CompareOp,
    ElementwiseOp,
    Predicate,
    PredicateAttr,
    Rounding,
    RoundingAttr,
    TestOp,
    WhereOp,
)
from pypto.dialects.pypto.functions import (
    AcoshOp,
    AcosOp,
    AsinhOp,
    AsinOp,
    Atan2Op,
    AtanhOp,
    AtanOp,
    CbrtOp,
    CeilOp,
    CopysignOp,
    CoshOp,
    CosOp,
    ErfcOp,
    ErfOp,
    Exp2Op,
    Expm1Op,
    ExpOp,
    FloorOp,
    HypotOp,
    IsFiniteOp,
    IsNanOp,
    Log1pOp,
    Log2Op,
    Log10Op,
    LogOp,
    ReciprocalOp,
    RintOp,
    RsqrtOp,
    SigmoidOp,
    SignbitOp,
    SinhOp,
    SinOp,
    SqrtOp,
    TanhOp,
    TanOp,
    TruncOp,
)
from pypto.dialects.pypto.host import DeviceOp, LaunchOp, PointerOp, StageOp, is_host
from pypto.dialects.pypto.indexed import (
    GatherOp,
    IndexedReadOp,
    IndexedWriteOp,
    IndexPutOp,
    IndexSelectOp,
    PutOp,
    ScatterOp,
    TakeOp,
    Update,
    UpdateAttr,
)
from pypto.dialects.pypto.matmul import (
    BIASES,
    MATMUL_RESULTS,
    SCALED_RESULTS,
    SCHEDULE,
    SPLIT_K,
    Epilogue,
    MatmulOp,
    store_scale,
)
from pypto.dialects.pypto.memory import AliasOp, AllocOp, AssembleOp, DimOp, LoadOp, StoreOp, ViewOp, WriteOp
from pypto.dialects.pypto.reduction import (
    ArgReduceOp,
    AxisOp,
    Combiner,
    CombinerAttr,
    ReduceOp,
    ScanOp,
    SoftmaxOp,
    TopKOp,
)
from pypto.dialects.pypto.schedule import MatmulSchedule
from pypto.dialects.pypto.shape import BroadcastOp, ConcatOp, FullOp, IotaOp, ReshapeOp, SizedOp, SliceOp, TransposeOp
from pypto.dialects.pypto.tile_requests import CUBE_TILE, VEC_TILE, requested_cube_tile, requested_vec_tile

_FAMILIES = (memory, shape, elementwise, arithmetic, functions, reduction, matmul, indexed, checks, host)
_DEFINED = [value for family in _FAMILIES for value in vars(family).values() if isinstance(value, type)]

PYPTO = Dialect(
    "pypto",
    [op for op in _DEFINED if issubclass(op, Operation) and "name" in vars(op) and op is not Operation],
    [RoundingAttr, PredicateAttr, CombinerAttr, UpdateAttr],
)
