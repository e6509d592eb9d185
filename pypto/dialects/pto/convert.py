"""Changing the element type: conversions and quantisation."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import bf16, f16, f32, i8, i16, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, opt_prop_def, prop_def
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import FP8, ui8, ui16, ui32
from pypto.dialects.pto import checks
from pypto.dialects.pto.attributes import (
    QuantType,
    QuantTypeAttr,
    RoundMode,
    RoundModeAttr,
    SaturationMode,
    SaturationModeAttr,
)
from pypto.dialects.pto.context import arch_of
from pypto.dialects.pto.cost import PerRepeat, Work
from pypto.dialects.pto.dtypes import Dtypes, names
from pypto.dialects.pto.instruction import CppNames, FromSource, ValidShapes
from pypto.dialects.pto.types import TileBufType, element_type, tile_type

CONVERSIONS: dict[Attribute, Dtypes] = {
    f32: Dtypes.of(f16, bf16, f32, i16, i32, i64, a5=FP8),
    f16: Dtypes.of(f32, i32, i16, i8, ui8),
    bf16: Dtypes.of(f32, i32, a5=[f16]),
    i16: Dtypes.of(f16, f32, a5=[ui8, i32, ui32]),
    i32: Dtypes.of(f32, i16, i64, f16, a5=[ui8, ui16]),
    i64: Dtypes.of(f32, i32),
    i8: Dtypes.of(f16, a5=[i16, i32]),
    ui8: Dtypes.of(f16, a5=[ui16]),
    **{fp8: Dtypes.of(a5=[f32]) for fp8 in FP8},
}
"""What `pto.tcvt` can turn each element type into."""


class Conversion(FromSource):
    COST: ClassVar = PerRepeat(1, 32)

    def work(self, valid: ValidShapes) -> Work:
        # It goes at the pace of its wider side.
        src, dst = self._operands[0], self._operands[-1]
        return Work(*valid(dst), max(tile_type(src).element_bytes, tile_type(dst).element_bytes))

    def verify_operands(self) -> None:
        src, dst = self._operands[0], self._operands[-1]
        checks.row_major_vec(src=src, dst=dst)
        checks.same_valid(src=src, dst=dst)


@irdl_op_definition
class TCvtOp(Conversion):
    """Converts each element, rounding by `rmode`. An integer that overflows wraps unless `sat_mode` is ON."""

    name = "pto.tcvt"

    src = operand_def(TileBufType)
    tmp = opt_operand_def(TileBufType)
    dst = operand_def(TileBufType)
    rmode = opt_prop_def(RoundModeAttr, RoundModeAttr(RoundMode.CAST_RINT))
    sat_mode = opt_prop_def(SaturationModeAttr, SaturationModeAttr(SaturationMode.OFF))

    DTYPES: ClassVar = Dtypes.of(*(source for source, to in CONVERSIONS.items() if to.a2a3), a5=CONVERSIONS)
    ATTRIBUTES_IN_INS: ClassVar = True

    @staticmethod
    def converts(source: Attribute, target: Attribute, arch: str) -> bool:
        return source in CONVERSIONS and target in CONVERSIONS[source].on(arch)

    def in_place_sources(self, arch: str) -> tuple[SSAValue, ...]:
        # Wider results would overtake the elements that are still to be read.
        return (self.src,) if tile_type(self.dst).element_bytes <= tile_type(self.src).element_bytes else ()

    def verify_operands(self) -> None:
        super().verify_operands()
        checks.scratch_holds(self.tmp)
        source, target, arch = element_type(self.src), element_type(self.dst), arch_of(self)
        if source in self.dtypes(arch) and not self.converts(source, target, arch):
            raise VerifyException(f"on {arch} {source} converts to {names(CONVERSIONS[source].on(arch))}, not {target}")

    def cpp(self, name_of: CppNames) -> str:
        rounding = f"RoundMode::CAST_{self.rmode.data.removeprefix('CAST_')}"
        saturation = f"SaturationMode::{self.sat_mode.data}" if "sat_mode" in self.properties else None
        return self.cpp_call(name_of, self.dst, self.src, self.tmp, rounding, saturation)


def _verify_per_row(data: SSAValue, **parameters: SSAValue | None) -> None:
    checks.dtype_among([f32], **parameters)
    given = {name: tile for name, tile in parameters.items() if tile is not None}
    checks.one_per_row(**given)
    checks.covers((tile_type(data).valid[0], 1), **given)


@irdl_op_definition
class TQuantOp(Conversion):
    """`round(src[i, j] * scale[i] + offset[i])`, saturated: to i8, or with an offset to ui8."""

    name = "pto.tquant"

    src = operand_def(TileBufType)
    scale = operand_def(TileBufType)
    offset = opt_operand_def(TileBufType)
    dst = operand_def(TileBufType)
    quant_type = prop_def(QuantTypeAttr)

    DTYPES: ClassVar = Dtypes.of(f32)
    COST: ClassVar = PerRepeat(6, 112)

    def verify_operands(self) -> None:
        super().verify_operands()
        asymmetric = self.quant_type.data is QuantType.INT8_ASYM
        if asymmetric != (self.offset is not None):
            raise VerifyException("an offset is given exactly when quant_type is INT8_ASYM")
        checks.dtype_among([ui8 if asymmetric else i8], dst=self.dst)
        _verify_per_row(self.src, scale=self.scale, offset=self.offset)

    def cpp(self, name_of: CppNames) -> str:
        offset = None if self.offset is None else f"&{name_of(self.offset)}"
        template = [f"QuantType::{self.quant_type.data}"]
        return self.cpp_call(name_of, self.dst, self.src, self.scale, offset, template=template)


@irdl_op_definition
class TDequantOp(Conversion):
    """`(src[i, j] - offset[i]) * scale[i]`, in f32."""

    name = "pto.tdequant"

    src = operand_def(TileBufType)
    scale = operand_def(TileBufType)
    offset = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    DTYPES: ClassVar = Dtypes.of(i8, i16)
    COST: ClassVar = PerRepeat(6, 112)

    def verify_operands(self) -> None:
        super().verify_operands()
        checks.dtype_among([f32], dst=self.dst)
        _verify_per_row(self.src, scale=self.scale, offset=self.offset)
