"""`pypto-pipeline`: the whole lowering. Each pass leaves alone what is already past it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto.lowering.allocate import AllocatePass
from pypto.lowering.decompose import DecomposePass
from pypto.lowering.distribute import DistributePass
from pypto.lowering.fuse import FusePass
from pypto.lowering.insert_sync import InsertSyncPass
from pypto.lowering.keep_on_chip import KeepOnChipPass
from pypto.lowering.move_reshapes import MoveReshapesPass
from pypto.lowering.multi_buffer import MultiBufferPass
from pypto.lowering.normalize import NormalizePass
from pypto.lowering.offload import OffloadPass
from pypto.lowering.outline import OutlinePass
from pypto.lowering.simplify import SimplifyPass
from pypto.lowering.split_cores import SplitCoresPass
from pypto.lowering.split_reductions import SplitReductionsPass
from pypto.lowering.tile import TilePass


@dataclass(frozen=True)
class PyptoPipelinePass(ModulePass):
    name = "pypto-pipeline"

    auto_sync: bool = True
    """Without it, the program runs with just the sync that its author wrote."""

    def passes(self) -> list[ModulePass]:
        return [
            NormalizePass(),
            DecomposePass(),
            SimplifyPass(),
            MoveReshapesPass(),
            SplitReductionsPass(),
            FusePass(),
            OffloadPass(),
            TilePass(),
            KeepOnChipPass(),
            DistributePass(),
            SplitCoresPass(),
            OutlinePass(),
            MultiBufferPass(),
            AllocatePass(),
            *[InsertSyncPass()] * self.auto_sync,
        ]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.passes():
            step.apply(ctx, op)


PASSES: dict[str, type[ModulePass]] = {
    step.name: type(step) for step in (*PyptoPipelinePass().passes(), PyptoPipelinePass())
}
