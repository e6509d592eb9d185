"""Elementwise functions of floats."""

from xdsl.irdl import irdl_op_definition

from pypto.dialects.pypto.elementwise import BinaryOp, ElementwiseOp, TestOp


@irdl_op_definition
class ExpOp(ElementwiseOp):
    name = "pypto.exp"


@irdl_op_definition
class Exp2Op(ElementwiseOp):
    name = "pypto.exp2"


@irdl_op_definition
class Expm1Op(ElementwiseOp):
    name = "pypto.expm1"


@irdl_op_definition
class LogOp(ElementwiseOp):
    name = "pypto.log"


@irdl_op_definition
class Log2Op(ElementwiseOp):
    name = "pypto.log2"


@irdl_op_definition
class Log10Op(ElementwiseOp):
    name = "pypto.log10"


@irdl_op_definition
class Log1pOp(ElementwiseOp):
    name = "pypto.log1p"


@irdl_op_definition
class SqrtOp(ElementwiseOp):
    name = "pypto.sqrt"


@irdl_op_definition
class RsqrtOp(ElementwiseOp):
    name = "pypto.rsqrt"


@irdl_op_definition
class CbrtOp(ElementwiseOp):
    name = "pypto.cbrt"


@irdl_op_definition
class ReciprocalOp(ElementwiseOp):
    name = "pypto.reciprocal"


@irdl_op_definition
class SinOp(ElementwiseOp):
    name = "pypto.sin"


@irdl_op_definition
class CosOp(ElementwiseOp):
    name = "pypto.cos"


@irdl_op_definition
class TanOp(ElementwiseOp):
    name = "pypto.tan"


@irdl_op_definition
class AsinOp(ElementwiseOp):
    name = "pypto.asin"


@irdl_op_definition
class AcosOp(ElementwiseOp):
    name = "pypto.acos"


@irdl_op_definition
class AtanOp(ElementwiseOp):
    name = "pypto.atan"


@irdl_op_definition
class SinhOp(ElementwiseOp):
    name = "pypto.sinh"


@irdl_op_definition
class CoshOp(ElementwiseOp):
    name = "pypto.cosh"


@irdl_op_definition
class TanhOp(ElementwiseOp):
    name = "pypto.tanh"


@irdl_op_definition
class AsinhOp(ElementwiseOp):
    name = "pypto.asinh"


@irdl_op_definition
class AcoshOp(ElementwiseOp):
    name = "pypto.acosh"


@irdl_op_definition
class AtanhOp(ElementwiseOp):
    name = "pypto.atanh"


@irdl_op_definition
class ErfOp(ElementwiseOp):
    name = "pypto.erf"


@irdl_op_definition
class ErfcOp(ElementwiseOp):
    name = "pypto.erfc"


@irdl_op_definition
class SigmoidOp(ElementwiseOp):
    name = "pypto.sigmoid"


@irdl_op_definition
class CeilOp(ElementwiseOp):
    name = "pypto.ceil"


@irdl_op_definition
class FloorOp(ElementwiseOp):
    name = "pypto.floor"


@irdl_op_definition
class TruncOp(ElementwiseOp):
    name = "pypto.trunc"


@irdl_op_definition
class RintOp(ElementwiseOp):
    """To the nearest whole number, ties to even."""

    name = "pypto.rint"


@irdl_op_definition
class Atan2Op(BinaryOp):
    name = "pypto.atan2"


@irdl_op_definition
class HypotOp(BinaryOp):
    name = "pypto.hypot"


@irdl_op_definition
class CopysignOp(BinaryOp):
    name = "pypto.copysign"


@irdl_op_definition
class IsNanOp(TestOp):
    name = "pypto.isnan"


@irdl_op_definition
class IsFiniteOp(TestOp):
    name = "pypto.isfinite"


@irdl_op_definition
class SignbitOp(TestOp):
    name = "pypto.signbit"
