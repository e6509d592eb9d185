"""A matrix product of tiles in any buffers, in blocks that fit the room that the declared tiles leave."""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

from xdsl.dialects.builtin import bf16, f16, f32, i8, i32
from xdsl.ir import Attribute, SSAValue

from pypto.assembly.model import Op
from pypto.assembly.tiles import Tile
from pypto.assembly.translation.emitter import Region
from pypto.assembly.translation.moves import Place, copy, cube_type, cube_unit, in_gm
from pypto.assembly.translation.operands import require_dtype, require_same_dtype, require_shape
from pypto.assembly.translation.storage import Storage, footprint
from pypto.dialects import pto
from pypto.dialects.elements import size_of
from pypto.lowering.analysis.index_expr import round_up

_MAT, _LEFT, _RIGHT, _ACC = pto.Space.MAT, pto.Space.LEFT, pto.Space.RIGHT, pto.Space.ACC
_AXES = {_LEFT: "mk", _RIGHT: "kn", _ACC: "mn"}


class _Block(NamedTuple):
    start: int
    size: int


def multiply(op: Op, storage: Storage) -> None:
    dst, lhs, rhs = op["dst"], op["src1"], op["src2"]
    require_dtype(op, "src1", pto.TMatmulOp.dtypes(storage.emitter.target.arch))
    require_same_dtype(op, "src1", "src2")
    require_dtype(op, "dst", [i32] if lhs.element == i8 else [f32, f16, bf16])
    if min(len(lhs.shape), len(rhs.shape)) < 2 or lhs.shape[-1] != rhs.shape[-2]:
        raise op.error(f"needs the shapes (M, K) and (K, N) with one K, but has {lhs} and {rhs}")
    batches = {tile.shape[0] for tile in (lhs, rhs) if len(tile.shape) == 3}
    if len(batches) > 1:
        raise op.error(f"needs one batch size, but has {lhs} and {rhs}")
    require_shape(op, "dst", (*batches, lhs.shape[-2], rhs.shape[-1]))
    _Product(op, storage, dst, lhs, rhs).emit(max(batches, default=1))


class _Product:
    def __init__(self, op: Op, storage: Storage, dst: Tile, lhs: Tile, rhs: Tile):
        self._storage, self._emitter, self._accumulates = storage, storage.emitter, op.get("accumulate", False)
        self._tiles = {_LEFT: lhs, _RIGHT: rhs, _ACC: dst}
        self._elements = {_LEFT: lhs.element, _RIGHT: lhs.element, _ACC: i32 if lhs.element == i8 else f32}
        self._extents = {"m": lhs.shape[-2], "k": lhs.shape[-1], "n": rhs.shape[-1]}
        self._unit = cube_unit(_LEFT, lhs.element)
        self._places = {space: self._reach(space) for space in _AXES}
        self._sizes = self._block_sizes()

    def _reach(self, space: pto.Space) -> Place:
        """The operand where the cube can get at it: in its own buffer, in L1 if it is a factor, or else in GM."""
        tile = self._tiles[space]
        place = self._storage[tile]
        if _is_in(place, space) or (space is not _ACC and _is_in(place, _MAT)):
            return place
        if space is not _ACC:
            return in_gm(self._emitter, place, space.value, tile.size)
        result = self._emitter.workspace("product", "product", tile.element, tile.size)
        if self._accumulates:
            copy(self._emitter, place, result, tile.element, tile.size)
        return result

    def _type(self, space: pto.Space, element: Attribute, rows: int, cols: int) -> pto.TileBufType:
        padded = round_up(rows, self._unit), round_up(cols, self._unit)
        return cube_type(space, element, *padded, self._emitter.target.arch).replace(valid=(rows, cols))

    def _block_sizes(self) -> dict[str, int]:
        """An operand that is already in its buffer is taken whole. Other axes are halved until all else fits."""
        unit = self._unit
        staged = [space for space in _AXES if not _is_in(self._places[space], space)]
        loaded = [space for space in (_LEFT, _RIGHT) if isinstance(self._places[space], Region)]
        whole = {axis for space in _AXES if space not in staged for axis in _AXES[space]}
        sizes = {axis: min(extent, pto.MAX_EXTENT // unit * unit) for axis, extent in self._extents.items()}
        for memory, spaces in (*((space, [space]) for space in staged), (_MAT, loaded)):
            while self._storage.free_bytes(memory) < sum(
                footprint(self._type(memory, self._elements[space], *(sizes[axis] for axis in _AXES[space])))
                for space in spaces
            ):
                axes = [axis for space in spaces for axis in _AXES[space] if axis not in whole and sizes[axis] > unit]
                if not axes:
                    break  # The allocator will say what does not fit.
                largest = max(axes, key=sizes.__getitem__)
                sizes[largest] = round_up(sizes[largest] // 2, unit)
        return sizes

    def _blocks(self, axis: str) -> list[_Block]:
        extent, size = self._extents[axis], self._sizes[axis]
        return [_Block(start, min(size, extent - start)) for start in range(0, extent, size)]

    def emit(self, batches: int) -> None:
        emitter, dst, result = self._emitter, self._tiles[_ACC], self._places[_ACC]
        for batch, rows, cols in product(range(batches), self._blocks("m"), self._blocks("n")):
            if isinstance(result, Region):
                acc = emitter.declare(self._type(_ACC, self._elements[_ACC], rows.size, cols.size))
            else:
                acc = result
            for depth in self._blocks("k"):
                factors = self._factor(_LEFT, batch, rows, depth), self._factor(_RIGHT, batch, depth, cols)
                continues = depth.start or (self._accumulates and acc is result)
                emitter.run(pto.TMatmulAccOp(acc, *factors, acc) if continues else pto.TMatmulOp(*factors, acc))
            if isinstance(result, Region):
                emitter.store(acc, *self._locate(result, _ACC, batch, rows, cols), add=self._accumulates)
        if isinstance(result, Region):
            copy(emitter, result, self._storage[dst], dst.element, dst.size)

    def _factor(self, space: pto.Space, batch: int, rows: _Block, cols: _Block) -> SSAValue:
        emitter, place, element = self._emitter, self._places[space], self._elements[space]
        if isinstance(place, Region):
            source, corner = emitter.declare(self._type(_MAT, element, rows.size, cols.size)), (0, 0)
            region, pitch = self._locate(place, space, batch, rows, cols)
            emitter.load(region, source, pitch)
        elif _is_in(place, space):
            return place
        else:
            source, corner = place, (rows.start, cols.start)
        factor = emitter.declare(self._type(space, element, rows.size, cols.size))
        emitter.run(pto.TExtractOp(source, *map(emitter.index, corner), factor))
        return factor

    def _locate(self, whole: Region, space: pto.Space, batch: int, rows: _Block, cols: _Block) -> tuple[Region, int]:
        """Where a block of an operand starts, and the pitch of its rows."""
        tile = self._tiles[space]
        height, pitch = (self._extents[axis] for axis in _AXES[space])
        row = rows.start + (batch * height if tile.size > height * pitch else 0)
        return whole.after((row * pitch + cols.start) * size_of(tile.element)), pitch


def _is_in(place: Place, space: pto.Space) -> bool:
    return not isinstance(place, Region) and pto.tile_type(place).space is space
