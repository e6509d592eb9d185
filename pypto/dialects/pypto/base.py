"""What the tensor-level ops share: shapes with run-time extents, and their checks."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerType, MemRefType, TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, result_def
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import is_element

Size = int | SSAValue
"""An extent, known now or at run time."""


class SameAs(NamedTuple):
    """An extent that equals that of an operand's axis."""

    value: SSAValue
    axis: int


def shaped_type(value: SSAValue) -> TensorType | MemRefType:
    assert isinstance(value.type, TensorType | MemRefType), value.type
    return value.type


def shape_of(value: SSAValue) -> tuple[int, ...]:
    """The shape in the value's type, with `DYNAMIC_INDEX` for each run-time extent."""
    return shaped_type(value).get_shape()


def rank_of(value: SSAValue) -> int:
    return len(shaped_type(value).shape)


def element_type(value: SSAValue) -> Attribute:
    return shaped_type(value).element_type


def is_tensor(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType)


def split_sizes(sizes: Sequence[Size]) -> tuple[list[int], list[SSAValue]]:
    """A type's shape, and the operands that fill in its `?`s."""
    shape = [size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes]
    return shape, [size for size in sizes if not isinstance(size, int)]


def dynamic_size(value: SSAValue, sizes: Sequence[SSAValue], axis: int) -> SSAValue:
    return sizes[shape_of(value)[:axis].count(DYNAMIC_INDEX)]


class TensorOp(IRDLOperation, ABC):
    """An op that makes one tensor value. A tensor's shape holds valid data only."""

    result = result_def(TensorType)

    def dynamic_extent(self, axis: int) -> SSAValue | SameAs:
        """Where the result's `?` on `axis` comes from."""
        raise NotImplementedError


def require(condition: bool, message: str, *details: object) -> None:
    """Fail verification unless `condition`. Printing a type is slow, so `details` are formatted only then."""
    if not condition:
        raise VerifyException(message.format(*details))


def verify_shaped(value: SSAValue) -> None:
    require(rank_of(value) > 0, "{} must have at least one axis", value.type)
    require(is_element(element_type(value)), "{} is not a supported element type", element_type(value))


def verify_sizes(value: SSAValue, sizes: Sequence[SSAValue]) -> None:
    verify_shaped(value)
    needed = shape_of(value).count(DYNAMIC_INDEX)
    require(len(sizes) == needed, "{} needs {} run-time sizes, but has {}", value.type, needed, len(sizes))


def verify_offsets(value: SSAValue, offsets: Sequence[SSAValue]) -> None:
    require(len(offsets) == rank_of(value), "{} needs {} offsets, but has {}", value.type, rank_of(value), len(offsets))


def verify_axis(value: SSAValue, axis: int) -> None:
    require(0 <= axis < rank_of(value), "{} has no axis {}", value.type, axis)


def verify_same_element(first: SSAValue, second: SSAValue) -> None:
    require(element_type(first) == element_type(second), "{} and {} differ in element type", first.type, second.type)


def verify_integers(value: SSAValue) -> None:
    element = element_type(value)
    require(isinstance(element, IntegerType) and element.bitwidth > 1, "{} must hold integers", value.type)


def verify_shape(value: SSAValue, expected: Sequence[int]) -> None:
    """Static extents must agree; a `?` on either side is the program's promise that they will."""
    actual = shape_of(value)
    agree = len(actual) == len(expected) and all(
        a == b or DYNAMIC_INDEX in (a, b) for a, b in zip(actual, expected, strict=True)
    )
    if not agree:
        shape = "x".join("?" if extent == DYNAMIC_INDEX else str(extent) for extent in expected)
        raise VerifyException(f"expected the shape {shape}, but found {value.type}")


def verify_box(part: SSAValue, whole: SSAValue, offsets: Sequence[SSAValue]) -> None:
    verify_offsets(whole, offsets)
    verify_same_element(part, whole)
    require(rank_of(part) == rank_of(whole), "{} and {} differ in rank", part.type, whole.type)
    for inner, outer in zip(shape_of(part), shape_of(whole), strict=True):
        require(DYNAMIC_INDEX in (inner, outer) or inner <= outer, "{} does not fit in {}", part.type, whole.type)


def with_extent(shape: Sequence[int], axis: int, extent: int) -> list[int]:
    return [*shape[:axis], extent, *shape[axis + 1 :]]


def producer(value: SSAValue) -> Operation | None:
    return value.owner if isinstance(value.owner, Operation) else None


INDEX = IndexType()
