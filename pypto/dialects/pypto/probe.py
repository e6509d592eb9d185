"""A look at run-time values. Only the evaluator runs it, and tracing removes it from what is compiled."""

from __future__ import annotations

from collections.abc import Sequence
from enum import auto

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, var_operand_def
from xdsl.utils.str_enum import StrEnum


class Probing(StrEnum):
    PRINT = auto()
    SAVE = auto()
    """The first value is the tensor, and the others go in the file's name."""
    NAME = auto()
    """The one value is what a variable holds."""
    INDEX = auto()
    """The one value is the index of the loop around, as its author counts."""


@irdl_op_definition
class ProbeOp(IRDLOperation):
    name = "pypto.probe"

    values = var_operand_def()
    purpose = prop_def(StringAttr)
    pieces = prop_def(ArrayAttr[StringAttr])
    """The text before, between and after the values."""

    def __init__(self, purpose: Probing, values: Sequence[SSAValue], pieces: Sequence[str] = ()):
        properties = {"purpose": StringAttr(purpose.value), "pieces": ArrayAttr(map(StringAttr, pieces))}
        super().__init__(operands=[values], properties=properties)

    @property
    def probing(self) -> Probing:
        return Probing(self.purpose.data)

    @property
    def text(self) -> list[str]:
        return [piece.data for piece in self.pieces]
