"""Changes of shape that keep the row-major order, and what they do to a valid shape."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from pypto.errors import CompileError
from pypto.frontend.diagnostics import show
from pypto.frontend.extents import quotient
from pypto.frontend.ops.operands import axis_of, replaced, result
from pypto.frontend.ops.views import valid_argument, window
from pypto.frontend.storage import Storage
from pypto.frontend.tensor import Tensor, integers, operand, operation, shape_argument
from pypto.frontend.trace import Extents, builder, remembered
from pypto.lowering.analysis.index_expr import ONE, ZERO, Expr, divide, product


def _groups(old: Extents, new: Extents) -> Iterator[tuple[slice, slice]]:
    """The shortest runs of axes that hold the same cells in both shapes. A run may be empty on one side."""
    i = j = 0
    while i < len(old) or j < len(new):
        ends = ((a, b) for a in range(i, len(old) + 1) for b in range(j, len(new) + 1) if (a, b) != (i, j))
        matching = [(a, b) for a, b in ends if product(old[i:a]) == product(new[j:b])]
        a, b = min(matching, key=lambda end: (end != (i + 1, j + 1), sum(end)))
        yield slice(i, a), slice(j, b)
        i, j = a, b


def _box_of_prefix(count: Expr, shape: Extents) -> list[Expr] | None:
    if len(shape) == 1:
        return [count]
    inner = product(shape[1:])
    if (rows := quotient(count, inner)) is not None:
        return [rows, *shape[1:]]
    rest = _box_of_prefix(count, shape[1:]) if count.surely_at_most(inner) else None
    return rest and [ONE, *rest]


@remembered
def reshaped_box(old: Extents, box: Extents, new: Extents) -> Extents | None:
    """The leading box of `new` that holds the same cells as a leading `box` of `old`, if there surely is one."""
    if box == old or product(old) == 0:
        return new
    found: list[Expr] = []
    present = ONE
    for before, after in _groups(old, new):
        sizes, extents = old[before], box[before]
        first = next((axis for axis, extent in enumerate(extents) if not extent.surely_at_most(1)), len(extents))
        if extents[first + 1 :] != sizes[first + 1 :]:
            return None
        if not new[after]:
            present *= product(extents)
        elif (part := _box_of_prefix(product(extents), new[after])) is not None:
            found += part
        else:
            return None
    return (found[0] * present, *found[1:])


def _target_shape(source: Storage, shape: Any) -> Extents:
    sizes, count = list(integers(shape, "the shape")), product(source.shape)
    if sizes.count(-ONE) == 1 and (rest := product(size for size in sizes if size != -1)) != 0:
        sizes[sizes.index(-ONE)] = divide(count, rest)
    if sizes.count(-ONE) or (product(sizes) - count).constant not in (0, None):
        raise CompileError(
            f"cannot reshape {source}, which has {count} cells, to {show(integers(shape, 'the shape'))}; "
            "the sizes must multiply to the same count, and one of them may be -1"
        )
    return shape_argument(sizes)


def _rearranged(source: Storage, shape: Extents) -> Storage:
    valid = reshaped_box(source.shape, source.valid, shape) if product(shape) == product(source.shape) else None
    if valid is None:
        if source.valid != source.existing():
            source = Storage.of(source.read(), source.shape)
        part = Storage.of(source.spilled().alias(shape).read(), shape)
        part.ends_with_source = True
        return part
    existing = valid if source.valid == source.existing() else reshaped_box(source.shape, source.existing(), shape)
    part = Storage.of(builder().reshape(source.cells() if existing else source.read(), existing or valid), shape)
    part.valid = valid
    part.ends_with_source = existing is not None and (source.in_memory or source.ends_with_source)
    return part


@operation
def reshape(
    input: Tensor, shape: Sequence[Any], *, valid_shape: Sequence[Any] | None = None, inplace: bool = False
) -> Tensor:
    """The same cells in row-major order under another shape. With `inplace`, an alias that can be written through."""
    source = operand(input)
    sizes = _target_shape(source, shape)
    valid = valid_argument(valid_shape, sizes)
    if inplace and source.in_memory:
        alias = source.alias(sizes)
        is_same_count = product(sizes) == product(source.shape)
        alias.valid = valid or (is_same_count and reshaped_box(source.shape, source.valid, sizes)) or sizes
        return Tensor.on(alias)
    part = _rearranged(source, sizes)
    if valid is not None and valid != part.valid:
        part = operand(window(part, sizes, [ZERO] * len(sizes), valid))
    if inplace:
        part.join_family(source)
    return Tensor.on(part)


@operation
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """With a new axis of size 1 at `dim`."""
    source = operand(input)
    axis = axis_of(dim, source.rank + 1)
    shape, valid = ([*sizes[:axis], ONE, *sizes[axis:]] for sizes in (source.shape, source.valid))
    return result(builder().reshape(source.read(), valid), shape)


def without_axes(tensor: Tensor, axes: Sequence[int]) -> Tensor:
    """Drop axes of size 1. A tensor keeps at least one axis."""
    source = operand(tensor)
    shape, valid = list(source.shape), list(source.valid)
    present = product(valid[axis] for axis in axes)
    for axis in sorted(axes, reverse=True):
        shape, valid = replaced(shape, axis), replaced(valid, axis)
    shape, valid = shape or [ONE], valid or [ONE]
    return result(builder().reshape(source.read(), [valid[0] * present, *valid[1:]]), shape)
