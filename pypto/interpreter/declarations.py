"""The ops that declare tiles and local arrays, and that name a tile's bytes in other ways."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from xdsl.interpreter import Interpreter, register_impls
from xdsl.ir import OpResult

from pypto.dialects import pto
from pypto.errors import CapacityError, CompileError, OutOfBoundsError
from pypto.interpreter.base import Runner, prepares
from pypto.interpreter.chip import ChipFunctions
from pypto.interpreter.layouts import Layout
from pypto.interpreter.on_chip import OnChipMemory
from pypto.interpreter.ordering import describe
from pypto.interpreter.poison import Poison
from pypto.interpreter.tiles import Tile, TileHandle, describe_tile
from pypto.target import Target


def valid_region(type: pto.TileBufType, rows: int, cols: int) -> tuple[int, int]:
    """The type's valid region, with `rows` and `cols` for its `?` extents."""
    static_rows, static_cols = type.valid
    rows, cols = rows if static_rows is None else static_rows, cols if static_cols is None else static_cols
    if not (0 <= rows <= type.rows and 0 <= cols <= type.cols):
        raise OutOfBoundsError(f"the valid region {rows}x{cols} does not fit in a tile of {type.rows}x{type.cols}")
    return rows, cols


def inherited(valid: tuple[int, int], old: pto.TileBufType, new: pto.TileBufType) -> tuple[int, int]:
    """The valid region of an alias: the source's elements if they still form a box, and otherwise all."""
    rows, cols = valid
    if new.shape == old.shape:
        return rows, cols
    if valid != old.shape:
        if 1 in old.shape and 1 in new.shape and old.element_bytes == new.element_bytes:
            return (1, rows * cols) if new.rows == 1 else (rows * cols, 1)
        if old.rows == new.rows and old.is_row_major and new.is_row_major:
            return rows, cols * old.element_bytes // new.element_bytes
    return new.shape


def checked_index(op: pto.ArrayGet | pto.ArraySet, indices: tuple[int, ...]) -> tuple[int, ...]:
    assert isinstance(op.array.type, pto.ArrayType)
    if not all(0 <= index < size for index, size in zip(indices, op.array.type.shape, strict=True)):
        raise OutOfBoundsError(f"index {list(indices)} is outside an array of shape {list(op.array.type.shape)}")
    return indices


def alias_runner(derive: Callable[..., Tile]) -> Runner:
    def run(handle: TileHandle, *numbers: Any) -> TileHandle:
        cache, key = handle.tile.memory.cache, (derive, handle.tile, numbers)
        return TileHandle(cache.get(key) or cache.setdefault(key, derive(handle.tile, *numbers)), handle.declaration)

    return run


def reinterpreted_layout(op: pto.Reinterpretation, source: Layout) -> Layout:
    layout = Layout.of(op.result.type)
    # A part of a larger tile keeps that tile's strides.
    return source._replace(dtype=layout.dtype) if layout[2:] == Layout.of(pto.tile_type(op.source))[2:] else layout


def reinterpret(op: pto.Reinterpretation, source: Tile) -> Tile:
    valid = valid_region(op.result.type, *inherited(source.shape, pto.tile_type(op.source), op.result.type))
    return source.memory.tile(reinterpreted_layout(op, source.layout), source.address, valid)


def cut(op: pto.SubTile, source: Tile, row: int, col: int, *valid: int) -> Tile:
    corners = zip(source.shape, (row, col), op.sizes, strict=True)
    extents = valid or [min(max(whole - start, 0), size) for whole, start, size in corners]
    return source.part(row, col, op.sizes).with_valid(*valid_region(op.result.type, *extents))


def _check_address(target: Target, declaration: OpResult, address: int) -> None:
    type, name = pto.tile_type(declaration), describe_tile(declaration)
    if address < 0 or address % pto.BLOCK_BYTES:
        raise CompileError(f"the address of {name} is {address}, but must be a multiple of {pto.BLOCK_BYTES} from 0 up")
    if (end := address + type.size_bytes) > (capacity := target.capacity(type.space.value)):
        raise CapacityError(f"{name} takes bytes {address}:{end} of {type.space}, whose capacity is {capacity} bytes")


def place_tile(memory: OnChipMemory, target: Target, declaration: OpResult, address: int, rows: int, cols: int) -> Tile:
    type = pto.tile_type(declaration)
    _check_address(target, declaration, address)
    return memory.tile(Layout.of(type), address, valid_region(type, rows, cols))


def declare(memory: OnChipMemory, target: Target, op: pto.AllocTileOp, numbers: tuple[int, ...]) -> TileHandle:
    """`numbers` are the address and the run-time extents."""
    # An op is slow to hash.
    if (tile := memory.cache.get(key := (id(op), numbers))) is None:
        extents = numbers[1:] or (0,)
        tile = memory.cache[key] = place_tile(memory, target, op.result, numbers[0], extents[0], extents[-1])
    return TileHandle(tile, op.result)


def set_valid_shape(type: pto.TileBufType, handle: TileHandle, rows: int, cols: int) -> None:
    handle.tile = handle.tile.with_valid(*valid_region(type, rows, cols))


@register_impls
class DeclarationFunctions(ChipFunctions):
    @prepares(pto.AllocTileOp)
    def prepare_alloc(self, interpreter: Interpreter, op: pto.AllocTileOp) -> Runner:
        if op.addr is None:
            raise CompileError(f"{describe_tile(op.result)} has no address; run pto-allocate first")
        chip = self.chip
        return lambda *numbers: declare(chip.core.memory, chip.target, op, numbers)

    @prepares(pto.SetValidShapeOp)
    def prepare_set_valid_shape(self, interpreter: Interpreter, op: pto.SetValidShapeOp) -> Runner:
        return partial(set_valid_shape, pto.tile_type(op.tile))

    @prepares(pto.Reinterpretation)
    def prepare_reinterpretation(self, interpreter: Interpreter, op: pto.Reinterpretation) -> Runner:
        return alias_runner(partial(reinterpret, op))

    @prepares(pto.SubTile)
    def prepare_sub_tile(self, interpreter: Interpreter, op: pto.SubTile) -> Runner:
        return alias_runner(partial(cut, op))

    @prepares(pto.DeclareArray)
    def prepare_array(self, interpreter: Interpreter, op: pto.DeclareArray) -> Runner:
        unwritten = Poison(f"it comes from unwritten elements of the array of {describe(op)}")
        return lambda: defaultdict(lambda: unwritten)

    @prepares(pto.ArrayGet)
    def prepare_array_get(self, interpreter: Interpreter, op: pto.ArrayGet) -> Runner:
        return lambda array, *indices: array[checked_index(op, indices)]

    @prepares(pto.ArraySet)
    def prepare_array_set(self, interpreter: Interpreter, op: pto.ArraySet) -> Runner:
        return lambda array, *args: array.__setitem__(checked_index(op, args[:-1]), args[-1])
