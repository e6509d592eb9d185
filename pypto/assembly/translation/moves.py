"""Copies between any two places, over the paths that the chip has."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, SSAValue

from pypto.assembly.translation.emitter import Emitter, Region, valid_shape
from pypto.dialects import pto
from pypto.dialects.elements import size_of, ui8
from pypto.lowering.analysis.index_expr import round_up

Place = SSAValue | Region
"""A tile whose valid region holds the data, or GM."""

_RELAY_BYTES = 8192


def vec_type(element: Attribute, rows: int, cols: int) -> pto.TileBufType:
    return pto.TileBufType.vec(element, rows, round_up(cols, pto.BLOCK_BYTES // size_of(element)), (rows, cols))


def cube_unit(space: pto.Space, element: Attribute) -> int:
    """What both extents of a matrix are padded to, so that the factors and the result of a product agree."""
    return 32 if size_of(element) == 1 or (space is pto.Space.ACC and element == i32) else 16


def cube_type(space: pto.Space, element: Attribute, rows: int, cols: int, arch: str) -> pto.TileBufType:
    unit = cube_unit(space, element)
    shape = round_up(rows, unit), round_up(cols, unit)
    if space is pto.Space.LEFT:
        return pto.TileBufType.left(element, *shape, (rows, cols), arch=arch)
    make = {pto.Space.MAT: pto.TileBufType.mat, pto.Space.RIGHT: pto.TileBufType.right}.get(space, pto.TileBufType.acc)
    return make(element, *shape, (rows, cols))


def reshaped(emitter: Emitter, place: Place, rows: int, cols: int) -> SSAValue | None:
    """The leading elements at `place` as a vec tile of this shape, if its bytes already lie that way."""
    if isinstance(place, Region) or (type := pto.tile_type(place)).space is not pto.Space.VEC:
        return None
    if type.valid == (rows, cols):
        return place
    wanted = vec_type(type.element_type, rows, cols)
    return emitter.reshape(place, wanted) if _is_dense(type) and _is_dense(wanted) else None


def _is_dense(type: pto.TileBufType) -> bool:
    return type.rows == 1 or type.valid[1] == type.cols


def copy(emitter: Emitter, src: Place, dst: Place, element: Attribute, count: int) -> None:
    """Copy the first `count` elements, in row-major order."""
    if not isinstance(src, Region) and not isinstance(dst, Region):
        if src is not dst and not _move_on_chip(emitter, src, dst, count):
            copy(emitter, in_gm(emitter, src, "relay", count), dst, element, count)
    elif not isinstance(src, Region):
        assert isinstance(dst, Region)
        for piece, region in _pieces(emitter, src, dst, count):
            emitter.store(piece, region)
    elif isinstance(dst, Region):
        step = min(count, _RELAY_BYTES // size_of(element))
        relay = emitter.declare(vec_type(element, 1, step))
        for start in range(0, count, step):
            offset, part = start * size_of(element), min(step, count - start)
            copy(emitter, src.after(offset), relay, element, part)
            copy(emitter, relay, dst.after(offset), element, part)
    elif pto.tile_type(dst).space in (pto.Space.LEFT, pto.Space.RIGHT):
        relay = emitter.declare(cube_type(pto.Space.MAT, element, *valid_shape(dst), emitter.target.arch))
        emitter.load(src, relay)
        emitter.run(pto.TMovOp(relay, dst))
    else:
        for piece, region in _pieces(emitter, dst, src, count):
            emitter.load(region, piece)


def in_gm(emitter: Emitter, place: Place, purpose: str, count: int) -> Region:
    """Where the data at `place` is, or a copy of it in the workspace for this purpose."""
    if isinstance(place, Region):
        return place
    element = pto.element_type(place)
    region = emitter.workspace(purpose, purpose, element, count)
    copy(emitter, place, region, element, count)
    return region


def _move_on_chip(emitter: Emitter, src: SSAValue, dst: SSAValue, count: int) -> bool:
    source, target = pto.tile_type(src), pto.tile_type(dst)
    rows, cols = valid_shape(src)
    if source.space is target.space is pto.Space.VEC:
        form = (rows, cols) if rows * cols == count and source.valid == target.valid else (1, count)
        ends = [reshaped(emitter, end, *form) for end in (src, dst)]
        if None not in ends:
            emitter.run(pto.TMovOp(*ends))
        return None not in ends
    path = pto.PATHS.get((source.space, target.space))
    if (
        path is None
        or path.a5_only
        or rows * cols != count
        or (source.shape, source.valid) != (target.shape, target.valid)
    ):
        return False
    emitter.run(pto.TMovOp(src, dst))
    return True


def _pieces(emitter: Emitter, tile: SSAValue, region: Region, count: int) -> Iterator[tuple[SSAValue, Region]]:
    """The rectangles that make up the first `count` elements of `tile`, each with its place in `region`."""
    type = pto.tile_type(tile)
    if type.space is not pto.Space.VEC:
        yield emitter.reshape(tile, type.replace(valid=(1, count))) if type.rows == 1 else tile, region
        return
    rows, cols = valid_shape(tile)
    if region.pointer.element != type.element_type:
        count, cols = count * type.element_bytes, cols * type.element_bytes
        tile = emitter.reshape(tile, vec_type(ui8, rows, cols))
    if (flat := reshaped(emitter, tile, 1, count)) is not None:
        yield flat, region
        return
    whole_rows, rest = divmod(count, cols)
    row_bytes = cols * pto.tile_type(tile).element_bytes
    for first in range(0, whole_rows, pto.MAX_EXTENT):
        yield emitter.rows(tile, first, min(pto.MAX_EXTENT, whole_rows - first)), region.after(first * row_bytes)
    if rest:
        yield emitter.rows(tile, whole_rows, 1, rest), region.after(whole_rows * row_bytes)
