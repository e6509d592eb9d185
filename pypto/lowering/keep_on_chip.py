"""`pypto-keep-on-chip`: holds the buffers that have room reserved in tiles.

That is how loop-carried state, and what one stage hands the next, avoids the round trip through GM.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeGuard

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import NAME, RESERVED, reserved_bytes, target_of
from pypto.lowering.allocate import footprint
from pypto.lowering.analysis.accesses import name_of
from pypto.lowering.analysis.functions import host_functions
from pypto.lowering.analysis.index_analysis import IndexAnalysis
from pypto.lowering.analysis.nesting import enclosing_device
from pypto.lowering.on_chip.forwarding import Forwarding
from pypto.lowering.on_chip.layout import Piece, Transfer, lay_out
from pypto.lowering.rewriting.builder import IRBuilder
from pypto.lowering.rewriting.cleanup import tidy
from pypto.lowering.scheduling.lifetimes import HELD, hold
from pypto.target import Target


@dataclass
class KeepInTile(RewritePattern):
    indices: IndexAnalysis
    target: Target
    _forwarding: dict[Operation, Forwarding] = field(default_factory=dict)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.AllocOp, rewriter: PatternRewriter, /) -> None:
        room = reserved_bytes(op)
        op.attributes.pop(RESERVED, None)
        is_held = op.attributes.pop(HELD, None) is not None
        users = list(_end_users(op.result)) if room else []
        pieces = [piece for user in users if self._only_copies(user) and (piece := Piece.of(user, self.indices))]
        if not users or len(pieces) < len(users) or (device := enclosing_device(users[0])) is None:
            return
        # The last tile of a ragged buffer reaches past its end, and so past the room that it has.
        if (layout := lay_out(pieces)) is None or (layout[0].size_bytes > room and not self._fits(layout[0], device)):
            return
        if device not in self._forwarding:
            self._forwarding[device] = Forwarding(device, self.indices, self.target.arch, rewriter)
        goes_first = is_held or not device.is_ancestor(op)
        builder = IRBuilder(rewriter, self.indices, op)
        with builder.at(InsertPoint.at_start(device.body.block) if goes_first else InsertPoint.before(op)):
            tile = builder.emit(pto.AllocTileOp(layout[0]))
        tile.attributes[NAME] = StringAttr(name_of(op.result))
        if is_held:
            hold(tile)
        self._forwarding[device].replace_transfers(tile.result, layout[1])

    def _fits(self, tile: pto.TileBufType, device: pypto.DeviceOp) -> bool:
        """Beside all else that may come to be in vec memory at one time."""
        assert device.parent is not None
        promised = sum(reserved_bytes(op) for op in (*device.parent.ops, *device.walk()))
        taken = footprint(device.body.block, self.target).get("vec", 0)
        return taken + promised + tile.size_bytes <= self.target.vec_bytes

    def _only_copies(self, op: Operation) -> TypeGuard[Transfer]:
        if isinstance(op, pto.TStoreOp) and op.atomic.data is pto.AtomicType.NONE:
            return pto.tile_type(op.src).element_type in pto.TMovOp.dtypes(self.target.arch)
        return isinstance(op, pto.TLoadOp)


def _end_users(value: SSAValue) -> Iterator[Operation]:
    for use in value.uses:
        if isinstance(use.operation, pypto.PointerOp | pto.AddPtrOp | pto.MakeTensorViewOp | pto.PartitionViewOp):
            yield from _end_users(use.operation.results[0])
        else:
            yield use.operation


@dataclass(frozen=True)
class KeepOnChipPass(ModulePass):
    name = "pypto-keep-on-chip"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            pattern = KeepInTile(IndexAnalysis(), target_of(op))
            if PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body):
                tidy(function)
