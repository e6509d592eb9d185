"""Printing from a kernel, and stopping it."""

from __future__ import annotations

import re
from typing import ClassVar

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, traits_def
from xdsl.traits import MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.pto import checks
from pypto.dialects.pto.attributes import Space
from pypto.dialects.pto.cost import Fixed
from pypto.dialects.pto.dtypes import ANY
from pypto.dialects.pto.instruction import FromSource
from pypto.dialects.pto.types import TileBufType

_FORMAT = re.compile(r"((?:[^%]|%%)*)(%[-+ #0]*\d{0,3}(?:\.\d{1,3})?)[hl]{0,2}([diuxXeEfgG])((?:[^%]|%%)*)")


@irdl_op_definition
class TPrintOp(FromSource):
    """Prints the valid region."""

    name = "pto.tprint"

    src = operand_def(TileBufType)

    DTYPES: ClassVar = ANY
    COST: ClassVar = Fixed(1)

    # Its output keeps it alive.
    traits = traits_def(MemoryWriteEffect())

    def out_count(self) -> int:
        return 0

    def verify_operands(self) -> None:
        checks.in_space(Space.VEC, src=self.src)


@irdl_op_definition
class PrintOp(IRDLOperation):
    """Prints a scalar by a `printf` format."""

    name = "pto.print"

    format = prop_def(StringAttr)
    scalar = operand_def(IntegerType | IndexType | AnyFloat)

    assembly_format = "`ins` `` `(` $format `,` $scalar `:` type($scalar) `)` attr-dict"

    def __init__(self, format: str, scalar: SSAValue):
        super().__init__(operands=[scalar], properties={"format": StringAttr(format)})

    def pieces(self) -> tuple[str, str, str]:
        """The text before the conversion, the conversion without a length such as `ll`, and the text after."""
        match = _FORMAT.fullmatch(self.format.data)
        if match is None:
            raise VerifyException("the format must hold one conversion of a number, such as %d or %.3f")
        return match[1], match[2] + match[3], match[4]

    def verify_(self) -> None:
        self.pieces()


@irdl_op_definition
class TrapOp(IRDLOperation):
    """Aborts the kernel."""

    name = "pto.trap"

    assembly_format = "attr-dict"
