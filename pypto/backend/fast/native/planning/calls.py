"""Instructions that are a routine of their own: copies between layouts, products, and single elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pypto.backend.fast.native.machine import Machine
from pypto.backend.fast.native.planning.forwarding import FactorCopy, Source
from pypto.backend.fast.native.planning.places import NotNative, Places, step_of
from pypto.backend.fast.native.planning.pointwise import moved_parts
from pypto.backend.fast.native.planning.steps import Address, Atom, Call, Invocation, Occurrence, TileValue
from pypto.backend.fast.native.routines.copies import Copy, Gather, TransposingCopy
from pypto.backend.fast.native.routines.numbers import Element
from pypto.backend.fast.native.routines.products import Product, scratch_bytes
from pypto.backend.fast.native.routines.routine import LANES
from pypto.backend.fast.native.routines.small import ElementAccess, IndicesFit
from pypto.dialects import pto, pypto
from pypto.dialects.elements import numpy_dtype

_BOX_BYTES = LANES * pto.BLOCK_BYTES
_ONCE = 1, 0, 0
_BYTES_IN_A_NANOSECOND = 16
_PRODUCTS_IN_A_NANOSECOND = 64


def plan_call(occurrence: Occurrence, p: Places, machine: Machine, room: dict[str, int]) -> Call:
    op, values = occurrence.op, occurrence.operands
    types = [pto.tile_type(value) for value in op.operands if isinstance(value.type, pto.TileBufType)]
    nanoseconds = min((type.size_bytes for type in types), default=0) // _BYTES_IN_A_NANOSECOND
    match op:
        case pto.TLoadOp():
            work = [_transfer(p, values[0], values[1], loads=True, is_boxed=op.is_boxed)]
        case pto.TStoreOp() if op.route[0] is not pto.Space.ACC and op.atomic.data is pto.AtomicType.NONE:
            work = [_transfer(p, values[-1], values[0], loads=False, is_boxed=False)]
        case pto.OnChipMove() if op.route[0] is not pto.Space.ACC and types[0].element_type == types[-1].element_type:
            src, _, dst = moved_parts(op, values, p)
            work = [_copy(p, src, dst)]
            if (source := _factor_source(p, src, dst)) is not None:
                return FactorCopy([occurrence], p.s.all(*p.conditions), work, nanoseconds, source=source)
        case pto.TTransOp():
            src, dst = values[0], p.corner(values[-1], values[0].cols, values[0].rows)
            work = [_copy(p, src, _transposed(dst))]
        case pto.TConcatOp():
            lhs, rhs, dst = values
            p.require(p.s.equal(lhs.rows, rhs.rows))
            p.require_valid(dst, lhs.rows, p.s.add(lhs.cols, rhs.cols))
            work = [_copy(p, x, p.part(dst, 0, col, x.rows, x.cols)) for x, col in ((lhs, 0), (rhs, lhs.cols))]
        case pto.Product() if not isinstance(op, pto.ScaledProduct):
            lhs, rhs = map(pto.tile_type, op.factors())
            needed = scratch_bytes(machine, lhs.rows, lhs.cols)
            if needed[0] > room["widened left"] or needed[1] > room["widened right"]:
                raise NotNative
            work, nanoseconds = [_product(p, op, values)], lhs.rows * lhs.cols * rhs.cols // _PRODUCTS_IN_A_NANOSECOND
        case pto.TGatherOp() if op.indices is not None and types[0].element_type == types[-1].element_type:
            work = [_gather(p, (*p.pointer(values[0]), types[0].size_bytes, 0), values[1], values[-1])]
        case pto.MGatherOp() if op.out_of_bounds.data is pto.OutOfBounds.UNDEFINED:
            work = [_gather(p, (values[0].base, 0, values[0].size, values[0].offset), values[1], values[-1])]
        case pto.ScalarAccess():
            work, nanoseconds = [_element_access(p, op, values, occurrence.results or ())], 4
        case pypto.CheckIndicesOp() if isinstance(tile := values[0], TileValue) and types[0].is_row_major:
            arguments = tile.rows, tile.cols, *p.pointer(tile), p.strides(tile)[0], values[1]
            work = [Invocation(IndicesFit(Element.of(tile.layout.dtype)), arguments)]
        case _:
            raise NotNative
    return Call([occurrence], p.s.all(*p.conditions), [*p.checks, *work], nanoseconds)


def _transposed(tile: TileValue) -> TileValue:
    layout = tile.layout._replace(rows=tile.layout.cols, cols=tile.layout.rows)
    return tile._replace(rows=tile.cols, cols=tile.rows, layout=layout)


def _copy(p: Places, src: TileValue, dst: TileValue) -> Invocation:
    by_rows, size = src.layout.is_row_contiguous, src.layout.dtype.itemsize
    count, length = (src.rows, src.cols) if by_rows else (src.cols, src.rows)
    sides = *p.lines(src, by_rows), *p.lines(dst, dst.layout.is_row_contiguous)
    if by_rows != dst.layout.is_row_contiguous:
        return Invocation(TransposingCopy(size), (count, length, *sides))
    is_in_boxes = sides[3] == sides[8] == pto.BLOCK_BYTES
    return Invocation(Copy(is_in_boxes), (count, p.s.mul(length, size), *sides, *_ONCE))


def _factor_source(p: Places, src: TileValue, dst: TileValue) -> Source | None:
    by_rows, space = src.layout.is_row_contiguous, dst.layout.space
    lines, is_transposed = p.lines(src, by_rows), by_rows != dst.layout.is_row_contiguous
    if space not in (pto.Space.LEFT, pto.Space.RIGHT) or dst.is_mutable or lines[3] != pto.BLOCK_BYTES:
        return None
    if is_transposed and (space == pto.Space.LEFT or src.layout.dtype.itemsize > 2 or lines[2] != _BOX_BYTES):
        return None
    return Source(lines, is_transposed)


def _transfer(p: Places, window: Address, tile: TileValue, loads: bool, is_boxed: bool) -> Invocation:
    s, size, by_rows = p.s, tile.layout.dtype.itemsize, tile.layout.is_row_contiguous
    planes: tuple[Atom, Atom] = 1, 0
    run_stride: Atom = pto.BLOCK_BYTES
    if is_boxed:
        (across, down, high, wide), (column, row, line, cell) = window.shape[-4:], window.strides[-4:]
        per_run = pto.BLOCK_BYTES // size
        p.require(*map(s.equal, (high, wide, row, line, cell), (LANES, per_run, LANES * per_run, per_run, 1)))
        p.require_valid(tile, s.mul(down, LANES), s.mul(across, per_run))
        (count, stride), length, run_stride = (tile.rows, run_stride), tile.cols, s.mul(column, size)
        axes = [(across, run_stride), (down, LANES * pto.BLOCK_BYTES), (LANES * per_run, size)]
    else:
        leading, last = p.axes_of(window, size)
        if len(leading) > 1 + by_rows:
            raise NotNative
        planes, inner = [planes, *leading][-2:]
        p.require_valid(tile, s.mul(planes[0], inner[0]), last[0])
        (count, stride), (length, step) = (inner, last) if by_rows else (last, inner)
        p.require(s.either(s.equal(step, size), s.equal(length, 1)))
        axes = [planes, (count, stride), (length, size)]
    if (row_step := step_of(tile.layout.rows)) is None and planes[0] != 1:
        raise NotNative
    in_gm = *p.checked_start(window, size, axes), s.mul(stride, LANES), stride, run_stride
    sides = [(in_gm, planes[1]), (p.lines(tile, by_rows), 0 if planes[0] == 1 else s.mul(count, row_step or 0))]
    (source, source_step), (target, target_step) = sides if loads else sides[::-1]
    repeats = planes[0], source_step, target_step
    return Invocation(Copy(is_in_boxes=False), (count, s.mul(length, size), *source, *target, *repeats))


def _gather(p: Places, table: Sequence[Atom], indices: TileValue, dst: TileValue) -> Invocation:
    p.require_valid(indices, dst.rows, dst.cols)
    sides: list[Atom] = []
    for tile in (indices, dst):
        down, across = p.strides(tile)
        if across != LANES * tile.layout.dtype.itemsize:
            raise NotNative
        sides += *p.pointer(tile), down
    routine = Gather(dst.layout.dtype.itemsize, Element.of(indices.layout.dtype))
    return Invocation(routine, (dst.rows, dst.cols, *table, *sides))


def _product(p: Places, op: pto.Product, values: Sequence[TileValue]) -> Invocation:
    tiles = dict(zip((field for field, _ in op.get_irdl_definition().operands), values, strict=True))
    lhs, element = tiles["lhs"], Element.of(tiles["lhs"].layout.dtype)
    m, k, n = lhs.rows, lhs.cols, tiles["rhs"].cols
    rhs, dst = p.corner(tiles["rhs"], k, n), p.part(tiles["dst"], 0, 0, m, n)
    columns = p.lines(rhs, by_rows=False)
    if not element.kind or columns[3] != pto.BLOCK_BYTES or rhs.layout.cols.box != LANES:
        raise NotNative
    addend = result = *p.pointer(dst), *p.strides(dst)
    if "acc" in tiles:
        addend = *p.pointer(acc := p.part(tiles["acc"], 0, 0, m, n)), *p.strides(acc)
    elif "bias" in tiles:
        addend = *p.pointer(bias := p.corner(tiles["bias"], 1, n)), 0, p.strides(bias)[1]
    room = p.arena, p.starts["widened left"], p.arena, p.starts["widened right"]
    adds = int("acc" in tiles or "bias" in tiles)
    return Invocation(Product(element), (m, k, n, *p.lines(lhs, by_rows=True), *columns, *result, *addend, adds, *room))


def _element_access(p: Places, op: pto.ScalarAccess, values: Sequence[Any], results: Sequence[Any]) -> Invocation:
    if isinstance(op, pto.TSetValOp):
        (index, scalar, memory), type = values, op.scalar.type
    else:
        (memory, index, scalar), type = (*values, *results), (*op.operands, *op.results)[-1].type
    element = Element.of(numpy_dtype(pto.element_type(op.subject())))
    if not element.kind:
        raise NotNative
    if results:
        # A byte may be read as a signless number, whatever the sign of the elements.
        element = Element.of(numpy_dtype(type))
    if isinstance(memory, TileValue):
        size = memory.layout.rows.size * memory.layout.cols.size * element.bits // 8
        arguments = *p.pointer(memory), size, index
    else:
        arguments = memory.base, 0, memory.size, p.s.add(memory.offset, index)
    return Invocation(ElementAccess(element, writes=not results), (*arguments, scalar))
