"""Matrix products on the cube unit."""

from __future__ import annotations

from typing import ClassVar

from xdsl.dialects.builtin import bf16, f16, f32, i8, i32
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import FP8, MX_BLOCK, f8e8m0
from pypto.dialects.pto import checks
from pypto.dialects.pto.attributes import AccPhaseAttr, Pipe, Space
from pypto.dialects.pto.cost import Cube, Work
from pypto.dialects.pto.dtypes import Dtypes
from pypto.dialects.pto.instruction import CppNames, Instruction, ValidShapes
from pypto.dialects.pto.transfer import MAX_EXTENT
from pypto.dialects.pto.types import TileBufType, element_type, shape_text, tile_type


class Product(Instruction):
    """`dst = lhs @ rhs`, plus `acc` or `bias` where the op has one. m and k are lhs's valid extents; n is rhs's."""

    phase = opt_prop_def(AccPhaseAttr, prop_name="accPhase")

    PIPE: ClassVar = Pipe.M
    DTYPES: ClassVar = Dtypes.of(f16, bf16, f32, i8, a5=FP8)
    COST: ClassVar = Cube()

    def operand(self, field: str) -> SSAValue | None:
        """The operand of that name, in the variants that have it."""
        return getattr(self, field, None)

    def factors(self) -> tuple[SSAValue, SSAValue]:
        lhs, rhs = self.operand("lhs"), self.operand("rhs")
        assert lhs is not None and rhs is not None
        return lhs, rhs

    def subject(self) -> SSAValue:
        return self.factors()[0]

    def work(self, valid: ValidShapes) -> Work:
        lhs, rhs = self.factors()
        rows, depth = valid(lhs)
        return Work(rows, valid(rhs)[1], tile_type(lhs).element_bytes, depth)

    def cpp(self, name_of: CppNames) -> str:
        template = [f"AccPhase::{self.phase.data.title()}"] if self.phase else []
        return self.cpp_call(name_of, *self.outs, *self.ins, template=template)

    def verify_operands(self) -> None:
        (lhs, rhs), dst, acc, bias = self.factors(), self._operands[-1], self.operand("acc"), self.operand("bias")
        checks.in_space(Space.LEFT, lhs=lhs)
        checks.in_space(Space.RIGHT, rhs=rhs)
        checks.in_space(Space.ACC, dst=dst, acc=acc)
        checks.in_space(Space.BIAS, bias=bias)
        if not (element_type(lhs) in FP8 and element_type(rhs) in FP8):
            checks.same_dtype(lhs=lhs, rhs=rhs)
        checks.dtype_among([i32 if element_type(lhs) == i8 else f32], dst=dst, acc=acc, bias=bias)
        left, right, result = tile_type(lhs), tile_type(rhs), tile_type(dst)
        is_gemv = self.name.startswith("pto.tgemv")
        if left.cols != right.rows or right.cols != result.cols or (left.rows != result.rows and not is_gemv):
            raise VerifyException(
                f"{shape_text(left.shape)} times {shape_text(right.shape)} does not give {shape_text(result.shape)}"
            )
        extents = (*left.valid, right.valid[1])
        if any(extent is not None and not 1 <= extent <= MAX_EXTENT for extent in extents):
            raise VerifyException(f"m, k and n are each 1 to {MAX_EXTENT}, not {shape_text(extents)}")
        checks.covers((left.valid[1], None), rhs=rhs)
        if is_gemv:
            checks.valid_is((1, None), lhs=lhs)
        if acc is not None:
            checks.same_shape(acc=acc, dst=dst)
        if bias is not None:
            checks.covers((1, right.valid[1]), bias=bias)


def ordered_by_unit_flag(a: Operation | None, b: Operation | None) -> bool:
    """Whether they are a product and a store that need no flags between them on an accumulator that they share."""
    both = all(isinstance(op, Instruction) and op.unit_flag for op in (a, b))
    return both and isinstance(a, Product) != isinstance(b, Product)


class ScaledProduct(Product):
    """A product whose factors have one power-of-two scale for each `MX_BLOCK` of depth."""

    DTYPES: ClassVar = Dtypes.of(a5=FP8)

    @classmethod
    def cpp_name(cls) -> str:
        return super().cpp_name().removesuffix("_ACC").removesuffix("_BIAS")

    def verify_operands(self) -> None:
        super().verify_operands()
        (rows, depth), cols = tile_type(self.factors()[0]).valid, tile_type(self.factors()[1]).valid[1]
        blocks = None if depth is None else -(-depth // MX_BLOCK)
        for field, needed in (("lhs_scale", (rows, blocks)), ("rhs_scale", (blocks, cols))):
            scale = {field: getattr(self, field)}
            checks.dtype_among([f8e8m0], **scale)
            checks.covers(needed, **scale)


class PlainProduct(Product):
    lhs = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    dst = operand_def(TileBufType)


@irdl_op_definition
class TMatmulOp(PlainProduct):
    """`dst = lhs @ rhs`"""

    name = "pto.tmatmul"


@irdl_op_definition
class TGemvOp(PlainProduct):
    """`dst = lhs @ rhs`, for one row"""

    name = "pto.tgemv"


class AccumulatingProduct(Product):
    acc = operand_def(TileBufType)
    lhs = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    IN_PLACE: ClassVar = ("acc",)


@irdl_op_definition
class TMatmulAccOp(AccumulatingProduct):
    """`dst = acc + lhs @ rhs`"""

    name = "pto.tmatmul.acc"


@irdl_op_definition
class TGemvAccOp(AccumulatingProduct):
    """`dst = acc + lhs @ rhs`, for one row"""

    name = "pto.tgemv.acc"


class BiasedProduct(Product):
    lhs = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    bias = operand_def(TileBufType)
    dst = operand_def(TileBufType)


@irdl_op_definition
class TMatmulBiasOp(BiasedProduct):
    """`dst = lhs @ rhs + bias[0, j]`"""

    name = "pto.tmatmul.bias"


@irdl_op_definition
class TGemvBiasOp(BiasedProduct):
    """`dst = lhs @ rhs + bias[0, j]`, for one row"""

    name = "pto.tgemv.bias"


class PlainScaledProduct(ScaledProduct):
    lhs = operand_def(TileBufType)
    lhs_scale = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    rhs_scale = operand_def(TileBufType)
    dst = operand_def(TileBufType)


@irdl_op_definition
class TMatmulMxOp(PlainScaledProduct):
    """`dst = lhs @ rhs`, block-scaled"""

    name = "pto.tmatmul.mx"


@irdl_op_definition
class TGemvMxOp(PlainScaledProduct):
    """`dst = lhs @ rhs`, block-scaled, for one row"""

    name = "pto.tgemv.mx"


class AccumulatingScaledProduct(ScaledProduct):
    acc = operand_def(TileBufType)
    lhs = operand_def(TileBufType)
    lhs_scale = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    rhs_scale = operand_def(TileBufType)
    dst = operand_def(TileBufType)

    IN_PLACE: ClassVar = ("acc",)


@irdl_op_definition
class TMatmulMxAccOp(AccumulatingScaledProduct):
    """`dst = acc + lhs @ rhs`, block-scaled"""

    name = "pto.tmatmul.mx.acc"


@irdl_op_definition
class TGemvMxAccOp(AccumulatingScaledProduct):
    """`dst = acc + lhs @ rhs`, block-scaled, for one row"""

    name = "pto.tgemv.mx.acc"


class BiasedScaledProduct(ScaledProduct):
    lhs = operand_def(TileBufType)
    lhs_scale = operand_def(TileBufType)
    rhs = operand_def(TileBufType)
    rhs_scale = operand_def(TileBufType)
    bias = operand_def(TileBufType)
    dst = operand_def(TileBufType)


@irdl_op_definition
class TMatmulMxBiasOp(BiasedScaledProduct):
    """`dst = lhs @ rhs + bias[0, j]`, block-scaled"""

    name = "pto.tmatmul.mx.bias"


@irdl_op_definition
class TGemvMxBiasOp(BiasedScaledProduct):
    """`dst = lhs @ rhs + bias[0, j]`, block-scaled, for one row"""

    name = "pto.tgemv.mx.bias"
