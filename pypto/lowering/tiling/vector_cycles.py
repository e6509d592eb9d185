"""Estimates how long each pipe works on the loops of a vector stage, to choose among tile shapes."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import RESERVED
from pypto.dialects.elements import size_of
from pypto.lowering.analysis.accesses import buffers_behind
from pypto.lowering.analysis.index_analysis import IndexAnalysis, trip_count
from pypto.target import Target


@dataclass
class VectorCycles:
    indices: IndexAnalysis
    target: Target
    tiles: int
    """How many the cores share. Like `steps`, it stands in for the trips of a loop that has no bound."""
    steps: int
    """How many tiles a pass along the inner axis has."""

    def on_each_core(self, block: Block, cores: int, overlaps: bool) -> float:
        pipes = self._pipes(block)
        total = sum(pipes.values())
        busiest = max(pipes.values(), default=0) if overlaps else total
        # The first tile's load and the last one's store overlap with nothing.
        return (busiest * math.ceil(self.tiles / cores) + (total - busiest) / self.steps) / self.tiles

    def _pipes(self, block: Block) -> dict[pto.Pipe, float]:
        pipes: dict[pto.Pipe, float] = defaultdict(float)
        for op in block.ops:
            if isinstance(op, pto.Instruction):
                pipes[op.pipe(self.target.arch)] += self._cycles(op)
            elif op.regions:
                # The first arm of a branch is that of a full tile.
                trips = self._trips(op) if isinstance(op, scf.ForOp) else 1
                for pipe, cycles in self._pipes(op.regions[0].block).items():
                    pipes[pipe] += trips * cycles
        return pipes

    def _trips(self, loop: scf.ForOp) -> float:
        most = trip_count(loop, self.indices).upper_bound()
        return most if math.isfinite(most) else self.tiles if self.indices.expr(loop.step) == 1 else self.steps

    def _cycles(self, op: pto.Instruction) -> float:
        if tile_kept_on_chip(op):
            return 0
        if isinstance(op, pto.TLoadOp):
            bursts = self._bursts(op.src, op.dst)
            return bursts.miss_cycles(self.target, bursts.length)
        if isinstance(op, pto.TStoreOp):
            bursts = self._bursts(op.dst, op.src)
            return bursts.hit_cycles(self.target.vec_to_gm_rate, bursts.length)
        return sum(op.cycles(self.target, _largest_valid))

    def _bursts(self, window: SSAValue, tile: SSAValue) -> pto.Bursts:
        assert isinstance(window.owner, pto.PartitionViewOp)
        view = window.owner.source.owner
        assert isinstance(view, pto.MakeTensorViewOp)
        pitch = self.indices.expr(view.strides[0]).constant
        rows, cols = _largest_valid(tile)
        return pto.Bursts.of([rows, cols], [2 * cols if pitch is None else pitch, 1], size_of(pto.element_type(tile)))


def tile_kept_on_chip(op: Operation) -> SSAValue | None:
    """The tile of a transfer that `pypto-keep-on-chip` is going to remove."""
    if not isinstance(op, pto.TLoadOp | pto.TStoreOp):
        return None
    window, tile = (op.src, op.dst) if isinstance(op, pto.TLoadOp) else (op.dst, op.src)
    sources = (buffer.owner for buffer in buffers_behind([window]))
    return tile if any(isinstance(op, pypto.AllocOp) and RESERVED in op.attributes for op in sources) else None


def _largest_valid(tile: SSAValue) -> tuple[int, int]:
    type = pto.tile_type(tile)
    rows, cols = (size if valid is None else valid for valid, size in zip(type.valid, type.shape, strict=True))
    return rows, cols
