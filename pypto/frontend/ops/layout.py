"""Functions that move cells about, repeat them or pad them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pypto.dialects import pypto
from pypto.errors import CompileError
from pypto.frontend.diagnostics import show
from pypto.frontend.dtypes import DT_UINT8, DataType
from pypto.frontend.extents import all_or_nothing, common
from pypto.frontend.ops.casts import reinterpret
from pypto.frontend.ops.creation import full, positions
from pypto.frontend.ops.elementwise import where
from pypto.frontend.ops.operands import Operand, agreed, axis_of, replaced, require_same_dtype, result, spread
from pypto.frontend.ops.reshape import reshape, unsqueeze, without_axes
from pypto.frontend.ops.views import clone, move, valid_argument, window
from pypto.frontend.scalar import Integer, from_expr, to_expr, to_int
from pypto.frontend.storage import Storage
from pypto.frontend.tensor import Tensor, integers, operand, operation, shape_argument
from pypto.frontend.trace import builder
from pypto.lowering.analysis.index_expr import ONE, ZERO, Expr, Index, divide, total


@operation
def permute(input: Tensor, dims: Sequence[int]) -> Tensor:
    """With axis `dims[i]` as axis `i`."""
    source = operand(input)
    order = [axis_of(dim, source.rank) for dim in integers(dims, "dims", source.rank)]
    if len(set(order)) != source.rank:
        raise CompileError(f"dims {show(dims)} must name each axis of {source} once")
    return result(builder().transpose(source.read(), order), [source.shape[axis] for axis in order])


@operation
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """With two axes swapped."""
    order = list(range(operand(input).rank))
    a, b = axis_of(dim0, len(order)), axis_of(dim1, len(order))
    order[a], order[b] = b, a
    return permute(input, order)


@operation
def expand_clone(input: Tensor, shape: Sequence[Any], *, valid_shape: Sequence[Any] | None = None) -> Tensor:
    """A new tensor of `shape`, with each axis of size 1 repeated."""
    source, sizes = operand(input), shape_argument(shape)
    added = len(sizes) - source.rank

    def complaint() -> str:
        return f"expand_clone cannot broadcast {source} to {show(sizes)}\nOnly axes of size 1 can grow."

    if added < 0:
        raise CompileError(complaint())
    for own, size in zip(source.shape, sizes[added:], strict=True):
        if own != 1:
            agreed(own, size, complaint)
    wanted = valid_argument(valid_shape, sizes)
    if wanted is not None:
        asked = zip(source.shape, source.valid, wanted[added:], strict=True)
        extents = tuple(extent if own == 1 else target for own, extent, target in asked)
        source = operand(window(source, source.shape, [ZERO] * source.rank, extents))
    limits = zip(source.shape, source.valid, sizes[added:], strict=True)
    valid = [*sizes[:added], *(extent * size if own == 1 else extent for own, extent, size in limits)]
    return result(spread(source, sizes, list(map(common, valid, wanted or valid))), sizes)


@operation
def concat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """The tensors joined along `dim`. Where one but the last is not fully valid along it, the gap is poison."""
    if not isinstance(tensors, Sequence) or not tensors:
        raise CompileError(f"concat takes a list of tensors, not {tensors!r}")
    parts = [operand(tensor, "each item to concat") for tensor in tensors]
    require_same_dtype("concat", *parts)
    first, axis = parts[0], axis_of(dim, parts[0].rank)

    def complaint() -> str:
        shapes = " and ".join(show(part.shape) for part in parts)
        return f"concat along axis {axis} needs the other axes to match, but has {shapes}"

    for part in parts[1:]:
        if part.rank != first.rank:
            raise CompileError(complaint())
        for a, b in zip(replaced(first.shape, axis), replaced(part.shape, axis), strict=True):
            agreed(a, b, complaint)
    shape = replaced(first.shape, axis, total(part.shape[axis] for part in parts))
    across = [common(*(part.valid[other] for part in parts)) if other != axis else ZERO for other in range(first.rank)]
    values = [part.read(replaced(across, axis, part.valid[axis])) for part in parts]
    sizes, extents = [part.shape[axis] for part in parts], [part.valid[axis] for part in parts]
    if extents[:-1] == sizes[:-1] or all_or_nothing(extents, sizes):
        valid = builder().sizes(replaced(across, axis, total(extents)))
        return result(pypto.ConcatOp(values, valid, axis) if len(parts) > 1 else values[0], shape)
    joined, start = Storage(shape, first.dtype), ZERO
    for part, value in zip(parts, values, strict=True):
        builder().assemble(value, joined.writable(), replaced([ZERO] * first.rank, axis, start))
        start += part.shape[axis]
    return result(joined.read(replaced(across, axis, start - sizes[-1] + extents[-1])), shape)


def _padded(input: Tensor, before: Sequence[Expr], after: Sequence[Expr], mode: str, value: Operand) -> Tensor:
    source = operand(input)
    if mode != "constant":
        raise CompileError(f"the only padding mode is 'constant', not {mode!r}")
    shape = tuple(map(total, zip(before, source.shape, after, strict=True)))
    if source.valid == shape:
        return clone(input)
    canvas = full(shape, value, source.dtype)
    operand(canvas).write(source, before)
    return canvas


@operation
def fillpad(input: Tensor, mode: str = "constant", value: Operand = 0) -> Tensor:
    """The same shape, with `value` in every cell outside the valid box."""
    none = [ZERO] * operand(input).rank
    return _padded(input, none, none, mode, value)


@operation
def pad(input: Tensor, padding: Sequence[Integer], mode: str = "constant", value: Operand = 0) -> Tensor:
    """With `value` added before and after each axis, in pairs that start from the last axis."""
    source, amounts = operand(input), list(integers(padding, "the padding"))
    if len(amounts) % 2 or len(amounts) > 2 * source.rank or any(amount.surely_at_most(-1) for amount in amounts):
        raise CompileError(f"the padding of {source} is up to {source.rank} pairs of sizes, not {show(amounts)}")
    amounts += [ZERO] * (2 * source.rank - len(amounts))
    return _padded(input, amounts[-2::-2], amounts[::-2], mode, value)


def _above_diagonal(name: str, input: Tensor) -> Tensor:
    source = operand(input)
    if source.rank < 2:
        raise CompileError(f"{name} needs at least two axes, but has {source}")
    shape, valid = source.shape[-2:], source.valid[-2:]
    return positions(shape, 1, valid) - positions(shape, 0, valid)


@operation
def tril(input: Tensor, diagonal: Integer = 0) -> Tensor:
    """With zeros above a diagonal of the last two axes."""
    return where(_above_diagonal("tril", input) <= from_expr(to_expr(diagonal, "the diagonal")), input, 0)


@operation
def triu(input: Tensor, diagonal: Integer = 0) -> Tensor:
    """With zeros below a diagonal of the last two axes."""
    return where(_above_diagonal("triu", input) >= from_expr(to_expr(diagonal, "the diagonal")), input, 0)


@operation
def tril_(input: Tensor, diagonal: Integer = 0) -> Tensor:
    """`tril`, in place."""
    move(input, tril(input, diagonal))
    return input


@operation
def triu_(input: Tensor, diagonal: Integer = 0) -> Tensor:
    """`triu`, in place."""
    move(input, triu(input, diagonal))
    return input


@operation
def pack(input: Tensor) -> Tensor:
    """The tensor's bytes, as flat UINT8."""
    return reinterpret(reshape(input, [-1]), DT_UINT8)


@operation
def unpack(input: Tensor, dtype: DataType) -> Tensor:
    """Bytes as values of `dtype`: the inverse of `pack`."""
    return reinterpret(input, dtype)


def narrow(tensor: Tensor, axis: int, start: Index, size: Index) -> Tensor:
    source = operand(tensor)
    axis %= source.rank
    shape = tuple(replaced(source.shape, axis, Expr.of(size)))
    return window(source, shape, replaced([ZERO] * source.rank, axis, Expr.of(start)))


def _every(name: str, tensor: Tensor, period: int, phase: int) -> Tensor:
    """One item from each `period` along the last axis."""
    source = operand(tensor)
    if (source.shape[-1].constant or 0) % period:
        raise CompileError(f"{name} needs a last axis that is a multiple of {period}, but has {source}")
    grouped = reshape(tensor, [*source.shape[:-1], divide(source.shape[-1], period), period])
    return without_axes(narrow(grouped, -1, phase, ONE), [source.rank])


@operation
def interleave(input: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """The two halves of the stream that alternates between the tensors along the last axis."""
    *outer, length = operand(input).shape
    stream = reshape(concat([unsqueeze(input, -1), unsqueeze(other, -1)], -1), [*outer, 2 * length])
    return narrow(stream, -1, 0, length), narrow(stream, -1, length, length)


@operation
def deinterleave(input: Tensor, other: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The even and the odd items along the last axis of `input`, followed by `other`."""
    stream = input if other is None else concat([input, other], -1)
    return _every("deinterleave", stream, 2, 0), _every("deinterleave", stream, 2, 1)


@operation
def gathermask(input: Tensor, mode: int) -> Tensor:
    """Along the last axis: an item of each pair (modes 1 and 2), an item of each four (3 to 6), or all (7)."""
    patterns = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}
    if (pattern := patterns.get(to_int(mode, "the mode"))) is None:
        raise CompileError(f"the mode of gathermask is from 1 to 7, not {mode}")
    return _every("gathermask", input, *pattern)
