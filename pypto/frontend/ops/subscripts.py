"""What `x[...]` reads and writes."""

from __future__ import annotations

from typing import Any, NamedTuple

from pypto.errors import CompileError
from pypto.frontend.dtypes import FLOATS, INTEGERS
from pypto.frontend.ops.creation import fill_, full
from pypto.frontend.ops.indexed import gather, scatter_
from pypto.frontend.ops.operands import number
from pypto.frontend.ops.reshape import unsqueeze, without_axes
from pypto.frontend.ops.views import move, window, write
from pypto.frontend.scalar import SymbolicScalar, is_integer, to_expr
from pypto.frontend.storage import Storage
from pypto.frontend.tensor import Tensor, operand, operation
from pypto.frontend.trace import current
from pypto.lowering.analysis.index_expr import ONE, ZERO, Expr, Index, maximum, minimum


class _Box(NamedTuple):
    offsets: list[Expr]
    shape: list[Expr]
    indexed: list[int]
    """The axes that an integer picks from."""


def _is_everything(key: Any) -> bool:
    if isinstance(key, tuple):
        return all(map(_is_everything, key))
    return key is ... or (isinstance(key, slice) and key.start is None and key.stop is None and key.step is None)


def _is_gather(key: Any) -> bool:
    return isinstance(key, slice) and isinstance(key.stop, Tensor)


def _position(value: Any, size: Expr) -> Expr:
    if isinstance(value, Tensor | float):
        raise CompileError(f"an index is an int, a symbolic scalar or a slice, not {value}; see pypto.index_select")
    position = to_expr(value, "an index")
    return position + size if not isinstance(value, SymbolicScalar) and position.surely_at_most(-1) else position


def _box(tensor: Storage, key: Any) -> _Box:
    items = list(key) if isinstance(key, tuple) else [key]
    ellipses = [position for position, item in enumerate(items) if item is ...]
    if len(ellipses) > 1 or len(items) - len(ellipses) > tensor.rank:
        raise CompileError(f"{tensor} takes at most {tensor.rank} indices and one `...`, but has {len(items)}")
    gap = ellipses[0] if ellipses else len(items)
    items[gap : gap + 1] = [slice(None)] * (tensor.rank - len(items) + len(ellipses))
    box = _Box([], [], [])
    for axis, (item, size) in enumerate(zip(items, tensor.shape, strict=True)):
        if not isinstance(item, slice):
            start, length = _position(item, size), ONE
            box.indexed.append(axis)
        elif item.step is not None and to_expr(item.step, "a step") != 1:
            raise CompileError(f"the step of a slice must be 1, not {item.step}; see pypto.gathermask")
        else:
            start = ZERO if item.start is None else _position(item.start, size)
            if start.surely_at_most(-1) and not isinstance(item.start, SymbolicScalar):
                start = ZERO
            length = maximum((size if item.stop is None else _position(item.stop, size)) - start, 0)
        box.offsets.append(start)
        box.shape.append(length)
    return box


def _check_indices(tensor: Storage, box: _Box, count: Index = 1) -> None:
    trace = current()
    for axis in box.indexed:
        index, size = box.offsets[axis], tensor.shape[axis]
        if trace.scope.parent is None and count == 1 and (index.surely_at_most(-1) or index.surely_at_least(size)):
            raise CompileError(f"index {index} is out of range for {tensor.axis_name(axis)}, whose size is {size}")
        trace.check_range(index, count, size, tensor.axis_name(axis))


@operation
def __getitem__(tensor: Tensor, key: Any) -> Any:
    source = operand(tensor)
    if not isinstance(key, tuple) and _is_everything(key):
        return tensor
    if _is_gather(key):
        return gather(tensor, key.start or 0, key.stop)
    box = _box(source, key)
    _check_indices(source, box)
    if len(box.indexed) == source.rank and source.dtype not in FLOATS:
        return SymbolicScalar(source.load(box.offsets))
    part = window(source, tuple(box.shape), box.offsets, checked=box.indexed)
    return without_axes(part, box.indexed) if box.indexed else part


@operation
def __setitem__(tensor: Tensor, key: Any, value: Any) -> None:
    if _is_everything(key):
        if isinstance(value, Tensor):
            move(tensor, value)
        else:
            fill_(tensor, value)
        return
    if _is_gather(key):
        scatter_(tensor, key.start or 0, key.stop, value)
        return
    target = operand(tensor)
    box = _box(target, key)
    if not isinstance(value, Tensor):
        if len(box.indexed) == target.rank and target.dtype in INTEGERS and is_integer(scalar := number(value)):
            _check_indices(target, box)
            target.store(to_expr(scalar), box.offsets)
            return
        value = full(box.shape, value, target.dtype)
    if operand(value).rank == target.rank - len(box.indexed):
        for axis in box.indexed:
            value = unsqueeze(value, axis)
    while operand(value).rank < target.rank and box.shape[target.rank - operand(value).rank - 1] == 1:
        value = unsqueeze(value, 0)
    if box.indexed:
        _check_indices(target, box, minimum(1, *operand(value).valid))
    write("a write to a slice", value, box.offsets, tensor)
