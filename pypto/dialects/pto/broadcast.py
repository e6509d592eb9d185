"""Spreading one value per row or per column over a tile, alone or as an operand of arithmetic."""

from __future__ import annotations

from typing import ClassVar

from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.pto import checks, dtypes
from pypto.dialects.pto.cost import PerRepeat, PerRow
from pypto.dialects.pto.instruction import Instruction
from pypto.dialects.pto.types import BLOCK_BYTES, TileBufType, tile_type


class Expansion(Instruction):
    src = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    def verify_operands(self) -> None:
        checks.row_major_vec(dst=self.dst)
        checks.same_dtype(src=self.src, dst=self.dst)


@irdl_op_definition
class TRowExpandOp(Expansion):
    """`dst[i, j] = src[i, 0]`"""

    name = "pto.trowexpand"

    COST: ClassVar = PerRow(14, 1, 37)

    def verify_operands(self) -> None:
        super().verify_operands()
        checks.one_per_row(src=self.src)
        checks.covers((tile_type(self.dst).valid[0], 1), src=self.src)


@irdl_op_definition
class TColExpandOp(Expansion):
    """`dst[i, j] = src[0, j]`"""

    name = "pto.tcolexpand"

    STREAMED: ClassVar = ("src",)

    def verify_operands(self) -> None:
        super().verify_operands()
        checks.row_major_vec(src=self.src)
        checks.covers((1, tile_type(self.dst).valid[1]), src=self.src)


class RowBroadcast(Instruction):
    """`dst[i, j] = lhs[i, j] op rhs[i]`. A row-major rhs has 32 bytes in each row, which repeat along it."""

    lhs = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    tmp = opt_operand_def(TileBufType)
    dst = operand_def(TileBufType)

    DTYPES: ClassVar = dtypes.NUMBERS
    MORE_ON_A5: ClassVar = True
    COST: ClassVar = PerRepeat(1, 48)
    IN_PLACE: ClassVar = ("lhs",)

    @classmethod
    def scratch_type(cls, source: TileBufType) -> TileBufType:
        return TileBufType.vec(source.element_type, 1, 8192 // source.element_bytes)

    def verify_operands(self) -> None:
        checks.elementwise(lhs=self.lhs, dst=self.dst)
        checks.same_dtype(lhs=self.lhs, rhs=self.rhs)
        checks.one_per_row(rhs=self.rhs)
        checks.covers((tile_type(self.dst).valid[0], 1), rhs=self.rhs)
        checks.scratch_holds(self.tmp)
        rhs = tile_type(self.rhs)
        if rhs.is_row_major and rhs.valid[1] not in (None, 1, BLOCK_BYTES // rhs.element_bytes):
            raise VerifyException(
                f"a row-major rhs has {BLOCK_BYTES} valid bytes in each row, not {rhs.valid[1]} elements"
            )


class ColumnBroadcast(Instruction):
    """`dst[i, j] = lhs[i, j] op rhs[0, j]`"""

    lhs = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    DTYPES: ClassVar = dtypes.NUMBERS
    MORE_ON_A5: ClassVar = True
    COST: ClassVar = PerRepeat(2, 24)
    IN_PLACE: ClassVar = ("lhs",)

    def verify_operands(self) -> None:
        checks.elementwise(lhs=self.lhs, dst=self.dst)
        checks.same_dtype(lhs=self.lhs, rhs=self.rhs)
        checks.row_major_vec(rhs=self.rhs)
        checks.covers((1, tile_type(self.dst).valid[1]), rhs=self.rhs)


@irdl_op_definition
class TRowExpandAddOp(RowBroadcast):
    """`lhs[i, j] + rhs[i]`"""

    name = "pto.trowexpandadd"


@irdl_op_definition
class TRowExpandSubOp(RowBroadcast):
    """`lhs[i, j] - rhs[i]`"""

    name = "pto.trowexpandsub"


@irdl_op_definition
class TRowExpandMulOp(RowBroadcast):
    """`lhs[i, j] * rhs[i]`"""

    name = "pto.trowexpandmul"


@irdl_op_definition
class TRowExpandDivOp(RowBroadcast):
    """`lhs[i, j] / rhs[i]`"""

    name = "pto.trowexpanddiv"

    DTYPES: ClassVar = dtypes.FLOATS
    COST: ClassVar = PerRepeat(4, 55)


@irdl_op_definition
class TRowExpandMaxOp(RowBroadcast):
    """`max(lhs[i, j], rhs[i])`"""

    name = "pto.trowexpandmax"


@irdl_op_definition
class TRowExpandMinOp(RowBroadcast):
    """`min(lhs[i, j], rhs[i])`"""

    name = "pto.trowexpandmin"


@irdl_op_definition
class TRowExpandExpDifOp(RowBroadcast):
    """`exp(lhs[i, j] - rhs[i])`"""

    name = "pto.trowexpandexpdif"

    DTYPES: ClassVar = dtypes.FLOATS
    COST: ClassVar = PerRepeat(4, 79)


@irdl_op_definition
class TColExpandAddOp(ColumnBroadcast):
    """`lhs[i, j] + rhs[0, j]`"""

    name = "pto.tcolexpandadd"


@irdl_op_definition
class TColExpandSubOp(ColumnBroadcast):
    """`lhs[i, j] - rhs[0, j]`"""

    name = "pto.tcolexpandsub"


@irdl_op_definition
class TColExpandMulOp(ColumnBroadcast):
    """`lhs[i, j] * rhs[0, j]`"""

    name = "pto.tcolexpandmul"


@irdl_op_definition
class TColExpandDivOp(ColumnBroadcast):
    """`lhs[i, j] / rhs[0, j]`"""

    name = "pto.tcolexpanddiv"

    DTYPES: ClassVar = dtypes.FLOATS
    COST: ClassVar = PerRepeat(4, 31)


@irdl_op_definition
class TColExpandMaxOp(ColumnBroadcast):
    """`max(lhs[i, j], rhs[0, j])`"""

    name = "pto.tcolexpandmax"


@irdl_op_definition
class TColExpandMinOp(ColumnBroadcast):
    """`min(lhs[i, j], rhs[0, j])`"""

    name = "pto.tcolexpandmin"


@irdl_op_definition
class TColExpandExpDifOp(ColumnBroadcast):
    """`exp(lhs[i, j] - rhs[0, j])`"""

    name = "pto.tcolexpandexpdif"

    DTYPES: ClassVar = dtypes.FLOATS
    COST: ClassVar = PerRepeat(4, 55)
