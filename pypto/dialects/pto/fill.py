"""Instructions that make values: constants, sequences, triangles and padding."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, IndexType, IntegerAttr, IntegerType, i32
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import ui16, ui32
from pypto.dialects.pto import checks, dtypes
from pypto.dialects.pto.attributes import Pipe, Space
from pypto.dialects.pto.cost import Cost, PerElement, PerRow, Transfer, Work
from pypto.dialects.pto.instruction import CppNames, Instruction, ValidShapes
from pypto.dialects.pto.types import Pad, TileBufType, tile_type


class Fill(Instruction):
    """Writes a vec tile on the vector unit, or a mat tile on the load pipe."""

    def fills_mat(self) -> bool:
        return tile_type(self.subject()).space is Space.MAT

    def pipe(self, arch: str) -> Pipe:
        return Pipe.MTE2 if self.fills_mat() else Pipe.V

    def cost(self, arch: str) -> Cost:
        return Transfer("narrow_rate") if self.fills_mat() else self.COST

    def verify_operands(self) -> None:
        if not self.fills_mat():
            checks.in_space(Space.VEC, dst=self.subject())


@irdl_op_definition
class TExpandSOp(Fill):
    """Fills the valid region with `scalar`."""

    name = "pto.texpands"

    scalar = operand_def()
    dst = operand_def(TileBufType)

    def verify_operands(self) -> None:
        super().verify_operands()
        checks.scalar_for(self.dst, self.scalar)


class Padding(Fill):
    """Copies src's valid region, and fills all the rest of dst, valid or not, as dst's `pad` says."""

    src = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    IN_PLACE: ClassVar[tuple[str, ...]] = ("src",)

    def work(self, valid: ValidShapes) -> Work:
        dst = tile_type(self.dst)
        return Work(dst.rows, dst.cols, dst.element_bytes)

    def verify_operands(self) -> None:
        super().verify_operands()
        src, dst = tile_type(self.src), tile_type(self.dst)
        checks.in_space(dst.space, src=self.src)
        checks.same_dtype(src=self.src, dst=self.dst)
        if dst.pad is Pad.NONE:
            raise VerifyException("dst's type must say what to pad with: pad=1 (zero), 2 (max) or 3 (min)")
        if not isinstance(self, TFillPadExpandOp):
            checks.same_shape(src=self.src, dst=self.dst)
        elif src.rows > dst.rows or src.cols > dst.cols:
            raise VerifyException(f"{src.describe()} does not fit in {dst.describe()}")


@irdl_op_definition
class TFillPadOp(Padding):
    """Copies the valid region and pads the rest."""

    name = "pto.tfillpad"


@irdl_op_definition
class TFillPadInplaceOp(Padding):
    """`tfillpad`, where dst is src's own storage."""

    name = "pto.tfillpad_inplace"


@irdl_op_definition
class TFillPadExpandOp(Padding):
    """`tfillpad` into a larger tile."""

    name = "pto.tfillpad_expand"

    IN_PLACE: ClassVar = ()


@irdl_op_definition
class TCiOp(Instruction):
    """One row that counts up from `scalar`, or down if `descending`."""

    name = "pto.tci"

    scalar = operand_def(IntegerType | IndexType)
    dst = operand_def(TileBufType)
    descending = opt_prop_def(BoolAttr, BoolAttr.from_bool(False))

    # The library implements it as a scalar loop, although the vendor's assembler files it under the vector pipe.
    PIPE: ClassVar = Pipe.S
    DTYPES: ClassVar = dtypes.WIDE_INTEGERS
    COST: ClassVar = PerElement(1)
    ATTRIBUTES_IN_INS: ClassVar = True

    def verify_operands(self) -> None:
        checks.row_major_vec(dst=self.dst)
        checks.valid_is((1, None), dst=self.dst)

    def cpp(self, name_of: CppNames) -> str:
        template = [self.dst, f"typename decltype({name_of(self.dst)})::DType", int(bool(self.descending.value.data))]
        return self.cpp_call(name_of, self.dst, self.scalar, template=template)


@irdl_op_definition
class TTriOp(Instruction):
    """1 where `j <= i + diagonal`, or where `j >= i + diagonal` if `upperOrLower` is 1; elsewhere 0."""

    name = "pto.ttri"

    diagonal = operand_def(IntegerType | IndexType)
    dst = operand_def(TileBufType)
    upper = opt_prop_def(IntegerAttr, IntegerAttr(0, i32), prop_name="upperOrLower")

    DTYPES: ClassVar = dtypes.Dtypes.of(*dtypes.NUMBERS.a2a3, ui16, ui32)
    COST: ClassVar = PerRow(28, 2, 37)
    ATTRIBUTES_IN_INS: ClassVar = True

    def verify_operands(self) -> None:
        checks.row_major_vec(dst=self.dst)
        if self.upper.value.data not in (0, 1):
            raise VerifyException(f"upperOrLower is 0 or 1, not {self.upper.value.data}")

    def cpp(self, name_of: CppNames) -> str:
        return self.cpp_call(name_of, self.dst, self.diagonal, template=[self.dst, self.upper.value.data])
