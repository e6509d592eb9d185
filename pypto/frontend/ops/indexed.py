"""Reads and writes at positions that come from data. An index outside its axis is an error at run time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from pypto.dialects import pypto
from pypto.errors import CompileError
from pypto.frontend.diagnostics import show
from pypto.frontend.dtypes import DT_INT32, INTEGERS
from pypto.frontend.enums import ScatterMode
from pypto.frontend.extents import common
from pypto.frontend.ops.casts import to
from pypto.frontend.ops.elementwise import scaled
from pypto.frontend.ops.layout import expand_clone
from pypto.frontend.ops.operands import (
    Operand,
    agreed,
    axis_of,
    replaced,
    require_dtype,
    require_same_dtype,
    result,
    scalar_for,
)
from pypto.frontend.ops.reshape import reshape, reshaped_box
from pypto.frontend.ops.views import clone, move
from pypto.frontend.scalar import from_expr
from pypto.frontend.storage import Storage
from pypto.frontend.tensor import Tensor, operand, operation
from pypto.frontend.trace import builder
from pypto.lowering.analysis.index_expr import Expr, product

_UPDATES: dict[Any, pypto.Update] = {
    None: pypto.Update.REPLACE,
    ScatterMode.NONE: pypto.Update.REPLACE,
    "add": pypto.Update.ADD,
    ScatterMode.ADD: pypto.Update.ADD,
    "multiply": pypto.Update.MULTIPLY,
    ScatterMode.MULTIPLY: pypto.Update.MULTIPLY,
}


def _indices(name: str, index: Tensor) -> Storage:
    return require_dtype(name, operand(index, "the index"), INTEGERS, "an index of integers")


def _read_by_name(source: Storage) -> SSAValue:
    """The tensor's value, carrying the name that the message about a bad index should use."""
    value = source.read()
    if source.value is not None and value.is_valid_name(source.name):
        source.value.name_hint = source.name
    return value


def _within(name: str, index: Storage, tensor: Storage, extents: Sequence[Expr], free_axis: int | None) -> list[Expr]:
    """The valid shape of `index`, limited to `extents` of a tensor that it must not outgrow."""
    axes = [axis for axis in range(index.rank) if axis != free_axis]
    if index.rank != tensor.rank or any(index.shape[axis].surely_at_least(tensor.shape[axis] + 1) for axis in axes):
        exception = "" if free_axis is None else f" except on axis {free_axis}"
        raise CompileError(f"the index of {name}, {index}, must have the rank of {tensor} and be no larger{exception}")
    return [common(extent, extents[axis]) if axis in axes else extent for axis, extent in enumerate(index.valid)]


@operation
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Shaped like `index`. Each cell reads `input` at its own position, but at its index along `dim`."""
    source, indices = operand(input), _indices("gather", index)
    axis = axis_of(dim, source.rank)
    valid = _within("gather", indices, source, source.valid, axis)
    return result(pypto.GatherOp(_read_by_name(source), indices.read(valid), axis), indices.shape)


@operation
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices along `dim` that `index` lists. The axes of `index` take the place of `dim`."""
    source, indices, build = operand(input), _indices("index_select", index), builder()
    axis = axis_of(dim, source.rank)
    listed = build.reshape(indices.read(), [product(indices.valid)])
    slices = build.value(pypto.IndexSelectOp(_read_by_name(source), listed, axis))
    valid = replaced(source.valid, axis, *indices.valid)
    return result(build.reshape(slices, valid), replaced(source.shape, axis, *indices.shape))


@operation
def scatter_(input: Tensor, dim: int, index: Tensor, src: Operand, *, reduce: Any = None) -> Tensor:
    """`scatter`, in place."""
    target, indices, build = operand(input), _indices("scatter", index), builder()
    axis = axis_of(dim, target.rank)
    if not isinstance(reduce, str | int | None) or reduce not in _UPDATES:
        raise CompileError(f"the reduce of scatter is None, 'add' or 'multiply', not {reduce!r}")
    valid = _within("scatter", indices, target, target.shape, axis)
    if isinstance(src, Tensor):
        source = operand(src)
        require_same_dtype("scatter", target, source)
        valid = list(map(common, valid, _within("scatter", indices, source, source.valid, None)))
        values = source.read(valid)
    else:
        values = build.value(pypto.FullOp(scalar_for(src, target.dtype), build.sizes(valid), target.element))
    positions = indices.read(valid)
    build.emit(pypto.ScatterOp(values, target.writable(), positions, axis, _UPDATES[reduce]))
    return input


@operation
def scatter(input: Tensor, dim: int, index: Tensor, src: Operand, *, reduce: Any = None) -> Tensor:
    """A copy of `input` with `src`, a scalar or tensor, written, added or multiplied where `gather` would read."""
    return scatter_(clone(input), dim, index, src, reduce=reduce)


def _put_slices(name: str, target: Storage, axis: int, indices: Storage, source: Storage, update: pypto.Update) -> None:
    """Write the slices of `source` at `indices`, whose axes stand in `source` where `axis` does in `target`."""
    build, stop = builder(), axis + indices.rank
    require_same_dtype(name, target, source)
    expected = replaced(target.shape, axis, *indices.shape)

    def complaint() -> str:
        return f"{name} into {target} at an index of {show(indices.shape)} needs {show(expected)}, not {source}"

    if source.rank != len(expected):
        raise CompileError(complaint())
    for own, size in zip(source.shape, expected, strict=True):
        agreed(own, size, complaint)
    listed = list(map(common, indices.valid, source.valid[axis:stop]))
    before, after = source.valid[:axis], source.valid[stop:]
    values = build.reshape(source.read([*before, *listed, *after]), [*before, product(listed), *after])
    positions = build.reshape(indices.read(listed), [product(listed)])
    build.emit(pypto.IndexPutOp(values, target.writable(), positions, axis, update))


def _leading_axes_merged(target: Storage, count: int) -> Storage:
    return target if count == 1 else target.alias([product(target.shape[:count]), *target.shape[count:]])


@operation
def scatter_update(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Write rows of `src` over the rows of `input` that `index` numbers, in place. A 4-D input is in blocks of rows."""
    target, indices, source = operand(input), _indices("scatter_update", index), operand(src, "src")
    if target.rank not in (2, 4) or axis_of(dim, target.rank) != target.rank - 2:
        raise CompileError(f"scatter_update takes a 2-D or 4-D input and dim -2, not {target} and {dim}")
    rows = _leading_axes_merged(target, target.rank // 2)
    listed = (product(indices.shape), *rows.shape[1:])
    holds_the_rows = source.shape[-1] == listed[-1] and product(source.shape) == product(listed)
    if holds_the_rows and source.shape not in (listed, (*indices.shape, *rows.shape[1:])):
        src = reshape(src, listed)
        source = operand(src)
    if source.rank == rows.rank and indices.rank > 1:
        if reshaped_box(indices.shape, indices.valid, (product(indices.shape),)) is not None:
            indices = operand(reshape(index, [-1]))
        else:
            source = operand(reshape(src, [*indices.shape, *source.shape[1:]]))
    _put_slices("scatter_update", rows, 0, indices, source, pypto.Update.REPLACE)
    return input


@operation
def index_put_(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> None:
    """Write or add `values` at the positions that `indices`, one for each leading axis, give together."""
    target, build = operand(input), builder()
    listed = [_indices("index_put_", index) for index in (indices if isinstance(indices, Sequence) else [indices])]
    if not 0 < len(listed) <= target.rank:
        raise CompileError(f"index_put_ into {target} takes 1 to {target.rank} index tensors, not {len(listed)}")
    flat: Any = None
    for axis, index in enumerate(listed):
        checked = pypto.CheckedOp(index.read(), build.index(target.shape[axis]), target.axis_name(axis))
        position = to(result(checked, index.shape), DT_INT32)
        flat = position if flat is None else flat * from_expr(target.shape[axis]) + position
    rows = _leading_axes_merged(target, len(listed))
    slices = operand(expand_clone(values, [*flat.shape, *rows.shape[1:]]))
    _put_slices("index_put_", rows, 0, operand(flat), slices, _UPDATES["add" if accumulate else None])


@operation
def index_add_(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """Add `alpha` times the slices of `source` to the slices of `input` that `index` lists, in place."""
    target, indices = operand(input), _indices("index_add", index)
    addend = operand(scaled(source, alpha), "the source")
    _put_slices("index_add", target, axis_of(dim, target.rank), indices, addend, pypto.Update.ADD)
    return input


@operation
def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """The same as `index_add_`: it changes `input` too."""
    return index_add_(input, dim, index, source, alpha=alpha)


@operation
def index_add__ub(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """The same as `index_add_`."""
    return index_add_(input, dim, index, source, alpha=alpha)


@operation
def index_add_ub(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """`index_add_` on a copy of `input`."""
    return index_add_(clone(input), dim, index, source, alpha=alpha)


@operation
def axpy_(y: Tensor, x: Tensor, alpha: float = 1.0) -> Tensor:
    """Add `alpha * x` to `y`, in place."""
    move(y, y + scaled(to(x, operand(y).dtype), alpha))
    return y
