"""Tiles that a loop declares and carries into its next trip, where the same declaration has one address."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsTerminator

from pypto.dialects import pto
from pypto.dialects.annotations import location_of
from pypto.errors import CompileError
from pypto.lowering.analysis.nesting import ancestors
from pypto.lowering.scheduling.flow import LOOPS, origins, tile_inputs
from pypto.lowering.scheduling.lifetimes import same_placement, tile_name, tiles_among, touches_tiles


def protect_carried_tiles(function: func.FuncOp, arch: str) -> None:
    """Copy each carried tile that the next trip would overwrite while it still needs it."""
    carried = [
        tile
        for op in function.walk()
        if isinstance(op, LOOPS)
        for tile in op.regions[0].block.args
        if tiles_among([tile])
    ]
    # A copy may be carried in its turn. Copying once more breaks such a cycle, as in a swap.
    for attempts_left in reversed(range(3 * len(carried))):
        order = {op: position for position, op in enumerate(function.walk())}
        clashes = ((tile, fresh) for tile in carried for fresh in _overwriters(tile, order, arch))
        if (clash := next(clashes, None)) is None:
            return
        if not attempts_left or not _may_copy(clash[0], order):
            raise CompileError(
                f"tile {tile_name(clash[1])} is carried into the next trip of its loop, which overwrites it while "
                "the old contents are still needed\n"
                "Declare two tiles before the loop, and swap them in its scf.yield.",
                location_of(clash[1]),
            )
        PatternRewriteWalker(CopyOnEntry(clash[0]), apply_recursively=False).rewrite_region(function.body)


@dataclass
class CopyOnEntry(RewritePattern):
    tile: BlockArgument

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if op is self.tile.block.parent_op():
            copy = pto.AllocTileOp(self.tile.type)
            copy.result.name_hint = self.tile.name_hint
            rewriter.replace_all_uses_with(self.tile, copy.result)
            move = pto.TMovOp(self.tile, copy)
            copy.location = move.location = op.location
            rewriter.insert([copy, move], InsertPoint.at_start(self.tile.block))


def _loop_of(tile: BlockArgument) -> Operation:
    loop = tile.block.parent_op()
    assert loop is not None
    return loop


def _overwriters(tile: BlockArgument, order: dict[Operation, int], arch: str) -> Iterator[pto.AllocTileOp]:
    """The declarations that `tile` may come from, and that are used again before it is done with."""
    loop = _loop_of(tile)
    for root in origins(tile, tile_inputs):
        if isinstance(fresh := root.owner, pto.AllocTileOp) and fresh.addr is None and loop.is_ancestor(fresh):
            first = min((use.operation for use in root.uses), key=order.__getitem__)
            if _outlives(tile, first, root, order, arch):
                yield fresh


def _outlives(tile: BlockArgument, writer: Operation, fresh: SSAValue, order: dict[Operation, int], arch: str) -> bool:
    """Whether some name for `tile` is used after `writer` has begun to fill `fresh`, in one trip."""
    pending: list[SSAValue] = [tile]
    names = set(pending)
    inner_loops = [op for op in ancestors(writer) if isinstance(op, LOOPS)]
    while pending:
        name = pending.pop()
        for user in (use.operation for use in name.uses):
            if any(
                loop.is_ancestor(user) and user is not loop and not loop.is_ancestor(name.owner) for loop in inner_loops
            ):
                return True
            if user is writer:
                safe = isinstance(user, pto.Instruction) and name in user.in_place_sources(arch)
                if not (safe and name is tile and same_placement(name, fresh)):
                    return True
            elif order[user] > order[writer]:
                if not _in_different_arms(user, writer):
                    return True
            else:
                holder = user.parent_op() if user.has_trait(IsTerminator) else user
                assert holder is not None
                values = [*holder.results, *(arg for region in holder.regions for b in region.blocks for arg in b.args)]
                pending += (new := [v for v in tiles_among(values) if v not in names and name in tile_inputs(v)])
                names.update(new)
    return False


def _in_different_arms(a: Operation, b: Operation) -> bool:
    arms = {op.parent_op(): op.parent_region() for op in (a, *ancestors(a))}
    op = next(op for op in (b, *ancestors(b)) if op.parent_op() in arms)
    return not isinstance(op.parent_op(), LOOPS) and arms[op.parent_op()] is not op.parent_region()


def _may_copy(tile: BlockArgument, order: dict[Operation, int]) -> bool:
    """Whether one move can copy `tile`, and no write tells the copy from the original."""
    type, loop = pto.tile_type(tile), _loop_of(tile)
    if type.space is not pto.Space.VEC or None in type.valid:
        return False
    roots = set(origins(tile, tile_inputs))
    names, written = set(), False
    for op in order:
        for name in tiles_among(op.operands) if order[op] > order[loop] and touches_tiles(op) else ():
            is_fresh = isinstance(name.owner, pto.AllocTileOp) and order[name.owner] > order[loop]
            if is_fresh or roots.isdisjoint(origins(name, tile_inputs)):
                continue
            writes = isinstance(op, pto.Instruction) and name in op.writes() + op.scratch()
            if not loop.is_ancestor(op):
                names.add(name)
                written |= writes
            elif writes:
                return False
    return not written or len(names) == 1
