"""Windows onto tensors, and writes into them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pypto.errors import CompileError
from pypto.frontend.diagnostics import is_lenient, show
from pypto.frontend.dtypes import DT_BOOL, ELEMENTS, DataType
from pypto.frontend.extents import common, is_within, room, shortest
from pypto.frontend.ops.casts import cast, reinterpret
from pypto.frontend.ops.operands import require_dtype, require_same_dtype, result
from pypto.frontend.storage import Storage
from pypto.frontend.tensor import Tensor, integers, operand, operation, shape_argument
from pypto.frontend.trace import Extents, current
from pypto.lowering.analysis.index_expr import ZERO, Expr, maximum, product


def valid_argument(valid_shape: Any, shape: Extents) -> Extents | None:
    """An explicit valid shape, limited to the shape."""
    if valid_shape is None or (isinstance(valid_shape, Sequence) and not valid_shape):
        return None
    extents = integers(valid_shape, "valid_shape", len(shape))
    return tuple(shortest(extent, size) for extent, size in zip(extents, shape, strict=True))


def window(
    source: Storage, shape: Extents, offsets: Sequence[Expr], valid: Extents | None = None, checked: Sequence[int] = ()
) -> Tensor:
    """The box of `shape` at `offsets`, as far as it lies within `source`. On `checked` axes it is within the shape."""

    def covered(box: Extents) -> Extents:
        return tuple(
            size if axis in checked and extent == source.shape[axis] != 0 else room(extent, offsets[axis], size)
            for axis, (extent, size) in enumerate(zip(box, shape, strict=True))
        )

    ends_with_source = source.in_memory or source.ends_with_source
    existing = covered(source.existing())
    if valid is None:
        valid = existing if source.valid == source.existing() else covered(source.valid)
    elif ends_with_source:
        valid = tuple(map(common, valid, existing))
    else:
        valid = tuple(map(common, valid, covered(source.shape)))
        if not all(map(is_within, valid, existing)):
            return window(source.spilled(), shape, offsets, valid)
    source.check_offsets([ZERO if axis in checked else offset for axis, offset in enumerate(offsets)], valid)
    if valid != existing:
        # The check covers only the valid cells, and all that exist are read.
        offsets = [maximum(offset, 0) for offset in offsets]
    part = Storage.of(source.read(existing, offsets), shape)
    part.valid, part.ends_with_source = valid, ends_with_source
    return Tensor.on(part)


@operation
def view(
    input: Tensor,
    shape: Sequence[Any] | DataType | None = None,
    offsets: Sequence[Any] | None = None,
    valid_shape: Sequence[Any] | None = None,
    *,
    dtype: DataType | None = None,
) -> Tensor:
    """A window of the same rank, which may overhang its source. With only `dtype`, the same bytes as that type."""
    source = operand(input)
    if isinstance(shape, DataType):
        shape, dtype = None, shape
    if shape is None and dtype is not None:
        return reinterpret(input, dtype)
    sizes = source.shape if shape is None else shape_argument(shape)
    if len(sizes) != source.rank:
        raise CompileError(f"a view of {source} keeps its rank, so it cannot be {show(sizes)}; use pypto.reshape")
    starts = (ZERO,) * source.rank if offsets is None else integers(offsets, "offsets", source.rank)
    part = window(source, sizes, starts, valid_argument(valid_shape, sizes))
    return part if dtype is None else reinterpret(part, dtype)


def write(name: str, src: Tensor, offsets: Any, dst: Tensor, accumulate: bool = False) -> None:
    source, destination = operand(src, "the source"), operand(dst, "the destination")
    require_same_dtype(name, source, destination)
    if source.rank != destination.rank:
        raise CompileError(f"{name} cannot write {source} into {destination}: the ranks differ; use pypto.reshape")
    destination.write(source, integers(offsets, "offsets", destination.rank), accumulate)


@operation
def assemble(src: Any, offsets: Any, dst: Any = None, parallel: bool = False) -> None:
    """Write the valid cells of `src` into `dst` at `offsets`. Also takes a list of `(src, offsets)`, then `dst`."""
    if isinstance(src, Sequence):
        parts, dst = src, offsets
    else:
        parts = [(src, offsets)]
    for part in parts:
        if not isinstance(part, Sequence) or len(part) != 2:
            raise CompileError(f"assemble takes a list of (tensor, offsets) pairs, but one item is {part!r}")
        write("assemble", part[0], part[1], dst)


@operation
def atomic_add(src: Tensor, offsets: Sequence[Any], dst: Tensor) -> None:
    """Add the valid cells of `src` to `dst` at `offsets`."""
    require_dtype("atomic_add", operand(src, "the source"), frozenset(ELEMENTS) - {DT_BOOL}, "numbers")
    write("atomic_add", src, offsets, dst, accumulate=True)


@operation
def clone(input: Tensor) -> Tensor:
    """A copy."""
    source = operand(input)
    return result(source.read(), source.shape)


@operation
def move(input: Tensor, other: Tensor) -> None:
    """Make `input` as a whole become `other`, as `input[:] = other` does."""
    source, trace = operand(other, "the value"), current()
    if isinstance(input, Tensor) and input.storage is None and input.declared_in is not None:
        trace.require_visible(input.declared_in, "tensor")
        with trace.back_in(input.declared_in):
            input.storage = Storage(source.shape, source.dtype, input.name)
    target = operand(input, "the destination")
    if target.root is source.root and target.dtype == source.dtype:
        return
    is_free = target.root is target and not (target.is_parameter or target.aliases)
    if is_free and target.scope is trace.scope and (target.is_blank or source.valid == source.shape):
        target.become(source)
        return
    if is_free and target.is_blank and all(trace.can_use(size, target.scope) for size in source.shape):
        if (target.shape, target.dtype) != (source.shape, source.dtype):
            target.shape = target.valid = source.shape
            target.dtype, target.element = source.dtype, source.element
    elif source.dtype != target.dtype:
        trace.warn(f"a {source} tensor is written to {target}, and its values are converted; say so with pypto.cast")
        source = operand(cast(other, target.dtype))
    overwrite(target, source)


def overwrite(target: Storage, source: Storage) -> None:
    """Write all of `source` over `target`, whose shape may be another for the same number of cells."""
    origin, same_rank = [ZERO] * source.rank, source.rank == target.rank
    pairs = enumerate(zip(source.shape, target.shape, strict=False))
    differing = [axis for axis, (own, other) in pairs if (own - other).constant not in (0, None)]
    surplus = (product(source.shape) - product(target.shape)).constant
    if same_rank and not differing:
        for axis, size in enumerate(source.shape):
            if size.constant is None and not is_lenient():
                current().check_range(0, source.valid[axis], target.shape[axis], target.axis_name(axis))
    elif surplus == 0 or (surplus is None and not (same_rank and product(source.shape).constant)):
        if same_rank and [size for size in source.shape if size != 1] != [size for size in target.shape if size != 1]:
            current().warn(f"a {source} tensor is written to {target} in row-major order; say so with pypto.reshape")
        target.alias(source.shape).write(source, origin)
        target.set_valid(target.shape)
        return
    elif not same_rank or not all(_may_fit(source, target, axis) for axis in differing):
        if not (same_rank and is_lenient()):
            raise CompileError(
                f"cannot overwrite {target} with {source}: the shapes differ\n"
                "Write a part with a slice or pypto.assemble, or repeat the value with pypto.expand_clone."
            )
        current().warn(f"a {source} tensor is written to {target}; only the box that both have is written")
    target.write(source, origin)
    if not target.root.is_parameter:
        target.set_valid(tuple(map(room, target.shape, origin, source.valid)))


def _may_fit(source: Storage, target: Storage, axis: int) -> bool:
    """An axis that is only partly valid is judged by that part."""
    valid = source.valid[axis]
    return valid != source.shape[axis] and not valid.surely_at_least(target.shape[axis] + 1)
