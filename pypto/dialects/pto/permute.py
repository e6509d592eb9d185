"""Rearranging elements: transposes, joins, gathers and scatters."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import IntegerAttr, i16, i32
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, var_operand_def
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import ui16, ui32
from pypto.dialects.pto import checks, dtypes
from pypto.dialects.pto.attributes import (
    CmpMode,
    CmpModeAttr,
    GatherOobAttr,
    MaskPatternAttr,
    OutOfBounds,
    Pipe,
    ScatterAtomic,
    ScatterAtomicAttr,
    ScatterOobAttr,
    Space,
)
from pypto.dialects.pto.cost import Cost, PerElement, PerRepeat
from pypto.dialects.pto.instruction import CppNames, FromSource, Instruction
from pypto.dialects.pto.syntax import print_typed_operands
from pypto.dialects.pto.types import BLOCK_BYTES, PartitionTensorViewType, TileBufType, tile_type

_INDICES = (i32, ui32)


def _transposed_height(rows: int, element_bytes: int) -> int:
    return rows + -rows % (32 if element_bytes == 1 else 16)


@irdl_op_definition
class TTransOp(FromSource):
    """`dst[j, i] = src[i, j]`"""

    name = "pto.ttrans"

    src = operand_def(TileBufType)
    tmp = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    COST: ClassVar = PerRepeat(3, 48)

    @classmethod
    def scratch_type(cls, source: TileBufType) -> TileBufType:
        return TileBufType.vec(source.element_type, source.cols, _transposed_height(source.rows, source.element_bytes))

    def verify_operands(self) -> None:
        checks.row_major_vec(src=self.src, dst=self.dst)
        checks.same_dtype(src=self.src, dst=self.dst)
        src = tile_type(self.src)
        (rows, cols), size = src.valid, src.element_bytes
        checks.covers((cols, rows), dst=self.dst)
        checks.scratch_holds(self.tmp, _transposed_height(rows or 0, size) * (cols or 0) * size)


@irdl_op_definition
class TConcatOp(Instruction):
    """The valid regions of `lhs` and `rhs`, side by side."""

    name = "pto.tconcat"

    lhs = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    COST: ClassVar = PerRepeat(1, 48)

    def verify_operands(self) -> None:
        checks.row_major_vec(lhs=self.lhs, rhs=self.rhs, dst=self.dst)
        checks.same_dtype(lhs=self.lhs, rhs=self.rhs, dst=self.dst)
        (rows, left), right = tile_type(self.lhs).valid, tile_type(self.rhs).valid[1]
        checks.valid_is((rows, None), rhs=self.rhs)
        checks.valid_is((rows, None if left is None or right is None else left + right), dst=self.dst)


@irdl_op_definition
class TGatherOp(Instruction):
    """`dst[i, j] = flat(src)[indices[i, j]]`, or the columns that `maskPattern` keeps, or the places of matches.

    The three forms are `src, indices, tmp -> dst`, `src -> dst` and `src, scalar, tmp -> dst, count`. The last lists,
    for each row, the flat positions (from `offset`) of the elements for which `element cmpMode scalar` holds.
    """

    name = "pto.tgather"

    src = operand_def(TileBufType)
    rest = var_operand_def()
    mask_pattern = opt_prop_def(MaskPatternAttr, prop_name="maskPattern")
    cmp_mode = opt_prop_def(CmpModeAttr, CmpModeAttr(CmpMode.EQ), prop_name="cmpMode")
    offset = opt_prop_def(IntegerAttr, IntegerAttr(0, i32))

    DTYPES: ClassVar = dtypes.TWO_OR_FOUR_BYTES

    def out_count(self) -> int:
        return 2 if len(self._operands) == 5 else 1

    @property
    def indices(self) -> SSAValue | None:
        return self._operands[1] if len(self._operands) == 4 else None

    @property
    def scalar(self) -> SSAValue | None:
        return self._operands[1] if len(self._operands) == 5 else None

    @property
    def tmp(self) -> SSAValue | None:
        return self._operands[2] if len(self._operands) >= 4 else None

    @property
    def dst(self) -> SSAValue:
        return self.outs[0]

    @property
    def count(self) -> SSAValue | None:
        return self._operands[4] if len(self._operands) == 5 else None

    def subject(self) -> SSAValue:
        return self.src if self.indices is None else self.dst

    def streamed_sources(self) -> tuple[SSAValue, ...]:
        if self.mask_pattern:
            return (self.src,)
        return () if self.indices is None else (self.indices,)

    def cost(self, arch: str) -> Cost:
        return PerRepeat(1, 24) if self.mask_pattern else PerRepeat(8, 48)

    def verify_operands(self) -> None:
        tiles = [operand for operand in self.rest if operand is not self.scalar]
        if len(self.rest) not in ((1,) if self.mask_pattern else (3, 4)) or not all(
            isinstance(tile.type, TileBufType) for tile in tiles
        ):
            raise VerifyException("this takes src, indices and tmp; src and a maskPattern; or src, a scalar and tmp")
        checks.row_major_vec(src=self.src, indices=self.indices, dst=self.dst)
        checks.scratch_holds(self.tmp)
        if self.scalar is not None:
            checks.scalar_for(self.src, self.scalar)
            checks.in_space(Space.VEC, count=self.count)
            checks.dtype_among(_INDICES, dst=self.dst, count=self.count)
        elif self.indices is not None:
            checks.same_dtype(src=self.src, dst=self.dst)
            checks.dtype_among(_INDICES, indices=self.indices)
            checks.same_valid(indices=self.indices, dst=self.dst)
        elif tile_type(self.src).element_bytes != tile_type(self.dst).element_bytes:
            # A pattern may reinterpret what it keeps, as when it picks the indices out of sorted pairs.
            checks.same_dtype(src=self.src, dst=self.dst)

    def cpp(self, name_of: CppNames) -> str:
        if self.mask_pattern:
            template = [self.dst, self.src, f"MaskPattern::{self.mask_pattern.data}"]
            return self.cpp_call(name_of, self.dst, self.src, template=template)
        if self.count is None:
            return super().cpp(name_of)
        mode = f"CmpMode::{self.cmp_mode.data.name}"
        types = [self.dst, self.src, self.count, self.tmp, mode, self.offset.value.data]
        return self.cpp_call(name_of, self.dst, self.src, self.scalar, self.count, self.tmp, template=types)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ins")
        print_typed_operands(printer, self.ins, self.properties if self.mask_pattern else None, gap=",")
        self.print_outs(printer, printed_properties=self.mask_pattern is not None)


@irdl_op_definition
class TGatherBOp(Instruction):
    """Gathers blocks of 32 bytes: block k of a row of dst starts `offsets[i, k]` bytes into src."""

    name = "pto.tgatherb"

    src = operand_def(TileBufType)
    offsets = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    COST: ClassVar = PerRepeat(2, 32)

    def verify_operands(self) -> None:
        checks.row_major_vec(src=self.src, offsets=self.offsets, dst=self.dst)
        checks.dtype_among(_INDICES, offsets=self.offsets)
        dst = tile_type(self.dst)
        rows, cols = dst.valid
        checks.covers((rows, cols and -(-cols * dst.element_bytes // BLOCK_BYTES)), offsets=self.offsets)


@irdl_op_definition
class TScatterOp(FromSource):
    """`flat(dst)[indices[i, j]] = src[i, j]`"""

    name = "pto.tscatter"

    src = operand_def(TileBufType)
    indices = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    PARTIAL: ClassVar = True

    def pipe(self, arch: str) -> Pipe:
        return Pipe.V if arch == "a5" else Pipe.S

    def cost(self, arch: str) -> Cost:
        return PerRepeat(8, 48) if arch == "a5" else PerElement(3)

    def verify_operands(self) -> None:
        checks.row_major_vec(src=self.src, indices=self.indices, dst=self.dst)
        checks.same_dtype(src=self.src, dst=self.dst)
        checks.dtype_among((*_INDICES, i16, ui16), indices=self.indices)
        checks.same_valid(src=self.src, indices=self.indices)


class IndexedTransfer(Instruction):
    """Moves single elements between a tile and GM. Indices count elements from the window's first."""

    DTYPES: ClassVar = dtypes.ANY
    COST: ClassVar = PerElement(1, 32)

    def verify_operands(self) -> None:
        src, indices, dst = self._operands
        checks.row_major_vec(tile=self.subject(), indices=indices)
        checks.same_dtype(src=src, dst=dst)
        checks.dtype_among(_INDICES, indices=indices)
        checks.same_valid(tile=self.subject(), indices=indices)


@irdl_op_definition
class MGatherOp(IndexedTransfer):
    """`dst[i, j] = base[indices[i, j]]`, from GM."""

    name = "pto.mgather"

    src = operand_def(PartitionTensorViewType)
    indices = operand_def(TileBufType)
    dst = operand_def(TileBufType)
    out_of_bounds = opt_prop_def(GatherOobAttr, GatherOobAttr(OutOfBounds.UNDEFINED), prop_name="gatherOob")

    PIPE: ClassVar = Pipe.MTE2

    def verify_operands(self) -> None:
        super().verify_operands()
        if self.out_of_bounds.data is OutOfBounds.SKIP:
            raise VerifyException("gatherOob is undefined, clamp, wrap or zero")

    def cpp(self, name_of: CppNames) -> str:
        mode = self.out_of_bounds.data
        template = [] if mode is OutOfBounds.UNDEFINED else [f"GatherOOB::{mode.title()}"]
        return self.cpp_call(name_of, *self.outs, *self.ins, template=template)


@irdl_op_definition
class MScatterOp(IndexedTransfer, FromSource):
    """`base[indices[i, j]] = src[i, j]` in GM, in row-major order, or combined as `scatterAtomicOp` says."""

    name = "pto.mscatter"

    src = operand_def(TileBufType)
    indices = operand_def(TileBufType)
    dst = operand_def(PartitionTensorViewType)
    atomic = opt_prop_def(ScatterAtomicAttr, ScatterAtomicAttr(ScatterAtomic.NONE), prop_name="scatterAtomicOp")
    out_of_bounds = opt_prop_def(ScatterOobAttr, ScatterOobAttr(OutOfBounds.UNDEFINED), prop_name="scatterOob")

    PIPE: ClassVar = Pipe.MTE3
    PARTIAL: ClassVar = True

    def verify_operands(self) -> None:
        super().verify_operands()
        if self.out_of_bounds.data is OutOfBounds.ZERO:
            raise VerifyException("scatterOob is undefined, clamp, wrap or skip")

    def cpp(self, name_of: CppNames) -> str:
        modes = [f"ScatterAtomicOp::{self.atomic.data.title()}", f"ScatterOOB::{self.out_of_bounds.data.title()}"]
        return self.cpp_call(name_of, *self.outs, *self.ins, template=modes if self.properties else ())
