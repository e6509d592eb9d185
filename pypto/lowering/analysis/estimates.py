"""Rough cycle counts for tensor-level code, good enough to choose where a loop should run."""

from __future__ import annotations

import math

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from pypto.dialects import pypto
from pypto.dialects.annotations import INDEPENDENT
from pypto.dialects.elements import size_of
from pypto.lowering.analysis.functions import is_mixed, runs_on_cube
from pypto.lowering.analysis.index_analysis import IndexAnalysis, trip_count
from pypto.lowering.analysis.index_expr import Expr
from pypto.lowering.analysis.instruction_table import Strategy, strategy
from pypto.lowering.analysis.window import LayoutOp
from pypto.target import Target

_UNKNOWN_TRIPS = 6
"""About the root of the core count, so that a loop placed by it loses as much with one trip as with very many."""
_UNKNOWN_EXTENT = 4096
_VECTOR_BYTES_PER_CYCLE = 128
_CYCLES_PER_SLOW_CELL = 3
"""For sorts, gathers and scalar loops."""
_SMALLEST_SHARE = 1000
"""Cycles of a stage that are worth giving to another core."""


class Estimates:
    def __init__(self, indices: IndexAnalysis, target: Target):
        self._indices, self._target = indices, target
        self._stage_cycles: dict[Operation, float] = {}

    def trips(self, loop: scf.ForOp) -> float:
        most = trip_count(loop, self._indices).upper_bound()
        return most if math.isfinite(most) else _UNKNOWN_TRIPS

    def cycles(self, op: Operation, cores: int = 1) -> float:
        """For `op` on the device, spread over `cores` as `pypto-distribute` would."""
        return self._cycles(op, cores, vector_cores=2 if is_mixed(op) else 1)

    def _cycles(self, op: Operation, cores: int, vector_cores: int) -> float:
        """`vector_cores` share the vector work that goes with one of `cores`."""
        if isinstance(op, pypto.StageOp):
            work = self._work(op)
            return max(min(work, _SMALLEST_SHARE), work / cores / (1 if runs_on_cube(op) else vector_cores))
        if not isinstance(op, scf.ForOp):
            blocks = (block for region in op.regions for block in region.blocks)
            return max((sum(self._block(block, 1, vector_cores)) for block in blocks), default=0)
        if INDEPENDENT not in op.attributes:
            # Some of the work is likely to lie outside the recurrence, and to overlap.
            shorter, longer = sorted(self._block(op.body.block, 1, vector_cores))
            return self.trips(op) * (longer + shorter / 2)
        used = int(max(1, min(self.trips(op), cores)))
        shorter, longer = sorted(self._block(op.body.block, cores // used, vector_cores))
        return math.ceil(self.trips(op) / used) * longer + shorter

    def _block(self, block: Block, cores: int, vector_cores: int) -> tuple[float, float]:
        """For its cube stages, and for all the rest."""
        working = [op for op in block.ops if op.regions]
        alone = len(working) == 1 and not any(isinstance(op, pypto.AllocOp) for op in block.ops)
        cube = rest = 0.0
        for op in working:
            cycles = self._cycles(op, cores if alone else 1, vector_cores)
            if isinstance(op, pypto.StageOp) and runs_on_cube(op):
                cube += cycles
            else:
                rest += cycles
        return cube, rest

    def _work(self, stage: pypto.StageOp) -> float:
        if stage not in self._stage_cycles:
            self._stage_cycles[stage] = sum(map(self.op_cycles, stage.body.block.ops))
        return self._stage_cycles[stage]

    def op_cycles(self, op: Operation) -> float:
        if isinstance(op, LayoutOp | pypto.ViewOp):
            return 0
        if isinstance(op, pypto.WriteOp):
            return self._bytes(op.source) / self._target.vec_to_gm_rate
        if isinstance(op, pypto.MatmulOp):
            products = self._cells(op.result) * self.bound(self._indices.extents(op.lhs)[-1])
            loaded = sum(map(self._bytes, op.operands))
            rate = self._target.peak_macs(size_of(pypto.element_type(op.lhs))) / self._target.cube_cores
            return max(products / rate, loaded / self._target.gm_to_mat_rate)
        largest = max(filter(pypto.is_tensor, (*op.operands, *op.results)), key=self._bytes)
        scalar = (
            isinstance(op, pypto.ElementwiseOp | pypto.ReduceOp)
            and strategy(op, self._target.arch) == Strategy.SCALAR_LOOP
        )
        if scalar or isinstance(op, pypto.TopKOp | pypto.TakeOp):
            return self._cells(largest) * _CYCLES_PER_SLOW_CELL
        return self._bytes(largest) / _VECTOR_BYTES_PER_CYCLE

    def _bytes(self, tensor: SSAValue) -> float:
        return self._cells(tensor) * size_of(pypto.element_type(tensor))

    def _cells(self, tensor: SSAValue) -> float:
        return math.prod(map(self.bound, self._indices.extents(tensor)))

    @staticmethod
    def bound(extent: Expr) -> float:
        """At least 1, so that an estimate can divide by it."""
        most = extent.upper_bound()
        return max(1, most) if math.isfinite(most) else _UNKNOWN_EXTENT
