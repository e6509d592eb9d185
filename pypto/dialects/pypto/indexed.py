"""Reads and writes at positions that come from data. An index outside its axis is an error."""

from __future__ import annotations

from abc import ABC
from enum import auto

from xdsl.dialects.builtin import I64, IntegerAttr, MemRefType, TensorType, UnitAttr, i32, i64
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import SpacedOpaqueSyntaxAttribute, SSAValue
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, operand_def, opt_prop_def, prop_def, traits_def
from xdsl.traits import MemoryReadEffect, NoMemoryEffect
from xdsl.utils.str_enum import StrEnum

from pypto.dialects.pypto.base import (
    SameAs,
    TensorOp,
    element_type,
    rank_of,
    require,
    shape_of,
    verify_axis,
    verify_integers,
    verify_same_element,
    verify_shape,
    with_extent,
)
from pypto.dialects.pypto.memory import WriteOp


class Update(StrEnum):
    REPLACE = auto()
    ADD = auto()
    MULTIPLY = auto()


@irdl_attr_definition
class UpdateAttr(EnumAttribute[Update], SpacedOpaqueSyntaxAttribute):
    name = "pypto.update"


class IndexedReadOp(TensorOp, ABC):
    source = operand_def(TensorType)
    indices = operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])

    traits = traits_def(NoMemoryEffect())
    assembly_format = (
        "$source `[` $indices `]` `axis` $axis attr-dict `:` type($source) `,` type($indices) `->` type($result)"
    )

    def __init__(self, source: SSAValue, indices: SSAValue, axis: int):
        super().__init__(
            operands=[source, indices],
            result_types=[TensorType(element_type(source), self.result_shape(source, indices, axis))],
            properties={"axis": IntegerAttr(axis, i64)},
        )

    @staticmethod
    def result_shape(source: SSAValue, indices: SSAValue, axis: int) -> list[int]:
        raise NotImplementedError

    def verify_(self) -> None:
        verify_axis(self.source, self.axis.value.data)
        verify_integers(self.indices)
        verify_same_element(self.source, self.result)
        verify_shape(self.result, self.result_shape(self.source, self.indices, self.axis.value.data))


@irdl_op_definition
class GatherOp(IndexedReadOp):
    """Each cell reads the source at its own position, but at its index along `axis`.

    On the other axes the indices are no larger than the source.
    """

    name = "pypto.gather"

    @staticmethod
    def result_shape(source: SSAValue, indices: SSAValue, axis: int) -> list[int]:
        return list(shape_of(indices))

    def dynamic_extent(self, axis: int) -> SameAs:
        return SameAs(self.indices, axis)

    def verify_(self) -> None:
        super().verify_()
        require(rank_of(self.indices) == rank_of(self.source), "the indices must have the rank of the source")


@irdl_op_definition
class IndexSelectOp(IndexedReadOp):
    """The source's slices along `axis` that a vector of indices lists."""

    name = "pypto.index_select"

    @staticmethod
    def result_shape(source: SSAValue, indices: SSAValue, axis: int) -> list[int]:
        return with_extent(shape_of(source), axis, shape_of(indices)[0])

    def dynamic_extent(self, axis: int) -> SameAs:
        return SameAs(self.indices, 0) if axis == self.axis.value.data else SameAs(self.source, axis)

    def verify_(self) -> None:
        super().verify_()
        require(rank_of(self.indices) == 1, "the indices must be a vector")


class IndexedWriteOp(WriteOp, ABC):
    """Updates apply in the row-major order of the indices, so the last of equal ones wins."""

    source = operand_def(TensorType)
    buffer = operand_def(MemRefType)
    indices = operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])
    update = prop_def(UpdateAttr)

    assembly_format = (
        "$update $source `into` $buffer `[` $indices `]` `axis` $axis attr-dict "
        "`:` type($source) `,` type($buffer) `,` type($indices)"
    )

    def __init__(
        self, source: SSAValue, buffer: SSAValue, indices: SSAValue, axis: int, update: Update = Update.REPLACE
    ):
        properties = {"axis": IntegerAttr(axis, i64), "update": UpdateAttr(update)}
        super().__init__(operands=[source, buffer, indices], properties=properties)

    def verify_(self) -> None:
        require(rank_of(self.source) == rank_of(self.buffer), "the source must have the rank of the buffer")
        verify_axis(self.buffer, self.axis.value.data)
        verify_integers(self.indices)
        verify_same_element(self.source, self.buffer)


@irdl_op_definition
class ScatterOp(IndexedWriteOp):
    """The inverse of `pypto.gather`. The source is shaped like the indices."""

    name = "pypto.scatter"

    def verify_(self) -> None:
        super().verify_()
        verify_shape(self.source, shape_of(self.indices))


@irdl_op_definition
class IndexPutOp(IndexedWriteOp):
    """The inverse of `pypto.index_select`. On the other axes the source is no larger than the buffer."""

    name = "pypto.index_put"

    def verify_(self) -> None:
        super().verify_()
        verify_shape(self.indices, [shape_of(self.source)[self.axis.value.data]])


@irdl_op_definition
class TakeOp(TensorOp):
    """Each cell reads the buffer at the flat i32 position that it is given. Gathers decompose into this."""

    name = "pypto.take"

    buffer = operand_def(MemRefType)
    positions = operand_def(TensorType)

    traits = traits_def(MemoryReadEffect())
    assembly_format = "$buffer `[` $positions `]` attr-dict `:` type($buffer) `,` type($positions) `->` type($result)"

    def __init__(self, buffer: SSAValue, positions: SSAValue):
        result_type = TensorType(element_type(buffer), shape_of(positions))
        super().__init__(operands=[buffer, positions], result_types=[result_type])

    def dynamic_extent(self, axis: int) -> SameAs:
        return SameAs(self.positions, axis)

    def verify_(self) -> None:
        require(element_type(self.positions) == i32, "the positions must hold i32")
        verify_same_element(self.buffer, self.result)
        verify_shape(self.result, shape_of(self.positions))


@irdl_op_definition
class PutOp(WriteOp):
    """The inverse of `pypto.take`, which scatters decompose into.

    Cells whose indices differ on one axis only are written in that axis's order.
    """

    name = "pypto.put"

    source = operand_def(TensorType)
    buffer = operand_def(MemRefType)
    positions = operand_def(TensorType)
    accumulate = opt_prop_def(UnitAttr)

    assembly_format = (
        "$source `into` $buffer `[` $positions `]` (`accumulate` $accumulate^)? attr-dict "
        "`:` type($source) `,` type($buffer) `,` type($positions)"
    )

    def __init__(self, source: SSAValue, buffer: SSAValue, positions: SSAValue, accumulate: bool = False):
        properties = {"accumulate": UnitAttr() if accumulate else None}
        super().__init__(operands=[source, buffer, positions], properties=properties)

    def verify_(self) -> None:
        require(element_type(self.positions) == i32, "the positions must hold i32")
        verify_same_element(self.buffer, self.source)
        verify_shape(self.source, shape_of(self.positions))
