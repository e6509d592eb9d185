"""Run-time checks of indices against their own axes. The simulator runs them; the emitters drop them."""

from __future__ import annotations

from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def, traits_def
from xdsl.traits import NoMemoryEffect

from pypto.dialects.pypto.base import INDEX, SameAs, TensorOp, require, verify_integers


@irdl_op_definition
class CheckRangeOp(IRDLOperation):
    """Fails unless `size` is at most 0 or `[start, start + size)` lies in `[0, extent)`."""

    name = "pypto.check_range"

    start = operand_def(INDEX)
    size = operand_def(INDEX)
    extent = operand_def(INDEX)
    subject = prop_def(StringAttr)
    """Names the axis, as in "axis 1 of 'table'"."""

    assembly_format = "$start `size` $size `in` $extent `of` $subject attr-dict"

    def __init__(self, start: SSAValue, size: SSAValue, extent: SSAValue, subject: str):
        super().__init__(operands=[start, size, extent], properties={"subject": StringAttr(subject)})


@irdl_op_definition
class CheckedOp(TensorOp):
    """Passes a tensor of indices on, failing unless each lies in `[0, extent)`."""

    name = "pypto.checked"

    indices = operand_def(TensorType)
    extent = operand_def(INDEX)
    subject = prop_def(StringAttr)

    traits = traits_def(NoMemoryEffect())
    assembly_format = "$indices `in` $extent `of` $subject attr-dict `:` type($indices) `->` type($result)"

    def __init__(self, indices: SSAValue, extent: SSAValue, subject: str):
        properties = {"subject": StringAttr(subject)}
        super().__init__(operands=[indices, extent], result_types=[indices.type], properties=properties)

    def dynamic_extent(self, axis: int) -> SameAs:
        return SameAs(self.indices, axis)

    def verify_(self) -> None:
        verify_integers(self.indices)
        require(self.result.type == self.indices.type, "the result must have the type of the indices")


@irdl_op_definition
class CheckIndicesOp(IRDLOperation):
    """`pypto.checked` on the valid region of a tile. It is on no pipe and needs no sync."""

    name = "pypto.check_indices"

    indices = operand_def()
    extent = operand_def(INDEX)
    subject = prop_def(StringAttr)

    assembly_format = "$indices `in` $extent `of` $subject attr-dict `:` type($indices)"

    def __init__(self, indices: SSAValue, extent: SSAValue, subject: str):
        super().__init__(operands=[indices, extent], properties={"subject": StringAttr(subject)})

    def verify_(self) -> None:
        require(self.indices.type.name == "pto.tile_buf", "expected a tile, but found {}", self.indices.type)
