"""A core's place in the launch, and the semaphores between the cores of a group."""

from __future__ import annotations

from typing import Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, MemRefType, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    base,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.pto import checks, syntax
from pypto.dialects.pto.attributes import Pipe, PipeAttr, SyncAllMode, SyncAllModeAttr, SyncCores, SyncCoresAttr
from pypto.dialects.pto.context import arch_of
from pypto.dialects.pto.sync import parse_bare
from pypto.dialects.pto.types import PtrType

SEMAPHORES = 16
"""Semaphores in a group. On A5 the cube core reaches its second vector core by adding this to the id."""


class CoreQuery(IRDLOperation):
    result = result_def(i64)

    traits = traits_def(Pure())

    def __init__(self) -> None:
        super().__init__(result_types=[i64])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        result_type = parser.parse_type() if parser.parse_optional_punctuation(":") else i64
        return cls.create(result_types=[result_type], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class GetBlockIdxOp(CoreQuery):
    name = "pto.get_block_idx"


@irdl_op_definition
class GetBlockNumOp(CoreQuery):
    name = "pto.get_block_num"


@irdl_op_definition
class GetSubBlockIdxOp(CoreQuery):
    """Which of its group's two vector cores this is."""

    name = "pto.get_subblock_idx"


@irdl_op_definition
class GetSubBlockNumOp(CoreQuery):
    name = "pto.get_subblock_num"


class Semaphore(IRDLOperation):
    """One end of a counting semaphore between the cores of a group. The id is `event` or `dynamic_event`."""

    pipe = prop_def(PipeAttr)
    event = opt_prop_def(IntegerAttr, prop_name="event_id")
    dynamic_event = opt_operand_def(base(IndexType) | base(IntegerType))

    def __init__(self, pipe: Pipe, event: int | SSAValue):
        static = IntegerAttr(event, i32) if isinstance(event, int) else None
        dynamic = None if isinstance(event, int) else event
        super().__init__(operands=[dynamic], properties={"pipe": PipeAttr(pipe), "event_id": static})

    def verify_(self) -> None:
        if (self.event is None) == (self.dynamic_event is None):
            raise VerifyException("the id is either an attribute or an operand")
        event = checks.constant_of(self.dynamic_event) if self.event is None else self.event.value.data
        limit = SEMAPHORES * (2 if arch_of(self) == "a5" else 1)
        if not 0 <= (event or 0) < limit:
            raise VerifyException(f"a group has the semaphores 0 to {limit - 1}, not {event}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        pipe = parse_bare(parser, PipeAttr).data
        parser.parse_punctuation(",")
        event = parser.parse_optional_integer(allow_boolean=False)
        op = cls(pipe, syntax.parse_as_defined(parser) if event is None else event)
        return syntax.with_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(f" <{self.pipe.data}>, {'' if self.event is None else self.event.value.data}")
        if self.dynamic_event is not None:
            printer.print_operand(self.dynamic_event)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class SyncSetOp(Semaphore):
    """Signals the other side once the earlier work on `pipe` is complete."""

    name = "pto.sync.set"


@irdl_op_definition
class SyncWaitOp(Semaphore):
    """Stalls until the other side has signalled."""

    name = "pto.sync.wait"


@irdl_op_definition
class SetFftsOp(IRDLOperation):
    """Tells an A2/A3 core where the hardware keeps its group's semaphores."""

    name = "pto.set_ffts"

    address = operand_def()

    assembly_format = "$address attr-dict `:` type($address)"

    def __init__(self, address: SSAValue):
        super().__init__(operands=[address])

    def verify_(self) -> None:
        if not isinstance(self.address.type, PtrType | MemRefType):
            raise VerifyException(f"the semaphores lie in GM, so this takes a pointer, not {self.address.type}")


@irdl_op_definition
class SyncAllOp(IRDLOperation):
    """Holds this core until every core of the launch that `core_type` covers has come here, with its work complete."""

    name = "pto.syncall"

    workspace = var_operand_def()
    mode = opt_prop_def(SyncAllModeAttr)
    core_type = opt_prop_def(SyncCoresAttr)

    @staticmethod
    def among(cores: SyncCores) -> SyncAllOp:
        return SyncAllOp.create(
            properties={"mode": SyncAllModeAttr(SyncAllMode.HARD), "core_type": SyncCoresAttr(cores)}
        )

    @classmethod
    def parse(cls, parser: Parser) -> SyncAllOp:
        attributes: dict[str, Attribute] = {}
        has_operands = parser.lexer.input.at(parser.pos) == "("
        workspace = syntax.parse_typed_operands(parser, attributes) if has_operands else []
        for name in ("mode", "core_type"):
            if parser.parse_optional_keyword(name):
                parser.parse_punctuation("=")
                attributes[name] = parser.parse_attribute()
                parser.parse_optional_punctuation(",")
        return syntax.with_attributes(cls.create(operands=workspace), attributes | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        if self.workspace:
            syntax.print_typed_operands(printer, self.workspace)
        syntax.print_attributes(printer, self)
