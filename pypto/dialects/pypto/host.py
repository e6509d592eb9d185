"""The ops with which a host function divides its work and hands it to the device."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, SymbolRefAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import NoTerminator, Pure, RecursiveMemoryEffect, SymbolTable, SymbolUserOpInterface
from xdsl.utils.exceptions import VerifyException

from pypto.dialects import pto
from pypto.dialects.annotations import HOST
from pypto.dialects.elements import stored_as
from pypto.dialects.pypto.base import INDEX, element_type, require


@irdl_op_definition
class StageOp(IRDLOperation):
    """Ops that are tiled together. Only buffers and scalars cross its boundary."""

    name = "pypto.stage"

    body = region_def("single_block")

    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())
    assembly_format = "attr-dict-with-keyword $body"

    def __init__(self, ops: Sequence[Operation] = ()):
        super().__init__(regions=[Region(Block(ops))])


@irdl_op_definition
class DeviceOp(IRDLOperation):
    """Tile code that runs on `blocks` cores at once, and that outlining turns into a launch."""

    name = "pypto.device"

    blocks = operand_def(INDEX)
    body = region_def("single_block")

    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())
    assembly_format = "`[` $blocks `]` attr-dict-with-keyword $body"

    def __init__(self, blocks: SSAValue, ops: Sequence[Operation] = ()):
        super().__init__(operands=[blocks], regions=[Region(Block(ops))])


@irdl_op_definition
class PointerOp(IRDLOperation):
    """The address of a buffer's first element."""

    name = "pypto.pointer"

    buffer = operand_def(MemRefType)
    result = result_def(pto.PtrType)

    traits = traits_def(Pure())
    assembly_format = "$buffer attr-dict `:` type($buffer) `->` type($result)"

    def __init__(self, buffer: SSAValue):
        super().__init__(operands=[buffer], result_types=[pto.PtrType(stored_as(element_type(buffer)))])

    def verify_(self) -> None:
        expected = pto.PtrType(stored_as(element_type(self.buffer)))
        require(self.result.type == expected, "the result must be {}", expected)


def is_host(function: func.FuncOp) -> bool:
    """Whether it is marked as a program's entry, or takes buffers."""
    return HOST in function.attributes or any(isinstance(type, MemRefType) for type in function.function_type.inputs)


class _LaunchesFunction(SymbolUserOpInterface):
    def verify(self, op: Operation) -> None:
        assert isinstance(op, LaunchOp)
        caller = op.parent_op()
        while caller is not None and not isinstance(caller, func.FuncOp):
            caller = caller.parent_op()
        require(caller is None or is_host(caller), "only a function that is marked {} can launch another", HOST)
        callee = SymbolTable.lookup_symbol(op, op.callee)
        if not isinstance(callee, func.FuncOp):
            raise VerifyException(f"there is no function {op.callee}")
        require(not is_host(callee), "{} is a host function, which cannot be launched", op.callee)
        signature = callee.function_type
        matches = signature.inputs.data == tuple(op.arguments.types) and not signature.outputs.data
        require(matches, "the arguments do not suit {}, which is {}", op.callee, signature)


@irdl_op_definition
class LaunchOp(IRDLOperation):
    """Runs a device function on `blocks` cores, which may be none, and waits for them all."""

    name = "pypto.launch"

    callee = prop_def(SymbolRefAttr)
    blocks = operand_def(INDEX)
    arguments = var_operand_def()

    traits = traits_def(_LaunchesFunction())
    assembly_format = "$callee `[` $blocks `]` `(` $arguments `)` attr-dict (`:` type($arguments)^)?"

    def __init__(self, callee: str, blocks: SSAValue, arguments: Sequence[SSAValue]):
        super().__init__(operands=[blocks, arguments], properties={"callee": SymbolRefAttr(callee)})
