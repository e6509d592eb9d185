"""Pointers into GM, the views over them, and the windows that loads and stores move."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.pto import checks, syntax
from pypto.dialects.pto.attributes import Layout, LayoutAttr
from pypto.dialects.pto.types import (
    PartitionTensorViewType,
    PtrType,
    TensorViewType,
    ViewType,
    element_type,
    shape_text,
)


def _parse_lists(parser: Parser, *names: str) -> list[list[SSAValue]]:
    """`, name = [%i, %j]` for each name."""
    lists = []
    for name in names:
        parser.parse_optional_punctuation(",")
        parser.parse_keyword(name)
        parser.parse_punctuation("=")
        lists.append(syntax.parse_indices(parser))
    return lists


def _print_lists(printer: Printer, base: SSAValue, **lists: Sequence[SSAValue]) -> None:
    printer.print_string(" ")
    printer.print_operand(base)
    for name, values in lists.items():
        printer.print_string(f", {name} = ")
        syntax.print_indices(printer, values)


def _verify_extents(view: ViewType, extents: Sequence[SSAValue]) -> None:
    constants = [checks.constant_of(extent) for extent in extents]
    if any(constant is not None and constant < 0 for constant in constants):
        raise VerifyException(f"the extents {shape_text(constants)} include a negative one")
    if len(constants) != len(view.shape) or any(map(checks.differ, constants, view.shape)):
        raise VerifyException(f"the extents are {shape_text(constants)}, but the type says {shape_text(view.shape)}")


@irdl_op_definition
class AddPtrOp(IRDLOperation):
    """The pointer `offset` elements further on."""

    name = "pto.addptr"

    ptr = operand_def(PtrType)
    offset = operand_def(IndexType)
    result = result_def(PtrType)

    traits = traits_def(Pure())
    assembly_format = "$ptr `,` $offset attr-dict `:` type($ptr) `->` type($result)"

    def __init__(self, ptr: SSAValue, offset: SSAValue):
        super().__init__(operands=[ptr, offset], result_types=[ptr.type])

    def verify_(self) -> None:
        if self.ptr.type != self.result.type:
            raise VerifyException(f"an offset from {self.ptr.type} cannot give {self.result.type}")


@irdl_op_definition
class MakeTensorViewOp(IRDLOperation):
    """Gives a pointer a shape and strides, in elements."""

    name = "pto.make_tensor_view"

    ptr = operand_def(PtrType)
    shape = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    layout = opt_prop_def(LayoutAttr)
    result = result_def(TensorViewType)

    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self, ptr: SSAValue, shape: Sequence[SSAValue], strides: Sequence[SSAValue], layout: Layout | None = None
    ):
        super().__init__(
            operands=[ptr, shape, strides],
            result_types=[TensorViewType(element_type(ptr), [None] * len(shape))],
            properties={"layout": LayoutAttr(layout) if layout else None},
        )

    def verify_(self) -> None:
        if len(self.shape) != len(self.strides):
            raise VerifyException(f"there are {len(self.shape)} extents but {len(self.strides)} strides")
        _verify_extents(self.result.type, self.shape)
        if element_type(self.ptr) != element_type(self.result):
            raise VerifyException(f"{self.ptr.type} cannot be viewed as {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> MakeTensorViewOp:
        ptr = syntax.parse_as_defined(parser)
        lists = _parse_lists(parser, "shape", "strides")
        attributes = parser.parse_optional_attr_dict()
        op = cls.build(operands=[ptr, *lists], result_types=[syntax.parse_type_after(parser, ":")])
        return syntax.with_attributes(op, attributes)

    def print(self, printer: Printer) -> None:
        _print_lists(printer, self.ptr, shape=self.shape, strides=self.strides)
        syntax.print_attributes(printer, self)
        syntax.print_types(printer, self.result.type)


@irdl_op_definition
class PartitionViewOp(IRDLOperation):
    """The window of `source` that starts at `offsets`."""

    name = "pto.partition_view"

    source = operand_def(TensorViewType | PartitionTensorViewType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    result = result_def(PartitionTensorViewType)

    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        source: SSAValue,
        offsets: Sequence[SSAValue],
        sizes: Sequence[SSAValue],
        result_type: Attribute | None = None,
    ):
        """By default the result's type has the sizes that are constants."""
        if result_type is None:
            result_type = PartitionTensorViewType(element_type(source), [checks.constant_of(size) for size in sizes])
        super().__init__(operands=[source, offsets, sizes], result_types=[result_type])

    def verify_(self) -> None:
        view = self.source.type
        assert isinstance(view, ViewType)
        if not len(view.shape) == len(self.offsets) == len(self.sizes):
            raise VerifyException(
                f"the view has {len(view.shape)} axes, but there are "
                f"{len(self.offsets)} offsets and {len(self.sizes)} sizes"
            )
        # The type may leave out leading axes of size 1.
        dropped = max(len(self.sizes) - len(self.result.type.shape), 0)
        leading_ones = all(checks.constant_of(size) == 1 for size in self.sizes[:dropped])
        _verify_extents(self.result.type, self.sizes[dropped:] if leading_ones else self.sizes)
        if view.element_type != element_type(self.result):
            raise VerifyException(f"a window of {view} cannot be {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> PartitionViewOp:
        operand = parser.parse_unresolved_operand()
        offsets, sizes = _parse_lists(parser, "offsets", "sizes")
        attributes = parser.parse_optional_attr_dict()
        source = parser.resolve_operand(operand, syntax.parse_type_after(parser, ":"))
        return syntax.with_attributes(cls(source, offsets, sizes, syntax.parse_type_after(parser, "->")), attributes)

    def print(self, printer: Printer) -> None:
        _print_lists(printer, self.source, offsets=self.offsets, sizes=self.sizes)
        syntax.print_attributes(printer, self)
        syntax.print_types(printer, self.source.type, self.result.type)


def declared_layout(view: SSAValue) -> Layout | None:
    while isinstance(view.owner, PartitionViewOp):
        view = view.owner.source
    return view.owner.layout.data if isinstance(view.owner, MakeTensorViewOp) and view.owner.layout else None


@irdl_op_definition
class GetTensorViewDimOp(IRDLOperation):
    """The extent of one axis of a view."""

    name = "pto.get_tensor_view_dim"

    view = operand_def(TensorViewType | PartitionTensorViewType)
    axis = operand_def(IndexType)
    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "$view `,` $axis attr-dict `:` type($view) `->` type($result)"

    def __init__(self, view: SSAValue, axis: SSAValue):
        super().__init__(operands=[view, axis], result_types=[syntax.INDEX])

    def verify_(self) -> None:
        view = self.view.type
        assert isinstance(view, ViewType)
        if not 0 <= (axis := checks.constant_of(self.axis) or 0) < len(view.shape):
            raise VerifyException(f"{view} has no axis {axis}")
