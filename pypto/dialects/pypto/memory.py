"""Buffers in global memory, and the ops that read and write them in program order."""

from __future__ import annotations

import math
from abc import ABC
from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, I64, IntegerAttr, MemRefType, StringAttr, TensorType, UnitAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import MemoryAllocEffect, MemoryReadEffect, MemoryWriteEffect, Pure

from pypto.dialects.annotations import NAME
from pypto.dialects.elements import is_float, size_of
from pypto.dialects.pypto.base import (
    INDEX,
    Size,
    TensorOp,
    dynamic_size,
    element_type,
    require,
    shape_of,
    split_sizes,
    verify_axis,
    verify_box,
    verify_integers,
    verify_offsets,
    verify_sizes,
)


@irdl_op_definition
class AllocOp(IRDLOperation):
    """A new dense, row-major buffer. Its contents are poison."""

    name = "pypto.alloc"

    sizes = var_operand_def(INDEX)
    result = result_def(MemRefType)

    traits = traits_def(MemoryAllocEffect())
    assembly_format = "(`(` $sizes^ `)`)? attr-dict `:` type($result)"

    def __init__(self, sizes: Sequence[Size], element: Attribute, name: str = ""):
        shape, dynamic = split_sizes(sizes)
        attributes = {NAME: StringAttr(name)} if name else {}
        super().__init__(operands=[dynamic], result_types=[MemRefType(element, shape)], attributes=attributes)

    def verify_(self) -> None:
        verify_sizes(self.result, self.sizes)


@irdl_op_definition
class AliasOp(IRDLOperation):
    """All of a buffer's bytes under another shape or element type."""

    name = "pypto.alias"

    source = operand_def(MemRefType)
    sizes = var_operand_def(INDEX)
    result = result_def(MemRefType)

    traits = traits_def(Pure())
    assembly_format = "$source (`(` $sizes^ `)`)? attr-dict `:` type($source) `->` type($result)"

    def __init__(self, source: SSAValue, sizes: Sequence[Size], element: Attribute | None = None):
        shape, dynamic = split_sizes(sizes)
        result_type = MemRefType(element or element_type(source), shape)
        super().__init__(operands=[source, dynamic], result_types=[result_type])

    def verify_(self) -> None:
        verify_sizes(self.result, self.sizes)
        if DYNAMIC_INDEX not in shape_of(self.source) + shape_of(self.result):
            old, new = (math.prod(shape_of(b)) * size_of(element_type(b)) for b in (self.source, self.result))
            require(old == new, "{} has {} bytes, but {} has {}", self.source.type, old, self.result.type, new)


@irdl_op_definition
class DimOp(IRDLOperation):
    """The extent of one axis of a buffer."""

    name = "pypto.dim"

    buffer = operand_def(MemRefType)
    axis = prop_def(IntegerAttr[I64])
    result = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = "$buffer `axis` $axis attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue, axis: int):
        super().__init__(operands=[buffer], result_types=[INDEX], properties={"axis": IntegerAttr(axis, i64)})

    def verify_(self) -> None:
        verify_axis(self.buffer, self.axis.value.data)


@irdl_op_definition
class ViewOp(TensorOp):
    """What a box of a buffer holds at this point. The box lies inside the buffer, or is empty."""

    name = "pypto.view"

    buffer = operand_def(MemRefType)
    offsets = var_operand_def(INDEX)
    sizes = var_operand_def(INDEX)

    traits = traits_def(MemoryReadEffect())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = "$buffer `[` $offsets `]` (`(` $sizes^ `)`)? attr-dict `:` type($buffer) `->` type($result)"

    def __init__(self, buffer: SSAValue, offsets: Sequence[SSAValue], sizes: Sequence[Size]):
        shape, dynamic = split_sizes(sizes)
        super().__init__(operands=[buffer, offsets, dynamic], result_types=[TensorType(element_type(buffer), shape)])

    def dynamic_extent(self, axis: int) -> SSAValue:
        return dynamic_size(self.result, self.sizes, axis)

    def verify_(self) -> None:
        verify_sizes(self.result, self.sizes)
        verify_box(self.result, self.buffer, self.offsets)


class WriteOp(IRDLOperation, ABC):
    """An op that writes `source` into `buffer`. xDSL puts inherited operands last, so subclasses repeat these."""

    source = operand_def()
    buffer = operand_def(MemRefType)

    traits = traits_def(MemoryWriteEffect())


@irdl_op_definition
class AssembleOp(WriteOp):
    """Writes a tensor over a box of a buffer, or with `accumulate` adds it there atomically."""

    name = "pypto.assemble"

    source = operand_def(TensorType)
    buffer = operand_def(MemRefType)
    offsets = var_operand_def(INDEX)
    accumulate = opt_prop_def(UnitAttr)

    assembly_format = (
        "$source `into` $buffer `[` $offsets `]` (`accumulate` $accumulate^)? attr-dict "
        "`:` type($source) `,` type($buffer)"
    )

    def __init__(self, source: SSAValue, buffer: SSAValue, offsets: Sequence[SSAValue], accumulate: bool = False):
        properties = {"accumulate": UnitAttr() if accumulate else None}
        super().__init__(operands=[source, buffer, offsets], properties=properties)

    def verify_(self) -> None:
        verify_box(self.source, self.buffer, self.offsets)


@irdl_op_definition
class LoadOp(IRDLOperation):
    """One element of an integer or boolean buffer, as an index. Each offset is checked against its axis."""

    name = "pypto.load"

    buffer = operand_def(MemRefType)
    offsets = var_operand_def(INDEX)
    result = result_def(INDEX)

    traits = traits_def(MemoryReadEffect())
    assembly_format = "$buffer `[` $offsets `]` attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue, offsets: Sequence[SSAValue]):
        super().__init__(operands=[buffer, offsets], result_types=[INDEX])

    def verify_(self) -> None:
        verify_offsets(self.buffer, self.offsets)
        require(not is_float(element_type(self.buffer)), "{} must hold integers or booleans", self.buffer.type)


@irdl_op_definition
class StoreOp(WriteOp):
    """Writes an index to one element of an integer buffer. Each offset is checked against its axis."""

    name = "pypto.store"

    source = operand_def(INDEX)
    buffer = operand_def(MemRefType)
    offsets = var_operand_def(INDEX)

    assembly_format = "$source `into` $buffer `[` $offsets `]` attr-dict `:` type($buffer)"

    def __init__(self, source: SSAValue, buffer: SSAValue, offsets: Sequence[SSAValue]):
        super().__init__(operands=[source, buffer, offsets])

    def verify_(self) -> None:
        verify_offsets(self.buffer, self.offsets)
        verify_integers(self.buffer)
