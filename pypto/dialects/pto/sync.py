"""Ordering between the pipes of one core: flags and barriers."""

from __future__ import annotations

from typing import Any, Self, TypeVar

from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, i32
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.irdl import IRDLOperation, base, irdl_op_definition, operand_def, prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.pto import checks, syntax
from pypto.dialects.pto.attributes import (
    EventAttr,
    KernelKind,
    Pipe,
    PipeAttr,
    PipeRole,
    PipeRoleAttr,
    SyncOpTypeAttr,
)
from pypto.dialects.pto.context import kernel_kind_of, verify_a5

PIPES = {
    KernelKind.CUBE: (Pipe.S, Pipe.MTE2, Pipe.MTE1, Pipe.M, Pipe.FIX, Pipe.MTE3),
    KernelKind.VECTOR: (Pipe.S, Pipe.MTE2, Pipe.V, Pipe.MTE3),
}
"""The pipes that each kind of core has."""
BUFFER_TOKENS = 32

_ROLE = base(PipeRoleAttr) | base(SyncOpTypeAttr)
_Attr = TypeVar("_Attr", bound=Data[Any])


def parse_bare(parser: Parser, kind: type[_Attr]) -> _Attr:
    """`<PIPE_V>` or in full `#pto.pipe<PIPE_V>`, and likewise for other attributes."""
    start = parser.pos
    attribute = parser.parse_optional_attribute()
    if attribute is None:
        return kind(kind.parse_parameter(parser))
    if isinstance(attribute, SyncOpTypeAttr):
        attribute = PipeRoleAttr(attribute.data)
    if not isinstance(attribute, kind):
        parser.raise_error(f"expected a #{kind.name}, not {attribute}", start)
    return attribute


class PipePair(IRDLOperation):
    """One end of a flag from `src_pipe` to `dst_pipe`."""

    src_pipe = prop_def(PipeAttr)
    dst_pipe = prop_def(PipeAttr)

    def verify_(self) -> None:
        _verify_pair(self, self.src_pipe.data, self.dst_pipe.data)

    @staticmethod
    def parse_pipes(parser: Parser) -> list[Pipe]:
        parser.parse_punctuation("[")
        pipes = []
        for _ in range(2):
            pipes.append(parse_bare(parser, PipeAttr).data)
            parser.parse_punctuation(",")
        return pipes


def _verify_pair(op: IRDLOperation, *pipes: Pipe) -> None:
    if Pipe.ALL in pipes:
        raise VerifyException("a flag joins two single pipes; pto.barrier <PIPE_ALL> orders them all")
    if kind := kernel_kind_of(op):
        for pipe in pipes:
            if pipe not in PIPES[kind]:
                raise VerifyException(f"a {kind} core has no {pipe}")


class Flag(PipePair):
    event = prop_def(EventAttr, prop_name="event_id")

    def __init__(self, src_pipe: Pipe, dst_pipe: Pipe, event: int):
        properties = {"src_pipe": PipeAttr(src_pipe), "dst_pipe": PipeAttr(dst_pipe), "event_id": EventAttr(event)}
        super().__init__(properties=properties)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        src, dst = cls.parse_pipes(parser)
        op = cls(src, dst, parse_bare(parser, EventAttr).data)
        parser.parse_punctuation("]")
        return syntax.with_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(f"[<{self.src_pipe.data}>, <{self.dst_pipe.data}>, <EVENT_ID{self.event.data}>]")
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class SetFlagOp(Flag):
    """Fires once the earlier work on `src_pipe` is complete."""

    name = "pto.set_flag"


@irdl_op_definition
class WaitFlagOp(Flag):
    """Stalls `dst_pipe` until the flag fires, and consumes it."""

    name = "pto.wait_flag"


class DynamicFlag(PipePair):
    """A flag whose id is computed at run time."""

    event = operand_def(IndexType | IntegerType)

    def __init__(self, src_pipe: Pipe, dst_pipe: Pipe, event: SSAValue):
        super().__init__(operands=[event], properties={"src_pipe": PipeAttr(src_pipe), "dst_pipe": PipeAttr(dst_pipe)})

    def verify_(self) -> None:
        super().verify_()
        EventAttr(checks.constant_of(self.event) or 0)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        src, dst = cls.parse_pipes(parser)
        op = cls(src, dst, syntax.parse_as_defined(parser))
        parser.parse_punctuation("]")
        return syntax.with_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        with printer.in_square_brackets():
            printer.print_string(f"<{self.src_pipe.data}>, <{self.dst_pipe.data}>, ")
            printer.print_operand(self.event)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class SetFlagDynOp(DynamicFlag):
    name = "pto.set_flag_dyn"


@irdl_op_definition
class WaitFlagDynOp(DynamicFlag):
    name = "pto.wait_flag_dyn"


class RoleFlag(IRDLOperation):
    """A flag whose pipes are named by their roles. It has the fields of a `Flag`."""

    src_role = prop_def(_ROLE, prop_name="src_op")
    dst_role = prop_def(_ROLE, prop_name="dst_op")
    event = prop_def(EventAttr, prop_name="event_id")

    def __init__(self, src_role: PipeRole, dst_role: PipeRole, event: int):
        roles = {"src_op": PipeRoleAttr(src_role), "dst_op": PipeRoleAttr(dst_role)}
        super().__init__(properties={**roles, "event_id": EventAttr(event)})

    @property
    def src_pipe(self) -> PipeAttr:
        return PipeAttr(self.src_role.data.pipe)

    @property
    def dst_pipe(self) -> PipeAttr:
        return PipeAttr(self.dst_role.data.pipe)

    def verify_(self) -> None:
        _verify_pair(self, self.src_pipe.data, self.dst_pipe.data)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_square_brackets():
            src = parse_bare(parser, PipeRoleAttr).data
            parser.parse_punctuation(",")
            dst = parse_bare(parser, PipeRoleAttr).data
            parser.parse_punctuation(",")
            op = cls(src, dst, parse_bare(parser, EventAttr).data)
        return syntax.with_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(f"[{self.src_role}, {self.dst_role}, <EVENT_ID{self.event.data}>]")
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class RecordEventOp(RoleFlag):
    """`pto.set_flag`, by roles."""

    name = "pto.record_event"


@irdl_op_definition
class WaitEventOp(RoleFlag):
    """`pto.wait_flag`, by roles."""

    name = "pto.wait_event"


@irdl_op_definition
class BarrierOp(IRDLOperation):
    """Later work on `pipe` starts when the earlier is complete. `PIPE_ALL` orders every pipe against every other."""

    name = "pto.barrier"

    pipe = prop_def(PipeAttr)

    def __init__(self, pipe: Pipe):
        super().__init__(properties={"pipe": PipeAttr(pipe)})

    @classmethod
    def parse(cls, parser: Parser) -> BarrierOp:
        return syntax.with_attributes(cls(parse_bare(parser, PipeAttr).data), parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(f" <{self.pipe.data}>")
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class BarrierSyncOp(IRDLOperation):
    """`pto.barrier`, by role."""

    name = "pto.barrier_sync"

    role = prop_def(_ROLE, prop_name="op_type")

    def __init__(self, role: PipeRole):
        super().__init__(properties={"op_type": PipeRoleAttr(role)})

    @property
    def pipe(self) -> PipeAttr:
        return PipeAttr(self.role.data.pipe)

    @classmethod
    def parse(cls, parser: Parser) -> BarrierSyncOp:
        with parser.in_square_brackets():
            op = cls(parse_bare(parser, PipeRoleAttr).data)
        return syntax.with_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(f"[{self.role}]")
        printer.print_op_attributes(self.attributes)


class BufferToken(IRDLOperation):
    """A5's other kind of order: `get_buf` holds a pipe until the work before each earlier `rls_buf` is done."""

    role = prop_def(_ROLE, prop_name="op_type")
    buffer = prop_def(IntegerAttr, prop_name="buf_id")

    def __init__(self, role: PipeRole, buffer: int):
        super().__init__(properties={"op_type": PipeRoleAttr(role), "buf_id": IntegerAttr(buffer, i32)})

    @property
    def pipe(self) -> PipeAttr:
        return PipeAttr(self.role.data.pipe)

    def verify_(self) -> None:
        verify_a5(self)
        if not 0 <= self.buffer.value.data < BUFFER_TOKENS:
            raise VerifyException(f"a core has the tokens 0 to {BUFFER_TOKENS - 1}, not {self.buffer.value.data}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_square_brackets():
            role = parse_bare(parser, PipeRoleAttr).data
            parser.parse_punctuation(",")
            op = cls(role, parser.parse_integer(allow_boolean=False))
        return syntax.with_attributes(op, parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(f"[{self.role}, {self.buffer.value.data}]")
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class GetBufOp(BufferToken):
    name = "pto.get_buf"


@irdl_op_definition
class RlsBufOp(BufferToken):
    name = "pto.rls_buf"


@irdl_op_definition
class TSyncOp(IRDLOperation):
    """Waits for the events of the instructions that made its operands. It is read as `pto.barrier <PIPE_ALL>`."""

    name = "pto.tsync"

    events = var_operand_def()

    @classmethod
    def parse(cls, parser: Parser) -> TSyncOp:
        attributes: dict[str, Attribute] = {}
        events = []
        for keyword in ("ins", "outs"):
            if parser.parse_optional_keyword(keyword):
                events += syntax.parse_typed_operands(parser, attributes)
        return cls.create(operands=events, attributes=attributes | parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        if self.events:
            printer.print_string(" ins")
            syntax.print_typed_operands(printer, self.events)
        printer.print_op_attributes(self.attributes)
