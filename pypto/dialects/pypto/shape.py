"""Ops that make tensors from nothing, or rearrange them without arithmetic."""

from __future__ import annotations

import math
from abc import ABC
from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, I64, DenseArrayBase, IntegerAttr, TensorType, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    prop_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure

from pypto.dialects.elements import scalar_type
from pypto.dialects.pypto.base import (
    INDEX,
    SameAs,
    Size,
    TensorOp,
    dynamic_size,
    element_type,
    rank_of,
    require,
    shape_of,
    split_sizes,
    verify_axis,
    verify_box,
    verify_same_element,
    verify_shape,
    verify_sizes,
    with_extent,
)

_SIZES = "(`(` $sizes^ `)`)? attr-dict `:` "


class SizedOp(TensorOp, ABC):
    """A pure op whose first operands are the run-time extents of its result.

    xDSL puts inherited operands last, so subclasses with more of them repeat `sizes`.
    """

    sizes = var_operand_def(INDEX)

    traits = traits_def(Pure())

    def __init__(
        self,
        sizes: Sequence[Size],
        element: Attribute,
        *operands: SSAValue | Sequence[SSAValue],
        **properties: Attribute,
    ):
        shape, dynamic = split_sizes(sizes)
        result_type = TensorType(element, shape)
        super().__init__(operands=[dynamic, *operands], result_types=[result_type], properties=properties)

    def dynamic_extent(self, axis: int) -> SSAValue:
        return dynamic_size(self.result, self.sizes, axis)

    def verify_(self) -> None:
        verify_sizes(self.result, self.sizes)


@irdl_op_definition
class FullOp(SizedOp):
    """A tensor with one scalar in every cell."""

    name = "pypto.full"

    sizes = var_operand_def(INDEX)
    value = operand_def()

    assembly_format = "$value " + _SIZES + "type($value) `->` type($result)"

    def __init__(self, value: SSAValue, sizes: Sequence[Size], element: Attribute):
        super().__init__(sizes, element, value)

    def verify_(self) -> None:
        super().verify_()
        expected = scalar_type(element_type(self.result))
        require(self.value.type == expected, "expected a scalar of type {}, but found {}", expected, self.value.type)


@irdl_op_definition
class IotaOp(SizedOp):
    """An i32 tensor in which each cell holds its own position along `axis`."""

    name = "pypto.iota"

    axis = prop_def(IntegerAttr[I64])

    assembly_format = "`axis` $axis " + _SIZES + "type($result)"

    def __init__(self, sizes: Sequence[Size], axis: int):
        super().__init__(sizes, i32, axis=IntegerAttr(axis, i64))

    def verify_(self) -> None:
        super().verify_()
        verify_axis(self.result, self.axis.value.data)
        require(element_type(self.result) == i32, "the result must hold i32")


@irdl_op_definition
class BroadcastOp(SizedOp):
    """Repeats a tensor along `axes`, where its extent is 1 (or 0, if the result is empty too)."""

    name = "pypto.broadcast"

    sizes = var_operand_def(INDEX)
    source = operand_def(TensorType)
    axes = prop_def(DenseArrayBase[I64])

    assembly_format = "$source `axes` $axes " + _SIZES + "type($source) `->` type($result)"

    def __init__(self, source: SSAValue, sizes: Sequence[Size], axes: Sequence[int]):
        super().__init__(sizes, element_type(source), source, axes=DenseArrayBase.from_list(i64, axes))

    def verify_(self) -> None:
        super().verify_()
        verify_same_element(self.source, self.result)
        expected = list(shape_of(self.result))
        for axis in self.axes.get_values():
            verify_axis(self.result, axis)
            expected[axis] = 1 if expected[axis] else DYNAMIC_INDEX
        verify_shape(self.source, expected)


@irdl_op_definition
class SliceOp(SizedOp):
    """A box of a tensor. The box lies inside the tensor, or is empty."""

    name = "pypto.slice"

    sizes = var_operand_def(INDEX)
    source = operand_def(TensorType)
    offsets = var_operand_def(INDEX)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = "$source `[` $offsets `]` " + _SIZES + "type($source) `->` type($result)"

    def __init__(self, source: SSAValue, offsets: Sequence[SSAValue], sizes: Sequence[Size]):
        super().__init__(sizes, element_type(source), source, offsets)

    def verify_(self) -> None:
        super().verify_()
        verify_box(self.result, self.source, self.offsets)


@irdl_op_definition
class ReshapeOp(SizedOp):
    """The same elements in row-major order under another shape."""

    name = "pypto.reshape"

    sizes = var_operand_def(INDEX)
    source = operand_def(TensorType)

    assembly_format = "$source " + _SIZES + "type($source) `->` type($result)"

    def __init__(self, source: SSAValue, sizes: Sequence[Size]):
        super().__init__(sizes, element_type(source), source)

    def verify_(self) -> None:
        super().verify_()
        verify_same_element(self.source, self.result)
        old, new = shape_of(self.source), shape_of(self.result)
        if DYNAMIC_INDEX not in old + new:
            require(math.prod(old) == math.prod(new), "{} and {} differ in size", self.source.type, self.result.type)


@irdl_op_definition
class ConcatOp(SizedOp):
    """Tensors joined along `axis`."""

    name = "pypto.concat"

    sizes = var_operand_def(INDEX)
    inputs = var_operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = "$inputs `axis` $axis " + _SIZES + "type($inputs) `->` type($result)"

    def __init__(self, inputs: Sequence[SSAValue], sizes: Sequence[Size], axis: int):
        super().__init__(sizes, element_type(inputs[0]), inputs, axis=IntegerAttr(axis, i64))

    def verify_(self) -> None:
        super().verify_()
        axis = self.axis.value.data
        verify_axis(self.result, axis)
        for part in self.inputs:
            verify_same_element(part, self.result)
            verify_shape(part, with_extent(shape_of(self.result), axis, DYNAMIC_INDEX))
        extents = [shape_of(part)[axis] for part in self.inputs]
        if DYNAMIC_INDEX not in extents:
            verify_shape(self.result, with_extent(shape_of(self.result), axis, sum(extents)))


@irdl_op_definition
class TransposeOp(TensorOp):
    """Axis `i` of the result is axis `permutation[i]` of the source."""

    name = "pypto.transpose"

    source = operand_def(TensorType)
    permutation = prop_def(DenseArrayBase[I64])

    traits = traits_def(Pure())
    assembly_format = "$source $permutation attr-dict `:` type($source) `->` type($result)"

    def __init__(self, source: SSAValue, permutation: Sequence[int]):
        shape = shape_of(source)
        super().__init__(
            operands=[source],
            result_types=[TensorType(element_type(source), [shape[axis] for axis in permutation])],
            properties={"permutation": DenseArrayBase.from_list(i64, permutation)},
        )

    def dynamic_extent(self, axis: int) -> SameAs:
        return SameAs(self.source, self.permutation.get_values()[axis])

    def verify_(self) -> None:
        order = self.permutation.get_values()
        require(
            sorted(order) == list(range(rank_of(self.source))), "{} does not permute the source's axes", list(order)
        )
        verify_same_element(self.source, self.result)
        verify_shape(self.result, [shape_of(self.source)[axis] for axis in order])
