"""When each address-less tile holds data, on a timeline that gives every op two moments: it reads, then writes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr, UnitAttr, i64
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from pypto.dialects import pto
from pypto.dialects.annotations import NAME
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.scheduling.flow import may_repeat, origins, rare_region, tile_inputs
from pypto.lowering.scheduling.packing import Request

HELD = "pypto.held"
"""On a `pto.alloc_tile`: it takes its bytes from here on, used or not. A number lets `RELEASES` end that."""
RELEASES = "pypto.releases"
"""On any op: the numbers of the held tiles whose bytes are free from this op on."""


def hold(tile: pto.AllocTileOp, key: int | None = None) -> None:
    """Keep `tile` from its declaration to the function's end, or to the `release` of `key`."""
    tile.attributes[HELD] = UnitAttr() if key is None else IntegerAttr(key, i64)


def release(key: int, before: Operation) -> None:
    before.attributes[RELEASES] = ArrayAttr((*_released_by(before), IntegerAttr(key, i64)))


@dataclass(eq=False)
class Span:
    """The moments of one block, or of an op with all its blocks."""

    parent: Span | None
    start: int
    end: int = 0
    loop: Operation | None = None
    """The loop that repeats this, if it is the whole of one."""
    op: Operation | None = None
    is_rare: bool = False
    contents: list[Span | pto.Instruction] = field(default_factory=list)
    declares: bool = False
    """Whether a buffer is declared anywhere in it."""

    @property
    def scope(self) -> Span:
        """The innermost loop around this, or else the whole timeline."""
        span = self
        while span.loop is None and span.parent is not None:
            span = span.parent
        return span

    def contains(self, other: Span) -> bool:
        return self.start <= other.start and other.end <= self.end


class Access(NamedTuple):
    op: Operation
    tile: SSAValue
    moment: int
    span: Span


@dataclass(eq=False)
class Buffer:
    op: pto.AllocTileOp
    declared: int
    home: Span
    """Where each run starts with fresh contents."""
    start: int = 0
    end: int = 0
    accesses: list[Access] = field(default_factory=list)
    pipes: list[pto.Pipe] = field(default_factory=list)
    """Of the instructions among its accesses."""
    partners: list[Buffer] = field(default_factory=list)
    """Buffers that this one may overwrite in place, or be overwritten by."""

    @property
    def type(self) -> pto.TileBufType:
        return pto.tile_type(self.op.results[0])

    @cached_property
    def size(self) -> int:
        """In units of its memory's alignment."""
        return -(-self.type.size_bytes // pto.ALIGNMENT[self.type.space])

    @cached_property
    def is_handed_over(self) -> bool:
        return len(set(self.pipes)) > 1

    @property
    def gains_from(self) -> Span | None:
        """The loop whose unrolling would give this more slots, to some purpose."""
        scope = self.home.scope
        return (
            scope if self.is_handed_over and isinstance(scope.loop, scf.ForOp) and self.declared > scope.start else None
        )

    def cover(self, span: Span) -> None:
        self.start, self.end = min(self.start, span.start), max(self.end, span.end)

    def request(self) -> Request[Buffer]:
        return Request(self, self.size, self.start, self.end, self.partners)


def tile_name(op: Operation) -> str:
    name = op.attributes.get(NAME)
    return name.data if isinstance(name, StringAttr) else f"%{op.results[0].name_hint or 'tile'}"


def by_space(buffers: Iterable[Buffer]) -> dict[pto.Space, list[Buffer]]:
    groups: dict[pto.Space, list[Buffer]] = {}
    for buffer in buffers:
        groups.setdefault(buffer.type.space, []).append(buffer)
    return groups


class Lifetimes:
    """The buffers that `ops` declare without an address."""

    def __init__(self, ops: Iterable[Operation], arch: str, indices: IndexAnalysis):
        self._arch, self._indices = arch, indices
        self._now = 0
        self._declared: dict[SSAValue, Buffer] = {}
        self._released: dict[object, int] = {}
        self._accesses: list[Access] = []
        self._carried: list[tuple[SSAValue, Span]] = []
        self.whole = self._visit(ops, Span(None, 0))
        self.buffers = list(self._declared.values())
        self.buffers_of = cache(self._find_buffers)
        for access in self._accesses:
            for buffer in self.buffers_of(access.tile):
                buffer.accesses.append(access)
                if isinstance(access.op, pto.Instruction):
                    buffer.pipes.append(access.op.pipe(arch))
        for buffer in self.buffers:
            self._measure(buffer)
        for tile, loop in self._carried:
            for buffer in self.buffers_of(tile):
                if loop.start < buffer.declared < loop.end:
                    buffer.cover(loop)
        for buffer in self.buffers:
            self._find_partners(buffer)

    def _visit(self, ops: Iterable[Operation], span: Span) -> Span:
        for op in ops:
            self._now += 2
            self._released |= dict.fromkeys(_released_by(op), self._now - 1)
            if isinstance(op, pto.AllocTileOp):
                if op.addr is None:
                    self._declared[op.results[0]] = Buffer(op, self._now, span)
                    span.declares = True
            elif op.regions:
                whole = Span(span, self._now, loop=op if may_repeat(op, self._indices) else None, op=op)
                span.contents.append(whole)
                for block in (block for region in op.regions for block in region.blocks):
                    self._carried += ((tile, whole) for tile in tiles_among(block.args))
                    whole.contents.append(inner := self._visit(block.ops, Span(whole, self._now + 2)))
                    inner.is_rare = inner.declares and block.parent is rare_region(op, self._indices)
                    span.declares |= inner.declares
                whole.end = self._now + 1
            elif (tiles := tiles_among(op.operands)) and touches_tiles(op):
                self._accesses += (Access(op, tile, self._now, span) for tile in tiles)
                span.contents += [op] if isinstance(op, pto.Instruction) else []
        span.end = self._now + 1
        return span

    def _find_buffers(self, tile: SSAValue) -> list[Buffer]:
        return [self._declared[root] for root in origins(tile, tile_inputs) if root in self._declared]

    def _measure(self, buffer: Buffer) -> None:
        held = buffer.op.attributes.get(HELD)
        if not buffer.accesses:
            buffer.start, buffer.end = buffer.declared, buffer.home.end if held is None else buffer.declared
        else:
            (op, tile, first, first_span), (_, _, last, last_span) = buffer.accesses[0], buffer.accesses[-1]
            if held is None and last <= first_span.end and tile is buffer.op.results[0] and _overwrites(op, tile):
                buffer.home = first_span
            buffer.start, buffer.end = first, last + 1
            _cover_loops(buffer, first_span)
            _cover_loops(buffer, last_span)
        if held is not None:
            buffer.start = min(buffer.start, buffer.declared)
            buffer.end = max(buffer.end, self._released.get(held, self.whole.end))

    def _find_partners(self, result: Buffer) -> None:
        """Let `result` come alive only once its first writer has read the buffers that die there."""
        if not result.accesses:
            return
        op, _, now, _ = result.accesses[0]
        if not isinstance(op, pto.Instruction) or result.start != now or len(written := op.writes()) != 1:
            return
        if self._whole_buffer(written[0]) is not result or sum(access.op is op for access in result.accesses[:2]) > 1:
            return
        safe = op.in_place_sources(self._arch)
        for tile in safe:
            source = self._whole_buffer(tile)
            if source is None or source.end != now + 1 or source.start == now or source.size != result.size:
                continue
            names = [name for name in op.operands if source in self.buffers_of(name)]
            if all(name in safe and same_placement(name, written[0]) for name in names):
                source.end, result.start = now, now + 1
                source.partners.append(result)
                result.partners.append(source)

    def _whole_buffer(self, tile: SSAValue) -> Buffer | None:
        while isinstance(tile.owner, pto.TileAlias) and not isinstance(tile.owner, pto.SubTile):
            tile = tile.owner.source
        return self._declared.get(tile)


def touches_tiles(op: Operation) -> bool:
    """Whether `op` uses the bytes of its tile operands, rather than only passing them on."""
    if isinstance(op, pto.Instruction):
        return True
    return not (isinstance(op, pto.TileAlias | pto.SetValidShapeOp | arith.SelectOp) or op.has_trait(IsTerminator))


def tiles_among(values: Iterable[SSAValue]) -> list[SSAValue]:
    return [value for value in values if isinstance(value.type, pto.TileBufType)]


def same_placement(a: SSAValue, b: SSAValue) -> bool:
    """Whether two tiles at one address would keep each cell in the same bytes."""
    first, second = pto.tile_type(a), pto.tile_type(b)
    return all(getattr(first, name) == getattr(second, name) for name in ("shape", "size_bytes", "blayout", "slayout"))


def _released_by(op: Operation) -> Sequence[IntegerAttr]:
    keys = op.attributes.get(RELEASES)
    return keys.data if isinstance(keys, ArrayAttr) else ()


def _overwrites(op: Operation, tile: SSAValue) -> bool:
    if not isinstance(op, pto.Instruction) or tile in op.reads():
        return False
    type = pto.tile_type(tile)
    return tile in op.scratch() or (not op.PARTIAL and type.valid == type.shape)


def _cover_loops(buffer: Buffer, span: Span | None) -> None:
    """Contents from outside a loop have to last through all its trips."""
    while span is not None and not span.contains(buffer.home):
        if span.loop is not None:
            buffer.cover(span)
        span = span.parent
