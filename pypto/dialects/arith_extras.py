"""The ops of MLIR's `arith` that other compilers emit and xDSL lacks. `pto-normalize` rewrites them."""

from __future__ import annotations

from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.irdl import IRDLOperation, base, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException


@irdl_op_definition
class IndexCastUIOp(IRDLOperation):
    """`arith.index_cast`, extending with zeros."""

    name = "arith.index_castui"

    input = operand_def(IntegerType | IndexType)
    result = result_def(base(IntegerType) | base(IndexType))

    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"

    def verify_(self) -> None:
        if isinstance(self.input.type, IndexType) == isinstance(self.result.type, IndexType):
            raise VerifyException("this casts between index and an integer type")
