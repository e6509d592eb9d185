"""`pypto-keep-on-chip`: holds a small buffer in a tile when one core is its only user and always takes it whole.

That is how loop-carried state, and what one stage hands the next, avoids the round trip through GM.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from pypto.dialects import pto, pypto
from pypto.dialects.annotations import NAME, target_of
from pypto.lowering.accesses import name_of
from pypto.lowering.allocate import footprint
from pypto.lowering.builder import IRBuilder
from pypto.lowering.cleanup import tidy
from pypto.lowering.functions import enclosing_device, host_functions
from pypto.lowering.index_analysis import IndexAnalysis
from pypto.lowering.index_expr import product
from pypto.target import Target

Transfer = pto.TLoadOp | pto.TStoreOp


@dataclass
class KeepInTile(RewritePattern):
    indices: IndexAnalysis
    target: Target

    def __post_init__(self) -> None:
        self._room: dict[Operation, int] = {}

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pypto.AllocOp, rewriter: PatternRewriter, /) -> None:
        users = list(_end_users(op.result))
        transfers = [user for user in users if isinstance(user, Transfer) and self._takes_whole(user, op)]
        if not users or len(transfers) < len(users) or (device := enclosing_device(users[0])) is None:
            return
        kept = pto.tile_type(_tile_of(transfers[0]))
        if any(
            enclosing_device(t) is not device or not _same_bytes(pto.tile_type(_tile_of(t)), kept) for t in transfers
        ):
            return
        # A buffer from further out outlives the launch when the host repeats it.
        if not device.is_ancestor(op) and op.parent is not device.parent:
            return
        if device not in self._room:
            self._room[device] = self._spare_bytes(device)
        if kept.size_bytes > self._room[device]:
            return
        self._room[device] -= kept.size_bytes
        builder = IRBuilder(rewriter, self.indices, op)
        # Declared first, the tile has bytes that nothing used before it, so reading it too early finds poison.
        with builder.at(InsertPoint.at_start(device.body.block)):
            tile = builder.emit(pto.AllocTileOp(kept))
        tile.attributes[NAME] = StringAttr(name_of(op.result))
        for transfer in transfers:
            builder.stand_for(transfer)
            other = _tile_of(transfer)
            with builder.at(InsertPoint.before(transfer)):
                state = (
                    tile.result
                    if other.type == kept
                    else builder.value(pto.TReshapeOp(tile.result, pto.tile_type(other)))
                )
                builder.emit(
                    pto.TMovOp(state, other) if isinstance(transfer, pto.TLoadOp) else pto.TMovOp(other, state)
                )
            rewriter.erase(transfer)

    def _spare_bytes(self, device: pypto.DeviceOp) -> int:
        """What double buffering leaves, or a modest share even at its expense: a trip through GM stalls the pipes."""
        capacity = self.target.vec_bytes
        single, double = (capacity - footprint(device.body.block, self.target, d).get("vec", 0) for d in (1, 2))
        return max(double, min(single, capacity // 4))

    def _takes_whole(self, transfer: Transfer, alloc: pypto.AllocOp) -> bool:
        """Whether it copies all of the buffer, in order, to or from a vec tile."""
        if isinstance(transfer, pto.TStoreOp) and transfer.atomic.data is not pto.AtomicType.NONE:
            return False
        tile = pto.tile_type(_tile_of(transfer))
        rows, cols = tile.valid
        window = (transfer.src if isinstance(transfer, pto.TLoadOp) else transfer.dst).owner
        view = window.source.owner if isinstance(window, pto.PartitionViewOp) else None
        return (
            tile.space is pto.Space.VEC
            and tile.element_type in pto.TMovOp.dtypes(self.target.arch)
            and rows is not None
            and cols is not None
            and product(self.indices.extents(alloc.result)) == rows * cols
            and isinstance(view, pto.MakeTensorViewOp)
            and (rows == 1 or self.indices.expr(view.strides[0]) == cols)
        )


def _end_users(value: SSAValue) -> Iterator[Operation]:
    for use in value.uses:
        if isinstance(use.operation, pypto.PointerOp | pto.MakeTensorViewOp | pto.PartitionViewOp):
            yield from _end_users(use.operation.results[0])
        else:
            yield use.operation


def _tile_of(transfer: Transfer) -> SSAValue:
    return transfer.dst if isinstance(transfer, pto.TLoadOp) else transfer.src


def _same_bytes(a: pto.TileBufType, b: pto.TileBufType) -> bool:
    """Whether two tiles of the same data hold it at the same places."""
    return a == b or (a.valid == a.shape and b.valid == b.shape)


@dataclass(frozen=True)
class KeepOnChipPass(ModulePass):
    name = "pypto-keep-on-chip"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            pattern = KeepInTile(IndexAnalysis(), target_of(op))
            if PatternRewriteWalker(pattern, apply_recursively=False).rewrite_region(function.body):
                tidy(function)
