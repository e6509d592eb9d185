"""The instructions that only A5 has, apart from its block-scaled products."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, IntegerType, f32, i16, i32
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, traits_def, var_operand_def
from xdsl.traits import MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import f8e8m0, ui8, ui16, ui32
from pypto.dialects.pto import checks
from pypto.dialects.pto.attributes import Pipe, Space
from pypto.dialects.pto.convert import Conversion
from pypto.dialects.pto.cost import Fixed, PerRepeat
from pypto.dialects.pto.dtypes import Dtypes
from pypto.dialects.pto.instruction import CppNames, FromSource, Instruction
from pypto.dialects.pto.types import TileBufType, tile_type


@irdl_op_definition
class TRandomOp(Instruction):
    """Random bits from the Philox 4x32 generator, given two words of key and then four of counter."""

    name = "pto.trandom"

    words = var_operand_def(IntegerType)
    dst = operand_def(TileBufType)
    rounds = opt_prop_def(IntegerAttr, IntegerAttr(10, i32))

    DTYPES: ClassVar = Dtypes.of(a5=(i32, ui32))
    COST: ClassVar = PerRepeat(15, 48)
    ATTRIBUTES_IN_INS: ClassVar = True

    def verify_operands(self) -> None:
        checks.row_major_vec(dst=self.dst)
        if len(self.words) != 6:
            raise VerifyException(f"this takes 2 words of key and 4 of counter, not {len(self.words)} in all")
        if self.rounds.value.data not in (7, 10):
            raise VerifyException(f"rounds is 7 or 10, not {self.rounds.value.data}")

    def cpp(self, name_of: CppNames) -> str:
        words = [f"uint32_t({name_of(word)})" for word in self.words]
        call = self.cpp_call(name_of, self.dst, "key", "counter", template=[self.rounds.value.data])
        key, counter = ", ".join(words[:2]), ", ".join(words[2:])
        return f"{{ TRandomKey key = {{{key}}}; TRandomCounter counter = {{{counter}}}; {call}; }}"


@irdl_op_definition
class THistogramOp(FromSource):
    """256 running counts a row: of high bytes if `isMSB`, else of low bytes under the high byte `indices[i]`."""

    name = "pto.thistogram"

    src = operand_def(TileBufType)
    indices = operand_def(TileBufType)
    dst = operand_def(TileBufType)
    is_msb = opt_prop_def(BoolAttr, BoolAttr.from_bool(True), prop_name="isMSB")

    DTYPES: ClassVar = Dtypes.of(a5=[ui16])
    COST: ClassVar = PerRepeat(4, 48)

    def verify_operands(self) -> None:
        checks.row_major_vec(src=self.src, dst=self.dst)
        checks.one_per_row(indices=self.indices)
        checks.dtype_among([ui8], indices=self.indices)
        checks.dtype_among([ui32], dst=self.dst)
        checks.covers((tile_type(self.src).valid[0], 256), dst=self.dst)

    def cpp(self, name_of: CppNames) -> str:
        return self.cpp_call(name_of, *self.outs, *self.ins, template=["true" if self.is_msb.value.data else "false"])


@irdl_op_definition
class TPackOp(Conversion):
    """Keeps the low bytes of each element, as many as dst's elements have."""

    name = "pto.tpack"

    src = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    DTYPES: ClassVar = Dtypes.of(a5=(i16, ui16, i32, ui32, f32))

    def verify_operands(self) -> None:
        super().verify_operands()
        src, dst = tile_type(self.src), tile_type(self.dst)
        if dst.element_bytes >= src.element_bytes:
            raise VerifyException(f"{dst.element_type} is not narrower than {src.element_type}")


@irdl_op_definition
class TGetScaleAddrOp(Instruction):
    """Makes dst the scale tile that lies beside a left or right tile. It moves no data."""

    name = "pto.tget_scale_addr"

    src = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    PIPE: ClassVar = Pipe.S
    DTYPES: ClassVar = Dtypes.of(a5=[f8e8m0])
    COST: ClassVar = Fixed(1)

    traits = traits_def(MemoryWriteEffect())

    def reads(self) -> tuple[SSAValue, ...]:
        return ()

    def writes(self) -> tuple[SSAValue, ...]:
        return ()

    def verify_operands(self) -> None:
        if (space := tile_type(self.src).space) not in (Space.LEFT, Space.RIGHT):
            raise VerifyException(f"src must be in left or right, not {space}")
