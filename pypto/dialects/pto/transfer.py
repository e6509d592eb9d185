"""Moving tiles between GM and the on-chip memories."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import IndexType, IntegerType, bf16, f16, f32, i8, i16, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import base, irdl_op_definition, operand_def, opt_operand_def, opt_prop_def, var_operand_def
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import FP8, f8e8m0, size_of, ui8
from pypto.dialects.pto import checks, dtypes
from pypto.dialects.pto.attributes import (
    AtomicType,
    AtomicTypeAttr,
    Layout,
    Pipe,
    ReluMode,
    ReluModeAttr,
    Space,
    StorePhaseAttr,
)
from pypto.dialects.pto.context import verify_a5
from pypto.dialects.pto.cost import Cost, PerRepeat, Transfer, Work
from pypto.dialects.pto.instruction import CppNames, FromSource, Instruction, ValidShapes
from pypto.dialects.pto.types import (
    Order,
    PartitionTensorViewType,
    TileBufType,
    ViewType,
    element_type,
    shape_text,
    tile_type,
)
from pypto.dialects.pto.views import declared_layout

MAX_EXTENT = 4095
"""The most that the 12-bit count fields of transfers and matrix products hold."""


class Path(NamedTuple):
    pipe: Pipe
    cost: Cost
    a5_only: bool = False


PATHS = {
    (Space.GM, Space.VEC): Path(Pipe.MTE2, Transfer("gm_to_vec_rate")),
    (Space.GM, Space.MAT): Path(Pipe.MTE2, Transfer("gm_to_mat_rate")),
    (Space.VEC, Space.GM): Path(Pipe.MTE3, Transfer("vec_to_gm_rate")),
    (Space.MAT, Space.GM): Path(Pipe.MTE3, Transfer("narrow_rate")),
    (Space.ACC, Space.GM): Path(Pipe.FIX, Transfer("acc_to_gm_rate")),
    (Space.MAT, Space.LEFT): Path(Pipe.MTE1, Transfer("mat_to_l0_rate", "l0_startup_cycles")),
    (Space.MAT, Space.RIGHT): Path(Pipe.MTE1, Transfer("mat_to_l0_rate", "l0_startup_cycles")),
    (Space.MAT, Space.BIAS): Path(Pipe.MTE1, Transfer("narrow_rate")),
    (Space.MAT, Space.SCALING): Path(Pipe.FIX, Transfer("narrow_rate")),
    (Space.ACC, Space.MAT): Path(Pipe.FIX, Transfer("acc_to_mat_rate")),
    (Space.VEC, Space.VEC): Path(Pipe.V, PerRepeat(0.5, 24)),
    (Space.ACC, Space.VEC): Path(Pipe.FIX, Transfer("cross_core_rate"), a5_only=True),
    (Space.VEC, Space.MAT): Path(Pipe.MTE3, Transfer("cross_core_rate"), a5_only=True),
}
"""Every data path of the chip."""

_DRAINED: dict[Attribute, tuple[Attribute, ...]] = {f32: (f32, f16, bf16), i32: (i32,)}
_QUANTISED: dict[Attribute, tuple[Attribute, ...]] = {f32: (i8, ui8), i32: (i8, ui8, f16)}
_ATOMIC_DTYPES = (f16, bf16, f32, i8, i16, i32)


def _space_of(value: SSAValue) -> Space:
    return value.type.space if isinstance(value.type, TileBufType) else Space.GM


class Move(Instruction):
    """A copy from the first operand to the last, whose pipe and cost follow from their spaces."""

    DTYPES: ClassVar = dtypes.LOADABLE
    ROUTES: ClassVar[tuple[tuple[Space, Space], ...]] = ()
    """The entries of `PATHS` that it can take."""

    @property
    def route(self) -> tuple[Space, Space]:
        return _space_of(self._operands[0]), _space_of(self._operands[-1])

    def path(self) -> Path:
        source, target = self.route
        # The scales of a block-scaled product lie beside its factors, and travel as those do.
        is_mx = target is Space.SCALING and element_type(self._operands[-1]) == f8e8m0
        return PATHS[source, Space.LEFT if is_mx else target]

    def pipe(self, arch: str) -> Pipe:
        return self.path().pipe

    def cost(self, arch: str) -> Cost:
        return self.path().cost

    def is_quantised(self) -> bool:
        """Whether a scale applies on the way out of the accumulator."""
        return False

    def verify_operands(self) -> None:
        source, target = route = self.route
        if route not in self.ROUTES:
            reachable = [end for start, end in self.ROUTES if start is source]
            hint = f"from {source} it reaches {', '.join(reachable)}" if reachable else f"it cannot read {source}"
            raise VerifyException(f"this cannot move data from {source} to {target}: {hint}")
        if PATHS[route].a5_only:
            verify_a5(self, f"the path from {source} to {target}")
        src, dst = self._operands[0], self._operands[-1]
        if source is Space.ACC:
            checks.dtype_among(_DRAINED, src=src)
            checks.dtype_among((_QUANTISED if self.is_quantised() else _DRAINED)[element_type(src)], dst=dst)
        elif self.is_quantised() or self.properties.get("reluPreMode") == ReluModeAttr(ReluMode.RELU):
            raise VerifyException(f"only data that leaves acc can be scaled or rectified, and this leaves {source}")
        elif Space.GM in route:
            # A transfer copies bytes, so it may reinterpret them.
            if size_of(element_type(src)) != size_of(element_type(dst)):
                checks.same_dtype(src=src, dst=dst)
        elif not (target is Space.BIAS and element_type(src) in (f16, bf16) and element_type(dst) == f32):
            checks.same_dtype(src=src, dst=dst)

    def cpp_relu(self, name_of: CppNames, *arguments: SSAValue | None) -> str:
        """The call, with the template arguments that ask for a ReLU if there is one."""
        rectified = self.properties.get("reluPreMode") == ReluModeAttr(ReluMode.RELU)
        tiles = [value for value in arguments if value is not None and isinstance(value.type, TileBufType)]
        return self.cpp_call(name_of, *arguments, template=(*tiles, "ReluPreMode::NormalRelu") if rectified else ())


def _unboxed(shape: Sequence[int | None], tile: TileBufType) -> tuple[int | None, ...]:
    """The rows and columns of a window in NZ order."""
    *leading, across, down, high, wide = shape
    is_nz = (tile.space, tile.blayout, tile.slayout) == (Space.MAT, Order.COL_MAJOR, Order.ROW_MAJOR)
    if not is_nz or not tile.box or any(map(checks.differ, (high, wide, *leading), (*tile.box, 1))):
        raise VerifyException(
            f"a window of {shape_text(shape)} in NZ order does not have the boxes of {tile.describe()}"
        )
    return down and down * tile.box[0], across and across * tile.box[1]


def _verify_window(window: SSAValue, tile: SSAValue, boxed: bool = False) -> None:
    assert isinstance(window.type, ViewType)
    *leading, cols = shape = _unboxed(window.type.shape, tile_type(tile)) if boxed else window.type.shape
    rows = None if None in leading else prod(extent or 0 for extent in leading)
    if 0 in shape:
        raise VerifyException(f"the window {shape_text(shape)} is empty")
    buffer = tile_type(tile)
    for extent, valid, size in zip((rows, cols), buffer.valid, buffer.shape, strict=True):
        if checks.differ(extent, valid) or (extent or 0) > size:
            raise VerifyException(
                f"the window is {shape_text(shape)}, but {buffer.describe()} has {shape_text(buffer.valid)} valid"
            )


@irdl_op_definition
class TLoadOp(Move):
    """Copies a window of GM to the valid region."""

    name = "pto.tload"

    src = operand_def(PartitionTensorViewType)
    dst = operand_def(TileBufType)

    ROUTES: ClassVar = ((Space.GM, Space.VEC), (Space.GM, Space.MAT))

    @property
    def is_boxed(self) -> bool:
        """Whether GM is in NZ order already: the window's axes are boxes across, boxes down, and the two of a box."""
        assert isinstance(self.src.type, ViewType)
        return len(self.src.type.shape) >= 4 and declared_layout(self.src) is Layout.NZ

    def verify_operands(self) -> None:
        super().verify_operands()
        _verify_window(self.src, self.dst, self.is_boxed)
        if (dst := tile_type(self.dst)).space is Space.VEC and dst.is_row_major and dst.rows > MAX_EXTENT:
            raise VerifyException(f"a load into vec has at most {MAX_EXTENT} rows, not {dst.rows}")


@irdl_op_definition
class TPrefetchOp(Move):
    """Hints that a window will be loaded soon. dst is the buffer that it passes through."""

    name = "pto.tprefetch"

    src = operand_def(PartitionTensorViewType)
    dst = operand_def(TileBufType)

    ROUTES: ClassVar = TLoadOp.ROUTES


class Store(Move, FromSource):
    atomic = opt_prop_def(AtomicTypeAttr, AtomicTypeAttr(AtomicType.NONE), prop_name="atomicType")
    relu = opt_prop_def(ReluModeAttr, ReluModeAttr(ReluMode.NONE), prop_name="reluPreMode")
    phase = opt_prop_def(StorePhaseAttr, prop_name="stPhase")

    def work(self, valid: ValidShapes) -> Work:
        return Work(*valid(self.subject()), size_of(element_type(self._operands[-1])))

    def verify_operands(self) -> None:
        super().verify_operands()
        src, dst = self._operands[0], self._operands[-1]
        _verify_window(dst, src)
        if (tile := tile_type(src)).space is Space.ACC and tile.cols > MAX_EXTENT:
            raise VerifyException(f"a store from acc has at most {MAX_EXTENT} columns, not {tile.cols}")
        if self.atomic.data is AtomicType.ADD:
            checks.dtype_among(_ATOMIC_DTYPES, dst=dst)

    def cpp(self, name_of: CppNames) -> str:
        rectified, atomic = self.relu.data is ReluMode.RELU, self.atomic.data is AtomicType.ADD
        template: list[SSAValue | str] = [f"STPhase::{self.phase.data.title()}"] if self.phase else []
        if rectified or atomic:
            src, *scales = (value for value in self.ins if isinstance(value.type, TileBufType))
            template += [src, *self.outs, *scales, "AtomicType::AtomicAdd" if atomic else "AtomicType::AtomicNone"]
            template += ["ReluPreMode::NormalRelu"] * rectified
        return self.cpp_call(name_of, *self.outs, *self.ins, template=template)


@irdl_op_definition
class TStoreOp(Store):
    """Copies the valid region to a window of GM, or adds it atomically. From acc it may convert, scale and rectify."""

    name = "pto.tstore"

    src = operand_def(TileBufType)
    quant = opt_operand_def(i64)
    dst = operand_def(PartitionTensorViewType)

    ROUTES: ClassVar = ((Space.VEC, Space.GM), (Space.MAT, Space.GM), (Space.ACC, Space.GM))

    def is_quantised(self) -> bool:
        return self.quant is not None


class ScaledByTile(Move):
    """A move out of acc that scales each column by the scaling tile that is its second operand."""

    def is_quantised(self) -> bool:
        return True

    def verify_operands(self) -> None:
        super().verify_operands()
        checks.in_space(Space.SCALING, fp=self._operands[1])


class ScaledStore(ScaledByTile, Store):
    src = operand_def(TileBufType)
    fp = operand_def(TileBufType)
    dst = operand_def(PartitionTensorViewType)

    ROUTES: ClassVar = ((Space.ACC, Space.GM),)


@irdl_op_definition
class TStoreFpOp(ScaledStore):
    """Stores an accumulator, scaling each column by `fp`."""

    name = "pto.tstore_fp"


@irdl_op_definition
class TStoreDotFpOp(ScaledStore):
    """The later name of `tstore_fp`."""

    name = "pto.tstore.fp"


class OnChipMove(Move):
    relu = opt_prop_def(ReluModeAttr, ReluModeAttr(ReluMode.NONE), prop_name="reluPreMode")

    def cpp(self, name_of: CppNames) -> str:
        return self.cpp_relu(name_of, *self.outs, *self.ins)


class WholeMove(OnChipMove):
    def verify_operands(self) -> None:
        super().verify_operands()
        src, dst = self._operands[0], self._operands[-1]
        # Between an accumulator and a vector core, the two vector cores may each take half.
        if self.route not in ((Space.ACC, Space.VEC), (Space.VEC, Space.VEC)):
            checks.same_shape(src=src, dst=dst)
        elif self.route == (Space.VEC, Space.VEC):
            checks.covers(tile_type(dst).valid, src=src)
        tile = tile_type(dst)
        if tile.space is Space.BIAS and (tile.rows != 1 or tile.size_bytes % 64):
            raise VerifyException(f"a bias is one row of a multiple of 64 bytes, not {tile.describe()}")


@irdl_op_definition
class TMovOp(WholeMove):
    """Copies a tile, changing its layout. Out of acc, `scales` may hold a scaling tile or an i64 scale."""

    name = "pto.tmov"

    src = operand_def(TileBufType)
    scales = var_operand_def(base(TileBufType) | base(IntegerType))
    dst = operand_def(TileBufType)

    ROUTES: ClassVar = tuple(route for route in PATHS if Space.GM not in route)

    def in_place_sources(self, arch: str) -> tuple[SSAValue, ...]:
        src, dst = tile_type(self.src), tile_type(self.dst)
        return (self.src,) if (src.space, src.blayout, src.slayout) == (dst.space, dst.blayout, dst.slayout) else ()

    def is_quantised(self) -> bool:
        return bool(self.scales)

    def verify_operands(self) -> None:
        super().verify_operands()
        if len(self.scales) > 1:
            raise VerifyException("this takes a scaling tile or a scale, not both")
        if self.scales and isinstance(self.scales[0].type, TileBufType):
            checks.in_space(Space.SCALING, fp=self.scales[0])


@irdl_op_definition
class TMovFpOp(ScaledByTile, WholeMove):
    """Copies an accumulator, scaling each column by `fp`."""

    name = "pto.tmov.fp"

    src = operand_def(TileBufType)
    fp = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    ROUTES: ClassVar = ((Space.ACC, Space.MAT), (Space.ACC, Space.VEC))


class Extraction(OnChipMove):
    def verify_operands(self) -> None:
        super().verify_operands()
        src, *_, row, col, dst = self._operands
        part = tile_type(dst)
        checks.fits_inside(row, col, part.valid if part.space is Space.VEC else part.shape, src)
        if part.space in (Space.LEFT, Space.RIGHT):
            checks.dtype_among((i8, f16, bf16, f32, *FP8, f8e8m0), dst=dst)


@irdl_op_definition
class TExtractOp(Extraction):
    """`dst[i, j] = src[row + i, col + j]`"""

    name = "pto.textract"

    src = operand_def(TileBufType)
    row = operand_def(IndexType)
    col = operand_def(IndexType)
    dst = operand_def(TileBufType)

    DTYPES: ClassVar = dtypes.MOVABLE
    STREAMED: ClassVar = ("src",)
    ROUTES: ClassVar = (
        (Space.MAT, Space.LEFT),
        (Space.MAT, Space.RIGHT),
        (Space.MAT, Space.SCALING),
        (Space.ACC, Space.MAT),
        (Space.ACC, Space.VEC),
        (Space.VEC, Space.VEC),
        (Space.VEC, Space.MAT),
    )


@irdl_op_definition
class TExtractFpOp(ScaledByTile, Extraction):
    """Extracts from an accumulator, scaling each column by `fp`."""

    name = "pto.textract_fp"

    src = operand_def(TileBufType)
    fp = operand_def(TileBufType)
    row = operand_def(IndexType)
    col = operand_def(IndexType)
    dst = operand_def(TileBufType)

    ROUTES: ClassVar = TMovFpOp.ROUTES


class Insertion(OnChipMove, FromSource):
    PARTIAL: ClassVar = True

    def verify_operands(self) -> None:
        super().verify_operands()
        src, *_, row, col, dst = self._operands
        checks.fits_inside(row, col, tile_type(src).valid, dst)


@irdl_op_definition
class TInsertOp(Insertion):
    """`dst[row + i, col + j] = src[i, j]`"""

    name = "pto.tinsert"

    src = operand_def(TileBufType)
    row = operand_def(IndexType)
    col = operand_def(IndexType)
    dst = operand_def(TileBufType)

    DTYPES: ClassVar = dtypes.MOVABLE
    ROUTES: ClassVar = ((Space.ACC, Space.MAT), (Space.ACC, Space.VEC), (Space.VEC, Space.MAT), (Space.VEC, Space.VEC))


@irdl_op_definition
class TInsertFpOp(ScaledByTile, Insertion):
    """Inserts an accumulator, scaling each column by `fp`."""

    name = "pto.tinsert_fp"

    src = operand_def(TileBufType)
    fp = operand_def(TileBufType)
    row = operand_def(IndexType)
    col = operand_def(IndexType)
    dst = operand_def(TileBufType)

    ROUTES: ClassVar = TMovFpOp.ROUTES
