"""Spares the copies to and from a buffer's tile, by having instructions use its bytes directly."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from pypto.dialects import pto
from pypto.dialects.annotations import NAME
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.nesting import ancestors
from pypto.lowering.on_chip.layout import Piece
from pypto.lowering.rewriting.builder import IRBuilder


class _Touch(NamedTuple):
    op: Operation
    tile: SSAValue
    writes: bool


def _touches(tile: SSAValue) -> Iterator[_Touch]:
    for op in dict.fromkeys(use.operation for use in tile.uses):
        if isinstance(op, pto.TileAlias):
            yield from _touches(op.result)
        else:
            yield _Touch(op, tile, isinstance(op, pto.Instruction) and tile in (*op.writes(), *op.scratch()))


class Forwarding:
    """For the buffers of one launch."""

    def __init__(self, device: Operation, indices: IndexAnalysis, arch: str, rewriter: PatternRewriter):
        self._indices, self._arch, self._rewriter = indices, arch, rewriter
        self._place = {op: position for position, op in enumerate(device.walk())}
        self._pieces: dict[SSAValue, Piece] = {}

    def replace_transfers(self, whole: SSAValue, pieces: Sequence[Piece]) -> None:
        copies = {}
        for piece in pieces:
            builder = IRBuilder.before(piece.transfer, self._indices)
            tiles = self._cut(piece, whole, builder), piece.tile
            copy = builder.emit(pto.TMovOp(*(tiles if isinstance(piece.transfer, pto.TLoadOp) else tiles[::-1])))
            self._place[copy], copies[copy] = self._place[piece.transfer], piece
            self._rewriter.erase(piece.transfer)
        # Reads go first, as a write that has moved up would stand in the way of more of them.
        for copy, piece in sorted(copies.items(), key=lambda item: isinstance(item[1].transfer, pto.TStoreOp)):
            if isinstance(piece.transfer, pto.TLoadOp):
                if self._may_read_in_place(copy, whole):
                    self._rename(copy.dst, piece, whole)
                    self._rewriter.erase(copy)
            elif producer := self._write_in_place(copy.src, copy, piece, whole):
                self._rewriter.erase(copy)
                self._extend_upward(producer, piece, whole)

    def _may_read_in_place(self, copy: pto.TMovOp, whole: SSAValue) -> bool:
        touches = list(_touches(copy.dst))
        if not self._is_temporary(copy.dst, copy) or any(touch.writes and touch.op is not copy for touch in touches):
            return False
        return not any(touch.writes for touch in self._between(whole, copy, self._end(touches, copy)))

    def _write_in_place(
        self, tile: SSAValue, user: pto.Instruction, piece: Piece, whole: SSAValue
    ) -> pto.Instruction | None:
        """Have the instruction that makes `tile` put it where `user` would. Gives that instruction."""
        touches = list(_touches(tile))
        writers = [touch for touch in touches if touch.writes]
        if not self._is_temporary(tile, user) or len(writers) != 1 or writers[0].op.parent is not user.parent:
            return None
        producer, end = writers[0].op, self._end(touches, user)
        assert isinstance(producer, pto.Instruction)
        for touch in self._between(whole, producer, end):
            if touch.op is producer:
                other = self._pieces.get(touch.tile)
                same = other and (other.start, other.type) == (piece.start, piece.type) and writers[0].tile is tile
                if not same or touch.tile not in producer.in_place_sources(self._arch):
                    return None
            elif touch.op is user:
                if not touch.writes or touch.tile in user.reads():
                    return None
            elif touch.writes or self._place[touch.op] < self._place[user]:
                return None
        self._rename(tile, piece, whole)
        return producer

    def _extend_upward(self, user: pto.Instruction | None, piece: Piece, whole: SSAValue) -> None:
        """The steps of an update can all work on the buffer, and then need no tile of their own."""
        while user is not None:
            sources = (tile for tile in user.in_place_sources(self._arch) if tile.type == piece.type)
            spent = [tile for tile in sources if tile.uses.get_length() == 2]
            user = next(filter(None, (self._write_in_place(t, user, piece, whole) for t in spent)), None)

    def _is_temporary(self, tile: SSAValue, user: Operation) -> bool:
        op = tile.owner
        return isinstance(op, pto.AllocTileOp) and NAME not in op.attributes and op.parent is user.parent

    def _end(self, touches: Sequence[_Touch], start: Operation) -> int:
        """How long a tile is in use: to the end of any loop that begins after `start` and touches it."""
        loops = [
            op for t in touches for op in ancestors(t.op) if isinstance(op, scf.ForOp) and not op.is_ancestor(start)
        ]
        last = (loop.body.block.last_op or loop for loop in loops)
        return max(self._place[op] for op in (*(touch.op for touch in touches), *last))

    def _between(self, whole: SSAValue, start: Operation, end: int) -> list[_Touch]:
        return [touch for touch in _touches(whole) if self._place[start] <= self._place[touch.op] <= end]

    def _cut(self, piece: Piece, whole: SSAValue, builder: IRBuilder) -> SSAValue:
        self._pieces[part := piece.cut_from(whole, builder)] = piece
        return part

    def _rename(self, tile: SSAValue, piece: Piece, whole: SSAValue) -> None:
        declaration = tile.owner
        assert isinstance(declaration, Operation)
        tile.replace_all_uses_with(self._cut(piece, whole, IRBuilder.before(declaration, self._indices)))
        self._rewriter.erase(declaration)
