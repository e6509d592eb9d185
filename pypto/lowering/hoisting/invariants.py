"""Which instructions fill a tile with the same values in every trip of a loop."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import BlockArgument, Operation, SSAValue

from pypto.dialects import pto, pypto
from pypto.dialects.elements import f8e8m0
from pypto.lowering.analysis.accesses import root_of
from pypto.lowering.analysis.index_analysis import IndexAnalysis, trip_count
from pypto.lowering.analysis.index_expr import Expr, Variable, round_up
from pypto.lowering.analysis.nesting import ancestors
from pypto.lowering.rewriting.cleanup import is_scalar_work, may_fail
from pypto.lowering.scheduling.flow import may_repeat, origins, tile_inputs
from pypto.lowering.scheduling.lifetimes import HELD, tiles_among
from pypto.lowering.scheduling.windows import region_of

_FEWEST_TRIPS_TO_WIDEN = 4
"""A widened load holds up the first product until all of it has arrived, which a short loop does not repay."""


class Hoist(NamedTuple):
    op: pto.Instruction
    loop: scf.ForOp
    type: pto.TileBufType
    """Of its tile before the loop."""
    widened: tuple[int, ...] = ()
    """The axes along which inner loops load a matrix in parts, and which are now loaded whole."""


def _follows_vector_core(value: SSAValue) -> bool:
    """Whether it is computed from which of a group's two vector cores is running."""
    sources = origins(value, lambda derived: derived.owner.operands if isinstance(derived.owner, Operation) else ())
    return any(isinstance(source.owner, pto.GetSubBlockIdxOp) for source in sources)


class Invariants:
    """`hoisted` is for the caller to fill. What is in it counts as outside its loop."""

    def __init__(self, device: pypto.DeviceOp, indices: IndexAnalysis, arch: str):
        self._device, self._indices, self._arch = device, indices, arch
        self.hoisted: dict[Operation, Hoist] = {}
        self._writers: dict[SSAValue, list[Operation]] = defaultdict(list)
        self._same: dict[tuple[SSAValue, Operation], bool] = {}
        self.instructions: list[pto.Instruction] = []
        for op in device.walk():
            if isinstance(op, pto.Instruction):
                self.instructions.append(op)
                for root in (root for value in op.writes() + op.scratch() for root in self._roots(value)):
                    self._writers[root].append(op)
            elif not isinstance(op, pto.TileAlias | pypto.CheckIndicesOp):
                for root in (root for tile in tiles_among(op.operands) for root in self._roots(tile)):
                    self._writers[root].append(op)

    def hoists(self, op: pto.Instruction) -> Iterator[Hoist]:
        """The ways to take `op` out of a loop, the outermost first."""
        loops = [loop for loop in ancestors(op) if isinstance(loop, scf.ForOp) and self._device.is_ancestor(loop)]
        if not loops or not self._is_movable(op):
            return
        tile = op.writes()[0]
        for loop in reversed(loops):
            if not all(loop.is_ancestor(root.owner) for root in self._roots(tile)):
                continue
            if not all(self._holds_the_same(source, op, loop) for source in op.reads()):
                continue
            if all(self._is_the_same(value, loop) for value in op.operands):
                hoist: Hoist | None = Hoist(op, loop, pto.tile_type(self._roots(tile)[0]))
            else:
                hoist = self._widened(op, loop) if isinstance(op, pto.TLoadOp) else None
            if hoist and may_repeat(loop, self._indices):
                yield hoist

    def twin_of(self, hoist: Hoist) -> pto.Instruction | None:
        """A load of the same window into the same kind of tile, which has left this loop already."""

        def identity(load: Hoist) -> list[object] | None:
            window, tile = (operand.owner for operand in (load.op.operands[0], load.op.operands[-1]))
            if load.widened or not (isinstance(window, pto.PartitionViewOp) and isinstance(tile, pto.AllocTileOp)):
                return None
            return [load.op.name, load.op.properties, load.loop, load.type, *window.operands, *tile.operands]

        wanted = identity(hoist)
        return next((other.op for other in self.hoisted.values() if wanted and identity(other) == wanted), None)

    def sources(self, op: pto.Instruction) -> list[Operation]:
        """The hoisted instructions that fill what it reads."""
        writers = (
            writer for tile in tiles_among(op.reads()) for root in self._roots(tile) for writer in self._writers[root]
        )
        return [writer for writer in writers if writer in self.hoisted]

    def _roots(self, value: SSAValue) -> list[SSAValue]:
        """The declarations of a tile, or the buffer behind a window."""
        if isinstance(value.type, pto.TileBufType):
            return origins(value, tile_inputs)
        while isinstance(op := value.owner, pto.PartitionViewOp | pto.MakeTensorViewOp | pto.AddPtrOp):
            value = op.operands[0]
        return [root_of(op.buffer) if isinstance(op, pypto.PointerOp) else value]

    def _is_movable(self, op: pto.Instruction) -> bool:
        """Whether it alone fills one tile, and is harmless where the loop would never have run it."""
        written = tiles_among(op.writes())
        if len(written) != 1 or op.results or op.PARTIAL or op.READS_DST or op.scratch() or op.unit_flag:
            return False
        roots = self._roots(written[0])
        if len(roots) != 1 or self._writers[roots[0]] != [op] or not isinstance(roots[0].owner, pto.AllocTileOp):
            return False
        # Integers may be indices or divisors, with which an instruction can fail.
        on_floats = all(isinstance(pto.element_type(tile), AnyFloat) for tile in op.reads())
        return isinstance(op, pto.Move | pto.TCvtOp) or (op.pipe(self._arch) is pto.Pipe.V and on_floats)

    def _holds_the_same(self, source: SSAValue, reader: pto.Instruction, loop: scf.ForOp) -> bool:
        for writer in (writer for root in self._roots(source) for writer in self._writers[root]):
            hoist = self.hoisted.get(writer)
            if loop.is_ancestor(writer) and not (hoist and hoist.loop.is_ancestor(loop) and not hoist.widened):
                return False
            if not isinstance(source.type, pto.TileBufType) and not self._is_settled(source, reader, loop):
                return False
        return True

    def _is_settled(self, window: SSAValue, load: pto.Instruction, loop: scf.ForOp) -> bool:
        """Whether what the launch writes into a buffer, outside `loop`, is in order with a load just before that."""
        if any(isinstance(op, pto.Semaphore) for op in loop.walk()):
            return False
        # A branch may be all that keeps one vector core from what the other writes.
        guards = (op for op in ancestors(load) if loop.is_ancestor(op) and op is not loop)
        if any(_follows_vector_core(v) for op in guards for v in op.operands) and not _follows_vector_core(window):
            return False
        return self._indices.expr(self._device.blocks) == 1 or region_of(load, window, self._indices).private

    def _is_the_same(self, value: SSAValue, loop: scf.ForOp) -> bool:
        """Whether `value` could be defined before `loop`."""
        if (same := self._same.get((value, loop))) is None:
            op = value.owner
            same = self._same[value, loop] = not loop.is_ancestor(op) or (
                isinstance(op, Operation)
                and self._cannot_fail(op)
                and all(self._is_the_same(operand, loop) for operand in op.operands)
            )
        return same

    def _cannot_fail(self, op: Operation) -> bool:
        if isinstance(op, pto.AllocTileOp):
            extents = zip((op.valid_row, op.valid_col), op.result.type.shape, strict=True)
            legal = all(extent is None or self._is_within(self._indices.expr(extent), size) for extent, size in extents)
            return legal and op.addr is None and HELD not in op.attributes
        return isinstance(op, pto.Reinterpretation | pto.CoreQuery) or (is_scalar_work(op) and not may_fail(op))

    @staticmethod
    def _is_within(extent: Expr, size: int) -> bool:
        return extent.surely_at_least(0) and extent.surely_at_most(size)

    def _widened(self, load: pto.TLoadOp, loop: scf.ForOp) -> Hoist | None:
        """One load of all the panels that inner loops take from a matrix, if only extracts read them."""
        type, window = pto.tile_type(load.dst), load.src.owner
        if type.space is not pto.Space.MAT or not type.box or type.element_type == f8e8m0:
            return None
        if not isinstance(window, pto.PartitionViewOp):
            return None
        if not isinstance(view := window.source.owner, pto.MakeTensorViewOp):
            return None
        readers = [use.operation for use in load.dst.uses if use.operation is not load]
        if len(view.shape) != 2 or not all(isinstance(reader, pto.TExtractOp) for reader in readers):
            return None
        if not self._is_the_same(window.source, loop):
            return None
        shape, axes = list(type.shape), []
        for axis, (offset, size) in enumerate(zip(window.offsets, window.sizes, strict=True)):
            whole = self._indices.expr(view.shape[axis])
            if not (self._is_the_same(offset, loop) and self._is_the_same(size, loop)):
                if not math.isfinite(whole.upper_bound()) or not self._sweeps(offset, loop, type.box[axis]):
                    return None
                shape[axis], size = round_up(int(whole.upper_bound()), shape[axis]), view.shape[axis]
                axes.append(axis)
            if shape[axis] > pto.MAX_EXTENT or not self._is_within(self._indices.expr(size), shape[axis]):
                return None
        if not axes or trip_count(loop, self._indices).upper_bound() < _FEWEST_TRIPS_TO_WIDEN:
            return None
        return Hoist(load, loop, type.replace(rows=shape[0], cols=shape[1], valid=(None, None)), tuple(axes))

    def _sweeps(self, offset: SSAValue, loop: scf.ForOp, box: int) -> bool:
        """Whether it moves in whole boxes, and only with inner loops that run from 0 alike in every trip of `loop`."""
        expr = self._indices.expr(offset)
        for source in (variable.source for variable in expr.variables()):
            if isinstance(source, SSAValue) and loop.is_ancestor(source.owner):
                inner = source.block.parent_op() if isinstance(source, BlockArgument) else None
                if inner is loop or not isinstance(inner, scf.ForOp) or self._indices.expr(inner.lb) != 0:
                    return False
                if not self._is_the_same(inner.ub, loop):
                    return False
                step = self._indices.expr(inner.step).constant or 1
                variable = self._indices.expr(source).atom
                assert isinstance(variable, Variable)
                expr = expr.substitute({variable: Expr.of(variable) * step})
        return expr.exact_quotient(box) is not None
