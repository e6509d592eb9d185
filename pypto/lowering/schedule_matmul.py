"""`pypto-schedule-matmul`: records on each matmul the schedule that `pypto-tile` will follow."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from pypto.dialects import pypto
from pypto.dialects.annotations import target_of
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.nesting import enclosing_device
from pypto.lowering.matmul.choice import choose_plan
from pypto.lowering.matmul.freedoms import SchedulingPass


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
