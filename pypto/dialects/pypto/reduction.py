"""Ops that combine the cells along an axis."""

from __future__ import annotations

from abc import ABC
from enum import auto

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    IntegerAttr,
    TensorType,
    UnitAttr,
    i1,
    i32,
    i64,
)
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, SpacedOpaqueSyntaxAttribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure
from xdsl.utils.str_enum import StrEnum

from pypto.dialects.elements import is_float
from pypto.dialects.pypto.base import (
    INDEX,
    SameAs,
    Size,
    TensorOp,
    element_type,
    rank_of,
    require,
    shape_of,
    split_sizes,
    verify_axis,
    verify_same_element,
    verify_shape,
    with_extent,
)

_AXIS = "$source `axis` $axis attr-dict `:` type($source) `->` type($result)"


class Combiner(StrEnum):
    SUM = auto()
    PROD = auto()
    MAX = auto()
    MIN = auto()


@irdl_attr_definition
class CombinerAttr(EnumAttribute[Combiner], SpacedOpaqueSyntaxAttribute):
    name = "pypto.combiner"


class AxisOp(TensorOp, ABC):
    """An op on each line of `source` along `axis`. Sums and products are kept in at least 32 bits."""

    source = operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])

    traits = traits_def(Pure())

    def __init__(self, source: SSAValue, axis: int, result_type: Attribute, **properties: Attribute):
        properties["axis"] = IntegerAttr(axis, i64)
        super().__init__(operands=[source], result_types=[result_type], properties=properties)

    def dynamic_extent(self, axis: int) -> SameAs:
        return SameAs(self.source, axis)

    def verify_(self) -> None:
        verify_axis(self.source, self.axis.value.data)
        require(element_type(self.source) != i1, "{} takes numbers, not i1", self.name)


def _reduced(source: SSAValue, axis: int, element: Attribute) -> TensorType:
    return TensorType(element, with_extent(shape_of(source), axis, 1))


@irdl_op_definition
class ReduceOp(AxisOp):
    """Leaves `axis` with extent 1. An empty line gives the combiner's identity."""

    name = "pypto.reduce"

    combiner = prop_def(CombinerAttr)

    assembly_format = "$combiner " + _AXIS

    def __init__(self, combiner: Combiner, source: SSAValue, axis: int):
        super().__init__(source, axis, _reduced(source, axis, element_type(source)), combiner=CombinerAttr(combiner))

    def verify_(self) -> None:
        super().verify_()
        expected = _reduced(self.source, self.axis.value.data, element_type(self.source))
        require(self.result.type == expected, "the result must be {}", expected)


@irdl_op_definition
class ArgReduceOp(AxisOp):
    """The first position of each line's maximum or minimum, or of its first NaN, as i32."""

    name = "pypto.arg_reduce"

    combiner = prop_def(CombinerAttr)

    assembly_format = "$combiner " + _AXIS

    def __init__(self, combiner: Combiner, source: SSAValue, axis: int):
        super().__init__(source, axis, _reduced(source, axis, i32), combiner=CombinerAttr(combiner))

    def verify_(self) -> None:
        super().verify_()
        require(self.combiner.data in (Combiner.MAX, Combiner.MIN), "the combiner must be max or min")
        expected = _reduced(self.source, self.axis.value.data, i32)
        require(self.result.type == expected, "the result must be {}", expected)


@irdl_op_definition
class ScanOp(AxisOp):
    """The running sum or product, each cell included."""

    name = "pypto.scan"

    combiner = prop_def(CombinerAttr)

    assembly_format = "$combiner " + _AXIS

    def __init__(self, combiner: Combiner, source: SSAValue, axis: int):
        super().__init__(source, axis, source.type, combiner=CombinerAttr(combiner))

    def verify_(self) -> None:
        super().verify_()
        require(self.combiner.data in (Combiner.SUM, Combiner.PROD), "the combiner must be sum or prod")
        require(self.result.type == self.source.type, "the result must be {}", self.source.type)


@irdl_op_definition
class SoftmaxOp(AxisOp):
    """Computed in f32 with the maximum subtracted, and rounded once."""

    name = "pypto.softmax"

    assembly_format = _AXIS

    def __init__(self, source: SSAValue, axis: int):
        super().__init__(source, axis, source.type)

    def verify_(self) -> None:
        super().verify_()
        require(is_float(element_type(self.source)), "{} must hold floats", self.source.type)
        require(self.result.type == self.source.type, "the result must be {}", self.source.type)


@irdl_op_definition
class TopKOp(IRDLOperation):
    """The first k of each last-axis line, largest or `smallest` first, and their i32 positions.

    Ties keep their order, NaN counts as largest, and k is at most the length of a line.
    """

    name = "pypto.topk"

    source = operand_def(TensorType)
    dynamic_k = var_operand_def(INDEX)
    smallest = opt_prop_def(UnitAttr)
    values = result_def(TensorType)
    indices = result_def(TensorType)

    traits = traits_def(Pure())
    assembly_format = (
        "$source (`(` $dynamic_k^ `)`)? (`smallest` $smallest^)? attr-dict "
        "`:` type($source) `->` type($values) `,` type($indices)"
    )

    def __init__(self, source: SSAValue, k: Size, smallest: bool = False):
        last, dynamic = split_sizes([k])
        shape = [*shape_of(source)[:-1], *last]
        super().__init__(
            operands=[source, dynamic],
            result_types=[TensorType(element_type(source), shape), TensorType(i32, shape)],
            properties={"smallest": UnitAttr() if smallest else None},
        )

    def dynamic_extent(self, axis: int) -> SSAValue | SameAs:
        return self.dynamic_k[0] if axis == rank_of(self.source) - 1 else SameAs(self.source, axis)

    def verify_(self) -> None:
        verify_same_element(self.source, self.values)
        verify_shape(self.values, [*shape_of(self.source)[:-1], DYNAMIC_INDEX])
        shape = shape_of(self.values)
        require(self.indices.type == TensorType(i32, shape), "the indices must be i32 and shaped like the values")
        require(len(self.dynamic_k) == (shape[-1] == DYNAMIC_INDEX), "k is an operand just when it is `?` in the type")
