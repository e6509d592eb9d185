"""Reductions along rows and columns."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, f16, f32, i32
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, opt_prop_def
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import is_float, ui16, ui32
from pypto.dialects.pto import checks, dtypes
from pypto.dialects.pto.cost import REPEAT_BYTES, PerRow
from pypto.dialects.pto.instruction import CppNames, FromSource
from pypto.dialects.pto.types import TileBufType, tile_type


class Reduction(FromSource):
    DTYPES: ClassVar = dtypes.NUMBERS
    MORE_ON_A5: ClassVar = True
    GIVES_INDEX: ClassVar[bool] = False

    def verify_operands(self) -> None:
        src, dst = self._operands[0], self._operands[-1]
        checks.row_major_vec(src=src)
        if 0 in tile_type(src).valid:
            raise VerifyException("src has no valid element to reduce")
        if self.GIVES_INDEX:
            checks.dtype_among((i32, ui32), dst=dst)
        else:
            checks.same_dtype(src=src, dst=dst)
        for tmp in self.scratch():
            checks.scratch_holds(tmp, self.scratch_bytes(tile_type(src)))

    def scratch_bytes(self, src: TileBufType) -> int:
        """The least that tmp must hold, as far as the type of src tells."""
        return 0


class RowReduction(Reduction):
    """`dst[i, 0]` comes from the valid columns of row i."""

    src = operand_def(TileBufType)
    tmp = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    COST: ClassVar = PerRow(7, 1, 32, 20)

    def verify_operands(self) -> None:
        super().verify_operands()
        checks.one_per_row(dst=self.dst)
        checks.valid_is((tile_type(self.src).valid[0], 1), dst=self.dst)

    @classmethod
    def scratch_type(cls, source: TileBufType) -> TileBufType:
        if cls.GIVES_INDEX or not is_float(source.element_type):
            return super().scratch_type(source)
        # Folding a row starts by combining two repeats into one.
        repeat = REPEAT_BYTES // source.element_bytes
        return TileBufType.vec(
            source.element_type, source.rows, min(source.cols, -(-source.cols // (2 * repeat)) * repeat)
        )

    def scratch_bytes(self, src: TileBufType) -> int:
        # Longer rows are first folded, in tmp, to one repeat each.
        rows, cols = src.valid
        folds = is_float(src.element_type) and not self.GIVES_INDEX and (cols or 0) * src.element_bytes > REPEAT_BYTES
        return (rows or 1) * REPEAT_BYTES if folds else 0


class ColumnReduction(Reduction):
    """`dst[0, j]` comes from the valid rows of column j."""

    COST: ClassVar = PerRow(17.5, 2, 17)

    def verify_operands(self) -> None:
        super().verify_operands()
        dst = self._operands[-1]
        checks.row_major_vec(dst=dst)
        checks.valid_is((None, tile_type(self.subject()).valid[1]), dst=dst)


class PlainColumnReduction(ColumnReduction):
    src = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    STREAMED: ClassVar = ("src",)


class ColumnArgReduction(ColumnReduction):
    src = operand_def(TileBufType)
    tmp = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    DTYPES: ClassVar = dtypes.Dtypes.of(f16, f32, ui16, ui32)
    COST: ClassVar = PerRow(52, 6, 17)
    GIVES_INDEX: ClassVar = True


@irdl_op_definition
class TRowSumOp(RowReduction):
    """The sum of each row."""

    name = "pto.trowsum"

    COST: ClassVar = PerRow(7, 1, 44, 20)


@irdl_op_definition
class TRowProdOp(RowReduction):
    """The product of each row."""

    name = "pto.trowprod"

    COST: ClassVar = PerRow(7, 1, 44, 20)


@irdl_op_definition
class TRowMaxOp(RowReduction):
    """The maximum of each row."""

    name = "pto.trowmax"


@irdl_op_definition
class TRowMinOp(RowReduction):
    """The minimum of each row."""

    name = "pto.trowmin"


@irdl_op_definition
class TRowArgMaxOp(RowReduction):
    """The column of each row's first maximum."""

    name = "pto.trowargmax"

    GIVES_INDEX: ClassVar = True


@irdl_op_definition
class TRowArgMinOp(RowReduction):
    """The column of each row's first minimum."""

    name = "pto.trowargmin"

    GIVES_INDEX: ClassVar = True


@irdl_op_definition
class TColSumOp(ColumnReduction):
    """The sum of each column: row after row, or as a tree in tmp if `isBinary`."""

    name = "pto.tcolsum"

    src = operand_def(TileBufType)
    tmp = opt_operand_def(TileBufType)
    dst = operand_def(TileBufType)
    is_binary = opt_prop_def(BoolAttr, BoolAttr.from_bool(False), prop_name="isBinary")

    COST: ClassVar = PerRow(19.5, 2, 15)
    ATTRIBUTES_IN_INS: ClassVar = True
    STREAMED: ClassVar = ("src",)

    def verify_operands(self) -> None:
        super().verify_operands()
        if self.is_binary.value.data and self.tmp is None:
            raise VerifyException("a sum with isBinary needs tmp")

    def scratch_bytes(self, src: TileBufType) -> int:
        rows, cols = src.valid
        return (rows or 0) // 2 * (cols or 0) * src.element_bytes if self.is_binary.value.data else 0

    def cpp(self, name_of: CppNames) -> str:
        is_binary = None if self.tmp is None else "true" if self.is_binary.value.data else "false"
        return self.cpp_call(name_of, self.dst, self.src, self.tmp, is_binary)


@irdl_op_definition
class TColProdOp(PlainColumnReduction):
    """The product of each column."""

    name = "pto.tcolprod"

    COST: ClassVar = TColSumOp.COST


@irdl_op_definition
class TColMaxOp(PlainColumnReduction):
    """The maximum of each column."""

    name = "pto.tcolmax"


@irdl_op_definition
class TColMinOp(PlainColumnReduction):
    """The minimum of each column."""

    name = "pto.tcolmin"


@irdl_op_definition
class TColArgMaxOp(ColumnArgReduction):
    """The row of each column's first maximum."""

    name = "pto.tcolargmax"


@irdl_op_definition
class TColArgMinOp(ColumnArgReduction):
    """The row of each column's first minimum."""

    name = "pto.tcolargmin"
