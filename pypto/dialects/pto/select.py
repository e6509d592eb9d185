"""Comparisons, which give bit masks, and the instructions that choose between two sources."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import f16, f32, i8, i16, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import is_float, ui8, ui32
from pypto.dialects.pto import checks, dtypes
from pypto.dialects.pto.attributes import CmpMode, CmpModeAttr
from pypto.dialects.pto.context import arch_of
from pypto.dialects.pto.cost import PerRepeat
from pypto.dialects.pto.instruction import CppNames, FromSource, Instruction
from pypto.dialects.pto.types import TileBufType, element_type, shape_text, tile_type


def _verify_mask(mask: SSAValue, data: SSAValue) -> None:
    """Column j of the data is bit `j % 8` of byte `j // 8` of the mask's row."""
    checks.row_major_vec(mask=mask)
    rows, cols = tile_type(data).valid
    checks.covers((rows, None if cols is None else -(-cols // (8 * tile_type(mask).element_bytes))), mask=mask)


class Comparison(FromSource):
    cmp_mode = opt_prop_def(CmpModeAttr, CmpModeAttr(CmpMode.EQ), prop_name="cmpMode")

    DTYPES: ClassVar = dtypes.Dtypes.of(f16, f32, i32, a5=[i16])
    MORE_ON_A5: ClassVar = True
    ATTRIBUTES_IN_INS: ClassVar = True

    @classmethod
    def compares(cls, dtype: Attribute, mode: CmpMode, arch: str) -> bool:
        return dtype in cls.dtypes(arch) and (is_float(dtype) or mode is CmpMode.EQ or arch == "a5")

    def verify_operands(self) -> None:
        src, dst, mode = self.subject(), self._operands[-1], self.cmp_mode.data
        checks.dtype_among((i8, ui8), dst=dst)
        _verify_mask(dst, src)
        if element_type(src) == i32 and not self.compares(i32, mode, arch_of(self)):
            raise VerifyException(f"on a2a3 integers compare only with eq, not {mode}")

    def cpp(self, name_of: CppNames) -> str:
        return self.cpp_call(name_of, *self.outs, *self.ins, f"CmpMode::{self.cmp_mode.data.name}")


@irdl_op_definition
class TCmpOp(Comparison):
    """One bit for each element: `lhs cmpMode rhs`."""

    name = "pto.tcmp"

    lhs = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    COST: ClassVar = PerRepeat(2, 24)
    STREAMED: ClassVar = ("lhs", "rhs")

    def verify_operands(self) -> None:
        checks.elementwise(lhs=self.lhs, rhs=self.rhs)
        super().verify_operands()


@irdl_op_definition
class TCmpSOp(Comparison):
    """One bit for each element: `src cmpMode scalar`."""

    name = "pto.tcmps"

    src = operand_def(TileBufType)
    scalar = operand_def()
    dst = operand_def(TileBufType)

    STREAMED: ClassVar = ("src",)

    def verify_operands(self) -> None:
        checks.row_major_vec(src=self.src)
        checks.scalar_for(self.src, self.scalar)
        super().verify_operands()


class Selection(Instruction):
    DTYPES: ClassVar = dtypes.TWO_OR_FOUR_BYTES
    MORE_ON_A5: ClassVar = True
    COST: ClassVar = PerRepeat(2, 48)

    @classmethod
    def scratch_type(cls, source: TileBufType) -> TileBufType:
        return TileBufType.vec(ui32, 1, 16)

    def verify_operands(self) -> None:
        mask = self._operands[0]
        checks.dtype_among(dtypes.INTEGERS.a2a3, mask=mask)
        _verify_mask(mask, self.subject())
        checks.scratch_holds(self.scratch()[0])


@irdl_op_definition
class TSelOp(Selection):
    """`lhs` where the mask's bit is set, else `rhs`."""

    name = "pto.tsel"

    mask = operand_def(TileBufType)
    lhs = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    tmp = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    STREAMED: ClassVar = ("lhs", "rhs")

    def verify_operands(self) -> None:
        checks.elementwise(lhs=self.lhs, rhs=self.rhs, dst=self.dst)
        super().verify_operands()


@irdl_op_definition
class TSelSOp(Selection):
    """`src` where the mask's bit is set, else `scalar`."""

    name = "pto.tsels"

    mask = operand_def(TileBufType)
    src = operand_def(TileBufType)
    tmp = operand_def(TileBufType)
    scalar = operand_def()
    dst = operand_def(TileBufType)

    STREAMED: ClassVar = ("src",)

    def verify_operands(self) -> None:
        checks.elementwise(src=self.src, dst=self.dst)
        checks.scalar_for(self.dst, self.scalar)
        super().verify_operands()


class PartialBinary(Instruction):
    """The op where both sources are valid, and elsewhere the one that is."""

    lhs = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    DTYPES: ClassVar = dtypes.NUMBERS
    MORE_ON_A5: ClassVar = True
    COST: ClassVar = PerRepeat(2, 48)
    IN_PLACE: ClassVar = ("lhs", "rhs")

    def verify_operands(self) -> None:
        checks.row_major_vec(lhs=self.lhs, rhs=self.rhs, dst=self.dst)
        checks.same_dtype(lhs=self.lhs, rhs=self.rhs, dst=self.dst)
        whole = tile_type(self.dst).valid
        if all(any(map(checks.differ, tile_type(source).valid, whole)) for source in self.ins):
            raise VerifyException(f"one source must have dst's valid region, {shape_text(whole)}")


@irdl_op_definition
class TPartAddOp(PartialBinary):
    """`lhs + rhs` where both are valid, else the valid one."""

    name = "pto.tpartadd"


@irdl_op_definition
class TPartMulOp(PartialBinary):
    """`lhs * rhs` where both are valid, else the valid one."""

    name = "pto.tpartmul"


@irdl_op_definition
class TPartMaxOp(PartialBinary):
    """`max(lhs, rhs)` where both are valid, else the valid one."""

    name = "pto.tpartmax"


@irdl_op_definition
class TPartMinOp(PartialBinary):
    """`min(lhs, rhs)` where both are valid, else the valid one."""

    name = "pto.tpartmin"
