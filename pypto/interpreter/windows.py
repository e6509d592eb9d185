"""Views of GM, and which of its bytes a transfer touches."""

from __future__ import annotations

import math
from operator import mul
from typing import NamedTuple

import numpy as np
from xdsl.interpreter import Interpreter, InterpreterFunctions, register_impls

from pypto.dialects import pto
from pypto.errors import CompileError, OutOfBoundsError
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.buffer import Allocation, Array, Pointer
from pypto.interpreter.extents import Offsets, Strided, strided
from pypto.interpreter.semantics.effect import require_not_empty
from pypto.interpreter.tiles import Tile

COMBINERS = {pto.ScatterAtomic.ADD: np.add, pto.ScatterAtomic.MAX: np.maximum, pto.ScatterAtomic.MIN: np.minimum}


class View(NamedTuple):
    """The value of a tensor view or of a window. The offset and the strides count elements."""

    allocation: Allocation
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def disagreement(window: View, tile: Tile) -> str:
    return f"the window is {pto.shape_text(window.shape)}, but the tile's valid region is {pto.shape_text(tile.shape)}"


def corner_for(window: View, tile: Tile) -> View:
    """The part of a window with room to spare that the valid region fills. Any other window, as it is."""
    *leading, rows, cols = (1, 1, *window.shape)
    if len(window.shape) < 2 or math.prod(leading) != 1 or rows < tile.shape[0] or cols < tile.shape[1]:
        return window
    return window._replace(shape=(*window.shape[:-2], *tile.shape))


def window_pattern(window: View, tile: Tile, itemsize: int) -> Strided:
    """The bytes of a window, once it is known to suit the tile. Leading axes fold into rows."""
    require_not_empty(tile)
    *leading, cols = window.shape or (1,)
    if (math.prod(leading), cols) != tile.shape or min(leading, default=1) < 0:
        raise CompileError(disagreement(window, tile))
    axes = [(size, stride) for size, stride in zip(window.shape, window.strides, strict=True)]
    along_rows = tile.layout.is_row_contiguous
    size, stride = axes[-1] if along_rows else next((axis for axis in axes[-2::-1] if axis[0] > 1), (1, 1))
    if size > 1 and stride != 1:
        raise CompileError(
            f"each {'row' if along_rows else 'column'} is contiguous in the tile, so it must be in GM too, "
            f"but the window's strides are {list(window.strides)}"
        )
    # A window far outside any array must not be laid out before it is refused.
    if (span := sum(abs(stride) * (size - 1) for size, stride in axes)) * itemsize >= 2**62:
        raise OutOfBoundsError(f"this window spans {span} elements of {window.allocation.name}")
    return strided(window.shape, tuple(stride * itemsize * (size > 1) for size, stride in axes), itemsize)


def _boxed_pattern(window: View, tile: Tile, itemsize: int) -> Strided:
    """The bytes of a window in NZ order, with its axes in the order of the tile's cells."""
    (across, down, high, wide), (*_, column, row, line, cell) = window.shape[-4:], window.strides
    if (row, line, cell) != (high * wide, wide, 1) or (down * high, across * wide) != tile.shape:
        raise CompileError(f"{disagreement(window, tile)}; in NZ order it needs that many whole, dense boxes")
    require_not_empty(tile)
    return strided((down, high, across, wide), tuple(step * itemsize for step in (row, line, column, cell)), itemsize)


def loaded_pattern(op: pto.TLoadOp, window: View, tile: Tile) -> Strided:
    return (_boxed_pattern if op.is_boxed else window_pattern)(window, tile, tile.dtype.itemsize)


def locate(
    op: pto.MGatherOp | pto.MScatterOp, window: View, indices: Array, itemsize: int
) -> tuple[Offsets, Array | slice]:
    """The elements of GM that an indexed transfer touches, and which cells of its flattened tile take part."""
    at, size, mode = indices.astype(np.int64).ravel(), math.prod(window.shape), op.out_of_bounds.data
    cells: Array | slice = slice(None)
    if mode is pto.OutOfBounds.CLAMP:
        at = at.clip(0, size - 1)
    elif mode is pto.OutOfBounds.WRAP:
        at %= size
    elif mode is not pto.OutOfBounds.UNDEFINED:
        cells = (at >= 0) & (at < size)
        at = at[cells]
    for index in (int(at.min()), int(at.max())) if at.size else ():
        address = (window.offset + index) * itemsize
        window.allocation.check_bounds(address, address + itemsize, itemsize, f"uses index {index} to reach")
    return at + window.offset, cells


@register_impls
class ViewFunctions(InterpreterFunctions):
    @prepares(pto.AddPtrOp)
    def prepare_add_pointer(self, interpreter: Interpreter, op: pto.AddPtrOp) -> Runner:
        return lambda pointer, offset: Pointer(pointer.allocation, pointer.offset + offset)

    @prepares(pto.MakeTensorViewOp)
    def prepare_view(self, interpreter: Interpreter, op: pto.MakeTensorViewOp) -> Runner:
        rank = len(op.shape)

        def run(pointer: Pointer, *numbers: int) -> View:
            sum(numbers)  # Trips over poison.
            return View(*pointer, numbers[:rank], numbers[rank:])

        return run

    @prepares(pto.PartitionViewOp)
    def prepare_window(self, interpreter: Interpreter, op: pto.PartitionViewOp) -> Runner:
        rank = len(op.sizes)

        def run(view: View, *numbers: int) -> View:
            allocation, offset, _, strides = view
            sum(numbers)  # Trips over poison.
            return View(allocation, sum(map(mul, numbers, strides), offset), numbers[rank:], strides)

        return run

    @prepares(pto.GetTensorViewDimOp)
    def prepare_view_dim(self, interpreter: Interpreter, op: pto.GetTensorViewDimOp) -> Runner:
        def run(view: View, axis: int) -> int:
            if not 0 <= axis < len(view.shape):
                raise OutOfBoundsError(f"a view of rank {len(view.shape)} has no axis {axis}")
            return view.shape[axis]

        return run
