"""The scalar unit's accesses to single elements of tiles and of GM."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import scalar_type
from pypto.dialects.pto import checks, dtypes, syntax
from pypto.dialects.pto.attributes import Pipe, Space
from pypto.dialects.pto.cost import Fixed
from pypto.dialects.pto.instruction import CppNames, Instruction
from pypto.dialects.pto.types import PtrType, TileBufType, element_type, tile_type


class ScalarAccess(Instruction):
    PIPE: ClassVar = Pipe.S
    DTYPES: ClassVar = dtypes.ANY
    COST: ClassVar = Fixed(1)

    def verify_access(self, value: SSAValue, offset: SSAValue) -> None:
        memory = self.subject()
        if scalar_type(value.type) != scalar_type(element := element_type(memory)):
            raise VerifyException(f"the elements are {element}, but the scalar is {value.type}")
        if isinstance(memory.type, TileBufType):
            checks.in_space(Space.VEC, tile=memory)
            tile = tile_type(memory)
            if not 0 <= (position := checks.constant_of(offset) or 0) < tile.rows * tile.cols:
                raise VerifyException(f"the offset {position} is outside {tile.describe()}")


class ScalarRead(ScalarAccess):
    result = result_def()

    def __init__(self, memory: SSAValue, offset: SSAValue, type: Attribute | None = None):
        Operation.__init__(self, operands=[memory, offset], result_types=[type or scalar_type(element_type(memory))])

    def out_count(self) -> int:
        return 0

    def subject(self) -> SSAValue:
        return self._operands[0]

    def verify_operands(self) -> None:
        self.verify_access(self.result, self._operands[1])


@irdl_op_definition
class TGetValOp(ScalarRead):
    """Reads the element at a flat offset into the whole tile."""

    name = "pto.tgetval"

    src = operand_def(TileBufType)
    offset = operand_def(IndexType)

    def cpp(self, name_of: CppNames) -> str:
        return f"{name_of(self.src)}.GetValue({name_of(self.offset)})"

    @classmethod
    def parse(cls, parser: Parser) -> TGetValOp:
        attributes: dict[str, Attribute] = {}
        parser.parse_keyword("ins")
        ins = syntax.parse_typed_operands(parser, attributes)
        parser.parse_keyword("outs")
        attributes |= parser.parse_optional_attr_dict()
        return cls.create(operands=ins, result_types=[syntax.parse_type_after(parser, ":")], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ins")
        syntax.print_typed_operands(printer, self.ins)
        printer.print_string(" outs")
        printer.print_op_attributes(self.attributes)
        syntax.print_types(printer, self.result.type)


@irdl_op_definition
class TSetValOp(ScalarAccess):
    """Writes the element at a flat offset into the whole tile."""

    name = "pto.tsetval"

    offset = operand_def(IndexType)
    scalar = operand_def()
    dst = operand_def(TileBufType)

    PARTIAL: ClassVar = True

    def verify_operands(self) -> None:
        self.verify_access(self.scalar, self.offset)

    def cpp(self, name_of: CppNames) -> str:
        return f"{name_of(self.dst)}.SetValue({name_of(self.offset)}, {name_of(self.scalar)})"


def _print_element(printer: Printer, op: Operation, ptr: SSAValue, offset: SSAValue) -> None:
    printer.print_string(" ")
    printer.print_operand(ptr)
    syntax.print_indices(printer, [offset])
    printer.print_op_attributes(op.attributes)


def _parse_element(parser: Parser) -> tuple[SSAValue, SSAValue, dict[str, Attribute]]:
    """`%ptr[%offset] {attributes} : !pto.ptr<T>`"""
    ptr = parser.parse_unresolved_operand()
    with parser.in_square_brackets():
        offset = syntax.parse_as_defined(parser)
    attributes = parser.parse_optional_attr_dict()
    return parser.resolve_operand(ptr, syntax.parse_type_after(parser, ":")), offset, attributes


@irdl_op_definition
class LoadScalarOp(ScalarRead):
    """Reads `ptr[offset]` from GM."""

    name = "pto.load_scalar"

    ptr = operand_def(PtrType)
    offset = operand_def(IndexType)

    def cpp(self, name_of: CppNames) -> str:
        return f"{name_of(self.ptr)}[{name_of(self.offset)}]"

    @classmethod
    def parse(cls, parser: Parser) -> LoadScalarOp:
        ptr, offset, attributes = _parse_element(parser)
        return syntax.with_attributes(cls(ptr, offset, syntax.parse_type_after(parser, "->")), attributes)

    def print(self, printer: Printer) -> None:
        _print_element(printer, self, self.ptr, self.offset)
        syntax.print_types(printer, self.ptr.type, self.result.type)


@irdl_op_definition
class StoreScalarOp(ScalarAccess):
    """Writes `ptr[offset]` in GM."""

    name = "pto.store_scalar"

    ptr = operand_def(PtrType)
    offset = operand_def(IndexType)
    scalar = operand_def()

    PARTIAL: ClassVar = True

    def __init__(self, scalar: SSAValue, ptr: SSAValue, offset: SSAValue):
        super().__init__(ptr, offset, scalar)

    @property
    def ins(self) -> Sequence[SSAValue]:
        return self._operands[1:]

    @property
    def outs(self) -> Sequence[SSAValue]:
        return self._operands[:1]

    def subject(self) -> SSAValue:
        return self.ptr

    def verify_operands(self) -> None:
        self.verify_access(self.scalar, self.offset)

    def cpp(self, name_of: CppNames) -> str:
        return f"{name_of(self.ptr)}[{name_of(self.offset)}] = {name_of(self.scalar)}"

    @classmethod
    def parse(cls, parser: Parser) -> StoreScalarOp:
        operand = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        ptr, offset, attributes = _parse_element(parser)
        scalar = parser.resolve_operand(operand, syntax.parse_type_after(parser, ","))
        return syntax.with_attributes(cls(scalar, ptr, offset), attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.scalar)
        printer.print_string(",")
        _print_element(printer, self, self.ptr, self.offset)
        syntax.print_types(printer, self.ptr.type)
        printer.print_string(", ")
        printer.print_attribute(self.scalar.type)
