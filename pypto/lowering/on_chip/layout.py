"""Where in one tile the windows of a buffer lie. Each must be a single stretch of the tile's bytes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from pypto.dialects import pto
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.index_expr import ZERO, Application, Expr, round_up
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.scheduling.windows import region_of

Transfer = pto.TLoadOp | pto.TStoreOp


def on_first_core(position: Expr) -> Expr:
    """Each vector core keeps its half of a buffer, and both keep it where the first one's lies."""
    sources = ((v, v.source.owner) for v in position.variables() if isinstance(v.source, SSAValue))
    return position.substitute({v: ZERO for v, op in sources if isinstance(op, pto.GetSubBlockIdxOp)})


def _is_alike_in_both_halves(position: Expr) -> bool:
    """Whether the vector core only shifts it. Where halves have unequal counts of tiles, a quotient follows it too."""
    quotients = (Expr.of(atom) for atom in position.atoms() if isinstance(atom, Application))
    return all(on_first_core(quotient) == quotient for quotient in quotients)


@dataclass(frozen=True)
class Piece:
    """What one transfer moves."""

    transfer: Transfer
    type: pto.TileBufType
    start: Expr
    """In cells."""
    valid: tuple[Expr, Expr]
    pitch: int | None
    """The cells from one row to the next in GM, if there are several rows."""

    @staticmethod
    def of(transfer: Transfer, indices: IndexAnalysis) -> Piece | None:
        is_load = isinstance(transfer, pto.TLoadOp)
        type = pto.tile_type(transfer.dst if is_load else transfer.src)
        window = region_of(transfer, transfer.src if is_load else transfer.dst, indices).window
        if window is None or len(window.axes) != 2 or type.space is not pto.Space.VEC or not type.is_row_major:
            return None
        rows, cols = window.axes
        if (type.rows > 1 and not rows.stride.constant) or not _is_alike_in_both_halves(window.start):
            return None
        pitch = rows.stride.constant if type.rows > 1 else None
        return Piece(transfer, type, on_first_core(window.start), (rows.size, cols.size), pitch)

    @property
    def tile(self) -> SSAValue:
        return self.transfer.dst if isinstance(self.transfer, pto.TLoadOp) else self.transfer.src

    def cut_from(self, whole: SSAValue, builder: IRBuilder) -> SSAValue:
        """A tile like the transfer's own, in the bytes of `whole`."""
        held, type = pto.tile_type(whole), self.type
        width = type.cols if type.rows > 1 else held.rows * held.cols
        if width != held.cols:
            lines = pto.TileBufType.vec(held.element_type, held.rows * held.cols // width, width)
            whole = builder.value(pto.TReshapeOp(whole, lines))
        if whole.type == type:
            return whole
        row = self.start.exact_quotient(width) if type.rows > 1 else ZERO
        assert row is not None
        corner = builder.index(row), builder.index(self.start - row * width)
        valid = builder.index_list(self.valid) if None in type.valid else ()
        return builder.value(pto.SubviewOp(whole, *corner, type.shape, valid, type))


def lay_out(pieces: Sequence[Piece]) -> tuple[pto.TileBufType, list[Piece]] | None:
    """A tile for the buffer, and the pieces with their starts in it. Rows are padded as their tiles pad them."""
    element, block = pieces[0].type.element_type, pto.BLOCK_BYTES // pieces[0].type.element_bytes
    paddings = {(piece.pitch, piece.type.cols) for piece in pieces if piece.pitch not in (None, piece.type.cols)}
    if not paddings and (step := math.gcd(*(n for piece in pieces for n in piece.start.terms.values()))) % block:
        paddings = {(step, round_up(step, block))}
    placed = list(pieces)
    for pitch, width in paddings:
        assert pitch is not None
        for number, piece in enumerate(pieces):
            suits = (piece.pitch, piece.type.cols) == (pitch, width) or (not piece.pitch and piece.type.cols <= width)
            if (
                not suits
                or not piece.valid[1].surely_at_most(pitch)
                or (row := piece.start.exact_quotient(pitch)) is None
            ):
                return None
            placed[number] = replace(piece, start=row * width)
    matrices = [piece for piece in placed if piece.type.rows > 1]
    if any(piece.start.exact_quotient(piece.type.cols) is None for piece in matrices):
        return None
    end = max(piece.start.upper_bound() + piece.type.rows * piece.type.cols for piece in placed)
    if not math.isfinite(end) or not all(piece.start.surely_at_least(0) for piece in placed):
        return None
    cells = round_up(int(end), math.lcm(*(piece.type.cols for piece in matrices)))
    width = min((piece.type.cols for piece in matrices), default=cells)
    return pto.TileBufType.vec(element, cells // width, width), placed
