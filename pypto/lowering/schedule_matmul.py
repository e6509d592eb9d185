"""`pypto-schedule-matmul`: records on each matmul the schedule that `pypto-tile` will follow."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto.dialects import pypto
from pypto.dialects.annotations import target_of
from pypto.lowering.functions import enclosing_device, host_functions
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.matmul.choice import choose_plan
from pypto.lowering.matmul.search import Freedoms


@dataclass(frozen=True)
class SchedulingPass(ModulePass):
    """One that chooses schedules. The options limit what the compiler chooses. What the user chose stands."""

    tile_search: bool = True
    """Without it, a tile is as large as L0C holds."""
    l1_panels: bool = True
    """Without them, each step is loaded by itself."""
    swizzle: bool = True
    """Without it, tiles are taken row by row."""
    resident: bool = True
    """Without it, each tile loads both of its factors."""
    unit_flag: bool = True
    """Without it, ordinary flags order products and stores."""
    rotate_k: bool = True
    """Without it, every tile sums K from its start."""

    @property
    def freedoms(self) -> Freedoms:
        return Freedoms(*(getattr(self, name) for name in Freedoms._fields))


@dataclass(frozen=True)
class ScheduleMatmulPass(SchedulingPass):
    name = "pypto-schedule-matmul"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, freedoms = target_of(op), self.freedoms
        for function in host_functions(op):
            indices = IndexAnalysis()
            for matmul in function.walk():
                if isinstance(matmul, pypto.MatmulOp):
                    cores = 1 if enclosing_device(matmul) else target.cube_cores
                    matmul.schedule = choose_plan(matmul, indices, target, cores, freedoms).schedule()
