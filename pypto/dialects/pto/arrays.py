"""Small arrays in a core's registers or stack: of scalars, and of event ids."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, Data, SSAValue, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.pto import checks
from pypto.dialects.pto.types import shape_text


class ArrayType(Data[tuple[Attribute, tuple[int, ...]]], TypeAttribute):
    @property
    def element_type(self) -> Attribute:
        return self.data[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data[1]

    def verify(self) -> None:
        if not self.shape or min(self.shape) < 1:
            raise VerifyException("an array has static, positive extents")


@irdl_attr_definition
class LocalArrayType(ArrayType):
    name = "pto.local_array"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Attribute, tuple[int, ...]]:
        with parser.in_angle_brackets():
            shape, element = parser.parse_ranked_shape()
        return element, tuple(shape)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{shape_text(self.shape)}x{self.element_type}>")


@irdl_attr_definition
class EventIdArrayType(ArrayType):
    name = "pto.eventid_array"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Attribute, tuple[int, ...]]:
        with parser.in_angle_brackets():
            return IndexType(), (parser.parse_integer(allow_boolean=False),)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.shape[0]}>")


class DeclareArray(IRDLOperation):
    """A new array, whose elements are unwritten."""

    result = result_def(ArrayType)

    traits = traits_def(MemoryAllocEffect())
    assembly_format = "attr-dict `->` type($result)"


@irdl_op_definition
class DeclareLocalArrayOp(DeclareArray):
    name = "pto.declare_local_array"


@irdl_op_definition
class DeclareEventIdArrayOp(DeclareArray):
    name = "pto.declare_eventid_array"


def _verify_access(array: SSAValue, indices: Sequence[SSAValue], value: SSAValue) -> None:
    type = array.type
    assert isinstance(type, ArrayType)
    at = [checks.constant_of(index) for index in indices]
    if len(at) != len(type.shape) or any(not 0 <= (i or 0) < size for i, size in zip(at, type.shape, strict=True)):
        raise VerifyException(f"{type} has no element [{shape_text(at).replace('x', ', ')}]")
    if value.type != type.element_type:
        raise VerifyException(f"the elements are {type.element_type}, but the scalar is {value.type}")


class ArrayGet(IRDLOperation):
    array = operand_def(ArrayType)
    indices = var_operand_def(IndexType)
    result = result_def()

    traits = traits_def(MemoryReadEffect())
    assembly_format = "$array `[` $indices `]` attr-dict `:` type($array) `->` type($result)"

    def verify_(self) -> None:
        _verify_access(self.array, self.indices, self.result)


class ArraySet(IRDLOperation):
    array = operand_def(ArrayType)
    indices = var_operand_def(IndexType)
    scalar = operand_def()

    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$array `[` $indices `]` `,` $scalar attr-dict `:` type($array) `,` type($scalar)"

    def verify_(self) -> None:
        _verify_access(self.array, self.indices, self.scalar)


@irdl_op_definition
class LocalArrayGetOp(ArrayGet):
    name = "pto.local_array_get"


@irdl_op_definition
class LocalArraySetOp(ArraySet):
    name = "pto.local_array_set"


@irdl_op_definition
class EventIdArrayGetOp(ArrayGet):
    name = "pto.eventid_array_get"


@irdl_op_definition
class EventIdArraySetOp(ArraySet):
    name = "pto.eventid_array_set"
