"""Decides how each tile lies in memory, from the way that the program uses it, and keeps count of the bytes."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects.builtin import f32, i32
from xdsl.ir import Operation, SSAValue

from pypto.assembly.memory import Buffer
from pypto.assembly.model import Listing, Op, Release
from pypto.assembly.opcodes import Family
from pypto.assembly.tiles import Tile, as_matrix
from pypto.assembly.translation.emitter import Emitter
from pypto.assembly.translation.moves import Place, cube_type, cube_unit, vec_type
from pypto.dialects import pto
from pypto.errors import CapacityError
from pypto.lowering.analysis.index_expr import round_up
from pypto.lowering.scheduling.lifetimes import hold

_VEC, _MAT, _LEFT, _RIGHT, _ACC = pto.Space.VEC, pto.Space.MAT, pto.Space.LEFT, pto.Space.RIGHT, pto.Space.ACC
_ROW_WISE = (Family.COMPARE, Family.SELECT, Family.TRANSPOSE, Family.CONCAT, Family.TRIANGLE, Family.QUANTIZE)
_MOST_TILES_LISTED = 32


class Storage:
    """A tile is one dense row unless an op needs its rows, which are then padded to whole blocks or boxes.

    A tile in a cube buffer that cannot do what the program asks of it, such as storing from L0A, still takes its
    bytes there, but its data is kept in workspace.
    """

    def __init__(self, emitter: Emitter, listing: Listing, buffers: Sequence[Buffer]):
        self.emitter = emitter
        self._uses: dict[Tile, list[tuple[Op, str]]] = defaultdict(list)
        for op in listing.ops():
            for role, tile in op.tiles.items():
                self._uses[tile].append((op, role))
        self._shapes_with_rows = {tile.shape for op in listing.ops() if _needs_rows(op) for tile in op.tiles.values()}
        self._untyped = {access.op for buffer in buffers if buffer.is_untyped for access in buffer.accesses}
        released = (statement.tile for statement in listing.statements if isinstance(statement, Release))
        self._keys = {tile: key for key, tile in enumerate(released)}
        self._places: dict[Tile, Place] = {}
        self._live: dict[pto.Space, dict[Tile, SSAValue]] = defaultdict(dict)
        self._taken: dict[pto.Space, int] = defaultdict(int)
        self._first_overflow: Tile | None = None
        self.displaced: dict[pto.Space, tuple[Operation, Tile]] = {}
        """The first tile of each buffer whose data is in workspace, and its declaration."""

    def __getitem__(self, tile: Tile) -> Place:
        return self._places[tile]

    def free_bytes(self, space: pto.Space) -> int:
        return self.emitter.target.capacity(space.value) - self._taken[space]

    def declare(self, tile: Tile) -> None:
        type, is_resident = self._lay_out(tile)
        self._places[tile] = self._live[tile.space][tile] = value = self.emitter.declare(type, tile.name)
        assert isinstance(value.owner, pto.AllocTileOp)
        hold(value.owner, self._keys.get(tile))
        self._taken[tile.space] += footprint(type)
        if self._first_overflow is None and self.free_bytes(tile.space) < 0:
            self._first_overflow = tile
        if not is_resident:
            self.displaced.setdefault(tile.space, (value.owner, tile))
            self._places[tile] = self.emitter.workspace(tile, tile.name, tile.element, tile.size)

    def check_capacity(self) -> None:
        """Called once a run of declarations has ended, so that the error counts them all."""
        if self._first_overflow is not None:
            raise self._overflow(self._first_overflow)

    def release(self, tile: Tile) -> None:
        value = self._live[tile.space].pop(tile)
        self._taken[tile.space] -= footprint(pto.tile_type(value))
        self.emitter.release(value, self._keys[tile])

    def _lay_out(self, tile: Tile) -> tuple[pto.TileBufType, bool]:
        """The tile's type, and whether its data is there."""
        (rows, cols), uses, arch = as_matrix(tile.shape), self._uses[tile], self.emitter.target.arch
        if tile.space is _VEC:
            has_rows = cols > 1 and tile.shape in self._shapes_with_rows
            return vec_type(tile.element, *((rows, cols) if has_rows else (1, tile.size))), True
        matrix = cube_type(tile.space, tile.element, rows, cols, arch)
        assert matrix.box is not None
        row = matrix.replace(rows=1, cols=round_up(tile.size, matrix.box[1]), valid=(1, tile.size))
        if tile.space is _MAT:
            row = vec_type(tile.element, 1, tile.size).replace(space=_MAT)
        if any(op in self._untyped for op, _ in uses):
            return row, False
        if not uses or (tile.space is _MAT and not any(_feeds_cube(op) for op, _ in uses)):
            return row, True
        dtypes = (f32, i32) if tile.space is _ACC else pto.TMatmulOp.dtypes(arch)
        if len(tile.shape) == 2 and tile.element in dtypes and all(_can_serve(tile, *use) for use in uses):
            return matrix, True
        return row, False

    def _overflow(self, culprit: Tile) -> CapacityError:
        space, buffer = culprit.space, culprit.buffer_type.upper()
        capacity = self.emitter.target.capacity(space.value)
        sizes = {tile: footprint(pto.tile_type(value)) for tile, value in self._live[space].items()}
        tiles = sorted(sizes, key=lambda tile: -sizes[tile])
        lines = [
            f"the live tiles need {self._taken[space]} bytes of {buffer} ({space.value} memory), "
            f"which exceeds its capacity of {capacity} bytes"
        ]
        for tile in tiles[:_MOST_TILES_LISTED]:
            padded = " with padding" * (sizes[tile] > tile.size_bytes)
            lines.append(f"  {tile}: {sizes[tile]} bytes{padded}, declared at {tile.location}")
        if rest := tiles[_MOST_TILES_LISTED:]:
            lines.append(f"  {len(rest)} more: {sum(sizes[tile] for tile in rest)} bytes")
        cures = ["release a tile first"] * (len(tiles) > 1)
        if shape := self._shape_within(tiles[0], sizes[tiles[0]] + self.free_bytes(space)):
            cures.append(f"give '{tiles[0].name}' the shape {shape}")
        elif shape := self._shape_within(tiles[0], sizes[tiles[0]] * capacity // self._taken[space]):
            cures.append(f"give '{tiles[0].name}' the shape {shape} and shrink the others in proportion")
        lines.append(f"To fit, {' or '.join(cures) or 'choose a larger buffer'}.")
        return CapacityError("\n".join(lines), culprit.location)

    def _shape_within(self, tile: Tile, size: int) -> tuple[int, ...] | None:
        """The tile's shape, cut from its first axis on until it fits even with padding."""
        unit, arch = pto.ALIGNMENT[tile.space], self.emitter.target.arch
        is_dense = pto.tile_type(self._live[tile.space][tile]).rows == 1

        def needs(shape: Sequence[int]) -> int:
            rows, cols = as_matrix(shape)
            if is_dense:
                return round_up(rows * cols * tile.itemsize, unit)
            if tile.space is _VEC:
                return vec_type(tile.element, rows, cols).size_bytes
            return footprint(cube_type(tile.space, tile.element, rows, cols, arch))

        shape = list(tile.shape)
        for axis, extent in enumerate(tile.shape):
            extents = range(1, extent + 1)
            fitting = bisect_right(extents, size, key=lambda n: needs([*shape[:axis], n, *shape[axis + 1 :]]))
            shape[axis] = max(fitting, 1)
            if fitting:
                return tuple(shape)
        return None


def footprint(type: pto.TileBufType) -> int:
    return round_up(type.size_bytes, pto.ALIGNMENT[type.space])


def _needs_rows(op: Op) -> bool:
    family = op.opcode.family
    if family is Family.REDUCE:
        return op.get("axis") is not None
    if family in (Family.ELEMENTWISE, Family.BROADCAST):
        return any(1 < tile.size < op["dst"].size for tile in op.tiles.values())
    return family in _ROW_WISE


def _feeds_cube(op: Op) -> bool:
    is_copy = op.opcode.family is Family.COPY
    return op.opcode.family is Family.MATMUL or (is_copy and op["dst"].space in (_LEFT, _RIGHT))


def _can_serve(tile: Tile, op: Op, role: str) -> bool:
    """Whether a tile that lies in boxes in its cube buffer can be this operand, with staging if need be."""
    family = op.opcode.family
    moved = op.get("size", op["src"].size_bytes if family is Family.COPY else tile.size_bytes)
    if moved != tile.size_bytes:
        return False
    if tile.space is _MAT:
        return True
    if round_up(max(tile.shape), cube_unit(tile.space, tile.element)) > pto.MAX_EXTENT:
        return False
    instruction = op.opcode.instruction
    reads = role != "dst" or op.get("accumulate") or (instruction and (instruction.READS_DST or instruction.PARTIAL))
    is_product = family is Family.MATMUL and all(len(other.shape) == 2 for other in op.tiles.values())
    if tile.space is _ACC:
        is_padded_alike = is_product and cube_unit(_LEFT, op["src1"].element) == cube_unit(_ACC, tile.element)
        return role != "dst" or is_padded_alike
    return not reads or (is_product and role == ("src1" if tile.space is _LEFT else "src2"))
