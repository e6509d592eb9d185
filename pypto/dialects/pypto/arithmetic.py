"""Elementwise arithmetic and logic."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from pypto.dialects.pypto.elementwise import BinaryOp, ElementwiseOp


@irdl_op_definition
class AddOp(BinaryOp):
    name = "pypto.add"
    TAKES: ClassVar[str] = "numbers"


@irdl_op_definition
class SubOp(BinaryOp):
    name = "pypto.sub"
    TAKES: ClassVar[str] = "numbers"


@irdl_op_definition
class MulOp(BinaryOp):
    name = "pypto.mul"
    TAKES: ClassVar[str] = "numbers"


@irdl_op_definition
class DivOp(BinaryOp):
    name = "pypto.div"


@irdl_op_definition
class FloorDivOp(BinaryOp):
    name = "pypto.floor_div"
    TAKES: ClassVar[str] = "numbers"


@irdl_op_definition
class RemainderOp(BinaryOp):
    """Has the sign of the divisor."""

    name = "pypto.remainder"
    TAKES: ClassVar[str] = "numbers"


@irdl_op_definition
class FmodOp(BinaryOp):
    """Has the sign of the dividend."""

    name = "pypto.fmod"
    TAKES: ClassVar[str] = "numbers"


@irdl_op_definition
class MaximumOp(BinaryOp):
    """NaN if either operand is."""

    name = "pypto.maximum"
    TAKES: ClassVar[str] = "numbers"


@irdl_op_definition
class MinimumOp(BinaryOp):
    """NaN if either operand is."""

    name = "pypto.minimum"
    TAKES: ClassVar[str] = "numbers"


@irdl_op_definition
class PowOp(BinaryOp):
    name = "pypto.pow"
    TAKES: ClassVar[str] = "numbers"


@irdl_op_definition
class GcdOp(BinaryOp):
    name = "pypto.gcd"
    TAKES: ClassVar[str] = "integers"


@irdl_op_definition
class AbsOp(ElementwiseOp):
    name = "pypto.abs"
    TAKES: ClassVar[str] = "numbers"


@irdl_op_definition
class NegOp(ElementwiseOp):
    name = "pypto.neg"
    TAKES: ClassVar[str] = "numbers"


@irdl_op_definition
class SignOp(ElementwiseOp):
    name = "pypto.sign"
    TAKES: ClassVar[str] = "numbers"


@irdl_op_definition
class ReluOp(ElementwiseOp):
    name = "pypto.relu"
    TAKES: ClassVar[str] = "numbers"


@irdl_op_definition
class AndOp(BinaryOp):
    name = "pypto.and"
    TAKES: ClassVar[str] = "integers or booleans"


@irdl_op_definition
class OrOp(BinaryOp):
    name = "pypto.or"
    TAKES: ClassVar[str] = "integers or booleans"


@irdl_op_definition
class XorOp(BinaryOp):
    name = "pypto.xor"
    TAKES: ClassVar[str] = "integers or booleans"


@irdl_op_definition
class NotOp(ElementwiseOp):
    name = "pypto.not"
    TAKES: ClassVar[str] = "integers or booleans"


@irdl_op_definition
class ShiftLeftOp(BinaryOp):
    name = "pypto.shift_left"
    TAKES: ClassVar[str] = "integers"


@irdl_op_definition
class ShiftRightOp(BinaryOp):
    """Arithmetic on signed types, logical on unsigned ones."""

    name = "pypto.shift_right"
    TAKES: ClassVar[str] = "integers"
