"""Checks the arguments of operations, and brings operands to one shape."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from fractions import Fraction
from typing import Any, TypeVar

from xdsl.ir import Operation, SSAValue

from pypto.errors import CompileError
from pypto.frontend.diagnostics import show
from pypto.frontend.dtypes import FLOATS, DataType, Element, element_for
from pypto.frontend.extents import common
from pypto.frontend.scalar import SymbolicScalar, is_integer, to_expr, to_int
from pypto.frontend.storage import Storage
from pypto.frontend.tensor import Tensor, described
from pypto.frontend.trace import Extents, builder, current
from pypto.frontend.watcher import WATCHER
from pypto.lowering.analysis.index_expr import ONE, Expr, Index, equal

Operand = Tensor | float | SymbolicScalar | Element
ChoiceT = TypeVar("ChoiceT", bound=IntEnum)
T = TypeVar("T")


def result(made: Operation | SSAValue, shape: Sequence[Index]) -> Tensor:
    return Tensor.on(Storage.of(builder().value(made) if isinstance(made, Operation) else made, shape))


def axis_of(dim: Any, rank: int) -> int:
    axis = to_int(dim, "dim")
    if not -rank <= axis < rank:
        raise CompileError(f"dim {axis} is out of range for {rank} axes; it must be from {-rank} to {rank - 1}")
    return axis % rank


def replaced(items: Sequence[T], axis: int, *new: T) -> list[T]:
    return [*items[:axis], *new, *items[axis + 1 :]]


def choice(kind: type[ChoiceT], value: Any) -> ChoiceT:
    try:
        return kind(value)
    except ValueError:
        known = ", ".join(kind.__members__)
        raise CompileError(f"{value!r} is not a pypto.{kind.__name__}; the choices are {known}") from None


def number(value: Any) -> float | Expr:
    """A scalar operand, with an int for whatever integer is known now."""
    if isinstance(value, Element):
        value = value.value
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, int | Fraction) and abs(int(value)) > sys.float_info.max:
        raise CompileError(f"a number of {int(value).bit_length()} bits does not fit any dtype")
    if is_integer(value):
        expr = to_expr(value)
        return expr if expr.constant is None else expr.constant
    if isinstance(value, numbers.Real):
        return float(value)
    raise CompileError(
        f"expected a number{'' if isinstance(value, Tensor) else ' or a pypto tensor'}, not {described(value)}"
    )


def scalar_for(value: Any, dtype: DataType, *, whole_floats: bool = True) -> SSAValue:
    found = number(value)
    if isinstance(found, float) and dtype not in FLOATS and not (whole_floats and found.is_integer()):
        raise CompileError(f"the float {found} does not go with {dtype}; use an int, or pypto.cast the tensor")
    if isinstance(found, int) and dtype not in FLOATS and abs(found) >= 2**64:
        raise CompileError(f"an integer of {found.bit_length()} bits does not fit {dtype}")
    scalar = builder().scalar(found, element_for(dtype))
    return WATCHER.get().constant(scalar, found) if dtype in FLOATS and not isinstance(found, Expr) else scalar


def require_dtype(name: str, tensor: Storage, allowed: frozenset[DataType], kind: str) -> Storage:
    if tensor.dtype not in allowed:
        raise CompileError(f"{name} takes {kind}, not {tensor}; convert it with pypto.cast")
    return tensor


def require_same_dtype(name: str, *tensors: Storage) -> None:
    for other in tensors[1:]:
        if other.dtype != tensors[0].dtype:
            raise CompileError(
                f"{name} needs one dtype, but has {tensors[0]} and {other}\n"
                "There is no promotion; convert one with pypto.cast."
            )


def agreed(a: Expr, b: Expr, complaint: Callable[[], str], valid: tuple[Expr, Expr] | None = None) -> Expr:
    """The size of two axes that must match. Where either is dynamic, the match is checked at run time.

    There it is enough that their `valid` extents match, as those of a clipped window and an exact slice do.
    """
    if a == b:
        return a
    if (a - b).constant is not None:
        raise CompileError(complaint())
    differ = ONE if valid is None or valid == (a, b) else 1 - equal(*valid)
    subject = f"an axis that must match another ({complaint().splitlines()[0]})"
    for size, extent in ((a, b), (b, a)):
        current().check_range(0, size * differ, extent, subject)
    return a if b.constant is None else b


def common_box(name: str, boxes: Sequence[tuple[Extents, Extents]]) -> tuple[Extents, Extents]:
    """The shape and the valid shape that boxes, each a shape and a valid shape, broadcast to."""
    if all(box == boxes[0] for box in boxes[1:]):
        return boxes[0]

    def complaint() -> str:
        shapes = " and ".join(show(shape) for shape, _ in boxes)
        return f"{name} cannot broadcast {shapes}\nCounting from the last axis, sizes must be equal or 1."

    shape, valid = [], []
    for axis in range(-max(len(shape) for shape, _ in boxes), 0):
        pairs = [(sizes[axis], extents[axis]) for sizes, extents in boxes if len(sizes) >= -axis]
        (size, first), *others = [pair for pair in pairs if pair[0] != 1] or [(ONE, ONE)]
        for other, extent in others:
            size = agreed(size, other, complaint, (first, extent))
        shape.append(size)
        valid.append(common(*(extent * size if own == 1 else extent for own, extent in pairs)))
    return tuple(shape), tuple(valid)


def spread(tensor: Storage, shape: Sequence[Expr], valid: Sequence[Expr]) -> SSAValue:
    """The tensor broadcast to `shape`, of which only the box `valid` is wanted."""
    added = len(shape) - tensor.rank
    axes = zip(tensor.shape, tensor.valid, shape[added:], valid[added:], strict=True)
    extents = [extent if own == 1 and size != 1 else wanted for own, extent, size, wanted in axes]
    build = builder()
    return build.broadcast(build.reshape(tensor.read(extents), [ONE] * added + extents), valid)


def align(name: str, tensors: Sequence[Storage]) -> tuple[Extents, list[SSAValue]]:
    """The broadcast shape, and the tensors as values with equal extents."""
    shape, valid = common_box(name, [(tensor.shape, tensor.valid) for tensor in tensors])
    values = {tensor: spread(tensor, shape, valid) for tensor in dict.fromkeys(tensors)}
    return shape, [values[tensor] for tensor in tensors]
