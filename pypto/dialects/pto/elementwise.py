"""Vector arithmetic, element by element."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import f16, f32, i32
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.pto import checks, dtypes
from pypto.dialects.pto.cost import PerRepeat
from pypto.dialects.pto.dtypes import Dtypes
from pypto.dialects.pto.instruction import Instruction
from pypto.dialects.pto.types import TileBufType


class Elementwise(Instruction):
    """Its tiles are row-major, in vec, and alike in element type and valid region. Its scalars suit that type."""

    DTYPES: ClassVar = dtypes.ARITHMETIC
    MORE_ON_A5: ClassVar = True

    def verify_operands(self) -> None:
        tiles, dst = {}, self._operands[-1]
        for field, _ in self.get_irdl_definition().operands:
            operand = getattr(self, field)
            if field == "tmp":
                checks.scratch_holds(operand)
            elif isinstance(operand.type, TileBufType):
                tiles[field] = operand
            else:
                checks.scalar_for(dst, operand)
        checks.elementwise(**tiles)


class Unary(Elementwise):
    src = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    DTYPES: ClassVar = dtypes.FLOATS
    IN_PLACE: ClassVar[tuple[str, ...]] = ("src",)


class Binary(Elementwise):
    lhs = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    COST: ClassVar = PerRepeat(2, 24)
    IN_PLACE: ClassVar[tuple[str, ...]] = ("lhs", "rhs")


class WithScalar(Elementwise):
    src = operand_def(TileBufType)
    scalar = operand_def()
    dst = operand_def(TileBufType)

    COST: ClassVar = PerRepeat(1, 25)
    IN_PLACE: ClassVar[tuple[str, ...]] = ("src",)


class BinaryWithScratch(Elementwise):
    lhs = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    tmp = operand_def(TileBufType)
    dst = operand_def(TileBufType)


class WithScalarAndScratch(Elementwise):
    src = operand_def(TileBufType)
    scalar = operand_def()
    tmp = operand_def(TileBufType)
    dst = operand_def(TileBufType)


@irdl_op_definition
class TAddOp(Binary):
    """`lhs + rhs`"""

    name = "pto.tadd"


@irdl_op_definition
class TSubOp(Binary):
    """`lhs - rhs`"""

    name = "pto.tsub"


@irdl_op_definition
class TMulOp(Binary):
    """`lhs * rhs`"""

    name = "pto.tmul"

    COST: ClassVar = PerRepeat(2, 25)


@irdl_op_definition
class TDivOp(Binary):
    """`lhs / rhs`"""

    name = "pto.tdiv"

    DTYPES: ClassVar = dtypes.FLOATS
    COST: ClassVar = PerRepeat(4, 31)


@irdl_op_definition
class TMaxOp(Binary):
    """The larger, or NaN if either is."""

    name = "pto.tmax"


@irdl_op_definition
class TMinOp(Binary):
    """The smaller, or NaN if either is."""

    name = "pto.tmin"


@irdl_op_definition
class TAddSOp(WithScalar):
    """`src + scalar`"""

    name = "pto.tadds"


@irdl_op_definition
class TSubSOp(WithScalar):
    """`src - scalar`"""

    name = "pto.tsubs"


@irdl_op_definition
class TMulSOp(WithScalar):
    """`src * scalar`"""

    name = "pto.tmuls"

    COST: ClassVar = PerRepeat(1, 26)


@irdl_op_definition
class TMaxSOp(WithScalar):
    """`max(src, scalar)`"""

    name = "pto.tmaxs"

    COST: ClassVar = PerRepeat(1, 23)


@irdl_op_definition
class TMinSOp(WithScalar):
    """`min(src, scalar)`"""

    name = "pto.tmins"

    COST: ClassVar = PerRepeat(1, 23)


@irdl_op_definition
class TDivSOp(Elementwise):
    """`lhs / rhs`, where one is a tile and the other a scalar."""

    name = "pto.tdivs"

    lhs = operand_def()
    rhs = operand_def()
    dst = operand_def(TileBufType)

    DTYPES: ClassVar = dtypes.NUMBERS
    COST: ClassVar = PerRepeat(5, 45)
    IN_PLACE: ClassVar = ("lhs", "rhs")

    def verify_operands(self) -> None:
        if isinstance(self.lhs.type, TileBufType) == isinstance(self.rhs.type, TileBufType):
            raise VerifyException("this divides a tile by a scalar, or a scalar by a tile")
        super().verify_operands()


@irdl_op_definition
class TExpOp(Unary):
    """`exp(src)`"""

    name = "pto.texp"

    COST: ClassVar = PerRepeat(2, 31)


@irdl_op_definition
class TLogOp(Unary):
    """The natural logarithm."""

    name = "pto.tlog"

    COST: ClassVar = PerRepeat(2, 33)


@irdl_op_definition
class TSqrtOp(Unary):
    """`sqrt(src)`"""

    name = "pto.tsqrt"

    COST: ClassVar = PerRepeat(2, 31)


@irdl_op_definition
class TRsqrtOp(Elementwise):
    """`1 / sqrt(src)`"""

    name = "pto.trsqrt"

    src = operand_def(TileBufType)
    tmp = opt_operand_def(TileBufType)
    dst = operand_def(TileBufType)

    DTYPES: ClassVar = dtypes.FLOATS
    IN_PLACE: ClassVar = ("src",)


@irdl_op_definition
class TRecipOp(Unary):
    """`1 / src`"""

    name = "pto.trecip"

    COST: ClassVar = PerRepeat(5, 45)

    def in_place_sources(self, arch: str) -> tuple[SSAValue, ...]:
        # A2/A3 fills dst with ones and then divides.
        return (self.src,) if arch == "a5" else ()


@irdl_op_definition
class TAbsOp(Unary):
    """`abs(src)`"""

    name = "pto.tabs"


@irdl_op_definition
class TNegOp(Unary):
    """`-src`"""

    name = "pto.tneg"

    DTYPES: ClassVar = dtypes.NUMBERS
    COST: ClassVar = PerRepeat(1, 26)


@irdl_op_definition
class TReluOp(Unary):
    """`max(src, 0)`"""

    name = "pto.trelu"

    DTYPES: ClassVar = Dtypes.of(f16, f32, i32)
    COST: ClassVar = PerRepeat(1, 23)


@irdl_op_definition
class TLReluOp(WithScalar):
    """`src if src > 0 else src * scalar`"""

    name = "pto.tlrelu"

    DTYPES: ClassVar = dtypes.FLOATS
    COST: ClassVar = PerRepeat(1, 26)


@irdl_op_definition
class TPReluOp(BinaryWithScratch):
    """`lhs if lhs > 0 else lhs * rhs`"""

    name = "pto.tprelu"

    DTYPES: ClassVar = dtypes.FLOATS
    COST: ClassVar = PerRepeat(5, 72)


@irdl_op_definition
class TAxpyOp(WithScalar):
    """`dst += scalar * src`"""

    name = "pto.taxpy"

    DTYPES: ClassVar = dtypes.FLOATS
    COST: ClassVar = PerRepeat(2, 26)
    READS_DST: ClassVar = True


@irdl_op_definition
class TRemOp(BinaryWithScratch):
    """The remainder of `lhs / rhs`, with the sign of rhs."""

    name = "pto.trem"

    DTYPES: ClassVar = Dtypes.of(f32, i32)
    COST: ClassVar = PerRepeat(10, 112)


@irdl_op_definition
class TRemSOp(WithScalarAndScratch):
    """The remainder of `src / scalar`, with the sign of the scalar."""

    name = "pto.trems"

    DTYPES: ClassVar = Dtypes.of(f32, i32)
    COST: ClassVar = PerRepeat(10, 112)


@irdl_op_definition
class TFmodOp(Binary):
    """The remainder of `lhs / rhs`, with the sign of lhs."""

    name = "pto.tfmod"

    DTYPES: ClassVar = Dtypes.of(f32)
    COST: ClassVar = PerRepeat(10, 112)
    IN_PLACE: ClassVar = ()


@irdl_op_definition
class TFmodSOp(WithScalar):
    """The remainder of `src / scalar`, with the sign of src."""

    name = "pto.tfmods"

    DTYPES: ClassVar = Dtypes.of(f32)
    COST: ClassVar = PerRepeat(10, 112)
    IN_PLACE: ClassVar = ()


class Ternary(Elementwise):
    lhs = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    addend = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    COST: ClassVar = PerRepeat(4, 48)
    IN_PLACE: ClassVar = ("lhs", "rhs")


@irdl_op_definition
class TAddCOp(Ternary):
    """`lhs + rhs + addend`"""

    name = "pto.taddc"


@irdl_op_definition
class TSubCOp(Ternary):
    """`lhs - rhs + addend`"""

    name = "pto.tsubc"


class TernaryWithScalar(Elementwise):
    src = operand_def(TileBufType)
    scalar = operand_def()
    addend = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    COST: ClassVar = PerRepeat(3, 49)
    IN_PLACE: ClassVar = ("src",)


@irdl_op_definition
class TAddSCOp(TernaryWithScalar):
    """`src + scalar + addend`"""

    name = "pto.taddsc"


@irdl_op_definition
class TSubSCOp(TernaryWithScalar):
    """`src - scalar + addend`"""

    name = "pto.tsubsc"
