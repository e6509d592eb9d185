"""The tile API: programs that declare their own tiles and list their own transfers, arithmetic and sync."""

from pypto.assembly.tiles import Tile
from pypto.frontend.tile.ops import ComputeOp, DmaOp, SyncOp
from pypto.frontend.tile.program import Program
from pypto.frontend.tile.runtime import Runtime

__all__ = ["ComputeOp", "DmaOp", "Program", "Runtime", "SyncOp", "Tile"]
